//! Brings one workload's running pods to their size: in place where that works, and otherwise by one eviction at a time.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_cluster::{Cluster, MoveFailure, PodIndex, ResizeFailure, WorkloadIndex};
use plimsoll_load::{Resource, per_resource};
use plimsoll_model::{EvictionHint, EvictionRequirement, Feature, OS_LABEL, PodSpec, Shared, UpdateMode, WINDOWS};

use super::limits::{Limits, Recent, Step};
use super::report::{Hold, Report};
use super::{Action, Scene, State};
use crate::bounds::Size;
use crate::recommend::Advice;
use crate::sizes::Leeway;

/// A pod must have needed an eviction for this long. Room often comes by itself, and every replica of the webhook has
/// heard of the size by then.
const EVICTION_DELAY: Duration = Duration::from_secs(60);
/// The same for a pod that is down for lack of memory.
const RESCUE_DELAY: Duration = Duration::from_secs(15);
/// A resize that the kubelet has put off for this long is not waited for. Upstream's updater waits as long.
const MAX_DEFERRED_SECONDS: i64 = 300;
/// Upstream's default for `minReplicas`.
const USUAL_MIN_REPLICAS: u32 = 2;

pub(super) struct PodReview<'a> {
    pub(super) cluster: &'a mut Cluster,
    pub(super) index: WorkloadIndex,
    pub(super) scene: &'a Scene<'a>,
    pub(super) state: &'a mut State,
    pub(super) report: &'a mut Report,
    pub(super) is_in_place: bool,
    pub(super) limits: &'a Limits,
    pub(super) in_cluster: &'a mut Recent,
}

