//! The parts that a process can run, each in a folder of its own. No part knows of another.

mod autoscaler;
mod metrics;
mod rebalancer;
mod scheduler;
mod sizer;

use std::sync::Arc;

use plimsoll_model::Part;
use prometheus_client::registry::Registry;

pub use self::autoscaler::inspect;
use crate::context::Context;
use crate::driver::PartDriver;

/// Returns the drivers of the parts that this process runs.
///
/// Each part's `build` returns `None` if it is left out. It may still register its metrics, so that a dashboard finds
/// the same series in every process.
pub(crate) fn build_all(context: &Arc<Context>, registry: &mut Registry) -> Vec<Arc<dyn PartDriver>> {
    let build = |part| match part {
        Part::Scheduler => scheduler::build(context, registry),
        Part::Metrics => metrics::build(context, registry),
        Part::Autoscaler => autoscaler::build(context, registry),
        Part::Sizer => sizer::build(context, registry),
        Part::Rebalancer => rebalancer::build(context, registry),
    };
    Part::ALL.into_iter().filter_map(build).collect()
}
