//! The admission webhook that gives new pods their size. It lets every pod through.

use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use foldhash::HashMap;
use http::StatusCode;
use plimsoll_load::{Resource, WorkloadId};
use plimsoll_manifest::StoredDecoder;
use plimsoll_model::{Kind, Object, PodSpec, Str};
use plimsoll_serve::{Reply, Request};
use plimsoll_sizing::Sizes;
use serde_json::{Value, json};

use super::metrics::SizerMetrics;
use super::pass::Outcome;
use crate::task::lock;

/// A pod that is larger than this is created as it is written.
const MAX_REVIEW_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Webhook {
    sizes: Mutex<HashMap<WorkloadId, Arc<Sizes>>>,
}

impl Webhook {
    pub(super) fn set_sizes(&self, outcomes: &[Outcome]) {
        *lock(&self.sizes) = outcomes.iter().filter_map(|outcome| outcome.for_new_pods.clone()).collect();
    }

    pub(super) async fn answer(&self, request: &Request, metrics: &SizerMetrics) -> Reply {
        let review: Option<Value> =
            request.body(MAX_REVIEW_BYTES).await.and_then(|body| serde_json::from_slice(&body).ok());
        let Some(request) =
            review.as_ref().map(|review| &review["request"]).filter(|request| request["uid"].is_string())
        else {
            return Reply::text(StatusCode::BAD_REQUEST, "this takes an AdmissionReview of at most 1 MiB\n");
        };
        let mut response = json!({"uid": request["uid"], "allowed": true});
        if let Some(operations) = self.patch_for(request).filter(|operations| !operations.is_empty()) {
            response["patchType"] = "JSONPatch".into();
            response["patch"] = BASE64_STANDARD.encode(Value::from(operations).to_string()).into();
            metrics.count("admit", "success");
        }
        let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
        Reply { status: StatusCode::OK, media: "application/json", body: review.to_string() }
    }

    fn patch_for(&self, request: &Value) -> Option<Vec<Value>> {
        let mut written = request["object"].clone();
        if lock(&self.sizes).is_empty() || request["operation"] != "CREATE" {
            return None;
        }
        written.get_mut("metadata")?.as_object_mut()?.insert("namespace".into(), request["namespace"].clone());
        let stored = StoredDecoder::default().decode(Kind::Pod, &written.to_string())?;
        let (Object::Pod(pod), None) = (stored.object, stored.problem) else { return None };
        let sizes = lock(&self.sizes).get(&WorkloadId::of(&pod.meta))?.clone();
        let sized = pod.spec.with(|spec| sizes.give_to_new(spec));
        let mut operations = Vec::new();
        for change in changed_resources(&pod.spec, &sized) {
            // What else the container has, such as a GPU or a claim, stays.
            let mut resources =
                written["spec"][change.list][change.place]["resources"].as_object().cloned().unwrap_or_default();
            for (field, amounts) in change.resources.as_object()? {
                let all = resources.entry(field).or_insert(json!({})).as_object_mut()?;
                all.extend(amounts.as_object()?.clone());
            }
            let path = format!("/spec/{}/{}/resources", change.list, change.place);
            operations.push(json!({"op": "add", "path": path, "value": resources}));
        }
        Some(operations)
    }
}

/// The new requests and limits of one container.
pub(super) struct ResourcesChange {
    /// The field of the pod's spec that has the container, and its place there.
    pub(super) list: &'static str,
    place: usize,
    pub(super) name: Str,
    /// Its CPU and memory, as `resources` has them.
    pub(super) resources: Value,
}

pub(super) fn changed_resources(old: &PodSpec, new: &PodSpec) -> Vec<ResourcesChange> {
    let mut changes = Vec::new();
    let lists = [
        ("containers", &old.containers, &new.containers),
        ("initContainers", &old.init_containers, &new.init_containers),
    ];
    for (list, old, new) in lists {
        for (place, (_, new)) in
            old.iter().zip(new).enumerate().filter(|(_, (old, new))| old.resources != new.resources)
        {
            let mut resources = json!({});
            for (field, amounts) in [("requests", &new.resources.requests), ("limits", &new.resources.limits)] {
                for (name, amount) in Resource::ALL.iter().filter_map(|it| Some((it.name(), amounts.get(it.name())?))) {
                    resources[field][name] = amount.to_string().into();
                }
            }
            changes.push(ResourcesChange { list, place, name: new.name.clone(), resources });
        }
    }
    changes
}
