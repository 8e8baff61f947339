//! The advice for each container of one workload, within what its autoscalers and its policies allow.

use plimsoll_cluster::{Cluster, WorkloadIndex};
use plimsoll_load::{Resource, WorkloadId, per_resource};
use plimsoll_model::{Autoscaler, Container, PodSpec, QosClass, Str, VerticalPodAutoscaler};

use crate::autoscaled::{self, Retarget, Tie};
use crate::bounds::{Bounds, Size};
use crate::histories::Histories;
use crate::history::ContainerHistory;
use crate::recommend::{Advice, Band, Basis, Horizon, LASTING_RATIOS, Lack, Needs, recommend, rounded_up};

/// The share of an autoscaler's headroom that a pod keeps whose CPU follows its use. It can do with less than all,
/// since it grows in place before a new pod would be ready.
const HEADROOM_KEPT: f32 = 0.85;
/// Beside an autoscaler, CPU is this multiple of a usage that it must cover.
const AUTOSCALED_MARGIN: f32 = 1.1;
/// A request is raised to its autoscaled target at once, and lowered once that is this share of it.
const AUTOSCALED_RATIOS: [f32; 2] = [1.0, 0.98];

/// A container that uses this share of its CPU limit is throttled, and shows nothing of what it wants. Its request is
/// then multiplied by the second figure.
const THROTTLED_SHARE: f32 = 0.95;
const THROTTLED_GROWTH: f32 = 1.5;
/// A limit stays this multiple of an autoscaler's target, which could otherwise never be passed.
const LIMIT_OVER_TARGET: f32 = 1.2;
/// A CPU limit that is to last stays this multiple of the peak.
const LIMIT_OVER_PEAK: f32 = 1.15;
/// A limit that is within this ratio of either is left as it is.
const LIMIT_SLACK: f32 = 1.03;
/// A kill may be the node's, far below the limit. So it raises a request to at most this multiple of the known usage.
const KILL_OVER_PEAK: f32 = 4.0;

/// The kind and the name under which the samples of a workload's pods are filed.
pub fn history_name(cluster: &Cluster, index: WorkloadIndex) -> (&str, &str) {
    let workload = &cluster[index];
    let newest = workload.pods().next_back().map(|pod| &cluster[pod].pod.meta);
    newest.map_or((&workload.id.kind, &workload.id.key.name), WorkloadId::kind_and_name)
}

/// The id under which a workload's containers have their [histories](WorkloadId::with_container).
pub fn history_id(cluster: &Cluster, index: WorkloadIndex) -> WorkloadId {
    let (kind, name) = history_name(cluster, index);
    WorkloadId::new(&cluster[index].id.key.namespace, kind, name)
}

/// What one container should request. Each array has CPU and then memory.
#[derive(Clone, Debug, PartialEq)]
pub struct ContainerAdvice {
    /// The container's name.
    pub name: Str,
    /// The id of its history.
    pub id: WorkloadId,
    /// Whether a webhook adds it to the pods, so that the template lacks it.
    pub is_injected: bool,
    /// The size that its template gives it. Where that is silent, it is the size of the newest pod.
    pub written: [Size; 2],
    /// What its history and its autoscalers call for.
    pub advice: [Advice; 2],
    /// How an autoscaler bears on it.
    pub ties: [Option<Tie>; 2],
    /// For how long each size is to hold.
    horizons: [Horizon; 2],
    /// The millicores that it has needed to start.
    pub(crate) at_start: f32,
    /// It is `None` for a resource that is to be left alone.
    pub(crate) bounds: [Option<Bounds>; 2],
}

/// What the containers of one workload should request.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WorkloadAdvice {
    /// The app containers, and then the sidecars.
    pub containers: Vec<ContainerAdvice>,
    /// The changes to autoscalers without which some requests must stay as they are.
    pub retargets: Vec<Retarget>,
    /// Whether the pods' limits must equal their requests.
    is_guaranteed: bool,
}

