//! Crane's policy, wherever it is kept.

use plimsoll_manifest::{Input, Options, Severity};
use plimsoll_model::DynamicPolicy;

use crate::common::{folder, parse};

const SHIPPED: &str = include_str!("../../../examples/crane/policy.yaml");
const CONFIG: &str = include_str!("../../../examples/crane/scheduler-config.yaml");

fn config_map(key: &str, text: &str) -> String {
    let text = text.replace('\n', "\n    ");
    format!("---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: c}}\ndata:\n  {key}: |\n    {text}\n")
}

fn read(config: &str, policy: &str) -> Input {
    let folder = folder(&[("config.yaml", config.as_bytes()), ("policy.yaml", policy.as_bytes())]);
    let mut input = Input::default();
    let options = Options { known_plugins: vec!["Dynamic"], ..Options::default() };
    input.read_config(&folder.path().join("config.yaml"), &options);
    input.read_policies(&options);
    input
}

#[track_caller]
fn assert_says(input: &Input, severity: Severity, words: &str) {
    let says = input.diagnostics.iter().any(|said| said.severity == severity && said.message.contains(words));
    assert!(says && input.has_errors() == (severity == Severity::Error), "{words}: {:#?}", input.diagnostics);
}

#[test]
fn the_example_is_the_shipped_policy_in_either_spelling_and_in_a_config_map() {
    for text in [SHIPPED.into(), SHIPPED.replace("Pecent", "Percent"), config_map("policy.yaml", SHIPPED)] {
        let input = parse(&text);
        assert_eq!((input.policy.as_ref(), &input.diagnostics[..]), (Some(DynamicPolicy::shipped()), &[][..]));
    }
}

#[test]
fn each_fault_of_a_policy_is_pointed_out() {
    for (right, wrong, severity, words) in [
        ("0.65", "65", Severity::Warning, "a fraction"),
        ("0.65", "'0.65'", Severity::Error, "expected a number"),
        ("0.65", "0.65, maxLimitPercent: 0.5", Severity::Error, "both spellings"),
        ("0.2", "-1", Severity::Error, "out of range"),
        ("count: 5", "count: 0", Severity::Error, "outside the limits"),
        (", count: 5", "", Severity::Error, "`count` is missing"),
        ("3h", "1d", Severity::Error, "not a duration"),
        ("3m", "0s", Severity::Warning, "not synced"),
        ("hotValue", "hotValues", Severity::Warning, "unknown field"),
        ("v1alpha1", "v1", Severity::Error, "no such version"),
    ] {
        assert_says(&parse(&SHIPPED.replacen(right, wrong, 1)), severity, words);
    }
}

#[test]
fn the_named_file_is_read_and_must_be_a_policy() {
    let input = read(CONFIG, &SHIPPED.replace("0.65", "0.5"));
    let (config, _) = input.config.unwrap();
    assert_eq!(config.profiles[0].args.dynamic.policy.as_ref().unwrap().predicate[0].1, 0.5);
    assert_says(&read(CONFIG, CONFIG), Severity::Error, "holds no DynamicSchedulerPolicy");
    assert_says(&read(&CONFIG.replace("policy.yaml", "/gone.yaml"), ""), Severity::Error, "no file /gone.yaml");
}

#[test]
fn the_charts_two_config_maps_need_no_file() {
    let config = config_map("config.yaml", &CONFIG.replace("/v1", "/v1beta2").replace("policy.yaml", "/gone.yaml"));
    let chart = |policy: &str| read(&(config_map("policy.yaml", policy) + &config), "");
    assert_says(&chart(SHIPPED), Severity::Note, "the input's DynamicSchedulerPolicy is used");
    assert_eq!(chart(SHIPPED).policy.as_ref(), Some(DynamicPolicy::shipped()));
    assert_says(&chart(&SHIPPED.replace("3h", "soon")), Severity::Error, "not a duration");
}
