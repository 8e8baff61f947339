//! The fixes for refusals and for rules that are too wide, and the objects that no fix may touch.

use plimsoll_cluster::Rejection;
use plimsoll_model::Check;
use plimsoll_plan::{Outcome, Problem};

use crate::common::dump::*;
use crate::common::*;

const OPERATED: &str = "ownerReferences: [{apiVersion: example.com/v1, kind: Database, name: d}]";

fn fixes(target: &str, nodes: &str, objects: &[String]) -> Vec<String> {
    kinds_of(&explain_in(target, nodes, &[objects]).fixes)
}

#[test]
fn each_refusal_has_a_fix_on_either_side() {
    let range = |rule| object("v1", "LimitRange", "r", &format!("spec: {{limits: [{{type: Container, {rule}}}]}}"));
    let sized = "containers: [{name: main, resources: {requests: {cpu: 1}, limits: {cpu: 3}}}]";
    for (rule, spec, expected) in [
        (range("default: {cpu: 200m}"), cpu("700m"), &["SetResources", "WidenLimitRange"][..]),
        (range("max: {cpu: 2}"), sized.into(), &["SetResources", "WidenLimitRange"]),
        (range("min: {cpu: 2}"), sized.into(), &["SetResources", "WidenLimitRange"]),
        (range("maxLimitRequestRatio: {cpu: 2}"), sized.into(), &["SetResources", "WidenLimitRange"]),
        (quota("limits.memory: 9Gi"), cpu("1"), &["SetResources", "AddDefaults"]),
        (quota("cpu: 500m"), cpu("1"), &["RaiseQuota"]),
    ] {
        assert_eq!(
            fixes("Deployment/web", "1", &[rule.clone(), workload("Deployment", "web", "", &spec)]),
            expected,
            "{rule}"
        );
        assert_eq!(fixes("Pod/p", "1", &[rule.clone(), pod("p", &spec)]), expected, "{rule}");
    }
}

#[test]
fn a_refusal_names_the_sidecar_behind_it() {
    let with_proxy = cpu("1").replace("}]", "}, {name: proxy}]");
    let dump = [
        workload("Deployment", "web, uid: u", "replicas: 2", &cpu("1")),
        pod_of("Deployment/web", "p", &format!("nodeName: node-1, {with_proxy}")),
        quota("cpu: 9"),
    ];
    let answer = explain_in("Deployment/web", "1", &[&dump]);
    let Outcome::Refused(rejection) = &answer.outcome else { panic!("{:?}", answer.outcome) };
    assert!(matches!(&**rejection, Rejection::WithSidecars { sidecars, .. } if *sidecars == ["proxy"]));
    assert_eq!(kinds_of(&answer.fixes), ["AddDefaults"]);
}

#[test]
fn a_priority_class_is_offered_where_its_victim_has_somewhere_to_go() {
    let pinned = format!("nodeSelector: {{kubernetes.io/hostname: node-1}}, {}", cpu("3"));
    let objects = [
        priority("high", 9),
        workload("Deployment", "filler", "", &cpu("3")),
        workload("Deployment", "web", "", &pinned),
    ];
    assert!(fixes("Deployment/web", "2", &objects).contains(&"RaisePriority".into()));
    assert!(!fixes("Deployment/web", "1", &objects).contains(&"RaisePriority".into()));
}

#[test]
fn an_anti_affinity_that_selects_other_workloads_can_be_narrowed() {
    let rule = required("podAntiAffinity", "x", "").replace("app: x", "team: red");
    let of_team =
        |name, spec: &str| workload("Deployment", name, "", spec).replace("{labels: {", "{labels: {team: red, ");
    let objects = [of_team("api", &cpu("1")), of_team("web", &format!("{rule}, {}", cpu("1")))];
    assert!(fixes("Deployment/web", "1", &objects).contains(&"NarrowAntiAffinity".into()));
}

#[test]
fn a_replacement_that_returns_to_the_drained_node_is_a_finding() {
    let tolerant = workload("Deployment", "op", "", &format!("tolerations: [{{operator: Exists}}], {}", cpu("1")));
    let objects = [tolerant, workload("Deployment", "web", "", &format!("nodeSelector: {{pool: b}}, {}", cpu("1")))];
    let findings = check_of(Check::Drain, "1 1:label=pool=b", &objects).findings;
    let finding = findings.iter().find(|finding| matches!(finding.problem, Problem::Returns)).unwrap();
    assert_eq!(kinds_of(&finding.fixes), ["NarrowTolerations"]);
    assert!(plan_of("1 1:label=pool=b", &[&objects], &draining("node-1")).disruptions[0].moves[0].returns);
}

#[test]
fn no_fix_changes_what_an_operator_owns() {
    let database = workload("StatefulSet", &format!("db, {OPERATED}"), "", &cpu("5"));
    assert_eq!(fixes("StatefulSet/db", "1", &[database]), ["AddNodes"]);
    let objects = [
        workload("StatefulSet", &format!("db, {OPERATED}"), "", &cpu("1")),
        budget(&format!("b, {OPERATED}"), "db", "minAvailable: 1"),
    ];
    let findings = check_of(Check::Drain, "2", &objects).findings;
    assert!(findings[0].is_operated && findings[0].fixes.is_empty());
}

#[test]
fn explain_and_check_offer_the_same_fixes_for_a_rollout() {
    let first = [workload("Deployment", "web", "", &cpu("3"))];
    let update = [first[0].replace("main", "main, image: new")];
    let of_check = kinds_of(&check_of(Check::Rollout, "1", &first).findings[0].fixes);
    assert_eq!(kinds_of(&explain_in("Deployment/web", "1", &[&first, &update]).fixes), of_check);
}
