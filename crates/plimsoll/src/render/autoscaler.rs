//! An autoscaler's decision for people: the arithmetic pod by pod, and what held the size back.

use std::collections::BTreeSet;
use std::io::{self, Write};

use plimsoll_autoscale::*;
use plimsoll_manifest::some_of;
use plimsoll_model::{AutoscalerKind, MetricSpec, PolicyType, Quantity, ResourceTarget, Str, is_bytes};

use super::table::Table;
use super::{BAD, BOLD, GOOD, counted, plain, styled, words};

const MOST_PODS: usize = 20;

pub(crate) fn write(
    out: &mut dyn Write,
    situation: &Situation,
    explanation: &Explanation,
    wide: bool,
) -> io::Result<()> {
    let (autoscaler, decision) = (&situation.autoscaler, &explanation.decision);
    let style = if decision.desired().is_some() { GOOD } else { BAD };
    writeln!(out, "{}", styled(style, headline(situation, decision)))?;
    if let Verdict::Stopped(_) = decision.verdict {
        explanation.events.first().map(|event| writeln!(out, "{}", plain(&event.message))).transpose()?;
    }
    for (spec, metric) in autoscaler.spec.metrics.iter().zip(&decision.metrics) {
        let view = MetricView { situation, spec, metric };
        writeln!(out, "\n{}", styled(BOLD, describe(spec)))?;
        view.pods(out, if wide { usize::MAX } else { MOST_PODS })?;
        view.lines().iter().try_for_each(|line| writeln!(out, "{}", plain(line)))?;
    }
    let pending =
        explanation.events.iter().filter(|it| it.reason == "FailedScheduling").map(|it| it.message.to_string());
    let steps = Vec::from_iter(steps(situation, decision).into_iter().chain(pending));
    if !steps.is_empty() {
        writeln!(out, "\n{}", styled(BOLD, "The size"))?;
        steps.iter().try_for_each(|line| writeln!(out, "{}", plain(line)))?;
    }
    if !autoscaler.status.conditions.is_empty() {
        writeln!(out, "\n{}", styled(BOLD, "What its controller last said"))?;
        let mut table = Table::new(["CONDITION", "STATUS", "REASON", "MESSAGE"]);
        for it in &autoscaler.status.conditions {
            table.push([it.r#type.as_str(), if it.status { "True" } else { "False" }, &it.reason, &it.message]);
        }
        table.write(out)?;
    }
    Ok(())
}

pub(super) fn headline(situation: &Situation, decision: &Decision) -> String {
    let (autoscaler, current) = (&situation.autoscaler, decision.current);
    let (subject, target) =
        (format!("{} {}", autoscaler.kind.as_str(), autoscaler.meta.key()), &autoscaler.spec.scale_target_ref);
    let (target, replicas) = (format!("{}/{}", target.kind, target.name), |n: u32| counted(n as usize, "replica"));
    match (&decision.verdict, decision.desired()) {
        (Verdict::Unknown, _) => format!("{subject} cannot size {target}: a metric is <unknown>."),
        (Verdict::Disabled, _) => format!("{subject} is paused, because {target} was scaled to 0."),
        (_, None) => format!("{subject} does not scale {target}."),
        (_, Some(size)) if size == current => format!("{subject} keeps {target} at {}.", replicas(size)),
        (_, Some(size)) if decision.is_dry_run => {
            format!("{subject} would scale {target} from {current} to {}, but is a dry run.", replicas(size))
        }
        (_, Some(size)) => format!("{subject} scales {target} from {current} to {}.", replicas(size)),
    }
}

/// From the proposals to the size.
pub(super) fn steps(situation: &Situation, decision: &Decision) -> Vec<String> {
    let spec = &situation.autoscaler.spec;
    let sizing = match &decision.verdict {
        Verdict::Sized(sizing) => sizing,
        Verdict::OutOfBounds(_) => {
            return vec![format!("It is outside the bounds of {} to {}.", spec.min_replicas, spec.max_replicas)];
        }
        Verdict::Unknown if decision.metrics.iter().any(|it| it.outcome.is_ok()) => {
            return vec!["The other metrics ask for fewer replicas, and a scale-down needs every metric.".into()];
        }
        _ => return Vec::new(),
    };
    let Sizing { proposal, stabilized, replicas, .. } = *sizing;
    let outlook = decision.outlook.iter().map(|it| format!("It is adaptive: {}.", describe_outlook(spec, it)));
    let mut steps = Vec::from_iter(outlook);
    steps.push(match spec.metrics.len() {
        1 => format!("The proposal is {proposal}."),
        _ => format!("The largest proposal is {proposal}, from {}.", describe(&spec.metrics[sizing.metric])),
    });
    if stabilized != proposal {
        let (way, extreme) = if stabilized > proposal { ("down", "highest") } else { ("up", "lowest") };
        let window = sizing.window.as_secs();
        steps.push(format!(
            "The scale-{way} window holds it at {stabilized}: the size follows the {extreme} proposal of the last {window} s."
        ));
    }
    let way = if stabilized > decision.current { "scaleUp" } else { "scaleDown" };
    let limit = sizing.limit.map(|limit| match limit {
        Limit::MaxReplicas => "maxReplicas".into(),
        Limit::MinReplicas => "minReplicas".into(),
        Limit::Doubling => "The limit of doubling in 15 s, which applies without `behavior`,".into(),
        Limit::Policy(it) if it.r#type == PolicyType::Pods => {
            format!("The {way} policy of {} in {} s", counted(it.value as usize, "pod"), it.period_seconds)
        }
        Limit::Policy(it) => format!("The {way} policy of {}% in {} s", it.value, it.period_seconds),
        Limit::Disabled => format!("`selectPolicy: Disabled` in {way}"),
        Limit::NoNewSample => "The wait for a sample from after the last rescale".to_owned(),
    });
    steps.extend(limit.map(|limit| format!("{limit} holds it at {replicas}.")));
    steps
}

pub(super) struct MetricView<'a> {
    pub(super) situation: &'a Situation,
    pub(super) spec: &'a MetricSpec,
    pub(super) metric: &'a Evaluation,
}

