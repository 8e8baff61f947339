//! What is wrong once a case has been played, and which of it has one cause.

use std::collections::BTreeSet;

use foldhash::HashMap;
use plimsoll_model::{Key, Labels, NodeSelectorTerm, Pod, Str, WorkloadKind, ZONE_LABEL};
use plimsoll_scheduler::{Failure, Reason};

use super::cases::Case;
use super::{Checker, Problem, Severity};
use crate::world::{Evacuation, World};
use crate::{Denial, Obstacle, WorkloadId};

#[derive(Clone)]
pub(super) struct Symptom {
    pub(super) cause: Cause,
    pub(super) workload: Option<usize>,
    /// One that was there before the trial. A symptom has this or a workload.
    pub(super) pod: Option<usize>,
    pub(super) problem: Problem,
    pub(super) severity: Severity,
    /// How many pods it is about, of how many that the workload wants.
    pub(super) n_pods: usize,
    pub(super) n_wanted: usize,
    /// For [`Problem::OneZone`].
    pub(super) zone: Option<Str>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Cause {
    /// On the nodes that this selector and affinity admit.
    Room(Labels, Option<Vec<NodeSelectorTerm>>),
    /// Of this namespace.
    Quota(Str),
    BarePods(Str),
    Budget(Key),
    /// Something of the workload's own.
    Workload(usize),
}

impl Symptom {
    pub(super) fn affected(&self, world: &World<'_>) -> WorkloadId {
        match self.workload {
            Some(i) => world.workloads[i].id.clone(),
            None => WorkloadId::of_pod(&world.pods[self.pod.unwrap_or_default()].pod),
        }
    }

    pub(super) fn budgets(&self) -> &[Key] {
        match &self.problem {
            Problem::Denied(Denial::Budget { budget, .. }) => std::slice::from_ref(budget),
            Problem::Denied(Denial::Budgets(all)) => all,
            _ => &[],
        }
    }

    /// False where a cluster may well run the pod, with objects or a scheduler that the input does not show.
    pub(super) fn is_certain(&self) -> bool {
        match &self.problem {
            Problem::Stuck(Obstacle::Pending(_, failure)) => {
                matches!(**failure, Failure::Unfit { .. } | Failure::NoNodes)
            }
            Problem::Stuck(Obstacle::Refused(message)) => {
                !(message.contains("RuntimeClass") && message.ends_with("not found"))
            }
            _ => true,
        }
    }
}

/// In the order of their first symptoms.
pub(super) fn by_cause(symptoms: Vec<Symptom>) -> Vec<Vec<Symptom>> {
    let (mut places, mut groups) = (HashMap::default(), Vec::<Vec<Symptom>>::new());
    for symptom in symptoms {
        let place = *places.entry(symptom.cause.clone()).or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(symptom);
    }
    groups
}

/// Whether more nodes are full than object to the pod for a reason of its own.
fn lacks_room(pod: &Pod, failure: &Failure) -> bool {
    let Failure::Unfit { rejections, .. } = failure else { return true };
    let (mut n_full, mut n_other) = (0, 0);
    for (reason, count) in &rejections.counts {
        match reason {
            Reason::Insufficient(_) | Reason::TooManyPods => n_full = n_full.max(*count),
            Reason::Unschedulable | Reason::Taint | Reason::NodeAffinity | Reason::NodeOs | Reason::WindowsBuild => {}
            _ => n_other += count,
        }
    }
    // With neither, no node of its kind is left.
    n_full >= n_other && pod.node_name.is_none()
}

impl Checker {
    pub(super) fn symptoms(&self, world: &World<'_>, case: &Case, evacuation: &Evacuation) -> Vec<Symptom> {
        let mut all = Vec::from_iter(match *case {
            Case::DaemonSet(i) | Case::Rollout(i) => self.stuck(world, case, i).into_iter().collect(),
            Case::Replicas(i) => in_one_zone(world, i).into_iter().collect(),
            Case::Maxima(ref maxima) => {
                let all = BTreeSet::from_iter(maxima.keys().copied().chain(world.worsened()));
                all.into_iter().filter_map(|i| self.stuck(world, case, i)).collect()
            }
            Case::Drain(_) | Case::Zone(..) => {
                Vec::from_iter(world.worsened().filter_map(|i| self.stuck(world, case, i)))
            }
        });
        let bare = evacuation.gone.iter().filter(|index| world.pods[**index].pod.meta.controller.is_none());
        let bare = bare.filter(|index| !self.reported_pods.contains(*index));
        for (index, denial) in evacuation.denied.iter().cloned().chain(bare.map(|index| (*index, Denial::Bare))) {
            let (workload, namespace) = (world.pods[index].workload, &world.pods[index].pod.meta.namespace);
            let cause = match &denial {
                Denial::Budget { budget, .. } => Cause::Budget(budget.clone()),
                Denial::Budgets(all) => Cause::Budget(all[0].clone()),
                Denial::Bare | Denial::EmptyDir => Cause::BarePods(namespace.clone()),
            };
            // A budget that waits for a pod which has nowhere to go is not at fault.
            if let Some(root) = all.iter_mut().find(|it| it.pod.is_none() && it.workload == workload) {
                root.severity = root.severity.max(Severity::Blocked);
                continue;
            }
            let (pod, problem, severity) = (Some(index), Problem::Denied(denial), Severity::Blocked);
            all.push(Symptom { cause, workload, pod, problem, severity, n_pods: 1, n_wanted: 1, zone: None });
        }
        all
    }

