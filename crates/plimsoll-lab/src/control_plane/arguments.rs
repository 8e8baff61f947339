//! The command line of each program of the control plane.
//!
//! Upstream, for the flags that a kubeadm cluster has too: `cmd/kubeadm/app/phases/controlplane/manifests.go`.

use super::FRONT_PROXY_CLIENT;
use crate::component::Component;
use crate::definition::Definition;
use crate::folder::Folder;

/// The HPA controller's older name in `--controllers`, which every release knows.
pub(crate) const HPA_CONTROLLER: &str = "horizontalpodautoscaling";

/// etcd listens on sockets in the lab's folder, which other users cannot reach as they could a port. It insists on
/// the `:0`, which becomes a part of the file's name.
const ETCD_CLIENT_URL: &str = "unix://etcd.sock:0";
const ETCD_PEER_URL: &str = "unix://etcd-peer.sock:0";

/// Removes the sockets that a killed etcd leaves, which would keep the next one from starting.
pub(crate) fn remove_etcd_sockets(folder: &Folder) {
    for url in [ETCD_CLIENT_URL, ETCD_PEER_URL] {
        _ = std::fs::remove_file(folder.join(url.trim_start_matches("unix://")));
    }
}

/// Returns a component's arguments: the lab's own, and then the user's.
pub(crate) fn arguments(component: Component, lab: &Definition) -> Vec<String> {
    let mut arguments = match component {
        // etcd has no feature gates, and takes none of the user's flags.
        Component::Etcd => return etcd(),
        Component::ApiServer => api_server(lab),
        Component::ControllerManager => controller_manager(lab),
        Component::KubeScheduler => kube_scheduler(),
        Component::Plimsoll => plimsoll(lab),
    };
    // Plimsoll takes feature gates only in kube-scheduler's place.
    let takes_feature_gates = component != Component::Plimsoll || !lab.stock;
    if takes_feature_gates && !lab.feature_gates.is_empty() {
        let gates: Vec<_> = lab.feature_gates.iter().map(|(gate, is_on)| format!("{gate}={is_on}")).collect();
        arguments.push(format!("--feature-gates={}", gates.join(",")));
    }
    // Some flags add up when they are repeated, so the user's value must replace the lab's and not only follow it.
    // Upstream: `cmd/kubeadm/app/util/arguments.go`.
    let users = lab.extra_args_of(component);
    arguments.retain(|own| users.iter().all(|flag| flag_name(flag) != flag_name(own)));
    arguments.extend_from_slice(users);
    arguments
}

fn flag_name(flag: &str) -> &str {
    flag.split_once('=').map_or(flag, |(name, _)| name)
}

fn strings(arguments: &[&str]) -> Vec<String> {
    arguments.iter().map(|argument| argument.to_string()).collect()
}

fn etcd() -> Vec<String> {
    strings(&[
        "--data-dir=etcd",
        &format!("--listen-client-urls={ETCD_CLIENT_URL}"),
        &format!("--advertise-client-urls={ETCD_CLIENT_URL}"),
        &format!("--listen-peer-urls={ETCD_PEER_URL}"),
        &format!("--initial-advertise-peer-urls={ETCD_PEER_URL}"),
        &format!("--initial-cluster=default={ETCD_PEER_URL}"),
        "--quota-backend-bytes=8000000000",
        // A lab does not outlive its machine's next restart, and its one member waits for no other.
        "--unsafe-no-fsync",
        "--heartbeat-interval=20",
        "--election-timeout=100",
    ])
}

fn api_server(lab: &Definition) -> Vec<String> {
    let mut arguments = strings(&[
        &format!("--etcd-servers={ETCD_CLIENT_URL}"),
        &format!("--secure-port={}", lab.api_server_port),
        &format!("--advertise-address={}", lab.advertise_address()),
        &format!("--service-cluster-ip-range={}", lab.service_subnet),
        "--allow-privileged=true",
        "--authorization-mode=Node,RBAC",
        "--enable-admission-plugins=NodeRestriction",
        "--client-ca-file=pki/ca.crt",
        "--tls-cert-file=pki/apiserver.crt",
        "--tls-private-key-file=pki/apiserver.key",
        "--kubelet-certificate-authority=pki/ca.crt",
        "--kubelet-client-certificate=pki/apiserver-kubelet-client.crt",
        "--kubelet-client-key=pki/apiserver-kubelet-client.key",
        "--service-account-issuer=https://kubernetes.default.svc.cluster.local",
        "--service-account-key-file=pki/sa.pub",
        "--service-account-signing-key-file=pki/sa.key",
        "--requestheader-client-ca-file=pki/front-proxy-ca.crt",
        &format!("--requestheader-allowed-names={FRONT_PROXY_CLIENT}"),
        "--requestheader-username-headers=X-Remote-User",
        "--requestheader-group-headers=X-Remote-Group",
        "--requestheader-extra-headers-prefix=X-Remote-Extra-",
        "--proxy-client-cert-file=pki/front-proxy-client.crt",
        "--proxy-client-key-file=pki/front-proxy-client.key",
    ]);
    let network_flags: &[&str] = if lab.real {
        // Every address here is in the lab's own network namespace.
        &["--bind-address=0.0.0.0", "--kubelet-preferred-address-types=InternalIP", "--enable-aggregator-routing=true"]
    } else {
        &[
            "--bind-address=127.0.0.1",
            // Endpoints may not hold a loopback address.
            "--endpoint-reconciler-type=none",
            // A virtual node lists its stand-in address under this type, and the tunnel leads from there to its port.
            "--kubelet-preferred-address-types=ExternalDNS,InternalIP",
            "--egress-selector-config-file=egress.json",
        ]
    };
    arguments.extend(strings(network_flags));
    arguments
}

fn kube_scheduler() -> Vec<String> {
    strings(&["--kubeconfig=pki/scheduler.conf", "--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=1000"])
}

fn plimsoll(lab: &Definition) -> Vec<String> {
    let mut arguments =
        strings(&["run", "--kubeconfig=pki/plimsoll.conf", &format!("--only={}", lab.plimsoll_parts())]);
    if !lab.stock {
        arguments.extend(strings(&["--replace-kube-scheduler", "--all-profiles", "--manage-hpa"]));
    }
    if lab.sizer {
        // Nobody waits for a day in a lab.
        arguments.extend(strings(&["--manage-vpa", "--sizer-min-history=1m"]));
    }
    if let Some(address) = lab.metrics_address() {
        arguments.push(format!("--listen={address}"));
        arguments.extend(strings(&["--tls-cert-file=pki/metrics.crt", "--tls-private-key-file=pki/metrics.key"]));
    } else {
        arguments.push("--secure-port=0".into());
    }
    arguments
}

fn controller_manager(lab: &Definition) -> Vec<String> {
    let controllers = if lab.stock { "*".into() } else { format!("*,-{HPA_CONTROLLER}") };
    strings(&[
        &format!("--controllers={controllers}"),
        "--kubeconfig=pki/controller-manager.conf",
        "--secure-port=0",
        "--leader-elect=false",
        &format!("--cluster-name={}", lab.name),
        "--root-ca-file=pki/ca.crt",
        "--cluster-signing-cert-file=pki/ca.crt",
        "--cluster-signing-key-file=pki/ca.key",
        "--service-account-private-key-file=pki/sa.key",
        // The default is under /usr, where the program would create it.
        "--flex-volume-plugin-dir=volume-plugins",
        "--kube-api-qps=500",
        "--kube-api-burst=1000",
    ])
}
