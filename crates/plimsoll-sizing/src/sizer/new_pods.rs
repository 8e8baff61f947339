//! Whether new pods can be given a size. One that is refused or fits nowhere would leave the workload short of pods.

use plimsoll_cluster::{Cluster, WorkloadIndex};
use plimsoll_model::{CPU, MEMORY, Pod, PodSpec, ResourceList, Shared};

use super::report::Hold;
use crate::sizes::Sizes;

pub(super) fn check(cluster: &mut Cluster, index: WorkloadIndex, sizes: &Sizes) -> Result<(), Hold> {
    let (next, _) = cluster.admit(cluster.next_pod_of(index).into());
    let sized = next.spec.with(|spec| sizes.give_to_new(spec));

    let mut resizes: Vec<[&PodSpec; 2]> = cluster[index].pods().map(|pod| [&*cluster[pod].pod.spec, &sized]).collect();
    if resizes.is_empty() {
        resizes.push([&next.spec, &sized]);
    }
    let verdict = cluster.admission().check_resizes(&next.meta.namespace, &resizes);
    verdict.map_err(|rejection| Hold::Refused(rejection.to_string()))?;

    let needs = sized.requests();
    let holds = |room: &ResourceList| [CPU, MEMORY].iter().all(|name| needs.amount(name) <= room.amount(name));
    if holds(&next.spec.requests()) || holds(&largest_spec(cluster, index).requests()) {
        return Ok(());
    }
    // A DaemonSet's pod has no choice of node.
    let pod = Pod { spec: sized.clone(), ..Pod::clone(&next) };
    let has_room = !pod.belongs_to_its_node() && cluster.scheduler_for_questions().hosts_with_room(&pod).count() > 0;
    if has_room { Ok(()) } else { Err(Hold::FitsNowhere) }
}

/// What new pods get in place of sizes that have not passed the [`check`].
pub(super) fn reduce(cluster: &mut Cluster, index: WorkloadIndex, sizes: &Sizes) -> Sizes {
    let (next, _) = cluster.admit(cluster.next_pod_of(index).into());
    sizes.reduced(&largest_spec(cluster, index), |sizes| {
        let sized = next.spec.with(|spec| sizes.give_to_new(spec));
        // Such a pod takes no more of a quota than one that runs, so only the LimitRanges are asked.
        cluster.admission().check_resizes(&next.meta.namespace, &[[&sized, &sized]]).is_ok()
    })
}

/// The spec of the workload's running pod that requests most memory, and then most CPU. With none it is the template's.
fn largest_spec(cluster: &Cluster, index: WorkloadIndex) -> Shared<PodSpec> {
    let running = cluster[index].pods().map(|pod| &cluster[pod]).filter(|pod| pod.state.is_running());
    let granted = running.filter(|pod| pod.pod.status.resize.is_none()).map(|pod| &pod.pod.spec);
    let amounts = |spec: &&Shared<PodSpec>| [MEMORY, CPU].map(|name| spec.container_requests().amount(name));
    granted.max_by_key(amounts).unwrap_or(&cluster[index].prototype().spec).clone()
}
