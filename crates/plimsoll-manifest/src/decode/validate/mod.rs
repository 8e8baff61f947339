//! Finds what the API server would refuse in a manifest that has been decoded.
//!
//! The decoders report what keeps them from reading an object. These modules hold the object to the API's schema, and
//! to the rest of the server's rules.

mod advice;
mod batch;
mod container;
mod cron;
mod faults;
mod names;
mod placement;
mod pod;
mod policy;
mod rollout;
mod scheduler_config;
mod shapes;
mod storage;

use plimsoll_model::{
    AutoscalerKind, Feature, Kind, Object, PodSpec, RefusedObject, UnjudgedObject, WorkloadKind, some_of,
};

use super::Item;
use crate::schema::Type;
use crate::syntax::Value;
use faults::{Fault, Faults};
pub(super) use scheduler_config::check as check_scheduler_config;
use shapes::Mismatches;

const REFUSER: Option<&str> = Some("kubectl apply");

/// Reports what is wrong with the manifest `written`, which was decoded as `object`. Returns [`Item::Refused`] if the
/// API server would refuse it, or [`Item::Unjudged`] if it is planned though it may not be applied as it stands.
pub(super) fn manifest(written: Value<'_>, api_version: &str, kind: Kind, object: &Object) -> Option<Item> {
    let Mismatches { unknown, mut faults, newer } = shapes::compare(written, type_of(api_version, kind)?);
    for field in &unknown {
        field.report(REFUSER);
    }
    // What could not be read would break further rules, to no purpose.
    if written.has_reported_error() {
        return None;
    }
    check_rules(written, object, &mut faults);
    faults.report();

    if describes_cluster(written, kind) {
        return None;
    }
    let kind = kind.name().into();
    let key = object.meta().key();
    // An object that only lacks a field is still of use to a plan, unless it is a finished manifest for pods.
    let has_images = pod_spec(object).map(|spec| spec.all_containers().any(|container| !container.image.is_empty()));
    if let Some(fault) = faults.iter().find(|fault| !fault.is_omission() || has_images == Some(true)) {
        let refused = RefusedObject { kind, key, field: fault.path(), problem: fault.problem.clone() };
        return Some(Item::Refused(Box::new(refused)));
    }
    let is_sketch = has_images == Some(false);
    let reason = if !unknown.is_empty() {
        let paths = some_of(unknown.iter().map(|field| field.key.path()), 3);
        format!("kubectl apply refuses unknown fields, and it is planned without them: {paths}")
    } else if !is_sketch && faults.iter().next().is_some() {
        let paths = some_of(faults.iter().map(Fault::path), 3);
        format!("it is planned as it stands, but the API server refuses it until it has {paths}")
    } else if rollout::has_gated_fault(object) {
        "the API server refuses its maxUnavailable of 0, unless the feature gate for that field is off".into()
    } else {
        let (feature, reason) = doubt_of_older_releases(object, &newer)?;
        return Some(Item::UnjudgedWithout(feature, Box::new(UnjudgedObject { kind, key, reason })));
    };
    Some(Item::Unjudged(Box::new(UnjudgedObject { kind, key, reason })))
}

