//! What the scheduler knows of the cluster. Every index here follows adds, updates and removals.

mod attachments;
mod census;
mod holdings;
mod ledger;
mod loads;
mod matcher;
mod node_rules;
mod nodes;
mod objects;
mod ratings;
mod resources;
mod selecting;
pub(crate) mod selector_index;
mod storage;

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use plimsoll_model::{
    CsiNode, Disk, DiskKind, Key, Node, Owner, Pod, PodDisruptionBudget, Port, Protocol, Selector, Str, Volume,
};
use slab::Slab;

pub(crate) use attachments::{Attachments, Driver, Source};
pub(crate) use census::{Census, Force, Group, GroupId, Question, QuestionId, TermId};
use holdings::Holdings;
pub(crate) use ledger::{Demand, FIXED, Ledger, Resource};
pub use loads::Load;
use loads::Loads;
pub(crate) use matcher::PodMatcher;
pub(crate) use node_rules::{NodeRule, NodeRules, RuleId};
pub(crate) use nodes::Nodes;
use ratings::Ratings;
pub(crate) use resources::Resources;
pub use selecting::Selecting;
pub use storage::Storage;

use crate::sets::NodeId;

/// When so many nodes come or go at once, it is cheaper to ask the questions again than to keep every answer up.
const MANY_NODES: usize = 8;

/// A placed or nominated pod's handle. It may be given to another pod once this one is removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PodId(u32);

impl PodId {
    /// Small and dense, so that a driver can keep its own records in an array.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

pub(crate) struct Placed {
    pub(crate) pod: Arc<Pod>,
    pub(crate) node: NodeId,
    pub(crate) priority: i32,
    pub(crate) group: GroupId,
    seat: u32,
    nominated: bool,
}

#[derive(Default)]
pub(crate) struct Cluster {
    pub(crate) nodes: Nodes,
    pub(crate) rules: NodeRules,
    pub(crate) resources: Resources,
    pub(crate) loads: Loads,
    pub(crate) ratings: Ratings,
    pub(crate) census: Census,
    pub(crate) ports: Holdings<(u16, Protocol), Port>,
    pub(crate) disks: Holdings<(DiskKind, Str), Disk>,
    pub(crate) storage: Storage,
    pub(crate) attachments: Attachments,
    pub(crate) services: Selecting<()>,
    pub(crate) budgets: Selecting<Arc<PodDisruptionBudget>>,
    /// The selectors of ReplicaSets, StatefulSets and ReplicationControllers, by namespace.
    pub(crate) controllers: HashMap<(Str, Owner), Selector>,
    /// Those that a compiled pod has looked up, whether or not they were there.
    pub(crate) consulted: HashSet<(Str, Owner)>,
    pub(crate) nominated: Vec<PodId>,
    pods: Slab<Placed>,
    pods_by_node: Vec<Vec<PodId>>,
    csi_nodes: HashMap<Str, (NodeId, Arc<CsiNode>)>,
    volume_attachments: HashMap<Key, (NodeId, Str)>,
    /// The nodes that have changed domains since the last decision.
    pub(crate) n_rehomed: usize,
    /// Rises with every change.
    pub(crate) version: u64,
    /// Something changed that compiled pods have built in.
    pub(crate) classes_are_stale: bool,
}

impl Cluster {
    pub(crate) fn placed(&self, id: PodId) -> &Placed {
        &self.pods[id.0 as usize]
    }

    pub(crate) fn group_of(&self, id: PodId) -> &Group {
        self.census.group(self.placed(id).group)
    }

    pub(crate) fn pods_on(&self, node: NodeId) -> &[PodId] {
        self.pods_by_node.get(node.index()).map_or(&[], Vec::as_slice)
    }

    /// Every pod that holds a place on a node.
    pub(crate) fn all_pods(&self) -> impl Iterator<Item = &Placed> {
        self.pods.iter().map(|(_, placed)| placed).filter(|placed| !placed.nominated)
    }

    pub(crate) fn intern_rule(&mut self, rule: NodeRule) -> RuleId {
        self.rules.intern(rule, &self.nodes)
    }

    pub(crate) fn ask(&mut self, question: Question) -> QuestionId {
        self.census.ask(question, &self.nodes, &mut self.rules)
    }

