//! How a move goes on in a live cluster. Each step follows from what the cluster shows, so any leader can take it.

use std::sync::Arc;

use plimsoll_model::{Move, MovePhase, Pod, Str};

/// A plan that is older than this is not carried out.
const MAX_START_SECONDS: i64 = 60;

/// What to do next for a move that has not ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Nothing, until something changes.
    Wait,
    /// Evict the pod, if it still has the move's UID.
    Evict,
    /// Record that the pod has been evicted.
    NoteEviction,
    /// Record that the move is over.
    End(Ending),
}

/// How a move has ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The replacement of this name is ready on this node.
    Ready(Str, Str),
    /// The scheduler has not held the room.
    NotHeld,
    /// The pod has gone by itself, or another of its controller is not ready.
    PodChanged,
    /// The Eviction API has kept refusing.
    NotEvicted,
    /// The controller has been scaled down, and so needs no replacement.
    ScaledDown,
    /// The controller has made no replacement, though it lacks a pod.
    NoReplacement,
    /// The replacement of this name is not ready.
    NotReady(Str),
}

impl Ending {
    /// The phase that the move is left in.
    pub fn phase(&self) -> MovePhase {
        match self {
            Self::Ready(..) => MovePhase::Completed,
            Self::NotHeld | Self::PodChanged | Self::NotEvicted | Self::ScaledDown => MovePhase::Cancelled,
            Self::NoReplacement | Self::NotReady(_) => MovePhase::Failed,
        }
    }
}

/// Says what is due for a move. `pods` must include all those of its controller, which wants `n_wanted`.
pub fn next_step(record: &Move, pods: &[Arc<Pod>], n_wanted: usize, now: i64) -> Step {
    let kin =
        || pods.iter().filter(|pod| record.is_about_controller_of(pod) && !pod.is_finished() && !pod.meta.terminating);
    let is_still_there = kin().any(|pod| record.is_of(pod));
    let may_evict = record.status.phase == MovePhase::Held || !record.spec.holds_room;
    let is_late = now > record.spec.planned_at.0 + MAX_START_SECONDS;
    match record.status.phase {
        MovePhase::Completed | MovePhase::Cancelled | MovePhase::Failed => Step::Wait,
        // An earlier leader may have evicted the pod, and not have lived to say so.
        MovePhase::Planned | MovePhase::Held if !is_still_there && may_evict => Step::NoteEviction,
        MovePhase::Planned | MovePhase::Held => {
            let is_whole = kin().count() > 1 && kin().all(|pod| pod.status.is_ready());
            match (is_still_there && is_whole, may_evict, is_late) {
                (false, ..) => Step::End(Ending::PodChanged),
                (true, true, false) => Step::Evict,
                (true, true, true) => Step::End(Ending::NotEvicted),
                (true, false, false) => Step::Wait,
                (true, false, true) => Step::End(Ending::NotHeld),
            }
        }
        MovePhase::Evicted => {
            let is_planned = |pod: &Pod| pod.node_name.as_ref() == Some(&record.spec.to);
            let replacements = kin().filter(|pod| record.is_replaced_by(pod));
            match replacements.max_by_key(|pod| (pod.status.is_ready(), is_planned(pod))) {
                Some(pod) if pod.status.is_ready() => {
                    Step::End(Ending::Ready(pod.meta.name.clone(), pod.node_name.clone().unwrap_or_default()))
                }
                None if kin().filter(|pod| !record.is_of(pod)).count() >= n_wanted => Step::End(Ending::ScaledDown),
                _ if now < record.spec.expires_at.0 => Step::Wait,
                Some(pod) => Step::End(Ending::NotReady(pod.meta.name.clone())),
                None => Step::End(Ending::NoReplacement),
            }
        }
    }
}
