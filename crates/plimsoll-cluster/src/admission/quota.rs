//! The ResourceQuota admission plugin, for pods and claims.
//!
//! Upstream: `staging/src/k8s.io/apiserver/pkg/admission/plugin/resourcequota/controller.go`, with the evaluators in
//! `pkg/quota/v1/evaluator/core/`.

use std::sync::Arc;

use foldhash::HashMap;
use plimsoll_model::QosClass;
use plimsoll_model::*;

use super::rejection::{Exceeded, Rejection};

/// Something that quotas count.
#[derive(Clone, Copy)]
pub(super) enum Consumer<'a> {
    Pod(&'a PodSpec),
    Claim(&'a ClaimSpec),
    Devices(&'a DeviceClaim),
}

/// The quotas of each namespace.
#[derive(Default)]
pub(super) struct Quotas(HashMap<Str, Vec<Quota>>);

struct Quota {
    object: Arc<ResourceQuota>,
    /// What is used of every resource in the quota's scope, whether or not the quota limits it.
    used: ResourceList,
}

impl Quotas {
    /// Adds a quota, or changes its limits. What is used of it stays.
    pub(super) fn set(&mut self, object: Arc<ResourceQuota>) {
        let quotas = self.0.entry(object.meta.namespace.clone()).or_default();
        match quotas.iter_mut().find(|quota| quota.object.meta.name == object.meta.name) {
            Some(quota) => quota.object = object,
            None => quotas.push(Quota { object, used: ResourceList::default() }),
        }
    }

    fn in_namespace(&self, namespace: &Str) -> &[Quota] {
        self.0.get(namespace).map_or(&[], Vec::as_slice)
    }

    /// The quotas that have no room for so many more of each of these pods, each with the limits that would have.
    pub(super) fn lacking(&self, namespace: &Str, pods: &[(Shared<PodSpec>, usize)]) -> Vec<(Key, ResourceList)> {
        let mut lacking = Vec::new();
        for quota in self.in_namespace(namespace) {
            let mut more = ResourceList::default();
            for (spec, count) in pods.iter().filter(|(spec, _)| Consumer::Pod(spec).is_in_scope(&quota.object)) {
                more.add(&Consumer::Pod(spec).usage().times(*count));
            }
            let exceeded = quota.exceeded_by(&more).into_iter();
            let needed: ResourceList = exceeded.map(|it| (it.resource, it.used + it.requested)).collect();
            if !needed.is_empty() {
                lacking.push((quota.object.meta.key(), needed));
            }
        }
        lacking
    }

    /// Whether the quotas allow each of these pods to go from its first spec to its second.
    pub(super) fn check_resizes(&self, namespace: &Str, resizes: &[[&PodSpec; 2]]) -> Result<(), Rejection> {
        for quota in self.in_namespace(namespace) {
            let mut growth = ResourceList::default();
            for [old, new] in resizes.iter().filter(|[old, _]| Consumer::Pod(old).is_in_scope(&quota.object)) {
                let old = Consumer::Pod(old).usage();
                // What shrinks is not free until the kubelet has taken it back, so it makes up for nothing.
                let more = |(name, amount): (&Str, Quantity)| {
                    (name.clone(), (amount - old.get(name).unwrap_or_default()).max(Quantity::ZERO))
                };
                growth.add(&Consumer::Pod(new).usage().iter().map(more).collect());
            }
            let exceeded = quota.exceeded_by(&growth);
            if !exceeded.is_empty() {
                return Err(Rejection::QuotaExceeded { quota: quota.object.meta.name.clone(), exceeded });
            }
        }
        Ok(())
    }

    pub(super) fn trust_status(&mut self) {
        for quota in self.0.values_mut().flatten() {
            quota.used.raise_to(&quota.object.used);
        }
    }

    /// Counts something that has come to exist, or with `exists` false, something that no longer does.
    pub(super) fn record(&mut self, namespace: &Str, consumer: Consumer<'_>, exists: bool) {
        let Some(quotas) = self.0.get_mut(namespace) else { return };
        let usage = consumer.usage();
        for quota in quotas.iter_mut().filter(|quota| consumer.is_in_scope(&quota.object)) {
            for (name, amount) in usage.iter() {
                let before = quota.used.get(name).unwrap_or_default();
                let after = if exists { before + amount } else { (before - amount).max(Quantity::ZERO) };
                quota.used.set(name, after);
            }
        }
    }

    /// Whether the quotas allow something new. It is not counted yet.
    pub(super) fn check(&self, namespace: &Str, consumer: Consumer<'_>) -> Result<(), Rejection> {
        let quotas = self.in_namespace(namespace);
        if quotas.is_empty() {
            return Ok(());
        }
        let in_scope = || quotas.iter().filter(|quota| consumer.is_in_scope(&quota.object));
        if let Consumer::Pod(spec) = consumer {
            for quota in in_scope() {
                check_stated(&quota.object, spec)?;
            }
        }
        let usage = consumer.usage();
        for quota in in_scope() {
            let exceeded = quota.exceeded_by(&usage);
            if !exceeded.is_empty() {
                return Err(Rejection::QuotaExceeded { quota: quota.object.meta.name.clone(), exceeded });
            }
        }
        Ok(())
    }
}

impl Quota {
    fn exceeded_by(&self, usage: &ResourceList) -> Vec<Exceeded> {
        let mut exceeded = Vec::new();
        for (resource, requested) in usage.iter().filter(|(_, requested)| !requested.is_zero()) {
            let used = self.used.get(resource).unwrap_or_default();
            if let Some(limit) = self.object.hard.get(resource).filter(|limit| used + requested > *limit) {
                exceeded.push(Exceeded { resource: resource.clone(), requested, used, limit });
            }
        }
        exceeded
    }
}

/// A quota on CPU or memory needs every container to state it, unless the pod has resources of its own.
fn check_stated(quota: &ResourceQuota, spec: &PodSpec) -> Result<(), Rejection> {
    if !spec.resources.is_empty() {
        return Ok(());
    }
    let mut missing = Vec::new();
    for (name, _) in quota.hard.iter() {
        let (list, resource) = name.split_once('.').unwrap_or(("requests", name));
        if !matches!(resource, CPU | MEMORY) {
            continue;
        }
        let lacks_it = |container: &&Container| {
            let stated = if list == "limits" { &container.resources.limits } else { &container.resources.requests };
            stated.get(resource).is_none()
        };
        let mut containers: Vec<Str> = spec.all_containers().filter(lacks_it).map(|it| it.name.clone()).collect();
        containers.sort_unstable();
        if !containers.is_empty() {
            missing.push((name.clone(), containers));
        }
    }
    if missing.is_empty() { Ok(()) } else { Err(Rejection::QuotaUnstated { quota: quota.meta.name.clone(), missing }) }
}

impl Consumer<'_> {
    /// What it takes of each resource, under every name that a quota may have for that.
    fn usage(self) -> ResourceList {
        let one = Quantity::from_units(1);
        let mut usage = ResourceList::default();
        match self {
            Self::Pod(spec) => {
                usage.set(PODS, one);
                usage.set("count/pods", one);
                for (name, amount) in spec.requests().iter() {
                    usage.set(&format!("requests.{name}"), amount);
                    if !is_extended(name) {
                        usage.set(name, amount);
                    }
                }
                for (name, amount) in spec.limits().iter().filter(|(name, _)| !is_scalar(name)) {
                    usage.set(&format!("limits.{name}"), amount);
                }
            }
            Self::Claim(claim) => {
                usage.set("count/persistentvolumeclaims", one);
                for prefix in [String::new(), format!("{}.storageclass.storage.k8s.io/", claim.class_name())] {
                    usage.set(&format!("{prefix}persistentvolumeclaims"), one);
                    usage.set(&format!("{prefix}requests.storage"), claim.storage);
                }
            }
            Self::Devices(claim) => {
                usage.set("count/resourceclaims.resource.k8s.io", one);
                for request in &claim.requests {
                    let mut most = ResourceList::default();
                    for alternative in &request.alternatives {
                        let name = format_str!("{}.deviceclass.resource.k8s.io/devices", alternative.class_name);
                        let count = alternative.count.unwrap_or(MAX_DEVICES_PER_CLAIM);
                        most.raise_to(&ResourceList::from_iter([(name, Quantity::from_units(count as i64))]));
                    }
                    usage.add(&most);
                }
            }
        }
        usage
    }

    fn is_in_scope(self, quota: &ResourceQuota) -> bool {
        quota.scopes.iter().all(|scope| match (self, scope.key.as_str()) {
            (Self::Pod(spec), "Terminating") => spec.has_deadline,
            (Self::Pod(spec), "NotTerminating") => !spec.has_deadline,
            (Self::Pod(spec), "BestEffort") => spec.qos_class() == QosClass::BestEffort,
            (Self::Pod(spec), "NotBestEffort") => spec.qos_class() != QosClass::BestEffort,
            (Self::Pod(spec), "PriorityClass") => scope.accepts(spec.priority_class_name.as_ref()),
            (Self::Pod(spec), "CrossNamespacePodAffinity") => {
                let mut terms = spec.pod_affinity.terms().chain(spec.pod_anti_affinity.terms());
                terms.any(|term| !term.namespaces.is_empty() || term.namespace_selector.is_some())
            }
            (Self::Claim(claim), "VolumeAttributesClass") => scope.accepts(claim.volume_attributes_class_name.as_ref()),
            _ => false,
        })
    }
}
