//! What keeps a pod where it is whatever its move would gain: what it is, and how much has been moved already.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use plimsoll_cluster::{Cluster, PodIndex, Presence, WorkloadId};
use plimsoll_model::{EvictionHint, Key, Move, MovePhase, Node, NodeHealth, Str, Volume, WorkloadKind, format_str};

use crate::pass::{Pace, Situation};
use crate::plan::{Hold, Pause};

const HOUR: i64 = 3600;
/// For how long a move bears on later ones.
pub const REMEMBERED_SECONDS: i64 = 6 * HOUR;
/// The most moves that are under way at once.
const MAX_AT_ONCE: usize = 10;
/// Nothing is moved while more than one in so many nodes is not ready, or has no fresh usage.
const TROUBLE_ONE_IN: usize = 5;
/// The lower of the system's two priorities.
const CLUSTER_CRITICAL: i32 = 2_000_000_000;
/// A replacement is known by being newer than all others of its controller, and times have whole seconds.
const MIN_POD_AGE_SECONDS: i64 = 2;
/// Cluster Autoscaler's mark on a node that it means to remove.
const DELETION_CANDIDATE_TAINT: &str = "DeletionCandidateOfClusterAutoscaler";

/// Whether pods may be moved off the node or on to it. One that a node autoscaler has chosen is left to that.
pub(crate) fn is_in_play(node: &Node) -> bool {
    node.health == NodeHealth::Ready && !node.is_being_removed() && !node.has_taint(DELETION_CANDIDATE_TAINT)
}

/// Says why nothing should be moved, if so many of the healthy nodes have no fresh usage.
pub(crate) fn pause(cluster: &Cluster, situation: &Situation<'_>, n_unmeasured: usize) -> Option<Pause> {
    let has_failed = |record: &Arc<Move>| {
        record.status.phase == MovePhase::Failed && record.spec.expires_at.0 + HOUR > situation.now
    };
    if situation.past.iter().any(has_failed) {
        return Some(Pause::ReplacementFailed);
    }
    let n_nodes = cluster.nodes().count();
    let n_unhealthy = cluster.nodes().filter(|node| node.health != NodeHealth::Ready || node.is_unreachable()).count();
    if n_unhealthy > 1 && n_unhealthy * TROUBLE_ONE_IN > n_nodes {
        return Some(Pause::UnhealthyNodes(n_unhealthy, n_nodes));
    }
    (n_unmeasured * TROUBLE_ONE_IN > n_nodes).then_some(Pause::StaleUsage(n_unmeasured, n_nodes))
}

/// Says why a running pod must stay, if it must.
pub(crate) fn check_pod(cluster: &Cluster, index: PodIndex, situation: &Situation<'_>) -> Result<(), Hold> {
    let pod = &cluster[index].pod;
    let workload = &cluster[cluster[index].workload.ok_or(Hold::Bare)?];
    let has_ephemeral_volume = pod.spec.volumes.iter().any(|volume| matches!(volume, Volume::Ephemeral { .. }));
    let has_local_data = pod.spec.has_empty_dir || pod.spec.has_host_path;
    let hold = match workload.kind() {
        _ if pod.belongs_to_its_node() => Hold::BelongsToNode,
        Some(WorkloadKind::Job | WorkloadKind::CronJob) => Hold::Job,
        None => Hold::UnknownController(workload.id.clone()),
        _ if situation.policy.excluded_namespaces.contains(&pod.meta.namespace) => Hold::Excluded,
        _ if pod.meta.eviction == EvictionHint::OptedOut => Hold::OptedOut,
        _ if pod.priority() >= CLUSTER_CRITICAL => Hold::Critical,
        _ if has_local_data && pod.meta.eviction != EvictionHint::Allowed => Hold::LocalData,
        _ if has_ephemeral_volume => Hold::EphemeralVolume,
        _ if !pod.spec.resource_claims.is_empty() || pod.status.extended_resource_claim.is_some() => Hold::Devices,
        _ if pod.status.resize.is_some() => Hold::Resizing,
        _ if workload.n_old() > 0 => Hold::Rolling,
        _ => return check_size(cluster, index, situation),
    };
    Err(hold)
}

