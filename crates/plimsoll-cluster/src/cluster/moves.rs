//! An eviction whose replacement is steered to a node, as the scheduler steers one for which it has held room.

use std::sync::Arc;

use plimsoll_model::{Pod, Str};
use plimsoll_scheduler::PreemptionMode;

use super::Cluster;
use crate::admission::Rejection;
use crate::ids::PodIndex;
use crate::report::Denial;
use crate::template::replacement_for;

/// Why an eviction does not end with a replacement on a node.
#[derive(Clone, Debug)]
pub enum MoveFailure {
    /// The Eviction API refuses.
    Denied(Denial),
    /// The API server refuses the replacement.
    Refused(Arc<Rejection>),
    /// No replacement is made, or it finds no node to run on.
    NoPlace,
}

impl Cluster {
    /// The pod that the scheduler would be asked about if this one were evicted. It has no name yet.
    pub fn replacement_of(&self, index: PodIndex) -> Pod {
        let workload = self[index].workload.map(|workload| &self[workload]);
        let mut pod = replacement_for(&self[index].pod, workload.and_then(|it| it.kind()), None);
        pod.spec = pod.spec.with(|spec| {
            if let Some(name) = self.scheduler_name.as_ref().filter(|name| *name != spec.scheduler_name()) {
                spec.scheduler_name = Some(name.clone());
            }
            if let Some(webhook) = workload.and_then(|it| it.status.webhook.as_ref()) {
                webhook(spec);
            }
        });
        pod
    }

    /// Evicts a pod and places its replacement, which tries the node `to` first. Returns the replacement.
    ///
    /// Nothing is preempted for it, and no node is added. The cluster must be at rest, and a failure is not undone.
    pub fn evict_and_replace(&mut self, index: PodIndex, to: Option<&Str>) -> Result<PodIndex, MoveFailure> {
        let n_before = self.pods.len();
        self.request_eviction(index).map_err(MoveFailure::Denied)?;
        let workload = self[index].workload.ok_or(MoveFailure::NoPlace)?;
        self.sync(workload);
        let mut new_pods = (n_before..self.pods.len()).map(PodIndex::new);
        let Some(replacement) = new_pods.find(|pod| self[*pod].replaces == Some(index)) else {
            return Err(self[workload].refusal().map_or(MoveFailure::NoPlace, |it| MoveFailure::Refused(it.rejection)));
        };
        if let Some(node) = to {
            Arc::make_mut(&mut self.pods[replacement].pod).status.nominated_node_name = Some(node.clone());
        }
        let preemption = std::mem::replace(&mut self.preemption, PreemptionMode::Off);
        self.schedule(replacement);
        self.preemption = preemption;
        Arc::make_mut(&mut self.pods[replacement].pod).status.nominated_node_name = None;
        if self[replacement].state.is_running() { Ok(replacement) } else { Err(MoveFailure::NoPlace) }
    }

    /// Has the pod that was made last pass its probes at once, for a trial that looks beyond its start.
    pub fn make_newest_pod_ready(&mut self) {
        if let Some(newest) = self.pods.len().checked_sub(1) {
            self.advance_readiness(PodIndex::new(newest));
        }
    }
}
