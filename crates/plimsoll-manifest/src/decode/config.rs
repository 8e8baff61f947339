//! KubeSchedulerConfiguration.

use plimsoll_model::{
    DEFAULT_SCHEDULER, Extender, ExtensionPoint, MAX_PLUGIN_WEIGHT, PluginArgs, PluginSet, ProfileConfiguration,
    SchedulerConfiguration, ScoringStrategy, Str,
};

use super::{Fields, Item, affinity, closest, load_policy, running};
use crate::Diagnostic;
use crate::syntax::Value;

const CURRENT: &str = "write `apiVersion: kubescheduler.config.k8s.io/v1`";
#[rustfmt::skip]
const TOP: Fields = Fields::new(&[
    "apiVersion", "kind", "profiles", "extenders", "parallelism", "leaderElection", "clientConnection", "enableProfiling",
    "enableContentionProfiling", "percentageOfNodesToScore", "podInitialBackoffSeconds", "podMaxBackoffSeconds",
    "delayCacheUntilActive", "healthzBindAddress", "metricsBindAddress",
]);
const PROFILE: Fields = Fields::new(&["schedulerName", "percentageOfNodesToScore", "plugins", "pluginConfig"]);

/// A configuration that is the value of a ConfigMap's key, as a second scheduler's usually is.
pub(super) fn embedded(config_map: Value<'_>) -> Option<Item> {
    let is_config =
        |text: &str| text.contains("KubeSchedulerConfiguration") && text.contains("kubescheduler.config.k8s.io/");
    let (key, value) = config_map.peek("data").pairs().find(|(_, value)| is_config(value.text()))?;
    Some(Item::EmbeddedConfig { key: key.text().into(), text: value.text().into() })
}

pub(super) fn configuration(object: Value<'_>, api_version: &str, known: &[&'static str]) -> SchedulerConfiguration {
    match api_version.rsplit('/').next().unwrap_or_default() {
        "v1" => {}
        old @ ("v1beta2" | "v1beta3") => {
            object.get("apiVersion").warn(
                format!("{old} has been removed from kube-scheduler; it is read as v1, with v1's defaults"),
                CURRENT,
            );
        }
        other => object
            .get("apiVersion")
            .fail(format!("{other} is not supported, as its plugins differ from today's"), CURRENT),
    }
    let mut profiles = Vec::<ProfileConfiguration>::new();
    for value in object.only(&TOP).get("profiles").list_of_at_most(100) {
        let profile = profile(value, known);
        if profiles.iter().any(|other| other.scheduler_name == profile.scheduler_name) {
            value.fail(
                format!("a second profile is named {}", profile.scheduler_name),
                "give each profile its own schedulerName",
            );
        }
        profiles.push(profile);
    }
    for value in [object].into_iter().chain(object.get("profiles").items()).map(|it| it.get("percentageOfNodesToScore"))
    {
        if value.int(0..=100).is_some_and(|percent| (1..100).contains(&percent)) {
            value.report(Diagnostic::note("has no effect: Plimsoll scores every node"));
        }
    }
    let extender = |value: Value<'_>| {
        value.warn(
            "extenders are not supported, so the pods that this one would see are not placed",
            "to plan as if it were not there, remove it",
        );
        let managed = value.get("managedResources").list().map(|it| it.get("name").name());
        Extender { url_prefix: value.get("urlPrefix").str().into(), managed_resources: managed.collect() }
    };
    SchedulerConfiguration {
        profiles,
        extenders: object.get("extenders").list().map(extender).collect(),
        percentage_of_nodes_to_score: object.peek("percentageOfNodesToScore").text().parse().unwrap_or(0),
        patience: running::patience(object),
        client_connection: running::client_connection(object.get("clientConnection")),
        leader_election: running::leader_election(object.get("leaderElection")),
    }
}

fn plugin_name(value: Value<'_>, known: &[&'static str]) -> Str {
    let name = value.name();
    if !known.contains(&name.as_str()) && !value.is_null() {
        let help = closest(&name, known.iter().copied()).map(|meant| format!("did you mean `{meant}`?"));
        let help = help.unwrap_or_else(|| {
            "Plimsoll has the plugins of kube-scheduler 1.34; remove this one to plan without it".into()
        });
        value.fail(format!("unknown plugin {name}"), help);
    }
    name
}

fn profile(value: Value<'_>, known: &[&'static str]) -> ProfileConfiguration {
    let plugin_set = |(point, set): (Value<'_>, Value<'_>)| {
        let enabled = set.only(&Fields::new(&["enabled", "disabled"])).get("enabled").list().map(|it| {
            let weight = it.only(&Fields::new(&["name", "weight"])).get("weight").int(0..=MAX_PLUGIN_WEIGHT);
            (plugin_name(it.require("name"), known), weight.unwrap_or(0))
        });
        let disabled = set.get("disabled").list().map(|it| it.require("name")).map(|name| {
            if name.text() != "*" && !known.contains(&name.text()) {
                name.warn(format!("there is no plugin {} to disable", name.text()), "remove it, or check its spelling");
            }
            name.name()
        });
        let set = PluginSet { enabled: enabled.collect(), disabled: disabled.collect() };
        Some((point.choice(&ExtensionPoint::NAMES)?, set))
    };
    let plugins = value.only(&PROFILE).get("plugins").map().filter_map(plugin_set).collect();
    let mut args = PluginArgs::default();
    for entry in value.get("pluginConfig").list() {
        let name = plugin_name(entry.only(&Fields::new(&["name", "args"])).require("name"), known);
        read_args(&name, entry.get("args"), &mut args);
    }
    ProfileConfiguration {
        scheduler_name: value.get("schedulerName").optional_name().unwrap_or(DEFAULT_SCHEDULER.into()),
        plugins,
        args,
    }
}