fn check_size(cluster: &Cluster, index: PodIndex, situation: &Situation<'_>) -> Result<(), Hold> {
    let workload = &cluster[cluster[index].workload.ok_or(Hold::Bare)?];
    let is_serving = |pod: &PodIndex| cluster[*pod].state.is_ready() && !cluster[*pod].is_terminating();
    if !workload.pods().any(|pod| pod != index && is_serving(&pod)) {
        return Err(Hold::OnlyReadyPod);
    }
    let is_new = |pod: PodIndex| cluster[pod].pod.meta.created_at > Some(situation.now - MIN_POD_AGE_SECONDS);
    let is_settled = |pod: PodIndex| is_serving(&pod) && !(situation.pace == Pace::Now && is_new(pod));
    let status = workload.autoscaler.as_ref().map(|autoscaler| &autoscaler.status);
    let is_rescaling = status.is_some_and(|it| it.desired_replicas > 0 && it.desired_replicas != it.current_replicas);
    let is_whole = workload.pods().count() == workload.n_wanted() && workload.pods().all(is_settled);
    if is_whole && !is_rescaling && workload.presence() != Presence::Absent { Ok(()) } else { Err(Hold::Scaling) }
}

/// The moves of the last hour, and those under way.
#[derive(Clone, Default)]
pub(crate) struct Tally {
    n_in_hour: u32,
    by_node: HashMap<Str, u32>,
    by_workload: HashMap<Key, u32>,
    n_under_way: usize,
    busy_workloads: HashSet<Key>,
    /// The nodes of the earlier moves that are under way, whose samples do not show them yet.
    busy_nodes: HashSet<Str>,
}

fn key_of(workload: &WorkloadId) -> Key {
    Key { namespace: workload.key.namespace.clone(), name: format_str!("{workload}") }
}

impl Tally {
    pub(crate) fn of(situation: &Situation<'_>) -> Self {
        let mut tally = Self::default();
        for record in situation.past.iter().filter(|record| record.spec.planned_at.0 + HOUR > situation.now) {
            let is_under_way = !record.status.phase.has_ended();
            let nodes = [&record.spec.from, &record.spec.to];
            // A cancelled move counts too, so that one which cannot be made is not tried without end.
            tally.count(Key::new(&record.meta.namespace, &record.spec.workload), nodes, is_under_way);
            if is_under_way {
                tally.busy_nodes.extend(nodes.map(Str::clone));
            }
        }
        tally
    }

    fn count(&mut self, workload: Key, nodes: [&Str; 2], is_under_way: bool) {
        self.n_in_hour += 1;
        for node in nodes {
            *self.by_node.entry(node.clone()).or_default() += 1;
        }
        if is_under_way {
            self.n_under_way += 1;
            self.busy_workloads.insert(workload.clone());
        }
        *self.by_workload.entry(workload).or_default() += 1;
    }

    pub(crate) fn add(&mut self, workload: &WorkloadId, nodes: [&Str; 2], pace: Pace) {
        self.count(key_of(workload), nodes, pace == Pace::Now);
    }

    /// Says why no pod of this workload may leave this node now, if none may.
    pub(crate) fn check(&self, workload: &WorkloadId, from: &Str, situation: &Situation<'_>) -> Result<(), Hold> {
        let key = key_of(workload);
        let policy = situation.policy;
        if self.busy_workloads.contains(&key) || self.busy_nodes.contains(from) || self.n_under_way >= MAX_AT_ONCE {
            return Err(Hold::Busy);
        }
        let has_room = self.n_in_hour < policy.max_moves_per_hour
            && self.by_workload.get(&key).copied().unwrap_or(0) < policy.max_moves_per_workload
            && self.allows_node(from, situation);
        if has_room { Ok(()) } else { Err(Hold::Limit) }
    }

    pub(crate) fn allows_node(&self, node: &Str, situation: &Situation<'_>) -> bool {
        !self.busy_nodes.contains(node)
            && self.by_node.get(node).copied().unwrap_or(0) < situation.policy.max_moves_per_node
    }
}
