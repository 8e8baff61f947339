//! A packing in the making, which is kept in step with a scheduler, and whose changes can be rolled back.
//!
//! A node that the packing does not keep is deleted from the scheduler, so that it is no domain of a spread.

use fastrand::Rng;
use index_vec::index_vec;
use plimsoll_model::{Object, Pod};
use plimsoll_scheduler::{Hosts, NodeId, PodId, Scheduler};

use super::answer::Immovable;
use super::ids::{ClassIndex, NodeIndex, PerNode, PerPod, PodIndex};
use super::problem::{Amounts, PackingProblem};

/// What a call to the scheduler costs, where a look at one node's numbers is one step.
const STEPS_PER_CALL: usize = 60;
/// A pod is offered at most this many nodes, so that its cost does not grow with the cluster.
const MOST_OFFERED: usize = 256;

/// Which nodes are kept, and where each pod is.
#[derive(Clone)]
pub(super) struct Placement {
    pub(super) is_kept: PerNode<bool>,
    pub(super) node_of: PerPod<Option<NodeIndex>>,
}

impl Placement {
    pub(super) fn n_kept(&self) -> usize {
        self.is_kept.iter().filter(|is_kept| **is_kept).count()
    }
}

/// An entry of the journal.
pub(super) enum Change {
    PodMoved { pod: PodIndex, from: Option<NodeIndex> },
    NodeAdded(NodeIndex),
    NodeRemoved(NodeIndex),
}

/// A point in the journal, to which the state can be rolled back until the next commit.
#[derive(Clone, Copy)]
pub(super) struct Savepoint(usize);

impl Savepoint {
    /// The state as of the last commit.
    pub(super) const LAST_COMMIT: Self = Self(0);
}

/// A placement, with what follows from it, and a scheduler that has the same nodes and pods.
pub(super) struct State<'a> {
    pub(super) problem: &'a PackingProblem,
    placement: Placement,
    pods_on: PerNode<Vec<PodIndex>>,
    /// What each node has left. It is negative where the input overfills a node.
    free: PerNode<Amounts>,
    /// The pods that belong to each removed node, and come back with it.
    removed_with_node: PerNode<Vec<PodIndex>>,

    scheduler: &'a mut Scheduler,
    /// The scheduler's id of each node that is kept. A node that comes back may get another.
    node_ids: PerNode<Option<NodeId>>,
    /// The reverse of `node_ids`, by [`NodeId::index`].
    nodes_by_id: Vec<NodeIndex>,
    /// The scheduler's id of each pod that is on a node.
    pod_ids: PerPod<Option<PodId>>,

    /// Whether each pod breaks a rule where the settled input has it, such as a spread that has become skewed.
    breaks_rule_in_input: PerPod<bool>,
    /// Whether such pods must be made to keep their rules, if they can move. Otherwise they may stay as they are.
    pub(super) must_mend_input: bool,

    /// The changes since the last commit.
    journal: Vec<Change>,
    /// The effort that has been spent, for the search to limit.
    pub(super) n_steps: usize,
}

impl<'a> State<'a> {
    /// Starts from the placement of the settled input. The scheduler must have every node, and none of the pods.
    pub(super) fn new(problem: &'a PackingProblem, scheduler: &'a mut Scheduler) -> Self {
        let n_nodes = problem.nodes.len();
        let n_pods = problem.pods.len();
        let mut state = Self {
            problem,
            placement: Placement { is_kept: index_vec![true; n_nodes], node_of: index_vec![None; n_pods] },
            pods_on: index_vec![Vec::new(); n_nodes],
            free: problem.allocatable.clone(),
            removed_with_node: index_vec![Vec::new(); n_nodes],
            scheduler,
            node_ids: index_vec![None; n_nodes],
            nodes_by_id: Vec::new(),
            pod_ids: index_vec![None; n_pods],
            breaks_rule_in_input: index_vec![false; n_pods],
            must_mend_input: false,
            journal: Vec::new(),
            n_steps: 0,
        };
        for node in problem.nodes.indices() {
            state.look_up_id(node);
        }
        for (pod, info) in problem.pods.iter_enumerated() {
            state.set_node(pod, info.original_node);
        }
        state.breaks_rule_in_input = problem.pods.indices().map(|pod| !state.is_validly_placed(pod)).collect();
        state.n_steps = 0;
        state
    }

