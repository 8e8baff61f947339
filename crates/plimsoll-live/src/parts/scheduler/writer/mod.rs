//! Carries out the core's actions on the API server.
//!
//! Each write names the version of the object that it was decided on. So a write that is delayed, even from a process
//! that has lost the Lease since, cannot land on an object that anyone has changed in the meantime.

mod allocation;
mod bind;
mod pod_client;
mod report;
mod resource_claims;
mod volume_claims;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use foldhash::HashSet;
use plimsoll_client::Error;
use plimsoll_model::{Feature, Kind, Pod, ResourceClaim, Str};
use plimsoll_scheduler::{Action, ClaimReservation, PreBindWrite};
use serde_json::json;
use tokio::time::Instant;

use self::bind::BindOutcome;
use self::pod_client::{PodClient, PodState};
use self::resource_claims::{ClaimChanged, Versioned};
use self::volume_claims::ClaimPatch;
use super::events::{EventRecorder, Reason};
use super::extenders::{ExtenderError, Extenders};
use super::metrics::SchedulerMetrics;
use crate::context::Context;
use crate::leader_client::LeaderClient;
use crate::store::Store;
use crate::task::lock;

/// An action, with what the store had on its objects at the moment of the decision.
pub(super) struct Write {
    pub(super) action: Action,
    /// The `resourceVersion` of the action's pod.
    pod_version: Str,
    /// The action's PreBind writes, if it has any.
    pre_binds: Vec<PreBind>,
    /// The ResourceClaims that the action lets go of.
    claims_to_release: Vec<Versioned>,
    attempt_began: Instant,
}

enum PreBind {
    Volume(ClaimPatch),
    /// The claim had this `resourceVersion`.
    Devices(ClaimReservation, Str),
}

impl Write {
    pub(super) fn new(action: Action, store: &Store, attempt_began: Instant) -> Self {
        let pod_version = action.pod().map(|pod| store.resource_version(Kind::Pod, &pod.meta.key()));
        let version_of = |claim: &ResourceClaim| store.resource_version(Kind::ResourceClaim, &claim.meta.key());
        let mut pre_binds = Vec::new();
        let mut claims_to_release = Vec::new();
        match &action {
            Action::PreBind { node, writes, .. } => pre_binds.extend(writes.iter().map(|write| match write {
                PreBindWrite::BindClaim(binding) => PreBind::Volume(ClaimPatch::new(binding, node, store)),
                PreBindWrite::ReserveClaim(it) => PreBind::Devices(it.clone(), version_of(&it.claim)),
            })),
            Action::Report(report) => {
                let versioned =
                    |claim: &Arc<_>| Versioned { resource_version: version_of(claim), claim: claim.clone() };
                claims_to_release.extend(report.claims_to_release.iter().map(versioned));
            }
            Action::Bind { .. } | Action::Consult { .. } | Action::Pass => {}
        }
        Self { action, pod_version: pod_version.unwrap_or_default(), pre_binds, claims_to_release, attempt_began }
    }
}

