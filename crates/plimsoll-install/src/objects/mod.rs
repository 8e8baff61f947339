//! What an installation consists of, as data. `charts/plimsoll` gives the same, but for the Namespace and the settings.

mod content;
mod metrics_api;
mod monitoring;
mod object;
mod priority;
pub mod rbac;
mod replicas;
#[cfg(test)]
mod tests;
pub mod webhook;

use anyhow::Result;
use plimsoll_client::ApiPath;
use plimsoll_model::installed::{AUTOSCALER_LEASE, NAME, REBALANCER_LEASE, SCHEDULER_LEASE, SIZER_LEASE, tls_secret};
use plimsoll_model::{Checkpoint, Kind, Part, Parts, SizesCheckpoint};
use serde_json::{Value, json};

pub(crate) use self::content::{keep_replicas_writes, settings_of};
pub(crate) use self::object::{KUBE_SYSTEM, NAME_LABEL, is_of_kind, is_ours, labelled};
pub use self::object::{collection_of, path_of};
use self::replicas::Replicas;
use crate::values::{Overrides, Values};

/// The namespace that the replicas run in, unless another is given.
pub const DEFAULT_NAMESPACE: &str = "plimsoll-system";
/// The image that the replicas run, unless another is given. `cargo xtask image` builds it under this name.
pub const DEFAULT_IMAGE: &str = concat!("plimsoll:", env!("CARGO_PKG_VERSION"));
/// The name of the ConfigMap in which `install` keeps the settings that it has been given, under [`SETTINGS_KEY`].
pub(crate) const SETTINGS: &str = "plimsoll-settings";
pub(crate) const SETTINGS_KEY: &str = "values.json";

const CRDS: &[&str] = &[
    include_str!("../../embedded/crds/autoscalers.yaml"),
    include_str!("../../embedded/crds/loadpolicies.yaml"),
    include_str!("../../embedded/crds/moves.yaml"),
    include_str!("../../embedded/crds/rebalancepolicies.yaml"),
];

/// The choices that an installation's objects follow from.
#[derive(Clone, Debug)]
pub struct Installation {
    pub(crate) namespace: String,
    pub(crate) values: Values,
    /// The parts that run. They may be fewer than the settings ask for.
    pub(crate) parts: Parts,
    /// Whether there is a ServiceMonitor, which needs the Prometheus operator.
    pub(crate) service_monitor: bool,
    /// The settings to keep in the cluster for the next upgrade, if any are kept.
    pub(crate) recorded: Option<Overrides>,
}

impl Installation {
    /// Returns the installation for a cluster that cannot be seen.
    ///
    /// It has the metrics part only if that is named, since its APIService would replace any other server's.
    pub fn unseen(namespace: &str, given: &Overrides) -> Result<Self> {
        let values = given.values()?;
        given.check_against(values.parts())?;
        let parts = Parts { metrics: values.names(Part::Metrics), ..values.parts() };
        Ok(Self { namespace: namespace.into(), values, parts, service_monitor: false, recorded: None })
    }

    /// Returns the installation that has every object that any in this namespace could have.
    pub(crate) fn with_everything(namespace: &str) -> Self {
        let values = Values { manage_hpa: true, priority_class_name: NAME.into(), ..Values::default() };
        let recorded = Some(Overrides::default());
        Self { namespace: namespace.into(), values, parts: Parts::ALL, service_monitor: true, recorded }
    }

    /// Returns the parts that run.
    pub fn parts(&self) -> Parts {
        self.parts
    }

