//! Finds places for pods that have none, pushing others out where need be. A pod grows dearer to push out each time
//! that it finds no room, so the awkward ones end up seated and the easy ones do the moving.

use std::collections::{BTreeSet, VecDeque};

use fastrand::Rng;

use super::board::{Board, Change};
use super::problem::{Amounts, fits};

/// How many nodes are looked at for pods to push out.
const N_SAMPLED: usize = 48;
/// How many nodes the scheduler is asked about, of those that the numbers favour.
const N_OFFERS: usize = 24;

/// Which of the nodes with room a pod goes to.
#[derive(Clone, Copy)]
pub(super) enum Fit {
    Tightest,
    Roomiest,
    /// The one whose free resources are in the same proportions as the pod's needs.
    Aligned,
}

pub(super) struct Packer<'a, 'b> {
    pub(super) board: &'b mut Board<'a>,
    /// What each node has for the pods that can move.
    pub(super) rooms: Vec<Amounts>,
    /// What a unit of each resource is worth: more for the scarce ones.
    pub(super) prices: Vec<f64>,
    pub(super) fit: Fit,
    pub(super) rng: Rng,
    n_misses: Vec<u32>,
}

impl<'a, 'b> Packer<'a, 'b> {
    /// For a board with every node open.
    pub(super) fn new(board: &'b mut Board<'a>) -> Self {
        let problem = board.problem;
        let rooms = Vec::from_iter((0..problem.nodes.len()).map(|node| board.room(node)));
        let movable = Vec::from_iter((0..problem.items.len()).filter(|item| problem.is_movable(*item)));
        let largest = |i: usize| rooms.iter().map(|room| room[i]).max().unwrap_or(0).max(1) as f64;
        let prices = problem.demand(&movable).iter().enumerate().map(|(i, all)| all / largest(i).powi(2)).collect();
        let n_misses = vec![0; problem.items.len()];
        Self { board, rooms, prices, fit: Fit::Aligned, rng: Rng::with_seed(1), n_misses }
    }

    pub(super) fn worth(&self, amounts: &[i64]) -> f64 {
        amounts.iter().zip(&self.prices).map(|(amount, price)| *amount as f64 * price).sum()
    }

    pub(super) fn size(&self, item: usize) -> f64 {
        self.worth(&self.board.problem.kind(item).needs)
    }

    fn weight(&self, item: usize) -> f64 {
        (self.size(item) + f64::EPSILON) * f64::from(1 + self.n_misses[item])
    }

    /// Seats every one of `homeless`, and whoever loses a seat or a rule on the way, with at most `patience` pushes.
    /// The journal tells whose rules to look at. On failure the board is left half done.
    pub(super) fn repair(&mut self, homeless: Vec<usize>, mut patience: usize, may_open: bool) -> bool {
        let (mut queue, mut n_seen, mut suspects) = (VecDeque::from(homeless), 0, BTreeSet::new());
        let mut has_waited = foldhash::HashSet::default();
        loop {
            while let Some(item) = queue.pop_front() {
                if self.seat(item) {
                    continue;
                }
                // Its peer may be yet to come.
                if self.board.problem.kind(item).is_fragile() && has_waited.insert(item) {
                    queue.push_back(item);
                } else if !(may_open && self.open_for(item)) {
                    let Some(left) = patience.checked_sub(1) else { return false };
                    patience = left;
                    self.n_misses[item] += 1;
                    match self.push_in(item).or_else(|| self.clear_for(item)) {
                        Some(pushed) => pushed.into_iter().for_each(|it| queue.push_front(it)),
                        None => queue.push_back(item),
                    }
                }
            }
            self.suspect(n_seen, &mut suspects);
            n_seen = self.board.journal.len();
            for kind in std::mem::take(&mut suspects) {
                while let Some(item) = self.board.broken(kind) {
                    let Some(left) = patience.checked_sub(1).filter(|_| self.board.problem.is_movable(item)) else {
                        return false;
                    };
                    patience = left;
                    self.board.put(item, None);
                    queue.push_back(item);
                }
            }
            if queue.is_empty() {
                self.n_misses.fill(0);
                return true;
            }
        }
    }

    /// Adds the kinds whose rules the changes since `mark` may have broken.
    fn suspect(&self, mark: usize, suspects: &mut BTreeSet<usize>) {
        let (problem, mut touched) = (self.board.problem, BTreeSet::new());
        for change in &self.board.journal[mark..] {
            match change {
                // It may be a new domain, with nothing in it.
                Change::Toggled(node) if self.board.layout.is_open[*node] => {
                    return suspects.extend((0..problem.kinds.len()).filter(|it| problem.kinds[*it].is_fragile()));
                }
                Change::Toggled(_) => {}
                Change::Moved(item, _) => _ = touched.insert(problem.items[*item].kind),
            }
        }
        suspects.extend(&problem.wary);
        for kind in touched {
            let pod = &problem.items[problem.kinds[kind].items[0]].pod;
            suspects.extend(problem.watchers.selecting(&pod.meta).map(|(_, watcher)| *watcher));
            suspects.extend(problem.kinds[kind].is_fragile().then_some(kind));
        }
    }

