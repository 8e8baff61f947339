//! The load that an input shows, for the plugins that place by load and for the people who read a report.
//!
//! A live cluster is sampled again and again. An input has one round of samples, and perhaps a checkpoint of what was
//! learnt before it.

mod samples;

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use plimsoll_load::{Annotator, Forecast, Model, Round};
use plimsoll_manifest::{Diagnostic, Input, newest_figure};
use plimsoll_model::{DynamicPolicy, Figures, Object, Str, some_of};
use plimsoll_scheduler::Plugin;

use crate::settings::Settings;
pub(crate) use samples::{Freshness, Samples, since_epoch};

/// Works out [`Settings::forecast`] from the input's usage, with what the user should know of it.
///
/// There is no forecast if no pod is placed by LoadAware, or if the input has no usage.
pub fn forecast(input: &Input, settings: &Settings) -> (Option<Arc<Forecast>>, Vec<Diagnostic>) {
    if profiles_in_use_with(Plugin::LoadAware, input, settings).is_empty() {
        return (None, Vec::new());
    }
    let samples = Samples::of(input);
    let Some(sampled_at) = samples.time() else {
        let note = Diagnostic::note("the input has no usage, so LoadAware leaves the scoring to requests");
        return (None, vec![note.help("a snapshot or --live has it, or add NodeMetrics and PodMetrics with -f")]);
    };
    let now = stated_time(input, settings).map_or(sampled_at, since_epoch);
    let freshness = Freshness { now, max_age: settings.profiles.max_sample_age() };

    let (forecast, mut diagnostics, unsampled) = forecast_from(&samples, input, settings, freshness);
    if unsampled.len() == samples.nodes().len() {
        diagnostics.push(nothing_is_fresh(sampled_at, freshness));
    } else if !unsampled.is_empty() {
        let nodes = some_of(unsampled, 6);
        diagnostics.push(Diagnostic::warning(format!("usage is stale or missing, so requests stand in for {nodes}")));
    }
    (Some(Arc::new(forecast)), diagnostics)
}

/// Returns the forecast, the warnings about its checkpoint, and the nodes that have no fresh sample.
pub(crate) fn forecast_from<'a>(
    samples: &Samples<'a>,
    input: &Input,
    settings: &Settings,
    freshness: Freshness,
) -> (Forecast, Vec<Diagnostic>, Vec<&'a Str>) {
    let now = freshness.now;
    let mut diagnostics = Vec::new();
    let mut model = model_from_checkpoint(input, now).unwrap_or_else(|warning| {
        diagnostics.push(*warning);
        Model::default()
    });
    let policy = crane_policy(settings);
    let mut round = Round::new(now);
    let mut unsampled = Vec::new();
    for node in samples.nodes() {
        let sample = samples.metrics_or_annotations(node, freshness, &policy);
        if sample.is_none() {
            unsampled.push(&node.meta.name);
        }
        round.add_node(&node.meta.name, sample.map(|sample| (sample.usage, sample.time)));
        for pod in samples.pods_on(node) {
            round.add_pod(pod, samples.pod_metrics(pod, freshness).map(|sample| sample.usage));
        }
    }
    model.observe(&round);
    (model.forecast(now), diagnostics, unsampled)
}

/// Returns what the input's checkpoint has learnt, or an empty model if there is no checkpoint.
fn model_from_checkpoint(input: &Input, now: Duration) -> Result<Model, Box<Diagnostic>> {
    let mut model = Model::default();
    if let Some((checkpoint, origin)) = &input.checkpoint {
        let saved = Model::from_checkpoint(checkpoint).map_err(|error| {
            let warning = Diagnostic::warning(format!("the checkpoint of load {error}"));
            warning.help("the plan goes by the samples alone").at(origin.clone())
        })?;
        model.merge(saved, now);
    }
    Ok(model)
}

fn nothing_is_fresh(sampled_at: Duration, freshness: Freshness) -> Diagnostic {
    let age = freshness.now.saturating_sub(sampled_at).as_secs();
    let max_age = freshness.max_age.as_secs();
    Diagnostic::warning("usage is stale or missing on every node, so pods are placed by requests").help(format!(
        "the samples are {age}s old, and LoadAware's maxSampleAge is {max_age}s; a node needs its NodeMetrics, \
         its pods' PodMetrics or Crane's annotations, and --now sets the time"
    ))
}

