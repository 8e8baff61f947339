//! The cluster's remarks on its input, as notes and warnings.

use std::fmt::Display;

use plimsoll_cluster::{PinnedProblem, Remark, RuleKind};
use plimsoll_manifest::{Diagnostic, Input};
use plimsoll_model::some_of;

use super::counted;

/// Puts each remark in words, at its place in the input if it has one.
pub(crate) fn diagnostics(remarks: &[Remark], input: &Input) -> Vec<Diagnostic> {
    remarks.iter().map(|remark| diagnostic(remark, input)).collect()
}

fn listing(topic: &str, subjects: &[impl Display]) -> String {
    format!("{topic}: {}", some_of(subjects, 6))
}

fn rule_name(rule: RuleKind) -> &'static str {
    match rule {
        RuleKind::Spread => "a spread constraint",
        RuleKind::AntiAffinity => "an anti-affinity term",
    }
}

fn diagnostic(remark: &Remark, input: &Input) -> Diagnostic {
    match remark {
        Remark::Resized { workload, written, planned, by } => Diagnostic::note(format!(
            "{workload} is planned with {planned} replicas, not {written}, as its {} would see to",
            by.as_str()
        )),
        Remark::Shrunk { workload, from, to, is_stated } => {
            let (cause, help) = if *is_stated {
                ("states `replicas`", "leave `replicas` to the autoscaler")
            } else {
                (
                    "takes `replicas` away",
                    "first disown it, with kubectl apply edit-last-applied, or server-side by applying it as another manager",
                )
            };
            let effect = format!(
                "{workload} falls from {from} to {} until its autoscaler acts",
                counted(*to as usize, "replica")
            );
            Diagnostic::warning(format!("{effect}, as the update {cause}")).help(help)
        }
        Remark::GroupsWithoutBounds(groups) => Diagnostic::note(format!(
            "{}; --node-group NAME=MIN:MAX says that one grows",
            listing("these groups are taken to keep their size", groups)
        )),
        Remark::MissingNodePools(pools) => {
            Diagnostic::note(listing("these pools add no node, as their NodePools are not in the input", pools))
        }
        Remark::MaxUnavailableDropped(workload) => Diagnostic::warning(format!(
            "{workload} replaces one pod at a time, as this cluster drops a StatefulSet's `maxUnavailable`"
        ))
        .help("turn on the feature gate MaxUnavailableStatefulSet"),
        Remark::MissingTarget { autoscaler, target } => {
            Diagnostic::warning(format!("{autoscaler} scales nothing here, as the input has no {target}"))
                .help("check `scaleTargetRef`, or add the workload with -f")
        }
        Remark::UnscalableTarget { autoscaler, target } => {
            Diagnostic::warning(format!("{autoscaler} scales nothing, as {target} has no `replicas`"))
                .help("name a Deployment or a StatefulSet in `scaleTargetRef`")
        }
        Remark::MissingContainer { autoscaler, target, container } => {
            Diagnostic::warning(format!("{autoscaler} measures the container {container}, which {target} lacks"))
                .help("check the metric's `container`, unless a webhook adds it")
        }
        Remark::IdleRule { workload, rule, selector } => {
            let problem = match selector {
                Some(selector) => format!("selects {selector}, which no pod of the input has"),
                None => "has no `labelSelector`".into(),
            };
            Diagnostic::warning(format!("{workload}: {} {problem}, so it keeps nothing apart", rule_name(*rule)))
                .help("check `labelSelector` against the labels of the pods' template")
        }
        Remark::MissingTopologyKey { workload, rule, key } => {
            Diagnostic::warning(format!("{workload}: {} goes by the label {key}, which no node has", rule_name(*rule)))
                .help("check `topologyKey`, or label the nodes")
        }
        Remark::SizedElsewhere(names) => Diagnostic::note(listing(
            "requests are planned as written, not as these VerticalPodAutoscalers would set them",
            names,
        )),
        Remark::IdleServices(names) => Diagnostic::note(listing("Services select no pod of the input", names)),
        Remark::IdleBudgets(names) => {
            Diagnostic::warning(listing("disruption budgets select no pod of the input, and so protect nothing", names))
                .help("check each `selector` against the labels of the pods' template")
        }
        Remark::Pinned { position, pod, node, problem } => {
            let problem = match problem {
                PinnedProblem::ApiServer(rejection) => format!("the API server would refuse it: {rejection}"),
                PinnedProblem::Kubelet(failure) => format!("its kubelet would refuse it: {failure}"),
            };
            let warning = Diagnostic::warning(format!("Pod/{pod} is counted on {node}, which it names, but {problem}"));
            let origin = input.origin(position.get()).cloned();
            Diagnostic { origin, ..warning.help("remove `nodeName` to have it scheduled") }
        }
        Remark::MissingNamespaces(names) => Diagnostic::note(listing(
            "namespaces that are not in the input are assumed to exist, with no labels, limits or quotas",
            names,
        )),
        Remark::MissingNodes(names) => {
            Diagnostic::warning(listing("the dump is partial: pods stay on nodes that are not in the input", names))
        }
        Remark::MissingOwners(owners) => {
            Diagnostic::note(listing("the dump is partial: pods are taken as they are, without their owners", owners))
        }
        Remark::NoCraneFigures(profiles) => Diagnostic::warning(listing(
            "no node has a fresh annotation from Crane, so Dynamic rates all alike in the profile",
            profiles,
        ))
        .help("give nodes with their annotations; --now sets the time, and TZ the zone that they were written in"),
        Remark::NoRequests(n_pods) => {
            let subject = if *n_pods == 1 { "1 pod requests".into() } else { format!("{n_pods} pods request") };
            Diagnostic::note(format!("{subject} no resources; such pods always fit, however much they use"))
        }
    }
}
