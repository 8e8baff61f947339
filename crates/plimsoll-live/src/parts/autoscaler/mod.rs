//! The autoscaler part: a `worker` task for each autoscaler, which the `tracker` wakes for whatever bears on it.

mod api;
mod clock;
mod inspect;
mod metrics;
mod nodes;
mod rescale;
mod samples;
mod status;
mod term;
mod tracker;
mod worker;

use std::convert::Infallible;
use std::sync::Arc;

use futures_util::future::LocalBoxFuture;
use plimsoll_client::Acquired;
use plimsoll_model::installed::AUTOSCALER_LEASE;
use plimsoll_model::{Kind, Object, Part};
use prometheus_client::registry::Registry;
use tokio::task::JoinSet;

pub use self::inspect::inspect;
use self::metrics::AutoscalerMetrics;
use self::nodes::AutoscaledNodes;
use self::term::{Term, can_autoscale};
use self::tracker::Tracker;
use crate::context::Context;
use crate::driver::{NotReady, PartDriver};
use crate::election::{Drain, TermEnd, drain};
use crate::store::{Applied, Subscriber};
use crate::task::joined;

pub(super) fn build(context: &Arc<Context>, registry: &mut Registry) -> Option<Arc<dyn PartDriver>> {
    let metrics = AutoscalerMetrics::register(registry, &context.settings);
    if !context.settings.parts.autoscaler {
        return None;
    }
    let tracker = Arc::new(Tracker::new(&context.settings));
    if let Some(collector) = &context.collector {
        let tracker = tracker.clone();
        collector.subscribe(move |pods| tracker.handle_new_samples(pods));
    }
    let nodes = Arc::new(AutoscaledNodes::new(context.collector.clone()));
    Some(Arc::new(AutoscalerPart { context: context.clone(), tracker, nodes, metrics }))
}

struct AutoscalerPart {
    context: Arc<Context>,
    tracker: Arc<Tracker>,
    nodes: Arc<AutoscaledNodes>,
    metrics: AutoscalerMetrics,
}

impl Subscriber for AutoscalerPart {
    fn part(&self) -> Part {
        Part::Autoscaler
    }

    fn handle_applied(&self, applied: &Applied) {
        self.tracker.handle_applied(applied);
    }

    fn handle_deleted(&self, object: &Object) {
        self.tracker.handle_deleted(object);
    }

    fn needs_finished_pods(&self) -> bool {
        true
    }

    fn cure_for_forbidden(&self, kind: Kind) -> &'static str {
        match kind {
            Kind::Pod => "grant list and watch on them",
            _ => "nothing is autoscaled until list and watch are granted; --only leaves the autoscaler out",
        }
    }
}

impl PartDriver for AutoscalerPart {
    /// Wakes every worker when our own samples become complete, or usage must come from another place.
    fn follow(&self) -> LocalBoxFuture<'_, ()> {
        Box::pin(async {
            let Some(collector) = &self.context.collector else { return };
            loop {
                collector.mode_changed().await;
                self.tracker.wake_all();
            }
        })
    }

    fn act(&self) -> LocalBoxFuture<'_, ()> {
        Box::pin(async {
            let election = self.context.election(AUTOSCALER_LEASE);
            let mut candidate = self.context.candidate(election.as_ref(), can_autoscale).await;
            while candidate.serve_term(async |acquired| self.lead(acquired).await).await == TermEnd::LeaseLost {}
        })
    }

    fn readiness(&self) -> Result<(), NotReady> {
        // A scheduler is not held up by an autoscaler that lacks its rights.
        if self.context.settings.parts.scheduler || self.context.store.is(|sync| sync.has_synced(Part::Autoscaler)) {
            return Ok(());
        }
        Err(NotReady::NotSynced)
    }
}

impl AutoscalerPart {
    /// Runs the workers until the process is asked to stop, and then waits for them. Dropping it abandons them.
    async fn lead(&self, acquired: Acquired) -> Drain {
        let term = Arc::new(Term::new(&self.context, &self.tracker, &self.nodes, &self.metrics, acquired.leadership));
        let mut workers = JoinSet::new();
        tokio::select! {
            never = self.keep_workers(&term, &mut workers) => match never {},
            () = self.context.stop.wait() => {}
        }
        drain(workers).await
    }

    /// Starts a worker for each autoscaler that there is, and for each that comes.
    async fn keep_workers(&self, term: &Arc<Term>, workers: &mut JoinSet<()>) -> Infallible {
        self.tracker.forget_workers();
        loop {
            for assignment in self.tracker.assign_workers() {
                workers.spawn(worker::run(term.clone(), assignment));
            }
            tokio::select! {
                Some(ended) = workers.join_next() => joined(ended),
                () = self.tracker.worker_needed() => {}
            }
        }
    }
}
