//! A pod's arrival on its node, its admission, and its departure.
//!
//! Upstream: `pkg/kubelet/kubelet.go`.

use std::sync::Arc;

use plimsoll_model::{Key, Phase, Pod, Release};

use super::bound_pod::BoundPod;
use super::{Kubelet, NodeName, PodUid};
use crate::clock::{self, Millis};
use crate::virtual_nodes::lifecycle::Stage;
use crate::virtual_nodes::observed::ObservedPod;

impl Kubelet {
    /// Adds or updates a pod. One that has no node is ignored.
    pub(in crate::virtual_nodes) fn set_pod(&mut self, object: Arc<Pod>, observed: ObservedPod, now: Millis) {
        let Some(node_name) = object.node_name.clone() else { return };
        let uid = object.meta.uid.clone();
        if let Some(pod) = self.pods.get_mut(&uid) {
            // The pod may have left its workload, so it is counted out as it was, and `sync_pod` counts it in again.
            if pod.shares_load {
                pod.shares_load = false;
                self.demand.remove_ready_pod(&pod.object.meta, &node_name);
            }
            pod.object = object;
            pod.observed = observed;
        } else {
            self.add_pod(BoundPod::new(object, observed, node_name.clone()), now);
        }
        self.sync_pod(&uid, now);
        self.admit_queued_pods(&node_name, now);
    }

    fn add_pod(&mut self, mut pod: BoundPod, now: Millis) {
        let uid = pod.object.meta.uid.clone();
        if let Some(ip) = pod.ip {
            self.pod_ips.reserve(ip);
        }
        let node = self.nodes.entry(pod.node_name.clone()).or_default();
        node.pods.insert(uid.clone());
        if let Some(start_time) = pod.object.status.start_time {
            self.resume_pod(&mut pod, clock::from_seconds(start_time));
        } else {
            pod.lifecycle.admitted_at = now;
            node.admission_queue.push_back(uid.clone());
        }
        self.pods.insert(uid, Box::new(pod));
    }

    /// Takes over a pod whose status shows that it has been admitted already. It is not checked again.
    fn resume_pod(&mut self, pod: &mut BoundPod, admitted_at: Millis) {
        pod.lifecycle.admitted_at = admitted_at;
        pod.lifecycle.stage = Stage::Starting;
        if pod.object.status.phase == Some(Phase::Running) {
            pod.lifecycle.start(admitted_at);
        }
        pod.allocated_spec = pod.object.held_spec(Release::default());
        pod.allocation = Some(self.admission.allocate(&pod.allocated_spec, &pod.node_name));
    }

    /// Forgets a pod that has been deleted, and frees all that it held.
    pub(in crate::virtual_nodes) fn remove_pod(&mut self, uid: &PodUid, now: Millis) {
        let Some(pod) = self.pods.remove(uid) else { return };
        self.timers.cancel(uid);
        if let Some(ip) = pod.ip {
            self.pod_ips.release(ip);
        }
        if pod.shares_load {
            self.demand.remove_ready_pod(&pod.object.meta, &pod.node_name);
        }
        for claim in pod.claims() {
            self.stop_waiting_for_claim(uid, &claim);
        }
        if let Some(node) = self.nodes.get_mut(&pod.node_name) {
            node.pods.remove(uid);
            node.admission_queue.retain(|queued| queued != uid);
        }
        if let Some(allocation) = pod.allocation {
            self.admission.release(allocation);
            self.retry_pending_resizes(&pod.node_name, now);
        }
        self.forget_node_if_unused(&pod.node_name);
        self.nodes_to_sample.insert(pod.node_name);
    }

    fn stop_waiting_for_claim(&mut self, uid: &PodUid, claim: &Key) {
        let Some(waiting) = self.waiting_for_claim.get_mut(claim) else { return };
        waiting.remove(uid);
        if waiting.is_empty() {
            self.waiting_for_claim.remove(claim);
        }
    }

    /// Admits or rejects the pods in a node's queue, in order, for as long as the node can tell.
    pub(super) fn admit_queued_pods(&mut self, node_name: &NodeName, now: Millis) {
        while !self.is_listing
            && let Some(state) = self.nodes.get_mut(node_name)
            && !state.is_being_read
            && let Some(node) = state.working_node().cloned()
            && let Some(uid) = state.admission_queue.pop_front()
        {
            let Some(pod) = self.pods.get_mut(&uid) else { continue };
            if pod.lifecycle.stage != Stage::AwaitingAdmission {
                // It was deleted or finished while it waited.
                continue;
            }
            pod.lifecycle.admitted_at = now;
            pod.allocated_spec = pod.object.spec.clone();
            match self.admission.check(&pod.object, &node) {
                Ok(()) => {
                    pod.lifecycle.stage = Stage::Starting;
                    pod.allocation = Some(self.admission.allocate(&pod.allocated_spec, node_name));
                }
                Err(refusal) if pod.has_fresh_node => {
                    pod.warn(&mut self.events_to_record, &refusal.reason, refusal.message.clone());
                    pod.lifecycle.stage = Stage::Rejected(refusal.into());
                }
                // The scheduler may have seen a change to the node that the watch has yet to bring here.
                Err(_) => {
                    state.admission_queue.push_front(uid);
                    self.request_fresh_node(node_name);
                    return;
                }
            }
            self.sync_pod(&uid, now);
        }
    }

    /// Holds a node's admissions until the node has been read afresh. That one read serves every pod now in its queue.
    fn request_fresh_node(&mut self, node_name: &NodeName) {
        let Some(state) = self.nodes.get_mut(node_name) else { return };
        for uid in &state.admission_queue {
            if let Some(pod) = self.pods.get_mut(uid) {
                pod.has_fresh_node = true;
            }
        }
        state.is_being_read = true;
        self.nodes_to_read.push_back(node_name.clone());
    }
}
