//! Learns from a dump what admission adds to each workload's pods.

use std::sync::Arc;

use foldhash::HashMap;
use plimsoll_model::{Meta, Pod, Str, WorkloadKind};

use super::Cluster;
use crate::doubt::Doubt;
use crate::history::{History, KnownRevision};
use crate::ids::WorkloadIndex;
use crate::injected::{Injected, Sample, containers_not_in};

impl Cluster {
    /// `histories` has an entry for each workload, which is `None` for an owner that the input lacks.
    pub(super) fn learn_injections(&mut self, histories: &[Option<History>]) {
        let mut unseen = Vec::new();
        // For each namespace, the containers that every workload there has been given.
        let mut common: HashMap<Str, Vec<Str>> = HashMap::default();
        for (index, history) in histories.iter().enumerate() {
            let index = WorkloadIndex::new(index);
            let Some(history) = history else { continue };
            let Some(injected) = self.learn_injection(index, history) else {
                unseen.push((index, history));
                continue;
            };
            if injected.tolerates_an_extended_resource(&self[index].object().template.spec) {
                self.admission.tolerate_extended_resources();
            }
            let names: Vec<Str> = injected.container_names().cloned().collect();
            // Jobs and DaemonSets often opt out of a mesh that all else is in.
            if matches!(
                self[index].kind(),
                Some(WorkloadKind::Deployment | WorkloadKind::Rollout | WorkloadKind::StatefulSet)
            ) {
                let namespace = self[index].id.key.namespace.clone();
                common.entry(namespace).or_insert_with(|| names.clone()).retain(|name| names.contains(name));
            }
            self.workloads[index].injected = injected;
        }
        for (index, history) in unseen {
            let mut names = self.containers_beyond_manifest(index, history);
            if names.is_empty() && !self[index].object().meta.stored {
                names = common.get(&self[index].id.key.namespace).cloned().unwrap_or_default();
            }
            if !names.is_empty() {
                self.doubt_workload(index, Doubt::MayBeInjected(names));
            }
        }
    }

    /// Compares the newest revision that has both a template and stored pods. It gives `None` if there is none.
    fn learn_injection(&mut self, index: WorkloadIndex, history: &History) -> Option<Injected> {
        let workload = self[index].object().clone();
        let latest = &history.revisions[&history.latest];
        // The pods of a dump need not be of a manifest's template, unless a record of that template says so.
        let is_of_template =
            |known: &&KnownRevision| known.id != latest.id || workload.meta.stored || history.is_latest_certain;
        let has_sample =
            |known: &&KnownRevision| known.template.is_some() && known.pods.iter().any(|pod| pod.meta.stored);
        let known =
            history.revisions.values().filter(has_sample).filter(is_of_template).max_by_key(|known| known.id)?;
        let template = known.template.as_ref()?;
        let meta = Meta { labels: template.labels.clone(), ..Meta::named(workload.meta.namespace.clone(), "") };
        let admitted = self.admission.admit(&meta, &template.spec).spec;
        let pods: Vec<&Arc<Pod>> = known.pods.iter().filter(|pod| pod.meta.stored).collect();
        let is_certain = known.id != latest.id || history.is_latest_certain;
        Some(Injected::learn(&Sample { workload: &workload, template, admitted: &admitted, pods: &pods, is_certain }))
    }

    /// The containers that a workload's stored pods have, and its manifest does not. They were injected or were removed.
    fn containers_beyond_manifest(&self, index: WorkloadIndex, history: &History) -> Vec<Str> {
        let pods = history.revisions.values().flat_map(|known| &known.pods);
        let Some(pod) = pods.filter(|pod| pod.meta.stored).max_by_key(|pod| pod.meta.created_at) else {
            return Vec::new();
        };
        let spec = &self[index].object().template.spec;
        let extra = [&pod.spec.containers, &pod.spec.init_containers].map(|list| containers_not_in(spec, list));
        extra.into_iter().flatten().map(|container| container.name).collect()
    }
}
