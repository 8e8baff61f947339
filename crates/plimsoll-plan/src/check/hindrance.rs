//! Why a pod stays Pending, in the few figures that people need.

use std::sync::Arc;

use indexmap::IndexMap;
use plimsoll_cluster::Cluster;
use plimsoll_model::{PODS, Pod, Str};
use plimsoll_pools::PoolRefusal;
use plimsoll_scheduler::{Cause, Failure, Lack, Unmet, Verdict};

/// What a look at every node and every pool has shown of a Pending pod.
#[derive(Clone, Debug, Default)]
pub struct Hindrance {
    /// The resource that most nodes lack for the pod.
    pub shortage: Option<Shortage>,
    /// The request for devices that most nodes cannot meet, with the name of its entry for that claim.
    pub devices: Option<(Str, Unmet)>,
    /// Why each pool adds no node for it.
    pub pools: Vec<PoolRefusal>,
}

/// How far the nodes that suit a pod are from having room for it.
#[derive(Clone, Debug)]
pub struct Shortage {
    /// The resource's name.
    pub resource: Str,
    /// What the pod requests, in the scheduler's units.
    pub needed: i64,
    /// The most that one of the nodes which lack it has free.
    pub most_free: i64,
    /// How many nodes lack it.
    pub n_nodes: usize,
}

impl Hindrance {
    /// The cluster must be as it was when the pod failed.
    pub(super) fn of(pod: &Arc<Pod>, failure: &Failure, cluster: &mut Cluster) -> Self {
        let mut shortages = IndexMap::<Str, Shortage>::new();
        let mut unmet_requests = IndexMap::<(Str, Unmet), usize>::new();
        for report in cluster.scheduler_for_questions().explain(pod).nodes {
            let Verdict::Rejected { causes, .. } = report.verdict else { continue };
            for cause in causes {
                if let Cause::Devices { claim, unmet } = cause {
                    *unmet_requests.entry((claim, unmet)).or_default() += 1;
                    continue;
                }
                let Cause::Shortfall { resource, requested: needed, free, .. } = cause else { continue };
                let empty = Shortage { resource: resource.clone(), needed, most_free: 0, n_nodes: 0 };
                let shortage = shortages.entry(resource).or_insert(empty);
                shortage.most_free = shortage.most_free.max(free);
                shortage.n_nodes += 1;
            }
        }
        let shortage = shortages.into_values().filter(|it| it.resource != PODS).max_by_key(|it| it.n_nodes);
        // A node with no such device at all was never meant for the pod.
        let telling =
            unmet_requests.into_iter().max_by_key(|((_, it), n_nodes)| (it.lack != Lack::Matching(0), *n_nodes));
        let devices = telling.map(|(request, _)| request);
        Self { shortage, devices, pools: cluster.ask_pools(pod, failure).err().unwrap_or_default() }
    }
}
