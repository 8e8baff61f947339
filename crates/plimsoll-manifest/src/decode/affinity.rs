//! Selectors, affinity and topology spread.
//!
//! Upstream: what is refused here follows `pkg/apis/core/validation/validation.go`.

use plimsoll_model::{
    NODE_NAME_FIELD, NodeAffinity, NodeSelectorTerm, Operator, PodAffinity, PodAffinityTerm, Requirement, Selector,
    TopologySpreadConstraint, Weighted,
};

use crate::limits::MAX_TERMS;
use crate::syntax::Value;

pub(super) const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
pub(super) const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

/// The operators that one sort of requirement may have, each after its name.
type Operators = &'static [(&'static str, Operator)];

/// The operators of a node selector's `matchExpressions`.
pub(super) const NODE_OPERATORS: Operators = &[
    ("In", Operator::In),
    ("NotIn", Operator::NotIn),
    ("Exists", Operator::Exists),
    ("DoesNotExist", Operator::DoesNotExist),
    ("Gt", Operator::Gt),
    ("Lt", Operator::Lt),
];
/// The operators of a label selector, which compares no numbers.
pub(super) const LABEL_OPERATORS: Operators = NODE_OPERATORS.split_at(4).0;
/// The operators of a node selector's `matchFields`, which are `In` and `NotIn`.
const FIELD_OPERATORS: Operators = NODE_OPERATORS.split_at(2).0;

pub(super) fn requirement(value: Value<'_>, operators: Operators) -> Requirement {
    let values = value.get("values");
    let operator = value.require("operator").choice(operators);
    let requirement = Requirement {
        key: value.require("key").label_key(),
        operator: operator.unwrap_or(Operator::In),
        values: values.names(),
    };
    let n_values = requirement.values.len();
    match operator {
        Some(Operator::In | Operator::NotIn) if n_values == 0 => {
            value.fail("this operator needs `values`", "list at least one, or use Exists");
        }
        Some(Operator::Exists | Operator::DoesNotExist) if n_values > 0 => {
            values.fail("this operator takes no values", "remove them, or use In");
        }
        Some(Operator::Gt | Operator::Lt) if n_values != 1 => {
            value.fail("this operator needs exactly one value", "give one whole number, in quotes");
        }
        Some(Operator::Gt | Operator::Lt) if requirement.bound().is_none() => {
            values.warn("this is not a whole number, so the term matches no node", "give one whole number, in quotes");
        }
        _ => {}
    }
    requirement
}

/// Decodes a label selector. Returns `None` for a null one, which differs from an empty one in matching nothing.
pub(super) fn selector(value: Value<'_>) -> Option<Selector> {
    let value = value.present()?;
    let mut selector = Selector::from(&value.get("matchLabels").labels());
    selector.0.extend(match_expressions(value));
    Some(selector)
}

/// Decodes the `matchExpressions` of a label selector.
pub(super) fn match_expressions(selector: Value<'_>) -> impl Iterator<Item = Requirement> {
    let expressions = selector.get("matchExpressions").list_of_at_most(MAX_TERMS);
    expressions.map(|expression| requirement(expression, LABEL_OPERATORS))
}

fn node_term(value: Value<'_>) -> NodeSelectorTerm {
    let expressions = value.get("matchExpressions").list();
    NodeSelectorTerm {
        match_expressions: expressions.map(|expression| requirement(expression, NODE_OPERATORS)).collect(),
        match_fields: value.get("matchFields").list_of_at_most(MAX_TERMS).map(field_requirement).collect(),
    }
}

fn field_requirement(value: Value<'_>) -> Requirement {
    let requirement = requirement(value, FIELD_OPERATORS);
    if requirement.key != NODE_NAME_FIELD || requirement.values.len() > 1 {
        let help = "use matchExpressions for labels, and a term for each name";
        value.fail("matchFields takes the key metadata.name and one value", help);
    }
    requirement
}

/// Decodes the terms of a node selector. Returns `None` for a null one, which allows every node.
pub(super) fn node_selector(value: Value<'_>) -> Option<Vec<NodeSelectorTerm>> {
    let value = value.present()?;
    Some(value.require("nodeSelectorTerms").list().map(node_term).collect())
}

fn weight(value: Value<'_>) -> i32 {
    value.require("weight").int(1..=100).unwrap_or(1)
}

pub(super) fn node_affinity(value: Value<'_>) -> NodeAffinity {
    let preferred = value.get(PREFERRED).list_of_at_most(MAX_TERMS);
    NodeAffinity {
        required: node_selector(value.get(REQUIRED)),
        preferred: preferred.map(weighted_node_term).collect(),
    }
}

fn weighted_node_term(value: Value<'_>) -> Weighted<NodeSelectorTerm> {
    Weighted { weight: weight(value), term: node_term(value.get("preference")) }
}

/// Decodes a `podAffinity` or a `podAntiAffinity`.
pub(super) fn pod_affinity(value: Value<'_>) -> PodAffinity {
    PodAffinity {
        required: value.get(REQUIRED).list_of_at_most(MAX_TERMS).map(pod_term).collect(),
        preferred: value.get(PREFERRED).list_of_at_most(MAX_TERMS).map(weighted_pod_term).collect(),
    }
}

fn weighted_pod_term(value: Value<'_>) -> Weighted<PodAffinityTerm> {
    Weighted { weight: weight(value), term: pod_term(value.get("podAffinityTerm")) }
}

fn pod_term(value: Value<'_>) -> PodAffinityTerm {
    PodAffinityTerm {
        label_selector: selector(value.get("labelSelector")),
        namespaces: value.get("namespaces").names(),
        namespace_selector: selector(value.get("namespaceSelector")),
        topology_key: value.require("topologyKey").label_key(),
        match_label_keys: value.get("matchLabelKeys").names(),
        mismatch_label_keys: value.get("mismatchLabelKeys").names(),
    }
}

pub(super) fn spread_constraints(list: Value<'_>) -> Vec<TopologySpreadConstraint> {
    list.list_of_at_most(MAX_TERMS).map(spread_constraint).collect()
}

fn spread_constraint(value: Value<'_>) -> TopologySpreadConstraint {
    const IS_HARD: [(&str, bool); 2] = [("DoNotSchedule", true), ("ScheduleAnyway", false)];
    const IS_HONORED: [(&str, bool); 2] = [("Honor", true), ("Ignore", false)];
    TopologySpreadConstraint {
        max_skew: value.require("maxSkew").int(1..=i32::MAX).unwrap_or(1),
        topology_key: value.require("topologyKey").label_key(),
        hard: value.require("whenUnsatisfiable").choice(&IS_HARD).unwrap_or(true),
        label_selector: selector(value.get("labelSelector")),
        min_domains: value.get("minDomains").int(1..=i32::MAX).unwrap_or(1),
        honor_node_affinity: value.get("nodeAffinityPolicy").choice(&IS_HONORED).unwrap_or(true),
        honor_node_taints: value.get("nodeTaintsPolicy").choice(&IS_HONORED).unwrap_or(false),
        match_label_keys: value.get("matchLabelKeys").names(),
    }
}
