//! The Deployments, and what points at their pods.

use plimsoll_model::installed::{NAME, SCHEDULER_LEASE};
use plimsoll_model::{Kind, Part, Parts};
use serde_json::{Value, json};

use super::DEFAULT_IMAGE;
use super::object::{NAME_LABEL, labelled};
use crate::values::Values;

/// The control planes of EKS and GKE may reach this port by default, as it is the kubelet's.
const DEFAULT_PORT: u16 = 10250;
/// On a node's own network, the kubelet has the other.
const DEFAULT_HOST_PORT: u16 = 10260;
/// With this label, selectors leave out a static pod of Plimsoll's, should that carry our name.
const COMPONENT_LABEL: &str = "app.kubernetes.io/component";
/// The configuration is in the pods' own template, so that a change rolls out, and a rollback takes it back.
const CONFIG_ANNOTATION: &str = "plimsoll.dev/scheduler-config";

/// The pods of one Deployment.
pub(super) struct Replicas {
    /// The name of the Deployment, and of its ServiceAccount, Service and budget.
    pub(super) name: String,
    pub(super) parts: Parts,
    component: &'static str,
    /// On the host's network, how far its port is from the given one, so that all Deployments can share a node.
    port_offset: u16,
}

impl Replicas {
    /// Returns a Deployment for each part, or one for them all.
    ///
    /// The one with the metrics part has one name either way, so that it rolls over and the API has no gap. It is last,
    /// since in an upgrade it may have the other parts until their own Deployments are ready.
    pub(super) fn of(parts: Parts, is_single: bool) -> Vec<Self> {
        let main = |parts| Self { name: NAME.into(), parts, component: "server", port_offset: 0 };
        if is_single {
            return vec![main(parts)];
        }
        let mut all = Vec::new();
        for (part, port_offset) in
            [(Part::Scheduler, 1), (Part::Autoscaler, 2), (Part::Sizer, 3), (Part::Rebalancer, 4)]
        {
            if parts.contains(part) {
                let name = format!("{NAME}-{}", part.name());
                all.push(Self { name, parts: Parts::from_iter([part]), component: part.name(), port_offset });
            }
        }
        if parts.metrics {
            all.push(main(Parts::from_iter([Part::Metrics])));
        }
        all
    }

    /// Says whether the API server calls these pods, which then share a certificate.
    pub(super) fn has_certificate(&self) -> bool {
        self.parts.metrics || self.parts.sizer
    }

