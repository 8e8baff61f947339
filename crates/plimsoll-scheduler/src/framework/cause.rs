//! The very thing on a node that made a plugin reject it, for an explanation.

use foldhash::HashMap;
use plimsoll_devices::Unmet;
use plimsoll_model::{Key, Port, Requirement, Selector, Str, Taint};

use crate::sets::NodeId;
use crate::state::{ClusterState, PlacedPod, QueryId, TermId};

/// The very thing behind a [`Reason`](crate::Reason).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Cause {
    /// The pod does not tolerate this taint of the node.
    Taint(Taint),
    /// The node does not meet this entry of the pod's `nodeSelector`.
    NodeSelector(Requirement),
    /// The node does not meet this requirement of the node affinity term that it comes closest to.
    NodeAffinity(Requirement),
    /// Another pod on the node holds a host port that the pod asks for.
    PortTaken {
        /// The port that the pod asks for.
        port: Port,
        /// The pod that holds it.
        pod: Key,
    },
    /// The node has too little of a resource. Amounts are in millicores for CPU and in whole units for the rest.
    Shortfall {
        /// The resource's name, which is `pods` for the node's limit on their number.
        resource: Str,
        /// What the pod requests.
        requested: i64,
        /// What other pods have left.
        free: i64,
        /// What the node has in all.
        allocatable: i64,
    },
    /// With the pod, the node is expected to use more of a resource than LoadAware's hard limit allows.
    Load {
        /// The resource's name.
        resource: Str,
        /// What the node is expected to use, in percent of its allocatable.
        percent: u32,
        /// The hard limit, in percent.
        limit: u8,
    },
    /// One of Crane's figures for the node is over its limit.
    Figure {
        /// The metric's name.
        metric: Str,
        /// The node's figure, as a decimal fraction.
        value: Str,
        /// The policy's limit, as a decimal fraction.
        limit: Str,
    },
    /// Another pod uses a disk or a claim that cannot be shared.
    VolumeTaken {
        /// The disk's id or the claim's name.
        volume: Str,
        /// The pod that uses it.
        pod: Key,
    },
    /// The pod's volumes would take the node past the number that a CSI driver can attach.
    VolumeLimit {
        /// The driver's name.
        driver: Str,
        /// The most volumes that the driver attaches to the node.
        limit: u32,
    },
    /// One of the claims with these names cannot be served on the node.
    Claims(Vec<Str>),
    /// The node cannot meet a request for devices. A request with alternatives has one of these for each.
    Devices {
        /// The name of the pod's entry for the request's claim.
        claim: Str,
        /// The request, and what is in its way.
        unmet: Unmet,
    },
    /// The claim of the pod's entry with this name has devices that the node cannot use.
    DevicesElsewhere(Str),
    /// The node does not declare the feature of this name.
    MissingFeature(&'static str),
    /// The node has no label with this topology key.
    MissingLabel(Str),
    /// The node's domain has too many matching pods for a spread constraint.
    Skew {
        /// The constraint's topology key.
        key: Str,
        /// The node's value of that label.
        domain: Str,
        /// How many matching pods the domain has.
        count: u32,
        /// How many the emptiest domain has.
        least: u32,
        /// The constraint's `maxSkew`.
        max_skew: i32,
    },
    /// The node's domain has no pod that the pod's required affinity asks for.
    NoPeer {
        /// The term's topology key.
        key: Str,
        /// What such a pod must match.
        selector: Selector,
    },
    /// The pod's own anti-affinity matches a pod in the node's domain.
    Avoids {
        /// The term's topology key.
        key: Str,
        /// The pod that is matched.
        pod: Key,
    },
    /// The anti-affinity of a pod in the node's domain matches this pod.
    AvoidedBy {
        /// The term's topology key.
        key: Str,
        /// The pod that has the term.
        pod: Key,
    },
}

/// One of the counts that placed pods are part of.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum CountedBy {
    /// That of the pods that match a query.
    Query(QueryId),
    /// That of the pods that carry a term.
    Term(TermId),
}

/// Finds pods to name as being in the way. It walks the pods once for each rule, and not once for each node.
#[derive(Default)]
pub(crate) struct BlockingPods {
    /// For each count, one of its pods in each domain.
    by_domain: HashMap<CountedBy, HashMap<Str, Key>>,
    by_claim: HashMap<Key, Option<Key>>,
}

impl BlockingPods {
    /// A pod that is part of the count, in the node's domain of this topology key.
    pub(crate) fn in_domain(
        &mut self,
        count: CountedBy,
        key: &Str,
        node: NodeId,
        cluster: &ClusterState,
    ) -> Option<Key> {
        let is_counted = |placed: &&PlacedPod| match count {
            CountedBy::Query(query) => cluster.group_of(placed).queries.contains(&query),
            CountedBy::Term(term) => cluster.group_of(placed).terms.contains(&term),
        };
        let pods = self.by_domain.entry(count).or_insert_with(|| {
            let mut pods = HashMap::default();
            for placed in cluster.running_pods().filter(is_counted) {
                if let Some(domain) = cluster.nodes.label(placed.node, key) {
                    pods.insert(domain.clone(), placed.pod.meta.key());
                }
            }
            pods
        });
        pods.get(cluster.nodes.label(node, key)?).cloned()
    }

    /// A pod on any node that mounts the claim.
    pub(crate) fn user_of(&mut self, claim: &Key, cluster: &ClusterState) -> Option<Key> {
        let mounts_claim = |placed: &&PlacedPod| {
            placed.pod.meta.namespace == claim.namespace && placed.pod.claim_names().any(|name| name == claim.name)
        };
        let find = || cluster.running_pods().find(mounts_claim).map(|placed| placed.pod.meta.key());
        self.by_claim.entry(claim.clone()).or_insert_with(find).clone()
    }
}
