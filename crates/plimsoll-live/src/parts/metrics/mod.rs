//! The metrics part: it feeds the collector of `plimsoll-metrics`, which scrapes kubelets and serves `metrics.k8s.io`.
//!
//! Every replica does the same, so it needs no Lease.

use std::sync::Arc;

use futures_util::future::{BoxFuture, LocalBoxFuture};
use plimsoll_metrics::{Collector, ScrapeMetrics};
use plimsoll_model::{Object, Part};
use plimsoll_serve::{Access, Caller, Reply, Request};
use prometheus_client::registry::Registry;

use crate::context::Context;
use crate::driver::{NotReady, PartDriver};
use crate::store::{Applied, Store, Subscriber};

pub(super) fn build(context: &Arc<Context>, registry: &mut Registry) -> Option<Arc<dyn PartDriver>> {
    let collector = context.collector.clone()?;
    Some(Arc::new(MetricsPart { store: context.store.clone(), collector, metrics: ScrapeMetrics::register(registry) }))
}

struct MetricsPart {
    store: Arc<Store>,
    collector: Collector,
    metrics: ScrapeMetrics,
}

impl Subscriber for MetricsPart {
    fn part(&self) -> Part {
        Part::Metrics
    }

    fn handle_applied(&self, applied: &Applied) {
        self.collector.handle_applied(&applied.object);
    }

    fn handle_deleted(&self, object: &Object) {
        self.collector.handle_deleted(object);
    }
}

impl PartDriver for MetricsPart {
    fn follow(&self) -> LocalBoxFuture<'_, ()> {
        Box::pin(async {
            self.store.wait_until(|sync| sync.has_synced(Part::Metrics)).await;
            match self.collector.run(&self.metrics).await {}
        })
    }

    fn readiness(&self) -> Result<(), NotReady> {
        if !self.store.is(|sync| sync.has_synced(Part::Metrics)) {
            return Err(NotReady::NotSynced);
        }
        if self.collector.is_scraping() && !self.collector.is_ready() {
            return Err(NotReady::NoRates);
        }
        Ok(())
    }

    fn caller(&self) -> Option<Caller> {
        Some(Caller::ApiService(plimsoll_model::installed::METRICS_API_SERVICE))
    }

    fn answer<'a>(&'a self, request: &'a Request, access: &'a Access) -> BoxFuture<'a, Option<Reply>> {
        Box::pin(self.collector.answer(request, access))
    }
}
