//! One side of a change: its manifests as they are written, beside what they are decoded to.

use std::path::PathBuf;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use plimsoll_model::{Key, Object, Str};
use serde_json::Value as Json;

use super::outline::Outline;
use crate::Options;
use crate::decode::{Item, Purpose, Reading};
use crate::diagnostic::{Diagnostic, Origin};
use crate::input::FileContent;
use crate::source::{Listing, Source};

/// The API groups of custom resources that are known to leave pods as they are.
#[rustfmt::skip]
const GROUPS_BESIDE_PODS: [&str; 12] = [
    "bitnami.com", "cert-manager.io", "cilium.io", "elbv2.k8s.aws", "external-secrets.io", "monitoring.coreos.com",
    "networking.gke.io", "networking.istio.io", "route.openshift.io", "security.istio.io", "telemetry.istio.io",
    "traefik.io",
];
/// These kinds of Argo Rollouts and KEDA only say how to measure.
const KINDS_BESIDE_PODS: [&str; 2] = ["AnalysisTemplate", "TriggerAuthentication"];

/// What tells one object from all others in a cluster.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ManifestId {
    /// The API group, which is empty for the core group.
    pub group: Str,
    /// The kind, as the API spells it.
    pub kind: Str,
    /// The namespace and the name.
    pub key: Key,
}

/// One object of a team's manifests.
pub struct Manifest {
    /// Which object it is.
    pub id: ManifestId,
    /// All that is written of it.
    pub json: Json,
    /// Where it starts.
    pub origin: Origin,
    /// Why a change of it cannot be judged, if it makes or shapes pods and the model lacks it.
    pub(super) doubt: Option<&'static str>,
    pub(super) outline: Outline,
    pub(crate) items: Vec<(Item, Origin)>,
}

/// The manifests of some files, in their order. Of two for one object, only the later is here.
#[derive(Default)]
pub struct Manifests {
    /// Each manifest.
    pub all: Vec<Manifest>,
    pub(super) texts: HashMap<Arc<str>, String>,
    /// The sources to which a patch of their text would not apply.
    pub(super) unpatchable: HashSet<Arc<str>>,
    pub(super) diagnostics: Vec<Diagnostic>,
}

impl Manifests {
    pub(super) fn read(paths: &[PathBuf], options: &Options) -> Self {
        let mut listing = Listing::default();
        paths.iter().for_each(|path| listing.add(path, options.recursive));
        let mut manifests = Self { diagnostics: Vec::from_iter(listing.directories_warning()), ..Self::default() };
        manifests.diagnostics.append(&mut listing.problems);
        for source in &listing.sources {
            match source.text() {
                Ok(text) => {
                    if !can_be_patched(source, &text) {
                        manifests.unpatchable.insert(source.name.clone());
                    }
                    manifests.add(source, text, options);
                }
                Err(problem) => manifests.diagnostics.push(*problem),
            }
        }
        let last: HashMap<ManifestId, usize> = manifests.all.iter().map(|it| it.id.clone()).zip(0..).collect();
        let mut places = 0..;
        manifests.all.retain(|manifest| places.next() == last.get(&manifest.id).copied());
        manifests
    }

    pub(super) fn add(&mut self, source: &Source, text: String, options: &Options) {
        let content = FileContent::parse(source, &text, &Reading::with_purpose(options, Purpose::Change));
        if content.foreign {
            return;
        }
        let n_earlier = self.all.len();
        for (item, origin) in content.items {
            if let Item::Written { json, outline: Some(outline), .. } = &item {
                // An object that nests too deeply for serde_json is compared as text, so that its change is still seen.
                let json = serde_json::from_str(json).unwrap_or_else(|_| json.to_string().into());
                self.all.push(Manifest::new(json, Outline::clone(outline), origin, options));
            } else if let Some(manifest) = self.all[n_earlier..].last_mut() {
                manifest.add(item, origin);
            } else if matches!(item, Item::Kustomization) {
                self.diagnostics.push(crate::source::kustomization_error(&source.name));
            }
        }
        self.diagnostics.extend(content.diagnostics);
        self.texts.insert(source.name.clone(), text);
    }

    /// The manifest of this kind and name.
    pub fn find(&self, kind: &str, key: &Key) -> Option<&Manifest> {
        self.all.iter().find(|manifest| manifest.id.kind == kind && manifest.id.key == *key)
    }

