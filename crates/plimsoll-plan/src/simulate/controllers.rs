//! Carries out the steps of the workload controllers.

use std::sync::Arc;

use plimsoll_model::Workload;

use super::cluster::Cluster;
use crate::controller::{Controller, Replica, Slot, Spec};
use crate::template;
use crate::world::Store;

impl Cluster<'_> {
    pub(super) fn start_controller(&mut self, i: usize, spec: Spec) {
        self.groups[i].controller = Some(Controller::new(spec));
        self.review_daemon(i);
    }

    /// Returns what `change` does, or `None` if the group has no controller.
    pub(super) fn change_spec<T>(&mut self, i: usize, change: impl FnOnce(&mut Spec) -> T) -> Option<T> {
        let controller = self.groups[i].controller.as_mut()?;
        let mut spec = controller.spec().clone();
        let result = change(&mut spec);
        controller.set_spec(spec);
        self.due.insert(i);
        Some(result)
    }

    /// Gives a workload a new version, or restarts it.
    pub(super) fn revise(&mut self, i: usize, workload: Arc<Workload>, is_restart: bool) {
        self.change_spec(i, |spec| spec.apply(workload, is_restart)).flatten().inspect(|it| self.control.apply(it));
        self.review_daemon(i);
    }

    pub(super) fn review_daemon(&mut self, i: usize) {
        let Some(controller) = &mut self.groups[i].controller else { return };
        for (node, rank) in controller.changed_nodes(self.control.scheduler()) {
            controller.want(&node, rank);
            self.due.insert(i);
        }
        self.n_steps += controller.n_wanted() as u64;
    }

    /// One step. Whatever it changes makes the group due again.
    pub(super) fn reconcile(&mut self, i: usize) {
        let (now, group) = (self.now() as i64, &mut self.groups[i]);
        let Some(controller) = &mut group.controller else { return };
        let Workload { kind, rollout, .. } = *controller.spec().workload;
        let min_ready = i64::from(rollout.min_ready_seconds);
        for member in &group.members {
            let ready_since = member.seat.map(|seat| seat.ready_at).filter(|time| *time <= now);
            let is_available = ready_since.is_some_and(|time| time + min_ready <= now);
            let (id, revision, node) = (member.serial as usize, member.revision, &member.pod.node_name);
            let is_known =
                |it: &Replica| (&it.node, it.ready_since, it.is_available) == (node, ready_since, is_available);
            if !controller.replicas().get(&id).is_some_and(is_known) {
                let (slot, node) = (Slot::of(Some(kind), &member.pod), node.clone());
                controller.set(id, Some(Replica { revision, slot, node, ready_since, is_available }));
            }
        }
        let step = controller.step();
        // Nothing else happens when a pod becomes available, so that needs a timer.
        let times = group.members.iter().filter_map(|member| Some(member.seat?.ready_at + min_ready));
        self.timers.extend(times.filter(|time| *time > now).min().map(|time| (time.unsigned_abs(), i)));
        self.n_steps += (group.members.len() + controller.n_wanted()) as u64;
        let place = |id: &usize| group.members.binary_search_by_key(&(*id as u64), |member| member.serial).ok();
        let places = Vec::from_iter(step.delete.iter().filter_map(place));
        let is_created =
            |(revision, slot): &&(u32, Slot)| self.check_steps(0).is_ok() && self.create(i, *revision, slot);
        let n_refused = step.create.len() - step.create.iter().take_while(is_created).count();
        self.groups[i].n_refused = n_refused;
        self.refused.extend((n_refused > 0).then_some(i));
        self.due.extend(step.is_resized.then_some(i));
        self.delete(i, places);
    }

    fn create(&mut self, i: usize, revision: u32, slot: &Slot) -> bool {
        let Some(spec) = self.groups[i].controller.as_ref().map(Controller::spec) else { return false };
        let workload = spec.workload.clone();
        let (pod, claims) = template::pod(&workload, &spec.revisions[&revision].prototype, slot);
        if let Err(message) = claims.into_iter().try_for_each(|(meta, spec)| self.claims().ensure(meta, spec)) {
            self.remarks.refused(&self.groups[i].id, &message);
            return false;
        }
        self.submit(i, pod, revision)
    }
}
