//! Samples the cluster, has the core plan moves on a model of it, and records each as a Move.

use std::convert::Infallible;
use std::sync::Arc;

use foldhash::HashMap;
use plimsoll_autoscale::Event;
use plimsoll_client::ApiPath;
use plimsoll_cluster::{Cluster, PodIndex};
use plimsoll_load::{Amounts, Model};
use plimsoll_model::{Checkpoint, Kind, Move, MovePhase, Object, Part, Pod, RebalancePolicySpec, Str, format_str};
use plimsoll_rebalance::{Pace, Pause, Plan, PlannedMove, Rebalancer, Situation};
use serde_json::json;

use super::{Term, can_rebalance};
use crate::checkpoint::Checkpointer;
use crate::cluster_model::{pass_period, play_on_model};
use crate::task::{steady_time, unix_time};
use crate::usage::{Freshness, PODS_BETWEEN_YIELDS, Usage, gather_round, sample_nodes};

/// One pass tells of at most so many pods that stay. The next tells of more.
const MAX_HOLDS_TOLD: usize = 20;
/// Why a pod stays is said again after this long, by when its event has expired.
const TOLD_FOR_SECONDS: i64 = 3600;

#[derive(Default)]
struct Planner {
    rebalancer: Rebalancer,
    model: Model,
    freshness: Freshness,
    /// When each pod was last told something, by its UID and the gist of the message.
    told: HashMap<(Str, String), i64>,
    is_paused: bool,
}

pub(super) async fn run(term: &Term<'_>) -> Infallible {
    let mut planner = Planner::default();
    // The scheduler keeps this history, which here is only read.
    let restore = async |checkpoint: Checkpoint| {
        Model::from_checkpoint(&checkpoint).map(|saved| planner.model.merge(saved, steady_time()))
    };
    Checkpointer::of_load(term.context).read(Checkpoint::NAME, restore).await;
    loop {
        term.context.store.wait_until(can_rebalance).await;
        if let Some((plan, is_dry_run)) = planner.plan(term).await {
            planner.publish(term, plan, is_dry_run).await;
        }
        tokio::time::sleep(pass_period(term.context)).await;
    }
}

impl Planner {
    /// Learns from a round of samples, and returns each pod's by its UID.
    async fn sample(&mut self, term: &Term<'_>) -> HashMap<Str, Amounts> {
        let store = &term.context.store;
        let usage = Usage::read(term.context).await;
        let now = steady_time();
        let nodes = sample_nodes(store, &usage, &mut self.freshness, now);
        self.model.observe(&gather_round(store, &nodes, &usage, now).await);
        let mut samples = HashMap::default();
        for chunk in store.pods().chunks(PODS_BETWEEN_YIELDS) {
            samples.extend(chunk.iter().filter_map(|pod| Some((pod.meta.uid.clone(), usage.of_pod(&pod.meta.key())?))));
            tokio::task::yield_now().await;
        }
        samples
    }

    /// Returns the plan, and whether it is only to be told of.
    async fn plan(&mut self, term: &Term<'_>) -> Option<(Plan, bool)> {
        let settings = &term.context.settings;
        let samples = self.sample(term).await;
        let forecast = Arc::new(self.model.forecast(steady_time()));
        let policies = term.context.store.entries(Kind::RebalancePolicy);
        let is_dry_run =
            settings.shadow || settings.rebalance_dry_run || policies.iter().any(|entry| entry.problem.is_some());
        let load_policies = term.context.store.objects(Kind::LoadPolicy);
        let max_age = settings.scheduler.profiles.clone().with_load_policies(&load_policies).max_sample_age();
        let served = settings.scheduler.served.clone();
        let mut rebalancer = std::mem::take(&mut self.rebalancer);
        let play = move |cluster: &mut Cluster, objects: &[Object]| {
            cluster.set_forecast(forecast.clone());
            let as_move = |object: &Object| if let Object::Move(record) = object { Some(record.clone()) } else { None };
            let past: Vec<Arc<Move>> = objects.iter().filter_map(as_move).collect();
            let of_pod = |_: PodIndex, pod: &Pod| samples.get(&pod.meta.uid).copied();
            let policy = RebalancePolicySpec::among(objects);
            let situation = Situation {
                policy: &policy,
                now: unix_time().as_secs() as i64,
                usage: Some(&plimsoll_rebalance::Usage { forecast: &forecast, of_pod: &of_pod, max_age }),
                past: &past,
                is_ours: &|scheduler| served.iter().any(|name| name == scheduler),
                pace: Pace::Now,
            };
            (rebalancer.pass(cluster, &situation), is_dry_run || policy.dry_run, rebalancer)
        };
        let (plan, is_dry_run, rebalancer) = play_on_model(term.context, Part::Rebalancer, play).await?;
        self.rebalancer = rebalancer;
        Some((plan, is_dry_run))
    }

    async fn publish(&mut self, term: &Term<'_>, plan: Plan, is_dry_run: bool) {
        self.note_pause(plan.pause);
        term.metrics.paused.set(self.is_paused.into());
        term.metrics.held.set(plan.held.len() as i64);
        let now = unix_time().as_secs() as i64;
        self.told.retain(|_, time| *time + TOLD_FOR_SECONDS > now);
        let mut is_news = |pod: &Pod, gist: String| {
            let key = (pod.meta.uid.clone(), gist);
            !self.told.contains_key(&key) && self.told.insert(key, now).is_none()
        };
        for planned in &plan.moves {
            let PlannedMove { pod, from, to, goal, .. } = planned;
            if !is_dry_run {
                create(term, &planned.record(now)).await;
            } else if is_news(pod, to.to_string()) {
                let message = format_str!("Would move it from {from} to {to}, as {goal}");
                term.tell(&pod.meta, Event { is_warning: false, reason: "DryRun", message }).await;
            }
        }
        let staying = plan.held.iter().filter(|held| !held.hold.is_brief());
        for held in staying.filter(|held| is_news(&held.pod, held.hold.to_string())).take(MAX_HOLDS_TOLD) {
            term.tell(
                &held.pod.meta,
                Event { is_warning: false, reason: "NotMoved", message: format_str!("It stays: {held}") },
            )
            .await;
        }
    }

    fn note_pause(&mut self, pause: Option<Pause>) {
        match (std::mem::replace(&mut self.is_paused, pause.is_some()), pause) {
            (false, Some(pause)) => tracing::warn!("the rebalancer moves nothing: {pause}"),
            (true, None) => tracing::info!("the rebalancer goes on"),
            _ => {}
        }
    }
}

async fn create(term: &Term<'_>, record: &Move) {
    let Ok(client) = term.client.permit().await else { return };
    let object = json!({"apiVersion": Kind::Move.api_version(), "kind": Kind::Move.name(), "metadata": {"name": record.meta.name}, "spec": record.spec});
    match client.post(&ApiPath::collection(Kind::Move, &record.meta.namespace), &object).await {
        Ok(_) => term.metrics.count(MovePhase::Planned),
        Err(error) => tracing::warn!("cannot create the Move {}: {error}", record.meta.key()),
    }
}
