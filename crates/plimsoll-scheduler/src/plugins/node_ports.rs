//! NodePorts: two pods on a node cannot hold the same host port.

use crate::attempt::Attempt;
use crate::explanation::Cause;
use crate::failure::Reason;
use crate::sets::NodeId;
use crate::sieve::Sieve;
use crate::state::Cluster;

pub(super) fn filter(attempt: &Attempt<'_>, cluster: &Cluster, sieve: &mut Sieve) {
    for port in &attempt.class.ports {
        sieve.reject(
            &cluster.ports.nodes(&(port.host_port, port.protocol), |held| held.clashes_with(port)),
            Reason::Ports,
        );
    }
}

pub(super) fn causes(attempt: &Attempt<'_>, cluster: &Cluster, node: NodeId) -> Vec<Cause> {
    let pods = || cluster.pods_on(node).iter().map(|id| &cluster.placed(*id).pod);
    let holder = |port| pods().find(|pod| pod.spec.host_ports().any(|held| held.clashes_with(port)));
    let taken = attempt.class.ports.iter().filter_map(|port| Some((port.clone(), holder(port)?.meta.key())));
    taken.map(|(port, pod)| Cause::PortTaken { port, pod }).collect()
}
