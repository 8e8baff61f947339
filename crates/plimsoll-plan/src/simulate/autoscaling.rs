//! The autoscalers, each with the lag of the controller that would run it.

use std::time::Duration;

use foldhash::{HashMap, HashSet};
use plimsoll_autoscale::{History, Now, Observation, Samples, Scale, Settings, decide};
use plimsoll_manifest::TraceMetric;
use plimsoll_model::*;

use super::cluster::Cluster;
use super::group::Member;
use super::{Scaling, next_multiple};
use crate::WorkloadId;

/// Of the scrapes, which CPU is averaged over, and of Kubernetes' controller.
const PERIOD: u64 = 15;
/// That controller's loop knows nothing of the scrapes, so on average it comes half a period after one.
const HPA_PHASE: u64 = 7;
/// A pod's sample and its part in a decision.
const STEPS_PER_SAMPLE: u64 = 5;

pub(super) struct Autoscalers {
    policy: Option<Scaling>,
    /// One for each target.
    all: Vec<Scaler>,
    /// Those whose target another has.
    aside: Vec<Scaler>,
    /// Dry runs, and those whose target's kind is not simulated.
    idle: HashSet<(&'static str, Key)>,
}

struct Scaler {
    /// As the input has it.
    kind: AutoscalerKind,
    /// As the policy has it.
    autoscaler: Autoscaler,
    group: usize,
    /// From its first decision on.
    history: Option<History>,
    samples: Samples,
    /// By a pod's serial number, its CPU counter at the last scrape.
    counters: HashMap<u64, f64>,
}

fn under(policy: Option<Scaling>, autoscaler: &Autoscaler) -> Autoscaler {
    let mut autoscaler = Autoscaler { status: AutoscalerStatus::default(), ..autoscaler.clone() };
    let Autoscaler { kind, spec, .. } = &mut autoscaler;
    (*kind, spec.adaptive) = match policy {
        Some(Scaling::Hpa) => (AutoscalerKind::HorizontalPodAutoscaler, None),
        Some(Scaling::Adaptive) => {
            let implied = spec.cpu_target().map(|(_, percent)| Adaptive::for_target(percent));
            (AutoscalerKind::Autoscaler, spec.adaptive.or(implied))
        }
        None => (*kind, spec.adaptive),
    };
    autoscaler
}

impl Autoscalers {
    pub(super) fn new(policy: Option<Scaling>) -> Self {
        Self { policy, all: Vec::new(), aside: Vec::new(), idle: HashSet::default() }
    }

    /// Passes over any other object.
    pub(super) fn apply(&mut self, object: &Object, cluster: &mut Cluster<'_>) {
        let Object::Autoscaler(written) = object else { return };
        let (Meta { namespace, name, .. }, target) = (&written.meta, &written.spec.scale_target_ref);
        let name = format_str!("{}/{name}", written.kind.as_str());
        let key = written.meta.key();
        let earlier = self.all.iter_mut().find(|it| it.is(written.kind, &key)).map(|it| (it.group, it.history.take()));
        self.delete(written.kind, &key);
        let kinds = ["Deployment", "StatefulSet", "ReplicaSet", "ReplicationController"];
        let kind = kinds.into_iter().find(|kind| kind.eq_ignore_ascii_case(&target.kind));
        let Some(kind) = kind.filter(|_| !written.spec.dry_run) else {
            self.idle.insert((written.kind.as_str(), key));
            return cluster.remarks.idle(name);
        };
        let group = cluster.group(&WorkloadId { kind: kind.into(), key: Key::new(namespace, &target.name) });
        if !written.spec.metrics.iter().all(MetricSpec::is_usage) {
            cluster.remarks.unmeasured(name.clone());
        }
        if self.policy == Some(Scaling::Adaptive) && written.spec.cpu_target().is_none() {
            cluster.remarks.not_adaptive(name.clone());
        }
        let has = |metric| cluster.groups[group].row(metric).is_some();
        if has(TraceMetric::CpuMilli) && !has(TraceMetric::CpuMilliTotal) {
            cluster.remarks.load_per_pod(&cluster.groups[group].id);
        }
        let (autoscaler, history) =
            (under(self.policy, written), earlier.filter(|it| it.0 == group).and_then(|it| it.1));
        let unread = (0..autoscaler.spec.metrics.len()).map(|i| (i, Err("it is not simulated".into())));
        let samples = Samples { readings: unread.collect(), ..Samples::default() };
        let mut scaler =
            Scaler { kind: written.kind, autoscaler, group, history, samples, counters: HashMap::default() };
        let Some(other) = self.all.iter_mut().find(|it| it.group == group) else { return self.all.push(scaler) };
        // As on a cluster, an Autoscaler stands aside for a HorizontalPodAutoscaler.
        if scaler.kind < other.kind {
            std::mem::swap(other, &mut scaler);
        }
        cluster.remarks.idle(format_str!("{}/{}", scaler.kind.as_str(), scaler.autoscaler.meta.name));
        self.aside.push(Scaler { history: None, counters: HashMap::default(), ..scaler });
    }

