//! A number of nodes that no packing can beat.
//!
//! Each argument gives pods a size and nodes a capacity that the pods on them cannot exceed, and counts how many of
//! the largest nodes it takes to hold the total.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};
use plimsoll_scheduler::Exclusion;

use super::problem::{Amounts, Problem};

/// Leaving out pools or sizes only weakens the bound.
const MAX_POOLS: usize = 64;
const MAX_THRESHOLDS: usize = 32;
const N_REWEIGHINGS: usize = 200;

/// `items` are the pods that can move, `rooms` what the nodes have for them, and `stay` the nodes that cannot go.
pub(super) fn lower_bound(problem: &Problem, items: &[usize], rooms: &[Amounts], stay: &[bool]) -> usize {
    let (mut stay, mut by_pool) = (stay.to_vec(), vec![Vec::new(); problem.pools.len()]);
    items.iter().for_each(|item| by_pool[problem.items[*item].pool].push(*item));
    let mut used = Vec::from_iter((0..by_pool.len()).filter(|pool| !by_pool[*pool].is_empty()));
    used.sort_by_key(|pool| Reverse(by_pool[*pool].len()));
    let mut is_usable = vec![false; rooms.len()];
    for pool in used.iter().map(|pool| &problem.pools[*pool]) {
        pool.iter().for_each(|node| is_usable[*node] = true);
        if let [only] = pool[..] {
            stay[only] = true;
        }
    }
    let usable = Vec::from_iter((0..rooms.len()).filter(|node| is_usable[*node]));
    let mut seen = HashSet::default();
    let wide = used.iter().map(|pool| &problem.pools[*pool]).filter(|pool| pool.len() > 1);
    let sets = [&usable].into_iter().chain(wide).filter(|nodes| seen.insert(*nodes)).take(MAX_POOLS);
    let mut parts = Vec::from_iter(sets.map(|nodes| {
        let mut is_member = vec![false; rooms.len()];
        nodes.iter().for_each(|node| is_member[*node] = true);
        let within = used.iter().filter(|pool| problem.pools[**pool].iter().all(|node| is_member[*node]));
        let items = within.flat_map(|pool| &by_pool[*pool]).copied().collect();
        (Part { problem, items, nodes, rooms, stay: &stay }.n_more(), nodes)
    }));

    // What sets with no node in common need adds up.
    let sum = |parts: &[(usize, &Vec<usize>)]| {
        let (mut is_taken, mut sum) = (vec![false; rooms.len()], 0);
        for (n_more, nodes) in parts.iter().filter(|(n_more, _)| *n_more > 0) {
            if nodes.iter().all(|node| !is_taken[*node]) {
                nodes.iter().for_each(|node| is_taken[*node] = true);
                sum += n_more;
            }
        }
        sum
    };
    parts.sort_by_key(|(n_more, _)| Reverse(*n_more));
    let neediest_first = sum(&parts);
    let without_neediest = sum(parts.get(1..).unwrap_or_default());
    parts.sort_by_key(|(_, nodes)| nodes.len());
    stay.iter().filter(|it| **it).count() + neediest_first.max(without_neediest).max(sum(&parts))
}

/// Some nodes, and the pods that can go nowhere else.
struct Part<'a> {
    problem: &'a Problem,
    items: Vec<usize>,
    nodes: &'a [usize],
    rooms: &'a [Amounts],
    stay: &'a [bool],
}

