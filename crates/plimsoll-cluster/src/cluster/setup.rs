//! Sets a cluster up as the input has it: its objects, and the pods that exist already.

use std::sync::Arc;

use plimsoll_model::*;
use plimsoll_pools::Pools;
use plimsoll_scheduler::{Decision, PreemptionMode, Scheduler};

use super::scale_up::Growth;
use super::stages::{HeldBack, Stage};
use super::{Cluster, evidence, node_life};
use crate::Stall;
use crate::admission::{Admission, Rejection};
use crate::doubt::{Doubt, Unjudged};
use crate::error::Error;
use crate::ids::{PodIndex, Position, WorkloadId};
use crate::pod::PodState;
use crate::references;
use crate::remark::{PinnedProblem, Remark};
use crate::report::Refusal;
use crate::settings::Settings;
use crate::store::Store;
use crate::volumes::VolumeController;

impl Cluster {
    /// Loads the input. `objects` are as the last of `updates` leaves them, and the cluster starts from before the first.
    pub fn new(objects: &[Object], updates: &[Update], settings: &Settings) -> Result<Self, Error> {
        let held_back = HeldBack::new(objects, updates, settings.staging);
        let initial = held_back.initial_objects(objects);
        let pools = Pools::new(&initial, &settings.prices, &settings.coverage.listed).map_err(Error::NoSuchGroup)?;
        let pool_usage = vec![Default::default(); pools.iter().len()];
        let mut cluster = Self {
            pool_usage,
            growth: Growth::new(pools, !settings.has_fixed_nodes),
            node_startup_delay: settings.node_startup_delay,
            known_rooms: Default::default(),
            added_nodes: Vec::new(),
            scheduler_name: settings.scheduler_name.clone(),
            now: settings.now,
            startup_delay: settings.startup_delay,
            preemption: PreemptionMode::On,
            is_fencing: false,
            listed: settings.coverage.listed.clone(),
            dumped_at: settings.taken_at.or_else(|| evidence::newest_time(&initial)),
            untouched: Default::default(),
            drops_max_unavailable: drops_max_unavailable(&initial, settings.profiles.release()),
            has_unknown_resource_claims: false,
            has_changed: has_manifest_over_dump(&initial),
            has_preempted: false,
            scheduler: Scheduler::new(settings.profiles.clone()),
            admission: Admission::new(&initial, &settings.coverage.listed),
            volumes: VolumeController::new(&initial, settings.coverage.listed.contains(&Kind::StorageClass)),
            budgets: Default::default(),
            evicting_nodes: Default::default(),
            store: Store::new(initial),
            pods: Vec::with_capacity(objects.len()),
            pods_by_id: Vec::new(),
            pod_names: Default::default(),
            finished_pods: Vec::new(),
            held_pods: Default::default(),
            claim_users: Default::default(),
            n_unbound: 0,
            n_unbound_bare: 0,
            workloads: Vec::new(),
            workloads_by_id: Default::default(),
            daemon_sets: Default::default(),
            workloads_by_position: vec![None; objects.len()],
            stages: Vec::new(),
            n_stages_begun: 0,
            agenda: Default::default(),
            journal: Default::default(),
            refusals: Vec::new(),
            preempted: Vec::new(),
            evicted_by_taints: Vec::new(),
            remarks: Vec::new(),
            unjudged: Default::default(),
            events: settings.startup_delay.map(|_| Vec::new()),
        };
        cluster.note_coverage(&settings.coverage);
        cluster.load_objects()?;
        cluster.load_workloads(updates, objects, &held_back)?;
        let unbound = cluster.load_pods();
        cluster.find_untouched(&unbound);
        cluster.weigh_replica_failures();
        let dangling = references::dangling(objects, |id| cluster.find_workload(id).is_some());
        cluster.remarks.extend(dangling);
        let is_storage = |object: &Object| matches!(object, Object::StorageClass(_) | Object::PersistentVolume(_));
        if objects.iter().any(|object| is_storage(object) && !object.meta().stored) {
            cluster.sync_waiting_claims(|claim| claim.meta.stored);
        }
        cluster.create_claims_of_manifests(objects);
        cluster.budgets.trust_status(&|workload| cluster.workloads[workload].scale());
        cluster.stages.push(Stage::first(&cluster, unbound, &held_back));
        cluster.stages.extend(held_back.into_stages());
        // The first stage has every controller look at its workload, so nothing is due before it.
        cluster.agenda.due.clear();
        Ok(cluster)
    }

    fn note_coverage(&mut self, coverage: &Coverage) {
        for RefusedObject { kind, key, field, problem } in coverage.refused.iter().cloned() {
            let rejection = Arc::new(Rejection::Invalid { field, problem });
            self.refuse(Refusal { n_pods: usize::from(kind == "Pod"), subject: WorkloadId { kind, key }, rejection });
        }
        for UnjudgedObject { kind, key, reason } in coverage.unjudged.iter().cloned() {
            self.unjudged.insert(Unjudged { subject: WorkloadId { kind, key }, doubt: Doubt::Unread(reason) });
        }
    }

    fn load_objects(&mut self) -> Result<(), Error> {
        // The nodes go first, since many of the scheduler's indexes are over them.
        for object in &self.store.initial {
            let Object::Node(node) = object else { continue };
            self.scheduler.apply(object);
            if let Some(pool) = self.growth.pools.of_node(node) {
                self.pool_usage[pool.get()].count(node, true);
            }
            if node_life::is_evicting(node) {
                self.evicting_nodes.insert(node.meta.name.clone(), node.clone());
            }
        }
        self.fill_static_pools();
        if self.scheduler.nodes().next().is_none() && !self.grows() {
            return Err(Error::NoNodes);
        }
        for object in &self.store.initial {
            match object {
                Object::Node(_) | Object::Pod(_) => continue,
                Object::PersistentVolumeClaim(claim) => self.admission.record_claim(claim, true),
                Object::ResourceClaim(claim) => self.admission.record_resource_claim(claim, true),
                Object::PodDisruptionBudget(budget) => {
                    self.budgets.set(budget, true);
                }
                _ => {}
            }
            self.scheduler.apply(object);
        }
        Ok(())
    }

