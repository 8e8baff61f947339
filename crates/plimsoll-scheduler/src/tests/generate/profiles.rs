use plimsoll_model::*;

use super::{GPU, HUGE_PAGES};
use crate::tests::reference::{Profile, SCORERS};

const DEFAULT_WEIGHTS: [i32; 7] = [3, 2, 1, 2, 2, 1, 1];

pub(crate) fn profiles() -> Vec<Profile> {
    use ScoringStrategy::{MostAllocated, RequestedToCapacityRatio};
    let scored = |resources: &[(&str, i64)]| resources.iter().map(|(name, weight)| ((*name).into(), *weight)).collect();
    let term = |key: &str, operator, value: &str| {
        NodeSelectorTerm::of_labels(vec![Requirement { key: key.into(), operator, values: vec![value.into()] }])
    };
    let packing = PluginArgs {
        scoring_strategy: MostAllocated,
        scored_resources: scored(&[(CPU, 3), (MEMORY, 2)]),
        default_constraints: Some(vec![
            TopologySpreadConstraint::new(ZONE_LABEL, 1, true),
            TopologySpreadConstraint::new("rack", 2, false),
        ]),
        hard_pod_affinity_weight: 40,
        ..Default::default()
    };
    let shaped = PluginArgs {
        scoring_strategy: RequestedToCapacityRatio(vec![(10, 0), (60, 10), (90, 3)]),
        scored_resources: scored(&[(CPU, 1), (MEMORY, 2), (GPU, 5)]),
        added_affinity: NodeAffinity {
            required: Some(vec![term("rack", Operator::NotIn, "0")]),
            preferred: vec![Weighted { weight: 30, term: term("disk", Operator::In, "ssd") }],
        },
        ignore_preferred_terms_of_existing_pods: true,
        ..Default::default()
    };
    let wide = PluginArgs {
        scored_resources: scored(&[(CPU, 2), (EPHEMERAL_STORAGE, 1), (HUGE_PAGES, 3)]),
        balanced_resources: [CPU, MEMORY, GPU].map(Str::from).into(),
        ignored_resource_groups: vec!["example.com".into()],
        default_constraints: Some(Vec::new()),
        hard_pod_affinity_weight: 0,
        ..Default::default()
    };
    vec![
        Profile { name: DEFAULT_SCHEDULER, weights: DEFAULT_WEIGHTS, args: PluginArgs::default() },
        Profile { name: "packing", weights: [1, 1, 5, 1, 3, 2, 4], args: packing },
        Profile { name: "shaped", weights: DEFAULT_WEIGHTS, args: shaped },
        Profile { name: "wide", weights: [2, 7, MAX_PLUGIN_WEIGHT, 9, 1, MAX_PLUGIN_WEIGHT, 1], args: wide },
    ]
}

pub(crate) fn configuration(profiles: &[Profile]) -> SchedulerConfiguration {
    let configure = |profile: &Profile| {
        // The default weights are left unsaid, so that they are under test too.
        let changed = (0..SCORERS.len()).filter(|i| profile.weights[*i] != DEFAULT_WEIGHTS[*i]);
        let enabled = changed.map(|i| (SCORERS[i].name().into(), profile.weights[i])).collect();
        ProfileConfiguration {
            scheduler_name: profile.name.into(),
            plugins: vec![(ExtensionPoint::MultiPoint, PluginSet { enabled, disabled: Vec::new() })],
            args: profile.args.clone(),
        }
    };
    SchedulerConfiguration { profiles: profiles.iter().map(configure).collect(), ..Default::default() }
}
