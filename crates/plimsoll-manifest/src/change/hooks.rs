//! The hooks of Helm and Argo CD, which run on some events and are no part of the release.

use serde_json::Value as Json;

use super::Manifest;

const HELM_HOOK: &str = "helm.sh/hook";
const ARGO_HOOK: &str = "argocd.argoproj.io/hook";

/// What applying the manifests is, to Helm.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Release {
    Install,
    Upgrade,
}

fn annotation<'a>(manifest: &'a Json, key: &str) -> Option<&'a str> {
    manifest["metadata"]["annotations"][key].as_str()
}

/// Whether the object stays in the cluster when its manifest is taken away.
pub(super) fn outlives_its_manifest(manifest: &Json) -> bool {
    annotation(manifest, HELM_HOOK).or(annotation(manifest, ARGO_HOOK)).is_some()
        || annotation(manifest, "helm.sh/resource-policy") == Some("keep")
        || annotation(manifest, "argocd.argoproj.io/sync-options").is_some_and(|it| it.contains("Prune=false"))
}

impl Manifest {
    /// Whether the manifest is a hook of Helm's or of Argo CD's.
    pub fn is_hook(&self) -> bool {
        self.runs_on(Release::Upgrade).is_some()
    }

    /// Whether this hook runs on the release. It is `None` for a manifest that is no hook.
    pub(crate) fn runs_on(&self, release: Release) -> Option<bool> {
        let events = annotation(&self.json, ARGO_HOOK).or(annotation(&self.json, HELM_HOOK))?;
        Some(events.split(',').any(|event| match event.trim() {
            "pre-install" | "post-install" => release == Release::Install,
            "pre-upgrade" | "post-upgrade" => release == Release::Upgrade,
            event => matches!(event, "PreSync" | "Sync" | "PostSync"),
        }))
    }
}
