//! Pods, their specs and their status.

use plimsoll_model::{
    CPU, Container, DEFAULT_SCHEDULER, EPHEMERAL_STORAGE, Granted, MEMORY, Meta, OomKill, Owner, Phase, Pod, PodSpec,
    PodStatus, Port, Protocol, Readiness, Resize, ResourceList, Resources, Shared, Str, is_scalar,
};

use super::meta::{annotation, lenient_time};
use super::{Decoder, affinity, closest, devices, memoised, node, policy, storage};
use crate::defaults;
use crate::syntax::Value;

impl Decoder<'_> {
    pub(super) fn pod(&mut self, object: Value<'_>, mut meta: Meta) -> Pod {
        // A mirror pod is the API server's copy of a static pod, and older kubelets give it no owner.
        if meta.controller.is_none() && !annotation(object, "kubernetes.io/config.mirror").is_null() {
            let node_name = object.peek("spec").peek("nodeName").text();
            meta.controller = Some(Owner { kind: "Node".into(), name: node_name.into() }.into());
        }
        let written_spec = object.require("spec");
        let spec = self.pod_spec(written_spec, !meta.stored);
        let status = object.get("status").present().map(|written| status(written, &spec)).unwrap_or_default();
        let node_name = written_spec.get("nodeName").optional_name();
        Pod { meta, spec, node_name, status }
    }

    /// Decodes the spec of a pod or a template with the API server's defaults, and shares it with every equal one.
    ///
    /// `is_new` is false only for a pod that an API server has stored, whose tolerations are already complete.
    pub(super) fn pod_spec(&mut self, value: Value<'_>, is_new: bool) -> Shared<PodSpec> {
        memoised(self.text, value, (&mut self.specs_by_text, &self.reading.specs), |value| {
            let mut spec = spec(value);
            defaults::apply(&mut spec);
            if is_new {
                defaults::add_default_tolerations(&mut spec);
            }
            // A spec is kept for the whole run, and a large dump has very many.
            spec.containers.shrink_to_fit();
            spec.tolerations.shrink_to_fit();
            spec.into()
        })
    }
}

/// Returns the account that a pod's spec names, unless it is the one that every namespace has.
fn service_account_name(spec: Value<'_>) -> Option<Str> {
    let names = ["serviceAccountName", "serviceAccount"].map(|field| spec.peek(field).text());
    names.into_iter().find(|name| !name.is_empty()).filter(|name| *name != "default").map(Str::from)
}

fn spec(value: Value<'_>) -> PodSpec {
    let containers = value.get("containers");
    if !value.is_null() && holds_nothing(containers) {
        containers.fail("the pod has no containers", "add `containers`, and check its indentation");
    }
    let affinity = value.get("affinity");
    PodSpec {
        containers: containers.list().map(container).collect(),
        init_containers: value.get("initContainers").list().map(init_container).collect(),
        resources: resources(value.get("resources")),
        overhead: value.get("overhead").resource_list(),
        node_selector: value.get("nodeSelector").labels(),
        node_affinity: affinity::node_affinity(affinity.get("nodeAffinity")),
        pod_affinity: affinity::pod_affinity(affinity.get("podAffinity")),
        pod_anti_affinity: affinity::pod_affinity(affinity.get("podAntiAffinity")),
        topology_spread_constraints: affinity::spread_constraints(value.get("topologySpreadConstraints")),
        tolerations: node::tolerations(value.get("tolerations")),
        volumes: value.get("volumes").list().filter_map(storage::pod_volume).collect(),
        has_empty_dir: value.get("volumes").items().any(storage::is_empty_dir),
        has_host_path: value.get("volumes").items().any(storage::is_host_path),
        host_network: value.get("hostNetwork").flag(),
        os: value.get("os").get("name").optional_name(),
        host_process: is_host_process(value) || containers.items().any(is_host_process),
        scheduler_name: value.get("schedulerName").optional_name().filter(|name| name != DEFAULT_SCHEDULER),
        scheduling_gates: entry_names(value.get("schedulingGates")),
        priority: value.get("priority").int(i32::MIN..=i32::MAX),
        priority_class_name: value.get("priorityClassName").optional_name(),
        never_preempts: policy::never_preempts(value),
        service_account_name: service_account_name(value),
        runtime_class_name: value.get("runtimeClassName").optional_name(),
        resource_claims: value.get("resourceClaims").list().map(devices::pod_claim).collect(),
        image_volumes: value
            .get("volumes")
            .items()
            .filter_map(|it| it.peek("image").peek("reference").optional_name())
            .collect(),
        required_node_features: required_node_features(value),
        unmodelled_field: unmodelled_field(value),
        has_deadline: !value.get("activeDeadlineSeconds").is_null(),
    }
}

