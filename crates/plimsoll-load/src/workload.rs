use plimsoll_model::{Meta, POD_TEMPLATE_HASH_LABEL};

/// The pods that share a history. It outlasts a rollout, and is the same in every build, since checkpoints hold it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct WorkloadId(pub(crate) u64);

impl WorkloadId {
    pub fn new(namespace: &str, kind: &str, name: &str) -> Self {
        Self(fnv1a([namespace, kind, name].into_iter().flat_map(|part| part.bytes().chain([b'/']))))
    }

    pub fn of(pod: &Meta) -> Self {
        let (kind, name) = Self::kind_and_name(pod);
        Self::new(&pod.namespace, kind, name)
    }

    /// A Deployment and a CronJob are known by the names that they give to what they own.
    pub fn kind_and_name(pod: &Meta) -> (&str, &str) {
        let Some(owner) = pod.controller.as_ref().filter(|owner| owner.kind != "Node") else {
            return ("Pod", &pod.name);
        };
        match (owner.kind.as_str(), owner.name.rsplit_once('-')) {
            ("ReplicaSet", Some((name, hash)))
                if pod.labels.get(POD_TEMPLATE_HASH_LABEL).is_some_and(|it| it == hash) =>
            {
                ("Deployment", name)
            }
            ("Job", Some((name, minute))) if minute.len() == 8 && minute.bytes().all(|it| it.is_ascii_digit()) => {
                ("CronJob", name)
            }
            (kind, _) => (kind, owner.name.as_str()),
        }
    }
}

pub(crate) fn fnv1a(bytes: impl Iterator<Item = u8>) -> u64 {
    bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}
