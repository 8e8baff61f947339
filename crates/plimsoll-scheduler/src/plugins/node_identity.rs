//! Two one-line filters: NodeUnschedulable and NodeName.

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
