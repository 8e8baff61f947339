//! The order in which pods are tried, and when one that did not fit is worth trying again.
//!
//! Upstream: `pkg/scheduler/backend/queue/scheduling_queue.go`.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use foldhash::HashMap;
use plimsoll_model::{Meta, Selector, Shared};
use slab::Slab;

use crate::failure::{Failure, Preemption};
use crate::framework::Change;
use crate::id::id_type;
use crate::plugins::Reason;
use crate::state::{IndexKey, SelectorIndex, keys_of_pod};

/// Pods, known by tickets `T` of the driver's choosing: the highest priority comes first, and then the least ticket.
///
/// A pod that is woken waits until no other is left, as kube-scheduler's pods do in their backoff. A pod that many
/// placements wake is therefore tried once for all of them.
pub struct Queue<T> {
    /// The pods that came in the order in which they are to be tried, as most do. They need no sorting.
    in_order: VecDeque<Entry<T>>,
    /// The other pods that are ready to be tried.
    active: BinaryHeap<Entry<T>>,
    woken: Vec<Entry<T>>,
    /// The pods that did not fit. Those that wait for the same things share a group.
    parked: Slab<ParkedGroup<T>>,
    group_ids: HashMap<QueueingHints, GroupId>,
    /// The groups, by the selectors of the pods that they await.
    group_index: SelectorIndex<GroupId>,
    len: usize,
}

/// The greatest entry is tried first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Entry<T> {
    priority: i32,
    ticket: Reverse<T>,
}

id_type!(GroupId);

struct ParkedGroup<T> {
    hints: QueueingHints,
    index_keys: Vec<IndexKey>,
    pods: Vec<Entry<T>>,
}

/// What could answer a failure, besides a change to the nodes.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct QueueingHints {
    /// The placement of a pod that one of these selects.
    awaited_pods: Shared<Vec<Selector>>,
    /// A bit for each kind of [`Change`].
    changes: u8,
    /// What a node must have for the pods, if [`Change::Room`] is the only help that a pod's departure can be.
    room: Option<RoomNeeded>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct RoomNeeded {
    priority: i32,
    cpu_and_memory: [i64; 2],
}

impl QueueingHints {
    fn after(failure: &Failure, priority: i32) -> Self {
        match failure {
            Failure::Unfit { rejections, preemption, awaits, needs, .. } => {
                let mut hints = Self::new(awaits.clone(), rejections.reasons().chain(preemption.remaining_reasons()));
                // Such a pod may come to choose victims on another node than the one that a pod has left.
                if matches!(preemption, Preemption::AwaitingVictims | Preemption::Evict { .. }) {
                    hints.changes |= bit_of(Change::Pods);
                }
                // An extender need not say why it has passed no node.
                if rejections.counts.iter().map(|(_, n_nodes)| n_nodes).sum::<usize>() < rejections.n_nodes {
                    hints.changes |= bit_of(Change::Pods);
                }
                if hints.include(Change::Room) && !hints.include(Change::Pods) {
                    hints.room = Some(RoomNeeded { priority, cpu_and_memory: *needs });
                }
                hints
            }
            // The claim's name comes with an update of the pod, which wakes it.
            Failure::Held { reason: Reason::ResourceClaimAwaited(_), .. } => Self::default(),
            Failure::Held { reason, .. } | Failure::PluginError { reason, .. } | Failure::Refused { reason, .. } => {
                Self::new(Shared::default(), [reason].into_iter())
            }
            Failure::ClaimRefused(_) => Self { changes: bit_of(Change::Devices), ..Self::default() },
            Failure::NoNodes
            | Failure::UnknownScheduler(_)
            | Failure::Untouched { .. }
            | Failure::Gated(_)
            | Failure::Unmodelled(_)
            | Failure::NeedsExtender(_) => Self::default(),
        }
    }

    fn new<'a>(awaited_pods: Shared<Vec<Selector>>, reasons: impl Iterator<Item = &'a Reason>) -> Self {
        let changes = reasons.flat_map(Reason::queueing_hints).fold(0, |bits, change| bits | bit_of(*change));
        Self { awaited_pods, changes, room: None }
    }

    fn include(&self, change: Change) -> bool {
        self.changes & bit_of(change) != 0
    }
}

