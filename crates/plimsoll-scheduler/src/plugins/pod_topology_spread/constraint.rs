//! One spread constraint of a class of pods, tied to the counts that it reads.

use crate::probe::Hosts;
use foldhash::HashMap;
use plimsoll_model::{HOSTNAME_LABEL, Operator, Pod, Str, TopologySpreadConstraint};

use crate::sets::{Counts, NodeSet, Tiers};
use crate::state::{ClusterState, NodeRule, PodMatcher, PodQuery, QueryId, RuleId};

pub(super) struct Constraint {
    /// The constraint, with `matchLabelKeys` or the default selector merged in.
    pub(super) spec: TopologySpreadConstraint,
    /// The pods that the constraint counts.
    pub(super) query: QueryId,
    /// The nodes that make up the domains.
    pub(super) eligible_nodes: RuleId,
    /// Whether the incoming pod is one that the constraint counts.
    matches_self: bool,
}

/// A spread constraint that the pods on nodes break.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Skew {
    /// The label whose domains the constraint spreads over.
    pub topology_key: Str,
    /// How many more matching pods the fullest domain has than the emptiest.
    pub skew: u32,
    /// The most that the constraint allows.
    pub max_skew: i32,
    /// The sum, over the domains, of the square of how many pods each has too many. Evening two out lowers it.
    pub excess: u64,
    /// The nodes whose domains have too many.
    pub crowded: Hosts,
}

impl Constraint {
    /// Only nodes with a label for each of `required_keys` take part.
    pub(super) fn compile(
        mut spec: TopologySpreadConstraint,
        pod: &Pod,
        required_keys: &[Str],
        cluster: &mut ClusterState,
    ) -> Self {
        if let Some(selector) = &mut spec.label_selector {
            selector.require_own_values(&spec.match_label_keys, Operator::In, &pod.meta.labels);
        }
        let mut rule = if spec.honor_node_affinity { NodeRule::affinity_of(&pod.spec) } else { NodeRule::default() };
        rule.tolerations = spec.honor_node_taints.then(|| pod.spec.tolerations.clone());
        rule.label_keys = required_keys.to_vec();
        let eligible_nodes = cluster.intern_rule(rule);

        // When it scores by host name, kube-scheduler counts a node's own pods, whatever its labels say.
        let counts_by_domain = spec.hard || spec.topology_key != HOSTNAME_LABEL;
        // An empty selector counts no pod, though it matches the incoming one.
        let counted = spec.label_selector.clone().filter(|selector| !selector.is_empty());
        let query = cluster.intern_query(PodQuery {
            matchers: vec![PodMatcher::within(&pod.meta.namespace, counted)],
            topology_key: counts_by_domain.then(|| spec.topology_key.clone()),
            eligible_nodes: counts_by_domain.then_some(eligible_nodes),
            skips_terminating: true,
        });
        let matches_self = spec.label_selector.as_ref().is_some_and(|selector| selector.matches(&pod.meta.labels));
        Self { spec, query, eligible_nodes, matches_self }
    }

    /// How many matching pods each node's domain has.
    pub(super) fn counts<'a>(&self, cluster: &'a ClusterState) -> &'a Counts {
        cluster.pod_counts.matching(self.query)
    }

    /// The count in the emptiest domain, which is taken to be 0 while there are fewer domains than `minDomains`.
    pub(super) fn least(&self, cluster: &ClusterState) -> u32 {
        let eligible = cluster.node_rules.passing(self.eligible_nodes);
        if eligible.is_empty() {
            return 0;
        }
        if self.spec.min_domains > 1 {
            let min_domains = self.spec.min_domains as usize;
            let topology = cluster.nodes.topology(&self.spec.topology_key);
            if topology.map_or(0, |topology| topology.n_domains(eligible, min_domains)) < min_domains {
                return 0;
            }
        }
        self.counts(cluster).min(eligible)
    }

    /// The most matching pods that a domain may have and still take this one, if the emptiest has `least`.
    pub(super) fn limit(&self, least: u32) -> u64 {
        u64::from(least) + self.max_skew() - u64::from(self.matches_self)
    }

    fn max_skew(&self) -> u64 {
        self.spec.max_skew.max(1) as u64
    }

    /// The skew of the pods that are on nodes, if it is more than the constraint allows.
    pub(super) fn excess_skew(&self, cluster: &ClusterState) -> Option<Skew> {
        let counts = self.counts(cluster);
        let least = self.least(cluster);
        let allowed = u64::from(least) + self.max_skew();
        let crowded = counts.above(cluster.node_rules.passing(self.eligible_nodes), allowed);
        let most = crowded.iter().map(|node| counts.get(node)).max()?;
        let key = &self.spec.topology_key;
        let by_domain: HashMap<_, _> =
            crowded.iter().map(|node| (cluster.nodes.label(node, key), counts.get(node))).collect();
        Some(Skew {
            topology_key: key.clone(),
            skew: most - least,
            max_skew: self.spec.max_skew,
            excess: by_domain.into_values().map(|count| (u64::from(count) - allowed).pow(2)).sum(),
            crowded: Hosts(crowded),
        })
    }

    /// What a preferred constraint holds against each of the `scored` nodes that has its label.
    pub(super) fn costs(&self, scored: &NodeSet, cluster: &ClusterState) -> Option<Tiers<f64>> {
        let topology = cluster.nodes.topology(&self.spec.topology_key)?;
        let n_domains = if self.spec.topology_key == HOSTNAME_LABEL {
            scored.len()
        } else {
            // The nodes without the label make one more domain.
            topology.n_domains(scored, usize::MAX) + usize::from(!scored.is_subset(&topology.nodes))
        };
        let weight = ((n_domains + 2) as f64).ln();
        let slack = f64::from(self.spec.max_skew - 1);
        let counts = self.counts(cluster).tiers(&scored.and(&topology.nodes));
        Some(counts.map(|count| f64::from(count) * weight + slack))
    }
}
