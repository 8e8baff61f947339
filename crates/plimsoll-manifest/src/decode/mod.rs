//! From a tree to the model's types. Each decoder reports what is wrong and carries on with a default.

mod affinity;
mod allow_list;
pub(crate) mod apply;
mod argo;
mod autoscaler;
mod catalog;
mod config;
mod crane;
mod devices;
mod digest;
mod document;
mod extender;
mod karpenter;
mod keda;
mod keep;
mod kinds;
mod load_policy;
mod meta;
mod namespace;
mod node;
pub(crate) mod nodes;
mod pod;
mod policy;
mod read;
mod rebalance;
mod running;
mod scaling_groups;
mod scenario;
mod snapshot;
mod storage;
mod stored;
mod usage;
mod validate;
mod vertical;
mod workload;

use std::sync::{Arc, Mutex, PoisonError};

use foldhash::{HashMap, HashSet};
use plimsoll_model::{
    Checkpoint, DynamicPolicy, Labels, Object, PodSpec, RefusedObject, SchedulerConfiguration, Shared, Str,
    UnjudgedObject,
};

pub(crate) use node::taints;
pub use read::go_duration;
pub(crate) use read::{Fields, brief, closest, label_problem};
pub(crate) use snapshot::SnapshotContents;
pub use snapshot::{SnapshotHeader, SnapshotItem};
pub use stored::{Stored, StoredDecoder};

use crate::change::outline::Outline;
use crate::diagnostic::Finding;
use crate::syntax::Value;
use crate::{KindCluster, Options, Severity, Uncounted};
use nodes::ClusterConfig;

/// What one object in a file turned out to be.
pub(crate) enum Item {
    /// An object, with what it takes to apply it over another version.
    Object(Object, Option<Box<apply::Record>>),
    /// An object that has only a `generateName`, and so must still be given a name.
    Unnamed(Object),
    /// A manifest that the API server would refuse, in place of its object.
    Refused(Box<RefusedObject>),
    /// Why the answer for an object may be wrong. The object itself is another item.
    Unjudged(Box<UnjudgedObject>),
    /// The same, for a release that lacks the feature.
    UnjudgedWithout(plimsoll_model::Feature, Box<UnjudgedObject>),
    /// The nodes that a kind or eksctl config would make.
    Cluster(Box<ClusterConfig>),
    /// A kind config that is read for [`Purpose::Lab`].
    Lab(Box<KindCluster>),
    /// An object that is read for [`Purpose::Dump`], or with its outline for [`Purpose::Change`].
    Written {
        kind: Str,
        json: Box<str>,
        outline: Option<Box<Outline>>,
    },
    Config(Box<SchedulerConfiguration>),
    /// The text of a scheduler configuration, under this key of a ConfigMap.
    EmbeddedConfig {
        key: Str,
        text: Box<str>,
    },
    /// A policy of Crane's Dynamic plugin.
    Policy(Arc<DynamicPolicy>),
    /// The text of such a policy, under this key of a ConfigMap.
    EmbeddedPolicy {
        key: Str,
        text: Box<str>,
    },
    Kustomization,
    Scenario(Box<plimsoll_model::Scenario>),
    /// A snapshot's header.
    Snapshot(Box<SnapshotContents>),
    /// The ConfigMap with the history of load.
    Checkpoint(Box<Checkpoint>),
    /// A ConfigMap with a piece of the sizer's history.
    SizesCheckpoint(Box<plimsoll_model::SizesCheckpoint>),
    /// A custom resource that makes pods, which a plan cannot count.
    Uncounted(Box<Uncounted>),
    /// Something to say once, for all the subjects that it applies to.
    Remark {
        severity: Severity,
        topic: &'static str,
        subject: Str,
    },
    /// An object that has no bearing on where pods run.
    Irrelevant,
}

/// What has been decoded from a file, or from a part of one.
#[derive(Default)]
pub(crate) struct Output {
    /// The items in the order of the file, each with its offset there.
    pub(crate) items: Vec<(Item, usize)>,
    pub(crate) findings: Vec<Finding>,
    /// How many of the errors are about documents that look nothing like an object.
    pub(crate) n_foreign: usize,
}

