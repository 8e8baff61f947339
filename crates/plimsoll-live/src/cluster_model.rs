//! The model of the cluster on which the sizer and the rebalancer play their steps.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_client::{ApiPath, Client, Error};
use plimsoll_cluster::{Cluster, Settings, Staging};
use plimsoll_model::{Coverage, Key, Kind, Need, Object, Part};
use serde_json::json;

use crate::context::Context;
use crate::store::SyncState;
use crate::task::{joined, unix_time};

/// The time between two passes grows with the number of pods, so that they take the same small share of the time.
const PERIOD_PER_POD: Duration = Duration::from_millis(2);
const MIN_PERIOD: Duration = Duration::from_secs(10);
const MAX_PERIOD: Duration = Duration::from_secs(60);

pub(crate) fn pass_period(context: &Context) -> Duration {
    (PERIOD_PER_POD * context.store.len(Kind::Pod) as u32).clamp(MIN_PERIOD, MAX_PERIOD)
}

/// Says whether a model would be up to date. A budget or a quota that is not seen could otherwise be broken.
pub(crate) fn can_model(sync: &SyncState, part: Part) -> bool {
    let is_known =
        |kind: Kind| sync.is_current(kind) || (kind.watch_need() == Some(Need::Optional) && sync.is_empty(kind));
    sync.has_synced(part) && Kind::ALL.into_iter().filter(|kind| kind.is_watched_by(part)).all(is_known)
}

/// Builds a model of the cluster as it stands, and has `play` work on it and on its objects. That is done on another
/// thread, so it holds up no bind. Returns `None` for a cluster with no nodes.
pub(crate) async fn play_on_model<T: Send + 'static>(
    context: &Context,
    part: Part,
    play: impl FnOnce(&mut Cluster, &[Object]) -> T + Send + 'static,
) -> Option<T> {
    let kinds = || Kind::ALL.into_iter().filter(|kind| kind.is_watched_by(part));
    let mut objects_by_kind: Vec<Vec<Object>> = kinds().map(|kind| context.store.objects(kind)).collect();
    let listed: BTreeSet<Kind> = kinds().collect();
    let now = unix_time().as_secs() as i64;
    let policies = context.store.objects(Kind::LoadPolicy);
    let settings = Settings {
        profiles: context
            .settings
            .scheduler
            .profiles
            .clone()
            .with_release(context.release.get())
            .with_load_policies(&policies),
        scheduler_name: None,
        now: Some(now),
        startup_delay: None,
        has_fixed_nodes: true,
        node_startup_delay: 0,
        prices: Arc::default(),
        staging: Staging::All,
        coverage: Coverage { listed, ..Coverage::default() },
        taken_at: Some(now),
    };
    let work = move || {
        // The store has no order, and ties should fall the same way in each pass.
        for objects in &mut objects_by_kind {
            objects.sort_unstable_by(|one, other| {
                (&one.meta().namespace, &one.meta().name).cmp(&(&other.meta().namespace, &other.meta().name))
            });
        }
        let objects = objects_by_kind.concat();
        let mut cluster =
            Cluster::new(&objects, &[], &settings).inspect_err(|error| tracing::debug!("no model: {error}")).ok()?;
        Some(play(&mut cluster, &objects))
    };
    joined(tokio::task::spawn_blocking(work).await)
}

/// Asks the Eviction API to evict the pod that has this UID. A later pod of its name is spared.
pub(crate) async fn evict(client: &Client, pod: &Key, uid: &str) -> Result<(), Error> {
    let eviction = json!({
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name, "namespace": pod.namespace},
        "deleteOptions": {"preconditions": {"uid": uid}},
    });
    client.post(&ApiPath::object(Kind::Pod, pod).join("eviction"), &eviction).await?;
    Ok(())
}
