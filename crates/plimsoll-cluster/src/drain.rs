//! `kubectl drain`, as a client of the cluster.
//!
//! Upstream: `staging/src/k8s.io/kubectl/pkg/drain/drain.go`, and `filters.go` beside it.

use std::sync::Arc;

use plimsoll_model::{Node, Object, Pod};

use crate::cluster::Cluster;
use crate::ids::PodIndex;
use crate::report::{Denial, Evacuation};

/// The flags of `kubectl drain`. `--ignore-daemonsets` is always on.
#[derive(Clone, Copy, Debug, Default)]
pub struct DrainOptions {
    /// Whether pods with no controller are deleted too.
    pub force: bool,
    /// Whether pods with `emptyDir` volumes are evicted too.
    pub delete_emptydir_data: bool,
}

impl DrainOptions {
    /// Why kubectl refuses to drain a node that has this pod, if it does.
    pub(crate) fn objection_to(self, pod: &Pod) -> Option<Denial> {
        if pod.spec.has_empty_dir && !self.delete_emptydir_data {
            Some(Denial::EmptyDir)
        } else if pod.meta.controller.is_none() && !self.force {
            Some(Denial::Bare)
        } else {
            None
        }
    }
}

/// One run of `kubectl drain` on some nodes, which it takes in turn.
///
/// A node that a budget blocks for good is passed over, and tried again once the others have had their turn.
pub struct Drain {
    options: DrainOptions,
    nodes: Vec<NodeDrain>,
    /// The index of the node whose turn it is.
    turn: usize,
    /// Whether a pod has gone since the first node's last turn.
    has_evicted: bool,
}

struct NodeDrain {
    evacuation: Evacuation,
    /// The pods that have yet to go. They are listed at the node's first turn, as kubectl lists them once.
    remaining: Option<Vec<PodIndex>>,
}

impl Drain {
    /// Cordons all the nodes, so that no pod moves twice.
    pub fn start(cluster: &mut Cluster, nodes: &[Arc<Node>], options: DrainOptions) -> Self {
        for node in nodes {
            cluster.apply(Object::Node(Arc::new(node.cordoned(true))));
        }
        let not_begun = |node: &Arc<Node>| NodeDrain {
            evacuation: Evacuation { node: node.meta.name.clone(), ..Evacuation::default() },
            remaining: None,
        };
        Self { options, nodes: nodes.iter().map(not_begun).collect(), turn: 0, has_evicted: false }
    }

    /// Drains the nodes as far as that goes with no time passing, and says what became of the pods of each.
    /// `progress` is told whose turn it is, and of how many nodes.
    pub fn run(
        cluster: &mut Cluster,
        nodes: &[Arc<Node>],
        options: DrainOptions,
        progress: &mut dyn FnMut(usize, usize),
    ) -> Vec<Evacuation> {
        let mut drain = Self::start(cluster, nodes, options);
        while drain.advance(cluster) {
            progress(drain.turn, nodes.len());
            cluster.settle();
        }
        drain.nodes.into_iter().map(|node| node.evacuation).collect()
    }

    /// Takes the next step. If it returns true, let the cluster settle and call it again.
    ///
    /// If it returns false, the drain is over or waits for a budget. In that case call it again when time has passed.
    pub fn advance(&mut self, cluster: &mut Cluster) -> bool {
        loop {
            while let Some(node) = self.nodes.get_mut(self.turn) {
                if node.evict_what_is_allowed(cluster, self.options) {
                    self.has_evicted = true;
                    return true;
                }
                if node.remaining.iter().flatten().any(|pod| cluster.awaits_starting_pod(*pod)) {
                    return cluster.resume_pending();
                }
                self.turn += 1;
            }
            if cluster.resume_pending() {
                return true;
            }
            self.turn = 0;
            if !std::mem::take(&mut self.has_evicted) {
                return false;
            }
        }
    }

    /// Whether no pod is left that the drain means to evict.
    pub fn is_over(&self) -> bool {
        self.nodes.iter().all(|node| node.remaining.as_ref().is_some_and(Vec::is_empty))
    }

    /// What has become of the pods of each node so far.
    pub fn evacuations(&self) -> impl Iterator<Item = &Evacuation> {
        self.nodes.iter().map(|node| &node.evacuation)
    }
}

impl NodeDrain {
    /// Asks once for the eviction of each remaining pod. Returns whether any has gone.
    fn evict_what_is_allowed(&mut self, cluster: &mut Cluster, options: DrainOptions) -> bool {
        let is_first_turn = self.remaining.is_none();
        let pods = self.remaining.take().unwrap_or_else(|| self.list_pods(cluster, options));
        // No budget is asked about a finished pod, and a budget that it has broken works again.
        let has_freed_budget = is_first_turn
            && self.evacuation.denied.is_empty()
            && cluster.delete_finished_pods_on(&self.evacuation.node);
        let n_gone = self.evacuation.gone.len();
        if !pods.is_empty() {
            self.evacuation.denied.clear();
        }
        let mut remaining = Vec::new();
        for pod in pods {
            let was_stuck = cluster[pod].state.is_stuck_terminating();
            let mut denial = cluster.request_eviction(pod).err();
            if denial.is_none() && !was_stuck {
                self.evacuation.gone.push(pod);
            }
            if let Some(stall) = cluster[pod].state.stall().filter(|stall| stall.is_terminating()) {
                denial = Some(Denial::StaysTerminating(stall.clone()));
            }
            if let Some(denial) = denial {
                self.evacuation.denied.push((pod, denial));
                remaining.push(pod);
            }
        }
        self.remaining = Some(remaining);
        let has_evicted = self.evacuation.gone.len() > n_gone || has_freed_budget;
        if has_evicted {
            // Room on a cordoned node seldom helps a Pending pod, so those are tried again only after each round.
            cluster.suspend_pending();
        }
        has_evicted
    }

    /// The pods to evict. If kubectl objects to one pod, it evicts none from the node.
    fn list_pods(&mut self, cluster: &Cluster, options: DrainOptions) -> Vec<PodIndex> {
        let mut pods = cluster.pods_on(&self.evacuation.node);
        pods.retain(|index| !cluster[*index].pod.belongs_to_its_node());
        for &index in &pods {
            if let Some(denial) = options.objection_to(&cluster[index].pod) {
                self.evacuation.denied.push((index, denial));
            }
        }
        // kubectl has no objection to a pod that has finished.
        pods.extend(cluster.held_pods_on(&self.evacuation.node));
        if self.evacuation.denied.is_empty() { pods } else { Vec::new() }
    }
}
