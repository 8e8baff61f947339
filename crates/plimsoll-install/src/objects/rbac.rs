//! The rights of each part. An installation, the chart and a lab all take them from here.
//!
//! A part's right to list and watch comes from the table of kinds. The rest are for what it writes, or reads once.

use plimsoll_model::installed::{
    AUTOSCALER_LEASE, METRICS_API_SERVICE, REBALANCER_LEASE, SCHEDULER_LEASE, SIZER_LEASE, SIZER_WEBHOOK, tls_secret,
};
use plimsoll_model::{Checkpoint, Kind, Part, Parts, SizesCheckpoint};
use serde::Serialize;
use serde_json::{Value, json};

use super::object::{KUBE_SYSTEM, labelled};

const READ: &[&str] = &["get", "list", "watch"];

/// One entry of a role's `rules`.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Rule {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    api_groups: Vec<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    resources: Vec<String>,
    #[serde(rename = "nonResourceURLs", skip_serializing_if = "Vec::is_empty")]
    non_resource_urls: Vec<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    resource_names: Vec<String>,
    verbs: &'static [&'static str],
}

impl Rule {
    /// Allows these verbs on every object of a kind.
    pub fn on(kind: Kind, verbs: &'static [&'static str]) -> Self {
        Self::new(kind.group(), kind.plural(), verbs)
    }

    fn on_subresource(kind: Kind, subresource: &str, verbs: &'static [&'static str]) -> Self {
        Self::new(kind.group(), &format!("{}/{subresource}", kind.plural()), verbs)
    }

    fn on_object(kind: Kind, name: &str, verbs: &'static [&'static str]) -> Self {
        Self { resource_names: vec![name.into()], ..Self::on(kind, verbs) }
    }

    fn new(group: &'static str, resource: &str, verbs: &'static [&'static str]) -> Self {
        Self { api_groups: vec![group], resources: vec![resource.into()], verbs, ..Self::default() }
    }
}

/// A role, together with its binding to whoever runs Plimsoll.
pub struct Grant {
    /// The namespace in which the rights hold, or `None` for the whole cluster.
    pub(super) namespace: Option<String>,
    pub(super) name: &'static str,
    /// There are none for one of Kubernetes' own roles.
    pub(super) rules: Vec<Rule>,
}

impl Grant {
    /// Makes a grant in one namespace, or in all. With no rules, `name` is that of one of Kubernetes' own roles.
    pub fn new(namespace: Option<&str>, name: &'static str, rules: Vec<Rule>) -> Self {
        Self { namespace: namespace.map(Into::into), name, rules }
    }

    /// Returns the right to read the page `/metrics`, of the replicas and of any other server that asks RBAC.
    pub(super) fn of_metrics_page() -> Self {
        Self::new(
            None,
            "monitor",
            vec![Rule { non_resource_urls: vec!["/metrics"], verbs: &["get"], ..Rule::default() }],
        )
    }

    /// Returns the role, unless it is Kubernetes' own, and its binding to `subject`. Both are named `PREFIX:NAME`.
    pub fn objects(&self, prefix: &str, subject: &Value) -> Vec<Value> {
        let namespace = self.namespace.as_deref();
        let name = format!("{prefix}:{}", self.name);
        let role_kind = if namespace.is_some() { Kind::Role } else { Kind::ClusterRole };
        let binding_kind = if namespace.is_some() { Kind::RoleBinding } else { Kind::ClusterRoleBinding };

        let mut objects = Vec::new();
        let mut role_name = self.name;
        if !self.rules.is_empty() {
            objects.push(labelled(role_kind, namespace, &name, json!({"rules": self.rules})));
            role_name = &name;
        }
        let role_ref = json!({"apiGroup": role_kind.group(), "kind": role_kind.name(), "name": role_name});
        objects.push(labelled(binding_kind, namespace, &name, json!({"roleRef": role_ref, "subjects": [subject]})));
        objects
    }
}

/// Returns all that these parts need. With `manage_hpa`, the autoscaler runs HorizontalPodAutoscalers too.
pub fn of_parts(parts: Parts, manage_hpa: bool) -> Vec<Grant> {
    let mut grants = Vec::new();
    for part in parts.iter() {
        let mut rules = watches(part);
        rules.extend(other_requests(part));
        // Every part checks the callers of its port.
        rules.extend([Kind::TokenReview, Kind::SubjectAccessReview].map(|kind| Rule::on(kind, &["create"])));
        if part == Part::Autoscaler && manage_hpa {
            rules.push(hpa_status());
        }
        grants.push(Grant::new(None, part.name(), rules));
        grants.push(Grant::new(Some(KUBE_SYSTEM), part.name(), in_kube_system(part)));
    }
    grants
}

