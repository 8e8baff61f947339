//! The outcome of a run, with what is worth saying about the state in which it ends.

use foldhash::HashSet;
use plimsoll_cluster::Remark;
use plimsoll_manifest::{Diagnostic, TraceMetric};
use plimsoll_scheduler::Failure;

use super::Simulation;
use crate::notes::{Notes, Topic};
use crate::outcome::Outcome;

impl Simulation<'_> {
    pub(super) fn outcome(&mut self) -> Outcome {
        let mut notes = std::mem::take(&mut self.notes);
        self.note_series(&mut notes);
        self.note_what_waits(&mut notes);
        let mut diagnostics = notes.into_diagnostics();
        diagnostics.extend(self.closing_notes());
        diagnostics.extend(self.sizing.closing_notes());
        let mut remarks = self.cluster.remarks_on_input();
        // Here the sizer does run.
        remarks.retain(|remark| !matches!(remark, Remark::SizedElsewhere(_)));
        Outcome {
            policy: self.policy.clone(),
            figures: self.tally.figures(),
            timeline: self.tally.timeline(&self.load),
            stays: std::mem::take(&mut self.load.stays),
            sizes: std::mem::take(&mut self.load.sizes),
            resizes: self.sizing.counts(),
            n_moves: self.rebalancing.as_ref().map(|rebalancing| rebalancing.n_moves),
            node_changes: self.node_remover.as_ref().map(|_| {
                let n_removed = self.load.nodes.iter().filter(|node| node.hourly_price.is_none()).count();
                (self.cluster.added_nodes().len(), n_removed)
            }),
            is_cost_estimated: self.load.nodes.iter().any(|it| self.cluster.pools().price_of(&it.node).is_estimate),
            n_pending: self.cluster.n_unbound(),
            n_refused: self.cluster.refusals().map(|refusal| refusal.n_pods).sum(),
            unjudged: self.cluster.unjudged().cloned().collect(),
            remarks,
            diagnostics,
        }
    }

    /// Notes where the load file and the workloads do not match.
    fn note_series(&self, notes: &mut Notes) {
        let have_run: HashSet<&str> = self.load.stays.iter().map(|stay| &*stay.workload).collect();
        let mut names = HashSet::default();
        for (_, series) in self.load.series_from(0) {
            let has_had_pods = have_run.contains(&*series.name) || !series.pods.is_empty();
            if has_had_pods && series.rows.iter().all(|row| row.metric == TraceMetric::MemMib) {
                notes.add(Topic::NO_CPU_ROW, &series.id);
            }
            if has_had_pods && matches!(series.id.kind.as_str(), "Job" | "CronJob") {
                notes.add(Topic::ENDLESS_JOB, &series.id);
            }
            if !names.insert(&series.id.key) && !series.rows.is_empty() {
                notes.add(Topic::SHARED_SERIES, &series.name);
            }
        }
        for row in self.script.trace.rows.iter().filter(|row| !names.contains(&row.workload)) {
            notes.add(Topic::UNUSED_ROW, &row.workload);
        }
    }

    /// Notes the rollouts, pods and drains that have not come to an end.
    fn note_what_waits(&self, notes: &mut Notes) {
        for (_, workload) in self.cluster.workloads().filter(|(_, workload)| workload.n_old() > 0) {
            notes.add(Topic::OLD_PODS_LEFT, &workload.id);
        }
        for (_, pod) in self.cluster.pods() {
            let Some(failure) = pod.state.failure() else { continue };
            notes.add(Topic::PENDING, pod.pod.meta.key());
            if let Failure::UnknownScheduler(name) = &**failure {
                notes.add(Topic::UNKNOWN_SCHEDULER, name);
            }
        }
        for evacuation in self.drains.iter().flat_map(|drain| drain.evacuations()) {
            if evacuation.denied.iter().any(|(_, denial)| !denial.budgets().is_empty()) {
                notes.add(Topic::DRAIN_WAITS, &evacuation.node);
            }
        }
    }

    fn closing_notes(&self) -> Vec<Diagnostic> {
        let mut notes = Vec::new();
        if let Some((pod, failure)) = self.cluster.pods().rev().find_map(|(_, it)| Some((&it.pod, it.state.failure()?)))
        {
            notes.push(format!("{} is Pending: {failure}", pod.meta.key()));
        }
        if !self.cluster.preempted().is_empty() {
            notes.push(format!("pods were preempted ({})", self.cluster.preempted().len()));
        }
        if let [.., before, last] = self.script.trace.times[..]
            && last + (last - before) < self.script.scenario.duration
        {
            notes.push(format!("the load file ends at {last} s, and its last values hold from then on"));
        }
        notes.into_iter().map(Diagnostic::note).collect()
    }
}
