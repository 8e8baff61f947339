//! What the schedulers learn of usage, and when.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_cluster::Cluster;
use plimsoll_load::{Annotator, Forecast, Model, Round};
use plimsoll_model::Str;
use plimsoll_scheduler::{Plugin, Profiles};

use crate::clock::{Clock, MINUTE};
use crate::load::Load;

/// Samples the load once a minute, for the profiles in use that go by it.
pub(crate) struct Monitor {
    /// The history from which forecasts are made, if a profile or the rebalancer goes by them.
    model: Option<Model>,
    /// The time of the last sample, until the scheduler has been given its forecast.
    unsent: Option<Duration>,
    /// The last forecast that the scheduler has been given.
    pub(crate) forecast: Option<Arc<Forecast>>,
    /// What stands in for Crane's controller, if a profile goes by its annotations.
    annotator: Option<Annotator>,
}

impl Monitor {
    pub(crate) fn new(profiles: &Profiles, in_use: &[&str], rebalances: bool) -> Self {
        let needs_forecast = rebalances || in_use.iter().any(|name| profiles.uses(name, Plugin::LoadAware));
        let annotator = profiles.joint_policy(in_use.iter().copied()).map(Annotator::new);
        Self { model: needs_forecast.then(Model::default), unsent: None, forecast: None, annotator }
    }

    /// Takes a sample if it is a whole minute. Call it first in each second, while usage is still as it was before.
    pub(crate) fn observe(&mut self, load: &mut Load<'_>, clock: Clock) {
        if clock.elapsed == 0 || !clock.elapsed.is_multiple_of(MINUTE) {
            return;
        }
        if let Some(annotator) = &mut self.annotator {
            load.measure_nodes();
            for node in load.nodes.iter().filter(|node| !node.has_failed) {
                annotator.observe(&node.node, node.usage.amounts(), clock.since_epoch());
            }
        }
        if let Some(model) = &mut self.model {
            load.measure_nodes();
            model.observe(&round(load, clock.since_epoch()));
            self.unsent = Some(clock.since_epoch());
        }
    }

    /// Crane counts a node's recent bindings against it.
    pub(crate) fn handle_bind(&mut self, node: &Str, clock: Clock) {
        if let Some(annotator) = &mut self.annotator {
            annotator.handle_bind(node, clock.since_epoch());
        }
    }

    /// Gives the scheduler what has been seen. Most forecasts would have no reader, so call it only when pods wait.
    pub(crate) fn inform(&mut self, cluster: &mut Cluster, clock: Clock) {
        if let Some(model) = &self.model
            && let Some(time) = self.unsent.take()
        {
            cluster.set_forecast(self.forecast.insert(Arc::new(model.forecast(time))).clone());
        }
        if let Some(annotator) = &mut self.annotator {
            cluster.set_figures(Some(annotator.figures(clock.since_epoch())), clock.unix());
        }
    }
}

fn round(load: &Load<'_>, now: Duration) -> Round {
    let mut pods_by_node = vec![Vec::new(); load.nodes.len()];
    for pod in load.pods() {
        if let Some(node) = pod.placement.and_then(|placement| placement.node) {
            pods_by_node[node].push((pod.summary, pod.usage.amounts()));
        }
    }
    let mut round = Round::new(now);
    for (node, pods) in load.nodes.iter().zip(pods_by_node).filter(|(node, _)| !node.has_failed) {
        round.add_node(&node.node.meta.name, Some((node.usage.amounts(), now)));
        for (pod, usage) in pods {
            round.add_summary(&pod, Some(usage));
        }
    }
    round
}
