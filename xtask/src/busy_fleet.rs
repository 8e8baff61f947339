//! A full cluster with priorities and budgets, as `kubectl get` would dump it.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::workloads::{Workload, nodes};

const PRIORITIES: [(&str, i32); 4] = [("batch", 0), ("service", 100), ("critical", 10_000), ("node", 1_000_000)];
const N_DAEMON_SETS: usize = 4;
/// The share of each node's CPU that is requested, in percent.
const FULLNESS: usize = 80;
const CREATED: &str = "2026-01-01T00:00:00Z";

/// The dump, and two changes to play on it.
pub(crate) struct Fleet {
    pub(crate) dump: Vec<Value>,
    /// Every workload with a new image.
    pub(crate) rollout: Vec<Value>,
    /// Two large pods a node, which must preempt.
    pub(crate) urgent: Vec<Value>,
}

/// What is left of a node for the next workloads.
struct Space {
    name: String,
    millicores: usize,
    n_pods: usize,
}

/// What sets one workload apart from another.
struct Shape {
    number: usize,
    millicores: usize,
    priority: (&'static str, i32),
    /// The workload whose affinity or spread the pods have.
    rules: Workload,
}

impl Fleet {
    pub(crate) fn new(n_nodes: usize) -> Self {
        let mut rng = Rng::with_seed(4);
        let mut fleet = Self { dump: nodes(n_nodes), rollout: Vec::new(), urgent: Vec::new() };
        let mut zones: [Vec<Space>; 3] = Default::default();
        let mut all_nodes = Vec::new();
        for (i, node) in fleet.dump.iter_mut().enumerate() {
            let name = node["metadata"]["name"].as_str().unwrap_or_default().to_owned();
            let n_cpus: usize =
                node["status"]["allocatable"]["cpu"].as_str().and_then(|it| it.parse().ok()).unwrap_or(0);
            node["spec"]["taints"] = json!([]);
            node["metadata"] = stored(node["metadata"].take());
            all_nodes.push(Some(name.clone()));
            zones[i % 3].push(Space { name, millicores: n_cpus * 10 * FULLNESS, n_pods: 100 });
        }
        for (name, value) in PRIORITIES {
            let metadata = stored(json!({"name": name}));
            fleet.dump.push(json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": metadata, "value": value}));
        }
        for number in 0..N_DAEMON_SETS {
            fleet.add(
                "DaemonSet",
                &Shape { number, millicores: 25, priority: PRIORITIES[3], rules: Workload::Basic },
                &all_nodes,
            );
        }

        let mut number = N_DAEMON_SETS;
        while zones.iter().all(|zone| !zone.is_empty()) {
            let rules =
                [Workload::Spread, Workload::AntiAffinity, Workload::SoftAffinity].get(rng.usize(..10)).copied();
            let shape = Shape {
                number,
                millicores: (100 << rng.u32(..5)) + 10 * rng.usize(..40),
                priority: PRIORITIES[[0, 1, 1, 1, 2][rng.usize(..5)]],
                rules: rules.unwrap_or(Workload::Basic),
            };
            let replicas = if rng.u8(..20) == 0 { 45 } else { rng.usize(1..7) };
            fleet.add("Deployment", &shape, &take_room(&mut zones, replicas, shape.millicores, &mut rng));
            number += 1;
        }
        // Half of these are too large for any node, and the others for what is left of one.
        for number in number..number + n_nodes / 8 {
            let millicores = 40_000 + 100 * rng.usize(..500);
            fleet.add(
                "Deployment",
                &Shape { number, millicores, priority: PRIORITIES[0], rules: Workload::Basic },
                &[None, None],
            );
        }
        let urgent = Shape { number: usize::MAX, millicores: 8000, priority: PRIORITIES[2], rules: Workload::Basic };
        fleet.urgent.push(urgent.manifest("Deployment", 2 * n_nodes, 1));
        fleet
    }

    /// The name of a Deployment whose pods are Pending.
    pub(crate) fn stuck_deployment(&self) -> &str {
        self.rollout.last().and_then(|last| last["metadata"]["name"].as_str()).unwrap_or_default()
    }

    /// Adds a workload with a pod for each of the nodes. A pod with no node is Pending.
    fn add(&mut self, kind: &str, shape: &Shape, nodes: &[Option<String>]) {
        self.rollout.push(shape.manifest(kind, nodes.len(), 2));
        let mut owner = shape.manifest(kind, nodes.len(), 1);
        owner["metadata"] = stored(owner["metadata"].take());
        self.dump.push(owner.clone());
        let name = shape.name();
        if kind == "Deployment" {
            let metadata = owned_by(&owner, json!({"name": format!("{name}-1"), "namespace": shape.namespace()}));
            owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": metadata, "spec": owner["spec"]});
            self.dump.push(owner.clone());
        }
        if kind == "Deployment" && nodes.len() > 1 && shape.number.is_multiple_of(2) {
            let metadata = stored(json!({"name": name, "namespace": shape.namespace()}));
            self.dump.push(json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata,
                                  "spec": {"selector": owner["spec"]["selector"], "maxUnavailable": 1}}));
        }
        let template = &owner["spec"]["template"];
        for (i, node) in nodes.iter().enumerate() {
            let labels = &template["metadata"]["labels"];
            let metadata = json!({"name": format!("{name}-1-{i}"), "namespace": shape.namespace(), "labels": labels});
            let mut spec = template["spec"].clone();
            spec["priority"] = json!(shape.priority.1);
            spec["nodeName"] = json!(node);
            let started = format!("2026-01-01T{:02}:{:02}:00Z", shape.number % 24, (shape.number / 24 + i) % 60);
            let status = match node {
                Some(_) => {
                    json!({"phase": "Running", "startTime": started, "conditions": [{"type": "Ready", "status": "True"}]})
                }
                None => {
                    json!({"phase": "Pending", "conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]})
                }
            };
            let metadata = owned_by(&owner, metadata);
            self.dump
                .push(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": status}));
        }
    }
}

impl Shape {
    fn name(&self) -> String {
        format!("app-{}", self.number)
    }

    fn namespace(&self) -> String {
        format!("team-{}", self.number / 20)
    }

    fn manifest(&self, kind: &str, replicas: usize, version: u32) -> Value {
        let labels = json!({"app": self.name()});
        let requests = json!({"cpu": format!("{}m", self.millicores), "memory": format!("{}Mi", self.millicores * (1 + self.number % 3))});
        let mut pod = self.rules.rules(self.number);
        pod["priorityClassName"] = json!(self.priority.0);
        pod["containers"] = json!([{"name": "main", "image": format!("example.com/app:{version}"), "resources": {"requests": requests}}]);
        let mut spec =
            json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
        if kind == "Deployment" {
            spec["replicas"] = json!(replicas);
        }
        json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": self.name(), "namespace": self.namespace()}, "spec": spec})
    }
}

/// Finds distinct nodes for some replicas, taking the zones in turn. A node that is too full is not offered again.
fn take_room(zones: &mut [Vec<Space>; 3], replicas: usize, millicores: usize, rng: &mut Rng) -> Vec<Option<String>> {
    let mut chosen = Vec::new();
    let first_zone = rng.usize(..zones.len());
    for turn in first_zone..first_zone + replicas {
        let zone = &mut zones[turn % zones.len()];
        let Some(place) = rng.choice(0..zone.len()) else { break };
        let space = &mut zone[place];
        if chosen.contains(&Some(space.name.clone())) {
            break;
        }
        chosen.push(Some(space.name.clone()));
        space.millicores = space.millicores.saturating_sub(millicores);
        space.n_pods -= 1;
        // The last pod may go past the node's share, but no pod is as large as what is kept free beyond that.
        if space.millicores < 1000 || space.n_pods == 0 {
            zone.swap_remove(place);
        }
    }
    chosen
}

/// Adds what the API server sets.
fn stored(mut metadata: Value) -> Value {
    metadata["uid"] = json!(format!("uid-{}", metadata["name"].as_str().unwrap_or_default()));
    metadata["resourceVersion"] = json!("1");
    metadata["creationTimestamp"] = json!(CREATED);
    metadata
}

fn owned_by(owner: &Value, mut metadata: Value) -> Value {
    metadata["ownerReferences"] = json!([{"apiVersion": "apps/v1", "kind": owner["kind"], "name": owner["metadata"]["name"],
                                          "uid": owner["metadata"]["uid"], "controller": true}]);
    stored(metadata)
}