fn read_args(plugin: &str, value: Value<'_>, args: &mut PluginArgs) {
    match plugin {
        "NodeResourcesFit" => {
            value.only(&Fields::new(&[
                "apiVersion",
                "kind",
                "scoringStrategy",
                "ignoredResources",
                "ignoredResourceGroups",
            ]));
            args.ignored_resources = value.get("ignoredResources").names();
            args.ignored_resource_groups = value.get("ignoredResourceGroups").names();
            if let Some(strategy) = value.get("scoringStrategy").present() {
                args.scoring_strategy = scoring_strategy(strategy);
                args.scored_resources = resources(strategy).unwrap_or(std::mem::take(&mut args.scored_resources));
            }
        }
        "NodeResourcesBalancedAllocation" => {
            if let Some(resources) = resources(value.only(&Fields::new(&["apiVersion", "kind", "resources"]))) {
                args.balanced_resources = resources.into_iter().map(|(name, _)| name).collect();
            }
        }
        "NodeAffinity" => {
            args.added_affinity = affinity::node_affinity(
                value.only(&Fields::new(&["apiVersion", "kind", "addedAffinity"])).get("addedAffinity"),
            );
        }
        "PodTopologySpread" => {
            let list = value
                .only(&Fields::new(&["apiVersion", "kind", "defaultingType", "defaultConstraints"]))
                .get("defaultConstraints");
            let constraints = affinity::spread_constraints(list);
            let is_list = value.get("defaultingType").choice(&[("List", true), ("System", false)]) == Some(true);
            if !is_list && !constraints.is_empty() {
                list.fail("default constraints need `defaultingType: List`", "add it");
            }
            args.default_constraints = is_list.then_some(constraints);
        }
        "InterPodAffinity" => {
            value.only(&Fields::new(&[
                "apiVersion",
                "kind",
                "hardPodAffinityWeight",
                "ignorePreferredTermsOfExistingPods",
            ]));
            args.hard_pod_affinity_weight = value.get("hardPodAffinityWeight").int(0..=100).unwrap_or(1);
            args.ignore_preferred_terms_of_existing_pods = value.get("ignorePreferredTermsOfExistingPods").flag();
        }
        "LoadAware" => {
            args.load =
                load_policy::settings(value.only(&Fields::new(&["apiVersion", "kind", "maxSampleAge", "hardLimit"])));
        }
        "Dynamic" => {
            let path = value.only(&Fields::new(&["apiVersion", "kind", "policyConfigPath"])).get("policyConfigPath");
            args.policy_config_path = path.optional_name();
        }
        "VolumeBinding" if !value.get("shape").is_null() => {
            value.get("shape").warn("scoring by storage capacity is not supported, so this has no effect", "remove it");
        }
        _ if value.is_null() => {}
        _ => args.others.push((plugin.into(), value.to_json().to_string())),
    }
}

/// `None` where the list is empty, and so means the default.
fn resources(parent: Value<'_>) -> Option<Vec<(Str, i64)>> {
    let resource = |it: Value<'_>| (it.require("name").name(), it.get("weight").int(0..=100).unwrap_or(1).max(1));
    Some(parent.get("resources").list_of_at_most(100).map(resource).collect::<Vec<_>>()).filter(|list| !list.is_empty())
}

fn scoring_strategy(value: Value<'_>) -> ScoringStrategy {
    value.only(&Fields::new(&["type", "resources", "requestedToCapacityRatio"]));
    let names = ["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"].map(|name| (name, name));
    match value.require("type").choice(&names) {
        Some("MostAllocated") => ScoringStrategy::MostAllocated,
        Some("RequestedToCapacityRatio") => {
            let shape = value.get("requestedToCapacityRatio").get("shape");
            let point = |it: Value<'_>| {
                (it.get("utilization").int(0..=100).unwrap_or(0), it.get("score").int(0..=10).unwrap_or(0))
            };
            let points: Vec<_> = shape.list().map(point).collect();
            if points.is_empty() || !points.is_sorted_by(|a, b| a.0 < b.0) {
                shape.fail(
                    "requestedToCapacityRatio needs a shape whose utilization rises",
                    "list its points from the lowest utilization up",
                );
            }
            ScoringStrategy::RequestedToCapacityRatio(points)
        }
        _ => ScoringStrategy::LeastAllocated,
    }
}
