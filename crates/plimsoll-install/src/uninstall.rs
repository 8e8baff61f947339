//! Takes an installation out. Only what has our label is deleted, but for the Leases and the CRDs.

use anyhow::{Result, ensure};
use plimsoll_client::json::text;
use plimsoll_model::Parts;
use plimsoll_model::installed::NAME;
use serde_json::Value;

use crate::cluster::{Cluster, Poll, Progress, Target, title};
use crate::objects::{self, DEFAULT_NAMESPACE, Installation, is_ours};
use crate::user_objects;

/// Removes Plimsoll from a cluster, and warns of what still counts on it.
///
/// `namespace` defaults to the one that it is installed in. `purge` deletes the history of load too, and the CRDs with
/// every object of their kinds.
pub fn uninstall(target: &Target<'_>, namespace: Option<&str>, purge: bool) -> Result<()> {
    target.run(async |cluster| {
        let installed = cluster.installed_namespace().await?;
        let namespace = namespace.or(installed.as_deref()).unwrap_or(DEFAULT_NAMESPACE);
        if let Some(installed) = &installed {
            ensure!(
                installed == namespace,
                "Plimsoll is installed in {installed}, not {namespace}; leave --namespace out"
            );
        }
        delete_objects(cluster, namespace).await?;
        for lease in objects::leases() {
            cluster.delete_if(&lease, is_abandoned).await?;
        }
        if purge {
            for history in objects::histories(Parts::ALL) {
                cluster.delete_if(&history, |_| true).await?;
            }
            delete_crds(cluster).await?;
        }
        user_objects::warn_of_dependants(cluster).await?;
        delete_namespace(cluster, namespace).await?;
        let kept = if purge {
            ""
        } else {
            "; the history of load, the CRDs and their objects are kept, unless you pass --purge"
        };
        cluster.report(Progress::Done(&format!("Plimsoll is removed{kept}")));
        Ok(())
    })
}

async fn delete_objects(cluster: &Cluster<'_>, namespace: &str) -> Result<()> {
    let histories = objects::histories(Parts::ALL);
    // The APIService is last in the list, so it goes first.
    for object in
        Installation::with_everything(namespace).objects().iter().rev().filter(|object| !histories.contains(object))
    {
        cluster.remove_ours(object).await?;
    }
    Ok(())
}

/// Says whether a Lease was released, or a replica died holding it. Any other holder is a `plimsoll run` from
/// elsewhere.
pub(crate) fn is_abandoned(lease: &Value) -> bool {
    let holder = text(&lease["spec"]["holderIdentity"]);
    holder.is_empty() || holder.starts_with(&format!("{NAME}-"))
}

async fn delete_crds(cluster: &Cluster<'_>) -> Result<()> {
    for crd in objects::crds() {
        cluster.delete_if(&crd, |_| true).await?;
        wait_until_gone(cluster, &crd).await?;
    }
    Ok(())
}

/// Deletes a namespace that `install` has made, unless it holds something of a user's.
pub(crate) async fn delete_namespace(cluster: &Cluster<'_>, name: &str) -> Result<()> {
    let namespace = objects::namespace(name);
    if !cluster.find(&namespace).await?.is_some_and(|found| is_ours(&found)) {
        return Ok(());
    }
    let why_kept = match user_objects::find_any_in(cluster, name).await {
        Ok(Some(object)) => format!("it holds {object}"),
        Err(error) => format!("it may not be empty: {error:#}"),
        Ok(None) => {
            cluster.delete_if(&namespace, is_ours).await?;
            return wait_until_gone(cluster, &namespace).await;
        }
    };
    cluster.report(Progress::Warning(&format!("the namespace {name} is kept, as {why_kept}")));
    Ok(())
}

async fn wait_until_gone(cluster: &Cluster<'_>, object: &Value) -> Result<()> {
    let poll = async || match cluster.find(object).await? {
        Some(_) => Ok(Poll::Pending(format!("{} is still there", title(object)))),
        None => Ok(Poll::Ready(())),
    };
    cluster.wait_for("a deletion", poll).await
}
