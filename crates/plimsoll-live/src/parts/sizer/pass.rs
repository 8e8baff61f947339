//! One pass of the core on a model of the cluster, with its answer in terms that outlast that model.

use std::sync::Arc;

use foldhash::HashSet;
use plimsoll_cluster::{Cluster, PodIndex};
use plimsoll_load::WorkloadId;
use plimsoll_model::installed::SIZER_WEBHOOK;
use plimsoll_model::{Kind, Object, Part, Pod, PodSpec, Shared, Str, Time, VerticalPodAutoscaler, VerticalStatus};
use plimsoll_serve::Caller;
use plimsoll_sizing::{Action, Report, Retarget, Scene, Sizer, Sizes, history_id, is_stock_updater};
use serde_json::Value;

use super::history::History;
use crate::cluster_model::play_on_model;
use crate::context::Context;
use crate::task::{steady_time, unix_time};

/// What a pass has made of one VerticalPodAutoscaler.
pub(super) struct Outcome {
    pub(super) autoscaler: Arc<VerticalPodAutoscaler>,
    pub(super) status: VerticalStatus,
    /// The workload by which the webhook knows a new pod, and what it gives that.
    pub(super) for_new_pods: Option<(WorkloadId, Arc<Sizes>)>,
    pub(super) steps: Vec<Step>,
    /// Why some pods do not have their size.
    pub(super) holds: Vec<String>,
}

pub(super) enum Step {
    Retarget(Box<Retarget>),
    Resize(Arc<Pod>, Shared<PodSpec>),
    Evict(Arc<Pod>, Shared<PodSpec>),
}

/// Returns the outcomes, and hands the sizer back unless there was nothing to play on.
pub(super) async fn make(
    context: &Context,
    history: &History,
    mut sizer: Sizer,
    measured: HashSet<Str>,
) -> (Option<Sizer>, Vec<Outcome>) {
    let rules = context.settings.sizer.rules;
    let is_served = |object: &Object| matches!(object, Object::VerticalPodAutoscaler(it) if rules.serves(it));
    if !context.store.objects(Kind::VerticalPodAutoscaler).iter().any(is_served) {
        return (Some(sizer), Vec::new());
    }
    let webhook = Caller::Webhook(SIZER_WEBHOOK);
    let registration = context.client.read::<Value>(&webhook.path()).await;
    let is_registered = registration.is_ok_and(|object| webhook.client_config(&object)["caBundle"].is_string());
    let has_webhook = is_registered && context.settings.server.is_some();
    let histories = history.lock().await;
    let play = move |cluster: &mut Cluster, objects: &[Object]| {
        let mut vertical = Vec::new();
        let mut horizontal = Vec::new();
        let mut has_stock_updater = false;
        for object in objects {
            match object {
                Object::VerticalPodAutoscaler(autoscaler) => vertical.push(autoscaler.clone()),
                Object::Autoscaler(autoscaler) => horizontal.push(&**autoscaler),
                Object::Pod(pod) => has_stock_updater |= is_stock_updater(pod),
                _ => {}
            }
        }
        let scene = Scene {
            now: steady_time(),
            vertical: &vertical,
            horizontal: &horizontal.into_iter().collect(),
            histories: &histories,
            is_measured: &|_: PodIndex, pod: &Pod| measured.contains(&pod.meta.uid),
            has_webhook,
            has_stock_updater,
        };
        let outcomes = sizer.pass(cluster, &scene).into_iter().map(|report| outcome(report, cluster)).collect();
        (Some(sizer), outcomes)
    };
    play_on_model(context, Part::Sizer, play).await.unwrap_or_default()
}

fn outcome(report: Report, cluster: &Cluster) -> Outcome {
    let step = |action: Action| match action {
        Action::Retarget(change) => Step::Retarget(change),
        Action::Resize(pod, spec) => Step::Resize(cluster[pod].pod.clone(), spec),
        Action::Evict(pod, spec) => Step::Evict(cluster[pod].pod.clone(), spec),
    };
    Outcome {
        status: report.status(Time(unix_time().as_secs() as i64)),
        for_new_pods: report.workload.ok().map(|index| history_id(cluster, index)).zip(report.for_new_pods),
        steps: report.actions.into_iter().map(step).collect(),
        holds: report.holds.iter().map(ToString::to_string).collect(),
        autoscaler: report.autoscaler,
    }
}
