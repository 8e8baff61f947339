//! The life of `plimsoll run`: set up, watch the cluster and run the parts, until a signal says to stop.

use std::sync::Arc;

use anyhow::Result;
use futures_util::future::{OptionFuture, join, join_all};
use prometheus_client::registry::Registry;

use crate::context::Context;
use crate::settings::Settings;
use crate::store::{self, Subscriber};
use crate::task::Latch;
use crate::{parts, server};

/// Runs the parts that the settings name, until SIGTERM or Ctrl-C. It fails only if it cannot start.
pub fn run(settings: Settings) -> Result<()> {
    #[cfg(target_os = "linux")]
    tune_process(&settings);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(run_parts(settings))
}

async fn run_parts(settings: Settings) -> Result<()> {
    let stop = stop_on_signal()?;
    let mut registry = Registry::default();
    let context = Arc::new(Context::new(settings, stop, &mut registry).await?);
    let parts = parts::build_all(&context, &mut registry);
    let last_requests = match &context.settings.server {
        Some(server_settings) => Some(server::start(server_settings, parts.clone(), registry).await?),
        None => None,
    };
    tracing::info!("reading the cluster at {}", context.client.server());

    let subscribers: Vec<Arc<dyn Subscriber>> = parts.iter().map(|part| part.clone() as _).collect();
    let watching = store::reflect_all(&context.client, &context.store, &subscribers);
    let following_release = context.release.follow(&context.client, &context.store);
    let following = join(following_release, join_all(parts.iter().map(|part| part.follow())));
    let acting = join_all(parts.iter().map(|part| part.act()));
    // The parts hand their Leases on at once, while the port is still served from fresh samples.
    let serving = async {
        context.stop.wait().await;
        OptionFuture::from(last_requests).await;
    };
    tokio::select! {
        (never, _) = join(watching, following) => match never {},
        _ = join(serving, acting) => Ok(()),
    }
}

/// Neither setting is needed to run, so a failure to change one is passed over.
#[cfg(target_os = "linux")]
fn tune_process(settings: &Settings) {
    use nix::sys::resource::{Resource, getrlimit, setrlimit};

    // Huge pages speed a plan up, but here they would only add a quarter to the memory.
    _ = nix::sys::prctl::set_thp_disable(true);
    // A connection to each kubelet is kept open.
    if settings.parts.metrics
        && let Ok((_, hard_limit)) = getrlimit(Resource::RLIMIT_NOFILE)
    {
        _ = setrlimit(Resource::RLIMIT_NOFILE, hard_limit, hard_limit);
    }
}

/// Returns a latch that is set when the process is asked to end.
fn stop_on_signal() -> Result<Arc<Latch>> {
    let signal = plimsoll_client::stop_signal()?;
    let stop = Arc::new(Latch::default());
    let setter = stop.clone();
    tokio::spawn(async move {
        signal.await;
        setter.set();
    });
    Ok(stop)
}
