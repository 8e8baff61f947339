//! How a KubeSchedulerConfiguration is read, and what is said about its mistakes.

use plimsoll_manifest::Severity::{Error, Note, Warning};
use plimsoll_manifest::{Input, Options};
use plimsoll_model::{EnabledPlugin, ExtensionPoint, ResourceWeight, ScoringStrategy};

use crate::common::*;

const HEAD: &str = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n";

fn options() -> Options {
    Options { known_plugins: vec!["NodeResourcesFit", "ImageLocality"], ..Options::default() }
}

fn config(text: &str) -> Input {
    Input::parse("config.yaml", text, &options())
}

/// Reads a configuration whose one profile has these fields, and starts on line 4.
fn with_profile(fields: &str) -> Input {
    config(&format!("{HEAD}profiles:\n- {fields}\n"))
}

#[test]
fn plugins_and_their_arguments_are_read() {
    let input = clean(with_profile(
        "schedulerName: packer
  plugins: {score: {disabled: [{name: '*'}], enabled: [{name: NodeResourcesFit, weight: 5}]}}
  pluginConfig:
  - {name: NodeResourcesFit, args: {scoringStrategy: {type: MostAllocated, resources: [{name: cpu, weight: 3}]}}}",
    ));
    let profile = &input.config.unwrap().0.profiles[0];
    let (point, set) = &profile.plugins[0];
    assert_eq!(profile.scheduler_name, "packer");
    assert_eq!(*point, ExtensionPoint::Score);
    assert_eq!(set.disabled, ["*"]);
    assert_eq!(set.enabled, [EnabledPlugin { name: "NodeResourcesFit".into(), weight: 5 }]);
    let fit = &profile.args.node_resources_fit;
    assert_eq!(fit.scoring_strategy, ScoringStrategy::MostAllocated);
    assert_eq!(fit.scored_resources, [ResourceWeight { name: "cpu".into(), weight: 3 }]);
}

#[test]
fn mistakes_are_errors() {
    let cases = [
        ("plugins: {score: {enabled: [{name: ImageLocalty}]}}", "did you mean `ImageLocality`?"),
        ("plugins: {filter: {enabled: [{name: Coscheduling}]}}", "unknown plugin Coscheduling"),
        ("plugins: {scores: {}}", "did you mean `score`?"),
        (
            "pluginConfig: [{name: NodeResourcesFit, args: {scoringStrategy: {type: RequestedToCapacityRatio}}}]",
            "shape",
        ),
    ];
    for (fields, words) in cases {
        says(&with_profile(fields), Error, 4, &[words]);
    }
    says(&with_profile("{}\n- {}"), Error, 5, &["a second profile"]);
    says(&config(&HEAD.replace("Configuration", "Config")), Error, 2, &["write `kind: KubeSchedulerConfiguration`"]);
}

#[test]
fn old_versions_name_the_current_one() {
    let input = config(&HEAD.replace("/v1", "/v1beta3"));
    says(&input, Warning, 1, &["removed", "k8s.io/v1`"]);
    assert!(input.config.is_some());
    says(&config(&HEAD.replace("/v1", "/v1alpha1")), Error, 1, &["not supported", "k8s.io/v1`"]);
}

#[test]
fn what_is_not_simulated_is_said() {
    let input = config(&format!("{HEAD}percentageOfNodesToScore: 50"));
    says(&input, Note, 3, &["scores every node"]);
}

#[test]
fn one_in_a_config_map_is_used_only_when_asked_for() {
    let map = format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: a}}\ndata: {{config: {HEAD:?}}}\n");
    let mut input = config(&map);
    says(&input, Note, 1, &["not in use", "--config"]);
    assert!(input.config.is_none());

    let folder = folder(&[("map.yaml", map.as_bytes()), ("pod.yaml", pod("a").as_bytes())]);
    input.read_config(&folder.path().join("map.yaml"), &options());
    assert!(input.config.is_some() && !input.has_errors());
    input.read_config(&folder.path().join("pod.yaml"), &options());
    says(&input, Error, 0, &["holds no KubeSchedulerConfiguration"]);
}

#[test]
fn a_max_sample_age_of_nothing_is_refused() {
    let text = format!("{HEAD}profiles:\n- pluginConfig: [{{name: LoadAware, args: {{maxSampleAge: 0s}}}}]\n");
    let input = Input::parse("config.yaml", &text, &Options { known_plugins: vec!["LoadAware"], ..Options::default() });
    says(&input, Error, 4, &["no sample is this fresh"]);
}
