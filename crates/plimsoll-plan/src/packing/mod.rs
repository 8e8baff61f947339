//! How few of the nodes hold every pod, which is the answer of `capacity --fewest-nodes`.
//!
//! This is bin packing in several dimensions, with Kubernetes' rules on top, and no exact method is fast enough for
//! that. So a heuristic search finds a good packing, and a lower bound says how far from the best it can be.
//!
//! The search proposes placements from plain numbers, which is cheap, and the scheduler's filters have the last word on
//! each. Its random choices have a fixed seed, and its effort is counted in steps and not in time, so the same input
//! gives the same packing on any machine.
//!
//! The modules are best read in this order:
//!
//! | Module | Its job |
//! |---|---|
//! | [`problem`] | The cluster as numbers: what each node has, what each pod needs, and where it may run |
//! | [`setup`] | Works those numbers out from the settled cluster |
//! | [`state`] | A packing in the making, which is kept in step with a scheduler and can be rolled back |
//! | [`search`] | The stages of the search, their shares of the effort, and the best packing so far |
//! | [`packer`] | The moves that the search is made of |
//! | [`bound`] | The lower bound |

mod answer;
mod bound;
mod devices;
mod ids;
mod packer;
mod problem;
mod search;
mod setup;
mod state;

use plimsoll_cluster::Cluster;
use plimsoll_scheduler::PreemptionMode;

use crate::settings::Progress;
use crate::settled::Settled;
use crate::shrinking::Checking;
pub use answer::{Immovable, PackedPod, Packing, UnplacedPod};
use ids::NodeIndex;
use problem::PackingProblem;
pub(crate) use search::Effort;
use search::Solution;
use state::State;

impl Settled<'_> {
    /// Packs the pods on to as few of the nodes as it can. The same input always gives the same packing.
    pub fn fewest_nodes(self, checking: Checking, progress: Progress<'_>) -> Packing {
        // The packing uses its cluster up, and the question is about the input's own nodes.
        let has_grown = !self.cluster.added_nodes().is_empty();
        let for_drains = self.recipe.play_on_fixed_nodes();
        let for_packing = if has_grown { self.recipe.play_on_fixed_nodes() } else { None };
        let packing = for_packing.unwrap_or(self).pack(Effort::Full, progress);
        let removal = for_drains.map(|mut settled| settled.drain_order(&packing.removable, checking, progress));
        Packing { removal: removal.unwrap_or_default(), ..packing }
    }

    pub(crate) fn pack(mut self, effort: Effort, progress: Progress<'_>) -> Packing {
        self.cluster.set_growth(false);
        self.cluster.set_preemption(PreemptionMode::Off);
        self.let_time_pass();
        let unjudged = self.unjudged();
        let mut cluster = self.cluster;
        let n_uncreated = count_uncreated(&cluster);
        let problem = setup::problem_of(&mut cluster);
        let mut scheduler = cluster.into_empty_scheduler();
        let state = State::new(&problem, &mut scheduler);
        let n_in_use = problem.nodes.indices().filter(|node| state.is_in_use(*node)).count();
        let solution = search::run(state, effort, progress);
        Packing { n_in_use, n_uncreated, unjudged, ..with_names(&problem, &solution) }
    }
}

/// Counts the pods that the API server refuses, and those that wait for an earlier pod of their StatefulSet.
fn count_uncreated(cluster: &Cluster) -> usize {
    let n_refused: usize = cluster.refusals().map(|refusal| refusal.n_pods).sum();
    let n_waiting: usize = cluster.workloads().map(|(_, workload)| workload.n_waiting()).sum();
    n_refused + n_waiting
}

/// Turns a solution's indexes back into pods and the names of nodes.
fn with_names(problem: &PackingProblem, solution: &Solution) -> Packing {
    let placement = &solution.placement;
    let name_of = |node: NodeIndex| problem.nodes[node].meta.name.clone();
    let mut packing =
        Packing { lower_bound: solution.lower_bound, is_out_of_steps: solution.is_out_of_steps, ..Packing::default() };
    for node in problem.nodes.indices() {
        if placement.is_kept[node] {
            packing.kept.push(name_of(node));
        } else {
            packing.removable.push(name_of(node));
        }
    }
    for (index, info) in problem.pods.iter_enumerated() {
        let pod = info.original.clone();
        if let Some(node) = placement.node_of[index] {
            let from = info.original_node.map(name_of);
            packing.pods.push(PackedPod { pod, node: name_of(node), from, immovable: info.immovable });
            continue;
        }
        let has_gone_with_its_node = info.immovable == Some(Immovable::BelongsToNode)
            && info.required_node.is_some_and(|node| !placement.is_kept[node]);
        if !has_gone_with_its_node {
            packing.unplaced.push(UnplacedPod { pod, failure: info.failure.clone() });
        }
    }
    packing
}
