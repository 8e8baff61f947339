//! Claims, volumes and their classes, indexed for binding.
//!
//! Upstream, for which volume a claim gets: `staging/src/k8s.io/component-helpers/storage/volume/pv_helpers.go`.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use plimsoll_model::{
    CsiDriver, CsiStorageCapacity, CsiVolume, Key, PersistentVolume, PersistentVolumeClaim, Pod, Quantity,
    StorageClass, Str, Volume, format_str,
};

use super::maps::remove_if;

/// The storage objects that the scheduler knows.
#[derive(Default)]
pub struct Storage {
    claims: HashMap<Key, Arc<PersistentVolumeClaim>>,
    volumes: HashMap<Str, Arc<PersistentVolume>>,
    classes: HashMap<Str, Arc<StorageClass>>,
    /// For each class, its volumes that have no `claimRef`, by size and then by name.
    unclaimed_volumes: HashMap<Str, BTreeMap<(Quantity, Str), Arc<PersistentVolume>>>,
    /// For each claim, the volumes whose `claimRef` names it.
    reserved_volumes: HashMap<Key, Vec<Arc<PersistentVolume>>>,
    /// For each volume, the claims whose `volumeName` names it.
    claims_by_volume: HashMap<Str, Vec<Key>>,
    drivers: HashMap<Str, Arc<CsiDriver>>,
    capacities: HashMap<Key, Arc<CsiStorageCapacity>>,
}

impl Storage {
    /// The PersistentVolumeClaim with this namespace and name.
    pub fn claim(&self, key: &Key) -> Option<&Arc<PersistentVolumeClaim>> {
        self.claims.get(key)
    }

    /// The PersistentVolume with this name.
    pub fn volume(&self, name: &str) -> Option<&Arc<PersistentVolume>> {
        self.volumes.get(name)
    }

    /// The StorageClass with this name.
    pub fn class(&self, name: &str) -> Option<&Arc<StorageClass>> {
        self.classes.get(name)
    }

