//! A packing in the making, kept in step with the scheduler, with changes that can be taken back.

use plimsoll_model::Object;
use plimsoll_scheduler::{NodeId, PodId, Scheduler};

use super::Tie;
use super::problem::{Amounts, Problem};

/// What a call to the scheduler costs, where a look at one node's numbers is one step.
const CALL_STEPS: usize = 60;

#[derive(Clone)]
pub(super) struct Layout {
    pub(super) is_open: Vec<bool>,
    pub(super) places: Vec<Option<usize>>,
}

impl Layout {
    pub(super) fn n_open(&self) -> usize {
        self.is_open.iter().filter(|it| **it).count()
    }
}

pub(super) enum Change {
    /// With the place that the item had.
    Moved(usize, Option<usize>),
    Toggled(usize),
}

pub(super) struct Board<'a> {
    pub(super) problem: &'a Problem,
    scheduler: &'a mut Scheduler,
    pub(super) layout: Layout,
    pub(super) on: Vec<Vec<usize>>,
    pub(super) free: Vec<Amounts>,
    /// Of the open nodes.
    ids: Vec<Option<NodeId>>,
    by_id: Vec<usize>,
    pod_ids: Vec<Option<PodId>>,
    /// What each closed node had of its own.
    residents: Vec<Vec<usize>>,
    /// The pods that break a rule where the settled input has them.
    is_excused: Vec<bool>,
    /// Whether those that could move must keep their rules all the same.
    pub(super) is_strict: bool,
    pub(super) journal: Vec<Change>,
    pub(super) n_steps: usize,
}

impl<'a> Board<'a> {
    /// The settled placement. The scheduler has every node, and none of the items.
    pub(super) fn new(problem: &'a Problem, scheduler: &'a mut Scheduler) -> Self {
        let (n_nodes, n_items) = (problem.nodes.len(), problem.items.len());
        let mut board = Self {
            problem,
            scheduler,
            layout: Layout { is_open: vec![true; n_nodes], places: vec![None; n_items] },
            on: vec![Vec::new(); n_nodes],
            free: problem.allocatable.clone(),
            ids: vec![None; n_nodes],
            by_id: Vec::new(),
            pod_ids: vec![None; n_items],
            residents: vec![Vec::new(); n_nodes],
            is_excused: vec![false; n_items],
            is_strict: false,
            journal: Vec::new(),
            n_steps: 0,
        };
        (0..n_nodes).for_each(|node| board.find_id(node));
        (0..n_items).for_each(|item| board.shift(item, problem.items[item].home));
        board.is_excused = (0..n_items).map(|item| !board.holds(item)).collect();
        board.n_steps = 0;
        board
    }

    fn find_id(&mut self, node: usize) {
        self.ids[node] = self.scheduler.node_id(&self.problem.nodes[node].meta.name);
        if let Some(id) = self.ids[node] {
            self.by_id.resize(self.by_id.len().max(id.index() + 1), 0);
            self.by_id[id.index()] = node;
        }
    }

    fn shift(&mut self, item: usize, to: Option<usize>) {
        self.n_steps += CALL_STEPS;
        let needs = &self.problem.kind(item).needs;
        if let Some((node, id)) = self.layout.places[item].zip(self.pod_ids[item].take()) {
            self.scheduler.remove_pod(id);
            self.on[node].retain(|other| *other != item);
            self.free[node].iter_mut().zip(needs).for_each(|(free, need)| *free = free.wrapping_add(*need));
        }
        if let Some((node, id)) = to.and_then(|node| Some((node, self.ids[node]?))) {
            self.pod_ids[item] = Some(self.scheduler.assume(self.problem.items[item].pod.clone(), id));
            self.on[node].push(item);
            self.free[node].iter_mut().zip(needs).for_each(|(free, need)| *free = free.wrapping_sub(*need));
        }
        self.layout.places[item] = to;
    }

    fn toggle(&mut self, node: usize) {
        self.n_steps += 4 * CALL_STEPS + self.problem.kinds.len().min(5_000);
        let object = Object::Node(self.problem.nodes[node].clone());
        self.layout.is_open[node] ^= true;
        if self.layout.is_open[node] {
            self.scheduler.apply(&object)
        } else {
            self.scheduler.delete(&object)
        }
        self.find_id(node);
    }

    /// Without asking the scheduler.
    pub(super) fn put(&mut self, item: usize, to: Option<usize>) {
        self.journal.push(Change::Moved(item, self.layout.places[item]));
        self.shift(item, to);
    }

    pub(super) fn open(&mut self, node: usize) {
        self.journal.push(Change::Toggled(node));
        self.toggle(node);
        self.residents[node].clone().into_iter().for_each(|item| self.put(item, Some(node)));
    }