/// Works out [`Settings::figures`]: what Crane's annotator would write on the nodes from the input's metrics, and when.
///
/// Each node's one sample stands for all of Crane's windows. There are no figures if no pod is placed by Dynamic, or if
/// no node has fresh metrics.
pub fn figures(input: &Input, settings: &Settings) -> Option<(Arc<Figures>, i64)> {
    let profiles = profiles_in_use_with(Plugin::Dynamic, input, settings);
    let policy = settings.profiles.joint_policy(profiles.into_iter().map(Str::as_str))?;
    let samples = Samples::of(input);
    let stated_time = stated_time(input, settings);
    let now = stated_time.map(since_epoch).or_else(|| samples.time())?;
    let freshness = Freshness { now, max_age: settings.profiles.max_sample_age() };

    // These figures must count at the time at which the nodes' own annotations are judged.
    let judged_at = stated_time.or_else(|| newest_figure(samples.nodes().iter().copied()));
    let written_at = judged_at.map_or(now, since_epoch);
    let mut annotator = Annotator::new(policy);
    for node in samples.nodes() {
        if let Some(sample) = samples.node_metrics(node, freshness) {
            annotator.observe(node, sample.usage, written_at);
        }
    }
    let figures = annotator.figures(written_at);
    (!figures.is_empty()).then(|| (figures.clone(), written_at.as_secs() as i64))
}

/// What the nodes used when the input was sampled.
#[derive(Clone, Debug, Default)]
pub struct Measured {
    /// When the input was sampled, in seconds since the Unix epoch. It is `None` if the samples have no date.
    pub time: Option<i64>,
    /// The millicores and the bytes in use on each node whose sample was fresh then, by the node's name.
    pub nodes: HashMap<Str, [f32; 2]>,
}

/// Returns the nodes' usage for showing to people, whichever scheduler places the pods, and however old the input is.
pub fn measured(input: &Input, settings: &Settings) -> Measured {
    let samples = Samples::of(input);
    let Some(sampled_at) = samples.time() else { return Measured::default() };
    let freshness = Freshness { now: sampled_at, max_age: settings.profiles.max_sample_age() };
    let policy = crane_policy(settings);
    let mut nodes = HashMap::default();
    for node in samples.nodes() {
        if let Some(sample) = samples.metrics_or_annotations(node, freshness, &policy) {
            nodes.insert(node.meta.name.clone(), sample.usage);
        }
    }
    let time = (!sampled_at.is_zero()).then_some(sampled_at.as_secs() as i64);
    Measured { time, nodes }
}

/// Returns the time that `--now` gives, or else that of the input's snapshot, in seconds since the Unix epoch.
pub(crate) fn stated_time(input: &Input, settings: &Settings) -> Option<i64> {
    settings.now.or(input.taken_at)
}

/// Returns the policy that says when Crane's annotations expire: that of the profiles, or the one that Crane ships.
fn crane_policy(settings: &Settings) -> Arc<DynamicPolicy> {
    let of_profiles = settings.profiles.joint_policy(settings.profiles.names().map(Str::as_str));
    of_profiles.unwrap_or_else(|| DynamicPolicy::shipped().clone())
}

/// Returns the names of the profiles that enable the plugin, and that some pod is placed by.
fn profiles_in_use_with<'a>(plugin: Plugin, input: &Input, settings: &'a Settings) -> Vec<&'a Str> {
    let is_in_use = |profile: &Str| match &settings.scheduler {
        Some(forced) => forced == profile,
        None => input.objects.iter().filter_map(scheduler_name).any(|name| profile == name),
    };
    settings.profiles.names().filter(|name| settings.profiles.uses(name, plugin) && is_in_use(name)).collect()
}

fn scheduler_name(object: &Object) -> Option<&str> {
    match object {
        Object::Pod(pod) => Some(pod.spec.scheduler_name()),
        Object::Workload(workload) => Some(workload.template.spec.scheduler_name()),
        _ => None,
    }
}
