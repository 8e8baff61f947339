//! The scheduler part. `engine` holds the core, which `dispatch` drives as the leader, or `shadow` without writing.
//!
//! `writer` and `events` make the leader's requests. `load` and `crane` give the core what its plugins LoadAware and
//! Dynamic go by.

mod crane;
mod dispatch;
mod engine;
mod events;
mod extenders;
mod load;
mod load_policy;
mod metrics;
mod moves;
mod shadow;
mod window;
mod writer;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{LocalBoxFuture, join, join3};
use plimsoll_client::Acquired;
use plimsoll_model::{Kind, Object, Part};
use prometheus_client::registry::Registry;

use self::crane::Crane;
use self::engine::Engine;
use self::events::EventRecorder;
use self::load::{LoadMetrics, LoadTracker};
use self::load_policy::PolicyStatuses;
use self::metrics::SchedulerMetrics;
use self::moves::HeldRooms;
use self::shadow::ShadowMetrics;
use self::writer::Writer;
use crate::context::Context;
use crate::driver::{NotReady, PartDriver};
use crate::election::{Drain, TermEnd};
use crate::leader_client::LeaderClient;
use crate::store::{Applied, Subscriber};

/// How long the events that are still queued at the end may take.
const MAX_EVENT_FLUSH: Duration = Duration::from_secs(3);

pub(super) fn build(context: &Arc<Context>, registry: &mut Registry) -> Option<Arc<dyn PartDriver>> {
    let metrics = SchedulerMetrics::register(registry, &context.settings);
    let shadow_metrics = ShadowMetrics::register(registry, &context.settings);
    let load_metrics = LoadMetrics::register(registry);
    if !context.settings.parts.scheduler {
        return None;
    }
    let engine = Arc::new(Engine::new(context));
    let crane = Crane::new(context, &engine).map(Arc::new);
    Some(Arc::new(SchedulerPart {
        context: context.clone(),
        load: LoadTracker::new(context, &engine, crane.clone(), load_metrics),
        policy_statuses: PolicyStatuses::default(),
        held_rooms: HeldRooms::default(),
        engine,
        crane,
        metrics: Arc::new(metrics),
        shadow_metrics,
    }))
}

struct SchedulerPart {
    context: Arc<Context>,
    engine: Arc<Engine>,
    load: LoadTracker,
    policy_statuses: PolicyStatuses,
    held_rooms: HeldRooms,
    /// `None` unless a profile in use has the plugin Dynamic.
    crane: Option<Arc<Crane>>,
    metrics: Arc<SchedulerMetrics>,
    shadow_metrics: ShadowMetrics,
}

impl Subscriber for SchedulerPart {
    fn part(&self) -> Part {
        Part::Scheduler
    }

    fn handle_applied(&self, applied: &Applied) {
        if let Some(crane) = &self.crane {
            crane.handle_applied(applied);
        }
        self.policy_statuses.handle_change(&applied.object);
        self.held_rooms.handle_change(&applied.object);
        self.engine.handle_applied(applied);
    }

    fn handle_deleted(&self, object: &Object) {
        if let Some(crane) = &self.crane {
            crane.handle_deleted(object);
        }
        self.policy_statuses.handle_change(object);
        self.held_rooms.handle_change(object);
        self.engine.handle_deleted(object);
    }

    fn needs_whole(&self, kind: Kind) -> bool {
        kind == Kind::Node && self.context.extenders.iter().any(|(extender, _)| !extender.node_cache_capable)
    }

    fn cure_for_forbidden(&self, kind: Kind) -> &'static str {
        match kind {
            Kind::LoadPolicy => "the policies last seen hold until list and watch are granted",
            _ => "bind the roles system:kube-scheduler and system:volume-scheduler",
        }
    }
}

