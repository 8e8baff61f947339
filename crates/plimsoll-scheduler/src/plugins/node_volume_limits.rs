//! NodeVolumeLimits keeps a node within the number of distinct volumes that each CSI driver can attach to it.
//!
//! Upstream: `pkg/scheduler/framework/plugins/nodevolumelimits/csi.go`.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_model::ExtensionPoint::{self, Filter, PreFilter};
use plimsoll_model::{Feature, Str};

use crate::framework::{BlockingPods, BuiltInPlugin, Candidates, Cause, Change, Code, Context, DefaultIn, Status};
use crate::sets::{NodeId, NodeSet};
use crate::state::{Driver, ReplicaGroup, VolumeSource};

#[derive(Clone, Debug, Default)]
pub(crate) struct NodeVolumeLimits;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Rejection {
    #[error("node(s) exceed max volume count")]
    VolumeCount,
    #[error("{0} CSI driver is not installed on the node")]
    DriverMissing(Str),
}

impl Status for Rejection {
    fn code(&self) -> Code {
        Code::Unschedulable
    }

    fn queueing_hints(&self) -> &'static [Change] {
        &[Change::Pods, Change::Storage]
    }
}

impl BuiltInPlugin for NodeVolumeLimits {
    const NAME: &'static str = "NodeVolumeLimits";
    const EXTENSION_POINTS: &'static [ExtensionPoint] = &[PreFilter, Filter];
    const DEFAULT_IN: DefaultIn = DefaultIn::EveryProfile;

    type Rejection = Rejection;
    type PluginState = ();
    type ClassState = ();
    type CycleState = ();

    fn filter(&self, context: &Context<'_, Self>, candidates: &mut Candidates<'_, Rejection>) {
        if context.pod.spec.volumes.is_empty() {
            return;
        }
        let cluster = context.cluster;
        let by_driver = handles_by_driver(context);
        let must_be_installed = |name: &&Str| cluster.storage.must_be_installed(name);
        for name in
            by_driver.keys().filter(must_be_installed).filter(|_| cluster.release.has(Feature::MissingCsiDriver))
        {
            let has_it = |node| {
                cluster
                    .csi_node(cluster.nodes.name(node))
                    .is_some_and(|it| it.drivers.iter().any(|it| it.name == *name))
            };
            candidates.keep(&candidates.nodes().filter(has_it), Rejection::DriverMissing(name.clone()));
        }
        for (name, handles) in by_driver {
            if let Some(driver) = context.cluster.attachments.driver(&name)
                && driver.has_limits()
            {
                let full = candidates.nodes().filter(|node| exceeded_limit(driver, &handles, node).is_some());
                candidates.reject(&full, Rejection::VolumeCount);
            }
        }
    }

    fn causes(&self, context: &Context<'_, Self>, _: &Rejection, node: NodeId, _: &mut BlockingPods) -> Vec<Cause> {
        let mut causes = Vec::new();
        for (name, handles) in handles_by_driver(context) {
            if let Some(driver) = context.cluster.attachments.driver(&name)
                && let Some(limit) = exceeded_limit(driver, &handles, node)
            {
                causes.push(Cause::VolumeLimit { driver: name, limit });
            }
        }
        causes
    }

    fn add_nodes_with_affecting_pods(&self, context: &Context<'_, Self>, nodes: &mut NodeSet) {
        for (name, handles) in handles_by_driver(context) {
            let Some(driver) = context.cluster.attachments.driver(&name).filter(|it| it.has_limits()) else { continue };
            let is_near_limit = |node: NodeId| {
                driver
                    .limit_on(node)
                    .is_some_and(|limit| driver.n_volumes_on(node) as usize + handles.len() > limit as usize)
            };
            nodes.unite(&context.cluster.nodes.all.filter(is_near_limit));
        }
    }

    fn is_affected_by(&self, context: &Context<'_, Self>, group: &ReplicaGroup) -> bool {
        group.has_volumes && !context.pod.spec.volumes.is_empty()
    }
}

