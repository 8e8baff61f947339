//! The sizer of `run`, which here serves every VerticalPodAutoscaler of the input.

use std::sync::Arc;

use foldhash::HashMap;
use plimsoll_cluster::{Cluster, PodIndex, SizingWebhook, WorkloadId, WorkloadIndex};
use plimsoll_load::{Resource, per_resource};
use plimsoll_manifest::{Diagnostic, TraceMetric};
use plimsoll_model::{Key, MEMORY, Object, OomKill, Pod, VerticalPodAutoscaler, VerticalStatus, some_of};
use plimsoll_sizing::{Action, Histories, Report, Round, Scene, Settings, Sizer, Sizes};

use crate::autoscaling::Autoscalers;
use crate::clock::{Clock, MINUTE};
use crate::load::{Load, SimulatedPod};
use crate::steps;

pub(crate) struct Sizing {
    sizer: Sizer,
    autoscalers: Vec<Arc<VerticalPodAutoscaler>>,
    histories: Histories,
    /// What the new pods of each workload are given.
    webhooks: HashMap<WorkloadIndex, Arc<Sizes>>,
    last_reports: Vec<Report>,
    n_resized: usize,
    n_evicted: usize,
}

impl Sizing {
    pub(crate) fn new(objects: &[Object]) -> Self {
        let mut sizing = Self {
            sizer: Sizer::new(Settings { serves_all: true, ..Settings::default() }),
            autoscalers: Vec::new(),
            histories: Histories::default(),
            webhooks: HashMap::default(),
            last_reports: Vec::new(),
            n_resized: 0,
            n_evicted: 0,
        };
        for object in objects {
            if let Object::VerticalPodAutoscaler(autoscaler) = object {
                sizing.autoscalers.push(without_status(autoscaler));
            }
        }
        sizing
    }

    /// Adds an autoscaler, or replaces the one with its name.
    pub(crate) fn apply(&mut self, autoscaler: &VerticalPodAutoscaler) {
        self.autoscalers.retain(|other| other.meta.key() != autoscaler.meta.key());
        self.autoscalers.push(without_status(autoscaler));
    }

    /// Returns whether there was such an autoscaler. The pods keep their size.
    pub(crate) fn delete(&mut self, key: &Key, cluster: &mut Cluster) -> bool {
        let mut reports = std::mem::take(&mut self.last_reports);
        reports.retain(|report| report.autoscaler.meta.key() != *key);
        self.set_webhooks(&reports, cluster);
        self.last_reports = reports;
        self.autoscalers.extract_if(.., |autoscaler| autoscaler.meta.key() == *key).count() > 0
    }

    pub(crate) fn has_work(&self) -> bool {
        !self.autoscalers.is_empty()
    }

    pub(crate) fn n_steps_of_a_pass(&self) -> u64 {
        self.autoscalers.len() as u64 * steps::PER_REVIEW
    }

    /// Samples the pods of the autoscalers' targets. Usage that only stands in for a missing row teaches nothing.
    pub(crate) fn observe(&mut self, load: &Load<'_>, clock: Clock) {
        let mut round = Round::new(clock.since_epoch(), MINUTE as f32);
        for autoscaler in &self.autoscalers {
            let target = &autoscaler.target_ref;
            let id = WorkloadId { kind: target.kind.clone(), key: Key::new(&autoscaler.meta.namespace, &target.name) };
            let Some(series) = load.find_series(&id) else { continue };
            let has_cpu = series.rows.iter().any(|row| row.metric != TraceMetric::MemMib);
            let has_row = [has_cpu, series.row(TraceMetric::MemMib).is_some()];
            for pod in series.pods.iter().filter(|pod| pod.placement.is_some()) {
                add_pod(&mut round, pod, has_row, clock);
            }
        }
        self.histories.observe(round);
    }

