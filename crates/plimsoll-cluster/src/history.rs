//! Which templates a workload has had, as far as the input shows, and which of its pods was made from which.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use plimsoll_model::*;

use crate::controller::RevisionId;
use crate::template::{self, looks_made_from};

/// The value of the label that names a revision. Pods written by hand have none.
pub(crate) type RevisionLabel = Option<Str>;

/// What the input has of one workload's past.
#[derive(Default)]
pub(crate) struct Traces {
    pub(crate) replica_sets: Vec<Arc<Workload>>,
    pub(crate) controller_revisions: Vec<Arc<ControllerRevision>>,
    /// The pods that count towards the workload's size.
    pub(crate) pods: Vec<Arc<Pod>>,
}

/// The revisions of a workload that the input shows.
pub(crate) struct History {
    pub(crate) revisions: BTreeMap<RevisionLabel, KnownRevision>,
    /// The revision that has the workload's own template.
    pub(crate) latest: RevisionLabel,
    /// Whether an object or a status says which revision that is, as against the pods' ages.
    pub(crate) is_latest_certain: bool,
}

/// One template that a workload has had.
pub(crate) struct KnownRevision {
    pub(crate) id: RevisionId,
    /// The template is unknown where the input has only pods of it.
    pub(crate) template: Option<PodTemplate>,
    /// The pods that were made from it, oldest first.
    pub(crate) pods: Vec<Arc<Pod>>,
    /// Why the API server refuses its pods, by the status of its ReplicaSet.
    pub(crate) replica_failure: Option<Str>,
}

/// A template as a ReplicaSet or a ControllerRevision records it.
struct Record {
    template: PodTemplate,
    /// Of two records of one template, the controller takes the one with the higher rank.
    rank: i64,
    replica_failure: Option<Str>,
}

impl History {
    pub(crate) fn of(workload: &Workload, traces: &Traces) -> Self {
        let records = records(workload.kind, traces);
        let label_of = |pod: &Pod| template::revision_label(workload.kind, pod).cloned();
        let mut pods: Vec<&Arc<Pod>> = traces.pods.iter().collect();
        pods.sort_by_key(|pod| (pod.node_name.is_none(), pod.meta.created_at, pod.status.start_time));
        let newest = pods.last().map(|pod| label_of(pod));

        let matching = records.iter().filter(|(_, record)| record.template == workload.template);
        let recorded = matching.max_by_key(|(label, record)| (record.rank, *label)).map(|(label, _)| label.clone());
        let by_status = workload.update_revision.clone().filter(|_| newest != Some(None));
        let known_latest = recorded.or(by_status.map(Some));
        let is_latest_certain = known_latest.is_some();
        // Nothing shows what the pods were made from, so a manifest is taken to change them.
        let is_changed =
            workload.kind.has_rollouts() && !workload.meta.stored && pods.iter().any(|pod| pod.meta.stored);
        let latest = match known_latest {
            Some(label) => label,
            None if is_changed => Some(template::revision_name(workload, "new")),
            None => newest.flatten(),
        };
        // Where nothing tells which of the pods' revisions is meant, each that could be stands.
        let is_guess = !is_latest_certain && !is_changed && !workload.kind.has_replica_sets();
        let newest_fits = pods.last().is_some_and(|pod| looks_made_from(&workload.template, pod));
        let stands = |pod: &Pod| is_guess && (!newest_fits || looks_made_from(&workload.template, pod));

        let mut history = Self { revisions: BTreeMap::new(), latest, is_latest_certain };
        // A StatefulSet makes the pods below its partition from this revision, whether or not a pod has it now.
        let current = &workload.current_revision;
        if *current != history.latest && current.is_some() && records.contains_key(current) {
            history.add_revision(current.clone(), &records);
        }
        let (new, old): (Vec<_>, Vec<_>) =
            pods.into_iter().partition(|pod| label_of(pod) == history.latest || stands(pod));
        for pod in old {
            history.add_revision(label_of(pod), &records).pods.push(pod.clone());
        }
        let latest = history.add_revision(history.latest.clone(), &records);
        latest.template = Some(workload.template.clone());
        latest.pods = new.into_iter().cloned().collect();
        if latest.replica_failure.is_none() && traces.replica_sets.is_empty() {
            latest.replica_failure = workload.replica_failure.clone();
        }
        history
    }

    /// Returns the revision with this label. One that is new comes after all the others.
    fn add_revision(&mut self, label: RevisionLabel, records: &HashMap<RevisionLabel, Record>) -> &mut KnownRevision {
        let id = RevisionId(self.revisions.len() as u32);
        let record = records.get(&label);
        self.revisions.entry(label).or_insert_with(|| KnownRevision {
            id,
            template: record.map(|record| record.template.clone()),
            pods: Vec::new(),
            replica_failure: record.and_then(|record| record.replica_failure.clone()),
        })
    }
}

fn records(kind: WorkloadKind, traces: &Traces) -> HashMap<RevisionLabel, Record> {
    let mut records = HashMap::default();
    for set in &traces.replica_sets {
        let key = template::revision_key(kind, &set.template.labels);
        let label = set.template.labels.get(key).cloned();
        let template = PodTemplate { labels: set.template.labels.without(key), ..set.template.clone() };
        records.insert(
            label,
            Record { template, rank: set.replicas.into(), replica_failure: set.replica_failure.clone() },
        );
    }
    for revision in &traces.controller_revisions {
        let Some(template) = revision.template.clone() else { continue };
        // A StatefulSet's pods have the revision's whole name in their label, and a DaemonSet's only its hash.
        let label = match kind {
            WorkloadKind::StatefulSet => Some(revision.meta.name.clone()),
            _ => revision.meta.labels.get(REVISION_LABEL).cloned(),
        };
        records.insert(label, Record { template, rank: revision.revision, replica_failure: None });
    }
    records
}
