//! The API server's verbs, and the watches that pass each change on to the parts that follow it.

use std::sync::Arc;

use plimsoll_model::{Effect, Key, Kind, Node, Object, PersistentVolumeClaim, UNSCHEDULABLE_TAINT};

use super::Cluster;
use super::journal::Undo;
use super::node_life::{Reach, is_evicting};
use crate::ids::Position;

impl Cluster {
    /// The object of this kind and name. Pods and workloads have methods of their own.
    pub fn get(&self, kind: Kind, key: &Key) -> Option<&Object> {
        self.store.get(kind, key)
    }

    /// The objects of one kind, by namespace and name. Pods and workloads have methods of their own.
    pub fn list(&self, kind: Kind) -> impl Iterator<Item = &Object> {
        self.store.list(kind)
    }

    /// Creates or updates an object, as `kubectl apply` does. If the API server refuses, that is among the
    /// [`refusals`](Self::refusals).
    pub fn apply(&mut self, object: Object) {
        self.has_changed = true;
        self.apply_at(self.position_after_input(), object);
    }

    /// The place of all that is not in the input.
    pub(super) fn position_after_input(&self) -> Position {
        Position::new(self.store.initial.len())
    }

    pub(super) fn apply_at(&mut self, position: Position, object: Object) {
        match object {
            Object::Pod(pod) => self.create_pod(position, pod),
            Object::Workload(workload) => self.apply_workload(workload),
            Object::PersistentVolumeClaim(claim) if claim.phase.is_none() => {
                self.create_claim_or_report(PersistentVolumeClaim::clone(&claim));
                self.agenda.has_room = true;
            }
            Object::Node(node) => self.apply_node(node),
            _ => {
                self.put(&object);
                self.agenda.has_room = true;
                if matches!(object, Object::StorageClass(_)) {
                    self.sync_waiting_claims(|_| true);
                }
                if let Object::Autoscaler(autoscaler) = &object
                    && let Some(target) = self.target_of(autoscaler)
                {
                    self.scale(target, autoscaler.bounded(self[target].replicas()));
                }
            }
        }
    }

    fn apply_node(&mut self, node: Arc<Node>) {
        let name = node.meta.name.clone();
        let old = self.scheduler.node(&name).cloned();
        self.put(&Object::Node(node.clone()));
        self.agenda.has_room = true;
        let Some(old) = old else { return };
        if old.meta.labels != node.meta.labels {
            self.remove_misscheduled_daemon_pods(&name);
        }
        if node.taints.iter().any(|taint| taint.effect == Effect::NoExecute && !old.taints.contains(taint)) {
            self.enforce_node(&name, Reach::All);
        }
    }

    /// Deletes an object other than a pod or a workload. Only its kind and name matter.
    pub fn delete(&mut self, object: &Object) {
        if let Some(stored) = self.store.get(object.api_kind(), &object.meta().key()).cloned() {
            self.has_changed = true;
            self.set_object(&stored, false);
            self.agenda.has_room = true;
        }
    }

    /// Stores an object other than a pod or a workload, with no admission.
    pub(super) fn put(&mut self, object: &Object) {
        self.set_object(object, true);
    }

    /// Adds or replaces an object, or with `is_present` false, removes it. Every such change goes through here.
    pub(super) fn set_object(&mut self, object: &Object, is_present: bool) {
        let old = self.store.set(object, is_present);
        if is_present {
            self.scheduler.apply(object);
        } else {
            self.scheduler.delete(object);
        }
        self.admission.set(object, is_present);
        match object {
            Object::Node(node) => {
                if let Some(Object::Node(old)) = &old {
                    self.count_in_pool(old, false);
                }
                if is_present {
                    self.count_in_pool(node, true);
                }
                if is_present && is_evicting(node) {
                    self.evicting_nodes.insert(node.meta.name.clone(), node.clone());
                } else {
                    self.evicting_nodes.remove(&node.meta.name);
                }
                let is_alike = matches!(&old, Some(Object::Node(old)) if suits_same_daemon_sets(old, node));
                if !is_present || !is_alike {
                    self.agenda.changed_nodes.insert(node.meta.name.clone());
                }
            }
            Object::PersistentVolumeClaim(claim) => {
                if let Some(Object::PersistentVolumeClaim(old)) = &old {
                    self.admission.record_claim(old, false);
                }
                if is_present {
                    self.admission.record_claim(claim, true);
                }
            }
            Object::ResourceClaim(claim) => {
                if let Some(Object::ResourceClaim(old)) = &old {
                    self.admission.record_resource_claim(old, false);
                }
                if is_present {
                    self.admission.record_resource_claim(claim, true);
                }
            }
            Object::PodDisruptionBudget(budget) => {
                let has_new_selector = self.budgets.set(budget, is_present);
                if has_new_selector {
                    self.match_budgets_again(&budget.meta.namespace);
                }
            }
            Object::Autoscaler(autoscaler) => {
                if let Some(target) = self.target_of(autoscaler) {
                    self.workloads[target].autoscaler = is_present.then(|| Arc::clone(autoscaler));
                }
            }
            _ => {}
        }
        self.journal.record(|| old.map_or_else(|| Undo::Created(object.clone()), Undo::Changed));
    }
}

/// Whether two versions of a node get the pods of the same DaemonSets. All of those tolerate a cordon.
fn suits_same_daemon_sets(old: &Node, new: &Node) -> bool {
    let old_taints = old.taints.iter().filter(|taint| taint.key != UNSCHEDULABLE_TAINT);
    let new_taints = new.taints.iter().filter(|taint| taint.key != UNSCHEDULABLE_TAINT);
    old.meta.labels == new.meta.labels && old.health == new.health && old_taints.eq(new_taints)
}
