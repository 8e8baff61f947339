//! Holds the room for each of the rebalancer's Moves, and says in its status whether it could.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_client::{ApiPath, Patch};
use plimsoll_model::{Kind, Move, MovePhase, MoveStatus, Object, Str};
use serde_json::json;
use tokio::sync::Notify;

use super::engine::Engine;
use crate::leader_client::LeaderClient;
use crate::store::Store;
use crate::task::unix_time;

/// While room is held, it is checked this often whether its time is up.
const PERIOD: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct HeldRooms {
    move_changed: Notify,
}

/// Holds room for the moves that are under way, and for no other. Returns them, each with its `resourceVersion`.
pub(super) fn hold_rooms(store: &Store, engine: &Engine) -> Vec<(Arc<Move>, Str)> {
    let now = unix_time().as_secs() as i64;
    let mut moves = store.moves();
    moves.retain(|(record, _)| {
        record.spec.holds_room && !record.status.phase.has_ended() && now < record.spec.expires_at.0
    });
    let records: Vec<Arc<Move>> = moves.iter().map(|(record, _)| record.clone()).collect();
    engine.with_dispatcher(|dispatcher| dispatcher.hold_room_for(&records));
    engine.wake();
    moves
}

impl HeldRooms {
    pub(super) fn handle_change(&self, object: &Object) {
        if let Object::Move(_) = object {
            self.move_changed.notify_one();
        }
    }

    /// Follows the Moves for one term as the leader.
    pub(super) async fn run(&self, store: &Store, engine: &Engine, client: &LeaderClient) -> Infallible {
        loop {
            let moves = hold_rooms(store, engine);
            for (record, version) in moves.iter().filter(|(record, _)| record.status.phase == MovePhase::Planned) {
                if let Some(has_room) = engine.with_dispatcher(|dispatcher| dispatcher.has_room_for(record)).flatten() {
                    answer(client, record, version, has_room).await;
                }
            }
            tokio::select! {
                () = self.move_changed.notified() => {}
                () = tokio::time::sleep(PERIOD), if !moves.is_empty() => {}
            }
        }
    }
}

async fn answer(client: &LeaderClient, record: &Move, resource_version: &str, has_room: bool) {
    let status = if has_room {
        MoveStatus { phase: MovePhase::Held, message: Str::default() }
    } else {
        MoveStatus {
            phase: MovePhase::Cancelled,
            message: "the destination no longer has room, so the pod stays".into(),
        }
    };
    let Ok(client) = client.permit().await else { return };
    let patch = json!({"metadata": {"resourceVersion": resource_version}, "status": status});
    let answer =
        client.patch(&ApiPath::object(Kind::Move, &record.meta.key()).join("status"), Patch::Merge, &patch).await;
    if let Some(error) = answer.err().filter(|error| !error.is_conflict() && !error.is_not_found()) {
        tracing::warn!("cannot write the status of Move {}: {error}", record.meta.key());
    }
}
