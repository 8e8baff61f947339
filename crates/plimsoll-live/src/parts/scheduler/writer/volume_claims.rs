//! The writes that give a claim its volume, or have one provisioned on a node.
//!
//! Upstream: `pkg/scheduler/framework/plugins/volumebinding/binder.go`.

use plimsoll_client::{ApiPath, Client, Error, Patch};
use plimsoll_model::{Key, Kind, Object, Str};
use plimsoll_scheduler::ClaimBinding;
use serde_json::{Value, json};

use crate::store::Store;

/// A patch of a claim or of a volume, which holds only for the version that the store had.
pub(super) struct ClaimPatch {
    path: ApiPath,
    body: Value,
}

impl ClaimPatch {
    pub(super) fn new(binding: &ClaimBinding, node: &str, store: &Store) -> Self {
        match &binding.volume {
            Some(volume) => Self::reserving_volume(&binding.claim, volume, store),
            None => Self::selecting_node(&binding.claim, node, store),
        }
    }

    /// Points an existing volume at the claim. The volume controller then completes the binding.
    fn reserving_volume(claim: &Key, volume: &Str, store: &Store) -> Self {
        let volume_key = Key::new(&Str::default(), volume);
        let claim_uid = store.get(Kind::PersistentVolumeClaim, claim).map(|entry| entry.object.meta().uid.clone());
        let claim_ref = json!({
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "namespace": claim.namespace,
            "name": claim.name,
            "uid": claim_uid.unwrap_or_default(),
        });
        let resource_version = store.resource_version(Kind::PersistentVolume, &volume_key);
        let mut body = json!({"metadata": {"resourceVersion": resource_version}, "spec": {"claimRef": claim_ref}});

        let stored = store.get(Kind::PersistentVolume, &volume_key).map(|entry| entry.object);
        let is_reserved_by_user =
            matches!(stored, Some(Object::PersistentVolume(volume)) if volume.claim_ref.is_some());
        if !is_reserved_by_user {
            body["metadata"]["annotations"] = json!({"pv.kubernetes.io/bound-by-controller": "yes"});
        }
        Self { path: ApiPath::object(Kind::PersistentVolume, &volume_key), body }
    }

    /// Tells the claim's provisioner which node to make a volume for.
    fn selecting_node(claim: &Key, node: &str, store: &Store) -> Self {
        let metadata = json!({
            "resourceVersion": store.resource_version(Kind::PersistentVolumeClaim, claim),
            "annotations": {"volume.kubernetes.io/selected-node": node},
        });
        Self { path: ApiPath::object(Kind::PersistentVolumeClaim, claim), body: json!({"metadata": metadata}) }
    }

    pub(super) async fn send(&self, client: &Client) -> Result<(), Error> {
        client.patch(&self.path, Patch::Merge, &self.body).await?;
        Ok(())
    }
}
