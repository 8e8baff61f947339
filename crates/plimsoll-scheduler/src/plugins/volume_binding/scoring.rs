//! VolumeBinding's score, by the share of their storage that a pod's waiting claims would take on a node.
//!
//! Upstream: `Score` in `pkg/scheduler/framework/plugins/volumebinding/volume_binding.go`, and `scorer.go` beside it.

use std::collections::BTreeMap;

use plimsoll_model::{Pod, Str, UtilizationShapePoint};

use super::matching::match_claims;
use crate::framework::Scored;
use crate::plugins::node_resources::interpolate;
use crate::sets::{NodeId, NodeSet, Tiers};
use crate::state::ClusterState;

const PREFERS_FREE_STORAGE: [UtilizationShapePoint; 2] =
    [UtilizationShapePoint { utilization: 0, score: 10 }, UtilizationShapePoint { utilization: 100, score: 0 }];

/// What a node's claims of one class request, and what they take that from, in bytes.
#[derive(Default)]
struct Fill {
    requested: i128,
    capacity: i128,
}

/// The fills of one node, by storage class.
#[derive(Default)]
struct NodeFills {
    of_volumes: BTreeMap<Str, Fill>,
    /// These count only on a node where no claim gets a volume that exists.
    of_provisioning: BTreeMap<Str, Fill>,
}

pub(super) fn scores(pod: &Pod, cluster: &ClusterState, feasible: &NodeSet, shape: &[UtilizationShapePoint]) -> Scored {
    let storage = &cluster.storage;
    let mut by_node = BTreeMap::<NodeId, NodeFills>::new();
    match_claims(pod, cluster, feasible, |claim, volume, nodes| {
        let class = claim.spec.class_name();
        let requested = i128::from(claim.spec.storage.units());
        if let Some(volume) = volume {
            for node in nodes.iter() {
                let fill = by_node.entry(node).or_default().of_volumes.entry(class.into()).or_default();
                fill.requested += requested;
                fill.capacity += i128::from(volume.capacity.units());
            }
        } else if storage.class(class).is_some_and(|class| storage.reports_capacity(&class.provisioner)) {
            let mut left = nodes.clone();
            let enough = storage
                .capacities()
                .filter(|it| it.storage_class_name == class && it.largest_volume >= Some(claim.spec.storage));
            for (capacity, selector) in enough.filter_map(|it| Some((it.capacity?, it.node_topology.as_ref()?))) {
                let reached = cluster.nodes.selected_by(selector).and(&left);
                left.subtract(&reached);
                for node in reached.iter() {
                    let fill = by_node.entry(node).or_default().of_provisioning.entry(class.into()).or_default();
                    *fill = Fill { requested: fill.requested + requested, capacity: capacity.units().into() };
                }
            }
        }
    });
    let mut by_score = BTreeMap::<i64, NodeSet>::new();
    for (node, fills) in by_node {
        let score = fills.score(if shape.is_empty() { &PREFERS_FREE_STORAGE } else { shape });
        by_score.entry(score).or_default().set(node, true);
    }
    let mut scores = Tiers::uniform(feasible.clone(), 0);
    for (score, nodes) in by_score {
        scores.update(&nodes, |_| score);
    }
    scores.merge();
    Scored::Tiers(scores)
}

impl NodeFills {
    fn score(&self, shape: &[UtilizationShapePoint]) -> i64 {
        let fills = if self.of_volumes.is_empty() { &self.of_provisioning } else { &self.of_volumes };
        let utilization =
            |fill: &Fill| (fill.requested * 100).checked_div(fill.capacity).unwrap_or(100).min(100) as i64;
        let sum: i64 = fills.values().map(|fill| interpolate(shape, utilization(fill))).sum();
        (sum as f64 / fills.len() as f64).round() as i64
    }
}