impl PodReview<'_> {
    pub(super) fn run(mut self) {
        let is_due = |index: &PodIndex| {
            let pod = &self.cluster[*index];
            let is_right = pod.pod.status.resize.is_none() && self.state.right_spec.as_ref() == Some(&pod.pod.spec);
            !is_right && pod.state.is_running() && !pod.is_terminating()
        };
        let pods: Vec<PodIndex> = self.cluster[self.index].pods().filter(is_due).collect();
        let mut to_evict = Vec::new();
        for pod in pods {
            if let Err(hold) = self.resize(pod) {
                let mode = self.report.autoscaler.update_mode;
                let eviction_may_help = matches!(hold, Hold::NoRoom(_) | Hold::NotInPlace | Hold::Down);
                if mode.evicts() && eviction_may_help {
                    // A rollout is about to replace an old pod anyway.
                    if !self.cluster.is_outdated(pod) && self.is_worth_evicting(pod) {
                        to_evict.push(pod);
                    }
                } else if mode == UpdateMode::InPlace || !eviction_may_help {
                    self.report.hold(hold);
                }
            }
        }
        // A pod that is not serving costs nothing to evict.
        let Some(pod) = to_evict.into_iter().min_by_key(|pod| self.cluster[*pod].state.is_ready()) else {
            self.state.wants_eviction_since = None;
            return;
        };
        let since = *self.state.wants_eviction_since.get_or_insert(self.scene.now);
        let delay = if self.needs_rescue(pod) { RESCUE_DELAY } else { EVICTION_DELAY };
        if since + delay <= self.scene.now
            && let Err(hold) = self.evict(pod)
        {
            self.report.hold(hold);
        }
    }

    fn leeway(&self, index: PodIndex) -> Leeway {
        let is_measured = (self.scene.is_measured)(index, &self.cluster[index].pod);
        let lowers_memory_limit =
            !self.is_in_place || self.cluster.scheduler().release().has(Feature::MemoryLimitDecrease);
        Leeway { may_grow: [true; 2], may_shrink: [is_measured; 2], may_lower_limit: [true, lowers_memory_limit] }
    }

    fn sized(&self, index: PodIndex, leeway: Leeway) -> Shared<PodSpec> {
        self.cluster[index].pod.spec.with(|spec| self.state.sizes.give_to_running(spec, leeway))
    }

    /// Whether a container of the pod is down after an OOM kill, and is to get a higher limit.
    fn needs_rescue(&self, index: PodIndex) -> bool {
        let pod = &self.cluster[index].pod;
        pod.status.oom_kills.iter().filter(|kill| kill.is_down).any(|kill| {
            let limit_in =
                |spec: &PodSpec| Size::of(&spec.container(&kill.container)?.resources, Resource::Memory).limit;
            limit_in(&self.sized(index, self.leeway(index))) > limit_in(&pod.spec)
        })
    }

    fn resize(&mut self, index: PodIndex) -> Result<(), Hold> {
        let pod = self.cluster[index].pod.clone();
        let leeway = self.leeway(index);
        let sized = self.sized(index, leeway);
        if sized == pod.spec {
            let Some(resize) = &pod.status.resize else {
                if leeway.may_shrink == [true; 2] {
                    self.state.right_spec = Some(sized);
                }
                return Ok(());
            };
            let is_overdue = |since: i64| since + MAX_DEFERRED_SECONDS <= self.scene.now.as_secs() as i64;
            let is_stuck = resize.infeasible || resize.pending_since.is_some_and(is_overdue);
            return if is_stuck { Err(Hold::NotInPlace) } else { Ok(()) };
        }
        let node = self.cluster[index].state.node().and_then(|name| self.cluster.scheduler().node(name));
        if !self.is_in_place || node.is_some_and(|node| node.meta.labels.get(OS_LABEL).is_some_and(|os| os == WINDOWS))
        {
            return Err(Hold::NotInPlace);
        }
        // A kubelet takes such a resize, but leaves the pod's cgroup at the old limit, and the kills go on. See
        // kubernetes/kubernetes#138760.
        if self.needs_rescue(index) {
            return Err(Hold::Down);
        }
        let Err(hold) = self.try_in_place(index, sized) else { return Ok(()) };
        // What can be changed is not kept waiting for what lacks room or needs a restart, least of all memory after a kill.
        let growing = [[false, true], [true, false], [false, false]].map(|may_grow| Leeway { may_grow, ..leeway });
        let alone = [[false, true], [true, false]].map(|may_grow| Leeway {
            may_grow,
            may_shrink: per_resource(|resource| may_grow[resource] && leeway.may_shrink[resource]),
            ..leeway
        });
        for part in growing.into_iter().chain(alone) {
            let in_part = self.sized(index, part);
            if in_part != pod.spec && self.try_in_place(index, in_part).is_ok() {
                break;
            }
        }
        Err(hold)
    }

    fn try_in_place(&mut self, index: PodIndex, spec: Shared<PodSpec>) -> Result<(), Hold> {
        let pod = &self.cluster[index];
        let is_disruptive = pod.state.is_ready() && restarts_a_container(&pod.pod.spec, &spec);
        if is_disruptive {
            self.check_disruption(index)?;
            self.cluster.trial(|cluster| cluster.request_eviction(index)).map_err(|_| Hold::Budget)?;
        }
        let step = if is_disruptive { Step::Eviction } else { Step::Resize };
        self.check_limits(step)?;
        self.cluster.resize(index, spec.clone()).map_err(|failure| match failure {
            ResizeFailure::Refused(rejection) => Hold::Refused(rejection.to_string()),
            ResizeFailure::NoRoom(resource) => Hold::NoRoom(resource),
        })?;
        self.ask(step, Action::Resize(index, spec));
        Ok(())
    }

    /// Whether some request of the pod is outside its band. One that is only not the target does not merit an eviction.
    fn is_worth_evicting(&self, index: PodIndex) -> bool {
        let pod = &self.cluster[index].pod;
        if pod.status.resize.is_some() {
            return true;
        }
        let sized = self.sized(index, self.leeway(index));
        self.report.advice.containers.iter().any(|advice| {
            let Some([old, new]) =
                pod.spec.container(&advice.name).zip(sized.container(&advice.name)).map(<[_; 2]>::from)
            else {
                return false;
            };
            Resource::ALL.into_iter().any(|resource| {
                let [present, wanted] = [old, new].map(|container| Size::of(&container.resources, resource).request);
                let is_near = matches!(advice.advice[resource], Advice::Size(band) if band.contains(present));
                // A policy may demand a size that the band does not.
                let is_allowed = advice.fitted(resource, present).is_none_or(|size| size.request == present);
                present != wanted && !(is_near && is_allowed)
            })
        })
    }

    fn evict(&mut self, index: PodIndex) -> Result<(), Hold> {
        if !self.scene.has_webhook {
            return Err(Hold::NoWebhook);
        }
        let pod = self.cluster[index].pod.clone();
        if pod.meta.eviction == EvictionHint::OptedOut {
            return Err(Hold::OptedOut);
        }
        let sized = pod.spec.with(|spec| self.state.sizes.give_to_new(spec));
        let requirements = &self.report.autoscaler.eviction_requirements;
        if !requirements.iter().all(|requirement| is_met(requirement, &pod.spec, &sized)) {
            return Err(Hold::EvictionRequirements);
        }
        self.check_disruption(index)?;
        self.check_limits(Step::Eviction)?;

        let sizes =
            if self.is_in_place { self.state.sizes.for_a_start(&self.report.advice) } else { self.state.sizes.clone() };
        let sizes = Arc::new(sizes);
        let for_webhook = sizes.clone();
        let before = self.cluster.checkpoint();
        self.cluster.size_new_pods(self.index, Some(Arc::new(move |spec| for_webhook.give_to_new(spec))));
        if let Err(failure) = self.cluster.evict_and_replace(index, None) {
            self.cluster.roll_back(before);
            return Err(match failure {
                MoveFailure::Denied(_) => Hold::Budget,
                MoveFailure::Refused(rejection) => Hold::Refused(rejection.to_string()),
                MoveFailure::NoPlace => Hold::FitsNowhere,
            });
        }
        self.cluster.keep(before);
        // The replacement must get the size with which it was seen to fit.
        self.state.for_new_pods = Some(sizes);
        self.ask(Step::Eviction, Action::Evict(index, sized));
        Ok(())
    }

    /// A pod that serves is disrupted only while all others do, so never more than one at a time.
    fn check_disruption(&mut self, index: PodIndex) -> Result<(), Hold> {
        let workload = &self.cluster[self.index];
        let is_serving = |pod: &PodIndex| self.cluster[*pod].state.is_ready() && !self.cluster[*pod].is_terminating();
        let n_others = workload.pods().filter(|pod| *pod != index).filter(is_serving).count();
        let min_replicas = self.report.autoscaler.min_replicas.unwrap_or(USUAL_MIN_REPLICAS) as usize;
        let is_whole = n_others + 1 >= workload.n_wanted() || !is_serving(&index);
        // A restart or an eviction takes a moment to show in the pod's status.
        let now = self.scene.now;
        let has_rested =
            self.state.recent.of(Step::Eviction, now).back().is_none_or(|last| *last + EVICTION_DELAY <= now);
        let can_be_spared = n_others > 0 && n_others + 1 >= min_replicas && is_whole;
        // Where every pod keeps being killed, none would ever have a ready one beside it.
        let is_lost_already = !is_serving(&index) && self.needs_rescue(index);
        if (can_be_spared || is_lost_already) && has_rested { Ok(()) } else { Err(Hold::NoOtherReadyPod) }
    }

    fn check_limits(&mut self, step: Step) -> Result<(), Hold> {
        let is_allowed = self.limits.allow(step, self.in_cluster, &mut self.state.recent, self.scene.now);
        if is_allowed { Ok(()) } else { Err(Hold::RateLimit) }
    }

    fn ask(&mut self, step: Step, action: Action) {
        let now = self.scene.now;
        self.in_cluster.of(step, now).push_back(now);
        self.state.recent.of(step, now).push_back(now);
        self.report.actions.push(action);
    }
}

fn restarts_a_container(old: &PodSpec, new: &PodSpec) -> bool {
    old.all_containers().zip(new.all_containers()).any(|(old, new)| {
        let has_changed = per_resource(|it| Size::of(&old.resources, it) != Size::of(&new.resources, it));
        Resource::ALL.into_iter().any(|resource| old.restarts_on_resize[resource] && has_changed[resource])
    })
}

/// Upstream: `vertical-pod-autoscaler/pkg/updater/priority/scaling_direction_pod_eviction_admission.go`.
fn is_met(requirement: &EvictionRequirement, old: &PodSpec, new: &PodSpec) -> bool {
    old.all_containers().zip(new.all_containers()).any(|(old, new)| {
        requirement.resources.iter().any(|name| {
            let [present, wanted] = [old, new].map(|container| container.resources.requests.amount(name));
            if requirement.is_higher { wanted > present } else { wanted < present }
        })
    })
}
