//! Puts the core's questions to a pod's extenders, one after another, and has one of them bind the pod.
//!
//! Upstream: `pkg/scheduler/extender.go`, and its callers in `schedule_one.go` and `framework/preemption/preemption.go`.

mod replies;

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use futures_util::future::join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use plimsoll_client::{ApiPath, Error, Webhook, WebhookError};
use plimsoll_model::{Extender, Key, Kind, Pod, Str};
use plimsoll_scheduler::{Answer, Candidate, NodeAdvice, Question};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use self::replies::BadReply;
use crate::context::Context;
use crate::store::without_type;

/// An extender's scores go up to 10, and a plugin's up to 100.
const SCORE_SCALE: i64 = 10;
const MAX_READS_AT_ONCE: usize = 8;

#[derive(Debug, thiserror::Error)]
pub(super) enum ExtenderError {
    #[error(transparent)]
    Call(#[from] WebhookError),
    #[error(transparent)]
    Reply(#[from] BadReply),
    #[error("cannot read a pod for an extender: {0}")]
    Read(#[from] Error),
}

/// The extenders that see one pod.
pub(super) struct Extenders<'a> {
    context: &'a Context,
    pod: &'a Pod,
}

/// The body of a call that filters or scores. A list of every node is too large to be copied for it.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct NodesRequest<'a> {
    pod: &'a RawValue,
    nodes: Option<NodeList>,
    node_names: Option<&'a [Str]>,
}

#[derive(Serialize)]
struct NodeList {
    metadata: Value,
    items: Vec<Arc<RawValue>>,
}

impl<'a> Extenders<'a> {
    pub(super) fn of(pod: &'a Pod, context: &'a Context) -> Self {
        Self { context, pod }
    }

    /// Those that have a verb for some purpose, each with its client and that verb.
    fn with_verb(&self, verb_of: fn(&Extender) -> &Option<Str>) -> Vec<(&'a Extender, &'a Webhook, &'a Str)> {
        let all = self.context.extenders.iter().filter(|(extender, _)| extender.is_interested_in(&self.pod.spec));
        all.filter_map(|(extender, client)| Some((extender, client, verb_of(extender).as_ref()?))).collect()
    }

    pub(super) async fn answer(&self, question: &Question) -> Result<Answer, ExtenderError> {
        match question {
            Question::Nodes { names, .. } => Ok(Answer::Nodes(self.advise(names).await?)),
            Question::Victims { candidates, .. } => Ok(Answer::Victims(self.allow(candidates).await?)),
        }
    }

    /// The store keeps only the fields that Plimsoll reads, and an extender may read any.
    async fn whole(&self, pod: &Pod) -> Result<Box<RawValue>, Error> {
        let body = self.context.client.get(&ApiPath::object(Kind::Pod, &pod.meta.key())).await?;
        Ok(without_type(&String::from_utf8_lossy(&body))?)
    }

    fn request<'b>(&self, extender: &Extender, pod: &'b RawValue, names: &'b [Str]) -> NodesRequest<'b> {
        if extender.node_cache_capable {
            return NodesRequest { pod, nodes: None, node_names: Some(names) };
        }
        let whole = |name| self.context.store.get(Kind::Node, &Key::new(&Str::default(), name))?.whole;
        let nodes = NodeList { metadata: json!({}), items: names.iter().filter_map(whole).collect() };
        NodesRequest { pod, nodes: Some(nodes), node_names: None }
    }

    async fn advise(&self, names: &[Str]) -> Result<NodeAdvice, ExtenderError> {
        let filters = self.with_verb(|extender| &extender.filter_verb);
        let scorers = self.with_verb(|extender| &extender.prioritize_verb);
        let unscored = |names: &[Str]| names.iter().map(|name| (name.clone(), 0)).collect();
        if filters.is_empty() && (scorers.is_empty() || names.len() == 1) {
            return Ok(NodeAdvice { passed: unscored(names), objections: Vec::new() });
        }
        let pod = self.whole(self.pod).await?;
        let mut names = names.to_vec();
        let mut objections = Vec::new();
        for (extender, client, verb) in filters {
            if names.is_empty() {
                break;
            }
            let reply = client.call(verb, &self.request(extender, &pod, &names)).await;
            let read = |reply| Ok(replies::filter(&reply, extender, &names)?);
            if let Some((passed, against)) = self.excuse(extender, reply.map_err(Into::into).and_then(read))? {
                names = passed;
                objections.extend(against);
            }
        }
        if names.len() <= 1 {
            return Ok(NodeAdvice { passed: unscored(&names), objections });
        }

        let calls = scorers.iter().map(async |(extender, client, verb)| {
            (extender.weight, client.call(verb, &self.request(extender, &pod, &names)).await)
        });
        let mut scores = HashMap::<Str, i64>::default();
        for (weight, reply) in join_all(calls).await {
            // No extender's scores are needed, whether or not it is `ignorable`.
            let Ok(reply) = reply.inspect_err(|error| self.warn(error)) else { continue };
            for (node, score) in replies::scores(&reply) {
                let sum = scores.entry(node).or_default();
                *sum = sum.saturating_add(score.saturating_mul(weight).saturating_mul(SCORE_SCALE));
            }
        }
        let passed = names.into_iter().map(|name| (name.clone(), scores.get(&name).copied().unwrap_or(0))).collect();
        Ok(NodeAdvice { passed, objections })
    }

