//! What the API server of one release makes of the input's manifests. It drops the fields whose feature gates are off.
//!
//! Upstream: `DropDisabledPodFields` in `pkg/api/pod/util.go`, and its like in each strategy under `pkg/registry`.

use std::sync::Arc;

use plimsoll_model::*;

use super::Input;
use crate::diagnostic::Diagnostic;

impl Input {
    /// Sets the release that decides, which is the `chosen` one or else the one that the input shows.
    pub fn follow_release(&mut self, chosen: Option<Release>) {
        let (shown, warning) = self.kubernetes_version().map(Release::nearest).unwrap_or_default();
        if let (None, Some(warning)) = (chosen, warning) {
            self.diagnostics.push(Diagnostic::warning(warning.to_string()).help("--kubernetes picks another"));
        }
        let release = chosen.unwrap_or(shown);
        self.release = release;

        let coverage = &mut self.coverage;
        let doubtful = coverage.unjudged_without.drain(..).filter(|(feature, _)| !release.has(*feature));
        coverage.unjudged.extend(doubtful.map(|(_, object)| object));
        let replaced = self.updates.iter_mut().flat_map(|update| update.replaced.values_mut());
        for object in self.objects.iter_mut().chain(replaced).filter(|object| !object.meta().stored) {
            drop_disabled_fields(object, release);
        }
    }

    /// The cluster's version of Kubernetes, if the input shows it: that of its API server, or else of its newest kubelet.
    fn kubernetes_version(&self) -> Option<Version> {
        let kubelets =
            self.objects.iter().filter_map(|it| if let Object::Node(node) = it { node.kubelet_version } else { None });
        self.server_version.or_else(|| kubelets.max())
    }
}

fn drop_disabled_fields(object: &mut Object, release: Release) {
    let lacks_device_fields = !release.has(Feature::DeviceFieldsOf136);
    match object {
        Object::Pod(pod) => {
            if let Some(spec) = without_disabled_fields(&pod.spec, release) {
                Arc::make_mut(pod).spec = spec;
            }
        }
        Object::Workload(workload) => {
            if let Some(spec) = without_disabled_fields(&workload.template.spec, release) {
                Arc::make_mut(workload).template.spec = spec;
            }
        }
        Object::Autoscaler(autoscaler)
            if autoscaler.kind == AutoscalerKind::HorizontalPodAutoscaler && !release.has(Feature::HpaTolerance) =>
        {
            if let Some(behavior) = &mut Arc::make_mut(autoscaler).spec.behavior {
                behavior.scale_up.tolerance = None;
                behavior.scale_down.tolerance = None;
            }
        }
        Object::DeviceClass(class) if lacks_device_fields => Arc::make_mut(class).extended_resource_name = None,
        Object::ResourceSlice(slice) if lacks_device_fields => *slice = Arc::new(slice.without_fields_of_1_36()),
        Object::ResourceClaim(claim) if lacks_device_fields => {
            Arc::make_mut(claim).devices = claim.devices.with(DeviceClaim::drop_fields_of_1_36);
        }
        Object::ResourceClaimTemplate(template) if lacks_device_fields => {
            Arc::make_mut(template).devices = template.devices.with(DeviceClaim::drop_fields_of_1_36);
        }
        _ => {}
    }
}

/// It is `None` if the release drops nothing of the spec.
fn without_disabled_fields(spec: &Shared<PodSpec>, release: Release) -> Option<Shared<PodSpec>> {
    let drops_resources = !spec.resources.is_empty() && !release.has(Feature::PodLevelResources);
    let drops_label_keys = !release.has(Feature::AffinityLabelKeys) && spec.uses_affinity_label_keys();
    if !drops_resources && !drops_label_keys {
        return None;
    }
    Some(spec.with(|spec| {
        if drops_resources {
            spec.resources = Default::default();
        }
        if drops_label_keys {
            for term in spec.pod_affinity.terms_mut().chain(spec.pod_anti_affinity.terms_mut()) {
                term.match_label_keys.clear();
                term.mismatch_label_keys.clear();
            }
        }
    }))
}
