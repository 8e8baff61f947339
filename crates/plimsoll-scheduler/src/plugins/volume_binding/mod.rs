//! VolumeBinding lets a pod on to a node that can reach the volumes of its bound claims, and on which each claim that
//! waits for its first consumer finds a volume or can have one made. It then has those claims bound before the pod.
//!
//! Upstream: `pkg/scheduler/framework/plugins/volumebinding/volume_binding.go`, and `binder.go` beside it.

mod matching;
#[cfg(test)]
mod reference;
mod scoring;

use std::sync::Arc;

use plimsoll_model::ExtensionPoint::{self, Filter, PreBind, PreFilter, PreScore, Reserve, Score};
use plimsoll_model::{
    ClaimPhase, ClaimRef, Feature, Key, Object, PersistentVolumeClaim, Pod, Str, UtilizationShapePoint, Volume,
};

use crate::framework::{
    Assumption, BlockingPods, BuiltInPlugin, Candidates, Cause, Change, ClaimBinding, Code, Context, DefaultIn,
    PreBindWrite, Reserved, Scored, Setup, Status,
};
use crate::sets::{NodeId, NodeSet};
use crate::state::{ClusterState, Storage};
use matching::{bindings_on, claims_of, match_claims, nodes_reaching_bound, waits_for_consumer};

#[derive(Clone, Debug, Default)]
pub(crate) struct VolumeBinding {
    shape: Vec<UtilizationShapePoint>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Rejection {
    // At PreFilter.
    #[error("persistentvolumeclaim \"{0}\" not found")]
    ClaimToBindNotFound(Str),
    #[error("waiting for ephemeral volume controller to create the persistentvolumeclaim \"{0}\"")]
    EphemeralClaimAwaited(Str),
    #[error("PVC {}/{} was not created for pod {} (pod is not owner)", .1.namespace, .0, .1)]
    EphemeralClaimNotOwned(Str, Box<Key>),
    #[error("persistentvolumeclaim \"{0}\" bound to non-existent persistentvolume \"{1}\"")]
    ClaimLost(Str, Str),
    #[error("persistentvolumeclaim \"{0}\" is being deleted")]
    ClaimTerminating(Str),
    #[error("pod has unbound immediate PersistentVolumeClaims")]
    UnboundImmediateClaim,

    // At Filter.
    #[error("node(s) didn't match PersistentVolume's node affinity")]
    VolumeAffinity,
    #[error("node(s) had volume node affinity conflict")]
    VolumeAffinityConflict,
    #[error("node(s) didn't find available persistent volumes to bind")]
    NoVolume,
    #[error("node(s) did not have enough free storage")]
    NoStorage,
    #[error("node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)")]
    VolumeMissing,

    // At PreBind.
    #[error("failed to check provisioning pvc: \"{0}\" not found")]
    ClaimDeleted(Str),
    #[error("pv \"{0}\" node affinity doesn't match node \"{1}\"")]
    VolumeOutOfReach(Str, Str),
    #[error("provisioning failed for PVC \"{0}\"")]
    ProvisioningFailed(Str),
}

impl Status for Rejection {
    fn code(&self) -> Code {
        Code::UnschedulableAndUnresolvable
    }

    fn queueing_hints(&self) -> &'static [Change] {
        &[Change::Storage]
    }
}

impl BuiltInPlugin for VolumeBinding {
    const NAME: &'static str = "VolumeBinding";
    const EXTENSION_POINTS: &'static [ExtensionPoint] = &[PreFilter, Filter, PreScore, Score, Reserve, PreBind];
    const REQUIRED_POINTS: &'static [ExtensionPoint] = &[PreFilter];
    const DEFAULT_IN: DefaultIn = DefaultIn::EveryProfile;
    const IGNORES_OTHER_PODS: bool = true;
    const PRE_BIND_ACTIVITY: &'static str = "binding volumes";

    type Rejection = Rejection;
    type PluginState = ();
    type ClassState = ();
    type CycleState = ();

    fn new(setup: &Setup<'_>) -> Self {
        Self { shape: setup.args.volume_binding_shape.clone() }
    }

