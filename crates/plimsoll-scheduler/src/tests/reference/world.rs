//! The reference's cluster: plain lists, which every question searches from the start.

use std::collections::BTreeMap;
use std::sync::Arc;

use plimsoll_model::{
    Node, Object, PersistentVolume, PersistentVolumeClaim, Pod, Release, ResourceList, StorageClass, Str,
};

use crate::{PodId, Reason};

/// The world's objects of one kind.
macro_rules! all {
    ($world:expr, $kind:ident) => {
        $world.objects.iter().filter_map(|object| match object {
            plimsoll_model::Object::$kind(inner) => Some(inner),
            _ => None,
        })
    };
}
pub(crate) use all;

#[derive(Default)]
pub(crate) struct World {
    /// The reference knows 1.34 to 1.36, which differ for its pods only in one score.
    pub(crate) release: Release,
    pub(crate) nodes: Vec<Arc<Node>>,
    pub(crate) pods: Vec<Placed>,
    pub(crate) nominated: Vec<Placed>,
    /// Everything but nodes and pods.
    pub(crate) objects: Vec<Object>,
}

/// A pod that is on a node, or nominated for one. The node need not be known.
pub(crate) struct Placed {
    /// What the engine calls the pod.
    pub(crate) id: PodId,
    pub(crate) pod: Arc<Pod>,
    pub(crate) node: Str,
    pub(crate) requests: ResourceList,
    pub(crate) non_zero_requests: ResourceList,
}

impl Placed {
    pub(crate) fn new(id: PodId, pod: Arc<Pod>, node: Str) -> Self {
        let spec = pod.held_spec(Release::default());
        Self { id, pod, node, requests: spec.requests(), non_zero_requests: spec.non_zero_requests() }
    }
}

impl World {
    /// Adds or replaces the object if it `is_present`, and removes it otherwise.
    pub(crate) fn set(&mut self, object: &Object, is_present: bool) {
        if let Object::Node(node) = object {
            self.nodes.retain(|other| other.meta.name != node.meta.name);
            if is_present {
                self.nodes.push(node.clone());
            }
            return;
        }
        self.objects.retain(|other| other.kind() != object.kind() || other.meta().key() != object.meta().key());
        if is_present {
            self.objects.push(object.clone());
        }
    }

    pub(crate) fn node(&self, name: &Str) -> Option<&Node> {
        self.nodes.iter().find(|node| node.meta.name == *name).map(|node| &**node)
    }

    /// The claim of this name in the pod's namespace.
    pub(crate) fn claim(&self, pod: &Pod, name: &Str) -> Option<&PersistentVolumeClaim> {
        let mut claims = all!(self, PersistentVolumeClaim);
        claims
            .find(|claim| claim.meta.name == *name && claim.meta.namespace == pod.meta.namespace)
            .map(|claim| &**claim)
    }

    /// Those of the pod's claims that exist.
    pub(crate) fn claims_of(&self, pod: &Pod) -> Vec<&PersistentVolumeClaim> {
        pod.claim_names().filter_map(|name| self.claim(pod, &name)).collect()
    }

    pub(crate) fn volume(&self, name: &Str) -> Option<&PersistentVolume> {
        all!(self, PersistentVolume).find(|volume| volume.meta.name == *name).map(|volume| &**volume)
    }

    /// The volumes that the pod's claims are bound to.
    pub(crate) fn bound_volumes_of(&self, pod: &Pod) -> Vec<&PersistentVolume> {
        self.claims_of(pod).into_iter().filter_map(|claim| self.volume(claim.bound_volume()?)).collect()
    }

    pub(crate) fn class_of(&self, claim: &PersistentVolumeClaim) -> Option<&StorageClass> {
        all!(self, StorageClass).find(|class| class.meta.name == claim.spec.class_name()).map(|class| &**class)
    }

    /// kube-scheduler's message for these reasons, of which each stands for one node.
    pub(crate) fn summary<'a>(&self, reasons: impl Iterator<Item = &'a Reason>) -> String {
        let mut counts = BTreeMap::<_, usize>::new();
        for reason in reasons {
            *counts.entry(reason).or_default() += 1;
        }
        let mut parts: Vec<_> = counts.iter().map(|(reason, count)| format!("{count} {reason}")).collect();
        parts.sort();
        format!("0/{} nodes are available: {}.", self.nodes.len(), parts.join(", "))
    }
}