/// Returns a rule for each API group in which the part watches some kinds.
fn watches(part: Part) -> Vec<Rule> {
    let mut rules: Vec<Rule> = Vec::new();
    for kind in Kind::ALL.into_iter().filter(|kind| kind.is_watched_by(part)) {
        match rules.iter_mut().find(|rule| rule.api_groups == [kind.group()]) {
            Some(rule) => rule.resources.push(kind.plural().into()),
            None => rules.push(Rule::on(kind, &["list", "watch"])),
        }
    }
    rules
}

/// Returns the rules for what a part does in the whole cluster besides watching.
fn other_requests(part: Part) -> Vec<Rule> {
    match part {
        Part::Scheduler => vec![
            Rule::on(Kind::Pod, &["get", "delete"]),
            Rule::on_subresource(Kind::Pod, "binding", &["create"]),
            Rule::on_subresource(Kind::Pod, "status", &["patch"]),
            Rule::on(Kind::PersistentVolume, &["patch"]),
            Rule::on(Kind::PersistentVolumeClaim, &["patch"]),
            Rule::on(Kind::ResourceClaim, &["get", "create", "patch", "delete"]),
            Rule::on_subresource(Kind::ResourceClaim, "status", &["patch"]),
            // From 1.36 on, an allocation cannot be written without it.
            Rule::on_subresource(Kind::ResourceClaim, "binding", &["update", "patch"]),
            Rule::on(Kind::EventsEvent, &["create", "patch"]),
            Rule::on(Kind::NodeMetrics, &["list"]),
            Rule::on(Kind::PodMetrics, &["list"]),
            Rule::on_subresource(Kind::LoadPolicy, "status", &["patch"]),
            Rule::on_subresource(Kind::Move, "status", &["patch"]),
        ],
        Part::Metrics => vec![Rule::on_subresource(Kind::Node, "metrics", &["get"])],
        Part::Autoscaler => vec![
            Rule::on(Kind::CoreEvent, &["create", "patch"]),
            Rule::on_subresource(Kind::Autoscaler, "status", &["patch"]),
            Rule::new("*", "*/scale", &["get", "update"]),
            Rule::on(Kind::PodMetrics, &["list"]),
            Rule::new("custom.metrics.k8s.io", "*", &["get", "list"]),
            Rule::new("external.metrics.k8s.io", "*", &["get", "list"]),
        ],
        Part::Sizer => vec![
            Rule::on(Kind::CoreEvent, &["create"]),
            Rule::on_subresource(Kind::VerticalPodAutoscaler, "status", &["patch"]),
            Rule::on_subresource(Kind::Pod, "resize", &["patch"]),
            Rule::on_subresource(Kind::Pod, "eviction", &["create"]),
            // A utilization target is restated as an amount before the request that it divides by is changed.
            Rule::on(Kind::HorizontalPodAutoscaler, &["patch"]),
            Rule::on(Kind::Autoscaler, &["patch"]),
            Rule::on_object(Kind::MutatingWebhookConfiguration, SIZER_WEBHOOK, &["get"]),
            Rule::on(Kind::NodeMetrics, &["list"]),
            Rule::on(Kind::PodMetrics, &["list"]),
        ],
        Part::Rebalancer => vec![
            Rule::on(Kind::CoreEvent, &["create"]),
            Rule::on(Kind::Move, &["create", "delete"]),
            Rule::on_subresource(Kind::Move, "status", &["patch"]),
            Rule::on_subresource(Kind::Pod, "eviction", &["create"]),
            Rule::on(Kind::NodeMetrics, &["list"]),
            Rule::on(Kind::PodMetrics, &["list"]),
        ],
    }
}

/// Returns the rule that `--manage-hpa` adds.
pub(super) fn hpa_status() -> Rule {
    Rule::on_subresource(Kind::HorizontalPodAutoscaler, "status", &["patch"])
}

