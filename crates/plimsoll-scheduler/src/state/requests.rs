//! A pod's requests, in the scheduler's units: millicores for CPU, and whole units for the rest.
//!
//! Upstream: `calculateResource` in `pkg/scheduler/framework/types.go`.

use std::borrow::Cow;

use plimsoll_model::{
    CPU, EPHEMERAL_STORAGE, Feature, MEMORY, PodSpec, Release, ResourceList, Str, amount_of, is_scalar,
};

/// A resource's name, resolved once.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Resource {
    Cpu,
    Memory,
    EphemeralStorage,
    /// Any other, such as an extended resource or a size of huge pages.
    Scalar(Str),
}

impl Resource {
    /// The resources that every node has a place for.
    pub(crate) const STANDARD: [Self; 3] = [Self::Cpu, Self::Memory, Self::EphemeralStorage];

    pub(crate) fn named(name: &Str) -> Self {
        match name.as_str() {
            CPU => Self::Cpu,
            MEMORY => Self::Memory,
            EPHEMERAL_STORAGE => Self::EphemeralStorage,
            _ => Self::Scalar(name.clone()),
        }
    }

    /// The resource of this name, unless it is one that the scheduler does not count.
    pub(crate) fn counted(name: &Str) -> Option<Self> {
        let resource = Self::named(name);
        (!matches!(resource, Self::Scalar(_)) || is_scalar(name)).then_some(resource)
    }

    pub(crate) fn name(&self) -> Str {
        match self {
            Self::Cpu => Str::new_static(CPU),
            Self::Memory => Str::new_static(MEMORY),
            Self::EphemeralStorage => Str::new_static(EPHEMERAL_STORAGE),
            Self::Scalar(name) => name.clone(),
        }
    }
}

/// What a pod requests in all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct PodRequests {
    pub(crate) cpu: i64,
    pub(crate) memory: i64,
    pub(crate) ephemeral_storage: i64,
    /// CPU and memory as NodeResourcesFit scores them, with a default for each container that states no request.
    pub(crate) non_zero: [i64; 2],
    /// The amount of each other resource of which the pod requests more than nothing.
    pub(crate) scalars: Vec<(Str, i64)>,
}

impl PodRequests {
    /// The requests of a pod that is on a node.
    pub(crate) fn of_placed(spec: &PodSpec, release: Release) -> Self {
        let mut requests = Self::new(spec, PodSpec::non_zero_requests);
        if !release.has(Feature::PlacedSidecarsAreScored) && !spec.init_containers.is_empty() {
            let non_zero = spec.non_zero_requests_without_sidecars();
            requests.non_zero = [non_zero.amount(CPU), non_zero.amount(MEMORY)];
        }
        requests
    }

    /// The requests of the pod that is being scheduled. kube-scheduler overlooks its pod-level requests when it scores.
    pub(crate) fn of_incoming(spec: &PodSpec) -> Self {
        Self::new(spec, PodSpec::scored_requests)
    }

    fn new(spec: &PodSpec, non_zero_requests: fn(&PodSpec) -> ResourceList) -> Self {
        let requests = spec.sole_requests().map_or_else(|| Cow::Owned(spec.requests()), Cow::Borrowed);
        let non_zero =
            if spec.has_plain_requests() { Cow::Borrowed(&*requests) } else { Cow::Owned(non_zero_requests(spec)) };
        let scalars = requests.iter().filter(|(name, quantity)| !quantity.is_zero() && is_scalar(name));
        Self {
            cpu: requests.amount(CPU),
            memory: requests.amount(MEMORY),
            ephemeral_storage: requests.amount(EPHEMERAL_STORAGE),
            non_zero: [non_zero.amount(CPU), non_zero.amount(MEMORY)],
            scalars: scalars.map(|(name, quantity)| (name.clone(), amount_of(name, quantity))).collect(),
        }
    }

    pub(crate) fn get(&self, resource: &Resource) -> i64 {
        match resource {
            Resource::Cpu => self.cpu,
            Resource::Memory => self.memory,
            Resource::EphemeralStorage => self.ephemeral_storage,
            Resource::Scalar(name) => {
                self.scalars.iter().find(|(other, _)| other == name).map_or(0, |(_, amount)| *amount)
            }
        }
    }
}
