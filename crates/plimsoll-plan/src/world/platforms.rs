//! Warns of pods that their scheduler could put on a node that cannot run them.

use foldhash::HashSet;
use plimsoll_manifest::{Diagnostic, some_of};
use plimsoll_model::{OS_LABEL, Pod, WINDOWS, WINDOWS_BUILD_LABEL, WindowsServer};
use plimsoll_scheduler::OsHazard;

use super::World;
use crate::WorkloadId;

impl World<'_> {
    /// A running pod stands for the next one of its workload.
    pub(crate) fn check_platforms(&mut self) {
        let is_mixed =
            self.scheduler.nodes().any(|(_, it)| it.meta.labels.get(OS_LABEL).is_some_and(|os| os == WINDOWS));
        let (mut seen, mut reported, mut unstated) = (HashSet::default(), HashSet::default(), Vec::new());
        for tracked in &self.pods {
            let pod = &tracked.pod;
            let says_something = || pod.spec.platform().os.is_some_and(|os| os == WINDOWS);
            let is_scheduled = if tracked.is_given { tracked.workload.is_some() } else { pod.node_name.is_none() };
            if tracked.is_gone() || !is_scheduled || !(is_mixed || says_something()) {
                continue;
            }
            let id = tracked.workload.map_or_else(|| WorkloadId::of_pod(pod), |i| self.workloads[i].id.clone());
            if reported.contains(&id) || !seen.insert((id.clone(), pod.spec.clone())) {
                continue;
            }
            let next = Pod { node_name: None, ..Pod::clone(pod) };
            let Some(hazard) = self.scheduler.os_hazard(&next) else { continue };
            let subject = format!("{id} in {}", id.key.namespace);
            reported.insert(id);
            let OsHazard::Misfit(node) = hazard else {
                unstated.push(subject);
                continue;
            };
            let (node, platform) = (self.scheduler.node_name(node), pod.spec.platform());
            let hosts = platform.hosts();
            let os = platform.os.unwrap_or(WINDOWS);
            let (need, selector) = match hosts.first() {
                None => ("its images are for builds of Windows that no one node runs".into(), None),
                Some(host) if hosts.len() < WindowsServer::ALL.len() => {
                    (format!("its images need {host}"), Some(format!("{WINDOWS_BUILD_LABEL}: {}", host.build())))
                }
                Some(_) => (format!("it needs {os}"), Some(format!("{OS_LABEL}: {os}"))),
            };
            let help = selector.map_or("build them all for one".into(), |selector| {
                format!(
                    "add the nodeSelector `{selector}`, or a RuntimeClass that has it, or set `schedulerName: plimsoll`"
                )
            });
            let warning = format!("{subject} could land on {node}, where it cannot run: {need}");
            self.remarks.notes.push(Diagnostic::warning(warning).help(help));
        }
        if !unstated.is_empty() {
            let note = format!("pods that name no OS could land on Linux or on Windows: {}", some_of(unstated, 6));
            self.remarks
                .notes
                .push(Diagnostic::note(note).help(format!("select on {OS_LABEL}, or taint the Windows nodes")));
        }
    }
}
