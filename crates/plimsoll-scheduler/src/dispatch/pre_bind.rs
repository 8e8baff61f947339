//! Pods between Reserve and Bind. Each holds its room while its PreBind writes are made and controllers act on them.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::Discriminant;
use std::time::Duration;

use foldhash::HashMap;
use plimsoll_model::{DeviceReadiness, Key, Object, Pod, Str};

use super::Dispatcher;
use super::action::Action;
use super::tracked::Slot;
use crate::cycle::{BindingError, BindingStep, PreBindCause, Reservation};
use crate::framework::{Assumption, Change};
use crate::plugins::dynamic_resources::claims_of;

/// What the dispatcher remembers of the pods at PreBind.
#[derive(Default)]
pub(super) struct PreBinds {
    /// The objects that the scheduler has as they will be, until the watch shows them again.
    assumed: HashMap<ObjectKey, Assumed>,
    /// For each object's name, the pods that wait for it.
    watchers: BTreeMap<Key, BTreeSet<Slot>>,
}

#[derive(PartialEq, Eq, Hash)]
struct ObjectKey {
    kind: Discriminant<Object>,
    key: Key,
}

impl ObjectKey {
    fn of(object: &Object) -> Self {
        Self { kind: std::mem::discriminant(object), key: object.meta().key() }
    }
}

struct Assumed {
    assumption: Assumption,
    /// The UID of the pod that the assumption is for.
    pod_uid: Str,
}

impl PreBinds {
    /// Notes what Reserve has assumed for the pod.
    pub(super) fn remember(&mut self, pod: &Pod, reservation: &Reservation) {
        for assumption in reservation.assumptions() {
            let assumed = Assumed { assumption: assumption.clone(), pod_uid: pod.meta.uid.clone() };
            self.assumed.insert(ObjectKey::of(&assumption.after), assumed);
        }
    }

    /// Whether this is a claim whose devices are still being written. Its finalizer comes first, and the watch shows that
    /// version too, which must not make the devices look free. It is kept, as what is left if the write fails.
    pub(super) fn stays_assumed(&mut self, object: &Object) -> bool {
        let is_unallocated = matches!(object, Object::ResourceClaim(claim) if claim.allocation.is_none());
        let Some(assumed) = self.assumed.get_mut(&ObjectKey::of(object)).filter(|_| is_unallocated) else {
            return false;
        };
        assumed.assumption.before = Some(object.clone());
        true
    }

    /// Has the pod looked at again whenever one of these objects changes.
    pub(super) fn watch(&mut self, objects: Vec<Key>, slot: Slot) {
        for key in objects {
            self.watchers.entry(key).or_default().insert(slot);
        }
    }

    /// Undoes [`Self::watch`].
    pub(super) fn unwatch(&mut self, objects: Vec<Key>, slot: Slot) {
        for key in objects {
            let Some(watchers) = self.watchers.get_mut(&key) else { continue };
            watchers.remove(&slot);
            if watchers.is_empty() {
                self.watchers.remove(&key);
            }
        }
    }

    #[cfg(test)]
    pub(super) fn size(&self) -> usize {
        self.assumed.len() + self.watchers.len()
    }
}

impl Dispatcher {
    /// Takes back what is still assumed for the pod. A write that did go through comes back by the watch.
    pub(super) fn unreserve(&mut self, pod: &Pod, now: Duration) {
        self.take_back(pod, |_| true, now);
    }

    /// By the end of the pod's writes, the watch has shown all that has come of them.
    pub(super) fn stop_assuming_devices(&mut self, pod: &Pod, now: Duration) {
        self.take_back(pod, |object| matches!(object, Object::ResourceClaim(_)), now);
    }

