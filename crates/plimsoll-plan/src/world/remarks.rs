//! What the user should know about the input: what it lacks, and what was assumed instead. Each is said once.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashSet;
use plimsoll_manifest::{Diagnostic, Origin, some_of};
use plimsoll_model::{Object, Pod, Str};
use plimsoll_scheduler::{Decision, Failure, Scheduler};

use super::{State, World};

const BUILT_IN_NAMESPACES: [&str; 4] = ["default", "kube-system", "kube-public", "kube-node-lease"];

#[derive(Default)]
pub(super) struct Remarks {
    pub(super) notes: Vec<Diagnostic>,
}

impl Remarks {
    /// Warns if a pod whose manifest names its node would not run there.
    pub(super) fn check_pinned(
        &mut self,
        pod: &Pod,
        refusal: Option<Arc<str>>,
        origin: Option<&Origin>,
        scheduler: &mut Scheduler,
    ) {
        let Some(node) = pod.node_name.as_ref().filter(|node| scheduler.node(node).is_some()) else { return };
        let refused = refusal.map(|message| format!("the API server would refuse it: {message}"));
        let problem = refused.or_else(|| match scheduler.schedule(pod) {
            Decision::Bind(_) => None,
            Decision::Pending(failure) => Some(format!("its kubelet would refuse it: {failure}")),
        });
        self.notes.extend(problem.map(|problem| {
            let warning = Diagnostic::warning(format!(
                "Pod/{} is counted on {node}, which it names, but {problem}",
                pod.meta.name
            ));
            Diagnostic { origin: origin.cloned(), ..warning.help("remove `nodeName` to have it scheduled") }
        }));
    }
}

impl World<'_> {
    pub(crate) fn diagnostics(&self) -> Vec<Diagnostic> {
        let (mut namespaces, mut absent_nodes, mut unknown_schedulers) =
            (HashSet::default(), BTreeSet::new(), BTreeSet::new());
        let (mut n_asking_nothing, mut unschedulable_in_dump) = (0, Vec::new());
        for tracked in &self.pods {
            let pod = &tracked.pod;
            namespaces.insert(&pod.meta.namespace);
            match &tracked.state {
                State::Bound { .. } if tracked.is_given => {
                    absent_nodes.extend(pod.node_name.iter().filter(|node| self.scheduler.node(node).is_none()))
                }
                State::Pending(failure) => {
                    if let Failure::UnknownScheduler(name) = &**failure {
                        unknown_schedulers.insert(name);
                    }
                }
                State::Bound { .. } => {
                    unschedulable_in_dump
                        .extend(pod.status.unschedulable_message.as_ref().map(|_| pod.meta.name.clone()));
                    let mut all = pod.spec.all_containers().map(|it| &it.resources).chain([&pod.spec.resources]);
                    n_asking_nothing +=
                        usize::from(all.all(|it| it.requests.iter().all(|(_, amount)| amount.is_zero())));
                }
                State::Queued | State::Gone(_) => {}
            }
        }
        for object in &self.input.objects {
            if let Object::Namespace(meta) = object {
                namespaces.remove(&meta.name);
            }
        }
        let namespaces: BTreeSet<_> =
            namespaces.into_iter().filter(|name| !BUILT_IN_NAMESPACES.contains(&name.as_str())).collect();
        let absent_owners =
            self.workloads.iter().filter(|controller| controller.position.is_none()).map(|it| it.id.to_string().into());

        let mut all = self.remarks.notes.clone();
        let mut say = |make: fn(String) -> Diagnostic, topic: &str, subjects: Vec<Str>, help: Option<&str>| {
            let diagnostic =
                Diagnostic { help: help.map(str::to_owned), ..make(format!("{topic}: {}", some_of(&subjects, 6))) };
            all.extend((!subjects.is_empty()).then_some(diagnostic));
        };
        let owned = |names: BTreeSet<&Str>| names.into_iter().cloned().collect();
        say(
            Diagnostic::note,
            "namespaces that are not in the input are assumed to exist, with no labels, limits or quotas",
            owned(namespaces),
            None,
        );
        let priorities = self.admission.missing_priority_classes().iter().cloned().collect();
        say(
            Diagnostic::note,
            "priority classes that are not in the input are assumed to mean priority 0",
            priorities,
            None,
        );
        let classes = self.volumes.assumed.iter().cloned().collect();
        say(
            Diagnostic::note,
            "storage classes that are not in the input are assumed to provide a volume on any node",
            classes,
            None,
        );
        say(
            Diagnostic::warning,
            "the dump is partial: pods stay on nodes that are not in the input",
            owned(absent_nodes),
            None,
        );
        say(
            Diagnostic::note,
            "the dump is partial: pods are taken as they are, without their owners",
            absent_owners.collect(),
            None,
        );
        let topic = "pods that the cluster could not schedule fit here; unless the input adds room, the dump is partial or stale";
        say(Diagnostic::note, topic, unschedulable_in_dump, None);
        let help = "give its profile with --config, or plan them as another's with --scheduler default-scheduler";
        say(
            Diagnostic::warning,
            "pods stay Pending because no profile has their schedulerName",
            owned(unknown_schedulers),
            Some(help),
        );
        let unrated = self
            .settings
            .profiles
            .names()
            .filter(|name| self.scheduler.lacks_figures(name))
            .filter(|name| self.pods.iter().any(|it| !it.is_given && it.pod.spec.scheduler_name() == *name));
        say(
            Diagnostic::warning,
            "no node has a fresh annotation from Crane, so Dynamic rates all alike in the profile",
            unrated.cloned().collect(),
            Some("give nodes with their annotations; --now sets the time, and TZ the zone that they were written in"),
        );
        if n_asking_nothing > 0 {
            let subject = if n_asking_nothing == 1 {
                "1 pod requests".into()
            } else {
                format!("{n_asking_nothing} pods request")
            };
            all.push(Diagnostic::note(format!("{subject} no resources; such pods always fit, however much they use")));
        }
        all
    }
}
