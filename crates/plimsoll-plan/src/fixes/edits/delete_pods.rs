//! Pods of an earlier template that do not run, which their controller waits for and does not replace.

use plimsoll_cluster::{Cluster, PodState, WorkloadIndex};
use plimsoll_model::{Key, WorkloadKind};

use super::write::not_operated;
use crate::fixes::evidence::Evidence;
use crate::fixes::remedy::{Inapplicable, Remedy, Scope};

/// Runs `kubectl delete` on these pods, so that they are made again from the newest template.
#[derive(Clone, Debug, PartialEq)]
pub struct DeletePods(pub Vec<Key>);

impl DeletePods {
    /// The deletion of the workloads' Pending or unready pods that have an earlier template, if there are any.
    pub(crate) fn stuck(cluster: &Cluster, workloads: &[WorkloadIndex]) -> Option<Self> {
        // A Deployment's old ReplicaSet would only make the same pod again.
        let workloads = workloads.iter().map(|index| &cluster[*index]);
        let pods =
            workloads.filter(|it| !it.kind().is_some_and(WorkloadKind::has_replica_sets)).flat_map(|it| it.pods());
        let is_stuck = |state: &PodState| state.is_unbound() || (state.is_running() && !state.is_ready());
        let stuck = pods.filter(|pod| is_stuck(&cluster[*pod].state) && cluster.is_outdated(*pod));
        let keys: Vec<Key> = stuck.map(|pod| cluster[pod].pod.meta.key()).collect();
        (!keys.is_empty()).then_some(Self(keys))
    }
}

impl Remedy for DeletePods {
    /// It comes after the edits of the template, from which the pods are then made.
    const EDITS_PODS: bool = true;

    fn suggest(evidence: &Evidence, cluster: &mut Cluster) -> Vec<Self> {
        let workloads: Vec<WorkloadIndex> = evidence.workloads.iter().map(|(workload, _)| *workload).collect();
        Self::stuck(cluster, &workloads).into_iter().collect()
    }

    fn apply(&self, cluster: &mut Cluster, _: &Scope) -> Result<(), Inapplicable> {
        for key in &self.0 {
            let pod = cluster.find_pod(key).ok_or(Inapplicable)?;
            not_operated(&cluster[pod].pod.meta)?;
            cluster.delete_pod(pod);
        }
        Ok(())
    }
}