    pub(super) fn placement(&self) -> &Placement {
        &self.placement
    }

    pub(super) fn is_kept(&self, node: NodeIndex) -> bool {
        self.placement.is_kept[node]
    }

    pub(super) fn free(&self, node: NodeIndex) -> &Amounts {
        &self.free[node]
    }

    pub(super) fn pods_on(&self, node: NodeIndex) -> &[PodIndex] {
        &self.pods_on[node]
    }

    pub(super) fn movable_pods_on(&self, node: NodeIndex) -> Vec<PodIndex> {
        self.pods_on[node].iter().copied().filter(|pod| self.problem.is_movable(*pod)).collect()
    }

    /// Returns the pods that are on some node and can move.
    pub(super) fn placed_movable_pods(&self) -> Vec<PodIndex> {
        let is_placed = |pod: PodIndex| self.placement.node_of[pod].is_some();
        self.problem.pods.indices().filter(|pod| self.problem.is_movable(*pod) && is_placed(*pod)).collect()
    }

    /// Whether the node has a pod besides those that belong to it.
    pub(super) fn is_in_use(&self, node: NodeIndex) -> bool {
        self.pods_on[node].iter().any(|pod| self.problem.pods[*pod].immovable != Some(Immovable::BelongsToNode))
    }

    /// Says of each node whether it has a pod that can neither move nor go with the node.
    pub(super) fn nodes_that_must_stay(&self) -> PerNode<bool> {
        let keeps_its_node =
            |pod: &PodIndex| matches!(self.problem.pods[*pod].immovable, Some(Immovable::Pinned | Immovable::Unjudged));
        self.pods_on.iter().map(|pods| pods.iter().any(keeps_its_node)).collect()
    }

    /// Returns what a node that is kept has for the pods that can move, once the others have taken their part.
    pub(super) fn capacity_for_movable_pods(&self, node: NodeIndex) -> Amounts {
        let mut capacity = self.problem.allocatable[node].clone();
        for &pod in &self.pods_on[node] {
            if self.problem.is_movable(pod) {
                continue;
            }
            for (capacity, need) in capacity.iter_mut().zip(self.problem.needs(pod)) {
                *capacity = capacity.saturating_sub(*need).max(0);
            }
        }
        capacity
    }
}

/// Changes, which are all entered in the journal.
impl State<'_> {
    /// Puts a pod that is on no node on this one, if the scheduler accepts it there. Returns whether it does.
    pub(super) fn try_place(&mut self, pod: PodIndex, node: NodeIndex) -> bool {
        let is_accepted = self.scheduler_accepts(pod, node);
        if is_accepted {
            self.move_pod(pod, Some(node));
        }
        is_accepted
    }

    /// Takes a pod off its node, if it has one.
    pub(super) fn evict(&mut self, pod: PodIndex) {
        self.move_pod(pod, None);
    }

    /// Brings a removed node back, with the pods that belong to it.
    pub(super) fn add_node(&mut self, node: NodeIndex) {
        self.journal.push(Change::NodeAdded(node));
        self.set_kept(node, true);
        for pod in self.removed_with_node[node].clone() {
            self.move_pod(pod, Some(node));
        }
    }

    /// Removes a node with all its pods. Finding other nodes for the movable ones is up to the caller.
    pub(super) fn remove_node(&mut self, node: NodeIndex) {
        let mut pods = self.pods_on[node].clone();
        for &pod in &pods {
            self.evict(pod);
        }
        self.journal.push(Change::NodeRemoved(node));
        self.set_kept(node, false);
        pods.retain(|pod| !self.problem.is_movable(*pod));
        self.removed_with_node[node] = pods;
    }

    /// Adds and removes nodes until just the wanted ones are kept.
    pub(super) fn keep_only(&mut self, is_wanted: &PerNode<bool>) {
        for (node, &is_wanted) in is_wanted.iter_enumerated() {
            if is_wanted && !self.is_kept(node) {
                self.add_node(node);
            } else if !is_wanted && self.is_kept(node) {
                self.remove_node(node);
            }
        }
    }

    fn move_pod(&mut self, pod: PodIndex, to: Option<NodeIndex>) {
        self.journal.push(Change::PodMoved { pod, from: self.placement.node_of[pod] });
        self.set_node(pod, to);
    }
}

