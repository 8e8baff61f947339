//! How many more replicas of a workload fit.

use plimsoll_cluster::{Cluster, Obstacle, Presence, Unjudged, WorkloadId, WorkloadIndex};
use plimsoll_manifest::{Diagnostic, Input};
use plimsoll_model::{MAX_PODS, Object, PODS, WorkloadKind};
use plimsoll_scheduler::PreemptionMode;

use crate::settings::{Progress, unjudged};
use crate::settled::Settled;
use crate::target::Target;

/// The answer of `capacity` for one workload or pod.
#[derive(Clone, Debug)]
pub struct Capacity {
    /// The workload that was scaled up, or the pod that was copied.
    pub subject: WorkloadId,
    /// How many of its pods are on nodes now.
    pub n_running: usize,
    /// How many more fit, with nothing preempted.
    pub n_more: usize,
    /// What stops the next one. It is `None` if the count stopped at the limit of pods in a plan.
    pub obstacle: Option<Obstacle>,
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
    let n_wanted = cluster[workload].n_wanted();
    let n_pod_slots: i64 = cluster.nodes().map(|node| node.allocatable.amount(PODS).min(MAX_PODS.into())).sum();
    let mut size = n_wanted as u32;
    while cluster.obstacle(workload).is_none() && size < MAX_PODS {
        progress(size as usize, n_pod_slots as usize);
        size = (size + size / 4 + 1).min(MAX_PODS);
        cluster.scale(workload, size);
        cluster.settle();
    }
    Capacity {
        subject: cluster[workload].id.clone(),
        n_running,
        n_more: cluster[workload].n_bound().saturating_sub(n_running.max(n_wanted)),
        obstacle: cluster.obstacle(workload),
        unjudged: unjudged(input, cluster),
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
