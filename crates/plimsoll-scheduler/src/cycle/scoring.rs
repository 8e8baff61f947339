//! Score: the feasible node with the highest total.
//!
//! A node's total has two parts. Scores from labels and counts take few values, and add up to a bonus for each of a few
//! tiers of nodes. Scores from resources differ on every node, and are in one table: that of the two resource plugins,
//! or LoadAware's while it has usage to go by. The best node of each tier is then found in the table.
//!
//! Upstream: `prioritizeNodes` and `selectHost` in `pkg/scheduler/schedule_one.go`.

use std::collections::BTreeMap;

use plimsoll_model::stable_hash;

use super::filtering::Reasons;
use super::state::CycleState;
use crate::framework::{BuiltInPlugin, ScoreBasis, Scored};
use crate::kernel::{self, BestBlock};
use crate::plugins::load_aware::LoadAware;
use crate::plugins::node_resources::NodeResourcesFit;
use crate::plugins::{ListedPlugin, Plugin, with_plugin};
use crate::profile::WeightedPlugin;
use crate::sets::{LANES, NodeId, NodeSet, Tiers};

/// While nodes are scored by their usage, a score that nobody has asked for is divided by this.
const UNASKED_DIVISOR: i64 = 8;

/// The table that holds the part of each node's total that comes from resources.
#[derive(Clone, Copy)]
pub(crate) struct ScoreTable {
    /// Whether the table is by usage, and not by requests.
    is_by_usage: bool,
    /// No score in the table is above this.
    max_score: i64,
}

/// What turns a plugin's score into its part of a node's total.
#[derive(Clone, Copy)]
pub(crate) struct Weighting {
    weight: i64,
    is_reduced: bool,
}

impl Weighting {
    pub(crate) fn apply(self, score: i64) -> i64 {
        if self.is_reduced { score * self.weight / UNASKED_DIVISOR } else { score * self.weight }
    }
}

/// The best that has been found among the tiers so far.
struct Leader<'a> {
    total: i64,
    found: BestBlock,
    tier: &'a NodeSet,
}

impl CycleState<'_> {
    /// Brings the tables up to date for the pod, and says which is to be used. That by requests is always needed, since
    /// it also says where the pod fits.
    #[inline]
    pub(crate) fn refresh_score_tables(&mut self) -> ScoreTable {
        let isa = self.cache.isa;
        let states = &mut self.cache.plugin_states;
        let size = NodeResourcesFit::class_state(&self.class.plugin_states);
        NodeResourcesFit::plugin_state_mut(states).refresh(size, &self.cache.cluster, isa);

        let outlook = LoadAware::cycle_state(&self.plugin_states);
        match self.profile.plugin::<LoadAware>().refresh_table(outlook, LoadAware::plugin_state_mut(states), isa) {
            Some(max_score) => ScoreTable { is_by_usage: true, max_score },
            None => ScoreTable { is_by_usage: false, max_score: self.plugin::<NodeResourcesFit>().max_table_score() },
        }
    }

    /// Runs Filter and Score. It is `None` if no node is feasible.
    pub(crate) fn find_best_node(&mut self, table: ScoreTable) -> Option<NodeId> {
        let feasible = self.filter_cluster(Reasons::Skip).feasible;
        if feasible.is_empty() {
            return None;
        }
        let bonuses = self.bonuses(feasible, table);
        self.best_node(&bonuses, table)
    }

    /// Runs Score on these feasible nodes, each with an amount that is added to its total.
    pub(super) fn best_with_bonuses(&mut self, nodes: &[(NodeId, i64)], table: ScoreTable) -> Option<NodeId> {
        let mut by_bonus = BTreeMap::<i64, NodeSet>::new();
        for (node, bonus) in nodes {
            by_bonus.entry(*bonus).or_default().set(*node, true);
        }
        let least = *by_bonus.first_key_value()?.0;
        let mut bonuses = self.bonuses(nodes.iter().map(|(node, _)| *node).collect(), table);
        for (bonus, nodes) in by_bonus {
            bonuses.update(&nodes, |sum| sum.saturating_add(bonus.saturating_sub(least)).min(i64::MAX / 2));
        }
        bonuses.merge();
        self.best_node(&bonuses, table)
    }

    /// One plugin's scores of the feasible nodes.
    #[inline]
    pub(crate) fn score_by(&self, plugin: Plugin, feasible: &NodeSet) -> Scored {
        with_plugin!(
            plugin,
            P => self.plugin::<P>().score(&self.context(), feasible),
            name => self.profile.registered.score(name, self.pod, &self.cluster().nodes, feasible),
        )
    }

    /// How the plugin's scores count beside this table. It is `None` if they do not.
    pub(crate) fn weighting(&self, scorer: WeightedPlugin, table: ScoreTable) -> Option<Weighting> {
        let WeightedPlugin { plugin, weight } = scorer;
        if !table.is_by_usage {
            return Some(Weighting { weight, is_reduced: false });
        }
        match with_plugin!(plugin, P => self.plugin::<P>().score_basis(&self.context()), _ => ScoreBasis::Asked) {
            ScoreBasis::Asked => Some(Weighting { weight, is_reduced: false }),
            ScoreBasis::Unasked => Some(Weighting { weight, is_reduced: true }),
            ScoreBasis::Requests => None,
        }
    }

    /// The feasible nodes by the sum of their scores outside the table, highest first.
    fn bonuses(&self, feasible: NodeSet, table: ScoreTable) -> Tiers<i64> {
        let mut sums: Option<Tiers<i64>> = None;
        for scorer in &self.profile.enabled.score {
            // What is the same for all nodes cannot change the winner.
            let Scored::Tiers(scores) = self.score_by(scorer.plugin, &feasible) else { continue };
            if scores.len() <= 1 {
                continue;
            }
            let Some(weighting) = self.weighting(*scorer, table) else { continue };
            match &mut sums {
                None => sums = Some(scores.map(|score| weighting.apply(score))),
                Some(sums) => sums.combine(&scores, 0, |sum, score| sum + weighting.apply(score)),
            }
        }
        sums.unwrap_or_else(|| Tiers::uniform(feasible, 0))
    }

    /// The node with the highest sum of its bonus and its score in the table.
    fn best_node(&mut self, bonuses: &Tiers<i64>, table: ScoreTable) -> Option<NodeId> {
        let cluster = &self.cache.cluster;
        let states = &mut self.cache.plugin_states;
        let scores = if table.is_by_usage {
            LoadAware::plugin_state_mut(states).table_mut()
        } else {
            NodeResourcesFit::plugin_state_mut(states).current_mut()
        };
        // Ties go to the first node from a place that the pod's name picks.
        let start = NodeId::new((stable_hash(&self.pod.meta.name.as_bytes()) % cluster.nodes.n_ids() as u64) as usize);
        let mut leader: Option<Leader<'_>> = None;
        for (bonus, tier) in bonuses.iter() {
            let to_beat = leader.as_ref().map_or(-1, |leader| leader.total - bonus);
            if to_beat >= table.max_score {
                break;
            }
            let columns = &cluster.resources.columns;
            if let Some(found) =
                kernel::best_block(self.cache.isa, columns, scores, tier.words(), start.block(), to_beat as i32)
            {
                leader = Some(Leader { total: bonus + i64::from(found.score), found, tier });
            }
        }
        let Leader { found, tier, .. } = leader?;
        let mut nodes = (0..LANES).map(|offset| found.block.node((start.lane() + offset) % LANES));
        nodes.find(|node| tier.contains(*node) && scores.get(*node) == found.score)
    }
}
