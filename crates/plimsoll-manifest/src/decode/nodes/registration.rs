//! The Node object that a kubelet makes for its machine.

use plimsoll_model::{ARCH_LABEL, HOSTNAME_LABEL, LINUX, Labels, Meta, Node, OS_LABEL, ResourceList, Str, Taint};

/// Makes a node as its kubelet would register it, with the kubelet's own labels added to `labels`.
///
/// Upstream: `pkg/kubelet/kubelet_node_status.go`.
pub(crate) fn registered_node(name: Str, labels: &Labels, taints: Vec<Taint>, allocatable: ResourceList) -> Node {
    let label_or = |key, default: &str| labels.get(key).cloned().unwrap_or_else(|| default.into());
    let os = label_or(OS_LABEL, LINUX);
    let arch = label_or(ARCH_LABEL, "amd64");
    let kubelet_labels = [
        (HOSTNAME_LABEL, label_or(HOSTNAME_LABEL, &name)),
        ("beta.kubernetes.io/os", os.clone()),
        ("beta.kubernetes.io/arch", arch.clone()),
        (OS_LABEL, os),
        (ARCH_LABEL, arch),
    ];
    let meta = Meta { labels: labels.with(kubelet_labels), ..Meta::named("", name) };
    Node { meta, taints, allocatable, ..Node::default() }
}
