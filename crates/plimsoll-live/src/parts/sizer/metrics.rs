//! What `/metrics` shows of the sizer.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::registry::{Labels, register};

pub(super) struct SizerMetrics {
    pub(super) containers: Gauge,
    pub(super) blocked: Gauge,
    actions: Family<Labels<2>, Counter>,
}

impl SizerMetrics {
    pub(super) fn register(registry: &mut Registry) -> Self {
        let metrics = Self {
            containers: register(
                registry,
                "plimsoll_sizer_containers",
                "Containers that have a history",
                Gauge::default(),
            ),
            blocked: register(
                registry,
                "plimsoll_sizer_blocked",
                "VerticalPodAutoscalers whose pods cannot all be given their size",
                Gauge::default(),
            ),
            actions: register(
                registry,
                "plimsoll_sizer_actions",
                "Resizes, evictions, new targets and sized new pods",
                Family::default(),
            ),
        };
        // A series that starts at zero shows its first rise.
        for action in ["retarget", "resize", "evict"] {
            metrics.add(action, "success", 0);
            metrics.add(action, "error", 0);
        }
        metrics
    }

    pub(super) fn count(&self, action: &str, result: &str) {
        self.add(action, result, 1);
    }

    fn add(&self, action: &str, result: &str, n_actions: u64) {
        self.actions.get_or_create(&[("action", action.into()), ("result", result.into())]).inc_by(n_actions);
    }
}
