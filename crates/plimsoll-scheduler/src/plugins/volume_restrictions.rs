//! VolumeRestrictions keeps two pods on a node from using a disk in ways that conflict, and two pods anywhere from
//! using a `ReadWriteOncePod` claim.
//!
//! Upstream: `pkg/scheduler/framework/plugins/volumerestrictions/volume_restrictions.go`.

use plimsoll_model::ExtensionPoint::{self, Filter, PreFilter};
use plimsoll_model::{AccessMode, Disk, DiskKind, Feature, Key, Pod, Str, Volume};

use crate::framework::{BlockingPods, BuiltInPlugin, Candidates, Cause, Change, Code, Context, DefaultIn, Status};
use crate::sets::{Delta, NodeId, NodeSet};
use crate::state::{ClusterState, ConflictIndex, PlacedPod, PodRequests, ReplicaGroup, named_claims};

#[derive(Clone, Debug, Default)]
pub(crate) struct VolumeRestrictions;

/// What two disks must share to conflict. Whether they do also depends on how they are mounted.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct DiskKey {
    kind: DiskKind,
    id: Str,
}

impl DiskKey {
    fn of(disk: &Disk) -> Self {
        Self { kind: disk.kind, id: disk.id.clone() }
    }
}

/// The pod's `ReadWriteOncePod` claims.
#[derive(Default)]
pub(crate) struct ExclusiveClaims {
    claims: Vec<Key>,
    /// How many of them other pods use. Simulations change it as they take pods away and put them back.
    n_in_use: i32,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Rejection {
    #[error("persistentvolumeclaim \"{0}\" not found")]
    ClaimNotFound(Str),
    #[error("node(s) had no available disk")]
    Disk,
    #[error(
        "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod"
    )]
    ReadWriteOncePod,
    #[error("node has pod using PersistentVolumeClaim with the same name and ReadWriteOncePod access mode")]
    ReadWriteOncePodOnNode,
}

impl Status for Rejection {
    fn code(&self) -> Code {
        match self {
            Self::ClaimNotFound(_) => Code::UnschedulableAndUnresolvable,
            Self::Disk | Self::ReadWriteOncePod | Self::ReadWriteOncePodOnNode => Code::Unschedulable,
        }
    }

    fn queueing_hints(&self) -> &'static [Change] {
        match self {
            Self::ClaimNotFound(_) => &[Change::Storage],
            Self::Disk => &[Change::Pods],
            Self::ReadWriteOncePod | Self::ReadWriteOncePodOnNode => &[Change::Pods, Change::Storage],
        }
    }
}

impl BuiltInPlugin for VolumeRestrictions {
    const NAME: &'static str = "VolumeRestrictions";
    const EXTENSION_POINTS: &'static [ExtensionPoint] = &[PreFilter, Filter];
    const REQUIRED_POINTS: &'static [ExtensionPoint] = &[PreFilter];
    const DEFAULT_IN: DefaultIn = DefaultIn::EveryProfile;

    type Rejection = Rejection;
    /// The disks that are in use on each node.
    type PluginState = ConflictIndex<DiskKey, Disk>;
    type ClassState = ();
    type CycleState = ExclusiveClaims;

    fn handle_pod(disks_in_use: &mut Self::PluginState, placed: &PlacedPod, group: &ReplicaGroup, delta: Delta) {
        if !group.has_volumes {
            return;
        }
        for disk in disks(&placed.pod) {
            disks_in_use.count(DiskKey::of(disk), disk, placed.node, delta);
        }
    }

    fn start_cycle(
        &self,
        pod: &Pod,
        _: &PodRequests,
        _: &mut Self::PluginState,
        cluster: &ClusterState,
    ) -> ExclusiveClaims {
        if pod.spec.volumes.is_empty() {
            return ExclusiveClaims::default();
        }
        let is_exclusive = |key: &Key| {
            let claim = cluster.storage.claim(key);
            claim.is_some_and(|claim| claim.spec.access_modes.contains(&AccessMode::ReadWriteOncePod))
        };
        let mut claims: Vec<_> = named_claims(pod).filter(is_exclusive).collect();
        claims.sort();
        claims.dedup();
        let n_in_use = claims.iter().filter(|claim| cluster.attachments.is_used(claim)).count() as i32;
        ExclusiveClaims { claims, n_in_use }
    }

    fn pre_filter(&self, context: &Context<'_, Self>) -> Result<(), Rejection> {
        match named_claims(context.pod).find(|key| context.cluster.storage.claim(key).is_none()) {
            Some(missing) => Err(Rejection::ClaimNotFound(missing.name)),
            None => Ok(()),
        }
    }

