//! KEDA's ScaledObjects, as the autoscalers that KEDA makes of them.
//!
//! Upstream: `controllers/keda/hpa.go` and `pkg/scaling/executor/scale_scaledobjects.go` in kedacore/keda.

use plimsoll_model::*;

use super::keep::{Keep, fields};
use super::meta::annotation;
use crate::limits::MAX_PODS;
use crate::syntax::Value;

pub(super) const PAUSED_REPLICAS: &str = "autoscaling.keda.sh/paused-replicas";
const DEFAULT_MAX_REPLICAS: u32 = 100;

/// A trigger's settings may hold an address or a password, and are left out.
pub(super) const SCALED_OBJECT_SPEC: Keep = fields!(
    "minReplicaCount", "maxReplicaCount",
    "scaleTargetRef": fields!("apiVersion", "kind", "name"),
    "triggers": fields!("type"),
);

pub(super) fn scaled_object(object: Value<'_>, meta: Meta) -> Autoscaler {
    let spec = object.require("spec");
    let target = spec.require("scaleTargetRef");
    let scale_target_ref = ObjectReference {
        api_version: target.get("apiVersion").name(),
        kind: target.get("kind").optional_name().unwrap_or_else(|| Kind::Deployment.name().into()),
        name: target.require("name").name(),
    };
    let min_replicas = spec.get("minReplicaCount").int(0..=MAX_PODS).unwrap_or(0);
    let max_replicas = spec.get("maxReplicaCount").int(min_replicas..=i32::MAX as u32);
    let max_replicas = max_replicas.unwrap_or(DEFAULT_MAX_REPLICAS.max(min_replicas));
    let paused = annotation(object, PAUSED_REPLICAS).text().trim().parse::<u32>().ok().map(|size| size.min(MAX_PODS));
    // Only KEDA can read a trigger, so each is an external metric whose value is not known.
    let metric = |trigger: Value<'_>| MetricSpec::External {
        external: ExternalMetricSource {
            metric: MetricIdentifier { name: trigger.get("type").name(), selector: None },
            target: ValueTarget::AverageValue { average_value: Quantity::from_units(1) },
        },
    };
    let spec = AutoscalerSpec {
        scale_target_ref,
        min_replicas: paused.unwrap_or(min_replicas),
        max_replicas: paused.unwrap_or(max_replicas),
        metrics: spec.get("triggers").list_of_at_most(MAX_METRICS).map(metric).collect(),
        ..AutoscalerSpec::default()
    };
    Autoscaler { meta, kind: AutoscalerKind::ScaledObject, generation: None, spec, status: AutoscalerStatus::default() }
}
