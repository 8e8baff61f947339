use crate::Plugin;
use crate::failure::Reason;
use crate::sets::NodeSet;

/// The nodes still in the running as the filters go by. A node is out at the first plugin that rejects it.
///
/// The same filters serve a decision, which wants only the survivors, and a failure or an explanation, which also
/// records why each of the others fell.
pub(crate) struct Sieve {
    pub(crate) alive: NodeSet,
    /// The plugin at work.
    pub(crate) plugin: Plugin,
    recording: bool,
    pub(crate) fallen: Vec<Fallen>,
    /// Rejected nodes on which no eviction could help.
    pub(crate) unresolvable: NodeSet,
}

pub(crate) struct Fallen {
    pub(crate) plugin: Plugin,
    pub(crate) reason: Reason,
    pub(crate) nodes: NodeSet,
}

impl Sieve {
    pub(crate) fn new(alive: NodeSet, recording: bool) -> Self {
        Self { alive, plugin: Plugin::NodeAffinity, recording, fallen: Vec::new(), unresolvable: NodeSet::new() }
    }

    pub(crate) fn is_recording(&self) -> bool {
        self.recording
    }

    pub(crate) fn keep(&mut self, passing: &NodeSet, reason: Reason) {
        if self.recording {
            self.record(self.alive.minus(passing), reason);
        }
        self.alive.intersect(passing);
    }

    pub(crate) fn reject(&mut self, failing: &NodeSet, reason: Reason) {
        if self.recording {
            self.record(self.alive.and(failing), reason);
        }
        self.alive.subtract(failing);
    }

    /// For a plugin that can give one node several reasons.
    pub(crate) fn reject_each(&mut self, failures: impl IntoIterator<Item = (NodeSet, Reason)>) {
        let before = self.alive.clone();
        for (failing, reason) in failures {
            self.alive.subtract(&failing);
            self.record(before.and(&failing), reason);
        }
    }

    /// Notes a reason without removing the nodes.
    pub(crate) fn record(&mut self, nodes: NodeSet, reason: Reason) {
        if self.recording && !nodes.is_empty() {
            if !reason.eviction_may_help() {
                self.mark_unresolvable(&nodes);
            }
            self.fallen.push(Fallen { plugin: self.plugin, reason, nodes });
        }
    }

    pub(crate) fn mark_unresolvable(&mut self, nodes: &NodeSet) {
        self.unresolvable.unite(nodes);
    }

    /// Takes the verdict on one node from a sieve that looked at it alone.
    pub(crate) fn overrule(&mut self, node: &NodeSet, verdict: Self) {
        self.alive.subtract(node);
        self.unresolvable.subtract(node);
        self.fallen.iter_mut().for_each(|fallen| fallen.nodes.subtract(node));
        self.fallen.retain(|fallen| !fallen.nodes.is_empty());
        self.alive.unite(&verdict.alive);
        self.unresolvable.unite(&verdict.unresolvable);
        self.fallen.extend(verdict.fallen);
    }
}
