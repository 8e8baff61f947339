//! Tolerations for the taints that keep a pod off nodes.

use plimsoll_cluster::Cluster;
use plimsoll_model::{Taint, Toleration};
use plimsoll_pools::Refusal;
use plimsoll_scheduler::Cause;

use super::write::edit_pods;
use crate::fixes::evidence::{Evidence, RejectedNode};
use crate::fixes::remedy::{Inapplicable, MAX_OF_A_KIND, Remedy, Scope};

/// Gives the pods a toleration for each of these taints.
#[derive(Clone, Debug, PartialEq)]
pub struct Tolerate(pub Vec<Taint>);

impl Remedy for Tolerate {
    const EDITS_PODS: bool = true;

    fn suggest(evidence: &Evidence, cluster: &mut Cluster) -> Vec<Self> {
        let of_nodes = evidence.commonest(MAX_OF_A_KIND, taints_to_tolerate);
        let mut edits: Vec<Self> = of_nodes.into_iter().map(|(taints, _)| Self(taints)).collect();
        // A pool may have no node that shows its taints.
        for refused in evidence.pool_refusals(cluster) {
            if let Refusal::Taints(taints) = refused.refusal
                && edits.len() < 2 * MAX_OF_A_KIND
                && !edits.iter().any(|edit| edit.0 == taints)
            {
                edits.push(Self(taints));
            }
        }
        edits
    }

    fn apply(&self, cluster: &mut Cluster, scope: &Scope) -> Result<(), Inapplicable> {
        edit_pods(cluster, scope, &|pod| pod.spec.tolerations.extend(self.0.iter().map(Toleration::from)))
    }

    fn is_variant_of(&self, other: &Self) -> bool {
        self == other
    }
}

fn taints_to_tolerate(rejected: &RejectedNode) -> Option<Vec<Taint>> {
    let mut taints = Vec::new();
    for cause in &rejected.causes {
        let Cause::Taint(taint) = cause else { continue };
        // To tolerate a taint that shows a node's state does not make the node work.
        if taint.is_of_node_state() {
            return None;
        }
        taints.push(taint.clone());
    }
    (!taints.is_empty()).then_some(taints)
}
