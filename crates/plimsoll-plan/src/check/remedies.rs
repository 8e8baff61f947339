//! A finding's fixes. Cases share a finding only while one fix is seen to cure them all.

use std::collections::BTreeMap;

use plimsoll_model::{CPU, PODS, Quantity, ResourceList, Str, WorkloadKind, ZONE_LABEL, quantity_of};

use super::cases::Case;
use super::symptoms::{Cause, Symptom, in_one_zone};
use super::{Checker, Entry, Problem};
use crate::fixes::candidates::{self, MOST_NEW_NODES};
use crate::fixes::{self, Limits};
use crate::world::{Scope, World};
use crate::{Denial, Edit, Fix, Obstacle};

const LIMITS: Limits = Limits { n_trials: 16, n_fixes: 3 };
/// A look at every node is slow beside a trial, so only so many findings get the fixes that come from one.
const MOST_EXPLAINED: usize = 100;
/// After so many cases of a finding, its fixes are tried only on one that asks for more than any before.
const MOST_CONFIRMED: usize = 4;
/// No nodes are added for maxima that ask for more pods than Kubernetes supports.
const MOST_NEW_PODS: usize = 150_000;
/// Findings with the same apparent cause that a new case is tried against.
const MOST_ALIKE: usize = 3;

fn scope_of(group: &[Symptom]) -> Scope {
    let mut workloads = Vec::from_iter(group.iter().filter_map(|it| it.workload));
    workloads.sort_unstable();
    workloads.dedup();
    Scope { workloads, bare_pods: group.iter().filter(|it| it.workload.is_none()).filter_map(|it| it.pod).collect() }
}

/// What the pods that do not run would request.
fn demand_of(world: &World<'_>, group: &[Symptom]) -> ResourceList {
    let mut total = ResourceList::default();
    for symptom in group.iter().filter(|it| matches!(it.problem, Problem::Stuck(_))) {
        let Some(i) = symptom.workload else { continue };
        let mut each = world.workloads[i].controller.spec().prototype().spec.requests();
        each.set(PODS, Quantity::from_units(1));
        let times = |name: &Str| quantity_of(name, each.amount(name).saturating_mul(symptom.n_pods as i64));
        total.add(&each.iter().map(|(name, _)| (name.clone(), times(name))).collect());
    }
    total
}

impl Checker {
    /// Adds symptoms with one cause to the finding that has it, or starts one. `guesses` are made here if not given.
    pub(super) fn file(
        &mut self,
        world: &mut World<'_>,
        case: &Case,
        group: Vec<Symptom>,
        mut guesses: Option<Vec<Edit>>,
    ) {
        let (key, scope) = ((case.check(), group[0].cause.clone()), scope_of(&group));
        self.reported.extend(scope.workloads.iter().map(|i| (case.check(), *i)));
        self.reported_pods.extend(&scope.bare_pods);
        let demand = demand_of(world, &group);
        let alike = self.by_cause.get(&key).into_iter().flatten().rev().take(MOST_ALIKE).copied();
        let shared = Vec::from_iter(alike).into_iter().find(|id| {
            let entry = &self.entries[*id];
            if entry.n_cases >= MOST_CONFIRMED && demand.iter().all(|(name, it)| entry.demand.get(name) >= Some(it)) {
                return true;
            }
            let (mut fixes, had_any) = (entry.fixes.clone(), !entry.fixes.is_empty());
            fixes.retain_mut(|fix| {
                self.attempt(world, case, &scope, &fix.edits, false).is_ok() || {
                    let guesses = guesses.get_or_insert_with(|| self.guesses(world, case, &group));
                    fix.enlarge(guesses, &mut |edits, _| self.attempt(world, case, &scope, edits, false))
                }
            });
            let is_shared = !fixes.is_empty() || !had_any;
            is_shared.then(|| self.entries[*id].fixes = fixes).is_some()
        });
        let id = shared.unwrap_or_else(|| {
            let first = guesses.unwrap_or_else(|| self.guesses(world, case, &group));
            let mut attempt = |edits: &[Edit], wants_more| self.attempt(world, case, &scope, edits, wants_more);
            let fixes = fixes::search(first, LIMITS, &mut attempt, &mut |_, _| {});
            self.by_cause.entry(key).or_default().push(self.entries.len());
            self.entries.push(Entry {
                check: case.check(),
                symptoms: Vec::new(),
                n_cases: 0,
                demand: ResourceList::default(),
                fixes,
            });
            self.entries.len() - 1
        });
        self.entries[id].n_cases += 1;
        self.entries[id].demand.raise_to(&demand);
        self.entries[id].symptoms.extend(group.into_iter().map(|it| (it.zone.clone().or(case.place()), it)));
    }

