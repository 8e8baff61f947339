//! Serves VerticalPodAutoscalers: it settles on each workload's sizes, and says what to do to its pods.

mod limits;
mod new_pods;
mod pods;
mod report;
mod targets;

use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use plimsoll_cluster::{Cluster, PodIndex, WorkloadId, WorkloadIndex};
use plimsoll_model::{
    Feature, Key, OWN_RECOMMENDER, Phase, Pod, PodSpec, QosClass, Shared, UpdateMode, VerticalPodAutoscaler,
};

use crate::autoscaled::{AutoscalersByTarget, Retarget, Tie};
use crate::histories::Histories;
use crate::recommend::{Horizon, Needs, USUAL_MIN_HISTORY};
use crate::sizes::Sizes;
use crate::workload::WorkloadAdvice;
pub use limits::Limits;
use limits::Recent;
use pods::PodReview;
pub use report::{Hold, Report, Unsupported};
use targets::Targets;

/// If a target is back after this long, something such as a sync from Git has undone the change. It is not fought.
const RETARGET_GAP: Duration = Duration::from_secs(6 * 3600);

/// How the sizer works.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// Whether it serves every VerticalPodAutoscaler, and not only those that name it as their recommender.
    pub serves_all: bool,
    /// For how long a container must have been sampled before it is given a size.
    pub min_history: Duration,
    /// How much it may do.
    pub limits: Limits,
}

impl Default for Settings {
    fn default() -> Self {
        Self { serves_all: false, min_history: USUAL_MIN_HISTORY, limits: Limits::default() }
    }
}

impl Settings {
    /// Whether the sizer is this autoscaler's recommender.
    pub fn serves(&self, autoscaler: &VerticalPodAutoscaler) -> bool {
        self.serves_all || autoscaler.recommender.as_deref() == Some(OWN_RECOMMENDER)
    }
}

/// All that one pass goes by, besides the cluster.
pub struct Scene<'a> {
    /// The present time.
    pub now: Duration,
    /// Every VerticalPodAutoscaler, whether it is served or not.
    pub vertical: &'a [Arc<VerticalPodAutoscaler>],
    /// The horizontal autoscalers.
    pub horizontal: &'a AutoscalersByTarget<'a>,
    /// What the containers have used.
    pub histories: &'a Histories,
    /// Says whether a pod is past its start, and has a fresh sample. No other is made smaller.
    pub is_measured: &'a dyn Fn(PodIndex, &Pod) -> bool,
    /// Whether new pods pass through the webhook.
    pub has_webhook: bool,
    /// Whether Kubernetes' own updater runs, so that nothing may be done to pods.
    pub has_stock_updater: bool,
}

/// Something for the driver to do. Each has been played on the model, after those before it.
#[derive(Clone, Debug)]
pub enum Action {
    /// Give an autoscaler these metrics.
    Retarget(Box<Retarget>),
    /// Give a running pod the requests and limits of this spec.
    Resize(PodIndex, Shared<PodSpec>),
    /// Evict a pod, whose replacement will have the requests of this spec.
    Evict(PodIndex, Shared<PodSpec>),
}

/// Whether this is a running pod of the VerticalPodAutoscaler project's updater, which is known by its image.
pub fn is_stock_updater(pod: &Pod) -> bool {
    let is_updater = |image: &str| image.rsplit('/').next().is_some_and(|name| name.starts_with("vpa-updater"));
    pod.status.phase == Some(Phase::Running) && pod.spec.containers.iter().any(|container| is_updater(&container.image))
}

/// Decides for all VerticalPodAutoscalers that it serves.
///
/// Call [`Self::pass`] about once a minute. Give new pods each report's sizes before carrying out its actions.
pub struct Sizer {
    settings: Settings,
    states: HashMap<Key, State>,
    recent: Recent,
}

/// What is remembered of one VerticalPodAutoscaler between passes.
#[derive(Default)]
struct State {
    targets: Targets,
    sizes: Sizes,
    /// A spec that is known to have those sizes, which spares a look at each replica.
    right_spec: Option<Shared<PodSpec>>,
    /// What new pods get, unless that is yet to be worked out or has been held back.
    for_new_pods: Option<Arc<Sizes>>,
    /// Since when some pod has needed an eviction.
    wants_eviction_since: Option<Duration>,
    retargeted_at: Option<Duration>,
    recent: Recent,
}

impl Sizer {
    /// A sizer that has made no pass. It takes up the targets that it finds in each status.
    pub fn new(settings: Settings) -> Self {
        Self { settings, states: HashMap::default(), recent: Recent::default() }
    }

