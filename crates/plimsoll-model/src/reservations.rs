//! What a kubelet keeps back from pods, and so what is allocatable on its node.
//!
//! Upstream: `pkg/kubelet/cm/node_container_manager_linux.go`, and `pkg/kubelet/eviction/helpers.go`.

use std::str::FromStr;

use crate::{CPU, EPHEMERAL_STORAGE, MEMORY, PODS, Quantity, ResourceList, Str};

/// The settings of a kubelet that bear on what its node offers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reservations {
    /// What is kept for the operating system.
    pub system_reserved: ResourceList,
    /// What is kept for the kubelet and the container runtime.
    pub kube_reserved: ResourceList,
    /// What must stay free.
    pub eviction_hard: EvictionHard,
    /// How many CPUs `reservedSystemCPUs` names. They take the place of the CPU in the two lists.
    pub reserved_cpus: Option<i64>,
    /// The most pods that the node takes.
    pub max_pods: Option<Quantity>,
    /// The most pods that it takes for each of its cores.
    pub pods_per_core: Option<i64>,
}

/// The two hard eviction thresholds that are taken off what is allocatable. The others only evict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct EvictionHard {
    /// The threshold of `memory.available`.
    pub memory: Option<Threshold>,
    /// The threshold of `nodefs.available`.
    pub disk: Option<Threshold>,
}

/// How much of a resource must stay free.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Threshold {
    /// This much must.
    Amount(Quantity),
    /// This percentage of the node's capacity must. The kubelet holds it in 32 bits, which shows in the result.
    Percent(f32),
}

/// A percentage is always a number.
impl Eq for Threshold {}

/// The text is neither an amount nor a percentage.
#[derive(Clone, Copy, Debug)]
pub struct ThresholdError;

impl Reservations {
    /// Takes from `defaults` each setting that is not made here.
    pub fn fill_from(&mut self, defaults: &Self) {
        self.system_reserved.fill_from(&defaults.system_reserved);
        self.kube_reserved.fill_from(&defaults.kube_reserved);
        self.eviction_hard.memory = self.eviction_hard.memory.or(defaults.eviction_hard.memory);
        self.eviction_hard.disk = self.eviction_hard.disk.or(defaults.eviction_hard.disk);
        self.reserved_cpus = self.reserved_cpus.or(defaults.reserved_cpus);
        self.max_pods = self.max_pods.or(defaults.max_pods);
        self.pods_per_core = self.pods_per_core.or(defaults.pods_per_core);
    }

    /// Returns the capacity that the kubelet reports on a machine that has `resources`.
    pub fn capacity(&self, resources: &ResourceList) -> ResourceList {
        let mut capacity = resources.clone();
        if let Some(max_pods) = self.max_pods {
            capacity.set(PODS, max_pods);
        }
        if let Some(pods_per_core) = self.pods_per_core {
            let cores = resources.get(CPU).unwrap_or_default().units();
            capacity.set(PODS, Quantity::from_units(cores.saturating_mul(pods_per_core).min(capacity.amount(PODS))));
        }
        capacity
    }

    /// Returns what is left for pods on a machine that has `resources`.
    pub fn allocatable(&self, resources: &ResourceList) -> ResourceList {
        let mut allocatable = self.capacity(resources);
        for (name, reserved) in self.total(resources).iter() {
            if let Some(whole) = allocatable.get(name) {
                allocatable.set(name, (whole - reserved).max(Quantity::ZERO));
            }
        }
        allocatable
    }

    /// Returns all that is kept back on a machine that has `resources`.
    pub fn total(&self, resources: &ResourceList) -> ResourceList {
        let mut total = self.system_reserved.clone();
        total.add(&self.kube_reserved);
        if let Some(cpus) = self.reserved_cpus {
            total.set(CPU, Quantity::from_units(cpus));
        }
        let of_threshold = |name: &str, threshold: Option<Threshold>| {
            (Str::from(name), threshold.map_or(Quantity::ZERO, |threshold| threshold.of(resources.amount(name))))
        };
        total.add(&ResourceList::from_iter([
            of_threshold(MEMORY, self.eviction_hard.memory),
            of_threshold(EPHEMERAL_STORAGE, self.eviction_hard.disk),
        ]));
        total
    }
}

impl EvictionHard {
    /// Returns thresholds of so much memory and a tenth of the disk, which is the form of every default.
    pub fn with_memory_mib(mib: i64) -> Self {
        Self { memory: Some(Threshold::Amount(Quantity::from_bytes(mib << 20))), disk: Some(Threshold::Percent(10.0)) }
    }

    /// Sets or removes the threshold of a signal such as `memory.available`.
    pub fn set(&mut self, signal: &str, threshold: Option<Threshold>) {
        match signal {
            "memory.available" => self.memory = threshold,
            "nodefs.available" => self.disk = threshold,
            _ => {}
        }
    }
}

impl Threshold {
    fn of(self, capacity_bytes: i64) -> Quantity {
        match self {
            Self::Amount(amount) => amount,
            Self::Percent(percent) => Quantity::from_bytes((capacity_bytes as f64 * f64::from(percent / 100.0)) as i64),
        }
    }
}

impl FromStr for Threshold {
    type Err = ThresholdError;

    fn from_str(text: &str) -> Result<Self, ThresholdError> {
        // To the kubelet, this is another way to turn a threshold off.
        if text == "100%" {
            return Ok(Self::Percent(0.0));
        }
        let threshold = match text.strip_suffix('%') {
            Some(number) => number.parse().ok().filter(|percent| (0.0..=100.0).contains(percent)).map(Self::Percent),
            None => text.parse().ok().filter(|amount| *amount >= Quantity::ZERO).map(Self::Amount),
        };
        threshold.ok_or(ThresholdError)
    }
}
