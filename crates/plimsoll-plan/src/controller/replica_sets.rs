//! A workload's pods by revision, and the order in which the ReplicaSet controller deletes them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use plimsoll_model::Str;

use super::{Replica, ReplicaId};

#[derive(Default)]
pub(super) struct ReplicaSets {
    /// By revision, how many pods there are, and how many of them are available.
    counts: BTreeMap<u32, (usize, u32)>,
    /// Built for the first deletion.
    ranking: Option<Ranking>,
}

/// The least goes first: unbound, not ready, on a node with many of the workload's pods, ready lately, new.
type Rank = (bool, bool, Reverse<(usize, Option<i64>, ReplicaId)>);

#[derive(Default)]
struct Ranking {
    order: BTreeSet<(u32, Rank)>,
    /// Each pod's id, revision, and since when it is ready.
    on_node: HashMap<Str, Vec<(ReplicaId, u32, Option<i64>)>>,
}

impl Ranking {
    fn count(&mut self, id: ReplicaId, replica: &Replica, is_in: bool) {
        let Some(node) = &replica.node else {
            let entry = (replica.revision, (false, false, Reverse((0, None, id))));
            _ = if is_in { self.order.insert(entry) } else { self.order.remove(&entry) };
            return;
        };
        let crowd = self.on_node.entry(node.clone()).or_default();
        let entry = |len: usize, (id, revision, since): (ReplicaId, u32, Option<i64>)| {
            (revision, (true, since.is_some(), Reverse((len, since, id))))
        };
        crowd.iter().for_each(|pod| _ = self.order.remove(&entry(crowd.len(), *pod)));
        if is_in {
            crowd.push((id, replica.revision, replica.ready_since))
        } else {
            crowd.retain(|pod| pod.0 != id)
        }
        self.order.extend(crowd.iter().map(|pod| entry(crowd.len(), *pod)));
    }
}

impl ReplicaSets {
    pub(super) fn update(&mut self, id: ReplicaId, old: Option<&Replica>, new: Option<&Replica>) {
        for (replica, delta) in [(old, -1), (new, 1)] {
            let Some(replica) = replica else { continue };
            let (len, n_available) = self.counts.entry(replica.revision).or_default();
            *len = len.wrapping_add_signed(delta as isize);
            *n_available = n_available.wrapping_add_signed(delta * i32::from(replica.is_available));
            if *len == 0 {
                self.counts.remove(&replica.revision);
            }
            self.ranking.iter_mut().for_each(|ranking| ranking.count(id, replica, delta > 0));
        }
    }

    pub(super) fn len(&self, revision: u32) -> usize {
        self.counts.get(&revision).map_or(0, |counts| counts.0)
    }

    pub(super) fn n_available(&self, revision: u32) -> u32 {
        self.counts.get(&revision).map_or(0, |counts| counts.1)
    }

    pub(super) fn victims(
        &mut self,
        revision: u32,
        count: usize,
        all: &BTreeMap<ReplicaId, Replica>,
    ) -> Vec<ReplicaId> {
        if count == 0 {
            return Vec::new();
        } else if count >= self.len(revision) && self.ranking.is_none() {
            return all.iter().filter(|(_, it)| it.revision == revision).map(|(id, _)| *id).collect();
        }
        let ranking = self.ranking.get_or_insert_with(|| {
            let mut ranking = Ranking::default();
            all.iter().for_each(|(id, replica)| ranking.count(*id, replica, true));
            ranking
        });
        let first = (revision, (false, false, Reverse((usize::MAX, None, 0))));
        let own = ranking.order.range(first..).take_while(|(number, _)| *number == revision);
        own.take(count).map(|(_, (.., Reverse((.., id))))| *id).collect()
    }
}
