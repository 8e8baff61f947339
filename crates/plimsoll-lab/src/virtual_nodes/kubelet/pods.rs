//! A pod's arrival, its changes and its departure.

use std::collections::VecDeque;
use std::net::Ipv4Addr;
use std::sync::Arc;

use plimsoll_model::{Key, Node, Phase, Pod, PodSpec, Shared, Str};
use plimsoll_scheduler::PodId;

use super::Kubelet;
use super::requests::Correspondence;
use crate::virtual_nodes::admission::{Refusal, lacks_images_for};
use crate::virtual_nodes::event::Notice;
use crate::virtual_nodes::lifecycle::{Life, Stage};
use crate::virtual_nodes::observed::ObservedPod;
use crate::virtual_nodes::pod_status::{NO_IMAGE, Report};
use crate::virtual_nodes::{Millis, STAND_IN_ADDRESS};

const MAX_NOTICES: usize = 10_000;
/// How long a pod waits for an address or a claim before it looks again.
const PATIENCE: Millis = 2_000;

#[derive(Default)]
pub(super) struct Resident {
    pub(super) pod: Arc<Pod>,
    pub(super) observed: ObservedPod,
    pub(super) node: Str,
    pub(super) life: Life,
    /// The spec, with the sizes that the node has granted.
    pub(super) granted: Shared<PodSpec>,
    /// It is counted among the ready pods that share a load.
    pub(super) is_serving: bool,
    pub(super) mail: Correspondence,
    room: Option<PodId>,
    resize: Option<Arc<Refusal>>,
    address: Option<Ipv4Addr>,
    lacks_images: bool,
    alarm: Option<Millis>,
    /// Its node has been read afresh since it arrived.
    has_fresh_node: bool,
    /// What has been said about it in events.
    warnings: Vec<String>,
}

impl Resident {
    pub(super) fn report(&self) -> Report {
        Report {
            life: self.life.clone(),
            generation: self.observed.generation,
            spec: self.granted.clone(),
            resize: self.resize.clone(),
            address: self.address,
            lacks_images: self.lacks_images,
            has_ready_containers: self.life.has_ready_containers(&self.observed),
            unmet_gates: self.observed.unmet_gates.clone(),
        }
    }

    fn claims(&self) -> impl Iterator<Item = Key> {
        self.pod.claim_names().map(|name| Key::new(&self.pod.meta.namespace, &name))
    }

    /// Says each thing once.
    fn warn(&mut self, notices: &mut VecDeque<Notice>, reason: &str, message: String) {
        if self.warnings.contains(&message) || notices.len() >= MAX_NOTICES {
            return;
        }
        self.warnings.push(message.clone());
        let (object, uid, reason) = (self.pod.meta.key(), self.pod.meta.uid.clone(), reason.into());
        notices.push_back(Notice { kind: "Pod", object, uid, component: "kubelet", is_warning: true, reason, message });
    }
}

impl Kubelet {
    pub(in crate::virtual_nodes) fn set_pod(&mut self, pod: Arc<Pod>, observed: ObservedPod, now: Millis) {
        let (uid, Some(node)) = (pod.meta.uid.clone(), pod.node_name.clone()) else { return };
        if let Some(resident) = self.pods.get_mut(&uid) {
            // It may have left its workload.
            if std::mem::take(&mut resident.is_serving) {
                self.demand.count(&resident.pod.meta, &node, false);
            }
            (resident.pod, resident.observed) = (pod, observed);
        } else {
            let granted = pod.spec.clone();
            self.welcome(Resident { pod, observed, node: node.clone(), granted, ..Resident::default() }, now);
        }
        self.settle(&uid, now);
        self.admit_arrivals(&node, now);
    }

