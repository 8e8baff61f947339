//! The edits of a fix, made in the manifests as they are written.

use plimsoll_cluster::WorkloadId;
use plimsoll_manifest::{Manifest, Manifests};
use plimsoll_model::{Key, Kind, MAX_TERM_WEIGHT, Quantity, Str, is_scalar};
use plimsoll_plan::edits::{LoosenBudget, Relax};
use plimsoll_plan::{Edit, Finding, Fix};
use serde_json::{Map, Value, json};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

/// The patch that makes a fix. There is none unless every one of its edits is of a manifest in the head.
pub(super) fn patch(fix: &Fix, finding: &Finding, head: &Manifests) -> Option<String> {
    let mut draft = Draft { head, edited: Vec::new() };
    for edit in &fix.edits {
        draft.make(edit, &finding.affected)?;
    }
    head.patch(&draft.edited)
}

/// Whether the manifest is of an autoscaler for this workload.
pub(super) fn scales(manifest: &Manifest, workload: &WorkloadId) -> bool {
    let target = &manifest.json["spec"]["scaleTargetRef"];
    manifest.id.key.namespace == workload.key.namespace
        && target["name"] == workload.key.name.as_str()
        && target["kind"].as_str().unwrap_or(Kind::Deployment.name()) == workload.kind
}

/// The manifests that have been edited so far, each with its new content.
struct Draft<'a> {
    head: &'a Manifests,
    edited: Vec<(&'a Manifest, Value)>,
}

impl<'a> Draft<'a> {
    fn open(&mut self, manifest: &'a Manifest) -> &mut Value {
        let place = self.edited.iter().position(|(edited, _)| edited.id == manifest.id).unwrap_or_else(|| {
            self.edited.push((manifest, manifest.json.clone()));
            self.edited.len() - 1
        });
        &mut self.edited[place].1
    }

    fn spec_of(&mut self, kind: &str, key: &Key) -> Option<&mut Map<String, Value>> {
        map_at(self.open(self.head.find(kind, key)?), &["spec"])
    }

    /// Sets the least or the greatest size in a workload's autoscaler, and moves the other out of its way.
    fn set_bound(&mut self, workload: &WorkloadId, size: u32, is_least: bool) -> Option<()> {
        let autoscaler = self.head.all.iter().find(|manifest| scales(manifest, workload))?;
        let is_of_keda = autoscaler.id.kind == Kind::ScaledObject.name();
        let [least, greatest] =
            if is_of_keda { ["minReplicaCount", "maxReplicaCount"] } else { ["minReplicas", "maxReplicas"] };
        let spec = map_at(self.open(autoscaler), &["spec"])?;
        if is_least {
            spec.insert(least.into(), size.into());
        }
        if !is_least || spec.get(greatest).and_then(Value::as_u64).is_some_and(|it| it < size.into()) {
            spec.insert(greatest.into(), size.into());
        }
        Some(())
    }

    fn make(&mut self, edit: &Edit, workloads: &[WorkloadId]) -> Option<()> {
        const BUDGET: &str = "PodDisruptionBudget";
        match edit {
            Edit::LoosenBudget(LoosenBudget::AllowDisruption(budget)) => {
                let spec = self.spec_of(BUDGET, budget)?;
                spec.remove("minAvailable");
                spec.insert("maxUnavailable".into(), 1.into());
            }
            Edit::LoosenBudget(LoosenBudget::StateMinimum(budget, count)) => {
                let spec = self.spec_of(BUDGET, budget)?;
                spec.remove("maxUnavailable");
                spec.insert("minAvailable".into(), (*count).into());
            }
            Edit::EvictUnhealthy(edit) => {
                self.spec_of(BUDGET, &edit.0)?.insert("unhealthyPodEvictionPolicy".into(), "AlwaysAllow".into());
            }
            Edit::RaiseQuota(edit) => {
                let hard = self.spec_of(Kind::ResourceQuota.name(), &edit.quota)?.get_mut("hard")?.as_object_mut()?;
                hard.extend(edit.limits.iter().map(|(name, amount)| (name.to_string(), amount.to_string().into())));
            }
            Edit::RaisePoolLimit(edit) => {
                let spec = self.spec_of(Kind::NodePool.name(), &Key::new(&Str::default(), &edit.name))?;
                let limits = spec.get_mut("limits")?.as_object_mut()?;
                limits.insert(edit.resource.as_deref().unwrap_or("nodes").into(), edit.limit().to_string().into());
            }
            Edit::MaxReplicas(edit) => edit.0.iter().try_for_each(|(it, size)| self.set_bound(it, *size, false))?,
            Edit::AddReplica(edit) if edit.min_replicas.is_some() => {
                workloads.iter().try_for_each(|workload| self.set_bound(workload, edit.min_replicas?, true))?;
            }
            _ => {
                for workload in workloads {
                    let manifest = self.head.find(&workload.kind, &workload.key)?;
                    edit_workload(edit, self.open(manifest), manifest)?;
                }
            }
        }
        Some(())
    }
}