/// The journal.
impl State<'_> {
    pub(super) fn savepoint(&self) -> Savepoint {
        Savepoint(self.journal.len())
    }

    pub(super) fn changes_since(&self, savepoint: Savepoint) -> &[Change] {
        &self.journal[savepoint.0..]
    }

    pub(super) fn roll_back(&mut self, savepoint: Savepoint) {
        for change in self.journal.split_off(savepoint.0).into_iter().rev() {
            match change {
                Change::PodMoved { pod, from } => self.set_node(pod, from),
                Change::NodeAdded(node) => self.set_kept(node, false),
                Change::NodeRemoved(node) => self.set_kept(node, true),
            }
        }
    }

    /// Makes the changes so far final.
    pub(super) fn commit(&mut self) {
        self.journal.clear();
    }

    /// Returns to a placement that was copied earlier, even before a commit, and commits that.
    pub(super) fn restore(&mut self, placement: &Placement) {
        let has_moved = |pod: &PodIndex| placement.node_of[*pod] != self.placement.node_of[*pod];
        let moved: Vec<_> = self.problem.pods.indices().filter(has_moved).collect();
        self.keep_only(&placement.is_kept);
        for pod in moved {
            self.set_node(pod, placement.node_of[pod]);
        }
        self.commit();
    }
}

/// Questions to the scheduler.
impl State<'_> {
    /// Returns some of the kept nodes that accept the pod, and its original node if that is kept.
    pub(super) fn nodes_with_room(&mut self, pod: PodIndex, rng: &mut Rng) -> Vec<NodeIndex> {
        self.offer(pod, rng, Scheduler::hosts_with_room).0
    }

    /// Returns some of the kept nodes on which room is all that the pod could lack, and its original node if that is
    /// kept. It also says whether other pods keep this one off some node by a rule, such as an anti-affinity.
    pub(super) fn nodes_given_room(&mut self, pod: PodIndex, rng: &mut Rng) -> (Vec<NodeIndex>, bool) {
        let (nodes, n_nodes) = self.offer(pod, rng, Scheduler::hosts_given_room);
        let allowed = self.problem.allowed_nodes(pod);
        self.n_steps += allowed.len() / 8;
        (nodes, n_nodes < allowed.iter().filter(|node| self.is_kept(**node)).count())
    }

    /// Returns the nodes to offer the pod, of those that the question finds, and how many there are in all.
    fn offer(
        &mut self,
        pod: PodIndex,
        rng: &mut Rng,
        ask: impl FnOnce(&mut Scheduler, &Pod) -> Hosts,
    ) -> (Vec<NodeIndex>, usize) {
        let info = &self.problem.pods[pod];
        self.n_steps += STEPS_PER_CALL + self.problem.nodes.len() / 16;
        if info.immovable.is_some() {
            let allowed = self.problem.allowed_nodes(pod);
            let nodes: Vec<_> = allowed.iter().copied().filter(|node| self.is_kept(*node)).collect();
            let n_nodes = nodes.len();
            return (nodes, n_nodes);
        }
        let hosts = ask(self.scheduler, &info.unbound);
        let mut n_nodes = hosts.count();
        let start = if n_nodes > MOST_OFFERED { rng.f64() } else { 0.0 };
        let mut nodes = Vec::with_capacity(n_nodes.min(MOST_OFFERED) + 1);
        nodes.extend(hosts.iter_around(start).take(MOST_OFFERED).map(|id| self.nodes_by_id[id.index()]));
        // The filters judge a newcomer, and a pod may stay on a node that would not let a newcomer on.
        if let Some(original) = info.original_node
            && self.node_ids[original].is_some_and(|id| !hosts.contains(id))
        {
            nodes.push(original);
            n_nodes += 1;
        }
        self.n_steps += nodes.len();
        (nodes, n_nodes)
    }

    /// Whether every pod that is on a node keeps its rules there. No placement is an answer without passing this.
    pub(super) fn is_valid(&mut self) -> bool {
        self.problem.pods.indices().all(|pod| self.is_validly_placed(pod))
    }

    /// Finds a pod of this class whose spread or affinity does not hold.
    pub(super) fn find_violation(&mut self, class: ClassIndex) -> Option<PodIndex> {
        let problem = self.problem;
        self.n_steps += STEPS_PER_CALL;
        // One question settles the spread of a whole class, but affinity has to be checked pod by pod.
        let has_affinity = problem.classes[class].has_required_affinity;
        if !has_affinity && self.scheduler.skews(problem.example_of(class)).is_empty() {
            return None;
        }
        problem.classes[class].pods.iter().copied().find(|pod| !self.is_validly_placed(*pod))
    }

    /// Whether the pod would be accepted where it is, were it the last to come. A pod on no node breaks no rule.
    fn is_validly_placed(&mut self, pod: PodIndex) -> bool {
        let Some(node) = self.placement.node_of[pod] else { return true };
        let is_as_in_input = self.problem.pods[pod].original_node == Some(node);
        let must_be_mended = self.must_mend_input && self.problem.is_movable(pod);
        if is_as_in_input && self.breaks_rule_in_input[pod] && !must_be_mended {
            return true;
        }
        self.set_node(pod, None);
        let is_accepted = self.scheduler_accepts(pod, node);
        self.set_node(pod, Some(node));
        is_accepted
    }

    /// Whether the node passes the filters for a pod that is on no node.
    fn scheduler_accepts(&mut self, pod: PodIndex, node: NodeIndex) -> bool {
        self.n_steps += STEPS_PER_CALL;
        let info = &self.problem.pods[pod];
        let stays = info.original_node == Some(node);
        self.node_ids[node].is_some_and(|id| self.scheduler.accepts(&info.unbound, id, stays))
    }
}

