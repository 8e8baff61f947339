//! Collects the remarks on what the input lacks, and on the decisions that were made.

use std::collections::BTreeSet;

use foldhash::HashSet;
use plimsoll_model::{Kind, Pod, Str};

use plimsoll_pools::Halt;

use super::Cluster;
use super::doubts::is_built_in_namespace;
use crate::ids::WorkloadId;
use crate::remark::Remark;
use crate::workload::Presence;

/// Adds the remark on these names, unless there are none.
fn add<'a>(remarks: &mut Vec<Remark>, remark: fn(Vec<Str>) -> Remark, names: impl IntoIterator<Item = &'a Str>) {
    let names: Vec<Str> = names.into_iter().cloned().collect();
    if !names.is_empty() {
        remarks.push(remark(names));
    }
}

impl Cluster {
    /// What has been assumed where the input is silent.
    pub fn remarks_on_input(&self) -> Vec<Remark> {
        let mut remarks = self.remarks.clone();
        add(&mut remarks, Remark::MissingNamespaces, self.missing_namespaces());

        let nodes_of_given = self.pods.iter().filter(|pod| pod.is_given).filter_map(|pod| pod.state.node());
        let missing_nodes: BTreeSet<&Str> = nodes_of_given.filter(|node| self.scheduler.node(node).is_none()).collect();
        add(&mut remarks, Remark::MissingNodes, missing_nodes);

        let halted_by = |halt: Halt| -> BTreeSet<&Str> {
            let pools = self.pools().iter().filter(|(_, pool)| self.growth.is_on && pool.halt == Some(halt));
            pools.map(|(_, pool)| &pool.name).collect()
        };
        add(&mut remarks, Remark::GroupsWithoutBounds, halted_by(Halt::BoundsUnknown));
        add(&mut remarks, Remark::MissingNodePools, halted_by(Halt::NodePoolUnknown));

        let stand_ins = self.workloads.iter().filter(|workload| workload.presence() == Presence::OnlyPods);
        let missing_owners: Vec<WorkloadId> = stand_ins.map(|workload| workload.id.clone()).collect();
        if !missing_owners.is_empty() {
            remarks.push(Remark::MissingOwners(missing_owners));
        }
        remarks
    }

    fn missing_namespaces(&self) -> BTreeSet<&Str> {
        let used: HashSet<&Str> = self.pods.iter().map(|pod| &pod.pod.meta.namespace).collect();
        // A pod that has been forgotten has no namespace.
        let unknown = used.into_iter().filter(|name| !name.is_empty() && self.admission.namespace(name).is_none());
        unknown.filter(|name| !is_built_in_namespace(name) && !self.listed.contains(&Kind::Namespace)).collect()
    }

    /// What may surprise about the decisions that have been made.
    pub fn remarks_on_decisions(&self) -> Vec<Remark> {
        let mut schedulers = BTreeSet::new();
        let mut n_without_requests = 0;
        for pod in self.pods.iter().filter(|pod| !pod.is_given) {
            schedulers.insert(pod.pod.spec.scheduler_name());
            n_without_requests += usize::from(pod.state.is_running() && requests_nothing(&pod.pod));
        }
        let unrated: Vec<Str> =
            schedulers.into_iter().filter(|name| self.scheduler.lacks_figures(name)).map(Str::from).collect();

        let mut remarks = Vec::new();
        add(&mut remarks, Remark::NoCraneFigures, &unrated);
        if n_without_requests > 0 {
            remarks.push(Remark::NoRequests(n_without_requests));
        }
        remarks
    }
}

fn requests_nothing(pod: &Pod) -> bool {
    let mut all = pod.spec.all_containers().map(|container| &container.resources).chain([&pod.spec.resources]);
    all.all(|resources| resources.requests.iter().all(|(_, amount)| amount.is_zero()))
}
