//! What must hold in the server's truth, whatever the dispatcher believes.

use std::sync::Arc;

use plimsoll_model::{DEFAULT_SCHEDULER, Node, PODS, Pod, Str};

use super::history::{History, WatchPositions};
use super::server::{NODE, global};
use crate::{Decision, Failure, Preemption, Profiles, Scheduler};

#[derive(Clone, Copy)]
struct PodOnNode<'a> {
    pod: &'a Pod,
    node: &'a Node,
}

/// Whether the anti-affinity of one pod forbids the other to be where it is. Terms that select namespaces are left to the
/// comparison with the reference scheduler.
fn avoids(one: PodOnNode<'_>, other: PodOnNode<'_>) -> bool {
    let own_namespace = [one.pod.meta.namespace.clone()];
    one.pod.spec.pod_anti_affinity.required.iter().filter(|term| term.namespace_selector.is_none()).any(|term| {
        let domain = one.node.meta.labels.get(&term.topology_key);
        let namespaces = if term.namespaces.is_empty() { &own_namespace[..] } else { &term.namespaces };
        namespaces.contains(&other.pod.meta.namespace)
            && term.label_selector.as_ref().is_some_and(|selector| selector.matches(&other.pod.meta.labels))
            && domain.is_some()
            && domain == other.node.meta.labels.get(&term.topology_key)
    })
}

impl History<'_> {
    /// Checks that the pod may be bound to the node of this name.
    ///
    /// No scheduler can allow for what others did after the point that its watches had reached, so that is left out.
    /// Its own binds count whether it has seen them or not.
    pub(super) fn check_bind(&mut self, pod: &Pod, name: &Str, reached: WatchPositions) {
        let server = &self.server;
        let at = format!("{}: {} on {name}", self.at(), pod.meta.key());
        assert!(pod.spec.scheduler_name() == DEFAULT_SCHEDULER && pod.spec.scheduling_gates.is_empty(), "{at}");
        for claim in server.claims().iter().filter(|claim| pod.claim_names().any(|name| name == claim.meta.name)) {
            let volume = claim.bound_volume().and_then(|name| server.volume(&global(name))).expect(&at);
            assert!(volume.is_reserved_for(claim), "{at}");
            let mut terms = volume.node_affinity.iter().flatten();
            assert!(terms.all(|term| term.match_expressions[0].accepts(Some(name))), "{at}: out of reach");
        }
        let known_node = |name: &Str| {
            server.node(&global(name)).filter(|_| server.tables[NODE].truth[&global(name)].version <= reached.nodes)
        };
        let is_known = |pod: &Pod| self.disturbed[&pod.meta.uid] <= reached.pods;
        let Some(node) = known_node(name).filter(|_| is_known(pod)) else { return };
        let wanted = pod.spec.requests();
        let mut n_pods = 1;
        let mut total = wanted.clone();
        for other in server.pods().iter().filter(|other| is_known(other) && !other.is_finished()) {
            let Some(other_node) = other.node_name.as_ref().and_then(known_node) else { continue };
            let ours = PodOnNode { pod, node: &node };
            let theirs = PodOnNode { pod: other, node: &other_node };
            assert!(!avoids(ours, theirs) && !avoids(theirs, ours), "{at}: too near {}", other.meta.key());
            if Arc::ptr_eq(&node, &other_node) {
                let clashes = |port| other.spec.host_ports(Default::default()).any(|held| held.clashes_with(port));
                assert!(!pod.spec.host_ports(Default::default()).any(clashes), "{at}: port of {}", other.meta.key());
                total.add(&other.spec.requests());
                n_pods += 1;
            }
        }
        assert!(n_pods <= node.allocatable.amount(PODS), "{at}: too many pods");
        for (resource, _) in wanted.iter().filter(|(_, quantity)| !quantity.is_zero()) {
            assert!(total.amount(resource) <= node.allocatable.amount(resource), "{at}: too much {resource}");
        }
        self.count("bind checked");
    }

    /// Checks that every unbound pod fits nowhere, and says why.
    ///
    /// A change that cannot help a pod can still alter the counts in its message, which only the sweep puts right.
    pub(super) fn check_settled(&mut self, is_swept: bool) {
        let mut fresh = Scheduler::new(Profiles::default());
        for stored in self.server.tables.values().flat_map(|table| table.truth.values()) {
            fresh.apply(&stored.object);
        }
        let (bound, unbound): (Vec<_>, Vec<_>) =
            self.server.pods().into_iter().partition(|pod| pod.node_name.is_some());
        for pod in bound.iter().filter(|pod| !pod.is_finished()) {
            fresh.add_pod(pod.clone(), pod.node_name.as_ref().unwrap());
        }
        for pod in unbound {
            let at = format!("{}: {} {:?}", self.at(), pod.meta.key(), pod.status);
            let report = self.reports.get(&pod.meta.uid);
            if pod.spec.scheduler_name() != DEFAULT_SCHEDULER || !pod.spec.scheduling_gates.is_empty() {
                assert!(report.is_none(), "{at}: not ours to report");
                continue;
            }
            let at = format!("{at}, backlog {:?}", self.dispatcher.backlog());
            let Decision::Pending(failure) = fresh.schedule(&pod) else { panic!("{at}: it fits") };
            let could_preempt = matches!(*failure, Failure::Unfit { preemption: Preemption::Evict { .. }, .. });
            assert!(!could_preempt, "{at}: it could preempt: {failure}");
            let message = if is_swept { failure.to_string().into() } else { report.expect(&at).message.clone() };
            assert_eq!(pod.status.unschedulable_message, Some(message), "{at}");
            assert_eq!(pod.status.nominated_node_name, None, "{at}");
            self.count("left pending");
        }
    }
}
