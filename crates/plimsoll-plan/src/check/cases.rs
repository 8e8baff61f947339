//! The changes that are tried, and how each is played.

use std::collections::BTreeMap;
use std::sync::Arc;

use plimsoll_manifest::limits::MAX_PODS;
use plimsoll_manifest::{Diagnostic, some_of};
use plimsoll_model::{Check, Checks, Node, Str, Strategy, WorkloadKind, ZONE_LABEL};

use crate::world::{Evacuation, Scope, World};
use crate::{DrainOptions, Edit};

/// As a node upgrade drains. Bare pods are reported all the same.
const DRAIN: DrainOptions = DrainOptions { force: true, delete_emptydir_data: true };

pub(super) enum Case {
    DaemonSet(usize),
    Rollout(usize),
    Drain(Arc<Node>),
    Zone(Str, Vec<Arc<Node>>),
    /// Whether this workload's replicas share a zone.
    Replicas(usize),
    /// Each workload with its autoscaler's maximum.
    Maxima(BTreeMap<usize, u32>),
}

/// With notes on what there is no sense in trying.
pub(super) fn all(world: &World<'_>, checks: Checks) -> (Vec<Case>, Vec<Diagnostic>) {
    let (nodes, mut zones) = (Vec::from_iter(world.scheduler.nodes().map(|(_, it)| it)), BTreeMap::<_, Vec<_>>::new());
    for node in &nodes {
        node.meta
            .labels
            .get(ZONE_LABEL)
            .inspect(|zone| zones.entry(Str::clone(zone)).or_default().push(Arc::clone(node)));
    }
    let (mut cases, mut notes, mut unknown) = (Vec::new(), Vec::new(), Vec::new());
    let workloads = || world.workloads.iter().enumerate().filter(|(_, it)| it.controller.n_wanted() > 0);
    cases.extend(
        workloads().filter(|(_, it)| it.kind() == Some(WorkloadKind::DaemonSet)).map(|(i, _)| Case::DaemonSet(i)),
    );
    for (i, managed) in workloads().filter(|(_, it)| it.kind().is_some_and(WorkloadKind::has_rollouts)) {
        let rollout = managed.workload().rollout;
        unknown.extend(managed.position.is_none().then_some(&managed.id));
        cases.extend((!rollout.paused && rollout.strategy != Strategy::OnDelete).then_some(Case::Rollout(i)));
    }
    let mut note = |check, message: String| notes.extend(checks.contains(check).then(|| Diagnostic::note(message)));
    if !unknown.is_empty() {
        note(Check::Rollout, format!("no rollout is tried for owners that the input lacks: {}", some_of(unknown, 6)));
    }
    if nodes.len() > 1 {
        cases.extend(nodes.into_iter().cloned().map(Case::Drain));
    } else {
        note(Check::Drain, "no drain is tried, as there is only one node".into());
    }
    if zones.len() > 1 {
        cases.extend(zones.into_iter().map(|(zone, nodes)| Case::Zone(zone, nodes)));
        let serves = |kind| !matches!(kind, WorkloadKind::DaemonSet | WorkloadKind::Job | WorkloadKind::CronJob);
        cases.extend(workloads().filter(|(_, it)| it.kind().is_none_or(serves)).map(|(i, _)| Case::Replicas(i)));
        let waiting = Vec::from_iter(workloads().map(|(_, it)| it).filter(|it| {
            let spreads = &it.controller.spec().prototype().spec.topology_spread_constraints;
            spreads.iter().any(|it| it.hard && it.topology_key == ZONE_LABEL && !it.honor_node_taints)
        }));
        if !waiting.is_empty() {
            let topic = "a lost zone's nodes are taken to be deleted; until they are, a required spread over zones with no \
                `nodeTaintsPolicy: Honor` can keep pods Pending";
            note(Check::ZoneLoss, format!("{topic}: {}", some_of(waiting.iter().map(|it| &it.id), 6)));
        }
    } else {
        note(Check::ZoneLoss, "no zone's loss is tried, as the nodes are not in two or more zones".into());
    }
    let scaled = workloads().filter(|(_, it)| it.kind().is_some_and(WorkloadKind::is_scalable));
    let maxima =
        BTreeMap::from_iter(scaled.filter_map(|(i, _)| Some((i, world.autoscalers.get(&i)?.spec.max_replicas))));
    cases.extend((!maxima.is_empty()).then_some(Case::Maxima(maxima)));
    cases.retain(|case| checks.contains(case.check()));
    (cases, notes)
}

