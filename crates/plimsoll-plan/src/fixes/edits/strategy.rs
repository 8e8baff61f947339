//! Other strategies for a rollout that sticks.

use plimsoll_cluster::{Cluster, Stall};
use plimsoll_model::{IntOrPercent, Strategy, WorkloadKind};

use super::write::edit_workload;
use crate::fixes::evidence::Evidence;
use crate::fixes::remedy::{Inapplicable, Remedy, Scope};

/// Sets `maxSurge: 0` and `maxUnavailable: 1`, so that an old pod makes room for each new one.
#[derive(Clone, Debug, PartialEq)]
pub struct NoSurge;

impl Remedy for NoSurge {
    fn suggest(evidence: &Evidence, _: &mut Cluster) -> Vec<Self> {
        if evidence.is_rollout { vec![Self] } else { Vec::new() }
    }

    fn apply(&self, cluster: &mut Cluster, scope: &Scope) -> Result<(), Inapplicable> {
        for &index in &scope.workloads {
            let is_plain_canary = cluster[index].kind() == Some(WorkloadKind::Rollout)
                && cluster[index].object().rollout.strategy != Strategy::BlueGreen;
            if !is_plain_canary
                && !matches!(cluster[index].kind(), Some(WorkloadKind::Deployment | WorkloadKind::DaemonSet))
            {
                return Err(Inapplicable);
            }
            edit_workload(cluster, index, |workload| {
                workload.rollout.strategy = Strategy::RollingUpdate {
                    max_surge: IntOrPercent::Int(0),
                    max_unavailable: IntOrPercent::Int(1),
                    partition: 0,
                };
            })?;
        }
        Ok(())
    }
}

/// Sets a Deployment's `strategy.type: Recreate`, so that the old pods give up their volumes first.
#[derive(Clone, Debug, PartialEq)]
pub struct Recreate;

impl Remedy for Recreate {
    fn suggest(evidence: &Evidence, _: &mut Cluster) -> Vec<Self> {
        let awaits_volume = matches!(evidence.problem.stall(), Some(Stall::MultiAttach { .. }));
        if evidence.is_rollout && awaits_volume { vec![Self] } else { Vec::new() }
    }

    fn apply(&self, cluster: &mut Cluster, scope: &Scope) -> Result<(), Inapplicable> {
        for &index in &scope.workloads {
            if cluster[index].kind() != Some(WorkloadKind::Deployment) {
                return Err(Inapplicable);
            }
            edit_workload(cluster, index, |workload| workload.rollout.strategy = Strategy::Recreate)?;
        }
        Ok(())
    }
}

/// Sets a DaemonSet's `maxUnavailable` to this number, which is one more than its pods that stay Terminating take up.
#[derive(Clone, Debug, PartialEq)]
pub struct RaiseMaxUnavailable(pub u32);

impl Remedy for RaiseMaxUnavailable {
    fn suggest(evidence: &Evidence, cluster: &mut Cluster) -> Vec<Self> {
        let workloads = evidence.workloads.iter().map(|(index, _)| &cluster[*index]);
        let daemon_sets = workloads.filter(|workload| workload.kind() == Some(WorkloadKind::DaemonSet));
        match daemon_sets.map(|workload| workload.terminating_pods().count()).max() {
            Some(n_stuck @ 1..) if evidence.is_rollout => vec![Self(n_stuck as u32 + 1)],
            _ => Vec::new(),
        }
    }

    fn apply(&self, cluster: &mut Cluster, scope: &Scope) -> Result<(), Inapplicable> {
        for &index in &scope.workloads {
            edit_workload(cluster, index, |workload| {
                if let Strategy::RollingUpdate { max_unavailable, .. } = &mut workload.rollout.strategy {
                    *max_unavailable = IntOrPercent::Int(self.0);
                }
            })?;
        }
        Ok(())
    }
}
