//! Finds the objects in a document, tells what each is, and hands it to its decoder.

use std::sync::Arc;

use plimsoll_model::{Key, Kind, Object};

use super::apply::Record;
use super::catalog::{self, Recognised};
use super::{
    Decoder, Item, ListType, Purpose, config, crane, kinds, nodes, scaling_groups, scenario, snapshot, usage, validate,
};
use crate::change::outline::Outline;
use crate::limits::MAX_DEPTH;
use crate::syntax::{self, Tree, Value, hints};
use crate::{Diagnostic, KindCluster, Severity, Uncounted};

/// The `apiVersion` and `kind` of an object, which need not name a type that exists.
#[derive(Clone, Copy)]
struct TypeMeta<'a> {
    api_version: &'a str,
    kind: &'a str,
}

impl Decoder<'_> {
    /// Decodes every object in the tree into the output. Those without a type of their own take that of `list`.
    pub(crate) fn document(&mut self, tree: &Tree<'_>, list: &ListType) {
        let repeated_kinds = tree.duplicates.iter().filter(|(_, key)| key == "kind");
        self.repeated_kinds = repeated_kinds.map(|(offset, _)| *offset).collect();
        let n_items_before = self.output.items.len();
        self.object_or_list(tree.root(), list, 0);
        // Where nothing could be read, repeated keys are only a symptom.
        if self.output.items.len() == n_items_before {
            return;
        }
        for (offset, key) in &tree.duplicates {
            let is_reported = key == "kind" && !self.repeated_kinds.contains(offset);
            if !is_reported {
                let warning = Diagnostic::warning(format!("duplicate key `{key}`; the last one wins"));
                self.output.findings.push(warning.help("remove one of them").spanning(*offset, key.len()));
            }
        }
    }

    /// Returns `None` if the kind has no decoder, or after reporting that the object has no name.
    pub(super) fn decode_as(&mut self, kind: Kind, value: Value<'_>) -> Option<Object> {
        let decoding = kinds::decoding(kind)?;
        let meta = self.meta(value, kind.is_namespaced())?;
        Some((decoding.decode)(self, value, meta))
    }

    fn object_or_list(&mut self, value: Value<'_>, list: &ListType, depth: usize) {
        value.make_subject();
        match value.kind() {
            syntax::ValueType::Null | syntax::ValueType::Deferred => {}
            _ if depth > MAX_DEPTH => value.fail("lists are nested too deeply", "put the objects in one List"),
            syntax::ValueType::List => {
                for item in value.items() {
                    self.object_or_list(item, list, depth + 1);
                }
            }
            syntax::ValueType::Map => self.map(value, list, depth),
            syntax::ValueType::Bool | syntax::ValueType::Number | syntax::ValueType::String => {
                match hints::stray_line(value.offset(), value.text()) {
                    Some(finding) => self.output.findings.push(finding),
                    None => self.report_foreign(value),
                }
            }
        }
        // Each object starts afresh, so that the faults of one do not use up the share of the next.
        self.output.findings.append(&mut value.tree.findings.borrow_mut());
    }

    fn map(&mut self, value: Value<'_>, list: &ListType, depth: usize) {
        if report_lost_indentation(value) || self.report_missing_separator(value) {
            return;
        }
        // As in kubectl, whatever has a list of `items` is a list.
        let items = value.peek("items");
        let claims_to_be_list = !items.is_absent() && value.peek("kind").text().ends_with("List");
        if !items.is_list() && !claims_to_be_list {
            if let Some(item) = self.object(value, list, depth) {
                self.output.items.push((item, value.offset()));
            }
            return;
        }
        if !items.is_list() && !items.is_null() {
            items.mismatch("a list");
        }
        // An empty list still shows that the file holds objects.
        self.output.items.push((Item::Irrelevant, value.offset()));
        let inner_type = ListType::of(value, list);
        for item in items.items() {
            self.object_or_list(item, &inner_type, depth + 1);
        }
    }

    /// Reports a map with two `kind`s, which is two objects run together, and says whether it was one.
    fn report_missing_separator(&mut self, value: Value<'_>) -> bool {
        if self.repeated_kinds.is_empty() {
            return false;
        }
        let Some((key, _)) = value.pairs().find(|(key, _)| self.repeated_kinds.remove(&key.offset())) else {
            return false;
        };
        let error = Diagnostic::error("`kind` appears twice in one object: missing `---`?");
        let help = "put `---` between the objects, or `- ` in a list; kubectl would silently drop the first";
        self.output.findings.push(error.help(help).spanning(key.offset(), key.text().len()));
        true
    }

    fn report_foreign(&mut self, value: Value<'_>) {
        self.output.n_foreign += 1;
        let error = Diagnostic::error("this is not a Kubernetes object: it has no `apiVersion` and `kind`");
        let help = "pass manifests, or the output of `kubectl get -o json`; values files and patches are not objects";
        self.output.findings.push(error.help(help).spanning(value.offset(), 1));
    }

    /// Returns `None` after reporting why the map cannot be read.
    fn object(&mut self, value: Value<'_>, list: &ListType, depth: usize) -> Option<Item> {
        let metadata = value.peek("metadata");
        let set_by_server = ["uid", "resourceVersion", "creationTimestamp"];
        let is_stored = set_by_server.iter().any(|key| !metadata.peek(key).text().is_empty());
        value.tree.strict.set(!is_stored);

        let TypeMeta { api_version, kind } = self.type_of(value, list)?;
        if let Purpose::Dump { kinds } = self.reading.purpose {
            if !kinds.contains(&kind) {
                return Some(Item::Irrelevant);
            }
            return Some(Item::Written { kind: kind.into(), json: json_without_managed_fields(value), outline: None });
        }
        if matches!(self.reading.purpose, Purpose::Change) && kind != "Kustomization" {
            let outline = Some(Box::new(Outline::of(value)));
            let written = Item::Written { kind: kind.into(), json: value.to_json().to_string().into(), outline };
            self.output.items.push((written, value.offset()));
        }

        let options = self.reading.options;
        let recognised = catalog::recognise(value, api_version, kind)?;
        if !is_stored && matches!(recognised, Recognised::ConfigMap | Recognised::Unread(_) | Recognised::Irrelevant) {
            validate::unread(value, api_version, kind);
        }
        let item = match recognised {
            Recognised::Decoded(kind) => {
                // People export one object and edit it. Lists, pods and nodes are the bulk of dumps, and are not walked.
                if is_stored && depth == 0 && !matches!(kind, Kind::Pod | Kind::Node) {
                    validate::exported(value, api_version, kind);
                }
                self.validated(value, api_version, kind)?
            }
            Recognised::KindCluster => match self.reading.purpose {
                Purpose::Lab { name } => Item::Lab(Box::new(KindCluster::decode(value, name, &options.node_size))),
                _ => Item::Cluster(Box::new(nodes::kind::cluster(value, &options.node_size))),
            },
            Recognised::EksctlCluster => Item::Cluster(Box::new(nodes::eksctl::cluster(value, &options.node_size))),
            Recognised::SchedulerConfig => {
                let config = config::configuration(value, api_version, &options.known_plugins);
                validate::check_scheduler_config(value);
                Item::Config(Box::new(config))
            }
            Recognised::DynamicPolicy => Item::Policy(Arc::new(crane::policy(value, api_version))),
            Recognised::ConfigMap => {
                // Crane keeps its policy in the same ConfigMap as a scheduler configuration.
                if let Some(policy) = crane::embedded(value) {
                    self.output.items.push((policy, value.offset()));
                }
                for group in scaling_groups::in_status(value) {
                    self.output.items.push((Item::Object(group, None), value.offset()));
                }
                usage::checkpoint(value).or_else(|| config::embedded(value)).unwrap_or(Item::Irrelevant)
            }
            Recognised::Kustomization => Item::Kustomization,
            Recognised::Scenario => Item::Scenario(Box::new(scenario::scenario(value, &options.namespace))),
            Recognised::Snapshot => Item::Snapshot(Box::new(snapshot::header(value))),
            Recognised::MakesPods => {
                let name = metadata.peek("name").present().unwrap_or(metadata.peek("generateName")).text();
                let namespace = metadata.peek("namespace").present().map_or(options.namespace.as_str(), Value::text);
                let key = Key { namespace: namespace.into(), name: name.into() };
                Item::Uncounted(Box::new(Uncounted { kind: kind.into(), key }))
            }
            Recognised::Unread(topic) => Item::Remark { severity: Severity::Note, topic, subject: kind.into() },
            Recognised::Irrelevant => Item::Irrelevant,
        };
        Some(item)
    }

    /// Decodes an object of the API, and holds it to the API server's rules unless a server has stored it.
    fn validated(&mut self, value: Value<'_>, api_version: &str, kind: Kind) -> Option<Item> {
        let Some(object) = self.decode_as(kind, value) else {
            // The name may be in the wrong place, which this points out.
            validate::unread(value, api_version, kind.name());
            return None;
        };
        let verdict = if value.is_strict() { validate::manifest(value, api_version, kind, &object) } else { None };
        match verdict {
            Some(refused @ Item::Refused(_)) => return Some(refused),
            Some(doubt) => self.output.items.push((doubt, value.offset())),
            None => {}
        }
        let has_name = !value.peek("metadata").peek("name").text().is_empty();
        Some(if has_name { Item::Object(object, Record::of(kind, value).map(Box::new)) } else { Item::Unnamed(object) })
    }

    /// Returns the object's own type, its list's, or the one that its shape gives away, or reports that it has none.
    fn type_of<'a>(&mut self, value: Value<'a>, list: &'a ListType) -> Option<TypeMeta<'a>> {
        let api_version = value.peek("apiVersion").text();
        let kind = value.peek("kind").text();
        if !api_version.is_empty() && !kind.is_empty() {
            return Some(TypeMeta { api_version, kind });
        }
        if !list.kind.is_empty() && (kind.is_empty() || kind == list.kind) {
            return Some(TypeMeta { api_version: &list.api_version, kind: &list.kind });
        }
        if report_wrong_case(value, "kind") || report_wrong_case(value, "apiVersion") {
            return None;
        }
        if kind.is_empty()
            && let Some(kind) = catalog::kind_by_shape(value)
        {
            let topic = "objects without `kind` were recognised by their shape, and read as";
            let remark = Item::Remark { severity: Severity::Note, topic, subject: kind.name().into() };
            self.output.items.push((remark, value.offset()));
            return Some(TypeMeta { api_version: kind.api_version(), kind: kind.name() });
        }
        if kind.is_empty() && value.peek("spec").is_absent() && catalog::is_kustomization(value) {
            return Some(TypeMeta { api_version: "kustomize.config.k8s.io/v1beta1", kind: "Kustomization" });
        }
        self.report_untyped(value, kind);
        None
    }

    /// Says what a map whose type cannot be told most likely is.
    fn report_untyped(&mut self, value: Value<'_>, kind: &str) {
        let has = |key| !value.peek(key).is_absent();
        let is_from_helm_pull =
            value.pairs().next().is_some() && value.pairs().all(|(key, _)| matches!(key.text(), "Pulled" | "Digest"));
        if is_from_helm_pull {
            let note = Diagnostic::note("skipped Helm's `Pulled:` and `Digest:` lines");
            self.output.findings.push(note.spanning(value.offset(), "Pulled".len()));
        } else if !kind.is_empty() && (has("metadata") || has("spec") || has("nodes") || has("profiles")) {
            let version = catalog::decoded_kind(kind).map_or("GROUP/VERSION", Kind::api_version);
            value.peek("kind").fail("the object has no `apiVersion`", format!("add `apiVersion: {version}`"));
        } else if has("spec") || has("metadata") {
            let help = "add `apiVersion`, `kind` and `metadata.name` to make it a whole object";
            value.fail("this is a fragment: it has no `kind`", help);
        } else {
            self.report_foreign(value);
        }
    }
}

