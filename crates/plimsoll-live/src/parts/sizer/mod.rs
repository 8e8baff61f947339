//! The sizer part. Every replica learns, plans and answers the `webhook`, and the leader also does the `writes`.

mod history;
mod metrics;
mod pass;
mod webhook;
mod writes;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::{BoxFuture, LocalBoxFuture, join};
use plimsoll_client::Acquired;
use plimsoll_model::installed::{SIZER_LEASE, SIZER_WEBHOOK, SIZER_WEBHOOK_PATH};
use plimsoll_model::{Kind, Object, Part, Parts};
use plimsoll_serve::{Access, Caller, Reply, Request};
use plimsoll_sizing::Sizer;
use prometheus_client::registry::Registry;
use tokio::sync::Notify;

use self::history::{History, Sampler};
use self::metrics::SizerMetrics;
use self::webhook::Webhook;
use self::writes::Writer;
use crate::cluster_model::{can_model, pass_period};
use crate::context::Context;
use crate::driver::{NotReady, PartDriver};
use crate::election::{Drain, TermEnd};
use crate::leader_client::LeaderClient;
use crate::store::{Applied, Subscriber, SyncState};
use crate::task::{Latch, lock};

/// A kill or a new spec starts a pass at once, but no sooner than this share of a period after the last.
const LEAST_REST: u32 = 5;

pub(super) fn build(context: &Arc<Context>, registry: &mut Registry) -> Option<Arc<dyn PartDriver>> {
    let metrics = SizerMetrics::register(registry);
    context.settings.parts.sizer.then(|| {
        let part = SizerPart {
            context: context.clone(),
            history: History::new(context),
            webhook: Webhook::default(),
            leader: Mutex::default(),
            has_news: Notify::new(),
            has_made_a_pass: Latch::default(),
            metrics,
        };
        Arc::new(part) as _
    })
}

struct SizerPart {
    context: Arc<Context>,
    history: History,
    webhook: Webhook,
    /// The client of the present term, while this replica leads.
    leader: Mutex<Option<Arc<LeaderClient>>>,
    has_news: Notify,
    has_made_a_pass: Latch,
    metrics: SizerMetrics,
}

fn can_size(sync: &SyncState) -> bool {
    can_model(sync, Part::Sizer)
}

impl Subscriber for SizerPart {
    fn part(&self) -> Part {
        Part::Sizer
    }

    fn handle_applied(&self, applied: &Applied) {
        let is_news = match (&applied.object, &applied.previous) {
            (Object::Pod(new), Some(Object::Pod(old))) => {
                !new.status.oom_kills.is_empty() && new.status.oom_kills != old.status.oom_kills
            }
            (Object::VerticalPodAutoscaler(new), Some(Object::VerticalPodAutoscaler(old))) => {
                new.generation != old.generation
            }
            (object, _) => matches!(object, Object::VerticalPodAutoscaler(_)),
        };
        if is_news {
            self.has_news.notify_one();
        }
    }

    fn handle_deleted(&self, object: &Object) {
        if let Object::VerticalPodAutoscaler(_) = object {
            self.has_news.notify_one();
        }
    }

    fn cure_for_forbidden(&self, _kind: Kind) -> &'static str {
        "nothing is sized until list and watch are granted; --only leaves the sizer out"
    }
}

impl PartDriver for SizerPart {
    fn follow(&self) -> LocalBoxFuture<'_, ()> {
        Box::pin(async {
            self.context.release.wait_until_known().await;
            self.context.store.wait_until(can_size).await;
            self.history.restore().await;
            join(self.make_passes(), self.history.backfill(&self.context)).await;
        })
    }

    fn act(&self) -> LocalBoxFuture<'_, ()> {
        Box::pin(async {
            if self.context.settings.shadow {
                return;
            }
            let election = self.context.election(SIZER_LEASE);
            let mut candidate = self.context.candidate(election.as_ref(), can_size).await;
            while candidate.serve_term(async |acquired| self.lead(acquired).await).await == TermEnd::LeaseLost {
                *lock(&self.leader) = None;
            }
        })
    }

    fn readiness(&self) -> Result<(), NotReady> {
        // The other parts are not held up by a sizer that lacks its rights.
        let is_alone = self.context.settings.parts == Parts::from_iter([Part::Sizer]);
        if is_alone && !self.has_made_a_pass.is_set() { Err(NotReady::NotSynced) } else { Ok(()) }
    }

    fn caller(&self) -> Option<Caller> {
        Some(Caller::Webhook(SIZER_WEBHOOK))
    }

    fn answer<'a>(&'a self, request: &'a Request, _access: &'a Access) -> BoxFuture<'a, Option<Reply>> {
        Box::pin(async {
            if request.head.uri.path() == SIZER_WEBHOOK_PATH {
                Some(self.webhook.answer(request, &self.metrics).await)
            } else {
                None
            }
        })
    }
}

impl SizerPart {
    async fn lead(&self, acquired: Acquired) -> Drain {
        self.history.restore().await;
        *lock(&self.leader) = Some(Arc::new(LeaderClient::new(&self.context, acquired.leadership.clone())));
        self.has_news.notify_one();
        self.history.keep_checkpoint(&self.context, &acquired.leadership).await;
        *lock(&self.leader) = None;
        Drain::Complete
    }

    async fn make_passes(&self) {
        let context = &self.context;
        let rules = context.settings.sizer.rules;
        let mut sampler = Sampler::default();
        let mut writer = Writer::new(context, &self.metrics);
        // What the last pass has asked for counts only if this replica has also done it.
        let mut acting_sizer: Option<Sizer> = None;
        loop {
            context.store.wait_until(can_size).await;
            let measured = sampler.sample(context, &self.history, &self.metrics).await;
            let leader = lock(&self.leader).clone();
            let acts = leader.is_some() || context.settings.shadow;
            let sizer = acting_sizer.take().unwrap_or_else(|| Sizer::new(rules));
            let (sizer, outcomes) = pass::make(context, &self.history, sizer, measured).await;
            acting_sizer = sizer.filter(|_| acts);
            self.webhook.set_sizes(if writer.is_dry_run() { &[] } else { &outcomes });
            self.has_made_a_pass.set();
            if acts {
                writer.carry_out(leader.as_deref(), outcomes).await;
            } else {
                self.metrics.blocked.set(0);
            }
            self.rest(pass_period(context)).await;
        }
    }

    async fn rest(&self, period: Duration) {
        tokio::time::sleep(period / LEAST_REST).await;
        _ = tokio::time::timeout(period - period / LEAST_REST, self.has_news.notified()).await;
    }
}
