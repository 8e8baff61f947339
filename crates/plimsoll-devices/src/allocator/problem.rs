//! The devices that reach a node, and those of them that each request could have.

use plimsoll_model::*;

use super::capacity;
use crate::inventory::Inventory;
use crate::pool::{Pool, Use};
use crate::refusal::{AllocationError, Refusal};

/// All that the search needs to know.
pub(super) struct Problem<'a> {
    pub(super) inventory: &'a Inventory,
    pub(super) release: Release,
    pub(super) node: &'a Node,
    pub(super) claims: &'a [&'a DeviceClaim],
    /// The devices, in the order in which they are tried.
    pub(super) offers: Vec<Offer<'a>>,
    /// The requests of all claims, in order.
    pub(super) requests: Vec<Request<'a>>,
    incomplete_pool: Option<&'a PoolName>,
    pub(super) invalid_pool: Option<&'a PoolName>,
    /// Where a release does not pass an invalid pool over: how many offers come before the first, and its error.
    trap: Option<(usize, AllocationError)>,
}

/// A device that reaches the node.
pub(super) struct Offer<'a> {
    pub(super) pool_name: &'a PoolName,
    pub(super) pool: &'a Pool,
    pub(super) device: &'a Device,
    pub(super) reach: &'a Reach,
    /// What other claims have of the device.
    pub(super) used: Option<&'a Use>,
}

impl Offer<'_> {
    pub(super) fn is_shared(&self) -> bool {
        self.device.traits.allows_multiple_allocations
    }
}

pub(super) struct Request<'a> {
    /// The place of the request's claim.
    pub(super) claim: usize,
    pub(super) written: &'a DeviceRequest,
    pub(super) alternatives: Vec<Alternative<'a>>,
}

pub(super) struct Alternative<'a> {
    pub(super) written: &'a ExactRequest,
    pub(super) class: Option<&'a DeviceClass>,
    pub(super) n_needed: usize,
    /// The offers that it could have if the pod asked for nothing else, in their order.
    pub(super) candidates: Vec<Candidate>,
    /// The claim's constraints that cover it, each with its place.
    pub(super) constraints: Vec<(usize, &'a DeviceConstraint)>,
    /// How many offers match it and are not candidates, because of a taint and because they are taken.
    pub(super) n_tainted: usize,
    pub(super) n_taken: usize,
}

pub(super) struct Candidate {
    /// The offer's place. It is past the end for an invalid pool.
    pub(super) offer: usize,
    /// What it takes of a shared device, or the error that the search raises if it gets this far.
    pub(super) share: Result<ResourceList, Box<AllocationError>>,
}

