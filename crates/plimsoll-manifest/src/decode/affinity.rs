//! Selectors, affinity and topology spread.

use plimsoll_model::{
    NODE_NAME_FIELD, NodeAffinity, NodeSelectorTerm, Operator, PodAffinity, PodAffinityTerm, Requirement, Selector,
    TopologySpreadConstraint, Weighted,
};

use super::fields::{self, PREFERRED, REQUIRED};
use crate::limits::MAX_TERMS;
use crate::syntax::Value;

/// A label selector has the first four.
pub(super) const OPERATORS: [(&str, Operator); 6] = [
    ("In", Operator::In),
    ("NotIn", Operator::NotIn),
    ("Exists", Operator::Exists),
    ("DoesNotExist", Operator::DoesNotExist),
    ("Gt", Operator::Gt),
    ("Lt", Operator::Lt),
];

fn requirement(value: Value<'_>, operators: &[(&str, Operator)]) -> Requirement {
    let values = value.only(&fields::REQUIREMENT).get("values");
    let operator = value.require("operator").choice(operators);
    let requirement = Requirement {
        key: value.require("key").label_key(),
        operator: operator.unwrap_or(Operator::In),
        values: values.names(),
    };
    match (operator, requirement.values.len()) {
        (Some(Operator::In | Operator::NotIn), 0) => {
            value.fail("this operator needs `values`", "list at least one, or use Exists")
        }
        (Some(Operator::Exists | Operator::DoesNotExist), 1..) => {
            values.fail("this operator takes no values", "remove them, or use In")
        }
        (Some(Operator::Gt | Operator::Lt), 0 | 2..) => {
            value.fail("this operator needs exactly one value", "give one whole number, in quotes")
        }
        (Some(Operator::Gt | Operator::Lt), _) if requirement.bound().is_none() => {
            values.warn("this is not a whole number, so the term matches no node", "give one whole number, in quotes");
        }
        _ => {}
    }
    requirement
}

/// `None` for a null selector.
pub(super) fn selector(value: Value<'_>) -> Option<Selector> {
    let value = value.present()?.only(&fields::SELECTOR);
    let mut selector = Selector::from(&value.get("matchLabels").labels());
    selector.0.extend(match_expressions(value));
    Some(selector)
}

pub(super) fn match_expressions(selector: Value<'_>) -> impl Iterator<Item = Requirement> {
    selector.get("matchExpressions").list_of_at_most(MAX_TERMS).map(|it| requirement(it, &OPERATORS[..4]))
}

fn node_term(value: Value<'_>) -> NodeSelectorTerm {
    let field = |value: Value<'_>| {
        let field = requirement(value, &OPERATORS[..2]);
        if field.key != NODE_NAME_FIELD || field.values.len() > 1 {
            value.fail(
                "matchFields takes the key metadata.name and one value",
                "use matchExpressions for labels, and a term for each name",
            );
        }
        field
    };
    NodeSelectorTerm {
        match_expressions: value
            .only(&fields::NODE_TERM)
            .get("matchExpressions")
            .list()
            .map(|it| requirement(it, &OPERATORS))
            .collect(),
        match_fields: value.get("matchFields").list_of_at_most(MAX_TERMS).map(field).collect(),
    }
}

pub(super) fn node_selector(value: Value<'_>) -> Option<Vec<NodeSelectorTerm>> {
    Some(value.present()?.only(&fields::NODE_SELECTOR).require("nodeSelectorTerms").list().map(node_term).collect())
}

fn weight(value: Value<'_>) -> i32 {
    value.require("weight").int(1..=100).unwrap_or(1)
}

pub(super) fn node_affinity(value: Value<'_>) -> NodeAffinity {
    let preferred = value.only(&fields::AFFINITY_KIND).get(PREFERRED).list_of_at_most(MAX_TERMS);
    NodeAffinity {
        required: node_selector(value.get(REQUIRED)),
        preferred: preferred
            .map(|it| Weighted { weight: weight(it.only(&fields::PREFERENCE)), term: node_term(it.get("preference")) })
            .collect(),
    }
}

fn pod_term(value: Value<'_>) -> PodAffinityTerm {
    PodAffinityTerm {
        label_selector: selector(value.only(&fields::POD_TERM).get("labelSelector")),
        namespaces: value.get("namespaces").names(),
        namespace_selector: selector(value.get("namespaceSelector")),
        topology_key: value.require("topologyKey").label_key(),
        match_label_keys: value.get("matchLabelKeys").names(),
        mismatch_label_keys: value.get("mismatchLabelKeys").names(),
    }
}

pub(super) fn pod_affinity(value: Value<'_>) -> PodAffinity {
    let weighted = |it: Value<'_>| Weighted {
        weight: weight(it.only(&fields::WEIGHTED_POD_TERM)),
        term: pod_term(it.get("podAffinityTerm")),
    };
    PodAffinity {
        required: value.only(&fields::AFFINITY_KIND).get(REQUIRED).list_of_at_most(MAX_TERMS).map(pod_term).collect(),
        preferred: value.get(PREFERRED).list_of_at_most(MAX_TERMS).map(weighted).collect(),
    }
}

pub(super) fn spread_constraints(list: Value<'_>) -> Vec<TopologySpreadConstraint> {
    let constraint = |value: Value<'_>| {
        let honors = |key| value.get(key).choice(&[("Honor", true), ("Ignore", false)]);
        TopologySpreadConstraint {
            max_skew: value.only(&fields::SPREAD).require("maxSkew").int(1..=i32::MAX).unwrap_or(1),
            topology_key: value.require("topologyKey").label_key(),
            hard: value
                .require("whenUnsatisfiable")
                .choice(&[("DoNotSchedule", true), ("ScheduleAnyway", false)])
                .unwrap_or(true),
            label_selector: selector(value.get("labelSelector")),
            min_domains: value.get("minDomains").int(1..=i32::MAX).unwrap_or(1),
            honor_node_affinity: honors("nodeAffinityPolicy").unwrap_or(true),
            honor_node_taints: honors("nodeTaintsPolicy").unwrap_or(false),
            match_label_keys: value.get("matchLabelKeys").names(),
        }
    };
    list.list_of_at_most(MAX_TERMS).map(constraint).collect()
}
