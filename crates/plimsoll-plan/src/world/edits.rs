//! Makes a fix's changes in the middle of a trial.

use std::sync::Arc;

use plimsoll_model::*;

use super::journal::Undo;
use super::{State, Tracked, World};
use crate::fixes::clones;
use crate::{Edit, template};

/// What a fix is for.
#[derive(Clone, Debug, Default)]
pub(crate) struct Scope {
    pub(crate) workloads: Vec<usize>,
    pub(crate) bare_pods: Vec<usize>,
}

impl World<'_> {
    /// `model` gives the nodes that may be copied, as they were before the trial.
    pub(crate) fn edit(&mut self, edit: &Edit, scope: &Scope, model: &dyn Fn(&Str) -> Option<Arc<Node>>) {
        match edit {
            Edit::AddNodes { .. } => {
                // A copy of a node that has failed with its zone has failed too.
                let nodes = clones(edit, model).filter(|(like, _)| self.scheduler.node(like).is_some());
                self.change_nodes(Vec::from_iter(nodes.map(|(_, node)| node)));
            }
            Edit::Label { nodes, .. } | Edit::Uncordon(nodes) => {
                let nodes = nodes.iter().filter_map(|name| self.scheduler.node(name));
                self.change_nodes(Vec::from_iter(nodes.map(|node| Object::Node(Arc::new(edit.change_node(node))))));
            }
            Edit::RaiseQuota(quota, limits) => {
                let mut quota = ResourceQuota::clone(quota);
                quota.hard.raise_to(limits);
                self.admission
                    .set_quota(Arc::new(quota))
                    .into_iter()
                    .for_each(|old| self.journal.push(|| Undo::Quota(old)));
            }
            Edit::AllowDisruption(key) | Edit::EvictUnhealthy(key) | Edit::DeleteBudget(key) => {
                let Some(mut budget) = self.budgets.get(key).map(|it| PodDisruptionBudget::clone(it)) else { return };
                match edit {
                    Edit::AllowDisruption(_) => budget.max_unavailable = Some(IntOrPercent::Int(1)),
                    Edit::EvictUnhealthy(_) => budget.evicts_unhealthy = true,
                    _ => budget.selector = None,
                }
                self.budgets
                    .replace(Arc::new(budget))
                    .into_iter()
                    .for_each(|old| self.journal.push(|| Undo::Budget(old)));
            }
            Edit::GiveController => {
                for &index in &scope.bare_pods {
                    let Tracked { pod, position, .. } = &self.pods[index];
                    let pod = Arc::new(template::replacement(Some(WorkloadKind::StatefulSet), pod, None));
                    self.admission.record_pod(&pod, false);
                    self.add(Tracked::new(pod, *position as usize, None, None), State::Queued);
                }
            }
            _ => scope.workloads.iter().for_each(|i| self.edit_workload(edit, *i)),
        }
    }

    fn edit_workload(&mut self, edit: &Edit, i: usize) {
        let managed = &self.workloads[i];
        match edit {
            Edit::MaxReplicas(sizes) => sizes
                .iter()
                .find(|(id, _)| *id == managed.id)
                .map(|(_, size)| *size)
                .into_iter()
                .for_each(|it| self.scale(i, it)),
            Edit::AddReplica(_) if managed.scale().is_some() => self.scale(i, managed.controller.spec().replicas + 1),
            Edit::AddReplica(_) => {}
            Edit::NoSurge => self.change_spec(i, |spec| edit.change_strategy(Arc::make_mut(&mut spec.workload))),
            Edit::MendPods => {
                let unready = Vec::from_iter(self.pods_of(i).filter(|(_, it)| !it.is_ready()).map(|(index, _)| index));
                unready.into_iter().for_each(|index| self.mark_ready(index));
            }
            Edit::ShareVolumes => self.share_volumes(i),
            _ => self.rewrite(edit, i),
        }
    }

    fn share_volumes(&mut self, i: usize) {
        let storage = self.scheduler.storage();
        let claims = self.pods_of(i).filter(|(_, it)| it.failure().is_some()).flat_map(|(_, it)| {
            it.pod.claim_names().filter_map(|name| storage.claim(&Key::new(&it.pod.meta.namespace, &name)))
        });
        for volume in
            Vec::from_iter(claims.filter_map(|claim| storage.volume(claim.spec.volume_name.as_ref()?).cloned()))
        {
            let meta = Meta { labels: Labels::default(), ..volume.meta.clone() };
            let shared = PersistentVolume { meta, node_affinity: None, ..PersistentVolume::clone(&volume) };
            self.journal.apply(&mut self.scheduler, &Object::PersistentVolume(Arc::new(shared)));
        }
    }

    /// As if the workload had been written that way: its pods stay on their nodes, unless the edit is to move them.
    fn rewrite(&mut self, edit: &Edit, i: usize) {
        let selector = self.workloads[i].selector();
        let mut last: Option<[Shared<PodSpec>; 2]> = None;
        let mut change = |spec: &mut Shared<PodSpec>, node_name: &mut Option<Str>| {
            let [_, new] = last
                .take()
                .filter(|[old, _]| old == spec)
                .unwrap_or_else(|| [spec.clone(), spec.with(|spec| edit.change_spec(spec, &selector))]);
            last = Some([std::mem::replace(spec, new.clone()), new]);
            node_name.take_if(|_| edit.unpins());
        };
        self.change_spec(i, |spec| {
            let template = &mut Arc::make_mut(&mut spec.workload).template;
            change(&mut template.spec, &mut template.node_name);
            for prototype in spec.revisions.values_mut().map(|it| Arc::make_mut(&mut it.prototype)) {
                change(&mut prototype.spec, &mut prototype.node_name);
            }
        });
        for index in Vec::from_iter(self.pods_of(i).map(|(index, _)| index)) {
            let Tracked { pod, position, replica, state, .. } = &self.pods[index];
            let mut pod = Pod::clone(pod);
            change(&mut pod.spec, &mut pod.node_name);
            let stays = matches!(state, State::Bound { .. }) && !matches!(edit, Edit::SpreadOverZones { .. });
            let state = if stays { state.clone() } else { State::Queued };
            let twin = Tracked::new(Arc::new(pod), *position as usize, Some(i), replica.clone());
            self.set_state(index, State::Gone(None));
            self.admission.record_pod(&twin.pod, false);
            self.add(twin, state);
        }
        self.review_daemon(i);
    }
}
