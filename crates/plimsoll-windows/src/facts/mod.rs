//! What is known of a cluster, from a dump or from its API server. Any of it may be missing.

mod add_on;
mod json;
mod node;
mod pod;

use std::collections::BTreeMap;
use std::sync::Arc;

use plimsoll_client::json::text;
use plimsoll_manifest::{Diagnostic, Dump, Log, StoredDecoder};
use plimsoll_model::{Key, Kind, Object, Pod, PodSpec, Str, Version, Workload, some_of};
use serde_json::Value;

use crate::cluster::Network;
pub(crate) use add_on::{AddOn, is_for_windows};
pub(crate) use json::parse_yaml;
use json::{key_in, mount_paths};
pub(crate) use node::{NodeFacts, Runtime};
pub(crate) use pod::PodFacts;

/// The `kind` of the header of a `plimsoll snapshot`.
const SNAPSHOT: &str = "Snapshot";

/// The objects and logs of a cluster that the doctor goes by. The default holds nothing.
#[derive(Default)]
pub struct Facts {
    /// The release that the API server itself reports.
    pub(crate) server_version: Option<Version>,
    /// The release of the kubeadm that made or last upgraded the cluster.
    pub(crate) kubeadm_version: Option<Version>,
    /// The nodes of every system, by name.
    pub(crate) nodes: BTreeMap<Str, NodeFacts>,
    /// The pods, on nodes of every system.
    pub(crate) pods: BTreeMap<Key, PodFacts>,
    /// The DaemonSets, for nodes of every system.
    pub(crate) daemon_sets: BTreeMap<Key, DaemonSet>,
    /// The text of flannel's `net-conf.json`, by the ConfigMap that holds it.
    pub(crate) flannel_configs: BTreeMap<Key, String>,
    /// The `spec` of each of Calico's objects, by its kind and name.
    pub(crate) calico_specs: BTreeMap<(CalicoKind, Str), Value>,
    /// The Events that are not of the type `Normal`.
    pub(crate) warning_events: Vec<WarningEvent>,
    /// The logs of pods, and any other text that the user has given.
    pub(crate) logs: Vec<Log>,
    /// What could not be had from a live cluster.
    pub(crate) warnings: Vec<Diagnostic>,
    is_snapshot: bool,
    /// The objects that could not be decoded, as `KIND/NAME`.
    unreadable: Vec<String>,
    decoder: StoredDecoder,
}

/// A DaemonSet, with what the scheduler's model leaves out.
pub(crate) struct DaemonSet {
    /// The DaemonSet in that model.
    pub(crate) workload: Arc<Workload>,
    /// The `mountPath` of each volume of each container in its template.
    pub(crate) mount_paths: Vec<String>,
}

/// An Event that tells of a problem.
pub(crate) struct WarningEvent {
    /// The kind of the object that it is about, if that is a known one.
    pub(crate) kind: Option<Kind>,
    /// That object's namespace and name.
    pub(crate) object: Key,
    /// What it says.
    pub(crate) message: String,
}

/// A kind of Calico's whose settings matter to Windows nodes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum CalicoKind {
    /// How addresses are shared out among nodes, as the CRD has it.
    IpamConfig,
    /// The same, as Calico's own API server has it.
    IpamConfiguration,
    /// A range of pods' addresses, and how its traffic is encapsulated.
    IpPool,
    /// The settings of Calico's operator.
    Installation,
}

impl CalicoKind {
    const ALL: [Self; 4] = [Self::IpamConfig, Self::IpamConfiguration, Self::IpPool, Self::Installation];

    /// Returns the `kind` field of such an object.
    pub(crate) const fn name(self) -> &'static str {
        match self {
            Self::IpamConfig => Kind::CalicoIpamConfig.name(),
            Self::IpamConfiguration => "IPAMConfiguration",
            Self::IpPool => Kind::CalicoIpPool.name(),
            Self::Installation => Kind::CalicoInstallation.name(),
        }
    }
}

impl Facts {
    /// The kinds that the doctor reads from a dump. The last four are Calico's.
    pub const KINDS: [&str; 10] = [
        Kind::Node.name(),
        Kind::Pod.name(),
        Kind::DaemonSet.name(),
        Kind::ConfigMap.name(),
        Kind::CoreEvent.name(),
        SNAPSHOT,
        CalicoKind::Installation.name(),
        CalicoKind::IpPool.name(),
        CalicoKind::IpamConfig.name(),
        CalicoKind::IpamConfiguration.name(),
    ];

    /// Adds a dump's objects and logs. An object replaces an earlier one of its kind and name.
    pub fn add_dump(&mut self, dump: Dump) {
        for (kind, json) in &dump.objects {
            self.add(kind, json);
        }
        self.logs.extend(dump.logs);
    }

    /// Returns a warning for each thing that could not be read, and that a diagnosis therefore lacks.
    pub fn diagnostics(&self) -> Vec<Diagnostic> {
        let mut diagnostics = self.warnings.clone();
        if self.is_snapshot {
            let warning =
                Diagnostic::warning("a snapshot has no versions of nodes, pod CIDRs, ConfigMaps, mounts or logs");
            diagnostics.push(warning.help("use --live, or the output of `kubectl cluster-info dump -A`"));
        }
        if !self.unreadable.is_empty() {
            let names = some_of(&self.unreadable, 6);
            let warning = Diagnostic::warning(format!("left out, as they cannot be read: {names}"));
            diagnostics.push(warning.help("give objects as `kubectl get -o json` prints them"));
        }
        diagnostics
    }

