//! Works out what to install, from the settings that are given, those that the cluster has kept, and what it runs.

use anyhow::{Context, Result, bail, ensure};
use plimsoll_client::ApiPath;
use plimsoll_client::json::{condition, items, text};
use plimsoll_model::installed::{METRICS_API_SERVICE, NAME};
use plimsoll_model::{Kind, Part};
use serde_json::{Value, json};

use crate::cluster::{Cluster, Progress};
use crate::objects::{DEFAULT_NAMESPACE, Installation, NAME_LABEL, SETTINGS, SETTINGS_KEY, is_of_kind, is_ours};
use crate::values::Overrides;

/// The kubelets of a cluster are set up alike, so a few stand for all.
const N_KUBELETS_ASKED: usize = 5;
/// Where a kubelet keeps the certificate that it signs itself, for want of another.
///
/// Upstream: `InitializeTLS` in `cmd/kubelet/app/server.go`.
const SELF_SIGNED_CERTIFICATE: &str = "/var/lib/kubelet/pki/kubelet.crt";

/// What `install` has been asked for.
pub struct Request {
    /// The namespace, if one is named. Otherwise it is the installation's, or else the default one.
    pub namespace: Option<String>,
    /// The settings that are given this time.
    pub given: Overrides,
    /// Whether the settings that the installation was given before are forgotten.
    pub resets_values: bool,
}

/// Returns the installation that the request comes to on this cluster. It changes nothing.
pub(crate) async fn installation(cluster: &Cluster<'_>, request: &Request) -> Result<Installation> {
    let installed = cluster.installed_namespace().await?;
    let namespace = request.namespace.as_deref().or(installed.as_deref()).unwrap_or(DEFAULT_NAMESPACE);
    let mut overrides = request.given.clone();
    if let Some(installed) = &installed {
        let cure = format!("pass --namespace {installed}, or run `plimsoll uninstall` first");
        ensure!(installed == namespace, "Plimsoll is installed in {installed}; {cure}");
        if !request.resets_values {
            overrides = overrides.over(earlier_settings(cluster, namespace).await?);
        }
    }
    let values = overrides.values()?;
    let mut parts = values.parts();
    request.given.check_against(parts)?;

    if parts.metrics
        && let Some(obstacle) = obstacle_to_metrics(cluster, &overrides).await?
    {
        parts.metrics = false;
        let (fact, cure) = obstacle.in_words();
        if parts.iter().next().is_none() || (matches!(obstacle, Obstacle::SelfSigned(_)) && values.names(Part::Metrics))
        {
            bail!("{fact}; {cure}");
        }
        cluster.report(Progress::Warning(&format!("{fact}, so the metrics part is left out; {cure}")));
    }

    let monitoring = cluster.get(&ApiPath::api_version(Kind::ServiceMonitor.api_version())).await?.unwrap_or_default();
    let service_monitor = items(&monitoring["resources"]).any(|resource| is_of_kind(resource, Kind::ServiceMonitor));
    Ok(Installation { namespace: namespace.into(), values, parts, service_monitor, recorded: Some(overrides) })
}

/// Returns the settings that the installation was last given.
async fn earlier_settings(cluster: &Cluster<'_>, namespace: &str) -> Result<Overrides> {
    if let Some(kept) = cluster.get(&ApiPath::collection(Kind::ConfigMap, namespace).join(SETTINGS)).await? {
        let context = || format!("cannot read the ConfigMap {namespace}/{SETTINGS}; pass --reset-values");
        return serde_json::from_str(text(&kept["data"][SETTINGS_KEY])).with_context(context);
    }
    let ours = ApiPath::collection(Kind::Deployment, namespace).query("labelSelector", format!("{NAME_LABEL}={NAME}"));
    settings_shown_by(&cluster.list(&ours, Some).await?)
}

