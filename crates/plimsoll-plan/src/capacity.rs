//! How many more replicas of a workload fit.

use plimsoll_manifest::Diagnostic;
use plimsoll_manifest::limits::MAX_PODS;
use plimsoll_model::{Object, WorkloadKind};

use crate::subject::pick;
use crate::world::{Managed, World};
use crate::{Obstacle, Progress, Settled, Target, WorkloadId};

#[derive(Clone, Debug)]
pub struct Capacity {
    pub subject: WorkloadId,
    pub n_running: usize,
    /// With nothing preempted.
    pub n_more: usize,
    /// `None` if the count stopped at the limit of pods in a plan.
    pub obstacle: Option<Obstacle>,
}

impl Settled<'_> {
    /// For a pod, its copies.
    pub fn capacity(&mut self, target: &Target, progress: Progress<'_>) -> Result<Capacity, Box<Diagnostic>> {
        let world = &mut self.world;
        world.end_terminating();
        world.run();
        let i = find(world, target)?;
        let managed = &world.workloads[i];
        let (subject, n_running, n_before) = (managed.id.clone(), managed.n_bound, managed.controller.n_wanted());
        world.preempts = false;
        let (n_more, obstacle) = world.trial(|world| {
            let n_slots: i64 =
                world.scheduler.nodes().map(|(_, it)| it.allocatable.amount(plimsoll_model::PODS).min(1 << 20)).sum();
            let mut size = n_before as u32;
            while world.obstacle(i).is_none() && size < MAX_PODS {
                progress(size as usize, n_slots as usize);
                size = (size + size / 4 + 1).min(MAX_PODS);
                world.scale(i, size);
                world.run();
            }
            let managed = &world.workloads[i];
            (managed.n_bound.saturating_sub(n_running.max(n_before)), world.obstacle(i))
        });
        world.preempts = true;
        Ok(Capacity { subject, n_running, n_more, obstacle })
    }
}

fn find(world: &mut World<'_>, target: &Target) -> Result<usize, Box<Diagnostic>> {
    let input = world.input;
    let refuse = |message: String, help: &str| Err(Box::new(Diagnostic::error(message).help(help)));
    if target.kind == "Pod" {
        let pods = input.objects.iter().filter_map(|it| if let Object::Pod(pod) = it { Some(pod) } else { None });
        let named = pods.filter(|pod| pod.meta.name == target.name).map(|pod| (pod.meta.namespace.clone(), pod));
        let pod = pick(input, target, named.collect())?;
        world.workloads.push(Managed::like(WorkloadId::of_pod(pod), Some(pod), 0));
        return Ok(world.workloads.len() - 1);
    }
    let all = world
        .workloads
        .iter()
        .enumerate()
        .filter(|(_, it)| (&it.id.kind, &it.id.key.name) == (&target.kind, &target.name));
    let i = pick(input, target, all.map(|(i, it)| (it.id.key.namespace.clone(), i)).collect())?;
    let managed = &world.workloads[i];
    match managed.kind() {
        Some(WorkloadKind::DaemonSet) => refuse(
            format!("{} has one pod for each node, and no replicas", managed.id),
            "use `plimsoll check --only daemonset`",
        ),
        Some(WorkloadKind::StatefulSet) if managed.position.is_none() => refuse(
            format!("the input has only the pods of {}", managed.id),
            "add the StatefulSet with -f, or use --live",
        ),
        _ => Ok(i),
    }
}
