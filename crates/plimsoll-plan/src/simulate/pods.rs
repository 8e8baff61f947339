//! A pod's life: admitted, bound, ready, deleted.

use std::sync::Arc;

use plimsoll_model::{Key, Object, Phase, Pod, Readiness, Str, WorkloadKind, format_str};

use super::cluster::Cluster;
use super::group::{Group, Member, Seat};
use super::{STEPS_PER_POD, Stay};
use crate::template;
use crate::world::{Store, exists};

/// The input's pods have been ready for longer than any rule looks back.
const LONG_AGO: i64 = -86_400;

impl Cluster<'_> {
    /// A pod's group, and its place there.
    pub(super) fn find(&self, key: &Key) -> Option<(usize, usize)> {
        let (group, serial) = *self.pods.get(key)?;
        Some((group, self.groups[group].members.binary_search_by_key(&serial, |member| member.serial).ok()?))
    }

    /// Names a pod if it has no name, and takes it through admission. Returns whether it was created.
    pub(super) fn submit(&mut self, i: usize, mut pod: Pod, revision: u32) -> bool {
        let group = &mut self.groups[i];
        while pod.meta.name.is_empty() {
            group.n_named += 1;
            let name = template::nth_name(&pod.meta, &group.id.kind, group.n_named);
            if !self.pods.contains_key(&Key::new(&pod.meta.namespace, &name)) {
                pod.meta.name = name;
            }
        }
        let admitted = self.admission.mutate(&pod.meta, &pod.spec);
        pod.spec = admitted.spec;
        let refusal = match admitted.refusal {
            _ if self.pods.contains_key(&pod.meta.key()) => Some(format!("pods \"{}\" already exists", pod.meta.name)),
            _ if exists(&pod) => None,
            Some(message) => Some(message.to_string()),
            None => self.admission.charge_pod(&pod).err(),
        };
        if let Some(message) = refusal {
            self.remarks.refused(&group.id, &message);
            group.n_refused += 1;
            return false;
        }
        if let Some(name) = self.scheduler.as_ref().filter(|name| *name != pod.spec.scheduler_name()) {
            pod.spec = pod.spec.with(|spec| spec.scheduler_name = Some(name.clone()));
        }
        for refusal in self.claims().create_ephemeral(&pod) {
            self.remarks.refused(&refusal.subject, &refusal.message);
        }
        self.add(i, pod, revision, false);
        true
    }

    pub(super) fn add(&mut self, group: usize, mut pod: Pod, revision: u32, is_ready: bool) {
        (self.n_made, self.n_unbound, self.n_steps) =
            (self.n_made + 1, self.n_unbound + 1, self.n_steps + STEPS_PER_POD);
        (pod.meta.uid, pod.status.phase, pod.status.readiness) =
            (format_str!("{}", self.n_made), Some(Phase::Pending), None);
        self.pods.insert(pod.meta.key(), (group, self.n_made));
        let pod = Arc::new(pod);
        let member = Member::new(self.n_made, pod.clone(), revision, self.budgets.selecting(&pod.meta));
        member.count(group, &mut self.budgets, 1);
        self.groups[group].members.push(member);
        self.due.insert(group);
        match pod.node_name.clone() {
            Some(node) => self.seat(group, self.groups[group].members.len() - 1, node, is_ready),
            None => self.control.apply(&Object::Pod(pod)),
        }
    }

    /// Binds a pod, and has its kubelet start it.
    pub(super) fn seat(&mut self, i: usize, place: usize, node: Str, is_ready: bool) {
        let (now, group) = (self.now(), &mut self.groups[i]);
        let ready_at = now + self.script.scenario.startup_delay;
        self.timers.extend((ready_at > now).then_some((ready_at, i)));
        let (started, ready_at) = if is_ready { (LONG_AGO, LONG_AGO) } else { (now as i64, ready_at as i64) };
        let member = &mut group.members[place];
        member.seat = Some(Seat { node: self.node_places.get(&node).copied(), stay: self.stays.len(), ready_at });
        member.count(i, &mut self.budgets, -1);
        let Pod { meta, node_name, status, .. } = Arc::make_mut(&mut member.pod);
        (*node_name, status.phase, status.nominated_node_name) = (Some(node.clone()), Some(Phase::Running), None);
        status.start_time = status.start_time.or(Some(self.epoch + started));
        status.readiness = Some(Readiness { status: Some(is_ready), since: self.epoch + started });
        self.stays.push(Stay { workload: group.series.clone(), pod: meta.name.clone(), node, bound: now, ended: None });
        member.count(i, &mut self.budgets, 1);
        self.control.apply(&Object::Pod(member.pod.clone()));
        self.n_unbound -= 1;
        self.due.insert(i);
    }

    /// The scheduler is not told: nothing that it decides depends on it.
    pub(super) fn mark_ready(&mut self, group: usize) {
        let now = self.now() as i64;
        for member in self.groups[group].members.iter_mut().filter(|member| !member.is_ready()) {
            if let Some(seat) = member.seat.filter(|seat| seat.ready_at <= now) {
                let readiness = Readiness { status: Some(true), since: self.epoch + seat.ready_at };
                member.count(group, &mut self.budgets, -1);
                Arc::make_mut(&mut member.pod).status.readiness = Some(readiness);
                member.count(group, &mut self.budgets, 1);
            }
        }
    }

    /// Deletes the pods at these places in a group.
    pub(super) fn delete(&mut self, group: usize, mut places: Vec<usize>) {
        if places.is_empty() {
            return;
        }
        places.sort_unstable();
        let (now, mut all) = (self.now(), 0..);
        let is_chosen = |_: &mut Member| all.next().is_some_and(|place| places.binary_search(&place).is_ok());
        let Group { members, controller, .. } = &mut self.groups[group];
        for member in members.extract_if(.., is_chosen) {
            member.count(group, &mut self.budgets, -1);
            let Member { serial, pod, seat, .. } = member;
            controller.iter_mut().for_each(|it| it.set(serial as usize, None));
            match seat {
                Some(seat) => self.stays[seat.stay].ended = Some(now),
                None => self.n_unbound -= 1,
            }
            self.pods.remove(&pod.meta.key());
            self.admission.record_pod(&pod, true);
            self.control.dispatcher.handle_deleted(&Object::Pod(pod), self.control.now);
        }
        self.due.insert(group);
        self.due.append(&mut self.refused);
    }

    /// Deletes a pod that its controller wants. Returns whether there was one.
    pub(super) fn evict(&mut self, key: &Key) -> bool {
        let Some((i, place)) = self.find(key) else { return false };
        let pod = self.groups[i].members[place].pod.clone();
        self.delete(i, vec![place]);
        // Where the input lacks the owner, the pod itself shows what the next is like.
        let (kind, node) = (WorkloadKind::from_name(&self.groups[i].id.kind), template::target_of(&pod));
        let is_homeless =
            kind == Some(WorkloadKind::DaemonSet) && node.is_none_or(|it| self.control.scheduler().node(it).is_none());
        if self.groups[i].controller.is_none() && self.groups[i].id.kind != "Pod" && !is_homeless {
            self.submit(i, template::replacement(kind, &pod, node), 0);
        }
        true
    }
}
