//! Nodes that are drained, and nodes that fail.

use std::collections::VecDeque;
use std::sync::Arc;

use plimsoll_model::{Key, Node, Object, Str};

use super::cluster::Cluster;
use super::group::Group;
use crate::eviction::{DrainOptions, cordoned};
use crate::world::Store;

/// One `kubectl drain`, which takes its nodes in turn.
pub(super) struct Drain {
    options: DrainOptions,
    pub(super) nodes: VecDeque<Str>,
    /// Those of the first node that have yet to go, once its turn has come.
    pods: Option<Vec<(Key, u64)>>,
}

impl Cluster<'_> {
    fn pods_on(&self, node: &Str) -> Vec<(Key, u64)> {
        let scheduler = self.control.scheduler();
        let keys = scheduler.pods_on(node).iter().map(|id| scheduler.pod(*id).meta.key());
        let mut pods = Vec::from_iter(keys.filter_map(|key| Some((key.clone(), self.pods.get(&key)?.1))));
        pods.sort_by_key(|(_, serial)| *serial);
        pods
    }

    pub(super) fn start_drain(&mut self, nodes: &[Arc<Node>], options: DrainOptions) {
        self.n_steps += self.n_looks();
        for node in nodes {
            self.control.apply(&Object::Node(Arc::new(cordoned(node, true))));
        }
        let nodes = nodes.iter().map(|node| node.meta.name.clone()).collect();
        self.drains.push(Drain { options, nodes, pods: None });
    }

    /// Evicts what the budgets allow now. Returns whether that was anything.
    pub(super) fn advance_drains(&mut self) -> bool {
        let (mut drains, mut has_moved) = (std::mem::take(&mut self.drains), false);
        for drain in &mut drains {
            let pods = drain.pods.get_or_insert_with(|| self.evictable(&drain.nodes[0], drain.options));
            let n_before = pods.len();
            self.n_steps += n_before as u64;
            pods.retain(|(key, serial)| self.pods.get(key).is_some_and(|it| it.1 == *serial) && !self.try_evict(key));
            has_moved |= pods.len() < n_before || pods.is_empty();
            if drain.pods.take_if(|pods| pods.is_empty()).is_some() {
                drain.nodes.pop_front();
            }
        }
        drains.retain(|drain| !drain.nodes.is_empty());
        self.drains = drains;
        has_moved
    }

    /// None, if kubectl would refuse the node.
    fn evictable(&mut self, node: &Str, options: DrainOptions) -> Vec<(Key, u64)> {
        let mut pods = Vec::new();
        for (key, serial) in self.pods_on(node) {
            match self.find(&key).map(|(i, place)| options.takes(&self.groups[i].members[place].pod)) {
                Some(Ok(true)) => pods.push((key, serial)),
                Some(Err(_)) => {
                    self.remarks.undrainable(node);
                    return Vec::new();
                }
                _ => {}
            }
        }
        pods
    }

    fn try_evict(&mut self, key: &Key) -> bool {
        let Some(member) = self.find(key).map(|(i, place)| &self.groups[i].members[place]) else { return true };
        let scales = |i: usize| Group::scale(&self.groups[i]);
        self.budgets.admit(&member.budgets, &member.pod, member.is_ready(), &scales).is_ok() && self.evict(key)
    }

    pub(super) fn fail(&mut self, nodes: &[Arc<Node>]) {
        self.n_steps += self.n_looks();
        let pods = Vec::from_iter(nodes.iter().flat_map(|node| self.pods_on(&node.meta.name)));
        for node in nodes {
            self.control.dispatcher.handle_deleted(&Object::Node(node.clone()), self.control.now);
            self.nodes[self.node_places[&node.meta.name]].has_failed = true;
        }
        (0..self.groups.len()).for_each(|i| self.review_daemon(i));
        pods.iter().for_each(|(key, _)| _ = self.evict(key));
    }
}
