//! What is known about a failing case, from which edits are suggested.

use std::cmp::Reverse;
use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashMap;
use plimsoll_cluster::{Cluster, Denial, Obstacle, Rejection, WorkloadIndex};
use plimsoll_model::{Node, PODS, Pod, Quantity, Release, ResourceList, Str};
use plimsoll_pools::PoolRefusal;
use plimsoll_scheduler::{Cause, Failure, NodeReport, Plugin, Reason, Verdict};

use crate::problem::Problem;

/// The way in which a case has failed. It only guides guesses: the trial decides which of them are right.
pub(crate) struct Evidence {
    pub(crate) problem: Problem,
    /// How many pods need a node that they do not have.
    pub(crate) n_pods: usize,
    /// What those pods need of new nodes, if it is known.
    pub(crate) demand: Option<Demand>,
    /// The workloads that are hit, each with the number of pods that it needs room for.
    pub(crate) workloads: Vec<(WorkloadIndex, usize)>,
    /// The pod that the API server refuses, as admission leaves it, or the pod whose eviction is the problem.
    pub(crate) pod: Option<Arc<Pod>>,
    /// Why each node has turned the Pending pod down. It is empty if the nodes were not looked at.
    pub(crate) rejections: Vec<RejectedNode>,
    /// The nodes that have held the workloads' pods, and so suit them.
    pub(crate) earlier_nodes: Vec<Arc<Node>>,
    /// Whether old pods are waiting to be replaced.
    pub(crate) is_rollout: bool,
    /// Whether a whole zone is out of reach.
    pub(crate) is_zone_loss: bool,
    /// Whether the workloads are short because their autoscalers have gone to their maxima.
    pub(crate) is_at_maxima: bool,
    /// Whether the pods have one template, so that one change to it could help them all.
    pub(crate) may_edit_pods: bool,
}

/// What some pods need together.
#[derive(Default)]
pub(crate) struct Demand {
    /// The sum of their requests, with their number under `pods`.
    pub(crate) requests: ResourceList,
    /// The most pods of one workload that may need a node each.
    pub(crate) n_kept_apart: usize,
}

impl Demand {
    /// Adds so many copies of a pod.
    pub(crate) fn add(&mut self, pod: &Pod, n_pods: usize) {
        let mut requests = pod.spec.requests();
        requests.set(PODS, Quantity::from_units(1));
        self.requests.add(&requests.times(n_pods));
        if !pod.spec.pod_anti_affinity.required.is_empty() || pod.spec.host_ports(Release::default()).next().is_some() {
            self.n_kept_apart = self.n_kept_apart.max(n_pods);
        }
    }
}

/// A node that has turned a pod down.
pub(crate) struct RejectedNode {
    /// The node as it was before the case.
    pub(crate) node: Arc<Node>,
    pub(crate) plugin: Plugin,
    pub(crate) reasons: Vec<Reason>,
    pub(crate) causes: Vec<Cause>,
}

impl Evidence {
    pub(crate) fn new(problem: Problem, n_pods: usize) -> Self {
        Self {
            problem,
            n_pods,
            demand: None,
            workloads: Vec::new(),
            pod: None,
            rejections: Vec::new(),
            earlier_nodes: Vec::new(),
            is_rollout: false,
            is_zone_loss: false,
            is_at_maxima: false,
            may_edit_pods: true,
        }
    }

    /// Takes the nodes that turned the pod down from the scheduler's explanation.
    pub(crate) fn add_rejections(&mut self, reports: &[NodeReport], find_node: impl Fn(&Str) -> Option<Arc<Node>>) {
        for report in reports {
            if let Verdict::Rejected { plugin, reasons, causes } = &report.verdict
                && let Some(node) = find_node(&report.name)
            {
                self.rejections.push(RejectedNode {
                    node,
                    plugin: *plugin,
                    reasons: reasons.clone(),
                    causes: causes.clone(),
                });
            }
        }
    }

    /// Notes what the first workload's next pod is like, if the problem is that it is refused.
    pub(crate) fn add_refused_pod(&mut self, cluster: &mut Cluster) {
        if let Some((workload, _)) = self.workloads.first().filter(|_| self.rejection().is_some()) {
            self.pod = Some(cluster.admit(Arc::new(cluster.next_pod_of(*workload))).0);
        }
    }

    /// Why the API server refuses the pod, if that is the problem.
    pub(super) fn rejection(&self) -> Option<&Rejection> {
        if let Problem::Stuck(Obstacle::Refused(rejection)) = &self.problem { Some(rejection.cause()) } else { None }
    }

    /// The pod that is Pending, if that is the problem.
    pub(crate) fn pending_pod(&self) -> Option<&Arc<Pod>> {
        if let Problem::Stuck(Obstacle::Pending(pod, _)) = &self.problem { Some(pod) } else { None }
    }

    /// Why each pool adds no node for the Pending pod.
    pub(super) fn pool_refusals(&self, cluster: &mut Cluster) -> Vec<PoolRefusal> {
        let Problem::Stuck(Obstacle::Pending(pod, failure)) = &self.problem else { return Vec::new() };
        cluster.ask_pools(pod, failure).err().unwrap_or_default()
    }

    /// Why an eviction is denied, if that is the problem.
    pub(super) fn denial(&self) -> Option<&Denial> {
        if let Problem::Denied(denial) = &self.problem { Some(denial) } else { None }
    }

    /// Whether the Pending pod is a DaemonSet's, which no other node can help.
    pub(super) fn is_daemon_pod(&self) -> bool {
        self.pending_pod().is_some_and(|pod| pod.belongs_to_its_node())
    }

    /// Whether some node has given one of these reasons.
    pub(super) fn has_reason(&self, reasons: &[Reason]) -> bool {
        let Problem::Stuck(Obstacle::Pending(_, failure)) = &self.problem else { return false };
        let Failure::Unfit { rejections, .. } = &**failure else { return false };
        rejections
            .counts
            .iter()
            .any(|(reason, _)| reasons.contains(if reason.is_taint() { &Reason::Taint } else { reason }))
    }

    /// Groups the rejected nodes for which `key` gives something, and returns the `most` largest groups.
    pub(super) fn commonest<K: Eq + Hash + Clone>(
        &self,
        most: usize,
        key: impl Fn(&RejectedNode) -> Option<K>,
    ) -> Vec<(K, Vec<Arc<Node>>)> {
        let mut places = HashMap::default();
        let mut groups: Vec<(K, Vec<Arc<Node>>)> = Vec::new();
        for rejected in &self.rejections {
            let Some(key) = key(rejected) else { continue };
            let place = *places.entry(key.clone()).or_insert(groups.len());
            if place == groups.len() {
                groups.push((key, Vec::new()));
            }
            groups[place].1.push(rejected.node.clone());
        }
        groups.sort_by_key(|(_, nodes)| Reverse(nodes.len()));
        groups.truncate(most);
        groups
    }
}
