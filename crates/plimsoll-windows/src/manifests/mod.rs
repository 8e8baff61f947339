//! The cluster's side of a Windows node.

use plimsoll_model::{OS_LABEL, WINDOWS_BUILD_LABEL, WindowsServer};
use serde_json::json;

use crate::{Cluster, Network};

#[derive(Clone, Debug)]
pub struct Manifests {
    pub cluster: Cluster,
    pub kube_proxy_image: Option<String>,
}

impl Manifests {
    /// YAML. The network's settings are comments: they change objects that exist, of kinds that may not.
    pub fn text(&self) -> String {
        let Cluster { kubernetes, network, api_server, .. } = &self.cluster;
        let (host, port) =
            api_server.as_ref().map_or(("API_HOST", "API_PORT".into()), |it| (&it.host, it.port.to_string()));
        // The script in each flavour of the image looks for its ConfigMap in a place of its own.
        let (settings, mounts) = match network {
            Network::Calico => (include_str!("calico.yaml"), ""),
            Network::Flannel => (include_str!("flannel.yaml"), "/mounts"),
        };
        let usual = format!("docker.io/sigwindowstools/kube-proxy:v{kubernetes}-{}-hostprocess", network.as_str());
        let kube_proxy = include_str!("kube-proxy.yaml")
            .replace("{{network}}", network.hns_network())
            .replace("{{mounts}}", mounts)
            .replace("{{image}}", &json!(self.kube_proxy_image.as_ref().unwrap_or(&usual)).to_string());
        let header = format!(
            "# For Windows nodes on Kubernetes {kubernetes}. These objects have not been tried on Windows.\n#\n"
        );
        let start = header + &settings.replace("{{host}}", host).replace("{{port}}", &port) + &kube_proxy;
        WindowsServer::ALL.into_iter().fold(start, |text, server| text + &runtime_class(server))
    }
}

fn runtime_class(server: WindowsServer) -> String {
    format!(
        "---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: windows-{}
handler: runhcs-wcow-process
scheduling:
  nodeSelector:
    {OS_LABEL}: windows
    {WINDOWS_BUILD_LABEL}: \"{}\"
  tolerations:
  - {{key: os, operator: Equal, value: windows, effect: NoSchedule}}
",
        server.year(),
        server.build()
    )
}
