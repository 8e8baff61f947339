//! Whether the API server accepts an update.

use plimsoll_model::{
    ClaimPhase, Container, CsiNode, DeviceClaim, Kind, Labels, Object, PersistentVolumeClaim, PodSpec, ResourceList,
    Str, Strategy, Toleration, Workload, WorkloadKind, is_extended, is_set_by_controller, some_of,
};

use super::{Apply, ClassOfClaim, Verdict};
use crate::decode::apply::{Exception, Rule, paths, rules_of};

const IMMUTABLE: &str = "Invalid value: field is immutable";

/// What an update does to one field that cannot change.
#[derive(PartialEq)]
enum Effect {
    Nothing,
    Change,
    /// The snapshot that has the object lacks the field.
    NotInSnapshot,
    /// The values differ, by an edit of the manifest or by what admission has added.
    ChangeOrAdmission,
}

fn refused(field: &str, problem: &str) -> Verdict {
    Verdict::Refused { field: field.into(), problem: problem.into() }
}

/// An older API server drops some fields of the new claim, as it did those of the old.
fn asks_otherwise(old: &DeviceClaim, new: &DeviceClaim) -> bool {
    let differs = |new: &DeviceClaim| old.requests != new.requests || old.constraints != new.constraints;
    let mut without_newer_fields = new.clone();
    without_newer_fields.drop_fields_of_1_36();
    differs(new) && differs(&without_newer_fields)
}

