//! PodTopologySpread bounds, or scores, how unevenly matching pods lie across the domains of a label.
//!
//! Upstream: `filtering.go` and `scoring.go` in `pkg/scheduler/framework/plugins/podtopologyspread`.

mod constraint;
mod default_selectors;
#[cfg(test)]
mod reference;

use plimsoll_model::ExtensionPoint::{self, Filter, PreFilter, PreScore, Score};
use plimsoll_model::{
    HOSTNAME_LABEL, Object, Pod, PodTopologySpreadArgs, Selector, Str, TopologySpreadConstraint, ZONE_LABEL,
};

use crate::framework::{
    BlockingPods, BuiltInPlugin, Candidates, Cause, Change, Code, Context, DefaultIn, MAX_SCORE, ScoreBasis, Scored,
    Setup, Status,
};
use crate::sets::{NodeId, NodeSet, Tiers};
use crate::state::{ClusterState, PodRequests, ReplicaGroup, RuleId};
use constraint::Constraint;
pub use constraint::Skew;
use default_selectors::DefaultSelectors;

#[derive(Clone, Debug, Default)]
pub(crate) struct PodTopologySpread {
    args: PodTopologySpreadArgs,
}

/// The constraints that apply to a class of pods.
#[derive(Default)]
pub(crate) struct Constraints {
    /// Those with `whenUnsatisfiable: DoNotSchedule`.
    hard: Vec<Constraint>,
    /// Those with `whenUnsatisfiable: ScheduleAnyway`.
    soft: Vec<Constraint>,
    /// The system's defaults overlook a missing label, where any other constraint gives the node no score.
    are_system_defaults: bool,
}

impl Constraints {
    pub(crate) fn has_hard(&self) -> bool {
        !self.hard.is_empty()
    }

    /// The required constraints that the pods on nodes break already.
    pub(crate) fn skews(&self, cluster: &ClusterState) -> Vec<Skew> {
        self.hard.iter().filter_map(|constraint| constraint.excess_skew(cluster)).collect()
    }

    /// The same for the preferred constraints that someone has written.
    pub(crate) fn preferred_skews(&self, cluster: &ClusterState) -> Vec<Skew> {
        let written = self.soft.iter().filter(|_| !self.are_system_defaults);
        written.filter_map(|constraint| constraint.excess_skew(cluster)).collect()
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Rejection {
    #[error("node(s) didn't match pod topology spread constraints (missing required label)")]
    SpreadLabel,
    #[error("node(s) didn't match pod topology spread constraints")]
    Spread,
}

impl Status for Rejection {
    fn code(&self) -> Code {
        match self {
            Self::SpreadLabel => Code::UnschedulableAndUnresolvable,
            Self::Spread => Code::Unschedulable,
        }
    }

    /// A change to what selects the pod can take a default constraint away, so even a missing label may cease to matter.
    fn queueing_hints(&self) -> &'static [Change] {
        &[Change::Pods]
    }
}

impl BuiltInPlugin for PodTopologySpread {
    const NAME: &'static str = "PodTopologySpread";
    const EXTENSION_POINTS: &'static [ExtensionPoint] = &[PreFilter, Filter, PreScore, Score];
    const REQUIRED_POINTS: &'static [ExtensionPoint] = &[PreFilter, PreScore];
    const DEFAULT_IN: DefaultIn = DefaultIn::EveryProfile;
    const DEFAULT_WEIGHT: i32 = 2;

    type Rejection = Rejection;
    type PluginState = DefaultSelectors;
    type ClassState = Constraints;
    type CycleState = ();

    fn new(setup: &Setup<'_>) -> Self {
        Self { args: setup.args.pod_topology_spread.clone() }
    }

    fn handle_object(selectors: &mut DefaultSelectors, cluster: &mut ClusterState, object: &Object, is_present: bool) {
        cluster.classes_are_stale |= selectors.set(object, is_present);
    }

    fn is_up_to_date_with(selectors: &DefaultSelectors, object: &Object) -> Option<bool> {
        selectors.is_up_to_date_with(object)
    }

    fn handle_classes_dropped(selectors: &mut DefaultSelectors) {
        selectors.forget_lookups();
    }

    fn compile(
        &self,
        pod: &Pod,
        _: &PodRequests,
        selectors: &mut DefaultSelectors,
        cluster: &mut ClusterState,
    ) -> Constraints {
        let own = &pod.spec.topology_spread_constraints;
        let are_system_defaults = own.is_empty() && self.args.default_constraints.is_none();
        let specs = if own.is_empty() {
            let Some(selector) = selectors.for_pod(pod) else { return Constraints::default() };
            self.default_constraints(&selector)
        } else {
            own.clone()
        };
        let mut compile_all = |specs: Vec<TopologySpreadConstraint>| {
            // A node takes part only if it has the label of every constraint of the same kind.
            let mut required_keys = Vec::<Str>::new();
            if !are_system_defaults {
                required_keys.extend(specs.iter().map(|spec| spec.topology_key.clone()));
            }
            specs.into_iter().map(|spec| Constraint::compile(spec, pod, &required_keys, cluster)).collect()
        };
        let (hard, soft) = specs.into_iter().partition(|spec| spec.hard);
        Constraints { hard: compile_all(hard), soft: compile_all(soft), are_system_defaults }
    }

