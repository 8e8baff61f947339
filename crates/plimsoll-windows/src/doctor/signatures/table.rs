//! The known failures, from the issues of kubernetes-sigs/sig-windows-tools and from Kubernetes' and Microsoft's manuals.

use crate::doctor::Check::{self, *};
use crate::doctor::check::Reach;

#[derive(Clone, Copy)]
pub(super) struct Signature {
    pub(super) check: Check,
    /// Any of these, with `|` between them.
    pub(super) phrases: &'static str,
    /// And any of these, `within` so many characters.
    pub(super) near: &'static str,
    pub(super) within: usize,
    pub(super) cause: &'static str,
    pub(super) fix: &'static str,
    pub(super) is_cause_inferred: bool,
    pub(super) is_fix_inferred: bool,
    /// What it breaks, where the text shows that and its writer is not known.
    pub(super) reach: Option<Reach>,
}

const fn sign(check: Check, phrases: &'static str, cause: &'static str, fix: &'static str) -> Signature {
    Signature {
        check,
        phrases,
        near: "",
        within: 0,
        cause,
        fix,
        is_cause_inferred: false,
        is_fix_inferred: false,
        reach: None,
    }
}

impl Signature {
    const fn near(self, near: &'static str, within: usize) -> Self {
        Self { near, within, ..self }
    }

    const fn untried(self) -> Self {
        Self { is_fix_inferred: true, ..self }
    }

    const fn inferred(self) -> Self {
        Self { is_cause_inferred: true, ..self.untried() }
    }

    const fn breaks(self, reach: Reach) -> Self {
        Self { reach: Some(reach), ..self }
    }
}

pub(in crate::doctor) const ONE_REVISION_FIX: &str =
    "Take the image and the manifest from one revision of sig-windows-tools, and for one network plugin";
pub(in crate::doctor) const CONTAINERD_FIX: &str =
    "Drain the node, and install containerd 1.7 or later, as `plimsoll windows script` does";
pub(in crate::doctor) const CNI_FOLDERS_FIX: &str = "In containerd's config.toml set bin_dir to c:/opt/cni/bin and conf_dir \
    to c:/etc/cni/net.d, give the network plugin the same folders, and restart containerd";
pub(in crate::doctor) const POD_CIDR_FIX: &str = "Turn on pod CIDR allocation: run kube-controller-manager with \
    --allocate-node-cidrs and --cluster-cidr, as kubeadm's podSubnet does";
pub(in crate::doctor) const SANDBOX_FIX: &str = "Set containerd's sandbox_image to registry.k8s.io/pause:3.10.2, which has \
    variants for Server 2019, 2022 and 2025, and restart containerd. The kubelet's flag has no effect";
pub(super) const FLANNEL_LOG_FIX: &str =
    "Fix flannel: read the log of its pod on this node, and give it to this command";

const BUILD_FIX: &str = "Take the tag for the node's build (ltsc2019, ltsc2022 or ltsc2025), and select nodes on \
    kubernetes.io/os and node.kubernetes.io/windows-build";
const OS_MISMATCH: &str = "The container operating system does not match the host operating system|0xc0370101";
const PULL_FAILS: &str =
    "failed to pull|back-off pulling|cannot pull|ErrImagePull|ImagePullBackOff|not found|manifest unknown";
const NULL_ARRAY: &str = "Cannot index into a null array";

