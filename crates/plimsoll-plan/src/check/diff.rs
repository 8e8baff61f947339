//! `diff`: what a change breaks, as against what was broken before it.

use std::mem::{Discriminant, ManuallyDrop, discriminant};
use std::sync::{Arc, mpsc};

use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;
use plimsoll_cluster::{AddedNode, Cluster, Denial, Doubt, Rejection, Unjudged, WorkloadId, WorkloadIndex};
use plimsoll_manifest::{Diagnostic, Side};
use plimsoll_model::{Check, Kind, NODE_POOL_LABEL, Node, NodeChoice, Object, PodTemplate, Workload, WorkloadKind};
use plimsoll_pools::Price;

use super::checker::{Checker, Known};
use super::contest::Contest;
use super::hindrance::Hindrance;
use super::narrowing::{self, MAX_NODES_CHECKED_WHOLE, Narrowing};
use super::reach::Reach;
use super::report::{Finding, Moment, Severity};
use super::symptoms::Baseline;
use super::{examine_in_turn, put_worst_first, stuck};
use crate::problem::Problem;
use crate::settings::Settings;
use crate::settled::{Settled, WhatIf, settle};
use crate::shrinking::Checking;

/// The answer of `diff`.
#[derive(Clone, Debug)]
pub struct Diff {
    /// What goes wrong with the change and did not without it, worst first.
    pub new: Vec<Finding>,
    /// What went wrong without the change and does not with it.
    pub fixed: Vec<Finding>,
    /// How many findings there are with and without it, among the cases that were played.
    pub n_existing: usize,
    /// What could not be judged of the objects that change.
    pub unjudged_changes: Vec<Unjudged>,
    /// What else could be judged without the change, and cannot with it.
    pub other_unjudged: Vec<Unjudged>,
    /// The nodes that the pools add for the change.
    pub nodes_added: Vec<AddedNode>,
    /// What an hour of all nodes costs, before and after.
    pub hourly_cost: [Price; 2],
    /// Whether only the cases of the workloads that the change is about were played.
    pub is_narrowed: bool,
}

/// A change, as far as the cluster's objects do not show it.
pub struct Question<'a> {
    /// The cluster before and after the change.
    pub sides: [&'a Side; 2],
    /// How both are played.
    pub settings: &'a Settings,
    /// The objects whose manifests are new or different.
    pub changed: HashSet<WorkloadId>,
    /// The objects whose manifests are gone.
    pub removed: Vec<WorkloadId>,
    /// Whether every case is played, even on a large cluster.
    pub checking: Checking,
}

/// All that is kept of the cluster without the change.
struct Before {
    findings: Vec<Finding>,
    /// The refused objects, the Pending bare pods and the hooks that stick.
    singles: Vec<Finding>,
    /// For each workload that is stuck, how many pods it lacks and how many it has yet to replace.
    stuck: HashMap<WorkloadId, [usize; 2]>,
    bare_pods: HashSet<WorkloadId>,
    unjudged: IndexSet<Unjudged>,
    nodes_added: Vec<AddedNode>,
    hourly_cost: Price,
}

/// Plays the cluster with and without the change, on a thread each, and compares the two.
pub fn diff(question: &Question<'_>) -> Result<Diff, Box<Diagnostic>> {
    let [old, new] = question.sides;
    let touched = question.changed.iter().chain(&question.removed).cloned().collect();
    let reach = Reach::of(&touched, &old.input, &new.input);
    let n_nodes = old.input.objects.iter().filter(|object| matches!(object, Object::Node(_))).count();
    let is_small = n_nodes <= MAX_NODES_CHECKED_WHOLE;
    let is_whole = is_small || reach.is_everything || question.checking == Checking::Always;

    std::thread::scope(|scope| {
        // Only the cluster after the change shows whose room is taken, and both sides must play the same cases.
        let (send_contest, contest) = mpsc::channel::<Contest>();
        let reach = &reach;
        let before = scope.spawn(move || {
            // Freeing a large cluster takes a tenth of the run, and its memory is not needed again.
            let mut settled = ManuallyDrop::new(settle(&old.input, question.settings, &mut |_, _| {})?);
            settled.let_time_pass();
            let narrow = |contest: Contest| Narrowing { reach, zones: contest.over_zones(&settled.cluster), contest };
            let narrowing = contest.recv().ok().map(narrow);
            Ok::<_, Box<Diagnostic>>((Before::of(old, &mut settled, narrowing.as_ref(), is_small), narrowing))
        });
        let mut settled = settle_after(question).map(ManuallyDrop::new);
        if !is_whole {
            let contest = settled.as_mut().map(|settled| Contest::of(&mut settled.cluster, reach));
            _ = send_contest.send(contest.unwrap_or_default());
        }
        drop(send_contest);
        let (before, narrowing) = before.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        Ok(compare(before, &mut *settled?, question, reach, narrowing.as_ref()))
    })
}

