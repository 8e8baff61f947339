//! The cases that `diff` plays, and whose findings count in them.

use std::collections::BTreeSet;

use plimsoll_cluster::{Cluster, WorkloadId, WorkloadIndex};
use plimsoll_model::{Check, Checks, Str};

use super::cases::{Case, Cases};
use super::contest::{Contest, ZoneContest};
use super::reach::Reach;

/// Up to this size every case is played, since one workload's pods take room from all others.
pub const MAX_NODES_CHECKED_WHOLE: usize = 200;
/// The drains of one workload's nodes are much alike, so only so many are played for each.
const MAX_DRAINS_PER_WORKLOAD: usize = 4;

/// The part of a large cluster on which a change is judged.
pub(super) struct Narrowing<'a> {
    pub(super) reach: &'a Reach,
    pub(super) contest: Contest,
    pub(super) zones: ZoneContest,
}

/// The cases to play on a cluster. Whether replicas share a zone is left out, since it turns on the luck of a rollout.
pub(super) fn cases(cluster: &Cluster, narrowing: Option<&Narrowing<'_>>) -> Vec<Case> {
    let mut cases = Cases::of(cluster, Checks::from_iter(Check::ALL)).all;
    cases.retain(|case| !matches!(case, Case::OneZone(_)));
    match narrowing {
        Some(narrowing) => narrowing.narrow(cases, cluster),
        None => cases,
    }
}

impl Narrowing<'_> {
    fn narrow(&self, cases: Vec<Case>, cluster: &Cluster) -> Vec<Case> {
        if self.reach.is_nothing() {
            return Vec::new();
        }
        let reached: BTreeSet<WorkloadIndex> =
            cluster.workloads().filter(|(_, it)| self.reach.covers(&it.id)).map(|(index, _)| index).collect();
        let nodes_of = |it: &WorkloadIndex| cluster[*it].pods().filter_map(|pod| cluster[pod].state.node().cloned());
        let drained: BTreeSet<Str> = reached.iter().flat_map(|it| nodes_of(it).take(MAX_DRAINS_PER_WORKLOAD)).collect();
        let hosts: BTreeSet<Str> = reached.iter().flat_map(nodes_of).collect();
        let narrowed = |case: Case| match case {
            Case::DaemonSet(own) | Case::Rollout(own) | Case::NextRun(own) => {
                self.covers(case.check(), &cluster[own].id).then_some(case)
            }
            Case::Drain(ref node) => {
                (drained.contains(node) || self.contest.tight_nodes.contains(node)).then_some(case)
            }
            Case::ZoneLoss(zone) if !self.zones.is_played => {
                (!hosts.is_empty()).then(|| Case::PartialZoneLoss(zone, hosts.clone()))
            }
            case => Some(case),
        };
        cases.into_iter().filter_map(narrowed).collect()
    }

    /// Whether the cases of this check that bear on the workload are played on both sides, so that a finding can be compared.
    pub(super) fn covers(&self, check: Check, id: &WorkloadId) -> bool {
        let is_contested = match check {
            Check::AutoscaleMax => true,
            Check::ZoneLoss => self.zones.is_played,
            Check::DaemonSet | Check::Rollout | Check::Drain => self.contest.squeezed.contains(id),
        };
        is_contested || self.reach.covers(id)
    }
}
