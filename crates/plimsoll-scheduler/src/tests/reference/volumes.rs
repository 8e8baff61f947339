use std::collections::BTreeSet;

use plimsoll_model::{
    AccessMode, ClaimPhase, Node, PersistentVolume, PersistentVolumeClaim, Pod, StorageClass, Str, Volume, ZONE_LABEL,
};

use super::filters::{Check, require, unless};
use super::{Attempt, Placed, Rejection, Resident, World, admits, all, holds};
use crate::{Plugin, Reason};

impl World {
    fn claim(&self, pod: &Pod, name: &Str) -> Option<&PersistentVolumeClaim> {
        let mut claims = all!(self, PersistentVolumeClaim);
        claims.find(|it| it.meta.name == *name && it.meta.namespace == pod.meta.namespace).map(|it| &**it)
    }

    fn claims(&self, pod: &Pod) -> Vec<&PersistentVolumeClaim> {
        pod.claim_names().filter_map(|name| self.claim(pod, &name)).collect()
    }

    fn volume(&self, name: &Str) -> Option<&PersistentVolume> {
        all!(self, PersistentVolume).find(|it| it.meta.name == *name).map(|it| &**it)
    }

    fn class(&self, claim: &PersistentVolumeClaim) -> Option<&StorageClass> {
        all!(self, StorageClass).find(|it| it.meta.name == claim.spec.class_name()).map(|it| &**it)
    }

    /// The driver of each of the pod's volumes, and something that tells it from the driver's others.
    fn attached_by(&self, pod: &Pod) -> Vec<(Str, String)> {
        let identify =
            |claim: &PersistentVolumeClaim| match claim.spec.volume_name.as_ref().and_then(|it| self.volume(it)) {
                Some(volume) => handle(volume),
                None => Some((self.class(claim)?.driver(), claim.meta.key().to_string())),
            };
        self.claims(pod).into_iter().filter_map(identify).collect()
    }
}

fn handle(volume: &PersistentVolume) -> Option<(Str, String)> {
    volume.csi.as_ref().map(|it| (it.driver.clone(), it.handle.to_string()))
}

