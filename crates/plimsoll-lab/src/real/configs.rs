//! The files in a real node's `/etc`.

use anyhow::Result;
use serde_json::{Value, json};

use super::machine::Machine;
use super::{GATEWAY, dns, host};
use crate::definition::Definition;
use crate::folder::Folder;
use crate::{control_plane, kubeconfig};

pub(super) const BIN: &str = "/opt/lab/bin";
pub(super) const CNI_BIN: &str = "/opt/cni/bin";
pub(super) const IMAGES: &str = "/opt/lab/images";
pub(super) const CONTAINERD: &str = "/etc/containerd.toml";
pub(super) const CONTAINERD_SOCKET: &str = "/run/containerd/containerd.sock";
pub(super) const KUBELET: &str = "/etc/kubernetes/kubelet.json";
pub(super) const KUBELET_CLIENT: &str = "/etc/kubernetes/kubelet.conf";
pub(super) const KUBE_PROXY: &str = "/etc/kubernetes/kube-proxy.json";
const KUBE_PROXY_CLIENT: &str = "/etc/kubernetes/kube-proxy.conf";
const CA: &str = "/etc/kubernetes/pki/ca.crt";
const CERTIFICATE: &str = "/etc/kubernetes/pki/kubelet.crt";
const KEY: &str = "/etc/kubernetes/pki/kubelet.key";

pub(super) fn files(folder: &Folder, lab: &Definition, machine: &Machine) -> Result<Vec<(&'static str, String)>> {
    let (ca, name, address) = (control_plane::authority(folder)?, &machine.name, machine.address().to_string());
    let node = ca.issue(&format!("system:node:{name}"), Some("system:nodes"), &[name, &address])?;
    let server = format!("https://{GATEWAY}:{}", lab.api_server_port);
    let client = |identity| kubeconfig::render(&lab.context(), &server, &ca.identity.certificate, identity);
    Ok(vec![
        ("/etc/passwd", "root:x:0:0:root:/:/bin/sh\n".into()),
        ("/etc/group", "root:x:0:\n".into()),
        ("/etc/hosts", format!("127.0.0.1 localhost\n{address} {name}\n")),
        ("/etc/resolv.conf", format!("nameserver {GATEWAY}\n")),
        ("/etc/machine-id", format!("{:032x}\n", plimsoll_model::stable_hash(name))),
        ("/etc/os-release", "PRETTY_NAME=\"Plimsoll lab\"\n".into()),
        ("/etc/cni/net.d/10-lab.conflist", cni(lab, machine)?.to_string()),
        (KUBELET, kubelet(lab, machine)?.to_string()),
        (KUBELET_CLIENT, client(&node)?),
        (KUBE_PROXY, kube_proxy(lab).to_string()),
        (KUBE_PROXY_CLIENT, client(&ca.issue("system:kube-proxy", None, &[])?)?),
        (CA, ca.identity.certificate.clone()),
        (CERTIFICATE, node.certificate.clone()),
        (KEY, node.key.clone()),
    ])
}

/// Each pod has a link of its own to the node, so all its traffic passes kube-proxy's rules.
fn cni(lab: &Definition, machine: &Machine) -> Result<Value> {
    let ipam = json!({
        "type": "host-local",
        "dataDir": "/run/cni-ipam",
        "ranges": [[{"subnet": machine.pod_subnet(lab.pod_subnet)?.to_string()}]],
        "routes": [{"dst": "0.0.0.0/0"}],
    });
    let plugins = json!([
        {"type": "ptp", "ipMasq": false, "ipam": ipam},
        {"type": "portmap", "capabilities": {"portMappings": true}},
    ]);
    Ok(json!({"cniVersion": "0.4.0", "name": "lab", "plugins": plugins}))
}

fn kubelet(lab: &Definition, machine: &Machine) -> Result<Value> {
    let mut gates = lab.feature_gates.clone();
    gates.insert("KubeletInUserNamespace".into(), true);
    // A kubelet takes the host's size for its own, so the rest is reserved.
    let (host, own) = (host::size()?, machine.allocatable);
    let (cpu, memory) = ((host.milli_cpu - own.milli_cpu).max(0), (host.memory - own.memory).max(0));
    Ok(json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "featureGates": gates,
        "authentication": {"x509": {"clientCAFile": CA}},
        "tlsCertFile": CERTIFICATE,
        "tlsPrivateKeyFile": KEY,
        "containerRuntimeEndpoint": format!("unix://{CONTAINERD_SOCKET}"),
        "cgroupDriver": "cgroupfs",
        "cgroupRoot": "/",
        "failCgroupV1": false,
        "systemReserved": {"cpu": format!("{cpu}m"), "memory": memory.to_string()},
        "maxPods": machine.max_pods,
        "clusterDNS": [GATEWAY],
        "clusterDomain": dns::DOMAIN,
        "volumePluginDir": "/var/lib/kubelet/volume-plugins",
        // The host's swap, disk and limits are not the node's to judge or to change.
        "failSwapOn": false,
        "evictionHard": {"memory.available": "0%", "nodefs.available": "0%", "nodefs.inodesFree": "0%", "imagefs.available": "0%"},
        "imageGCHighThresholdPercent": 100,
        "oomScoreAdj": 0,
        "maxOpenFiles": 4096,
        "hairpinMode": "none",
    }))
}

fn kube_proxy(lab: &Definition) -> Value {
    json!({
        "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
        "kind": "KubeProxyConfiguration",
        "featureGates": lab.feature_gates,
        "clientConnection": {"kubeconfig": KUBE_PROXY_CLIENT},
        "mode": lab.kube_proxy_mode,
        "clusterCIDR": lab.pod_subnet.to_string(),
        // Zero leaves each as it is. The table's size is one setting for the whole machine.
        "conntrack": {"maxPerCore": 0, "min": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s"},
        "oomScoreAdj": 0,
    })
}

pub(super) fn containerd(snapshotter: &str) -> String {
    format!(
        r#"version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]

[debug]
level = "warn"

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
restrict_oom_score_adj = true
disable_apparmor = true
disable_hugetlb_controller = true
containerd.snapshotter = "{snapshotter}"
cni.bin_dir = "{CNI_BIN}"
"#,
        pause = plimsoll_image::PAUSE
    )
}
