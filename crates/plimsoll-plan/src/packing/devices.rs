//! Devices as amounts. Where only their number matters, the search counts them as it does any other resource.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use plimsoll_cluster::{Cluster, PodIndex};
use plimsoll_model::*;
use plimsoll_scheduler::{Scheduler, claims_of};

/// How many devices of each class a pod needs.
type Counts = BTreeMap<Str, usize>;

/// What each pod that needs only a number of devices needs of them, as resources that the nodes have been given.
pub(super) struct CountedDevices(HashMap<PodIndex, ResourceList>);

impl CountedDevices {
    /// Gives each node a resource for each class, with the devices that no other pod holds.
    pub(super) fn add_to_nodes(cluster: &mut Cluster) -> Self {
        let scheduler = cluster.scheduler();
        if !scheduler.devices().has_slices() {
            return Self(HashMap::default());
        }
        let existing = cluster.pods().filter(|(_, pod)| !pod.state.is_gone());
        let mut pods: Vec<_> =
            existing.filter_map(|(index, pod)| Some((index, counts_of(&pod.pod, scheduler)?))).collect();
        let mut classes: Vec<Str> = pods.iter().flat_map(|(_, counts)| counts.keys().cloned()).collect();
        classes.sort_unstable();
        classes.dedup();
        let plain: Vec<Str> =
            classes.iter().filter(|it| free_devices(it, &classes, scheduler).is_some()).cloned().collect();
        pods.retain(|(_, counts)| !counts.is_empty() && counts.keys().all(|class| plain.contains(class)));

        let free: Vec<Vec<usize>> = cluster.trial(|cluster| {
            pods.iter().for_each(|(pod, _)| cluster.unbind(*pod));
            plain.iter().map(|class| free_devices(class, &plain, cluster.scheduler()).unwrap_or_default()).collect()
        });
        let nodes: Vec<Arc<Node>> = cluster.scheduler().nodes().map(|(_, node)| node.clone()).collect();
        for (place, mut node) in nodes.into_iter().enumerate() {
            let counts = plain.iter().zip(&free).filter_map(|(class, free)| Some((class.clone(), *free.get(place)?)));
            let resources = as_resources(counts.filter(|(_, count)| *count > 0).collect());
            if !resources.is_empty() {
                Arc::make_mut(&mut node).allocatable.add(&resources);
                cluster.apply(Object::Node(node));
            }
        }
        Self(pods.into_iter().map(|(pod, counts)| (pod, as_resources(counts))).collect())
    }

    /// The spec with its devices as amounts. It is `None` if they cannot be put so.
    pub(super) fn spec_of(
        &self,
        pod: PodIndex,
        spec: &Shared<PodSpec>,
        scheduler: &Scheduler,
    ) -> Option<Shared<PodSpec>> {
        match self.0.get(&pod) {
            Some(resources) => Some(without_devices(spec, scheduler).with(|spec| spec.overhead.add(resources))),
            None if spec.resource_claims.is_empty() && backed_resources(spec, scheduler).is_empty() => {
                Some(spec.clone())
            }
            None => None,
        }
    }
}

/// The spec with no claim, and no request that a class stands in for.
pub(super) fn without_devices(spec: &Shared<PodSpec>, scheduler: &Scheduler) -> Shared<PodSpec> {
    let backed = backed_resources(spec, scheduler);
    spec.with(|spec| {
        spec.resource_claims.clear();
        for container in spec.containers.iter_mut().chain(&mut spec.init_containers) {
            for (resource, _, _) in &backed {
                container.resources.requests.set(resource, Quantity::ZERO);
            }
        }
    })
}

fn as_resources(counts: Counts) -> ResourceList {
    let resource = |(class, count)| (format_str!("{CLASS_RESOURCE_PREFIX}{class}"), Quantity::from_units(count as i64));
    counts.into_iter().map(resource).collect()
}

/// The extended resources of the spec that a class stands in for, each with that class and its amount.
fn backed_resources(spec: &PodSpec, scheduler: &Scheduler) -> Vec<(Str, Str, usize)> {
    if !scheduler.devices().has_slices() {
        return Vec::new();
    }
    let backed = |(name, amount): (&Str, Quantity)| {
        let class = scheduler.devices().class_for_resource(name, scheduler.release()).filter(|_| !amount.is_zero())?;
        Some((name.clone(), class.meta.name.clone(), amount.units() as usize))
    };
    spec.requests().iter().filter_map(backed).collect()
}

/// It is `None` if more than their number matters of the pod's devices, or if it shares them.
fn counts_of(pod: &Pod, scheduler: &Scheduler) -> Option<Counts> {
    let mut counts = Counts::new();
    let claims: Vec<_> = claims_of(pod, scheduler.devices()).collect();
    if claims.len() < pod.spec.resource_claims.len() {
        return None;
    }
    for claim in claims {
        if !claim.is_owned_by(pod) || !claim.devices.constraints.is_empty() {
            return None;
        }
        for request in &claim.devices.requests {
            let [only] = &request.alternatives[..] else { return None };
            if only.admin_access || !only.selectors.is_empty() || !only.capacity.is_empty() {
                return None;
            }
            *counts.entry(only.class_name.clone()).or_default() += only.count?;
        }
    }
    for (resource, class, count) in backed_resources(&pod.spec, scheduler) {
        // On a node with a device plugin, the pod would take that plugin's devices instead.
        if scheduler.nodes().any(|(_, node)| node.allocatable.amount(&resource) > 0) {
            return None;
        }
        *counts.entry(class).or_default() += count;
    }
    Some(counts)
}

/// How many free devices of the class each node has, if a count tells all about them beside the other `classes`.
fn free_devices(class: &Str, classes: &[Str], scheduler: &Scheduler) -> Option<Vec<usize>> {
    let others: Vec<&str> = classes.iter().filter(|other| *other != class).map(Str::as_str).collect();
    let count = |node: &Node| scheduler.devices().count_plain_devices(class, &others, node, scheduler.release());
    scheduler.nodes().map(|(_, node)| count(node)).collect()
}
