//! The allocation of some claims on one node.
//!
//! `problem` finds what each request could have, `search` chooses among that, and `result` writes the choice down.
//!
//! Upstream: `allocator_incubating.go` in `staging/src/k8s.io/dynamic-resource-allocation/structured/internal/incubating`.

mod capacity;
mod problem;
mod result;
mod search;

use plimsoll_model::{DeviceAllocation, DeviceClaim, Node, Release};

use crate::inventory::Inventory;
use crate::refusal::{Refusal, Unmet};
use problem::Problem;
use search::Search;

/// The devices that some claims get.
pub struct Solution<'a> {
    problem: Problem<'a>,
    picks: Vec<search::Pick>,
}

impl Solution<'_> {
    /// The allocation of each claim, in the order in which they were asked about.
    pub fn allocations(&self) -> Vec<DeviceAllocation> {
        (0..self.problem.claims.len()).map(|claim| result::allocation(claim, &self.problem, &self.picks)).collect()
    }

    /// DynamicResources' score before it is normalised, which is the higher the earlier the alternatives that are met.
    pub fn score(&self) -> i64 {
        result::score(&self.problem, &self.picks)
    }
}

impl Inventory {
    /// Finds the first devices, in upstream's order, that meet all the claims together on the node. It changes nothing.
    ///
    /// A request whose class does not exist matches no device.
    pub fn allocate<'a>(
        &'a self,
        claims: &'a [&'a DeviceClaim],
        node: &'a Node,
        release: Release,
    ) -> Result<Solution<'a>, Refusal> {
        let problem = Problem::new(self, claims, node, release)?;
        let picks = Search::new(&problem).run()?;
        Ok(Solution { problem, picks })
    }

    /// For claims that the node cannot meet: the place of the one that fails, and why each of its alternatives does.
    pub fn unmet(&self, claims: &[&DeviceClaim], node: &Node, release: Release) -> Option<(usize, Vec<Unmet>)> {
        let problem = Problem::new(self, claims, node, release).ok()?;
        let mut search = Search::new(&problem);
        search.run().err()?;
        let request = problem.requests.get(search.furthest_request)?;
        Some((request.claim, request.alternatives.iter().map(|it| result::unmet(it, &problem)).collect()))
    }

    /// How many free devices of a class the node has to itself, if a count tells all about them.
    ///
    /// It is `None` if one is shared, partitioned, tainted or within another node's reach, or is of the `others` too.
    pub fn count_plain_devices(&self, class: &str, others: &[&str], node: &Node, release: Release) -> Option<usize> {
        let problem = Problem::new(self, &[], node, release).ok()?;
        let is_of = |class: &str, offer: &problem::Offer<'_>| {
            let mut selectors = self.class(class)?.selectors.iter();
            selectors
                .try_fold(true, |is_match, it| Some(is_match && self.selectors.test(it, &offer.device.traits).ok()?))
        };
        let mut n_devices = 0;
        for offer in &problem.offers {
            if !is_of(class, offer)? {
                continue;
            }
            let is_plain = matches!(offer.reach, plimsoll_model::Reach::Node(_))
                && !offer.is_shared()
                && offer.device.consumes_counters.is_empty()
                && problem.taints_of(offer).next().is_none();
            if !is_plain || others.iter().any(|other| is_of(other, offer) != Some(false)) {
                return None;
            }
            n_devices += usize::from(offer.used.is_none());
        }
        Some(n_devices)
    }
}