fn bit_of(change: Change) -> u8 {
    1 << change as u8
}

impl<T: Ord> Default for Queue<T> {
    fn default() -> Self {
        Self {
            in_order: VecDeque::new(),
            active: BinaryHeap::new(),
            woken: Vec::new(),
            parked: Slab::new(),
            group_ids: HashMap::default(),
            group_index: SelectorIndex::default(),
            len: 0,
        }
    }
}

impl<T: Ord> Queue<T> {
    /// Adds a pod that is ready to be tried.
    pub fn push(&mut self, ticket: T, priority: i32) {
        self.len += 1;
        let entry = Entry { priority, ticket: Reverse(ticket) };
        if self.in_order.back().is_none_or(|last| *last >= entry) {
            self.in_order.push_back(entry);
        } else {
            self.active.push(entry);
        }
    }

    /// Takes out the pod to try next. It is `None` when only parked pods are left.
    pub fn pop(&mut self) -> Option<T> {
        if self.has_tried_all() {
            self.active.extend(self.woken.drain(..));
        }
        let entry =
            if self.in_order.front() > self.active.peek() { self.in_order.pop_front()? } else { self.active.pop()? };
        self.len -= 1;
        Some(entry.ticket.0)
    }

    /// Sets a pod aside until something happens that could answer its failure.
    pub fn park(&mut self, ticket: T, priority: i32, failure: &Failure) {
        let group = *self.group_ids.entry(QueueingHints::after(failure, priority)).or_insert_with_key(|hints| {
            let id = GroupId::new(self.parked.vacant_key());
            let mut index_keys = Vec::new();
            for selector in hints.awaited_pods.iter() {
                index_keys.extend(self.group_index.insert_selector(id, None, selector));
            }
            self.parked.insert(ParkedGroup { hints: hints.clone(), index_keys, pods: Vec::new() });
            id
        });
        self.len += 1;
        self.parked[group.index()].pods.push(Entry { priority, ticket: Reverse(ticket) });
    }

    /// Wakes the parked pods whose affinity or spread the placement of this pod could satisfy.
    pub fn handle_placement(&mut self, pod: &Meta) {
        for id in self.group_index.find(keys_of_pod(&pod.namespace, &pod.labels)) {
            if self.parked[id.index()].hints.awaited_pods.iter().any(|selector| selector.matches(&pod.labels)) {
                self.wake_group(id);
            }
        }
    }

    /// Wakes the parked pods that a change of this kind could help.
    pub fn handle_change(&mut self, change: Change) {
        match change {
            Change::Nodes => self.wake_all(),
            Change::Pods => self.wake_groups(|group| group.hints.include(Change::Pods) || group.hints.room.is_some()),
            Change::Room | Change::Storage | Change::Devices => self.wake_groups(|group| group.hints.include(change)),
        }
    }

    /// Wakes the parked pods that the departure of some pods could help. `most_room` is given a priority, and says how
    /// much CPU and memory such a pod could get at most on a node that one of them has left.
    pub fn handle_departures(&mut self, mut most_room: impl FnMut(i32) -> [i64; 2]) {
        let mut by_priority = HashMap::default();
        self.wake_groups(|group| match group.hints.room {
            Some(RoomNeeded { priority, cpu_and_memory: [cpu, memory] }) => {
                let [free_cpu, free_memory] = *by_priority.entry(priority).or_insert_with(|| most_room(priority));
                cpu <= free_cpu && memory <= free_memory
            }
            None => group.hints.include(Change::Pods),
        });
    }

    /// Whether every pod that is left has been tried already, and is parked or has been woken.
    pub fn has_tried_all(&self) -> bool {
        self.active.is_empty() && self.in_order.is_empty()
    }

    /// Wakes every parked pod, after a change that could help any of them.
    pub fn wake_all(&mut self) {
        self.woken.extend(self.parked.drain().flat_map(|group| group.pods));
        self.group_ids = HashMap::default();
        self.group_index = SelectorIndex::default();
    }

