//! `rebalance`: the moves that the rebalancer would make within an hour, if the load stayed as the input shows it.

use std::sync::Arc;

use plimsoll_cluster::{Cluster, PodIndex, Staging, Unjudged};
use plimsoll_manifest::{Diagnostic, Input};
use plimsoll_model::{Move, Object, Pod, RebalancePolicySpec};
use plimsoll_rebalance::{Pace, Plan, Rebalancer, Situation, Usage, is_plimsolls};

use crate::forecast::{Freshness, Samples, forecast_from, since_epoch, stated_time};
use crate::settings::{Settings, unjudged};

/// The answer of `rebalance`.
pub struct Rebalancing {
    /// The moves, and the pods that stay.
    pub plan: Plan,
    /// Whether the input has any usage. Without it, no node is found hot.
    pub has_usage: bool,
    /// What the answer could not cover.
    pub unjudged: Vec<Unjudged>,
    /// Warnings about the input.
    pub diagnostics: Vec<Diagnostic>,
}

/// Plans the moves. The settings need no forecast, as this makes its own.
pub fn rebalance(input: &Input, settings: &Settings) -> Result<Rebalancing, Box<Diagnostic>> {
    let samples = Samples::of(input);
    let now = stated_time(input, settings).map(since_epoch).or(samples.time()).unwrap_or_default();
    let freshness = Freshness { now, max_age: settings.profiles.max_sample_age() };
    let (mut cluster, mut diagnostics) = settings.set_up(input, Staging::All)?;
    let forecast = samples.time().map(|_| {
        let (forecast, warnings, _) = forecast_from(&samples, input, settings, freshness);
        diagnostics.extend(warnings);
        Arc::new(forecast)
    });
    if let Some(forecast) = &forecast {
        cluster.set_forecast(forecast.clone());
    }
    // A dump is taken as it stands. To let it settle would hide the workloads that are rolling or scaling.
    while has_manifests_to_apply(input, &cluster) && cluster.begin_next_stage() {
        cluster.settle();
    }
    let of_pod = |_: PodIndex, pod: &Pod| samples.pod_metrics(pod, freshness).map(|sample| sample.usage);
    let usage = forecast.as_deref().map(|forecast| Usage { forecast, of_pod: &of_pod, max_age: freshness.max_age });
    let as_move = |object: &Object| if let Object::Move(record) = object { Some(record.clone()) } else { None };
    let past: Vec<Arc<Move>> = input.objects.iter().filter_map(as_move).collect();
    let situation = Situation {
        policy: &RebalancePolicySpec::among(&input.objects),
        now: now.as_secs() as i64,
        usage: usage.as_ref(),
        past: &past,
        is_ours: &|scheduler| is_plimsolls(scheduler, &settings.profiles),
        pace: Pace::Hour,
    };
    let plan = Rebalancer::default().pass(&mut cluster, &situation);
    let answer = Rebalancing { plan, has_usage: usage.is_some(), unjudged: unjudged(input, &cluster), diagnostics };
    // Freeing a large cluster takes a tenth of the run, and its memory is not needed again.
    std::mem::forget(cluster);
    Ok(answer)
}

fn has_manifests_to_apply(input: &Input, cluster: &Cluster) -> bool {
    let mut workloads = cluster.workloads().map(|(_, workload)| workload);
    !input.updates.is_empty() || workloads.any(|it| !it.object().meta.stored && it.pods().next().is_none())
}