/// Reports an object whose fields have all come to the top level, and says whether it was one.
fn report_lost_indentation(value: Value<'_>) -> bool {
    let metadata = value.peek("metadata");
    if metadata.is_absent() || !metadata.is_null() {
        return false;
    }
    let name = value.peek("name");
    if name.is_absent() || value.peek("kind").is_absent() {
        return false;
    }
    let help = "copy the text again from its raw source; the nesting cannot be guessed";
    name.fail("indentation was lost: `metadata` is empty and its fields are at the top level", help);
    true
}

/// Reports a key that is `field` in another case, and says whether there was one.
fn report_wrong_case(value: Value<'_>, field: &str) -> bool {
    let mut keys = value.pairs().map(|(key, _)| key);
    let Some(key) = keys.find(|key| key.text() != field && key.text().eq_ignore_ascii_case(field)) else {
        return false;
    };
    key.fail("field names are case-sensitive", format!("write `{field}`"));
    true
}

/// The managed fields are often the larger part of an object, and nothing reads them.
fn json_without_managed_fields(object: Value<'_>) -> Box<str> {
    let mut json = object.to_json();
    if let Some(metadata) = json.get_mut("metadata").and_then(serde_json::Value::as_object_mut) {
        metadata.remove("managedFields");
    }
    json.to_string().into()
}
