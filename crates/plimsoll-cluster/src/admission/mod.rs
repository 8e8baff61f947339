//! What the API server does to a pod or a claim before the scheduler sees it.

mod limit_range;
mod namespace;
mod priority;
mod quota;
mod rejection;
mod validation;

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use plimsoll_model::*;

use crate::doubt::Doubt;
use priority::Priorities;
use quota::{Consumer, Quotas};
pub use rejection::{AboveDefaultLimit, Bound, Exceeded, LimitViolation, Rejection};

/// A pod's spec after the mutating plugins, and the verdict of the validating ones. Quotas are not part of it.
#[derive(Clone)]
pub struct Admitted {
    /// The spec as the API server would store it.
    pub spec: Shared<PodSpec>,
    /// Why the API server would refuse the pod instead.
    pub rejection: Option<Arc<Rejection>>,
}

/// The admission plugins that bear on scheduling, with the objects that they consult.
#[derive(Default)]
pub struct Admission {
    /// The kinds of which every object is known.
    listed: BTreeSet<Kind>,
    priorities: Priorities,
    namespaces: HashMap<Str, Arc<Namespace>>,
    service_accounts: HashSet<Key>,
    /// Whether the ExtendedResourceToleration plugin is on, which only a dump's pods can show.
    tolerates_extended_resources: bool,
    runtime_classes: HashMap<Str, Arc<RuntimeClass>>,
    /// The LimitRanges of each namespace, with their defaults filled in.
    limit_ranges: HashMap<Str, Vec<LimitRange>>,
    quotas: Quotas,
    /// Replicas get the same answer, so it is worked out once.
    answers: HashMap<Request, Admitted>,
}

/// All of a pod that the answer depends on.
#[derive(PartialEq, Eq, Hash)]
struct Request {
    namespace: Str,
    /// The pod's labels, only if its spec refers to them.
    labels: Option<Labels>,
    spec: Shared<PodSpec>,
    is_stored: bool,
}

impl Admission {
    /// Takes the classes, limit ranges and quotas from among the objects. Nothing counts against the quotas yet.
    ///
    /// Of each kind that is not `listed` in full, an object that a stored pod names is taken to exist.
    pub fn new(objects: &[Object], listed: &BTreeSet<Kind>) -> Self {
        let mut admission = Self { listed: listed.clone(), ..Self::default() };
        for object in objects {
            match object {
                Object::Pod(pod) if pod.meta.stored => admission.learn_from(pod),
                _ => admission.set(object, true),
            }
        }
        admission
    }

    fn learn_from(&mut self, pod: &Pod) {
        if !self.listed.contains(&Kind::PriorityClass) {
            self.priorities.learn_from(pod);
        }
        if let Some(name) =
            pod.spec.service_account_name.as_ref().filter(|_| !self.listed.contains(&Kind::ServiceAccount))
        {
            self.service_accounts.insert(Key::new(&pod.meta.namespace, name));
        }
    }

    /// Gives each new pod a toleration for each extended resource that it requests.
    pub(crate) fn tolerate_extended_resources(&mut self) {
        self.tolerates_extended_resources = true;
        self.answers.clear();
    }

    /// Adds or replaces an object that admission consults, or with `is_present` false, removes it.
    pub(crate) fn set(&mut self, object: &Object, is_present: bool) {
        match object {
            Object::PriorityClass(class) => self.priorities.set(class, is_present),
            Object::Namespace(namespace) if is_present => {
                self.namespaces.insert(namespace.meta.name.clone(), namespace.clone());
            }
            Object::Namespace(namespace) => {
                self.namespaces.remove(&namespace.meta.name);
            }
            Object::ServiceAccount(meta) if is_present => {
                self.service_accounts.insert(meta.key());
            }
            Object::ServiceAccount(meta) => {
                self.service_accounts.remove(&meta.key());
            }
            Object::RuntimeClass(class) if is_present => {
                self.runtime_classes.insert(class.meta.name.clone(), class.clone());
            }
            Object::RuntimeClass(class) => {
                self.runtime_classes.remove(&class.meta.name);
            }
            Object::LimitRange(range) => {
                let ranges = self.limit_ranges.entry(range.meta.namespace.clone()).or_default();
                ranges.retain(|other| other.meta.name != range.meta.name);
                if is_present {
                    ranges.push(limit_range::with_defaults(range));
                }
            }
            Object::ResourceQuota(quota) if is_present => return self.quotas.set(quota.clone()),
            Object::ResourceQuota(quota) => return self.quotas.set(Arc::new(quota.without_limits())),
            _ => return,
        }
        self.answers.clear();
    }

