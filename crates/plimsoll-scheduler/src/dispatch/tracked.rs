//! What the dispatcher remembers of each pod.

use std::ops::{Index, IndexMut};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use plimsoll_model::{Key, Pod, Str};
use slab::Slab;

use crate::cycle::Reservation;
use crate::id::id_type;
use crate::plugins::Plugin;
use crate::state::PodId;

id_type! {
    /// A pod's place among the [`TrackedPods`], for as long as the pod exists.
    pub(super) Slot
}

/// Every pod that exists and has not finished, whichever scheduler's it is.
#[derive(Default)]
pub(super) struct TrackedPods {
    slots: HashMap<Key, Slot>,
    pods: Slab<TrackedPod>,
}

pub(super) struct TrackedPod {
    /// The pod as the watch last showed it.
    pub(super) pod: Arc<Pod>,
    /// The room that the pod holds, whether it is bound or only assumed to be.
    pub(super) placed: Option<PodId>,
    /// Whether the pod has been chosen for preemption, though the cluster may not show that yet.
    pub(super) is_victim: bool,
    /// What is kept until the pod is seen on a node.
    pub(super) unbound: Option<Box<Unbound>>,
}

/// A pod's way to its node. Upstream: `QueuedPodInfo` in `pkg/scheduler/framework/types.go`.
pub(super) struct Unbound {
    pub(super) stage: Stage,
    /// The pod's place in the queue among pods of its priority. Each change of stage gives it a new one.
    pub(super) turn: u64,
    /// When the pod leaves its stage, if nothing else happens.
    pub(super) timer: Option<Duration>,
    pub(super) backoff_ends: Duration,
    /// When the pod could first be scheduled.
    pub(super) arrived: Duration,
    pub(super) n_attempts: u32,
    pub(super) nomination: Option<NominatedNode>,
    /// What has been set aside for the pod, while it is at PreBind.
    pub(super) reservation: Option<Reservation>,
    /// What the pod's status is believed to say.
    pub(super) reported: ReportedStatus,
    /// Whether a report is being written. A bind must not overtake it.
    pub(super) is_reporting: bool,
    /// What could not be understood in the pod.
    pub(super) problem: Option<String>,
}

/// Where an unbound pod is on its way to a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    /// The pod is another scheduler's, or is being deleted.
    Ignored,
    /// A scheduling gate keeps the pod out of the queue.
    Gated,
    Queued,
    /// The pod is queued ahead of the end of its backoff.
    QueuedEarly,
    /// The pod did not fit, and waits for a change that could help it.
    Parked,
    /// Such a change has come before the end of the pod's backoff.
    Woken,
    /// The pod waits out an error, which no change to the cluster cures.
    BackingOff,
    /// The pod's turn came while a report on it was being written.
    AwaitingReport,
    /// One of the pod's extenders is being asked about another pod.
    AwaitingExtender,
    /// The pod's extenders are being asked about it.
    Consulting,
    /// The driver is making the pod's PreBind writes.
    WritingPreBind,
    /// Those writes are made, and the pod waits for controllers to act on them.
    AwaitingPreBind,
    /// This Bind plugin's write has been handed to the driver, and the watch does not show it yet.
    Binding(Plugin),
}

impl Stage {
    pub(super) fn is_at_pre_bind(self) -> bool {
        matches!(self, Self::WritingPreBind | Self::AwaitingPreBind)
    }

    /// Whether the pod is assumed to be on a node.
    pub(super) fn holds_room(self) -> bool {
        self.is_at_pre_bind() || matches!(self, Self::Binding(_))
    }
}

/// The room that is kept for a pod which has preempted.
pub(super) struct NominatedNode {
    pub(super) name: Str,
    pub(super) id: PodId,
}

/// The parts of a pod's status that a report writes. The default stands for a status that is blank or in doubt.
#[derive(Default, PartialEq, Eq)]
pub(super) struct ReportedStatus {
    pub(super) message: Option<Str>,
    pub(super) nominated_node: Option<Str>,
}

impl ReportedStatus {
    pub(super) fn of(pod: &Pod) -> Self {
        Self {
            message: pod.status.unschedulable_message.clone(),
            nominated_node: pod.status.nominated_node_name.clone(),
        }
    }
}

impl Unbound {
    pub(super) fn new(now: Duration) -> Self {
        Self {
            stage: Stage::Ignored,
            turn: 0,
            timer: None,
            backoff_ends: now,
            arrived: now,
            n_attempts: 0,
            nomination: None,
            reservation: None,
            reported: ReportedStatus::default(),
            is_reporting: false,
            problem: None,
        }
    }

    pub(super) fn nominated_node(&self) -> Option<Str> {
        self.nomination.as_ref().map(|node| node.name.clone())
    }
}

impl TrackedPods {
    /// Starts to track a pod. None with its name may be tracked.
    pub(super) fn insert(&mut self, pod: Arc<Pod>) -> Slot {
        let key = pod.meta.key();
        let slot = Slot::new(self.pods.insert(TrackedPod { pod, placed: None, is_victim: false, unbound: None }));
        self.slots.insert(key, slot);
        slot
    }

    pub(super) fn remove(&mut self, slot: Slot) {
        let tracked = self.pods.remove(slot.index());
        self.slots.remove(&tracked.pod.meta.key());
    }

    /// The slot of whichever pod has this namespace and name.
    pub(super) fn named(&self, key: &Key) -> Option<Slot> {
        self.slots.get(key).copied()
    }

    /// The slot of this very pod, and not of a later one with its name.
    pub(super) fn slot_of(&self, pod: &Pod) -> Option<Slot> {
        self.named(&pod.meta.key()).filter(|slot| self[*slot].pod.meta.uid == pod.meta.uid)
    }

    /// It is `None` if the pod has been seen on a node, or the slot is empty.
    pub(super) fn unbound(&self, slot: Slot) -> Option<&Unbound> {
        self.pods.get(slot.index())?.unbound.as_deref()
    }

    pub(super) fn unbound_mut(&mut self, slot: Slot) -> Option<&mut Unbound> {
        self.pods.get_mut(slot.index())?.unbound.as_deref_mut()
    }

    pub(super) fn stage(&self, slot: Slot) -> Option<Stage> {
        self.unbound(slot).map(|unbound| unbound.stage)
    }

    /// Every pod, in no order.
    pub(super) fn iter(&self) -> impl Iterator<Item = (Slot, &TrackedPod)> {
        self.slots.values().map(|slot| (*slot, &self[*slot]))
    }

    /// The stage of every unbound pod.
    pub(super) fn stages(&self) -> impl Iterator<Item = Stage> {
        self.pods.iter().filter_map(|(_, tracked)| Some(tracked.unbound.as_ref()?.stage))
    }

    #[cfg(test)]
    pub(super) fn size(&self) -> usize {
        self.slots.len() + self.pods.len()
    }
}

impl Index<Slot> for TrackedPods {
    type Output = TrackedPod;

    fn index(&self, slot: Slot) -> &TrackedPod {
        &self.pods[slot.index()]
    }
}

impl IndexMut<Slot> for TrackedPods {
    fn index_mut(&mut self, slot: Slot) -> &mut TrackedPod {
        &mut self.pods[slot.index()]
    }
}