    /// A pod that already has a start time was admitted by an earlier run, and carries on.
    fn welcome(&mut self, mut resident: Resident, now: Millis) {
        let (pod, host) = (resident.pod.clone(), self.hosts.entry(resident.node.clone()).or_default());
        host.pods.insert(pod.meta.uid.clone());
        resident.address = resident.observed.address;
        resident.address.inspect(|address| self.addresses.reserve(*address));
        resident.life.admitted_at = pod.status.start_time.map_or(now, |seconds| seconds.saturating_mul(1000));
        if pod.status.start_time.is_none() {
            host.arrivals.push_back(pod.meta.uid.clone());
        } else {
            let is_running = pod.status.phase == Some(Phase::Running);
            resident.life.stage = if is_running { Stage::Running } else { Stage::Starting };
            resident.life.started_at = is_running.then_some(resident.life.admitted_at);
            resident.granted = pod.held_spec();
            resident.room = Some(self.admission.hold(&resident.granted, &resident.node));
        }
        self.pods.insert(pod.meta.uid.clone(), Box::new(resident));
    }

    pub(in crate::virtual_nodes) fn remove_pod(&mut self, uid: &Str, now: Millis) {
        let Some(resident) = self.pods.remove(uid) else { return };
        resident.alarm.inspect(|at| _ = self.alarms.remove(&(*at, uid.clone())));
        resident.address.inspect(|address| self.addresses.release(*address));
        if resident.is_serving {
            self.demand.count(&resident.pod.meta, &resident.node, false);
        }
        for claim in resident.claims() {
            if self.claim_waiters.get_mut(&claim).is_some_and(|waiters| waiters.remove(uid) && waiters.is_empty()) {
                self.claim_waiters.remove(&claim);
            }
        }
        if let Some(host) = self.hosts.get_mut(&resident.node) {
            host.pods.remove(uid);
            host.arrivals.retain(|other| other != uid);
        }
        if let Some(room) = resident.room {
            self.admission.release(room);
            self.retry_resizes(&resident.node, now);
        }
        self.forget_if_vacant(&resident.node);
        self.unsampled.insert(resident.node);
    }

    pub(super) fn admit_arrivals(&mut self, name: &Str, now: Millis) {
        while !self.is_listing
            && let Some(host) = self.hosts.get_mut(name).filter(|host| !host.is_being_read)
            && let Some(node) = host.working_node().cloned()
            && let Some(uid) = host.arrivals.pop_front()
        {
            let Some(resident) = self.pods.get_mut(&uid).filter(|it| it.life.stage == Stage::Arrived) else { continue };
            (resident.life.admitted_at, resident.granted) = (now, resident.pod.spec.clone());
            match self.admission.check(&resident.pod, &node) {
                Ok(()) => {
                    resident.life.stage = Stage::Starting;
                    resident.room = Some(self.admission.hold(&resident.granted, name));
                }
                Err(refusal) if resident.has_fresh_node => {
                    resident.warn(&mut self.notices, &refusal.reason, refusal.message.clone());
                    resident.life.stage = Stage::Rejected(refusal.into());
                }
                // The scheduler may have seen a change to the node that our watch has yet to bring.
                Err(_) => {
                    host.arrivals.push_front(uid);
                    for uid in &host.arrivals {
                        self.pods.entry(uid.clone()).and_modify(|it| it.has_fresh_node = true);
                    }
                    host.is_being_read = true;
                    self.nodes_to_read.push_back(name.clone());
                    return;
                }
            }
            self.settle(&uid, now);
        }
    }

    /// Brings one pod up to date with all that is known.
    pub(super) fn settle(&mut self, uid: &Str, now: Millis) {
        let Some(resident) = self.pods.get_mut(uid) else { return };
        let name = resident.node.clone();
        let node = self.hosts.get(&name).and_then(|host| host.working_node()).cloned();
        if resident.pod.is_finished() && !resident.life.stage.is_final() {
            resident.life.stage = Stage::Closed;
        }
        let (mut alarm, mut has_made_room) = (None, false);
        if let Some(node) = node.as_ref().filter(|_| !self.is_listing) {
            alarm = self.advance(uid, node, now);
            has_made_room = self.resize(uid, node);
        }

        let Some(resident) = self.pods.get_mut(uid) else { return };
        if resident.life.stage.is_final()
            && let Some(room) = resident.room.take()
        {
            self.admission.release(room);
            (resident.resize, has_made_room) = (None, true);
        }
        let is_serving = node.is_some() && resident.report().is_ready();
        if std::mem::replace(&mut resident.is_serving, is_serving) != is_serving {
            self.demand.count(&resident.pod.meta, &name, is_serving);
        }
        let alarm = alarm.into_iter().chain(resident.mail.resumes_after(now)).min();
        std::mem::replace(&mut resident.alarm, alarm).inspect(|at| _ = self.alarms.remove(&(*at, uid.clone())));
        self.alarms.extend(alarm.map(|at| (at, uid.clone())));
        if resident.mail.enqueue() {
            self.pods_to_write.push_back(uid.clone());
        }
        if has_made_room {
            self.retry_resizes(&name, now);
        }
        self.unsampled.insert(name);
    }

