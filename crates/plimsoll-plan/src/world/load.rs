//! Sets the world up as the input has it: objects, owners, and the pods that are on nodes already.

use std::sync::Arc;

use foldhash::HashMap;
use plimsoll_manifest::{Admission, Diagnostic, Input, newest_figure, zone_warning};
use plimsoll_model::{Key, Meta, Object, POD_TEMPLATE_HASH_LABEL, Pod, Str, WorkloadKind};
use plimsoll_scheduler::Scheduler;

use super::{Controller, State, Tracked, World};
use crate::{Settings, WorkloadId};

/// Whether the pod has been created, as against being about to be.
pub(crate) fn exists(pod: &Pod) -> bool {
    pod.meta.stored || pod.status.phase.is_some()
}

impl<'a> World<'a> {
    pub(crate) fn new(input: &'a Input, settings: &'a Settings) -> Result<Self, Box<Diagnostic>> {
        let mut world = Self {
            input,
            settings,
            scheduler: Scheduler::new(settings.profiles.clone()),
            admission: Admission::new(&input.objects),
            volumes: super::VolumeController::new(&input.objects),
            budgets: super::Budgets::new(&input.objects),
            queue: Default::default(),
            pods: Vec::new(),
            occupants: Vec::new(),
            workloads: Vec::new(),
            workload_at: vec![None; input.objects.len()],
            taken_names: None,
            refusals: Vec::new(),
            preempted: Vec::new(),
            remarks: Default::default(),
            watched: None,
        };
        world.set_figures_time();
        let (nodes, others): (Vec<_>, Vec<_>) = input
            .objects
            .iter()
            .filter(|it| !matches!(it, Object::Pod(_)))
            .partition(|it| matches!(it, Object::Node(_)));
        if nodes.is_empty() {
            let help =
                "give some: a dump (kubectl get nodes -o json), a kind config, or --add-nodes 3:cpu=4,memory=16Gi";
            return Err(Box::new(Diagnostic::error("the input has no nodes").help(help)));
        }
        nodes.into_iter().chain(others).for_each(|object| world.scheduler.apply(object));
        settings.forecast.iter().for_each(|forecast| world.scheduler.set_forecast(forecast.clone()));
        world.find_owners();
        world.add_existing();
        world.create_manifest_claims();
        world.budgets.estimate(&world.pods, &mut world.scheduler);
        Ok(world)
    }

    fn set_figures_time(&mut self) {
        self.settings.figures.iter().for_each(|(figures, now)| _ = self.scheduler.set_figures(Some(figures), *now));
        let nodes =
            self.input.objects.iter().filter_map(|it| if let Object::Node(it) = it { Some(&**it) } else { None });
        let Some(newest) = newest_figure(nodes) else { return };
        let now = self.settings.now.or(self.input.taken_at);
        self.scheduler.set_figures(None, now.unwrap_or(newest));
        self.remarks.notes.extend(zone_warning(newest, now));
    }

