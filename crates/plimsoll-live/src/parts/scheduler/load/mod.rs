//! Samples the cluster's usage, feeds it to the load model, and hands the model's forecasts to the scheduler.
//!
//! Every replica does this, so that a standby is ready to lead.

mod backfill;
mod checkpoint;
mod history;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join;
use plimsoll_client::Leadership;
use plimsoll_model::{Kind, Part};
use plimsoll_scheduler::Plugin;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::task::yield_now;
use tokio::time::{Instant, sleep};

use self::history::History;
use super::crane::Crane;
use super::engine::Engine;
use crate::checkpoint::Checkpointer;
use crate::context::Context;
use crate::registry::{Labels, register};
use crate::task::steady_time;
use crate::usage::{Freshness, SampledNode, Staleness, Usage, gather_round, sample_nodes};

/// The time between two rounds grows with the number of pods, so that rounds take the same small share of the time.
const PERIOD_PER_POD: Duration = Duration::from_micros(200);
const MIN_PERIOD: Duration = Duration::from_secs(5);
const MAX_PERIOD: Duration = Duration::from_secs(30);

pub(super) struct LoadTracker {
    context: Arc<Context>,
    engine: Arc<Engine>,
    crane: Option<Arc<Crane>>,
    metrics: LoadMetrics,
    history: History,
    checkpointer: Checkpointer,
}

impl LoadTracker {
    pub(super) fn new(
        context: &Arc<Context>,
        engine: &Arc<Engine>,
        crane: Option<Arc<Crane>>,
        metrics: LoadMetrics,
    ) -> Self {
        let checkpointer = Checkpointer::of_load(context);
        Self {
            context: context.clone(),
            engine: engine.clone(),
            crane,
            metrics,
            history: History::default(),
            checkpointer,
        }
    }

    /// Says whether workloads' history is kept. Only LoadAware has a use for one.
    pub(super) fn has_history(&self) -> bool {
        self.context.settings.profiles_with(Plugin::LoadAware).next().is_some()
    }

    /// Runs for as long as the process does, unless no profile goes by load.
    pub(super) async fn run(&self) {
        if !self.engine.has_load_profile() {
            return;
        }
        self.wait_until_needed().await;
        if self.has_history() {
            checkpoint::restore(&self.checkpointer, &self.history).await;
        }
        let backfill = async {
            if self.has_history()
                && let Some(prometheus) = &self.context.settings.prometheus
            {
                backfill::run(prometheus, &self.context.store, &self.history).await;
            }
        };
        join(self.sample_periodically(), backfill).await;
    }

    /// Saves the history for one term as the leader. It returns after the last save, once the process is asked to stop.
    pub(super) async fn keep_checkpoint(&self, leadership: &Leadership) {
        tokio::select! {
            biased;
            () = self.wait_until_needed(), if self.has_history() => {}
            () = self.context.stop.wait() => return,
        }
        checkpoint::save_periodically(&self.checkpointer, &self.history, leadership, &self.context.stop).await;
    }

    /// Without the metrics part this may have only kube-scheduler's rights, so it asks for nothing until a pod needs
    /// it.
    async fn wait_until_needed(&self) {
        self.context.store.wait_until(|sync| sync.has_synced(Part::Scheduler)).await;
        if self.context.collector.is_none() {
            self.engine.load_profile_named.wait().await;
        }
    }

    /// Waits until there are scrapes of our own to read, or a pod makes it worth asking another server.
    async fn wait_for_source(&self) {
        let Some(collector) = &self.context.collector else { return };
        while !collector.is_scraping() && !self.engine.load_profile_named.is_set() {
            tokio::select! {
                () = collector.mode_changed() => {}
                () = self.engine.load_profile_named.wait() => {}
            }
        }
    }

    async fn sample_periodically(&self) -> Infallible {
        let mut freshness = Freshness::default();
        let mut has_warned_of_pods = false;
        loop {
            self.wait_for_source().await;
            let began = Instant::now();
            let usage = Usage::read(&self.context).await;
            if self.has_history()
                && !has_warned_of_pods
                && let Some(warning) = usage.pods_warning()
            {
                tracing::warn!("{warning}");
                has_warned_of_pods = true;
            }
            self.take_round(&usage, &mut freshness).await;

            let n_pods = self.context.store.len(Kind::Pod) as u32;
            let period = (PERIOD_PER_POD * n_pods).clamp(MIN_PERIOD, MAX_PERIOD);
            // However slow the metrics API is, it gets a rest.
            sleep(period.saturating_sub(began.elapsed()).max(period / 2)).await;
        }
    }

    async fn take_round(&self, usage: &Usage<'_>, freshness: &mut Freshness) {
        let now = steady_time();
        let nodes = sample_nodes(&self.context.store, usage, freshness, now);
        if let Some(crane) = &self.crane {
            for SampledNode { node, sample } in &nodes {
                if let Some(sample) = sample {
                    crane.observe_usage(node, sample.usage, now.saturating_sub(sample.time));
                }
            }
        }
        if !self.has_history() {
            return;
        }

        let round = gather_round(&self.context.store, &nodes, usage, now).await;
        self.history.model().observe(&round);
        yield_now().await;
        let forecast = self.history.model().forecast(now);
        self.engine.set_forecast(Arc::new(forecast));

        let max_age = self.max_sample_age();
        let n_fresh = freshness.n_fresh(now, max_age);
        self.metrics.set(n_fresh, nodes.len() - n_fresh, self.history.model().n_workloads());
        match freshness.poll_change(now, max_age) {
            Some(staleness @ Staleness::NoNode) => tracing::info!("{staleness}"),
            Some(staleness) => tracing::warn!("{staleness}; {}", usage.advice()),
            None => {}
        }
    }

    /// Returns the age from which the scheduler disregards a sample, under the LoadPolicies that there are now.
    fn max_sample_age(&self) -> Duration {
        let policies = self.context.store.objects(Kind::LoadPolicy);
        self.context.settings.scheduler.profiles.clone().with_load_policies(&policies).max_sample_age()
    }
}

pub(super) struct LoadMetrics {
    nodes: Family<Labels<1>, Gauge>,
    workloads: Gauge,
}

impl LoadMetrics {
    pub(super) fn register(registry: &mut Registry) -> Self {
        Self {
            nodes: register(
                registry,
                "plimsoll_load_nodes",
                "Nodes, by what their load is taken from",
                Family::default(),
            ),
            workloads: register(registry, "plimsoll_load_workloads", "Workloads that have a history", Gauge::default()),
        }
    }

    fn set(&self, n_nodes_by_usage: usize, n_nodes_by_requests: usize, n_workloads: usize) {
        self.nodes.get_or_create(&[("source", "usage".into())]).set(n_nodes_by_usage as i64);
        self.nodes.get_or_create(&[("source", "requests".into())]).set(n_nodes_by_requests as i64);
        self.workloads.set(n_workloads as i64);
    }
}
