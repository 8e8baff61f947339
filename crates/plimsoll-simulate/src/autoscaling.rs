//! The autoscalers, each with the lag of the controller that would run it.

use std::collections::hash_map::Entry;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use plimsoll_autoscale::{Failure, FetchError, History, Now, Observation, Samples, Scale, Settings, decide};
use plimsoll_cluster::{Cluster, PodIndex, WorkloadId, WorkloadIndex};
use plimsoll_manifest::TraceMetric;
use plimsoll_model::*;
use plimsoll_sizing::Retarget;

use crate::clock::Clock;
use crate::load::{Load, Series, SeriesIndex, SimulatedPod, Usage};
use crate::notes::{Notes, Topic};
use crate::policy::Scaling;
use crate::steps::{self, Steps};

/// The seconds between scrapes, over which CPU is averaged, and between the syncs of Kubernetes' controller.
const PERIOD: u64 = 15;
/// That controller's loop knows nothing of the scrapes, so on average it comes half a period after one.
const HPA_LAG: u64 = 7;

/// Every autoscaler of a run.
pub(crate) struct Autoscalers {
    policy: Option<Scaling>,
    /// The autoscalers that act. No two have the same target.
    active: Vec<Running>,
    /// Those whose target another has.
    standing_aside: Vec<Running>,
    /// The dry runs, and those whose target is of a kind that is not simulated.
    idle: HashSet<WorkloadId>,
}

struct Running {
    /// The autoscaler's kind and name, as the input has them.
    id: WorkloadId,
    /// Of two for one target, the one with the lesser kind acts.
    written_kind: AutoscalerKind,
    /// The autoscaler as the policy has it.
    autoscaler: Autoscaler,
    target: SeriesIndex,
    /// What it remembers, from its first decision on.
    history: Option<History>,
    /// When the last scrape was, since the Unix epoch.
    scraped_at: Duration,
    scraped: HashMap<PodIndex, Scraped>,
}

/// What a scrape has found of one pod.
struct Scraped {
    at: Duration,
    cpu_counter: f64,
    /// A rate takes two scrapes, so it is `None` after the first.
    usage: Option<Usage>,
}

impl Autoscalers {
    pub(crate) fn new(policy: Option<Scaling>) -> Self {
        Self { policy, active: Vec::new(), standing_aside: Vec::new(), idle: HashSet::default() }
    }

    /// Adds an autoscaler, or replaces the one with its name. That keeps its history, if its target is the same.
    pub(crate) fn apply(&mut self, written: &Autoscaler, load: &mut Load<'_>, cluster: &Cluster, notes: &mut Notes) {
        let id = WorkloadId::new(written.kind.as_str(), &written.meta);
        let earlier = self.active.iter_mut().find(|it| it.id == id).map(|it| (it.target, it.history.take()));
        self.delete(&id);
        let Some(target_id) = simulated_target(written) else {
            notes.add(Topic::IDLE_AUTOSCALER, &id);
            self.idle.insert(id);
            return;
        };
        let target = load.series_for(&target_id, cluster);
        self.note_limits(written, &id, &load[target], notes);
        let mut new = Running {
            id,
            written_kind: written.kind,
            autoscaler: under_policy(written, self.policy),
            target,
            history: earlier.filter(|(old_target, _)| *old_target == target).and_then(|(_, history)| history),
            scraped_at: Duration::ZERO,
            scraped: HashMap::default(),
        };
        let Some(rival) = self.active.iter_mut().find(|other| other.target == target) else {
            self.active.push(new);
            return;
        };
        // As on a cluster, an Autoscaler stands aside for a HorizontalPodAutoscaler.
        if new.written_kind < rival.written_kind {
            std::mem::swap(rival, &mut new);
        }
        notes.add(Topic::IDLE_AUTOSCALER, &new.id);
        self.standing_aside.push(Running { history: None, scraped: HashMap::default(), ..new });
    }

    /// Notes what keeps the autoscaler from doing here what it would do on a cluster.
    fn note_limits(&self, written: &Autoscaler, id: &WorkloadId, target: &Series<'_>, notes: &mut Notes) {
        if !written.spec.metrics.iter().all(MetricSpec::is_usage) {
            notes.add(Topic::UNMEASURED, id);
        }
        if self.policy == Some(Scaling::Adaptive) && written.spec.cpu_target().is_none() {
            notes.add(Topic::NOT_ADAPTIVE, id);
        }
        if target.row(TraceMetric::CpuMilli).is_some() && target.row(TraceMetric::CpuMilliTotal).is_none() {
            notes.add(Topic::LOAD_PER_POD, &target.id);
        }
    }

