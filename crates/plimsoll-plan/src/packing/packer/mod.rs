//! The moves that the search is made of.
//!
//! All of them come down to [`Packer::place_all`], in [`place`], which finds nodes for pods that have none. The others
//! choose the pods and the nodes for it: [`pending`] gives it Pending pods, [`afresh`] gives it all pods and emptied
//! nodes, and [`shrink`] gives it the pods of a node that is to go.
//!
//! The constants here are tuning. They decide how good a packing is found, and never whether it is valid.

mod afresh;
mod evict;
mod pending;
mod place;
mod ranking;
mod shrink;

use fastrand::Rng;
use index_vec::index_vec;

use super::ids::{NodeIndex, PerNode, PerPod, PerResource, PodIndex, ResourceIndex};
use super::problem::{Amounts, fits};
use super::state::State;
pub(super) use place::Nodes;

/// Which of the nodes with room a pod goes to.
#[derive(Clone, Copy)]
pub(super) enum Strategy {
    /// The node whose free resources are most nearly in the proportions of the pod's needs, so that none of them is
    /// left stranded.
    Proportional,
    /// The node with the least that is free.
    LeastFree,
    /// The node with the most that is free.
    MostFree,
}

/// The strategies, which rounds take in turn.
pub(super) const STRATEGIES: [Strategy; 3] = [Strategy::Proportional, Strategy::LeastFree, Strategy::MostFree];

/// A state, with what the moves need in order to choose among pods and nodes.
pub(super) struct Packer<'a> {
    pub(super) state: State<'a>,
    /// What each node has for the pods that can move.
    pub(super) capacity: PerNode<Amounts>,
    /// What a unit of each resource is worth. The more nodes it takes to hold the demand for one, the dearer it is.
    prices: PerResource<f64>,
    strategy: Strategy,
    rng: Rng,
    /// How often each pod has found no room since pods were last placed with success.
    n_misses: PerPod<u32>,
    /// The pods for which that is not 0.
    have_missed: Vec<PodIndex>,
}

impl<'a> Packer<'a> {
    /// Takes over a state in which every node is kept.
    pub(super) fn new(state: State<'a>) -> Self {
        let problem = state.problem;
        let mut packer = Self {
            capacity: problem.nodes.indices().map(|node| state.capacity_for_movable_pods(node)).collect(),
            state,
            prices: PerResource::new(),
            strategy: Strategy::Proportional,
            rng: Rng::with_seed(1),
            n_misses: index_vec![0; problem.pods.len()],
            have_missed: Vec::new(),
        };
        let movable: Vec<_> = problem.pods.indices().filter(|pod| problem.is_movable(*pod)).collect();
        for (resource, demand) in problem.demand(&movable).iter_enumerated() {
            // One division makes an amount a share of a node, and the other makes the demand a number of nodes.
            let largest = packer.largest_capacity(problem.nodes.indices(), resource);
            packer.prices.push(demand / largest.powi(2));
        }
        packer
    }

    /// Returns the most of a resource that any of these nodes has. It is at least 1, so that it can be divided by.
    fn largest_capacity(&self, nodes: impl Iterator<Item = NodeIndex>, resource: ResourceIndex) -> f64 {
        nodes.map(|node| self.capacity[node][resource]).max().unwrap_or(0).max(1) as f64
    }

    /// Whether the node would have room for these needs if it had no movable pods.
    fn is_large_enough(&self, node: NodeIndex, needs: &Amounts) -> bool {
        fits(needs, &self.capacity[node])
    }

    /// Turns amounts of several resources into one number, by their prices.
    fn worth(&self, amounts: &Amounts) -> f64 {
        amounts.iter().zip(&self.prices).map(|(amount, price)| *amount as f64 * price).sum()
    }

    fn pod_size(&self, pod: PodIndex) -> f64 {
        self.worth(self.state.problem.needs(pod))
    }

    fn node_size(&self, node: NodeIndex) -> f64 {
        self.worth(&self.capacity[node])
    }

    /// Draws a factor from 1 to `1 + noise`, by which a choice is left partly to chance.
    fn random_factor(&mut self, noise: f64) -> f64 {
        1.0 + self.rng.f64() * noise
    }
}
