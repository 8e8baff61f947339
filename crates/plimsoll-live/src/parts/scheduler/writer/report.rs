//! Writes to a pod's status why it is not bound, and deletes the victims of its preemption.

use std::sync::Arc;

use futures_util::future::try_join_all;
use plimsoll_client::Error;
use plimsoll_model::{Pod, Str};
use plimsoll_scheduler::Report;
use serde_json::{Value, json};

use super::pod_client::{MAX_CONFLICTS, PodState, condition_time, not_scheduled};
use super::resource_claims::Versioned;
use super::{WriteError, Writer};
use crate::parts::scheduler::events::Reason;
use crate::task::lock;

impl Writer {
    pub(super) async fn report(
        &self,
        report: &Report,
        resource_version: Str,
        claims: &[Versioned],
    ) -> Result<(), WriteError> {
        let pod = &report.pod;
        let is_inherited = lock(&self.inherited).contains(&pod.meta.uid);
        // Before victims are deleted or devices are given up, the write also shows that the pod is still unbound.
        if report.is_news || is_inherited || !report.victims.is_empty() || !claims.is_empty() {
            let state = self.write_status(pod, resource_version, &status_of(report, is_inherited)).await?;
            if !matches!(state, PodState::Unbound { .. }) {
                // The core learns from an error that the victims were spared.
                return if report.victims.is_empty() { Ok(()) } else { Err(WriteError::RoomNotNeeded) };
            }
        }
        lock(&self.inherited).remove(&pod.meta.uid);

        try_join_all(claims.iter().map(|claim| self.release_claim(pod, claim))).await?;
        let node = report.nominated_node.clone().unwrap_or_default();
        try_join_all(report.victims.iter().map(|victim| self.preempt(victim, pod, &node))).await?;
        Ok(())
    }

    /// Writes a status for as long as the pod is unbound, following it to newer versions. Returns where the pod is.
    async fn write_status(&self, pod: &Pod, mut resource_version: Str, status: &Value) -> Result<PodState, Error> {
        let mut n_conflicts = 0;
        loop {
            match self.client.patch_status(pod, &resource_version, status).await {
                Err(error) if error.is_conflict() && n_conflicts < MAX_CONFLICTS => n_conflicts += 1,
                outcome => return outcome,
            }
            match self.client.read(pod).await? {
                PodState::Unbound { resource_version: newer } => resource_version = newer,
                bound_or_gone => return Ok(bound_or_gone),
            }
        }
    }

    /// Upstream: `pkg/scheduler/framework/preemption/preemption.go`.
    async fn preempt(&self, victim: &Arc<Pod>, preemptor: &Arc<Pod>, node: &Str) -> Result<(), Error> {
        let condition = json!({
            "type": "DisruptionTarget",
            "status": "True",
            "reason": "PreemptionByScheduler",
            "message": format!("{}: preempting to accommodate a higher priority pod", preemptor.spec.scheduler_name()),
            "lastTransitionTime": condition_time(),
        });
        if let Err(error) = self.client.delete_with_condition(victim, &condition).await {
            let is_gone_anyway = matches!(self.client.read(victim).await, Ok(PodState::Gone));
            return if is_gone_anyway { Ok(()) } else { Err(error) };
        }
        tracing::info!("preempted {} on {node} for {}", victim.meta.key(), preemptor.meta.key());
        self.recorder.record(victim, Reason::Preempted { by: preemptor.clone(), node: node.clone() });
        Ok(())
    }
}

/// Upstream: `handleSchedulingFailure` in `pkg/scheduler/schedule_one.go`.
fn status_of(report: &Report, is_inherited: bool) -> Value {
    let reason = if report.is_error { "SchedulerError" } else { "Unschedulable" };
    let mut condition = not_scheduled(reason, &report.message);
    if !report.pod.status.unscheduled {
        condition["lastTransitionTime"] = condition_time();
    }
    // This moves the pod on to a new version even if nothing else changes, which makes an earlier leader's bind fail.
    if is_inherited {
        condition["lastProbeTime"] = condition_time();
    }
    json!({"conditions": [condition], "nominatedNodeName": report.nominated_node})
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Karpenter and Cluster Autoscaler both add a node only for a pod with this condition and no nominated node.
    #[test]
    fn a_pod_that_fits_nowhere_is_left_as_the_node_autoscalers_expect() {
        let message = "0/3 nodes are available: 3 Insufficient cpu.".into();
        let pod = Arc::new(Pod::default());
        let report = Report {
            pod,
            message,
            is_error: false,
            nominated_node: None,
            is_news: true,
            victims: Vec::new(),
            claims_to_release: Vec::new(),
        };
        let status = status_of(&report, false);
        let condition = &status["conditions"][0];
        let seen = ["type", "status", "reason"].map(|field| &condition[field]);
        assert_eq!(seen, ["PodScheduled", "False", "Unschedulable"]);
        // In a patch, null takes an earlier nomination away.
        assert_eq!(status.get("nominatedNodeName"), Some(&Value::Null));

        let status = status_of(&Report { is_error: true, ..report }, false);
        assert_eq!(status["conditions"][0]["reason"], "SchedulerError");
    }
}
