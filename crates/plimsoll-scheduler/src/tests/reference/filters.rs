use plimsoll_model::{Effect, Node, PODS, Pod, Str, Taint, UNSCHEDULABLE_TAINT, is_extended};

use super::{Attempt, Placed, Rejection, Resident, admits, on};
use crate::{Plugin, Reason};

pub(super) type Check = Result<(), Rejection>;

/// Rejects in a way that preemption may undo.
pub(super) fn unless(passes: bool, plugin: Plugin, reason: Reason) -> Check {
    if passes { Ok(()) } else { Err(Rejection { plugin, reasons: vec![reason], resolvable: true }) }
}

/// Rejects whatever is evicted.
pub(super) fn require(passes: bool, plugin: Plugin, reason: Reason) -> Check {
    unless(passes, plugin, reason).map_err(|it| Rejection { resolvable: false, ..it })
}

impl<'a> Attempt<'a> {
    /// The first objection to the node if `pods` were all the pods in the cluster.
    pub(super) fn filter(&self, node: usize, pods: &[Resident<'a>]) -> Option<Rejection> {
        let rivals = self.world.nominated.iter().filter(|it| {
            it.node == self.world.nodes[node].meta.name
                && it.pod.priority() >= self.pod.priority()
                && it.pod.meta.key() != self.pod.meta.key()
        });
        let rivals: Vec<_> = rivals.map(|it| (node, it)).collect();
        if !rivals.is_empty()
            && let Err(rejection) = self.run_filters(node, &[pods, &rivals].concat())
        {
            return Some(rejection);
        }
        self.run_filters(node, pods).err()
    }

    fn run_filters(&self, i: usize, pods: &[Resident<'a>]) -> Check {
        let (node, spec) = (&*self.world.nodes[i], &self.pod.spec);
        let cordon = Taint::new(UNSCHEDULABLE_TAINT, Effect::NoSchedule);
        let open = !node.unschedulable || cordon.is_tolerated_by(&spec.tolerations);
        require(open, Plugin::NodeUnschedulable, Reason::Unschedulable)?;
        require(self.tolerates(node), Plugin::TaintToleration, Reason::Taint)?;
        require(admits(&self.args.added_affinity.required, node), Plugin::NodeAffinity, Reason::EnforcedAffinity)?;
        require(self.selects(node), Plugin::NodeAffinity, Reason::NodeAffinity)?;
        let here = on(i, pods);
        let taken = |port| here.iter().flat_map(|it| it.pod.spec.host_ports()).any(|it| it.clashes_with(port));
        unless(!spec.host_ports().any(taken), Plugin::NodePorts, Reason::Ports)?;
        self.check_resources(node, &here)?;
        self.check_volumes(node, &here, pods)?;
        self.check_spread(i, pods)?;
        self.check_pod_affinity(i, pods)
    }

    fn check_resources(&self, node: &Node, here: &[&Placed]) -> Check {
        let ignored = |name: &Str| {
            let in_group = |group: &Str| name.split('/').next() == Some(group);
            is_extended(name)
                && (self.args.ignored_resources.contains(name)
                    || self.args.ignored_resource_groups.iter().any(in_group))
        };
        let (mut reasons, mut resolvable) = (Vec::new(), true);
        if here.len() as i64 >= node.allocatable.amount(PODS) {
            reasons.push(Reason::TooManyPods);
        }
        for (name, _) in self.requests.iter().filter(|(name, _)| !ignored(name)) {
            let (wanted, allocatable) = (self.requests.amount(name), node.allocatable.amount(name));
            let used: i64 = here.iter().map(|it| it.requests.amount(name)).sum();
            if wanted > 0 && wanted > allocatable - used {
                reasons.push(Reason::Insufficient(name.clone()));
                resolvable &= wanted <= allocatable;
            }
        }
        if reasons.is_empty() {
            Ok(())
        } else {
            Err(Rejection { plugin: Plugin::NodeResourcesFit, reasons, resolvable })
        }
    }

    fn check_pod_affinity(&self, node: usize, pods: &[Resident<'a>]) -> Check {
        let (world, plugin) = (self.world, Plugin::InterPodAffinity);
        let wanted = &self.pod.spec.pod_affinity.required;
        if !wanted.is_empty() {
            let is_peer = |pod: &Pod| wanted.iter().all(|term| self.own_term_matches(term, pod));
            let peers: Vec<_> = pods.iter().filter(|it| is_peer(&it.1.pod)).map(|it| it.0).collect();
            let keys = || wanted.iter().map(|term| &term.topology_key);
            let has_keys = keys().all(|key| world.label(node, key).is_some());
            let has_peers = keys().all(|key| peers.iter().any(|peer| world.same_domain(node, *peer, key)));
            let is_first =
                is_peer(self.pod) && !keys().any(|key| peers.iter().any(|it| world.label(*it, key).is_some()));
            require(has_keys && (has_peers || is_first), plugin, Reason::PodAffinity)?;
        }
        let avoids = self.pod.spec.pod_anti_affinity.required.iter().any(|term| {
            let near = |at| world.same_domain(node, at, &term.topology_key);
            pods.iter().any(|(at, it)| self.own_term_matches(term, &it.pod) && near(*at))
        });
        unless(!avoids, plugin, Reason::PodAntiAffinity)?;
        let is_avoided = pods.iter().any(|(at, it)| {
            let mut terms = it.pod.spec.pod_anti_affinity.required.iter();
            terms.any(|term| {
                world.term_matches(term, &it.pod, self.pod) && world.same_domain(node, *at, &term.topology_key)
            })
        });
        unless(!is_avoided, plugin, Reason::ExistingAntiAffinity)
    }
}
