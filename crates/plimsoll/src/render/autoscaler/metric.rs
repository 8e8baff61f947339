//! How one metric of an autoscaler comes to the size that it proposes.

use std::collections::BTreeSet;
use std::io::{self, Write};

use plimsoll_autoscale::{
    Basis, Decision, Evaluation, Failure, PodContribution, PodGroup, Proposal, Ratio, ReplicaCalculation, Rule,
    Situation, StaleSamples, describe_failure,
};
use plimsoll_model::{AutoscalerKind, MetricSpec, Pod, Quantity, ResourceTarget, Str, is_bytes, some_of};

use crate::render::table::Table;
use crate::render::{counted, words};

const HOW_TO_GET_SAMPLES: &str =
    "No pod has a sample. In files, add them: kubectl get podmetrics -A -o json. On a cluster, try kubectl top.";

/// One metric of an autoscaler, with what the decision made of it.
pub(in crate::render) struct Metric<'a> {
    situation: &'a Situation,
    pub(in crate::render) spec: &'a MetricSpec,
    pub(in crate::render) evaluation: &'a Evaluation,
}

/// Returns the metrics that the decision looked at, in the order of the autoscaler's spec.
pub(in crate::render) fn all<'a>(situation: &'a Situation, decision: &'a Decision) -> impl Iterator<Item = Metric<'a>> {
    let evaluated = situation.autoscaler.spec.metrics.iter().zip(&decision.metrics);
    evaluated.map(|(spec, evaluation)| Metric { situation, spec, evaluation })
}

/// Names how a pod counts in a metric. The JSON has these words too, so they must not change.
pub(in crate::render) fn group_name(group: PodGroup) -> &'static str {
    match group {
        PodGroup::Counted => "counted",
        PodGroup::Missing => "missing",
        PodGroup::Unready => "unready",
        PodGroup::Ignored => "ignored",
        PodGroup::LeftOut => "left out",
    }
}

