//! What the cluster's real nodes show of the cloud that they are in.

use std::collections::BTreeMap;
use std::sync::Arc;

use plimsoll_model::{Labels, NODE_POOL_LABEL, Node, REGION_LABEL, Str};

/// The types and the zones that the input's nodes have.
#[derive(Debug, Default)]
pub(crate) struct Fleet {
    /// For each instance type, one node from each pool that has it.
    pub(crate) nodes_by_type: BTreeMap<Str, Vec<Arc<Node>>>,
    /// One node of each NodePool.
    pub(crate) nodes_by_pool: BTreeMap<Str, Arc<Node>>,
    /// For each zone, all the labels that name it or its region. Storage drivers have their own.
    pub(crate) zones: BTreeMap<Str, Labels>,
    pub(crate) region: Option<Str>,
}

impl Fleet {
    pub(crate) fn of(nodes: &[&Arc<Node>]) -> Self {
        let mut fleet = Self::default();
        for &node in nodes {
            let pool = node.meta.labels.get(NODE_POOL_LABEL);
            if let Some(instance_type) = node.instance_type() {
                let examples = fleet.nodes_by_type.entry(instance_type.clone()).or_default();
                if examples.iter().all(|other| other.meta.labels.get(NODE_POOL_LABEL) != pool) {
                    examples.push(node.clone());
                }
            }
            if let Some(pool) = pool {
                fleet.nodes_by_pool.entry(pool.clone()).or_insert_with(|| node.clone());
            }
            if let Some(zone) = node.zone() {
                fleet.zones.entry(zone.clone()).or_insert_with(|| place_labels(&node.meta.labels));
            }
            if fleet.region.is_none() {
                fleet.region = node.meta.labels.get(REGION_LABEL).cloned();
            }
        }
        fleet
    }

    /// A node of this type, from this pool if it has one.
    pub(crate) fn example(&self, instance_type: &str, pool: &Str) -> Option<&Arc<Node>> {
        let examples = self.nodes_by_type.get(instance_type)?;
        examples.iter().find(|node| node.meta.labels.get(NODE_POOL_LABEL) == Some(pool)).or(examples.first())
    }
}

/// Whether a label's key is one of the many for a node's zone or region.
pub(crate) fn names_a_place(key: &str) -> bool {
    key.rsplit_once('/').is_some_and(|(domain, name)| {
        (domain.starts_with("topology.") || domain.starts_with("failure-domain."))
            && matches!(name, "zone" | "zone-id" | "region")
    })
}

fn place_labels(labels: &Labels) -> Labels {
    labels.pairs().filter(|(key, _)| names_a_place(key)).collect()
}
