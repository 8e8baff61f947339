//! The search for the fewest nodes, which has four stages.
//!
//! 1. Place as many of the Pending pods as it can, by moving others. That settles which pods are to be packed, and so
//!    the lower bound.
//! 2. Remove what nodes it can from the input as it stands. Few pods move for this, and the answer is never worse than
//!    the input.
//! 3. Round after round, pack all pods afresh on a likely set of nodes, and then remove what nodes it can from that.
//!    This ends at the lower bound, or when the budget of steps is spent.
//! 4. Try the pods that are still Pending once more, and bring nodes back for them. So no node is said to be spare
//!    that would hold one.
//!
//! The input may break rules, as a spread does that has become skewed. The first two stages leave that as it is, and
//! the third prefers a packing that mends it, unless that takes more nodes.

use super::bound::lower_bound;
use super::ids::PodIndex;
use super::packer::{Nodes, Packer, STRATEGIES};
use super::problem::PackingProblem;
use super::state::{Placement, State};
use crate::settings::Progress;

const MIN_STEPS: usize = 100_000;
const MAX_STEPS: usize = 800_000_000;
/// A brief search has so many steps for each pod, and at least the second figure.
const BRIEF_STEPS_PER_POD: usize = 5_000;
const MIN_BRIEF_STEPS: usize = 20_000_000;
/// How many attempts in a row to remove a node may fail before stage 2 ends, in a small cluster.
const FAILURES_ON_INPUT: usize = 4;
/// The same for each round of stage 3.
const FAILURES_PER_ROUND: usize = 24;

/// How long the search goes on.
#[derive(Clone, Copy)]
pub(crate) enum Effort {
    /// The packing is the answer.
    Full,
    /// It only suggests which nodes to drain, and the drains seldom get as far as the best packing.
    Brief,
}

/// What the search has found.
pub(super) struct Solution {
    pub(super) placement: Placement,
    /// No placement of the same pods keeps fewer nodes than this.
    pub(super) lower_bound: usize,
    /// Whether the search ended for want of steps, and not at the bound or with every Pending pod tried.
    pub(super) is_out_of_steps: bool,
}

/// Searches from the placement of the settled input.
pub(super) fn run(state: State<'_>, effort: Effort, progress: Progress<'_>) -> Solution {
    let max_steps = match effort {
        Effort::Full => MAX_STEPS,
        Effort::Brief => (BRIEF_STEPS_PER_POD * state.problem.pods.len()).clamp(MIN_BRIEF_STEPS, MAX_STEPS),
    };
    let budget = budget_for(state.problem).min(max_steps);
    let mut packer = Packer::new(state);
    packer.place_pending_one_by_one(Nodes::Fixed, max_steps);
    // The pods of DaemonSets that were Pending take room now, so the nodes' capacities are worked out anew.
    let mut packer = Packer::new(packer.state);
    packer.place_all_pending(packer.state.n_steps + budget / 4 + MIN_STEPS);
    packer.state.n_steps = 0;

    let pods = packer.state.placed_movable_pods();
    let must_stay = packer.state.nodes_that_must_stay();
    let bound_for =
        |packer: &Packer<'_>, pods: &[PodIndex]| lower_bound(packer.state.problem, pods, &packer.capacity, &must_stay);
    let best = packer.state.placement().clone();
    let mut search = Search { lower_bound: bound_for(&packer, &pods), packer, pods, best, budget };
    search.shrink_input();
    search.repack_in_rounds(progress);
    let has_reached_bound = search.best.n_kept() <= search.lower_bound;

    let Search { mut packer, pods, best, mut lower_bound, .. } = search;
    packer.state.must_mend_input = false;
    packer.state.restore(&best);
    let has_tried_all = packer.place_pending_one_by_one(Nodes::MayBeAdded, packer.state.n_steps + max_steps);
    let seated = packer.state.placed_movable_pods();
    if seated.len() > pods.len() {
        lower_bound = lower_bound.max(bound_for(&packer, &seated));
    }
    let placement = packer.state.placement().clone();
    // An input that overfills its nodes can beat a bound that goes by the rules.
    let lower_bound = lower_bound.min(placement.n_kept());
    Solution { lower_bound, placement, is_out_of_steps: !has_reached_bound || !has_tried_all }
}

/// Returns how many steps the search may take. A small problem has few packings, so more would be wasted on it.
fn budget_for(problem: &PackingProblem) -> usize {
    let n_pods_squared = problem.pods.len().saturating_pow(2);
    (600 * problem.nodes.len()).saturating_mul(n_pods_squared).max(MIN_STEPS)
}

/// Stages 2 and 3.
struct Search<'a> {
    packer: Packer<'a>,
    /// The movable pods that have a node. Every packing from here on must hold them all.
    pods: Vec<PodIndex>,
    /// The valid placement with the fewest nodes so far.
    best: Placement,
    lower_bound: usize,
    budget: usize,
}

impl Search<'_> {
    /// Runs stage 2.
    fn shrink_input(&mut self) {
        // Removing a node that is not in use moves no pod as a rule, so it does not wait for the budget.
        self.packer.remove_unused_nodes();
        self.keep_if_better();
        let step_limit = self.packer.state.n_steps + self.budget / 16;
        self.packer.shrink(self.lower_bound, step_limit, FAILURES_ON_INPUT);
        self.keep_if_better();
    }

    /// Runs stage 3. It has one round even if the budget is spent already.
    fn repack_in_rounds(&mut self, progress: Progress<'_>) {
        let state = &mut self.packer.state;
        state.must_mend_input = true;
        let mut best_is_mended = state.placement().n_kept() == self.best.n_kept() && state.is_valid();
        for round in 0.. {
            let n_steps = self.packer.state.n_steps;
            let is_out_of_steps = round > 0 && n_steps >= self.budget;
            // With the fewest nodes in hand, each strategy still gets one try at mending the input.
            let is_done = self.best.n_kept() <= self.lower_bound && (best_is_mended || round >= STRATEGIES.len());
            if is_out_of_steps || is_done {
                return;
            }
            progress(n_steps.min(self.budget), self.budget);

            if self.packer.pack_afresh(&self.pods, round) {
                self.shrink_for_one_round();
                let n_kept = self.packer.state.placement().n_kept();
                let is_better = n_kept < self.best.n_kept() || (n_kept == self.best.n_kept() && !best_is_mended);
                if is_better && self.packer.state.is_valid() {
                    self.best = self.packer.state.placement().clone();
                    best_is_mended = true;
                }
            } else if round.is_multiple_of(STRATEGIES.len()) {
                self.shrink_best(best_is_mended);
            }
        }
    }

    /// Goes on from the best placement, for when packing afresh fails. That may be bound to fail, since some pod may
    /// have no other node than the one on which it breaks a rule.
    fn shrink_best(&mut self, best_is_mended: bool) {
        self.packer.state.must_mend_input = best_is_mended;
        self.packer.state.restore(&self.best);
        self.shrink_for_one_round();
        self.keep_if_better();
        self.packer.state.must_mend_input = true;
    }

    fn shrink_for_one_round(&mut self) {
        let step_limit = self.budget.min(self.packer.state.n_steps + self.budget / 4);
        self.packer.shrink(self.lower_bound, step_limit, FAILURES_PER_ROUND);
    }

    fn keep_if_better(&mut self) {
        let state = &mut self.packer.state;
        if state.placement().n_kept() < self.best.n_kept() && state.is_valid() {
            self.best = state.placement().clone();
        }
    }
}