impl PartDriver for SchedulerPart {
    fn follow(&self) -> LocalBoxFuture<'_, ()> {
        let run_crane = async {
            if let Some(crane) = &self.crane {
                crane.run().await;
            }
        };
        let follow_release = async {
            loop {
                let release = self.context.release.get();
                // A leader does this itself, between its writes.
                if self.engine.writing.try_lock().is_ok() {
                    self.engine.follow_release();
                }
                self.context.release.wait_until_other_than(release).await;
            }
        };
        Box::pin(async {
            join3(run_crane, follow_release, self.load.run()).await;
        })
    }

    fn act(&self) -> LocalBoxFuture<'_, ()> {
        if self.context.settings.shadow { Box::pin(self.judge()) } else { Box::pin(self.schedule()) }
    }

    fn readiness(&self) -> Result<(), NotReady> {
        let has_synced = self.context.store.is(|sync| sync.has_synced(Part::Scheduler));
        let has_figures = self.crane.as_ref().is_none_or(|crane| crane.first_figures.is_set());
        if has_synced && has_figures { Ok(()) } else { Err(NotReady::NotSynced) }
    }

    fn shadow_summary(&self) -> Option<serde_json::Value> {
        self.context.settings.shadow.then(|| self.shadow_metrics.summary())
    }

    fn refresh_metrics(&self) {
        if let Some(backlog) = self.engine.with_dispatcher(|dispatcher| dispatcher.backlog()) {
            self.metrics.set_backlog(backlog);
        }
    }
}

impl SchedulerPart {
    async fn wait_until_ready(&self) {
        self.context.release.wait_until_known().await;
        self.context.store.wait_until(|sync| sync.has_synced(Part::Scheduler)).await;
        if let Some(crane) = &self.crane {
            crane.first_figures.wait().await;
        }
    }

    /// Judges another scheduler's placements, until the process is asked to stop.
    async fn judge(&self) {
        let judging = async {
            self.wait_until_ready().await;
            shadow::run(&self.engine, &self.shadow_metrics).await
        };
        tokio::select! {
            never = judging => match never {},
            () = self.context.stop.wait() => tracing::info!("{}", self.shadow_metrics.summary_in_words()),
        }
    }

    /// Schedules whenever this process holds the Lease, until it is asked to stop.
    async fn schedule(&self) {
        let context = &self.context;
        let mut candidate = context.candidate(context.settings.election.as_ref(), dispatch::can_schedule).await;
        tokio::select! {
            () = self.wait_until_ready() => {}
            () = context.stop.wait() => return,
        }
        let n_nodes = context.store.len(Kind::Node);
        let n_pods = context.store.len(Kind::Pod);
        tracing::info!(
            "read {n_nodes} nodes and {n_pods} pods; serving {}",
            context.settings.scheduler.served.join(", ")
        );

        let recorder = Arc::new(EventRecorder::new(context));
        let mut sender = tokio::spawn(recorder.clone().send_until_closed());
        while candidate.serve_term(async |acquired| self.lead(acquired, &recorder).await).await == TermEnd::LeaseLost {
            self.engine.forget_assumptions();
        }
        recorder.close();
        if tokio::time::timeout(MAX_EVENT_FLUSH, &mut sender).await.is_err() {
            sender.abort();
        }
    }

    /// Does all that the leader does, for one term.
    async fn lead(&self, acquired: Acquired, recorder: &Arc<EventRecorder>) -> Drain {
        let context = &self.context;
        let client = Arc::new(LeaderClient::new(context, acquired.leadership.clone()));
        let writer = Arc::new(Writer::new(context.clone(), client.clone(), recorder.clone(), self.metrics.clone()));
        let writing = async {
            tokio::select! {
                drain = dispatch::run(context, &self.engine, writer, acquired.follows_another_leader) => drain,
                never = self.held_rooms.run(&context.store, &self.engine, &client) => match never {},
                never = self.policy_statuses.run(&context.store, &client), if self.load.has_history() => match never {},
            }
        };
        let (drain, ()) = join(writing, self.load.keep_checkpoint(&acquired.leadership)).await;
        drain
    }
}
