//! The search for the least disruptive eviction. It tries nodes in the order of their bounds, and stops once no other
//! can be better. Of nodes that tie, it takes the one with the least id.

use plimsoll_model::{CPU, MEMORY, Str};

use super::table::{Outcomes, Table};
use super::trial::{FilterTrial, RoomTrial};
use super::victims::{Disruption, EmptiedNode, LowerPod};
use super::{DefaultPreemption, Rejection};
use crate::framework::{Handle, PostFilterResult};
use crate::sets::{NodeId, NodeSet};

/// The search for one pod.
pub(super) struct Search<'a, H> {
    handle: &'a mut H,
    table: &'a Table,
    /// The nodes whose pods matter to the filters by more than the room that they take.
    entangled: NodeSet,
}

impl<'a, H: Handle<DefaultPreemption>> Search<'a, H> {
    /// Searches these nodes, for which the table is up to date. If no eviction helps, the handle hears why.
    pub(super) fn run(
        handle: &'a mut H,
        table: &'a Table,
        outcomes: &mut Outcomes,
        needs: &[(Str, i64)],
        nodes: &NodeSet,
    ) -> PostFilterResult {
        let with_victims = nodes.and(&table.with_lower_pods);
        handle.count_rejection(Rejection::NoVictims, nodes.len() - with_victims.len());
        if with_victims.is_empty() {
            return PostFilterResult::Useless;
        }
        let entangled = handle.nodes_with_affecting_pods().and(&with_victims);
        let plain = with_victims.minus(&entangled);
        let mut candidates = handle.passing_given_room(plain.clone());
        candidates.unite(&entangled);

        let mut search = Self { handle, table, entangled };
        if let Some((disruption, node)) = search.best_of(candidates, needs, outcomes) {
            return search.evict_from(node, disruption);
        }
        search.handle.count_filter_rejections(&plain, &table.emptied);
        for node in search.entangled.iter() {
            FilterTrial::count_rejections(search.handle, node, table.lower_pods(node));
        }
        PostFilterResult::Useless
    }

    fn best_of(
        &mut self,
        mut untried: NodeSet,
        needs: &[(Str, i64)],
        outcomes: &mut Outcomes,
    ) -> Option<(Disruption, NodeId)> {
        let need_of = |resource: &str| needs.iter().find(|(name, _)| name == resource).map_or(0, |(_, amount)| *amount);
        let cpu_and_memory = [need_of(CPU), need_of(MEMORY)];
        let mut best: Option<(Disruption, NodeId)> = None;
        let table = self.table;
        for level in &table.bounds.levels {
            for grade in &level.grades {
                if untried.is_empty() || best.is_some_and(|(disruption, _)| disruption < grade.least) {
                    return best;
                }
                let reached = grade.room.enough_for(cpu_and_memory, &untried);
                untried.subtract(&reached);
                for node in reached.iter() {
                    if best.is_some_and(|best| best < (level.least_on(grade, node), node)) {
                        continue;
                    }
                    if let Some(disruption) = self.disruption_on(node, outcomes)
                        && best.is_none_or(|best| (disruption, node) < best)
                    {
                        best = Some((disruption, node));
                    }
                }
            }
        }
        best
    }

    fn disruption_on(&mut self, node: NodeId, outcomes: &mut Outcomes) -> Option<Disruption> {
        let is_by_needs_alone = !self.entangled.contains(node) && !self.handle.has_nominated_pods(node);
        let mut trial = || Disruption::of(&self.victims_on(node)?);
        if is_by_needs_alone { outcomes.on(node, trial) } else { trial() }
    }

    fn victims_on(&mut self, node: NodeId) -> Option<Vec<&'a LowerPod>> {
        let lower = self.table.lower_pods(node);
        if self.entangled.contains(node) {
            return FilterTrial::run(self.handle, node, lower);
        }
        let node_info = self.handle.with_nominated_pods(node, self.table.emptied.node_info(node));
        RoomTrial { handle: self.handle, node_info }.select_victims(lower)
    }

    fn evict_from(&mut self, node: NodeId, disruption: Disruption) -> PostFilterResult {
        let mut victims = self.victims_on(node).unwrap_or_default();
        victims.sort_by(|one, other| one.cmp_importance(other));
        let victims = victims.into_iter().map(|victim| victim.id).collect();
        PostFilterResult::Evict { node, victims, n_budget_violations: disruption.n_budget_violations }
    }
}
