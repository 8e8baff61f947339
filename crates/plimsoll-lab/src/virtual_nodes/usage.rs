//! What pods use. Rates change only when a sample is taken, so a counter is exact and is worked out when it is read.

use foldhash::{HashMap, HashSet};
use plimsoll_model::{CPU, Key, MEMORY, Meta, PodSpec, Resources, Str};

use super::Millis;
use super::load::Workload;
use super::pod_status::lasting_containers;

/// Nanocores in a millicore.
const MILLICORE: i128 = 1_000_000;
/// Nanocores and bytes of a pod that nothing is said about.
const IDLE: [i128; 2] = [MILLICORE, 1 << 20];
/// The least for a container, since metrics-server drops a pod that shows a zero.
const LEAST: [i128; 2] = [MILLICORE / 100, 4096];
/// What a node uses without any pod.
const BASE: [i128; 2] = [10 * MILLICORE, 100 << 20];
/// It keeps the products below far from overflowing.
const MOST: i128 = 1 << 60;

/// Millicores and bytes, where they are given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Amounts {
    pub(super) cpu: Option<i64>,
    pub(super) memory: Option<i64>,
}

impl Amounts {
    /// Nanocores and bytes for each of `n`.
    fn shared_by(self, n: usize) -> [Option<i128>; 2] {
        [(self.cpu, MILLICORE), (self.memory, 1)]
            .map(|(total, unit)| Some(i128::from(total?) * unit / n.max(1) as i128))
    }
}

/// The workloads' loads, and the ready pods that share them.
#[derive(Default)]
pub(super) struct Demand {
    loads: HashMap<Workload, Amounts>,
    ready: HashMap<Workload, Ready>,
    changed: HashSet<Workload>,
}

#[derive(Default)]
struct Ready {
    n_pods: usize,
    by_node: HashMap<Str, usize>,
}

impl Demand {
    pub(super) fn workloads(&self) -> impl Iterator<Item = &Workload> {
        self.loads.keys()
    }

    pub(super) fn set_load(&mut self, workload: Workload, load: Option<Amounts>) {
        match load {
            Some(load) => self.loads.insert(workload.clone(), load),
            None => self.loads.remove(&workload),
        };
        self.changed.insert(workload);
    }

    /// Counts a ready pod in, or out again.
    pub(super) fn count(&mut self, pod: &Meta, node: &Str, is_in: bool) {
        let step = if is_in { 1 } else { -1 };
        for workload in Workload::all_of(pod) {
            let ready = self.ready.entry(workload.clone()).or_default();
            let here = ready.by_node.entry(node.clone()).or_default();
            (ready.n_pods, *here) = (ready.n_pods.saturating_add_signed(step), here.saturating_add_signed(step));
            if *here == 0 {
                ready.by_node.remove(node);
            }
            if ready.n_pods == 0 {
                self.ready.remove(&workload);
            }
            if self.loads.contains_key(&workload) {
                self.changed.insert(workload);
            }
        }
    }

    /// The nodes where a pod's share has changed since the last call.
    pub(super) fn take_changed_nodes(&mut self) -> impl Iterator<Item = Str> {
        let changed = std::mem::take(&mut self.changed).into_iter();
        changed.filter_map(|workload| self.ready.get(&workload)).flat_map(|ready| ready.by_node.keys().cloned())
    }

    /// Nanocores and bytes. The nearest load counts, then the pod's own annotations.
    pub(super) fn of(&self, pod: &Meta, is_ready: bool, own: Amounts) -> [i128; 2] {
        let share = |workload| Some(self.loads.get(&workload)?.shared_by(self.ready.get(&workload)?.n_pods));
        let shares: Vec<_> = Workload::all_of(pod).filter(|_| is_ready).filter_map(share).collect();
        [0, 1].map(|i| shares.iter().find_map(|it| it[i]).or(own.shared_by(1)[i]).unwrap_or(IDLE[i]).min(MOST))
    }
}

/// A running pod, as a meter is told of it.
pub(super) struct Consumer<'a> {
    pub(super) meta: &'a Meta,
    pub(super) spec: &'a PodSpec,
    pub(super) started_at: Millis,
    pub(super) demand: [i128; 2],
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Gauge {
    /// Nanocores times milliseconds, up to the meter's last change.
    spent: i128,
    nanocores: i128,
    pub(super) bytes: i128,
}

