//! Causes and amounts, in words for people.

use std::collections::BTreeSet;

use plimsoll_cluster::{BudgetFault, Denial, Obstacle, Rejection, Stall, StalledPod};
use plimsoll_model::{CPU, HOSTNAME_LABEL, PODS, PersistentVolumeClaim, is_bytes, quantity_of, some_of};
use plimsoll_scheduler::{Cause, Lack, Reason, Unmet};

use super::counted;

/// The suffix of each power of 1024, from the first. An `i64` reaches no further than the last.
const BINARY_SUFFIXES: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/// Writes an amount that is in the scheduler's units (millicores, bytes or a count) in a unit that suits its size.
pub(super) fn amount(resource: &str, amount: i64) -> String {
    if resource == CPU && amount >= 1000 {
        let cores = amount as f64 / 1000.0;
        let decimals = if cores < 100.0 { 3 } else { 0 };
        return rounded_down(cores, decimals).to_string();
    }
    if is_bytes(resource) && amount >= 1024 {
        let power = amount.ilog2() / 10;
        let number = rounded_down(amount as f64 / 1024f64.powi(power as i32), 2);
        let suffix = BINARY_SUFFIXES[power as usize - 1];
        return format!("{number}{suffix}");
    }
    quantity_of(resource, amount).to_string()
}

fn rounded_down(number: f64, decimals: i32) -> f64 {
    let scale = 10f64.powi(decimals);
    (number * scale).floor() / scale
}

/// Says why a filter rejects a node. The words follow the node's name, as in "node-1: has the taint ...".
pub(super) fn cause(cause: &Cause) -> String {
    match cause {
        Cause::Taint(taint) => format!("has the taint {taint}"),
        Cause::NodeSelector(wanted) => format!("nodeSelector needs {wanted}"),
        Cause::NodeAffinity(wanted) => format!("node affinity needs {wanted}"),
        Cause::PortTaken { port, pod } => format!("host port {port} is held by {pod}"),
        Cause::Shortfall { resource, allocatable, .. } if resource == PODS => {
            format!("is full, at its limit of {allocatable} pods")
        }
        Cause::Shortfall { resource, requested, allocatable: 0, .. } => {
            format!("has no {resource}; the pod needs {}", amount(resource, *requested))
        }
        Cause::Shortfall { resource, requested, free, allocatable } => {
            let shortfall = amount(resource, requested - free);
            let requested = amount(resource, *requested);
            let free = amount(resource, *free);
            let allocatable = amount(resource, *allocatable);
            format!("is {shortfall} {resource} short: the pod needs {requested}, and {free} of {allocatable} is free")
        }
        Cause::Load { resource, percent, limit } => {
            format!("would use {percent}% of its {resource}, and the limit is {limit}%")
        }
        Cause::Figure { metric, value, limit } => format!("{metric} is {value}, and the limit is {limit}"),
        Cause::VolumeTaken { volume, pod } => format!("the volume {volume} is in use by {pod}"),
        Cause::VolumeLimit { driver, limit } => {
            format!("{driver} can attach no more than {}", counted(*limit as usize, "volume"))
        }
        Cause::Claims(names) => format!("cannot serve all of the pod's claims ({})", some_of(names, 5)),
        Cause::Devices { claim, unmet } => unmet_request(claim, unmet),
        Cause::DevicesElsewhere(claim) => format!("cannot use the devices that the claim {claim} has already"),
        Cause::MissingFeature(name) => format!("does not declare the feature {name}"),
        Cause::MissingLabel(key) => format!("has no label {key}"),
        Cause::Skew { key, domain, count, least, max_skew } => {
            let domain = if key == HOSTNAME_LABEL { "the node".into() } else { format!("{key}={domain}") };
            let pods = counted(*count as usize, "matching pod");
            format!("{domain} has {pods}, the emptiest domain counts as {least}, and maxSkew is {max_skew}")
        }
        Cause::NoPeer { key, selector } => format!("no pod with {selector} is {}", in_same_domain(key)),
        Cause::Avoids { key, pod } => format!("the pod must keep away from {pod}, which is {}", in_same_domain(key)),
        Cause::AvoidedBy { key, pod } => {
            format!("{pod} is {}, and its anti-affinity keeps this pod away", in_same_domain(key))
        }
    }
}

/// Says which request for devices a node cannot meet, and why.
pub(super) fn unmet_request(claim: &str, Unmet { request, class, n_needed, lack }: &Unmet) -> String {
    let obstacle = match lack {
        Lack::Matching(0) => "none matches".into(),
        Lack::Matching(count) => format!("only {count} {}", if *count == 1 { "matches" } else { "match" }),
        Lack::Tainted(count) => format!("a taint rules out {count} of those that match"),
        Lack::Free(0) => "all that match are taken".into(),
        Lack::Free(count) => format!("all but {count} of those that match are taken"),
        Lack::Constraint(attribute) => format!("no choice of the free ones meets the constraint on {attribute}"),
        Lack::Together => "the free ones cannot be had beside the rest that the pod needs".into(),
    };
    format!(
        "the request {request} of the claim {claim} needs {} of {class}, and {obstacle}",
        counted(*n_needed, "device")
    )
}

fn in_same_domain(topology_key: &str) -> String {
    if topology_key == HOSTNAME_LABEL { "on the node".into() } else { format!("in the same {topology_key}") }
}

