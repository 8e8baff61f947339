//! Text that is not the manifest that its owner takes it for.

use crate::common::*;

#[test]
fn a_tab_is_named() {
    refused(&pod("a").replace("  name: a", "\tname: a"), 4, &["tab"]);
}

#[test]
fn an_unrendered_template_is_reported_once() {
    refused(&pod("{{ .Release.Name }}"), 4, &["not been rendered", "helm template", "-f -"]);
    let guarded = format!("{{{{- if .Values.on }}}}\n{}{{{{- end }}}}\n", pod("a"));
    refused(&guarded, 1, &["not been rendered"]);
    assert_eq!(error_lines(&parse(&format!("{guarded}---\n{guarded}"))), [1]);
}

#[test]
fn quoted_braces_matter_only_where_scheduling_looks() {
    accepted(&format!("{}    args: ['{{{{ x }}}}', '${{HOME}}']\n", pod("a")));
    let input = warned(&format!("{}  nodeSelector: {{disk: '{{{{ x }}}}'}}\n", pod("a")), 9, &["placeholder"]);
    assert_eq!(first_pod(&input).spec.node_selector.get("disk").unwrap(), "{{ x }}");
}

#[test]
fn placeholders_in_scheduling_fields_are_errors() {
    refused(&format!("{DEPLOYMENT}  replicas: ${{N}}\n"), 9, &["spec.replicas", "placeholder not substituted"]);
    for rest in ["  nodeSelector:\n    zone: <<ZONE>>", "    resources:\n      limits: {cpu: $CPU}"] {
        refused(&(pod("a") + rest), 10, &["placeholder not substituted"]);
    }
    refused(&pod("a").replace("Pod", "${KIND}"), 2, &["placeholder not substituted"]);
}

#[test]
fn typographic_dashes_are_named() {
    refused(&pod("a").replace("- name", "– name"), 7, &["en dash", "ASCII `-`"]);
    refused(&pod("a").replace("- name: c\n    image: i", "– name: c"), 7, &["en dash", "ASCII `-`"]);
    refused(&format!("{}—\n{}", pod("a"), pod("b")), 9, &["em dash", "`---`"]);
    refused(&format!("{}----\n{}", pod("a"), pod("b")), 9, &["three dashes"]);
}

#[test]
fn lost_indentation_is_never_guessed() {
    refused(&pod("a").replace("  ", ""), 4, &["indentation was lost"]);
    refused(&pod("a").replace("  ", "\u{a0}\u{a0}"), 4, &["indentation was lost", "U+00A0"]);
    let binding =
        "apiVersion: rbac.authorization.k8s.io/v1\nkind: RoleBinding\nmetadata:\nname: a\nroleRef:\nkind: Role\n";
    refused(binding, 4, &["indentation was lost"]);
}

#[test]
fn a_colon_that_only_looks_right_is_named() {
    refused(&pod("a").replace("kind: ", "kind:\u{a0}"), 2, &["U+00A0"]);
    refused(&pod("a").replace("kind: ", "kind："), 2, &["full-width colon"]);
}

#[test]
fn curly_quotes_are_shown_straight() {
    refused(&pod("“b”"), 4, &["curly", "\"b\""]);
    for rest in ["  nodeSelector: {a: “b”}", "  tolerations: [{key: “b”, operator: Exists}]"] {
        refused(&(pod("a") + rest), 9, &["curly", "\"b\""]);
    }
    refused(&pod("a").replace("Pod", "“Pod”"), 2, &["curly"]);
    accepted(&(pod("a") + "    args: [“b”]"));
}

#[test]
fn lines_from_around_the_yaml_are_pointed_out() {
    refused(&format!("```yaml\n{}```\n", pod("a")), 1, &["code fence", "remove it"]);
    refused(&format!("{}kubectl apply -f pod.yaml\n", pod("a")), 9, &["shell command", "remove it"]);
    refused(&format!("cat <<EOF | kubectl apply -f -\n{}EOF\n", pod("a")), 1, &["shell command"]);
    refused("// a pod\n{\n  \"kind\": \"Pod\"\n}\n", 1, &["comment", "remove it"]);
}

#[test]
fn output_for_people_gets_the_command_for_a_dump() {
    refused("NAME   STATUS   AGE\nn1     Ready    3d\n", 1, &["table", "-o json"]);
    refused("Name:         n1\nRoles:        <none>\n", 1, &["kubectl describe", "-o json"]);
}