    /// Adds one object, whose kind is among [`Self::KINDS`].
    pub(crate) fn add(&mut self, kind_name: &str, json: &str) {
        let Ok(object) = serde_json::from_str::<Value>(json) else {
            return self.unreadable.push(format!("a {kind_name} that is nested too deeply"));
        };
        match Kind::from_name(kind_name) {
            Some(kind @ (Kind::Node | Kind::Pod | Kind::DaemonSet)) => self.add_modelled(kind, json, &object),
            Some(Kind::ConfigMap) => self.add_config_map(&object),
            Some(Kind::CoreEvent) => self.add_event(&object),
            _ if kind_name == SNAPSHOT => {
                self.is_snapshot = true;
                self.server_version = Version::leading(text(&object["kubernetes"]));
            }
            _ => self.add_calico(kind_name, &object),
        }
    }

    /// Adds an object that the scheduler's model has a type for.
    fn add_modelled(&mut self, kind: Kind, json: &str, object: &Value) {
        let name = key_in(&object["metadata"]).name;
        match self.decoder.decode(kind, json).map(|stored| stored.object) {
            Some(Object::Node(node)) => {
                self.nodes.insert(name, NodeFacts::new(Arc::unwrap_or_clone(node), object, self.is_snapshot));
            }
            Some(Object::Pod(pod)) => {
                self.pods.insert(pod.meta.key(), PodFacts::new(pod, object));
            }
            Some(Object::Workload(workload)) => {
                let mount_paths = mount_paths(&object["spec"]["template"]["spec"]);
                self.daemon_sets.insert(workload.meta.key(), DaemonSet { workload, mount_paths });
            }
            _ => self.unreadable.push(format!("{kind}/{name}")),
        }
    }

    fn add_config_map(&mut self, config_map: &Value) {
        let key = key_in(&config_map["metadata"]);
        let data = &config_map["data"];
        if let Some(flannel_config) = data["net-conf.json"].as_str() {
            self.flannel_configs.insert(key, flannel_config.into());
        } else if key.name == "kubeadm-config" {
            // Upstream: `cmd/kubeadm/app/phases/uploadconfig/uploadconfig.go`.
            let configuration = parse_yaml(text(&data["ClusterConfiguration"]));
            self.kubeadm_version = Version::leading(text(&configuration["kubernetesVersion"]));
        }
    }

    fn add_event(&mut self, event: &Value) {
        if event["type"] == "Normal" {
            return;
        }
        // The API `events.k8s.io` has other names for the same fields.
        let regarding = event.get("involvedObject").unwrap_or(&event["regarding"]);
        let message = event.get("message").unwrap_or(&event["note"]);
        self.warning_events.push(WarningEvent {
            kind: Kind::from_name(text(&regarding["kind"])),
            object: key_in(regarding),
            message: text(message).into(),
        });
    }

    fn add_calico(&mut self, kind_name: &str, object: &Value) {
        let Some(kind) = CalicoKind::ALL.into_iter().find(|kind| kind.name() == kind_name) else { return };
        // Other operators have kinds of these names. An item of a list has no `apiVersion`, and was asked of Calico's.
        let is_calicos = object["apiVersion"]
            .as_str()
            .is_none_or(|api_version| api_version.contains("tigera.io/") || api_version.contains("projectcalico.org/"));
        if is_calicos {
            let name = key_in(&object["metadata"]).name;
            self.calico_specs.insert((kind, name), object["spec"].clone());
        }
    }

    /// Returns the nodes that run Windows, by name.
    pub(crate) fn windows_nodes(&self) -> impl Iterator<Item = &NodeFacts> {
        self.nodes.values().filter(|node| node.is_windows())
    }

    /// Says whether a pod is bound to a Windows node. If that node is not in the input, it goes by the pod's spec.
    pub(crate) fn is_on_windows(&self, pod: &Pod) -> bool {
        let Some(node_name) = &pod.node_name else { return false };
        match self.nodes.get(node_name) {
            Some(node) => node.is_windows(),
            None => is_for_windows(&pod.spec),
        }
    }

    /// Returns the add-on and the spec of each DaemonSet that runs one, and then of each such pod.
    pub(crate) fn add_ons(&self) -> impl Iterator<Item = (AddOn, &PodSpec)> {
        let daemon_sets = self.daemon_sets.values().map(|set| (&set.workload.meta.name, &*set.workload.template.spec));
        let pods = self.pods.values().map(|facts| (&facts.pod.meta.name, &*facts.pod.spec));
        daemon_sets.chain(pods).filter_map(|(name, spec)| Some((AddOn::of(name, spec)?, spec)))
    }

    /// Returns the cluster's network plugin: the one that runs, or else the one whose settings are in the input.
    pub(crate) fn network(&self) -> Option<Network> {
        if let Some(running) = self.add_ons().find_map(|(add_on, _)| add_on.network()) {
            Some(running)
        } else if !self.flannel_configs.is_empty() {
            Some(Network::Flannel)
        } else if !self.calico_specs.is_empty() {
            Some(Network::Calico)
        } else {
            None
        }
    }
}
