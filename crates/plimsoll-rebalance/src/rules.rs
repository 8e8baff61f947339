//! The affinities and spreads that held when pods were placed, and may not hold now.

use std::sync::Arc;

use foldhash::HashSet;
use plimsoll_cluster::{Cluster, PodIndex, WorkloadIndex};
use plimsoll_model::{Labels, Pod, PodAffinityTerm, Selector};
use plimsoll_scheduler::{Plugin, Skew};

use crate::plan::Goal;

/// The pods whose rules are about other pods.
#[derive(Clone)]
pub(crate) struct Rules {
    /// One pod of each workload that has spread constraints, which stands for all its replicas.
    spreads: Vec<(WorkloadIndex, Arc<Pod>)>,
    /// The pods that must be near others.
    followers: Vec<PodIndex>,
}

/// How badly some rules are broken. Each figure is a part of the cluster's measure.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Faults {
    n_broken_affinities: usize,
    required_excess: u64,
    preferred_excess: u64,
}

impl Faults {
    /// Whether a required rule is broken more than it was.
    pub(crate) fn breaks_more_than(self, before: Self) -> bool {
        self > before || self.required_excess > before.required_excess
    }
}

fn selects(selector: Option<&Selector>, labels: &Labels) -> bool {
    selector.is_some_and(|selector| selector.matches(labels))
}

impl Rules {
    pub(crate) fn of(cluster: &Cluster, pods: &[PodIndex]) -> Self {
        let mut seen = HashSet::default();
        let mut rules = Self { spreads: Vec::new(), followers: Vec::new() };
        for &index in pods {
            let pod = &cluster[index];
            if !pod.pod.spec.topology_spread_constraints.is_empty()
                && let Some(workload) =
                    pod.workload.filter(|workload| !cluster.is_outdated(index) && seen.insert(*workload))
            {
                rules.spreads.push((workload, pod.pod.clone()));
            }
            if !pod.pod.spec.pod_affinity.required.is_empty() {
                rules.followers.push(index);
            }
        }
        rules
    }

    pub(crate) fn spreads(&self) -> &[(WorkloadIndex, Arc<Pod>)] {
        &self.spreads
    }

    /// The faults of one pod, and of every spread that counts it.
    pub(crate) fn faults_around(&self, cluster: &mut Cluster, index: PodIndex) -> Faults {
        let pod = cluster[index].pod.clone();
        let labels = &pod.meta.labels;
        let mut faults =
            Faults { n_broken_affinities: usize::from(broken_affinity(cluster, index).is_some()), ..Faults::default() };
        let excess = |skews: Vec<Skew>| skews.iter().map(|skew| skew.excess).sum::<u64>();
        for (_, other) in self.spreads.iter().filter(|(_, other)| other.meta.namespace == pod.meta.namespace) {
            if other.spec.topology_spread_constraints.iter().any(|it| selects(it.label_selector.as_ref(), labels)) {
                faults.required_excess += excess(cluster.scheduler_for_questions().skews(other));
                faults.preferred_excess += excess(cluster.scheduler_for_questions().preferred_skews(other));
            }
        }
        faults
    }

    /// The pods that must be near one like this, and are.
    pub(crate) fn content_followers(&self, cluster: &mut Cluster, index: PodIndex) -> Vec<PodIndex> {
        let labels = cluster[index].pod.meta.labels.clone();
        let follows = |term: &PodAffinityTerm| selects(term.label_selector.as_ref(), &labels);
        let mut followers = self.followers.clone();
        followers.retain(|other| {
            let pod = &cluster[*other];
            *other != index
                && pod.state.is_running()
                && pod.pod.spec.pod_affinity.required.iter().any(follows)
                && broken_affinity(cluster, *other).is_none()
        });
        followers
    }

    pub(crate) fn handle_replacement(&mut self, cluster: &Cluster, replacement: PodIndex) {
        if !cluster[replacement].pod.spec.pod_affinity.required.is_empty() {
            self.followers.push(replacement);
        }
    }
}

/// Says which required affinity of a running pod its node no longer meets, if any.
pub(crate) fn broken_affinity(cluster: &mut Cluster, index: PodIndex) -> Option<Goal> {
    let pod = &cluster[index].pod;
    let name = cluster[index].state.node()?;
    let spec = &pod.spec;
    if !spec.node_selector.is_empty() || spec.node_affinity.required.is_some() {
        let node = cluster.scheduler().node(name)?;
        let has_labels = spec.node_selector.iter().all(|(key, value)| node.meta.labels.get(key) == Some(value));
        let terms = spec.node_affinity.required.as_ref();
        if !has_labels || terms.is_some_and(|terms| !terms.iter().any(|term| term.matches(node))) {
            return Some(Goal::NodeAffinity);
        }
    }
    if spec.pod_affinity.required.is_empty() && spec.pod_anti_affinity.required.is_empty() {
        return None;
    }
    let node = cluster.scheduler().node_id(name)?;
    let as_new = Pod { node_name: None, ..Pod::clone(pod) };
    let passes = cluster.trial(|cluster| {
        cluster.unbind(index);
        cluster.scheduler_for_questions().passes(&as_new, node, Plugin::InterPodAffinity)
    });
    (passes == Some(false)).then_some(Goal::PodAffinity)
}

/// The spreads of a pod's workload that are beyond their `maxSkew`, with the required ones first.
pub(crate) fn skews_of(cluster: &mut Cluster, pod: &Pod) -> Vec<Skew> {
    let scheduler = cluster.scheduler_for_questions();
    [scheduler.skews(pod), scheduler.preferred_skews(pod)].concat()
}