/// The map at a path, which is made where it is missing.
fn map_at<'a>(mut value: &'a mut Value, path: &[&str]) -> Option<&'a mut Map<String, Value>> {
    for name in path {
        value = value.as_object_mut()?.entry(*name).or_insert(Value::Null);
        if value.is_null() {
            *value = json!({});
        }
    }
    value.as_object_mut()
}

fn append(map: &mut Map<String, Value>, name: &str, items: impl Iterator<Item = Value>) {
    let earlier = map.get(name).and_then(Value::as_array).cloned().unwrap_or_default();
    map.insert(name.into(), earlier.into_iter().chain(items).collect());
}

fn edit_workload(edit: &Edit, json: &mut Value, manifest: &Manifest) -> Option<()> {
    let bounds: &[&str] = match Kind::from_name(&manifest.id.kind)? {
        Kind::Deployment => &["spec", "strategy", "rollingUpdate"],
        Kind::Rollout => &["spec", "strategy", "canary"],
        _ => &["spec", "updateStrategy", "rollingUpdate"],
    };
    match edit {
        Edit::NoSurge(_) => {
            // A router sets the number of a canary's pods, whatever these two say.
            let bounds = map_at(json, bounds).filter(|bounds| !bounds.contains_key("trafficRouting"))?;
            bounds.extend([("maxSurge".into(), 0.into()), ("maxUnavailable".into(), 1.into())]);
        }
        Edit::RaiseMaxUnavailable(edit) => _ = map_at(json, bounds)?.insert("maxUnavailable".into(), edit.0.into()),
        Edit::Recreate(_) => _ = map_at(json, &["spec"])?.insert("strategy".into(), json!({"type": "Recreate"})),
        Edit::AddReplica(_) => {
            let replicas = json["spec"]["replicas"].as_u64()?;
            map_at(json, &["spec"])?.insert("replicas".into(), (replicas + 1).into());
        }
        _ => edit_pod_spec(edit, json.pointer_mut(manifest.template_pointer()?)?.get_mut("spec")?)?,
    }
    Some(())
}

/// Sets a request or a limit of a container, or with no name, of the pod. A container that a webhook adds is passed over.
fn set_amount(spec: &mut Value, container: Option<&Str>, list: &str, resource: &str, amount: Quantity) -> Option<()> {
    let holder = match container {
        None => Some(spec),
        Some(name) => {
            let lists = spec
                .as_object_mut()?
                .iter_mut()
                .filter(|(it, _)| ["containers", "initContainers"].contains(&it.as_str()));
            lists.filter_map(|(_, list)| list.as_array_mut()).flatten().find(|it| it["name"] == name.as_str())
        }
    };
    if let Some(holder) = holder {
        let written = holder["resources"][list][resource].as_str().and_then(|text| text.parse::<Quantity>().ok());
        if written != Some(amount) {
            map_at(holder, &["resources", list])?.insert(resource.into(), amount.to_string().into());
        }
    }
    Some(())
}

