//! The bound on a run's work. A step is one look at a pod or a node.

use plimsoll_manifest::{Diagnostic, Origin};

/// This many take a few minutes.
const MAX_STEPS: u64 = 2_000_000_000;
/// What making a pod counts as. It bounds the memory of the log too.
pub(crate) const PER_NEW_POD: u64 = 500;
/// What one scheduling cycle counts as.
pub(crate) const PER_CYCLE: u64 = 20;
/// What a pod's sample and its part in an autoscaler's decision count as.
pub(crate) const PER_SAMPLE: u64 = 5;

/// What the sizer's look at one workload counts as.
pub(crate) const PER_REVIEW: u64 = 20;

/// The steps that a run has taken.
pub(crate) struct Steps {
    n_taken: u64,
    /// Where the Scenario is written.
    origin: Origin,
}

impl Steps {
    pub(crate) fn new(origin: Origin) -> Self {
        Self { n_taken: 0, origin }
    }

    pub(crate) fn take(&mut self, n_steps: u64) {
        self.n_taken = self.n_taken.saturating_add(n_steps);
    }

    /// Refuses to go on if the steps so far and `n_more` are too many.
    pub(crate) fn check(&self, n_more: u64) -> Result<(), Box<Diagnostic>> {
        if self.n_taken.saturating_add(n_more) <= MAX_STEPS {
            return Ok(());
        }
        let error = Diagnostic::error(format!("the Scenario takes more than the limit of {MAX_STEPS} steps"));
        let help = format!(
            "shorten it, or take fewer pods or events: each pod and node is a step for each minute and column, and a new pod is {PER_NEW_POD}"
        );
        Err(Box::new(error.help(help).at(self.origin.clone())))
    }
}
