//! What admission has added to the pods of a dump, beyond what the model's own plugins add.
//!
//! A webhook cannot be called offline. What it did to a workload's running pods is the best sign of what it will do to
//! the next ones.

use std::sync::Arc;

use plimsoll_model::*;

/// The difference between a template and the pods that were made from it.
#[derive(Default)]
pub(crate) struct Injected {
    labels: Labels,
    /// All that was added to the spec. Its containers are whole new ones.
    added: PodSpec,
    /// The requests and limits that were set in the template's own containers.
    resources: Vec<SetResource>,
}

/// One request or limit that a pod has, and its template does not.
struct SetResource {
    container: Str,
    list: List,
    resource: Str,
    /// What the template stated there, if anything.
    written: Option<Quantity>,
    set: Quantity,
}

#[derive(Clone, Copy)]
enum List {
    Requests,
    Limits,
}

impl List {
    fn of(self, container: &Container) -> &ResourceList {
        match self {
            Self::Requests => &container.resources.requests,
            Self::Limits => &container.resources.limits,
        }
    }

    fn of_mut(self, container: &mut Container) -> &mut ResourceList {
        match self {
            Self::Requests => &mut container.resources.requests,
            Self::Limits => &mut container.resources.limits,
        }
    }
}

/// A template with the pods of a dump that were made from it.
pub(crate) struct Sample<'a> {
    pub(crate) workload: &'a Workload,
    pub(crate) template: &'a PodTemplate,
    /// The template's spec as the model's own admission leaves it.
    pub(crate) admitted: &'a PodSpec,
    /// The pods, oldest first. There is at least one.
    pub(crate) pods: &'a [&'a Arc<Pod>],
    /// Whether the pods are known to be of this template. If not, a value that differs may be an earlier template's.
    pub(crate) is_certain: bool,
}

impl Injected {
    /// Compares the newest pod with the template, since an older one may be from before a webhook was there.
    pub(crate) fn learn(sample: &Sample<'_>) -> Self {
        let Some(newest) = sample.pods.last() else { return Self::default() };
        Self {
            labels: added_labels(sample, newest),
            added: added_to_spec(sample, newest),
            resources: set_resources(sample, &newest.spec),
        }
    }

    /// The names of the containers that were added.
    pub(crate) fn container_names(&self) -> impl Iterator<Item = &Str> {
        self.added.all_containers().map(|container| &container.name)
    }

    /// Whether a toleration was added for an extended resource, as the ExtendedResourceToleration plugin adds them.
    pub(crate) fn tolerates_an_extended_resource(&self, template: &PodSpec) -> bool {
        let is_requested = |key: &Str| is_extended(key) && template.requests().get(key).is_some();
        self.added.tolerations.iter().any(|toleration| is_requested(&toleration.key))
    }

    /// Whether something has set a request or a limit to other than what the template states.
    pub(crate) fn has_rewrite(&self) -> bool {
        self.resources.iter().any(|change| change.written.is_some())
    }

    /// A container whose resources were rewritten, and which now asks for something else, so that the result is unknown.
    pub(crate) fn unknown_rewrite(&self, spec: &PodSpec) -> Option<&Str> {
        let is_unknown = |change: &&SetResource| {
            let container = spec.all_containers().find(|container| container.name == change.container);
            let stated = container.and_then(|container| change.list.of(container).get(&change.resource));
            change.written.is_some() && stated.is_some_and(|stated| Some(stated) != change.written)
        };
        self.resources.iter().find(is_unknown).map(|change| &change.container)
    }

    /// Gives a new pod all that was added to the earlier ones. What its own template states stays.
    pub(crate) fn add_to(&self, pod: &mut Pod) {
        if !self.labels.is_empty() {
            pod.meta.labels = self.labels.with(pod.meta.labels.pairs());
        }
        if self.resources.is_empty() && self.added == PodSpec::default() {
            return;
        }
        pod.spec = pod.spec.with(|spec| {
            self.set_resources_in(spec);
            add_to_spec(&self.added, spec);
        });
    }

    fn set_resources_in(&self, spec: &mut PodSpec) {
        for change in &self.resources {
            let Some(container) = spec.all_containers_mut().find(|it| it.name == change.container) else { continue };
            let list = change.list.of_mut(container);
            if list.get(&change.resource) == change.written {
                list.set(&change.resource, change.set);
            }
        }
    }
}

/// A label that only some pods have was put there later, such as one that marks a leader.
fn added_labels(sample: &Sample<'_>, newest: &Pod) -> Labels {
    let is_added = |(key, value): &(Str, Str)| {
        sample.template.labels.get(key).is_none()
            && !is_set_by_controller(key)
            // The API server may copy these from the pod's node.
            && ![ZONE_LABEL, REGION_LABEL].contains(&key.as_str())
            && sample.pods.iter().all(|pod| pod.meta.labels.get(key) == Some(value))
    };
    newest.meta.labels.pairs().filter(is_added).collect()
}

