//! Which objects and rights an installation has, and that the chart agrees.

use plimsoll_client::json::{items, text};
use plimsoll_model::Part;
use plimsoll_model::installed::METRICS_API_SERVICE;

use super::*;

fn objects_of(parts: impl IntoIterator<Item = Part>) -> Vec<Value> {
    let values = Values { single_deployment: true, ..Values::default() };
    Installation { parts: Parts::from_iter(parts), values, ..Installation::with_everything("own") }.objects()
}

/// Returns the resources that the replicas have some right to.
fn granted_resources(objects: &[Value]) -> Vec<&str> {
    // A role that is aggregated into users' roles has labels besides ours.
    let is_for_replicas = |role: &&Value| role["metadata"]["labels"].as_object().unwrap().len() == 1;
    let rules = objects.iter().filter(is_for_replicas).flat_map(|role| items(&role["rules"]));
    rules.flat_map(|rule| items(&rule["resources"])).map(text).collect()
}

#[test]
fn a_part_that_is_left_out_has_no_rights() {
    let sensitive = ["pods/binding", "nodes/metrics", "secrets", "*/scale", "horizontalpodautoscalers/status"];
    let sensitive_in = |objects: Vec<Value>| -> Vec<&str> {
        sensitive.into_iter().filter(|resource| granted_resources(&objects).contains(resource)).collect()
    };
    assert_eq!(sensitive_in(objects_of([Part::Scheduler])), ["pods/binding"]);
    assert_eq!(sensitive_in(objects_of([Part::Metrics])), ["nodes/metrics", "secrets"]);
    assert_eq!(sensitive_in(objects_of([Part::Autoscaler])), ["*/scale"]);
    assert_eq!(sensitive_in(objects_of([Part::Sizer])), ["secrets"]);
    assert!(sensitive_in(objects_of([Part::Rebalancer])).is_empty());
    assert_eq!(sensitive_in(Installation::with_everything("own").objects()), sensitive);
}

#[test]
fn a_rendering_has_the_api_service_only_if_the_metrics_part_is_named() {
    for (assignment, has_it) in [("replicas=2", false), ("kubeletInsecureTls=true", false), ("only=[metrics]", true)] {
        let mut given = Overrides::default();
        given.set(assignment).unwrap();
        let objects = Installation::unseen("own", &given).unwrap().objects();
        assert_eq!(objects.iter().any(|object| is_of_kind(object, Kind::ApiService)), has_it, "{assignment}");
    }
}

#[test]
fn nothing_may_evict_or_change_a_pod_unless_it_is_asked_for() {
    for (assignment, evicts, has_webhook) in [
        ("replicas=2", false, false),
        ("rebalance=true", true, false),
        ("manageVpa=true", true, true),
        ("only=[sizer]", true, true),
    ] {
        let mut given = Overrides::default();
        given.set(assignment).unwrap();
        let objects = Installation::unseen("own", &given).unwrap().objects();
        assert_eq!(granted_resources(&objects).contains(&"pods/eviction"), evicts, "{assignment}");
        let webhook = objects.iter().find(|object| is_of_kind(object, Kind::MutatingWebhookConfiguration));
        assert_eq!(
            webhook.map(|webhook| text(&webhook["webhooks"][0]["failurePolicy"])),
            has_webhook.then_some("Ignore")
        );
    }
}

/// An upgrade and an uninstall remove only what the installation with everything has.
#[test]
fn the_installation_with_everything_has_every_object_once() {
    let paths =
        |objects: Vec<Value>| -> Vec<String> { objects.iter().map(|object| path_of(object).to_string()).collect() };
    let mut all = paths(Installation::with_everything("own").objects());
    // Each bit says whether one part is chosen.
    for choice in 1..1 << Part::ALL.len() {
        let parts = Part::ALL.into_iter().filter(|part| choice & (1 << *part as u32) != 0);
        assert!(paths(objects_of(parts)).iter().all(|path| all.contains(path)));
    }
    assert!(all.last().unwrap().ends_with(METRICS_API_SERVICE));
    let n_objects = all.len();
    all.sort();
    all.dedup();
    assert_eq!(all.len(), n_objects);
}

/// Returns a Helm template that gives these rules, one on each line.
fn helm_template(name: &str, rules: &[rbac::Rule]) -> String {
    let lines: String = rules.iter().map(|rule| format!("- {}\n", serde_json::to_string(rule).unwrap())).collect();
    format!("\n{{{{- define \"plimsoll.rules.{name}\" -}}}}\n{lines}{{{{- end }}}}\n")
}

#[test]
fn the_chart_has_the_rules_of_an_installation() {
    let mut generated = String::from("{{/* Generated from plimsoll-install by `UPDATE_CHART=1 cargo test`. */}}\n");
    for grant in rbac::of_parts(Parts::ALL, false).into_iter().chain(rbac::of_certificates(
        "own",
        NAME,
        Parts::from_iter([Part::Metrics]),
    )) {
        let suffix = grant.namespace.map(|namespace| format!(".{namespace}")).unwrap_or_default();
        generated += &helm_template(&format!("{}{suffix}", grant.name), &grant.rules);
    }
    generated += &helm_template("manageHpa", &[rbac::hpa_status()]);
    for role in rbac::aggregated_roles(true) {
        generated += &helm_template(role.name, &role.rules);
    }

    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../charts/plimsoll/templates/_rules.tpl");
    if std::env::var_os("UPDATE_CHART").is_some() {
        std::fs::write(path, &generated).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == generated, "run UPDATE_CHART=1 cargo test");
}