    /// Says when the pod next needs attention.
    fn advance(&mut self, uid: &Str, node: &Node, now: Millis) -> Option<Millis> {
        let resident = &mut **self.pods.get_mut(uid)?;
        let mut missing = None;
        if !resident.life.stage.is_final() {
            for problem in resident.observed.script.problems.clone() {
                resident.warn(&mut self.notices, "InvalidAnnotation", problem);
            }
            missing = resident.claims().find(|claim| !self.bound_claims.contains(claim));
        }
        resident.lacks_images = resident.life.stage == Stage::Starting && lacks_images_for(&resident.pod.spec, node);
        if resident.lacks_images {
            resident.warn(&mut self.notices, "Failed", format!("Failed to pull image: {NO_IMAGE}"));
        }
        let mut lacks_address = false;
        let can_start = || {
            if missing.is_none() && resident.address.is_none() {
                // Endpoints refuse a loopback address, which is the node's own.
                resident.address = resident.pod.spec.host_network.then_some(STAND_IN_ADDRESS);
                resident.address = resident.address.or_else(|| self.addresses.take());
                lacks_address = resident.address.is_none();
            }
            missing.is_none() && !lacks_address && !resident.lacks_images
        };
        let alarm = resident.life.advance(&resident.observed, self.startup_delay, can_start, now);
        let mut retry = None;
        if lacks_address {
            let message = "Failed to create pod sandbox: no IP addresses available in the pod subnet";
            resident.warn(&mut self.notices, "FailedCreatePodSandBox", message.into());
            retry = Some(now + PATIENCE);
        } else if let Some(claim) = missing.filter(|_| resident.life.stage == Stage::Starting) {
            // The watch of claims may only be behind, which is not worth a warning.
            let patience_ends_at = resident.life.admitted_at.saturating_add(PATIENCE);
            if now < patience_ends_at {
                retry = Some(patience_ends_at);
            } else {
                let message = format!("Unable to attach or mount volumes: PVC {claim} is missing or is not bound");
                resident.warn(&mut self.notices, "FailedMount", message);
            }
            self.claim_waiters.entry(claim).or_default().insert(uid.clone());
        }
        alarm.into_iter().chain(retry).min()
    }

    /// Follows a change of spec if there is room for it, and says whether it did.
    fn resize(&mut self, uid: &Str, node: &Node) -> bool {
        let Some(resident) = self.pods.get_mut(uid).filter(|it| !it.life.stage.is_final()) else { return false };
        resident.resize = None;
        let Some(room) = resident.room.filter(|_| resident.granted != resident.pod.spec) else { return false };
        self.admission.release(room);
        let is_same_size = resident.granted.requests() == resident.pod.spec.requests();
        match if is_same_size { Ok(()) } else { self.admission.check_resize(&resident.pod.spec, node) } {
            Ok(()) => resident.granted = resident.pod.spec.clone(),
            Err(refusal) => resident.resize = Some(refusal.into()),
        }
        resident.room = Some(self.admission.hold(&resident.granted, &resident.node));
        resident.resize.is_none()
    }

    /// Through alarms, so that one resize making room for the next does not recurse.
    fn retry_resizes(&mut self, name: &Str, now: Millis) {
        for uid in self.hosts.get(name).into_iter().flat_map(|host| &host.pods) {
            if let Some(resident) = self.pods.get_mut(uid).filter(|it| it.resize.is_some()) {
                resident.alarm.replace(now).inspect(|at| _ = self.alarms.remove(&(*at, uid.clone())));
                self.alarms.insert((now, uid.clone()));
            }
        }
    }
}
