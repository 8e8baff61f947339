//! Plugins that a program has registered.

use std::sync::Arc;

use plimsoll_manifest::{Input, Options};
use plimsoll_model::{Node, Pod};
use plimsoll_plan::Settings;
use plimsoll_scheduler::{FilterFn, ProfileError, Profiles, Registry, ScoreFn};

use crate::common::*;

/// Rejects the nodes whose names are in its arguments, for pods with no label.
fn avoid(args: Option<&str>) -> Result<FilterFn, String> {
    let args = args.ok_or("name a node")?.to_owned();
    Ok(Arc::new(move |pod: &Pod, node: &Node| {
        let is_avoided = pod.meta.labels.is_empty() && args.contains(&format!("{:?}", node.meta.name));
        if is_avoided { Err("node(s) were\navoided".into()) } else { Ok(()) }
    }))
}

fn prefer_b(_: Option<&str>) -> Result<ScoreFn, String> {
    Ok(Arc::new(|_: &Pod, node: &Node| if node.meta.name == "b" { 255 } else { 0 }))
}

fn profiles(profile: &str) -> Result<Profiles, ProfileError> {
    let mut registry = Registry::new();
    registry.add("Avoid", Some(avoid), None).unwrap();
    registry.add("PreferB", None, Some(prefer_b)).unwrap();
    let text = format!(
        "{{apiVersion: kubescheduler.config.k8s.io/v1, kind: KubeSchedulerConfiguration, profiles: [{{{profile}}}]}}"
    );
    let input =
        Input::parse("test", &text, &Options { known_plugins: registry.names().collect(), ..Options::default() });
    Profiles::with_registry(&input.config.unwrap().0, &registry)
}

fn avoiding(nodes: &str) -> String {
    format!(
        "plugins: {{multiPoint: {{enabled: [{{name: Avoid}}]}}}}, pluginConfig: [{{name: Avoid, args: {{nodes: [{nodes}]}}}}]"
    )
}

fn places_with(profile: &str, objects: &[String]) -> Vec<String> {
    let node = |name, cpu| {
        object("v1", "Node", name, &format!("status: {{allocatable: {{cpu: {cpu}, memory: 16Gi, pods: 9}}}}"))
    };
    let input = input("", &[&[node("a", 8), node("b", 2)], objects].concat());
    let settings = Settings { profiles: profiles(profile).unwrap(), ..Settings::default() };
    places(&plimsoll_plan::settle(&input, &settings, &mut |_, _| {}).unwrap().plan())
}

#[test]
fn a_plugin_counts_only_where_it_is_enabled() {
    let pods = [pod("p", &cpu("1"))];
    assert_eq!(places_with("", &pods), ["a"]);
    assert_eq!(places_with(&avoiding("a"), &pods), ["b"]);
    assert_eq!(places_with("plugins: {score: {enabled: [{name: PreferB}]}}", &pods), ["b"]);
}

#[test]
fn one_pods_rejection_is_not_taken_for_anothers() {
    let pods = ["p", "q", "r", "s, labels: {free: x}"].map(|name| pod(name, &cpu("1")));
    let places = places_with(&avoiding("a, b"), &pods);
    assert!(places[2].starts_with("0/2 nodes are available: 2 node(s) were avoided."), "{places:?}");
    assert_eq!(places[3], "a");
}

#[test]
fn nothing_is_preempted_on_a_node_that_a_plugin_rejects() {
    let low = object("v1", "Pod", "low", &format!("spec: {{nodeName: a, {}}}, status: {{phase: Running}}", cpu("8")));
    let objects = [low, priority("high", 9), pod("p", &format!("priorityClassName: high, {}", cpu("4")))];
    assert_eq!(places_with(&avoiding("b"), &objects)[0], "a");
    assert!(places_with(&avoiding("a"), &objects)[0].contains("1 node(s) were avoided"));
}

#[test]
fn mistakes_in_a_profile_or_a_name_are_reported() {
    let problem = |profile| profiles(profile).unwrap_err().to_string();
    assert!(problem("plugins: {filter: {enabled: [{name: Avoid}]}}").ends_with("pluginConfig: name a node"));
    assert!(problem("plugins: {filter: {enabled: [{name: PreferB}]}}").contains("PreferB is not a filter plugin"));
    let warnings = profiles("pluginConfig: [{name: Avoid, args: {}}]").unwrap().warnings();
    assert!(warnings[0].problem.contains("Avoid is not enabled"), "{warnings:?}");

    let mut registry = Registry::new();
    let added = ["Mine", "Mine", "NodeAffinity", "", "a b"].map(|name| registry.add(name, Some(avoid), None).is_ok());
    assert_eq!(added, [true, false, false, false, false]);
    assert_eq!(registry.add("Mine", None, Some(prefer_b)), Ok(()));
}
