//! All that a decision is made from, besides the history.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use plimsoll_model::{Autoscaler, Pod, PodUsage, Selector, Str};

use crate::Obstacle;

/// kube-controller-manager's `--horizontal-pod-autoscaler-*` flags.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    pub downscale_stabilization: Duration,
    pub tolerance: f64,
    pub cpu_initialization_period: Duration,
    pub initial_readiness_delay: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            downscale_stabilization: Duration::from_secs(300),
            tolerance: 0.1,
            cpu_initialization_period: Duration::from_secs(300),
            initial_readiness_delay: Duration::from_secs(30),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Now {
    /// Since the Unix epoch, to compare with the times in objects.
    pub unix: Duration,
    /// Since any fixed moment. Windows are measured with it, so that a clock that is set forward ends none early.
    pub steady: Duration,
}

/// A `scale` subresource.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scale {
    pub replicas: u32,
    /// The pods that exist, which are more during a rollout.
    pub status_replicas: u32,
    pub selector: Str,
}

impl Scale {
    pub fn selector(&self) -> Result<Selector, Obstacle> {
        match self.selector.parse::<Selector>() {
            Ok(selector) if selector.is_empty() => Err(Obstacle::NoSelector),
            selector => selector.map_err(Obstacle::InvalidSelector),
        }
    }
}

/// One series of a custom or external metric.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    /// The object that it describes, if any.
    pub name: Str,
    pub milli: i64,
    /// Since the Unix epoch.
    pub timestamp: Duration,
    pub window: Duration,
}

/// An error is that of the request to the metric's API.
#[derive(Clone, Debug)]
pub struct Samples {
    /// By the pod's name.
    pub usage: Result<HashMap<Str, PodUsage>, Str>,
    /// By the metric's place in the spec, for all but resource metrics.
    pub readings: HashMap<usize, Result<Vec<Reading>, Str>>,
}

impl Default for Samples {
    fn default() -> Self {
        Self { usage: Ok(HashMap::default()), readings: HashMap::default() }
    }
}

#[derive(Clone, Copy)]
pub struct Observation<'a> {
    pub autoscaler: &'a Autoscaler,
    pub scale: &'a Scale,
    /// Those that the scale selects, finished ones included.
    pub pods: &'a [Arc<Pod>],
    pub samples: &'a Samples,
    /// What [`crate::Roster::obstacle`] found.
    pub obstacle: Option<&'a Obstacle>,
    pub settings: &'a Settings,
    pub now: Now,
}