    /// Adds the pods that exist or that name a node. Returns those of them that wait for the scheduler.
    fn load_pods(&mut self) -> Vec<PodIndex> {
        let mut unbound = Vec::new();
        let mut pinned = Vec::new();
        for position in (0..self.store.initial.len()).map(Position::new) {
            let Object::Pod(pod) = self.store.initial[position.get()].clone() else { continue };
            if pod.is_finished() && !self.blocks_its_ordinal(position, &pod) && !self.is_held_on_node(&pod) {
                if let Some(owner) = self.workload_at(position) {
                    self.add_finished_pod(pod, owner);
                }
                continue;
            }
            if pod.meta.terminating && pod.node_name.is_none() {
                continue;
            }
            if !pod.exists() {
                if pod.node_name.is_some() {
                    pinned.push((position, pod));
                }
                continue;
            }
            let (pod, _) = self.admit(pod);
            if pod.node_name.is_some() {
                self.add_given_pod(position, pod);
            } else {
                unbound.push(self.add_unbound_pod(self.pod_of_input(position, pod)));
            }
        }
        self.admission.trust_quota_status();
        // A manifest that names its node is taken at its word, with a remark where a cluster would not take it.
        for (position, pod) in pinned {
            let (pod, rejection) = self.admit(pod);
            self.check_pinned(position, &pod, rejection);
            self.add_given_pod(position, pod);
        }
        self.find_awaited_volumes();
        unbound
    }

    /// A StatefulSet makes no pod while one of that name exists, even if that one has ended.
    fn blocks_its_ordinal(&self, position: Position, pod: &Pod) -> bool {
        let kind = self.workload_at(position).and_then(|owner| self[owner].kind());
        kind == Some(WorkloadKind::StatefulSet) && pod.node_name.is_some() && self.stuck_deletion(pod).is_some()
    }

    /// A drain waits for a deleted pod that a finalizer holds, even if that pod has ended.
    fn is_held_on_node(&self, pod: &Pod) -> bool {
        pod.node_name.is_some() && matches!(self.stuck_deletion(pod), Some(Stall::Finalizer(_)))
    }

    /// Stalls the pods of the dump that have not started, because another node has their volume.
    fn find_awaited_volumes(&mut self) {
        // The newest go first, so that of two pods which both wait, the older keeps the volume.
        for index in (0..self.pods.len()).rev().map(PodIndex::new) {
            let pod = &self[index];
            let has_not_started = pod.state.is_running() && pod.pod.status.phase == Some(Phase::Pending);
            if let Some(node) = pod.state.node().filter(|_| has_not_started && !pod.is_terminating()).cloned()
                && let Some(stall) = self.multi_attach(index, &node)
            {
                self.set_state(index, PodState::stalled(node, stall));
            }
        }
    }

    fn add_given_pod(&mut self, position: Position, pod: Arc<Pod>) {
        let Some(node) = pod.node_name.clone() else { return };
        self.has_unknown_resource_claims |= pod.exists() && !pod.is_finished() && self.lacks_claim_of(&pod);
        let mut pod = self.pod_of_input(position, pod);
        pod.is_given = true;
        if pod.pod.is_finished() {
            self.held_pods.entry(node.clone()).or_default().push(PodIndex::new(self.pods.len()));
        }
        let state = match self.stuck_deletion(&pod.pod) {
            Some(stall) => PodState::stalled(node, stall),
            None => {
                PodState::Bound { node, readiness: self.readiness_of_given(&pod.pod, PodIndex::new(self.pods.len())) }
            }
        };
        self.add_pod(pod, state);
    }

    fn check_pinned(&mut self, position: Position, pod: &Pod, rejection: Option<Arc<Rejection>>) {
        let Some(node) = pod.node_name.clone().filter(|node| self.scheduler.node(node).is_some()) else { return };
        let problem = match rejection {
            Some(rejection) => PinnedProblem::ApiServer(rejection),
            None => match self.scheduler.schedule(pod) {
                Decision::Bind(_) => return,
                Decision::Pending(failure) => PinnedProblem::Kubelet(failure),
            },
        };
        self.remarks.push(Remark::Pinned { position, pod: pod.meta.name.clone(), node, problem });
    }
}

/// A dump's StatefulSets may show whether the feature gate is on. Otherwise the release's default holds.
fn drops_max_unavailable(objects: &[Object], release: Release) -> bool {
    let mut workloads = objects.iter().filter_map(|it| if let Object::Workload(it) = it { Some(it) } else { None });
    match workloads.find(|it| it.shows_max_unavailable_is_off || it.shows_max_unavailable_is_on) {
        Some(witness) => witness.shows_max_unavailable_is_off,
        None => !release.has(Feature::StatefulSetMaxUnavailable),
    }
}

/// Whether a dump comes with manifests that may add room. Those that no update brings are there from the start.
fn has_manifest_over_dump(objects: &[Object]) -> bool {
    let mut around_pods = objects.iter().filter(|object| !matches!(object, Object::Pod(_) | Object::Workload(_)));
    around_pods.clone().any(|object| object.meta().stored) && around_pods.any(|object| !object.meta().stored)
}
