use plimsoll_model::{AutoscalerSpec, Object};
use serde_json::{Value, json};

use crate::common::*;

fn manifest(version: &str, spec: &str) -> String {
    let kind = if version.starts_with("plimsoll") { "Autoscaler" } else { "HorizontalPodAutoscaler" };
    format!("apiVersion: {version}\nkind: {kind}\nmetadata: {{name: a}}\nspec: {spec}")
}

/// Returns a manifest whose spec has these fields beside the required ones.
fn complete(version: &str, fields: &str) -> String {
    let target = "scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}";
    manifest(version, &format!("{{{target}, maxReplicas: 3, {fields}}}"))
}

fn spec_of(input: &plimsoll_manifest::Input) -> AutoscalerSpec {
    let Object::Autoscaler(autoscaler) = &input.objects[0] else { panic!() };
    autoscaler.spec.clone()
}

/// The resource's definition is generated from the types, so this holds the decoder to it.
#[test]
fn every_field_is_read_as_the_types_write_it() {
    let selector =
        json!({"matchLabels": {"a": "b"}, "matchExpressions": [{"key": "c", "operator": "In", "values": ["d"]}]});
    let metric = json!({"name": "rps", "selector": selector});
    let web = json!({"apiVersion": "v1", "kind": "Service", "name": "web"});
    let average = json!({"type": "AverageValue", "averageValue": "1500m"});
    let rules = json!({
        "stabilizationWindowSeconds": 7, "selectPolicy": "Min", "tolerance": "50m",
        "policies": [{"type": "Percent", "value": 10, "periodSeconds": 60}],
    });
    let spec = json!({
        "scaleTargetRef": web, "minReplicas": 0, "maxReplicas": 9, "dryRun": true,
        "adaptive": {"unservedPercent": 0.25},
        "behavior": {"scaleUp": rules, "scaleDown": rules},
        "metrics": [
            {"type": "Resource", "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 60}}},
            {"type": "ContainerResource", "containerResource": {"name": "memory", "container": "app", "target": average}},
            {"type": "Pods", "pods": {"metric": metric, "target": average}},
            {"type": "Object", "object": {"describedObject": web, "metric": metric, "target": average}},
            {"type": "External", "external": {"metric": metric, "target": {"type": "Value", "value": "2k"}}},
        ],
    });
    assert_eq!(json!(spec_of(&accepted(&manifest("plimsoll.dev/v1alpha1", &spec.to_string())))), spec);
}

#[test]
fn older_versions_give_the_same_metrics() {
    let cpu = |percent| json!([{"type": "Resource", "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": percent}}}]);
    let metrics = |input| -> Value { json!(spec_of(&input).metrics) };
    assert_eq!(metrics(accepted(&complete("autoscaling/v2", ""))), cpu(80));
    assert_eq!(metrics(accepted(&complete("autoscaling/v1", "targetCPUUtilizationPercentage: 40"))), cpu(40));
    let flat = "{metrics: [{type: Resource, resource: {name: cpu, targetAverageUtilization: 30}}]}";
    assert_eq!(metrics(warned(&manifest("autoscaling/v2beta1", flat), 1, &["removed"])), cpu(30));
}

#[test]
fn the_adaptive_mode_has_a_default_and_needs_a_cpu_utilization() {
    let own = |spec| manifest("plimsoll.dev/v1alpha1", spec);
    let input = accepted(&complete("plimsoll.dev/v1alpha1", "adaptive: {}"));
    assert_eq!(json!(spec_of(&input).adaptive), json!({"unservedPercent": 0.1}));
    assert_eq!(spec_of(&warned(&manifest("autoscaling/v2", "{adaptive: {}}"), 4, &["unknown field"])).adaptive, None);
    refused(&own("{adaptive: {unservedPercent: 0}}"), 4, &["from 0.001 to 10"]);
    refused(&own("{adaptive: {unservedPercent: 1%}}"), 4, &["expected a number"]);
    refused(&own("{adaptive: true}"), 4, &["expected a map"]);
    let memory =
        "{adaptive: {}, metrics: [{type: Resource, resource: {name: memory, target: {averageUtilization: 50}}}]}";
    refused(&own(memory), 4, &["needs a cpu metric"]);
}

#[test]
fn slips_are_pointed_out() {
    warned(&manifest("autoscaling/v2", "{behaviour: {}}"), 4, &["did you mean `behavior`"]);
    warned(&manifest("autoscaling/v2", "{dryRun: true}"), 4, &["unknown field"]);
    for (target, complaint) in
        [("{type: Utilization}", "no level"), ("{type: AverageValue, averageValue: 0}", "cannot be 0")]
    {
        let spec = format!("{{metrics: [{{type: Resource, resource: {{name: cpu, target: {target}}}}}]}}");
        refused(&manifest("autoscaling/v2", &spec), 4, &["spec.metrics[0].resource.target", complaint]);
    }
}
