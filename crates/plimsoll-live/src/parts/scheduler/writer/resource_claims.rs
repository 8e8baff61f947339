//! The writes that give a ResourceClaim its devices and its consumer, and that take those away again.
//!
//! The core gives devices to others as soon as it hears how their write has ended. So it hears only once the store
//! shows all that has come of the write, and no request of ours can still land.
//!
//! Upstream: `bindClaim` in `pkg/scheduler/framework/plugins/dynamicresources/dynamicresources.go`.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use plimsoll_client::{ApiPath, Backoff, Error, Patch};
use plimsoll_manifest::StoredDecoder;
use plimsoll_model::{CLAIM_FINALIZER, Key, Kind, Object, Pod, ResourceClaim, Str};
use plimsoll_scheduler::ClaimReservation;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{WriteError, Writer, allocation};

/// As many pods as may be bound at once can all be writing to one claim that they share.
const MAX_CONFLICTS: u32 = 32;
/// If the watch has not shown a write after this long, the claims are listed.
const MAX_WATCH_LAG: Duration = Duration::from_secs(10);
const LOOK_PERIOD: Duration = Duration::from_millis(2);

/// One version of a claim.
#[derive(Clone)]
pub(super) struct Versioned {
    pub(super) claim: Arc<ResourceClaim>,
    pub(super) resource_version: Str,
}

/// Why a claim cannot be reserved as it was decided. Displayed, it is kube-scheduler's text.
#[derive(Debug, thiserror::Error)]
pub(in crate::parts::scheduler) enum ClaimChanged {
    #[error("claim {0} got deleted in the meantime")]
    Deleted(Key),
    #[error("claim {0} got allocated elsewhere in the meantime")]
    Allocated(Key),
    #[error("claim {0} got deallocated elsewhere in the meantime")]
    Deallocated(Key),
}

/// The next write to a claim.
#[derive(Debug, PartialEq, Eq)]
enum Step {
    AddFinalizer,
    WriteStatus,
    Done,
}

/// Says what is left to do for a reservation, on the claim as it is now.
fn next_step(reservation: &ClaimReservation, pod: &Pod, now: &ResourceClaim) -> Result<Step, ClaimChanged> {
    let decided = &reservation.claim;
    let key = || decided.meta.key();
    if now.meta.terminating || (!decided.meta.uid.is_empty() && now.meta.uid != decided.meta.uid) {
        return Err(ClaimChanged::Deleted(key()));
    }
    let Some(present) = &now.allocation else {
        return match &reservation.allocation {
            None => Err(ClaimChanged::Deallocated(key())),
            Some(_) if now.has_finalizer => Ok(Step::WriteStatus),
            Some(_) => Ok(Step::AddFinalizer),
        };
    };
    let expected = reservation.allocation.as_ref().or(decided.allocation.as_ref());
    if !expected.is_some_and(|expected| expected.has_same_devices(present)) {
        return Err(ClaimChanged::Allocated(key()));
    }
    Ok(if now.is_reserved_for(pod) { Step::Done } else { Step::WriteStatus })
}

impl Writer {
    /// Reserves a claim that had this version when the pod was decided.
    pub(super) async fn reserve_claim(
        &self,
        pod: &Pod,
        reservation: &ClaimReservation,
        resource_version: &Str,
    ) -> Result<(), WriteError> {
        let mut current = Versioned { claim: reservation.claim.clone(), resource_version: resource_version.clone() };
        if current.claim.meta.uid.is_empty() {
            let path = ApiPath::collection(Kind::ResourceClaim, &pod.meta.namespace);
            let body = allocation::extended_claim(&current.claim, pod);
            current = decode(&self.client.permit().await.post(&path, &body).await?)?;
        }
        let outcome = self.write_reservation(pod, reservation, &mut current).await;
        self.wait_for_store(&current).await;
        outcome?;
        if !reservation.mappings.is_empty() {
            self.client
                .patch_any_status(pod, &allocation::extended_claim_status(&current.claim, &reservation.mappings))
                .await?;
        }
        Ok(())
    }