impl Output {
    pub(crate) fn append(&mut self, other: Self) {
        // Taking the first list whole saves a copy of it.
        if self.items.is_empty() {
            self.items = other.items;
        } else {
            self.items.extend(other.items);
        }
        self.findings.extend(other.findings);
        self.n_foreign += other.n_foreign;
    }
}

/// The type that the items of a `PodList` and the like inherit.
#[derive(Clone, Default)]
pub(crate) struct ListType {
    api_version: Str,
    kind: Str,
}

impl ListType {
    /// Returns the type of the items of `list`. What it does not say is taken from the list around it.
    pub(crate) fn of(list: Value<'_>, outer: &Self) -> Self {
        let or_outer = |own: &str, outer: &Str| if own.is_empty() { outer.clone() } else { own.into() };
        Self {
            api_version: or_outer(list.peek("apiVersion").text(), &outer.api_version),
            kind: or_outer(list.peek("kind").text().strip_suffix("List").unwrap_or_default(), &outer.kind),
        }
    }
}

/// What the files are being read for.
#[derive(Clone, Copy)]
pub(crate) enum Purpose<'a> {
    /// Objects are decoded into the model's types.
    Plan,
    /// They are decoded too, and each comes after an [`Item::Written`] of itself.
    Change,
    /// A kind config is read in full, and its cluster may be given another name.
    Lab { name: Option<&'a str> },
    /// Objects of these kinds are kept as they are, and none is decoded.
    Dump { kinds: &'a [&'a str] },
}

/// What all the decoders of one run share.
pub(crate) struct Reading<'a> {
    options: &'a Options,
    purpose: Purpose<'a>,
    /// Equal specs and labels are kept once, so that later layers can compare them by address.
    specs: Mutex<HashSet<Shared<PodSpec>>>,
    labels: Mutex<HashSet<Labels>>,
}

impl<'a> Reading<'a> {
    pub(crate) fn new(options: &'a Options) -> Self {
        Self::with_purpose(options, Purpose::Plan)
    }

    pub(crate) fn with_purpose(options: &'a Options, purpose: Purpose<'a>) -> Self {
        Self { options, purpose, specs: Mutex::default(), labels: Mutex::default() }
    }
}

/// Decodes the documents of one file, or of a part of one, on one thread.
pub(crate) struct Decoder<'t> {
    pub(crate) text: &'t str,
    pub(crate) reading: &'t Reading<'t>,
    pub(crate) output: Output,
    /// Replicas repeat their specs and labels. Where the text is the same it is decoded once.
    specs_by_text: HashMap<&'t str, Shared<PodSpec>>,
    labels_by_text: HashMap<&'t str, Labels>,
    /// Where the document has a `kind` that repeats an earlier one of its map.
    repeated_kinds: HashSet<usize>,
}

impl<'t> Decoder<'t> {
    pub(crate) fn new(text: &'t str, reading: &'t Reading<'t>) -> Self {
        Self {
            text,
            reading,
            output: Output::default(),
            specs_by_text: HashMap::default(),
            labels_by_text: HashMap::default(),
            repeated_kinds: HashSet::default(),
        }
    }
}

/// Decodes `value`, or reuses the result for the same text. A result is kept only if it raised nothing under the
/// strictest checks, since each copy of a fault is to be reported.
fn memoised<'t, T: Clone + Eq + std::hash::Hash>(
    text: &'t str,
    value: Value<'_>,
    (by_text, by_value): (&mut HashMap<&'t str, T>, &Mutex<HashSet<T>>),
    decode: impl FnOnce(Value<'_>) -> T,
) -> T {
    let tree = value.tree;
    let can_reuse = tree.is_json && tree.strict.get() && value.is_map();
    let source = can_reuse.then(|| &text[value.span()]);
    if let Some(known) = source.and_then(|source| by_text.get(source)) {
        return known.clone();
    }
    let n_findings_before = tree.findings.borrow().len();
    let decoded = interned(by_value, decode(value));
    if let Some(source) = source
        && tree.findings.borrow().len() == n_findings_before
    {
        by_text.insert(source, decoded.clone());
    }
    decoded
}

/// Returns the copy of `value` that is shared by all who have an equal one.
fn interned<T: Clone + Eq + std::hash::Hash>(known: &Mutex<HashSet<T>>, value: T) -> T {
    let mut known = known.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(shared) = known.get(&value) {
        return shared.clone();
    }
    known.insert(value.clone());
    value
}
