//! What a run assumed, left out or could not do. Each is said once.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;
use plimsoll_manifest::{Diagnostic, Severity, TraceMetric, some_of};
use plimsoll_model::{Key, Str, format_str};

use super::cluster::Cluster;
use super::group::Group;
use crate::WorkloadId;

#[derive(Clone, Default)]
pub(super) struct Remarks {
    said: Vec<Diagnostic>,
    /// By severity, topic and cure, the subjects.
    topics: BTreeMap<(Severity, &'static str, &'static str), BTreeSet<Str>>,
    refused: HashSet<WorkloadId>,
    /// The last pod that did not fit, and why.
    pub(super) last_failure: Option<(Key, Str)>,
    pub(super) n_preempted: usize,
}

impl Remarks {
    pub(super) fn new(said: Vec<Diagnostic>) -> Self {
        Self { said, ..Self::default() }
    }

    fn add(&mut self, severity: Severity, topic: &'static str, help: &'static str, subject: impl std::fmt::Display) {
        self.topics.entry((severity, topic, help)).or_default().insert(format_str!("{subject}"));
    }

    pub(super) fn refused(&mut self, subject: &WorkloadId, message: &str) {
        if self.refused.insert(subject.clone()) {
            self.said
                .push(Diagnostic::warning(format!("the API server would refuse what {subject} creates: {message}")));
        }
    }

    pub(super) fn unchanged(&mut self, workload: &WorkloadId) {
        self.add(
            Severity::Note,
            "an `apply` changes nothing, and starts no rollout",
            "for one, use `restart`",
            workload,
        );
    }

    pub(super) fn undrainable(&mut self, node: &Str) {
        let topic = "kubectl would cordon these and evict nothing, as they have bare pods or emptyDir volumes";
        self.add(Severity::Warning, topic, "give the event `force: true`", node);
    }

    pub(super) fn idle(&mut self, autoscaler: Str) {
        let topic = "autoscalers do nothing while they are dry runs, share a target, or have one of a kind that is not simulated";
        self.add(Severity::Warning, topic, "", autoscaler);
    }

    pub(super) fn unmeasured(&mut self, autoscaler: Str) {
        let topic = "custom and external metrics are not simulated and count as failed, so these never scale down";
        self.add(Severity::Warning, topic, "leave them only CPU and memory", autoscaler);
    }

    pub(super) fn lacks_target(&mut self, workload: &WorkloadId) {
        let topic = "autoscalers name targets that are absent for some or all of the run";
        self.add(Severity::Warning, topic, "check the names, or add them with -f", workload);
    }

    pub(super) fn not_adaptive(&mut self, autoscaler: Str) {
        let topic = "the adaptive mode needs a CPU utilization target, so these keep to their own targets";
        self.add(Severity::Warning, topic, "", autoscaler);
    }

    pub(super) fn lacks_requests(&mut self, workload: &WorkloadId) {
        let topic = "an autoscaler has a utilization target, and a container has no request to measure it by";
        self.add(Severity::Warning, topic, "give each container a request", workload);
    }

    pub(super) fn load_per_pod(&mut self, workload: &WorkloadId) {
        let topic = "autoscaled workloads have a `cpu_milli` row, so more pods do not lower what each uses";
        self.add(Severity::Warning, topic, "give their demand as `cpu_milli_total`", workload);
    }

    pub(super) fn lacks_capacity(&mut self, workload: &WorkloadId) {
        let topic = "workloads have a `cpu_milli_total` row and request no CPU, so all their demand counts as unserved";
        self.add(Severity::Warning, topic, "give their containers a CPU request", workload);
    }

    pub(super) fn lacks_autoscalers(&mut self) {
        let warning = Diagnostic::warning("--autoscaler changes nothing, as the input has no autoscaler");
        self.said.push(warning.help("add a HorizontalPodAutoscaler or an Autoscaler with -f"));
    }

    fn note_group(&mut self, group: &Group<'_>, has_run: bool) {
        let id = &group.id;
        if has_run && group.rows.iter().all(|row| row.metric == TraceMetric::MemMib) {
            self.add(Severity::Note, "with no row for their CPU in the load file, these use what they request", "", id);
        }
        if has_run && matches!(id.kind.as_str(), "Job" | "CronJob") {
            let topic = "completions and schedules are not simulated, so the pods of these run throughout";
            self.add(Severity::Warning, topic, "end one with a `delete` event", id);
        }
        if group.controller.as_ref().is_some_and(|it| it.n_old() > 0) {
            self.add(Severity::Note, "at the end, these still have pods of an earlier template", "", id);
        }
    }
}

impl Cluster<'_> {
    pub(super) fn remarks(&self) -> Vec<Diagnostic> {
        let (mut remarks, trace) = (self.remarks.clone(), &self.script.trace);
        let have_run = HashSet::from_iter(self.stays.iter().map(|stay| &*stay.workload));
        let mut keys = HashSet::default();
        for group in &self.groups {
            remarks.note_group(group, have_run.contains(&*group.series) || !group.members.is_empty());
            if !keys.insert(&group.id.key) && !group.rows.is_empty() {
                let topic = "workloads of several kinds have the name of a series, and each takes its load";
                remarks.add(Severity::Warning, topic, "rename one", &group.series);
            }
            for member in group.members.iter().filter(|member| member.seat.is_none()) {
                remarks.add(Severity::Warning, "pods are Pending at the end", "", member.pod.meta.key());
                let name = member.pod.spec.scheduler_name();
                if !self.served.iter().any(|it| it == name) {
                    let help = "give its profile with --config, or simulate them as another's with --scheduler";
                    remarks.add(Severity::Warning, "no profile has the schedulerName of some pods", help, name);
                }
            }
        }
        for row in trace.rows.iter().filter(|row| !keys.contains(&row.workload)) {
            let help = "a series is NAMESPACE/WORKLOAD, such as default/web";
            remarks.add(Severity::Warning, "rows of the load file match no workload", help, &row.workload);
        }
        for node in self.drains.iter().flat_map(|drain| &drain.nodes) {
            remarks.add(Severity::Warning, "at the end, a drain still waits for a disruption budget, on", "", node);
        }
        for name in self.admission.missing_priority_classes() {
            remarks.add(
                Severity::Note,
                "priority classes that are not in the input are assumed to mean priority 0",
                "",
                name,
            );
        }
        for name in &self.volumes.assumed {
            let topic = "storage classes that are not in the input are assumed to provide a volume on any node";
            remarks.add(Severity::Note, topic, "", name);
        }

        let Remarks { mut said, topics, last_failure, n_preempted, .. } = remarks;
        said.extend(topics.into_iter().map(|((severity, topic, help), subjects)| Diagnostic {
            help: (!help.is_empty()).then(|| help.into()),
            ..Diagnostic::new(severity, format!("{topic}: {}", some_of(subjects, 6)))
        }));
        let is_pending =
            |key: &Key| self.find(key).is_some_and(|(i, place)| self.groups[i].members[place].seat.is_none());
        if let Some((pod, message)) = last_failure.filter(|(pod, _)| is_pending(pod)) {
            said.push(Diagnostic::note(format!("{pod} is Pending: {message}")));
        }
        if n_preempted > 0 {
            said.push(Diagnostic::note(format!("pods were preempted ({n_preempted})")));
        }
        if let [.., before, last] = trace.times[..]
            && last + (last - before) < self.script.scenario.duration
        {
            said.push(Diagnostic::note(format!(
                "the load file ends at {last} s, and its last values hold from then on"
            )));
        }
        said
    }
}
