//! Restores and saves the workloads' history.

use plimsoll_client::Leadership;
use plimsoll_load::Model;
use plimsoll_model::Checkpoint;
use tokio::time::sleep;

use super::history::History;
use crate::checkpoint::{Checkpointer, FIRST_SAVE, Found, SAVE_PERIOD};
use crate::task::Latch;

/// Adds the checkpoint to the history.
pub(super) async fn restore(checkpointer: &Checkpointer, history: &History) -> Found {
    let merge = async |checkpoint: Checkpoint| {
        let n_new = history.merge(Model::from_checkpoint(&checkpoint)?);
        if n_new > 0 {
            tracing::info!("restored the history of {n_new} workloads from the checkpoint");
        }
        Ok(())
    };
    checkpointer.read(Checkpoint::NAME, merge).await
}

/// Restores what the last leader saved, and then saves each period, and once more when the process is to stop.
pub(super) async fn save_periodically(
    checkpointer: &Checkpointer,
    history: &History,
    leadership: &Leadership,
    stop: &Latch,
) {
    // It reads first, since a scheduler under another Lease may share the ConfigMap.
    let save = async || {
        let found = restore(checkpointer, history).await;
        let checkpoint = history.model().checkpoint();
        checkpointer.write(Checkpoint::NAME, found, checkpoint, leadership).await;
    };
    let saving = async {
        restore(checkpointer, history).await;
        sleep(FIRST_SAVE).await;
        loop {
            save().await;
            sleep(SAVE_PERIOD).await;
        }
    };
    tokio::select! {
        () = saving => {}
        () = stop.wait() => save().await,
    }
}