    /// Makes one pass on a cluster that is at rest, and does what it asks.
    pub(crate) fn pass(&mut self, cluster: &mut Cluster, horizontal: &mut Autoscalers, load: &Load<'_>, clock: Clock) {
        let is_measured = |index: PodIndex, _: &Pod| {
            load.sampled(index, clock).is_some_and(|pod| pod.summary.is_steady_at(clock.since_epoch()))
        };
        let scene = Scene {
            now: clock.since_epoch(),
            vertical: &self.autoscalers,
            horizontal: &horizontal.acting().collect(),
            histories: &self.histories,
            is_measured: &is_measured,
            has_webhook: true,
            has_stock_updater: false,
        };
        let mut reports = self.sizer.pass(cluster, &scene);
        self.set_webhooks(&reports, cluster);
        for action in reports.iter_mut().flat_map(|report| std::mem::take(&mut report.actions)) {
            match action {
                Action::Retarget(change) => horizontal.retarget(*change),
                Action::Resize(pod, spec) => self.n_resized += usize::from(cluster.resize(pod, spec).is_ok()),
                Action::Evict(pod, _) => self.n_evicted += usize::from(cluster.evict_and_replace(pod, None).is_ok()),
            }
        }
        self.last_reports = reports;
    }

    fn set_webhooks(&mut self, reports: &[Report], cluster: &mut Cluster) {
        let mut earlier = std::mem::take(&mut self.webhooks);
        self.webhooks.reserve(earlier.len());
        for report in reports {
            let (Ok(workload), Some(sizes)) = (&report.workload, &report.for_new_pods) else { continue };
            self.webhooks.insert(*workload, sizes.clone());
            if earlier.remove(workload).is_none_or(|old| !Arc::ptr_eq(&old, sizes)) {
                let sizes = sizes.clone();
                let webhook: SizingWebhook = Arc::new(move |spec| sizes.give_to_new(spec));
                cluster.size_new_pods(*workload, Some(webhook));
            }
        }
        for workload in earlier.into_keys() {
            cluster.size_new_pods(workload, None);
        }
    }

    /// How many pods have been resized in place and how many evicted, unless there has been nothing to serve.
    pub(crate) fn counts(&self) -> Option<(usize, usize)> {
        (self.has_work() || self.histories.n_containers() > 0).then_some((self.n_resized, self.n_evicted))
    }

    /// Says what keeps autoscalers from their work at the end, once for each cause.
    pub(crate) fn closing_notes(&self) -> Vec<Diagnostic> {
        let mut by_cause = std::collections::BTreeMap::<String, Vec<Key>>::new();
        for report in &self.last_reports {
            let mut causes: Vec<String> = report.holds.iter().map(ToString::to_string).collect();
            let mut advice = report.advice.containers.iter().flat_map(|container| container.advice);
            match &report.workload {
                Err(problem) => causes.push(problem.to_string()),
                Ok(_) if advice.all(|advice| advice.target().is_none()) => {
                    causes.push("a size needs a day of usage from the load file".into());
                }
                Ok(_) => {}
            }
            for cause in causes {
                by_cause.entry(cause).or_default().push(report.autoscaler.meta.key());
            }
        }
        let note =
            |(cause, names)| format!("at the end, VerticalPodAutoscalers wait, as {cause}: {}", some_of(names, 6));
        by_cause.into_iter().map(note).map(Diagnostic::note).collect()
    }
}

/// Only what is measured in the run counts, and a dump's recommendation would hide that.
fn without_status(autoscaler: &VerticalPodAutoscaler) -> Arc<VerticalPodAutoscaler> {
    Arc::new(VerticalPodAutoscaler { status: VerticalStatus::default(), ..autoscaler.clone() })
}

fn add_pod(round: &mut Round, pod: &SimulatedPod, has_row: [bool; 2], clock: Clock) {
    let amounts = pod.usage.amounts();
    for container in pod.written.running_containers() {
        let shares = per_resource(|resource| pod.written.share_of(container, resource.name()));
        let usage = per_resource(|resource| has_row[resource].then(|| amounts[resource] * shares[resource] as f32));
        round.add_usage(&pod.summary, &container.name, usage);
        let limit = pod.pod.spec.container(&container.name).map_or(0, |it| it.resources.limits.amount(MEMORY));
        if has_row[Resource::Memory] && limit > 0 && pod.wanted_memory * shares[Resource::Memory] > limit as f64 {
            let kill =
                OomKill { container: container.name.clone(), at: clock.unix(), limit: Some(limit), is_down: false };
            round.add_kill(pod.summary.workload(), &kill);
        }
    }
}