/// What an API server may refuse in a manifest, with the feature of the releases that take it.
fn doubt_of_older_releases(object: &Object, newer_fields: &[(Feature, Value<'_>)]) -> Option<(Feature, String)> {
    if let Some((feature, key)) = newer_fields.iter().max_by_key(|(feature, _)| *feature as u8) {
        return Some((*feature, format!("this release has no field {}, so kubectl apply refuses it", key.path())));
    }
    let (feature, reason) = match object {
        Object::Autoscaler(it) if it.kind == AutoscalerKind::HorizontalPodAutoscaler && it.spec.min_replicas == 0 => (
            Feature::HpaScaleToZero,
            "the API server refuses a minReplicas of 0, unless the feature gate HPAScaleToZero is on",
        ),
        Object::DeviceClass(_) | Object::ResourceClaim(_) | Object::ResourceClaimTemplate(_) => {
            (Feature::DynamicResources, "this release does not serve its kind by default")
        }
        _ if pod_spec(object).is_some_and(|spec| !spec.resource_claims.is_empty()) => (
            Feature::DynamicResources,
            "this release drops resourceClaims, unless the feature gate DynamicResourceAllocation is on, as is assumed",
        ),
        _ => return None,
    };
    Some((feature, reason.into()))
}

fn pod_spec(object: &Object) -> Option<&PodSpec> {
    match object {
        Object::Pod(pod) => Some(&pod.spec),
        Object::Workload(workload) => Some(&workload.template.spec),
        _ => None,
    }
}

/// Whether the object stands for one that a cluster has already, as a made-up node or a pod with a phase or an owner does.
fn describes_cluster(written: Value<'_>, kind: Kind) -> bool {
    let is_made_by_cluster = matches!(
        kind,
        Kind::Node | Kind::CsiNode | Kind::CsiStorageCapacity | Kind::VolumeAttachment | Kind::ResourceSlice
    );
    let has_owner = !written.peek("metadata").peek("ownerReferences").is_null();
    is_made_by_cluster || has_owner || !written.peek("status").peek("phase").is_null()
}

/// Points out the slips in an object that was exported from a cluster, and may have been edited since. Other unknown
/// fields are taken to be those of a newer Kubernetes.
pub(super) fn exported(written: Value<'_>, api_version: &str, kind: Kind) {
    let Some(r#type) = type_of(api_version, kind) else { return };
    for field in shapes::compare(written, r#type).unknown {
        if field.advice.is_some() && !field.is_in_status {
            field.report(REFUSER);
        }
    }
}

/// Points out the unknown fields and the wrong types in a manifest of a kind that has no bearing on the answer.
pub(super) fn unread(written: Value<'_>, api_version: &str, kind: &str) {
    let Some(r#type) = Type::of_kind(api_version, kind) else { return };
    let Mismatches { unknown, faults, .. } = shapes::compare_types(written, r#type);
    for field in &unknown {
        field.report(REFUSER);
    }
    faults.iter().for_each(Fault::report);
}

/// Points out the unknown fields of a taint in a file that is no manifest.
pub(super) fn taint_fields(taint: Value<'_>) {
    let Some(r#type) = Type::named("core.v1.Taint") else { return };
    for field in shapes::compare_types(taint, r#type).unknown {
        field.report(None);
    }
}

/// A version that has been removed is held to the current one, unless its fields were quite different.
fn type_of(api_version: &str, kind: Kind) -> Option<&'static Type> {
    if kind == Kind::HorizontalPodAutoscaler && matches!(api_version, "autoscaling/v2beta1" | "extensions/v1beta1") {
        return None;
    }
    if api_version == "resource.k8s.io/v1beta1" {
        return None;
    }
    Type::of_kind(api_version, kind.name()).or_else(|| Type::of_kind(kind.api_version(), kind.name()))
}

fn check_rules<'a>(written: Value<'a>, object: &Object, faults: &mut Faults<'a>) {
    let spec = written.peek("spec");
    names::check_annotations(written.peek("metadata"), faults);
    match object {
        Object::Pod(pod) => pod::check_pod(spec, &pod.spec, faults),
        Object::Workload(workload) => match workload.kind {
            WorkloadKind::Job => batch::check_job(written, workload, faults),
            WorkloadKind::CronJob => batch::check_cron_job(written, workload, faults),
            _ => rollout::check(spec, workload, faults),
        },
        Object::PodDisruptionBudget(_) => policy::check_budget(spec, faults),
        Object::Autoscaler(autoscaler) => policy::check_autoscaler(spec, autoscaler, faults),
        Object::PriorityClass(class) => policy::check_priority_class(written, class, faults),
        Object::LimitRange(range) => policy::check_limit_range(spec, range, faults),
        Object::PersistentVolumeClaim(_) => storage::check_claim(spec, faults),
        _ => {}
    }
}
