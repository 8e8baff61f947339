//! A smaller or a cheaper fleet, as steps that can be carried out: add these nodes, and then drain those.
//!
//! Every answer here has been played as `plan --drain` plays it, with budgets and with the scheduler's own choices.
//! Effort is counted in changes to the cluster and not in time, so the same input gives the same answer.

mod bound;
mod cheapest;
mod player;

use std::sync::Arc;

use foldhash::HashSet;
use plimsoll_cluster::{AddedNode, Cluster, Unjudged};
use plimsoll_model::{Node, Str, ZONE_LABEL};
use plimsoll_pools::Price;

use crate::check::{self, Finding};
use crate::settings::Progress;
use crate::settled::Settled;
use player::{Player, Steps};

/// Two runs of `check` would be most of the work on a larger cluster, so there they are made only on request.
pub const MAX_NODES_CHECKED_UNASKED: usize = 500;

/// When a smaller fleet is held to `check`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Checking {
    /// It is if the cluster has at most [`MAX_NODES_CHECKED_UNASKED`] nodes.
    #[default]
    UnlessLarge,
    /// It is, whatever the cluster's size.
    Always,
}

/// Steps that have been played, and after which every pod runs that ran before.
#[derive(Clone, Debug, Default)]
pub struct Removal {
    /// The nodes to add first.
    pub nodes_added: Vec<AddedNode>,
    /// The nodes to cordon, and then to drain in this order.
    pub drain_order: Vec<Str>,
    /// What `check` finds without those nodes and not with them. It is `None` if no check was made.
    pub gives_up: Option<Vec<Finding>>,
    /// What there were several of, and only one is left. `check` has no trial of losing that.
    pub leaves_one: Option<FailureDomain>,
}

/// Something that can be lost as a whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureDomain {
    /// A node.
    Node,
    /// A zone.
    Zone,
}

/// The answer of `capacity --cheapest`.
#[derive(Clone, Debug)]
pub struct Cheapest {
    /// What an hour of the input's nodes costs.
    pub now: Price,
    /// What an hour of the cheapest fleet that was found costs.
    pub best: Price,
    /// No fleet of the present nodes and the pools' types holds the pods for less.
    pub lower_bound: f64,
    /// How to get there.
    pub removal: Removal,
    /// How many pods are Pending or refused, before as after.
    pub n_unplaced: usize,
    /// Whether the search stopped at its limit of steps, so that a longer one might find a cheaper fleet.
    pub is_out_of_steps: bool,
    /// What the answer could not cover.
    pub unjudged: Vec<Unjudged>,
}

impl Settled<'_> {
    /// Searches for the cheapest fleet that holds the pods, among the present nodes and the types of the pools.
    pub fn cheapest(&mut self, checking: Checking, progress: Progress<'_>) -> Cheapest {
        self.let_time_pass();
        let mut unjudged = self.unjudged();
        let cluster = &mut self.cluster;
        // The nodes that the input needs beyond its own are a part of every answer.
        let needed = cluster.added_nodes().to_vec();
        let is_needed = |node: &Node| needed.iter().any(|added| added.node.meta.name == node.meta.name);
        let present: Vec<Arc<Node>> = cluster.nodes().filter(|node| !is_needed(node)).cloned().collect();
        let now = present.iter().map(|node| cluster.pools().price_of(node)).sum();

        let mut player = Player::new(cluster, true, progress);
        let steps = cheapest::search(&mut player, &present);
        let is_out_of_steps = player.is_spent();
        let best = player.price_after(&steps);
        let lower_bound = bound::lower_bound(cluster).min(best.hourly);
        let mut removal = describe(cluster, steps, checking, &mut unjudged);
        removal.nodes_added.splice(0..0, needed);
        let n_refused: usize = cluster.refusals().map(|refusal| refusal.n_pods).sum();
        Cheapest {
            now,
            best,
            lower_bound,
            removal,
            n_unplaced: cluster.n_unbound() + n_refused,
            is_out_of_steps,
            unjudged,
        }
    }

    /// Finds an order in which as many nodes as a packing can do without are drained, or as nearly as many as it can.
    /// The packing's own `removable` nodes are tried first.
    pub(crate) fn drain_order(&mut self, removable: &[Str], checking: Checking, progress: Progress<'_>) -> Removal {
        let steps = self.steps_to_drain(removable, progress);
        describe(&mut self.cluster, steps, checking, &mut Vec::new())
    }

    /// The same for a cluster that has been changed since `check` gave the `known` findings, if it was run.
    pub(crate) fn drain_order_after_change(
        &mut self,
        removable: &[Str],
        known: Option<&[Finding]>,
        progress: Progress<'_>,
    ) -> Removal {
        let steps = self.steps_to_drain(removable, progress);
        let gives_up = known.map(|known| findings_after(&mut self.cluster, &steps, known, &mut Vec::new()));
        steps.into_removal(&self.cluster, gives_up)
    }

    fn steps_to_drain(&mut self, removable: &[Str], progress: Progress<'_>) -> Steps {
        self.let_time_pass();
        let cluster = &mut self.cluster;
        let (mut chosen, mut others): (Vec<Arc<Node>>, Vec<_>) = {
            let names: HashSet<&Str> = removable.iter().collect();
            cluster.nodes().cloned().partition(|node| names.contains(&node.meta.name))
        };
        let mut player = Player::new(cluster, false, progress);
        player.keep_drainable(&mut chosen);
        let mut steps = player.carry_out(Steps { added: Vec::new(), drained: chosen.clone() }).unwrap_or_default();
        if steps.drained.len() < removable.len() && !player.is_spent() {
            player.keep_drainable(&mut others);
            others.sort_by_cached_key(|node| player.requested_cpu(node));
            for node in chosen.into_iter().chain(others) {
                if steps.drained.len() == removable.len() || player.is_spent() {
                    break;
                }
                steps = player.also_drain(&steps, &node).unwrap_or(steps);
            }
        }
        steps
    }
}

