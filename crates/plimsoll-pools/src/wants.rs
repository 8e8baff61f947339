//! What a pod asks of a node's labels.

use plimsoll_model::{Labels, Operator, PodSpec, Requirement, Selector, Str, format_str};

/// Lists of requirements, of which a node must meet one whole.
pub(crate) struct Wants(Vec<Vec<Requirement>>);

impl Wants {
    pub(crate) fn of(spec: &PodSpec) -> Self {
        let selector = Selector::from(&spec.node_selector).0;
        let Some(terms) = &spec.node_affinity.required else { return Self(vec![selector]) };
        // A term that names nodes is not met by a new one, and an empty term is met by none.
        let by_labels = terms.iter().filter(|term| {
            !term.match_expressions.is_empty() && term.match_fields.iter().all(|it| it.operator == Operator::NotIn)
        });
        Self(by_labels.map(|term| [&selector[..], &term.match_expressions].concat()).collect())
    }

    /// Whether a node meets them that has all of these labels.
    pub(crate) fn are_met(&self, labels: [&Labels; 3]) -> bool {
        self.0.iter().any(|term| term.iter().all(|requirement| is_met(requirement, labels)))
    }

    /// The first requirement that is not met by a node with any of these labels, or else the last that there is.
    pub(crate) fn unmet<'a>(&self, nodes: impl Iterator<Item = [&'a Labels; 3]> + Clone) -> Option<&Requirement> {
        let first_term = self.0.first()?;
        first_term.iter().find(|it| !nodes.clone().any(|labels| is_met(it, labels))).or(first_term.last())
    }

    /// A value for each of a pool's open labels: one that the pod names, or else any that the pool allows.
    pub(crate) fn choose(&self, open_labels: &[Requirement]) -> Labels {
        let value_for = |key: &Str| {
            let of_pool = open_labels.iter().filter(|it| it.key == *key);
            let of_pod = self.0.iter().take(1).flatten().filter(|it| it.key == *key);
            let all = of_pod.clone().chain(of_pool.clone());
            let ideas = all.flat_map(|requirement| match (requirement.operator, requirement.bound()) {
                (Operator::In, _) => requirement.values.clone(),
                (Operator::Gt, Some(bound)) => vec![format_str!("{}", bound.saturating_add(1))],
                (Operator::Lt, Some(bound)) => vec![format_str!("{}", bound.saturating_sub(1))],
                (Operator::Exists, _) => vec!["any".into()],
                _ => Vec::new(),
            });
            let allowed = ideas.filter(|value| of_pool.clone().all(|it| it.accepts(Some(value))));
            let best = allowed.min_by_key(|value| !of_pod.clone().all(|it| it.accepts(Some(value))));
            best.map(|value| (key.clone(), value))
        };
        open_labels.iter().filter_map(|requirement| value_for(&requirement.key)).collect()
    }
}

fn is_met(requirement: &Requirement, labels: [&Labels; 3]) -> bool {
    requirement.accepts(labels.iter().find_map(|labels| labels.get(&requirement.key)))
}