    /// Returns the pods that need another node.
    pub(super) fn close(&mut self, node: usize) -> Vec<usize> {
        let all = self.on[node].clone();
        all.iter().for_each(|item| self.put(*item, None));
        self.journal.push(Change::Toggled(node));
        self.toggle(node);
        let homeless;
        (homeless, self.residents[node]) = all.into_iter().partition(|item| self.problem.is_movable(*item));
        homeless
    }

    /// Back to when the journal had this length.
    pub(super) fn undo(&mut self, mark: usize) {
        for change in self.journal.split_off(mark).into_iter().rev() {
            match change {
                Change::Moved(item, from) => self.shift(item, from),
                Change::Toggled(node) => self.toggle(node),
            }
        }
    }

    pub(super) fn restore(&mut self, layout: &Layout) {
        let moved = Vec::from_iter((0..layout.places.len()).filter(|it| layout.places[*it] != self.layout.places[*it]));
        for node in 0..layout.is_open.len() {
            match (self.layout.is_open[node], layout.is_open[node]) {
                (true, false) => _ = self.close(node),
                (false, true) => self.open(node),
                _ => {}
            }
        }
        moved.into_iter().for_each(|item| self.shift(item, layout.places[item]));
        self.journal.clear();
    }

    /// For a pod that is on no node.
    pub(super) fn accepts(&mut self, item: usize, node: usize) -> bool {
        self.n_steps += CALL_STEPS;
        let item = &self.problem.items[item];
        self.ids[node].is_some_and(|id| self.scheduler.accepts(&item.pod, id, item.home == Some(node)))
    }

    /// Puts a pod on the node if the scheduler accepts it there.
    pub(super) fn offer(&mut self, item: usize, node: usize) -> bool {
        let is_accepted = self.accepts(item, node);
        if is_accepted {
            self.put(item, Some(node));
        }
        is_accepted
    }

    /// The open nodes where room is all that the pod could lack, and the one that it came from.
    pub(super) fn hosts(&mut self, item: usize) -> Vec<usize> {
        let (pool, item) = (self.problem.pool(item), &self.problem.items[item]);
        self.n_steps += CALL_STEPS;
        if item.tie.is_some() {
            return pool.iter().copied().filter(|node| self.layout.is_open[*node]).collect();
        }
        let hosts = self.scheduler.hosts_given_room(&item.pod);
        let mut nodes = Vec::with_capacity(pool.len());
        hosts.iter().for_each(|id| nodes.push(self.by_id[id.index()]));
        nodes.extend(item.home.filter(|home| self.ids[*home].is_some_and(|id| !hosts.contains(id))));
        self.n_steps += nodes.len();
        nodes
    }

    /// Whether the pod would be accepted where it is, were it the last to come.
    fn holds(&mut self, item: usize) -> bool {
        let Some(node) = self.layout.places[item] else { return true };
        let may_break =
            self.problem.items[item].home == Some(node) && !(self.is_strict && self.problem.is_movable(item));
        if may_break && self.is_excused[item] {
            return true;
        }
        self.shift(item, None);
        let holds = self.accepts(item, node);
        self.shift(item, Some(node));
        holds
    }

    pub(super) fn holds_as_a_whole(&mut self) -> bool {
        (0..self.problem.items.len()).all(|item| self.holds(item))
    }

    /// A pod of this kind whose spread or affinity no longer holds.
    pub(super) fn broken(&mut self, kind: usize) -> Option<usize> {
        let kind = &self.problem.kinds[kind];
        self.n_steps += CALL_STEPS;
        if !kind.needs_peer && self.scheduler.skews(&self.problem.items[kind.items[0]].pod).is_empty() {
            return None;
        }
        kind.items.iter().copied().find(|item| !self.holds(*item))
    }

    pub(super) fn is_in_use(&self, node: usize) -> bool {
        self.on[node].iter().any(|item| self.problem.items[*item].tie != Some(Tie::Resident))
    }

    pub(super) fn must_stay(&self, node: usize) -> bool {
        self.on[node].iter().any(|item| matches!(self.problem.items[*item].tie, Some(Tie::Pinned | Tie::Unjudged)))
    }

    pub(super) fn movable_on(&self, node: usize) -> Vec<usize> {
        self.on[node].iter().copied().filter(|item| self.problem.is_movable(*item)).collect()
    }

    /// What an open node has for the pods that can move.
    pub(super) fn room(&self, node: usize) -> Amounts {
        let mut room = self.problem.allocatable[node].clone();
        for item in self.on[node].iter().filter(|item| !self.problem.is_movable(**item)) {
            let needs = &self.problem.kind(*item).needs;
            room.iter_mut().zip(needs).for_each(|(room, need)| *room = room.saturating_sub(*need).max(0));
        }
        room
    }
}
