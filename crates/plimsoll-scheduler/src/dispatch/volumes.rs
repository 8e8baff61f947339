//! Claims that wait for their first consumer. Their pod holds its room while volumes are bound or made for them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use plimsoll_model::{ClaimRef, Key, Object, Pod, Str, format_str};

use super::{Dispatcher, Slot};
use crate::ClaimBinding;
use crate::plugins::volume_binding;
use crate::queue::Change;

#[derive(Default)]
pub(super) struct Volumes {
    /// Claims and volumes that the scheduler has as they will be, each as the cluster last showed it.
    assumed: HashMap<Key, Object>,
    /// The pods that wait for each claim.
    waiting: BTreeSet<(Key, Slot)>,
}

fn claims_of(pod: &Pod) -> impl Iterator<Item = Key> {
    pod.claim_names().map(|name| Key::new(&pod.meta.namespace, &name))
}

/// The object that carrying out the binding changes. A volume has no namespace, so the two kinds cannot clash.
fn subject(binding: &ClaimBinding) -> Key {
    binding.volume.as_ref().map_or_else(|| binding.claim.clone(), |name| Key::new(&Str::default(), name))
}

impl Volumes {
    pub(super) fn watch(&mut self, pod: &Pod, slot: Slot) {
        self.waiting.extend(claims_of(pod).map(|claim| (claim, slot)));
    }

    pub(super) fn forget(&mut self, pod: &Pod, slot: Slot) {
        claims_of(pod).for_each(|claim| _ = self.waiting.remove(&(claim, slot)));
    }
}

impl Dispatcher {
    /// Keeps the next pod from choosing the same volume, or another node for the same claim. Returns the bindings that
    /// have yet to be written.
    pub(super) fn assume_claims(&mut self, mut bindings: Vec<ClaimBinding>, node: &Str) -> Vec<ClaimBinding> {
        bindings.retain(|binding| {
            let Some((shown, assumed)) = self.after_binding(binding, node) else { return false };
            self.volumes.assumed.insert(subject(binding), shown);
            self.scheduler.apply(&assumed);
            true
        });
        bindings
    }

    /// The object before and after, unless it says so already.
    fn after_binding(&self, binding: &ClaimBinding, node: &Str) -> Option<(Object, Object)> {
        let storage = self.scheduler.storage();
        let claim = storage.claim(&binding.claim)?;
        let Some(name) = &binding.volume else {
            let mut selected = Some(claim.clone()).filter(|claim| claim.selected_node.is_none())?;
            Arc::make_mut(&mut selected).selected_node = Some(node.clone());
            return Some((Object::PersistentVolumeClaim(claim.clone()), Object::PersistentVolumeClaim(selected)));
        };
        let volume =
            storage.volume(name).filter(|volume| volume.claim_ref.as_ref().is_none_or(|it| it.uid.is_empty()))?;
        let mut reserved = volume.clone();
        Arc::make_mut(&mut reserved).claim_ref =
            Some(ClaimRef { key: binding.claim.clone(), uid: claim.meta.uid.clone() });
        Some((Object::PersistentVolume(volume.clone()), Object::PersistentVolume(reserved)))
    }

    /// A write that did go through comes back by the watch.
    pub(super) fn revert_claims(&mut self, bindings: &[ClaimBinding], now: Duration) {
        for binding in bindings {
            if let Some(shown) = self.volumes.assumed.remove(&subject(binding)) {
                self.scheduler.apply(&shown);
                self.waiting.queue.handle_change(Change::Storage);
                self.check_volumes_of(&binding.claim, now);
            }
        }
    }

    /// Follows up the pods whose wait this object's change could end.
    pub(super) fn check_volumes_after(&mut self, object: &Object, now: Duration) {
        let key = object.meta().key();
        let claims = match object {
            Object::PersistentVolumeClaim(_) => vec![key.clone()],
            Object::PersistentVolume(volume) => {
                let reserved_for = volume.claim_ref.iter().map(|it| it.key.clone());
                reserved_for.chain(self.scheduler.storage().claimants(&key.name).iter().cloned()).collect()
            }
            Object::Node(_) if self.scheduler.node(&key.name).is_none() => {
                let slots: BTreeSet<_> = self.volumes.waiting.iter().map(|(_, slot)| *slot).collect();
                return slots.into_iter().for_each(|slot| self.check_volumes(slot, now));
            }
            _ => return,
        };
        self.volumes.assumed.remove(&key);
        claims.iter().for_each(|claim| self.check_volumes_of(claim, now));
    }

    fn check_volumes_of(&mut self, claim: &Key, now: Duration) {
        let waiting = self.volumes.waiting.range((claim.clone(), Slot::MIN)..=(claim.clone(), Slot::MAX));
        for slot in waiting.map(|(_, slot)| *slot).collect::<Vec<_>>() {
            self.check_volumes(slot, now);
        }
    }

    pub(super) fn check_volumes(&mut self, slot: Slot, now: Duration) {
        let Some(node) = self.node_of(slot) else { return };
        match volume_binding::are_bound(&self.pods[slot].pod, &self.scheduler.cluster, &node) {
            Ok(true) => {
                let bind = self.bind(slot, node, now);
                self.outbox.extend(bind);
            }
            Ok(false) => {}
            Err(cause) => self.give_up_on_volumes(slot, &cause, now),
        }
    }

    pub(super) fn give_up_on_volumes(&mut self, slot: Slot, cause: &str, now: Duration) {
        let report =
            self.fail(slot, format_str!("running PreBind plugin \"VolumeBinding\": binding volumes: {cause}"), now);
        self.outbox.extend(report);
    }
}