    fn pre_filter(&self, context: &Context<'_, Self>) -> Result<(), Rejection> {
        let pod = context.pod;
        if pod.spec.volumes.is_empty() {
            return Ok(());
        }
        let storage = &context.cluster.storage;
        for volume in &pod.spec.volumes {
            check_claim_of(volume, pod, storage)?;
        }
        if claims_of(pod, storage).any(|claim| claim.bound_volume().is_none() && !waits_for_consumer(claim, storage)) {
            return Err(Rejection::UnboundImmediateClaim);
        }
        Ok(())
    }

    fn filter(&self, context: &Context<'_, Self>, candidates: &mut Candidates<'_, Rejection>) {
        let Context { pod, cluster, .. } = *context;
        if pod.spec.volumes.is_empty() {
            return;
        }
        // A node gets the reason of the first bound claim that fails on it.
        let mut reaching_all = candidates.nodes().clone();
        let mut missing_one = NodeSet::new();
        for name in claims_of(pod, &cluster.storage).filter_map(PersistentVolumeClaim::bound_volume) {
            match cluster.storage.volume(name) {
                Some(volume) => reaching_all.intersect(&nodes_reaching_bound(volume, cluster)),
                None => missing_one.unite(&std::mem::take(&mut reaching_all)),
            }
        }
        let out_of_reach = candidates.nodes().minus(&reaching_all).minus(&missing_one);
        let unmatched = match_claims(pod, cluster, candidates.nodes(), |_, _, _| {});
        let is_reworded = cluster.release.has(Feature::VolumeAffinityReworded);
        candidates.reject_each([
            (out_of_reach, if is_reworded { Rejection::VolumeAffinity } else { Rejection::VolumeAffinityConflict }),
            (unmatched.no_volume, Rejection::NoVolume),
            (unmatched.no_capacity, Rejection::NoStorage),
            (missing_one, Rejection::VolumeMissing),
        ]);
    }

    fn causes(&self, context: &Context<'_, Self>, _: &Rejection, _: NodeId, _: &mut BlockingPods) -> Vec<Cause> {
        vec![Cause::Claims(context.pod.claim_names().collect())]
    }

    fn score(&self, context: &Context<'_, Self>, feasible: &NodeSet) -> Scored {
        if context.pod.spec.volumes.is_empty() || !context.cluster.release.has(Feature::StorageCapacityScore) {
            return Scored::Skipped;
        }
        scoring::scores(context.pod, context.cluster, feasible, &self.shape)
    }

    fn reserve(&self, context: &Context<'_, Self>, node: NodeId) -> Result<Vec<Reserved>, Rejection> {
        let Context { pod, cluster, .. } = *context;
        let reserve = |binding| {
            let assumption = assumption_for(&binding, cluster.nodes.name(node), &cluster.storage);
            Reserved { is_written: assumption.is_none(), assumption, write: PreBindWrite::BindClaim(binding) }
        };
        if pod.spec.volumes.is_empty() {
            return Ok(Vec::new());
        }
        Ok(bindings_on(node, pod, cluster).into_iter().map(reserve).collect())
    }

    fn is_pre_bind_done(_: &(), cluster: &ClusterState, pod: &Pod, node: NodeId) -> Result<bool, Rejection> {
        let mut are_all_bound = true;
        for name in pod.claim_names() {
            let claim = cluster.storage.claim(&Key::new(&pod.meta.namespace, &name));
            are_all_bound &= is_bound_for(node, claim.ok_or(Rejection::ClaimDeleted(name))?, cluster)?;
        }
        Ok(are_all_bound)
    }

    fn pre_bind_watches(pod: &Pod) -> Vec<Key> {
        pod.claim_names().map(|name| Key::new(&pod.meta.namespace, &name)).collect()
    }

    fn pre_bind_watches_touched_by(cluster: &ClusterState, object: &Object) -> Vec<Key> {
        match object {
            Object::PersistentVolumeClaim(claim) => vec![claim.meta.key()],
            Object::PersistentVolume(volume) => {
                let name = &volume.meta.name;
                let claim_ref = cluster.storage.volume(name).and_then(|known| known.claim_ref.as_ref());
                let reserved_for = claim_ref.map(|reference| &reference.key);
                reserved_for.into_iter().chain(cluster.storage.claims_of_volume(name)).cloned().collect()
            }
            _ => Vec::new(),
        }
    }
}

