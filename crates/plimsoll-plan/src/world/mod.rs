//! A cluster in memory: the scheduler, admission and the controllers, and the loop that lets them settle.

mod budgets;
mod controllers;
mod load;
mod remarks;
mod start;
mod volumes;

use std::sync::Arc;

use foldhash::HashSet;
use plimsoll_manifest::{Admission, Diagnostic, Input};
use plimsoll_model::{Key, Object, Pod};
use plimsoll_scheduler::{Decision, Failure, NodeId, PodId, Preemption, Queue, Scheduler};

use crate::explain::Answer;
use crate::{Preempted, Progress, Refusal, Settings, WorkloadId};
use budgets::Budgets;
use controllers::Controller;
pub(crate) use load::exists;
use remarks::Remarks;
pub(crate) use start::{Family, Start};
pub(crate) use volumes::{Claims, Store, VolumeController};

pub(crate) struct World<'a> {
    input: &'a Input,
    settings: &'a Settings,
    pub(crate) scheduler: Scheduler,
    admission: Admission,
    volumes: VolumeController,
    budgets: Budgets,
    /// Tickets are a pod's position, then its index.
    queue: Queue<(u32, u32)>,
    pub(crate) pods: Vec<Tracked>,
    /// By [`PodId::index`], the index in `pods`.
    occupants: Vec<u32>,
    pub(crate) workloads: Vec<Controller>,
    /// By position, the workload that the object is, or that owns it.
    pub(crate) workload_at: Vec<Option<u32>>,
    /// The names in the input, once a controller has to avoid them.
    taken_names: Option<HashSet<Key>>,
    pub(crate) refusals: Vec<Refusal>,
    pub(crate) preempted: Vec<Preempted>,
    remarks: Remarks,
    /// The pod whose decision is to be explained as it is made.
    pub(crate) watched: Option<(usize, Option<Answer>)>,
}

pub(crate) struct Tracked {
    pub(crate) pod: Arc<Pod>,
    /// The index in the input of the pod, or of the workload that made it.
    pub(crate) position: u32,
    pub(crate) workload: Option<usize>,
    pub(crate) state: State,
    nomination: Option<PodId>,
}

pub(crate) enum State {
    /// The input shows it on a node.
    Bound(PodId),
    Queued,
    Placed(NodeId),
    Pending(Arc<Failure>),
    Gone,
}