pub(super) fn standing(standing: Standing) -> &'static str {
    match standing {
        Standing::Counted => "counted",
        Standing::Missing => "missing",
        Standing::Unready => "unready",
        Standing::Ignored => "ignored",
        Standing::LeftOut => "left out",
    }
}

impl MetricView<'_> {
    fn resource(&self) -> Option<(&Str, ResourceTarget)> {
        match self.spec {
            MetricSpec::Resource { resource: it } => Some((&it.name, it.target)),
            MetricSpec::ContainerResource { container_resource: it } => Some((&it.name, it.target)),
            _ => None,
        }
    }

    fn amount(&self, milli: impl Into<i128>) -> String {
        let milli = milli.into().clamp(i64::MIN.into(), i64::MAX.into()) as i64;
        match self.resource() {
            Some((name, _)) if is_bytes(name) => words::amount(name, milli / 1000),
            _ => Quantity::from_milli(milli).to_string(),
        }
    }

    fn pods(&self, out: &mut dyn Write, most: usize) -> io::Result<()> {
        if matches!(self.spec, MetricSpec::Object { .. } | MetricSpec::External { .. }) || self.metric.rows.is_empty() {
            return Ok(());
        }
        // The odd ones are what a reader is looking for.
        let mut rows = Vec::from_iter(self.metric.rows.iter().zip(&self.situation.pods));
        rows.sort_by_key(|(row, _)| row.standing == Standing::Counted && row.left_out.is_empty());
        let mut table = Table::new(["POD", "VALUE", "REQUEST", "UTILIZATION", "COUNTS AS", "NO REQUEST IN"]);
        for (row, pod) in rows.iter().take(most) {
            let percent = row.value.zip(row.request).and_then(|(it, of)| (i128::from(it) * 100).checked_div(of.into()));
            let why = match row.standing {
                Standing::Missing => " (no sample)",
                Standing::Unready if pod.node_name.is_none() => " (no node yet)",
                Standing::Unready if pod.status.is_ready() => " (its sample began before it was ready)",
                Standing::Unready => " (starting)",
                Standing::Ignored if pod.meta.terminating => " (being deleted)",
                Standing::Ignored => " (failed)",
                Standing::Counted | Standing::LeftOut => "",
            };
            let [value, request] = [row.value, row.request].map(|it| it.map(|it| self.amount(it)).unwrap_or_default());
            let percent = percent.map(|it| format!("{it}%")).unwrap_or_default();
            let standing = format!("{}{why}", standing(row.standing));
            table.push([row.pod.to_string(), value, request, percent, standing, row.left_out.join(", ")]);
        }
        table.write(out)?;
        match rows.len().saturating_sub(most) {
            0 => Ok(()),
            n_more => writeln!(out, "... and {n_more} more; -o wide shows all"),
        }
    }

    pub(super) fn lines(&self) -> Vec<String> {
        let mut lines = match &self.metric.outcome {
            Ok(proposal) => self.arithmetic(proposal),
            Err(failure) => {
                let lacks_metrics = self.resource().is_some() && matches!(failure, Failure::NoSamples);
                let cure = "No pod has a sample. In files, add them: kubectl get podmetrics -A -o json. On a cluster, try kubectl top.";
                let text = format!("<unknown>: {}", describe_failure(&self.situation.autoscaler, self.spec, failure));
                [text].into_iter().chain(lacks_metrics.then(|| cure.into())).collect()
            }
        };
        if let Some((resource, ResourceTarget::Utilization { average_utilization })) = self.resource() {
            lines.extend(self.requests(resource, average_utilization));
        }
        lines
    }

    fn ratio(&self, of: &Arithmetic, ratio: &Ratio) -> String {
        let (sum, level, target) = (self.amount(ratio.sum), self.amount(ratio.level), self.amount(of.target));
        let (pods, replicas) = (counted(ratio.n_pods as usize, "pod"), counted(ratio.n_pods as usize, "replica"));
        let measured = match of.basis {
            Basis::Utilization => {
                let requests = self.amount(ratio.requests);
                format!(
                    "{sum} of {requests} requested by {pods} is {}%, against a target of {}%",
                    ratio.level, of.target
                )
            }
            Basis::Mean => format!("{sum} over {pods} is {level} each, against a target of {target}"),
            Basis::Total => format!("{sum}, against a target of {target}"),
            Basis::Share => format!("{sum} over {replicas} is {level} each, against a target of {target}"),
        };
        format!("{measured}: a ratio of {:.3}.", ratio.ratio)
    }

    fn arithmetic(&self, proposal: &Proposal) -> Vec<String> {
        let (it, current) = (&proposal.arithmetic, self.situation.scale.replicas);
        let (last, size) = (it.second.unwrap_or(it.first), it.replicas);
        let mut lines = vec![self.ratio(it, &it.first)];
        let filled = if it.first.ratio > 1.0 { "missing and unready pods as idle" } else { "missing pods as busy" };
        lines.extend(it.second.map(|second| format!("With the {filled}, {}", self.ratio(it, &second))));
        lines.push(match it.rule {
            Rule::Proportion if it.basis == Basis::Share || current == 0 => {
                format!("The value over the target, rounded up, proposes {size}.")
            }
            Rule::Proportion => {
                format!(
                    "{:.3} x {}, rounded up, proposes {size}.",
                    last.ratio,
                    counted((last.n_pods + it.n_left_out) as usize, "pod")
                )
            }
            Rule::WithinTolerance => {
                let (least, most) = (1.0 - it.tolerance.down, 1.0 + it.tolerance.up);
                format!("That is within the tolerance of {least:.2} to {most:.2}, so it proposes {size}.")
            }
            Rule::Contradicted => format!("That no longer argues for the change, so it proposes {size}."),
            Rule::Surge => {
                format!("The pods beyond the {current} replicas are a rollout's surge, so it proposes {size}.")
            }
        });
        lines.extend(proposal.caution.map(|caution| {
            let why = match caution {
                Caution::Spent => "samples from before the last rescale",
                Caution::Overlap => "new pods whose load is also in older samples",
                Caution::Diluted => "relief from pods that have been removed since",
            };
            format!("Without the {why}, it proposes {}.", proposal.replicas)
        }));
        lines.extend(proposal.planned.map(|size| format!("The adaptive mode proposes {size} in its place.")));
        lines
    }

    fn requests(&self, resource: &str, percent: u32) -> Vec<String> {
        let mut lines = Vec::new();
        let at_fault: BTreeSet<_> = self.metric.rows.iter().flat_map(|row| &row.left_out).collect();
        if !at_fault.is_empty() {
            let containers = some_of(at_fault, 8);
            lines.push(match self.situation.autoscaler.kind {
                AutoscalerKind::Autoscaler => format!("These containers request no {resource}, and are left out: {containers}."),
                AutoscalerKind::HorizontalPodAutoscaler => format!(
                    "These containers request no {resource}, which stops a HorizontalPodAutoscaler: {containers}. Give them \
                     a request, name one container in a ContainerResource metric, or make this an Autoscaler, which leaves them out."
                ),
            });
        }
        let Some((request, pod)) =
            self.metric.rows.iter().zip(&self.situation.pods).find_map(|(row, pod)| Some((row.request?, pod)))
        else {
            return lines;
        };
        let mut limits =
            pod.spec.containers.iter().map(|it| &it.resources).filter(|it| it.limits.get(resource).is_some());
        let is_limit = limits.any(|it| it.limits.get(resource) == it.requests.get(resource));
        let (level, request) = (self.amount(i128::from(request) * i128::from(percent) / 100), self.amount(request));
        let origin =
            if is_limit { " A request that is not set takes the value of its limit, as here it may have." } else { "" };
        lines.push(format!(
            "Utilization is measured against requests: {percent}% of {request} is {level} a pod.{origin}"
        ));
        lines
    }
}
