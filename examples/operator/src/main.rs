//! With no argument it runs the operator. With `crd` it prints the CustomResourceDefinition.

mod api;
mod reconcile;

use std::io::IsTerminal;
use std::sync::Arc;

use anyhow::Context;
use futures_util::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ListParams;
use kube::runtime::{Controller, watcher};
use kube::{Api, Client, CustomResourceExt};

use crate::reconcile::{MANAGED_BY, NAME, State};

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    match std::env::args().nth(1).as_deref() {
        None => run().await?,
        Some("crd") => print!("{}", serde_saphyr::to_string(&api::Widget::crd())?),
        Some(other) => anyhow::bail!("unknown argument {other:?}; pass `crd`, or nothing"),
    }
    Ok(())
}

async fn run() -> anyhow::Result<()> {
    tracing_subscriber::fmt().with_ansi(std::io::stdout().is_terminal()).init();
    // This is kubectl's cluster on a laptop, and the pod's own in a cluster.
    let client = Client::try_default().await?;
    let objects = Api::<api::Widget>::all(client.clone());
    objects.list(&ListParams::default().limit(1)).await.context("cannot list widgets; is the CRD installed?")?;

    let ours = watcher::Config::default().labels(&format!("{MANAGED_BY}={NAME}"));
    Controller::new(objects, watcher::Config::default())
        .owns(Api::<ConfigMap>::all(client.clone()), ours)
        .shutdown_on_signal()
        .run(reconcile::reconcile, reconcile::retry, Arc::new(State::new(client)))
        .for_each(async |outcome| {
            if let Err(error) = outcome {
                tracing::warn!("{:#}", anyhow::Error::from(error));
            }
        })
        .await;
    Ok(())
}
