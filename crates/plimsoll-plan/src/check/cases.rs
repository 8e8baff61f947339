//! The changes that are tried, and how each is played.

use std::collections::BTreeSet;
use std::sync::Arc;

use plimsoll_cluster::{Cluster, ClusterWorkload, Drain, DrainOptions, Evacuation, Presence, WorkloadIndex};
use plimsoll_manifest::Diagnostic;
use plimsoll_model::{
    AutoscalerKind, Check, Checks, MAX_PODS, Node, NodeChoice, Object, Str, Strategy, WorkloadKind, ZONE_LABEL, some_of,
};

use super::report::Moment;

/// The flags with which a node upgrade drains. Bare pods are reported all the same.
const UPGRADE: DrainOptions = DrainOptions { force: true, delete_emptydir_data: true };

/// One change that is played on the settled cluster.
#[derive(Clone)]
pub(super) enum Case {
    /// Nothing is played: it asks whether every node has this DaemonSet's pod.
    DaemonSet(WorkloadIndex),
    /// This workload is restarted.
    Rollout(WorkloadIndex),
    /// This CronJob, which is idle, starts a Job.
    NextRun(WorkloadIndex),
    /// The node with this name is drained.
    Drain(Str),
    /// The nodes of this zone fail.
    ZoneLoss(Str),
    /// Those nodes of this zone fail that are among these, and the others are cordoned. It costs little on a large
    /// cluster, and shows all that a zone's loss does to their pods but the contest for room.
    PartialZoneLoss(Str, BTreeSet<Str>),
    /// Nothing is played: it asks what these workloads, in ascending order, are stuck on.
    Standing(Vec<WorkloadIndex>, Moment),
    /// The nodes of this zone fail, and are declared out of service. It asks only about these workloads, in ascending
    /// order, whose pods otherwise stay on those nodes.
    FencedZoneLoss(Str, Vec<WorkloadIndex>),
    /// Nothing is played: it asks whether this workload's replicas share a zone.
    OneZone(WorkloadIndex),
    /// These workloads grow together, each to its autoscaler's maximum. They are in ascending order.
    Maxima(Vec<WorkloadIndex>),
}

/// The cases of some checks, with notes on what there is no sense in trying.
#[derive(Default)]
pub(super) struct Cases {
    pub(super) all: Vec<Case>,
    pub(super) notes: Vec<Diagnostic>,
}

/// The workloads that should have pods.
fn active(cluster: &Cluster) -> impl Iterator<Item = (WorkloadIndex, &ClusterWorkload)> {
    cluster.workloads().filter(|(_, workload)| workload.n_wanted() > 0)
}

impl Cases {
    pub(super) fn of(cluster: &Cluster, checks: Checks) -> Self {
        let mut cases = Self::default();
        // A DaemonSet that lacks pods is reported before its rollout is, which would only repeat that.
        if checks.contains(Check::DaemonSet) {
            let daemon_sets = active(cluster).filter(|(_, workload)| workload.kind() == Some(WorkloadKind::DaemonSet));
            cases.all.extend(daemon_sets.map(|(index, _)| Case::DaemonSet(index)));
        }
        if checks.contains(Check::Rollout) {
            cases.add_rollouts(cluster);
        }
        if checks.contains(Check::Drain) {
            cases.add_drains(cluster);
        }
        if checks.contains(Check::ZoneLoss) {
            cases.add_zone_losses(cluster);
        }
        if checks.contains(Check::AutoscaleMax) {
            cases.add_maxima(cluster);
        }
        cases
    }

    fn add_rollouts(&mut self, cluster: &Cluster) {
        let mut unknown = Vec::new();
        for (index, workload) in active(cluster).filter(|(_, it)| it.kind().is_some_and(WorkloadKind::has_rollouts)) {
            let rollout = workload.object().rollout;
            if workload.presence() == Presence::OnlyPods {
                unknown.push(&workload.id);
            } else if !rollout.paused && rollout.strategy != Strategy::OnDelete {
                self.all.push(Case::Rollout(index));
            }
        }
        let idle = cluster.workloads().filter(|(_, workload)| workload.awaits_next_run());
        self.all.extend(idle.map(|(index, _)| Case::NextRun(index)));
        if !unknown.is_empty() {
            let note = format!("no rollout is tried for owners that the input lacks: {}", some_of(unknown, 6));
            self.notes.push(Diagnostic::note(note));
        }
    }

    fn add_drains(&mut self, cluster: &Cluster) {
        if cluster.nodes().count() > 1 || cluster.grows() {
            self.all.extend(cluster.nodes().map(|node| Case::Drain(node.meta.name.clone())));
        } else {
            self.notes.push(Diagnostic::note("no drain is tried, as there is only one node"));
        }
    }

    fn add_zone_losses(&mut self, cluster: &Cluster) {
        let zones: BTreeSet<&Str> = cluster.nodes().filter_map(|node| node.meta.labels.get(ZONE_LABEL)).collect();
        if zones.len() < 2 {
            self.notes.push(Diagnostic::note("no zone's loss is tried, as the nodes are not in two or more zones"));
            return;
        }
        self.all.extend(zones.into_iter().cloned().map(Case::ZoneLoss));
        let scalable = active(cluster).filter(|(_, workload)| workload.scale().is_some());
        self.all.extend(scalable.map(|(index, _)| Case::OneZone(index)));
    }