#[derive(Debug)]
pub(super) struct PodMeter {
    uid: Str,
    pub(super) key: Key,
    pub(super) started_at: Millis,
    pub(super) containers: Vec<(Str, Gauge)>,
}

#[derive(Debug, Default)]
pub(super) struct Meter {
    pub(super) changed_at: Millis,
    pub(super) has_swap: bool,
    pub(super) node: Gauge,
    pub(super) pods: Vec<PodMeter>,
}

impl Meter {
    pub(super) fn cpu_seconds(&self, gauge: &Gauge, at: Millis) -> f64 {
        self.spent(gauge, at) as f64 / 1e12
    }

    fn spent(&self, gauge: &Gauge, at: Millis) -> i128 {
        gauge.spent + gauge.nanocores * i128::from(at - self.changed_at)
    }

    /// From `now` on these pods run, on a node of `millicores`.
    pub(super) fn change<'a>(&mut self, pods: impl Iterator<Item = Consumer<'a>>, millicores: i64, now: Millis) {
        let old: HashMap<_, _> = self.pods.iter().map(|pod| (&pod.uid, pod)).collect();
        let meter = |pod: Consumer<'_>| {
            let [cpu, memory] = [(CPU, MILLICORE, 0), (MEMORY, 1, 1)]
                .map(|(resource, unit, i)| split(pod.demand[i], pod.spec, resource, unit, LEAST[i]));
            let containers = lasting_containers(pod.spec).enumerate().map(|(i, container)| {
                let before = old.get(&pod.meta.uid).and_then(|pod| pod.containers.get(i));
                let spent = before.map_or_else(|| first_spent(pod.started_at, now), |(_, it)| self.spent(it, now));
                (container.name.clone(), Gauge { spent, nanocores: cpu[i], bytes: memory[i] })
            });
            let (uid, key) = (pod.meta.uid.clone(), pod.meta.key());
            PodMeter { uid, key, started_at: pod.started_at, containers: containers.collect() }
        };
        let mut pods: Vec<_> = pods.map(meter).collect();
        pods.sort_unstable_by(|a, b| a.key.cmp(&b.key));

        let size = (i128::from(millicores) * MILLICORE).min(MOST);
        let room = (size - BASE[0]).max(size / 2);
        let wanted: i128 = pods.iter().flat_map(|pod| &pod.containers).map(|(_, gauge)| gauge.nanocores).sum();
        let spent = self.spent(&self.node, now).max(first_spent(now, now));
        let mut node = Gauge { spent, nanocores: BASE[0], bytes: BASE[1] };
        for (_, gauge) in pods.iter_mut().flat_map(|pod| &mut pod.containers) {
            if wanted > room {
                gauge.nanocores = (gauge.nanocores * room / wanted).max(LEAST[0]);
            }
            node.nanocores += gauge.nanocores;
            node.bytes += gauge.bytes;
        }
        (self.changed_at, self.node, self.pods) = (now, node, pods);
    }
}

/// A container idles from its start to its first sample, so its counter never shows zero.
fn first_spent(started_at: Millis, now: Millis) -> i128 {
    IDLE[0] * i128::from(now.saturating_sub(started_at).max(1))
}

/// Each container's part: in proportion to their requests if they all have one, or else evenly; and within its limit.
fn split(total: i128, spec: &PodSpec, resource: &str, unit: i128, least: i128) -> Vec<i128> {
    let capped = |amount: i128, resources: &Resources| match resources.limits.amount(resource) {
        ..=0 => amount,
        limit => amount.min(i128::from(limit) * unit),
    };
    let containers = || lasting_containers(spec).map(|container| &container.resources);
    let is_weighted = containers().all(|it| it.requests.amount(resource) > 0);
    let weight = |it: &Resources| if is_weighted { i128::from(it.requests.amount(resource)) } else { 1 };
    let (total, sum): (_, i128) = (capped(total, &spec.resources), containers().map(weight).sum());
    containers().map(|it| capped(total * weight(it) / sum, it).max(least)).collect()
}
