//! The claims that a pod uses.
//!
//! Upstream: `foreachPodResourceClaim` in `dynamicresources.go`, and `Name` in
//! `staging/src/k8s.io/dynamic-resource-allocation/resourceclaim/resourceclaim.go`.

use std::sync::Arc;

use plimsoll_devices::Inventory;
use plimsoll_model::{
    ClaimSource, Key, Pod, PodResourceClaim, ResourceClaim, Str, format_str, name_suffix, stable_hash,
};

use super::Rejection;

/// The longest that the start of a made-up name is, as with `generateName`.
const MAX_PREFIX_LEN: usize = 57;

/// The name of a claim that is made for this pod, for the entry or the purpose of that name. It is the same in every run.
pub fn claim_name_for(pod: &Pod, entry: &str) -> Str {
    let prefix = format_str!("{}-{entry}", pod.meta.name);
    let prefix = prefix[..prefix.floor_char_boundary(MAX_PREFIX_LEN)].trim_end_matches(['-', '.']);
    let seed = stable_hash(&(pod.meta.name.as_str(), pod.meta.uid.as_str(), entry));
    // A name that has been cut no longer tells two pods apart, so more is left to the suffix.
    format_str!("{prefix}-{}", name_suffix(seed, if prefix.len() + 2 < MAX_PREFIX_LEN { 5 } else { 12 }))
}

/// The claims of the pod's entries, but for those that cannot be had. One that is still to be made from a template is
/// not in the inventory.
pub fn claims_of<'a>(pod: &'a Pod, devices: &'a Inventory) -> impl Iterator<Item = Arc<ResourceClaim>> + 'a {
    pod.spec.resource_claims.iter().filter_map(|entry| claim_of(entry, pod, devices).ok().flatten())
}

/// The entry's claim, or `None` if it needs none.
///
/// Where the inventory has the entry's template, as it does offline, the claim controller is taken to have acted.
pub(super) fn claim_of(
    entry: &PodResourceClaim,
    pod: &Pod,
    devices: &Inventory,
) -> Result<Option<Arc<ResourceClaim>>, Rejection> {
    let key = |name: &Str| Key::new(&pod.meta.namespace, name);
    let made = pod.status.resource_claim_statuses.iter().find(|(name, _)| *name == entry.name).map(|(_, claim)| claim);
    let name = match (&entry.source, made) {
        (ClaimSource::Claim(name), _) | (_, Some(Some(name))) => name.clone(),
        (_, Some(None)) => return Ok(None),
        (_, None) => claim_name_for(pod, &entry.name),
    };
    let is_shared = matches!(entry.source, ClaimSource::Claim(_));
    let Some(claim) = devices.claim(&key(&name)) else {
        let template = if let ClaimSource::Template(it) = &entry.source { devices.template(&key(it)) } else { None };
        return match template {
            Some(template) => Ok(Some(Arc::new(ResourceClaim::owned_by(pod, name, template.devices.clone())))),
            None if is_shared || made.is_some() => Err(Rejection::ResourceClaimNotFound(key(&name).into())),
            None => Err(Rejection::ResourceClaimAwaited(pod.meta.key().into())),
        };
    };
    if claim.meta.terminating {
        return Err(Rejection::ResourceClaimTerminating(name));
    }
    if !is_shared && !claim.is_owned_by(pod) {
        return Err(Rejection::ResourceClaimNotOwned(name, pod.meta.key().into()));
    }
    Ok(Some(claim.clone()))
}
