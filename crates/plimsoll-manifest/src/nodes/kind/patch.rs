//! kubeadm patches: YAML documents that a kind config holds as text.

use crate::syntax::{Kind, Tree, Value, yaml};

pub(super) const CLUSTER_WIDE: &str = "ClusterConfiguration";
pub(super) const INIT: &str = "InitConfiguration";
pub(super) const JOIN: &str = "JoinConfiguration";
pub(super) const KUBELET: &str = "KubeletConfiguration";

/// Visits the patches of a cluster or a node. What is reported inside one is reported at its text.
pub(super) fn each_patch(holder: Value<'_>, mut visit: impl FnMut(Value<'_>)) {
    for patch in holder.get("kubeadmConfigPatches").list() {
        let text = patch.str();
        let mut tree = Tree::new(text);
        if let Err(error) = yaml::parse(&mut tree, 0..text.len()) {
            patch.fail(format!("in this patch: {}", error.message), "check the indentation inside the patch");
            continue;
        }
        visit(tree.root());
        for mut finding in tree.findings.take() {
            finding.diagnostic.message.insert_str(0, "in this patch: ");
            patch.report(finding.diagnostic);
        }
    }
}

/// The names and values of extra arguments: a map until kubeadm's v1beta3, and a list since v1beta4.
pub(super) fn arguments(all: Value<'_>) -> impl Iterator<Item = (Value<'_>, Value<'_>)> {
    if !matches!(all.kind(), Kind::Map | Kind::List | Kind::Null) {
        all.mismatch("a map");
    }
    all.pairs().chain(all.items().map(|it| (it.get("name"), it.get("value"))))
}

pub(super) fn warn_of_json_patch(patch: Value<'_>) {
    let loss = match patch.peek("kind").text() {
        INIT | JOIN | KUBELET => "labels and taints from this one are missing",
        _ => "this one has no effect",
    };
    patch.warn(format!("JSON 6902 patches are not applied, so {loss}"), "write it under kubeadmConfigPatches");
}

pub(super) fn warn_of_wrong_kind(entry: Value<'_>, written: &str, used: &str) {
    let message = format!("this node does not use {written}, so its patch has no effect");
    entry.get("kubeadmConfigPatches").warn(message, format!("write `kind: {used}`"));
}
