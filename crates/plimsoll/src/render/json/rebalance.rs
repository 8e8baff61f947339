//! The JSON of `rebalance`.

use std::io::{self, Write};

use plimsoll_plan::Rebalancing;
use plimsoll_rebalance::{Held, HotNode, PlannedMove};
use serde_json::{Value, json};

use super::{Displayed, unjudged_json};

/// Writes the answer of `rebalance`.
pub(crate) fn rebalancing(out: &mut dyn Write, answer: &Rebalancing) -> io::Result<()> {
    let of_move = |planned: &PlannedMove| {
        json!({
            "pod": Displayed(planned.pod.meta.key()),
            "workload": Displayed(&planned.workload),
            "from": planned.from,
            "to": planned.to,
            "holdsRoom": planned.holds_room,
            "reason": Displayed(&planned.goal),
        })
    };
    let of_held = |held: &Held| json!({"pod": Displayed(held.pod.meta.key()), "reason": Displayed(held)});
    let of_hot = |node: &HotNode| json!({"node": node.name, "resource": node.resource.name(), "percent": node.percent});
    let output = json!({
        "moves": Value::from_iter(answer.plan.moves.iter().map(of_move)),
        "held": Value::from_iter(answer.plan.held.iter().map(of_held)),
        "stillHot": Value::from_iter(answer.plan.still_hot.iter().map(of_hot)),
        "paused": answer.plan.pause.map(Displayed),
        "hasUsage": answer.has_usage,
        "unmeasuredNodes": answer.plan.unmeasured,
        "unjudged": unjudged_json(&answer.unjudged),
    });
    super::write(out, &output)
}
