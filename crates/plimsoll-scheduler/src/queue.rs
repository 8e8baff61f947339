//! The order in which pods are tried, and when one that did not fit is worth trying again.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::HashMap;
use plimsoll_model::{Meta, Selector, Shared};
use slab::Slab;

use crate::Failure;
use crate::state::selector_index::{Anchor, AnchorIndex, anchors_of_pod};

type Entry<T> = (i32, Reverse<T>);

/// Pods, known by tickets of the driver's choosing: highest priority first, then the least ticket.
///
/// A pod that is woken waits until no other is left, as kube-scheduler's pods do in their backoff. A pod that many
/// placements wake is therefore tried once for all of them.
pub struct Queue<T> {
    active: BinaryHeap<Entry<T>>,
    woken: Vec<Entry<T>>,
    /// Pods that wait for the same thing share a group.
    parked: Slab<Parked<T>>,
    groups: HashMap<Shared<Vec<Selector>>, usize>,
    index: AnchorIndex,
}

struct Parked<T> {
    awaits: Shared<Vec<Selector>>,
    anchors: Vec<Anchor>,
    pods: Vec<Entry<T>>,
}

impl<T: Ord> Default for Queue<T> {
    fn default() -> Self {
        let (parked, groups, index) = Default::default();
        Self { active: BinaryHeap::new(), woken: Vec::new(), parked, groups, index }
    }
}

impl<T: Ord> Queue<T> {
    pub fn push(&mut self, ticket: T, priority: i32) {
        self.active.push((priority, Reverse(ticket)));
    }

    pub fn pop(&mut self) -> Option<T> {
        if self.active.is_empty() {
            self.active.extend(self.woken.drain(..));
        }
        self.active.pop().map(|(_, Reverse(ticket))| ticket)
    }

    /// Sets a pod aside until something happens that could answer its failure.
    pub fn park(&mut self, ticket: T, priority: i32, failure: &Failure) {
        let awaits = if let Failure::Unfit { awaits, .. } = failure { awaits.clone() } else { Shared::default() };
        let group = *self.groups.entry(awaits).or_insert_with_key(|awaits| {
            let id = self.parked.vacant_key();
            let anchors = awaits.iter().flat_map(|selector| self.index.insert_selector(id, None, selector)).collect();
            self.parked.insert(Parked { awaits: awaits.clone(), anchors, pods: Vec::new() })
        });
        self.parked[group].pods.push((priority, Reverse(ticket)));
    }

    /// Wakes the pods whose affinity or spread this placement could satisfy.
    pub fn handle_placement(&mut self, pod: &Meta) {
        for id in self.index.find(anchors_of_pod(&pod.namespace, &pod.labels)) {
            if self.parked[id].awaits.iter().any(|selector| selector.matches(&pod.labels)) {
                let group = self.parked.remove(id);
                self.index.remove(id, group.anchors);
                self.groups.remove(&group.awaits);
                self.woken.extend(group.pods);
            }
        }
    }

    /// Wakes every parked pod, after a change that could help any of them.
    pub fn wake_all(&mut self) {
        self.woken.extend(self.parked.drain().flat_map(|group| group.pods));
        (self.groups, self.index) = Default::default();
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_model::Requirement;

    use super::*;
    use crate::{Preemption, Rejections};

    #[test]
    fn a_parked_pod_wakes_for_the_pod_it_awaits_and_then_goes_last() {
        let awaits = vec![Selector(vec![Requirement::equals("app", "db")])].into();
        let failure = Failure::Unfit { rejections: Rejections::default(), preemption: Preemption::Disabled, awaits };
        let labelled = |app| Meta { labels: [("app", app)].into_iter().collect(), ..Meta::named("default", "p") };
        let mut queue = Queue::default();
        queue.park(0, 100, &failure);
        queue.handle_placement(&labelled("web"));
        assert_eq!(queue.pop(), None);
        [(3, 0), (2, 0), (4, 5)].into_iter().for_each(|(ticket, priority)| queue.push(ticket, priority));
        queue.handle_placement(&labelled("db"));
        assert_eq!(std::iter::from_fn(|| queue.pop()).collect::<Vec<_>>(), [4, 2, 3, 0]);
    }
}
