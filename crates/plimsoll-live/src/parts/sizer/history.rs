//! What every container has used: from samples, from the checkpoint, and from Prometheus.

use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use futures_util::future::join_all;
use plimsoll_client::Leadership;
use plimsoll_load::{PodSummary, Resource, WorkloadId, amounts_of};
use plimsoll_model::{Checkpoint, Kind, Object, SizesCheckpoint, Str, USUAL_MAX_SAMPLE_AGE};
use plimsoll_sizing::{Histories, Round};
use tokio::sync::{Mutex, Notify, OwnedMutexGuard};
use tokio::time::{sleep, timeout};

use super::metrics::SizerMetrics;
use crate::checkpoint::{Checkpointer, FIRST_SAVE, Found, SAVE_PERIOD, TIMEOUT};
use crate::context::Context;
use crate::prometheus::{Failures, Workload};
use crate::task::steady_time;
use crate::usage::{Freshness, PODS_BETWEEN_YIELDS, Usage, sample_nodes};

const MAX_BACKFILLED_WORKLOADS: usize = 2000;

pub(super) struct History {
    /// A pass holds this lock on another thread.
    histories: Arc<Mutex<Histories>>,
    checkpointer: Checkpointer,
    /// A kill is saved at once, since no status will show it for long.
    has_new_kill: Notify,
}

impl History {
    pub(super) fn new(context: &Context) -> Self {
        Self { histories: Arc::default(), checkpointer: Checkpointer::of_sizes(context), has_new_kill: Notify::new() }
    }

    pub(super) async fn lock(&self) -> OwnedMutexGuard<Histories> {
        self.histories.clone().lock_owned().await
    }

    async fn restore_piece(&self, name: &str) -> Found {
        self.checkpointer.read(name, async |piece: Checkpoint| self.lock().await.restore(&SizesCheckpoint(piece))).await
    }

    /// Adds what the last leader has saved.
    pub(super) async fn restore(&self) {
        let n_before = self.lock().await.n_containers();
        join_all(SizesCheckpoint::NAMES.map(|name| self.restore_piece(name))).await;
        let n_new = self.lock().await.n_containers().saturating_sub(n_before);
        if n_new > 0 {
            tracing::info!("restored the history of {n_new} containers from the checkpoint");
        }
    }

    /// Saves the history for one term as the leader. It returns after the last save, once the process is asked to stop.
    pub(super) async fn keep_checkpoint(&self, context: &Context, leadership: &Leadership) {
        let period = (context.settings.sizer.rules.min_history / 2).clamp(FIRST_SAVE, SAVE_PERIOD);
        let saving = async {
            loop {
                sleep(FIRST_SAVE).await;
                self.save(context, leadership).await;
                _ = timeout(period - FIRST_SAVE, self.has_new_kill.notified()).await;
            }
        };
        tokio::select! {
            () = saving => {}
            () = context.stop.wait() => timeout(TIMEOUT, self.save(context, leadership)).await.unwrap_or_default(),
        }
    }

    async fn save(&self, context: &Context, leadership: &Leadership) {
        let found = join_all(SizesCheckpoint::NAMES.map(|name| self.restore_piece(name))).await;
        self.forget_old(context).await;
        for (place, (name, found)) in SizesCheckpoint::NAMES.into_iter().zip(found).enumerate() {
            let piece = self.lock().await.checkpoint(place);
            if let Some(SizesCheckpoint(piece)) = piece {
                self.checkpointer.write(name, found, piece, leadership).await;
            }
        }
    }

    /// Where there are too many histories, those of the workloads that are sized go last.
    async fn forget_old(&self, context: &Context) {
        let targets = targets(context);
        let mut wanted = HashSet::default();
        for pod in context.store.pods().iter().filter(|_| !targets.is_empty()) {
            let workload = WorkloadId::of(&pod.meta);
            if targets.contains(&workload) {
                wanted.extend(pod.spec.running_containers().map(|container| workload.with_container(&container.name)));
            }
        }
        self.lock().await.forget(steady_time(), |id| wanted.contains(&id));
    }

    /// Reads the past of each workload that has too little history from Prometheus, with the sized ones first.
    pub(super) async fn backfill(&self, context: &Context) {
        let Some(prometheus) = &context.settings.prometheus else { return };
        let lacking = self.lacking_history(context).await;
        let mut failures = Failures::default();
        let mut n_filled = 0;
        for workload in lacking.iter().take(MAX_BACKFILLED_WORKLOADS) {
            let past = prometheus.read_containers(workload, &[], steady_time()).await;
            failures.record(past.is_err());
            match past {
                Ok(containers) => {
                    n_filled += containers.len();
                    let mut histories = self.lock().await;
                    containers.into_iter().for_each(|(id, history)| histories.add(id, history));
                }
                Err(error) if failures.are_too_many() => {
                    return tracing::warn!("gave up reading the past of containers, after {n_filled}: {error}");
                }
                Err(error) => tracing::debug!("skipped the past of {}: {error}", workload.name.escape_debug()),
            }
        }
        if !lacking.is_empty() {
            tracing::info!("read the past of {n_filled} containers from Prometheus");
        }
    }

