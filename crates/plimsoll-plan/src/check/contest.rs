//! Whose room a change may take, on a cluster that is too large for every case to be played.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use plimsoll_cluster::{Cluster, WorkloadId, WorkloadIndex};
use plimsoll_model::{Str, WorkloadKind};
use plimsoll_scheduler::{Hosts, NodeId};

use super::reach::Reach;

/// While the nodes that outlast a zone would be less full than this, their pods are taken not to compete for room.
const AMPLE_FILL: f64 = 0.8;

/// The room that the changed workloads share with others. It goes by names, so that it holds on both sides of the change.
#[derive(Clone, Default)]
pub(super) struct Contest {
    /// The workloads with so few places to go to that the changed pods may have taken the last.
    pub(super) squeezed: HashSet<WorkloadId>,
    /// The nodes that hold a pod with fewer places to go to than the node has pods.
    pub(super) tight_nodes: BTreeSet<Str>,
    /// For each set of nodes that some changed workloads can use, how full it is after the change.
    shares: Vec<Share>,
}

#[derive(Clone)]
struct Share {
    nodes: Vec<Str>,
    workloads: Vec<WorkloadId>,
    fill: BTreeMap<Str, f64>,
}

/// What has to be done about the loss of a zone, for the pods of the workloads that do not change.
#[derive(Clone, Default)]
pub(super) struct ZoneContest {
    /// Whether the change may take the room that they would need, so that each zone has to be lost in full.
    pub(super) is_played: bool,
    /// The workloads that take more of nodes which were too few already. Who loses a pod to them is chance.
    pub(super) unjudged: Vec<WorkloadId>,
}

impl Contest {
    /// The cluster is the one after the change.
    pub(super) fn of(cluster: &mut Cluster, reach: &Reach) -> Self {
        let active =
            cluster.workloads().filter(|(_, it)| it.n_wanted() > 0 && it.kind() != Some(WorkloadKind::DaemonSet));
        let (reached, others): (Vec<WorkloadIndex>, Vec<WorkloadIndex>) =
            active.map(|(index, _)| index).partition(|index| reach.covers(&cluster[*index].id));
        let taken: HashSet<NodeId> = reached.iter().flat_map(|it| nodes_of(*it, cluster)).collect();
        let mut contest = Self::default();
        if taken.is_empty() {
            return contest;
        }
        for workload in others {
            contest.add_if_squeezed(workload, &taken, cluster);
        }

        let mut sharers = IndexMap::<Hosts, Vec<WorkloadId>>::new();
        for workload in reached {
            let pod = cluster[workload].prototype().clone();
            if let Some(hosts) = cluster.scheduler_for_questions().possible_hosts(&pod) {
                sharers.entry(hosts).or_default().push(cluster[workload].id.clone());
            }
        }
        for (hosts, workloads) in sharers {
            let nodes: Vec<Str> = hosts.iter().map(|node| cluster.scheduler().node_name(node).clone()).collect();
            contest.shares.push(Share { fill: fill_without_a_zone(&nodes, cluster), nodes, workloads });
        }
        contest
    }

    /// A pod that is placed uses up at most one node for the next. So a drain succeeds if each of its pods has more places
    /// to go to than the node has pods, and a rollout if its pods have more places than they number.
    fn add_if_squeezed(&mut self, workload: WorkloadIndex, taken: &HashSet<NodeId>, cluster: &mut Cluster) {
        let pod = cluster[workload].prototype().clone();
        let scheduler = cluster.scheduler_for_questions();
        if !scheduler.possible_hosts(&pod).is_some_and(|hosts| taken.iter().any(|node| hosts.contains(*node))) {
            return;
        }
        let n_places = scheduler.hosts_with_room(&pod).count();
        let mut is_squeezed = n_places <= cluster[workload].n_wanted();
        for node in nodes_of(workload, cluster) {
            let name = cluster.scheduler().node_name(node);
            if n_places <= cluster.scheduler().pods_on(name).len() {
                self.tight_nodes.insert(name.clone());
                is_squeezed = true;
            }
        }
        if is_squeezed {
            self.squeezed.insert(cluster[workload].id.clone());
        }
    }

    /// Compares how full the nodes are with how full they were in this cluster, which is the one before the change.
    pub(super) fn over_zones(&self, before: &Cluster) -> ZoneContest {
        let mut contest = ZoneContest::default();
        for share in &self.shares {
            let earlier = fill_without_a_zone(&share.nodes, before);
            let earlier = |resource: &Str| earlier.get(resource).copied().unwrap_or(0.0);
            if !share.fill.iter().any(|(resource, fill)| *fill > AMPLE_FILL.max(earlier(resource))) {
                continue;
            }
            // Where nodes are added on demand, how full the present ones are says little.
            if before.grows() || share.fill.keys().all(|resource| earlier(resource) <= 1.0) {
                contest.is_played = true;
            } else {
                contest.unjudged.extend(share.workloads.iter().cloned());
            }
        }
        contest
    }
}

fn nodes_of(workload: WorkloadIndex, cluster: &Cluster) -> impl Iterator<Item = NodeId> {
    cluster[workload].pods().filter_map(|pod| cluster.scheduler().node_id(cluster[pod].state.node()?))
}

/// For each resource, what is requested on these nodes, as a share of what they have without the zone that has most.
fn fill_without_a_zone(nodes: &[Str], cluster: &Cluster) -> BTreeMap<Str, f64> {
    let scheduler = cluster.scheduler();
    let mut requested = BTreeMap::<Str, f64>::new();
    let mut by_zone = HashMap::<Str, HashMap<Option<&Str>, f64>>::default();
    for (id, node) in nodes.iter().filter_map(|name| scheduler.node_id(name).zip(scheduler.node(name))) {
        for usage in scheduler.usage(id) {
            *requested.entry(usage.resource.clone()).or_default() += usage.requested as f64;
            *by_zone.entry(usage.resource).or_default().entry(node.zone()).or_default() += usage.allocatable as f64;
        }
    }
    // Pods that can use only one zone have nowhere to go, however much room they have now.
    requested.retain(|resource, amount| *amount > 0.0 && by_zone[resource].len() > 1);
    for (resource, amount) in &mut requested {
        let zones = &by_zone[resource];
        let largest = zones.iter().filter(|(zone, _)| zone.is_some()).map(|(_, it)| *it).fold(0.0, f64::max);
        *amount /= zones.values().sum::<f64>() - largest;
    }
    requested
}