impl Checking {
    /// Whether a change to this cluster is held to `check`.
    pub(crate) fn covers(self, cluster: &Cluster) -> bool {
        self == Self::Always || cluster.nodes().count() - cluster.added_nodes().len() <= MAX_NODES_CHECKED_UNASKED
    }
}

impl Steps {
    fn into_removal(self, cluster: &Cluster, gives_up: Option<Vec<Finding>>) -> Removal {
        let drain_order: Vec<Str> = self.drained.iter().map(|node| node.meta.name.clone()).collect();
        let drained: HashSet<&Str> = drain_order.iter().collect();
        let kept = cluster.nodes().filter(|node| !drained.contains(&node.meta.name));
        let left: Vec<&Arc<Node>> = kept.chain(self.added.iter().map(|added| &added.node)).collect();
        let zones_left: HashSet<&Str> = left.iter().filter_map(|node| node.meta.labels.get(ZONE_LABEL)).collect();
        let mut zones_drained = self.drained.iter().filter_map(|node| node.meta.labels.get(ZONE_LABEL));
        let leaves_one = if left.len() == 1 && !drained.is_empty() {
            Some(FailureDomain::Node)
        } else {
            (zones_left.len() == 1 && zones_drained.any(|zone| !zones_left.contains(zone)))
                .then_some(FailureDomain::Zone)
        };
        Removal { nodes_added: self.added, drain_order, gives_up, leaves_one }
    }
}

/// Says what the steps are, and what the fleet that they leave gives up.
fn describe(cluster: &mut Cluster, steps: Steps, checking: Checking, unjudged: &mut Vec<Unjudged>) -> Removal {
    let gives_up = if steps.drained.is_empty() {
        Some(Vec::new())
    } else if checking.covers(cluster) {
        let before = check::findings_without_fixes(cluster, &[]);
        Some(findings_after(cluster, &steps, &before, unjudged))
    } else {
        None
    };
    steps.into_removal(cluster, gives_up)
}

/// What `check` finds once the steps are made, besides what is `known`.
fn findings_after(
    cluster: &mut Cluster,
    steps: &Steps,
    known: &[Finding],
    unjudged: &mut Vec<Unjudged>,
) -> Vec<Finding> {
    cluster.trial(|cluster| {
        let n_unjudged = cluster.unjudged().len();
        let grew = cluster.set_growth(false);
        steps.play(cluster);
        unjudged.extend(cluster.unjudged().skip(n_unjudged).cloned());
        let drained: Vec<_> =
            steps.drained.iter().filter_map(|it| cluster.scheduler().node(&it.meta.name)).cloned().collect();
        cluster.delete_nodes(&drained);
        cluster.settle();
        cluster.set_growth(grew);
        check::findings_without_fixes(cluster, known)
    })
}
