//! Pods that look alike to the scheduler share one compiled form.

use std::collections::hash_map::Entry;
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use plimsoll_model::{Labels, Owner, Pod, PodSpec, Port, Shared, Str};

use crate::plugins::node_resources::Shape;
use crate::plugins::{image_locality, inter_pod_affinity, node_affinity, pod_topology_spread, taint_toleration};
use crate::profile::Profile;
use crate::state::{Cluster, QuestionId, RuleId};
use crate::{Failure, Profiles};

/// Well above the number of workloads that are being scheduled at once in the largest clusters.
const MAX_CLASSES: usize = 16_384;

pub(crate) struct Class {
    pub(crate) priority: i32,
    pub(crate) shape: Shared<Shape>,
    pub(crate) taints: taint_toleration::Compiled,
    pub(crate) node_affinity: node_affinity::Compiled,
    pub(crate) spread: pod_topology_spread::Compiled,
    pub(crate) pod_affinity: inter_pod_affinity::Compiled,
    pub(crate) ports: Vec<Port>,
    pub(crate) images: Vec<Str>,
    pub(crate) has_volumes: bool,
    /// The class's last failure, and the version of the cluster for which it holds.
    pub(crate) failed: Option<(u64, Arc<Failure>)>,
}

impl Class {
    fn compile(pod: &Pod, profile_idx: usize, profile: &Profile, cluster: &mut Cluster) -> Self {
        let spec = &pod.spec;
        Self {
            priority: pod.priority(),
            shape: Shape::new(spec, profile_idx, profile).into(),
            taints: taint_toleration::compile(spec, profile, cluster),
            node_affinity: node_affinity::compile(spec, profile, cluster),
            spread: pod_topology_spread::compile(pod, profile, cluster),
            pod_affinity: inter_pod_affinity::compile(pod, cluster),
            ports: spec.host_ports().cloned().collect(),
            images: image_locality::compile(spec),
            has_volumes: !spec.volumes.is_empty(),
            failed: None,
        }
    }

    /// The rules that the plugins will read.
    fn rules(&self) -> impl Iterator<Item = RuleId> {
        let eligible = self.spread.hard.iter().map(|constraint| constraint.eligible);
        self.node_affinity.rules().chain(eligible).chain([self.taints.rule])
    }

    /// Whether the answer to this question can change where the class fits.
    pub(crate) fn filters_by(&self, question: QuestionId) -> bool {
        self.spread.hard.iter().any(|constraint| constraint.question == question)
            || self.pod_affinity.affinity.contains(&question)
            || self.pod_affinity.anti_affinity.contains(&question)
    }
}

#[derive(PartialEq, Eq, Hash)]
struct ClassKey {
    profile: usize,
    namespace: Str,
    labels: Labels,
    spec: Shared<PodSpec>,
    controller: Option<Arc<Owner>>,
}

pub(crate) struct Classes {
    kept: HashMap<ClassKey, Box<Class>>,
    /// The hashes of all that have been compiled. A class is kept when it is seen again, as many never are.
    seen: HashSet<u64>,
    scratch: Option<Class>,
    pub(crate) capacity: usize,
}

impl Default for Classes {
    fn default() -> Self {
        Self { kept: HashMap::default(), seen: HashSet::default(), scratch: None, capacity: MAX_CLASSES }
    }
}

impl Classes {
    /// The pod's class, with its rules up to date.
    pub(crate) fn of(&mut self, pod: &Pod, profile: usize, profiles: &Profiles, cluster: &mut Cluster) -> &mut Class {
        // Everything compiled goes at once, so nothing can be left pointing at an evicted rule or question.
        // What is still in use comes back at the cost of its first decision.
        if cluster.classes_are_stale || self.seen.len() >= self.capacity {
            self.kept.clear();
            self.seen.clear();
            cluster.forget_compiled();
        }
        cluster.n_rehomed = 0;
        let key = ClassKey {
            profile,
            namespace: pod.meta.namespace.clone(),
            labels: pod.meta.labels.clone(),
            spec: pod.spec.clone(),
            controller: pod.meta.controller.clone(),
        };
        let class = match self.kept.entry(key) {
            Entry::Occupied(kept) => &mut **kept.into_mut(),
            Entry::Vacant(place) => {
                let class = Class::compile(pod, profile, profiles.get(profile), cluster);
                let is_first = self.seen.insert(self.seen.hasher().hash_one(place.key()));
                if is_first { self.scratch.insert(class) } else { &mut **place.insert(class.into()) }
            }
        };
        for rule in class.rules() {
            cluster.rules.refresh(rule, &cluster.nodes);
        }
        class
    }
}
