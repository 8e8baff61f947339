//! All that a decision is made from, besides the history.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use plimsoll_model::{Autoscaler, AutoscalerKind, Feature, Pod, PodUsage, Release, Selector, Str};

use crate::obstacle::Obstacle;

/// The settings that apply to all autoscalers, as kube-controller-manager's `--horizontal-pod-autoscaler-*` flags do.
///
/// Upstream: `pkg/controller/podautoscaler/config/v1alpha1/defaults.go`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    /// The scale-down window of an autoscaler whose `behavior` sets none.
    pub downscale_stabilization: Duration,
    /// The share by which a metric must miss its target before the size changes, where `behavior` sets none.
    pub tolerance: f64,
    /// For how long after a pod starts its CPU counts only if it was sampled while the pod was ready.
    pub cpu_initialization_period: Duration,
    /// A pod that turned unready within this time of its start is taken never to have been ready.
    pub initial_readiness_delay: Duration,
    /// The release whose controller a HorizontalPodAutoscaler is run as.
    pub release: Release,
}

impl Settings {
    /// Whether the autoscaler notes in its status that it has scaled to zero, and wakes its target only then.
    pub(crate) fn tracks_zero(&self, autoscaler: &Autoscaler) -> bool {
        autoscaler.kind == AutoscalerKind::HorizontalPodAutoscaler && self.release.has(Feature::HpaScaleToZero)
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            downscale_stabilization: Duration::from_secs(300),
            tolerance: 0.1,
            cpu_initialization_period: Duration::from_secs(300),
            initial_readiness_delay: Duration::from_secs(30),
            release: Release::default(),
        }
    }
}

/// The moment of a decision, by two clocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Now {
    /// The time since the Unix epoch, to compare with the times in objects.
    pub unix: Duration,
    /// The time since any fixed moment. Windows are measured with it, so that a clock that is set forward ends none
    /// early.
    pub steady: Duration,
}

/// The `scale` subresource of an autoscaler's target.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scale {
    /// The size that the target is set to, from `spec.replicas`.
    pub replicas: u32,
    /// How many of the target's pods exist, which is more than `replicas` during a rollout's surge.
    pub status_replicas: u32,
    /// The labels of the target's pods, in the syntax of `kubectl --selector`.
    pub selector: Str,
}

impl Scale {
    /// Parses the selector of the target's pods. An empty one is refused, since it would select every pod.
    pub fn selector(&self) -> Result<Selector, Obstacle> {
        let selector: Selector = self.selector.parse().map_err(Obstacle::InvalidSelector)?;
        if selector.is_empty() {
            return Err(Obstacle::NoSelector);
        }
        Ok(selector)
    }
}

/// The latest value of one series of a custom or external metric.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    /// The name of the object that the series describes, which is empty if there is none.
    pub name: Str,
    /// The value, in thousandths.
    pub milli: i64,
    /// When the value was measured, as the time since the Unix epoch.
    pub timestamp: Duration,
    /// The length of time over which a rate was worked out, which ends at `timestamp`.
    pub window: Duration,
}

/// Why a metric's values could not be fetched.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FetchError {
    /// The metric's API is missing, or gave no usable answer.
    #[error("{message}")]
    Api {
        /// What went wrong, in the words that the autoscaler's status is to quote.
        message: Str,
    },
    /// The autoscaler is read from files, which hold no custom or external metrics.
    #[error("custom and external metrics are read only with --live")]
    NotInFiles,
    /// The autoscaler runs in a simulation, which has no custom or external metrics.
    #[error("it is not simulated")]
    NotSimulated,
}

/// What the metrics APIs have said for one autoscaler.
#[derive(Clone, Debug)]
pub struct Samples {
    /// What each pod uses of CPU and memory, by the pod's name.
    pub usage: Result<HashMap<Str, PodUsage>, FetchError>,
    /// The series of each custom or external metric, by the metric's position in `spec.metrics`.
    pub readings: HashMap<usize, Result<Vec<Reading>, FetchError>>,
}

impl Default for Samples {
    fn default() -> Self {
        Self { usage: Ok(HashMap::default()), readings: HashMap::default() }
    }
}

/// The state of one autoscaler, its target and its metrics at one moment.
#[derive(Clone, Copy)]
pub struct Observation<'a> {
    /// The autoscaler to decide for.
    pub autoscaler: &'a Autoscaler,
    /// The scale of the autoscaler's target.
    pub scale: &'a Scale,
    /// The pods that the scale selects, finished ones included.
    pub pods: &'a [Arc<Pod>],
    /// The latest values of the autoscaler's metrics.
    pub samples: &'a Samples,
    /// What keeps the autoscaler from working, as [`crate::AutoscalerIndex::obstacle`] or the driver found.
    pub obstacle: Option<&'a Obstacle>,
    /// The settings that apply to all autoscalers.
    pub settings: &'a Settings,
    /// When the decision is made.
    pub now: Now,
}
