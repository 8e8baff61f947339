//! The rebalancer of `run`. Here a held room cannot be lost, so each move is made in the second of its plan.

use std::sync::Arc;

use plimsoll_cluster::{Cluster, PodIndex};
use plimsoll_load::Forecast;
use plimsoll_model::{Move, MovePhase, Object, Pod, RebalancePolicySpec};
use plimsoll_rebalance::{Pace, REMEMBERED_SECONDS, Rebalancer, Situation, Usage, is_plimsolls};
use plimsoll_scheduler::Profiles;

use crate::clock::Clock;
use crate::load::Load;

pub(crate) struct Rebalancing {
    rebalancer: Rebalancer,
    policy: RebalancePolicySpec,
    profiles: Profiles,
    /// The moves that still bear on new ones, oldest first.
    past: Vec<Arc<Move>>,
    /// The replacement of each of those, if one was placed.
    replacements: Vec<Option<PodIndex>>,
    pub(crate) n_moves: usize,
}

impl Rebalancing {
    pub(crate) fn new(objects: &[Object], profiles: &Profiles) -> Self {
        Self {
            rebalancer: Rebalancer::default(),
            policy: RebalancePolicySpec::among(objects),
            profiles: profiles.clone(),
            past: Vec::new(),
            replacements: Vec::new(),
            n_moves: 0,
        }
    }

    /// Makes one pass on a cluster that is at rest, and carries its moves out.
    pub(crate) fn pass(&mut self, cluster: &mut Cluster, forecast: &Forecast, load: &Load<'_>, clock: Clock) {
        let now = clock.unix();
        self.follow_past_moves(cluster, now);
        let of_pod = |index: PodIndex, _: &Pod| load.sampled(index, clock).map(|pod| pod.usage.amounts());
        let situation = Situation {
            policy: &self.policy,
            now,
            usage: Some(&Usage { forecast, of_pod: &of_pod, max_age: self.profiles.max_sample_age() }),
            past: &self.past,
            is_ours: &|scheduler| is_plimsolls(scheduler, &self.profiles),
            pace: Pace::Now,
        };
        let plan = self.rebalancer.pass(cluster, &situation);
        if self.policy.dry_run {
            return;
        }
        for planned in plan.moves {
            let replacement = cluster.evict_and_replace(planned.index, planned.holds_room.then_some(&planned.to));
            let mut record = planned.record(now);
            record.status.phase = MovePhase::Evicted;
            self.past.push(Arc::new(record));
            self.replacements.push(replacement.ok());
            self.n_moves += 1;
        }
    }

    fn follow_past_moves(&mut self, cluster: &Cluster, now: i64) {
        let n_forgotten = self.past.partition_point(|record| record.spec.planned_at.0 + REMEMBERED_SECONDS <= now);
        self.past.drain(..n_forgotten);
        self.replacements.drain(..n_forgotten);
        for (record, replacement) in self.past.iter_mut().zip(&self.replacements) {
            let phase = match replacement.map(|pod| &cluster[pod].state) {
                _ if record.status.phase.has_ended() => continue,
                Some(state) if state.is_ready() => MovePhase::Completed,
                Some(state) if state.is_gone() => MovePhase::Cancelled,
                _ if now >= record.spec.expires_at.0 => MovePhase::Failed,
                _ => continue,
            };
            Arc::make_mut(record).status.phase = phase;
        }
    }
}
