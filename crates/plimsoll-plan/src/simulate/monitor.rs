//! What the schedulers learn of usage, and when.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_load::{Annotator, Model, Round};
use plimsoll_model::Str;
use plimsoll_scheduler::{Plugin, Profiles};

use super::MINUTE;
use super::cluster::Cluster;

pub(super) struct Monitor {
    /// Only if a profile in use has LoadAware.
    model: Option<Model>,
    /// The time of the last round, until the scheduler has its forecast.
    unsent: Option<Duration>,
    /// Only if one has Dynamic.
    annotator: Option<Annotator>,
}

impl Monitor {
    pub(super) fn new(profiles: &Profiles, in_use: &[&str]) -> Self {
        let uses = |plugin| in_use.iter().any(|name| profiles.uses(name, plugin));
        let annotator = profiles.joint_policy(in_use.iter().copied()).map(Annotator::new);
        Self { model: uses(Plugin::LoadAware).then(Model::default), unsent: None, annotator }
    }

    /// Called first in each second that is played, which includes every whole minute. Usage is still as it was before.
    pub(super) fn observe(&mut self, cluster: &mut Cluster<'_>) {
        if cluster.now() == 0 || !cluster.now().is_multiple_of(MINUTE) {
            return;
        }
        if let Some(annotator) = &mut self.annotator {
            cluster.measure_nodes();
            for machine in cluster.nodes.iter().filter(|it| !it.has_failed) {
                annotator.observe(&machine.node, machine.usage.map(|it| it as f32), cluster.unix_now());
            }
        }
        if let Some(model) = &mut self.model {
            cluster.measure_nodes();
            model.observe(&round(cluster));
            self.unsent = Some(cluster.unix_now());
        }
    }

    pub(super) fn handle_bind(&mut self, node: &Str, now: Duration) {
        self.annotator.iter_mut().for_each(|annotator| annotator.handle_bind(node, now));
    }

    /// Called before the scheduler tries pods. Most forecasts would have no reader, and are never made.
    pub(super) fn brief(&mut self, cluster: &mut Cluster<'_>) {
        if let Some((model, time)) = self.model.as_ref().zip(self.unsent.take()) {
            cluster.control.dispatcher.handle_forecast(Arc::new(model.forecast(time)));
        }
        if let Some(annotator) = &mut self.annotator {
            let now = cluster.unix_now();
            cluster.control.dispatcher.handle_figures(Some(annotator.figures(now)), now.as_secs() as i64);
        }
    }
}

fn round(cluster: &Cluster<'_>) -> Round {
    let mut on_node = vec![Vec::new(); cluster.nodes.len()];
    for member in cluster.groups.iter().flat_map(|group| &group.members) {
        if let Some(node) = member.seat.and_then(|seat| seat.node) {
            on_node[node].push(member);
        }
    }
    let now = cluster.unix_now();
    let mut round = Round::new(now);
    for (machine, members) in cluster.nodes.iter().zip(on_node).filter(|(it, _)| !it.has_failed) {
        round.add_node(&machine.node.meta.name, Some((machine.usage.map(|it| it as f32), now)));
        members.into_iter().for_each(|member| round.add_pod(&member.pod, Some(member.usage.map(|it| it as f32))));
    }
    round
}
