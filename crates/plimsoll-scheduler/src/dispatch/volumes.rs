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
    /// Claims and volumes that the scheduler has as they will be, each as the cluster last showed it and with the UID
    /// of the pod that it is for.
    assumed: HashMap<Key, (Object, Str)>,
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

    #[cfg(test)]
    pub(super) fn size(&self) -> usize {
        self.assumed.len() + self.waiting.len()
    }
}

impl Dispatcher {
    /// Keeps the next pod from choosing the same volume, or another node for the same claim. Returns the bindings that
    /// have yet to be written.
    pub(super) fn assume_claims(
        &mut self,
        pod: &Pod,
        mut bindings: Vec<ClaimBinding>,
        node: &Str,
    ) -> Vec<ClaimBinding> {
        bindings.retain(|binding| {
            let Some((shown, assumed)) = self.after_binding(binding, node) else { return false };
            self.volumes.assumed.insert(subject(binding), (shown, pod.meta.uid.clone()));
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

    /// Takes back what is still assumed for the pod. A write that did go through comes back by the watch.
    pub(super) fn revert_claims(&mut self, pod: &Pod, now: Duration) {
        let reverted = self.volumes.assumed.extract_if(|_, (_, uid)| *uid == pod.meta.uid);
        let mut reverted: Vec<_> = reverted.map(|(key, (shown, _))| (key, shown)).collect();
        reverted.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        if !reverted.is_empty() {
            reverted.iter().for_each(|(_, shown)| self.scheduler.apply(shown));
            self.waiting.queue.handle_change(Change::Storage);
            claims_of(pod).for_each(|claim| self.check_volumes_of(&claim, now));
        }
    }

    /// The claim that a volume is reserved for, as the scheduler has it.
    pub(super) fn reservation_of(&self, object: &Object) -> Option<Key> {
        let Object::PersistentVolume(volume) = object else { return None };
        Some(self.scheduler.storage().volume(&volume.meta.name)?.claim_ref.as_ref()?.key.clone())
    }

    /// Follows up the pods whose wait this object's change could end. `was_for` is its reservation before the change.
    pub(super) fn check_volumes_after(&mut self, object: &Object, was_for: Option<Key>, now: Duration) {
        let key = object.meta().key();
        let claims = match object {
            Object::PersistentVolumeClaim(_) => vec![key.clone()],
            Object::PersistentVolume(volume) => {
                let reserved_for = volume.claim_ref.iter().map(|it| it.key.clone()).chain(was_for);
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

    pub(super) fn time_out_volumes(&mut self, slot: Slot, now: Duration) {
        self.give_up_on_volumes(slot, "context deadline exceeded", now);
        // What the watch has not shown by now is not so, and the next attempt must write it again.
        self.revert_claims(&self.pods[slot].pod.clone(), now);
    }

    pub(super) fn give_up_on_volumes(&mut self, slot: Slot, cause: &str, now: Duration) {
        let report =
            self.fail(slot, format_str!("running PreBind plugin \"VolumeBinding\": binding volumes: {cause}"), now);
        self.outbox.extend(report);
    }
}