/// Says why a filter rejects a node, where it has no [`cause`] to name.
pub(super) fn reason(reason: &Reason) -> String {
    match reason {
        Reason::Unschedulable => "is cordoned".into(),
        Reason::NodeName | Reason::NotNamed => "is not the node that the pod names".into(),
        Reason::NodeOs => "runs another operating system than the pod's spec.os or images need".into(),
        Reason::WindowsBuild => "runs a build of Windows that cannot run the pod's images".into(),
        other => other.to_string(),
    }
}

/// Says in a sentence what volume a claim is waiting for.
pub(super) fn unbound_claim(claim: &PersistentVolumeClaim) -> String {
    let wanted = match (&claim.spec.volume_name, claim.spec.class_name()) {
        (Some(volume), _) => format!("the volume {volume}"),
        (None, "") => format!("a volume of {} with no storage class", claim.spec.storage),
        (None, class) => format!("a volume of {} in the storage class {class}", claim.spec.storage),
    };
    format!("The claim {} is not bound: it needs {wanted}.", claim.meta.name)
}

/// Says what keeps a workload from getting its next pod.
pub(super) fn obstacle(obstacle: &Obstacle) -> String {
    match obstacle {
        Obstacle::Pending(_, failure) => failure.to_string(),
        Obstacle::Refused(refused) => rejection(refused),
        Obstacle::Stalled(pod) => stalled(pod),
        Obstacle::Unready(pod) => format!("it waits for {}, which is not ready", pod.name),
    }
}

/// Gives the API server's message, and the name of the LimitRange behind it, which that message leaves out.
pub(super) fn rejection(rejection: &Rejection) -> String {
    match rejection.cause() {
        Rejection::AboveDefaultLimit(fault) => {
            format!("{rejection} (that limit is the default of the LimitRange {})", fault.limit_range)
        }
        Rejection::LimitRange(violations) => {
            let names: BTreeSet<_> = violations.iter().map(|violation| &violation.limit_range).collect();
            format!("{rejection} (by the LimitRange {})", some_of(names, 4))
        }
        _ => rejection.to_string(),
    }
}

/// Says why a pod on a node does not run, as in "db-0 on a stays Terminating, as its node is unreachable".
pub(super) fn stalled(stalled: &StalledPod) -> String {
    format!("{} on {} {}", stalled.pod.meta.name, stalled.node, stall(&stalled.stall))
}

/// Says what keeps a pod as it is. The words follow the pod's name.
pub(super) fn stall(stall: &Stall) -> String {
    match stall {
        Stall::UnreachableNode => "does not run, as its node is unreachable, and nothing evicts it".into(),
        Stall::TerminatingOnUnreachableNode => "stays Terminating, as its node is unreachable".into(),
        Stall::Finalizer(name) => format!("stays Terminating, held by the finalizer {name}"),
        Stall::Overdue => "is stuck Terminating, long after its grace period".into(),
        Stall::MultiAttach { claim, attached_to } => {
            format!(
                "cannot start: the ReadWriteOnce volume of the claim {claim} is attached to {attached_to} (Multi-Attach)"
            )
        }
    }
}

/// Says what the reason in an autoscaler's condition means, as a clause.
pub(super) fn no_size(reason: &str) -> String {
    let clause = match reason {
        "FailedGetExternalMetric" => {
            "its external metric has no value: the adapter is down, may not read its source, or knows no metric of that name"
        }
        "FailedGetPodsMetric" | "FailedGetObjectMetric" => "no adapter gives a value for its custom metric",
        "FailedGetResourceMetric" | "FailedGetContainerResourceMetric" => {
            "its pods' usage is not known: the metrics API has none, or a container has no request"
        }
        "FailedGetScale" => "its target does not exist, or has no `replicas`",
        "FailedUpdateScale" => "it may not scale its target",
        "AmbiguousSelector" => "another autoscaler has the same pods",
        other => return format!("its controller reports {other}"),
    };
    clause.into()
}

/// Says why a drain may not evict a pod.
pub(super) fn denial(denial: &Denial) -> String {
    match denial {
        Denial::Bare => "it is a bare pod, with no controller".into(),
        Denial::EmptyDir => "it has local storage in an emptyDir volume".into(),
        Denial::Budget { budget, n_healthy, n_desired: Some(n_desired) } => {
            let desired = counted(*n_desired as usize, "healthy pod");
            format!("the disruption budget {} needs {desired}, and has {n_healthy}", budget.name)
        }
        Denial::Budget { budget, n_desired: None, .. } => {
            let name = &budget.name;
            format!("the disruption budget {name} allows nothing, as it needs a limit, and owners that have `replicas`")
        }
        Denial::BrokenBudget { budget, fault } => {
            let cause = match &**fault {
                BudgetFault::NoScale { pod, owner } => {
                    let finished = if pod.is_finished() { "finished " } else { "" };
                    format!("it selects the {finished}pod {}, whose owner {owner} has no scale", pod.meta.name)
                }
                BudgetFault::Reported(message) => format!("its controller reports: {message}"),
            };
            format!("the disruption budget {} cannot be worked out and allows nothing, as {cause}", budget.name)
        }
        Denial::StaysTerminating(cause) => format!("it {}", stall(cause)),
        Denial::Budgets(budgets) => {
            let names = some_of(budgets.iter().map(|budget| &budget.name), 4);
            format!("it has more than one disruption budget ({names})")
        }
    }
}