    /// If the workload lacks more pods than it did, or cannot finish what the case has it do.
    pub(super) fn stuck(&self, world: &World<'_>, case: &Case, i: usize) -> Option<Symptom> {
        let managed = &world.workloads[i];
        let is_worse = managed.shortfall() > self.shortfalls[i];
        let (mut n_wanted, n_old) = (managed.controller.n_wanted(), managed.controller.n_to_replace());
        let (n_pods, severity) = match case {
            Case::Rollout(own) if *own == i && (n_old > 0 || is_worse) => (n_old, Severity::Blocked),
            Case::DaemonSet(own) if *own == i => (managed.shortfall(), Severity::Degraded),
            Case::Maxima(maxima)
                if maxima.get(&i).is_some_and(|most| is_worse || *most as usize > n_wanted)
                    && managed.shortfall() > 0 =>
            {
                n_wanted = maxima[&i] as usize;
                (n_wanted.saturating_sub(managed.n_bound), Severity::Degraded)
            }
            // Pods of negative priority hold spare room, and are there to be displaced.
            _ if is_worse && world.pods_of(i).next().is_none_or(|(_, it)| it.pod.priority() >= 0) => {
                (managed.shortfall(), Severity::Degraded)
            }
            _ => return None,
        };
        let obstacle = world.obstacle(i).filter(|_| n_pods > 0 || is_worse)?;
        let cause = match &obstacle {
            Obstacle::Pending(pod, failure)
                if managed.kind() != Some(WorkloadKind::DaemonSet) && lacks_room(pod, failure) =>
            {
                Cause::Room(pod.spec.node_selector.clone(), pod.spec.node_affinity.required.clone())
            }
            Obstacle::Refused(message) if message.starts_with("exceeded quota") => {
                Cause::Quota(managed.id.key.namespace.clone())
            }
            _ => Cause::Workload(i),
        };
        let severity = if managed.n_bound == 0 && is_worse { Severity::Outage } else { severity };
        let problem = Problem::Stuck(obstacle);
        Some(Symptom { cause, workload: Some(i), pod: None, problem, severity, n_pods, n_wanted, zone: None })
    }
}

/// A lone replica is no finding: nobody expects it to outlast its zone.
pub(super) fn in_one_zone(world: &World<'_>, i: usize) -> Option<Symptom> {
    let nodes = world.pods_of(i).filter_map(|(_, it)| it.node());
    let mut zones = nodes.map(|node| world.scheduler.node(node)?.meta.labels.get(ZONE_LABEL));
    let (zone, managed) = (zones.next()??, &world.workloads[i]);
    (managed.n_bound > 1 && zones.all(|other| other == Some(zone))).then(|| Symptom {
        cause: Cause::Workload(i),
        workload: Some(i),
        pod: None,
        problem: Problem::OneZone,
        severity: Severity::Outage,
        n_pods: managed.n_bound,
        n_wanted: managed.controller.n_wanted(),
        zone: Some(zone.clone()),
    })
}
