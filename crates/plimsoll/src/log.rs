//! The log of a command that keeps running.

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

/// `verbosity` is on the scale of Kubernetes' `-v`. Our libraries' errors reach the log through our own words.
pub(crate) fn to_stderr(verbosity: u8) {
    let level = if verbosity >= 3 { LevelFilter::DEBUG } else { LevelFilter::INFO };
    let lines =
        tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
    _ = tracing_subscriber::registry().with(lines).with(Targets::new().with_target("plimsoll", level)).try_init();
}
