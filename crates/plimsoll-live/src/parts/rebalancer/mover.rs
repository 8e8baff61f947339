//! Takes each Move through its steps: the eviction, the wait for the replacement, and in the end its own deletion.

use std::convert::Infallible;
use std::time::Duration;

use foldhash::HashMap;
use plimsoll_autoscale::Event;
use plimsoll_client::{ApiPath, Patch};
use plimsoll_model::{Key, Kind, Meta, Move, MovePhase, MoveStatus, Object, Str, format_str};
use plimsoll_rebalance::{REMEMBERED_SECONDS, Step, next_step};
use serde_json::json;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use super::{Term, can_rebalance};
use crate::cluster_model::evict;
use crate::store::Store;
use crate::task::unix_time;

/// The moves are looked at this often while one is under way, and otherwise at the second period.
const BUSY_PERIOD: Duration = Duration::from_millis(500);
const IDLE_PERIOD: Duration = Duration::from_secs(60);
/// The wait after a refused eviction, which is kubectl's.
const EVICTION_RETRY: Duration = Duration::from_secs(5);

/// What has come of asking for a pod's eviction. The watches take a moment to show it.
enum Asked {
    Granted,
    Refused(Instant),
}

pub(super) async fn run(term: &Term<'_>, move_changed: &Notify) -> Infallible {
    if term.context.settings.shadow {
        return std::future::pending().await;
    }
    let store = &term.context.store;
    let mut asked = HashMap::<Str, Asked>::default();
    loop {
        store.wait_until(can_rebalance).await;
        let (ended, under_way): (Vec<_>, Vec<_>) =
            store.moves().into_iter().partition(|(it, _)| it.status.phase.has_ended());
        asked.retain(|uid, _| under_way.iter().any(|(record, _)| record.spec.pod_uid == *uid));
        for (record, version) in &under_way {
            advance(term, record, version, &mut asked).await;
        }
        let now = unix_time().as_secs() as i64;
        for (record, _) in ended.iter().filter(|(record, _)| record.spec.planned_at.0 + REMEMBERED_SECONDS < now) {
            delete(term, record).await;
        }
        _ = timeout(if under_way.is_empty() { IDLE_PERIOD } else { BUSY_PERIOD }, move_changed.notified()).await;
    }
}

async fn advance(term: &Term<'_>, record: &Move, version: &str, asked: &mut HashMap<Str, Asked>) {
    let store = &term.context.store;
    let spec = &record.spec;
    let pod = Meta { uid: spec.pod_uid.clone(), ..Meta::named(record.meta.namespace.clone(), spec.pod.clone()) };
    let step = next_step(record, &store.pods(), n_wanted(store, record), unix_time().as_secs() as i64);
    let has_evicted = matches!(asked.get(&pod.uid), Some(Asked::Granted)) && record.status.phase != MovePhase::Evicted;
    match if has_evicted { Step::NoteEviction } else { step } {
        Step::Wait => {}
        Step::Evict if matches!(asked.get(&pod.uid), Some(Asked::Refused(time)) if time.elapsed() < EVICTION_RETRY) => {
        }
        Step::Evict => {
            let Ok(client) = term.client.permit().await else { return };
            if let Err(error) = evict(client, &pod.key(), &pod.uid).await {
                tracing::info!("cannot evict {} for now: {error}", pod.key());
                asked.insert(pod.uid, Asked::Refused(Instant::now()));
                return;
            }
            asked.insert(pod.uid.clone(), Asked::Granted);
            set_status(term, record, version, MovePhase::Evicted, Str::default()).await;
            let message = format_str!("Evicted to move it from {} to {}, as {}", spec.from, spec.to, spec.reason);
            term.tell(&pod, Event { is_warning: false, reason: "Moving", message }).await;
        }
        Step::NoteEviction => _ = set_status(term, record, version, MovePhase::Evicted, Str::default()).await,
        Step::End(ending) => {
            let phase = ending.phase();
            if set_status(term, record, version, phase, format_str!("{ending}")).await {
                let reason = match phase {
                    MovePhase::Completed => "Moved",
                    MovePhase::Failed => "MoveFailed",
                    _ => "MoveCancelled",
                };
                let message = format_str!("The move is over: {ending}");
                term.tell(&pod, Event { is_warning: phase == MovePhase::Failed, reason, message }).await;
            }
        }
    }
}

/// How many pods the moved pod's controller wants. One that has gone wants none.
fn n_wanted(store: &Store, record: &Move) -> usize {
    let key = Key::new(&record.meta.namespace, &record.spec.controller_name);
    match Kind::from_name(&record.spec.controller_kind).and_then(|kind| store.get(kind, &key)).map(|entry| entry.object)
    {
        Some(Object::Workload(controller)) => controller.replicas as usize,
        _ => 0,
    }
}

/// Returns whether the Move was still at this version, and now has the status.
async fn set_status(term: &Term<'_>, record: &Move, version: &str, phase: MovePhase, message: Str) -> bool {
    let Ok(client) = term.client.permit().await else { return false };
    let patch = json!({"metadata": {"resourceVersion": version}, "status": MoveStatus { phase, message }});
    let answer =
        client.patch(&ApiPath::object(Kind::Move, &record.meta.key()).join("status"), Patch::Merge, &patch).await;
    match &answer {
        Ok(_) => term.metrics.count(phase),
        Err(error) if error.is_conflict() || error.is_not_found() => {}
        Err(error) => tracing::warn!("cannot write the status of Move {}: {error}", record.meta.key()),
    }
    answer.is_ok()
}

async fn delete(term: &Term<'_>, record: &Move) {
    let Ok(client) = term.client.permit().await else { return };
    let answer = client.delete(&ApiPath::object(Kind::Move, &record.meta.key()), &json!({})).await;
    if let Some(error) = answer.err().filter(|error| !error.is_not_found()) {
        tracing::warn!("cannot delete the Move {}: {error}", record.meta.key());
    }
}