/// Checks that the claim behind one of the pod's volumes, if it has one, is there and can be used.
fn check_claim_of(volume: &Volume, pod: &Pod, storage: &Storage) -> Result<(), Rejection> {
    let Some(name) = pod.claim_name(volume) else { return Ok(()) };
    let is_ephemeral = matches!(volume, Volume::Ephemeral { .. });
    let Some(claim) = storage.claim(&Key::new(&pod.meta.namespace, &name)) else {
        return Err(if is_ephemeral {
            Rejection::EphemeralClaimAwaited(name)
        } else {
            Rejection::ClaimToBindNotFound(name)
        });
    };
    if claim.phase == Some(ClaimPhase::Lost) {
        return Err(Rejection::ClaimLost(name, claim.spec.volume_name.clone().unwrap_or_default()));
    }
    if claim.meta.terminating {
        return Err(Rejection::ClaimTerminating(name));
    }
    if is_ephemeral && !is_owned_by(claim, pod) {
        return Err(Rejection::EphemeralClaimNotOwned(name, Box::new(pod.meta.key())));
    }
    Ok(())
}

/// Objects that come from manifests have no UIDs, so the name decides where either lacks one.
fn is_owned_by(claim: &PersistentVolumeClaim, pod: &Pod) -> bool {
    let names_pod =
        claim.meta.controller.as_ref().is_some_and(|owner| owner.kind == "Pod" && owner.name == pod.meta.name);
    names_pod && claim.controller_uid.as_ref().is_none_or(|uid| *uid == pod.meta.uid || pod.meta.uid.is_empty())
}

/// The change that writing the binding makes, unless the object says so already.
fn assumption_for(binding: &ClaimBinding, node: &Str, storage: &Storage) -> Option<Assumption> {
    let claim = storage.claim(&binding.claim)?;
    let Some(volume) = &binding.volume else {
        if claim.selected_node.is_some() {
            return None;
        }
        let mut selected = claim.clone();
        Arc::make_mut(&mut selected).selected_node = Some(node.clone());
        let before = Some(Object::PersistentVolumeClaim(claim.clone()));
        return Some(Assumption { before, after: Object::PersistentVolumeClaim(selected) });
    };
    let volume = storage.volume(volume)?;
    if volume.claim_ref.as_ref().is_some_and(|reference| !reference.uid.is_empty()) {
        return None;
    }
    let mut reserved = volume.clone();
    Arc::make_mut(&mut reserved).claim_ref = Some(ClaimRef { key: binding.claim.clone(), uid: claim.meta.uid.clone() });
    Some(Assumption {
        before: Some(Object::PersistentVolume(volume.clone())),
        after: Object::PersistentVolume(reserved),
    })
}

/// Whether the claim is bound to a volume that the node can reach. An error means that it will not be.
fn is_bound_for(node: NodeId, claim: &PersistentVolumeClaim, cluster: &ClusterState) -> Result<bool, Rejection> {
    let node_name = cluster.nodes.name(node);
    let Some(volume) = &claim.spec.volume_name else {
        // A provisioner that fails removes the annotation that selects the node, to have another node tried.
        let is_provisioning = claim.selected_node.as_ref() == Some(node_name);
        let has_reserved_volume =
            || cluster.storage.candidates(claim).next().is_some_and(|best| best.claim_ref.is_some());
        if is_provisioning || has_reserved_volume() {
            return Ok(false);
        }
        return Err(Rejection::ProvisioningFailed(claim.meta.name.clone()));
    };
    // The watch of volumes may be behind that of claims.
    let Some(volume) = cluster.storage.volume(volume) else { return Ok(false) };
    if !nodes_reaching_bound(volume, cluster).contains(node) {
        return Err(Rejection::VolumeOutOfReach(volume.meta.name.clone(), node_name.clone()));
    }
    Ok(claim.bind_completed)
}