/// Returns the rules for a part's Lease, and for the ConfigMaps that it uses.
fn in_kube_system(part: Part) -> Vec<Rule> {
    // This one names the authorities of callers' certificates.
    let mut rules = vec![Rule::on_object(Kind::ConfigMap, "extension-apiserver-authentication", &["get"])];
    match part {
        Part::Scheduler => {
            rules.extend(lease(SCHEDULER_LEASE));
            rules.push(Rule::on_object(Kind::ConfigMap, Checkpoint::NAME, &["get", "update"]));
        }
        Part::Metrics => {}
        Part::Autoscaler => rules.extend(lease(AUTOSCALER_LEASE)),
        Part::Sizer => {
            rules.extend(lease(SIZER_LEASE));
            let resource_names = SizesCheckpoint::NAMES.map(String::from).into();
            rules.push(Rule { resource_names, ..Rule::on(Kind::ConfigMap, &["get", "update"]) });
        }
        Part::Rebalancer => {
            rules.extend(lease(REBALANCER_LEASE));
            rules.push(Rule::on_object(Kind::ConfigMap, Checkpoint::NAME, &["get"]));
        }
    }
    rules
}

/// Returns the rules for holding one Lease. RBAC cannot limit `create` to a name.
fn lease(name: &'static str) -> Vec<Rule> {
    vec![Rule::on(Kind::Lease, &["create"]), Rule::on_object(Kind::Lease, name, &["get", "update"])]
}

/// Returns what `run --manage-certificate` needs, for these parts behind a Service in this namespace.
pub(super) fn of_certificates(namespace: &str, service: &str, parts: Parts) -> Vec<Grant> {
    let callers = [
        (Part::Metrics, "certificate", Kind::ApiService, METRICS_API_SERVICE),
        (Part::Sizer, "webhook", Kind::MutatingWebhookConfiguration, SIZER_WEBHOOK),
    ];
    let mut grants = Vec::new();
    for (_, role, kind, name) in callers.into_iter().filter(|(part, ..)| parts.contains(*part)) {
        grants.push(Grant::new(None, role, vec![Rule::on_object(kind, name, &["get", "patch"])]));
        let secret = Rule::on_object(Kind::Secret, &tls_secret(service), &["get", "patch"]);
        grants.push(Grant::new(Some(namespace), role, vec![secret]));
    }
    grants
}

/// A ClusterRole whose rules Kubernetes adds to some of its own roles.
///
/// Upstream: `plugin/pkg/auth/authorizer/rbac/bootstrappolicy/policy.go` has those, with the labels that they select.
pub(super) struct AggregatedRole {
    pub(super) name: &'static str,
    built_in_roles: &'static [&'static str],
    pub(super) rules: Vec<Rule>,
}

pub(super) fn aggregated_roles(has_metrics: bool) -> Vec<AggregatedRole> {
    const VIEWERS: &[&str] = &["view", "edit", "admin"];
    let view_autoscalers =
        vec![Rule::on(Kind::Autoscaler, READ), Rule::on_subresource(Kind::Autoscaler, "status", READ)];
    let edit_autoscalers =
        vec![Rule::on(Kind::Autoscaler, &["create", "delete", "deletecollection", "patch", "update"])];
    let mut roles = vec![
        AggregatedRole { name: "view-autoscalers", built_in_roles: VIEWERS, rules: view_autoscalers },
        AggregatedRole { name: "edit-autoscalers", built_in_roles: &["edit", "admin"], rules: edit_autoscalers },
    ];
    if has_metrics {
        let rules = vec![Rule::on(Kind::PodMetrics, READ), Rule::on(Kind::NodeMetrics, READ)];
        roles.push(AggregatedRole { name: "view-metrics", built_in_roles: VIEWERS, rules });
    }
    roles
}

/// Returns the roles that make the built-in ones cover Autoscalers as they do HPAs, and with `has_metrics` the metrics
/// API.
pub fn of_users(prefix: &str, has_metrics: bool) -> Vec<Value> {
    let mut objects = Vec::new();
    for AggregatedRole { name, built_in_roles, rules } in aggregated_roles(has_metrics) {
        let mut role = labelled(Kind::ClusterRole, None, &format!("{prefix}:{name}"), json!({"rules": rules}));
        for built_in in built_in_roles {
            role["metadata"]["labels"][format!("rbac.authorization.k8s.io/aggregate-to-{built_in}")] = json!("true");
        }
        objects.push(role);
    }
    objects
}