impl WorkloadAdvice {
    /// Works the advice out, before the workload's autoscalers are taken into account.
    pub fn of(
        cluster: &Cluster,
        index: WorkloadIndex,
        policies: Option<&VerticalPodAutoscaler>,
        histories: &Histories,
        needs: Needs,
    ) -> Self {
        let workload = &cluster[index];
        let template = &workload.prototype().spec;
        let newest = workload.pods().next_back().map_or(template, |pod| &cluster[pod].pod.spec);
        let ranges = cluster.admission().limit_ranges(&workload.id.key.namespace);
        let workload_id = history_id(cluster, index);
        let is_running = workload.pods().any(|pod| cluster[pod].state.is_running());
        let advise = |container: &Container, is_injected: bool| {
            let id = workload_id.with_container(&container.name);
            let history = histories.get(id);
            let policy = policies.and_then(|policies| policies.policy_for(&container.name));
            let running = newest.container(&container.name).unwrap_or(container);
            let written = per_resource(|resource| match Size::of(&container.resources, resource) {
                Size { request: 0, .. } => Size::of(&running.resources, resource),
                // A LimitRange may have added a limit.
                stated @ Size { limit: None, .. } => Size { limit: default_limit(ranges, resource), ..stated },
                stated => stated,
            });
            // A size that costs a restart to change cannot follow the day.
            let horizons =
                container.restarts_on_resize.map(|restarts| if restarts { Horizon::Lasting } else { needs.horizon });
            let mut advice = per_resource(|resource| {
                let advice = recommend(history, resource, Needs { horizon: horizons[resource], ..needs });
                let is_outdated = is_running && history.is_some_and(|it| it.is_outdated(resource, needs.now));
                if is_outdated && !advice.is_after_kill() { Advice::Unknown(Lack::RecentSamples) } else { advice }
            });
            if let (Advice::Size(band), Some(history), Horizon::Following) =
                (&mut advice[Resource::Cpu], history, horizons[Resource::Cpu])
            {
                let size = Size::of(&running.resources, Resource::Cpu);
                let is_throttled = size.limit.is_some_and(|limit| history.cpu.latest >= THROTTLED_SHARE * limit as f32);
                if is_throttled
                    && policy.is_none_or(|policy| !policy.is_requests_only)
                    && history.is_fresh(Resource::Cpu, needs.now)
                {
                    *band = band.at_least(Resource::Cpu, size.request as f32 * THROTTLED_GROWTH, band.basis);
                }
            }
            let share_of_pod = |resource: Resource| {
                let request = |container: &Container| Size::of(&container.resources, resource).request as f64;
                request(running) / newest.running_containers().map(request).sum::<f64>().max(1.0)
            };
            // The CPU of a start is taken back afterwards, which is not worth a restart.
            let at_start =
                history.filter(|_| horizons[Resource::Cpu] == Horizon::Following).map(|it| it.start.at(needs.now));
            ContainerAdvice {
                name: container.name.clone(),
                id,
                is_injected,
                written,
                advice,
                ties: [None, None],
                horizons,
                at_start: at_start.unwrap_or(0.0),
                bounds: per_resource(|resource| Bounds::of(resource, policy, ranges, share_of_pod(resource))),
            }
        };
        let mut containers: Vec<_> = template.running_containers().map(|container| advise(container, false)).collect();
        // The pods of an earlier template may have containers that the new one has dropped.
        if workload.n_old() == 0 {
            let injected =
                newest.running_containers().filter(|container| template.container(&container.name).is_none());
            containers.extend(injected.map(|container| advise(container, true)));
        }
        Self { containers, retargets: Vec::new(), is_guaranteed: newest.qos_class() == QosClass::Guaranteed }
    }

    /// Takes the workload's autoscalers into account. With `is_retargeted`, it is as if [`Self::retargets`] were made.
    pub fn with_autoscalers(mut self, autoscalers: &[&Autoscaler], is_retargeted: bool, histories: &Histories) -> Self {
        for autoscaler in autoscalers {
            self.retargets.extend(autoscaled::tie(autoscaler, &mut self.containers, is_retargeted));
        }
        for container in &mut self.containers {
            let Some(history) = histories.get(container.id) else { continue };
            container.temper_kill(history);
            for resource in Resource::ALL {
                container.follow_tie(resource, history);
                container.guard_limit(resource, history, self.is_guaranteed);
            }
        }
        self
    }

    /// Gives the containers of a pod the sizes that their template has.
    pub fn give_written_sizes(&self, spec: &mut PodSpec) {
        for container in spec.all_containers_mut() {
            let Some(advice) = self.containers.iter().find(|advice| advice.name == container.name) else { continue };
            for resource in Resource::ALL.into_iter().filter(|resource| advice.written[*resource].request > 0) {
                advice.written[resource].write_to(&mut container.resources, resource);
            }
        }
    }
}