    /// The LimitRanges of a namespace, with their defaults filled in.
    pub fn limit_ranges(&self, namespace: &Str) -> &[LimitRange] {
        self.limit_ranges.get(namespace).map_or(&[], Vec::as_slice)
    }

    /// The quotas of a namespace that have no room for so many more of each of these admitted pods.
    ///
    /// Each comes with the limits that would have room.
    pub fn quotas_lacking(&self, namespace: &Str, pods: &[(Shared<PodSpec>, usize)]) -> Vec<(Key, ResourceList)> {
        self.quotas.lacking(namespace, pods)
    }

    pub(crate) fn namespace(&self, name: &Str) -> Option<&Arc<Namespace>> {
        self.namespaces.get(name)
    }

    /// The service account that a pod names, if it is not among those that are known.
    fn unknown_account(&self, pod: &Pod) -> Option<Key> {
        let key = Key::new(&pod.meta.namespace, pod.spec.service_account_name.as_ref()?);
        (!self.service_accounts.contains(&key)).then_some(key)
    }

    /// Upstream: `plugin/pkg/admission/serviceaccount/admission.go`.
    pub(crate) fn check_service_account(&self, pod: &Pod) -> Result<(), Rejection> {
        match self.unknown_account(pod) {
            Some(key) if self.listed.contains(&Kind::ServiceAccount) => Err(Rejection::ServiceAccountNotFound(key)),
            _ => Ok(()),
        }
    }

    /// The objects that a new pod names, and that may exist though the input does not have them.
    pub(crate) fn doubts(&self, pod: &Pod) -> Vec<Doubt> {
        let is_partial = |kind| !self.listed.contains(&kind);
        let spec = &pod.spec;
        let mut doubts = Vec::new();
        if let Some(name) = self.priorities.unknown_class(spec)
            && spec.priority.is_none()
            && is_partial(Kind::PriorityClass)
        {
            doubts.push(Doubt::PriorityClass(name.clone()));
        }
        if let Some(key) = self.unknown_account(pod).filter(|_| is_partial(Kind::ServiceAccount)) {
            doubts.push(Doubt::ServiceAccount(key.name));
        }
        if let Some(name) = &spec.runtime_class_name
            && !self.runtime_classes.contains_key(name)
            && is_partial(Kind::RuntimeClass)
        {
            doubts.push(Doubt::RuntimeClass(name.clone()));
        }
        doubts
    }

    /// Takes a pod's spec through admission. A stored pod gets only a priority, which a hand-trimmed dump may lack.
    pub fn admit(&mut self, meta: &Meta, spec: &Shared<PodSpec>) -> Admitted {
        let has_class = self.priorities.applies_to(spec);
        if meta.stored && (spec.priority.is_some() || !has_class) {
            return Admitted { spec: spec.clone(), rejection: None };
        }
        let labels = (!meta.stored && spec.uses_affinity_label_keys()).then(|| meta.labels.clone());
        let may_change = has_class
            || labels.is_some()
            || spec.runtime_class_name.is_some()
            || self.tolerates_extended_resources
            || self.limit_ranges.contains_key(&meta.namespace)
            || self.namespaces.get(&meta.namespace).is_some_and(|namespace| namespace::has_rules(namespace));
        if !may_change {
            return Admitted { spec: spec.clone(), rejection: validation::validate(spec).err().map(Arc::new) };
        }

        let request = Request { namespace: meta.namespace.clone(), labels, spec: spec.clone(), is_stored: meta.stored };
        if let Some(admitted) = self.answers.get(&request) {
            return admitted.clone();
        }
        let mut changed = PodSpec::clone(spec);
        self.priorities.resolve(&mut changed);
        let rejection = if meta.stored { None } else { self.admit_new(meta, &mut changed).err().map(Arc::new) };
        let admitted = Admitted { spec: if changed == **spec { spec.clone() } else { changed.into() }, rejection };
        self.answers.insert(request, admitted.clone());
        admitted
    }

    fn admit_new(&self, meta: &Meta, spec: &mut PodSpec) -> Result<(), Rejection> {
        let ranges = self.limit_ranges(&meta.namespace);
        let default_limits = limit_range::check_default_limits(ranges, spec);
        limit_range::fill(ranges, spec);
        if let Some(namespace) = self.namespaces.get(&meta.namespace) {
            namespace::apply(namespace, spec)?;
        }
        if let Some(name) = self.priorities.unknown_class(spec).filter(|_| self.listed.contains(&Kind::PriorityClass)) {
            return Err(Rejection::PriorityClassNotFound(name.clone()));
        }
        if self.tolerates_extended_resources {
            tolerate_extended_resources(spec);
        }
        merge_label_keys(spec, &meta.labels);
        self.apply_runtime_class(spec)?;
        default_limits?;
        validation::validate(spec)?;
        limit_range::check_pod(ranges, spec)
    }