    /// Looks at each workload that is served, and leaves the cluster as it was. That must be at rest.
    pub fn pass(&mut self, cluster: &mut Cluster, scene: &Scene<'_>) -> Vec<Report> {
        let mut oldest_first: Vec<_> = scene.vertical.iter().filter(|it| !it.meta.terminating).collect();
        oldest_first.sort_by_key(|it| (it.meta.created_at, &it.meta.namespace, &it.meta.name));
        let mut earlier = std::mem::take(&mut self.states);
        self.states.reserve(earlier.len());
        let mut taken = HashMap::<WorkloadIndex, &VerticalPodAutoscaler>::default();
        let mut reports = Vec::with_capacity(earlier.len());
        cluster.trial(|cluster| {
            for autoscaler in oldest_first {
                let target = find_target(cluster, autoscaler).and_then(|index| match taken.entry(index) {
                    // One that only recommends is in nobody's way.
                    _ if autoscaler.update_mode == UpdateMode::Off => Ok(index),
                    Entry::Occupied(older) => Err(Unsupported::Taken(older.get().meta.name.clone())),
                    Entry::Vacant(entry) => Ok(*entry.insert_entry(autoscaler).key()),
                });
                if !self.settings.serves(autoscaler) {
                    continue;
                }
                let mut report = Report::new(autoscaler.clone(), target);
                if let Ok(index) = report.workload {
                    let key = autoscaler.meta.key();
                    let new_state = || State { targets: Targets::of_status(&autoscaler.status), ..State::default() };
                    let mut state = earlier.remove(&key).unwrap_or_else(new_state);
                    self.review(cluster, index, scene, &mut state, &mut report);
                    self.states.insert(key, state);
                }
                reports.push(report);
            }
        });
        reports
    }

    fn review(
        &mut self,
        cluster: &mut Cluster,
        index: WorkloadIndex,
        scene: &Scene<'_>,
        state: &mut State,
        report: &mut Report,
    ) {
        let autoscaler = report.autoscaler.clone();
        let mode = autoscaler.update_mode;
        let is_in_place = mode.resizes() && cluster.scheduler().release().has(Feature::InPlaceResize);
        let horizon = if is_in_place && !scene.has_stock_updater { Horizon::Following } else { Horizon::Lasting };
        let needs = Needs { now: scene.now, horizon, min_history: self.settings.min_history };
        report.has_pods = cluster[index].pods().next().is_some();
        report.advice = WorkloadAdvice::of(cluster, index, Some(&autoscaler), scene.histories, needs).with_autoscalers(
            scene.horizontal.of(&cluster[index].id),
            false,
            scene.histories,
        );
        state.targets.settle(&mut report.advice, scene.histories, scene.now);
        if mode == UpdateMode::Off {
            return;
        }
        if scene.has_stock_updater {
            return report.hold(Hold::StockUpdater);
        }
        let newest = cluster[index].pods().next_back().map(|pod| &cluster[pod].pod.spec);
        if newest.is_some_and(|spec| spec.qos_class() == QosClass::BestEffort) {
            return report.hold(Hold::BestEffort);
        }
        retarget(state, report, scene.now);

        let sizes = Sizes::of(&report.advice, |container, resource| container.advice[resource].target());
        if sizes != state.sizes {
            state.sizes = sizes;
            state.right_spec = None;
            state.for_new_pods = None;
        }
        if mode != UpdateMode::Initial {
            let limits = &self.settings.limits;
            PodReview { cluster, index, scene, state, report, is_in_place, limits, in_cluster: &mut self.recent }.run();
        }
        report.for_new_pods = Some(match &state.for_new_pods {
            Some(sizes) => sizes.clone(),
            None => {
                let wanted = if is_in_place { state.sizes.for_a_start(&report.advice) } else { state.sizes.clone() };
                match new_pods::check(cluster, index, &wanted) {
                    Ok(()) => state.for_new_pods.insert(Arc::new(wanted)).clone(),
                    Err(hold) => {
                        report.hold(hold);
                        Arc::new(new_pods::reduce(cluster, index, &wanted))
                    }
                }
            }
        });
    }
}

fn retarget(state: &mut State, report: &mut Report, now: Duration) {
    let is_due = state.retargeted_at.is_none_or(|time| time + RETARGET_GAP <= now);
    if is_due && !report.advice.retargets.is_empty() {
        state.retargeted_at = Some(now);
        report.actions.extend(report.advice.retargets.iter().cloned().map(Box::new).map(Action::Retarget));
        return;
    }
    let is_sized = |it: &&crate::ContainerAdvice| it.advice.iter().any(|advice| advice.target().is_some());
    let mut ties = report.advice.containers.iter().filter(is_sized).flat_map(|container| &container.ties);
    if let Some(id) = ties.find_map(|tie| if let Some(Tie::Utilisation(id)) = tie { Some(id.clone()) } else { None }) {
        report.hold(Hold::Autoscaler(id));
    }
}

fn find_target(cluster: &Cluster, autoscaler: &VerticalPodAutoscaler) -> Result<WorkloadIndex, Unsupported> {
    let target = &autoscaler.target_ref;
    let id = WorkloadId { kind: target.kind.clone(), key: Key::new(&autoscaler.meta.namespace, &target.name) };
    let index = cluster.find_workload(&id).ok_or(Unsupported::NoTarget)?;
    let workload = &cluster[index];
    if workload.id != id {
        return Err(Unsupported::NotTopmost(workload.id.clone()));
    }
    if !workload.prototype().spec.resources.is_empty() {
        return Err(Unsupported::PodLevelResources);
    }
    Ok(index)
}
