//! Decodes a KubeSchedulerConfiguration, and checks the arguments of the built-in plugins where they are written.
//!
//! Upstream: `pkg/scheduler/apis/config/validation/validation.go`, and `validation_pluginargs.go` beside it.

use plimsoll_model::{
    BalancedAllocationArgs, DEFAULT_SCHEDULER, EnabledPlugin, ExtensionPoint, InterPodAffinityArgs, MAX_PLUGIN_WEIGHT,
    NodeAffinityArgs, NodeResourcesFitArgs, PluginArgs, PluginSet, PodTopologySpreadArgs, ProfileConfiguration,
    ResourceWeight, SchedulerConfiguration, ScoringStrategy, Str, UtilizationShapePoint,
};

use super::extender::extender;
use super::{Item, affinity, closest, load_policy, running};
use crate::Diagnostic;
use crate::syntax::Value;

/// These counted in-tree volumes until 1.31. NodeVolumeLimits counts them for their CSI drivers.
const IN_TREE_LIMITS: [&str; 4] = ["AzureDiskLimits", "CinderLimits", "EBSLimits", "GCEPDLimits"];
const WRITE_CURRENT_VERSION: &str = "write `apiVersion: kubescheduler.config.k8s.io/v1`";

/// Finds a configuration that is the value of a ConfigMap's key, as a second scheduler's usually is.
pub(super) fn embedded(config_map: Value<'_>) -> Option<Item> {
    let is_config =
        |text: &str| text.contains("KubeSchedulerConfiguration") && text.contains("kubescheduler.config.k8s.io/");
    let (key, value) = config_map.peek("data").pairs().find(|(_, value)| is_config(value.text()))?;
    Some(Item::EmbeddedConfig { key: key.text().into(), text: value.text().into() })
}

/// Decodes a whole configuration, which may enable the plugins that are `known`.
pub(super) fn configuration(object: Value<'_>, api_version: &str, known: &[&'static str]) -> SchedulerConfiguration {
    check_version(object, api_version);
    let mut profiles = Vec::<ProfileConfiguration>::new();
    for value in object.get("profiles").list_of_at_most(100) {
        let profile = profile(value, known);
        if profiles.iter().any(|other| other.scheduler_name == profile.scheduler_name) {
            let problem = format!("a second profile is named {}", profile.scheduler_name);
            value.fail(problem, "give each profile its own schedulerName");
        }
        profiles.push(profile);
    }
    note_sampling(object);
    for profile in object.get("profiles").items() {
        note_sampling(profile);
    }
    SchedulerConfiguration {
        profiles,
        extenders: object.get("extenders").list().map(extender).collect(),
        percentage_of_nodes_to_score: object.peek("percentageOfNodesToScore").text().parse().unwrap_or(0),
        timeouts: running::timeouts(object),
        client_connection: running::client_connection(object.get("clientConnection")),
        leader_election: running::leader_election(object.get("leaderElection")),
    }
}

fn check_version(object: Value<'_>, api_version: &str) {
    match api_version.rsplit('/').next().unwrap_or_default() {
        "v1" => {}
        old @ ("v1beta2" | "v1beta3") => {
            let problem = format!("{old} has been removed from kube-scheduler; it is read as v1, with v1's defaults");
            object.get("apiVersion").warn(problem, WRITE_CURRENT_VERSION);
        }
        other => {
            let problem = format!("{other} is not supported, as its plugins differ from today's");
            object.get("apiVersion").fail(problem, WRITE_CURRENT_VERSION);
        }
    }
}

/// Says that `percentageOfNodesToScore` has no effect, where a configuration or a profile asks for a sample.
fn note_sampling(parent: Value<'_>) {
    let value = parent.get("percentageOfNodesToScore");
    if value.int(0..=100).is_some_and(|percent| (1..100).contains(&percent)) {
        value.report(Diagnostic::note("has no effect: Plimsoll scores every node"));
    }
}

fn profile(value: Value<'_>, known: &[&'static str]) -> ProfileConfiguration {
    let mut plugins = Vec::new();
    for (point, set) in value.get("plugins").map() {
        let set = plugin_set(set, known);
        if let Some(point) = point.choice(&ExtensionPoint::NAMES) {
            plugins.push((point, set));
        }
    }
    let mut args = PluginArgs::default();
    for entry in value.get("pluginConfig").list() {
        let name = plugin_name(entry.require("name"), known);
        read_args(&name, entry.get("args"), &mut args);
    }
    let scheduler_name = value.get("schedulerName").optional_name().unwrap_or(DEFAULT_SCHEDULER.into());
    ProfileConfiguration { scheduler_name, plugins, args }
}

fn plugin_set(value: Value<'_>, known: &[&'static str]) -> PluginSet {
    let mut set = PluginSet::default();
    for entry in value.get("enabled").list() {
        if IN_TREE_LIMITS.contains(&entry.peek("name").text()) {
            entry.warn("this plugin has no effect on nodes that use CSI drivers, and is left out", "remove it");
            continue;
        }
        let weight = entry.get("weight").int(0..=MAX_PLUGIN_WEIGHT).unwrap_or(0);
        set.enabled.push(EnabledPlugin { name: plugin_name(entry.require("name"), known), weight });
    }
    for entry in value.get("disabled").list() {
        let name = entry.require("name");
        if name.text() != "*" && !IN_TREE_LIMITS.contains(&name.text()) && !known.contains(&name.text()) {
            name.warn(format!("there is no plugin {} to disable", name.text()), "remove it, or check its spelling");
        }
        set.disabled.push(name.name());
    }
    set
}