/// Why an action was not carried out.
#[derive(Debug, thiserror::Error)]
pub(super) enum WriteError {
    /// A preemptor is bound or gone, so its victims were spared.
    #[error("the pod no longer needs room")]
    RoomNotNeeded,
    #[error(transparent)]
    Request(#[from] Error),
    #[error(transparent)]
    Claim(#[from] ClaimChanged),
    #[error(transparent)]
    Extender(#[from] ExtenderError),
}

/// One is made for each term as the leader.
pub(super) struct Writer {
    pub(super) context: Arc<Context>,
    client: PodClient,
    pub(super) recorder: Arc<EventRecorder>,
    pub(super) metrics: Arc<SchedulerMetrics>,
    /// The UIDs of the pods that an earlier leader left unbound, and for which a bind of its own may yet arrive.
    inherited: Mutex<HashSet<Str>>,
}

impl Writer {
    pub(super) fn new(
        context: Arc<Context>,
        client: Arc<LeaderClient>,
        recorder: Arc<EventRecorder>,
        metrics: Arc<SchedulerMetrics>,
    ) -> Self {
        Self { context, client: PodClient::new(client), recorder, metrics, inherited: Mutex::default() }
    }

    /// Notes which of the cluster's pods an earlier leader may still be binding.
    pub(super) fn inherit_unbound(&self, pods: &[Arc<Pod>]) {
        let unbound = pods.iter().filter(|pod| pod.node_name.is_none() && !pod.is_finished());
        lock(&self.inherited).extend(unbound.map(|pod| pod.meta.uid.clone()));
    }

    pub(super) async fn carry_out(&self, write: &Write) -> Result<(), WriteError> {
        let outcome = match &write.action {
            Action::Bind { pod, node, n_attempts, waited } => self.bind(write, pod, node, *n_attempts, *waited).await,
            Action::PreBind { pod, node, .. } => self.pre_bind(pod, node, &write.pre_binds).await,
            Action::Report(report) => {
                self.metrics.observe_failure(report, write.attempt_began.elapsed());
                self.recorder.record(&report.pod, Reason::FailedScheduling { message: report.message.clone() });
                self.report(report, write.pod_version.clone(), &write.claims_to_release).await
            }
            Action::Consult { .. } | Action::Pass => Ok(()),
        };
        if let Err(error) = &outcome
            && let Some(pod) = write.action.pod()
        {
            tracing::warn!("a write for {} failed, and it will be tried again: {error}", pod.meta.key());
        }
        outcome
    }

    async fn bind(
        &self,
        write: &Write,
        pod: &Arc<Pod>,
        node: &Str,
        n_attempts: u32,
        waited: Duration,
    ) -> Result<(), WriteError> {
        let sent = Instant::now();
        let outcome = match self.bind_by_extender(pod, node).await.transpose() {
            Some(outcome) => outcome,
            None => bind::bind(&self.client, pod, node, write.pod_version.clone()).await.map_err(Into::into),
        };
        self.metrics.observe_bind(pod, outcome.is_ok(), sent.elapsed());
        if outcome? == BindOutcome::OnOurNode {
            tracing::debug!("bound {} to {node}", pod.meta.key());
            self.metrics.observe_scheduled(pod, n_attempts, write.attempt_began.elapsed(), waited);
            self.recorder.record(pod, Reason::Scheduled { node: node.clone() });
        }
        Ok(())
    }

    /// It is `None` if no extender binds the pod.
    async fn bind_by_extender(&self, pod: &Pod, node: &Str) -> Result<Option<BindOutcome>, WriteError> {
        let extenders = Extenders::of(pod, &self.context);
        if !extenders.has_binder() {
            return Ok(None);
        }
        // Only the leader may ask for a bind.
        self.client.permit().await;
        match extenders.bind(node).await {
            Ok(is_bound) => Ok(is_bound.then_some(BindOutcome::OnOurNode)),
            // An extender's binding names no version, so nothing can keep it from landing later.
            Err(error) => match self.client.read(pod).await {
                Ok(PodState::Bound { node: bound_to }) if bound_to == *node => Ok(Some(BindOutcome::OnOurNode)),
                Ok(PodState::Bound { .. } | PodState::Gone) => Ok(Some(BindOutcome::NotNeeded)),
                _ => Err(error.into()),
            },
        }
    }

    async fn pre_bind(&self, pod: &Pod, node: &Str, writes: &[PreBind]) -> Result<(), WriteError> {
        // This tells a node autoscaler that the node is needed. The pod can be bound without it.
        if self.context.release.get().has(Feature::NominationBeforeBinding)
            && pod.status.nominated_node_name.as_ref() != Some(node)
            && let Err(error) = self.client.patch_any_status(pod, &json!({"nominatedNodeName": node})).await
        {
            tracing::debug!("cannot nominate {} for {node}: {error}", pod.meta.key());
        }
        for write in writes {
            match write {
                PreBind::Volume(patch) => patch.send(self.client.permit().await).await?,
                PreBind::Devices(reservation, version) => self.reserve_claim(pod, reservation, version).await?,
            }
        }
        Ok(())
    }
}
