//! Tells each DaemonSet's controller which nodes should have its pod.

use std::collections::BTreeSet;

use plimsoll_model::{Str, WorkloadKind};

use super::Cluster;
use super::journal::Undo;
use crate::controller::WantedNode;
use crate::ids::WorkloadIndex;
use crate::template;
use crate::workload::{ClusterWorkload, Presence};

impl Cluster {
    /// The workloads that are DaemonSets.
    pub fn daemon_sets(&self) -> impl Iterator<Item = &ClusterWorkload> {
        self.daemon_sets.iter().map(|index| &self[*index]).filter(|it| it.object().kind == WorkloadKind::DaemonSet)
    }

    /// Has every DaemonSet look at the nodes that have changed.
    pub(super) fn follow_node_changes(&mut self) {
        if self.agenda.changed_nodes.is_empty() {
            return;
        }
        let names = std::mem::take(&mut self.agenda.changed_nodes);
        for index in self.daemon_sets.clone() {
            self.review_nodes(index, &names);
        }
    }

    /// Has a DaemonSet that is new or has changed look at every node. For another kind it does nothing.
    pub(super) fn review_daemon_set(&mut self, index: WorkloadIndex) {
        if self[index].object().kind != WorkloadKind::DaemonSet {
            return;
        }
        self.daemon_sets.insert(index);
        let present = self.nodes().map(|node| &node.meta.name);
        let names = present.chain(&self.agenda.changed_nodes).cloned().collect();
        self.review_nodes(index, &names);
    }

    fn review_nodes(&mut self, index: WorkloadIndex, names: &BTreeSet<Str>) {
        let workload = &self[index];
        let is_running = workload.presence() == Presence::Defined && !workload.object().meta.terminating;
        if workload.object().kind != WorkloadKind::DaemonSet {
            return;
        }
        let eligible =
            if is_running { template::daemon_nodes(workload.prototype(), &self.scheduler) } else { Vec::new() };
        for name in names {
            let id = self.scheduler.node_id(name).filter(|id| eligible.binary_search(id).is_ok());
            let wanted =
                id.map(|id| WantedNode { order: id.index(), is_reachable: self.unreachable_node(name).is_none() });
            if self[index].controller.daemon_node(name) == wanted {
                continue;
            }
            self.note_shortfall(Some(index));
            let before = self.workloads[index].controller.set_daemon_node(name, wanted);
            self.journal.record(|| Undo::DaemonNode(index, name.clone(), before));
            self.agenda.due.insert(index);
        }
    }
}
