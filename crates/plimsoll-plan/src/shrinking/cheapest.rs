//! The search for the cheapest fleet. It starts from the best of a few whole plans, and then changes one node at a time.

use std::sync::Arc;

use foldhash::HashSet;
use plimsoll_model::{CPU, MEMORY, Node, Str};

use super::player::{Player, Steps};

/// Small nodes lose more to DaemonSets, and large ones more to the last that is partly empty. Each size is tried.
const MAX_NODE_CPUS: [Option<i64>; 4] = [Some(64_000), Some(16_000), Some(32_000), None];
/// One in so many of the nodes that pools can replace is replaced, of those that are used least.
const SHARES: [usize; 3] = [1, 2, 4];
/// A saving below this is a rounding error.
const MIN_SAVING: f64 = 1e-6;

/// Returns steps that have been played. With none, the fleet is the cheapest that was found.
pub(super) fn search(player: &mut Player<'_>, present: &[Arc<Node>]) -> Steps {
    let mut nodes = present.to_vec();
    player.keep_drainable(&mut nodes);
    // The nodes that cost most for what they hold come first.
    nodes.sort_by_cached_key(|node| -(idle_cost(player, node) * 1e6) as i64);

    let emptied = player.empty_one_by_one(&nodes);
    let mut plans = replacements(player, &nodes, &emptied);
    plans.push(Steps { added: Vec::new(), drained: emptied });
    plans.sort_by(|left, right| player.saving(right).total_cmp(&player.saving(left)));
    let mut best = Steps::default();
    for plan in plans {
        // Mending a plan only makes it dearer.
        let may_be_better = player.saving(&plan) > player.saving(&best) + MIN_SAVING;
        if may_be_better && (best.drained.is_empty() || !player.is_spent()) {
            let mended = player.carry_out(plan);
            take_if_cheaper(player, &mut best, mended);
        }
    }
    while !player.is_spent() && improve(player, &mut best, &nodes) {}
    best
}

/// The part of a node's price that is paid for what its pods do not request, by the resource that is fuller.
fn idle_cost(player: &Player<'_>, node: &Node) -> f64 {
    let requests: Vec<_> =
        player.movable_pods(node).into_iter().map(|pod| player.cluster[pod].pod.spec.requests()).collect();
    let share = |name| {
        requests.iter().map(|it| it.amount(name) as f64).sum::<f64>() / node.allocatable.amount(name).max(1) as f64
    };
    player.cluster.pools().price_of(node).hourly * (1.0 - share(CPU).max(share(MEMORY)))
}

/// Plans in which some of the pools' nodes give way to what the pools would add for their pods. None has been played.
fn replacements(player: &mut Player<'_>, nodes: &[Arc<Node>], emptied: &[Arc<Node>]) -> Vec<Steps> {
    let pools = player.cluster.pools().clone();
    let is_replaceable = |node: &&Arc<Node>| pools.of_node(node).is_some_and(|pool| pools[pool].grows());
    let mut replaceable: Vec<Arc<Node>> = nodes.iter().filter(is_replaceable).cloned().collect();
    let spare: Vec<Arc<Node>> = emptied.iter().filter(|node| !is_replaceable(node)).cloned().collect();
    let mut plans = Vec::new();
    for (share, max_node_cpu) in MAX_NODE_CPUS.into_iter().flat_map(|max_cpu| SHARES.map(|share| (share, max_cpu))) {
        while player.cluster.grows() && replaceable.len() >= share && !player.is_half_spent() {
            let drained = [&spare[..], &replaceable[..replaceable.len() / share]].concat();
            let outcome = player.replace_at_once(&drained, max_node_cpu);
            let short: HashSet<&Str> = outcome.short.iter().collect();
            let n_before = replaceable.len();
            // A pool at its limit cannot replace all its nodes at once, but may replace half of them.
            let mut stays = false;
            replaceable.retain(|node| {
                stays = short.contains(&node.meta.name) && !stays;
                !stays
            });
            if replaceable.len() == n_before {
                plans.push(Steps { added: outcome.further, drained });
                break;
            }
        }
    }
    plans
}

/// Tries to do without each node in turn, old or new, or with something cheaper in its place. Says if any try paid.
fn improve(player: &mut Player<'_>, best: &mut Steps, nodes: &[Arc<Node>]) -> bool {
    let mut has_improved = false;
    for added in best.added.clone().iter().rev() {
        if !player.is_spent() {
            let mut fewer = best.clone();
            fewer.added.retain(|other| other.node.meta.name != added.node.meta.name);
            let completed = player.complete(fewer);
            has_improved |= take_if_cheaper(player, best, completed);
        }
    }
    for node in nodes {
        if !player.is_spent() {
            let longer = player.also_drain(best, node);
            has_improved |= take_if_cheaper(player, best, longer);
        }
    }
    has_improved
}

fn take_if_cheaper(player: &Player<'_>, best: &mut Steps, other: Option<Steps>) -> bool {
    let cheaper = other.filter(|other| player.saving(other) > player.saving(best) + MIN_SAVING);
    cheaper.map(|cheaper| *best = cheaper).is_some()
}