fn edit_pod_spec(edit: &Edit, spec: &mut Value) -> Option<()> {
    match edit {
        Edit::LowerRequest(edit) => {
            let lists: &[&str] = if is_scalar(&edit.resource) { &["requests", "limits"] } else { &["requests"] };
            for (container, amount) in edit.lowered_requests() {
                lists.iter().try_for_each(|list| set_amount(spec, container.as_ref(), list, &edit.resource, amount))?;
            }
        }
        Edit::SetResources(edit) => {
            for setting in &edit.settings {
                let list = if setting.is_limit { "limits" } else { "requests" };
                set_amount(spec, Some(&setting.container), list, &setting.resource, setting.amount)?;
            }
        }
        Edit::Tolerate(edit) => {
            let tolerations = edit.0.iter().map(|taint| {
                let effect = format!("{:?}", taint.effect);
                match taint.value.as_str() {
                    "" => json!({"key": taint.key, "operator": "Exists", "effect": effect}),
                    value => json!({"key": taint.key, "value": value, "effect": effect}),
                }
            });
            append(spec.as_object_mut()?, "tolerations", tolerations);
        }
        Edit::RaisePriority(edit) => _ = spec.as_object_mut()?.insert("priorityClassName".into(), json!(edit.0)),
        Edit::Relax(edit) => relax(edit, spec)?,
        _ => return None,
    }
    Some(())
}

fn relax(edit: &Relax, spec: &mut Value) -> Option<()> {
    let fields = spec.as_object_mut()?;
    match edit {
        Relax::DropNodeName => _ = fields.remove("nodeName")?,
        Relax::UseDefaultScheduler => _ = fields.remove("schedulerName")?,
        Relax::SpreadAnyway(_) | Relax::SpreadHonorsTaints => {
            let constraints = fields.get_mut("topologySpreadConstraints")?.as_array_mut()?;
            for constraint in constraints.iter_mut().filter(|it| it["whenUnsatisfiable"] == "DoNotSchedule") {
                let constraint = constraint.as_object_mut()?;
                match edit {
                    Relax::SpreadAnyway(key) if constraint.get("topologyKey")? != key.as_str() => {}
                    Relax::SpreadAnyway(_) => {
                        constraint.insert("whenUnsatisfiable".into(), "ScheduleAnyway".into());
                        constraint.remove("minDomains");
                    }
                    _ => _ = constraint.insert("nodeTaintsPolicy".into(), "Honor".into()),
                }
            }
        }
        Relax::PreferPodAffinity | Relax::PreferPodAntiAffinity => {
            let name = if *edit == Relax::PreferPodAffinity { "podAffinity" } else { "podAntiAffinity" };
            let affinity = fields.get_mut("affinity")?.get_mut(name)?.as_object_mut()?;
            let Value::Array(terms) = affinity.remove(REQUIRED)? else { return None };
            let weighted = terms.into_iter().map(|term| json!({"weight": MAX_TERM_WEIGHT, "podAffinityTerm": term}));
            append(affinity, PREFERRED, weighted);
        }
        Relax::PreferNodeAffinity => {
            let selector = fields.remove("nodeSelector").unwrap_or_default();
            let affinity = map_at(spec, &["affinity", "nodeAffinity"])?;
            let required = affinity.remove(REQUIRED).unwrap_or_default();
            let mut terms = required["nodeSelectorTerms"].as_array().cloned().unwrap_or_default();
            if let Some(labels) = selector.as_object().filter(|labels| !labels.is_empty()) {
                let expressions =
                    labels.iter().map(|(key, value)| json!({"key": key, "operator": "In", "values": [value]}));
                terms.push(json!({"matchExpressions": Value::from_iter(expressions)}));
            }
            append(
                affinity,
                PREFERRED,
                terms.into_iter().map(|term| json!({"weight": MAX_TERM_WEIGHT, "preference": term})),
            );
        }
        Relax::NarrowAntiAffinity | Relax::DropHostPorts | Relax::DropSchedulingGates => return None,
    }
    Some(())
}
