//! Backlogs of pods, each of which stresses another part of a scheduler.

use clap::ValueEnum;
use serde_json::{Value, json};

use crate::gpus;

const HOST: &str = "kubernetes.io/hostname";
const ZONE: &str = "topology.kubernetes.io/zone";
/// The nodes have the version of the kube-scheduler that is timed, so that both decide alike.
const PEER_VERSION: &str = "v1.34.3";
/// The priority classes of `preemption`.
const LOW: (&str, i32) = ("low", 0);
const HIGH: (&str, i32) = ("high", 1000);

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Workload {
    /// Identical pods with no rules
    Basic,
    /// One app, spread strictly over zones and loosely over hosts
    Spread,
    /// Apps of 1,000 pods that must not share a host
    AntiAffinity,
    /// Apps of 100 pods that prefer the previous app's zone, and hosts without their own
    SoftAffinity,
    /// Interleaved apps of all these kinds and of many sizes, some tied to a pool
    Mixed,
    /// Every pod has requests of its own, so nothing can be reused
    Unique,
    /// Identical pods on full nodes, each of which must evict two of lower priority
    Preemption,
    /// Identical pods that each claim a GPU, on 1,000 nodes of eight
    Devices,
}

/// What sets one pod of a backlog apart from another.
struct PodShape {
    /// The workload whose affinity or spread the pod has.
    rules: Workload,
    /// The number of the pod's app.
    app: usize,
    /// The pod's request, in millicores.
    cpu: usize,
    /// The pod's request, in mebibytes.
    memory: usize,
}

/// Four sizes in three zones. One node in ten is in a tainted pool.
pub(crate) fn nodes(count: usize) -> Vec<Value> {
    let mut rng = fastrand::Rng::with_seed(1);
    let node = |i| {
        let name = format!("node-{i}");
        let cpus = 8 << rng.u32(..4);
        let pool = if rng.u8(..10) == 0 { "batch" } else { "general" };
        let taints = if pool == "batch" { json!([{"key": "batch", "effect": "NoSchedule"}]) } else { json!([]) };
        let size = json!({"cpu": cpus.to_string(), "memory": format!("{}Gi", cpus * 4), "pods": "110"});
        let labels = json!({HOST: name, ZONE: format!("zone-{}", i % 3), "pool": pool});
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels},
               "spec": {"taints": taints}, "status": {"capacity": size, "allocatable": size, "nodeInfo": {"kubeletVersion": PEER_VERSION}}})
    };
    (0..count).map(node).collect()
}

impl Workload {
    pub(crate) fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }

    pub(crate) fn pods(self, count: usize) -> Vec<Value> {
        let mut rng = fastrand::Rng::with_seed(2);
        let pod = |i: usize| {
            let PodShape { rules, app, cpu, memory } = self.shape(i, count, &mut rng);
            let mut spec = rules.rules(app);
            spec["containers"] = json!([{"name": "main", "image": "example.com/app:1",
                                         "resources": {"requests": {"cpu": format!("{cpu}m"), "memory": format!("{memory}Mi")}}}]);
            if self == Self::Preemption {
                set_priority(&mut spec, HIGH);
            }
            if self == Self::Devices {
                spec["resourceClaims"] = json!([{"name": "gpu", "resourceClaimName": gpus::claim_name(i)}]);
            }
            if self == Self::Mixed && app % 11 == 0 {
                spec["nodeSelector"] = json!({"pool": "batch"});
                spec["tolerations"] = json!([{"key": "batch", "operator": "Exists"}]);
            }
            json!({"apiVersion": "v1", "kind": "Pod", "spec": spec,
                   "metadata": {"name": format!("pod-{i:07}"), "labels": {"app": format!("app-{app}")}}})
        };
        (0..count).map(pod).collect()
    }

    /// What is in the cluster before the backlog, besides the nodes. Only `preemption` has anything: on each node four
    /// pods of one CPU that may be evicted, and one that may not and takes the rest.
    pub(crate) fn background(self, nodes: &[Value]) -> Vec<Value> {
        if self != Self::Preemption {
            return Vec::new();
        }
        let class = |(name, value): (&str, i32)| json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}, "value": value});
        let mut objects = vec![class(LOW), class(HIGH)];
        for node in nodes {
            let name = node["metadata"]["name"].as_str().unwrap_or_default();
            let n_cpus: usize =
                node["status"]["allocatable"]["cpu"].as_str().and_then(|it| it.parse().ok()).unwrap_or(4);
            for (i, (cpus, priority)) in [(1, LOW); 4].into_iter().chain([(n_cpus - 4, HIGH)]).enumerate() {
                // No kubelet runs, so only a pod with no grace period goes when it is evicted.
                let mut spec = json!({"nodeName": name, "terminationGracePeriodSeconds": 0, "containers": [
                    {"name": "main", "image": "example.com/app:1", "resources": {"requests": {"cpu": cpus.to_string()}}}]});
                set_priority(&mut spec, priority);
                objects.push(json!({"apiVersion": "v1", "kind": "Pod", "spec": spec,
                                    "metadata": {"name": format!("running-{name}-{i}"), "labels": {"app": "running"}},
                                    "status": {"phase": "Running"}}));
            }
        }
        objects
    }

    /// Picks the shape of the pod at position `i` in a backlog of `count`.
    fn shape(self, i: usize, count: usize, rng: &mut fastrand::Rng) -> PodShape {
        let usual = PodShape { rules: self, app: 0, cpu: 100, memory: 500 };
        match self {
            Self::Basic | Self::Spread | Self::Devices => usual,
            Self::AntiAffinity => PodShape { app: i / 1000, ..usual },
            Self::SoftAffinity => PodShape { app: i / 100, ..usual },
            Self::Preemption => PodShape { cpu: 2000, ..usual },
            Self::Unique => PodShape { app: i, cpu: 40 + i % 503, memory: 50 + i % 997, ..usual },
            Self::Mixed => {
                // The lesser of two draws, so that apps range from a pod or two to about eighty.
                let app = rng.usize(..=count / 40).min(rng.usize(..=count / 40));
                let rules = match app % 7 {
                    0..=2 => Self::Basic,
                    3 | 4 => Self::Spread,
                    5 => Self::AntiAffinity,
                    _ => Self::SoftAffinity,
                };
                PodShape { rules, app, cpu: [50, 100, 250, 500, 1000][app % 5], memory: 128 << (app % 4) }
            }
        }
    }

    /// The affinity or spread of the pods of one app.
    pub(crate) fn rules(self, app: usize) -> Value {
        let selector = |app: usize| json!({"matchLabels": {"app": format!("app-{app}")}});
        let term = |app, key| json!({"labelSelector": selector(app), "topologyKey": key});
        let prefer = |weight, term| json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": weight, "podAffinityTerm": term}]});
        let spread = |key, otherwise| json!({"labelSelector": selector(app), "topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": otherwise});
        match self {
            Self::Spread => {
                json!({"topologySpreadConstraints": [spread(ZONE, "DoNotSchedule"), spread(HOST, "ScheduleAnyway")]})
            }
            Self::AntiAffinity => {
                json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term(app, HOST)]}}})
            }
            Self::SoftAffinity => {
                json!({"affinity": {"podAffinity": prefer(30, term(app.saturating_sub(1), ZONE)), "podAntiAffinity": prefer(100, term(app, HOST))}})
            }
            _ => json!({}),
        }
    }
}