/// The only functions that change the placement. They keep the scheduler in step, and ask and record nothing.
impl State<'_> {
    fn set_node(&mut self, pod: PodIndex, to: Option<NodeIndex>) {
        self.n_steps += STEPS_PER_CALL;
        // Unlike saturating arithmetic, wrapping arithmetic is undone exactly, however large the requests are.
        let needs = self.problem.needs(pod);
        if let Some(id) = self.pod_ids[pod].take()
            && let Some(node) = self.placement.node_of[pod]
        {
            self.scheduler.remove_pod(id);
            self.pods_on[node].retain(|other| *other != pod);
            for (free, need) in self.free[node].iter_mut().zip(needs) {
                *free = free.wrapping_add(*need);
            }
        }
        if let Some(node) = to
            && let Some(id) = self.node_ids[node]
        {
            self.pod_ids[pod] = Some(self.scheduler.assume(self.problem.pods[pod].unbound.clone(), id));
            self.pods_on[node].push(pod);
            for (free, need) in self.free[node].iter_mut().zip(needs) {
                *free = free.wrapping_sub(*need);
            }
        }
        self.placement.node_of[pod] = to;
    }

    fn set_kept(&mut self, node: NodeIndex, is_kept: bool) {
        // For each node that comes or goes, the scheduler also updates what it has cached about the pods' rules.
        self.n_steps += 4 * STEPS_PER_CALL + self.problem.classes.len().min(5_000);
        self.placement.is_kept[node] = is_kept;
        let object = Object::Node(self.problem.nodes[node].clone());
        if is_kept {
            self.scheduler.apply(&object);
        } else {
            self.scheduler.delete(&object);
        }
        self.look_up_id(node);
    }

    fn look_up_id(&mut self, node: NodeIndex) {
        self.node_ids[node] = self.scheduler.node_id(&self.problem.nodes[node].meta.name);
        let Some(id) = self.node_ids[node] else { return };
        if self.nodes_by_id.len() <= id.index() {
            self.nodes_by_id.resize(id.index() + 1, node);
        }
        self.nodes_by_id[id.index()] = node;
    }
}
