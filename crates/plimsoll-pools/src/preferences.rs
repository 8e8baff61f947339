//! Karpenter takes a pod's preferences for requirements, and gives them up one at a time.
//!
//! Upstream: `pkg/controllers/provisioning/scheduling/preferences.go` in kubernetes-sigs/karpenter.

use plimsoll_model::{NodeSelectorTerm, PodSpec, Shared};

/// More preferences than this are given up at once.
const MAX_STEPS: usize = 8;

/// The pod's spec with all its preferences required, and then with one fewer each time. The last is the spec itself.
pub(crate) fn from_strict_to_loose(spec: &Shared<PodSpec>) -> Vec<Shared<PodSpec>> {
    let mut specs = Vec::new();
    let mut remaining = PodSpec::clone(spec);
    while specs.len() < MAX_STEPS {
        let strict = with_preferences_required(&remaining);
        if !give_up_one(&mut remaining) {
            break;
        }
        specs.push(strict.into());
    }
    specs.push(spec.clone());
    specs
}

fn with_preferences_required(spec: &PodSpec) -> PodSpec {
    let mut spec = spec.clone();
    for affinity in [&mut spec.pod_affinity, &mut spec.pod_anti_affinity] {
        let preferred = std::mem::take(&mut affinity.preferred);
        affinity.required.extend(preferred.into_iter().map(|weighted| weighted.term));
    }
    // Of the preferred terms of node affinity, only the heaviest counts at a time.
    if let Some(heaviest) = std::mem::take(&mut spec.node_affinity.preferred).into_iter().max_by_key(|it| it.weight) {
        for term in spec.node_affinity.required.get_or_insert_with(|| vec![NodeSelectorTerm::default()]) {
            term.match_expressions.extend(heaviest.term.match_expressions.iter().cloned());
        }
    }
    for constraint in &mut spec.topology_spread_constraints {
        constraint.hard = true;
    }
    spec
}

/// Takes away the preference that Karpenter gives up next, and says whether there was one.
fn give_up_one(spec: &mut PodSpec) -> bool {
    for affinity in [&mut spec.pod_affinity, &mut spec.pod_anti_affinity] {
        affinity.preferred.sort_by_key(|weighted| weighted.weight);
        if affinity.preferred.pop().is_some() {
            return true;
        }
    }
    spec.node_affinity.preferred.sort_by_key(|weighted| weighted.weight);
    if spec.node_affinity.preferred.pop().is_some() {
        return true;
    }
    let soft = spec.topology_spread_constraints.iter().position(|constraint| !constraint.hard);
    soft.map(|place| spec.topology_spread_constraints.remove(place)).is_some()
}