impl Attempt<'_> {
    /// What the volume plugins object to before they look at a node.
    pub(super) fn claim_problem(&self) -> Option<String> {
        let world = self.world;
        if let Some(name) = self.pod.claim_names().find(|name| world.claim(self.pod, name).is_none()) {
            return Some(format!("persistentvolumeclaim \"{name}\" not found"));
        }
        let claims = world.claims(self.pod);
        for claim in &claims {
            let (name, volume) = (&claim.meta.name, claim.spec.volume_name.as_deref().unwrap_or_default());
            if claim.phase == Some(ClaimPhase::Lost) {
                return Some(format!(
                    "persistentvolumeclaim \"{name}\" bound to non-existent persistentvolume \"{volume}\""
                ));
            } else if claim.meta.terminating {
                return Some(format!("persistentvolumeclaim \"{name}\" is being deleted"));
            }
        }
        let waits = |it: &PersistentVolumeClaim| {
            it.spec.volume_name.is_none() && world.class(it).is_some_and(|class| class.wait_for_first_consumer)
        };
        if claims.iter().any(|it| it.bound_volume().is_none() && !waits(it)) {
            return Some("pod has unbound immediate PersistentVolumeClaims".into());
        }
        let missing = claims.iter().filter_map(|it| it.bound_volume()).find(|name| world.volume(name).is_none())?;
        Some(format!("persistentvolume \"{missing}\" not found"))
    }

    pub(super) fn check_volumes(&self, node: &Node, here: &[&Placed], pods: &[Resident<'_>]) -> Check {
        let (world, own) = (self.world, &self.pod.spec.volumes);
        if own.is_empty() {
            return Ok(());
        }
        let clashes = |other: &Volume| {
            own.iter().any(|it| matches!((it, other), (Volume::Disk(a), Volume::Disk(b)) if a.conflicts_with(b)))
        };
        unless(
            !here.iter().flat_map(|it| &it.pod.spec.volumes).any(clashes),
            Plugin::VolumeRestrictions,
            Reason::Disk,
        )?;
        let claims = world.claims(self.pod);
        let mut exclusive = claims.iter().filter(|it| it.spec.access_modes.contains(&AccessMode::ReadWriteOncePod));
        let in_use = exclusive.any(|claim| {
            // A pod on a node that is not known holds its claim all the same.
            let strays = world.pods.iter().filter(|it| world.position(&it.node).is_none());
            let mut placed = pods.iter().map(|it| it.1).chain(strays).map(|it| &it.pod);
            placed.any(|it| {
                it.meta.namespace == claim.meta.namespace && it.claim_names().any(|name| name == claim.meta.name)
            })
        });
        unless(!in_use, Plugin::VolumeRestrictions, Reason::ReadWriteOncePod)?;
        unless(self.is_within_limits(node, here), Plugin::NodeVolumeLimits, Reason::VolumeCount)?;

        let bound: Vec<_> = claims.iter().filter_map(|it| world.volume(it.bound_volume()?)).collect();
        let mut reasons = Vec::new();
        if !bound.iter().all(|it| admits(&it.node_affinity, node)) {
            reasons.push(Reason::VolumeAffinity);
        }
        if !self.can_bind(node, claims.into_iter().filter(|it| it.bound_volume().is_none()).collect()) {
            reasons.push(Reason::NoVolume);
        }
        if !reasons.is_empty() {
            return Err(Rejection { plugin: Plugin::VolumeBinding, reasons, resolvable: false });
        }
        let mut zone_sets = bound.iter().filter_map(|it| it.meta.labels.get(ZONE_LABEL));
        let in_zone = |zone: &Str| zone_sets.all(|set| set.split("__").any(|it| it == zone));
        require(node.meta.labels.get(ZONE_LABEL).is_none_or(in_zone), Plugin::VolumeZone, Reason::VolumeZone)
    }

    fn is_within_limits(&self, node: &Node, here: &[&Placed]) -> bool {
        let world = self.world;
        let Some(csi_node) = all!(world, CsiNode).find(|it| it.meta.name == node.meta.name) else { return true };
        let attachments = all!(world, VolumeAttachment).filter(|it| it.node_name == node.meta.name);
        let attachments = attachments.filter_map(|it| handle(world.volume(it.persistent_volume_name.as_ref()?)?));
        let mut old: BTreeSet<_> = here.iter().flat_map(|it| world.attached_by(&it.pod)).collect();
        let new: BTreeSet<_> = world.attached_by(self.pod).into_iter().filter(|it| !old.contains(it)).collect();
        // Only now, as in kube-scheduler: a volume of this pod that is attached but not in use counts twice.
        old.extend(attachments);
        csi_node.drivers.iter().all(|driver| {
            let count = |set: &BTreeSet<(Str, String)>| set.iter().filter(|it| it.0 == driver.name).count() as u32;
            count(&new) == 0 || driver.max_volumes.is_none_or(|limit| count(&old) + count(&new) <= limit)
        })
    }

    fn can_bind(&self, node: &Node, mut claims: Vec<&PersistentVolumeClaim>) -> bool {
        claims.sort_by_key(|it| it.spec.storage);
        let mut used = Vec::new();
        claims.into_iter().all(|claim| {
            let class = self.world.class(claim).unwrap();
            let topologies = &class.allowed_topologies;
            let provisions =
                class.can_provision() && (topologies.is_empty() || topologies.iter().any(|it| holds(it, node)));
            if let Some(selected) = &claim.selected_node {
                return *selected == node.meta.name && provisions;
            }
            let mut volumes: Vec<_> = all!(self.world, PersistentVolume).filter(|it| it.can_serve(claim)).collect();
            // kube-scheduler lists volumes by class, so it overlooks a reserved one of another class.
            volumes.retain(|it| it.storage_class_name == class.meta.name);
            if volumes.iter().any(|it| it.is_reserved_for(claim)) {
                volumes.retain(|it| it.is_reserved_for(claim));
            }
            volumes.retain(|it| !used.contains(&&it.meta.name) && admits(&it.node_affinity, node));
            let smallest = volumes.into_iter().min_by_key(|it| it.capacity);
            used.extend(smallest.map(|it| &it.meta.name));
            smallest.is_some() || provisions
        })
    }
}
