//! The search for devices, depth first and in upstream's order, so that the first solution is the same as there.
//!
//! Upstream tries every ordering of the devices before it gives up. Here a request takes its devices in ascending order,
//! stops once too few are left, and does not try a device in a place where one just like it has failed.

use std::cell::OnceCell;

use foldhash::HashMap;
use plimsoll_model::{Attribute, MAX_DEVICES_PER_CLAIM, Quantity, ResourceList};

use super::capacity;
use super::problem::{Alternative, Candidate, Offer, Problem};
use crate::pool::flattened;
use crate::refusal::{AllocationError, Refusal};

/// Stands in for upstream's time-out. A search that takes so many steps takes some tens of milliseconds.
const MAX_STEPS: usize = 200_000;

/// One device that a request has been given.
#[derive(Clone, Copy)]
pub(super) struct Pick {
    pub(super) request: usize,
    pub(super) alternative: usize,
    /// The place among the alternative's candidates.
    pub(super) candidate: usize,
}

impl Pick {
    pub(super) fn alternative<'p, 'a>(self, problem: &'p Problem<'a>) -> &'p Alternative<'a> {
        &problem.requests[self.request].alternatives[self.alternative]
    }

    pub(super) fn candidate<'p>(self, problem: &'p Problem<'_>) -> &'p Candidate {
        &self.alternative(problem).candidates[self.candidate]
    }

    pub(super) fn claim(self, problem: &Problem<'_>) -> usize {
        problem.requests[self.request].claim
    }
}

pub(super) struct Search<'p, 'a> {
    problem: &'p Problem<'a>,
    picks: Vec<Pick>,
    n_steps: usize,
    /// The last request that the search has come to, or the first that cannot be met even by itself.
    pub(super) furthest_request: usize,
    /// For each offer, a number that it shares with the offers that could stand in for it everywhere.
    sorts: OnceCell<Vec<usize>>,
}

impl<'p, 'a> Search<'p, 'a> {
    pub(super) fn new(problem: &'p Problem<'a>) -> Self {
        Self { problem, picks: Vec::new(), n_steps: 0, furthest_request: 0, sorts: OnceCell::new() }
    }

    pub(super) fn run(&mut self) -> Result<Vec<Pick>, Refusal> {
        if let Some(hopeless) = self.hopeless_request() {
            self.furthest_request = hopeless;
        } else if self.meet_from(0)? {
            return Ok(std::mem::take(&mut self.picks));
        }
        Err(Refusal::NoSolution { has_invalid_pool: self.problem.invalid_pool.is_some() })
    }

    /// A request with too few candidates, unless the search could come to an error before it found that out.
    fn hopeless_request(&self) -> Option<usize> {
        let is_sound = |alternative: &Alternative<'_>| alternative.candidates.iter().all(|it| it.share.is_ok());
        let mut sound = self.problem.requests.iter().take_while(|request| request.alternatives.iter().all(is_sound));
        sound.position(|request| request.alternatives.iter().all(|it| it.candidates.len() < it.n_needed.max(1)))
    }

