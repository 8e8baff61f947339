//! The JSON of `explain` for a pod or a workload.

use std::collections::BTreeMap;
use std::io::{self, Write};

use plimsoll_model::{CPU, MEMORY};
use plimsoll_plan::{Answer, Eviction, Outcome};
use plimsoll_scheduler::{Failure, Load, NodeReport, Verdict};
use serde::Serialize;
use serde_json::{Value, json};

use super::fixes::fixes_json;
use super::pools::{nodes_added_json, refusals_json};
use super::{Displayed, unjudged_json};
use crate::render::load::{LoadPercents, ResourcePercents};
use crate::render::words;

/// Writes the answer of `explain` for a pod or a workload.
pub(crate) fn answer(out: &mut dyn Write, answer: &Answer) -> io::Result<()> {
    let (node, message) = match &answer.outcome {
        Outcome::Fits(node) => (Some(node.as_str()), None),
        Outcome::Pending(failure) => (None, Some(failure.to_string())),
        Outcome::Refused(rejection) => (None, Some(words::rejection(rejection))),
        Outcome::Stalled(stalled) => (None, Some(words::stalled(stalled))),
    };
    let output = AnswerOutput {
        pod: answer.pod.meta.key().to_string(),
        node,
        message,
        bound_to: answer.bound_to.as_deref(),
        nodes: answer.nodes.iter().map(|node| NodeOutput::new(node, &answer.outcome)).collect(),
        preemption: answer.preemption.as_ref().map(preemption_json),
        nodes_added: nodes_added_json(answer.node_added.as_slice()),
        pools: refusals_json(&answer.pools),
        fixes: fixes_json(&answer.fixes),
        unjudged: unjudged_json(&answer.unjudged),
    };
    super::write(out, &output)
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct AnswerOutput<'a> {
    pod: String,
    node: Option<&'a str>,
    message: Option<String>,
    bound_to: Option<&'a str>,
    nodes: Vec<NodeOutput<'a>>,
    preemption: Option<Value>,
    nodes_added: Value,
    pools: Value,
    fixes: Value,
    unjudged: Value,
}

#[derive(Serialize)]
struct NodeOutput<'a> {
    name: &'a str,
    feasible: bool,
    /// The scores of a feasible node, or the plugin and the reasons that reject another.
    #[serde(flatten)]
    verdict: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    load: Option<Value>,
}

impl<'a> NodeOutput<'a> {
    fn new(node: &'a NodeReport, outcome: &Outcome) -> Self {
        Self {
            name: &node.name,
            feasible: matches!(node.verdict, Verdict::Feasible(_)),
            verdict: verdict_json(&node.verdict, outcome),
            load: node.load.as_ref().map(load_json),
        }
    }
}

fn verdict_json(verdict: &Verdict, outcome: &Outcome) -> Value {
    match verdict {
        Verdict::Feasible(scores) => {
            let by_plugin: BTreeMap<_, _> = scores.iter().map(|(plugin, score)| (plugin.name(), score)).collect();
            json!({"scores": by_plugin, "total": verdict.total()})
        }
        Verdict::Rejected { plugin, reasons, causes } => {
            let reasons: Vec<_> = reasons.iter().map(Displayed).collect();
            let details: Vec<_> = causes.iter().map(words::cause).collect();
            json!({"plugin": plugin.name(), "reasons": reasons, "details": details})
        }
        Verdict::NotTried => match outcome {
            Outcome::Pending(failure) => early_failure_json(failure),
            Outcome::Fits(_) | Outcome::Refused(_) | Outcome::Stalled(_) => json!({}),
        },
    }
}

/// A pod that fails before any node is looked at has that failure as its reason on every node.
fn early_failure_json(failure: &Failure) -> Value {
    match failure {
        Failure::Refused { plugin, reason, .. } => {
            json!({"plugin": plugin.name(), "reasons": [Displayed(reason)], "details": []})
        }
        _ => {
            let plugin = failure.plugin().map(|plugin| plugin.name());
            json!({"plugin": plugin, "reasons": [Displayed(failure)], "details": []})
        }
    }
}

fn load_json(load: &Load) -> Value {
    let LoadPercents { cpu, memory } = LoadPercents::new(load);
    json!({CPU: percents_json(&cpu), MEMORY: percents_json(&memory)})
}

fn percents_json(percents: &ResourcePercents) -> Value {
    json!({"measuredPercent": percents.measured, "expectedPercent": percents.expected, "peakPercent": percents.peak})
}

fn preemption_json(eviction: &Eviction) -> Value {
    json!({"node": eviction.node, "victims": Vec::from_iter(eviction.victims.iter().map(Displayed))})
}