impl Case {
    pub(super) fn check(&self) -> Check {
        match self {
            Self::DaemonSet(_) => Check::DaemonSet,
            Self::Rollout(_) => Check::Rollout,
            Self::Drain(_) => Check::Drain,
            Self::Zone(..) | Self::Replicas(_) => Check::ZoneLoss,
            Self::Maxima(_) => Check::AutoscaleMax,
        }
    }

    pub(super) fn place(&self) -> Option<Str> {
        match self {
            Self::Drain(node) => Some(node.meta.name.clone()),
            Self::Zone(zone, _) => Some(zone.clone()),
            _ => None,
        }
    }

    pub(super) fn play(&self, world: &mut World<'_>) -> Evacuation {
        match self {
            Self::Rollout(i) => {
                world.revise(*i, world.workloads[*i].workload().clone(), true);
                world.retry(*i);
                world.run();
            }
            Self::Drain(node) => {
                world.cordon(node);
                return world.drain(&node.meta.name, DRAIN);
            }
            Self::Zone(_, nodes) => {
                return Evacuation {
                    gone: world.fail(nodes).into_iter().flat_map(|it| it.gone).collect(),
                    denied: Vec::new(),
                };
            }
            Self::Maxima(maxima) => grow(world, maxima.clone()),
            Self::DaemonSet(_) | Self::Replicas(_) => {}
        }
        Evacuation::default()
    }

    /// Goes on once a fix has been made, for the workloads that it is for. A rollout starts.
    pub(super) fn resume(&self, world: &mut World<'_>, scope: &Scope, edits: &[Edit]) -> Evacuation {
        scope.workloads.iter().for_each(|i| world.retry(*i));
        world.run();
        match self {
            Self::Rollout(_) => return self.play(world),
            Self::Drain(node) => {
                let mut pods = world.pods_on(&node.meta.name);
                pods.retain(|index| {
                    let tracked = &world.pods[*index];
                    let is_own =
                        tracked.workload.map_or(scope.bare_pods.contains(index), |i| scope.workloads.contains(&i));
                    // One that tolerates the cordon may have come back, and kubectl would not evict it again.
                    is_own && tracked.replaces.is_none_or(|it| world.pods[it].last_node() != Some(&node.meta.name))
                });
                return world.evict_all(pods);
            }
            Self::Maxima(maxima) if !edits.iter().any(|edit| matches!(edit, Edit::MaxReplicas(_))) => {
                grow(world, scope.workloads.iter().filter_map(|i| Some((*i, *maxima.get(i)?))).collect());
            }
            _ => {}
        }
        Evacuation::default()
    }
}

/// Scales workloads up together, each until it has this size or lacks a pod. So a vast maximum costs nothing.
fn grow(world: &mut World<'_>, mut sizes: BTreeMap<usize, u32>) {
    loop {
        let (workloads, has_room) = (&world.workloads, world.pods.len() < MAX_PODS as usize);
        sizes.retain(|i, most| {
            has_room && workloads[*i].controller.spec().replicas < *most && workloads[*i].shortfall() == 0
        });
        if sizes.is_empty() {
            return;
        }
        for (i, most) in &sizes {
            let replicas = world.workloads[*i].controller.spec().replicas;
            world.scale(*i, (replicas + replicas / 4 + 1).min(*most));
        }
        world.run();
    }
}
