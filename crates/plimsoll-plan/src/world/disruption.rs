//! Drains, and nodes that fail.

use std::sync::Arc;

use plimsoll_manifest::{Diagnostic, some_of};
use plimsoll_model::{Node, NodeChoice, Object, Str};
use plimsoll_scheduler::Scheduler;

use super::World;
use crate::eviction::{Denial, DrainOptions, cordoned};

/// What became of a node's pods.
#[derive(Default)]
pub(crate) struct Evacuation {
    pub(crate) gone: Vec<usize>,
    pub(crate) denied: Vec<(usize, Denial)>,
}

/// The nodes that these name, each once. It is an error if one names none.
pub(crate) fn chosen(scheduler: &Scheduler, choices: &[NodeChoice]) -> Result<Vec<Arc<Node>>, Box<Diagnostic>> {
    let nodes = || scheduler.nodes().map(|(_, node)| node);
    let (mut names, mut found) = (foldhash::HashSet::default(), Vec::new());
    for choice in choices {
        let matching = Vec::from_iter(nodes().filter(|node| choice.matches(node)));
        if matching.is_empty() {
            let (message, known) = match choice {
                NodeChoice::Name(name) => {
                    (format!("there is no node {name}"), Vec::from_iter(nodes().map(|it| it.meta.name.to_string())))
                }
                NodeChoice::Label(key, _) => {
                    let values = nodes().filter_map(|node| Some(format!("{key}={}", node.meta.labels.get(key)?)));
                    (
                        format!("no node has the label {choice}"),
                        Vec::from_iter(std::collections::BTreeSet::from_iter(values)),
                    )
                }
            };
            let help = if known.is_empty() {
                "check the label's key".into()
            } else {
                format!("there are {}", some_of(known, 8))
            };
            return Err(Box::new(Diagnostic::error(message).help(help)));
        }
        found.extend(matching.into_iter().filter(|node| names.insert(&node.meta.name)).cloned());
    }
    Ok(found)
}

impl World<'_> {
    /// DaemonSets tolerate it, so they need no review.
    pub(crate) fn cordon(&mut self, node: &Node) {
        self.journal.apply(&mut self.scheduler, &Object::Node(Arc::new(cordoned(node, true))));
    }

    /// `kubectl drain` on several nodes. It cordons them all first, so that no pod moves twice.
    pub(crate) fn drain_all(&mut self, nodes: &[Arc<Node>], options: DrainOptions) -> Vec<Evacuation> {
        nodes.iter().for_each(|node| self.cordon(node));
        // An eviction from a cordoned node seldom helps a Pending pod, so those are tried again only after each round.
        let mut all = Vec::from_iter(nodes.iter().map(|node| {
            self.agenda.queue = Default::default();
            self.drain(&node.meta.name, options)
        }));
        loop {
            self.retry_all();
            let mut has_moved = false;
            for evacuation in all
                .iter_mut()
                .filter(|it| matches!(it.denied.first(), Some((_, Denial::Budget { .. } | Denial::Budgets(_)))))
            {
                self.agenda.queue = Default::default();
                let again = self.evict_all(evacuation.denied.iter().map(|(index, _)| *index).collect());
                has_moved |= !again.gone.is_empty();
                evacuation.gone.extend(again.gone);
                evacuation.denied = again.denied;
            }
            if !has_moved {
                return all;
            }
        }
    }

    fn retry_all(&mut self) {
        self.agenda.queue = Default::default();
        for (index, tracked) in self.pods.iter().enumerate().filter(|(_, it)| it.failure().is_some()) {
            self.agenda.queue.push((tracked.position, index as u32), tracked.pod.priority());
        }
        self.run();
    }

    /// The same on one node, which is cordoned.
    pub(crate) fn drain(&mut self, node: &Str, options: DrainOptions) -> Evacuation {
        let (mut pods, mut denied) = (Vec::new(), Vec::new());
        for index in self.pods_on(node) {
            match options.takes(&self.pods[index].pod) {
                Ok(is_taken) => pods.extend(is_taken.then_some(index)),
                Err(denial) => denied.push((index, denial)),
            }
        }
        if denied.is_empty() { self.evict_all(pods) } else { Evacuation { gone: Vec::new(), denied } }
    }

    /// Evicts these pods as soon as their budgets allow, for as long as there is progress.
    pub(crate) fn evict_all(&mut self, mut pods: Vec<usize>) -> Evacuation {
        let mut gone = Vec::new();
        loop {
            let (n_gone, mut denied) = (gone.len(), Vec::new());
            for index in pods {
                let tracked = &self.pods[index];
                let scales = |i: usize| self.workloads[i].scale();
                match self.budgets.admit(&tracked.budgets, &tracked.pod, tracked.is_ready(), &scales) {
                    _ if tracked.is_gone() => gone.push(index),
                    Ok(()) => {
                        self.evict(index);
                        gone.push(index);
                    }
                    Err(denial) => denied.push((index, denial)),
                }
            }
            if gone.len() == n_gone {
                return Evacuation { gone, denied };
            }
            self.run();
            pods = denied.into_iter().map(|(index, _)| index).collect();
        }
    }

    /// Takes these nodes away at once, with their pods.
    pub(crate) fn fail(&mut self, nodes: &[Arc<Node>]) -> Vec<Evacuation> {
        let lost = Vec::from_iter(nodes.iter().map(|node| self.pods_on(&node.meta.name)));
        nodes.iter().for_each(|node| self.delete_object(Object::Node(node.clone())));
        self.review_daemons();
        lost.iter().flatten().for_each(|index| self.evict(*index));
        self.run();
        lost.into_iter().map(|gone| Evacuation { gone, denied: Vec::new() }).collect()
    }
}
