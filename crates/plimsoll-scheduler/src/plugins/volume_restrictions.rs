//! VolumeRestrictions: disks that two pods on a node cannot share, and `ReadWriteOncePod` claims.

use plimsoll_model::{AccessMode, Disk, Key, Pod, Volume};

use crate::attempt::Attempt;
use crate::explanation::{Cause, Witnesses};
use crate::failure::Reason;
use crate::sets::{NodeId, NodeSet};
use crate::sieve::Sieve;
use crate::state::Cluster;

/// The claims that the pod names itself, which leaves out those of ephemeral volumes.
pub(crate) fn named_claims(pod: &Pod) -> impl Iterator<Item = Key> {
    pod.spec.volumes.iter().filter_map(|volume| match volume {
        Volume::Claim(name) => Some(Key::new(&pod.meta.namespace, name)),
        _ => None,
    })
}

/// The pod's `ReadWriteOncePod` claims.
pub(crate) fn exclusive_claims(pod: &Pod, cluster: &Cluster) -> Vec<Key> {
    let is_exclusive = |key: &Key| {
        cluster.storage.claim(key).is_some_and(|claim| claim.spec.access_modes.contains(&AccessMode::ReadWriteOncePod))
    };
    let mut claims: Vec<_> = named_claims(pod).filter(is_exclusive).collect();
    claims.sort();
    claims.dedup();
    claims
}

fn disks(pod: &Pod) -> impl Iterator<Item = &Disk> {
    pod.spec.volumes.iter().filter_map(|volume| match volume {
        Volume::Disk(disk) => Some(&**disk),
        _ => None,
    })
}

pub(super) fn pre_filter(attempt: &Attempt<'_>, cluster: &Cluster) -> Option<String> {
    let missing = named_claims(attempt.pod).find(|key| cluster.storage.claim(key).is_none())?;
    Some(format!("persistentvolumeclaim \"{}\" not found", missing.name))
}

pub(super) fn filter(attempt: &Attempt<'_>, cluster: &Cluster, sieve: &mut Sieve) {
    for disk in disks(attempt.pod) {
        sieve.reject(
            &cluster.disks.nodes(&(disk.kind, disk.id.clone()), |held| held.conflicts_with(disk)),
            Reason::Disk,
        );
    }
    if attempt.exclusive_claims_in_use.get() > 0 {
        sieve.keep(&NodeSet::new(), Reason::ReadWriteOncePod);
    }
}

pub(super) fn causes(
    reason: &Reason,
    attempt: &Attempt<'_>,
    cluster: &Cluster,
    node: NodeId,
    witnesses: &mut Witnesses,
) -> Vec<Cause> {
    if *reason == Reason::ReadWriteOncePod {
        let used =
            attempt.exclusive_claims.iter().filter_map(|claim| Some((claim, witnesses.user_of(claim, cluster)?)));
        return used.map(|(claim, pod)| Cause::VolumeTaken { volume: claim.name.clone(), pod }).collect();
    }
    let pods = || cluster.pods_on(node).iter().map(|id| &cluster.placed(*id).pod);
    let holder = |disk| pods().find(|pod| disks(pod).any(|held| held.conflicts_with(disk)));
    disks(attempt.pod)
        .filter_map(|disk| Some(Cause::VolumeTaken { volume: disk.id.clone(), pod: holder(disk)?.meta.key() }))
        .collect()
}
