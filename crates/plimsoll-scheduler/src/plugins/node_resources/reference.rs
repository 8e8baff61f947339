//! The rules of the two resource plugins in their plain form, which adds up a node's pods afresh each time.

use plimsoll_model::{
    CPU, Feature, MEMORY, Node, PODS, ResourceList, ResourceWeight, ScoringStrategy, Str, UtilizationShapePoint,
    is_extended, is_scalar,
};

use crate::Reason;
use crate::tests::reference::{Case, Check, Objection, Placed, Reference, Resident, pods_on};

/// One resource of a node, with the pod in place.
struct Usage {
    requested: i64,
    allocatable: i64,
}

/// It is `None` where the resource drops out of the score. `held` gives what counts of a pod on the node.
fn usage(
    case: &Case<'_>,
    node: &Node,
    name: &Str,
    own: &ResourceList,
    held: fn(&Placed) -> &ResourceList,
) -> Option<Usage> {
    let allocatable = node.allocatable.amount(name);
    if allocatable == 0 || (is_scalar(name) && own.amount(name) == 0) {
        return None;
    }
    let others: i64 = pods_on(node, &case.residents).map(|placed| held(placed).amount(name)).sum();
    Some(Usage { requested: others + own.amount(name), allocatable })
}

fn interpolate(shape: &[UtilizationShapePoint], utilization: i64) -> i64 {
    match shape.iter().position(|point| utilization <= point.utilization) {
        None => shape[shape.len() - 1].score * 10,
        Some(0) => shape[0].score * 10,
        Some(next) => {
            let low = shape[next - 1];
            let high = shape[next];
            let width = high.utilization - low.utilization;
            low.score * 10 + (high.score - low.score) * 10 * (utilization - low.utilization) / width
        }
    }
}

fn fit_score(case: &Case<'_>, node: &Node, own: &ResourceList) -> i64 {
    let args = &case.args.node_resources_fit;
    let is_ratio = matches!(args.scoring_strategy, ScoringStrategy::RequestedToCapacityRatio(_));
    let mut sum = 0;
    let mut weights = 0;
    for ResourceWeight { name, weight } in &args.scored_resources {
        let found = if name == CPU || name == MEMORY {
            usage(case, node, name, own, |placed| &placed.non_zero_requests)
        } else {
            usage(case, node, name, own, |placed| &placed.requests)
        };
        let Some(Usage { requested, allocatable }) = found else { continue };
        let requested = requested.min(allocatable);
        let score = match &args.scoring_strategy {
            ScoringStrategy::LeastAllocated => (allocatable - requested) * 100 / allocatable,
            ScoringStrategy::MostAllocated => requested * 100 / allocatable,
            ScoringStrategy::RequestedToCapacityRatio(shape) => interpolate(shape, requested * 100 / allocatable),
        };
        if score > 0 || !is_ratio {
            sum += score * weight;
            weights += weight;
        }
    }
    match weights {
        0 => 0,
        _ if is_ratio => (sum as f64 / weights as f64).round() as i64,
        _ => sum / weights,
    }
}

fn balance_score(case: &Case<'_>, node: &Node) -> i64 {
    let names = &case.args.balanced_allocation.resources;
    if names.iter().all(|name| case.requests.amount(name) == 0) {
        return 0;
    }
    let balance_with = |n_pods: i64| {
        let fraction = |name: &Str| {
            let usage = usage(case, node, name, &case.requests, |placed| &placed.requests)?;
            let requested = usage.requested - (1 - n_pods) * case.requests.amount(name);
            Some((requested as f64 / usage.allocatable as f64).min(1.0))
        };
        balance(&names.iter().filter_map(fraction).collect::<Vec<_>>())
    };
    if case.world.release.has(Feature::BalanceByChange) {
        50 + (50 + balance_with(1) - balance_with(0)) / 2
    } else {
        balance_with(1)
    }
}

fn balance(fractions: &[f64]) -> i64 {
    let deviation = match *fractions {
        [] | [_] => 0.0,
        [first, second] => ((first - second) / 2.0).abs(),
        _ => {
            let count = fractions.len() as f64;
            let mean = fractions.iter().sum::<f64>() / count;
            (fractions.iter().map(|fraction| (fraction - mean) * (fraction - mean)).sum::<f64>() / count).sqrt()
        }
    };
    ((1.0 - deviation) * 100.0) as i64
}

impl Reference for super::NodeResourcesFit {
    fn filter(case: &Case<'_>, node: &Node, pods: &[Resident<'_>]) -> Check {
        let args = &case.args.node_resources_fit;
        let is_ignored = |name: &Str| {
            let is_in_group = |group: &Str| name.split('/').next() == Some(group);
            is_extended(name)
                && (args.ignored_resources.contains(name) || args.ignored_resource_groups.iter().any(is_in_group))
        };
        let here: Vec<_> = pods_on(node, pods).collect();
        let mut reasons = Vec::new();
        let mut is_resolvable = true;
        if here.len() as i64 >= node.allocatable.amount(PODS) {
            reasons.push(Reason::TooManyPods);
        }
        for (name, _) in case.requests.iter().filter(|(name, _)| !is_ignored(name)) {
            let wanted = case.requests.amount(name);
            let allocatable = node.allocatable.amount(name);
            let used: i64 = here.iter().map(|placed| placed.requests.amount(name)).sum();
            if wanted > 0 && wanted > allocatable - used {
                reasons.push(Reason::Insufficient(name.clone()));
                is_resolvable &= wanted <= allocatable;
            }
        }
        if reasons.is_empty() { Ok(()) } else { Err(Objection { reasons, is_resolvable }) }
    }

    fn score(case: &Case<'_>, feasible: &[&Node]) -> Vec<i64> {
        let own = case.pod.spec.scored_requests();
        feasible.iter().map(|node| fit_score(case, node, &own)).collect()
    }
}

impl Reference for super::NodeResourcesBalancedAllocation {
    fn score(case: &Case<'_>, feasible: &[&Node]) -> Vec<i64> {
        feasible.iter().map(|node| balance_score(case, node)).collect()
    }
}
