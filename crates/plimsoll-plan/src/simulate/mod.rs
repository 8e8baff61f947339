//! Plays a Scenario in virtual time, over the scheduling loop, the load model and the autoscaler that `run` uses.
//!
//! Time jumps from one second at which something is due to the next. Within a second, what measures usage looks first,
//! and so sees only the past; then the load and the events change; then controllers and scheduler run until they rest.

mod autoscaling;
mod cluster;
mod controllers;
mod events;
mod group;
mod monitor;
mod nodes;
mod outcome;
mod pods;
mod remarks;
mod tally;

use plimsoll_manifest::{Diagnostic, Input, Script};
use plimsoll_model::{CRANE_SCHEDULER, DEFAULT_SCHEDULER, OWN_SCHEDULER, Object};

pub use outcome::*;

use crate::{Progress, Settings};
use autoscaling::Autoscalers;
use cluster::Cluster;
use monitor::Monitor;
use tally::Tally;

/// A step is one look at a pod or a node. This many take a few minutes.
const MAX_STEPS: u64 = 2_000_000_000;
/// What making a pod counts as. It bounds the memory of the log too.
const STEPS_PER_POD: u64 = 500;
const MINUTE: u64 = 60;

/// `settings.scheduler` gives way to the policy's.
pub fn simulate(
    input: &Input,
    script: &Script,
    settings: &Settings,
    policy: &Policy,
    progress: Progress<'_>,
) -> Result<Outcome, Box<Diagnostic>> {
    let scenario = &script.scenario;
    // Only what is measured in the run counts, and not the usage that a dump has.
    let settings = Settings { profiles: settings.profiles.clone(), now: settings.now, ..Settings::default() };
    let mut cluster = Cluster::new(input, script, policy, &settings)?;
    let mut autoscalers = Autoscalers::new(policy.autoscaler);
    input.objects.iter().for_each(|object| autoscalers.apply(object, &mut cluster));
    let mut monitor = Monitor::new(&settings.profiles, &scheduler_names(input, script, policy));
    let mut tally = Tally::new(&cluster);
    let mut events = Vec::from_iter(scenario.events.iter().enumerate());
    events.sort_by_key(|(_, event)| event.at);
    let mut events = events.into_iter().peekable();
    let n_columns = script.trace.times.partition_point(|time| *time < scenario.duration) as u64;
    let n_looks =
        cluster.n_looks() * (scenario.duration / MINUTE + n_columns) + cluster.groups.len() as u64 * n_columns;
    cluster.check_steps(n_looks + autoscalers.n_steps(&cluster, scenario.duration))?;
    if policy.autoscaler.is_some() && !is_autoscaled(input, script) {
        cluster.remarks.lacks_autoscalers();
    }

    while cluster.now() < scenario.duration {
        let now = cluster.now();
        monitor.observe(&mut cluster);
        autoscalers.scrape(&mut cluster);
        cluster.follow_trace();
        autoscalers.decide(&mut cluster);
        while let Some((index, event)) = events.next_if(|(_, event)| event.at <= now) {
            cluster.play(index, &event.change, &mut autoscalers)?;
        }
        cluster.settle(&mut monitor)?;
        while cluster.update(&mut autoscalers) {
            cluster.settle(&mut monitor)?;
        }

        let due = [cluster.next_due(), autoscalers.next_due(now), events.peek().map(|(_, event)| event.at)];
        let next = due.into_iter().flatten().fold(next_multiple(now, MINUTE).min(scenario.duration), u64::min);
        tally.add(&mut cluster, &autoscalers, next);
        cluster.move_to(next);
        if now % 3600 == 0 {
            progress((now / 3600) as usize, scenario.duration.div_ceil(3600) as usize);
        }
    }
    let (figures, timeline) = tally.finish(&cluster);
    let (n_pending, diagnostics) = (cluster.n_unbound, cluster.remarks());
    let n_refused = cluster.groups.iter().map(|group| group.n_refused).sum();
    Ok(Outcome { policy: policy.clone(), figures, timeline, stays: cluster.stays, n_pending, n_refused, diagnostics })
}

/// Every policy worth comparing. What `fixed` sets is the same in all.
pub fn contenders(input: &Input, script: &Script, settings: &Settings, fixed: &Policy) -> Vec<Policy> {
    let mut schedulers =
        fixed.scheduler.clone().map_or_else(|| settings.profiles.names().cloned().collect(), |name| vec![name]);
    let built_in = [DEFAULT_SCHEDULER, CRANE_SCHEDULER, OWN_SCHEDULER];
    schedulers.sort_by_key(|name| built_in.iter().position(|it| name == it).unwrap_or(built_in.len()));
    let autoscalers = match fixed.autoscaler {
        None if is_autoscaled(input, script) => vec![Some(Scaling::Hpa), Some(Scaling::Adaptive)],
        fixed => vec![fixed],
    };
    let with = |autoscaler| schedulers.iter().map(move |name| Policy { scheduler: Some(name.clone()), autoscaler });
    autoscalers.into_iter().flat_map(with).collect()
}

fn is_autoscaled(input: &Input, script: &Script) -> bool {
    all_objects(input, script).any(|object| matches!(object, Object::Autoscaler(_)))
}

fn all_objects<'a>(input: &'a Input, script: &'a Script) -> impl Iterator<Item = &'a Object> {
    input.objects.iter().chain(script.manifests.values().flatten())
}

/// The schedulers that may be asked to place a pod.
fn scheduler_names<'a>(input: &'a Input, script: &'a Script, policy: &'a Policy) -> Vec<&'a str> {
    let named = all_objects(input, script).filter_map(|object| match object {
        Object::Pod(pod) => Some(pod.spec.scheduler_name()),
        Object::Workload(workload) => Some(workload.template.spec.scheduler_name()),
        _ => None,
    });
    let mut names = policy.scheduler.as_ref().map_or_else(|| named.collect(), |name| vec![name.as_str()]);
    names.sort_unstable();
    names.dedup();
    names
}

/// The first after `time`.
fn next_multiple(time: u64, period: u64) -> u64 {
    (time / period + 1) * period
}
