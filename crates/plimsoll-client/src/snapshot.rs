//! Lists every kind that the table of kinds puts in a snapshot. It makes no other request but for the version.

use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use plimsoll_model::{AUTOSCALER_STATUS_NAME, Checkpoint, Kind, Need, SizesCheckpoint};

use crate::client::Client;
use crate::error::Error;
use crate::path::ApiPath;
use crate::pool::Source;

/// How long a cluster has for its first answer, with all tries.
const FIRST_ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
/// For each page, and for the starts of each list.
const MAX_TRIES: u32 = 5;

/// The objects of a cluster, each in the form that the caller keeps it in.
#[derive(Debug)]
pub struct Snapshot<T> {
    /// The URL of the API server that was asked.
    pub server: String,
    /// The namespace of the kubeconfig's context.
    pub namespace: String,
    /// The API server's release, such as `v1.34.3`, if it told.
    pub git_version: Option<String>,
    /// What was kept of each object, one kind after another.
    pub items: Vec<T>,
    /// The kinds of which every object is among the items.
    pub listed: Vec<Kind>,
    /// The [expected](Need::Expected) kinds that the user may not list.
    pub forbidden: Vec<Kind>,
    /// The [expected](Need::Expected) kinds that the API server does not serve.
    pub not_served: Vec<Kind>,
}

/// Why no snapshot could be taken.
#[derive(Debug, thiserror::Error)]
pub enum SnapshotError {
    /// No kubeconfig or service account leads to a cluster.
    #[error(transparent)]
    NoCluster(Error),
    /// The first request failed, so nothing was listed.
    #[error("cannot read the cluster at {server}: {error}")]
    Unreachable {
        /// The URL of the API server.
        server: String,
        /// How the request for its version failed.
        error: Error,
    },
    /// Some kinds could not be listed, and a snapshot would mislead without them.
    #[error("cannot list {} at {server}: {error}", resources(kinds).join(" or "))]
    CannotList {
        /// The kinds whose lists failed.
        kinds: Vec<Kind>,
        /// The URL of the API server.
        server: String,
        /// How the first of those lists failed.
        error: Error,
    },
}

impl SnapshotError {
    /// Returns what the user can do about it.
    pub fn cure(&self) -> String {
        match self {
            Self::CannotList { kinds, error, .. } if error.is_forbidden() => format!(
                "a plan needs the right to list them in the whole cluster; ask to be bound to this role: \
                 kubectl create clusterrole plimsoll-read --verb=list --resource={}",
                resources(kinds).join(",")
            ),
            Self::NoCluster(error) | Self::Unreachable { error, .. } | Self::CannotList { error, .. } => {
                error.cure().into()
            }
        }
    }
}

fn resources(kinds: &[Kind]) -> Vec<String> {
    kinds.iter().copied().map(Kind::qualified_plural).collect()
}

/// What came of listing one kind. An error here is one that did not stop the other lists.
struct KindList<T> {
    kind: Kind,
    need: Need,
    items: Result<Vec<T>, Error>,
}

impl<T> Snapshot<T> {
    /// Lists all the kinds at once. `keep` is given each object's JSON, and an error from it fails that kind's list.
    pub async fn take(
        source: &Source,
        keep: impl Fn(Kind, &str) -> serde_json::Result<T>,
    ) -> Result<Self, SnapshotError> {
        let client = Client::connect(source).await.map_err(SnapshotError::NoCluster)?.with_max_tries(MAX_TRIES);
        let server = client.server().to_owned();
        // It is asked first, so that a cluster that cannot be reached fails once and soon.
        let git_version = tokio::time::timeout(FIRST_ANSWER_TIMEOUT, client.git_version())
            .await
            .unwrap_or(Err(Error::TimedOut(FIRST_ANSWER_TIMEOUT)))
            .map_err(|error| SnapshotError::Unreachable { server: server.clone(), error })?;

        let mut pending = Vec::new();
        for kind in Kind::ALL {
            if let Some(need) = kind.snapshot_need() {
                pending.push(list_kind(&client, kind, need, &keep));
            }
        }
        let lists = try_join_all(pending).await?;
        check_required(&lists, &server)?;

        let mut snapshot = Self {
            server,
            namespace: client.namespace().into(),
            git_version,
            items: Vec::new(),
            listed: Vec::new(),
            forbidden: Vec::new(),
            not_served: Vec::new(),
        };
        for list in lists {
            match list.items {
                Ok(items) => {
                    snapshot.items.extend(items);
                    // Only a few ConfigMaps are asked for.
                    if list.kind != Kind::ConfigMap {
                        snapshot.listed.push(list.kind);
                    }
                }
                Err(_) if list.need == Need::Optional => {}
                Err(error) if error.is_not_found() => snapshot.not_served.push(list.kind),
                Err(_) => snapshot.forbidden.push(list.kind),
            }
        }
        Ok(snapshot)
    }
}

/// Fails, and so stops the other lists, if the server has objects of the kind for this user and they cannot be had.
async fn list_kind<T>(
    client: &Client,
    kind: Kind,
    need: Need,
    keep: &impl Fn(Kind, &str) -> serde_json::Result<T>,
) -> Result<KindList<T>, SnapshotError> {
    let list = async |collection: ApiPath| -> Result<Vec<T>, Error> {
        client.list(&collection, |object| Some(keep(kind, object).map_err(Error::from))).await?.into_iter().collect()
    };
    let listed = if kind == Kind::ConfigMap {
        // Any other ConfigMap may hold secrets. A user may have the right to read only some of these.
        let names = [Checkpoint::NAME, AUTOSCALER_STATUS_NAME].into_iter().chain(SizesCheckpoint::NAMES);
        let lists = join_all(names.map(|name| list(ApiPath::collection(kind, "kube-system").only_named(name)))).await;
        Ok(lists.into_iter().flat_map(Result::unwrap_or_default).collect())
    } else {
        list(ApiPath::all(kind)).await
    };
    match listed {
        Err(error) if need != Need::Optional && !error.is_forbidden() && !error.is_not_found() => {
            Err(SnapshotError::CannotList { kinds: vec![kind], server: client.server().into(), error })
        }
        items => Ok(KindList { kind, need, items }),
    }
}

/// Fails with every required kind that is lacking, so that the user can ask for all the rights at once.
fn check_required<T>(lists: &[KindList<T>], server: &str) -> Result<(), SnapshotError> {
    let lacking = || lists.iter().filter(|list| list.need == Need::Required && list.items.is_err());
    let Some(first_error) = lacking().find_map(|list| list.items.as_ref().err()) else { return Ok(()) };
    let kinds = lacking().map(|list| list.kind).collect();
    Err(SnapshotError::CannotList { kinds, server: server.into(), error: first_error.clone() })
}