    fn take_back(&mut self, pod: &Pod, is_chosen: fn(&Object) -> bool, now: Duration) {
        let is_own = |assumed: &Assumed| assumed.pod_uid == pod.meta.uid && is_chosen(&assumed.assumption.after);
        let own = self.pre_binds.assumed.extract_if(|_, assumed| is_own(assumed));
        let mut assumptions: Vec<_> = own.map(|(_, assumed)| assumed.assumption).collect();
        // The map's order differs from run to run.
        assumptions.sort_unstable_by_key(|assumption| assumption.after.meta().key());
        let mut touched = Vec::new();
        for assumption in &assumptions {
            touched.extend(self.scheduler.pre_bind_watches_touched_by(&assumption.after));
            if let Some(change) = Change::of(&assumption.after) {
                self.waiting.queue.handle_change(change);
            }
        }
        self.scheduler.unreserve(&assumptions);
        self.poll_watchers(&touched, now);
    }

    /// Follows up the pods whose wait the object's change could end. `touched` is what it bore on before the change.
    pub(super) fn poll_pre_binds_after(&mut self, object: &Object, mut touched: Vec<Key>, now: Duration) {
        self.pre_binds.assumed.remove(&ObjectKey::of(object));
        if matches!(object, Object::Node(node) if self.scheduler.node(&node.meta.name).is_none()) {
            let everyone: BTreeSet<_> = self.pre_binds.watchers.values().flatten().copied().collect();
            for slot in everyone {
                self.poll_pre_bind(slot, now);
            }
        }
        touched.extend(self.scheduler.pre_bind_watches_touched_by(object));
        self.poll_watchers(&touched, now);
    }

    fn poll_watchers(&mut self, objects: &[Key], now: Duration) {
        for key in objects {
            for slot in self.pre_binds.watchers.get(key).cloned().unwrap_or_default() {
                self.poll_pre_bind(slot, now);
            }
        }
    }

    /// Binds the pod if its wait is over, and gives it up if the wait is in vain.
    pub(super) fn poll_pre_bind(&mut self, slot: Slot, now: Duration) {
        let Some(reservation) = self.reservation_of(slot) else { return };
        match self.scheduler.poll_binding(&self.pods[slot].pod, reservation) {
            Ok(BindingStep::Wait(_)) => {}
            Ok(BindingStep::Bind(binding)) => {
                let bind = self.bind(slot, binding, now);
                self.outbox.extend(bind);
            }
            Err(error) => self.give_up_binding(slot, &error, now),
        }
    }

    /// Gives up on a pod whose PreBind has taken too long.
    pub(super) fn time_out_pre_bind(&mut self, slot: Slot, now: Duration) {
        self.fail_pre_bind(slot, PreBindCause::TimedOut, now);
        // What the watch has not shown by now is not so, and the next attempt must write it again.
        let pod = self.pods[slot].pod.clone();
        self.unreserve(&pod, now);
        // Devices that have not become ready in time are given up, so that others can be tried.
        let devices = self.scheduler.devices();
        let claims = claims_of(&pod, devices).chain(devices.extended_claim_of(&pod).cloned());
        if let Some(Action::Report(report)) = self.outbox.back_mut().filter(|action| action.pod() == Some(&pod)) {
            report.claims_to_release = claims.filter(|claim| claim.readiness() != DeviceReadiness::Ready).collect();
        }
    }

    /// Gives up on a pod at PreBind, in the name of the plugin that it waits for, or else of the first with a task.
    pub(super) fn fail_pre_bind(&mut self, slot: Slot, cause: PreBindCause, now: Duration) {
        let Some(reservation) = self.reservation_of(slot) else { return };
        let Some(first_task) = reservation.pre_bind_tasks().first() else { return };
        let plugin = match self.scheduler.poll_binding(&self.pods[slot].pod, reservation) {
            Ok(BindingStep::Wait(plugin)) => plugin,
            Ok(BindingStep::Bind(_)) | Err(_) => first_task.plugin,
        };
        self.give_up_binding(slot, &BindingError::PreBind { plugin, cause }, now);
    }

    fn reservation_of(&self, slot: Slot) -> Option<&Reservation> {
        self.pods.unbound(slot)?.reservation.as_ref()
    }
}