    async fn allow(&self, candidates: &[Candidate<Arc<Pod>>]) -> Result<Vec<Candidate<Str>>, ExtenderError> {
        let by_uid = |it: &Candidate<Arc<Pod>>| Candidate {
            node: it.node.clone(),
            victims: it.victims.iter().map(|victim| victim.meta.uid.clone()).collect(),
            n_budget_violations: it.n_budget_violations,
        };
        let mut allowed: Vec<Candidate<Str>> = candidates.iter().map(by_uid).collect();
        let pod = self.whole(self.pod).await?;
        let on_nodes = self.pods_on(candidates);
        for (extender, client, verb) in self.with_verb(|extender| &extender.preempt_verb) {
            if allowed.is_empty() {
                break;
            }
            let mut victims = BTreeMap::new();
            for Candidate { node, victims: uids, n_budget_violations } in &allowed {
                let pods = if extender.node_cache_capable {
                    uids.iter().map(|uid| json!({"UID": uid})).collect()
                } else {
                    let pods: Vec<Arc<Pod>> = uids.iter().filter_map(|uid| on_nodes.get(uid).cloned()).collect();
                    let reads = stream::iter(pods).map(|pod| async move { self.whole(&pod).await });
                    json!(reads.buffered(MAX_READS_AT_ONCE).try_collect::<Vec<_>>().await?)
                };
                victims.insert(node, json!({"Pods": pods, "NumPDBViolations": n_budget_violations}));
            }
            let mut request = json!({"Pod": pod, "NodeNameToVictims": null, "NodeNameToMetaVictims": null});
            request[if extender.node_cache_capable { "NodeNameToMetaVictims" } else { "NodeNameToVictims" }] =
                json!(victims);
            let is_on = |uid: &Str, node: &Str| {
                on_nodes.get(uid).is_some_and(|pod| pod.node_name.as_ref().is_none_or(|it| it == node))
            };
            let read = |reply| Ok(replies::victims(&reply, extender, is_on)?);
            let reply = client.call(verb, &request).await.map_err(Into::into).and_then(read);
            allowed = self.excuse(extender, reply)?.unwrap_or(allowed);
        }
        Ok(allowed)
    }

    /// The pods on the candidates' nodes by their UIDs, since an extender may choose other victims there.
    fn pods_on(&self, candidates: &[Candidate<Arc<Pod>>]) -> HashMap<Str, Arc<Pod>> {
        let nodes: foldhash::HashSet<&Str> = candidates.iter().map(|candidate| &candidate.node).collect();
        let bound = self
            .context
            .store
            .pods()
            .into_iter()
            .filter(|pod| pod.node_name.as_ref().is_some_and(|it| nodes.contains(it)));
        let victims = candidates.iter().flat_map(|candidate| candidate.victims.iter().cloned());
        victims.chain(bound).map(|pod| (pod.meta.uid.clone(), pod)).collect()
    }

    /// Whether one of them binds pods.
    pub(super) fn has_binder(&self) -> bool {
        !self.with_verb(|extender| &extender.bind_verb).is_empty()
    }

    /// Has the extender that binds pods bind this one. Returns false if that is left to the scheduler.
    pub(super) async fn bind(&self, node: &Str) -> Result<bool, ExtenderError> {
        let Some((extender, client, verb)) = self.with_verb(|extender| &extender.bind_verb).pop() else {
            return Ok(false);
        };
        let meta = &self.pod.meta;
        let request = json!({"PodName": meta.name, "PodNamespace": meta.namespace, "PodUID": meta.uid, "Node": node});
        let reply = client.call(verb, &request).await.map_err(Into::into).and_then(|reply| Ok(replies::check(&reply)?));
        Ok(self.excuse(extender, reply)?.is_some())
    }

    /// Turns the failure of an extender that is `ignorable` into `None`.
    fn excuse<T>(&self, extender: &Extender, outcome: Result<T, ExtenderError>) -> Result<Option<T>, ExtenderError> {
        match outcome {
            Err(error) if extender.ignorable => {
                self.warn(&error);
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }

    fn warn(&self, error: &dyn std::error::Error) {
        tracing::warn!(
            "going on without an extender for {}: {}",
            self.pod.meta.key(),
            error.to_string().escape_debug()
        );
    }
}