    async fn lacking_history(&self, context: &Context) -> Vec<Workload> {
        let histories = self.lock().await;
        let min_history = context.settings.sizer.rules.min_history;
        let mut lacking = HashSet::default();
        for chunk in context.store.objects(Kind::Pod).chunks(PODS_BETWEEN_YIELDS) {
            for object in chunk {
                let Object::Pod(pod) = object else { continue };
                let history_of = |name: &Str| histories.get(WorkloadId::of(&pod.meta).with_container(name));
                let is_short =
                    |name: &Str| history_of(name).is_none_or(|it| it.covered(Resource::Memory) < min_history);
                if pod.meta.controller.is_some() && pod.spec.running_containers().any(|it| is_short(&it.name)) {
                    lacking.insert(Workload::of(object));
                }
            }
            tokio::task::yield_now().await;
        }
        let targets = targets(context);
        let mut lacking = Vec::from_iter(lacking);
        lacking.sort_by_cached_key(|workload| (!targets.contains(&workload.id()), workload.clone()));
        lacking
    }
}

/// The workloads that have a VerticalPodAutoscaler.
fn targets(context: &Context) -> HashSet<WorkloadId> {
    let target_of = |object: &Object| match object {
        Object::VerticalPodAutoscaler(it) => {
            Some(WorkloadId::new(&it.meta.namespace, &it.target_ref.kind, &it.target_ref.name))
        }
        _ => None,
    };
    context.store.objects(Kind::VerticalPodAutoscaler).iter().filter_map(target_of).collect()
}

/// Takes the rounds of samples.
#[derive(Default)]
pub(super) struct Sampler {
    freshness: Freshness,
    last_round: Option<Duration>,
    last_forgetting: Duration,
    has_warned: bool,
}

impl Sampler {
    /// Learns from what every container uses now. Returns the UIDs of the steady pods that have a fresh sample.
    pub(super) async fn sample(
        &mut self,
        context: &Context,
        history: &History,
        metrics: &SizerMetrics,
    ) -> HashSet<Str> {
        let usage = Usage::read(context).await;
        let now = steady_time();
        let nodes = sample_nodes(&context.store, &usage, &mut self.freshness, now);
        let samples = nodes.iter().filter_map(|it| Some((&it.node.meta.name, it.sample.as_ref()?)));
        let fresh_nodes: HashMap<&Str, Duration> = samples
            .filter(|(_, it)| it.time + USUAL_MAX_SAMPLE_AGE >= now)
            .map(|(name, it)| (name, it.timestamp))
            .collect();
        // No sample stands for a gap in which nothing was sampled.
        let seconds = self.last_round.replace(now).map_or(Duration::ZERO, |last| now - last).min(USUAL_MAX_SAMPLE_AGE);
        let mut round = Round::new(now, seconds.as_secs_f32());
        let mut measured = HashSet::default();
        for chunk in context.store.pods().chunks(PODS_BETWEEN_YIELDS) {
            for pod in chunk.iter().filter(|pod| pod.meta.controller.is_some() && !pod.is_finished()) {
                let summary = PodSummary::of(pod);
                pod.status.oom_kills.iter().for_each(|kill| round.add_kill(summary.workload(), kill));
                let Some(node_time) = pod.node_name.as_ref().and_then(|node| fresh_nodes.get(node)) else { continue };
                let sample =
                    usage.of_containers(&pod.meta.key()).filter(|it| it.timestamp + USUAL_MAX_SAMPLE_AGE >= *node_time);
                let mut n_sampled = 0;
                for (name, amounts) in sample.iter().flat_map(|sample| &sample.containers) {
                    if let Some(amounts) = amounts_of([amounts]) {
                        round.add_usage(&summary, name, amounts.map(Some));
                        n_sampled += 1;
                    }
                }
                if summary.is_steady_at(now) && n_sampled >= pod.spec.running_containers().count() {
                    measured.insert(pod.meta.uid.clone());
                }
            }
            tokio::task::yield_now().await;
        }
        if history.lock().await.observe(round) {
            history.has_new_kill.notify_one();
        }
        if self.last_forgetting + SAVE_PERIOD <= now {
            self.last_forgetting = now;
            history.forget_old(context).await;
        }
        metrics.containers.set(history.lock().await.n_containers() as i64);
        self.warn_if_blind(context, &usage, fresh_nodes.is_empty());
        measured
    }

    fn warn_if_blind(&mut self, context: &Context, usage: &Usage<'_>, has_no_fresh_node: bool) {
        let problem = usage.pods_warning().or_else(|| has_no_fresh_node.then(|| usage.advice()));
        let problem = problem.filter(|_| context.store.len(Kind::VerticalPodAutoscaler) > 0);
        if let Some(problem) = problem.as_ref().filter(|_| !self.has_warned) {
            tracing::warn!("the sizer has no usage, and makes no pod smaller: {problem}");
        }
        self.has_warned = problem.is_some();
    }
}