/// Of two that match the same words, the earlier stands.
pub(super) const SIGNATURES: &[Signature] = &[
    sign(
        MountPath,
        r"\mounts\var\lib\kube-proxy\kubeconfig.conf|\mounts\etc\kube-flannel",
        "The image's script and the manifest's mountPath disagree: the script looks under /mounts, and nothing is mounted there.",
        ONE_REVISION_FIX,
    )
    .near("Cannot find path", 150)
    .inferred(),
    sign(
        MountPath,
        r"\var\lib\kube-proxy\kubeconfig.conf|\etc\kube-flannel",
        "The image's script and the manifest's mountPath disagree: the script looks outside /mounts, where a newer manifest mounts nothing.",
        ONE_REVISION_FIX,
    )
    .near("Cannot find path", 150)
    .inferred(),
    sign(
        BindMounts,
        "/var/run/secrets/kubernetes.io/serviceaccount/token: The system cannot find the path specified",
        "A HostProcess pod cannot find its service account's token, as it has no bind mounts. Those need containerd 1.7 or \
         later, and System32\\bindfltapi.dll, which Server 2019 may lack.",
        "Run containerd 1.7 or later on a host that has the DLL, or give flanneld --kubeconfig-file",
    )
    .untried(),
    sign(
        KubeProxyDown,
        "$hnsNetwork.Subnets",
        "kube-proxy crashes because flannel is down: the HNS network flannel.4096 does not exist.",
        FLANNEL_LOG_FIX,
    )
    .near(NULL_ARRAY, 300),
    sign(
        SourceVip,
        "$sourceVipJSONData.ip",
        r"kube-proxy cannot read C:\sourcevip\sourceVip.json, which is in an older format.",
        r"Remove that file and C:\var\lib\cni\networks, and deploy kube-proxy again",
    )
    .near(NULL_ARRAY, 300),
    sign(
        OutdatedImage,
        r"\etc\kube-flannel\net-conf.json is denied",
        "The flannel image is outdated: its script is denied net-conf.json.",
        "Build a current flannel image, or move to Calico",
    )
    .breaks(Reach::Network),
    sign(
        OutdatedImage,
        r"unable to read certificate-authority C:\C\|unable to read certificate-authority C:\hpc\",
        "The image is outdated: its script edits the kubeconfig in a ConfigMap's file, which gets reset, so the \
         certificate authority's path is wrong.",
        "Take an image that was built after pull request 342 of sig-windows-tools",
    )
    .breaks(Reach::Network),
    sign(
        ImageTag,
        "sigwindowstools/flannel:",
        "The flannel image cannot be pulled. Only its tag v0.14.0-hostprocess was published, and not the one in the guide.",
        "Build the image yourself, or move to Calico",
    )
    .near(PULL_FAILS, 28)
    .breaks(Reach::Network),
    sign(
        ImageTag,
        "sigwindowstools/kube-proxy:",
        "The kube-proxy image cannot be pulled, perhaps as none was published for this version and network plugin.",
        "Take the nearest older tag that exists, or build the image",
    )
    .near(PULL_FAILS, 28)
    .inferred()
    .breaks(Reach::KubeProxy),
    sign(PodCidr, "pod cidr not assigned", "The node has no spec.podCIDR, so flannel cannot acquire its lease.", POD_CIDR_FIX).untried(),
    sign(
        NetworkDown,
        "/run/flannel/subnet.env: The system cannot find the|Network flannel.4096 not found|Network name flannel.4096 not found",
        "flanneld never came up on the node, so its subnet.env and its network flannel.4096 are missing.",
        FLANNEL_LOG_FIX,
    ),
    sign(
        Docker,
        "network host not found",
        "The manifests are from the time of Docker, and need its network `host`.",
        "Use containerd, and the HostProcess manifests of `plimsoll windows manifests`",
    )
    .untried(),
    sign(
        CniConfig,
        "cni plugin not initialized",
        "There is no CNI configuration in containerd's conf_dir. That is normal only until the network plugin has started.",
        CNI_FOLDERS_FIX,
    ),
    sign(
        CniVersion,
        "incompatible CNI versions",
        "The CNI configuration has a cniVersion that its plugin does not support.",
        "Set cniVersion to one that the message lists, or update the plugin",
    ),
    sign(
        HnsLeftovers,
        "hcnCreateNetwork failed in Win32: The object already exists",
        "A leftover `nat` CNI configuration or HNS network is in the way.",
        "Remove the nat file from containerd's conf_dir, and the network: Get-HnsNetwork | ? Name -eq nat | Remove-HnsNetwork",
    ),
    sign(
        HnsLeftovers,
        "failed in Win32: The wrong diskette is in the drive",
        "HNS objects are left from before an update of Windows.",
        "Delete the HNS networks and policy lists, and restart the service hns",
    ),
    sign(
        SandboxBuild,
        "HCS_E_IMAGE_MISMATCH",
        "The sandbox image does not suit the host. Before 3.10.2, pause has no variant for Server 2025, which Hyper-V isolation needs.",
        SANDBOX_FIX,
    ),
    sign(SandboxBuild, "no match for platform in manifest", "The sandbox image has no variant for this build of Windows.", SANDBOX_FIX)
        .near("failed to get sandbox image", 250),
    sign(SandboxBuild, OS_MISMATCH, "The sandbox image was built for another build of Windows than the host's.", SANDBOX_FIX)
        .near("pod sandbox|RunPodSandbox|sandbox container", 250),
    sign(
        SandboxPull,
        "failed to get sandbox image",
        "containerd cannot pull its sandbox_image, so no pod can start.",
        "Fix the node's DNS or containerd's proxy, or name a mirror that it can reach in sandbox_image; then restart containerd",
    )
    .untried(),
    sign(ImageBuild, "no match for platform in manifest", "The image has no variant for the node's OS or build.", BUILD_FIX),
    sign(ImageBuild, OS_MISMATCH, "The image, or the sandbox's pause image, was built for another build of Windows than the host's.", BUILD_FIX),
    sign(
        ContainerdAccount,
        "failed to logon user: Access is denied",
        "containerd runs as a user account, which cannot start HostProcess containers.",
        "Run it as a service, under LocalSystem",
    ),
    sign(
        PortsExhausted,
        "hcnCreateLoadBalancer failed in Win32: The specified port already exists",
        "The node's ephemeral ports are used up, which happens with 100 Services or more.",
        "Run kube-proxy with DSR (--enable-dsr), or widen the dynamic port range",
    ),
    sign(
        VersionSkew,
        "the kubelet version is higher than the control plane version|kubeadm only supports deploying clusters with the control plane version",
        "kubeadm or the kubelet on the node does not suit the cluster's version.",
        "Install the cluster's version of both, as `plimsoll windows script --live` does",
    ),
    sign(
        Join,
        "could not find a JWS signature in the cluster-info ConfigMap for token ID",
        "The join token has expired, or is another cluster's.",
        "Make a new one with `kubeadm token create`",
    ),
    sign(
        Join,
        "cluster CA found in cluster-info ConfigMap is invalid",
        "The cluster's certificate authority does not have the hash that the node was given.",
        "Check the address, and take the hash from `kubeadm token create --print-join-command`",
    ),
];
