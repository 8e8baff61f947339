//! Guesses at what might help, from what rejected the nodes. The search finds out which guesses are right.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use plimsoll_manifest::Input;
use plimsoll_model::*;
use plimsoll_scheduler::{Cause, Failure, Plugin, Reason, Verdict};

use super::Edit;
use super::edit::step;
use crate::{Answer, Outcome};

/// Of each kind of guess, such as which taint to tolerate.
const MOST_OF_A_KIND: usize = 3;
pub(crate) const MOST_NEW_NODES: usize = 5000;

struct Rejected<'a> {
    node: &'a Node,
    plugin: Plugin,
    reasons: &'a [Reason],
    causes: &'a [Cause],
}

/// `n_pods` are Pending, and may each need a node.
pub(crate) fn of(answer: &Answer, n_pods: usize, input: &Input) -> Vec<Edit> {
    let (pod, Outcome::Pending(failure)) = (&answer.pod, &answer.outcome) else { return Vec::new() };
    match &**failure {
        Failure::Gated(_) => return vec![Edit::DropSchedulingGates],
        Failure::UnknownScheduler(_) => return vec![Edit::UseDefaultScheduler],
        Failure::Refused { plugin: Plugin::NodeAffinity, .. } => return vec![Edit::PreferNodeAffinity],
        Failure::Refused { .. } => return missing_claims(pod, input).into_iter().collect(),
        _ => {}
    }
    let nodes: HashMap<_, _> = input
        .objects
        .iter()
        .filter_map(|it| if let Object::Node(node) = it { Some((&node.meta.name, &**node)) } else { None })
        .collect();
    let rejected = answer.nodes.iter().filter_map(|report| match &report.verdict {
        Verdict::Rejected { plugin, reasons, causes } => {
            Some(Rejected { node: nodes.get(&report.name)?, plugin: *plugin, reasons, causes })
        }
        _ => None,
    });
    let rejected: Vec<_> = rejected.collect();
    let count = n_pods.min(MOST_NEW_NODES);
    let mut edits = new_nodes(&rejected, count, &daemons_requests(input));
    edits.extend(lower_requests(&rejected, pod, input));
    edits.extend(node_changes(&rejected, count));
    edits.extend(softenings(&rejected, pod));
    edits
}

fn missing_claims(pod: &Pod, input: &Input) -> Option<Edit> {
    let named =
        pod.spec.volumes.iter().filter_map(|it| {
            if let Volume::Claim(name) = it { Some(Key::new(&pod.meta.namespace, name)) } else { None }
        });
    let is_given = |key: &Key| {
        input.objects.iter().any(|it| matches!(it, Object::PersistentVolumeClaim(claim) if claim.meta.key() == *key))
    };
    Some(named.filter(|key| !is_given(key)).collect::<Vec<_>>()).filter(|keys| !keys.is_empty()).map(Edit::CreateClaims)
}