/// Gives a pod of `preemption` its priority, and lets it on to every node.
fn set_priority(spec: &mut Value, (class, priority): (&str, i32)) {
    spec["priorityClassName"] = json!(class);
    spec["priority"] = json!(priority);
    spec["tolerations"] = json!([{"operator": "Exists"}]);
}

// What a benchmark schedules. A doc comment here would replace the help of the commands that take it.
#[derive(clap::Args)]
pub(crate) struct Backlog {
    /// All of them, if none is named
    workloads: Vec<Workload>,
    #[arg(long, default_value_t = 5000)]
    pub(crate) nodes: usize,
    #[arg(long, default_value_t = 10_000)]
    pub(crate) pods: usize,
}

impl Backlog {
    pub(crate) fn workloads(&self) -> &[Workload] {
        if self.workloads.is_empty() { Workload::value_variants() } else { &self.workloads }
    }

    /// The workloads whose pods are bound with no other write.
    pub(crate) fn workloads_with_room(&self) -> impl Iterator<Item = &Workload> {
        self.workloads().iter().filter(|workload| !matches!(workload, Workload::Preemption | Workload::Devices))
    }

    /// Whether every workload is timed, and not only some that are named.
    pub(crate) fn is_whole(&self) -> bool {
        self.workloads.is_empty()
    }
}

/// Gives the pods to the `plimsoll` profile, and returns samples for every node and for a running pod of every app.
pub(crate) fn with_load(nodes: &[Value], pods: &mut [Value]) -> Vec<Value> {
    let mut rng = fastrand::Rng::with_seed(3);
    let mut usage =
        |most: u32| json!({"cpu": format!("{}m", rng.u32(..most)), "memory": format!("{}Mi", rng.u32(..2 * most))});
    let sample = |kind, name: &Value, field: &str, value| {
        json!({"apiVersion": "metrics.k8s.io/v1beta1", "kind": kind, "metadata": {"name": name},
               "timestamp": "2026-01-01T00:00:00Z", "window": "15s", field: value})
    };
    let mut objects =
        Vec::from_iter(nodes.iter().map(|node| sample("NodeMetrics", &node["metadata"]["name"], "usage", usage(6000))));
    let mut apps = std::collections::HashSet::new();
    for pod in pods {
        let app = pod["metadata"]["labels"]["app"].clone();
        pod["metadata"]["ownerReferences"] = json!([{"kind": "ReplicaSet", "name": app, "controller": true}]);
        pod["spec"]["schedulerName"] = json!("plimsoll");
        if apps.insert(app.to_string()) {
            let mut running = pod.clone();
            running["metadata"]["name"] = app.clone();
            running["spec"]["nodeName"] = nodes[apps.len() % nodes.len()]["metadata"]["name"].clone();
            objects.extend([
                running,
                sample("PodMetrics", &app, "containers", json!([{"name": "main", "usage": usage(600)}])),
            ]);
        }
    }
    objects
}

/// A Deployment for each app's pods, with a disruption budget.
pub(crate) fn as_deployments(pods: Vec<Value>) -> Vec<Value> {
    let mut apps = std::collections::BTreeMap::new();
    for pod in pods {
        let (replicas, _) = apps.entry(pod["metadata"]["labels"]["app"].to_string()).or_insert((0, pod));
        *replicas += 1;
    }
    let objects = |(replicas, pod): (u32, Value)| {
        let labels = &pod["metadata"]["labels"];
        let metadata = json!({"name": labels["app"]});
        let selector = json!({"matchLabels": labels});
        let template = json!({"metadata": {"labels": labels}, "spec": pod["spec"]});
        [
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata,
                   "spec": {"replicas": replicas, "selector": selector, "template": template}}),
            json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata,
                   "spec": {"selector": selector, "maxUnavailable": 1}}),
        ]
    };
    apps.into_values().flat_map(objects).collect()
}
