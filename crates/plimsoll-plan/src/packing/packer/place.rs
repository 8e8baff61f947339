//! Finds nodes for pods that have none.
//!
//! A pod that finds no room evicts others, which then look for room in their turn. Once every pod has a node, those
//! whose spread or affinity has been broken on the way are taken off and placed again. This repeats until all is well,
//! or until a limit on the retries is reached.

use std::collections::{BTreeSet, VecDeque};

use foldhash::HashSet;

use super::ranking::{MOST_CANDIDATES, Scored, best_first};
use super::{Packer, Strategy};
use crate::packing::ids::{ClassIndex, PodIndex};
use crate::packing::problem::{Amounts, fits};
use crate::packing::state::{Change, Savepoint};

/// Whether a pod that finds no room may have a removed node brought back for it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::packing) enum Nodes {
    Fixed,
    MayBeAdded,
}

/// The pods that wait for a node in one call of [`Packer::place_all`].
struct Queue {
    pods: VecDeque<PodIndex>,
    /// The pods that have been sent to the back once already, to wait for the pods that they depend on.
    have_waited: HashSet<PodIndex>,
    n_retries_left: usize,
}

impl Queue {
    /// Counts one retry, and returns whether there was one left.
    fn take_retry(&mut self) -> bool {
        let has_retry = self.n_retries_left > 0;
        self.n_retries_left = self.n_retries_left.saturating_sub(1);
        has_retry
    }
}

