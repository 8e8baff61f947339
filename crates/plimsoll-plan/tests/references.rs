//! Names and selectors that lead nowhere.

use plimsoll_cluster::{Remark, RuleKind};
use plimsoll_plan::Settings;

use crate::common::*;

fn web() -> String {
    workload("Deployment", "web", "", &cpu("1"))
}

fn autoscaler(kind: &str, name: &str, more: &str) -> String {
    let target = format!("scaleTargetRef: {{apiVersion: apps/v1, kind: {kind}, name: {name}}}");
    object("autoscaling/v2", "HorizontalPodAutoscaler", "h", &format!("spec: {{maxReplicas: 3, {target}, {more}}}"))
}

fn remarks(objects: &[String]) -> Vec<Remark> {
    plan("2:label=rack=a", objects).remarks
}

#[test]
fn an_autoscaler_needs_a_target_with_a_scale_and_the_container_that_it_measures() {
    let measuring = |container| {
        let source = format!("name: cpu, container: {container}, target: {{type: Utilization, averageUtilization: 5}}");
        autoscaler(
            "Deployment",
            "web",
            &format!("metrics: [{{type: ContainerResource, containerResource: {{{source}}}}}]"),
        )
    };
    assert_eq!(remarks(&[web(), measuring("main")]), []);
    assert!(matches!(remarks(&[web(), measuring("mian")])[..], [Remark::MissingContainer { .. }]));
    let agent = workload("DaemonSet", "agent", "", &cpu("1"));
    assert!(matches!(remarks(&[agent, autoscaler("DaemonSet", "agent", "")])[..], [Remark::UnscalableTarget { .. }]));
}

#[test]
fn what_an_update_misspells_is_found_too() {
    let before = [web(), autoscaler("Deployment", "web", ""), budget("b", "web", "minAvailable: 1")];
    let changed = workload("Deployment", "web", "", &cpu("2"));
    let after = [changed, autoscaler("Deployment", "wbe", ""), budget("b", "wbe", "minAvailable: 1")];
    let input = layers("2", &[&before, &after]);
    let plan = plimsoll_plan::settle(&input, &Settings::default(), &mut |_, _| {}).unwrap().plan();
    assert!(matches!(plan.remarks[..], [Remark::MissingTarget { .. }, Remark::IdleBudgets(_)]), "{:?}", plan.remarks);
}

#[test]
fn a_service_may_select_by_the_labels_that_a_controller_adds() {
    let service = |name, selector| object("v1", "Service", name, &format!("spec: {{selector: {{{selector}}}}}"));
    let objects = [
        workload("StatefulSet", "db", "", &cpu("1")),
        service("first", "app: db, statefulset.kubernetes.io/pod-name: db-0"),
        service("external", ""),
        service("slip", "app: bd"),
    ];
    assert_eq!(remarks(&objects), [Remark::IdleServices(vec!["slip".into()])]);
}

#[test]
fn a_rule_that_keeps_nothing_apart_is_pointed_out() {
    let with = |rule: String| remarks(&[workload("Deployment", "web", "", &format!("{rule}, {}", cpu("1")))]);
    assert_eq!(with(spread_by_host("web")), []);
    assert!(matches!(with(spread_by_host("wbe"))[..], [Remark::IdleRule { rule: RuleKind::Spread, .. }]));
    let apart = |app, more| required("podAntiAffinity", app, more);
    assert!(matches!(with(apart("wbe", ""))[..], [Remark::IdleRule { rule: RuleKind::AntiAffinity, .. }]));
    assert_eq!(with(apart("other", "namespaces: [elsewhere]")), []);
    let by_key = |key| with(apart("web", "").replace("kubernetes.io/hostname", key));
    assert_eq!(by_key("rack"), []);
    assert!(matches!(by_key("rakc")[..], [Remark::MissingTopologyKey { .. }]));
}
