//! Nodes that do not exist yet: from the command line, a kind config or an eksctl config.

pub(crate) mod eksctl;
mod group;
mod instance_type;
pub(crate) mod kind;

use plimsoll_model::{ARCH_LABEL, HOSTNAME_LABEL, Labels, Meta, Node, OS_LABEL, Object, ResourceList, Str, Taint};

pub use group::{NodeGroup, NodeSize};

use crate::limits::MAX_NODE_ENTRIES;
use crate::syntax::Value;

/// What a cluster's config file stands for.
pub(crate) struct ClusterConfig {
    pub(crate) name: Str,
    pub(crate) objects: Vec<Object>,
    /// What the file does not say, and was assumed.
    pub(crate) assumptions: String,
}

/// Reports a config whose nodes would hold too many labels and taints in all.
fn is_within_limit(n_entries: usize, culprit: Value<'_>) -> bool {
    if n_entries > MAX_NODE_ENTRIES {
        let message = format!("the nodes have more labels and taints in all than the limit of {MAX_NODE_ENTRIES}");
        culprit.fail(message, "use fewer nodes, labels or taints");
    }
    n_entries <= MAX_NODE_ENTRIES
}

/// A node with the labels that its kubelet would add to `labels`.
fn registered(name: Str, labels: &Labels, taints: Vec<Taint>, allocatable: ResourceList) -> Node {
    let or = |key, default: &str| labels.get(key).cloned().unwrap_or_else(|| default.into());
    let (os, arch) = (or(OS_LABEL, "linux"), or(ARCH_LABEL, "amd64"));
    let own = [
        (HOSTNAME_LABEL, or(HOSTNAME_LABEL, &name)),
        ("beta.kubernetes.io/os", os.clone()),
        ("beta.kubernetes.io/arch", arch.clone()),
        (OS_LABEL, os),
        (ARCH_LABEL, arch),
    ];
    Node { meta: Meta { labels: labels.with(own), ..Meta::named("", name) }, taints, allocatable, ..Node::default() }
}
