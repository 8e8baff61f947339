//! The new sizes as strategic merge patches.

use plimsoll_load::Resource;
use plimsoll_manifest::Diagnostic;
use plimsoll_model::{Container, Key, Kind, ResourceList, some_of};
use plimsoll_plan::{SizedWorkload, Sizing};
use serde_json::{Map, Value, json};

/// Returns a patch for each workload and autoscaler that changes, and a warning of those that can have none.
pub(crate) fn patches(sizing: &Sizing<'_>) -> (Vec<Value>, Vec<Diagnostic>) {
    let mut patches = Vec::new();
    let mut left_out = Vec::new();
    for workload in &sizing.changed {
        let Some(patch) = of_workload(workload) else {
            left_out.push(&workload.id);
            continue;
        };
        // The target comes first, so that it is never a share of the new request.
        for retarget in &workload.retargets {
            let autoscaler = &retarget.autoscaler;
            patches.push(object(autoscaler.kind.into(), &autoscaler.meta.key(), json!({"metrics": retarget.metrics})));
        }
        patches.push(patch);
    }
    let mut warnings = Vec::new();
    if !left_out.is_empty() {
        let warning = Diagnostic::warning(format!("these should change, and have no patch: {}", some_of(left_out, 6)));
        warnings
            .push(warning.help("an operator, a webhook or a custom resource sets their sizes; take them from -o csv"));
    }
    (patches, warnings)
}

fn of_workload(workload: &SizedWorkload) -> Option<Value> {
    let spec = workload.spec.as_ref().filter(|_| !workload.containers.is_empty())?;
    // In a custom resource a patch would replace the whole list of containers.
    let kind = Kind::from_name(&workload.id.kind).filter(|kind| !kind.group().contains('.'))?;
    let mut pod = Map::new();
    for (field, containers) in [("containers", &spec.containers), ("initContainers", &spec.init_containers)] {
        let changed: Vec<Value> =
            containers.iter().filter(|it| workload.containers.contains(&it.name)).map(container).collect();
        if !changed.is_empty() {
            pod.insert(field.into(), changed.into());
        }
    }
    let template = json!({"template": {"spec": pod}});
    Some(object(
        kind,
        &workload.id.key,
        if kind == Kind::CronJob { json!({"jobTemplate": {"spec": template}}) } else { template },
    ))
}

fn container(container: &Container) -> Value {
    let mut patch = json!({"name": container.name});
    let lists: [(&str, &ResourceList); 2] =
        [("requests", &container.resources.requests), ("limits", &container.resources.limits)];
    for (field, list) in lists {
        for name in Resource::ALL.map(Resource::name) {
            if let Some(amount) = list.get(name) {
                patch["resources"][field][name] = amount.to_string().into();
            }
        }
    }
    patch
}

fn object(kind: Kind, key: &Key, spec: Value) -> Value {
    let metadata = json!({"name": key.name, "namespace": key.namespace});
    json!({"apiVersion": kind.api_version(), "kind": kind.name(), "metadata": metadata, "spec": spec})
}