impl Part<'_> {
    /// How many of the nodes are needed, beyond those that stay.
    fn n_more(&self) -> usize {
        let by_resource = (0..self.problem.n_resources).map(|resource| self.by_resource(resource));
        by_resource.chain([self.by_exclusion(), self.by_blend()]).max().unwrap_or(0)
    }

    /// The fewest nodes that hold `total` together with those that stay.
    fn largest(&self, total: f64, capacity: impl Fn(&[i64]) -> f64) -> Vec<usize> {
        // Rounding must never add a node.
        let mut left = total * (1.0 - 1e-9);
        let mut others = Vec::new();
        for &node in self.nodes {
            let capacity = capacity(&self.rooms[node]);
            if self.stay[node] { left -= capacity } else { others.push((capacity, node)) }
        }
        others.sort_by(|a, b| b.0.total_cmp(&a.0));
        let is_needed = |(capacity, _): &(f64, usize)| {
            let is_needed = left > 0.0 && *capacity > 0.0;
            left -= capacity;
            is_needed
        };
        others.into_iter().take_while(is_needed).map(|(_, node)| node).collect()
    }

    fn by_resource(&self, resource: usize) -> usize {
        let mut sizes = Vec::from_iter(self.items.iter().map(|item| self.problem.kind(*item).needs[resource]));
        sizes.retain(|size| *size > 0);
        sizes.sort_unstable();
        let mut sums = vec![0];
        sizes.iter().for_each(|size| sums.push(sums[sums.len() - 1] + i128::from(*size)));
        let mut thresholds = sizes.clone();
        thresholds.dedup();
        let most = self.nodes.iter().map(|node| self.rooms[*node][resource]).max().unwrap_or(0);
        let mut best = self.largest(sums[sizes.len()] as f64, |room| room[resource] as f64).len();
        for &least in thresholds.iter().step_by(thresholds.len().div_ceil(MAX_THRESHOLDS).max(1)) {
            // By number: a node holds no more of the pods from this size up than it does of the smallest of them.
            let from = sizes.partition_point(|size| *size < least);
            let n_held = |room: &[i64]| {
                sums[from + 1..].partition_point(|sum| sum - sums[from] <= i128::from(room[resource])) as f64
            };
            best = best.max(self.largest((sizes.len() - from) as f64, n_held).len());
            // A pod that leaves no room for one of these has a node to itself, as far as they are concerned.
            if least <= most / 2 {
                let to = sizes.partition_point(|size| *size <= most - least);
                let total = (sums[to] - sums[from]) as f64 + (sizes.len() - to) as f64 * most as f64;
                let capacity = |room: &[i64]| if room[resource] > most - least { most } else { room[resource] } as f64;
                best = best.max(self.largest(total, capacity).len());
            }
        }
        best
    }

    /// Pods that exclude one another need a node each, and any pod needs one.
    fn by_exclusion(&self) -> usize {
        let mut counts = HashMap::<_, usize>::default();
        for item in &self.items {
            let all = &self.problem.kind(*item).exclusions;
            let distinct = all.iter().enumerate().filter(|(i, it)| !all[..*i].contains(it));
            distinct.for_each(|(_, it)| *counts.entry(it).or_default() += 1);
        }
        let mut n_unlabelled = HashMap::default();
        let n_apart = counts.into_iter().filter(|(exclusion, _)| match exclusion {
            Exclusion::Port(_) => true,
            Exclusion::AntiAffinity(_, term) => {
                let key = &term.topology_key;
                let lacks = |node: &&usize| self.problem.nodes[**node].meta.labels.get(key).is_none();
                *n_unlabelled.entry(key).or_insert_with(|| self.nodes.iter().filter(lacks).count()) == 0
            }
        });
        let most = n_apart.map(|(_, count)| count).max().unwrap_or(self.items.len().min(1));
        self.largest(most as f64, |_| 1.0).len()
    }

    /// Any weighted sum of the resources must fit too. The weights move towards what the largest nodes lack.
    fn by_blend(&self) -> usize {
        let demand = self.problem.demand(&self.items);
        let mut weights = Vec::from_iter(demand.iter().map(|it| if *it > 0.0 { 1.0 / it } else { 0.0 }));
        let mut best = 0;
        for round in 0..N_REWEIGHINGS.min(10 * self.nodes.len()) {
            let total = demand.iter().zip(&weights).map(|(demand, weight)| demand * weight).sum();
            let chosen = self.largest(total, |room| room.iter().zip(&weights).map(|(it, by)| *it as f64 * by).sum());
            best = best.max(chosen.len());
            let nodes = || self.nodes.iter().filter(|node| self.stay[**node]).chain(&chosen);
            for (i, weight) in weights.iter_mut().enumerate().filter(|(i, _)| demand[*i] > 0.0) {
                let supply: f64 = nodes().map(|node| self.rooms[*node][i] as f64).sum();
                *weight *= ((1.0 - supply / demand[i]).max(-0.5) * 4.0 / (1.0 + round as f64).sqrt()).exp();
            }
        }
        best
    }
}
