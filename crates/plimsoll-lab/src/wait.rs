//! Waiting for a part of a lab to start.

use std::time::Duration;

use anyhow::{Result, anyhow};

pub(crate) async fn until(what: &str, mut is_ready: impl AsyncFnMut() -> bool) -> Result<()> {
    const PATIENCE: Duration = Duration::from_secs(180);
    let poll = async {
        while !is_ready().await {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(PATIENCE, poll).await.map_err(|_| anyhow!("waited {} s for {what}", PATIENCE.as_secs()))
}