fn settle_after<'a>(question: &Question<'a>) -> Result<Settled<'a>, Box<Diagnostic>> {
    let mut settled = settle(&question.sides[1].input, question.settings, &mut |_, _| {})?;
    // Karpenter takes a pool's nodes away with it. A pool may have none.
    for pool in question.removed.iter().filter(|id| id.kind == Kind::NodePool.name()) {
        let delete = vec![NodeChoice::Label(NODE_POOL_LABEL.into(), pool.key.name.clone())];
        _ = settled.disrupt(&WhatIf { delete, ..WhatIf::default() }, &mut |_, _| {});
    }
    settled.let_time_pass();
    Ok(settled)
}

impl Before {
    /// With fixes, the findings are grouped just as `check` groups them.
    fn of(side: &Side, settled: &mut Settled<'_>, narrowing: Option<&Narrowing<'_>>, seeks_fixes: bool) -> Self {
        let mut unjudged: IndexSet<Unjudged> = settled.unjudged().into_iter().collect();
        let cluster = &mut settled.cluster;
        let baseline = Baseline::of(cluster);
        let checker = Checker::new(&baseline, true).seeking_fixes(seeks_fixes).only_for(narrowing);
        let outcome = examine_in_turn(cluster, &narrowing::cases(cluster, narrowing), checker);
        unjudged.extend(outcome.unjudged);
        let stuck = cluster.workloads().map(|(_, it)| (it.id.clone(), [it.shortfall(), it.n_to_replace()]));
        Self {
            findings: outcome.findings,
            stuck: stuck.filter(|(_, counts)| *counts != [0, 0]).collect(),
            bare_pods: running_bare_pods(cluster),
            singles: singles(cluster, &side.hooks),
            unjudged,
            nodes_added: cluster.added_nodes().to_vec(),
            hourly_cost: hourly_cost(cluster),
        }
    }
}

fn compare(
    before: Before,
    settled: &mut Settled<'_>,
    question: &Question<'_>,
    reach: &Reach,
    narrowing: Option<&Narrowing<'_>>,
) -> Diff {
    let mut unjudged: IndexSet<Unjudged> = settled.unjudged().into_iter().collect();
    let cluster = &mut settled.cluster;

    let is_worse = |index: &WorkloadIndex| {
        let workload = &cluster[*index];
        let [shortfall, n_to_replace] = before.stuck.get(&workload.id).copied().unwrap_or_default();
        let may_give_way = cluster.holds_spare_room(*index) && !reach.changed.contains(&workload.id);
        (workload.shortfall() > shortfall || workload.n_to_replace() > n_to_replace) && !may_give_way
    };
    let worse = cluster.workloads().map(|(index, _)| index).filter(is_worse).collect();
    let mut new = stuck::of_workloads(cluster, worse, Moment::Applied).findings;
    let singles = singles(cluster, &question.sides[1].hooks);
    let was_there: HashSet<_> = before.singles.iter().map(gist).collect();
    let is_there: HashSet<_> = singles.iter().map(gist).collect();
    new.extend(singles.into_iter().filter(|finding| !was_there.contains(&gist(finding))));
    for (_, pod) in cluster.pods().filter(|(_, pod)| pod.workload.is_none() && pod.state.last_node().is_some()) {
        let id = WorkloadId::of_pod(&pod.pod);
        if !pod.state.is_running() && before.bare_pods.contains(&id) {
            new.push(Finding::of_one(id, Problem::Denied(Denial::Bare), Severity::Outage, Moment::Applied));
        }
    }

    // What sticks as it is applied would only stick again in every case.
    let mut known = Known::of(&before.findings);
    for id in new.iter().flat_map(|finding| &finding.affected) {
        Check::ALL.into_iter().for_each(|check| known.add(check, id, Severity::Outage));
    }
    let (mut existing, mut fixed): (Vec<_>, Vec<_>) =
        before.singles.into_iter().partition(|it| is_there.contains(&gist(it)));
    if reach.is_nothing() {
        existing.extend(before.findings);
    } else {
        let baseline = Baseline::of(cluster);
        let cases = narrowing::cases(cluster, narrowing);
        let checker = Checker::new(&baseline, true).leaving_out(known).only_for(narrowing);
        let outcome = examine_in_turn(cluster, &cases, checker);
        let is_stuck = |id: &WorkloadId| new.iter().any(|finding| finding.affected.contains(id));
        for finding in before.findings {
            let stays = |id: &WorkloadId| outcome.seen_again.contains(&(finding.check, id.clone())) || is_stuck(id);
            if finding.affected.iter().any(stays) { &mut existing } else { &mut fixed }.push(finding);
        }
        new.extend(outcome.findings);
        unjudged.extend(outcome.unjudged);
    }
    put_worst_first(&mut new);

    for subject in narrowing.iter().flat_map(|narrowing| narrowing.zones.unjudged.iter().cloned()) {
        unjudged.insert(Unjudged { subject, doubt: Doubt::ZoneContest });
    }
    unjudged.extend(drifts(question, cluster));

    // What is not known about applying the base is no doubt about the change, even of an object that changes.
    let is_renewed = |it: &Unjudged| reach.changed.contains(&it.subject) && !matches!(it.doubt, Doubt::Unread(_));
    unjudged.retain(|it| is_renewed(it) || !before.unjudged.contains(it));
    let is_of_change = |it: &Unjudged| reach.changed.contains(&it.subject) || question.changed.contains(&it.subject);
    let (unjudged_changes, other_unjudged) = unjudged.into_iter().partition(is_of_change);
    let is_new = |added: &&AddedNode| before.nodes_added.iter().all(|old| old.node.meta.name != added.node.meta.name);
    Diff {
        new,
        fixed,
        n_existing: existing.len(),
        unjudged_changes,
        other_unjudged,
        nodes_added: cluster.added_nodes().iter().filter(is_new).cloned().collect(),
        hourly_cost: [before.hourly_cost, hourly_cost(cluster)],
        is_narrowed: narrowing.is_some() && !reach.is_nothing(),
    }
}

