//! The node autoscalers' other half, for a driver with a clock: they drain and remove the nodes that are not needed.
//!
//! Upstream: `pkg/controllers/disruption/` in kubernetes-sigs/karpenter, and `core/scaledown/` in cluster-autoscaler.

use std::sync::Arc;

use foldhash::HashMap;
use plimsoll_model::{Node, Object, Str};
use plimsoll_pools::{Manager, PoolIndex, ScaleDown};

use crate::cluster::Cluster;
use crate::drain::{Drain, DrainOptions};
use crate::ids::PodIndex;

/// The defaults of Cluster Autoscaler's `--scale-down-unneeded-time` and `--scale-down-delay-after-add`.
const UNNEEDED_SECONDS: i64 = 600;
/// A node whose pods did not fit elsewhere is left alone for this long, as by `--unremovable-node-recheck-timeout`.
const RECHECK_SECONDS: i64 = 300;
/// A drain that takes longer than this is given up, as after `--max-graceful-termination-sec`.
const MAX_DRAIN_SECONDS: i64 = 600;
/// The pods of at most so many nodes are tried elsewhere in one look.
const MAX_TRIALS: usize = 3;

/// What the node autoscalers remember from one look at the cluster to the next.
#[derive(Default)]
pub struct NodeRemover {
    watched: HashMap<Str, Watched>,
    /// The one node that is being drained, and since when.
    removal: Option<(Arc<Node>, Drain, i64)>,
    n_added: usize,
    /// When Cluster Autoscaler last added a node.
    last_scale_up: Option<i64>,
}

struct Watched {
    /// The node's pods at the last look, without those that belong to it.
    pods: Vec<PodIndex>,
    /// Since when the node has been as its pool wants it before a removal.
    since: i64,
    not_before: i64,
}

impl NodeRemover {
    /// Removes the empty nodes that are due, and starts to drain one more whose pods fit elsewhere. The cluster must be
    /// at rest. Returns how many pods were tried elsewhere.
    pub fn look(&mut self, cluster: &mut Cluster, now: i64) -> usize {
        let is_of_group = |pool: PoolIndex| cluster.pools()[pool].manager == Manager::ClusterAutoscaler;
        if cluster.added_nodes()[self.n_added..].iter().any(|added| is_of_group(added.pool)) {
            self.last_scale_up = Some(now);
        }
        self.n_added = cluster.added_nodes().len();
        let mut n_trials = 0;
        let mut n_tried = 0;
        for (pool, node, pods) in self.due_nodes(cluster, now) {
            let is_draining =
                self.removal.as_ref().is_some_and(|(node, ..)| cluster.pools().of_node(node) == Some(pool));
            if cluster.pool_usage(pool).n_nodes <= cluster.pools()[pool].min_nodes + u32::from(is_draining) {
                continue;
            }
            if pods.is_empty() {
                cluster.remove_node(&node);
            } else if self.removal.is_none() && n_trials < MAX_TRIALS {
                n_trials += 1;
                n_tried += pods.len();
                self.try_to_drain(cluster, node, &pods, now);
            }
        }
        n_tried
    }

