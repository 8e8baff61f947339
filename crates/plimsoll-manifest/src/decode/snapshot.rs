//! The file that `plimsoll snapshot` writes: a JSON `List` of a header, and then of one stripped object on each line.

use plimsoll_model::{Kind, Str, Version, WorkloadKind, some_of};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::apply;
use super::digest::{DIGEST_FIELD, template_digest};
use super::kinds::{CONFIG_MAP_KEPT, decoding};
use crate::diagnostic::Diagnostic;
use crate::syntax::Value;

/// The format that is written, and the newest that is read. It rises only if an older reader would plan wrongly.
const FORMAT: u32 = 1;
const FORBIDDEN: &str = "Forbidden";
const NOT_FOUND: &str = "NotFound";
/// What a snapshot asked for if its header has no `kinds`. It has all of these but the `missing` ones.
#[rustfmt::skip]
const KINDS_WHERE_UNSTATED: [Kind; 24] = [
    Kind::Namespace, Kind::Node, Kind::PriorityClass, Kind::RuntimeClass, Kind::LimitRange, Kind::ResourceQuota,
    Kind::StorageClass, Kind::CsiDriver, Kind::CsiNode, Kind::CsiStorageCapacity, Kind::PersistentVolume,
    Kind::PersistentVolumeClaim, Kind::VolumeAttachment, Kind::Service, Kind::PodDisruptionBudget,
    Kind::HorizontalPodAutoscaler, Kind::DaemonSet, Kind::Deployment, Kind::ReplicaSet, Kind::ReplicationController,
    Kind::StatefulSet, Kind::CronJob, Kind::Job, Kind::Pod,
];

/// One object of a snapshot, with only the fields that planning needs. Items are ordered as the file has them.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SnapshotItem {
    kind: Kind,
    name: NamespacedName,
    json: Box<str>,
}

#[derive(Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct NamespacedName {
    namespace: Option<Box<str>>,
    name: Box<str>,
}

impl SnapshotItem {
    /// Strips the JSON of an object that an API server has listed.
    ///
    /// It fails if the text is not shaped like an object of this kind, or if snapshots do not take the kind.
    pub fn new(kind: Kind, object: &str) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Named {
            metadata: NamespacedName,
        }
        let keep = match decoding(kind) {
            Some(decoding) => decoding.kept,
            None if kind == Kind::ConfigMap => CONFIG_MAP_KEPT,
            None => return Err(serde::de::Error::custom(format_args!("a snapshot holds no {kind}"))),
        };
        let mut kept = String::new();
        keep.copy(object, &mut kept)?;
        let Named { metadata } = serde_json::from_str(&kept)?;