/// Groups nodes by `key`, the largest groups first.
fn commonest<K: Eq + std::hash::Hash + Clone>(
    rejected: &[Rejected<'_>],
    key: impl Fn(&Rejected<'_>) -> Option<K>,
) -> Vec<(K, Vec<Str>)> {
    let (mut places, mut groups) = (HashMap::default(), Vec::<(K, Vec<Str>)>::new());
    for (key, it) in rejected.iter().filter_map(|it| Some((key(it)?, it))) {
        let place = *places.entry(key.clone()).or_insert(groups.len());
        groups.extend((place == groups.len()).then(|| (key, Vec::new())));
        groups[place].1.push(it.node.meta.name.clone());
    }
    groups.sort_by_key(|(_, nodes)| Reverse(nodes.len()));
    groups.truncate(MOST_OF_A_KIND);
    groups
}

/// Copies of the nodes that suit the pod and are only full or taken; made larger if the pod is too large for them.
fn new_nodes(rejected: &[Rejected<'_>], count: usize, daemons: &ResourceList) -> Vec<Edit> {
    use Plugin::*;
    let suits = |it: &&Rejected<'_>| {
        matches!(it.plugin, NodePorts | NodeResourcesFit | NodeVolumeLimits | PodTopologySpread | InterPodAffinity)
    };
    let too_small = |it: &Rejected<'_>| -> ResourceList {
        let lacking = it.causes.iter().filter_map(|cause| match cause {
            Cause::Shortfall { resource, requested, allocatable, .. }
                if requested.saturating_add(daemons.amount(resource)) > *allocatable =>
            {
                Some((resource.clone(), quantity_of(resource, *requested) + daemons.get(resource).unwrap_or_default()))
            }
            _ => None,
        });
        lacking.collect()
    };
    let mut models: Vec<_> = rejected.iter().filter(suits).map(|it| (it, too_small(it))).collect();
    models.sort_by_key(|(it, at_least)| {
        (!at_least.is_empty(), it.plugin == PodTopologySpread, Reverse(it.node.allocatable.amount(CPU)))
    });
    let mut zones = HashSet::default();
    models.retain(|(it, _)| zones.insert(it.node.meta.labels.get(ZONE_LABEL)));
    let edit = |models: &[(&Rejected<'_>, ResourceList)]| {
        let mut at_least = ResourceList::default();
        models.iter().for_each(|(_, needed)| at_least.raise_to(needed));
        let like = models.iter().map(|(it, _)| it.node.meta.name.clone()).collect();
        Edit::AddNodes { count: (count * models.len()).min(MOST_NEW_NODES), like, labels: Labels::default(), at_least }
    };
    // One zone at a time, and then all in turn, which is what a spread needs.
    models.chunks(1).take(MOST_OF_A_KIND).chain((models.len() > 1).then_some(&models[..])).map(edit).collect()
}

/// What DaemonSets may take of a new node.
fn daemons_requests(input: &Input) -> ResourceList {
    let mut total = ResourceList::default();
    for object in &input.objects {
        if let Object::Workload(workload) = object
            && workload.kind == WorkloadKind::DaemonSet
        {
            total.add(&workload.template.spec.requests());
        }
    }
    total
}

/// Each edit starts from the least that the namespace allows; the search then raises it as far as it can.
fn lower_requests(rejected: &[Rejected<'_>], pod: &Pod, input: &Input) -> Vec<Edit> {
    let reasons = rejected.iter().flat_map(|it| it.reasons);
    let resources: BTreeSet<_> =
        reasons.filter_map(|it| if let Reason::Insufficient(name) = it { Some(name) } else { None }).collect();
    let limits = input.objects.iter().flat_map(|object| match object {
        Object::LimitRange(range) if range.meta.namespace == pod.meta.namespace => range.limits.as_slice(),
        _ => &[],
    });
    let (spec, limits) = (&pod.spec, limits.collect::<Vec<_>>());
    let edit = |resource: &Str| {
        let (from, step) = (spec.requests().amount(resource) - spec.overhead.amount(resource), step(resource));
        let running = spec.containers.iter().map(|it| (it.name.clone(), &it.resources, true));
        let init = spec.init_containers.iter().map(|it| (it.name.clone(), &it.resources, it.sidecar));
        // The empty name stands for the pod's own `resources`.
        let parts = running.chain(init).chain([(Str::default(), &spec.resources, false)]);
        let parts: Vec<_> = parts
            .map(|(name, it, shares)| (name, it.requests.amount(resource), shares))
            .filter(|part| part.1 > 0)
            .collect();
        let least = limits.iter().map(|limit| limit.min.amount(resource)).fold(step, i64::max);
        let smallest = parts.iter().map(|part| part.1).min()?;
        // The smallest container must not be scaled below the minimum.
        let to =
            if least > step { (least as f64 * from as f64 / smallest as f64 / step as f64).ceil() as i64 } else { 1 }
                .saturating_mul(step);
        (from > to).then(|| Edit::LowerRequest { resource: resource.clone(), from, to, parts })
    };
    resources.into_iter().filter_map(edit).collect()
}

fn node_changes(rejected: &[Rejected<'_>], count: usize) -> Vec<Edit> {
    // Kubernetes sets its own taints for a node's state, and tolerating one does not make the node work.
    let taints = commonest(rejected, |it| {
        let taints: Vec<_> = it
            .causes
            .iter()
            .filter_map(|it| if let Cause::Taint(taint) = it { Some(taint.clone()) } else { None })
            .collect();
        (!taints.is_empty() && !taints.iter().any(|taint| taint.key.starts_with("node.kubernetes.io/")))
            .then_some(taints)
    });
    let cordoned = commonest(rejected, |it| (it.plugin == Plugin::NodeUnschedulable).then_some(()));
    let labels = commonest(rejected, |it| {
        let lacking = it.causes.iter().map(|cause| match cause {
            Cause::NodeSelector(wanted) | Cause::NodeAffinity(wanted)
                if ![NODE_NAME_FIELD, HOSTNAME_LABEL].contains(&wanted.key.as_str()) =>
            {
                let value = wanted.values.first().cloned().unwrap_or_else(|| "true".into());
                // A label that says what a node is cannot be changed to make it something else.
                let is_fact = it.node.meta.labels.get(&wanted.key).is_some()
                    || wanted.key.contains("kubernetes.io/") && !wanted.key.starts_with("node-role.")
                    || [CONTROL_PLANE_LABEL, "node-role.kubernetes.io/master"].contains(&wanted.key.as_str());
                wanted.accepts(Some(&value)).then(|| ((wanted.key.clone(), value), is_fact))
            }
            _ => None,
        });
        let lacking: Vec<_> = lacking.collect::<Option<_>>().filter(|all: &Vec<_>| !all.is_empty())?;
        Some((
            lacking.iter().any(|(_, is_fact)| *is_fact),
            lacking.into_iter().map(|(label, _)| label).collect::<Labels>(),
        ))
    });
    let labels = labels.into_iter().map(|((needs_new_node, labels), nodes)| match needs_new_node {
        true => Edit::AddNodes { count, like: nodes[..1].to_vec(), labels, at_least: ResourceList::default() },
        false => Edit::Label { nodes, labels },
    });
    let cordoned = cordoned.into_iter().map(|((), nodes)| Edit::Uncordon(nodes));
    cordoned.chain(labels).chain(taints.into_iter().map(|(taints, _)| Edit::Tolerate(taints))).collect()
}

fn softenings(rejected: &[Rejected<'_>], pod: &Pod) -> Vec<Edit> {
    let gave = |reasons: &[Reason]| rejected.iter().any(|it| it.reasons.iter().any(|reason| reasons.contains(reason)));
    let repels = !pod.spec.pod_anti_affinity.required.is_empty();
    let needs_that_node = |cause: &Cause| matches!(cause, Cause::NodeSelector(it) | Cause::NodeAffinity(it) if it.key.ends_with("kubernetes.io/os") || it.key.ends_with("kubernetes.io/arch"));
    let is_daemon = pod.meta.controller.as_ref().is_some_and(|owner| owner.kind == "DaemonSet");
    let is_essential = is_daemon || rejected.iter().any(|it| it.causes.iter().any(needs_that_node));
    let simple = [
        (gave(&[Reason::NodeAffinity, Reason::NotNamed]) && !is_essential, Edit::PreferNodeAffinity),
        (gave(&[Reason::Spread]) && gave(&[Reason::Taint, Reason::Unschedulable]), Edit::SpreadHonorsTaints),
        (gave(&[Reason::PodAffinity]), Edit::PreferPodAffinity),
        (gave(&[Reason::PodAntiAffinity, Reason::ExistingAntiAffinity]) && repels, Edit::PreferPodAntiAffinity),
        (gave(&[Reason::Ports]), Edit::DropHostPorts),
        (pod.node_name.is_some(), Edit::DropNodeName),
    ];
    let spread = commonest(rejected, |it| match it.causes.first()? {
        Cause::Skew { key, .. } | Cause::MissingLabel(key) if it.plugin == Plugin::PodTopologySpread => {
            Some(key.clone())
        }
        _ => None,
    });
    let simple = simple.into_iter().filter_map(|(applies, edit)| applies.then_some(edit));
    simple.chain(spread.into_iter().map(|(key, _)| Edit::SpreadAnyway(key))).collect()
}
