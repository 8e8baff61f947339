//! One finding in words: what breaks, and why.

use plimsoll_cluster::{Denial, Obstacle, WorkloadId};
use plimsoll_model::{CPU, Check, Pod, some_of};
use plimsoll_plan::{Finding, Hindrance, Moment, Problem, Severity, Shortage};
use plimsoll_pools::Refusal;
use plimsoll_scheduler::{Failure, Reason};

use super::{counted, pools, words};
use crate::review::Located;

/// How much a message says.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Detail {
    /// It gives the cause in a few words of our own.
    Brief,
    /// It quotes kube-scheduler, and names more of the places.
    Full,
}

/// Names a severity. The JSON has these words too, so they must not change.
pub(super) fn severity_name(severity: Severity) -> &'static str {
    match severity {
        Severity::Outage => "outage",
        Severity::Blocked => "blocked",
        Severity::Degraded => "degraded",
    }
}

/// Names what has brought a finding to light. The JSON has these words too.
pub(super) fn check_name(finding: &Finding) -> &'static str {
    match finding.moment {
        Moment::InCase => finding.check.as_str(),
        Moment::Applied => "apply",
        Moment::Now => "now",
    }
}

/// A name for the finding that has no count or line in it, and so lasts through unrelated changes.
pub(crate) fn id(Located { finding, distinction, .. }: &Located<'_>) -> String {
    let problem = match &finding.problem {
        Problem::Stuck(Obstacle::Pending(..)) => "pending",
        Problem::Stuck(Obstacle::Refused(_)) | Problem::Refused(_) => "refused",
        Problem::Stuck(Obstacle::Stalled(_) | Obstacle::Unready(_)) => "stalled",
        Problem::Denied(_) => "not-evicted",
        Problem::Returns => "returns",
        Problem::OneZone => "one-zone",
        Problem::NoSize(_) => "no-size",
    };
    let ending = distinction.as_ref().map(|distinction| format!(":{distinction}")).unwrap_or_default();
    format!("{}:{problem}:{}/{}{ending}", check_name(finding), finding.subject.key.namespace, finding.subject)
}

/// Names an object with its namespace, if it has one.
pub(super) fn name_of(id: &WorkloadId) -> String {
    if id.key.namespace.is_empty() { id.to_string() } else { format!("{id} in {}", id.key.namespace) }
}

/// Names a finding by its check and its subject, as in `drain: Deployment/web in shop`.
pub(super) fn title(finding: &Finding) -> String {
    format!("{}: {}", check_name(finding), name_of(&finding.subject))
}

/// Says in a few sentences what happens in a finding's worst case, why, and where else it shows.
pub(super) fn message(finding: &Finding, detail: Detail) -> String {
    let mut text = describe_worst_case(finding, detail);
    if finding.affected.len() > 1 {
        let others = finding.affected[1..].iter().map(|workload| name_in(finding, workload));
        text += &format!(" The same cause hits {}.", some_of(others, if detail == Detail::Full { 6 } else { 3 }));
    }
    if let [_, others @ ..] = &finding.places[..]
        && !others.is_empty()
    {
        let (event, place) =
            if finding.check == Check::Drain { ("a drain", "other node") } else { ("the loss", "other zone") };
        let others = if detail == Detail::Full { some_of(others, 6) } else { counted(others.len(), place) };
        text += &format!(" It also shows on {event} of {others}.");
    }
    if finding.is_operated {
        text += &format!(
            " An operator manages {}, so any change to it belongs in that operator's resource.",
            finding.subject
        );
    }
    text
}

/// Names a workload, with its namespace only if that is not the one in the finding's title.
fn name_in(finding: &Finding, workload: &WorkloadId) -> String {
    if workload.key.namespace == finding.subject.key.namespace { workload.to_string() } else { name_of(workload) }
}