    /// Returns whether there was such an autoscaler. Another that stood aside for it takes over.
    pub(crate) fn delete(&mut self, id: &WorkloadId) -> bool {
        let Some(deleted) = self.active.extract_if(.., |it| it.id == *id).next() else {
            return self.standing_aside.extract_if(.., |it| it.id == *id).count() > 0 || self.idle.remove(id);
        };
        let heirs = self.standing_aside.iter().enumerate().filter(|(_, other)| other.target == deleted.target);
        if let Some((place, _)) = heirs.min_by_key(|(_, heir)| heir.written_kind) {
            self.active.push(self.standing_aside.remove(place));
        }
        true
    }

    /// The autoscalers that act, as the policy has them.
    pub(crate) fn acting(&self) -> impl Iterator<Item = &Autoscaler> {
        self.active.iter().map(|running| &running.autoscaler)
    }

    pub(crate) fn retarget(&mut self, change: Retarget) {
        if let Some(running) = self.active.iter_mut().find(|running| running.autoscaler == change.autoscaler) {
            running.autoscaler.spec.metrics = change.metrics;
        }
    }

    /// The workloads whose size an autoscaler sets.
    pub(crate) fn targets(&self) -> impl Iterator<Item = SeriesIndex> {
        self.active.iter().map(|running| running.target)
    }

    /// The steps that they would take in a run of this duration, at their targets' present sizes.
    pub(crate) fn n_steps(&self, load: &Load<'_>, cluster: &Cluster, duration: u64) -> u64 {
        let size = |target: SeriesIndex| load[target].workload(cluster).map_or(0, |(_, workload)| workload.replicas());
        let n_samples: u64 = self.targets().map(|target| u64::from(size(target)) + 1).sum();
        n_samples * steps::PER_SAMPLE * (duration / PERIOD)
    }

    /// The next second at which there is a scrape or a decision.
    pub(crate) fn next_wakeup(&self, clock: Clock) -> Option<u64> {
        let next_scrape = clock.next_multiple_of(PERIOD);
        let next_for = |running: &Running| {
            let decision = next_scrape - PERIOD + running.lag();
            if decision > clock.elapsed { decision } else { next_scrape }
        };
        self.active.iter().map(next_for).min()
    }

    /// Samples the targets' pods, if a scrape is due.
    pub(crate) fn scrape(&mut self, load: &Load<'_>, clock: Clock, steps: &mut Steps) {
        if !clock.elapsed.is_multiple_of(PERIOD) {
            return;
        }
        for running in &mut self.active {
            let pods = &load[running.target].pods;
            running.scrape(pods, clock);
            steps.take(steps::PER_SAMPLE * (pods.len() as u64 + 1));
        }
    }

    /// Lets the autoscalers decide whose turn it is. Returns the new sizes.
    pub(crate) fn decide(
        &mut self,
        load: &Load<'_>,
        cluster: &Cluster,
        clock: Clock,
        notes: &mut Notes,
    ) -> Vec<(WorkloadIndex, u32)> {
        let mut sizes = Vec::new();
        for running in self.active.iter_mut().filter(|running| clock.elapsed % PERIOD == running.lag()) {
            let series = &load[running.target];
            let Some((index, workload)) = series.workload(cluster) else {
                notes.add(Topic::NO_TARGET, &series.id);
                continue;
            };
            if let Some(size) = running.decide(series, workload.replicas(), clock, notes) {
                sizes.push((index, size.min(MAX_PODS)));
            }
        }
        sizes
    }
}

impl Running {
    /// How many seconds after a scrape it decides.
    fn lag(&self) -> u64 {
        if self.autoscaler.kind == AutoscalerKind::Autoscaler { 0 } else { HPA_LAG }
    }

    fn scrape(&mut self, pods: &[SimulatedPod], clock: Clock) {
        self.scraped_at = clock.since_epoch();
        for pod in pods.iter().filter(|pod| pod.placement.is_some()) {
            let cpu_counter = pod.cpu_counter_at(clock.elapsed);
            let scraped = Scraped { cpu_counter, usage: None, at: self.scraped_at };
            match self.scraped.entry(pod.index) {
                Entry::Vacant(entry) => _ = entry.insert(scraped),
                Entry::Occupied(mut entry) => {
                    let cpu = (cpu_counter - entry.get().cpu_counter) / PERIOD as f64;
                    entry.insert(Scraped { usage: Some(Usage { cpu, ..pod.usage }), ..scraped });
                }
            }
        }
        self.scraped.retain(|_, scraped| scraped.at == self.scraped_at);
    }

