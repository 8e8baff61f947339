//! New requests for pods: in place for those that run, and through a webhook for those to come.

use std::sync::Arc;

use plimsoll_model::{CPU, MEMORY, Pod, PodSpec, Shared, Str};

use super::Cluster;
use super::journal::Undo;
use crate::admission::Rejection;
use crate::ids::{PodIndex, WorkloadIndex};
use crate::report::Event;
use crate::workload::SizingWebhook;

/// Why a running pod cannot be given a size.
#[derive(Clone, Debug)]
pub enum ResizeFailure {
    /// The API server refuses it.
    Refused(Rejection),
    /// The pod's node has too little of this resource free.
    NoRoom(Str),
}

impl Cluster {
    /// Whether the API server and the pod's kubelet would take this spec in place of a running pod's.
    pub fn check_resize(&self, index: PodIndex, spec: &PodSpec) -> Result<(), ResizeFailure> {
        let pod = &self[index].pod;
        self.admission.check_resizes(&pod.meta.namespace, &[[&pod.spec, spec]]).map_err(ResizeFailure::Refused)?;
        let node = self[index].state.node().and_then(|name| self.scheduler.node_id(name));
        let held = pod.held_spec(self.scheduler.release()).requests();
        let wanted = spec.requests();
        let usage = node.map(|node| self.scheduler.usage(node)).unwrap_or_default();
        for resource in [CPU, MEMORY] {
            let free = usage.iter().find(|it| it.resource == resource).map_or(0, |it| it.allocatable - it.requested);
            if wanted.amount(resource) - held.amount(resource) > free.max(0) {
                return Err(ResizeFailure::NoRoom(resource.into()));
            }
        }
        Ok(())
    }

    /// Gives a running pod a new spec in place, which its kubelet puts into effect at once.
    pub fn resize(&mut self, index: PodIndex, spec: Shared<PodSpec>) -> Result<(), ResizeFailure> {
        self.check_resize(index, &spec)?;
        let old = self[index].pod.clone();
        let mut new = Pod { spec, ..Pod::clone(&old) };
        new.status.resize = None;
        self.swap_running_pod(index, Arc::new(new));
        self.journal.record(|| Undo::Resized(index, old));
        self.record_event(Event::Resized(index));
        self.agenda.vacated_nodes.extend(self.pods[index].state.node().cloned());
        self.agenda.due.append(&mut self.agenda.refused);
        Ok(())
    }

    pub(super) fn swap_running_pod(&mut self, index: PodIndex, new: Arc<Pod>) {
        let old = std::mem::replace(&mut self.pods[index].pod, new.clone());
        self.admission.record_pod(&old, false);
        self.admission.record_pod(&new, true);
        if let Some(id) = self[index].id
            && let Some(node) = self[index].state.node().cloned()
        {
            self.scheduler.remove_pod(id);
            let id = self.scheduler.add_pod(new, &node);
            self.note_id(index, id);
        }
    }

    /// Has a workload's new pods pass through this webhook, or through none.
    pub fn size_new_pods(&mut self, workload: WorkloadIndex, webhook: Option<SizingWebhook>) {
        self.touch(workload).status.webhook = webhook;
    }
}
