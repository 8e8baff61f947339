//! Finds the names and selectors in the input that lead nowhere. The API server takes them all without a word.

use std::cell::LazyCell;

use foldhash::{HashMap, HashSet};
use plimsoll_model::{
    Autoscaler, HOSTNAME_LABEL, Key, Labels, Meta, MetricSpec, Object, Operator, PodSpec, REGION_LABEL, Selector, Str,
    Workload, WorkloadKind, ZONE_LABEL, is_set_by_controller,
};

use crate::ids::WorkloadId;
use crate::remark::{Remark, RuleKind};

/// Returns a remark for each reference that leads nowhere. `is_known` also knows the workloads that only pods show.
pub(crate) fn dangling(objects: &[Object], is_known: impl Fn(&WorkloadId) -> bool) -> Vec<Remark> {
    // A dump with no manifests on top needs neither of the last two.
    let workloads = LazyCell::new(|| workloads_by_id(objects));
    let pods = LazyCell::new(|| PodLabels::new(objects));
    let node_keys = LazyCell::new(|| node_label_keys(objects));

    let mut remarks = Vec::new();
    let mut idle_budgets = Vec::new();
    let mut idle_services = Vec::new();
    for object in objects {
        let meta = object.meta();
        let id = || WorkloadId::new(object.kind(), meta);
        let is_idle = |selector: Option<&Selector>| selector.is_none_or(|selector| !pods.any_matches(meta, selector));
        match object {
            Object::Autoscaler(autoscaler) => remarks.extend(of_autoscaler(id(), autoscaler, &workloads, &is_known)),
            _ if meta.stored => {}
            Object::PodDisruptionBudget(budget) if is_idle(budget.selector.as_ref()) => {
                idle_budgets.push(meta.name.clone());
            }
            // A Service without a selector has its endpoints written by hand.
            Object::Service(service) if service.selector.is_empty() => {}
            Object::Service(service) if is_idle(Some(&Selector::from(&service.selector))) => {
                idle_services.push(meta.name.clone());
            }
            Object::Workload(workload) => {
                for rule in rules(&workload.template.spec) {
                    if rule.is_in_own_namespace && is_idle(rule.selector) {
                        let selector = rule.selector.cloned();
                        remarks.push(Remark::IdleRule { workload: id(), rule: rule.kind, selector });
                    }
                    if !is_usual_topology(rule.topology_key) && !node_keys.contains(rule.topology_key) {
                        let key = rule.topology_key.clone();
                        remarks.push(Remark::MissingTopologyKey { workload: id(), rule: rule.kind, key });
                    }
                }
            }
            _ => {}
        }
    }
    let name_if_sizing = |object: &Object| match object {
        Object::VerticalPodAutoscaler(it) if it.update_mode != plimsoll_model::UpdateMode::Off => {
            Some(it.meta.name.clone())
        }
        _ => None,
    };
    let sizing: Vec<Str> = objects.iter().filter_map(name_if_sizing).collect();
    if !sizing.is_empty() {
        remarks.push(Remark::SizedElsewhere(sizing));
    }
    if !idle_budgets.is_empty() {
        remarks.push(Remark::IdleBudgets(idle_budgets));
    }
    if !idle_services.is_empty() {
        remarks.push(Remark::IdleServices(idle_services));
    }
    remarks
}

fn workloads_by_id(objects: &[Object]) -> HashMap<WorkloadId, &Workload> {
    let mut workloads = HashMap::default();
    for object in objects {
        if let Object::Workload(workload) = object {
            workloads.insert(WorkloadId::of(workload), &**workload);
        }
    }
    workloads
}

fn node_label_keys(objects: &[Object]) -> HashSet<&Str> {
    let nodes = objects.iter().filter(|object| matches!(object, Object::Node(_)));
    let mut keys: HashSet<&Str> = nodes.flat_map(|node| node.meta().labels.iter()).map(|(key, _)| key).collect();
    for object in objects {
        if let Object::NodePool(pool) = object {
            keys.extend(pool.requirements.iter().map(|requirement| &requirement.key));
        }
    }
    keys
}

/// Real nodes have these labels where made-up ones may not, and neither is a slip.
fn is_usual_topology(key: &str) -> bool {
    matches!(key, HOSTNAME_LABEL | ZONE_LABEL | REGION_LABEL)
}

