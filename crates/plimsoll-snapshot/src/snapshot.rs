//! Lists every kind, and puts the lists together under a header.

use std::time::Duration;

use futures_util::future::try_join_all;
use plimsoll_client::{Backoff, Client, Error, Source};
use plimsoll_manifest::{Diagnostic, Input, Options, SNAPSHOT_FORMAT};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::kinds::{KINDS, Kind};
use crate::list::{Line, MAX_TRIES, list};

/// How long a cluster has for its first answer, with all tries.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub struct Snapshot {
    /// A JSON `List`, with an item on each line.
    pub text: String,
    pub server: String,
    /// That of the kubeconfig's context.
    pub namespace: String,
    /// What it lacks. Reading `text` gives these again.
    pub warnings: Vec<Diagnostic>,
    counts: Vec<(&'static str, usize)>,
}

#[derive(Serialize)]
struct Missing {
    kind: &'static str,
    resource: String,
    reason: &'static str,
}

impl Snapshot {
    /// Blocks until every list has arrived. `now` is recorded as the time at which it was taken.
    pub fn take(source: &Source, now: jiff::Timestamp) -> Result<Self, Box<Diagnostic>> {
        plimsoll_client::block_on(Self::gather(source, now))
            .map_err(|error| Diagnostic::error(format!("cannot start to read the cluster: {error}")))?
    }

    /// How many objects of each kind it holds.
    pub fn counts(&self) -> &[(&'static str, usize)] {
        &self.counts
    }

    async fn gather(source: &Source, now: jiff::Timestamp) -> Result<Self, Box<Diagnostic>> {
        let client = &Client::connect(source).await.map_err(|error| failure(error.to_string(), &error))?;
        let server = client.server();
        let late = Error::Transport(format!("timed out after {PATIENCE:?}"));
        let version = tokio::time::timeout(PATIENCE, version(client)).await.unwrap_or(Err(late));
        let version =
            version.map_err(|error| failure(format!("cannot read the cluster at {server}: {error}"), &error))?;

        let lists = try_join_all(KINDS.iter().map(|kind| list_if_allowed(client, kind))).await?;
        let lacking = || KINDS.iter().zip(&lists).filter_map(|(kind, list)| Some((kind, list.as_ref().err()?)));
        require_essentials(lacking().filter(|(kind, _)| kind.is_essential()).collect(), server)?;
        let missing = lacking().filter(|(kind, _)| !kind.is_optional()).map(|(kind, error)| Missing {
            kind: kind.name,
            resource: kind.resource(),
            reason: if error.is_not_found() { "NotFound" } else { "Forbidden" },
        });
        let header = format!(
            r#"{{"apiVersion":"plimsoll.dev/v1alpha1","kind":"Snapshot","format":{SNAPSHOT_FORMAT},"takenAt":"{now:.0}","kubernetes":{},"missing":{}}}"#,
            json!(version),
            json!(missing.collect::<Vec<_>>()),
        );
        let warnings = Input::parse(server, &header, &Options::default()).diagnostics;
        Ok(Self {
            server: server.into(),
            namespace: client.namespace().into(),
            warnings: warnings.into_iter().map(|it| Diagnostic { origin: None, ..it }).collect(),
            counts: KINDS.iter().zip(&lists).map(|(kind, it)| (kind.name, it.as_ref().map_or(0, Vec::len))).collect(),
            text: join(&header, lists.into_iter().flatten().flatten()),
        })
    }
}

fn join(header: &str, lines: impl Iterator<Item = Line>) -> String {
    let mut text = format!("{{\"apiVersion\":\"v1\",\"kind\":\"List\",\"items\":[\n{header}");
    lines.for_each(|line| text.extend([",\n", &line.text]));
    text + "\n]}\n"
}

/// It is asked first, so that a cluster that cannot be reached fails once and soon. A proxy may keep it back.
async fn version(client: &Client) -> Result<Option<String>, Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Version {
        git_version: String,
    }
    let (mut backoff, mut n_tries) = (Backoff::new(Duration::from_millis(50), Duration::from_secs(1)), 0);
    loop {
        n_tries += 1;
        match client.read::<Version>("/version").await {
            Ok(version) => return Ok(Some(version.git_version)),
            Err(error) if is_withheld(&error) => return Ok(None),
            Err(error) if error.is_transient() && n_tries < MAX_TRIES => {
                tokio::time::sleep(backoff.after(&error)).await
            }
            Err(error) => return Err(error),
        }
    }
}

fn is_withheld(error: &Error) -> bool {
    matches!(error.code(), Some(403 | 404))
}

/// The inner error is a refusal that a snapshot can live with.
async fn list_if_allowed(client: &Client, kind: &Kind) -> Result<Result<Vec<Line>, Error>, Box<Diagnostic>> {
    match list(client, kind).await {
        Err(error) if !is_withheld(&error) && !kind.is_optional() => {
            Err(failure(format!("cannot list {} at {}: {error}", kind.resource(), client.server()), &error))
        }
        outcome => Ok(outcome),
    }
}

fn require_essentials(lacking: Vec<(&Kind, &Error)>, server: &str) -> Result<(), Box<Diagnostic>> {
    let Some((_, error)) = lacking.first() else { return Ok(()) };
    let resources: Vec<_> = lacking.iter().map(|(kind, _)| kind.resource()).collect();
    let message = format!("cannot list {} at {server}: {error}", resources.join(" or "));
    if error.is_not_found() {
        return Err(failure(message, error));
    }
    let help = format!(
        "a plan needs the right to list them in the whole cluster; ask to be bound to this role: \
         kubectl create clusterrole plimsoll-read --verb=list --resource={}",
        resources.join(",")
    );
    Err(Box::new(Diagnostic::error(message).help(help)))
}

fn failure(message: String, error: &Error) -> Box<Diagnostic> {
    Box::new(Diagnostic::error(message).help(error.cure()))
}
