//! A pod's status, as a kubelet words it.

use std::net::Ipv4Addr;
use std::sync::Arc;

use plimsoll_model::{Container, PodSpec, ResourceList, Shared, Str};
use serde_json::{Value, json};

use super::admission::Refusal;
use super::lifecycle::{Life, Stage};
use super::observed::{ObservedPod, POD_CONDITIONS, RESIZE_PENDING};
use super::{Millis, rfc3339};

pub(super) const NO_IMAGE: &str = "no match for platform in manifest: not found";

/// All that the status follows from. It is written again when this changes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Report {
    pub(super) life: Life,
    pub(super) generation: i64,
    /// With the sizes that the node has granted.
    pub(super) spec: Shared<PodSpec>,
    pub(super) resize: Option<Arc<Refusal>>,
    pub(super) address: Option<Ipv4Addr>,
    pub(super) lacks_images: bool,
    pub(super) has_ready_containers: bool,
    pub(super) unmet_gates: Option<Str>,
}

/// The reason and the message of a condition that is false.
type Unmet = (Option<&'static str>, Option<String>);

impl Report {
    pub(super) fn is_ready(&self) -> bool {
        self.has_ready_containers && self.unmet_gates.is_none()
    }

    /// A strategic patch, which leaves alone the conditions that others own.
    pub(super) fn patch(&self, uid: &str, observed: &ObservedPod, now: Millis) -> Value {
        let mut status = json!({
            "phase": format!("{:?}", self.life.stage.phase()),
            "startTime": rfc3339(self.life.admitted_at),
            "observedGeneration": self.generation,
        });
        if let Stage::Rejected(refusal) = &self.life.stage {
            status["reason"] = refusal.reason.as_str().into();
            status["message"] = format!("Pod was rejected: {}", refusal.message).into();
            return guarded(uid, status);
        }
        if let Stage::Ended { is_overdue: true, .. } = self.life.stage {
            status["reason"] = "DeadlineExceeded".into();
            status["message"] = "Pod was active on the node longer than the specified deadline".into();
        }
        for (key, address) in [("hostIP", Some(Ipv4Addr::LOCALHOST)), ("podIP", self.address)] {
            if let Some(address) = address {
                status[key] = json!(address);
                status[format!("{key}s")] = json!([{ "ip": address }]);
            }
        }
        let statuses = |containers: &[Container], is_init| -> Value {
            containers.iter().map(|container| self.container(uid, container, is_init)).collect()
        };
        status["containerStatuses"] = statuses(&self.spec.containers, false);
        status["initContainerStatuses"] = statuses(&self.spec.init_containers, true);
        status["conditions"] = self.conditions(observed, now).into();
        guarded(uid, status)
    }

    fn conditions(&self, observed: &ObservedPod, now: Millis) -> Vec<Value> {
        let condition = |(kind, was): (&str, Option<bool>)| {
            let unmet = self.unmet(kind);
            let is_met = unmet.is_none();
            let (reason, message) = unmet.unwrap_or_default();
            let mut condition = json!({
                "type": kind,
                "status": if is_met { "True" } else { "False" },
                "reason": reason,
                "message": message,
                "observedGeneration": self.generation,
            });
            if was != Some(is_met) {
                condition["lastTransitionTime"] = rfc3339(now).into();
            }
            condition
        };
        let resize = match &self.resize {
            Some(refusal) => Some(json!({
                "type": RESIZE_PENDING,
                "status": "True",
                "reason": *refusal.reason,
                "message": refusal.message,
                "lastTransitionTime": rfc3339(now),
                "observedGeneration": self.generation,
            })),
            None => observed.has_resize_pending.then(|| json!({ "type": RESIZE_PENDING, "$patch": "delete" })),
        };
        POD_CONDITIONS.into_iter().zip(observed.conditions).map(condition).chain(resize).collect()
    }

    fn unmet(&self, kind: &str) -> Option<Unmet> {
        let spec = &self.spec;
        let listing = |reason, state: &str, containers: &mut dyn Iterator<Item = &Container>| {
            let names: Vec<_> = containers.map(|container| container.name.as_str()).collect();
            Some((Some(reason), Some(format!("containers with {state} status: [{}]", names.join(" ")))))
        };
        match (kind, &self.life.stage) {
            ("PodReadyToStartContainers", stage) => (*stage != Stage::Running).then_some((None, None)),
            ("Initialized", _) if self.life.started_at.is_none() && !spec.init_containers.is_empty() => {
                listing("ContainersNotInitialized", "incomplete", &mut spec.init_containers.iter())
            }
            ("Initialized" | "PodScheduled", _) => None,
            (_, Stage::Ended { exit_code: 0, .. }) => Some((Some("PodCompleted"), None)),
            (_, Stage::Ended { .. }) => Some((Some("PodFailed"), None)),
            _ if !self.has_ready_containers => listing("ContainersNotReady", "unready", &mut lasting_containers(spec)),
            ("Ready", _) => self.unmet_gates.as_ref().map(|it| (Some("ReadinessGatesNotReady"), Some(it.to_string()))),
            _ => None,
        }
    }

    fn container(&self, uid: &str, container: &Container, is_init: bool) -> Value {
        let mut status = json!({
            "name": *container.name,
            "image": *container.image,
            "imageID": "",
            "ready": false,
            "started": false,
            "restartCount": 0,
        });
        let Some(started_at) = self.life.started_at.map(rfc3339) else {
            let reason = if self.spec.init_containers.is_empty() { "ContainerCreating" } else { "PodInitializing" };
            status["state"] = match self.life.stage {
                Stage::Ended { exit_code, .. } => json!({ "terminated": {
                    "exitCode": exit_code,
                    "reason": "ContainerStatusUnknown",
                    "message": "The container could not be located when the pod was terminated",
                }}),
                _ if self.lacks_images => json!({ "waiting": { "reason": "ErrImagePull", "message": NO_IMAGE } }),
                _ => json!({ "waiting": { "reason": reason } }),
            };
            return status;
        };
        let id = format!("virtual://{uid}-{}", container.name);
        let terminated = |exit_code: u8, finished_at: &str| {
            let reason = if exit_code == 0 { "Completed" } else { "Error" };
            json!({ "terminated": {
                "exitCode": exit_code,
                "reason": reason,
                "startedAt": started_at,
                "finishedAt": finished_at,
                "containerID": id,
            }})
        };
        let (state, is_ready, is_running) = match self.life.stage {
            _ if is_init && !container.sidecar => (terminated(0, &started_at), true, false),
            Stage::Ended { at, exit_code, .. } => {
                (terminated(if is_init { 0 } else { exit_code }, &rfc3339(at)), false, false)
            }
            _ => (json!({ "running": { "startedAt": started_at } }), self.has_ready_containers, true),
        };
        let (requests, limits) = (quantities(&container.resources.requests), quantities(&container.resources.limits));
        (status["state"], status["ready"], status["started"]) = (state, is_ready.into(), is_running.into());
        status["containerID"] = id.into();
        status["imageID"] = format!("virtual://{}", container.image).into();
        status["resources"] = json!({ "requests": requests, "limits": limits });
        status["allocatedResources"] = requests;
        status
    }
}

/// What the node controller does to the pods of a node that it has lost.
pub(super) fn unready_patch(uid: &str, now: Millis) -> Value {
    guarded(uid, json!({ "conditions": [{ "type": "Ready", "status": "False", "lastTransitionTime": rfc3339(now) }] }))
}

/// A UID cannot change, so the patch fails on another object of the same name.
pub(super) fn guarded(uid: &str, status: Value) -> Value {
    let mut patch = json!({ "metadata": { "uid": uid } });
    patch["status"] = status;
    patch
}

/// The containers that run for as long as the pod does.
pub(super) fn lasting_containers(spec: &PodSpec) -> impl Iterator<Item = &Container> {
    spec.init_containers.iter().filter(|container| container.sidecar).chain(&spec.containers)
}

pub(super) fn quantities(list: &ResourceList) -> Value {
    list.iter().map(|(name, quantity)| (name.as_str(), quantity.to_string())).collect()
}
