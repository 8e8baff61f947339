//! LoadAware: prefers the node whose risk of running hot in the day ahead the pod raises least.
//!
//! A node's risk is the sum over time of `exp(10 * load)`. The pod's part in it, over the pod's size, is turned back into
//! a load: the one that the pod would meet there when it is busy itself. The score falls with that.

use plimsoll_load::{Outlook, SPANS, Span, WorkloadId};
use plimsoll_model::{CPU, MEMORY, Pod, Str};

use crate::attempt::Attempt;
use crate::explanation::Cause;
use crate::kernel::{Isa, LoadFormula, Scores};
use crate::profile::Profile;
use crate::sets::NodeId;
use crate::sieve::Sieve;
use crate::state::Cluster;
use crate::{Plugin, Reason};

/// In half hours, the mean time for which a pod is taken to stay.
const STAY: f32 = 24.0;
/// Nobody has asked for the default spreading or for ImageLocality, and at full weight they would put pods on a hot node.
pub(crate) const UNASKED_DIVISOR: i64 = 8;
const RESOURCES: [&str; 2] = [CPU, MEMORY];

/// `None` if the profile does not use load, or there is none to use.
pub(crate) fn outlook(pod: &Pod, requests: [i64; 2], profile: &Profile, cluster: &mut Cluster) -> Option<Outlook> {
    let forecast = cluster.loads.forecast.as_ref().filter(|_| profile.uses(Plugin::LoadAware))?;
    let outlook = forecast.pod(WorkloadId::of(&pod.meta), requests.map(|it| it as f32));
    cluster.refresh_loads();
    Some(outlook)
}

/// The share of the resource that the node would be expected to use with the pod, if that is over the limit.
fn excess(attempt: &Attempt<'_>, cluster: &Cluster, node: NodeId, resource: usize) -> Option<(u32, u8)> {
    let (limit, load) = (attempt.profile.hard_limit[resource]?, &cluster.loads.nodes[node.index()]);
    let share = load.expected[resource] + attempt.outlook?.present()[resource] / cluster.allocatable(node)[resource];
    (load.measured.is_some() && share * 100.0 > f32::from(limit)).then(|| ((share * 100.0).ceil() as u32, limit))
}

pub(super) fn filter(attempt: &Attempt<'_>, cluster: &Cluster, sieve: &mut Sieve) {
    let is_daemon = attempt.pod.meta.controller.as_ref().is_some_and(|owner| owner.kind == "DaemonSet");
    if attempt.outlook.is_none() || is_daemon {
        return;
    }
    let limited = (0..2).filter(|i| attempt.profile.hard_limit[*i].is_some());
    let over = |i| {
        (
            sieve.alive.filter(|node| excess(attempt, cluster, node, i).is_some()),
            Reason::LoadLimit(Str::new_static(RESOURCES[i])),
        )
    };
    let failures = Vec::from_iter(limited.map(over));
    sieve.reject_each(failures);
}

pub(super) fn causes(reason: &Reason, attempt: &Attempt<'_>, cluster: &Cluster, node: NodeId) -> Vec<Cause> {
    let Reason::LoadLimit(resource) = reason else { return Vec::new() };
    let over = excess(attempt, cluster, node, usize::from(resource == MEMORY));
    Vec::from_iter(over.map(|(percent, limit)| Cause::Load { resource: resource.clone(), percent, limit }))
}

/// The scores for the last pod. Its replicas tend to follow it, and cost only the blocks that have changed.
#[derive(Default)]
pub(crate) struct Table {
    formula: LoadFormula,
    versions: Vec<u64>,
    scores: Scores,
}

impl Table {
    /// `None` where requests are to be scored instead.
    pub(crate) fn scores(&mut self, attempt: &Attempt<'_>, cluster: &Cluster, isa: Isa) -> Option<&mut Scores> {
        let formula = formula(&attempt.outlook?, attempt.load_weight()?, cluster);
        if std::mem::replace(&mut self.formula, formula) != formula {
            self.versions.clear();
        }
        let blocks = &cluster.loads.blocks;
        self.versions.resize(blocks.len(), 0);
        self.scores.resize(blocks.len());
        isa.score_load(blocks, &formula, &mut self.versions, &mut self.scores);
        Some(&mut self.scores)
    }
}

fn formula(outlook: &Outlook, weight: i64, cluster: &Cluster) -> LoadFormula {
    static CHANCES: std::sync::LazyLock<[f32; SPANS.len()]> = std::sync::LazyLock::new(|| {
        SPANS.map(|Span { from, to, .. }| (-(from as f32) / STAY).exp() - (-(to as f32) / STAY).exp())
    });
    // A pod that uses nothing at all still prefers a cool node.
    let usage = outlook.at_least([1.0; 2]).usage;
    let mut shares: [f32; SPANS.len()] =
        std::array::from_fn(|i| CHANCES[i] * usage[i] / cluster.loads.usual_allocatable[SPANS[i].resource]);
    let total: f32 = shares.iter().sum();
    shares.iter_mut().for_each(|share| *share /= total);
    let size = [0, 1].map(|resource| {
        let own = || (0..SPANS.len()).filter(|i| SPANS[*i].resource == resource);
        own().map(|i| shares[i] * usage[i]).sum::<f32>() / own().map(|i| shares[i]).sum::<f32>().max(f32::MIN_POSITIVE)
    });
    LoadFormula { shares, size, weight: weight as f32 }
}
