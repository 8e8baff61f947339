//! Keeps a history in ConfigMaps, for the next process or the next leader.

use std::sync::Mutex;
use std::time::Duration;

use plimsoll_client::json::text;
use plimsoll_client::{ApiPath, Client, Error, Leadership};
use plimsoll_load::CheckpointError;
use plimsoll_model::{Checkpoint, Kind, Str};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::context::Context;
use crate::task::lock;

/// The time from the start of a term to its first save.
pub(crate) const FIRST_SAVE: Duration = Duration::from_secs(20);
pub(crate) const SAVE_PERIOD: Duration = Duration::from_secs(300);
/// The last save must end within the time that binds have to finish.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Checkpointer {
    client: Client,
    namespace: Str,
    /// What the history is of, for the log.
    subject: &'static str,
    /// The field of a ConfigMap that has the history.
    field: &'static str,
    /// What has been logged since the last save that worked.
    logged: Mutex<Vec<Trouble>>,
}

/// Each of these is logged once, however long it lasts.
#[derive(PartialEq, Eq)]
enum Trouble {
    /// A request failed, with this status code or with no answer.
    Request(Option<u16>),
    Damaged,
    NewerFormat,
}

/// What the cluster has where a checkpoint belongs.
pub(crate) enum Found {
    Nothing,
    /// A ConfigMap that may be replaced, with its metadata.
    Replaceable(Value),
    /// Something that must be left as it is, or that could not be read.
    Foreign,
}

impl Checkpointer {
    pub(crate) fn of_load(context: &Context) -> Self {
        let election = context.settings.election.as_ref();
        let namespace = election.map_or("kube-system".into(), |election| election.namespace().clone());
        Self { client: context.client.clone(), namespace, subject: "load", field: "data", logged: Mutex::default() }
    }

    /// As binary data, a third more fits in a ConfigMap.
    pub(crate) fn of_sizes(context: &Context) -> Self {
        Self { subject: "sizes", field: "binaryData", ..Self::of_load(context) }
    }

    fn collection(&self) -> ApiPath {
        ApiPath::collection(Kind::ConfigMap, &self.namespace)
    }

    /// Gives `restore` the checkpoint in the ConfigMap of this name, if it has one. A failure is logged.
    pub(crate) async fn read(
        &self,
        name: &str,
        restore: impl AsyncFnOnce(Checkpoint) -> Result<(), CheckpointError>,
    ) -> Found {
        let config_map: Value = match within_time(self.client.read(&self.collection().join(name))).await {
            Ok(config_map) => config_map,
            Err(error) if error.is_not_found() => return Found::Nothing,
            Err(error) => {
                self.warn_of_request(name, &error);
                return Found::Foreign;
            }
        };
        if !config_map.is_object() {
            return Found::Foreign;
        }
        let replaceable = Found::Replaceable(config_map["metadata"].clone());
        // An installation makes it empty.
        if config_map["data"].is_null() {
            return replaceable;
        }
        let format = text(&config_map["data"]["format"]).into();
        match restore(Checkpoint { format, history: text(&config_map[self.field]["history"]).into() }).await {
            Ok(()) => replaceable,
            Err(error @ CheckpointError::Damaged(_)) => {
                self.warn_once(name, Trouble::Damaged, &format!("{error}; history is learnt anew"));
                replaceable
            }
            Err(error @ CheckpointError::Newer(_)) => {
                let cure = "it is left as it is, and nothing is saved until you upgrade Plimsoll or delete it";
                self.warn_once(name, Trouble::NewerFormat, &format!("{error}; {cure}"));
                Found::Foreign
            }
        }
    }

    /// Puts a checkpoint in the place of what has just been read, unless that has changed since. A failure is logged.
    pub(crate) async fn write(&self, name: &str, found: Found, checkpoint: Checkpoint, leadership: &Leadership) {
        let mut config_map = json!({"metadata": {"name": name}, "data": {"format": checkpoint.format}});
        config_map[self.field]["history"] = checkpoint.history.into();
        let written = match found {
            _ if !leadership.holds() => return,
            Found::Foreign => return,
            Found::Nothing => within_time(self.client.post(&self.collection(), &config_map)).await,
            Found::Replaceable(metadata) => {
                config_map["metadata"] = metadata;
                within_time(self.client.put(&self.collection().join(name), &config_map)).await
            }
        };
        match written {
            Ok(_) => lock(&self.logged).clear(),
            Err(error) => self.warn_of_request(name, &error),
        }
    }

    fn warn_of_request(&self, name: &str, error: &Error) {
        let cure = if error.is_forbidden() {
            "history will not outlast this process until get, create and update on it are granted"
        } else {
            "it will be tried again"
        };
        self.warn_once(name, Trouble::Request(error.code()), &format!("cannot be kept: {error}; {cure}"));
    }

    fn warn_once(&self, name: &str, trouble: Trouble, words: &str) {
        let mut logged = lock(&self.logged);
        if !logged.contains(&trouble) {
            logged.push(trouble);
            tracing::warn!("the checkpoint of {}, ConfigMap {}/{name}, {words}", self.subject, self.namespace);
        }
    }
}

/// A save is a read and a write, and each has half of its time.
async fn within_time<T>(request: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    timeout(TIMEOUT / 2, request).await.unwrap_or(Err(Error::TimedOut(TIMEOUT / 2)))
}
