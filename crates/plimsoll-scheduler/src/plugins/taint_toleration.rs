//! TaintToleration: untolerated NoSchedule and NoExecute taints reject a node, and PreferNoSchedule ones count against it.

use std::borrow::Cow;

use plimsoll_model::{Effect, PodSpec, Str, Taint, Toleration, UNSCHEDULABLE_TAINT};

use super::Scored;
use crate::attempt::Attempt;
use crate::explanation::Cause;
use crate::failure::Reason;
use crate::profile::Profile;
use crate::sets::{NodeId, NodeSet, Tiers};
use crate::sieve::Sieve;
use crate::state::{Cluster, RuleId};

static CORDON: Taint =
    Taint { key: Str::new_static(UNSCHEDULABLE_TAINT), value: Str::new_static(""), effect: Effect::NoSchedule };

pub(crate) struct Compiled {
    pub(crate) rule: RuleId,
    pub(crate) tolerates_cordon: bool,
}

pub(crate) fn compile(spec: &PodSpec, profile: &Profile, cluster: &mut Cluster) -> Compiled {
    let mut tolerations = Cow::from(&spec.tolerations);
    if profile.is_kubelet {
        tolerations.to_mut().push(Toleration::exists("", Effect::NoSchedule));
    }
    Compiled {
        tolerates_cordon: CORDON.is_tolerated_by(&tolerations),
        rule: cluster.rules.intern_tolerations(&tolerations, &cluster.nodes),
    }
}

pub(super) fn filter(attempt: &Attempt<'_>, cluster: &Cluster, sieve: &mut Sieve) {
    sieve.keep(cluster.rules.get(attempt.class.taints.rule), Reason::Taint);
}

pub(super) fn score(attempt: &Attempt<'_>, cluster: &Cluster, feasible: &NodeSet) -> Scored {
    let mut raw = None;
    for (taint, members) in &cluster.nodes.soft_taints {
        if members.intersects(feasible) && !taint.is_tolerated_by(&attempt.pod.spec.tolerations) {
            let raw = raw.get_or_insert_with(|| Tiers::uniform(feasible.clone(), 0));
            raw.update(&members.to_set(), |count| count + 1);
            raw.merge();
        }
    }
    raw.map_or(Scored::Uniform(100), |raw| {
        let (_, max) = raw.range();
        Scored::Tiers(raw.map(|count| 100 - 100 * count / max))
    })
}

pub(super) fn causes(attempt: &Attempt<'_>, cluster: &Cluster, node: NodeId) -> Vec<Cause> {
    let taints = cluster.nodes.get(node).into_iter().flat_map(|node| &node.taints);
    let minded = taints.filter(|taint| !attempt.profile.is_kubelet || taint.effect == Effect::NoExecute);
    minded.filter(|taint| taint.repels(&attempt.pod.spec.tolerations)).cloned().map(Cause::Taint).collect()
}
