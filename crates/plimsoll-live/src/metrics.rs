//! What `/metrics` shows. Those that start with `scheduler_` are kube-scheduler's, with its labels and buckets.

use std::time::Duration;

use plimsoll_metrics::Collector;
use plimsoll_model::Pod;
use plimsoll_scheduler::{Agreement, Backlog, Report};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

use crate::Settings;

type Labels<const N: usize> = [(&'static str, String); N];
type Histograms<const N: usize> = Family<Labels<N>, Histogram, fn() -> Histogram>;

pub(crate) struct Metrics {
    registry: Registry,
    attempts: Family<Labels<2>, Counter>,
    attempt_duration: Histograms<2>,
    algorithm_duration: Histogram,
    extension_point_duration: Histograms<3>,
    pod_attempts: Histogram,
    pod_duration: Histograms<1>,
    pending: Family<Labels<1>, Gauge>,
    preemptions: Counter,
    victims: Histogram,
    leading: Family<Labels<1>, Gauge>,
    decisions: Counter,
    rescales: Family<Labels<1>, Counter>,
    dropped_events: Counter,
    judgements: Family<Labels<1>, Counter>,
    load_nodes: Family<Labels<1>, Gauge>,
    load_workloads: Gauge,
}

fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

fn doubling(first: f64, n_buckets: u16) -> Histogram {
    Histogram::new(exponential_buckets(first, 2.0, n_buckets))
}

fn attempt_labels(profile: &str, result: &str) -> Labels<2> {
    [("profile", profile.escape_default().to_string()), ("result", result.into())]
}

pub(crate) fn word_for(agreement: Agreement) -> &'static str {
    match agreement {
        Agreement::Best => "best",
        Agreement::Race => "race",
        Agreement::Sampled => "sampled",
        Agreement::Worse => "worse",
        Agreement::Infeasible => "infeasible",
        Agreement::Unjudged => "unjudged",
    }
}

impl Metrics {
    #[rustfmt::skip]
    pub(crate) fn new(settings: &Settings, collector: Option<&Collector>) -> Self {
        let schedules = settings.parts.scheduler && !settings.shadow;
        let mut registry = Registry::default();
        collector.inspect(|collector| collector.register(&mut registry));
        let all = &mut registry;
        let metrics = Self {
            attempts: add(all, "scheduler_schedule_attempts", "Attempts to schedule a pod", Family::default()),
            attempt_duration: add(all, "scheduler_scheduling_attempt_duration_seconds", "Deciding and binding",
                Histograms::new_with_constructor(|| doubling(0.001, 15))),
            algorithm_duration: add(all, "scheduler_scheduling_algorithm_duration_seconds", "Deciding", doubling(0.001, 15)),
            extension_point_duration: add(all, "scheduler_framework_extension_point_duration_seconds", "Binding",
                Histograms::new_with_constructor(|| doubling(0.0001, 12))),
            pod_attempts: add(all, "scheduler_pod_scheduling_attempts", "Attempts that a bound pod took", doubling(1.0, 5)),
            pod_duration: add(all, "scheduler_pod_scheduling_sli_duration_seconds", "From entering the queue to being bound",
                Histograms::new_with_constructor(|| doubling(0.01, 20))),
            pending: add(all, "scheduler_pending_pods", "Unbound pods", Family::default()),
            preemptions: add(all, "scheduler_preemption_attempts", "Preemptions that chose victims", Counter::default()),
            victims: add(all, "scheduler_preemption_victims", "Victims of a preemption", doubling(1.0, 7)),
            leading: add(all, "leader_election_master_status", "1 while this process holds the Lease", Family::default()),
            dropped_events: add(all, "plimsoll_dropped_events", "Events that were not written", Counter::default()),
            judgements: add(all, "plimsoll_shadow_placements", "Another scheduler's placements", Family::default()),
            load_nodes: add(all, "plimsoll_load_nodes", "Nodes, by what their load is taken from", Family::default()),
            load_workloads: add(all, "plimsoll_load_workloads", "Workloads that have a history", Gauge::default()),
            decisions: add(all, "plimsoll_autoscaler_decisions", "Times that an autoscaler was worked out", Counter::default()),
            rescales: add(all, "plimsoll_autoscaler_rescales", "Writes to a target's scale", Family::default()),
            registry,
        };
        // A series that starts at zero shows its first rise.
        for result in ["success", "error"].into_iter().filter(|_| settings.parts.autoscaler) {
            metrics.rescales.get_or_create(&[("result", result.into())]).inc_by(0);
        }
        if settings.shadow {
            use Agreement::*;
            [Best, Race, Sampled, Worse, Infeasible, Unjudged].into_iter().for_each(|it| _ = metrics.judged(it));
        }
        for profile in settings.served.iter().filter(|_| schedules) {
            for result in ["scheduled", "unschedulable", "error"] {
                metrics.attempts.get_or_create(&attempt_labels(profile, result)).inc_by(0);
            }
        }
        metrics
    }

    pub(crate) fn render(&self, backlog: Backlog) -> String {
        let Backlog { active, backoff, unschedulable, gated } = backlog;
        for (queue, count) in
            [("active", active), ("backoff", backoff), ("unschedulable", unschedulable), ("gated", gated)]
        {
            self.pending.get_or_create(&[("queue", queue.into())]).set(count as i64);
        }
        let mut text = String::new();
        _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }

    pub(crate) fn set_leading(&self, lease: &str, is_leading: bool) {
        self.leading.get_or_create(&[("name", lease.escape_default().to_string())]).set(is_leading.into());
    }

    pub(crate) fn set_load(&self, n_by_usage: usize, n_by_requests: usize, n_workloads: usize) {
        for (source, count) in [("usage", n_by_usage), ("requests", n_by_requests)] {
            self.load_nodes.get_or_create(&[("source", source.into())]).set(count as i64);
        }
        self.load_workloads.set(n_workloads as i64);
    }

    pub(crate) fn count_decision(&self) {
        self.decisions.inc();
    }

    pub(crate) fn count_rescale(&self, is_ok: bool) {
        self.rescales.get_or_create(&[("result", if is_ok { "success" } else { "error" }.into())]).inc();
    }

    pub(crate) fn observe_decision(&self, took: Duration) {
        self.algorithm_duration.observe(took.as_secs_f64());
    }

    fn observe_attempt(&self, pod: &Pod, result: &str, took: Duration) {
        let labels = attempt_labels(pod.spec.scheduler_name(), result);
        self.attempts.get_or_create(&labels).inc();
        self.attempt_duration.get_or_create(&labels).observe(took.as_secs_f64());
    }

    pub(crate) fn observe_bind(&self, pod: &Pod, is_ok: bool, took: Duration) {
        let [profile, _] = attempt_labels(pod.spec.scheduler_name(), "");
        let labels =
            [("extension_point", "Bind".into()), profile, ("status", if is_ok { "Success" } else { "Error" }.into())];
        self.extension_point_duration.get_or_create(&labels).observe(took.as_secs_f64());
    }

    pub(crate) fn observe_scheduled(&self, pod: &Pod, n_attempts: u32, took: Duration, waited: Duration) {
        self.observe_attempt(pod, "scheduled", took);
        self.pod_attempts.observe(n_attempts.into());
        let attempts = if n_attempts < 15 { n_attempts.to_string() } else { "15+".into() };
        self.pod_duration.get_or_create(&[("attempts", attempts)]).observe((waited + took).as_secs_f64());
    }

    pub(crate) fn observe_failure(&self, report: &Report, took: Duration) {
        self.observe_attempt(&report.pod, if report.is_error { "error" } else { "unschedulable" }, took);
        if !report.victims.is_empty() {
            self.preemptions.inc();
            self.victims.observe(report.victims.len() as f64);
        }
    }

    pub(crate) fn count_dropped_event(&self) {
        self.dropped_events.inc();
    }

    pub(crate) fn judged(&self, agreement: Agreement) -> Counter {
        self.judgements.get_or_create(&[("verdict", word_for(agreement).into())]).clone()
    }
}
