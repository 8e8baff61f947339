//! Nodes' measured and expected load, in an explanation.

use std::cmp::Reverse;
use std::io::{self, Write};

use plimsoll_model::{CPU, MEMORY};
use plimsoll_plan::{Answer, Outcome};
use plimsoll_scheduler::Load;
use serde_json::{Value, json};

use super::table::Table;
use super::{BOLD, counted, styled};

/// In the order of the scores, with the nodes that were rejected last.
pub(super) fn write(out: &mut dyn Write, answer: &Answer, most: usize) -> io::Result<()> {
    let mut nodes = Vec::from_iter(answer.nodes.iter().filter_map(|node| Some((node, node.load?))));
    if nodes.is_empty() {
        return Ok(());
    }
    let is_chosen = |name| matches!(&answer.outcome, Outcome::Fits(node) if node == name);
    nodes.sort_by_key(|&(node, _)| (!is_chosen(&node.name), Reverse(node.verdict.total())));
    let mut table = Table::new(["NODE", "CPU", "EXPECTED", "PEAK", "MEMORY", "EXPECTED", "PEAK"]);
    for (node, load) in nodes.iter().take(most) {
        let cell = |share: Option<f32>| share.map_or("-".into(), |share| format!("{:.0}%", percent(share)));
        table.push(
            [node.name.to_string()].into_iter().chain([0, 1].into_iter().flat_map(|i| shares(load, i).map(cell))),
        );
    }
    writeln!(
        out,
        "\n{}: as measured, in the next half hour, and at its peak in a day",
        styled(BOLD, "Load without the pod")
    )?;
    table.write(out)?;
    if nodes.len() > most {
        writeln!(out, "... and {} (-o wide shows all)", counted(nodes.len() - most, "more node"))?;
    }
    Ok(())
}

pub(super) fn json(load: &Load) -> Value {
    let resource = |i| {
        let [measured, expected, peak] = shares(load, i).map(|share| share.map(percent));
        json!({"measuredPercent": measured, "expectedPercent": expected, "peakPercent": peak})
    };
    json!({CPU: resource(0), MEMORY: resource(1)})
}

fn shares(load: &Load, resource: usize) -> [Option<f32>; 3] {
    [load.measured.map(|it| it[resource]), Some(load.expected[resource]), Some(load.peak[resource])]
}

fn percent(share: f32) -> f64 {
    (f64::from(share) * 1000.0).round() / 10.0
}