    /// Drops the rules and questions, which exist for compiled pods only.
    pub(crate) fn forget_compiled(&mut self) {
        self.census.forget_questions();
        self.rules = NodeRules::default();
        self.consulted.clear();
        self.classes_are_stale = false;
    }

    /// Adds, replaces or, with `None`, removes a node. Its pods stay until they are removed themselves.
    pub(crate) fn set_node(&mut self, name: &Str, node: Option<Arc<Node>>) {
        let id = self.nodes.hold(name);
        let old = self.nodes.get(id).cloned();
        let nothing = Default::default();
        self.resources.set_allocatable(id, node.as_ref().map_or(&nothing, |node| &node.allocatable));
        let moves = !nodes::same_topology(old.as_deref(), node.as_deref());
        let pods = if moves { self.pods_on(id).to_vec() } else { Vec::new() };
        pods.iter().for_each(|pod| self.count_in_census(*pod, -1));
        self.nodes.replace(id, node.clone());
        self.rate(id);
        if old.as_ref().map(|it| &it.meta.labels) != node.as_ref().map(|it| &it.meta.labels) {
            self.n_rehomed += 1;
            if self.n_rehomed == MANY_NODES {
                self.census.forget_questions();
                self.classes_are_stale = true;
            }
            self.census.rehome(id, &self.nodes);
        }
        pods.iter().for_each(|pod| self.count_in_census(*pod, 1));
        // The hold taken above becomes the node's own.
        old.inspect(|_| self.nodes.release(id));
        if node.is_none() {
            self.nodes.release(id);
        }
    }

    /// Puts a pod on a node. A `nominated` one takes no room there: filters add it for as long as they need.
    pub(crate) fn add_pod(&mut self, pod: Arc<Pod>, node: NodeId, nominated: bool) -> PodId {
        self.version += 1;
        self.nodes.hold_again(node);
        let (group, seat) = self.census.enrol(&pod);
        let id = PodId(self.pods.insert(Placed { priority: pod.priority(), pod, node, group, seat, nominated }) as u32);
        if nominated {
            self.nominated.push(id);
            return id;
        }
        if self.pods_by_node.len() <= node.index() {
            self.pods_by_node.resize_with(node.index() + 1, Vec::new);
        }
        self.pods_by_node[node.index()].push(id);
        self.resources.add(node, &self.census.group(group).demand, 1);
        self.count(id, 1);
        id
    }

    pub(crate) fn remove_pod(&mut self, id: PodId) -> Arc<Pod> {
        self.version += 1;
        let &Placed { node, group, seat, nominated, .. } = self.placed(id);
        if nominated {
            self.nominated.retain(|other| *other != id);
        } else {
            self.count(id, -1);
            self.resources.add(node, &self.census.group(group).demand, -1);
            self.pods_by_node[node.index()].retain(|other| *other != id);
        }
        self.census.withdraw(group, seat);
        self.nodes.release(node);
        self.pods.remove(id.0 as usize).pod
    }

    /// Counts a pod in (`delta` 1) or out (-1) of everything but its node's ledger.
    pub(crate) fn count(&mut self, id: PodId, delta: i32) {
        self.count_in_census(id, delta);
        let Placed { pod, node, group, .. } = &self.pods[id.0 as usize];
        if !self.census.group(*group).holds_things {
            return;
        }
        for port in pod.spec.host_ports() {
            self.ports.count((port.host_port, port.protocol), port, *node, delta);
        }
        for volume in &pod.spec.volumes {
            if let Volume::Disk(disk) = volume {
                self.disks.count((disk.kind, disk.id.clone()), disk, *node, delta);
            }
        }
        for source in sources_of(pod) {
            self.attachments.count(source, *node, delta, &self.storage);
        }
    }

    fn count_in_census(&mut self, id: PodId, delta: i32) {
        let &Placed { node, group, seat, .. } = self.placed(id);
        self.census.count((group, seat), node, delta, &self.nodes, &mut self.rules);
    }
}

/// The pod's volumes that can count against a node's limit.
pub(crate) fn sources_of(pod: &Pod) -> impl Iterator<Item = Source> {
    pod.spec.volumes.iter().filter_map(|volume| match volume {
        Volume::Disk(disk) => disk.as_csi().map(Source::Inline),
        _ => pod.claim_name(volume).map(|name| Source::Claim(Key::new(&pod.meta.namespace, &name))),
    })
}