    /// Gives each workload a controller, and each pod to the topmost of its owners.
    fn find_owners(&mut self) {
        let objects = &self.input.objects;
        let id = |kind: &str, meta: &Meta, name: &Str| WorkloadId {
            kind: kind.into(),
            key: Key::new(&meta.namespace, name),
        };
        let workloads = || {
            objects
                .iter()
                .enumerate()
                .filter_map(|(i, it)| if let Object::Workload(workload) = it { Some((i, workload)) } else { None })
        };
        let mut ids = HashMap::default();
        // Owners come before what they own.
        let (owned, top): (Vec<_>, Vec<_>) = workloads().partition(|(_, workload)| workload.meta.controller.is_some());
        for (position, workload) in top.into_iter().chain(owned) {
            let meta = &workload.meta;
            let owner =
                meta.controller.as_ref().and_then(|owner| ids.get(&id(&owner.kind, meta, &owner.name)).copied());
            let i = match owner {
                Some(owner) if workload.kind == WorkloadKind::ReplicaSet => {
                    Controller::add_revision(&mut self.workloads[owner], workload);
                    owner
                }
                _ => {
                    owner.inspect(|owner| Controller::note_job(&mut self.workloads[*owner], workload));
                    self.workloads.push(Controller::new(position, workload, self.input.replaced.get(&position)));
                    self.workloads.len() - 1
                }
            };
            ids.insert(id(workload.kind.as_str(), meta, &meta.name), i);
            self.workload_at[position] = Some(i as u32);
        }
        for (position, object) in objects.iter().enumerate() {
            match object {
                Object::Autoscaler(autoscaler) if !autoscaler.spec.dry_run => {
                    let target = &autoscaler.spec.scale_target_ref;
                    if let Some(i) = ids.get(&id(&target.kind, &autoscaler.meta, &target.name)) {
                        self.remarks.notes.extend(self.workloads[*i].bound_by(autoscaler));
                    }
                }
                Object::Pod(pod) => {
                    let Some(owner) = pod.meta.controller.as_ref().filter(|owner| owner.kind != "Node") else {
                        continue;
                    };
                    let direct = id(&owner.kind, &pod.meta, &owner.name);
                    // A dump often has Deployments and pods, but not the ReplicaSets between them.
                    let deployment =
                        pod.meta.labels.get(POD_TEMPLATE_HASH_LABEL).filter(|_| owner.kind == "ReplicaSet").and_then(
                            |hash| {
                                Some(id(
                                    "Deployment",
                                    &pod.meta,
                                    &owner.name.strip_suffix(hash.as_str())?.strip_suffix('-')?.into(),
                                ))
                            },
                        );
                    let i = ids.get(&direct).copied().unwrap_or_else(|| {
                        *ids.entry(deployment.unwrap_or(direct)).or_insert_with_key(|id| {
                            self.workloads.push(Controller::absent(id.clone()));
                            self.workloads.len() - 1
                        })
                    });
                    self.workloads[i].adopt(position, pod);
                    self.workload_at[position] = Some(i as u32);
                }
                _ => {}
            }
        }
        for controller in &mut self.workloads {
            self.remarks.notes.extend(controller.drop_surplus());
            controller.register(&mut self.scheduler);
        }
    }

    /// Whether a pod of the input is still there once the later manifests have been applied.
    pub(super) fn is_alive(&self, position: usize, pod: &Pod) -> bool {
        let deleted = self.workload_at[position].is_some_and(|i| self.workloads[i as usize].has_deleted(position));
        !(pod.is_finished() || deleted || (pod.meta.terminating && pod.node_name.is_none()))
    }

    fn add_existing(&mut self) {
        let (mut deleted, mut pinned) = (Vec::new(), Vec::new());
        for (position, object) in self.input.objects.iter().enumerate() {
            match object {
                Object::PersistentVolumeClaim(claim) if claim.phase.is_some() => self.admission.record_claim(claim),
                Object::Pod(pod) if pod.is_finished() => {}
                Object::Pod(pod) if exists(pod) => {
                    let spec = self.admission.mutate(&pod.meta, &pod.spec).spec;
                    let pod = if spec == pod.spec { pod.clone() } else { Arc::new(Pod { spec, ..Pod::clone(pod) }) };
                    self.admission.record_pod(&pod, false);
                    if self.is_alive(position, &pod) { self.add_bound(position, pod) } else { deleted.push(pod) }
                }
                Object::Pod(pod) if pod.node_name.is_some() && self.is_alive(position, pod) => {
                    pinned.push((position, pod))
                }
                _ => {}
            }
        }
        self.admission.trust_quota_status();
        deleted.iter().for_each(|pod| self.admission.record_pod(pod, true));
        // A manifest that names its node is taken at its word, with a warning where a cluster would not take it.
        for (position, pod) in pinned {
            let admitted = self.admission.mutate(&pod.meta, &pod.spec);
            let pod = Arc::new(Pod { spec: admitted.spec, ..Pod::clone(pod) });
            self.remarks.check_pinned(&pod, admitted.refusal, self.input.origin(position), &mut self.scheduler);
            self.admission.record_pod(&pod, false);
            self.add_bound(position, pod);
        }
    }

    fn add_bound(&mut self, position: usize, pod: Arc<Pod>) {
        let Some(node) = &pod.node_name else { return };
        let id = self.scheduler.add_pod(pod.clone(), node);
        self.note_occupant(id, self.pods.len());
        let workload = self.workload_at[position].map(|i| i as usize);
        self.pods.push(Tracked { pod, position: position as u32, workload, state: State::Bound(id), nomination: None });
    }
}
