//! Another storage class, for pods that their volumes tie to nodes which cannot take them.

use std::collections::BTreeMap;
use std::sync::Arc;

use plimsoll_cluster::{Cluster, PodIndex};
use plimsoll_model::{ClaimSpec, Key, Kind, Meta, Object, PersistentVolumeClaim, Pod, Str, Volume};

use super::write::{not_operated, not_operated_workload};
use crate::fixes::evidence::Evidence;
use crate::fixes::remedy::{Inapplicable, MAX_OF_A_KIND, Remedy, Scope};

/// Stops the pods, and makes their claims again under the same names, in a class that the cluster has.
///
/// Copying the data is left to the user.
#[derive(Clone, Debug, PartialEq)]
pub struct MoveVolumes {
    /// The name of the storage class that the claims get.
    pub storage_class: Str,
}

impl Remedy for MoveVolumes {
    fn suggest(evidence: &Evidence, cluster: &mut Cluster) -> Vec<Self> {
        let claims = evidence.pending_pod().map(|pod| tied_claims(pod, cluster)).unwrap_or_default();
        if claims.is_empty() {
            return Vec::new();
        }
        let mut edits = Vec::new();
        for object in cluster.list(Kind::StorageClass) {
            if let Object::StorageClass(class) = object
                && class.can_provision()
                && claims.iter().all(|claim| claim.spec.class_name() != class.meta.name)
                // A volume in another zone would only be lost with that zone.
                && (!evidence.is_zone_loss || cluster.reaches_every_node(class))
            {
                edits.push(Self { storage_class: class.meta.name.clone() });
            }
        }
        edits.truncate(MAX_OF_A_KIND);
        edits
    }

    fn apply(&self, cluster: &mut Cluster, scope: &Scope) -> Result<(), Inapplicable> {
        for &workload in &scope.workloads {
            not_operated_workload(&cluster[workload])?;
        }
        let pods: Vec<PodIndex> = scope.workloads.iter().flat_map(|workload| cluster[*workload].pods()).collect();
        let mut claims = BTreeMap::new();
        for pod in pods {
            let tied = tied_claims(&cluster[pod].pod, cluster);
            if !tied.is_empty() {
                not_operated(&cluster[pod].pod.meta)?;
                cluster.delete_pod(pod);
            }
            claims.extend(tied.into_iter().map(|claim| (claim.meta.key(), claim)));
        }
        if claims.is_empty() {
            return Err(Inapplicable);
        }
        for (key, old) in claims {
            not_operated(&old.meta)?;
            cluster.delete_claim(&key);
            let storage_class_name = Some(self.storage_class.clone());
            let spec = ClaimSpec { storage_class_name, volume_name: None, selector: None, ..old.spec.clone() };
            let claim =
                PersistentVolumeClaim { meta: Meta::named(key.namespace, key.name), spec, ..Default::default() };
            cluster.apply(Object::PersistentVolumeClaim(Arc::new(claim)));
        }
        Ok(())
    }
}

/// The pod's claims whose volumes may be out of some nodes' reach.
pub(crate) fn tied_claims(pod: &Pod, cluster: &Cluster) -> Vec<Arc<PersistentVolumeClaim>> {
    let storage = cluster.scheduler().storage();
    let mut tied = Vec::new();
    for volume in &pod.spec.volumes {
        if let Volume::Claim(name) = volume
            && let Some(claim) = storage.claim(&Key::new(&pod.meta.namespace, name))
            && let Some(volume) = claim.bound_volume().and_then(|name| storage.volume(name))
            // An older volume names its zone in its labels.
            && (volume.node_affinity.is_some() || !volume.meta.labels.is_empty())
        {
            tied.push(claim.clone());
        }
    }
    tied
}

/// Whether one of the pod's volumes can be used only from nodes that are unreachable.
pub(crate) fn has_lost_volume(pod: &Pod, cluster: &Cluster) -> bool {
    let scheduler = cluster.scheduler();
    let is_unreachable = |node| scheduler.node(scheduler.node_name(node)).is_none_or(|node| node.is_unreachable());
    tied_claims(pod, cluster).iter().any(|claim| {
        let volume = claim.bound_volume().and_then(|name| scheduler.storage().volume(name));
        let terms = volume.and_then(|volume| volume.node_affinity.as_ref());
        terms.is_some_and(|terms| scheduler.nodes_matching(terms).iter().all(is_unreachable))
    })
}
