//! Finds volumes for the claims that wait for their first consumer, on many nodes at once.
//!
//! Upstream: `FindPodVolumes` in `pkg/scheduler/framework/plugins/volumebinding/binder.go`.

use foldhash::HashMap;
use plimsoll_model::{Key, PersistentVolume, PersistentVolumeClaim, Pod, Str};

use crate::framework::ClaimBinding;
use crate::sets::{NodeId, NodeSet};
use crate::state::{ClusterState, Nodes, Storage};

/// Those of the pod's claims that exist.
pub(super) fn claims_of<'a>(pod: &'a Pod, storage: &'a Storage) -> impl Iterator<Item = &'a PersistentVolumeClaim> {
    pod.claim_names().filter_map(|name| storage.claim(&Key::new(&pod.meta.namespace, &name))).map(|claim| &**claim)
}

/// Whether the claim is to get its volume only once its pod has a node.
pub(super) fn waits_for_consumer(claim: &PersistentVolumeClaim, storage: &Storage) -> bool {
    claim.spec.volume_name.is_none()
        && storage.class(claim.spec.class_name()).is_some_and(|class| class.wait_for_first_consumer)
}

/// The nodes that meet the volume's node affinity.
fn nodes_reaching(volume: &PersistentVolume, nodes: &Nodes) -> NodeSet {
    match &volume.node_affinity {
        Some(terms) => nodes.matching_any_by_labels(terms),
        None => nodes.all.clone(),
    }
}

/// The nodes that can use a bound volume. One that has migrated the volume's plugin goes by the CSI driver's zone label.
/// kube-scheduler does not translate a volume while it is choosing one for a claim.
///
/// Upstream: `tryTranslatePVToCSI` in `binder.go`.
pub(super) fn nodes_reaching_bound(volume: &PersistentVolume, cluster: &ClusterState) -> NodeSet {
    let mut reaching = nodes_reaching(volume, &cluster.nodes);
    if let Some(migrated) = volume.in_tree.and_then(|plugin| cluster.nodes_that_migrated(plugin))
        && let Some(terms) = volume.csi_node_affinity()
    {
        reaching.subtract(migrated);
        reaching.unite(&cluster.nodes.matching_any_by_labels(&terms).and(migrated));
    }
    reaching
}

/// What each of the pod's waiting claims gets if the pod runs on the node.
pub(super) fn bindings_on(node: NodeId, pod: &Pod, cluster: &ClusterState) -> Vec<ClaimBinding> {
    let mut bindings = Vec::new();
    match_claims(pod, cluster, &NodeSet::only(node), |claim, volume, _| {
        let binding = ClaimBinding { claim: claim.meta.key(), volume: volume.map(|volume| volume.meta.name.clone()) };
        // A pod may mount one claim twice.
        if !bindings.contains(&binding) {
            bindings.push(binding);
        }
    });
    bindings
}

/// The nodes on which some claim cannot be served.
pub(super) struct Unmatched {
    /// There the claim has no volume, and its class cannot provision one.
    pub(super) no_volume: NodeSet,
    /// There its class could provision one, but the driver reports too little capacity.
    pub(super) no_capacity: NodeSet,
}

/// Gives each waiting claim, smallest first, the best volume that is left on each of the nodes.
///
/// `on_match` hears of each volume that a claim gets on some node, and with `None` of each claim that must be
/// provisioned for some node, each with those nodes.
pub(super) fn match_claims(
    pod: &Pod,
    cluster: &ClusterState,
    nodes: &NodeSet,
    mut on_match: impl FnMut(&PersistentVolumeClaim, Option<&PersistentVolume>, &NodeSet),
) -> Unmatched {
    let storage = &cluster.storage;
    let mut claims: Vec<_> = claims_of(pod, storage).filter(|claim| waits_for_consumer(claim, storage)).collect();
    claims.sort_by_key(|claim| (claim.selected_node.is_none(), claim.spec.storage));

    // A claim that is being provisioned for one node rules out all others.
    let mut possible = nodes.clone();
    for name in claims.iter().filter_map(|claim| claim.selected_node.as_ref()) {
        possible.intersect(&cluster.nodes.named(name));
    }
    let mut unmatched = Unmatched { no_volume: nodes.minus(&possible), no_capacity: NodeSet::new() };

    // For each volume, the nodes on which an earlier claim of this pod has been given it.
    let mut taken = HashMap::<&Str, NodeSet>::default();
    for claim in claims {
        let mut without_volume = possible.clone();
        if claim.selected_node.is_none() {
            for volume in storage.candidates_in_class(claim) {
                let mut served = nodes_reaching(volume, &cluster.nodes).and(&without_volume);
                if let Some(taken) = taken.get(&volume.meta.name) {
                    served.subtract(taken);
                }
                if !served.is_empty() {
                    on_match(claim, Some(volume), &served);
                    without_volume.subtract(&served);
                    taken.entry(&volume.meta.name).or_default().unite(&served);
                }
                if without_volume.is_empty() {
                    break;
                }
            }
        }
        if !without_volume.is_empty() {
            on_match(claim, None, &without_volume);
            let Provisioning { allowed, with_capacity } = Provisioning::of(claim, cluster);
            unmatched.no_volume.unite(&without_volume.minus(&allowed));
            unmatched.no_capacity.unite(&without_volume.and(&allowed).minus(&with_capacity));
            possible.subtract(&without_volume.minus(&allowed.and(&with_capacity)));
        }
    }
    unmatched
}

/// Where a volume can be made for a claim.
#[derive(Default)]
struct Provisioning {
    /// The nodes for which the claim's class may provision.
    allowed: NodeSet,
    /// The nodes for which its driver reports room for the claim, or all if it does not report.
    with_capacity: NodeSet,
}

impl Provisioning {
    fn of(claim: &PersistentVolumeClaim, cluster: &ClusterState) -> Self {
        let ClusterState { nodes, storage, .. } = cluster;
        let Some(class) = storage.class(claim.spec.class_name()).filter(|class| class.can_provision()) else {
            return Self::default();
        };
        let allowed = if class.allowed_topologies.is_empty() {
            nodes.all.clone()
        } else {
            nodes.matching_any_by_labels(&class.allowed_topologies)
        };
        if !storage.reports_capacity(&class.provisioner) {
            return Self { allowed, with_capacity: nodes.all.clone() };
        }
        let mut with_capacity = NodeSet::new();
        for capacity in storage.capacities() {
            if capacity.storage_class_name == class.meta.name
                && capacity.largest_volume.is_some_and(|largest| largest >= claim.spec.storage)
                && let Some(selector) = &capacity.node_topology
            {
                with_capacity.unite(&nodes.selected_by(selector));
            }
        }
        Self { allowed, with_capacity }
    }
}