    /// Returns the Service, the PodDisruptionBudget and the Deployment.
    pub(super) fn objects(&self, namespace: &str, values: &Values) -> [Value; 3] {
        let selector = json!({"matchLabels": self.labels()});
        let service =
            json!({"selector": self.labels(), "ports": [{"name": "https", "port": 443, "targetPort": "https"}]});
        let budget = json!({"maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow", "selector": selector});
        let template = json!({"metadata": self.pod_metadata(values), "spec": self.pod_spec(values)});
        let mut deployment = json!({"replicas": values.replicas, "selector": selector, "template": template});
        if values.host_network {
            // A new pod may need the port of an old one.
            deployment["strategy"] = json!({"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}});
        }
        [(Kind::Service, service), (Kind::PodDisruptionBudget, budget), (Kind::Deployment, deployment)]
            .map(|(kind, spec)| labelled(kind, Some(namespace), &self.name, json!({"spec": spec})))
    }

    fn labels(&self) -> Value {
        json!({NAME_LABEL: NAME, COMPONENT_LABEL: self.component})
    }

    fn has_config(&self, values: &Values) -> bool {
        // The sizer and the rebalancer play their steps with the same profiles.
        (self.parts.scheduler || self.parts.sizer || self.parts.rebalancer) && !values.scheduler_config.is_empty()
    }

    fn port(&self, values: &Values) -> u16 {
        match (values.port, values.host_network) {
            (0, false) => DEFAULT_PORT,
            (0, true) => DEFAULT_HOST_PORT + self.port_offset,
            (port, false) => port,
            (port, true) => port + self.port_offset,
        }
    }

    fn pod_metadata(&self, values: &Values) -> Value {
        let mut labels = json!(values.pod_labels);
        labels[NAME_LABEL] = NAME.into();
        labels[COMPONENT_LABEL] = self.component.into();
        let mut annotations = json!(values.pod_annotations);
        if self.has_config(values) {
            annotations[CONFIG_ANNOTATION] = json!(values.scheduler_config).to_string().into();
        }
        without_empty_fields(json!({"labels": labels, "annotations": annotations}))
    }

    fn pod_spec(&self, values: &Values) -> Value {
        let mut volumes = values.extra_volumes.clone();
        if self.has_config(values) {
            let field = json!({"fieldPath": format!("metadata.annotations['{CONFIG_ANNOTATION}']")});
            let items = json!([{"path": "scheduler.json", "fieldRef": field}]);
            volumes.push(json!({"name": "scheduler-config", "downwardAPI": {"items": items}}));
        }
        let mut spec = json!({
            "serviceAccountName": self.name,
            "priorityClassName": values.priority_class_name,
            "nodeSelector": values.node_selector,
            "tolerations": values.tolerations,
            "affinity": values.affinity,
            "imagePullSecrets": values.image_pull_secrets,
            "volumes": volumes,
            "securityContext": {
                "runAsNonRoot": true,
                "runAsUser": 65532,
                "runAsGroup": 65532,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "topologySpreadConstraints": [{
                "maxSkew": 1,
                "topologyKey": "kubernetes.io/hostname",
                "whenUnsatisfiable": "ScheduleAnyway",
                "labelSelector": {"matchLabels": self.labels()},
            }],
            "containers": [self.container(values)],
        });
        if values.host_network {
            spec["hostNetwork"] = true.into();
            spec["dnsPolicy"] = "ClusterFirstWithHostNet".into();
        }
        without_empty_fields(spec)
    }

    fn container(&self, values: &Values) -> Value {
        let probe = |path: &str, period_seconds: u32| {
            let get = json!({"path": path, "port": "https", "scheme": "HTTPS"});
            json!({"httpGet": get, "periodSeconds": period_seconds, "timeoutSeconds": 5, "failureThreshold": 6})
        };
        let mut mounts = values.extra_volume_mounts.clone();
        if self.has_config(values) {
            mounts.push(json!({"name": "scheduler-config", "mountPath": "/etc/plimsoll", "readOnly": true}));
        }
        without_empty_fields(json!({
            "name": NAME,
            "image": if values.image.is_empty() { DEFAULT_IMAGE } else { &values.image },
            "imagePullPolicy": "IfNotPresent",
            "args": self.args(values),
            "ports": [{"name": "https", "containerPort": self.port(values)}],
            "livenessProbe": probe("/livez", 10),
            "readinessProbe": probe("/readyz", 2),
            "resources": values.resources,
            "volumeMounts": mounts,
            "securityContext": {
                "allowPrivilegeEscalation": false,
                "capabilities": {"drop": ["ALL"]},
                "readOnlyRootFilesystem": true,
            },
        }))
    }

    fn args(&self, values: &Values) -> Vec<String> {
        let parts = self.parts;
        let mut args = vec!["run".into(), format!("--only={parts}"), format!("--listen=:{}", self.port(values))];
        if self.has_certificate() {
            // The image has no shell for a preStop hook, so the program itself outlasts its place in the Service.
            args.extend(["--manage-certificate".into(), "--shutdown-delay=10s".into()]);
        }
        if self.has_certificate() && self.name != NAME {
            args.push(format!("--certificate-service={}", self.name));
        }
        if parts.metrics && values.kubelet_insecure_tls {
            args.push("--kubelet-insecure-tls".into());
        }
        if parts.autoscaler && values.manage_hpa {
            args.push("--manage-hpa".into());
        }
        if parts.sizer && values.manage_vpa {
            args.push("--manage-vpa".into());
        }
        if self.has_config(values) {
            // The Lease would otherwise be named for the first profile, and the role covers only this one.
            args.push("--config=/etc/plimsoll/scheduler.json".into());
            args.push(format!("--leader-elect-resource-name={SCHEDULER_LEASE}"));
        }
        args.extend(values.extra_args.iter().cloned());
        args
    }
}

/// Leaves out the settings that hold nothing, so that no field is claimed that another tool may want to manage.
fn without_empty_fields(mut object: Value) -> Value {
    let empty = [json!(""), json!([]), json!({})];
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !empty.contains(value));
    }
    object
}