fn describe_worst_case(finding: &Finding, detail: Detail) -> String {
    let workload = name_in(finding, &finding.affected[0]);
    let place = finding.places.first().map_or("", |place| place.as_str());
    match &finding.problem {
        Problem::Refused(rejection) => format!("The API server refuses {workload}: {}.", words::rejection(rejection)),
        Problem::NoSize(reason) => format!("{workload} sets no size, as {}.", words::no_size(reason)),
        Problem::OneZone => {
            let n_pods = finding.n_pods;
            format!("All {n_pods} replicas of {workload} are in the zone {place}, and would be lost together.")
        }
        Problem::Denied(Denial::Bare) if finding.moment == Moment::Applied => {
            format!("The change evicts {workload}, which has no controller to replace it.")
        }
        Problem::Denied(Denial::Bare) if finding.check == Check::ZoneLoss => {
            format!("{workload} has no controller, so the loss of the zone {place} ends it for good.")
        }
        Problem::Denied(Denial::Bare) => {
            format!("{workload} has no controller: a drain of {place} stops at it, or with --force ends it for good.")
        }
        Problem::Denied(Denial::StaysTerminating(stall)) => {
            format!("A drain of {place} never finishes, as a pod of {workload} {}.", words::stall(stall))
        }
        Problem::Returns => format!(
            "A drain of {place} seems to finish, but the new pod of {workload} goes straight back there, \
             as it tolerates the cordon or names the node."
        ),
        Problem::Denied(denial) => {
            let reason = words::denial(denial);
            format!("A drain of {place} never finishes, as a pod of {workload} cannot be evicted: {reason}.")
        }
        Problem::Stuck(obstacle) => {
            let effect = describe_missing_pods(finding, &workload, place);
            let effect = if finding.is_after_fencing {
                format!("{effect} That stays so once the lost nodes are out of service.")
            } else {
                effect
            };
            format!("{effect} {}", describe_obstacle(obstacle, finding, detail))
        }
    }
}

/// Says which change leaves the workload short of how many pods. The `place` is the node or the zone that is lost.
fn describe_missing_pods(finding: &Finding, workload: &str, place: &str) -> String {
    let Finding { n_pods, n_wanted, .. } = *finding;
    let missing = if n_pods != n_wanted {
        format!("{n_pods} of its {n_wanted} pods")
    } else if n_pods == 1 {
        "its only pod".into()
    } else {
        format!("all {n_pods} of its pods")
    };
    let old_pods = counted(n_pods, "old pod");
    match finding.check {
        _ if finding.moment == Moment::InCase && finding.is_of_old_pods => {
            format!("The next update of {workload} sticks, with {old_pods} left.")
        }
        _ if finding.is_of_old_pods => format!("The rollout of {workload} sticks, with {old_pods} left."),
        _ if finding.moment != Moment::InCase && finding.affected[0].kind == "Pod" => {
            format!("{workload} does not run.")
        }
        Check::Rollout if finding.affected[0].kind == "CronJob" => {
            format!("The next run of {workload} lacks {missing}.")
        }
        Check::Rollout => format!("{workload} is without {missing}."),
        Check::Drain => format!("A drain of {place} leaves {workload} without {missing}."),
        Check::ZoneLoss => format!("The loss of the zone {place} leaves {workload} without {missing}."),
        Check::AutoscaleMax => format!("With every autoscaler at its maximum, {workload} is without {missing}."),
        Check::DaemonSet => format!("{workload} is missing from {n_pods} of its {}.", counted(n_wanted, "node")),
    }
}

fn describe_obstacle(obstacle: &Obstacle, finding: &Finding, detail: Detail) -> String {
    match obstacle {
        Obstacle::Pending(pod, failure) => {
            let which = match daemon_node(pod).filter(|_| finding.affected[0].kind == "DaemonSet") {
                Some(node) => format!("Its pod for {node}"),
                None if finding.moment == Moment::Now => "A pod".into(),
                None => "A new pod".into(),
            };
            match detail {
                Detail::Full => format!("{which} stays Pending: {failure}"),
                Detail::Brief => {
                    format!("{which} stays Pending: {}", why_pending(failure, finding.hindrance.as_deref()))
                }
            }
        }
        Obstacle::Refused(rejection) => format!("A new pod is refused: {}.", words::rejection(rejection)),
        Obstacle::Stalled(stalled) => format!("The pod {}.", words::stalled(stalled)),
        Obstacle::Unready(pod) => format!("It waits for {}, which is not ready.", pod.name),
    }
}

/// A DaemonSet ties each pod to its node with a node affinity for the node's name.
fn daemon_node(pod: &Pod) -> Option<&str> {
    let terms = pod.spec.node_affinity.required.iter().flatten();
    let mut names = terms.flat_map(|term| &term.match_fields).flat_map(|requirement| &requirement.values);
    names.next().map(|name| name.as_str())
}

