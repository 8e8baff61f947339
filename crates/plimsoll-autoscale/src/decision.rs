//! One decision, with all that led to it.

use crate::adaptive::AdaptiveStatus;
use crate::limits::Sizing;
use crate::metric::Evaluation;
use crate::obstacle::Obstacle;

/// The type of the condition by which an autoscaler tells a zero of its own from one that somebody has set.
pub(crate) const SCALED_TO_ZERO: &str = "ScaledToZero";

/// What an autoscaler should do at one moment, with every step that led to it.
#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    /// The size that the target had when the decision was made.
    pub current: u32,
    /// What each metric proposed, in the order of the spec. It is empty if the verdict needed no metric.
    pub metrics: Vec<Evaluation>,
    /// The size that the target should have, or why there is none.
    pub verdict: Verdict,
    /// The state of the adaptive mode. It is present only where that mode is on and its metric works.
    pub adaptive: Option<AdaptiveStatus>,
    /// Whether the autoscaler only reports what it would do.
    pub is_dry_run: bool,
    /// Whether someone has just undone a rescale. The next one then waits, so that such a fight goes no faster than
    /// with Kubernetes' controller.
    pub is_contested: bool,
}

/// The conclusion of a decision.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The autoscaler cannot work until this is put right.
    Stopped(Obstacle),
    /// Someone has scaled the target to zero, which switches autoscaling off.
    Disabled,
    /// The target's size is outside `minReplicas` and `maxReplicas`, and goes to this bound.
    OutOfBounds(u32),
    /// No size can be given, because every metric failed, or one did and the others ask for a scale-down.
    Unknown,
    /// The metrics gave a size, by these steps.
    Sized(Sizing),
}

impl Decision {
    /// Returns the size that the target should have, or `None` if that cannot be told.
    pub fn desired(&self) -> Option<u32> {
        match &self.verdict {
            Verdict::Stopped(_) | Verdict::Unknown => None,
            Verdict::Disabled => Some(0),
            Verdict::OutOfBounds(bound) => Some(*bound),
            Verdict::Sized(sizing) => Some(sizing.replicas),
        }
    }

    /// Returns the size to write to the target, or `None` if nothing is to be written.
    pub fn rescale(&self) -> Option<u32> {
        if self.is_dry_run || self.is_contested {
            return None;
        }
        self.desired().filter(|size| *size != self.current)
    }
}