    /// On an open node that has room.
    pub(super) fn seat(&mut self, item: usize) -> bool {
        let kind = self.board.problem.kind(item);
        // Peers must fit beside it.
        let fit = if kind.needs_peer { Fit::Roomiest } else { self.fit };
        let mut hosts = self.board.hosts(item);
        hosts.retain(|node| fits(&kind.needs, &self.board.free[*node]));
        self.board.n_steps += hosts.len();
        let merit = |node: usize| {
            let free = &self.board.free[node];
            match fit {
                Fit::Tightest => -self.worth(free),
                Fit::Roomiest => self.worth(free),
                Fit::Aligned => {
                    let (mut product, mut square) = (0.0, f64::MIN_POSITIVE);
                    for ((free, need), price) in free.iter().zip(&kind.needs).zip(&self.prices) {
                        let free = *free as f64 * price;
                        (product, square) = (product + free * *need as f64 * price, square + free * free);
                    }
                    product * product / square
                }
            }
        };
        let ranked = hosts.into_iter().map(|node| (merit(node), node)).collect();
        best_first(ranked).any(|node| self.board.offer(item, node))
    }

    /// On a node that was closed.
    fn open_for(&mut self, item: usize) -> bool {
        let (pool, needs) = (self.board.problem.pool(item), &self.board.problem.kind(item).needs);
        self.board.n_steps += pool.len();
        let mut ranked = Vec::new();
        for &node in pool.iter().filter(|it| !self.board.layout.is_open[**it] && fits(needs, &self.rooms[**it])) {
            ranked.push((self.worth(&self.rooms[node]) * (1.0 + self.rng.f64() / 100.0), node));
        }
        // The largest may all be in the wrong zone.
        let others = self.rng.choose_multiple(ranked.iter().map(|(_, node)| *node), N_OFFERS);
        best_first(ranked).take(N_OFFERS / 4).chain(others).any(|node| {
            let mark = self.board.journal.len();
            self.board.open(node);
            self.board.offer(item, node) || {
                self.board.undo(mark);
                false
            }
        })
    }

    /// Makes room where that costs least. Returns the pods pushed out.
    fn push_in(&mut self, item: usize) -> Option<Vec<usize>> {
        let needs = &self.board.problem.kind(item).needs;
        let mut hosts = self.board.hosts(item);
        // Now and then a pod that is in the way must go, even where there are other nodes to fight over.
        let n_open = self.board.problem.pool(item).iter().filter(|it| self.board.layout.is_open[**it]).count();
        if hosts.len() < n_open && self.rng.u8(..4) == 0 {
            return None;
        }
        hosts.retain(|node| fits(needs, &self.rooms[*node]));
        let mut options = Vec::new();
        for _ in 0..hosts.len().min(N_SAMPLED) {
            let node = hosts.swap_remove(self.rng.usize(..hosts.len()));
            options.extend(self.victims(needs, node).map(|victims| (node, victims)));
        }
        let cost = |victims: &[usize]| victims.iter().map(|it| self.weight(*it)).sum::<f64>();
        let ranked = options.iter().enumerate().map(|(i, (_, victims))| (-cost(victims), i)).collect();
        for i in best_first(ranked).take(4) {
            let ((node, victims), mark) = (&options[i], self.board.journal.len());
            victims.iter().for_each(|victim| self.board.put(*victim, None));
            if self.board.offer(item, *node) {
                return Some(victims.clone());
            }
            self.board.undo(mark);
        }
        None
    }

    /// Pods that free enough, picked by how much of the shortfall they cover for their weight.
    fn victims(&mut self, needs: &[i64], node: usize) -> Option<Vec<usize>> {
        let problem = self.board.problem;
        let (mut free, mut others) = (self.board.free[node].clone(), self.board.movable_on(node));
        let mut victims = Vec::new();
        while !fits(needs, &free) {
            self.board.n_steps += 10 + 3 * others.len();
            let mut best = None;
            for (i, other) in others.iter().enumerate() {
                let each = needs.iter().zip(&free).zip(&problem.kind(*other).needs);
                let short = each.filter(|((need, free), _)| **need > 0 && need > free);
                let share = |((need, free), has): ((&i64, &i64), &i64)| *has as f64 / (*need as f64 - *free as f64);
                let covered: f64 = short.map(|it| share(it).min(1.0)).sum();
                let merit = covered / self.weight(*other) * (1.0 + self.rng.f64() / 2.0);
                if merit > best.map_or(0.0, |(merit, _)| merit) {
                    best = Some((merit, i));
                }
            }
            let victim = others.swap_remove(best?.1);
            free.iter_mut().zip(&problem.kind(victim).needs).for_each(|(free, has)| *free = free.saturating_add(*has));
            victims.push(victim);
        }
        Some(victims)
    }

    /// Empties some node for the pod, and lets back those that still may. Returns the rest.
    fn clear_for(&mut self, item: usize) -> Option<Vec<usize>> {
        let (pool, needs) = (self.board.problem.pool(item), &self.board.problem.kind(item).needs);
        self.board.n_steps += pool.len();
        let open = pool.iter().filter(|it| self.board.layout.is_open[**it] && fits(needs, &self.rooms[**it]));
        let node = *self.rng.choice(Vec::from_iter(open))?;
        let (mut others, mark) = (self.board.movable_on(node), self.board.journal.len());
        others.iter().for_each(|other| self.board.put(*other, None));
        if !self.board.offer(item, node) {
            // What is in the way is on another node, which this one may be to a later pod.
            if self.rng.bool() {
                others.push(item);
                return Some(others);
            }
            self.board.undo(mark);
            return None;
        }
        others.sort_by(|a, b| self.weight(*b).total_cmp(&self.weight(*a)));
        others.retain(|other| !self.board.offer(*other, node));
        Some(others)
    }
}

/// By merit. It does not sort, as the first is nearly always the last to be asked for.
pub(super) fn best_first(mut ranked: Vec<(f64, usize)>) -> impl Iterator<Item = usize> {
    let next = move || {
        let best = (0..ranked.len()).reduce(|best, i| if ranked[i].0 > ranked[best].0 { i } else { best })?;
        Some(ranked.swap_remove(best).1)
    };
    std::iter::from_fn(next).take(N_OFFERS)
}
