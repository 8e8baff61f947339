//! What `/metrics` shows of the rebalancer.

use plimsoll_model::MovePhase;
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
        let metrics = Self {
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
        };
        // A series that starts at zero shows its first rise.
        for phase in [MovePhase::Planned, MovePhase::Completed, MovePhase::Cancelled, MovePhase::Failed] {
            metrics.add(phase, 0);
        }
        metrics
    }

    pub(super) fn count(&self, phase: MovePhase) {
        self.add(phase, 1);
    }

    fn add(&self, phase: MovePhase, n_moves: u64) {
        self.moves.get_or_create(&[("phase", format!("{phase:?}"))]).inc_by(n_moves);
    }

    /// Only the leader plans, so a replica that has lost the Lease no longer knows these.
    pub(super) fn forget_plan(&self) {
        self.held.set(0);
        self.paused.set(0);
    }
}