    /// The place of the manifest that a line belongs to.
    pub(super) fn place_at(&self, origin: &Origin) -> Option<usize> {
        self.all.iter().rposition(|it| it.origin.file == origin.file && it.origin.line <= origin.line)
    }

    pub(super) fn origin_at(&self, manifest: &Manifest, offset: usize) -> Origin {
        let before = self.texts[&manifest.origin.file].bytes().take(offset);
        Origin { file: manifest.origin.file.clone(), line: 1 + before.filter(|byte| *byte == b'\n').count() as u32 }
    }
}

/// Whether the source is a file that holds this very text, in lines that git knows. A pipe and UTF-16 do not.
fn can_be_patched(source: &Source, text: &str) -> bool {
    let holds_text = || std::fs::read(&source.path).is_ok_and(|bytes| bytes.ends_with(text.as_bytes()));
    text.contains('\n') && source.path.is_file() && holds_text()
}

impl Manifest {
    fn new(json: Json, outline: Outline, origin: Origin, options: &Options) -> Self {
        let text = |pointer| json.pointer(pointer).and_then(Json::as_str).filter(|text| !text.is_empty());
        let group = text("/apiVersion").and_then(|it| it.split_once('/')).map_or("", |(group, _)| group);
        let key = Key {
            namespace: text("/metadata/namespace").map_or(options.namespace.clone(), Str::from),
            name: text("/metadata/name").or(text("/metadata/generateName")).unwrap_or_default().into(),
        };
        let mut id = ManifestId { group: group.into(), kind: text("/kind").unwrap_or_default().into(), key };
        let is_of_admission = group == "admissionregistration.k8s.io";
        // Only a server knows the scope of a kind that is not decoded, but most names tell it.
        let is_named_for_cluster = id.kind.strip_prefix("Cluster").is_some_and(|rest| !rest.is_empty());
        let has_no_namespace = is_named_for_cluster && json["metadata"]["namespace"].is_null();
        if is_of_admission || has_no_namespace || id.kind == "CustomResourceDefinition" {
            id.key.namespace = Str::default();
        }
        let doubt = is_of_admission.then_some("only the API server can tell what it does to new pods");
        Self { id, json, origin, doubt, outline, items: Vec::new() }
    }

    fn add(&mut self, item: Item, origin: Origin) {
        let is_beside_pods =
            GROUPS_BESIDE_PODS.contains(&self.id.group.as_str()) || KINDS_BESIDE_PODS.contains(&self.id.kind.as_str());
        match &item {
            Item::Object(object @ Object::VerticalPodAutoscaler(autoscaler), _)
                if autoscaler.update_mode != plimsoll_model::UpdateMode::Off =>
            {
                self.id.key = object.meta().key();
                self.doubt = Some("it sets the requests of pods by their usage; `plimsoll size` says to what");
            }
            // The decoder knows whether the kind has a namespace.
            Item::Object(object, _) if object.kind() == self.id.kind => self.id.key = object.meta().key(),
            Item::Refused(refused) => self.id.key = refused.key.clone(),
            Item::Uncounted(_) => self.doubt = Some("an operator makes its pods, and only that knows what will change"),
            Item::Remark { .. } if !is_beside_pods && !self.id.group.is_empty() => {
                self.doubt.get_or_insert("this kind is not read, and may make or shape pods");
            }
            _ => {}
        }
        self.items.push((item, origin));
    }

    /// The pod or the workload that the manifest describes, if it does.
    pub(crate) fn maker_of_pods(&self) -> Option<&Object> {
        self.items.iter().find_map(|(item, _)| match item {
            Item::Object(it, _) | Item::Unnamed(it) if matches!(it, Object::Pod(_) | Object::Workload(_)) => Some(it),
            _ => None,
        })
    }

    /// The path of the manifest's pod template as a JSON pointer, which is empty for a pod.
    pub fn template_pointer(&self) -> Option<&'static str> {
        let has_pod = |at: &&str| self.json.pointer(at).is_some_and(|it| it["spec"]["containers"].is_array());
        ["/spec/template", "/spec/jobTemplate/spec/template", ""].into_iter().find(has_pod)
    }
}