/// Reads the image and the flags from the Deployments of an installation that has kept no settings.
fn settings_shown_by(deployments: &[Value]) -> Result<Overrides> {
    let mut settings = Overrides::default();
    let mut only = Vec::new();
    for container in deployments.iter().map(|deployment| &deployment["spec"]["template"]["spec"]["containers"][0]) {
        settings.merge(json!({"image": container["image"]}))?;
        for argument in items(&container["args"]).map(text) {
            only.extend(argument.strip_prefix("--only=").into_iter().flat_map(|parts| parts.split(',')));
            match argument {
                "--manage-hpa" => settings.merge(json!({"manageHpa": true}))?,
                "--manage-vpa" => settings.merge(json!({"manageVpa": true}))?,
                "--kubelet-insecure-tls" => settings.merge(json!({"kubeletInsecureTls": true}))?,
                _ => {}
            }
        }
    }
    settings.merge(json!({"only": only}))?;
    Ok(settings)
}

/// Why the metrics part cannot work in a cluster.
enum Obstacle {
    /// The APIService leads to this other Service.
    Taken(String),
    /// The kubelet of this node has signed its own certificate.
    SelfSigned(String),
}

impl Obstacle {
    /// Returns the fact, and its cure.
    fn in_words(&self) -> (String, &'static str) {
        match self {
            Self::Taken(service) => {
                (format!("{service} serves metrics.k8s.io already"), "to replace it, remove it and run this again")
            }
            Self::SelfSigned(node) => (
                format!("the kubelet of {node} signs its own certificate, as with kubeadm and kind"),
                "set serverTLSBootstrap in the kubelets' configuration and approve their requests, or pass \
                 --kubelet-insecure-tls. If you have had that certificate signed, pass --kubelet-insecure-tls=false",
            ),
        }
    }
}

async fn obstacle_to_metrics(cluster: &Cluster<'_>, overrides: &Overrides) -> Result<Option<Obstacle>> {
    match cluster.get(&ApiPath::all(Kind::ApiService).join(METRICS_API_SERVICE)).await? {
        Some(registered) if is_ours(&registered) => Ok(None),
        Some(registered) => {
            let service = &registered["spec"]["service"];
            Ok(Some(Obstacle::Taken(format!("{}/{}", text(&service["namespace"]), text(&service["name"])))))
        }
        // Whoever has said whether to verify them knows about the certificates.
        None if !overrides.get("kubeletInsecureTls").is_null() => Ok(None),
        None => Ok(self_signing_node(cluster).await?.map(Obstacle::SelfSigned)),
    }
}

/// Asks some kubelets for their configuration, through the API server. One that does not answer shows nothing.
async fn self_signing_node(cluster: &Cluster<'_>) -> Result<Option<String>> {
    let nodes = cluster.get(&ApiPath::all(Kind::Node).query("limit", 10 * N_KUBELETS_ASKED)).await?.unwrap_or_default();
    let ready = items(&nodes["items"]).filter(|node| condition(node, "Ready")["status"] == "True");
    for name in ready.take(N_KUBELETS_ASKED).map(|node| text(&node["metadata"]["name"])) {
        let path = ApiPath::all(Kind::Node).join(name).join("proxy").join("configz");
        if cluster.impatient_client().read(&path).await.is_ok_and(|page| signs_its_own_certificate(&page)) {
            return Ok(Some(name.into()));
        }
    }
    Ok(None)
}

fn signs_its_own_certificate(configz: &Value) -> bool {
    let config = &configz["kubeletconfig"];
    let has_no_other = ["", SELF_SIGNED_CERTIFICATE].contains(&text(&config["tlsCertFile"]));
    config.is_object() && config["serverTLSBootstrap"] != true && has_no_other
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kubelet_signs_its_own_certificate_unless_it_asks_for_one_or_is_given_one() {
        let signs = |config: Value| signs_its_own_certificate(&json!({"kubeletconfig": config}));
        assert!(signs(json!({"tlsCertFile": SELF_SIGNED_CERTIFICATE, "rotateCertificates": true})));
        assert!(!signs(json!({"serverTLSBootstrap": true})));
        assert!(!signs(json!({"tlsCertFile": "/etc/kubernetes/certs/kubeletserver.crt"})));
        assert!(!signs(Value::Null));
    }
}