/// The handles of the pod's CSI volumes, by the name of their driver.
fn handles_by_driver(context: &Context<'_, NodeVolumeLimits>) -> BTreeMap<Str, BTreeSet<Str>> {
    let mut by_driver = BTreeMap::<_, BTreeSet<_>>::new();
    for volume in VolumeSource::all_of(context.pod).filter_map(|source| source.resolve(&context.cluster.storage)) {
        by_driver.entry(volume.driver).or_default().insert(volume.handle);
    }
    by_driver
}

/// The node's limit, if the volumes with these handles would take it past that.
fn exceeded_limit(driver: &Driver, handles: &BTreeSet<Str>, node: NodeId) -> Option<u32> {
    let limit = driver.limit_on(node)?;
    let is_too_many = |n_new: usize| n_new > 0 && driver.n_volumes_on(node) as usize + n_new > limit as usize;
    // Most nodes have room even if every volume is new to them, which takes no look-up.
    if !is_too_many(handles.len()) {
        return None;
    }
    let n_new = handles.iter().filter(|handle| !driver.is_mounted(handle, node)).count();
    is_too_many(n_new).then_some(limit)
}

#[cfg(test)]
mod reference {
    use std::collections::BTreeSet;

    use plimsoll_model::{Node, PersistentVolume, PersistentVolumeClaim, Pod, Str};

    use crate::Reason;
    use crate::tests::reference::{Case, Check, Reference, Resident, World, all, pods_on, unschedulable_unless};

    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    struct Attached {
        driver: Str,
        /// Something that tells the volume from the driver's others.
        identity: String,
    }

    fn of_volume(volume: &PersistentVolume) -> Option<Attached> {
        volume.csi.as_ref().map(|csi| Attached { driver: csi.driver.clone(), identity: csi.handle.to_string() })
    }

    fn of_claim(world: &World, claim: &PersistentVolumeClaim) -> Option<Attached> {
        match claim.spec.volume_name.as_ref().and_then(|name| world.volume(name)) {
            Some(volume) => of_volume(volume),
            None => Some(Attached { driver: world.class_of(claim)?.driver(), identity: claim.meta.key().to_string() }),
        }
    }

    fn of_pod(world: &World, pod: &Pod) -> Vec<Attached> {
        world.claims_of(pod).into_iter().filter_map(|claim| of_claim(world, claim)).collect()
    }

    impl Reference for super::NodeVolumeLimits {
        fn filter(case: &Case<'_>, node: &Node, pods: &[Resident<'_>]) -> Check {
            let world = case.world;
            if case.pod.spec.volumes.is_empty() {
                return Ok(());
            }
            let Some(csi_node) = all!(world, CsiNode).find(|csi_node| csi_node.meta.name == node.meta.name) else {
                return Ok(());
            };
            let mut old: BTreeSet<_> = pods_on(node, pods).flat_map(|placed| of_pod(world, &placed.pod)).collect();
            let new: BTreeSet<_> = of_pod(world, case.pod).into_iter().filter(|volume| !old.contains(volume)).collect();
            // Only now, as in kube-scheduler: a volume of this pod that is attached but not in use counts twice.
            for attachment in all!(world, VolumeAttachment).filter(|attachment| attachment.node_name == node.meta.name)
            {
                let volume = attachment.persistent_volume_name.as_ref().and_then(|name| world.volume(name));
                old.extend(volume.and_then(of_volume));
            }
            let is_within_limits = csi_node.drivers.iter().all(|driver| {
                let count = |set: &BTreeSet<Attached>| set.iter().filter(|volume| volume.driver == driver.name).count();
                count(&new) == 0 || driver.max_volumes.is_none_or(|limit| count(&old) + count(&new) <= limit as usize)
            });
            unschedulable_unless(is_within_limits, Reason::VolumeCount)
        }
    }
}