impl World<'_> {
    /// Creates the pods that the input calls for, in its order, and schedules until nothing more can change.
    pub(crate) fn settle(&mut self, progress: Progress<'_>) -> Result<(), Box<Diagnostic>> {
        self.create_all()?;
        self.run(progress);
        Ok(())
    }

    pub(crate) fn create_all(&mut self) -> Result<(), Box<Diagnostic>> {
        self.check_size()?;
        self.pods.reserve(self.input.objects.len());
        for position in 0..self.input.objects.len() {
            self.create_at(position);
        }
        self.budgets.estimate(&self.pods, &mut self.scheduler);
        Ok(())
    }

    pub(crate) fn run(&mut self, progress: Progress<'_>) {
        let n_before = self.pods.iter().filter(|tracked| !matches!(tracked.state, State::Queued)).count();
        // A pod's failure may be out of date even where it could not have been helped, so all are tried at the end.
        let (mut n_tries, mut is_stale, mut any_pending) = (0, false, false);
        loop {
            while let Some((_, index)) = self.queue.pop() {
                let placed = self.try_pod(index as usize);
                (is_stale, any_pending) = (is_stale || (placed && any_pending), any_pending || !placed);
                n_tries += 1;
                if n_tries % 1024 == 0 {
                    progress(n_tries, (self.pods.len() - n_before).max(n_tries));
                }
            }
            if !std::mem::take(&mut is_stale) {
                return;
            }
            any_pending = false;
            self.queue.wake_all();
        }
    }

    /// Submits the object at this position, if it is an unbound pod or a workload that lacks pods.
    pub(crate) fn create_at(&mut self, position: usize) {
        let workload = self.workload_at[position].map(|i| i as usize);
        match (&self.input.objects[position], workload) {
            (Object::Pod(pod), _) if pod.node_name.is_none() && self.is_alive(position, pod) => {
                if let Err(message) = self.submit(Pod::clone(pod), position as u32, workload) {
                    self.refusals.push(Refusal {
                        subject: WorkloadId { kind: "Pod".into(), key: pod.meta.key() },
                        n_pods: 1,
                        message,
                    });
                }
            }
            (Object::Workload(_), Some(i)) if self.workloads[i].position == Some(position) => self.reconcile(i),
            _ => {}
        }
    }

    /// Takes an unbound pod through admission and into the queue.
    fn submit(&mut self, mut pod: Pod, position: u32, workload: Option<usize>) -> Result<(), Arc<str>> {
        let admitted = self.admission.mutate(&pod.meta, &pod.spec);
        pod.spec = admitted.spec;
        if !exists(&pod) {
            admitted.refusal.map_or(Ok(()), Err)?;
            self.admission.charge_pod(&pod)?;
        }
        if let Some(name) = self.settings.scheduler.as_ref().filter(|name| *name != pod.spec.scheduler_name()) {
            pod.spec = pod.spec.with(|spec| spec.scheduler_name = Some(name.clone()));
        }
        pod.status.start_time = pod.status.start_time.or(self.settings.now);
        let refusals = self.claims().create_ephemeral(&pod);
        self.refusals.extend(refusals);
        let pod = Arc::new(pod);
        let nomination = pod.status.nominated_node_name.as_ref().map(|node| self.scheduler.nominate(pod.clone(), node));
        self.queue.push((position, self.pods.len() as u32), pod.priority());
        self.pods.push(Tracked { pod, position, workload, state: State::Queued, nomination });
        Ok(())
    }

    /// Returns whether the pod was placed.
    fn try_pod(&mut self, index: usize) -> bool {
        let mut pod = self.pods[index].pod.clone();
        if self.watched.as_ref().is_some_and(|(watched, _)| *watched == index) {
            self.watched = Some((index, Some(Answer::new(&mut self.scheduler, &pod))));
        }
        let mut decision = self.scheduler.schedule(&pod);
        if let Decision::Pending(failure) = &decision
            && let Failure::Unfit { preemption: Preemption::Evict { node, victims, .. }, .. } = &**failure
        {
            let name = self.scheduler.node_name(*node).clone();
            for victim in victims {
                let victim = self.evict(*victim);
                self.preempted.push(Preempted { victim, node: name.clone(), by: pod.meta.key() });
            }
            Arc::make_mut(&mut pod).status.nominated_node_name = Some(name);
            decision = self.scheduler.schedule(&pod);
        }
        // A nomination ends either way: offline, there is nothing to wait for.
        if let Some(nomination) = self.pods[index].nomination.take() {
            self.scheduler.remove_pod(nomination);
            self.queue.wake_all();
        }
        match decision {
            Decision::Bind(node) => {
                let bindings = self.scheduler.claim_bindings(&pod, node);
                if !bindings.is_empty() {
                    let name = self.scheduler.node_name(node).clone();
                    self.claims().bind_all(bindings, &name);
                }
                self.queue.handle_placement(&pod.meta);
                let id = self.scheduler.assume(pod, node);
                self.note_occupant(id, index);
                self.pods[index].state = State::Placed(node);
                self.pods[index].workload.inspect(|i| self.handle_started(*i, index));
                true
            }
            Decision::Pending(failure) => {
                self.queue.park((self.pods[index].position, index as u32), pod.priority(), &failure);
                self.pods[index].state = State::Pending(failure);
                false
            }
        }
    }

    fn note_occupant(&mut self, id: PodId, index: usize) {
        if self.occupants.len() <= id.index() {
            self.occupants.resize(id.index() + 1, 0);
        }
        self.occupants[id.index()] = index as u32;
    }

    /// Deletes a victim of preemption, and has its controller replace it.
    fn evict(&mut self, id: PodId) -> Key {
        let index = self.occupants[id.index()] as usize;
        let pod = self.scheduler.remove_pod(id);
        self.admission.record_pod(&pod, true);
        self.budgets.charge(&pod.meta, &mut self.scheduler);
        let was = std::mem::replace(&mut self.pods[index].state, State::Gone);
        let node = if let State::Placed(node) = was {
            Some(self.scheduler.node_name(node).clone())
        } else {
            pod.node_name.clone()
        };
        if let Some((workload, node)) = self.pods[index].workload.zip(node).filter(|_| !pod.meta.terminating) {
            self.replace(workload, &pod, &node, self.pods[index].position);
        }
        self.queue.wake_all();
        pod.meta.key()
    }
}
