//! What a finished search says: each claim's allocation, the node's score, or why a request is not met.

use plimsoll_model::*;

use super::problem::{Alternative, Offer, Problem};
use super::search::Pick;
use crate::refusal::{Lack, Unmet};

/// The first pick of each request, which says which alternative has been met.
fn choices(picks: &[Pick]) -> impl Iterator<Item = Pick> + Clone {
    picks.chunk_by(|one, next| one.request == next.request).map(|of_request| of_request[0])
}

pub(super) fn score(problem: &Problem<'_>, picks: &[Pick]) -> i64 {
    let prioritized = choices(picks).filter(|pick| problem.requests[pick.request].written.is_prioritized());
    prioritized.map(|pick| MAX_ALTERNATIVES as i64 - pick.alternative as i64).sum()
}

pub(super) fn allocation(claim: usize, problem: &Problem<'_>, picks: &[Pick]) -> DeviceAllocation {
    let picks: Vec<Pick> = picks.iter().copied().filter(|pick| pick.claim(problem) == claim).collect();
    let offer_of = |pick: &Pick| &problem.offers[pick.candidate(problem).offer];
    let result = |pick: &Pick| {
        let offer = offer_of(pick);
        let written = pick.alternative(problem).written;
        AllocatedDevice {
            request: written.name.clone(),
            pool: offer.pool_name.clone(),
            device: offer.device.name.clone(),
            admin_access: written.admin_access,
            share: pick.candidate(problem).share.as_ref().ok().filter(|_| offer.is_shared()).cloned(),
            tolerations: written.tolerations.clone(),
            binding_conditions: offer.device.binding_conditions.clone(),
        }
    };
    let is_for_a_choice = |config: &&DeviceConfig| {
        let covers = |pick: Pick| {
            covers_request(&config.requests, problem.requests[pick.request].written, pick.alternative(problem).written)
        };
        config.requests.is_empty() || choices(&picks).any(covers)
    };
    DeviceAllocation {
        results: picks.iter().map(result).collect(),
        class_config: class_config(choices(&picks).map(|pick| pick.alternative(problem))),
        claim_config: problem.claims[claim].config.iter().filter(is_for_a_choice).cloned().collect(),
        reach: common_reach(picks.iter().map(offer_of), problem.node),
    }
}

/// Each class's settings once, for all the requests that use the class.
fn class_config<'p, 'a: 'p>(chosen: impl Iterator<Item = &'p Alternative<'a>> + Clone) -> Vec<DeviceConfig> {
    let mut config = Vec::new();
    let mut seen = Vec::new();
    for class in chosen.clone().filter_map(|alternative| alternative.class).filter(|class| !class.config.is_empty()) {
        if !seen.contains(&&class.meta.name) {
            seen.push(&class.meta.name);
            let users = chosen.clone().filter(|alternative| alternative.written.class_name == class.meta.name);
            let requests: Vec<Str> = users.map(|alternative| alternative.written.name.clone()).collect();
            config.extend(class.config.iter().map(|it| DeviceConfig { requests: requests.clone(), ..it.clone() }));
        }
    }
    config
}

/// The nodes that can use all these devices, which the one that they were chosen for is among.
fn common_reach<'p, 'a: 'p>(offers: impl Iterator<Item = &'p Offer<'a>>, node: &Node) -> Reach {
    let mut merged = NodeSelectorTerm::default();
    for offer in offers {
        match offer.reach {
            Reach::Selected(terms) if !offer.device.binds_to_node => {
                // The API server allows a slice one term.
                let Some(term) = terms.iter().find(|term| term.matches(node)) else { continue };
                let lists = [
                    (&mut merged.match_expressions, &term.match_expressions),
                    (&mut merged.match_fields, &term.match_fields),
                ];
                for (known, more) in lists {
                    let new: Vec<Requirement> = more.iter().filter(|it| !known.contains(it)).cloned().collect();
                    known.extend(new);
                }
            }
            Reach::AllNodes if !offer.device.binds_to_node => {}
            _ => return Reach::Node(node.meta.name.clone()),
        }
    }
    if merged == NodeSelectorTerm::default() { Reach::AllNodes } else { Reach::Selected(vec![merged]) }
}

pub(super) fn unmet(alternative: &Alternative<'_>, problem: &Problem<'_>) -> Unmet {
    let n_needed = alternative.n_needed.max(1);
    let n_free = alternative.candidates.len();
    let has_no_counters_left = |offer: &Offer<'_>| {
        let counters = offer.pool.counters();
        crate::pool::flattened(&offer.device.consumes_counters)
            .any(|(name, amount)| counters.get(&name) < Some(&amount))
    };
    let offers = alternative.candidates.iter().filter_map(|candidate| problem.offers.get(candidate.offer));
    let n_usable = offers.filter(|offer| offer.used.is_some() || !has_no_counters_left(offer)).count();
    let lack = if n_free + alternative.n_taken + alternative.n_tainted < n_needed {
        Lack::Matching(n_free + alternative.n_taken + alternative.n_tainted)
    } else if n_free + alternative.n_taken < n_needed {
        Lack::Tainted(alternative.n_tainted)
    } else if n_usable < n_needed {
        Lack::Free(n_usable)
    } else if let Some((_, constraint)) =
        alternative.constraints.first().filter(|_| is_met_without_constraints(problem))
    {
        Lack::Constraint(constraint.attribute.clone())
    } else {
        Lack::Together
    };
    Unmet { request: alternative.written.name.clone(), class: alternative.written.class_name.clone(), n_needed, lack }
}

fn is_met_without_constraints(problem: &Problem<'_>) -> bool {
    let relaxed: Vec<DeviceClaim> = problem
        .claims
        .iter()
        .map(|claim| DeviceClaim { constraints: Vec::new(), ..DeviceClaim::clone(claim) })
        .collect();
    problem.inventory.allocate(&Vec::from_iter(&relaxed), problem.node, problem.release).is_ok()
}
