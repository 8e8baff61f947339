//! Runs the workload controllers' steps, and keeps each workload's revisions.

use plimsoll_model::{Pod, Str, Workload, WorkloadKind};

use super::cluster::Cluster;
use super::group::{Revision, Spec};
use crate::rollout::{self, Replica, Slot};
use crate::template;
use crate::world::Store;

impl Cluster<'_> {
    /// The pods that the group has count as made from this template.
    pub(super) fn start_controller(&mut self, i: usize, workload: Workload, prototype: Option<Pod>) {
        let prototype = prototype.unwrap_or_else(|| self.prototype(&workload, 0));
        let latest = Revision { number: 0, template: workload.template.clone(), prototype };
        let nodes = self.daemon_nodes(&workload, &latest.prototype);
        self.groups[i].spec = Some(Spec { workload, stable: latest.clone(), latest, nodes });
    }

    /// Starts a rollout if the template has changed, or if this is a restart. Returns whether it did.
    pub(super) fn revise(&mut self, i: usize, is_restart: bool) -> bool {
        let Some(mut spec) = self.groups[i].spec.take() else { return false };
        let (workload, latest) = (&spec.workload, &spec.latest);
        let is_new = !workload.rollout.paused && (is_restart || workload.template != latest.template);
        if is_new {
            let number = latest.number + 1;
            let prototype = self.prototype(workload, number);
            spec.nodes = self.daemon_nodes(workload, &prototype);
            spec.latest = Revision { number, template: workload.template.clone(), prototype };
        }
        self.groups[i].spec = Some(spec);
        self.due.insert(i);
        is_new
    }

    fn prototype(&mut self, workload: &Workload, number: u32) -> Pod {
        let revision = template::revision_of(&workload.template, &number.to_string());
        let (prototype, replica_set) = template::prototype(workload, revision);
        replica_set.inspect(|it| self.control.apply(it));
        prototype
    }

    fn daemon_nodes(&self, workload: &Workload, prototype: &Pod) -> Vec<Str> {
        let is_daemon = workload.kind == WorkloadKind::DaemonSet && !workload.meta.terminating;
        if is_daemon { template::daemon_nodes(prototype, self.control.scheduler()) } else { Vec::new() }
    }

    /// One pass. Whatever it changes makes the group due again.
    pub(super) fn reconcile(&mut self, i: usize) {
        let (now, group) = (self.now() as i64, &mut self.groups[i]);
        let Some(mut spec) = group.spec.take() else { return };
        let min_ready = i64::from(spec.workload.rollout.min_ready_seconds);
        let replicas = Vec::from_iter(group.members.iter().map(|member| Replica {
            pod: &member.pod,
            is_updated: member.revision == spec.latest.number,
            is_available: member.seat.is_some_and(|seat| seat.ready_at + min_ready <= now),
        }));
        let step = rollout::step(&spec.workload, &replicas, &spec.nodes);
        let is_rolled_out = step.create.is_empty() && replicas.iter().all(|it| it.is_updated);
        if is_rolled_out && spec.stable.number != spec.latest.number {
            spec.stable = spec.latest.clone();
        }
        // Nothing else happens when a pod becomes available, so that needs a timer.
        let times = group.members.iter().filter_map(|member| Some(member.seat?.ready_at + min_ready));
        self.timers.extend(times.filter(|time| *time > now).min().map(|time| (time.unsigned_abs(), i)));
        self.n_steps += (replicas.len() + spec.nodes.len()) as u64 + u64::from(spec.workload.replicas);
        let n_created =
            step.create.iter().take_while(|slot| self.check_steps(0).is_ok() && self.create(i, &spec, slot)).count();
        self.groups[i].spec = Some(spec);
        self.groups[i].n_refused = step.create.len() - n_created;
        if n_created < step.create.len() {
            self.refused.insert(i);
        }
        self.delete(i, step.delete);
    }

    fn create(&mut self, i: usize, spec: &Spec, slot: &Slot) -> bool {
        let revision =
            if matches!(slot, Slot::Ordinal { is_updated: false, .. }) { &spec.stable } else { &spec.latest };
        let pod = match slot {
            Slot::Any => revision.prototype.clone(),
            Slot::Node(node) => template::daemon(&revision.prototype, node),
            Slot::Ordinal { ordinal, .. } => {
                let (pod, claims) = template::stateful(&spec.workload, &revision.prototype, *ordinal);
                if let Err(message) = claims.into_iter().try_for_each(|(meta, spec)| self.claims().ensure(meta, spec)) {
                    self.remarks.refused(&self.groups[i].id, &message);
                    return false;
                }
                pod
            }
        };
        self.submit(i, pod, revision.number)
    }
}