    /// Upstream: `plugin/pkg/admission/runtimeclass/admission.go`.
    fn apply_runtime_class(&self, spec: &mut PodSpec) -> Result<(), Rejection> {
        let Some(name) = &spec.runtime_class_name else { return Ok(()) };
        let class = self.runtime_classes.get(name).ok_or_else(|| Rejection::RuntimeClassNotFound(name.clone()))?;
        if !spec.overhead.is_empty() && spec.overhead != class.overhead {
            return Err(Rejection::OverheadMismatch);
        }
        for (key, wanted) in class.node_selector.iter() {
            if let Some(own) = spec.node_selector.get(key).filter(|own| *own != wanted) {
                let own = own.clone();
                return Err(Rejection::RuntimeClassSelector { key: key.clone(), wanted: wanted.clone(), own });
            }
        }
        spec.overhead = class.overhead.clone();
        spec.node_selector = spec.node_selector.with(class.node_selector.pairs());
        spec.tolerations.extend(class.tolerations.iter().cloned());
        Ok(())
    }

    /// Whether the quotas have room for a new pod that has been admitted.
    pub(crate) fn check_quotas(&self, pod: &Pod) -> Result<(), Rejection> {
        self.quotas.check(&pod.meta.namespace, Consumer::Pod(&pod.spec))
    }

    /// Whether the limit ranges and the quotas allow each of these pods to go from its first spec to its second.
    pub fn check_resizes(&self, namespace: &Str, resizes: &[[&PodSpec; 2]]) -> Result<(), Rejection> {
        let ranges = self.limit_ranges(namespace);
        resizes.iter().try_for_each(|[_, new]| limit_range::check_pod(ranges, new))?;
        self.quotas.check_resizes(namespace, resizes)
    }

    /// Whether the limit ranges and the quotas allow a new claim.
    pub(crate) fn check_claim(&self, claim: &PersistentVolumeClaim) -> Result<(), Rejection> {
        limit_range::check_claim(self.limit_ranges(&claim.meta.namespace), &claim.spec)?;
        self.quotas.check(&claim.meta.namespace, Consumer::Claim(&claim.spec))
    }

    /// Counts a pod against its namespace's quotas, or with `exists` false, takes it off them.
    pub(crate) fn record_pod(&mut self, pod: &Pod, exists: bool) {
        self.quotas.record(&pod.meta.namespace, Consumer::Pod(&pod.spec), exists);
    }

    /// Counts a claim against its namespace's quotas, or with `exists` false, takes it off them.
    pub(crate) fn record_claim(&mut self, claim: &PersistentVolumeClaim, exists: bool) {
        // A claim with no phase is a manifest that has yet to be created.
        if claim.phase.is_some() {
            self.quotas.record(&claim.meta.namespace, Consumer::Claim(&claim.spec), exists);
        }
    }

    /// Whether the quotas allow a new claim for devices.
    pub(crate) fn check_resource_claim(&self, claim: &ResourceClaim) -> Result<(), Rejection> {
        self.quotas.check(&claim.meta.namespace, Consumer::Devices(&claim.devices))
    }

    /// Counts a claim for devices against its namespace's quotas, or with `exists` false, takes it off them.
    pub(crate) fn record_resource_claim(&mut self, claim: &ResourceClaim, exists: bool) {
        self.quotas.record(&claim.meta.namespace, Consumer::Devices(&claim.devices), exists);
    }

    /// Lets a quota's own count stand where it is the larger, as a dump may be partial. Call it once all is recorded.
    pub(crate) fn trust_quota_status(&mut self) {
        self.quotas.trust_status();
    }
}

/// Upstream: `plugin/pkg/admission/extendedresourcetoleration/admission.go`.
fn tolerate_extended_resources(spec: &mut PodSpec) {
    for (resource, _) in spec.requests().iter().filter(|(resource, _)| is_extended(resource)) {
        let toleration = Toleration::exists(resource, Effect::NoSchedule);
        if !spec.tolerations.contains(&toleration) {
            spec.tolerations.push(toleration);
        }
    }
}

/// Adds the pod's own label values to its affinity terms. For spread constraints the scheduler does this, since their
/// stored form depends on the release.
///
/// Upstream: `mutatePodAffinity` in `pkg/registry/core/pod/strategy.go`.
fn merge_label_keys(spec: &mut PodSpec, labels: &Labels) {
    for term in spec.pod_affinity.terms_mut().chain(spec.pod_anti_affinity.terms_mut()) {
        if let Some(selector) = &mut term.label_selector {
            selector.require_own_values(&term.match_label_keys, Operator::In, labels);
            selector.require_own_values(&term.mismatch_label_keys, Operator::NotIn, labels);
        }
    }
}