    /// A fix works if the case then ends well for the scope, and costs no other workload a pod.
    fn attempt(
        &mut self,
        world: &mut World<'_>,
        case: &Case,
        scope: &Scope,
        edits: &[Edit],
        wants_more: bool,
    ) -> Result<(), Vec<Edit>> {
        world.trial(|world| {
            let n_pods = world.pods.len();
            edits.iter().for_each(|edit| world.edit(edit, scope, &|name| self.nodes.get(name).cloned()));
            let evacuation = case.resume(world, scope, edits);
            let others = world.worsened().filter(|i| scope.workloads.binary_search(i).is_err());
            let all = scope.workloads.iter().copied().chain(others.filter(|_| !matches!(case, Case::Rollout(_))));
            let mut left = Vec::from_iter(all.filter_map(|i| self.stuck(world, case, i)));
            left.extend(if let Case::Replicas(i) = case { in_one_zone(world, *i) } else { None });
            let is_bare_pending = world.pods[n_pods..].iter().any(|it| it.workload.is_none() && it.failure().is_some());
            if left.is_empty() && evacuation.denied.is_empty() && !is_bare_pending && !world.has_preempted_bare_pod() {
                return Ok(());
            }
            Err(if wants_more && !left.is_empty() { self.guesses(world, case, &left) } else { Vec::new() })
        })
    }

    /// What might help, likeliest first. The world must be as the case left it.
    pub(super) fn guesses(&mut self, world: &mut World<'_>, case: &Case, group: &[Symptom]) -> Vec<Edit> {
        let (first, is_rollout) = (&group[0], matches!(case, Case::Rollout(_)));
        // A rollout needs room for one pod more.
        let n_more = |it: &Symptom| if is_rollout { 1 } else { it.n_pods };
        let mut edits = Vec::from_iter(is_rollout.then_some(Edit::NoSurge));
        match &first.problem {
            Problem::Stuck(Obstacle::Pending(pod, _)) => {
                let is_daemon =
                    first.workload.is_some_and(|i| world.workloads[i].kind() == Some(WorkloadKind::DaemonSet));
                let n_pods = group
                    .iter()
                    .map(n_more)
                    .sum::<usize>()
                    .max(world.workloads[first.workload.unwrap_or(0)].shortfall());
                edits.extend(if is_daemon { Some(Edit::RaisePriority) } else { self.more_nodes(world, group, n_pods) });
                edits.extend((!pod.spec.volumes.is_empty()).then_some(Edit::ShareVolumes));
                let is_own = matches!(first.cause, Cause::Workload(_));
                self.n_explained += 1;
                let answer = (self.n_explained <= MOST_EXPLAINED).then(|| world.explain(pod));
                let mut more = answer.map(|it| candidates::of(&it, n_pods, world.input)).unwrap_or_default();
                // To change a template takes a rollout, which is what sticks.
                let may_rewrite = is_own && (!is_rollout || world.workloads[first.workload.unwrap_or(0)].n_bound == 0);
                more.retain(|edit| match edit {
                    Edit::AddNodes { .. } => !is_daemon,
                    Edit::Uncordon(nodes) => nodes.iter().all(|name| self.nodes[name].unschedulable),
                    // The pods of a shared cause have no one template.
                    _ => !edit.changes_template() || may_rewrite,
                });
                edits.extend(more);
            }
            Problem::Stuck(Obstacle::Refused(_)) => {
                let pods = group.iter().filter_map(|it| {
                    let prototype = world.workloads[it.workload?].controller.spec().prototype();
                    Some((world.admission.mutate(&prototype.meta, &prototype.spec).spec, n_more(it)))
                });
                let pods = Vec::from_iter(pods);
                let quotas = world.admission.quotas_for(&first.affected(world).key.namespace, &pods);
                edits.extend(quotas.into_iter().map(|(quota, limits)| Edit::RaiseQuota(quota, limits)));
            }
            Problem::Stuck(Obstacle::Unready(_)) => edits.push(Edit::MendPods),
            Problem::Denied(Denial::Budget { budget, .. }) => {
                let workloads = scope_of(group).workloads;
                let n_lacking: usize = workloads.iter().map(|i| world.workloads[*i].shortfall()).sum();
                edits.extend(self.more_nodes(world, group, n_lacking + group.len()).filter(|_| n_lacking > 0));
                if workloads.iter().any(|i| world.pods_of(*i).any(|(_, it)| it.node().is_some() && !it.is_ready())) {
                    edits.extend([Edit::MendPods, Edit::EvictUnhealthy(budget.clone())]);
                }
                let autoscaled = workloads.iter().find(|i| world.autoscalers.contains_key(i));
                let least = autoscaled.map(|i| world.workloads[*i].controller.spec().replicas + 1);
                edits.extend((n_lacking == 0).then_some(Edit::AddReplica(least)));
                edits.extend([Edit::AllowDisruption(budget.clone()), Edit::DeleteBudget(budget.clone())]);
            }
            Problem::Denied(Denial::Budgets(all)) => edits.extend(all.iter().cloned().map(Edit::DeleteBudget)),
            Problem::Denied(Denial::Bare | Denial::EmptyDir) => edits.push(Edit::GiveController),
            Problem::OneZone => edits.extend([false, true].map(|hard| Edit::SpreadOverZones { hard })),
        }
        if let Case::Maxima(maxima) = case {
            let is_vast = group.iter().map(|it| it.n_pods).sum::<usize>() > MOST_NEW_PODS;
            edits.retain(|edit| !(is_vast && matches!(edit, Edit::AddNodes { .. })));
            let scaled = group.iter().filter_map(|it| it.workload).filter(|i| maxima.contains_key(i));
            let sizes = scaled
                .map(|i| (world.workloads[i].id.clone(), world.workloads[i].n_bound as u32, &world.autoscalers[&i]));
            let sizes = Vec::from_iter(sizes.map(|(id, size, it)| (id, size.max(it.spec.min_replicas))));
            edits.extend((!sizes.is_empty()).then_some(Edit::MaxReplicas(sizes)));
        }
        edits
    }

