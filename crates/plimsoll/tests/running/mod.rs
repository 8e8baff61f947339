//! A dump of a running cluster, with one sample of its usage.

use serde_json::{Value, json};

pub(crate) const NOW: &str = "2026-06-01T12:00:00Z";
const LONG_AGO: &str = "2026-05-01T12:00:00Z";

#[derive(Default)]
pub(crate) struct Running {
    pub(crate) objects: Vec<Value>,
    millicores_by_node: Vec<(&'static str, u64)>,
}

impl Running {
    pub(crate) fn with(mut self, object: Value) -> Self {
        self.objects.push(object);
        self
    }

    /// Adds a node that uses so many millicores besides those of its pods.
    pub(crate) fn node(mut self, name: &'static str, n_cpus: u64, millicores: u64) -> Self {
        self.millicores_by_node.push((name, millicores));
        let size = json!({"cpu": n_cpus.to_string(), "memory": "16Gi", "pods": "110"});
        let status = json!({"allocatable": size, "conditions": [{"type": "Ready", "status": "True"}]});
        let metadata = json!({"name": name, "labels": {"kubernetes.io/hostname": name}});
        self.with(json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status}))
    }

    /// Adds a ReplicaSet with a pod on each of these nodes, which uses so many millicores.
    pub(crate) fn set(mut self, name: &str, nodes: &[&str], millicores: u64, edit_pod: impl Fn(&mut Value)) -> Self {
        let labels = json!({"app": name});
        let container = json!({"name": "main", "image": "web", "resources": {"requests": {"cpu": "100m"}}});
        let spec = json!({"schedulerName": "plimsoll", "containers": [container]});
        self.objects.push(json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": name, "uid": name},
            "spec": {"replicas": nodes.len(), "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}}}));
        let owner =
            json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "uid": name, "controller": true});
        for (i, node) in nodes.iter().enumerate() {
            let name = format!("{name}-{i}");
            let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "spec": spec,
                "metadata": {"name": name, "uid": name, "labels": labels, "ownerReferences": [owner]},
                "status": {"phase": "Running", "startTime": LONG_AGO, "conditions": [{"type": "Ready", "status": "True"}]}});
            pod["spec"]["nodeName"] = (*node).into();
            edit_pod(&mut pod);
            self.objects.push(pod);
            self.objects.push(json!({"apiVersion": "metrics.k8s.io/v1beta1", "kind": "PodMetrics", "metadata": {"name": name}, "timestamp": NOW,
                "containers": [{"name": "main", "usage": {"cpu": format!("{millicores}m"), "memory": "10Mi"}}]}));
            self.millicores_by_node.iter_mut().find(|(name, _)| name == node).unwrap().1 += millicores;
        }
        self
    }

    pub(crate) fn dump(mut self) -> String {
        for (name, millicores) in self.millicores_by_node {
            self.objects.push(json!({"apiVersion": "metrics.k8s.io/v1beta1", "kind": "NodeMetrics", "metadata": {"name": name}, "timestamp": NOW,
                "usage": {"cpu": format!("{millicores}m"), "memory": "1Gi"}}));
        }
        json!({"apiVersion": "v1", "kind": "List", "items": self.objects}).to_string()
    }
}
