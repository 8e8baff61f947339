//! The load that an input shows: one round of its samples, on top of its checkpoint.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use plimsoll_load::{Amounts, Forecast, Model, Round, amounts_of};
use plimsoll_manifest::{Diagnostic, Input, some_of};
use plimsoll_model::{Key, Node, Object, Pod, PodSpec, Str};
use plimsoll_scheduler::Plugin;

use crate::Settings;

/// With when it was measured.
type Sample = (Amounts, Duration);

/// For [`Settings::forecast`], with what the user should know of it. Nothing, if no pod is placed by load.
pub fn forecast(input: &Input, settings: &Settings) -> (Option<Arc<Forecast>>, Vec<Diagnostic>) {
    if !is_wanted(input, settings) {
        return (None, Vec::new());
    }
    let samples = Samples::of(input);
    let Some(newest) = samples.newest() else {
        let note = Diagnostic::note("the input has no usage, so LoadAware leaves the scoring to requests");
        return (None, vec![note.help("a snapshot or --live has it, or add NodeMetrics and PodMetrics with -f")]);
    };
    let now = settings.now.or(input.taken_at).map_or(newest, seconds);
    let (mut model, mut diagnostics) = (Model::default(), Vec::new());
    if let Some((checkpoint, origin)) = &input.checkpoint {
        match Model::from_checkpoint(checkpoint) {
            Ok(saved) => model.merge(saved, now),
            Err(error) => {
                let warning = Diagnostic::warning(format!("the checkpoint of load {error}"));
                diagnostics.push(warning.help("the plan goes by the samples alone").at(origin.clone()));
            }
        }
    }
    let max_age = settings.profiles.max_sample_age();
    let (round, lacking) = samples.round(now, now.saturating_sub(max_age));
    model.observe(&round);
    if lacking.len() == samples.nodes.len() {
        let help = format!(
            "the newest sample is {}s old, and LoadAware's maxSampleAge is {}s; a node needs its NodeMetrics, its pods' \
             PodMetrics or Crane's annotations, and --now sets the time",
            now.saturating_sub(newest).as_secs(),
            max_age.as_secs()
        );
        let message = "usage is stale or missing on every node, so pods are placed by requests";
        diagnostics.push(Diagnostic::warning(message).help(help));
    } else if !lacking.is_empty() {
        let message = format!("usage is stale or missing, so requests stand in for {}", some_of(lacking, 6));
        diagnostics.push(Diagnostic::warning(message));
    }
    (Some(Arc::new(model.forecast(now))), diagnostics)
}

fn seconds(time: i64) -> Duration {
    Duration::from_secs(time.max(0).unsigned_abs())
}

fn is_wanted(input: &Input, settings: &Settings) -> bool {
    let profiles = &settings.profiles;
    let users = Vec::from_iter(profiles.names().filter(|name| profiles.uses(name, Plugin::LoadAware)));
    let names_one = |spec: &PodSpec| users.iter().any(|name| *name == spec.scheduler_name());
    match &settings.scheduler {
        Some(name) => users.contains(&name),
        None => input.objects.iter().any(|object| match object {
            Object::Pod(pod) => names_one(&pod.spec),
            Object::Workload(workload) => names_one(&workload.template.spec),
            _ => false,
        }),
    }
}

#[derive(Default)]
struct Samples<'a> {
    nodes: Vec<&'a Node>,
    residents: HashMap<&'a Str, Vec<&'a Pod>>,
    of_nodes: HashMap<&'a Str, Sample>,
    of_pods: HashMap<Key, Sample>,
}

impl<'a> Samples<'a> {
    fn of(input: &'a Input) -> Self {
        let mut all = Self::default();
        for object in &input.objects {
            match object {
                Object::Node(node) => all.nodes.push(node),
                // A manifest that names its node is not in the node's usage yet.
                Object::Pod(pod) if crate::world::exists(pod) && !pod.is_finished() => {
                    pod.node_name.iter().for_each(|node| all.residents.entry(node).or_default().push(pod));
                }
                Object::NodeMetrics(it) => {
                    all.of_nodes.extend(amounts_of([&it.usage]).map(|usage| (&it.meta.name, (usage, it.timestamp))));
                }
                Object::PodMetrics(it) => {
                    let usage = amounts_of(it.usage.lists());
                    all.of_pods.extend(usage.map(|usage| (it.meta.key(), (usage, it.usage.timestamp))));
                }
                _ => {}
            }
        }
        all
    }

    fn newest(&self) -> Option<Duration> {
        let listed = self.of_nodes.values().chain(self.of_pods.values()).map(|(_, time)| *time).max();
        // Annotations come last, as they may have been read in the wrong time zone.
        listed.or_else(|| self.nodes.iter().filter_map(|node| Some(annotated(node)?.1)).max())
    }

    /// With the nodes that have no sample from `oldest` on.
    fn round(&self, now: Duration, oldest: Duration) -> (Round, Vec<&'a Str>) {
        let fresh = |sample: Option<Sample>| sample.filter(|(_, time)| *time >= oldest);
        let (mut round, mut lacking) = (Round::new(now), Vec::new());
        for node in &self.nodes {
            let name = &node.meta.name;
            let pods = self.residents.get(name).into_iter().flatten();
            let pods = Vec::from_iter(pods.map(|pod| (*pod, fresh(self.of_pods.get(&pod.meta.key()).copied()))));
            let sample =
                fresh(self.of_nodes.get(name).copied()).or_else(|| sum(&pods)).or_else(|| fresh(annotated(node)));
            lacking.extend(sample.is_none().then_some(name));
            round.add_node(name, sample);
            pods.into_iter().for_each(|(pod, sample)| round.add_pod(pod, sample.map(|(usage, _)| usage)));
        }
        (round, lacking)
    }
}

/// `None` unless some pod has a sample. The others count by their requests.
fn sum(pods: &[(&Pod, Option<Sample>)]) -> Option<Sample> {
    let time = pods.iter().filter_map(|(_, sample)| Some(sample.as_ref()?.1)).min()?;
    let amounts = pods.iter().filter_map(|(pod, sample)| match sample {
        Some((usage, _)) => Some(*usage),
        None => amounts_of([&pod.spec.non_zero_requests()]),
    });
    Some((amounts.fold([0.0; 2], |sum, it| [sum[0] + it[0], sum[1] + it[1]]), time))
}

/// From Crane's five-minute averages.
fn annotated(node: &Node) -> Option<Sample> {
    let (shares, written) = node.annotated_load()?;
    let allocatable = amounts_of([&node.allocatable])?;
    Some(([0, 1].map(|i| shares[i] as f32 * allocatable[i]), seconds(written)))
}
