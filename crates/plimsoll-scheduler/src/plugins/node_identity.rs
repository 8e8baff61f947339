//! Three one-line filters: NodeUnschedulable, NodeName and NodeOS.

use plimsoll_model::{OS_LABEL, Operator, Requirement};

use crate::attempt::Attempt;
use crate::failure::Reason;
use crate::sieve::Sieve;
use crate::state::Cluster;

pub(super) fn filter_unschedulable(attempt: &Attempt<'_>, cluster: &Cluster, sieve: &mut Sieve) {
    if !attempt.class.taints.tolerates_cordon {
        sieve.reject(&cluster.nodes.unschedulable, Reason::Unschedulable);
    }
}

pub(super) fn filter_name(attempt: &Attempt<'_>, cluster: &Cluster, sieve: &mut Sieve) {
    if let Some(name) = &attempt.pod.node_name {
        sieve.keep(&cluster.nodes.named(name), Reason::NodeName);
    }
}

/// A node without the label passes: only the kubelet knows what it runs.
pub(super) fn filter_os(attempt: &Attempt<'_>, cluster: &Cluster, sieve: &mut Sieve) {
    if let Some(os) = &attempt.pod.spec.os {
        let other = Requirement { operator: Operator::NotIn, ..Requirement::equals(OS_LABEL, os.clone()) };
        sieve.reject(&cluster.nodes.meeting(&other).and(cluster.nodes.with_key(OS_LABEL)), Reason::NodeOs);
    }
}
