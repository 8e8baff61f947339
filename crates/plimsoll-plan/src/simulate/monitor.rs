//! What the schedulers learn of usage, and when.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_load::{Model, Round};
use plimsoll_scheduler::{Plugin, Profiles};

use super::MINUTE;
use super::cluster::Cluster;

pub(super) struct Monitor {
    /// Only if a profile in use has LoadAware.
    model: Option<Model>,
    /// The time of the last round, until the scheduler has its forecast.
    unsent: Option<Duration>,
}

impl Monitor {
    pub(super) fn new(profiles: &Profiles, in_use: &[&str]) -> Self {
        let uses = |plugin| in_use.iter().any(|name| profiles.uses(name, plugin));
        Self { model: uses(Plugin::LoadAware).then(Model::default), unsent: None }
    }

    /// Called first in each second that is played, which includes every whole minute. Usage is still as it was before.
    pub(super) fn observe(&mut self, cluster: &mut Cluster<'_>) {
        if let Some(model) = self.model.as_mut().filter(|_| cluster.now() > 0 && cluster.now().is_multiple_of(MINUTE)) {
            cluster.measure_nodes();
            model.observe(&round(cluster));
            self.unsent = Some(cluster.unix_now());
        }
    }

    /// Called before the scheduler tries pods. Most forecasts would have no reader, and are never made.
    pub(super) fn brief(&mut self, cluster: &mut Cluster<'_>) {
        if let Some((model, time)) = self.model.as_ref().zip(self.unsent.take()) {
            cluster.control.dispatcher.handle_forecast(Arc::new(model.forecast(time)));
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
    for (machine, members) in cluster.nodes.iter().zip(on_node) {
        round.add_node(&machine.node.meta.name, Some((machine.usage.map(|it| it as f32), now)));
        members.into_iter().for_each(|member| round.add_pod(&member.pod, Some(member.usage.map(|it| it as f32))));
    }
    round
}
