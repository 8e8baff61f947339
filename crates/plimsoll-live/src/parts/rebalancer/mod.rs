//! The rebalancer part. Its leader's `planner` writes a Move for each pod to move, and `mover` carries those out.
//!
//! All that a move needs is in its object, so the next leader goes on where this one stops.

mod metrics;
mod mover;
mod planner;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{LocalBoxFuture, join};
use plimsoll_autoscale::Event;
use plimsoll_client::Acquired;
use plimsoll_model::installed::REBALANCER_LEASE;
use plimsoll_model::{Kind, Meta, Object, Part, Parts};
use prometheus_client::registry::Registry;
use tokio::sync::Notify;

use self::metrics::RebalancerMetrics;
use crate::cluster_model::can_model;
use crate::context::Context;
use crate::driver::{NotReady, PartDriver};
use crate::election::{Drain, TermEnd};
use crate::event_writer::{Subject, record_once};
use crate::leader_client::LeaderClient;
use crate::store::{Applied, Subscriber, SyncState};

/// Definitions that are applied along with Plimsoll are noticed within this time.
const DEFINITIONS_DELAY: Duration = Duration::from_secs(60);

pub(super) fn build(context: &Arc<Context>, registry: &mut Registry) -> Option<Arc<dyn PartDriver>> {
    let metrics = RebalancerMetrics::register(registry);
    let part = || Arc::new(RebalancerPart { context: context.clone(), move_changed: Notify::new(), metrics }) as _;
    context.settings.parts.rebalancer.then(part)
}

struct RebalancerPart {
    context: Arc<Context>,
    move_changed: Notify,
    metrics: RebalancerMetrics,
}

/// What the tasks of one term as the leader share.
struct Term<'a> {
    context: &'a Context,
    client: LeaderClient,
    metrics: &'a RebalancerMetrics,
}

impl Term<'_> {
    /// Says something about a pod, in the log and in an event.
    async fn tell(&self, pod: &Meta, event: Event) {
        tracing::info!("pod {}: {}", pod.key(), event.message.escape_debug());
        if !self.context.settings.shadow {
            let subject = Subject { kind: Kind::Pod, meta: pod, component: "plimsoll-rebalancer" };
            record_once(&self.client, &self.context.event_metrics, subject, event).await;
        }
    }
}

/// A policy that cannot be read may be a dry run, and a Move that cannot be read may be under way.
fn can_rebalance(sync: &SyncState) -> bool {
    can_model(sync, Part::Rebalancer) && sync.is_current(Kind::Move) && sync.is_current(Kind::RebalancePolicy)
}

impl Subscriber for RebalancerPart {
    fn part(&self) -> Part {
        Part::Rebalancer
    }

    fn handle_applied(&self, applied: &Applied) {
        if let Object::Move(_) = applied.object {
            self.move_changed.notify_one();
        }
    }

    fn handle_deleted(&self, _object: &Object) {}

    fn cure_for_forbidden(&self, _kind: Kind) -> &'static str {
        "nothing is moved until list and watch are granted"
    }
}

impl PartDriver for RebalancerPart {
    fn follow(&self) -> LocalBoxFuture<'_, ()> {
        Box::pin(async {
            let store = &self.context.store;
            store.wait_until(|sync| sync.has_synced(Part::Rebalancer)).await;
            let can_watch = |sync: &SyncState| sync.is_current(Kind::Move) && sync.is_current(Kind::RebalancePolicy);
            if tokio::time::timeout(DEFINITIONS_DELAY, store.wait_until(can_watch)).await.is_err() {
                tracing::error!(
                    "nothing is moved until Moves and RebalancePolicies can be watched; run `plimsoll install --crds-only`"
                );
            }
        })
    }

    fn act(&self) -> LocalBoxFuture<'_, ()> {
        Box::pin(async {
            let election = self.context.election(REBALANCER_LEASE);
            let mut candidate = self.context.candidate(election.as_ref(), can_rebalance).await;
            while candidate.serve_term(async |acquired| self.lead(acquired).await).await == TermEnd::LeaseLost {
                self.metrics.forget_plan();
            }
        })
    }

    fn readiness(&self) -> Result<(), NotReady> {
        // The other parts are not held up by a rebalancer that lacks its rights.
        let is_alone = self.context.settings.parts == Parts::from_iter([Part::Rebalancer]);
        if is_alone && !self.context.store.is(can_rebalance) { Err(NotReady::NotSynced) } else { Ok(()) }
    }
}

impl RebalancerPart {
    async fn lead(&self, acquired: Acquired) -> Drain {
        let context = &*self.context;
        let term = Term { context, client: LeaderClient::new(context, acquired.leadership), metrics: &self.metrics };
        let work = async {
            context.release.wait_until_known().await;
            // A watch cannot tell whether it has shown the last leader's last evictions, but a list has.
            if acquired.follows_another_leader {
                context.store.relist(Kind::Move).await;
                context.store.relist(Kind::Pod).await;
            }
            join(planner::run(&term), mover::run(&term, &self.move_changed)).await
        };
        tokio::select! {
            (never, _) = work => match never {},
            () = context.stop.wait() => Drain::Complete,
        }
    }
}