    /// The volumes that the claim could bind to, best first. One that is reserved for it is the only choice.
    pub fn candidates<'a>(
        &'a self,
        claim: &'a PersistentVolumeClaim,
    ) -> impl Iterator<Item = &'a Arc<PersistentVolume>> {
        self.candidates_given(claim, self.reserved_for(claim).next())
    }

    /// The same as [`Self::candidates`], but overlooking a reserved volume of another class, as kube-scheduler does.
    pub(crate) fn candidates_in_class<'a>(
        &'a self,
        claim: &'a PersistentVolumeClaim,
    ) -> impl Iterator<Item = &'a Arc<PersistentVolume>> {
        let reserved = self.reserved_for(claim).find(|volume| volume.storage_class_name == claim.spec.class_name());
        self.candidates_given(claim, reserved)
    }

    fn reserved_for<'a>(&'a self, claim: &'a PersistentVolumeClaim) -> impl Iterator<Item = &'a Arc<PersistentVolume>> {
        self.reserved_volumes.get(&claim.meta.key()).into_iter().flatten().filter(|volume| volume.can_serve(claim))
    }

    fn candidates_given<'a>(
        &'a self,
        claim: &'a PersistentVolumeClaim,
        reserved: Option<&'a Arc<PersistentVolume>>,
    ) -> impl Iterator<Item = &'a Arc<PersistentVolume>> {
        let unclaimed = if reserved.is_some() { None } else { self.unclaimed_volumes.get(claim.spec.class_name()) };
        let large_enough =
            unclaimed.into_iter().flat_map(|by_size| by_size.range((claim.spec.storage, Str::default())..));
        reserved.into_iter().chain(large_enough.map(|(_, volume)| volume).filter(|volume| volume.can_serve(claim)))
    }

    /// What the claim counts as against a node's limit. An unbound one counts as a volume of its class's driver.
    pub(super) fn csi_volume(&self, key: &Key) -> Option<CsiVolume> {
        let claim = self.claim(key)?;
        if let Some(volume) = claim.spec.volume_name.as_ref().and_then(|name| self.volume(name)) {
            return volume.csi.clone();
        }
        // No real handle starts with a NUL.
        Some(CsiVolume { driver: self.class(claim.spec.class_name())?.driver(), handle: format_str!("\0{key}") })
    }

    /// The claims whose `volumeName` names this volume.
    pub(crate) fn claims_of_volume(&self, volume: &str) -> &[Key] {
        self.claims_by_volume.get(volume).map_or(&[], Vec::as_slice)
    }

    /// Whether the driver's CSIDriver sets `storageCapacity`.
    pub(crate) fn reports_capacity(&self, driver: &str) -> bool {
        self.drivers.get(driver).is_some_and(|driver| driver.storage_capacity)
    }

    /// Whether pods with the volumes of this driver are to be kept off the nodes that lack it.
    pub(crate) fn must_be_installed(&self, driver: &str) -> bool {
        self.drivers.get(driver).is_some_and(|driver| driver.prevents_scheduling_if_missing)
    }

    pub(crate) fn capacities(&self) -> impl Iterator<Item = &Arc<CsiStorageCapacity>> {
        self.capacities.values()
    }

    pub(super) fn set_driver(&mut self, name: &Str, driver: Option<&Arc<CsiDriver>>) {
        match driver {
            Some(driver) => self.drivers.insert(name.clone(), driver.clone()),
            None => self.drivers.remove(name),
        };
    }

    pub(super) fn set_capacity(&mut self, key: Key, capacity: Option<&Arc<CsiStorageCapacity>>) {
        match capacity {
            Some(capacity) => self.capacities.insert(key, capacity.clone()),
            None => self.capacities.remove(&key),
        };
    }

    pub(super) fn set_class(&mut self, name: &Str, class: Option<&Arc<StorageClass>>) {
        match class {
            Some(class) => self.classes.insert(name.clone(), class.clone()),
            None => self.classes.remove(name),
        };
    }

    pub(super) fn set_claim(&mut self, key: &Key, claim: Option<&Arc<PersistentVolumeClaim>>) {
        if let Some(old) = self.claims.remove(key)
            && let Some(volume) = &old.spec.volume_name
        {
            remove_if(&mut self.claims_by_volume, volume.clone(), |claims| {
                claims.retain(|other| other != key);
                claims.is_empty()
            });
        }
        let Some(claim) = claim else { return };
        if let Some(volume) = &claim.spec.volume_name {
            self.claims_by_volume.entry(volume.clone()).or_default().push(key.clone());
        }
        self.claims.insert(key.clone(), claim.clone());
    }

    pub(super) fn set_volume(&mut self, name: &Str, volume: Option<&Arc<PersistentVolume>>) {
        if let Some(old) = self.volumes.remove(name) {
            match &old.claim_ref {
                Some(claim) => remove_if(&mut self.reserved_volumes, claim.key.clone(), |volumes| {
                    volumes.retain(|other| other.meta.name != *name);
                    volumes.is_empty()
                }),
                None => remove_if(&mut self.unclaimed_volumes, old.storage_class_name.clone(), |by_size| {
                    by_size.remove(&(old.capacity, name.clone()));
                    by_size.is_empty()
                }),
            }
        }
        let Some(volume) = volume else { return };
        match &volume.claim_ref {
            Some(claim) => self.reserved_volumes.entry(claim.key.clone()).or_default().push(volume.clone()),
            None => {
                let by_size = self.unclaimed_volumes.entry(volume.storage_class_name.clone()).or_default();
                by_size.insert((volume.capacity, name.clone()), volume.clone());
            }
        }
        self.volumes.insert(name.clone(), volume.clone());
    }
}

/// The claims that the pod names itself, which leaves out those of its ephemeral volumes.
pub(crate) fn named_claims(pod: &Pod) -> impl Iterator<Item = Key> {
    pod.spec.volumes.iter().filter_map(|volume| match volume {
        Volume::Claim(name) => Some(Key::new(&pod.meta.namespace, name)),
        _ => None,
    })
}