    /// Copies of nodes that have held the workloads' pods, and so suit them: the largest of each zone.
    fn more_nodes(&self, world: &World<'_>, group: &[Symptom], n_pods: usize) -> Option<Edit> {
        let pods = group.iter().filter_map(|it| it.workload).flat_map(|i| world.pods_of(i));
        let homes = pods.filter_map(|(_, it)| it.node().or_else(|| world.pods[it.replaces?].last_node()));
        let mut models = BTreeMap::<Option<&Str>, _>::new();
        for node in homes.filter_map(|name| self.nodes.get(name)) {
            let model = (node.allocatable.amount(CPU), std::cmp::Reverse(&node.meta.name));
            let best = models.entry(node.meta.labels.get(ZONE_LABEL)).or_insert(model);
            *best = model.max(*best);
        }
        let like = Vec::from_iter(models.into_values().map(|(_, name)| name.0.clone()));
        let (count, labels, at_least) =
            (n_pods.saturating_mul(like.len()).min(MOST_NEW_NODES), Default::default(), Default::default());
        (count > 0).then_some(Edit::AddNodes { count, like, labels, at_least })
    }
}

impl Fix {
    /// Grows it until it works, by what has been guessed for another case. Returns whether it does.
    fn enlarge(&mut self, guesses: &[Edit], attempt: fixes::Try<'_>) -> bool {
        let mut larger = self.clone();
        for (edit, guess) in larger.edits.iter_mut().flat_map(|edit| {
            let guess = guesses.iter().find(|guess| edit.is_variant_of(guess))?;
            Some((edit, guess))
        }) {
            match (edit, guess) {
                (Edit::AddNodes { count, like, .. }, Edit::AddNodes { count: more, .. }) => {
                    *count = (*count + more * like.len()).min(MOST_NEW_NODES);
                }
                (Edit::RaiseQuota(_, limits), Edit::RaiseQuota(_, more)) => limits.raise_to(more),
                _ => {}
            }
        }
        let works = larger.edits != self.edits && attempt(&larger.edits, false).is_ok();
        if works {
            *self = fixes::shrink(larger, Some(self), attempt);
        }
        works
    }
}
