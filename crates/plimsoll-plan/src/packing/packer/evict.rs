//! Makes room for a pod by evicting others.
//!
//! A pod grows dearer to evict each time that it finds no room. So the awkward pods end up with a node, the easy ones
//! do the moving, and two pods do not evict each other for ever.

use super::Packer;
use super::ranking::{Scored, best_first};
use crate::packing::ids::{NodeIndex, PodIndex};
use crate::packing::problem::{Amounts, fits};

/// This many nodes, drawn at random, are searched for victims.
const N_SAMPLED_NODES: usize = 48;
/// The scheduler is asked about this many of the cheapest evictions.
const N_TRIED_EVICTIONS: usize = 4;

/// Pods whose eviction would make room on a node.
struct Eviction {
    node: NodeIndex,
    victims: Vec<PodIndex>,
}

impl Packer<'_> {
    /// Evicts pods for one that has found no room. Returns the pods that are then without a node, or `None` if it has
    /// changed nothing.
    pub(super) fn place_by_evicting(&mut self, pod: PodIndex) -> Option<Vec<PodIndex>> {
        if self.n_misses[pod] == 0 {
            self.have_missed.push(pod);
        }
        self.n_misses[pod] += 1;
        self.evict_cheapest(pod).or_else(|| self.empty_a_node_for(pod))
    }

    fn eviction_cost(&self, pod: PodIndex) -> f64 {
        // Even a pod of no size costs something, so that the cost can be divided by.
        (self.pod_size(pod) + f64::EPSILON) * f64::from(1 + self.n_misses[pod])
    }

    /// Places the pod where freeing enough resources costs least, and returns the victims.
    fn evict_cheapest(&mut self, pod: PodIndex) -> Option<Vec<PodIndex>> {
        let problem = self.state.problem;
        let needs = problem.needs(pod);
        let (mut nodes, is_kept_off_by_rules) = self.state.nodes_given_room(pod, &mut self.rng);
        // Only emptying a node gets rid of the pods behind such a rule, so one time in four that is tried instead.
        if is_kept_off_by_rules && self.rng.u8(..4) == 0 {
            return None;
        }

        nodes.retain(|node| self.is_large_enough(*node, needs));
        let mut evictions = Vec::new();
        for _ in 0..nodes.len().min(N_SAMPLED_NODES) {
            let node = nodes.swap_remove(self.rng.usize(..nodes.len()));
            if let Some(victims) = self.select_victims(needs, node) {
                let cost: f64 = victims.iter().map(|victim| self.eviction_cost(*victim)).sum();
                evictions.push(Scored { score: -cost, candidate: Eviction { node, victims } });
            }
        }
        for Eviction { node, victims } in best_first(evictions).take(N_TRIED_EVICTIONS) {
            let savepoint = self.state.savepoint();
            for &victim in &victims {
                self.state.evict(victim);
            }
            if self.state.try_place(pod, node) {
                return Some(victims);
            }
            self.state.roll_back(savepoint);
        }
        None
    }

    /// Picks pods of the node, one at a time, until they would free enough for these needs.
    fn select_victims(&mut self, needs: &Amounts, node: NodeIndex) -> Option<Vec<PodIndex>> {
        let mut free = self.state.free(node).clone();
        let mut others = self.state.movable_pods_on(node);
        let mut victims = Vec::new();
        while !fits(needs, &free) {
            let victim = self.take_best_victim(&mut others, needs, &free)?;
            for (free, freed) in free.iter_mut().zip(self.state.problem.needs(victim)) {
                *free = free.saturating_add(*freed);
            }
            victims.push(victim);
        }
        Some(victims)
    }

    /// Takes from `pods` the one that frees most of what is lacking for its cost, unless none frees any of it.
    fn take_best_victim(&mut self, pods: &mut Vec<PodIndex>, needs: &Amounts, free: &Amounts) -> Option<PodIndex> {
        self.state.n_steps += 10 + 3 * pods.len();
        let mut best_score = 0.0;
        let mut best_position = None;
        for (position, &pod) in pods.iter().enumerate() {
            let relief = share_of_shortfall(needs, free, self.state.problem.needs(pod));
            let score = relief / self.eviction_cost(pod) * self.random_factor(0.5);
            if score > best_score {
                best_score = score;
                best_position = Some(position);
            }
        }
        Some(pods.swap_remove(best_position?))
    }

    /// Takes all movable pods off a node that is drawn at random, places the pod there, and lets back those that are
    /// still accepted. Returns the pods that are then without a node.
    fn empty_a_node_for(&mut self, pod: PodIndex) -> Option<Vec<PodIndex>> {
        let allowed = self.state.problem.allowed_nodes(pod);
        let needs = self.state.problem.needs(pod);
        self.state.n_steps += allowed.len();
        let is_usable = |node: &NodeIndex| self.state.is_kept(*node) && self.is_large_enough(*node, needs);
        let nodes: Vec<_> = allowed.iter().copied().filter(is_usable).collect();
        let node = self.rng.choice(nodes)?;

        let savepoint = self.state.savepoint();
        let mut evicted = self.state.movable_pods_on(node);
        for &other in &evicted {
            self.state.evict(other);
        }
        if self.state.try_place(pod, node) {
            evicted.sort_by(|a, b| self.eviction_cost(*b).total_cmp(&self.eviction_cost(*a)));
            evicted.retain(|other| !self.state.try_place(*other, node));
            return Some(evicted);
        }
        // What keeps the pod off is on another node, such as one of the same zone. Half of the time this node is left
        // empty all the same, as its pods may be what keeps the pod off that one.
        if self.rng.bool() {
            evicted.push(pod);
            return Some(evicted);
        }
        self.state.roll_back(savepoint);
        None
    }
}

/// Adds up, over the resources that are short, the share of the shortfall that `freed` would make up for.
fn share_of_shortfall(needs: &Amounts, free: &Amounts, freed: &Amounts) -> f64 {
    let mut total = 0.0;
    for ((&need, &free), &freed) in needs.iter().zip(free).zip(freed) {
        if need > 0 && need > free {
            let shortfall = need as f64 - free as f64;
            total += (freed as f64 / shortfall).min(1.0);
        }
    }
    total
}