    fn node_rules(constraints: &Constraints) -> impl Iterator<Item = RuleId> {
        constraints.hard.iter().map(|constraint| constraint.eligible_nodes)
    }

    fn filter(&self, context: &Context<'_, Self>, candidates: &mut Candidates<'_, Rejection>) {
        let cluster = context.cluster;
        for constraint in &context.class_state.hard {
            candidates.keep(cluster.nodes.with_key(&constraint.spec.topology_key), Rejection::SpreadLabel);
            let limit = constraint.limit(constraint.least(cluster));
            let crowded = constraint.counts(cluster).above(candidates.nodes(), limit);
            candidates.reject(&crowded, Rejection::Spread);
        }
    }

    /// The first constraint that the node breaks.
    fn causes(&self, context: &Context<'_, Self>, _: &Rejection, node: NodeId, _: &mut BlockingPods) -> Vec<Cause> {
        let cluster = context.cluster;
        for constraint in &context.class_state.hard {
            let key = constraint.spec.topology_key.clone();
            let Some(domain) = cluster.nodes.label(node, &key) else { return vec![Cause::MissingLabel(key)] };
            let count = constraint.counts(cluster).get(node);
            let least = constraint.least(cluster);
            if u64::from(count) > constraint.limit(least) {
                let max_skew = constraint.spec.max_skew;
                return vec![Cause::Skew { key, domain: domain.clone(), count, least, max_skew }];
            }
        }
        Vec::new()
    }

    /// A matching pod that lands in the emptiest domain makes room in the others.
    fn awaited_pods(&self, context: &Context<'_, Self>, rejection: &Rejection) -> Vec<Selector> {
        match rejection {
            Rejection::SpreadLabel => Vec::new(),
            Rejection::Spread => context
                .class_state
                .hard
                .iter()
                .filter_map(|constraint| constraint.spec.label_selector.clone())
                .collect(),
        }
    }

    fn add_nodes_with_affecting_pods(&self, context: &Context<'_, Self>, nodes: &mut NodeSet) {
        for constraint in &context.class_state.hard {
            nodes.extend(context.cluster.pod_counts.hosts_of_counted(constraint.query, context.pod.priority()));
        }
    }

    fn is_affected_by(&self, context: &Context<'_, Self>, group: &ReplicaGroup) -> bool {
        context.class_state.hard.iter().any(|constraint| group.queries.contains(&constraint.query))
    }

    fn score(&self, context: &Context<'_, Self>, feasible: &NodeSet) -> Scored {
        let Constraints { soft, are_system_defaults, .. } = context.class_state;
        let cluster = context.cluster;
        if soft.is_empty() {
            return Scored::Skipped;
        }
        let mut scored = feasible.clone();
        if !are_system_defaults {
            for constraint in soft {
                scored.intersect(cluster.nodes.with_key(&constraint.spec.topology_key));
            }
        }
        let mut costs = Tiers::uniform(scored.clone(), 0.0);
        for constraint in soft {
            if let Some(own_costs) = constraint.costs(&scored, cluster) {
                costs.combine(&own_costs, 0.0, |sum, cost| sum + cost);
            }
        }
        let costs = costs.map(|cost| cost.round() as i64);
        let least = costs.min();
        let most = costs.max();
        let mut scores = costs.map(|cost| if most == 0 { MAX_SCORE } else { MAX_SCORE * (most + least - cost) / most });
        scores.push(feasible.minus(&scored), 0);
        Scored::Tiers(scores)
    }

    fn score_basis(&self, context: &Context<'_, Self>) -> ScoreBasis {
        if context.class_state.are_system_defaults { ScoreBasis::Unasked } else { ScoreBasis::Asked }
    }
}

impl PodTopologySpread {
    /// The profile's constraints for a pod that has none of its own, over the pods that the selector matches.
    fn default_constraints(&self, selector: &Selector) -> Vec<TopologySpreadConstraint> {
        let mut specs = self.args.default_constraints.clone().unwrap_or_else(system_defaults);
        for spec in &mut specs {
            spec.label_selector = Some(selector.clone());
        }
        specs
    }
}

/// Upstream: `systemDefaultConstraints` in `pkg/scheduler/framework/plugins/podtopologyspread/plugin.go`.
fn system_defaults() -> Vec<TopologySpreadConstraint> {
    vec![TopologySpreadConstraint::new(HOSTNAME_LABEL, 3, false), TopologySpreadConstraint::new(ZONE_LABEL, 5, false)]
}