    /// Meets this request and all after it, or leaves the picks as they were.
    fn meet_from(&mut self, place: usize) -> Result<bool, Refusal> {
        let Some(request) = self.problem.requests.get(place) else { return Ok(true) };
        self.furthest_request = self.furthest_request.max(place);
        let n_in_claim = self.picks.iter().filter(|pick| pick.claim(self.problem) == request.claim).count();
        for (index, alternative) in request.alternatives.iter().enumerate() {
            let first = Pick { request: place, alternative: index, candidate: 0 };
            let is_possible = (1..=MAX_DEVICES_PER_CLAIM - n_in_claim).contains(&alternative.n_needed);
            if is_possible && self.pick_from(first, alternative.n_needed)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Gives an alternative so many more devices, from this candidate on, and then meets the later requests.
    fn pick_from(&mut self, first: Pick, n_left: usize) -> Result<bool, Refusal> {
        if n_left == 0 {
            return self.meet_from(first.request + 1);
        }
        let problem = self.problem;
        let alternative = first.alternative(problem);
        let rest = &alternative.candidates[first.candidate..];
        let may_err = rest.iter().any(|candidate| candidate.share.is_err());
        let mut failed_sorts = Vec::new();
        for (n_passed, candidate) in rest.iter().enumerate() {
            if rest.len() - n_passed < n_left && !may_err {
                break;
            }
            self.n_steps += 1;
            if self.n_steps > MAX_STEPS {
                return Err(Refusal::TooManySteps);
            }
            let pick = Pick { candidate: first.candidate + n_passed, ..first };
            let is_like_a_failed_one =
                !failed_sorts.is_empty() && failed_sorts.contains(&self.sorts()[candidate.offer]);
            if is_like_a_failed_one || !self.allows(pick)? {
                continue;
            }
            self.picks.push(pick);
            if self.pick_from(Pick { candidate: pick.candidate + 1, ..pick }, n_left - 1)? {
                return Ok(true);
            }
            self.picks.pop();
            failed_sorts.push(self.sorts()[candidate.offer]);
        }
        Ok(false)
    }

    /// Whether the pick goes with those that have been made.
    fn allows(&self, pick: Pick) -> Result<bool, Refusal> {
        let problem = self.problem;
        let claim = pick.claim(problem);
        let written = pick.alternative(problem).written;
        let candidate = pick.candidate(problem);
        let of_device = self.picks.iter().filter(|other| other.candidate(problem).offer == candidate.offer);
        let is_shared = problem.offers.get(candidate.offer).is_some_and(Offer::is_shared);
        let is_in_the_way = |other: &Pick| {
            let is_monitored = written.admin_access || other.alternative(problem).written.admin_access;
            other.claim(problem) == claim || !is_monitored
        };
        if !is_shared && of_device.clone().any(is_in_the_way) {
            return Ok(false);
        }
        let share = candidate.share.as_ref().map_err(|error| Refusal::Error(claim, AllocationError::clone(error)))?;
        let offer = &problem.offers[candidate.offer];
        if is_shared {
            let earlier = of_device.clone().filter_map(|other| other.candidate(problem).share.as_ref().ok());
            let shares = earlier.chain(offer.used.map(|used| &used.consumed)).chain([share]);
            if !capacity::holds(&offer.device.traits, shares) {
                return Ok(false);
            }
        }
        let is_charged = is_shared && (offer.used.is_some() || of_device.count() > 0);
        if !is_charged && !self.has_counters_for(offer) {
            return Ok(false);
        }
        let meets_constraints = self.meets_constraints(pick, offer);
        if !meets_constraints && written.count.is_none() {
            let (pool, device) = (offer.pool_name.clone(), offer.device.name.clone());
            return Err(Refusal::Error(
                claim,
                AllocationError::AllAgainstConstraint(written.name.clone(), pool, device),
            ));
        }
        Ok(meets_constraints)
    }

    /// Whether the pool's counters cover the device, beside those that are allocated or picked.
    fn has_counters_for(&self, offer: &Offer<'_>) -> bool {
        if offer.device.consumes_counters.is_empty() {
            return true;
        }
        let mut places: Vec<usize> = self.picks.iter().map(|pick| pick.candidate(self.problem).offer).collect();
        places.sort_unstable();
        places.dedup();
        let picked = places.into_iter().map(|place| &self.problem.offers[place]);
        let uncharged = picked.filter(|it| it.pool_name == offer.pool_name && !(it.is_shared() && it.used.is_some()));
        let mut counters = offer.pool.counters().clone();
        for (counter, amount) in uncharged.chain([offer]).flat_map(|it| flattened(&it.device.consumes_counters)) {
            counters.entry(counter).and_modify(|left| *left = *left - amount);
        }
        counters.values().all(|left| *left >= Quantity::ZERO)
    }

    fn meets_constraints(&self, pick: Pick, offer: &Offer<'_>) -> bool {
        let problem = self.problem;
        pick.alternative(problem).constraints.iter().all(|(place, constraint)| {
            let Some(value) = offer.device.traits.attribute(&constraint.attribute) else { return false };
            let is_covered = |other: &&Pick| {
                other.claim(problem) == pick.claim(problem)
                    && other.alternative(problem).constraints.iter().any(|(other, _)| other == place)
            };
            self.picks.iter().filter(is_covered).all(|other| {
                let theirs =
                    problem.offers[other.candidate(problem).offer].device.traits.attribute(&constraint.attribute);
                (theirs == Some(value)) != constraint.is_distinct
            })
        })
    }

    fn sorts(&self) -> &[usize] {
        self.sorts.get_or_init(|| sorts(self.problem))
    }
}

/// All that tells one offer from another, for these claims.
#[derive(Default, PartialEq, Eq, Hash)]
struct Sort<'a> {
    /// The alternatives that have the offer as a candidate.
    wanted_by: Vec<usize>,
    attributes: Vec<Option<&'a Attribute>>,
    counters: Option<(&'a plimsoll_model::PoolName, &'a [(plimsoll_model::Str, ResourceList)])>,
    /// The offer's place, if it is like no other: it is shared, it raises an error, or two claims may both have it.
    only: Option<usize>,
}

fn sorts(problem: &Problem<'_>) -> Vec<usize> {
    let mut sorts: Vec<Sort<'_>> = (0..=problem.offers.len()).map(|_| Sort::default()).collect();
    for (place, (sort, offer)) in sorts.iter_mut().zip(&problem.offers).enumerate() {
        let constraints = problem.claims.iter().flat_map(|claim| &claim.constraints);
        sort.attributes = constraints.map(|constraint| offer.device.traits.attribute(&constraint.attribute)).collect();
        let counters = offer.device.consumes_counters.as_slice();
        sort.counters = (!counters.is_empty()).then_some((offer.pool_name, counters));
        sort.only = offer.is_shared().then_some(place);
    }
    for (number, alternative) in problem.requests.iter().flat_map(|request| &request.alternatives).enumerate() {
        for candidate in &alternative.candidates {
            let sort = &mut sorts[candidate.offer];
            sort.wanted_by.push(number);
            if candidate.share.is_err() || (alternative.written.admin_access && problem.claims.len() > 1) {
                sort.only = Some(candidate.offer);
            }
        }
    }
    let mut numbers = HashMap::default();
    sorts.into_iter().enumerate().map(|(place, sort)| *numbers.entry(sort).or_insert(place)).collect()
}
