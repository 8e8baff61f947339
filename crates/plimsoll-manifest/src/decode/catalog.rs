//! Tells what an object is from its API group and kind together: `Cluster`, `Job` and `Service` each have namesakes.

use plimsoll_model::Kind;

use super::closest;
use super::kinds::decoding;
use super::read::{brief, is_placeholder};
use crate::Diagnostic;
use crate::syntax::{self, Value};

/// What an `apiVersion` and a `kind` stand for.
pub(super) enum Recognised {
    /// A kind of the model's table that has a decoder.
    Decoded(Kind),
    /// The config of a cluster of kind, the tool.
    KindCluster,
    EksctlCluster,
    SchedulerConfig,
    /// A policy of Crane's Dynamic plugin.
    DynamicPolicy,
    ConfigMap,
    Kustomization,
    Scenario,
    /// The header of a snapshot.
    Snapshot,
    /// A custom resource from which an operator makes pods.
    MakesPods,
    /// It may bear on the answer, for this reason, but is not read.
    Unread(&'static str),
    Irrelevant,
}

/// The other kinds of the API groups that have a decoded kind, and what kubectl itself saves under `v1`.
#[rustfmt::skip]
const OTHERS: [&str; 17] = [
    "ConfigMap", "Secret", "Endpoints", "Event", "PodTemplate", "Binding", "ComponentStatus",
    "Ingress", "NetworkPolicy", "PodSecurityPolicy", "Scale", "Eviction", "VolumeAttributesClass",
    "Config", "Status", "APIGroup", "APIVersions",
];

/// Custom resources that make pods without holding a pod template, by API group.
const OPERATED: [(&str, &[&str]); 17] = [
    ("monitoring.coreos.com", &["Prometheus", "PrometheusAgent", "Alertmanager", "ThanosRuler"]),
    ("ceph.rook.io", &["CephCluster", "CephFilesystem", "CephObjectStore", "CephNFS", "CephRBDMirror"]),
    ("sparkoperator.k8s.io", &["SparkApplication", "ScheduledSparkApplication"]),
    ("kafka.strimzi.io", &["Kafka", "KafkaConnect", "KafkaNodePool", "KafkaMirrorMaker2", "KafkaBridge"]),
    ("postgresql.cnpg.io", &["Cluster", "Pooler"]),
    ("acid.zalan.do", &["postgresql"]),
    ("elasticsearch.k8s.elastic.co", &["Elasticsearch"]),
    ("kibana.k8s.elastic.co", &["Kibana"]),
    ("rabbitmq.com", &["RabbitmqCluster"]),
    ("opentelemetry.io", &["OpenTelemetryCollector"]),
    ("helm.toolkit.fluxcd.io", &["HelmRelease"]),
    ("argoproj.io", &["Application", "ApplicationSet", "Workflow", "CronWorkflow", "Experiment"]),
    ("tekton.dev", &["TaskRun", "PipelineRun"]),
    ("kubevirt.io", &["VirtualMachine", "VirtualMachineInstance"]),
    ("serving.kserve.io", &["InferenceService"]),
    ("flink.apache.org", &["FlinkDeployment"]),
    ("install.istio.io", &["IstioOperator"]),
];

/// Finds the kind of this name, if it has a decoder.
pub(super) fn decoded_kind(name: &str) -> Option<Kind> {
    Kind::from_name(name).filter(|kind| decoding(*kind).is_some())
}

/// Recognises a node or a pod by its fields, since some archives save objects without their type.
pub(super) fn kind_by_shape(object: Value<'_>) -> Option<Kind> {
    object.peek("metadata").peek("name").present()?;
    let status = object.peek("status");
    if !status.peek("allocatable").is_null() || !status.peek("nodeInfo").is_null() {
        return Some(Kind::Node);
    }
    object.peek("spec").peek("containers").is_list().then_some(Kind::Pod)
}

/// A kustomization need not state its kind. Its lists are of paths, unlike those of a values file.
pub(super) fn is_kustomization(object: Value<'_>) -> bool {
    let lists_paths =
        |key| object.peek(key).items().next().is_some_and(|item| item.kind() == syntax::ValueType::String);
    ["resources", "bases", "components", "patchesStrategicMerge"].into_iter().any(lists_paths)
}

/// Reports an `apiVersion` or `kind` that no type could have, as it would otherwise pass for a custom resource's.
fn is_well_formed(field: Value<'_>, symbols: &[u8]) -> bool {
    let text = field.text();
    if text.bytes().all(|byte| byte.is_ascii_alphanumeric() || symbols.contains(&byte)) {
        return true;
    }
    if is_placeholder(text) || text.contains("{{") {
        field.mismatch("text");
    } else {
        let help = "write it in ASCII letters and digits, without spaces, curly quotes or punctuation";
        field.fail(format!("`{}` does not name a type", brief(text)), help);
    }
    false
}

/// Reports a kind that its API group lacks, with the one that was likely meant, and returns `None`.
fn wrong_kind(object: Value<'_>, api_version: &str, kind: &str, meant: &str) -> Option<Recognised> {
    let message = format!("there is no kind `{}` in {}", brief(kind), brief(api_version));
    object.peek("kind").fail(message, format!("write `kind: {meant}`"));
    None
}

/// Judges a kind that is not decoded, in an API group whose kinds are all known, and so may be a misspelling.
fn other_built_in(object: Value<'_>, api_version: &str, kind: &str) -> Option<Recognised> {
    if kind.ends_with("List") {
        let holds_objects = |list: Value<'_>| list.items().any(|item| !item.peek("metadata").is_absent());
        if let Some((key, _)) = object.pairs().find(|(_, value)| holds_objects(*value)) {
            key.fail("a list's objects belong under `items`", "write `items`");
        }
    } else if !OTHERS.contains(&kind) {
        let decoded = Kind::ALL.into_iter().filter(|kind| decoding(*kind).is_some());
        if let Some(meant) = closest(kind, decoded.map(Kind::name).chain(OTHERS)) {
            return wrong_kind(object, api_version, kind, meant);
        } else if has_template(object) {
            return Some(Recognised::MakesPods);
        }
        // Not an error: OpenShift once put its own kinds in `v1`, and Kubernetes adds new ones.
        let message = format!("`{}` is not a known kind of {}, so it is not planned", brief(kind), brief(api_version));
        object.peek("kind").warn(message, "check `kind` and `apiVersion` against `kubectl api-resources`");
    }
    Some(Recognised::Irrelevant)
}

/// Says whether the spec holds a pod template anywhere.
fn has_template(object: Value<'_>) -> bool {
    object.peek("spec").maps().any(|map| map.peek("containers").is_list())
}

/// Reports an `apiVersion` that a current API server would refuse for this kind, and says whether to read on.
fn check_version(object: Value<'_>, api_version: &str, kind: Kind) -> bool {
    if api_version == kind.api_version() || kind.older_versions().contains(&api_version) {
        return true;
    }
    let field = object.peek("apiVersion");
    let help = format!("write `apiVersion: {}`", kind.api_version());
    if !kind.removed_versions().contains(&api_version) {
        field.fail(format!("there is no {kind} in {api_version}"), help);
        return false;
    }
    if object.tree.strict.get() {
        let message = format!("{api_version} has been removed, so a current API server would refuse this {kind}");
        field.report(Diagnostic::warning(message).help(help));
    }
    true
}

/// Tells what the type stands for. Returns `None` after reporting one that no API server has.
pub(super) fn recognise(object: Value<'_>, api_version: &str, kind: &str) -> Option<Recognised> {
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    let is_kubernetes = !group.contains('.') || group.ends_with(".k8s.io");
    // A custom resource may have a namesake in any other group.
    let is_of_group = |known: &Kind| {
        let own_group = known.api_version().split_once('/').map_or("", |(group, _)| group);
        let is_foreign = own_group.contains('.') && !own_group.ends_with(".k8s.io") && own_group != "plimsoll.dev";
        if is_foreign { own_group == group } else { is_kubernetes || group == "plimsoll.dev" }
    };
    if let Some(kind) = decoded_kind(kind).filter(is_of_group) {
        return check_version(object, api_version, kind).then_some(Recognised::Decoded(kind));
    }
    if !(is_well_formed(object.peek("apiVersion"), b"-./") && is_well_formed(object.peek("kind"), b"-")) {
        return None;
    }
    Some(match (group, kind) {
        ("kind.x-k8s.io" | "kind.sigs.k8s.io", "Cluster") => Recognised::KindCluster,
        ("eksctl.io", "ClusterConfig") => Recognised::EksctlCluster,
        ("kubescheduler.config.k8s.io", "KubeSchedulerConfiguration") => Recognised::SchedulerConfig,
        ("kind.x-k8s.io" | "kind.sigs.k8s.io", _) => return wrong_kind(object, api_version, kind, "Cluster"),
        ("eksctl.io", _) => return wrong_kind(object, api_version, kind, "ClusterConfig"),
        ("kubescheduler.config.k8s.io", _) => {
            return wrong_kind(object, api_version, kind, "KubeSchedulerConfiguration");
        }
        ("scheduler.policy.crane.io", "DynamicSchedulerPolicy") => Recognised::DynamicPolicy,
        ("scheduler.policy.crane.io", _) => return wrong_kind(object, api_version, kind, "DynamicSchedulerPolicy"),
        ("kustomize.config.k8s.io", _) => Recognised::Kustomization,
        ("plimsoll.dev", "Scenario") => Recognised::Scenario,
        ("plimsoll.dev", "Snapshot") => Recognised::Snapshot,
        ("", "ConfigMap") => Recognised::ConfigMap,
        ("karpenter.sh", "Provisioner") => {
            Recognised::Unread("the nodes of this early kind of Karpenter's are not counted; write it as a NodePool")
        }
        ("karpenter.sh", _) => Recognised::Irrelevant,
        ("admissionregistration.k8s.io", "MutatingWebhookConfiguration" | "MutatingAdmissionPolicy") => {
            Recognised::Unread("what admission webhooks and policies would change in pods is not known offline")
        }
        ("resource.k8s.io", _) => Recognised::Unread("only the kinds of resource.k8s.io/v1 are read"),
        ("scheduling.k8s.io", "Workload" | "PodGroup" | "CompositePodGroup") => Recognised::Irrelevant,
        _ if !group.contains('.') || matches!(group, "storage.k8s.io" | "scheduling.k8s.io" | "node.k8s.io") => {
            return other_built_in(object, api_version, kind);
        }
        _ if is_kubernetes => Recognised::Irrelevant,
        _ if OPERATED.iter().any(|(of, kinds)| *of == group && kinds.contains(&kind)) || has_template(object) => {
            Recognised::MakesPods
        }
        _ => Recognised::Unread("custom resources are not read, so any pods that come of these are not counted"),
    })
}