fn added_to_spec(sample: &Sample<'_>, pod: &Pod) -> PodSpec {
    let expected = sample.admitted;
    let actual = &pod.spec;
    let is_new_key = |(key, _): &(Str, Str)| expected.node_selector.get(key).is_none();
    let mut added = PodSpec {
        containers: containers_not_in(expected, &actual.containers),
        init_containers: containers_not_in(expected, &actual.init_containers),
        node_selector: actual.node_selector.pairs().filter(is_new_key).collect(),
        tolerations: not_in(&expected.tolerations, &actual.tolerations),
        volumes: not_in(&expected.volumes, &actual.volumes),
        has_empty_dir: actual.has_empty_dir && !expected.has_empty_dir,
        has_host_path: actual.has_host_path && !expected.has_host_path,
        scheduler_name: actual.scheduler_name.clone().filter(|_| expected.scheduler_name.is_none()),
        runtime_class_name: actual.runtime_class_name.clone().filter(|_| expected.runtime_class_name.is_none()),
        priority_class_name: actual.priority_class_name.clone().filter(|_| expected.priority_class_name.is_none()),
        ..PodSpec::default()
    };
    // The API server writes a pod's own labels into its rules, so only a list that the template lacks is compared.
    if expected.topology_spread_constraints.is_empty() {
        added.topology_spread_constraints = actual.topology_spread_constraints.clone();
    }
    if expected.pod_affinity == PodAffinity::default() {
        added.pod_affinity = actual.pod_affinity.clone();
    }
    if expected.pod_anti_affinity == PodAffinity::default() {
        added.pod_anti_affinity = actual.pod_anti_affinity.clone();
    }
    added.node_affinity.preferred = not_in(&expected.node_affinity.preferred, &actual.node_affinity.preferred);
    if sample.workload.kind != WorkloadKind::DaemonSet {
        added.node_affinity.required = added_node_terms(&expected.node_affinity, &actual.node_affinity);
    }
    // A StatefulSet's controller adds these itself.
    for (name, _) in &sample.workload.claim_templates {
        added.volumes.retain(|volume| *volume != Volume::Claim(format_str!("{name}-{}", pod.meta.name)));
    }
    added
}

/// The terms that a node must match besides the template's. A webhook adds its requirements to each term that is there.
fn added_node_terms(expected: &NodeAffinity, actual: &NodeAffinity) -> Option<Vec<NodeSelectorTerm>> {
    let actual = actual.required.as_ref()?;
    let Some(expected) = &expected.required else { return Some(actual.clone()) };
    let more = not_in(&expected.first()?.match_expressions, &actual.first()?.match_expressions);
    let is_in_every_term = actual.iter().all(|term| not_in(&term.match_expressions, &more).is_empty());
    (!more.is_empty() && is_in_every_term).then(|| vec![NodeSelectorTerm::of_labels(more)])
}

fn set_resources(sample: &Sample<'_>, actual: &PodSpec) -> Vec<SetResource> {
    let mut changes = Vec::new();
    for (written, admitted) in sample.template.spec.all_containers().zip(sample.admitted.all_containers()) {
        let Some(running) = actual.all_containers().find(|container| container.name == written.name) else { continue };
        for list in [List::Requests, List::Limits] {
            for (resource, set) in list.of(running).iter() {
                let written = list.of(written).get(resource);
                // A default that a LimitRange gives is left to that LimitRange, which may have changed.
                let is_added = list.of(admitted).get(resource).is_none();
                let is_rewritten = sample.is_certain && written.is_some_and(|written| written != set);
                if is_added || is_rewritten {
                    let container = running.name.clone();
                    changes.push(SetResource { container, list, resource: resource.clone(), written, set });
                }
            }
        }
    }
    changes
}

fn add_to_spec(added: &PodSpec, spec: &mut PodSpec) {
    spec.containers.extend(containers_not_in(spec, &added.containers));
    spec.init_containers.extend(containers_not_in(spec, &added.init_containers));
    spec.node_selector = added.node_selector.with(spec.node_selector.pairs());
    // The first toleration that matches a taint counts, so the cluster's own seconds come before the default ones.
    spec.tolerations.splice(0..0, not_in(&spec.tolerations, &added.tolerations));
    spec.volumes.extend(not_in(&spec.volumes, &added.volumes));
    spec.has_empty_dir |= added.has_empty_dir;
    spec.has_host_path |= added.has_host_path;
    spec.scheduler_name = spec.scheduler_name.take().or_else(|| added.scheduler_name.clone());
    spec.runtime_class_name = spec.runtime_class_name.take().or_else(|| added.runtime_class_name.clone());
    spec.priority_class_name = spec.priority_class_name.take().or_else(|| added.priority_class_name.clone());
    if spec.topology_spread_constraints.is_empty() {
        spec.topology_spread_constraints = added.topology_spread_constraints.clone();
    }
    if spec.pod_affinity == PodAffinity::default() {
        spec.pod_affinity = added.pod_affinity.clone();
    }
    if spec.pod_anti_affinity == PodAffinity::default() {
        spec.pod_anti_affinity = added.pod_anti_affinity.clone();
    }
    spec.node_affinity.preferred.extend(added.node_affinity.preferred.iter().cloned());
    if let Some(more) = &added.node_affinity.required {
        let own = spec.node_affinity.required.take().unwrap_or_else(|| vec![NodeSelectorTerm::default()]);
        spec.node_affinity.required = Some(both(&own, more));
    }
}

/// The terms that a node matches if it matches one term of each list.
fn both(own: &[NodeSelectorTerm], more: &[NodeSelectorTerm]) -> Vec<NodeSelectorTerm> {
    let mut terms = Vec::new();
    for own in own {
        for more in more {
            let mut term = own.clone();
            term.match_expressions.extend(more.match_expressions.iter().cloned());
            term.match_fields.extend(more.match_fields.iter().cloned());
            terms.push(term);
        }
    }
    terms
}

fn not_in<T: Clone + PartialEq>(known: &[T], items: &[T]) -> Vec<T> {
    items.iter().filter(|item| !known.contains(item)).cloned().collect()
}

/// Those of the containers whose names the spec does not have.
pub(crate) fn containers_not_in(spec: &PodSpec, containers: &[Container]) -> Vec<Container> {
    let is_extra = |container: &&Container| spec.all_containers().all(|own| own.name != container.name);
    containers.iter().filter(is_extra).cloned().collect()
}
