//! The kinds of finding, and which can cause which.

/// What a fault stops from working.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reach {
    /// Every pod of the node.
    Node,
    /// The pods of the network plugin and of kube-proxy.
    HostProcesses,
    Network,
    KubeProxy,
    /// Only the finding's subject.
    Subject,
}

macro_rules! checks {
    ($($check:ident $name:literal $reach:ident,)*) => {
        /// In the order in which a node meets them, which is the order in which to mend them.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Check { $($check),* }

        impl Check {
            pub fn as_str(self) -> &'static str {
                match self { $(Self::$check => $name),* }
            }

            pub(super) fn reach(self) -> Reach {
                match self { $(Self::$check => Reach::$reach),* }
            }
        }
    };
}

checks! {
    VersionSkew "version-skew" Subject,
    Join "join" Node,
    ContainerdAccount "containerd-account" Node,
    SandboxBuild "sandbox-build" Node,
    SandboxPull "sandbox-pull" Node,
    Docker "docker" HostProcesses,
    ImageTag "image-tag" Subject,
    KubeProxyFlavour "kube-proxy-flavour" KubeProxy,
    MountPath "mount-path" Subject,
    OutdatedImage "outdated-image" Subject,
    ContainerdVersion "containerd-version" HostProcesses,
    BindMounts "bind-mounts" Network,
    PodCidr "pod-cidr" Network,
    FlannelBackend "flannel-backend" Network,
    CalicoSettings "calico-settings" Network,
    CniFolders "cni-folders" Subject,
    CniVersion "cni-version" Subject,
    HnsLeftovers "hns-leftovers" Network,
    NetworkMissing "network-missing" Network,
    NetworkDown "network-down" Network,
    CniConfig "cni-config" Subject,
    SourceVip "source-vip" KubeProxy,
    PortsExhausted "ports-exhausted" KubeProxy,
    KubeProxyMissing "kube-proxy-missing" Subject,
    KubeProxyDown "kube-proxy-down" Subject,
    NodeNotReady "node-not-ready" Subject,
    OsSelector "os-selector" Subject,
    ImageBuild "image-build" Subject,
    PodFailing "pod-failing" Subject,
}

impl Check {
    /// It says that something fails, and not why.
    pub(super) fn lacks_cause(self) -> bool {
        matches!(self, Self::NetworkDown | Self::KubeProxyDown | Self::NodeNotReady | Self::PodFailing)
    }

    /// How directly `cause` would explain this, if at all: the least is the closest. Only an earlier check can.
    pub(super) fn follows(self, cause: Self, reach: Reach, is_same_subject: bool) -> Option<u8> {
        use Reach::*;
        let is_network_down = matches!(cause, Self::NetworkDown | Self::NetworkMissing);
        let ranks: &[bool] = match self {
            _ if cause >= self => &[],
            Self::BindMounts => &[cause == Self::ContainerdVersion],
            Self::NetworkDown => &[matches!(reach, Node | HostProcesses | Network)],
            Self::CniConfig => &[is_network_down, cause == Self::CniFolders, reach == Network],
            Self::KubeProxyDown => &[is_network_down, matches!(reach, Node | HostProcesses | KubeProxy)],
            Self::NodeNotReady => &[is_network_down, reach == Node || cause == Self::VersionSkew && is_same_subject],
            Self::ImageBuild => &[cause == Self::OsSelector && is_same_subject],
            Self::PodFailing => &[is_same_subject, reach == Node, is_network_down],
            _ => &[],
        };
        ranks.iter().position(|it| *it).map(|rank| rank as u8)
    }
}