/// What two findings about one object have in common if they say the same. A refusal goes by its field.
fn gist(finding: &Finding) -> (WorkloadId, Discriminant<Problem>, Option<String>) {
    let field = match &finding.problem {
        Problem::Refused(rejection) => match &**rejection {
            Rejection::Invalid { field, .. } => Some(field.clone()),
            _ => None,
        },
        _ => None,
    };
    (finding.subject.clone(), discriminant(&finding.problem), field)
}

/// The changed NodePools and node classes whose nodes Karpenter would replace, since they are no longer as described.
///
/// Upstream: `pkg/controllers/nodeclaim/disruption/drift.go` in kubernetes-sigs/karpenter.
fn drifts(question: &Question<'_>, cluster: &Cluster) -> Vec<Unjudged> {
    let mut drifts = Vec::new();
    for old in
        question.sides[0].input.objects.iter().filter(|it| matches!(it, Object::NodePool(_) | Object::NodeClass(_)))
    {
        let has_drifted = match (old, cluster.get(old.api_kind(), &old.meta().key())) {
            (Object::NodePool(old), Some(Object::NodePool(new))) => {
                let is_of_pool = |node: &&Arc<Node>| node.meta.labels.get(NODE_POOL_LABEL) == Some(&new.meta.name);
                let has_new_template = old.taints != new.taints || old.node_class_name != new.node_class_name;
                let added = || new.requirements.iter().filter(|it| !old.requirements.contains(it));
                let is_ruled_out = |node: &Node| added().any(|it| !it.matches(&node.meta.labels));
                cluster.nodes().filter(is_of_pool).any(|node| has_new_template || is_ruled_out(node))
            }
            (Object::NodeClass(old), Some(Object::NodeClass(new))) => {
                old.kubelet != new.kubelet || old.disk != new.disk || old.is_windows != new.is_windows
            }
            _ => false,
        };
        if has_drifted {
            drifts.push(Unjudged { subject: WorkloadId::new(old.kind(), old.meta()), doubt: Doubt::Drift });
        }
    }
    drifts
}

fn hourly_cost(cluster: &Cluster) -> Price {
    cluster.nodes().map(|node| cluster.pools().price_of(node)).sum()
}

fn running_bare_pods(cluster: &Cluster) -> HashSet<WorkloadId> {
    let pods = cluster.pods().map(|(_, pod)| pod).filter(|pod| pod.workload.is_none() && pod.state.is_running());
    pods.map(|pod| WorkloadId::of_pod(&pod.pod)).collect()
}

fn singles(cluster: &mut Cluster, hooks: &[Object]) -> Vec<Finding> {
    let mut findings = stuck::of_single_objects(cluster, Moment::Applied);
    findings.extend(hooks.iter().filter_map(|hook| cluster.trial(|cluster| run_hook(hook, cluster))));
    findings
}

/// A hook runs by itself and then ends, so all it needs is a place for that while.
fn run_hook(hook: &Object, cluster: &mut Cluster) -> Option<Finding> {
    let mut job = match hook {
        Object::Workload(workload) => Workload::clone(workload),
        Object::Pod(pod) => {
            let template =
                PodTemplate { labels: pod.meta.labels.clone(), spec: pod.spec.clone(), ..Default::default() };
            Workload::new(WorkloadKind::Job, pod.meta.clone(), template)
        }
        _ => return None,
    };
    // The last run may still be in the cluster under the hook's own name.
    job.meta.name = plimsoll_model::format_str!("{}-hook", job.meta.name);
    let id = WorkloadId::of(&job);
    cluster.apply(Object::Workload(job.into()));
    cluster.settle();
    let obstacle = cluster.obstacle(cluster.find_workload(&id)?)?;
    let hindrance = match &obstacle {
        plimsoll_cluster::Obstacle::Pending(pod, failure) => Some(Hindrance::of(pod, failure, cluster).into()),
        _ => None,
    };
    let subject = WorkloadId::new(hook.kind(), hook.meta());
    Some(Finding {
        hindrance,
        ..Finding::of_one(subject, Problem::Stuck(obstacle), Severity::Blocked, Moment::Applied)
    })
}
