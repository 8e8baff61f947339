//! ResourceClaims: the controller that makes them from templates and frees their devices, and the scheduler's writes.
//!
//! Upstream: `pkg/controller/resourceclaim/controller.go`.

use std::sync::Arc;

use plimsoll_model::{ClaimSource, Consumer, DeviceReadiness, Key, Kind, Object, Pod, ResourceClaim, format_str};
use plimsoll_scheduler::{Change, ClaimReservation, Failure, Reason, claims_of};

use super::Cluster;
use crate::doubt::Doubt;
use crate::ids::PodIndex;

impl Cluster {
    /// Makes the claims that the pod's templates stand for, unless a quota refuses one.
    pub(super) fn create_resource_claims(&mut self, pod: &Pod) -> Result<(), Arc<Failure>> {
        for claim in claims_of(pod, self.scheduler.devices()).collect::<Vec<_>>() {
            if self.scheduler.devices().claim(&claim.meta.key()).is_none() {
                let verdict = self.admission.check_resource_claim(&claim);
                verdict.map_err(|rejection| Arc::new(Failure::ClaimRefused(format_str!("{rejection}"))))?;
                self.put(&Object::ResourceClaim(claim));
            }
        }
        Ok(())
    }

    /// Writes what PreBind asks for. The drivers are taken to get the devices ready.
    pub(super) fn reserve_resource_claim(&mut self, index: PodIndex, reservation: &ClaimReservation) {
        let pod = self[index].pod.clone();
        let mut claim = ResourceClaim::clone(&reservation.claim);
        claim.allocation = reservation.allocation.clone().or(claim.allocation);
        if !claim.is_reserved_for(&pod) {
            claim.reserved_for.push(Consumer::of(&pod));
        }
        if claim.readiness() != DeviceReadiness::Ready {
            self.doubt_pod(index, Doubt::BindingConditions);
        }
        if self.has_unknown_resource_claims && reservation.allocation.is_some() {
            self.doubt_pod(index, Doubt::DevicesInUse);
        }
        self.put(&Object::ResourceClaim(Arc::new(claim)));
    }

    /// Lets go of the pod's devices. With `is_deleted`, the claims that it owns go too.
    pub(super) fn release_resource_claims(&mut self, pod: &Pod, is_deleted: bool) {
        let devices = self.scheduler.devices();
        let claims: Vec<_> = claims_of(pod, devices).chain(devices.extended_claim_of(pod).cloned()).collect();
        for claim in claims {
            self.release_resource_claim(&claim, pod, is_deleted);
        }
    }

    pub(super) fn release_resource_claim(&mut self, claim: &Arc<ResourceClaim>, pod: &Pod, is_deleted: bool) {
        if self.scheduler.devices().claim(&claim.meta.key()).is_none() {
            return;
        }
        if claim.is_owned_by(pod) && (is_deleted || claim.is_for_extended_resources) {
            self.set_object(&Object::ResourceClaim(claim.clone()), false);
        } else {
            self.put(&Object::ResourceClaim(Arc::new(claim.without(pod))));
        }
        self.agenda.queue.handle_change(Change::Devices);
    }

    /// Whether a pod that runs has a claim which the input lacks, so that some device that looks free is not.
    pub(super) fn lacks_claim_of(&self, pod: &Pod) -> bool {
        let devices = self.scheduler.devices();
        let is_known = |claim: &Arc<ResourceClaim>| devices.claim(&claim.meta.key()).is_some();
        let n_needing_none = pod.status.resource_claim_statuses.iter().filter(|(_, claim)| claim.is_none()).count();
        claims_of(pod, devices).filter(is_known).count() + n_needing_none < pod.spec.resource_claims.len()
    }

    /// What the input does not show of the devices for which a pod has failed.
    pub(super) fn doubt_about_devices(&self, pod: &Pod, failure: &Failure) -> Option<Doubt> {
        let devices = self.scheduler.devices();
        let missing =
            |kind: Kind, name: &str| (!self.listed.contains(&kind)).then(|| Doubt::Missing(kind, name.into()));
        match failure {
            Failure::Held { reason: Reason::ResourceClaimNotFound(key), .. } => missing(Kind::ResourceClaim, &key.name),
            Failure::Held { reason: Reason::ResourceClaimAwaited(_), .. } => {
                pod.spec.resource_claims.iter().find_map(|entry| match &entry.source {
                    ClaimSource::Template(name) if devices.template(&Key::new(&pod.meta.namespace, name)).is_none() => {
                        missing(Kind::ResourceClaimTemplate, name)
                    }
                    ClaimSource::Unknown => Some(Doubt::Missing(Kind::ResourceClaim, entry.name.clone())),
                    _ => None,
                })
            }
            Failure::Refused { reason: Reason::DeviceClassNotFound(_, class), .. } => missing(Kind::DeviceClass, class),
            Failure::Unfit { .. } | Failure::NoNodes if pod.spec.resource_claims.is_empty() => None,
            Failure::Unfit { .. } | Failure::NoNodes if self.grows() => Some(Doubt::PoolDevices),
            Failure::Unfit { .. } if !devices.has_slices() && !self.listed.contains(&Kind::ResourceSlice) => {
                Some(Doubt::NoSlices)
            }
            _ => None,
        }
    }
}
