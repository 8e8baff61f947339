//! NodeVolumeLimits: a CSI driver can attach only so many distinct volumes to a node.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_model::Str;

use crate::attempt::Attempt;
use crate::explanation::Cause;
use crate::failure::Reason;
use crate::sets::NodeId;
use crate::sieve::Sieve;
use crate::state::{Cluster, Driver, sources_of};

/// The handles of the pod's volumes, by driver.
fn volumes(attempt: &Attempt<'_>, cluster: &Cluster) -> BTreeMap<Str, BTreeSet<Str>> {
    let mut by_driver = BTreeMap::<_, BTreeSet<_>>::new();
    for volume in sources_of(attempt.pod).filter_map(|source| source.resolve(&cluster.storage)) {
        by_driver.entry(volume.driver).or_default().insert(volume.handle);
    }
    by_driver
}

/// The node's limit, if these volumes would take it past that.
fn exceeded(driver: &Driver, handles: &BTreeSet<Str>, node: NodeId) -> Option<u32> {
    let (limit, n_attached) = driver.usage(node)?;
    let too_many = |n_new: usize| n_new > 0 && n_attached as usize + n_new > limit as usize;
    let n_new = || handles.iter().filter(|handle| !driver.is_mounted(handle, node)).count();
    (too_many(handles.len()) && too_many(n_new())).then_some(limit)
}

pub(super) fn filter(attempt: &Attempt<'_>, cluster: &Cluster, sieve: &mut Sieve) {
    for (name, handles) in volumes(attempt, cluster) {
        if let Some(driver) = cluster.attachments.driver(&name).filter(|driver| driver.has_limits()) {
            sieve.reject(&sieve.alive.filter(|node| exceeded(driver, &handles, node).is_some()), Reason::VolumeCount);
        }
    }
}

pub(super) fn causes(attempt: &Attempt<'_>, cluster: &Cluster, node: NodeId) -> Vec<Cause> {
    let at_limit = |(driver, handles): (Str, _)| {
        Some(Cause::VolumeLimit { limit: exceeded(cluster.attachments.driver(&driver)?, &handles, node)?, driver })
    };
    volumes(attempt, cluster).into_iter().filter_map(at_limit).collect()
}