impl Apply<'_> {
    /// Says what the API server makes of the update. `class_of` finds the storage class of this name, and
    /// `is_storage_bounded` says whether the namespace has a quota or a limit range for claims.
    pub(in crate::input) fn verdict<'a>(
        &self,
        class_of: impl Fn(&str) -> ClassOfClaim<'a>,
        is_storage_bounded: bool,
    ) -> Verdict {
        let mut not_in_snapshot = Vec::new();
        let mut ambiguous = Vec::new();
        for (index, rule) in self.rules() {
            let unknown = match self.effect_on(index, rule) {
                Effect::Nothing => continue,
                Effect::Change => return refused(rule.path, rule.problem),
                Effect::NotInSnapshot => &mut not_in_snapshot,
                Effect::ChangeOrAdmission => &mut ambiguous,
            };
            if self.shows_change(rule.path) {
                return refused(rule.path, rule.problem);
            }
            unknown.push(format!("`{}`", rule.path));
            unknown.dedup();
        }
        let verdict = match (self.old.object, self.new.object) {
            (Object::Pod(old), Object::Pod(new)) => self.verdict_on_pod(&old.spec, &new.spec),
            (Object::PersistentVolumeClaim(old), Object::PersistentVolumeClaim(new)) => {
                match self.verdict_on_size(old, new, class_of(old.spec.class_name())) {
                    Verdict::Accepted if is_storage_bounded && new.spec.storage > old.spec.storage => {
                        Verdict::Unjudged("it grows, which its namespace's quota or limit range may refuse".into())
                    }
                    verdict => verdict,
                }
            }
            (_, Object::Workload(new)) if self.keeps_rolling_update_beside_on_delete(new) => refused(
                paths::ROLLING_UPDATE,
                "Invalid value: only allowed for updateStrategy 'RollingUpdate'; set it to null in the manifest",
            ),
            (Object::Workload(old), Object::Workload(new)) if self.is_size_unknown(old, new) => {
                Verdict::Unjudged(format!(
                    "the update has no `replicas`, and the input does not show whether the last apply had: if so, the {} fall to 1",
                    old.replicas
                ))
            }
            (Object::CsiNode(old), Object::CsiNode(new)) if changes_a_driver(old, new) => {
                refused("spec.drivers", IMMUTABLE)
            }
            (Object::ControllerRevision(old), Object::ControllerRevision(new)) if old.template != new.template => {
                refused("data", IMMUTABLE)
            }
            (Object::ResourceClaim(old), Object::ResourceClaim(new)) if asks_otherwise(&old.devices, &new.devices) => {
                refused("spec", IMMUTABLE)
            }
            (Object::ResourceClaimTemplate(old), Object::ResourceClaimTemplate(new))
                if asks_otherwise(&old.devices, &new.devices) =>
            {
                refused("spec", IMMUTABLE)
            }
            _ => Verdict::Accepted,
        };
        if !matches!(verdict, Verdict::Accepted) {
            return verdict;
        }
        if !not_in_snapshot.is_empty() {
            let fields = some_of(not_in_snapshot, 4);
            return Verdict::Unjudged(format!(
                "the snapshot does not show whether the update changes what is immutable in {fields}"
            ));
        }
        if !ambiguous.is_empty() {
            let fields = some_of(ambiguous, 4);
            return Verdict::Unjudged(format!(
                "it differs from its manifest in {fields}, and the update is refused unless admission made that difference"
            ));
        }
        Verdict::Accepted
    }

    /// The API server fills in a StatefulSet's `rollingUpdate`, and an apply removes only what an apply has set.
    fn keeps_rolling_update_beside_on_delete(&self, new: &Workload) -> bool {
        let Some(rule) = self.index_of(paths::ROLLING_UPDATE) else { return false };
        new.rollout.strategy == Strategy::OnDelete
            && self.old.record.is_some_and(|old| old.field(rule).is_stated)
            && !self.touches(rule)
            && !self.new.record.is_some_and(|new| new.clears_rolling_update)
    }

    /// Whether the size that the update leaves depends on a last apply of which there is no trace.
    fn is_size_unknown(&self, old: &Workload, new: &Workload) -> bool {
        self.keeps_size(old, new) && old.is_size_applied.is_none() && old.replicas > 1
    }

    fn effect_on(&self, index: usize, rule: &Rule) -> Effect {
        let Some(new) = self.new.record.map(|record| record.field(index)) else { return Effect::Nothing };
        let is_left = !self.touches(index) || (rule.is_restored && !new.is_stated);
        let is_left_out = self.old.record.is_some_and(|old| old.is_partial) && !rule.is_in_every_snapshot;
        // A field that a snapshot has left out only seems to be unset.
        let seems_unset = is_left_out && matches!(rule.exception, Exception::WhileUnset);
        if is_left || (self.may_change(index, rule) && !seems_unset) {
            return Effect::Nothing;
        }
        if is_left_out {
            return Effect::NotInSnapshot;
        }
        let Some(old) = self.old.record else { return Effect::ChangeOrAdmission };
        // If the manifest is as it was last applied, the rest of the stored value is the server's own.
        let is_as_last_applied = new.is_stated && self.applied_digest(index) == Some(new.digest);
        if new.digest == old.field(index).digest || is_as_last_applied {
            return Effect::Nothing;
        }
        let is_manifest_known = self.last_applied.as_ref().is_some_and(|applied| applied.is_as_written);
        if rule.is_added_to && !is_manifest_known { Effect::ChangeOrAdmission } else { Effect::Change }
    }

    /// Whether the model shows a change at this path that no admission explains, where the digests cannot tell.
    fn shows_change(&self, path: &str) -> bool {
        match (self.old.object, self.new.object) {
            (Object::Workload(old), Object::Workload(new)) => match (old.kind, path) {
                (WorkloadKind::StatefulSet, "spec.volumeClaimTemplates") => old.claim_templates != new.claim_templates,
                (WorkloadKind::Job, "spec.template") => self.changes_job_template(old, new),
                _ => false,
            },
            (Object::Pod(old), Object::Pod(new)) => match path {
                "spec.containers" => !has_containers(&old.spec.containers, &new.spec.containers),
                "spec.initContainers" => !has_containers(&old.spec.init_containers, &new.spec.init_containers),
                "spec.volumes" => new.spec.volumes.iter().any(|volume| !old.spec.volumes.contains(volume)),
                "spec.nodeName" => old.node_name != new.node_name,
                paths::POD_NODE_SELECTOR => !has_labels(&old.spec.node_selector, &new.spec.node_selector),
                _ => false,
            },
            (Object::PersistentVolume(old), Object::PersistentVolume(new)) => path == "spec" && old.csi != new.csi,
            (Object::CsiDriver(old), Object::CsiDriver(new)) => {
                path == "spec.attachRequired" && old.attach_required.is_some_and(|it| Some(it) != new.attach_required)
            }
            _ => false,
        }
    }

    fn changes_job_template(&self, old: &Workload, new: &Workload) -> bool {
        let old = &old.template;
        let new = &new.template;
        let images = |spec: &PodSpec| Vec::from_iter(spec.all_containers().map(|container| container.image.clone()));
        if images(&old.spec) != images(&new.spec) || !has_containers(&old.spec.containers, &new.spec.containers) {
            return true;
        }
        if self.rules().any(|(index, rule)| rule.path == "spec.template" && self.may_change(index, rule)) {
            return false;
        }
        let own_labels: Labels = new.labels.pairs().filter(|(key, _)| !is_set_by_controller(key)).collect();
        let has_only_this_digest = self.old.record.is_some_and(|record| record.is_partial);
        (has_only_this_digest && old.digest != new.digest)
            || !has_labels(&old.labels, &own_labels)
            || !has_labels(&old.spec.node_selector, &new.spec.node_selector)
    }

    /// Upstream: `ValidatePodUpdate` in `pkg/apis/core/validation/validation.go`.
    fn verdict_on_pod(&self, old: &PodSpec, new: &PodSpec) -> Verdict {
        if new.scheduling_gates.iter().any(|gate| !old.scheduling_gates.contains(gate)) {
            return refused(paths::SCHEDULING_GATES, "Forbidden: only deletion is allowed");
        }
        // While a pod has gates, its selector may only grow.
        let keeps = |key: &str, value: &Str| new.node_selector.get(key).is_none_or(|written| written == value);
        if !old.scheduling_gates.is_empty() && !old.node_selector.iter().all(|(key, value)| keeps(key, value)) {
            return refused(paths::POD_NODE_SELECTOR, "Invalid value: only additions to spec.nodeSelector are allowed");
        }
        let Some(index) = self.index_of(paths::TOLERATIONS).filter(|index| self.touches(*index)) else {
            return Verdict::Accepted;
        };
        // Admission gives the pod the tolerations for its extended resources again.
        let is_lost = |it: &Toleration| !tolerates_alike(&new.tolerations, it) && !requests_extended(new, &it.key);
        let digest = self.new.record.map(|record| record.field(index).digest);
        if !old.tolerations.iter().any(is_lost) || self.applied_digest(index) == digest {
            return Verdict::Accepted;
        }
        if self.last_applied.is_none() && new.tolerations.iter().all(|it| tolerates_alike(&old.tolerations, it)) {
            let reason =
                "it has a toleration that its manifest lacks, and the update is refused unless admission adds that";
            return Verdict::Unjudged(reason.into());
        }
        refused(paths::TOLERATIONS, "Forbidden: existing toleration can not be modified except its tolerationSeconds")
    }

    /// Upstream: `ValidatePersistentVolumeClaimUpdate`, and `plugin/pkg/admission/storage/persistentvolume/resize`.
    fn verdict_on_size(
        &self,
        old: &PersistentVolumeClaim,
        new: &PersistentVolumeClaim,
        class: ClassOfClaim<'_>,
    ) -> Verdict {
        const FIELD: &str = "spec.resources.requests.storage";
        const NOT_EXPANDABLE: &str = "Forbidden: only dynamically provisioned pvc can be resized and the storageclass \
            that provisions the pvc must support resize";
        let size = new.spec.storage;
        if size == old.spec.storage {
            return Verdict::Accepted;
        }
        if old.phase.is_some_and(|phase| phase != ClaimPhase::Bound) {
            return refused(FIELD, "Forbidden: only bound persistent volume claims can be resized");
        }
        if size < old.spec.storage {
            // A request may be lowered only to recover from an expansion that has not happened.
            let capacity = self.old.record.and_then(|record| record.capacity).unwrap_or(old.spec.storage);
            let is_recovery = size > capacity;
            return if is_recovery {
                Verdict::Accepted
            } else {
                refused(FIELD, "Forbidden: field can not be less than status.capacity")
            };
        }
        let names_no_class =
            old.spec.class_name().is_empty() && (old.meta.stored || old.spec.storage_class_name.is_some());
        match class {
            _ if names_no_class => refused(FIELD, NOT_EXPANDABLE),
            ClassOfClaim::Given(Some(record)) if !record.is_partial => {
                let mut rules = rules_of(Kind::StorageClass).iter();
                let index = rules.position(|rule| rule.path == paths::ALLOW_EXPANSION);
                let allows_it = index.is_some_and(|index| record.field(index).digest != 0);
                if allows_it { Verdict::Accepted } else { refused(FIELD, NOT_EXPANDABLE) }
            }
            ClassOfClaim::Missing if !old.spec.class_name().is_empty() => refused(FIELD, NOT_EXPANDABLE),
            _ => Verdict::Unjudged("it grows, and the input does not show whether its class allows that".into()),
        }
    }
}