    /// The nodes that have been idle for as long as their pools ask, with the fewest pods first.
    fn due_nodes(&mut self, cluster: &Cluster, now: i64) -> Vec<(PoolIndex, Arc<Node>, Vec<PodIndex>)> {
        let mut earlier = std::mem::take(&mut self.watched);
        let mut due = Vec::new();
        for (id, node) in cluster.scheduler().nodes() {
            let Some(pool) = cluster.pools().of_node(node) else { continue };
            let mut pods = cluster.pods_on(&node.meta.name);
            let is_kept =
                node.meta.blocks_scale_down || pods.iter().any(|pod| cluster[*pod].pod.meta.blocks_scale_down);
            pods.retain(|pod| !cluster[*pod].pod.belongs_to_its_node());
            let mut watched =
                earlier.remove(&node.meta.name).unwrap_or(Watched { pods: Vec::new(), since: now, not_before: now });
            let is_half_idle = || {
                let mut usage = cluster
                    .scheduler()
                    .usage(id)
                    .into_iter()
                    .filter(|it| matches!(it.resource.as_str(), "cpu" | "memory"));
                usage.all(|it| it.requested < it.allocatable / 2)
            };
            let (is_idle, seconds) = match cluster.pools()[pool].scale_down {
                ScaleDown::Never => continue,
                ScaleDown::WhenEmpty(seconds) => (pods.is_empty() && watched.pods.is_empty(), seconds as i64),
                ScaleDown::WhenPodsFit(seconds) => (pods == watched.pods, seconds as i64),
                ScaleDown::WhenHalfIdle => {
                    watched.not_before =
                        watched.not_before.max(self.last_scale_up.map_or(now, |time| time + UNNEEDED_SECONDS));
                    (is_half_idle(), UNNEEDED_SECONDS)
                }
            };
            if !is_idle {
                watched.since = now;
            }
            let is_free = !is_kept && !node.unschedulable && !node.is_unreachable();
            if is_idle && is_free && now - watched.since >= seconds && now >= watched.not_before {
                due.push((pool, node.clone(), pods.clone()));
            }
            self.watched.insert(node.meta.name.clone(), Watched { pods, ..watched });
        }
        due.sort_by_key(|(_, _, pods)| pods.len());
        due
    }

    fn try_to_drain(&mut self, cluster: &mut Cluster, node: Arc<Node>, pods: &[PodIndex], now: i64) {
        let is_of_karpenter =
            cluster.pools().of_node(&node).is_some_and(|pool| cluster.pools()[pool].manager == Manager::Karpenter);
        // Cluster Autoscaler keeps a node for a pod with no controller or with local data.
        let options = DrainOptions { force: is_of_karpenter, delete_emptydir_data: is_of_karpenter };
        let may_go = |pod: &PodIndex| {
            let may_be_evicted = options.objection_to(&cluster[*pod].pod).is_none() && cluster[*pod].workload.is_some();
            may_be_evicted && cluster.trial(|cluster| cluster.request_eviction(*pod).is_ok())
        };
        if pods.iter().all(may_go) && fit_elsewhere(cluster, &node, pods) {
            let drain = Drain::start(cluster, std::slice::from_ref(&node), options);
            self.removal = Some((node, drain, now));
        } else if let Some(watched) = self.watched.get_mut(&node.meta.name) {
            watched.not_before = now + RECHECK_SECONDS;
        }
    }

    /// Takes the next step of a removal. If it returns true, let the cluster settle and call it again.
    pub fn advance(&mut self, cluster: &mut Cluster, now: i64) -> bool {
        let Some((node, mut drain, since)) = self.removal.take() else { return false };
        if drain.advance(cluster) {
            self.removal = Some((node, drain, since));
            return true;
        }
        if drain.is_over() {
            cluster.remove_node(&node);
        } else if now - since < MAX_DRAIN_SECONDS {
            self.removal = Some((node, drain, since));
            return false;
        } else if let Some(cordoned) = cluster.scheduler().node(&node.meta.name) {
            cluster.apply(Object::Node(Arc::new(cordoned.cordoned(false))));
        }
        true
    }
}

/// Whether the pods' replacements all get one of the other nodes, with none added and nothing preempted.
fn fit_elsewhere(cluster: &mut Cluster, node: &Node, pods: &[PodIndex]) -> bool {
    cluster.trial(|cluster| {
        let n_unbound = cluster.n_unbound();
        let n_preempted = cluster.preempted().len();
        cluster.set_growth(false);
        cluster.apply(Object::Node(Arc::new(node.cordoned(true))));
        pods.iter().for_each(|pod| cluster.delete_pod(*pod));
        cluster.settle();
        cluster.n_unbound() <= n_unbound && cluster.preempted().len() == n_preempted
    })
}
