//! What the process asks of each of its parts.

use futures_util::future::{BoxFuture, LocalBoxFuture};
use plimsoll_serve::{Access, Caller, Reply, Request};

use crate::store::Subscriber;

/// One part of a running process. As a [`Subscriber`] it hears of every change to the kinds that it watches.
///
/// The process calls [`Self::follow`] and [`Self::act`] once each, and runs them side by side. It ends when it has been
/// asked to stop and every part's `act` has returned.
pub(crate) trait PartDriver: Subscriber {
    /// Does what every replica does whether it leads or not, such as scraping or learning. It is dropped at the end.
    fn follow(&self) -> LocalBoxFuture<'_, ()>;

    /// Makes the part's writes, as a rule under a Lease. It must return soon after the process is asked to stop.
    fn act(&self) -> LocalBoxFuture<'_, ()> {
        Box::pin(async {})
    }

    /// Says whether the part lets the process be ready.
    fn readiness(&self) -> Result<(), NotReady>;

    /// Sets the gauges that are worked out only when `/metrics` is read.
    fn refresh_metrics(&self) {}

    /// Returns the counts of the placements that have been judged, if this part does that.
    fn shadow_summary(&self) -> Option<serde_json::Value> {
        None
    }

    /// Returns the object by which the API server calls this part, if it does.
    fn caller(&self) -> Option<Caller> {
        None
    }

    /// Answers a request to the process's port, or returns `None` if its path is not this part's.
    fn answer<'a>(&'a self, _request: &'a Request, _access: &'a Access) -> BoxFuture<'a, Option<Reply>> {
        Box::pin(async { None })
    }
}

/// Why `/readyz` fails, with the name that kube-scheduler or metrics-server has for the check. The earliest is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub(crate) enum NotReady {
    #[error("[-]informer-sync failed: the cluster has not been read yet")]
    NotSynced,
    #[error("[-]metric-storage-ready failed: there are no rates yet")]
    NoRates,
}