/// Whether each of the `wanted` containers is among `stored`, with every amount and port that it states.
fn has_containers(stored: &[Container], wanted: &[Container]) -> bool {
    let has_amounts = |stored: &ResourceList, wanted: &ResourceList| {
        wanted.iter().all(|(name, amount)| stored.get(name) == Some(amount))
    };
    wanted.iter().all(|wanted| {
        stored.iter().any(|stored| {
            stored.name == wanted.name
                && has_amounts(&stored.resources.requests, &wanted.resources.requests)
                && has_amounts(&stored.resources.limits, &wanted.resources.limits)
                && wanted.ports.iter().all(|port| stored.ports.contains(port))
        })
    })
}

fn has_labels(stored: &Labels, wanted: &Labels) -> bool {
    wanted.iter().all(|(key, value)| stored.get(key) == Some(value))
}

/// Whether the list has this toleration, for however many seconds.
fn tolerates_alike(list: &[Toleration], wanted: &Toleration) -> bool {
    list.iter().any(|other| other.differs_at_most_in_seconds_from(wanted))
}

fn requests_extended(spec: &PodSpec, resource: &str) -> bool {
    is_extended(resource) && spec.all_containers().any(|container| container.resources.requests.get(resource).is_some())
}

/// Upstream: `ValidateCSINodeUpdate` in `pkg/apis/storage/validation/validation.go`.
fn changes_a_driver(old: &CsiNode, new: &CsiNode) -> bool {
    old.drivers.iter().any(|old| new.drivers.iter().any(|new| new.name == old.name && new != old))
}