    /// Returns whether there was one. Another that stood aside for it takes over.
    pub(super) fn delete(&mut self, kind: AutoscalerKind, key: &Key) -> bool {
        let Some(Scaler { group, .. }) = self.all.extract_if(.., |it| it.is(kind, key)).next() else {
            return self.aside.extract_if(.., |it| it.is(kind, key)).count() > 0
                || self.idle.remove(&(kind.as_str(), key.clone()));
        };
        let heir = (0..self.aside.len()).filter(|i| self.aside[*i].group == group).min_by_key(|i| self.aside[*i].kind);
        self.all.extend(heir.map(|i| self.aside.remove(i)));
        true
    }

    pub(super) fn targets(&self) -> impl Iterator<Item = usize> {
        self.all.iter().map(|scaler| scaler.group)
    }

    /// What they would take at their targets' present sizes.
    pub(super) fn n_steps(&self, cluster: &Cluster<'_>, duration: u64) -> u64 {
        let n_pods: u64 = self.targets().map(|group| u64::from(cluster.groups[group].replicas()) + 1).sum();
        n_pods * STEPS_PER_SAMPLE * (duration / PERIOD)
    }

    pub(super) fn next_due(&self, now: u64) -> Option<u64> {
        let scrape = next_multiple(now, PERIOD);
        self.all.iter().map(|it| Some(scrape - PERIOD + it.phase()).filter(|it| *it > now).unwrap_or(scrape)).min()
    }

    pub(super) fn scrape(&mut self, cluster: &mut Cluster<'_>) {
        let (now, timestamp) = (cluster.now(), cluster.unix_now());
        for scaler in self.all.iter_mut().filter(|_| now.is_multiple_of(PERIOD)) {
            let members = &cluster.groups[scaler.group].members;
            let bound = || members.iter().filter(|member| member.seat.is_some());
            // A rate takes two scrapes.
            let usage = bound().filter_map(|member| {
                let cpu = (member.cpu_used(now) - scaler.counters.get(&member.serial)?) / PERIOD as f64;
                let (window, containers) = (Duration::from_secs(PERIOD), containers(member, cpu));
                Some((member.pod.meta.name.clone(), PodUsage { timestamp, window, containers }))
            });
            let mut samples = HashMap::with_capacity_and_hasher(members.len(), Default::default());
            samples.extend(usage);
            scaler.samples.usage = Ok(samples);
            scaler.counters.clear();
            scaler.counters.extend(bound().map(|member| (member.serial, member.cpu_used(now))));
            cluster.n_steps += STEPS_PER_SAMPLE * (members.len() as u64 + 1);
        }
    }

    pub(super) fn decide(&mut self, cluster: &mut Cluster<'_>) {
        let now = Now { unix: cluster.unix_now(), steady: cluster.control.now };
        for scaler in self.all.iter_mut().filter(|it| now.steady.as_secs() % PERIOD == it.phase()) {
            let Scaler { autoscaler, group: i, history, samples, .. } = scaler;
            let group = &cluster.groups[*i];
            if group.controller.is_none() {
                cluster.remarks.lacks_target(&group.id);
                continue;
            }
            let pods = Vec::from_iter(group.members.iter().map(|member| member.pod.clone()));
            let scale = Scale { replicas: group.replicas(), status_replicas: pods.len() as u32, ..Scale::default() };
            let (pods, scale, settings) = (&pods, &scale, &Settings::default());
            let seen = Observation { autoscaler, scale, pods, samples, obstacle: None, settings, now };
            let history = history.get_or_insert_with(|| History::new(autoscaler, scale.replicas, now));
            let decision = decide(&seen, history);
            history.record(&seen, &decision, true);
            let failure = decision.metrics.iter().find_map(|it| it.outcome.as_ref().err());
            if matches!(failure, Some(plimsoll_autoscale::Failure::MissingRequest { .. })) {
                cluster.remarks.lacks_requests(&group.id);
            }
            if let Some(size) = decision.rescale() {
                cluster.scale(*i, size.min(plimsoll_manifest::limits::MAX_PODS));
            }
        }
    }
}

impl Scaler {
    fn is(&self, kind: AutoscalerKind, key: &Key) -> bool {
        self.kind == kind && self.autoscaler.meta.key() == *key
    }

    /// How long after a scrape it decides.
    fn phase(&self) -> u64 {
        if self.autoscaler.kind == AutoscalerKind::Autoscaler { 0 } else { HPA_PHASE }
    }
}

/// A load file has whole pods, so containers share the usage as they share the requests.
fn containers(member: &Member, cpu: f64) -> Vec<(Str, ResourceList)> {
    let spec = &member.pod.spec;
    let running = || spec.containers.iter().chain(spec.init_containers.iter().filter(|it| it.sidecar));
    let totals = [CPU, MEMORY].map(|name| running().map(|it| it.resources.requests.amount(name) as f64).sum::<f64>());
    let usage = |container: &Container| {
        let parts = [(CPU, cpu), (MEMORY, member.usage[1])].into_iter().zip(totals).map(|((name, amount), total)| {
            let request = container.resources.requests.amount(name) as f64;
            let share = if total > 0.0 { request / total } else { 1.0 / running().count() as f64 };
            (Str::new_static(name), quantity_of(name, (amount * share).round() as i64))
        });
        (container.name.clone(), parts.collect())
    };
    running().map(usage).collect()
}
