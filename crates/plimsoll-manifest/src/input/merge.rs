//! Puts the contents of files together. A later object replaces an earlier one of the same kind and name.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use plimsoll_model::{
    CsiNode, Key, Kind, LimitType, MigratedPlugin, Object, RefusedObject, Scenario, Str, UnjudgedObject, Workload,
    format_str, name_suffix, some_of, stable_hash,
};

use super::Input;
use super::apply::{Apply, ClassOfClaim, Verdict, Version};
use super::content::FileContent;
use super::update::Updates;
use crate::decode::apply::Record;
use crate::decode::nodes::{ClusterConfig, NodeCount};
use crate::decode::{Item, Reading, SnapshotContents};
use crate::diagnostic::{Diagnostic, Origin, Severity};
use crate::limits::MAX_CLUSTERS;
use crate::source::{Source, kustomization_error};

const ONE_CLUSTER_HELP: &str = "pass one cluster config at a time";

/// Builds an [`Input`] from one file after another.
#[derive(Clone, Default)]
pub(super) struct Merger {
    pub(super) input: Input,
    updates: Updates,
    /// The index that each object has in the input's `objects`.
    indexes: HashMap<ObjectId, usize>,
    /// The record of each of those objects, for an apply over it.
    records: Vec<Option<Box<Record>>>,
    /// The namespaces in which a quota or a limit range bounds storage.
    storage_bounded: HashSet<Str>,
    /// Whether the file that is being added is a snapshot.
    is_in_snapshot: bool,
    /// How many names have been made from each `generateName`.
    n_generated: HashMap<Str, u32>,
    /// The kind and eksctl configs, whose objects are added last.
    clusters: Vec<(Arc<ClusterConfig>, Origin)>,
    /// What is said once for many objects, with the names of those objects.
    remarks: BTreeMap<Remark, BTreeSet<Str>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct ObjectId {
    kind: &'static str,
    key: Key,
}

impl ObjectId {
    fn of(object: &Object) -> Self {
        Self { kind: object.kind(), key: object.meta().key() }
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Remark {
    severity: Severity,
    topic: &'static str,
}

impl Merger {
    /// Starts from the text of a snapshot that has just been taken from `server`.
    pub(super) fn of_snapshot(server: &str, snapshot: &str, reading: &Reading<'_>) -> Self {
        let mut merger = Self::default();
        merger.add_file(FileContent::parse(&Source::given(server), snapshot, reading).without_lines());
        merger.end_argument();
        merger
    }

    /// Whether there is an object of this one's kind and name.
    pub(super) fn has(&self, object: &Object) -> bool {
        self.indexes.contains_key(&ObjectId::of(object))
    }

    pub(super) fn add_file(&mut self, content: FileContent) {
        self.input.diagnostics.extend(content.diagnostics);
        self.is_in_snapshot = false;
        self.indexes.reserve(content.items.len());
        for (item, origin) in content.items {
            self.add_item(item, origin);
        }
    }

    /// Marks the end of one `-f`. A workload that a later one changes is rolled out, and not just replaced.
    pub(super) fn end_argument(&mut self) {
        self.follow_workload_refs();
        self.updates.end_argument(&self.input.objects);
    }

    /// Each Rollout with a `workloadRef`, by its index, and the Deployment that it names.
    fn workload_refs(&self) -> Vec<(usize, Arc<Workload>, Option<Arc<Workload>>)> {
        let workload_at = |index: usize| match &self.input.objects[index] {
            Object::Workload(workload) => Some(workload),
            _ => None,
        };
        let entry = |index: usize| {
            let rollout = workload_at(index)?;
            let key = Key::new(&rollout.meta.namespace, rollout.template_from.as_ref()?);
            let source = self.indexes.get(&ObjectId { kind: Kind::Deployment.name(), key });
            Some((index, rollout.clone(), source.and_then(|source| workload_at(*source)).cloned()))
        };
        (0..self.input.objects.len()).filter_map(entry).collect()
    }

    /// Gives each Rollout with a `workloadRef` the template that its Deployment has now.
    fn follow_workload_refs(&mut self) {
        for (index, rollout, deployment) in self.workload_refs() {
            let Some(deployment) = deployment.filter(|it| it.template != rollout.template) else { continue };
            if self.updates.is_earlier(index) && !rollout.template.spec.containers.is_empty() {
                self.updates.note_change(index, &self.input.objects[index]);
            }
            let selector = if rollout.selector.is_empty() { &deployment.selector } else { &rollout.selector }.clone();
            let followed = Workload { template: deployment.template.clone(), selector, ..Workload::clone(&rollout) };
            self.input.objects[index] = Object::Workload(Arc::new(followed));
        }
    }

    fn report(&mut self, diagnostic: Diagnostic) {
        self.input.diagnostics.push(diagnostic);
    }

    fn add_remark(&mut self, severity: Severity, topic: &'static str, subject: Str) {
        self.remarks.entry(Remark { severity, topic }).or_default().insert(subject);
    }

    fn add_item(&mut self, item: Item, origin: Origin) {
        match item {
            Item::Object(mut object, mut record) => {
                if let Some(record) = record.as_mut().filter(|_| self.is_in_snapshot && object.meta().stored) {
                    record.mark_as_stripped();
                    if let Object::CsiNode(csi_node) = &mut object
                        && record.is_partial
                    {
                        infer_migrated_plugins(Arc::make_mut(csi_node));
                    }
                }
                self.add_object(object, record, origin);
            }
            Item::Unnamed(mut object) => {
                self.generate_name(&mut object);
                self.add_object(object, None, origin);
            }
            Item::Refused(refused) => self.input.coverage.refused.push(*refused),
            Item::Unjudged(unjudged) => self.input.coverage.unjudged.push(*unjudged),
            Item::UnjudgedWithout(feature, unjudged) => self.input.coverage.unjudged_without.push((feature, *unjudged)),
            Item::Cluster(cluster) => self.add_cluster(*cluster, origin),
            Item::Config(config) => self.input.config = Some((*config, origin)),
            Item::Policy(policy) => self.input.policy = Some(policy),
            Item::Scenario(scenario) => self.set_scenario(*scenario, origin),
            Item::EmbeddedConfig { .. } => {
                let note = Diagnostic::note("this ConfigMap holds a KubeSchedulerConfiguration, which is not in use");
                self.report(note.help("to plan with it, pass the file with --config").at(origin));
            }
            Item::Kustomization => {
                let parent = Path::new(&*origin.file).parent().filter(|parent| !parent.as_os_str().is_empty());
                let error = kustomization_error(&parent.unwrap_or(Path::new(".")).to_string_lossy());
                self.report(error.at(origin));
            }
            Item::Checkpoint(checkpoint) => self.input.checkpoint = Some((*checkpoint, origin)),
            Item::SizesCheckpoint(piece) => self.input.sizes_checkpoints.push((*piece, origin)),
            Item::Snapshot(contents) => self.add_snapshot(*contents, origin),
            Item::Uncounted(uncounted) => self.input.uncounted.push(*uncounted),
            Item::Remark { severity, topic, subject } => self.add_remark(severity, topic, subject),
            Item::Lab(_) | Item::Written { .. } | Item::EmbeddedPolicy { .. } | Item::Irrelevant => {}
        }
    }

    fn add_snapshot(&mut self, contents: SnapshotContents, origin: Origin) {
        self.is_in_snapshot = true;
        self.input.taken_at = self.input.taken_at.max(contents.taken_at);
        self.input.server_version = self.input.server_version.max(contents.server_version);
        self.input.coverage.listed.extend(contents.listed);
        for kind in contents.forbidden {
            let key = Key { namespace: Str::default(), name: "*".into() };
            let reason = "the snapshot lacks them, as its user may not list them".into();
            self.input.coverage.unjudged.push(UnjudgedObject { kind, key, reason });
        }
        let whole_file = Origin { line: 0, ..origin };
        for warning in contents.warnings {
            self.report(warning.at(whole_file.clone()));
        }
    }

    fn add_cluster(&mut self, cluster: ClusterConfig, origin: Origin) {
        if self.clusters.len() >= MAX_CLUSTERS {
            let error = Diagnostic::error(format!("more cluster configs than the limit of {MAX_CLUSTERS}"));
            self.report(error.help(ONE_CLUSTER_HELP).at(origin));
            return;
        }
        if let Some(position) = self.clusters.iter().position(|(earlier, _)| earlier.name == cluster.name) {
            let (_, earlier_origin) = self.clusters.remove(position);
            let message = format!("the cluster {} replaces the one in {earlier_origin}", cluster.name);
            self.report(Diagnostic::note(message).at(origin.clone()));
        }
        self.clusters.push((Arc::new(cluster), origin));
    }

    fn set_scenario(&mut self, scenario: Scenario, origin: Origin) {
        if let Some((_, earlier_origin)) = &self.input.scenario {
            let warning = Diagnostic::warning(format!("this Scenario replaces the one at {earlier_origin}"));
            self.report(warning.help("pass one at a time").at(origin.clone()));
        }
        self.input.scenario = Some((scenario, origin));
    }

    /// Appends a suffix to a pod's or a workload's `generateName`, which is the same in every run.
    fn generate_name(&mut self, object: &mut Object) {
        const SUFFIX_LEN: u32 = 5;
        const N_SUFFIXES: u64 = 27u64.pow(SUFFIX_LEN);
        // This has no factor in common with the number of suffixes, so none comes twice before all have come.
        const STRIDE: u64 = 7_368_787;

        let meta = match object {
            Object::Pod(pod) => &mut Arc::make_mut(pod).meta,
            Object::Workload(workload) => &mut Arc::make_mut(workload).meta,
            _ => return,
        };
        let n_earlier = self.n_generated.entry(meta.name.clone()).or_default();
        let seed = stable_hash(&meta.name).wrapping_add(u64::from(*n_earlier) * STRIDE) % N_SUFFIXES;
        *n_earlier += 1;
        meta.name = format_str!("{}{}", meta.name, name_suffix(seed, SUFFIX_LEN as usize));
    }

    fn add_object(&mut self, object: Object, record: Option<Box<Record>>, origin: Origin) {
        if bounds_storage(&object) {
            self.storage_bounded.insert(object.meta().namespace.clone());
        }
        match self.indexes.entry(ObjectId::of(&object)) {
            Entry::Occupied(entry) => {
                let index = *entry.get();
                self.replace_object(index, object, record, origin);
            }
            Entry::Vacant(entry) => {
                entry.insert(self.input.objects.len());
                self.input.objects.push(object);
                self.records.push(record);
                self.input.origins.push(origin);
            }
        }
    }

    fn replace_object(&mut self, index: usize, mut new: Object, mut record: Option<Box<Record>>, origin: Origin) {
        let subject = format_str!("{}/{}", new.kind(), new.meta().name);
        let is_repeated = self.input.objects[index] == new;
        let old = self.input.objects[index].clone();
        if self.updates.is_later_change(index, &old, &new) {
            if !is_another_object(&old, &new, record.as_deref(), self.is_in_snapshot) {
                let Some(applied) = self.apply(index, Version { object: &new, record: record.as_deref() }, &origin)
                else {
                    return;
                };
                (new, record) = applied;
            }
            self.updates.note_change(index, &old);
        }
        if is_repeated {
            self.add_remark(Severity::Note, "given more than once, and counted once", subject);
        } else if !old.meta().stored {
            // Applying a manifest over the cluster's own object is what people expect, and needs no note.
            let message = format!("{subject} replaces the one at {}", self.input.origins[index]);
            self.report(Diagnostic::note(message).at(origin.clone()));
        }
        self.input.objects[index] = new;
        self.records[index] = record;
        self.input.origins[index] = origin;
    }

    /// Returns the object at `index` and its record as an apply of `new` leaves them, or `None` if that is refused.
    fn apply(&mut self, index: usize, new: Version<'_>, origin: &Origin) -> Option<(Object, Option<Box<Record>>)> {
        let old = Version { object: &self.input.objects[index], record: self.records[index].as_deref() };
        let apply = Apply::new(old, new);
        let kind = Str::from(new.object.kind());
        let key = new.object.meta().key();
        match apply.verdict(|name| self.class_named(name), self.storage_bounded.contains(&key.namespace)) {
            Verdict::Accepted => {}
            Verdict::Unjudged(reason) => self.input.coverage.unjudged.push(UnjudgedObject { kind, key, reason }),
            Verdict::Refused { field, problem } => {
                let warning = Diagnostic::warning(format!(
                    "{kind}/{} stays as it is, since the API server refuses this change to `{field}`",
                    key.name
                ));
                let help = "put the field back, or delete the object before this is applied";
                self.input.diagnostics.push(warning.help(help).at(origin.clone()));
                self.input.coverage.refused.push(RefusedObject { kind, key, field, problem });
                return None;
            }
        }
        Some((apply.merged(), apply.merged_record().map(Box::new)))
    }

    fn class_named(&self, name: &str) -> ClassOfClaim<'_> {
        let key = Key { namespace: Str::default(), name: name.into() };
        match self.indexes.get(&ObjectId { kind: Kind::StorageClass.name(), key }) {
            Some(index) => ClassOfClaim::Given(self.records[*index].as_deref()),
            None if self.input.coverage.listed.contains(&Kind::StorageClass) => ClassOfClaim::Missing,
            None => ClassOfClaim::Unknown,
        }
    }

    pub(super) fn finish(mut self) -> Input {
        self.add_objects_of_clusters();
        for (_, rollout, _) in self.workload_refs().into_iter().filter(|(.., deployment)| deployment.is_none()) {
            let reason = "the Deployment in its workloadRef is not in the input, so its template is not known".into();
            let kind = Kind::Rollout.name().into();
            self.input.coverage.unjudged.push(UnjudgedObject { kind, key: rollout.meta.key(), reason });
        }
        for (Remark { severity, topic }, subjects) in std::mem::take(&mut self.remarks) {
            self.report(Diagnostic::new(severity, format!("{topic}: {}", some_of(subjects, 8))));
        }
        self.report_uncounted();
        self.input.updates = self.updates.finished;
        self.input
    }

    fn add_objects_of_clusters(&mut self) {
        if self.clusters.len() > 1 {
            let names = some_of(self.clusters.iter().map(|(cluster, _)| &cluster.name), 8);
            let message = format!("the input describes several clusters, which are planned as one: {names}");
            self.report(Diagnostic::warning(message).help(ONE_CLUSTER_HELP));
        }
        let mut count = NodeCount::among(&self.input.objects);
        if let Err(excess) = count.check() {
            self.report(excess.into());
            return;
        }
        let clusters = std::mem::take(&mut self.clusters);
        for (cluster, origin) in &clusters {
            count = count + cluster.node_count();
            if let Err(excess) = count.check() {
                self.report(Diagnostic::from(excess).at(origin.clone()));
                return;
            }
        }
        for (cluster, origin) in clusters {
            // What is given outright beats what a config implies.
            for object in cluster.objects(|kind, key| self.indexes.contains_key(&ObjectId { kind, key })) {
                self.add_object(object, None, origin.clone());
            }
            self.input.coverage.unjudged.extend(cluster.unjudged.iter().cloned());
            self.report(Diagnostic::note(&cluster.assumptions).at(origin));
        }
    }

    fn report_uncounted(&mut self) {
        let uncounted = &mut self.input.uncounted;
        let mut seen = BTreeSet::new();
        uncounted.retain(|resource| seen.insert((resource.kind.clone(), resource.key.clone())));
        if uncounted.is_empty() {
            return;
        }
        let names = some_of(uncounted.iter().map(|resource| format!("{}/{}", resource.kind, resource.key.name)), 20);
        let warning = Diagnostic::warning(format!("pods not counted, as an operator makes them: {names}"));
        self.report(warning.help("to count them, add a dump of their pods or a Deployment of the same size"));
    }
}

/// Whether the object may keep the claims of its namespace from growing.
fn bounds_storage(object: &Object) -> bool {
    match object {
        Object::ResourceQuota(quota) => quota.hard.iter().any(|(name, _)| name.ends_with("requests.storage")),
        Object::LimitRange(range) => range.limits.iter().any(|item| item.kind == LimitType::PersistentVolumeClaim),
        _ => false,
    }
}

/// Fills in what an early snapshot has left out. Since Kubernetes 1.25, a node that runs one of these drivers hands it
/// the volumes of its in-tree plugin.
fn infer_migrated_plugins(csi_node: &mut CsiNode) {
    let has_driver = |plugin: &&MigratedPlugin| csi_node.drivers.iter().any(|driver| driver.name == plugin.csi_driver);
    csi_node.migrated_plugins = MigratedPlugin::ALL.iter().filter(has_driver).map(|plugin| plugin.kind).collect();
}

/// Whether `new` is no update of `old`, but a hook that is made anew, or the object as a later dump shows it.
fn is_another_object(old: &Object, new: &Object, record: Option<&Record>, is_in_snapshot: bool) -> bool {
    if !new.meta().stored {
        return record.is_some_and(|record| record.is_hook);
    }
    // Any other stored object may be a dump that has been edited, to be applied.
    is_in_snapshot || old.meta().uid != new.meta().uid || matches!(new, Object::Pod(_) | Object::CsiNode(_))
}
