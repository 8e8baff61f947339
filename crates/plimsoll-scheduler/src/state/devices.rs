//! The cluster's devices, and for each demand that recurs, the nodes that can meet it.
//!
//! Replicas ask for the same. A node's verdict holds until the node, or a pool that reaches it, changes.

use std::cell::{Ref, RefCell};
use std::collections::BTreeMap;

use foldhash::HashMap;
use plimsoll_devices::{Inventory, Refusal};
use plimsoll_model::{DeviceClaim, Object, Reach, Release, Shared};

use super::nodes::Nodes;
use crate::sets::{NodeId, NodeSet};

/// Each change of a pool costs a step for each demand that is kept.
const MAX_DEMANDS: usize = 256;

/// What the claims of one pod that have no devices yet ask for.
pub(crate) type Demand = Vec<Shared<DeviceClaim>>;

#[derive(Default)]
pub(crate) struct Devices {
    inventory: Inventory,
    /// A filter fills these in for the nodes that it is asked about, and has only a shared reference.
    verdicts: RefCell<HashMap<Demand, Verdicts>>,
}

/// What the allocator has said of one demand. All but `known` may have outdated entries for other nodes.
#[derive(Default)]
pub(crate) struct Verdicts {
    known: NodeSet,
    /// The nodes that meet the demand, by their scores.
    pub(crate) meeting: BTreeMap<i64, NodeSet>,
    /// The other nodes, by their refusals. Nearly always there is one.
    pub(crate) refusing: Vec<(Refusal, NodeSet)>,
}

impl Devices {
    pub(crate) fn inventory(&self) -> &Inventory {
        &self.inventory
    }

    pub(super) fn set_object(&mut self, object: &Object, is_present: bool, nodes: &Nodes) {
        let verdicts = self.verdicts.get_mut();
        self.inventory.set_object(object, is_present, &mut |reach| match reach {
            _ if verdicts.is_empty() => {}
            Reach::AllNodes => verdicts.clear(),
            Reach::Node(name) => {
                if let Some(node) = nodes.find(name) {
                    verdicts.values_mut().for_each(|verdicts| verdicts.known.set(node, false));
                }
            }
            Reach::Selected(terms) => {
                let reached = nodes.matching_any(terms);
                verdicts.values_mut().for_each(|verdicts| verdicts.known.subtract(&reached));
            }
        });
    }

    pub(super) fn forget_node(&mut self, node: NodeId) {
        self.verdicts.get_mut().values_mut().for_each(|verdicts| verdicts.known.set(node, false));
    }

    /// The verdicts on the demand, which are up to date for the `wanted` nodes.
    pub(crate) fn verdicts(
        &self,
        demand: &Demand,
        wanted: &NodeSet,
        nodes: &Nodes,
        release: Release,
    ) -> Ref<'_, Verdicts> {
        let mut all = self.verdicts.borrow_mut();
        if all.len() >= MAX_DEMANDS && !all.contains_key(demand) {
            all.clear();
        }
        let verdicts = all.entry(demand.clone()).or_default();
        let unknown = wanted.minus(&verdicts.known);
        if !unknown.is_empty() {
            verdicts.known.unite(&unknown);
            verdicts.meeting.values_mut().for_each(|nodes| nodes.subtract(&unknown));
            verdicts.refusing.iter_mut().for_each(|(_, nodes)| nodes.subtract(&unknown));
            verdicts.refusing.retain(|(_, nodes)| !nodes.is_empty());
            let claims: Vec<&DeviceClaim> = demand.iter().map(|claim| &**claim).collect();
            for (id, node) in unknown.iter().filter_map(|id| Some((id, nodes.get(id)?))) {
                match self.inventory.allocate(&claims, node, release) {
                    Ok(solution) => verdicts.meeting.entry(solution.score()).or_default().set(id, true),
                    Err(refusal) => verdicts.refuse(id, refusal),
                }
            }
        }
        drop(all);
        Ref::map(self.verdicts.borrow(), |all| &all[demand])
    }
}

impl Verdicts {
    fn refuse(&mut self, node: NodeId, refusal: Refusal) {
        match self.refusing.iter_mut().find(|(other, _)| *other == refusal) {
            Some((_, nodes)) => nodes.set(node, true),
            None => self.refusing.push((refusal, NodeSet::only(node))),
        }
    }
}