    /// The last scrape as the metrics API would serve it. It is made only for a decision, since on a large cluster
    /// samples that are kept for all pods no longer fit in the processor's caches.
    fn samples(&self, pods: &[SimulatedPod]) -> Samples {
        let mut usages = HashMap::with_capacity_and_hasher(pods.len(), Default::default());
        for pod in pods {
            let Some(usage) = self.scraped.get(&pod.index).and_then(|scraped| scraped.usage) else { continue };
            let containers = usage_by_container(&pod.written, usage);
            let usage = PodUsage { timestamp: self.scraped_at, window: Duration::from_secs(PERIOD), containers };
            usages.insert(pod.pod.meta.name.clone(), usage);
        }
        let others = self.autoscaler.spec.metrics.iter().enumerate().filter(|(_, metric)| !metric.is_usage());
        let readings = others.map(|(place, _)| (place, Err(FetchError::NotSimulated))).collect();
        Samples { usage: Ok(usages), readings }
    }

    /// Returns the target's new size, if it changes.
    fn decide(&mut self, target: &Series<'_>, replicas: u32, clock: Clock, notes: &mut Notes) -> Option<u32> {
        let now = Now { unix: clock.since_epoch(), steady: Duration::from_secs(clock.elapsed) };
        let pods: Vec<_> = target.pods.iter().map(|pod| pod.pod.clone()).collect();
        let observation = Observation {
            autoscaler: &self.autoscaler,
            scale: &Scale { replicas, status_replicas: pods.len() as u32, ..Scale::default() },
            pods: &pods,
            samples: &self.samples(&target.pods),
            obstacle: None,
            settings: &Settings::default(),
            now,
        };
        let history = self.history.get_or_insert_with(|| History::new(&self.autoscaler, replicas, now));
        let decision = decide(&observation, history);
        history.record(&observation, &decision, true);
        let failure = decision.metrics.iter().find_map(|metric| metric.outcome.as_ref().err());
        if matches!(failure, Some(Failure::MissingRequest { .. })) {
            notes.add(Topic::NO_REQUESTS, &target.id);
        }
        decision.rescale()
    }
}

/// The workload that the autoscaler sizes, unless it is a dry run or the workload's kind is not simulated.
fn simulated_target(autoscaler: &Autoscaler) -> Option<WorkloadId> {
    let target = &autoscaler.spec.scale_target_ref;
    let mut kinds = WorkloadKind::ALL.into_iter().filter(|kind| kind.is_scalable()).map(WorkloadKind::as_str);
    let kind = kinds.find(|kind| kind.eq_ignore_ascii_case(&target.kind)).filter(|_| !autoscaler.spec.dry_run)?;
    Some(WorkloadId { kind: kind.into(), key: Key::new(&autoscaler.meta.namespace, &target.name) })
}

/// The autoscaler as a policy runs it, with no status.
fn under_policy(written: &Autoscaler, policy: Option<Scaling>) -> Autoscaler {
    let mut autoscaler = Autoscaler { status: AutoscalerStatus::default(), ..written.clone() };
    match policy {
        Some(Scaling::Hpa) => {
            autoscaler.kind = AutoscalerKind::HorizontalPodAutoscaler;
            autoscaler.spec.adaptive = None;
        }
        Some(Scaling::Adaptive) => {
            let implied = written.spec.cpu_target().map(|(_, percent)| Adaptive::for_target(percent));
            autoscaler.kind = AutoscalerKind::Autoscaler;
            autoscaler.spec.adaptive = written.spec.adaptive.or(implied);
        }
        None => {}
    }
    autoscaler
}

/// A load file has whole pods, so their containers share the usage as they share the requests.
fn usage_by_container(spec: &PodSpec, usage: Usage) -> Vec<(Str, ResourceList)> {
    let share_of = |container: &Container, resource: &'static str, amount: f64| {
        (Str::new_static(resource), quantity_of(resource, (amount * spec.share_of(container, resource)).round() as i64))
    };
    let usage_of = |container: &Container| {
        let amounts = [share_of(container, CPU, usage.cpu), share_of(container, MEMORY, usage.memory)];
        (container.name.clone(), amounts.into_iter().collect())
    };
    spec.running_containers().map(usage_of).collect()
}