/// Reads the name of a plugin that must exist.
fn plugin_name(value: Value<'_>, known: &[&'static str]) -> Str {
    let name = value.name();
    if !known.contains(&name.as_str()) && !value.is_null() {
        let help = match closest(&name, known.iter().copied()) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => "Plimsoll has the plugins of kube-scheduler; remove this one to plan without it".into(),
        };
        value.fail(format!("unknown plugin {name}"), help);
    }
    name
}

/// Reads one plugin's entry of `pluginConfig` into the profile's arguments.
fn read_args(plugin: &str, value: Value<'_>, args: &mut PluginArgs) {
    match plugin {
        "NodeResourcesFit" => read_node_resources_fit(value, &mut args.node_resources_fit),
        "NodeResourcesBalancedAllocation" => read_balanced_allocation(value, &mut args.balanced_allocation),
        "NodeAffinity" => args.node_affinity = node_affinity(value),
        "PodTopologySpread" => args.pod_topology_spread = pod_topology_spread(value),
        "InterPodAffinity" => args.inter_pod_affinity = inter_pod_affinity(value),
        "LoadAware" => {
            args.load_aware = load_policy::settings(value);
        }
        "Dynamic" => {
            args.dynamic.policy_config_path = value.get("policyConfigPath").optional_name();
        }
        "VolumeBinding" if !value.get("shape").is_null() => args.volume_binding_shape = shape(value.get("shape")),
        _ if value.is_null() => {}
        _ => args.others.push((plugin.into(), value.to_json().to_string())),
    }
}

fn read_node_resources_fit(value: Value<'_>, args: &mut NodeResourcesFitArgs) {
    args.ignored_resources = value.get("ignoredResources").names();
    args.ignored_resource_groups = value.get("ignoredResourceGroups").names();
    let Some(strategy) = value.get("scoringStrategy").present() else { return };
    args.scoring_strategy = scoring_strategy(strategy);
    let resources = resource_weights(strategy);
    if !resources.is_empty() {
        args.scored_resources = resources;
    }
}

fn read_balanced_allocation(value: Value<'_>, args: &mut BalancedAllocationArgs) {
    let resources = resource_weights(value);
    if !resources.is_empty() {
        args.resources = resources.into_iter().map(|resource| resource.name).collect();
    }
}

fn node_affinity(value: Value<'_>) -> NodeAffinityArgs {
    NodeAffinityArgs { added_affinity: affinity::node_affinity(value.get("addedAffinity")) }
}

fn pod_topology_spread(value: Value<'_>) -> PodTopologySpreadArgs {
    let list = value.get("defaultConstraints");
    let constraints = affinity::spread_constraints(list);
    let is_list = value.get("defaultingType").choice(&[("List", true), ("System", false)]) == Some(true);
    if !is_list && !constraints.is_empty() {
        list.fail("default constraints need `defaultingType: List`", "add it");
    }
    PodTopologySpreadArgs { default_constraints: is_list.then_some(constraints) }
}

fn inter_pod_affinity(value: Value<'_>) -> InterPodAffinityArgs {
    InterPodAffinityArgs {
        hard_pod_affinity_weight: value.get("hardPodAffinityWeight").int(0..=100).unwrap_or(1),
        ignore_preferred_terms_of_existing_pods: value.get("ignorePreferredTermsOfExistingPods").flag(),
    }
}

/// Reads the parent's `resources`. An empty list stands for the plugin's default.
fn resource_weights(parent: Value<'_>) -> Vec<ResourceWeight> {
    let resource = |entry: Value<'_>| ResourceWeight {
        name: entry.require("name").name(),
        weight: entry.get("weight").int(0..=100).unwrap_or(1).max(1),
    };
    parent.get("resources").list_of_at_most(100).map(resource).collect()
}

fn scoring_strategy(value: Value<'_>) -> ScoringStrategy {
    let names = ["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"].map(|name| (name, name));
    match value.require("type").choice(&names) {
        Some("MostAllocated") => ScoringStrategy::MostAllocated,
        Some("RequestedToCapacityRatio") => {
            ScoringStrategy::RequestedToCapacityRatio(shape(value.get("requestedToCapacityRatio").get("shape")))
        }
        _ => ScoringStrategy::LeastAllocated,
    }
}

fn shape(value: Value<'_>) -> Vec<UtilizationShapePoint> {
    let point = |entry: Value<'_>| UtilizationShapePoint {
        utilization: entry.get("utilization").int(0..=100).unwrap_or(0),
        score: entry.get("score").int(0..=10).unwrap_or(0),
    };
    let points: Vec<_> = value.list().map(point).collect();
    if points.is_empty() || !points.is_sorted_by(|earlier, later| earlier.utilization < later.utilization) {
        value.fail("the shape needs points whose utilization rises", "list its points from the lowest utilization up");
    }
    points
}
