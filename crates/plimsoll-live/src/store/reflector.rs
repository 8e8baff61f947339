//! One watch for each kind that some part needs, and what to do when it fails.
//!
//! Upstream: `staging/src/k8s.io/client-go/tools/cache/reflector.go`.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::{Arc, MutexGuard};
use std::time::Duration;

use plimsoll_client::{ApiPath, Client, Error, Event, Watch};
use plimsoll_manifest::{Stored, StoredDecoder};
use plimsoll_model::{Kind, Need};
use serde_json::value::RawValue;
use tokio::task::JoinSet;

use super::Store;
use super::subscriber::Subscriber;
use super::table::Table;
use crate::task::{joined, lock};

const UNFINISHED_PODS: &str = "status.phase!=Succeeded,status.phase!=Failed";
/// One 404 may be a proxy's, so a kind is given up only after this many.
const FAILURES_UNTIL_ABSENT: u64 = 3;
/// After this many, a kind that the cluster lacks is asked for only each [`ABSENT_RETRY`].
const MAX_QUICK_RETRIES: u64 = 6;
const ABSENT_RETRY: Duration = Duration::from_secs(300);

/// Keeps the store in step with the cluster, for every kind that the part of some subscriber watches.
pub(crate) async fn reflect_all(
    client: &Client,
    store: &Arc<Store>,
    subscribers: &[Arc<dyn Subscriber>],
) -> Infallible {
    let mut reflectors = JoinSet::new();
    for kind in Kind::ALL {
        let subscribers: Vec<_> = subscribers.iter().filter(|one| kind.is_watched_by(one.part())).cloned().collect();
        if !subscribers.is_empty() {
            let decoder = StoredDecoder::default();
            let reflector = Reflector { kind, store: store.clone(), subscribers, decoder, health: Health::Working };
            reflectors.spawn(reflector.run(client.clone()));
        }
    }
    match reflectors.join_next().await {
        Some(ended) => joined(ended),
        None => std::future::pending().await,
    }
}

struct Reflector {
    kind: Kind,
    store: Arc<Store>,
    /// There is at least one.
    subscribers: Vec<Arc<dyn Subscriber>>,
    decoder: StoredDecoder,
    health: Health,
}

/// What has become of a watch's latest requests. It is kept so that each error is logged once, however long it lasts.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Health {
    Working,
    /// This many requests in a row have failed with this status code, or with no answer.
    Failing {
        code: Option<u16>,
        n_in_a_row: u64,
    },
}

impl Health {
    /// Counts a failure, and returns how many like it there have been in a row.
    fn count_failure(&mut self, error: &Error) -> u64 {
        let n_in_a_row = match *self {
            Self::Failing { code, n_in_a_row } if code == error.code() => n_in_a_row + 1,
            _ => 1,
        };
        *self = Self::Failing { code: error.code(), n_in_a_row };
        n_in_a_row
    }
}

