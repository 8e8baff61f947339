//! TaintToleration rejects a node that has a NoSchedule or NoExecute taint which the pod does not tolerate. Each
//! PreferNoSchedule taint that it does not tolerate counts against a node's score.
//!
//! Upstream: `pkg/scheduler/framework/plugins/tainttoleration/taint_toleration.go`.

use std::borrow::Cow;
use std::collections::BTreeMap;

use plimsoll_model::ExtensionPoint::{self, Filter, PreScore, Score};
use plimsoll_model::{Effect, Feature, Pod, Str, Taint, Toleration};

use crate::framework::{
    BlockingPods, BuiltInPlugin, Candidates, Cause, Change, Code, Context, DefaultIn, MAX_SCORE, Scored, Setup, Status,
};
use crate::sets::{NodeId, NodeSet, Tiers};
use crate::state::{ClusterState, PodRequests, RuleId};

#[derive(Clone, Debug, Default)]
pub(crate) struct TaintToleration {
    /// A kubelet admits a pod in spite of NoSchedule taints.
    minds_no_execute_only: bool,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Rejection {
    #[error("node(s) had untolerated taint(s)")]
    Taint,
    #[error("node(s) had untolerated taint {{{0}: {1}}}")]
    NamedTaint(Str, Str),
}

impl Status for Rejection {
    fn code(&self) -> Code {
        Code::UnschedulableAndUnresolvable
    }

    fn queueing_hints(&self) -> &'static [Change] {
        &[]
    }
}

impl BuiltInPlugin for TaintToleration {
    const NAME: &'static str = "TaintToleration";
    const EXTENSION_POINTS: &'static [ExtensionPoint] = &[Filter, PreScore, Score];
    const REQUIRED_POINTS: &'static [ExtensionPoint] = &[PreScore];
    const DEFAULT_IN: DefaultIn = DefaultIn::EveryProfile;
    const DEFAULT_WEIGHT: i32 = 3;
    const ONLY_GUARDS_ENTRY: bool = true;
    const IGNORES_OTHER_PODS: bool = true;

    type Rejection = Rejection;
    type PluginState = ();
    /// The rule that a node's taints are all tolerated. Every class has one.
    type ClassState = Option<RuleId>;
    type CycleState = ();

    fn new(setup: &Setup<'_>) -> Self {
        Self { minds_no_execute_only: setup.is_kubelet }
    }

    fn compile(&self, pod: &Pod, _: &PodRequests, _: &mut (), cluster: &mut ClusterState) -> Option<RuleId> {
        let mut tolerations = Cow::from(&pod.spec.tolerations);
        if self.minds_no_execute_only {
            tolerations.to_mut().push(Toleration::exists("", Effect::NoSchedule));
        }
        Some(cluster.node_rules.intern_tolerations(&tolerations, &cluster.nodes))
    }

    fn node_rules(rule: &Option<RuleId>) -> impl Iterator<Item = RuleId> {
        rule.iter().copied()
    }

    fn filter(&self, context: &Context<'_, Self>, candidates: &mut Candidates<'_, Rejection>) {
        let Some(rule) = context.class_state else { return };
        let passing = context.cluster.node_rules.passing(*rule);
        if !candidates.is_recording()
            || self.minds_no_execute_only
            || context.cluster.release.has(Feature::TaintsAreUnnamed)
        {
            return candidates.keep(passing, Rejection::Taint);
        }
        let mut by_taint = BTreeMap::<(&Str, &Str), NodeSet>::new();
        for id in candidates.nodes().minus(passing).iter() {
            let mut taints = context.cluster.nodes.get(id).into_iter().flat_map(|node| &node.taints);
            if let Some(first) = taints.find(|taint| taint.repels(&context.pod.spec.tolerations)) {
                by_taint.entry((&first.key, &first.value)).or_default().set(id, true);
            }
        }
        for ((key, value), nodes) in by_taint {
            candidates.reject(&nodes, Rejection::NamedTaint(key.clone(), value.clone()));
        }
    }

    fn causes(&self, context: &Context<'_, Self>, _: &Rejection, node: NodeId, _: &mut BlockingPods) -> Vec<Cause> {
        let Some(node) = context.cluster.nodes.get(node) else { return Vec::new() };
        let is_in_the_way = |taint: &&Taint| {
            let is_minded = !self.minds_no_execute_only || taint.effect == Effect::NoExecute;
            is_minded && taint.repels(&context.pod.spec.tolerations)
        };
        node.taints.iter().filter(is_in_the_way).cloned().map(Cause::Taint).collect()
    }

    fn score(&self, context: &Context<'_, Self>, feasible: &NodeSet) -> Scored {
        let mut n_taints = None;
        for (taint, nodes) in &context.cluster.nodes.soft_taints {
            if nodes.intersects(feasible) && !taint.is_tolerated_by(&context.pod.spec.tolerations) {
                let n_taints = n_taints.get_or_insert_with(|| Tiers::uniform(feasible.clone(), 0));
                n_taints.update(&nodes.to_set(), |count| count + 1);
                n_taints.merge();
            }
        }
        let Some(n_taints) = n_taints else { return Scored::Uniform(MAX_SCORE) };
        let most = n_taints.max();
        Scored::Tiers(n_taints.map(|count| MAX_SCORE - MAX_SCORE * count / most))
    }
}

#[cfg(test)]
mod reference {
    use plimsoll_model::{Effect, Node};

    use crate::Reason;
    use crate::tests::reference::{Case, Check, Reference, Resident, percent_of_max, unresolvable_unless};

    impl Reference for super::TaintToleration {
        fn filter(case: &Case<'_>, node: &Node, _: &[Resident<'_>]) -> Check {
            unresolvable_unless(case.tolerates(node), Reason::Taint)
        }

        fn score(case: &Case<'_>, feasible: &[&Node]) -> Vec<i64> {
            let n_untolerated = |node: &&Node| {
                let soft = node.taints.iter().filter(|taint| taint.effect == Effect::PreferNoSchedule);
                soft.filter(|taint| !taint.is_tolerated_by(&case.pod.spec.tolerations)).count() as i64
            };
            let shares = percent_of_max(feasible.iter().map(n_untolerated).collect());
            shares.into_iter().map(|share| 100 - share).collect()
        }
    }
}
