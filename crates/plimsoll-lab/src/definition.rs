//! What a lab is, as `lab.json` in its folder says.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};

use plimsoll_model::Parts;
use serde::{Deserialize, Serialize};

use crate::component::Component;
use crate::programs::Programs;
use crate::slot::{GATEWAY, Slot};
use crate::subnet::Subnet;
use crate::virtual_nodes::Pace;

/// The version of a lab's folder as a whole. Adding a field that has a default does not change it.
pub(crate) const FORMAT: u32 = 1;

/// All about a lab that is fixed when it is made.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Definition {
    /// The [`FORMAT`] of the Plimsoll that made the lab.
    pub(crate) format: u32,
    /// The lab's name, which is also its folder's.
    pub(crate) name: String,
    /// A random number that tells the lab from an earlier or later one of the same name.
    pub(crate) id: u32,
    /// Whether the nodes have real kubelets.
    pub(crate) real: bool,
    /// Whether the scheduler and the HPA controller are Kubernetes' own.
    pub(crate) stock: bool,
    /// Whether the metrics API is served.
    pub(crate) metrics: bool,
    /// Whether the sizer runs, which it does wherever there are metrics.
    #[serde(default)]
    pub(crate) sizer: bool,
    /// Whether the rebalancer runs.
    #[serde(default)]
    pub(crate) rebalance: bool,
    /// The port on which `plimsoll run` serves the metrics API.
    #[serde(default)]
    pub(crate) metrics_port: Option<u16>,
    /// Where Kubernetes' programs and etcd are.
    pub(crate) programs: Programs,
    /// The API server's port on the host's loopback.
    pub(crate) api_server_port: u16,
    /// The addresses that pods are given.
    pub(crate) pod_subnet: Subnet,
    /// The addresses that Services are given.
    pub(crate) service_subnet: Subnet,
    /// The kind config's `kubeProxyMode`, which is `none` for no kube-proxy.
    pub(crate) kube_proxy_mode: String,
    /// The feature gates that every program of Kubernetes is given.
    pub(crate) feature_gates: BTreeMap<String, bool>,
    /// The user's own flags, by the name of the component that gets them.
    pub(crate) extra_args: BTreeMap<String, Vec<String>>,
    /// The ports of real nodes that the host can reach.
    pub(crate) port_mappings: Vec<PortMapping>,
    /// How fast things happen on virtual nodes.
    pub(crate) pace: Pace,
}

/// A port on the host's loopback that leads to a port of a real node.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PortMapping {
    /// The port on 127.0.0.1.
    pub host_port: u16,
    /// The node. Those of the kind config take their slots in its order.
    pub(crate) node: Slot,
    /// The port on the node.
    pub node_port: u16,
}

/// Why a lab's `lab.json` cannot be used. Each message goes on from a mention of the lab.
#[derive(Debug, thiserror::Error)]
pub(crate) enum DefinitionError {
    /// The file is missing, or this user may not read it.
    #[error("its lab.json cannot be read")]
    Unreadable(#[source] std::io::Error),
    /// A newer Plimsoll made the lab, in this format.
    #[error("it has format {0}, and this Plimsoll knows up to {FORMAT}; use the Plimsoll that made it")]
    NewerFormat(u64),
    /// The file does not hold a definition.
    #[error("its lab.json is damaged")]
    Damaged(#[source] serde_json::Error),
}

impl Definition {
    /// Reads the content of a `lab.json`.
    pub(crate) fn parse(json: &[u8]) -> Result<Self, DefinitionError> {
        // The format is read first, since a newer one may have other fields.
        let untyped: serde_json::Value = serde_json::from_slice(json).unwrap_or_default();
        if let Some(format) = untyped["format"].as_u64()
            && format > FORMAT.into()
        {
            return Err(DefinitionError::NewerFormat(format));
        }
        serde_json::from_slice(json).map_err(DefinitionError::Damaged)
    }

    /// Says whether the lab has a `plimsoll run`.
    pub(crate) fn runs_plimsoll(&self) -> bool {
        !self.stock || self.metrics
    }

    /// Returns the parts that the lab's `plimsoll run` plays, if it has one.
    pub(crate) fn plimsoll_parts(&self) -> Parts {
        Parts {
            scheduler: !self.stock,
            metrics: self.metrics,
            autoscaler: true,
            sizer: self.sizer,
            rebalancer: self.rebalance,
        }
    }

    /// Returns the user's own flags for a component.
    pub(crate) fn extra_args_of(&self, component: Component) -> &[String] {
        self.extra_args.get(component.name()).map(Vec::as_slice).unwrap_or_default()
    }

    /// Returns the address at which the control plane is reached from within the lab's network.
    pub(crate) fn advertise_address(&self) -> Ipv4Addr {
        if self.real { GATEWAY } else { Ipv4Addr::LOCALHOST }
    }

    /// Returns where `plimsoll run` listens, if the lab has a metrics API.
    pub(crate) fn metrics_address(&self) -> Option<SocketAddr> {
        Some(SocketAddr::new(self.advertise_address().into(), self.metrics_port?))
    }

    /// Returns the API server's URL, for the host.
    pub(crate) fn server(&self) -> String {
        format!("https://127.0.0.1:{}", self.api_server_port)
    }

    /// Returns the name of the lab's context in a kubeconfig.
    pub(crate) fn context(&self) -> String {
        format!("plimsoll-{}", self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lab_of_format_1_opens_and_a_newer_one_is_refused() {
        let text = r#"{"format": 1, "name": "lab", "id": 7, "real": true, "stock": false, "metrics": true,
            "programs": {"kubernetes": "1.34.3", "paths": {"etcd": "/usr/bin/etcd"}}, "apiServerPort": 26443,
            "podSubnet": ["10.244.0.0", 16], "serviceSubnet": ["10.96.0.0", 16], "kubeProxyMode": "iptables",
            "featureGates": {"A": true}, "extraArgs": {"plimsoll": ["--v=3"]},
            "portMappings": [{"hostPort": 8080, "node": 0, "nodePort": 80}],
            "pace": {"startupDelay": {"secs": 0, "nanos": 0}, "sampleInterval": {"secs": 1, "nanos": 0}}}"#;
        let lab = Definition::parse(text.as_bytes()).unwrap();
        assert_eq!(lab.server(), "https://127.0.0.1:26443");

        let mut stored: serde_json::Value = serde_json::from_str(text).unwrap();
        stored["metricsPort"] = serde_json::Value::Null;
        stored["sizer"] = false.into();
        stored["rebalance"] = false.into();
        assert_eq!(serde_json::to_value(&lab).unwrap(), stored);

        assert!(Definition::parse(br#"{"format": 2}"#).unwrap_err().to_string().contains("format 2"));
    }
}
