//! The scheduler on a live cluster. This crate watches, writes and keeps the time; it makes no decision.
//!
//! Everything runs on one thread. Watches feed the core, one loop asks it for actions, and each action is a task.

#![allow(clippy::disallowed_methods, reason = "this is the driver that reads the clock")]

mod cache;
mod events;
mod feed;
mod lease;
mod limiter;
mod metrics;
mod scheduling;
mod settings;
mod shadow;
mod status;
mod writes;

use std::sync::Arc;

use anyhow::{Result, anyhow};
use plimsoll_client::Client;

pub use settings::{Election, Listen, Settings};

use cache::Cache;
use metrics::Metrics;

/// Runs until SIGTERM or Ctrl-C.
pub fn run(settings: Settings) -> Result<()> {
    // Huge pages speed a plan up, but here they would only add a quarter to the memory.
    #[cfg(target_os = "linux")]
    let _ = nix::sys::prctl::set_thp_disable(true);
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(serve(&settings))
}

async fn serve(settings: &Settings) -> Result<()> {
    let stop = Stop::on_signal()?;
    let client =
        Client::connect(&settings.source).await.map_err(|it| anyhow!("{it}; pass --kubeconfig, or set KUBECONFIG"))?;
    let (cache, metrics) = (Arc::new(Cache::new(settings)), Arc::new(Metrics::new(settings)));
    if let Some(listen) = &settings.listen {
        tokio::spawn(status::open(listen, cache.clone(), metrics.clone()).await?);
    }
    tracing::info!("reading the cluster at {}", client.server());
    let elector = match settings.election.as_ref().filter(|_| !settings.shadow) {
        Some(election) => Some(lease::Elector::new(election, &client).await),
        None => None,
    };
    tokio::select! {
        never = feed::run_all(&client, &cache) => match never {},
        () = shadow::run(&cache, &metrics, &stop), if settings.shadow => Ok(()),
        () = scheduling::run(settings, &client, &cache, &metrics, elector, &stop), if !settings.shadow => Ok(()),
    }
}

/// Whether the process has been asked to end.
struct Stop(tokio::sync::watch::Receiver<()>);

impl Stop {
    fn on_signal() -> Result<Self> {
        let (signal, (sender, receiver)) = (stop_signal()?, tokio::sync::watch::channel(()));
        tokio::spawn(async move {
            signal.await;
            drop(sender);
        });
        Ok(Self(receiver))
    }

    async fn requested(&self) {
        _ = self.0.clone().changed().await;
    }
}

#[cfg(unix)]
fn stop_signal() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> Result<impl Future<Output = ()>> {
    Ok(async { _ = tokio::signal::ctrl_c().await })
}

/// A panic in a task is a fault in the program, after which its state cannot be trusted.
fn joined<T>(result: Result<T, tokio::task::JoinError>) -> T {
    result.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
