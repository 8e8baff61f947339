//! How many more replicas of a workload fit.

use plimsoll_cluster::{AddedNode, Cluster, Obstacle, Presence, Unjudged, WorkloadId, WorkloadIndex};
use plimsoll_manifest::{Diagnostic, Input};
use plimsoll_model::{MAX_PODS, Object, PODS, WorkloadKind};
use plimsoll_pools::PoolRefusal;
use plimsoll_scheduler::PreemptionMode;

use crate::settings::{Progress, unjudged};
use crate::settled::Settled;
use crate::target::Target;

/// A pool may have no limit, so the count stops at as many pods as Kubernetes supports in a cluster.
const MAX_GROWN_PODS: u32 = 150_000;

/// The answer of `capacity` for one workload or pod.
#[derive(Clone, Debug)]
pub struct Capacity {
    /// The workload that was scaled up, or the pod that was copied.
    pub subject: WorkloadId,
    /// How many of its pods are on nodes now.
    pub n_running: usize,
    /// How many more fit, with nothing preempted.
    pub n_more: usize,
    /// How many of those need no new node.
    pub n_more_on_present_nodes: usize,
    /// The nodes that the pools add for the others.
    pub nodes_added: Vec<AddedNode>,
    /// What stops the next one. It is `None` if the count stopped at `limit`.
    pub obstacle: Option<Obstacle>,
    /// Why each pool adds no node for the next one.
    pub pools: Vec<PoolRefusal>,
    /// The size at which the count stops.
    pub limit: u32,
    /// What the count could not cover.
    pub unjudged: Vec<Unjudged>,
}

impl Settled<'_> {
    /// Scales a workload up, or copies a pod, until one more does not run.
    pub fn capacity(&mut self, target: &Target, progress: Progress<'_>) -> Result<Capacity, Box<Diagnostic>> {
        self.let_time_pass();
        self.cluster.set_preemption(PreemptionMode::Off);
        let capacity = self.cluster.trial(|cluster| {
            let workload = find_workload(cluster, self.recipe.input, target)?;
            Ok(fill(cluster, self.recipe.input, workload, progress))
        });
        self.cluster.set_preemption(PreemptionMode::On);
        capacity
    }
}

fn fill(cluster: &mut Cluster, input: &Input, workload: WorkloadIndex, progress: Progress<'_>) -> Capacity {
    let n_running = cluster[workload].n_bound();
    let n_before = n_running.max(cluster[workload].n_wanted());
    let n_nodes_added = cluster.added_nodes().len();
    let grows = cluster.grows();
    let was_on = cluster.set_growth(false);
    let mut limit = MAX_PODS;
    scale_until_stuck(cluster, workload, limit, progress);
    let n_more_on_present_nodes = cluster[workload].n_bound().saturating_sub(n_before);
    cluster.set_growth(was_on);
    cluster.retry(workload);
    cluster.settle();
    if grows {
        limit = MAX_GROWN_PODS.max(cluster[workload].replicas());
        scale_until_stuck(cluster, workload, limit, progress);
    }
    let obstacle = cluster.obstacle(workload);
    let pools = match &obstacle {
        Some(Obstacle::Pending(pod, failure)) => cluster.ask_pools(pod, failure).err().unwrap_or_default(),
        _ => Vec::new(),
    };
    Capacity {
        subject: cluster[workload].id.clone(),
        n_running,
        n_more: cluster[workload].n_bound().saturating_sub(n_before),
        n_more_on_present_nodes,
        nodes_added: cluster.added_nodes()[n_nodes_added..].to_vec(),
        obstacle,
        pools,
        limit,
        unjudged: unjudged(input, cluster),
    }
}

fn scale_until_stuck(cluster: &mut Cluster, workload: WorkloadIndex, limit: u32, progress: Progress<'_>) {
    let mut size = cluster[workload].n_wanted() as u32;
    while cluster.obstacle(workload).is_none() && size < limit {
        let n_pod_slots: i64 = cluster.nodes().map(|node| node.allocatable.amount(PODS).min(MAX_PODS.into())).sum();
        progress(size as usize, n_pod_slots as usize);
        size = (size + size / 4 + 1).min(limit);
        cluster.scale(workload, size);
        cluster.settle();
    }
}

/// The workload to scale. For a pod, it is one that is made up to own its copies.
fn find_workload(cluster: &mut Cluster, input: &Input, target: &Target) -> Result<WorkloadIndex, Box<Diagnostic>> {
    if target.kind == "Pod" {
        let pods = input.objects.iter().filter_map(|it| if let Object::Pod(pod) = it { Some(pod) } else { None });
        let named = pods.filter(|pod| pod.meta.name == target.name).map(|pod| (pod.meta.namespace.clone(), pod));
        return Ok(cluster.add_owner_of_copies(target.pick(named.collect(), input)?));
    }
    let named = cluster.workloads().filter(|(_, workload)| target.is(&workload.id.kind, &workload.id.key.name));
    let index = target.pick(named.map(|(index, it)| (it.id.key.namespace.clone(), index)).collect(), input)?;
    let workload = &cluster[index];
    let error = match workload.kind() {
        Some(WorkloadKind::DaemonSet) => {
            Diagnostic::error(format!("{} has one pod for each node, and no replicas", workload.id))
                .help("use `plimsoll check --only daemonset`")
        }
        Some(WorkloadKind::StatefulSet) if workload.presence() == Presence::OnlyPods => {
            Diagnostic::error(format!("the input has only the pods of {}", workload.id))
                .help("add the StatefulSet with -f, or use --live")
        }
        _ => return Ok(index),
    };
    Err(Box::new(error))
}