        // The items of a list come without their type.
        let mut json = format!(r#"{{"apiVersion":"{}","kind":"{kind}","#, kind.api_version());
        if (WorkloadKind::from_name(kind.name()).is_some() || kind == Kind::ControllerRevision)
            && let Some(digest) = template_digest(object)
        {
            json += &format!(r#""{DIGEST_FIELD}":{digest},"#);
        }
        if let Some(summary) = apply::summary(kind, object) {
            json += &format!(r#""{}":{summary},"#, apply::SUMMARY_FIELD);
        }
        let fields_and_closing_brace = &kept[1..];
        json += fields_and_closing_brace;
        Ok(Self { kind, name: metadata, json: json.into() })
    }

    /// Returns the kind of the object that was stripped.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// Returns what is kept of the object, as JSON on one line.
    pub fn json(&self) -> &str {
        &self.json
    }
}

/// What a snapshot says of itself, in its first item.
#[derive(Debug)]
pub struct SnapshotHeader {
    /// When the lists were asked for.
    pub taken_at: jiff::Timestamp,
    /// The `gitVersion` of the API server, if it told.
    pub kubernetes: Option<String>,
    /// The kinds of which the snapshot has every object.
    pub listed: Vec<Kind>,
    /// The kinds that are missing because the user may not list them.
    pub forbidden: Vec<Kind>,
    /// The kinds that are missing because the API server does not serve them.
    pub not_served: Vec<Kind>,
}

impl SnapshotHeader {
    /// Returns the text of a snapshot that has this header and these items.
    pub fn write(&self, mut items: Vec<SnapshotItem>) -> String {
        items.sort_unstable();
        let mut text = format!("{{\"apiVersion\":\"v1\",\"kind\":\"List\",\"items\":[\n{}", self.json());
        for item in items {
            text += ",\n";
            text += &item.json;
        }
        text + "\n]}\n"
    }

    /// Returns warnings of what the snapshot lacks. Reading its text gives the same ones.
    pub fn warnings(&self) -> Vec<Diagnostic> {
        let resources = |kinds: &[Kind]| kinds.iter().copied().map(Kind::qualified_plural).collect::<Vec<_>>();
        warnings(&resources(&self.forbidden), &resources(&self.not_served))
    }

    fn json(&self) -> String {
        #[derive(Serialize)]
        struct Missing {
            kind: &'static str,
            resource: String,
            reason: &'static str,
        }
        let mut missing = Vec::new();
        for kind in Kind::ALL {
            let reason = if self.forbidden.contains(&kind) {
                FORBIDDEN
            } else if self.not_served.contains(&kind) {
                NOT_FOUND
            } else {
                continue;
            };
            missing.push(Missing { kind: kind.name(), resource: kind.qualified_plural(), reason });
        }
        format!(
            r#"{{"apiVersion":"plimsoll.dev/v1alpha1","kind":"Snapshot","format":{FORMAT},"takenAt":"{:.0}","kubernetes":{},"missing":{},"kinds":{}}}"#,
            self.taken_at,
            json!(self.kubernetes),
            json!(missing),
            json!(self.listed.iter().map(|kind| kind.name()).collect::<Vec<_>>()),
        )
    }
}

/// What the header of a snapshot that is being read says.
#[derive(Default)]
pub(crate) struct SnapshotContents {
    pub(crate) taken_at: Option<i64>,
    pub(crate) server_version: Option<Version>,
    /// The kinds of which it has every object.
    pub(crate) listed: Vec<Kind>,
    /// The names of the kinds that its user may not list.
    pub(crate) forbidden: Vec<Str>,
    /// The warnings of what it lacks.
    pub(crate) warnings: Vec<Diagnostic>,
}

/// Decodes a header, after checking its format.
pub(super) fn header(object: Value<'_>) -> SnapshotContents {
    let format = object.require("format");
    if let Some(newer) = format.int(1..=u32::MAX).filter(|format| *format > FORMAT) {
        let message = format!("the snapshot has format {newer}, and this Plimsoll reads up to {FORMAT}");
        format.fail(message, "upgrade Plimsoll, or take the snapshot again with this version");
        return SnapshotContents::default();
    }
    let mut contents = SnapshotContents { taken_at: object.get("takenAt").time(), ..SnapshotContents::default() };
    contents.server_version = Version::leading(object.peek("kubernetes").text());
    contents.listed = match object.get("kinds").present() {
        Some(names) => names.list().filter_map(|name| Kind::from_name(name.str())).collect(),
        None => KINDS_WHERE_UNSTATED.to_vec(),
    };
    let mut forbidden = Vec::new();
    let mut not_served = Vec::new();
    for missing in object.get("missing").list() {
        let name = missing.get("kind").str();
        let resource = missing.get("resource").str().to_owned();
        contents.listed.retain(|kind| kind.name() != name && kind.qualified_plural() != resource);
        if missing.get("reason").str() == FORBIDDEN {
            contents.forbidden.push(name.into());
            forbidden.push(resource);
        } else {
            not_served.push(resource);
        }
    }
    contents.warnings = warnings(&forbidden, &not_served);
    contents
}

fn warnings(forbidden: &[String], not_served: &[String]) -> Vec<Diagnostic> {
    let mut warnings = Vec::new();
    if !forbidden.is_empty() {
        let message = format!("the snapshot lacks what the user may not list: {}", some_of(forbidden, 30));
        let help =
            "pods that depend on these may be planned wrongly; ask for the right to list them in the whole cluster";
        warnings.push(Diagnostic::warning(message).help(help));
    }
    if !not_served.is_empty() {
        let message = format!("the snapshot lacks what the API server does not serve: {}", some_of(not_served, 30));
        warnings.push(Diagnostic::warning(message).help("if the cluster has any, add them with -f"));
    }
    warnings
}
