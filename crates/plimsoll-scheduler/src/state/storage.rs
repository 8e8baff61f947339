//! Claims, volumes and their classes, indexed for binding.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use plimsoll_model::{
    CsiStorageCapacity, CsiVolume, Key, PersistentVolume, PersistentVolumeClaim, Quantity, StorageClass, Str,
    format_str,
};

use super::nodes::remove_if;

/// The storage objects that the scheduler knows.
#[derive(Default)]
pub struct Storage {
    claims: HashMap<Key, Arc<PersistentVolumeClaim>>,
    volumes: HashMap<Str, Arc<PersistentVolume>>,
    pub(super) classes: HashMap<Str, Arc<StorageClass>>,
    /// Volumes with no `claimRef`, by class, smallest first.
    unclaimed: HashMap<Str, BTreeMap<(Quantity, Str), Arc<PersistentVolume>>>,
    /// The volumes whose `claimRef` names a claim.
    reserved: HashMap<Key, Vec<Arc<PersistentVolume>>>,
    /// The claims whose `volumeName` names a volume.
    claimants: HashMap<Str, Vec<Key>>,
    pub(crate) drivers_with_capacity: HashSet<Str>,
    pub(crate) capacities: HashMap<Key, Arc<CsiStorageCapacity>>,
}

impl Storage {
    pub fn claim(&self, key: &Key) -> Option<&Arc<PersistentVolumeClaim>> {
        self.claims.get(key)
    }

    pub fn volume(&self, name: &str) -> Option<&Arc<PersistentVolume>> {
        self.volumes.get(name)
    }

    pub fn class(&self, name: &str) -> Option<&Arc<StorageClass>> {
        self.classes.get(name)
    }

    /// The volumes that the claim could bind to, best first. One that is reserved for it is the only choice.
    pub fn candidates<'a>(
        &'a self,
        claim: &'a PersistentVolumeClaim,
    ) -> impl Iterator<Item = &'a Arc<PersistentVolume>> {
        self.candidates_among(claim, |_| true)
    }

    pub(crate) fn candidates_among<'a>(
        &'a self,
        claim: &'a PersistentVolumeClaim,
        sees_reserved: impl Fn(&PersistentVolume) -> bool,
    ) -> impl Iterator<Item = &'a Arc<PersistentVolume>> {
        let mut reserved = self.reserved.get(&claim.meta.key()).into_iter().flatten();
        let reserved = reserved.find(|volume| sees_reserved(volume) && volume.can_serve(claim));
        let unclaimed = self.unclaimed.get(claim.spec.class_name()).filter(|_| reserved.is_none());
        let large_enough =
            unclaimed.into_iter().flat_map(|by_size| by_size.range((claim.spec.storage, Str::default())..));
        reserved.into_iter().chain(large_enough.map(|(_, volume)| volume).filter(|volume| volume.can_serve(claim)))
    }

    /// What the claim counts as against a node's limit. An unbound one counts as a volume of its class's driver.
    pub(crate) fn csi_volume(&self, key: &Key) -> Option<CsiVolume> {
        let claim = self.claim(key)?;
        match claim.spec.volume_name.as_ref().and_then(|name| self.volume(name)) {
            Some(volume) => volume.csi.clone(),
            None => Some(CsiVolume {
                driver: self.class(claim.spec.class_name())?.driver(),
                handle: format_str!("\0{key}"),
            }),
        }
    }

    pub(crate) fn claimants(&self, volume: &str) -> &[Key] {
        self.claimants.get(volume).map_or(&[], Vec::as_slice)
    }

    pub(super) fn set_claim(&mut self, key: &Key, claim: Option<Arc<PersistentVolumeClaim>>) {
        if let Some(volume) = self.claims.remove(key).and_then(|old| old.spec.volume_name.clone()) {
            remove_if(&mut self.claimants, volume, |keys| {
                keys.retain(|other| other != key);
                keys.is_empty()
            });
        }
        let Some(claim) = claim else { return };
        if let Some(volume) = &claim.spec.volume_name {
            self.claimants.entry(volume.clone()).or_default().push(key.clone());
        }
        self.claims.insert(key.clone(), claim);
    }

    pub(super) fn set_volume(&mut self, name: &Str, volume: Option<Arc<PersistentVolume>>) {
        if let Some(old) = self.volumes.remove(name) {
            match &old.claim_ref {
                Some(claim) => remove_if(&mut self.reserved, claim.key.clone(), |volumes| {
                    volumes.retain(|other| other.meta.name != *name);
                    volumes.is_empty()
                }),
                None => remove_if(&mut self.unclaimed, old.storage_class_name.clone(), |by_size| {
                    by_size.remove(&(old.capacity, name.clone()));
                    by_size.is_empty()
                }),
            }
        }
        let Some(volume) = volume else { return };
        match &volume.claim_ref {
            Some(claim) => self.reserved.entry(claim.key.clone()).or_default().push(volume.clone()),
            None => {
                let by_size = self.unclaimed.entry(volume.storage_class_name.clone()).or_default();
                by_size.insert((volume.capacity, name.clone()), volume.clone());
            }
        }
        self.volumes.insert(name.clone(), volume);
    }
}
