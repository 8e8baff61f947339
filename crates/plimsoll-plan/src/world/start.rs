//! Hands a world that is set up, and has decided nothing yet, to a driver with a clock.

use std::sync::Arc;

use plimsoll_manifest::{Admission, Diagnostic};
use plimsoll_model::{Object, Pod, Workload};
use plimsoll_scheduler::Scheduler;

use super::{State, VolumeController, World};
use crate::{Refusal, WorkloadId};

pub(crate) struct Start {
    /// It has every object but the pods.
    pub(crate) scheduler: Scheduler,
    pub(crate) admission: Admission,
    pub(crate) volumes: VolumeController,
    /// In the order of the input.
    pub(crate) families: Vec<Family>,
    pub(crate) refusals: Vec<Refusal>,
    pub(crate) diagnostics: Vec<Diagnostic>,
}

/// A workload with the pods that the input has of it, or a pod that has no owner.
pub(crate) struct Family {
    pub(crate) id: WorkloadId,
    /// With what its new pods start from. `None` if the input lacks it.
    pub(crate) workload: Option<(Workload, Pod)>,
    /// Those with a node have been through admission.
    pub(crate) pods: Vec<Arc<Pod>>,
}

impl World<'_> {
    pub(crate) fn into_start(mut self) -> Result<Start, Box<Diagnostic>> {
        self.check_size()?;
        let diagnostics = self.diagnostics();
        let mut pods = Vec::from_iter(self.pods.iter().filter_map(|tracked| match tracked.state {
            State::Bound(id) => Some((tracked.position as usize, self.scheduler.remove_pod(id))),
            _ => None,
        }));
        pods.extend(self.input.objects.iter().enumerate().filter_map(|(position, object)| match object {
            Object::Pod(pod) if pod.node_name.is_none() && self.is_alive(position, pod) => {
                Some((position, pod.clone()))
            }
            _ => None,
        }));
        pods.sort_by_key(|(position, _)| *position);
        let mut families = Vec::from_iter(self.workloads.iter().map(|it| {
            (it.position.unwrap_or(usize::MAX), Family { id: it.id.clone(), workload: it.spec(), pods: Vec::new() })
        }));
        for (position, pod) in pods {
            let i = self.workload_at[position].map_or(families.len(), |i| i as usize);
            if i == families.len() {
                let id = WorkloadId { kind: "Pod".into(), key: pod.meta.key() };
                families.push((position, Family { id, workload: None, pods: Vec::new() }));
            }
            families[i].0 = families[i].0.min(position);
            families[i].1.pods.push(pod);
        }
        families.sort_by_key(|(position, _)| *position);
        let (Self { scheduler, admission, volumes, refusals, .. }, families) =
            (self, families.into_iter().map(|it| it.1));
        Ok(Start { scheduler, admission, volumes, families: families.collect(), refusals, diagnostics })
    }
}