    fn wake_groups(&mut self, mut is_chosen: impl FnMut(&ParkedGroup<T>) -> bool) {
        let chosen = self.parked.iter().filter(|(_, group)| is_chosen(group));
        let chosen: Vec<_> = chosen.map(|(position, _)| GroupId::new(position)).collect();
        for id in chosen {
            self.wake_group(id);
        }
    }

    fn wake_group(&mut self, id: GroupId) {
        let group = self.parked.remove(id.index());
        self.group_index.remove(id, group.index_keys);
        self.group_ids.remove(&group.hints);
        self.woken.extend(group.pods);
    }

    /// Takes out the pods that have been woken, for a driver that has them wait by the clock.
    pub(crate) fn take_woken(&mut self) -> Vec<T> {
        self.len -= self.woken.len();
        self.woken.drain(..).map(|entry| entry.ticket.0).collect()
    }

    /// How many pods the queue holds, parked ones included.
    #[allow(clippy::len_without_is_empty, reason = "parked pods count, so only `pop` can say that none is left")]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Drops every ticket that is not wanted.
    pub(crate) fn retain(&mut self, is_wanted: impl Fn(&T) -> bool) {
        let is_wanted = |entry: &Entry<T>| is_wanted(&entry.ticket.0);
        self.active.retain(is_wanted);
        self.woken.retain(is_wanted);
        for (_, group) in &mut self.parked {
            group.pods.retain(is_wanted);
        }
        // Waking an empty group removes it.
        self.wake_groups(|group| group.pods.is_empty());
        let n_parked: usize = self.parked.iter().map(|(_, group)| group.pods.len()).sum();
        self.len = self.active.len() + self.woken.len() + n_parked;
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_model::Requirement;

    use super::*;
    use crate::{Plugin, Rejections};

    #[test]
    fn a_parked_pod_wakes_for_the_pod_it_awaits_and_then_goes_last() {
        let awaits = vec![Selector(vec![Requirement::equals("app", "db")])].into();
        let failure = Failure::Unfit {
            rejections: Rejections::default(),
            preemption: Preemption::Disabled,
            awaits,
            needs: [0; 2],
            claims_to_release: Vec::new(),
        };
        let labelled = |app| Meta { labels: [("app", app)].into_iter().collect(), ..Meta::named("default", "p") };
        let mut queue = Queue::default();
        queue.park(0, 100, &failure);
        queue.handle_placement(&labelled("web"));
        assert_eq!(queue.pop(), None);
        queue.push(3, 0);
        queue.push(2, 0);
        queue.push(4, 5);
        queue.handle_placement(&labelled("db"));
        assert_eq!(std::iter::from_fn(|| queue.pop()).collect::<Vec<_>>(), [4, 2, 3, 0]);
    }

    #[test]
    fn a_pod_that_lacks_only_room_wakes_when_a_departure_leaves_enough() {
        let rejections = Rejections { n_nodes: 1, counts: vec![(Reason::Insufficient("cpu".into()), 1)] };
        let awaits = Shared::default();
        let failure = Failure::Unfit {
            rejections,
            preemption: Preemption::Disabled,
            awaits,
            needs: [500, 100],
            claims_to_release: Vec::new(),
        };
        let mut queue = Queue::default();
        queue.park(0, 0, &failure);
        queue.park(1, 10, &failure);
        queue.handle_departures(|_| [499, 100]);
        assert_eq!(queue.pop(), None);
        queue.handle_departures(|priority| [490 + i64::from(priority), 100]);
        assert_eq!([queue.pop(), queue.pop()], [Some(1), None]);
        queue.handle_change(Change::Pods);
        assert_eq!(queue.pop(), Some(0));
    }

    #[test]
    fn a_parked_pod_wakes_only_for_a_change_that_its_reason_names() {
        let failure = Failure::Refused {
            n_nodes: 1,
            plugin: Plugin::VolumeRestrictions,
            reason: Reason::ClaimNotFound("data".into()),
            preemption: Preemption::Disabled,
        };
        let mut queue = Queue::default();
        queue.park(0, 0, &failure);
        queue.handle_change(Change::Pods);
        assert_eq!(queue.pop(), None);
        queue.handle_change(Change::Storage);
        assert_eq!(queue.pop(), Some(0));
    }
}
