//! The updates in the input: what is held back while the rest settles, and what applying it does.

use std::sync::Arc;

use foldhash::HashMap;
use plimsoll_manifest::Input;
use plimsoll_model::{LimitRange, Object, ResourceQuota, Workload};

use super::World;
use crate::Refusal;

/// What stands for an object before the update that brings it, if it makes a difference to have it there sooner.
fn before(new: &Object, old: Option<&Object>) -> Option<Option<Object>> {
    Some(match (new, old) {
        (Object::Workload(_) | Object::Node(_) | Object::ResourceQuota(_) | Object::LimitRange(_), Some(old)) => {
            Some(old.clone())
        }
        _ if new.meta().stored => return None,
        (Object::Workload(_), None) => None,
        (Object::Pod(pod), None) if pod.node_name.is_none() && !super::exists(pod) => None,
        (Object::ResourceQuota(it), None) => {
            Some(Object::ResourceQuota(Arc::new(ResourceQuota { hard: Default::default(), ..(**it).clone() })))
        }
        (Object::LimitRange(it), None) => {
            Some(Object::LimitRange(Arc::new(LimitRange { meta: it.meta.clone(), limits: Vec::new() })))
        }
        _ => return None,
    })
}

/// By position, the objects as they are before any update; and for each update, the objects that it applies.
type Staged = (HashMap<usize, Option<Object>>, Vec<Vec<(usize, Object)>>);

pub(super) fn stage(input: &Input, is_staged: impl Fn(&Object) -> bool) -> Staged {
    let (mut earlier, mut updates) = (HashMap::<usize, Option<Object>>::default(), Vec::new());
    for update in input.updates.iter().rev() {
        let added = update.added.clone().filter(|position| !update.replaced.contains_key(position));
        let all =
            update.replaced.iter().map(|(position, old)| (*position, Some(old))).chain(added.map(|it| (it, None)));
        let mut applied = Vec::new();
        for (position, old) in all {
            let new = earlier.get(&position).cloned().flatten().unwrap_or_else(|| input.objects[position].clone());
            if let Some(old) = before(&new, old).filter(|_| is_staged(&new)) {
                earlier.insert(position, old);
                applied.push((position, new));
            }
        }
        // What rules pods comes before what makes them.
        applied.sort_by_key(|(position, it)| (matches!(it, Object::Pod(_) | Object::Workload(_)), *position));
        updates.insert(0, applied);
    }
    (earlier, updates)
}

impl World<'_> {
    /// False until the update that adds it.
    pub(super) fn is_there(&self, position: usize) -> bool {
        self.earlier.get(&position).is_none_or(Option::is_some)
    }

    pub(super) fn apply(&mut self, position: usize, object: Object) {
        self.earlier.remove(&position);
        self.agenda.has_room = true;
        match object {
            Object::Workload(workload) => self.apply_workload(position, workload),
            Object::Pod(_) => self.create_at(position),
            Object::Node(_) => self.change_nodes([object]),
            Object::ResourceQuota(quota) => _ = self.admission.set_quota(quota),
            Object::LimitRange(range) => self.admission.set_limit_range(&range),
            _ => {}
        }
    }

    fn apply_workload(&mut self, position: usize, workload: Arc<Workload>) {
        let Some(i) = self.workload_at[position].map(|i| i as usize) else { return };
        let managed = &self.workloads[i];
        if managed.position != Some(position) {
            return;
        } else if let Some(message) = workload.conflict_with(managed.workload()).map(Arc::from) {
            return self.refusals.push(Refusal { subject: managed.id.clone(), n_pods: 0, message });
        }
        let replicas = self.size_of(i, &workload);
        self.scale(i, replicas);
        self.revise(i, workload, false);
        self.reconcile(i);
    }

    /// Adds or replaces nodes.
    pub(super) fn change_nodes(&mut self, nodes: impl IntoIterator<Item = Object>) {
        nodes.into_iter().for_each(|node| self.journal.apply(&mut self.scheduler, &node));
        self.review_daemons();
        self.agenda.has_room = true;
    }

    pub(super) fn review_daemons(&mut self) {
        (0..self.workloads.len()).for_each(|i| self.review_daemon(i));
    }
}
