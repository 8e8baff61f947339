//! The objects that the process watches, kept once for all its parts.
//!
//! A `reflector` for each kind keeps a `table` in step with the API server, and tells each [`Subscriber`] what has
//! changed. The table of kinds says which part watches what.

mod per_kind;
mod reflector;
mod subscriber;
mod sync_state;
mod table;

use std::sync::{Arc, Mutex};

use plimsoll_model::{Key, Kind, Move, Node, Object, Pod, Str};
use tokio::sync::{Notify, watch};

use self::per_kind::PerKind;
pub(crate) use self::reflector::{reflect_all, without_type};
pub(crate) use self::subscriber::{Applied, Subscriber};
pub(crate) use self::sync_state::SyncState;
pub(crate) use self::table::Entry;
use self::table::Table;
use crate::task::lock;

/// Reading it copies handles on the objects out, so no caller holds its lock.
#[derive(Default)]
pub(crate) struct Store {
    tables: PerKind<Mutex<Table>>,
    sync_state: watch::Sender<SyncState>,
    /// Each asks a reflector to drop its watch and list again.
    relist_requests: PerKind<Notify>,
    /// Wakes the reflectors of the kinds that the cluster has lacked.
    kinds_may_have_come: Notify,
}

impl Store {
    pub(crate) fn len(&self, kind: Kind) -> usize {
        lock(&self.tables[kind]).len()
    }

    pub(crate) fn get(&self, kind: Kind, key: &Key) -> Option<Entry> {
        lock(&self.tables[kind]).get(key).cloned()
    }

    pub(crate) fn contains(&self, kind: Kind, key: &Key) -> bool {
        lock(&self.tables[kind]).get(key).is_some()
    }

    /// Returns an object's `resourceVersion`, which is empty if the object is not known.
    pub(crate) fn resource_version(&self, kind: Kind, key: &Key) -> Str {
        lock(&self.tables[kind]).get(key).map(|entry| entry.resource_version.clone()).unwrap_or_default()
    }

    /// Returns every object of a kind with what is known about it, in no order.
    pub(crate) fn entries(&self, kind: Kind) -> Vec<Entry> {
        lock(&self.tables[kind]).entries().cloned().collect()
    }

    /// Returns every object of a kind, in no order.
    pub(crate) fn objects(&self, kind: Kind) -> Vec<Object> {
        lock(&self.tables[kind]).entries().map(|entry| entry.object.clone()).collect()
    }

    pub(crate) fn nodes(&self) -> Vec<Arc<Node>> {
        let as_node = |object| if let Object::Node(node) = object { Some(node) } else { None };
        self.objects(Kind::Node).into_iter().filter_map(as_node).collect()
    }

    pub(crate) fn pods(&self) -> Vec<Arc<Pod>> {
        let as_pod = |object| if let Object::Pod(pod) = object { Some(pod) } else { None };
        self.objects(Kind::Pod).into_iter().filter_map(as_pod).collect()
    }

    /// Returns each Move with its `resourceVersion`, oldest first.
    pub(crate) fn moves(&self) -> Vec<(Arc<Move>, Str)> {
        let as_move = |entry: Entry| {
            if let Object::Move(record) = entry.object { Some((record, entry.resource_version)) } else { None }
        };
        let mut moves: Vec<_> = self.entries(Kind::Move).into_iter().filter_map(as_move).collect();
        moves.sort_by_key(|(record, _)| record.spec.planned_at.0);
        moves
    }

    /// Says whether a condition on the watches holds now.
    pub(crate) fn is(&self, condition: impl Fn(&SyncState) -> bool) -> bool {
        condition(&self.sync_state.borrow())
    }

    /// Waits until a condition on the watches holds.
    pub(crate) async fn wait_until(&self, condition: impl Fn(&SyncState) -> bool) {
        // This fails only without a sender, which `self` holds.
        _ = self.sync_state.subscribe().wait_for(condition).await;
    }

    /// Has a kind listed again, and waits until the store has all that the API server had at the time of the call.
    pub(crate) async fn relist(&self, kind: Kind) {
        let n_earlier = self.sync_state.borrow().n_lists(kind);
        self.relist_requests[kind].notify_one();
        self.wait_until(|sync| sync.n_lists(kind) > n_earlier && sync.is_current(kind)).await;
    }

    /// Asks at once for the kinds that the cluster has lacked, as after its upgrade.
    pub(crate) fn look_for_absent_kinds(&self) {
        self.kinds_may_have_come.notify_waiters();
    }

    /// Brings the [`SyncState`] of a kind up to date, and wakes those who wait if it has changed.
    pub(crate) fn publish_sync_state(&self, kind: Kind, is_current: bool) {
        let progress = lock(&self.tables[kind]).progress();
        self.sync_state.send_if_modified(|state| state.set(kind, progress, is_current));
    }
}
