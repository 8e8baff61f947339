//! What one pod needs of devices: the claims that it has, and on each node, those that are still to be allocated.

use std::sync::Arc;

use plimsoll_devices::extended_claim;
use plimsoll_model::{DeviceReadiness, MAX_CONSUMERS, Pod, Reach, RequestMapping, ResourceClaim, Str};

use super::Rejection;
use super::claims::{claim_name_for, claim_of};
use crate::sets::{NodeId, NodeSet};
use crate::state::{ClusterState, Demand, PodRequests, Resource};

/// What stands for the claim of a pod's extended resources, in its name and in explanations.
const EXTENDED: &str = "extended-resources";

/// One of a pod's claims.
#[derive(Clone)]
pub(super) struct Entry {
    /// The name of the pod's entry for the claim.
    pub(super) name: Str,
    pub(super) claim: Arc<ResourceClaim>,
    /// For the claim of the pod's extended resources, which container uses which request.
    pub(super) mappings: Vec<RequestMapping>,
}

#[derive(Default)]
pub(crate) struct Needs {
    /// The pod's claims that have their devices.
    pub(super) allocated: Vec<Entry>,
    unallocated: Vec<Entry>,
    /// The extended resources that the pod requests and that a class stands in for, each with that class.
    extended: Vec<(Str, Str)>,
    /// A claim for those that an earlier attempt has left, and that has to go first.
    pub(super) left_over: Option<Arc<ResourceClaim>>,
}

impl Needs {
    /// It is `None` for a pod that needs no device.
    pub(super) fn of(pod: &Pod, requests: &PodRequests, cluster: &ClusterState) -> Option<Result<Self, Rejection>> {
        let devices = cluster.devices.inventory();
        let with_class = |(name, _): &(Str, i64)| {
            Some((name.clone(), devices.class_for_resource(name, cluster.release)?.meta.name.clone()))
        };
        let extended: Vec<(Str, Str)> = requests.scalars.iter().filter_map(with_class).collect();
        if extended.is_empty() && pod.spec.resource_claims.is_empty() {
            return None;
        }
        let mut needs = Self { extended, ..Self::default() };
        if let Some(claim) = devices.extended_claim_of(pod) {
            // The kubelet finds the claim only through the pod's status, which is written last.
            if claim.allocation.is_some() && pod.status.extended_resource_claim.as_deref() == Some(&claim.meta.name) {
                needs.allocated.push(Entry { name: EXTENDED.into(), claim: claim.clone(), mappings: Vec::new() });
                needs.extended.clear();
            } else {
                needs.left_over = Some(claim.clone());
            }
        }
        Some(needs.add_claims(pod, cluster).map(|()| needs))
    }

    fn add_claims(&mut self, pod: &Pod, cluster: &ClusterState) -> Result<(), Rejection> {
        let devices = cluster.devices.inventory();
        for entry in &pod.spec.resource_claims {
            let Some(claim) = claim_of(entry, pod, devices)? else { continue };
            if claim.is_assumed {
                return Err(Rejection::BeingAllocated(claim.meta.key().into()));
            }
            if claim.reserved_for.len() >= MAX_CONSUMERS && !claim.is_reserved_for(pod) {
                return Err(Rejection::ResourceClaimInUse);
            }
            let mut unmet = claim.devices.alternatives().filter(|_| claim.allocation.is_none());
            if let Some(request) = unmet.find(|request| devices.class(&request.class_name).is_none()) {
                return Err(Rejection::DeviceClassNotFound(request.name.clone(), request.class_name.clone()));
            }
            drop(unmet);
            let entries = if claim.allocation.is_some() { &mut self.allocated } else { &mut self.unallocated };
            // Two entries may name one claim.
            if entries.iter().all(|other| other.claim.meta.name != claim.meta.name) {
                entries.push(Entry { name: entry.name.clone(), claim, mappings: Vec::new() });
            }
        }
        Ok(())
    }

    /// Parts the nodes by what is to be allocated on them. An extended resource needs devices only on a node that has
    /// none of it, so that nearly always there is one part.
    pub(super) fn on_nodes(&self, nodes: &NodeSet, pod: &Pod, cluster: &ClusterState) -> Vec<(Vec<Entry>, NodeSet)> {
        let mut parts: Vec<(Vec<(Str, Str)>, NodeSet)> = vec![(Vec::new(), nodes.clone())];
        for backed in &self.extended {
            let lacking = cluster.resources.without(nodes, &Resource::Scalar(backed.0.clone()));
            let split = |(resources, nodes): (Vec<(Str, Str)>, NodeSet)| {
                let more = resources.iter().chain([backed]).cloned().collect();
                [(more, nodes.and(&lacking)), (resources, nodes.minus(&lacking))]
            };
            parts = parts.into_iter().flat_map(split).filter(|(_, nodes)| !nodes.is_empty()).collect();
        }
        let entries = |resources: Vec<(Str, Str)>| {
            let mut entries = self.unallocated.clone();
            if !resources.is_empty() {
                let (devices, mappings) = extended_claim(&pod.spec, &resources);
                let claim = ResourceClaim::owned_by(pod, claim_name_for(pod, EXTENDED), devices.into());
                let claim = Arc::new(ResourceClaim { is_for_extended_resources: true, ..claim });
                entries.push(Entry { name: EXTENDED.into(), claim, mappings });
            }
            entries
        };
        parts.into_iter().map(|(resources, nodes)| (entries(resources), nodes)).collect()
    }

    /// The claims that are to be allocated on one node.
    pub(super) fn on_node(&self, node: NodeId, pod: &Pod, cluster: &ClusterState) -> Vec<Entry> {
        self.on_nodes(&NodeSet::only(node), pod, cluster).pop().map(|(entries, _)| entries).unwrap_or_default()
    }
}

pub(super) fn demand_of(entries: &[Entry]) -> Demand {
    entries.iter().map(|entry| entry.claim.devices.clone()).collect()
}

/// The nodes that can use the devices of a claim which has them. There is none if a device has failed.
pub(super) fn nodes_using(claim: &ResourceClaim, cluster: &ClusterState) -> NodeSet {
    match claim.allocation.as_ref().map(|allocation| &allocation.reach) {
        _ if matches!(claim.readiness(), DeviceReadiness::Failed(_)) => NodeSet::new(),
        Some(Reach::Node(name)) => cluster.nodes.named(name),
        Some(Reach::Selected(terms)) => cluster.nodes.matching_any(terms),
        Some(Reach::AllNodes) | None => cluster.nodes.all.clone(),
    }
}