    fn add_maxima(&mut self, cluster: &Cluster) {
        let is_autoscaled =
            |it: &ClusterWorkload| it.autoscaler.is_some() && it.kind().is_some_and(WorkloadKind::is_scalable);
        // Only KEDA scales a workload up from no pods.
        let may_grow = |it: &ClusterWorkload| {
            let is_of_keda = it.autoscaler.as_ref().is_some_and(|it| it.kind == AutoscalerKind::ScaledObject);
            it.n_wanted() > 0 || (is_of_keda && it.presence() == Presence::Defined)
        };
        let autoscaled = cluster.workloads().filter(|(_, it)| is_autoscaled(it) && may_grow(it));
        let autoscaled: Vec<_> = autoscaled.map(|(index, _)| index).collect();
        if !autoscaled.is_empty() {
            self.all.push(Case::Maxima(autoscaled));
        }
    }
}

impl Case {
    /// The check that the case belongs to.
    pub(super) fn check(&self) -> Check {
        match self {
            Self::DaemonSet(_) => Check::DaemonSet,
            Self::Rollout(_) | Self::NextRun(_) | Self::Standing(..) => Check::Rollout,
            Self::Drain(_) => Check::Drain,
            Self::ZoneLoss(_) | Self::PartialZoneLoss(..) | Self::FencedZoneLoss(..) | Self::OneZone(_) => {
                Check::ZoneLoss
            }
            Self::Maxima(_) => Check::AutoscaleMax,
        }
    }

    pub(super) fn moment(&self) -> Moment {
        if let Self::Standing(_, moment) = self { *moment } else { Moment::InCase }
    }

    /// The node or the zone that the case takes away.
    pub(super) fn place(&self) -> Option<&Str> {
        if let Self::Drain(place)
        | Self::ZoneLoss(place)
        | Self::PartialZoneLoss(place, _)
        | Self::FencedZoneLoss(place, _) = self
        {
            Some(place)
        } else {
            None
        }
    }

    /// The same case for another node or zone.
    pub(super) fn at(&self, place: Str) -> Self {
        match self {
            Self::Drain(_) => Self::Drain(place),
            Self::FencedZoneLoss(_, workloads) => Self::FencedZoneLoss(place, workloads.clone()),
            Self::PartialZoneLoss(_, nodes) => Self::PartialZoneLoss(place, nodes.clone()),
            _ => Self::ZoneLoss(place),
        }
    }

    pub(super) fn is_zone_loss(&self) -> bool {
        matches!(self, Self::ZoneLoss(_) | Self::PartialZoneLoss(..) | Self::FencedZoneLoss(..))
    }

    /// Plays the change until the cluster has settled. Returns what became of the pods of the nodes that it empties.
    pub(super) fn play(&self, cluster: &mut Cluster) -> Vec<Evacuation> {
        let mut evacuations = Vec::new();
        match self {
            Self::DaemonSet(_) | Self::OneZone(_) | Self::Standing(..) => {}
            Self::Rollout(workload) => {
                cluster.restart(*workload);
                cluster.retry(*workload);
            }
            Self::NextRun(workload) => cluster.start_next_run(*workload),
            Self::Drain(name) => {
                let node = cluster.scheduler().node(name).cloned();
                evacuations = Drain::run(cluster, node.as_slice(), UPGRADE, &mut |_, _| {});
            }
            Self::ZoneLoss(zone) | Self::PartialZoneLoss(zone, _) | Self::FencedZoneLoss(zone, _) => {
                let in_zone = cluster.nodes().filter(|node| node.meta.labels.get(ZONE_LABEL) == Some(zone));
                let mut nodes: Vec<Arc<Node>> = in_zone.filter(|node| !node.is_unreachable()).cloned().collect();
                if let Self::PartialZoneLoss(_, failing) = self {
                    for node in nodes.extract_if(.., |node| !failing.contains(&node.meta.name)) {
                        cluster.apply(Object::Node(Arc::new(node.cordoned(true))));
                    }
                }
                if matches!(self, Self::FencedZoneLoss(..)) && !cluster.is_fencing() {
                    cluster.fence_unreachable_nodes();
                }
                cluster.lose_zone(&NodeChoice::Label(ZONE_LABEL.into(), zone.clone()));
                if !nodes.is_empty() {
                    evacuations = cluster.fail_nodes(&nodes);
                }
            }
            Self::Maxima(workloads) => grow(cluster, workloads.clone()),
        }
        cluster.settle();
        evacuations
    }
}

/// The `maxReplicas` of a workload's autoscaler.
pub(super) fn max_replicas(workload: &ClusterWorkload) -> u32 {
    workload.autoscaler.as_ref().map_or(0, |autoscaler| autoscaler.spec.max_replicas)
}

/// Scales workloads up together in steps, each until it has its maximum or lacks a pod. So a vast maximum costs nothing.
fn grow(cluster: &mut Cluster, mut growing: Vec<WorkloadIndex>) {
    while cluster.pods().len() < MAX_PODS as usize {
        growing.retain(|index| {
            let workload = &cluster[*index];
            workload.replicas() < max_replicas(workload) && workload.shortfall() == 0
        });
        if growing.is_empty() {
            return;
        }
        for &index in &growing {
            let replicas = cluster[index].replicas();
            cluster.scale(index, (replicas + replicas / 4 + 1).min(max_replicas(&cluster[index])));
        }
        cluster.settle();
    }
}