impl Packer<'_> {
    /// Places the pods in their order, and every pod that loses its node or breaks a rule on the way. Returns whether
    /// that succeeded. If not, the state is left half done, for the caller to roll back.
    ///
    /// It takes a retry each time that a pod has to evict others, or has to be taken off for a broken rule. The rules
    /// that are checked are those that any change since the last commit may have broken, the caller's changes included.
    pub(super) fn place_all(&mut self, pods: Vec<PodIndex>, most_retries: usize, nodes: Nodes) -> bool {
        let mut queue = Queue { pods: pods.into(), have_waited: HashSet::default(), n_retries_left: most_retries };
        let mut checked_up_to = Savepoint::LAST_COMMIT;
        loop {
            if !self.empty_queue(&mut queue, nodes) {
                return false;
            }
            let classes = self.classes_affected_since(checked_up_to);
            checked_up_to = self.state.savepoint();
            if !self.requeue_violations(classes, &mut queue) {
                return false;
            }
            if queue.pods.is_empty() {
                for pod in self.have_missed.drain(..) {
                    self.n_misses[pod] = 0;
                }
                return true;
            }
        }
    }

    /// Places the pods of the queue and those that they evict. Returns false if it runs out of retries.
    fn empty_queue(&mut self, queue: &mut Queue, nodes: Nodes) -> bool {
        while let Some(pod) = queue.pods.pop_front() {
            if self.place_where_there_is_room(pod) {
                continue;
            }
            // The pods that it must be near, or that would even out its spread, may still be in the queue.
            if self.state.problem.class_of(pod).depends_on_others() && queue.have_waited.insert(pod) {
                queue.pods.push_back(pod);
                continue;
            }
            if nodes == Nodes::MayBeAdded && self.place_on_added_node(pod) {
                continue;
            }
            if !queue.take_retry() {
                return false;
            }
            match self.place_by_evicting(pod) {
                Some(without_node) => {
                    for evicted in without_node {
                        queue.pods.push_front(evicted);
                    }
                }
                None => queue.pods.push_back(pod),
            }
        }
        true
    }

    /// Returns the classes whose spread or affinity the changes since the savepoint may have broken.
    fn classes_affected_since(&self, savepoint: Savepoint) -> BTreeSet<ClassIndex> {
        let problem = self.state.problem;
        let depends_on_others = |class: &ClassIndex| problem.classes[*class].depends_on_others();
        let mut moved_classes = BTreeSet::new();
        for change in self.state.changes_since(savepoint) {
            match *change {
                Change::PodMoved { pod, .. } => {
                    moved_classes.insert(problem.pods[pod].class);
                }
                // A node that has come may be a new domain with nothing in it, which can skew any spread.
                Change::NodeAdded(node) | Change::NodeRemoved(node) if self.state.is_kept(node) => {
                    return problem.classes.indices().filter(depends_on_others).collect();
                }
                Change::NodeAdded(_) | Change::NodeRemoved(_) => {}
            }
        }
        let mut affected = BTreeSet::new();
        affected.extend(&problem.classes_to_always_recheck);
        for class in moved_classes {
            let selecting = problem.classes_by_selector.selecting(&problem.example_of(class).meta);
            affected.extend(selecting.map(|(_, selecting_class)| *selecting_class));
            if depends_on_others(&class) {
                affected.insert(class);
            }
        }
        affected
    }

    /// Takes the pods of these classes that break a rule off their nodes, and queues them. Returns false if one of
    /// them cannot move, or if it runs out of retries.
    fn requeue_violations(&mut self, classes: BTreeSet<ClassIndex>, queue: &mut Queue) -> bool {
        for class in classes {
            while let Some(pod) = self.state.find_violation(class) {
                if !self.state.problem.is_movable(pod) || !queue.take_retry() {
                    return false;
                }
                self.state.evict(pod);
                queue.pods.push_back(pod);
            }
        }
        true
    }

    /// Puts the pod on the kept node that the strategy likes best, of those that have room and accept it.
    fn place_where_there_is_room(&mut self, pod: PodIndex) -> bool {
        let class = self.state.problem.class_of(pod);
        // The pods that it must be near have to fit beside it.
        let strategy = if class.has_required_affinity { Strategy::MostFree } else { self.strategy };
        let mut nodes = self.state.nodes_with_room(pod, &mut self.rng);
        nodes.retain(|node| fits(&class.needs, self.state.free(*node)));
        self.state.n_steps += nodes.len();
        let scored = nodes.into_iter().map(|node| {
            let free = self.state.free(node);
            let score = match strategy {
                Strategy::Proportional => self.proportionality(&class.needs, free),
                Strategy::LeastFree => -self.worth(free),
                Strategy::MostFree => self.worth(free),
            };
            Scored { score, candidate: node }
        });
        best_first(scored.collect()).any(|node| self.state.try_place(pod, node))
    }

    /// Measures how nearly the free amounts are in the proportions of the needs.
    ///
    /// With both taken as vectors of worth, this is the squared cosine of the angle between them, times a factor that
    /// is the same for every node.
    fn proportionality(&self, needs: &Amounts, free: &Amounts) -> f64 {
        let mut dot_product = 0.0;
        // Not 0, so that a node with nothing free causes no division by zero.
        let mut free_length_squared = f64::MIN_POSITIVE;
        for ((free, need), price) in free.iter().zip(needs).zip(&self.prices) {
            let free_worth = *free as f64 * price;
            dot_product += free_worth * *need as f64 * price;
            free_length_squared += free_worth * free_worth;
        }
        dot_product * dot_product / free_length_squared
    }

    /// Brings back a removed node that accepts the pod, a large one if it can, and puts the pod there.
    fn place_on_added_node(&mut self, pod: PodIndex) -> bool {
        let allowed = self.state.problem.allowed_nodes(pod);
        let needs = self.state.problem.needs(pod);
        self.state.n_steps += allowed.len();
        let mut scored = Vec::new();
        for &node in allowed {
            if !self.state.is_kept(node) && self.is_large_enough(node, needs) {
                // Chance only breaks the ties among nodes of one size.
                let score = self.node_size(node) * (1.0 + self.rng.f64() / 100.0);
                scored.push(Scored { score, candidate: node });
            }
        }
        // The largest may all be in the wrong zone, so some others are tried after them.
        let random = self.rng.choose_multiple(scored.iter().map(|scored| scored.candidate), MOST_CANDIDATES);
        let largest = best_first(scored).take(MOST_CANDIDATES / 4);
        for node in largest.chain(random) {
            let savepoint = self.state.savepoint();
            self.state.add_node(node);
            if self.state.try_place(pod, node) {
                return true;
            }
            self.state.roll_back(savepoint);
        }
        false
    }
}