impl Reflector {
    async fn run(mut self, client: Client) -> Infallible {
        let kind = self.kind;
        let store = self.store.clone();
        let collection = self.collection();
        let mut watch = Watch::new(&client, &collection);
        loop {
            let mut failure = None;
            let handle = |event: Event<'_>| match event {
                Event::Relisting => self.table().begin_list(),
                Event::Applied(text) => self.apply(text),
                Event::Synced => self.end_list(),
                Event::Deleted(text) => self.delete(text),
                Event::Failed(error) => failure = Some(error),
            };
            tokio::select! {
                () = watch.next(handle) => {}
                () = store.relist_requests[kind].notified() => watch = Watch::new(&client, &collection),
            }
            store.publish_sync_state(kind, watch.is_current());

            if let Some(error) = failure {
                self.handle_failure(&error).await;
            } else if watch.is_current() && self.health != Health::Working {
                tracing::info!("watching {kind} again");
                self.health = Health::Working;
            }
        }
    }

    fn collection(&self) -> ApiPath {
        let all = ApiPath::all(self.kind);
        if self.kind == Kind::Pod && !self.subscribers.iter().any(|subscriber| subscriber.needs_finished_pods()) {
            return all.query("fieldSelector", UNFINISHED_PODS);
        }
        all
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        lock(&self.store.tables[self.kind])
    }

    fn apply(&mut self, text: &str) {
        let Some(stored) = self.decode(text) else { return };
        let is_kept_whole = self.subscribers.iter().any(|subscriber| subscriber.needs_whole(self.kind));
        let whole = if is_kept_whole { without_type(text).ok().map(Arc::from) } else { None };
        let Some(applied) = self.table().apply(stored, whole) else { return };
        for subscriber in &self.subscribers {
            subscriber.handle_applied(&applied);
        }
    }

    fn delete(&mut self, text: &str) {
        let Some(stored) = self.decode(text) else { return };
        self.table().remove(&stored.object.meta().key());
        for subscriber in &self.subscribers {
            subscriber.handle_deleted(&stored.object);
        }
    }

    fn end_list(&self) {
        let deleted = self.table().end_list();
        for object in &deleted {
            for subscriber in &self.subscribers {
                subscriber.handle_deleted(object);
            }
        }
    }

    fn decode(&mut self, text: &str) -> Option<Stored> {
        let kind = self.kind;
        let stored =
            self.decoder.decode(kind, text).or_else(|| self.decoder.decode(kind, &without_managed_fields(text)?));
        if stored.is_none() {
            tracing::error!("cannot read a {kind}, so it is left out");
        }
        stored
    }

    async fn handle_failure(&mut self, error: &Error) {
        let kind = self.kind;
        let n_in_a_row = self.health.count_failure(error);
        // A 404 after a kind has been read is more likely a server that is starting than one that has dropped it.
        if can_do_without(kind, error) && self.store.len(kind) == 0 {
            return self.handle_absence(error, n_in_a_row).await;
        }
        if n_in_a_row > 1 {
            return;
        }
        if error.is_forbidden() {
            tracing::error!("cannot watch {kind}: {error}; {}", self.subscribers[0].cure_for_forbidden(kind));
        } else {
            tracing::warn!("cannot watch {kind}, and will try again: {error}");
        }
    }

    async fn handle_absence(&mut self, error: &Error, n_in_a_row: u64) {
        let kind = self.kind;
        if n_in_a_row == FAILURES_UNTIL_ABSENT {
            // Only later releases have the kinds of devices, and only some clusters have these others.
            let is_added = matches!(kind, Kind::Rollout | Kind::ScaledObject | Kind::VerticalPodAutoscaler);
            if (error.is_not_found() && (is_added || kind.group() == Kind::ResourceClaim.group())) || kind == Kind::Move
            {
                tracing::debug!("doing without {kind}: {error}");
            } else {
                tracing::warn!("doing without {kind}, which this cluster does not offer: {error}");
            }
            self.end_list();
            self.store.publish_sync_state(kind, false);
        }
        // A definition that Plimsoll serves may be installed at any moment.
        let is_served = kind.group() == Kind::Autoscaler.group() || kind == Kind::VerticalPodAutoscaler;
        let is_missing_definition = is_served && error.is_not_found();
        if n_in_a_row > MAX_QUICK_RETRIES && !is_missing_definition {
            _ = tokio::time::timeout(ABSENT_RETRY, self.store.kinds_may_have_come.notified()).await;
        }
    }
}

/// Says whether this error is one after which the parts go on without the kind.
fn can_do_without(kind: Kind, error: &Error) -> bool {
    match kind.watch_need() {
        Some(Need::Required) => false,
        Some(Need::Expected) => error.is_not_found(),
        Some(Need::Optional) | None => error.is_not_found() || error.is_forbidden(),
    }
}

/// The object as a client's cache has it, with no `kind` or `apiVersion`.
pub(crate) fn without_type(text: &str) -> Result<Box<RawValue>, serde_json::Error> {
    let mut object: BTreeMap<&str, &RawValue> = serde_json::from_str(text)?;
    object.retain(|name, _| !matches!(*name, "apiVersion" | "kind"));
    serde_json::value::to_raw_value(&object)
}

/// Removes the one part of an object that its author can nest more deeply than the decoder reads.
fn without_managed_fields(text: &str) -> Option<String> {
    let fields = |text| serde_json::from_str::<BTreeMap<&str, &RawValue>>(text).ok();
    let mut object = fields(text)?;
    let mut metadata = fields(object.get("metadata")?.get())?;
    metadata.remove("managedFields");
    let metadata = serde_json::value::to_raw_value(&metadata).ok()?;
    object.insert("metadata", &metadata);
    serde_json::to_string(&object).ok()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_pod_cannot_hide_behind_deep_managed_fields() {
        let deep = format!("{}1{}", r#"{"f:a":"#.repeat(5000), "}".repeat(5000));
        let text = format!(r#"{{"metadata":{{"name":"a","managedFields":[{{"fieldsV1":{deep}}}]}},"spec":{{}}}}"#);
        let shallow = super::without_managed_fields(&text).unwrap();
        assert_eq!(shallow, r#"{"metadata":{"name":"a"},"spec":{}}"#);
    }
}