/// Upstream: `staging/src/k8s.io/component-helpers/nodedeclaredfeatures/features`.
fn required_node_features(spec: Value<'_>) -> Vec<&'static str> {
    let mut features = Vec::new();
    let containers = spec.peek("containers").items().chain(spec.peek("initContainers").items());
    let mut rules = containers.flat_map(|container| container.peek("restartPolicyRules").items());
    if rules.any(|rule| rule.peek("action").text() == "RestartAllContainers") {
        features.push("RestartAllContainersOnContainerExits");
    }
    if spec.peek("hostNetwork").text() == "true" && spec.peek("hostUsers").text() == "false" {
        features.push("UserNamespacesHostNetworkSupport");
    }
    features
}

fn unmodelled_field(spec: Value<'_>) -> Option<&'static str> {
    let gang = ["workloadRef", "schedulingGroup"].into_iter().find(|field| !spec.peek(field).is_null());
    gang.or_else(|| spec.peek("tolerations").items().any(node::compares_numbers).then_some("tolerations with Gt or Lt"))
}

/// Whether a value is null or empty. One that holds something of the wrong type is left for its reader to report.
fn holds_nothing(value: Value<'_>) -> bool {
    value.items().next().is_none() && value.pairs().next().is_none() && value.text().is_empty()
}

/// Returns the `name` of each entry of a list.
fn entry_names(list: Value<'_>) -> Vec<Str> {
    list.list().map(|entry| entry.get("name").name()).collect()
}

fn is_host_process(pod_or_container: Value<'_>) -> bool {
    pod_or_container.peek("securityContext").peek("windowsOptions").peek("hostProcess").text() == "true"
}

fn container(value: Value<'_>) -> Container {
    Container {
        name: value.get("name").str().into(),
        image: value.get("image").str().into(),
        resources: resources(value.get("resources")),
        ports: value.get("ports").list().map(port).collect(),
        sidecar: false,
        restarts_on_resize: [CPU, MEMORY].map(|resource| restarts_on_resize(value, resource)),
    }
}

fn restarts_on_resize(container: Value<'_>, resource: &str) -> bool {
    container.peek("resizePolicy").items().any(|policy| {
        policy.peek("resourceName").text() == resource && policy.peek("restartPolicy").text() == "RestartContainer"
    })
}

fn init_container(value: Value<'_>) -> Container {
    let mut container = container(value);
    container.sidecar = value.get("restartPolicy").str() == "Always";
    container
}

fn port(value: Value<'_>) -> Port {
    const PROTOCOLS: [(&str, Protocol); 3] = [("TCP", Protocol::Tcp), ("UDP", Protocol::Udp), ("SCTP", Protocol::Sctp)];
    Port {
        container_port: value.get("containerPort").int(0..=u16::MAX).unwrap_or(0),
        host_port: value.get("hostPort").int(0..=u16::MAX).unwrap_or(0),
        protocol: value.get("protocol").choice(&PROTOCOLS).unwrap_or_default(),
        host_ip: value.get("hostIP").optional_name().filter(|ip| ip != "0.0.0.0"),
    }
}

fn resources(value: Value<'_>) -> Resources {
    Resources {
        requests: container_resource_list(value.get("requests")),
        limits: container_resource_list(value.get("limits")),
    }
}

/// Reads requests or limits, and reports each resource that a container cannot have.
///
/// Upstream: `validateContainerResourceName` in `pkg/apis/core/validation/validation.go`.
fn container_resource_list(list: Value<'_>) -> ResourceList {
    const STANDARD: [&str; 3] = [CPU, MEMORY, EPHEMERAL_STORAGE];
    for (name, _) in list.pairs() {
        if STANDARD.contains(&name.text()) || is_scalar(name.text()) {
            continue;
        }
        let help = match closest(name.text(), STANDARD) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => "an extended resource has a domain, as in nvidia.com/gpu".into(),
        };
        name.fail("there is no such resource for a container", help);
    }
    list.resource_list()
}

fn status(value: Value<'_>, spec: &PodSpec) -> PodStatus {
    const PHASES: [(&str, Phase); 5] = [
        ("Pending", Phase::Pending),
        ("Running", Phase::Running),
        ("Succeeded", Phase::Succeeded),
        ("Failed", Phase::Failed),
        ("Unknown", Phase::Unknown),
    ];
    let containers = granted_to_containers(value);
    let pod =
        granted(value).filter(|it| !spec.resources.requests.is_empty() && is_unlike(it, &spec.resources.requests));
    let phase = value.get("phase").choice(&PHASES);
    let start_time = value.get("startTime").time();
    let nominated_node_name = value.get("nominatedNodeName").optional_name();

    let conditions = value.get("conditions");
    let not_scheduled = conditions.items().find(|condition| {
        condition.peek("type").text() == "PodScheduled" && condition.peek("status").text() == "False"
    });
    let unschedulable = not_scheduled.filter(|condition| condition.peek("reason").text() == "Unschedulable");
    let ready = conditions.items().find(|condition| condition.peek("type").text() == "Ready");
    let mut status = PodStatus {
        phase,
        start_time,
        nominated_node_name,
        unschedulable_message: unschedulable.map(|condition| condition.peek("message").text().into()),
        unscheduled: not_scheduled.is_some(),
        readiness: ready.map(readiness),
        preempted: has_true_condition(conditions, "DisruptionTarget", "PreemptionByScheduler"),
        resize: None,
        oom_kills: container_statuses(value).filter_map(|status| oom_kill(status, spec)).collect(),
        resource_claim_statuses: value.get("resourceClaimStatuses").list().map(claim_status).collect(),
        extended_resource_claim: value
            .get("extendedResourceClaimStatus")
            .get("resourceClaimName")
            .optional_name()
            .map(Box::new),
    };
    if pod.is_some() || differs_from_spec(&containers, spec) {
        let infeasible = has_true_condition(conditions, "PodResizePending", "Infeasible");
        let pending = conditions.items().find(|condition| condition.peek("type").text() == "PodResizePending");
        let pending_since = pending.and_then(|condition| lenient_time(condition.peek("lastTransitionTime")));
        status.resize = Some(Box::new(Resize { containers, pod, infeasible, pending_since }));
    }
    status
}

fn has_true_condition(conditions: Value<'_>, r#type: &str, reason: &str) -> bool {
    conditions.list().any(|condition| {
        condition.get("type").text() == r#type
            && condition.get("reason").text() == reason
            && condition.get("status").text() == "True"
    })
}

fn readiness(condition: Value<'_>) -> Readiness {
    let status = match condition.peek("status").text() {
        "Unknown" => None,
        word => Some(word == "True"),
    };
    Readiness { status, since: condition.peek("lastTransitionTime").time().unwrap_or_default() }
}

fn claim_status(entry: Value<'_>) -> (Str, Option<Str>) {
    (entry.get("name").name(), entry.get("resourceClaimName").optional_name())
}

/// Returns what the kubelet holds for a container or a pod, if its status says.
///
/// Upstream: `staging/src/k8s.io/component-helpers/resource/helpers.go`.
fn granted(status: Value<'_>) -> Option<Granted> {
    let actuated = status.get("resources").present()?.get("requests").resource_list();
    Some(Granted { allocated: status.get("allocatedResources").resource_list(), actuated })
}

fn container_statuses(pod_status: Value<'_>) -> impl Iterator<Item = Value<'_>> {
    pod_status.get("containerStatuses").list().chain(pod_status.get("initContainerStatuses").list())
}

fn granted_to_containers(pod_status: Value<'_>) -> Vec<(Str, Granted)> {
    container_statuses(pod_status).filter_map(|status| Some((status.get("name").name(), granted(status)?))).collect()
}

/// Returns how the container's present or last run ended, if that was for lack of memory.
fn oom_kill(status: Value<'_>, spec: &PodSpec) -> Option<OomKill> {
    let mut endings = ["state", "lastState"].into_iter().map(|state| status.peek(state).peek("terminated"));
    let ending = endings.find(|ending| ending.peek("reason").text() == "OOMKilled")?;
    let container = spec.container(status.peek("name").text())?;
    // During a resize the spec has the new limit, and the status the one in force.
    let in_force = status.peek("resources").peek("limits").resource_list();
    let limit = in_force.get(MEMORY).or(container.resources.limits.get(MEMORY));
    let at = lenient_time(ending.peek("finishedAt"))?;
    let is_down = lenient_time(status.peek("state").peek("running").peek("startedAt")).is_none();
    Some(OomKill { container: container.name.clone(), at, limit: limit.map(|limit| limit.units()), is_down })
}

/// Whether a pod's status has another amount than its spec, of a resource that the spec names.
fn is_unlike(granted: &Granted, wanted: &ResourceList) -> bool {
    let most = granted.most();
    wanted.iter().any(|(name, amount)| most.get(name).is_some_and(|held| held != amount))
}

fn differs_from_spec(granted: &[(Str, Granted)], spec: &PodSpec) -> bool {
    spec.all_containers().any(|container| {
        granted.iter().any(|(name, granted)| *name == container.name && granted.most() != container.resources.requests)
    })
}
