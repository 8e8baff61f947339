//! Which pods share a history.

use plimsoll_model::{Meta, POD_TEMPLATE_HASH_LABEL};

/// A CronJob names each Job for the minute, since the Unix epoch, at which it was due. That has this many digits.
const MINUTE_DIGITS: usize = 8;

/// The pods that share a history. It outlasts a rollout, and is the same in every build, since checkpoints hold it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct WorkloadId(pub(crate) u64);

impl WorkloadId {
    /// The id of the workload with this namespace, kind and name.
    pub fn new(namespace: &str, kind: &str, name: &str) -> Self {
        Self(fnv1a([namespace, kind, name].into_iter().flat_map(|part| part.bytes().chain([b'/']))))
    }

    /// The id under which one of the workload's containers has a history of its own.
    pub fn with_container(self, name: &str) -> Self {
        Self(fnv1a(self.0.to_le_bytes().into_iter().chain(name.bytes())))
    }

    /// Which of so many equal shares of all ids this one is in.
    pub fn share_among(self, n_shares: usize) -> usize {
        (self.0 >> 16) as usize % n_shares
    }

    /// The id of the workload that the pod belongs to.
    pub fn of(pod: &Meta) -> Self {
        let (kind, name) = Self::kind_and_name(pod);
        Self::new(&pod.namespace, kind, name)
    }

    /// The kind and the name of the pod's workload. A pod without a controller, or a static one, is its own.
    ///
    /// A Deployment and a CronJob are known by the names that they give to what they own. Upstream:
    /// `pkg/controller/deployment/sync.go`, and `getJobName` in `pkg/controller/cronjob/cronjob_controllerv2.go`.
    pub fn kind_and_name(pod: &Meta) -> (&str, &str) {
        let Some(owner) = pod.controller.as_ref().filter(|owner| owner.kind != "Node") else {
            return ("Pod", &pod.name);
        };
        let is_template_hash = |suffix| pod.labels.get(POD_TEMPLATE_HASH_LABEL).is_some_and(|hash| hash == suffix);
        let is_rollouts_hash = |suffix| pod.labels.get("rollouts-pod-template-hash").is_some_and(|hash| hash == suffix);
        let is_minute =
            |suffix: &str| suffix.len() == MINUTE_DIGITS && suffix.bytes().all(|byte| byte.is_ascii_digit());
        match (owner.kind.as_str(), owner.name.rsplit_once('-')) {
            ("ReplicaSet", Some((name, suffix))) if is_template_hash(suffix) => ("Deployment", name),
            ("ReplicaSet", Some((name, suffix))) if is_rollouts_hash(suffix) => ("Rollout", name),
            ("Job", Some((name, suffix))) if is_minute(suffix) => ("CronJob", name),
            (kind, _) => (kind, owner.name.as_str()),
        }
    }
}

/// The 64-bit FNV-1a hash, which checkpoints depend on.
pub(crate) fn fnv1a(bytes: impl Iterator<Item = u8>) -> u64 {
    bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}
