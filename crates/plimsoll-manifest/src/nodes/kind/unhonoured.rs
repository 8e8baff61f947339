//! Warnings for the images and patches of a kind config that a lab does not honour.

use super::Member;
use super::kubelet::{ARGUMENTS, REGISTRATION, SETTINGS};
use super::lab::COMPONENTS;
use super::patch::*;
use crate::decode::closest;
use crate::syntax::Value;

pub(super) fn ignored(value: Value<'_>, help: impl Into<String>) {
    value.warn("a lab does not honour this", help);
}

pub(super) fn warn(object: Value<'_>, members: &[Member<'_>]) {
    for key in ["containerdConfigPatches", "containerdConfigPatchesJSON6902"] {
        for patch in object.get(key).list() {
            ignored(patch, "remove it; to give the nodes an image, use `plimsoll lab load-image`");
        }
    }
    patches(object, None);
    for member in members {
        if let Some(image) = member.entry.get("image").present() {
            ignored(image, "choose the version with --kubernetes");
        }
        if !member.is_first && member.entry.peek("role").text() != "worker" {
            let message = "this control-plane node is only a node: a lab has one API server";
            member.entry.warn(message, "if it was meant as a worker, write `role: worker`");
        }
        patches(member.entry, Some(member.is_first));
    }
}

/// `is_first` is `None` for the cluster's own patches.
fn patches(holder: Value<'_>, is_first: Option<bool>) {
    holder.get("kubeadmConfigPatchesJSON6902").list().for_each(warn_of_json_patch);
    each_patch(holder, |patch| match (patch.peek("kind").text(), is_first) {
        (INIT, Some(false)) => warn_of_wrong_kind(holder, INIT, JOIN),
        (JOIN, Some(true)) => warn_of_wrong_kind(holder, JOIN, INIT),
        (CLUSTER_WIDE | KUBELET, Some(false)) => patch.warn(
            "only the first control-plane node's patch of this kind has an effect",
            "move it to the cluster's own kubeadmConfigPatches",
        ),
        (INIT | JOIN, _) => registration(patch),
        (KUBELET, _) => others(fields(patch), SETTINGS),
        (CLUSTER_WIDE, _) => {
            others(fields(patch), &COMPONENTS);
            COMPONENTS.iter().for_each(|component| others(keys(patch.peek(component)), &["extraArgs"]));
        }
        _ => ignored(patch, format!("remove it; a lab reads {CLUSTER_WIDE}, {INIT}, {JOIN} and {KUBELET}")),
    });
}

fn registration(patch: Value<'_>) {
    // Slips of the pen have had their warning where these two maps are read.
    let is_no_slip = |key: &Value<'_>, read: &[&str]| closest(key.text(), read.iter().copied()).is_none();
    others(fields(patch).filter(|key| is_no_slip(key, &["nodeRegistration"])), &["nodeRegistration"]);
    let registration = patch.peek("nodeRegistration");
    others(keys(registration).filter(|key| is_no_slip(key, REGISTRATION)), REGISTRATION);
    for (name, _) in arguments(registration.peek("kubeletExtraArgs")) {
        if !ARGUMENTS.contains(&name.text()) {
            let message = format!("a lab does not give the kubelet --{}", name.text());
            name.warn(message, format!("remove it; a lab reads {}", ARGUMENTS.join(", ")));
        }
    }
}

fn keys(map: Value<'_>) -> impl Iterator<Item = Value<'_>> {
    map.pairs().map(|(key, _)| key)
}

/// A patch's keys, less those that only say which document it is for.
fn fields(patch: Value<'_>) -> impl Iterator<Item = Value<'_>> {
    keys(patch).filter(|key| !matches!(key.text(), "apiVersion" | "kind" | "metadata"))
}

fn others<'a>(keys: impl Iterator<Item = Value<'a>>, read: &[&str]) {
    for key in keys.filter(|key| !read.contains(&key.text())) {
        ignored(key, format!("remove it; here a lab reads only {}", read.join(", ")));
    }
}
