//! The rights of each part. An installation and a lab both take them from here.

use plimsoll_model::Checkpoint;
use serde_json::{Value, json};

use super::{AUTOSCALER_LEASE, METRICS_API, Parts, SCHEDULER_LEASE, SECRET, SYSTEM, object};

const GROUP: &str = "rbac.authorization.k8s.io";
pub(crate) const API_VERSION: &str = "rbac.authorization.k8s.io/v1";
const FOLLOW: &[&str] = &["list", "watch"];

/// A role and its binding.
pub struct Grant {
    /// `None` for the whole cluster.
    namespace: Option<String>,
    name: &'static str,
    /// Empty for one of Kubernetes' own roles.
    rules: Vec<Value>,
}

impl Grant {
    pub fn new(namespace: Option<&str>, name: &'static str, rules: Vec<Value>) -> Self {
        Self { namespace: namespace.map(Into::into), name, rules }
    }

    /// They are named `PREFIX:NAME`.
    pub fn objects(&self, prefix: &str, subject: &Value) -> Vec<Value> {
        let (namespace, name) = (self.namespace.as_deref(), format!("{prefix}:{}", self.name));
        let kind = if namespace.is_some() { "Role" } else { "ClusterRole" };
        let role = (!self.rules.is_empty()).then(|| json!({"rules": self.rules}));
        let binding = json!({
            "roleRef": {"apiGroup": GROUP, "kind": kind, "name": if role.is_some() { name.as_str() } else { self.name }},
            "subjects": [subject],
        });
        let binding = object(API_VERSION, &format!("{kind}Binding"), namespace, &name, binding);
        role.map(|role| object(API_VERSION, kind, namespace, &name, role)).into_iter().chain([binding]).collect()
    }
}

pub fn rule(group: &str, resources: &[&str], verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": resources, "verbs": verbs})
}

fn rule_on(group: &str, resource: &str, name: &str, verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": [resource], "resourceNames": [name], "verbs": verbs})
}

/// RBAC cannot limit `create` to a name.
fn lease(name: &str) -> Vec<Value> {
    let group = "coordination.k8s.io";
    vec![rule(group, &["leases"], &["create"]), rule_on(group, "leases", name, &["get", "update"])]
}

pub fn of_parts(parts: Parts, manage_hpa: bool) -> Vec<Grant> {
    let all = [(parts.scheduler, scheduler()), (parts.metrics, metrics()), (parts.autoscaler, autoscaler(manage_hpa))];
    all.into_iter().filter(|(is_chosen, _)| *is_chosen).flat_map(|(_, grants)| grants).collect()
}

fn scheduler() -> Vec<Grant> {
    let volumes = ["persistentvolumes", "persistentvolumeclaims"];
    let storage = ["storageclasses", "csinodes", "csidrivers", "csistoragecapacities", "volumeattachments"];
    let rules = vec![
        rule("", &["nodes", "namespaces", "services", "replicationcontrollers"], FOLLOW),
        rule("", &["pods"], &["get", "list", "watch", "delete"]),
        rule("", &["pods/binding"], &["create"]),
        rule("", &["pods/status"], &["patch"]),
        rule("", &volumes, &["list", "watch", "patch"]),
        rule("apps", &["replicasets", "statefulsets"], FOLLOW),
        rule("policy", &["poddisruptionbudgets"], FOLLOW),
        rule("storage.k8s.io", &storage, FOLLOW),
        rule("events.k8s.io", &["events"], &["create", "patch"]),
        rule("metrics.k8s.io", &["nodes", "pods"], &["list"]),
        rule("plimsoll.dev", &["loadpolicies"], FOLLOW),
        rule("plimsoll.dev", &["loadpolicies/status"], &["patch"]),
    ];
    let mut own = lease(SCHEDULER_LEASE);
    own.push(rule_on("", "configmaps", Checkpoint::NAME, &["get", "update"]));
    vec![Grant::new(None, "scheduler", rules), Grant::new(Some(SYSTEM), "scheduler", own)]
}

fn metrics() -> Vec<Grant> {
    let rules = vec![
        rule("", &["nodes", "pods"], FOLLOW),
        rule("", &["nodes/metrics"], &["get"]),
        rule("authentication.k8s.io", &["tokenreviews"], &["create"]),
        rule("authorization.k8s.io", &["subjectaccessreviews"], &["create"]),
    ];
    let authorities = rule_on("", "configmaps", "extension-apiserver-authentication", &["get"]);
    vec![Grant::new(None, "metrics", rules), Grant::new(Some(SYSTEM), "metrics", vec![authorities])]
}

fn autoscaler(manage_hpa: bool) -> Vec<Grant> {
    let mut rules = vec![
        rule("", &["pods"], FOLLOW),
        rule("", &["events"], &["create", "patch"]),
        rule("autoscaling", &["horizontalpodautoscalers"], FOLLOW),
        rule("plimsoll.dev", &["autoscalers"], FOLLOW),
        rule("plimsoll.dev", &["autoscalers/status"], &["patch"]),
        rule("*", &["*/scale"], &["get", "update"]),
        rule("metrics.k8s.io", &["pods"], &["list"]),
        rule("custom.metrics.k8s.io", &["*"], &["get", "list"]),
        rule("external.metrics.k8s.io", &["*"], &["get", "list"]),
    ];
    rules.extend(manage_hpa.then(|| rule("autoscaling", &["horizontalpodautoscalers/status"], &["patch"])));
    vec![Grant::new(None, "autoscaler", rules), Grant::new(Some(SYSTEM), "autoscaler", lease(AUTOSCALER_LEASE))]
}

/// For `run --manage-certificate`.
pub(super) fn of_certificate(namespace: &str) -> Vec<Grant> {
    let api_service = rule_on("apiregistration.k8s.io", "apiservices", METRICS_API, &["get", "patch"]);
    vec![
        Grant::new(None, "certificate", vec![api_service]),
        Grant::new(Some(namespace), "certificate", vec![rule_on("", "secrets", SECRET, &["get", "patch"])]),
    ]
}

/// They join the built-in roles, which then cover Autoscalers as they do HPAs, and perhaps metrics.
pub fn of_users(prefix: &str, has_metrics: bool) -> Vec<Value> {
    let role = |name: &str, into: &[&str], rule: Value| {
        let mut role = object(API_VERSION, "ClusterRole", None, &format!("{prefix}:{name}"), json!({"rules": [rule]}));
        for built_in in into {
            role["metadata"]["labels"][format!("{GROUP}/aggregate-to-{built_in}")] = json!("true");
        }
        role
    };
    let (all, read) = (["view", "edit", "admin"], ["get", "list", "watch"]);
    let write = ["create", "delete", "deletecollection", "patch", "update"];
    let mut roles = vec![
        role("view-autoscalers", &all, rule("plimsoll.dev", &["autoscalers", "autoscalers/status"], &read)),
        role("edit-autoscalers", &all[1..], rule("plimsoll.dev", &["autoscalers"], &write)),
    ];
    roles.extend(has_metrics.then(|| role("view-metrics", &all, rule("metrics.k8s.io", &["pods", "nodes"], &read))));
    roles
}