/// The CPU for a pod that an autoscaler keeps near `usage`, which was this `utilisation` of its written request.
fn autoscaled_cpu(history: &ContainerHistory, usage: f32, utilisation: f32, horizon: Horizon) -> f32 {
    let peaks = &history.tracks[Resource::Cpu].peaks;
    let (peak, kept) = match horizon {
        Horizon::Following => (peaks.likely_now(), HEADROOM_KEPT),
        Horizon::Lasting => (peaks.highest(), 1.0),
    };
    // The headroom serves a rise until new pods are ready. A pod that is never as busy as the target, because the
    // workload stays at its minimum, needs that headroom only over its own peak.
    let with_headroom = usage.min(peak) * (1.0 + kept * (1.0 / utilisation - 1.0));
    with_headroom.max(peak * AUTOSCALED_MARGIN)
}

fn default_limit(ranges: &[plimsoll_model::LimitRange], resource: Resource) -> Option<i64> {
    let mut defaults = ranges.iter().flat_map(|range| &range.limits).map(|item| item.default.amount(resource.name()));
    defaults.find(|limit| *limit > 0)
}

impl ContainerAdvice {
    /// After an OOM kill the limit rises by the kill's margin. Neither it nor the request is multiplied by their ratio.
    fn temper_kill(&mut self, history: &ContainerHistory) {
        let Size { request, limit } = self.written[Resource::Memory];
        let advice = &mut self.advice[Resource::Memory];
        let needed = advice.target().filter(|_| advice.is_after_kill());
        let (Some(needed), Some(limit), Some(bounds)) = (needed, limit, &mut self.bounds[Resource::Memory]) else {
            return;
        };
        bounds.limit_after_kill = Some(needed.max(limit));
        if let Advice::Size(band) = advice {
            let for_the_limit = needed as f32 * request as f32 / limit as f32;
            let most = (KILL_OVER_PEAK * history.peak(Resource::Memory).max(request as f32)).max(for_the_limit);
            *band = band.moved_to(Resource::Memory, most.min(needed as f32), band.basis);
        }
    }

    /// Keeps a limit that falls with its request above what the container must be able to use.
    fn guard_limit(&mut self, resource: Resource, history: &ContainerHistory, is_guaranteed: bool) {
        let peak = history.peak(resource);
        let (least, basis) = match (&self.ties[resource], resource, self.horizons[resource]) {
            (Some(Tie::Amount { usage, .. }), ..) => (LIMIT_OVER_TARGET * usage, Basis::Autoscaler),
            (None, Resource::Cpu, Horizon::Lasting) => (LIMIT_OVER_PEAK * peak, Basis::Usage(peak)),
            _ => return,
        };
        let (Advice::Size(band), Some(bounds), Some(limit)) =
            (&mut self.advice[resource], &mut self.bounds[resource], self.written[resource].limit)
        else {
            return;
        };
        bounds.least_limit = rounded_up(resource, least).min(limit);
        if is_guaranteed && bounds.scales_limit {
            let least = std::mem::take(&mut bounds.least_limit);
            *band = band.at_least(resource, least as f32, basis);
            band.lower = band.lower.max((least as f32 / LIMIT_SLACK) as i64);
        }
    }

    fn follow_tie(&mut self, resource: Resource, history: &ContainerHistory) {
        let Advice::Size(band) = &mut self.advice[resource] else { return };
        let horizon = self.horizons[resource];
        let written = self.written[resource].request;
        match self.ties[resource] {
            Some(Tie::Utilisation(_)) => {
                let is_rescue = matches!(band.basis, Basis::Kill(_)) && band.target > written;
                if !is_rescue {
                    *band = Band { lower: written, target: written, upper: written, basis: Basis::Autoscaler };
                }
            }
            Some(Tie::Amount { usage, utilisation }) if resource == Resource::Cpu => {
                let mut wanted = autoscaled_cpu(history, usage, utilisation, horizon);
                if let Basis::Start(_) = band.basis {
                    wanted = wanted.max(band.target as f32);
                }
                // Bursts are for the autoscaler to answer. Only lasting usage, as at its maximum, makes a pod larger.
                let most = (written as f32).max(history.lasting_cpu(horizon) * AUTOSCALED_MARGIN);
                let ratios = if horizon == Horizon::Following { AUTOSCALED_RATIOS } else { LASTING_RATIOS };
                *band = Band::around(resource, wanted.min(most), ratios, Basis::Autoscaler);
            }
            Some(Tie::Amount { .. }) | None => {}
        }
    }

    /// The size that a request comes to within the policy and the LimitRanges. It is `None` if the policy says to leave
    /// the resource alone.
    pub fn fitted(&self, resource: Resource, request: i64) -> Option<Size> {
        Some(self.bounds[resource]?.fit(resource, request, self.written[resource]))
    }
}