    /// Leaves the newest version that it has seen in `current`.
    async fn write_reservation(
        &self,
        pod: &Pod,
        reservation: &ClaimReservation,
        current: &mut Versioned,
    ) -> Result<(), WriteError> {
        let path = ApiPath::object(Kind::ResourceClaim, &current.claim.meta.key());
        let mut backoff = Backoff::default();
        let mut n_conflicts = 0;
        // Whether a write that got no answer could still land on the current version.
        let mut is_in_doubt = false;
        loop {
            let mut patch = json!({"metadata": {"resourceVersion": current.resource_version}});
            let target = match next_step(reservation, pod, &current.claim)? {
                Step::Done => return Ok(()),
                Step::AddFinalizer => {
                    patch["metadata"]["finalizers"] = json!([CLAIM_FINALIZER]);
                    path.clone()
                }
                Step::WriteStatus => {
                    patch["status"] = self.status_of(pod, reservation, &current.claim);
                    path.clone().join("status")
                }
            };
            let mut answer = self.client.permit().await.patch(&target, Patch::Strategic, &patch).await;
            if let Err(error) = answer {
                is_in_doubt |= error.may_have_written();
                n_conflicts += u32::from(error.is_conflict());
                if is_in_doubt {
                    tokio::time::sleep(backoff.after(&error)).await;
                } else if !error.is_conflict() || n_conflicts > MAX_CONFLICTS {
                    return Err(error.into());
                }
                answer = self.client.permit().await.get(&path).await;
            }
            match answer.and_then(|body| decode(&body)) {
                Ok(newest) => {
                    is_in_doubt &= newest.resource_version == current.resource_version;
                    *current = newest;
                }
                Err(Error::Refused(status))
                    if status.is_missing_object(Kind::ResourceClaim, &current.claim.meta.name) =>
                {
                    return Err(ClaimChanged::Deleted(current.claim.meta.key()).into());
                }
                // The write may have landed, so its devices stay held until a read shows what is so.
                Err(_) => is_in_doubt = true,
            }
        }
    }

    fn status_of(&self, pod: &Pod, reservation: &ClaimReservation, claim: &ResourceClaim) -> Value {
        let mut status = json!({"reservedFor": [{"resource": "pods", "name": pod.meta.name, "uid": pod.meta.uid}]});
        if let Some(new) = reservation.allocation.as_ref().filter(|_| claim.allocation.is_none()) {
            status["allocation"] = allocation::allocation(new, self.context.release.get());
        }
        status
    }

    /// Waits until the store has this version of a claim, or a later one.
    async fn wait_for_store(&self, written: &Versioned) {
        let store = &self.context.store;
        let key = written.claim.meta.key();
        let deadline = Instant::now() + MAX_WATCH_LAG;
        // The versions of one kind are numbers that grow.
        let number = |version: &str| version.parse::<u128>().ok();
        let mut has_been_seen = !written.claim.is_for_extended_resources;
        while Instant::now() < deadline {
            match store.get(Kind::ResourceClaim, &key) {
                Some(entry) if entry.resource_version == written.resource_version => return,
                Some(entry) if number(&entry.resource_version) > number(&written.resource_version) => return,
                Some(_) => has_been_seen = true,
                None if has_been_seen => return,
                None => {}
            }
            tokio::time::sleep(LOOK_PERIOD).await;
        }
        store.relist(Kind::ResourceClaim).await;
    }

    /// Takes an unbound pod off a claim, which loses its devices with its last consumer.
    pub(super) async fn release_claim(&self, pod: &Pod, claim: &Versioned) -> Result<(), Error> {
        let Versioned { claim: known, resource_version } = claim;
        let path = ApiPath::object(Kind::ResourceClaim, &known.meta.key());
        if known.is_for_extended_resources {
            self.remove_finalizer(claim).await?;
            self.client.permit().await.delete(&path, &json!({"preconditions": {"uid": known.meta.uid}})).await?;
            return Ok(());
        }
        let status = if known.without(pod).allocation.is_none() {
            json!({"allocation": null, "reservedFor": null, "devices": null})
        } else {
            json!({"reservedFor": [{"$patch": "delete", "uid": pod.meta.uid}]})
        };
        let patch = json!({"metadata": {"resourceVersion": resource_version}, "status": status});
        self.client.permit().await.patch(&path.join("status"), Patch::Strategic, &patch).await?;
        Ok(())
    }