    /// Returns all of its objects but the CRDs and the Namespace. Each comes after those that it needs.
    pub fn objects(&self) -> Vec<Value> {
        let namespace = self.namespace.as_str();
        let all_replicas = Replicas::of(self.parts, self.values.single_deployment);
        let mut objects = Vec::new();
        if let Some(recorded) = &self.recorded {
            let data = json!({"data": {SETTINGS_KEY: json!(recorded).to_string()}});
            objects.push(labelled(Kind::ConfigMap, Some(namespace), SETTINGS, data));
        }
        for replicas in &all_replicas {
            objects.extend(self.rights_of(replicas));
        }
        objects.extend(rbac::of_users(NAME, self.parts.metrics));
        if self.values.priority_class_name == NAME {
            objects.push(priority::class());
        }
        objects.extend(priority::flow_schemas(namespace, all_replicas.iter().map(|replicas| replicas.name.as_str())));
        // The replicas fill these in, and so need no right to create any ConfigMap or Secret.
        objects.extend(histories(self.parts));
        for replicas in all_replicas.iter().filter(|replicas| replicas.has_certificate()) {
            objects.push(labelled(
                Kind::Secret,
                Some(namespace),
                &tls_secret(&replicas.name),
                json!({"type": "Opaque"}),
            ));
        }
        for replicas in &all_replicas {
            objects.extend(replicas.objects(namespace, &self.values));
        }
        if self.service_monitor {
            objects.extend(monitoring::objects(namespace));
        }
        if let Some(sizer) = all_replicas.iter().find(|replicas| replicas.parts.sizer) {
            objects.push(webhook::configuration(namespace, &sizer.name, 443));
        }
        if self.parts.metrics {
            objects.push(metrics_api::api_service(namespace));
        }
        objects
    }

    /// Returns the objects that an installation with other settings could have left, in the same order.
    pub(crate) fn unwanted_objects(&self) -> Vec<Value> {
        let mut kept: Vec<ApiPath> = self.objects().iter().map(path_of).collect();
        kept.extend(histories(Parts::ALL).iter().map(path_of));
        let mut all = Self::with_everything(&self.namespace).objects();
        all.retain(|object| !kept.contains(&path_of(object)));
        all
    }

    /// Returns the account of one Deployment, with the roles and bindings of its own parts alone.
    fn rights_of(&self, replicas: &Replicas) -> Vec<Value> {
        let mut grants = rbac::of_parts(replicas.parts, self.values.manage_hpa);
        if replicas.has_certificate() {
            grants.extend(rbac::of_certificates(&self.namespace, &replicas.name, replicas.parts));
        }
        let account = json!({"kind": "ServiceAccount", "name": replicas.name, "namespace": self.namespace});
        let mut objects: Vec<Value> = grants.iter().flat_map(|grant| grant.objects(NAME, &account)).collect();
        objects.push(labelled(Kind::ServiceAccount, Some(&self.namespace), &replicas.name, json!({})));
        objects
    }
}

/// Returns the ConfigMaps for these parts' history. That took days to learn, so only `uninstall --purge` deletes them.
pub(crate) fn histories(parts: Parts) -> Vec<Value> {
    let of_load = parts.scheduler.then_some(Checkpoint::NAME);
    let of_sizes = SizesCheckpoint::NAMES.into_iter().filter(|_| parts.sizer);
    let config_map = |name: &str| {
        let mut history = labelled(Kind::ConfigMap, Some(KUBE_SYSTEM), name, json!({}));
        history["metadata"]["annotations"] = json!({"helm.sh/resource-policy": "keep"});
        history
    };
    of_load.into_iter().chain(of_sizes).map(config_map).collect()
}

/// Returns the Leases, which the replicas make themselves.
pub(crate) fn leases() -> [Value; 4] {
    [SCHEDULER_LEASE, AUTOSCALER_LEASE, SIZER_LEASE, REBALANCER_LEASE]
        .map(|name| labelled(Kind::Lease, Some(KUBE_SYSTEM), name, json!({})))
}

/// Returns the CustomResourceDefinitions of Plimsoll's own kinds.
pub fn crds() -> Vec<Value> {
    CRDS.iter().map(|yaml| serde_saphyr::from_str(yaml).expect("the CRDs are generated")).collect()
}

/// Returns a Namespace with the label by which `uninstall` knows that `install` made it.
pub fn namespace(name: &str) -> Value {
    labelled(Kind::Namespace, None, name, json!({}))
}

/// Writes objects as a stream of YAML documents, as `kubectl apply` takes them.
pub fn to_yaml(objects: &[Value]) -> Result<String> {
    let mut yaml = String::new();
    for object in objects {
        yaml += "---\n";
        yaml += &serde_saphyr::to_string(object)?;
    }
    Ok(yaml)
}
