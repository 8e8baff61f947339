//! A decision with its reasons for every node, worked out on demand by the same plugins that made it.

use foldhash::HashMap;
use plimsoll_model::{Key, Port, Requirement, Selector, Str, Taint};

use crate::attempt::Attempt;
use crate::kernel::Scores;
use crate::plugins::Scored;
use crate::sets::NodeId;
use crate::sieve::Sieve;
use crate::state::{Cluster, QuestionId, TermId};
use crate::{Decision, Load, Plugin, Reason};

#[derive(Clone, Debug)]
pub struct Explanation {
    pub decision: Decision,
    pub nodes: Vec<NodeReport>,
}

#[derive(Clone, Debug)]
pub struct NodeReport {
    pub name: Str,
    pub verdict: Verdict,
    /// Without the pod. `None` if load had no say.
    pub load: Option<Load>,
}

#[derive(Clone, Debug)]
pub enum Verdict {
    /// Weighted scores, without the plugins that had nothing to say.
    Feasible(Vec<(Plugin, i64)>),
    /// By the first plugin that objected.
    Rejected { plugin: Plugin, reasons: Vec<Reason>, causes: Vec<Cause> },
    /// The pod failed before any node was looked at.
    NotTried,
}

impl Verdict {
    /// The sum of a feasible node's scores.
    pub fn total(&self) -> Option<i64> {
        if let Self::Feasible(scores) = self { Some(scores.iter().map(|(_, score)| score).sum()) } else { None }
    }
}

/// The very thing behind a [`Reason`]. `key` is a topology key.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Cause {
    Taint(Taint),
    NodeSelector(Requirement),
    NodeAffinity(Requirement),
    PortTaken {
        port: Port,
        pod: Key,
    },
    /// In millicores for CPU and in whole units for the rest.
    Shortfall {
        resource: Str,
        requested: i64,
        free: i64,
        allocatable: i64,
    },
    /// With the pod, the node is expected to use this much of the resource.
    Load {
        resource: Str,
        percent: u32,
        limit: u8,
    },
    /// One of Crane's figures is over its limit. Both are decimal fractions.
    Figure {
        metric: Str,
        value: Str,
        limit: Str,
    },
    VolumeTaken {
        volume: Str,
        pod: Key,
    },
    VolumeLimit {
        driver: Str,
        limit: u32,
    },
    /// One of these claims cannot be served on the node.
    Claims(Vec<Str>),
    MissingLabel(Str),
    Skew {
        key: Str,
        domain: Str,
        count: u32,
        least: u32,
        max_skew: i32,
    },
    NoPeer {
        key: Str,
        selector: Selector,
    },
    /// The pod's own anti-affinity matches `pod`.
    Avoids {
        key: Str,
        pod: Key,
    },
    /// The anti-affinity of `pod` matches this one.
    AvoidedBy {
        key: Str,
        pod: Key,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Witness {
    Question(QuestionId),
    Term(TermId),
}

/// Pods to name as being in the way. The pods are walked once for each rule, not once for each node.
#[derive(Default)]
pub(crate) struct Witnesses {
    by_domain: HashMap<Witness, HashMap<Str, Key>>,
    by_claim: HashMap<Key, Option<Key>>,
}

impl Witnesses {
    pub(crate) fn in_domain(&mut self, witness: Witness, key: &Str, node: NodeId, cluster: &Cluster) -> Option<Key> {
        let pods = self.by_domain.entry(witness).or_insert_with(|| {
            let counted = cluster.all_pods().filter(|placed| match witness {
                Witness::Question(id) => cluster.census.group(placed.group).questions.contains(&id),
                Witness::Term(id) => cluster.census.group(placed.group).terms.contains(&id),
            });
            counted.filter_map(|it| Some((cluster.nodes.label(it.node, key)?.clone(), it.pod.meta.key()))).collect()
        });
        pods.get(cluster.nodes.label(node, key)?).cloned()
    }

    pub(crate) fn user_of(&mut self, claim: &Key, cluster: &Cluster) -> Option<Key> {
        let neighbours =
            cluster.all_pods().map(|placed| &placed.pod).filter(|pod| pod.meta.namespace == claim.namespace);
        let mut users = neighbours.filter(|pod| pod.claim_names().any(|name| name == claim.name));
        self.by_claim.entry(claim.clone()).or_insert_with(|| users.next().map(|pod| pod.meta.key())).clone()
    }
}

pub(crate) fn untried(cluster: &Cluster) -> Vec<NodeReport> {
    let nodes = &cluster.nodes;
    nodes
        .all
        .iter()
        .map(|node| NodeReport { name: nodes.name(node).clone(), verdict: Verdict::NotTried, load: None })
        .collect()
}

/// `sieve` is the recorded result of the filters.
pub(crate) fn reports(
    attempt: &Attempt<'_>,
    cluster: &Cluster,
    sieve: &Sieve,
    by_load: Option<&Scores>,
) -> Vec<NodeReport> {
    let (profile, shape) = (attempt.profile, &attempt.class.shape);
    let scored: Vec<_> =
        profile.scores.iter().map(|&(it, weight)| (it, weight, it.score(attempt, cluster, &sieve.alive))).collect();
    let scores_on = |node| {
        let ledger = cluster.resources.ledger(node);
        let scores = scored.iter().filter_map(|(plugin, weight, scored)| {
            let score = match (plugin, scored) {
                (Plugin::LoadAware, _) => return Some((*plugin, by_load?.get(node).into())),
                (Plugin::NodeResourcesFit | Plugin::NodeResourcesBalancedAllocation, _) if by_load.is_some() => {
                    return None;
                }
                (Plugin::NodeResourcesFit, _) => profile.resources.fit(shape, ledger),
                (Plugin::NodeResourcesBalancedAllocation, _) => profile.resources.balance(shape, ledger)?,
                (_, Scored::Skipped) => return None,
                (_, Scored::Uniform(score)) => *score,
                (_, Scored::Tiers(tiers)) => tiers.value_of(node)?,
            };
            Some((*plugin, attempt.weigh(*plugin, *weight)(score)))
        });
        scores.collect()
    };
    let mut witnesses = Witnesses::default();
    let report = |node| {
        let fallen: Vec<_> = sieve.fallen.iter().filter(|fallen| fallen.nodes.contains(node)).collect();
        let verdict = match fallen.first() {
            None => Verdict::Feasible(scores_on(node)),
            Some(first) => {
                let mut causes: Vec<_> = fallen
                    .iter()
                    .flat_map(|it| it.plugin.causes(&it.reason, node, attempt, cluster, &mut witnesses))
                    .collect();
                causes.dedup();
                Verdict::Rejected {
                    plugin: first.plugin,
                    reasons: fallen.iter().map(|it| it.reason.clone()).collect(),
                    causes,
                }
            }
        };
        NodeReport {
            name: cluster.nodes.name(node).clone(),
            verdict,
            load: attempt.outlook.map(|_| cluster.loads.nodes[node.index()]),
        }
    };
    cluster.nodes.all.iter().map(report).collect()
}