    async fn remove_finalizer(&self, Versioned { claim, resource_version }: &Versioned) -> Result<(), Error> {
        let metadata =
            json!({"resourceVersion": resource_version, "$deleteFromPrimitiveList/finalizers": [CLAIM_FINALIZER]});
        let path = ApiPath::object(Kind::ResourceClaim, &claim.meta.key());
        self.client.permit().await.patch(&path, Patch::Strategic, &json!({"metadata": metadata})).await?;
        Ok(())
    }

    /// Makes certain that no allocation of an earlier scheduler is still on its way, and that the store has all that
    /// have landed. One is sent only to a claim with the finalizer, and fails once that claim has changed.
    pub(in crate::parts::scheduler) async fn fence_claims(&self) {
        let store = &self.context.store;
        let mut backoff = Backoff::default();
        while !store.is(|sync| sync.is_empty(Kind::ResourceSlice)) {
            store.relist(Kind::ResourceClaim).await;
            let awaited = |entry: crate::store::Entry| match entry.object {
                Object::ResourceClaim(claim) if claim.has_finalizer && claim.allocation.is_none() => {
                    Some(Versioned { claim, resource_version: entry.resource_version })
                }
                _ => None,
            };
            let claims: Vec<Versioned> = store.entries(Kind::ResourceClaim).into_iter().filter_map(awaited).collect();
            let outcomes = join_all(claims.iter().map(|claim| self.remove_finalizer(claim))).await;
            // A scheduler that may not write claims has had no predecessor that could.
            let is_undecided = |error: &Error| error.is_conflict() || error.is_transient();
            let Some(error) = outcomes.into_iter().filter_map(Result::err).find(is_undecided) else { return };
            tokio::time::sleep(backoff.after(&error)).await;
        }
    }
}

fn decode(body: &[u8]) -> Result<Versioned, Error> {
    let stored = StoredDecoder::default().decode(Kind::ResourceClaim, &String::from_utf8_lossy(body));
    match stored.map(|stored| (stored.object, stored.resource_version)) {
        Some((Object::ResourceClaim(claim), resource_version)) => Ok(Versioned { claim, resource_version }),
        _ => Err(<serde_json::Error as serde::de::Error>::custom("the answer is not a ResourceClaim").into()),
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_model::{AllocatedDevice, Consumer, DeviceAllocation, Meta};

    use super::*;

    #[test]
    fn a_reservation_goes_on_only_while_the_claim_has_no_other_devices() {
        let pod = Pod { meta: Meta::named("a", "pod"), ..Pod::default() };
        let of = |device: &str| {
            let results = vec![AllocatedDevice { device: device.into(), ..Default::default() }];
            Some(Arc::new(DeviceAllocation { results, ..Default::default() }))
        };
        let mut claim = ResourceClaim { meta: Meta::named("a", "claim"), ..Default::default() };
        let new = ClaimReservation { claim: claim.clone().into(), allocation: of("gpu-0"), mappings: Vec::new() };
        assert_eq!(next_step(&new, &pod, &claim).unwrap(), Step::AddFinalizer);
        claim.has_finalizer = true;
        assert_eq!(next_step(&new, &pod, &claim).unwrap(), Step::WriteStatus);
        claim.allocation = of("gpu-1");
        assert!(matches!(next_step(&new, &pod, &claim), Err(ClaimChanged::Allocated(_))));

        let shared = ClaimReservation { claim: claim.clone().into(), allocation: None, mappings: Vec::new() };
        assert_eq!(next_step(&shared, &pod, &claim).unwrap(), Step::WriteStatus);
        claim.reserved_for.push(Consumer::of(&pod));
        assert_eq!(next_step(&shared, &pod, &claim).unwrap(), Step::Done);
        assert!(matches!(next_step(&shared, &pod, &claim.without(&pod)), Err(ClaimChanged::Deallocated(_))));
    }
}
