//! The release of Kubernetes that the process decides as. Unless a flag names it, it follows the API server's version.

use std::convert::Infallible;
use std::time::Duration;

use plimsoll_client::{Backoff, Client};
use plimsoll_model::{Release, Version};
use tokio::sync::watch;

use crate::store::Store;

/// How often the API server is asked, so that its upgrade is noticed.
const PERIOD: Duration = Duration::from_secs(15);

pub(crate) struct ServerRelease {
    is_chosen: bool,
    /// It is `None` until the API server has first answered.
    current: watch::Sender<Option<Release>>,
}

impl ServerRelease {
    pub(crate) fn new(chosen: Option<Release>) -> Self {
        Self { is_chosen: chosen.is_some(), current: watch::Sender::new(chosen) }
    }

    pub(crate) fn get(&self) -> Release {
        self.current.borrow().unwrap_or_default()
    }

    pub(crate) async fn wait_until_known(&self) {
        // This fails only without a sender, which `self` holds.
        _ = self.current.subscribe().wait_for(Option::is_some).await;
    }

    pub(crate) async fn wait_until_other_than(&self, release: Release) {
        _ = self.current.subscribe().wait_for(|current| current.unwrap_or_default() != release).await;
    }

    pub(crate) async fn follow(&self, client: &Client, store: &Store) -> Infallible {
        if self.is_chosen {
            return std::future::pending().await;
        }
        let mut backoff = Backoff::default();
        let mut last_minor = None;
        loop {
            // The watches say when the server cannot be reached.
            let text = match client.git_version().await {
                Ok(text) => text,
                Err(error) => {
                    tokio::time::sleep(backoff.after(&error)).await;
                    continue;
                }
            };
            backoff.reset();
            let version = text.as_deref().and_then(Version::leading);
            let minor = version.map(|version| (version.major, version.minor));
            let is_first = self.current.borrow().is_none();
            if is_first || (minor.is_some() && minor != last_minor) {
                last_minor = minor;
                self.set(version);
                if !is_first {
                    store.look_for_absent_kinds();
                }
            }
            tokio::time::sleep(PERIOD).await;
        }
    }

    fn set(&self, version: Option<Version>) {
        let (release, warning) = version.map(Release::nearest).unwrap_or_default();
        match (version, warning) {
            (None, _) => tracing::warn!(
                "the API server does not give its version, so Plimsoll decides as {release} does; --kubernetes names another"
            ),
            (_, Some(warning)) => tracing::warn!("{warning}"),
            _ => tracing::info!("deciding as Kubernetes {release} does"),
        }
        self.current.send_replace(Some(release));
    }
}