fn of_autoscaler(
    id: WorkloadId,
    autoscaler: &Autoscaler,
    workloads: &HashMap<WorkloadId, &Workload>,
    is_known: impl Fn(&WorkloadId) -> bool,
) -> Option<Remark> {
    let reference = &autoscaler.spec.scale_target_ref;
    let key = Key::new(&autoscaler.meta.namespace, &reference.name);
    let target = WorkloadId { kind: reference.kind.clone(), key };
    let Some(workload) = workloads.get(&target) else {
        return (!is_known(&target)).then_some(Remark::MissingTarget { autoscaler: id, target });
    };
    if matches!(workload.kind, WorkloadKind::DaemonSet | WorkloadKind::Job | WorkloadKind::CronJob) {
        return Some(Remark::UnscalableTarget { autoscaler: id, target });
    }
    let container = autoscaler.spec.metrics.iter().find_map(|metric| {
        let MetricSpec::ContainerResource { container_resource } = metric else { return None };
        let name = &container_resource.container;
        (!workload.template.spec.all_containers().any(|container| container.name == *name)).then(|| name.clone())
    })?;
    Some(Remark::MissingContainer { autoscaler: id, target, container })
}

/// A rule that keeps pods apart. Where it selects nothing it holds nothing back, so no Pending pod gives it away.
struct Rule<'a> {
    kind: RuleKind,
    selector: Option<&'a Selector>,
    topology_key: &'a Str,
    is_in_own_namespace: bool,
}

fn rules(spec: &PodSpec) -> impl Iterator<Item = Rule<'_>> {
    let spread = spec.topology_spread_constraints.iter().map(|constraint| Rule {
        kind: RuleKind::Spread,
        selector: constraint.label_selector.as_ref(),
        topology_key: &constraint.topology_key,
        is_in_own_namespace: true,
    });
    let preferred = spec.pod_anti_affinity.preferred.iter().map(|weighted| &weighted.term);
    let anti_affinity = spec.pod_anti_affinity.required.iter().chain(preferred).map(|term| Rule {
        kind: RuleKind::AntiAffinity,
        selector: term.label_selector.as_ref(),
        topology_key: &term.topology_key,
        is_in_own_namespace: term.namespaces.is_empty() && term.namespace_selector.is_none(),
    });
    spread.chain(anti_affinity)
}

/// The distinct labels of the input's pods and templates.
#[derive(Default)]
struct PodLabels<'a> {
    by_namespace: HashMap<&'a str, HashSet<&'a Labels>>,
    /// The same, under their namespace and the key and value of each label.
    by_label: HashMap<[&'a str; 3], Vec<&'a Labels>>,
}

impl<'a> PodLabels<'a> {
    fn new(objects: &'a [Object]) -> Self {
        let mut all = Self::default();
        for object in objects {
            let labels = match object {
                Object::Pod(pod) => &pod.meta.labels,
                Object::Workload(workload) => &workload.template.labels,
                _ => continue,
            };
            let namespace = object.meta().namespace.as_str();
            if all.by_namespace.entry(namespace).or_default().insert(labels) {
                for (key, value) in labels.iter() {
                    all.by_label.entry([namespace, key, value]).or_default().push(labels);
                }
            }
        }
        all
    }

    /// Whether the selector of the object with this `meta` may match a pod in its namespace.
    fn any_matches(&self, meta: &Meta, selector: &Selector) -> bool {
        // A template lacks the labels that its controller gives each pod.
        let requirements = || selector.0.iter().filter(|requirement| !is_set_by_controller(&requirement.key));
        let matches = |labels: &&Labels| requirements().all(|requirement| requirement.matches(labels));
        let equalities = requirements().filter(|it| it.operator == Operator::In && it.values.len() == 1);
        let candidates = equalities.map(|it| self.by_label.get(&[&*meta.namespace, &*it.key, &*it.values[0]]));
        match candidates.min_by_key(|candidates| candidates.map_or(0, Vec::len)) {
            Some(fewest) => fewest.is_some_and(|candidates| candidates.iter().any(matches)),
            None => self.by_namespace.get(meta.namespace.as_str()).is_some_and(|all| all.iter().any(matches)),
        }
    }
}