impl Metric<'_> {
    /// Writes a table of up to `most` pods with their values, if the metric is one that pods have.
    pub(super) fn write_pods(&self, out: &mut dyn Write, most: usize) -> io::Result<()> {
        let is_per_pod = !matches!(self.spec, MetricSpec::Object { .. } | MetricSpec::External { .. });
        if !is_per_pod || self.evaluation.contributions.is_empty() {
            return Ok(());
        }
        // The pods that do not count in full come first, as they are what a reader is looking for.
        let mut contributions = Vec::from_iter(self.contributions_with_pods());
        contributions.sort_by_key(|(contribution, _)| {
            contribution.group == PodGroup::Counted && contribution.left_out.is_empty()
        });
        let mut table = Table::new(["POD", "VALUE", "REQUEST", "UTILIZATION", "COUNTS AS", "NO REQUEST IN"]);
        for (contribution, pod) in contributions.iter().take(most) {
            table.push([
                contribution.pod.to_string(),
                contribution.value.map(|value| self.amount(value)).unwrap_or_default(),
                contribution.request.map(|request| self.amount(request)).unwrap_or_default(),
                utilization(contribution).map(|percent| format!("{percent}%")).unwrap_or_default(),
                describe_group(contribution.group, pod),
                contribution.left_out.join(", "),
            ]);
        }
        table.write(out)?;
        if contributions.len() > most {
            writeln!(out, "... and {} more; -o wide shows all", contributions.len() - most)?;
        }
        Ok(())
    }

    /// Returns the sentences that lead from the pods' values to the proposal, or that say why there is none.
    pub(in crate::render) fn steps(&self) -> Vec<String> {
        let mut steps = match &self.evaluation.outcome {
            Ok(proposal) => self.proposal_steps(proposal),
            Err(failure) => self.failure_steps(failure),
        };
        if let Some((resource, ResourceTarget::Utilization { average_utilization })) = self.resource() {
            steps.extend(self.describe_missing_requests(resource));
            steps.extend(self.describe_utilization_target(resource, average_utilization));
        }
        steps
    }

    fn failure_steps(&self, failure: &Failure) -> Vec<String> {
        let reason = describe_failure(&self.situation.autoscaler, self.spec, failure);
        let mut steps = vec![format!("<unknown>: {reason}")];
        if self.resource().is_some() && matches!(failure, Failure::NoSamples) {
            steps.push(HOW_TO_GET_SAMPLES.into());
        }
        steps
    }

    fn proposal_steps(&self, proposal: &Proposal) -> Vec<String> {
        let calculation = &proposal.calculation;
        let mut steps = vec![self.describe_ratio(calculation, &calculation.first)];
        if let Some(second) = &calculation.second {
            // Pods without a usable sample are given the value that argues against the change.
            let is_scale_up = calculation.first.ratio > 1.0;
            let assumption = if is_scale_up { "missing and unready pods as idle" } else { "missing pods as busy" };
            steps.push(format!("With the {assumption}, {}", self.describe_ratio(calculation, second)));
        }
        steps.push(self.describe_rule(calculation));
        if let Some(stale_samples) = proposal.stale_samples {
            let discounted = match stale_samples {
                StaleSamples::Spent => "samples from before the last rescale",
                StaleSamples::Overlap => "new pods whose load is also in older samples",
                StaleSamples::Diluted => "relief from pods that have been removed since",
            };
            steps.push(format!("Without the {discounted}, it proposes {}.", proposal.replicas));
        }
        if let Some(size) = proposal.planned {
            steps.push(format!("The adaptive mode proposes {size} in its place."));
        }
        steps
    }

    /// Says what was measured, and how that compares with the target.
    fn describe_ratio(&self, calculation: &ReplicaCalculation, ratio: &Ratio) -> String {
        let sum = self.amount(ratio.sum);
        let pods = counted(ratio.n_pods as usize, "pod");
        let measured = match calculation.basis {
            Basis::Utilization => {
                format!("{sum} of {} requested by {pods} is {}%", self.amount(ratio.requests), ratio.level)
            }
            Basis::Mean => format!("{sum} over {pods} is {} each", self.amount(ratio.level)),
            Basis::Total => sum,
            Basis::Share => {
                let replicas = counted(ratio.n_pods as usize, "replica");
                format!("{sum} over {replicas} is {} each", self.amount(ratio.level))
            }
        };
        let target = match calculation.basis {
            Basis::Utilization => format!("{}%", calculation.target),
            Basis::Mean | Basis::Total | Basis::Share => self.amount(calculation.target),
        };
        format!("{measured}, against a target of {target}: a ratio of {:.3}.", ratio.ratio)
    }

    /// Says how the ratio became a number of replicas.
    fn describe_rule(&self, calculation: &ReplicaCalculation) -> String {
        let current = self.situation.scale.replicas;
        let size = calculation.replicas;
        match calculation.rule {
            Rule::Proportion if calculation.basis == Basis::Share || current == 0 => {
                format!("The value over the target, rounded up, proposes {size}.")
            }
            Rule::Proportion => {
                let deciding = calculation.second.unwrap_or(calculation.first);
                let pods = counted((deciding.n_pods + calculation.n_left_out) as usize, "pod");
                format!("{:.3} x {pods}, rounded up, proposes {size}.", deciding.ratio)
            }
            Rule::WithinTolerance => {
                let least = 1.0 - calculation.tolerance.down;
                let most = 1.0 + calculation.tolerance.up;
                format!("That is within the tolerance of {least:.2} to {most:.2}, so it proposes {size}.")
            }
            Rule::Contradicted => format!("That no longer argues for the change, so it proposes {size}."),
            Rule::Surge => {
                format!("The pods beyond the {current} replicas are a rollout's surge, so it proposes {size}.")
            }
        }
    }

    /// Names the containers that do not request the resource, if there are any.
    fn describe_missing_requests(&self, resource: &str) -> Option<String> {
        let containers: BTreeSet<_> =
            self.evaluation.contributions.iter().flat_map(|contribution| &contribution.left_out).collect();
        if containers.is_empty() {
            return None;
        }
        let containers = some_of(containers, 8);
        Some(match self.situation.autoscaler.kind {
            AutoscalerKind::Autoscaler => {
                format!("These containers request no {resource}, and are left out: {containers}.")
            }
            AutoscalerKind::HorizontalPodAutoscaler | AutoscalerKind::ScaledObject => format!(
                "These containers request no {resource}, which stops a HorizontalPodAutoscaler: {containers}. \
                 Give them a request, name one container in a ContainerResource metric, or make this an Autoscaler, \
                 which leaves them out."
            ),
        })
    }

    /// Works the target out as an amount, for the first pod that has a request.
    fn describe_utilization_target(&self, resource: &str, percent: u32) -> Option<String> {
        let (request, pod) =
            self.contributions_with_pods().find_map(|(contribution, pod)| Some((contribution.request?, pod)))?;
        let target = self.amount(i128::from(request) * i128::from(percent) / 100);
        let request = self.amount(request);
        let mut text = format!("Utilization is measured against requests: {percent}% of {request} is {target} a pod.");
        if some_request_equals_its_limit(pod, resource) {
            text += " A request that is not set takes the value of its limit, as here it may have.";
        }
        Some(text)
    }

    fn contributions_with_pods(&self) -> impl Iterator<Item = (&PodContribution, &Pod)> {
        self.evaluation.contributions.iter().zip(self.situation.pods.iter().map(AsRef::as_ref))
    }

    /// Returns the resource and its target, unless this is a custom or an external metric.
    fn resource(&self) -> Option<(&Str, ResourceTarget)> {
        match self.spec {
            MetricSpec::Resource { resource } => Some((&resource.name, resource.target)),
            MetricSpec::ContainerResource { container_resource: resource } => Some((&resource.name, resource.target)),
            _ => None,
        }
    }

    /// Writes a value of this metric, which is given in thousandths.
    fn amount(&self, thousandths: impl Into<i128>) -> String {
        let thousandths = thousandths.into().clamp(i64::MIN.into(), i64::MAX.into()) as i64;
        match self.resource() {
            Some((resource, _)) if is_bytes(resource) => words::amount(resource, thousandths / 1000),
            _ => Quantity::from_milli(thousandths).to_string(),
        }
    }
}

/// Returns a pod's value in percent of its request, if it has both.
fn utilization(contribution: &PodContribution) -> Option<i128> {
    (i128::from(contribution.value?) * 100).checked_div(contribution.request?.into())
}

fn describe_group(group: PodGroup, pod: &Pod) -> String {
    let name = group_name(group);
    let reason = match group {
        PodGroup::Counted | PodGroup::LeftOut => return name.into(),
        PodGroup::Missing => "no sample",
        PodGroup::Unready if pod.node_name.is_none() => "no node yet",
        PodGroup::Unready if pod.status.is_ready() => "its sample began before it was ready",
        PodGroup::Unready => "starting",
        PodGroup::Ignored if pod.meta.terminating => "being deleted",
        PodGroup::Ignored => "failed",
    };
    format!("{name} ({reason})")
}

fn some_request_equals_its_limit(pod: &Pod, resource: &str) -> bool {
    pod.spec.containers.iter().any(|container| {
        let limit = container.resources.limits.get(resource);
        limit.is_some() && limit == container.resources.requests.get(resource)
    })
}