/// Says what keeps a pod off the nodes that it is meant for, and why no pool adds one.
fn why_pending(failure: &Failure, hindrance: Option<&Hindrance>) -> String {
    let mut clauses = Vec::new();
    match failure {
        Failure::Unfit { rejections, .. } => {
            let shortage = hindrance.and_then(|hindrance| hindrance.shortage.as_ref());
            clauses.extend(shortage.map(describe_shortage));
            // Nodes that the pod was never meant for explain nothing, unless there are no others.
            let (others, suited): (Vec<_>, Vec<_>) = rejections.counts.iter().partition(|(it, _)| is_of_other_pool(it));
            let mut counts = if suited.is_empty() { others } else { suited };
            counts.retain(|(reason, _)| shortage.is_none() || !matches!(reason, Reason::Insufficient(_)));
            if let Some((claim, unmet)) = hindrance.and_then(|hindrance| hindrance.devices.as_ref()) {
                clauses.push(words::unmet_request(claim, unmet));
                counts.retain(|(reason, _)| *reason != Reason::CannotAllocate);
            }
            clauses.extend(counts.into_iter().map(|(reason, n_nodes)| describe_rejection(reason, *n_nodes)));
        }
        Failure::NoNodes => clauses.push("there is no node".into()),
        Failure::Refused { reason, .. } => clauses.push(reason.to_string()),
        other => return other.to_string(),
    }
    let mut text = clauses.join("; ") + ".";
    let refusals = hindrance.map_or(&[][..], |hindrance| &hindrance.pools);
    // The pool that came nearest to helping says most.
    let distance = |refusal: &Refusal| match refusal {
        Refusal::Halted(_) => 3,
        Refusal::Taints(_) => 2,
        Refusal::Label(_) => 1,
        _ => 0,
    };
    let least = refusals.iter().map(|it| distance(&it.refusal)).min();
    let nearest: Vec<_> = refusals.iter().filter(|it| Some(distance(&it.refusal)) == least).collect();
    if let [only] = nearest[..] {
        text += &format!(" The pool {} cannot help: {}.", only.name, pools::refusal(&only.refusal));
    } else if least == Some(distance(&Refusal::Taints(Vec::new()))) {
        let each = nearest.iter().filter_map(|it| match &it.refusal {
            Refusal::Taints(taints) => Some(format!("{} has {}", it.name, some_of(taints, 2))),
            _ => None,
        });
        text += &format!(" Each pool has a taint that it does not tolerate: {}.", some_of(each, 5));
    } else if !nearest.is_empty() {
        let each = nearest.iter().map(|it| format!("{} ({})", it.name, pools::refusal(&it.refusal)));
        text += &format!(" No pool helps: {}.", some_of(each, 4));
    }
    text
}

fn is_of_other_pool(reason: &Reason) -> bool {
    use Reason::{NodeAffinity, NodeOs, NotNamed, Unschedulable, WindowsBuild};
    reason.is_taint() || matches!(reason, Unschedulable | NodeAffinity | NotNamed | NodeOs | WindowsBuild)
}

fn describe_shortage(Shortage { resource, needed, most_free, .. }: &Shortage) -> String {
    let [needed, most_free] = [needed, most_free].map(|amount| words::amount(resource, *amount));
    let unit = match resource.as_str() {
        CPU if needed.ends_with('m') || needed == "1" => "CPU".into(),
        CPU => "CPUs".into(),
        _ => format!("of {resource}"),
    };
    format!("it needs {needed} {unit}, and the most that a node has free is {most_free}")
}

fn describe_rejection(reason: &Reason, n_nodes: usize) -> String {
    let nodes = counted(n_nodes, "node");
    match reason {
        Reason::Insufficient(resource) => format!("{resource} is short on {nodes}"),
        Reason::TooManyPods => format!("the limit on pods is reached on {nodes}"),
        Reason::Unschedulable => format!("a cordon rules out {nodes}"),
        _ if reason.is_taint() => format!("taints rule out {nodes}"),
        Reason::NodeAffinity => format!("its node selector or affinity rules out {nodes}"),
        Reason::Spread => format!("its spread rules out {nodes}"),
        Reason::SpreadLabel => format!("the label of its spread is missing on {nodes}"),
        Reason::PodAffinity => format!("its pod affinity rules out {nodes}"),
        Reason::PodAntiAffinity => format!("its anti-affinity rules out {nodes}"),
        Reason::ExistingAntiAffinity => format!("other pods' anti-affinity rules out {nodes}"),
        Reason::CannotAllocate => format!("its devices cannot be had on {nodes}"),
        Reason::Ports => format!("its host port is taken on {nodes}"),
        Reason::VolumeAffinity | Reason::VolumeZone => format!("its volume cannot be reached from {nodes}"),
        other => format!("{n_nodes} {other}"),
    }
}