    fn filter(&self, context: &Context<'_, Self>, candidates: &mut Candidates<'_, Rejection>) {
        for disk in disks(context.pod) {
            let taken = context.plugin_state.nodes_in_conflict(&DiskKey::of(disk), |used| used.conflicts_with(disk));
            candidates.reject(&taken, Rejection::Disk);
        }
        if context.cycle_state.n_in_use > 0 {
            let is_reworded = context.cluster.release.has(Feature::ReadWriteOncePodReworded);
            let rejection = if is_reworded { Rejection::ReadWriteOncePod } else { Rejection::ReadWriteOncePodOnNode };
            candidates.keep(&NodeSet::new(), rejection);
        }
    }

    fn causes(
        &self,
        context: &Context<'_, Self>,
        rejection: &Rejection,
        node: NodeId,
        blocking_pods: &mut BlockingPods,
    ) -> Vec<Cause> {
        let cluster = context.cluster;
        let mut causes = Vec::new();
        match rejection {
            Rejection::ClaimNotFound(_) => {}
            Rejection::Disk => {
                for disk in disks(context.pod) {
                    let mut pods = cluster.pods_on(node).iter().map(|id| &cluster.placed(*id).pod);
                    if let Some(user) = pods.find(|pod| disks(pod).any(|used| used.conflicts_with(disk))) {
                        causes.push(Cause::VolumeTaken { volume: disk.id.clone(), pod: user.meta.key() });
                    }
                }
            }
            Rejection::ReadWriteOncePod | Rejection::ReadWriteOncePodOnNode => {
                for claim in &context.cycle_state.claims {
                    if let Some(pod) = blocking_pods.user_of(claim, cluster) {
                        causes.push(Cause::VolumeTaken { volume: claim.name.clone(), pod });
                    }
                }
            }
        }
        causes
    }

    fn add_nodes_with_affecting_pods(&self, context: &Context<'_, Self>, nodes: &mut NodeSet) {
        for disk in disks(context.pod) {
            nodes.unite(&context.plugin_state.nodes_in_conflict(&DiskKey::of(disk), |used| used.conflicts_with(disk)));
        }
        if context.cycle_state.n_in_use > 0 {
            nodes.unite(&context.cluster.nodes.all);
        }
    }

    fn is_affected_by(&self, context: &Context<'_, Self>, group: &ReplicaGroup) -> bool {
        group.has_volumes && !context.pod.spec.volumes.is_empty()
    }

    fn simulate_pod(exclusive: &mut ExclusiveClaims, pod: &Pod, delta: Delta) {
        let n_shared = named_claims(pod).filter(|claim| exclusive.claims.contains(claim)).count();
        exclusive.n_in_use += delta.sign() * n_shared as i32;
    }
}

/// The disks that the pod names in its spec.
fn disks(pod: &Pod) -> impl Iterator<Item = &Disk> {
    pod.spec.volumes.iter().filter_map(|volume| match volume {
        Volume::Disk(disk) => Some(&**disk),
        _ => None,
    })
}

#[cfg(test)]
mod reference {
    use plimsoll_model::{AccessMode, Node, PersistentVolumeClaim, Volume};

    use crate::Reason;
    use crate::tests::reference::{Case, Check, Reference, Resident, pods_on, unschedulable_unless};

    fn conflict(one: &Volume, other: &Volume) -> bool {
        matches!((one, other), (Volume::Disk(one), Volume::Disk(other)) if one.conflicts_with(other))
    }

    fn is_in_use(case: &Case<'_>, claim: &PersistentVolumeClaim, pods: &[Resident<'_>]) -> bool {
        // A pod on a node that is not known holds its claim all the same.
        let strays = case.world.pods.iter().filter(|placed| case.world.node(&placed.node).is_none());
        let mut all_pods = pods.iter().map(|resident| resident.placed).chain(strays).map(|placed| &placed.pod);
        all_pods.any(|pod| {
            pod.meta.namespace == claim.meta.namespace && pod.claim_names().any(|name| name == claim.meta.name)
        })
    }

    impl Reference for super::VolumeRestrictions {
        fn pre_filter(case: &Case<'_>) -> Option<String> {
            let missing = case.pod.claim_names().find(|name| case.world.claim(case.pod, name).is_none())?;
            Some(format!("persistentvolumeclaim \"{missing}\" not found"))
        }

        fn filter(case: &Case<'_>, node: &Node, pods: &[Resident<'_>]) -> Check {
            let used = || pods_on(node, pods).flat_map(|placed| &placed.pod.spec.volumes);
            let has_conflict = case.pod.spec.volumes.iter().any(|own| used().any(|used| conflict(own, used)));
            unschedulable_unless(!has_conflict, Reason::Disk)?;
            let claims = case.world.claims_of(case.pod);
            let mut exclusive =
                claims.iter().filter(|claim| claim.spec.access_modes.contains(&AccessMode::ReadWriteOncePod));
            unschedulable_unless(!exclusive.any(|claim| is_in_use(case, claim, pods)), Reason::ReadWriteOncePod)
        }
    }
}
