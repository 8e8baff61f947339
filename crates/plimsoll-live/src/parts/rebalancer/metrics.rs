//! What `/metrics` shows of the rebalancer.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::registry::{Labels, register};

pub(super) struct RebalancerMetrics {
    moves: Family<Labels<1>, Counter>,
    pub(super) held: Gauge,
    pub(super) paused: Gauge,
}

impl RebalancerMetrics {
    pub(super) fn register(registry: &mut Registry) -> Self {
        Self {
            moves: register(
                registry,
                "plimsoll_rebalancer_moves",
                "Moves that have reached a phase",
                Family::default(),
            ),
            held: register(
                registry,
                "plimsoll_rebalancer_held_pods",
                "Pods whose move would help, and which stay",
                Gauge::default(),
            ),
            paused: register(registry, "plimsoll_rebalancer_paused", "Whether all moves are stopped", Gauge::default()),
        }
    }

    pub(super) fn count(&self, phase: plimsoll_model::MovePhase) {
        self.moves.get_or_create(&[("phase", format!("{phase:?}"))]).inc();
    }
}
