//! Plimsoll, with two more plugins. The fields of each are its `args` in `config.yaml`.

use std::process::ExitCode;

use plimsoll::{App, Filter, Node, Pod, Score};
use serde::Deserialize;

/// Keeps a node that is labelled for one team free of other teams' pods.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct TeamNodes {
    label: String,
}

impl Filter for TeamNodes {
    fn filter(&self, pod: &Pod, node: &Node) -> Result<(), String> {
        match node.label(&self.label) {
            Some(team) if pod.label(&self.label) != Some(team) => Err(format!("node(s) belonged to team {team}")),
            _ => Ok(()),
        }
    }
}

/// Prefers the node with the lowest price in its label.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct LowPrice {
    label: String,
    /// This price scores 0, as does a node that has none.
    highest_price: f64,
}

impl Score for LowPrice {
    fn score(&self, _: &Pod, node: &Node) -> u8 {
        let price = node.label(&self.label).and_then(|text| text.parse::<f64>().ok());
        price.map_or(0, |price| (100.0 - 100.0 * price / self.highest_price).round() as u8)
    }
}

fn main() -> ExitCode {
    App::new().with_filter::<TeamNodes>("TeamNodes").with_score::<LowPrice>("LowPrice").main()
}
