//! LoadAware's scores for the last pod. Its replicas tend to follow it, and cost only the blocks that have changed.

use std::sync::LazyLock;

use plimsoll_load::{N_SPANS, Outlook, SPANS, per_resource};

use super::kernel::{self, LoadFormula};
use super::node_loads::NodeLoads;
use crate::kernel::{Isa, Scores};

/// The mean time for which a pod is taken to stay, in half hours. It is short, since later hours are less sure.
const MEAN_STAY: f32 = 16.0;

/// For each span of the day ahead, the chance that the pod's stay ends within it, which is how much the span counts.
static SPAN_WEIGHTS: LazyLock<[f32; N_SPANS]> =
    LazyLock::new(|| SPANS.map(|span| (-(span.from as f32) / MEAN_STAY).exp() - (-(span.to as f32) / MEAN_STAY).exp()));

#[derive(Default)]
pub(super) struct ScoreTable {
    /// The pod that the scores are for.
    formula: LoadFormula,
    /// For each block of nodes, the version of its risks that was scored.
    versions: Vec<u64>,
    pub(super) scores: Scores,
}

impl ScoreTable {
    /// Brings the scores up to date for a pod with this outlook.
    pub(super) fn refresh(&mut self, outlook: &Outlook, weight: i64, loads: &NodeLoads, isa: Isa) {
        let formula = formula(outlook, weight, loads);
        if self.formula != formula {
            self.formula = formula;
            self.versions.clear();
        }
        self.versions.resize(loads.risks.len(), 0);
        self.scores.resize(loads.risks.len());
        kernel::score_by_risk(isa, &loads.risks, &formula, &mut self.versions, &mut self.scores);
    }
}

fn formula(outlook: &Outlook, weight: i64, loads: &NodeLoads) -> LoadFormula {
    // A pod that uses nothing at all still prefers a cool node.
    let usage = outlook.at_least([1.0; 2]).usage;
    let mut shares: [f32; N_SPANS] =
        std::array::from_fn(|span| SPAN_WEIGHTS[span] * usage[span] / loads.mean_allocatable[SPANS[span].resource]);
    let total: f32 = shares.iter().sum();
    for share in &mut shares {
        *share /= total;
    }
    let size = per_resource(|resource| {
        let spans = || (0..N_SPANS).filter(|span| SPANS[*span].resource == resource);
        let weighted_usage: f32 = spans().map(|span| shares[span] * usage[span]).sum();
        let total_share: f32 = spans().map(|span| shares[span]).sum();
        weighted_usage / total_share.max(f32::MIN_POSITIVE)
    });
    LoadFormula { shares, size, weight: weight as f32 }
}
