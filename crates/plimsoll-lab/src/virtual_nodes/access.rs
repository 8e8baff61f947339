//! Who is calling a kubelet, and whether they may. As on a kubeadm node, the API server is asked both.

use std::hash::Hash;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use foldhash::HashMap;
use plimsoll_client::{Client, Error};
use plimsoll_model::Str;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::{Millis, clock};
use crate::pki::MASTERS;

const MAX_REMEMBERED: usize = 4096;
/// A refusal is soon forgotten, so that a role that has just been granted works.
const YES_LIFETIME: Millis = 30_000;
const NO_LIFETIME: Millis = 2_000;

#[derive(Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub(super) struct User {
    pub(super) username: String,
    uid: String,
    groups: Vec<String>,
    extra: std::collections::BTreeMap<String, Vec<String>>,
}

impl User {
    pub(super) fn of_certificate(der: &[u8]) -> Option<Self> {
        let (username, mut groups) = super::subject::read(der)?;
        groups.push("system:authenticated".into());
        Some(Self { username, groups, ..Self::default() })
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Question {
    pub(super) user: Arc<User>,
    pub(super) verb: &'static str,
    pub(super) subresource: &'static str,
    /// Empty for every node.
    pub(super) node: Str,
}

pub(super) struct Access {
    client: Client,
    /// By the token's digest.
    users: Memory<Vec<u8>, Option<Arc<User>>>,
    verdicts: Memory<Question, bool>,
}

impl Access {
    pub(super) fn new(client: &Client) -> Self {
        Self { client: client.with_timeout(Duration::from_secs(10)), users: Memory::new(), verdicts: Memory::new() }
    }

    pub(super) async fn user_of(&self, token: &str) -> Result<Option<Arc<User>>, Error> {
        let digest = ring::digest::digest(&ring::digest::SHA256, token.as_bytes()).as_ref().to_vec();
        let ask = async {
            let status = self.review("authentication.k8s.io/v1/tokenreviews", json!({ "token": token })).await?;
            let is_known = status["authenticated"] == true;
            Ok((is_known.then(|| User::deserialize(&status["user"])).transpose()?.map(Arc::new), is_known))
        };
        self.users.recall_or(&digest, ask).await
    }

    pub(super) async fn allows(&self, question: &Question) -> Result<bool, Error> {
        // A scraper may read every node, and then one answer does for them all.
        Ok(question.user.groups.iter().any(|group| group == MASTERS)
            || self.verdict(&Question { node: Str::default(), ..question.clone() }).await?
            || self.verdict(question).await?)
    }

    async fn verdict(&self, question: &Question) -> Result<bool, Error> {
        let Question { user, verb, subresource, node } = question;
        let ask = async {
            let spec = json!({
                "user": user.username,
                "uid": user.uid,
                "groups": user.groups,
                "extra": user.extra,
                "resourceAttributes": {
                    "verb": verb, "version": "v1", "resource": "nodes", "subresource": subresource, "name": **node,
                },
            });
            let is_allowed =
                self.review("authorization.k8s.io/v1/subjectaccessreviews", spec).await?["allowed"] == true;
            Ok((is_allowed, is_allowed))
        };
        self.verdicts.recall_or(question, ask).await
    }

    async fn review(&self, resource: &str, spec: Value) -> Result<Value, Error> {
        let answer = self.client.post(&format!("/apis/{resource}"), &json!({ "spec": spec })).await?;
        Ok(serde_json::from_slice::<Value>(&answer)?.get_mut("status").map(Value::take).unwrap_or_default())
    }
}

/// Answers, each with the time when it expires.
struct Memory<K, V> {
    answers: Mutex<HashMap<K, (V, Millis)>>,
    /// When an answer expires under a thousand scrapes, a few ask again and the rest wait for them.
    turns: Semaphore,
}

impl<K: Clone + Eq + Hash, V: Clone> Memory<K, V> {
    fn new() -> Self {
        Self { answers: Mutex::default(), turns: Semaphore::new(4) }
    }

    /// `ask` also says whether its answer is a yes.
    async fn recall_or(&self, key: &K, ask: impl Future<Output = Result<(V, bool), Error>>) -> Result<V, Error> {
        if let Some(answer) = self.recall(key, clock()) {
            return Ok(answer);
        }
        let _turn = self.turns.acquire().await;
        if let Some(answer) = self.recall(key, clock()) {
            return Ok(answer);
        }
        let (answer, is_yes) = ask.await?;
        self.remember(key.clone(), answer.clone(), clock() + if is_yes { YES_LIFETIME } else { NO_LIFETIME });
        Ok(answer)
    }

    fn recall(&self, key: &K, now: Millis) -> Option<V> {
        let answers = self.answers.lock().unwrap_or_else(PoisonError::into_inner);
        answers.get(key).filter(|(_, until)| now < *until).map(|(answer, _)| answer.clone())
    }

    fn remember(&self, key: K, answer: V, until: Millis) {
        let mut answers = self.answers.lock().unwrap_or_else(PoisonError::into_inner);
        if answers.len() >= MAX_REMEMBERED {
            answers.clear();
        }
        answers.insert(key, (answer, until));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn answers_expire_and_are_bounded_in_number() {
        let memory = Memory::new();
        (0..10_000).for_each(|key| memory.remember(key, true, 5));
        assert_eq!([memory.recall(&9999, 4), memory.recall(&9999, 5)], [Some(true), None]);
        assert!(memory.answers.lock().unwrap().len() <= MAX_REMEMBERED);
    }
}
