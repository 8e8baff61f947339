//! Notes each assumption that an answer rests on, at the moment when a pod needs it.

use plimsoll_model::{Effect, Key, Kind, POD_SECURITY_LABEL, Pod, Str};
use plimsoll_scheduler::Failure;

use super::Cluster;
use crate::doubt::{Doubt, Unjudged};
use crate::ids::{PodIndex, WorkloadId, WorkloadIndex};
use crate::pod::ClusterPod;
use crate::volumes;

const BUILT_IN_NAMESPACES: [&str; 4] = ["default", "kube-system", "kube-public", "kube-node-lease"];

/// Whether every cluster has a namespace of this name.
pub(super) fn is_built_in_namespace(name: &str) -> bool {
    BUILT_IN_NAMESPACES.contains(&name)
}

impl Cluster {
    /// All that has been played on an assumption so far, in the order in which it came up. A trial takes its own back.
    pub fn unjudged(&self) -> impl ExactSizeIterator<Item = &Unjudged> + DoubleEndedIterator {
        self.unjudged.iter()
    }

    /// The name under which answers speak of a pod: its workload's, or else its own.
    pub fn subject_of(&self, pod: &ClusterPod) -> WorkloadId {
        pod.workload.map_or_else(|| WorkloadId::of_pod(&pod.pod), |workload| self[workload].id.clone())
    }

    pub(super) fn doubt_pod(&mut self, pod: PodIndex, doubt: Doubt) {
        self.unjudged.insert(Unjudged { subject: self.subject_of(&self[pod]), doubt });
    }

    pub(super) fn doubt_workload(&mut self, workload: WorkloadIndex, doubt: Doubt) {
        self.unjudged.insert(Unjudged { subject: self[workload].id.clone(), doubt });
    }

    /// Notes what admission cannot know about a pod that is about to be created.
    pub(super) fn doubt_admission(&mut self, new: &ClusterPod) {
        let mut doubts = self.admission.doubts(&new.pod);
        let name = &new.pod.meta.namespace;
        match self.admission.namespace(name) {
            Some(namespace) => {
                let level = namespace.meta.labels.get(POD_SECURITY_LABEL).filter(|level| *level != "privileged");
                // A workload whose pods run has shown that its template passes.
                let is_proven = new.workload.is_some_and(|workload| self[workload].is_as_dumped());
                if let Some(level) = level.filter(|_| !is_proven) {
                    doubts.push(Doubt::PodSecurity(level.clone()));
                }
            }
            None if self.listed.contains(&Kind::Namespace) && !is_built_in_namespace(name) => {
                doubts.push(Doubt::Namespace(name.clone()));
            }
            None => {}
        }
        for doubt in doubts {
            self.unjudged.insert(Unjudged { subject: self.subject_of(new), doubt });
        }
    }

    /// Notes what the input does not say about the claims of a pod that enters the scheduler's queue.
    pub(super) fn doubt_claims(&mut self, index: PodIndex) {
        let pod = self[index].pod.clone();
        for name in pod.claim_names() {
            if let Some(doubt) = self.doubt_about_claim(&Key::new(&pod.meta.namespace, &name)) {
                self.doubt_pod(index, doubt);
            }
        }
    }

    fn doubt_about_claim(&self, key: &Key) -> Option<Doubt> {
        let storage = self.scheduler.storage();
        let Some(claim) = storage.claim(key) else {
            return (!self.listed.contains(&Kind::PersistentVolumeClaim)).then(|| Doubt::Claim(key.name.clone()));
        };
        let class = claim.spec.class_name();
        let has_given_volume = claim.spec.volume_name.as_ref().is_some_and(|name| !volumes::is_provisioned_here(name));
        let is_known = class.is_empty() || storage.class(class).is_some() || self.listed.contains(&Kind::StorageClass);
        match class {
            _ if is_known || has_given_volume => None,
            volumes::ASSUMED_DEFAULT_CLASS => Some(Doubt::DefaultStorageClass),
            _ => Some(Doubt::StorageClass(class.into())),
        }
    }

    /// Notes a failure that says more about Plimsoll or the input than about the cluster.
    pub(super) fn doubt_failure(&mut self, index: PodIndex, failure: &Failure) {
        let doubt = match failure {
            Failure::UnknownScheduler(name) => Doubt::Scheduler(name.clone()),
            Failure::Gated(_) => Doubt::Gated,
            _ if failure.is_unsupported() => Doubt::Unsupported(failure.to_string()),
            _ => match self.doubt_about_devices(&self[index].pod, failure) {
                Some(doubt) => doubt,
                None => return,
            },
        };
        self.doubt_pod(index, doubt);
    }

    /// Notes what speaks against a pod's staying on the node that it has been given.
    pub(super) fn doubt_placement(&mut self, index: PodIndex, pod: &Pod, node: &Str) {
        let is_on_new_node = || self.added_nodes.iter().any(|added| added.node.meta.name == *node);
        if pod.status.unschedulable_message.is_some() && !self.has_changed && !is_on_new_node() {
            self.doubt_pod(index, Doubt::FitsOnlyHere);
        }
        let taints = self.evicting_nodes.get(node).map_or(&[][..], |node| &node.taints);
        let mut evicting = taints.iter().filter(|taint| taint.effect == Effect::NoExecute);
        let is_for_a_while = |taint: &&_| {
            let first = pod.spec.tolerations.iter().find(|toleration| toleration.tolerates(taint));
            first.is_some_and(|toleration| toleration.seconds.is_some())
        };
        if let Some(taint) = evicting.find(is_for_a_while).cloned() {
            self.doubt_pod(index, Doubt::EvictedLater(taint));
        }
    }
}
