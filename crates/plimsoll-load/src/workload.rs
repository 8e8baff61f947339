use plimsoll_model::{Meta, POD_TEMPLATE_HASH_LABEL};

/// The pods that share a history. It outlasts a rollout, and is the same in every build, since checkpoints hold it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct WorkloadId(pub(crate) u64);

impl WorkloadId {
    pub fn new(namespace: &str, kind: &str, name: &str) -> Self {
        // FNV-1a.
        let bytes = [namespace, kind, name].into_iter().flat_map(|part| part.bytes().chain([b'/']));
        Self(bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)))
    }

    /// A Deployment and a CronJob are known by the names that they give to what they own.
    pub fn of(pod: &Meta) -> Self {
        let Some(owner) = pod.controller.as_ref().filter(|owner| owner.kind != "Node") else {
            return Self::new(&pod.namespace, "Pod", &pod.name);
        };
        let (kind, name) = match (owner.kind.as_str(), owner.name.rsplit_once('-')) {
            ("ReplicaSet", Some((name, hash)))
                if pod.labels.get(POD_TEMPLATE_HASH_LABEL).is_some_and(|it| it == hash) =>
            {
                ("Deployment", name)
            }
            ("Job", Some((name, minute))) if minute.len() == 8 && minute.bytes().all(|it| it.is_ascii_digit()) => {
                ("CronJob", name)
            }
            (kind, _) => (kind, owner.name.as_str()),
        };
        Self::new(&pod.namespace, kind, name)
    }
}
