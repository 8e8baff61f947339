//! NodeOS keeps a pod off the nodes whose operating system or build of Windows cannot run it.
//!
//! A node without the labels passes: only its kubelet knows what it runs.

use plimsoll_model::{OS_LABEL, PodSpec, Requirement, WINDOWS, WINDOWS_BUILD_LABEL, WindowsServer};

use crate::attempt::Attempt;
use crate::failure::Reason;
use crate::sets::NodeSet;
use crate::sieve::Sieve;
use crate::state::Cluster;

pub(super) fn filter(attempt: &Attempt<'_>, cluster: &Cluster, sieve: &mut Sieve) {
    let spec = &attempt.pod.spec;
    // A kubelet admits a pod without a look at its images.
    if !attempt.profile.is_kubelet {
        sift(spec, cluster, sieve);
    } else if let Some(os) = &spec.os {
        reject_others(os, cluster, sieve);
    }
}

pub(crate) fn sift(spec: &PodSpec, cluster: &Cluster, sieve: &mut Sieve) {
    let platform = spec.platform();
    let Some(os) = platform.os.filter(|_| !platform.is_guess || !running(WINDOWS, cluster).is_empty()) else { return };
    reject_others(os, cluster, sieve);
    for host in WindowsServer::ALL.into_iter().filter(|host| !platform.runs_on(*host)) {
        let nodes = cluster.nodes.meeting(&Requirement::equals(WINDOWS_BUILD_LABEL, host.build()));
        sieve.reject(&nodes, Reason::WindowsBuild);
    }
}

pub(crate) fn running(os: &str, cluster: &Cluster) -> NodeSet {
    cluster.nodes.meeting(&Requirement::equals(OS_LABEL, os))
}

fn reject_others(os: &str, cluster: &Cluster, sieve: &mut Sieve) {
    sieve.reject(&cluster.nodes.with_key(OS_LABEL).minus(&running(os, cluster)), Reason::NodeOs);
}