impl<'a> Problem<'a> {
    pub(super) fn new(
        inventory: &'a Inventory,
        claims: &'a [&'a DeviceClaim],
        node: &'a Node,
        release: Release,
    ) -> Result<Self, Refusal> {
        let mut problem = Self {
            inventory,
            release,
            node,
            claims,
            offers: Vec::new(),
            requests: Vec::new(),
            incomplete_pool: None,
            invalid_pool: None,
            trap: None,
        };
        for (name, pool) in inventory.pools_near(node) {
            problem.add_pool(name, pool);
        }
        for (place, claim) in claims.iter().enumerate() {
            problem.add_claim(place, claim).map_err(|error| Refusal::Error(place, error))?;
        }
        Ok(problem)
    }

    fn add_pool(&mut self, pool_name: &'a PoolName, pool: &'a Pool) {
        let summary = pool.summary();
        let n_reaching = pool.slices_for(self.node).count();
        if n_reaching == 0 {
            return;
        }
        let skips_unsound = self.release.has(Feature::SkipsUnsoundPools);
        let is_complete = summary.n_slices_expected == if skips_unsound { summary.n_slices } else { n_reaching };
        if !is_complete {
            self.incomplete_pool.get_or_insert(pool_name);
            if skips_unsound {
                return;
            }
        }
        if summary.is_invalid() {
            self.invalid_pool.get_or_insert(pool_name);
            if let Some(device) = summary.duplicate.clone().filter(|_| !skips_unsound) {
                self.trap.get_or_insert((self.offers.len(), AllocationError::InvalidPool(pool_name.clone(), device)));
            }
            return;
        }
        for slice in pool.slices_for(self.node) {
            for device in &slice.devices {
                let own_reach = || device.reach.as_ref().filter(|reach| reach.includes(self.node));
                if let Some(reach) = slice.reach.as_ref().or_else(own_reach) {
                    self.offers.push(Offer { pool_name, pool, device, reach, used: pool.use_of(device) });
                }
            }
        }
    }

    fn add_claim(&mut self, claim: usize, written: &'a DeviceClaim) -> Result<(), AllocationError> {
        let mut n_at_least = 0usize;
        for request in &written.requests {
            let alternatives = request.alternatives.iter().map(|it| self.alternative(it, request, written));
            let alternatives = alternatives.collect::<Result<Vec<_>, _>>()?;
            n_at_least = n_at_least.saturating_add(alternatives.iter().map(|it| it.n_needed).min().unwrap_or(0));
            self.requests.push(Request { claim, written: request, alternatives });
        }
        if n_at_least > MAX_DEVICES_PER_CLAIM { Err(AllocationError::TooManyDevices(n_at_least)) } else { Ok(()) }
    }

    fn alternative(
        &self,
        written: &'a ExactRequest,
        request: &DeviceRequest,
        claim: &'a DeviceClaim,
    ) -> Result<Alternative<'a>, AllocationError> {
        let wants_all = written.count.is_none();
        if let Some(pool) = self.incomplete_pool.filter(|_| wants_all) {
            return Err(AllocationError::AllWhileIncomplete(written.name.clone(), pool.clone()));
        }
        if let Some(pool) = self.invalid_pool.filter(|_| wants_all) {
            return Err(AllocationError::AllWhileInvalid(written.name.clone(), pool.clone()));
        }
        let constraints = claim.constraints.iter().enumerate();
        let mut alternative = Alternative {
            written,
            class: self.inventory.class(&written.class_name).map(|class| &**class),
            n_needed: 0,
            candidates: Vec::new(),
            constraints: constraints.filter(|(_, it)| covers_request(&it.requests, request, written)).collect(),
            n_tainted: 0,
            n_taken: 0,
        };
        let n_reachable = self.trap.as_ref().map_or(self.offers.len(), |(n_before, _)| *n_before);
        for place in 0..n_reachable {
            self.consider(place, &mut alternative)?;
        }
        if let Some((_, error)) = &self.trap {
            alternative.candidates.push(Candidate { offer: self.offers.len(), share: Err(Box::new(error.clone())) });
        }
        let n_matching = alternative.candidates.len() + alternative.n_tainted + alternative.n_taken;
        alternative.n_needed = written.count.unwrap_or(n_matching);
        Ok(alternative)
    }

    /// Makes the offer a candidate of the alternative, or counts why it is none.
    fn consider(&self, place: usize, alternative: &mut Alternative<'_>) -> Result<(), AllocationError> {
        let offer = &self.offers[place];
        let written = alternative.written;
        let wants_all = written.count.is_none();
        let is_taken = !written.admin_access && offer.used.is_some_and(|used| used.excludes(offer.is_shared()));
        match self.is_selected(offer, alternative) {
            Ok(true) => {}
            Ok(false) => return Ok(()),
            Err(error) if wants_all => return Err(error),
            // Upstream asks a selector only about a free device, and only once the search has come to it.
            Err(_) if is_taken => return Ok(()),
            Err(error) => {
                alternative.candidates.push(Candidate { offer: place, share: Err(Box::new(error)) });
                return Ok(());
            }
        }
        let traits = &offer.device.traits;
        let Some(share) = capacity::share_of(traits, &written.capacity) else { return Ok(()) };
        let consumed = offer.used.map(|used| &used.consumed);
        let is_used_up = offer.is_shared() && !capacity::holds(traits, consumed.into_iter().chain([&share]));
        if is_used_up && wants_all && !self.release.has(Feature::AllNeedsEveryShare) {
            return Ok(());
        }
        if self.taints_of(offer).any(|taint| !taint.is_tolerated_by(&written.tolerations)) {
            alternative.n_tainted += 1;
        } else if is_taken || is_used_up {
            alternative.n_taken += 1;
        } else {
            alternative.candidates.push(Candidate { offer: place, share: Ok(share) });
        }
        Ok(())
    }

    fn is_selected(&self, offer: &Offer<'_>, alternative: &Alternative<'_>) -> Result<bool, AllocationError> {
        let Some(class) = alternative.class else { return Ok(false) };
        for (class, selectors) in [(Some(&class.meta.name), &class.selectors), (None, &alternative.written.selectors)] {
            for (index, selector) in selectors.iter().enumerate() {
                let is_match = self.inventory.selectors.test(selector, &offer.device.traits).map_err(|error| {
                    let names_device = self.release.has(Feature::SelectorErrorsNameDevice);
                    let device = names_device.then(|| format_str!("{}/{}", offer.pool_name, offer.device.name));
                    AllocationError::Selector { class: class.cloned(), index, device, error }
                })?;
                if !is_match {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// The device's own taints, and those of the rules that select it.
    pub(super) fn taints_of(&self, offer: &Offer<'a>) -> impl Iterator<Item = &Taint> {
        let names = [&offer.pool_name.driver, &offer.pool_name.name, &offer.device.name];
        let rules = self.inventory.taint_rules.values().filter(move |rule| {
            let mut wanted = [&rule.driver, &rule.pool, &rule.device].into_iter().zip(names);
            (rule.meta.stored || self.release.has(Feature::DeviceTaintRules))
                && wanted.all(|(wanted, name)| wanted.as_ref().is_none_or(|wanted| wanted == name))
        });
        offer.device.taints.iter().chain(rules.filter_map(|rule| rule.taint.as_ref()))
    }
}
