//! The size that one metric proposes.

use std::time::Duration;

use foldhash::HashMap;
use plimsoll_model::{
    AutoscalerKind, MetricSpec, PodsTarget, Quantity, ResourceTarget, ScalingRules, Str, ValueTarget,
};

use crate::arithmetic::Calculator;
use crate::pods::{Query, SampleId};
use crate::{Arithmetic, Basis, History, Observation, Reading, Row, Standing, Tolerance};

/// A sample that seems to have begun longer ago is more likely from a node whose clock is slow.
pub(crate) const MAX_LAG: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq)]
pub struct Evaluation {
    /// One for each selected pod.
    pub rows: Vec<Row>,
    pub outcome: Result<Proposal, Failure>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Proposal {
    /// What Kubernetes would work out.
    pub arithmetic: Arithmetic,
    /// The part of that change that the samples still bear out.
    pub replicas: u32,
    /// Why the two differ.
    pub caution: Option<Caution>,
    /// The size that the adaptive mode has put in place of the arithmetic's.
    pub planned: Option<u32>,
    /// Some sample has not been acted on.
    pub(crate) is_fresh: bool,
    pub(crate) fingerprints: Vec<u64>,
}

/// Samples that come from before the last rescale describe a size that is gone. None of these applies before a first one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caution {
    /// A sample that has caused a rescale is missing from then on.
    Spent,
    /// A new pod's share of the load is also in the older samples of the others, so it is unready until they catch up.
    Overlap,
    /// Pods that have been removed since a sample began bore part of the load, so they are multiplied in too.
    Diluted,
}

/// Why a metric proposes nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The request to its API failed.
    Unavailable(Str),
    NoSamples,
    NoPods,
    NoneCounted,
    /// With no container where the pod has requests of its own.
    MissingRequest {
        resource: Str,
        container: Option<Str>,
        pod: Str,
    },
    ZeroRequests,
}

pub(crate) fn evaluate(index: usize, seen: &Observation<'_>, history: &History) -> Evaluation {
    let metric = Metric { seen, history };
    let readings = match seen.samples.readings.get(&index) {
        Some(Ok(readings)) if !readings.is_empty() => Ok(readings.as_slice()),
        Some(Err(error)) => Err(Failure::Unavailable(error.clone())),
        _ => Err(Failure::NoSamples),
    };
    match &seen.autoscaler.spec.metrics[index] {
        MetricSpec::Resource { resource: it } => metric.of_resource(&it.name, None, it.target),
        MetricSpec::ContainerResource { container_resource: it } => {
            metric.of_resource(&it.name, Some(&it.container), it.target)
        }
        MetricSpec::Pods { pods } => metric.of_pods(readings, pods.target),
        MetricSpec::Object { object } => metric.of_value(readings, object.target),
        MetricSpec::External { external } => metric.of_value(readings, external.target),
    }
}

struct Metric<'a> {
    seen: &'a Observation<'a>,
    history: &'a History,
}

impl Metric<'_> {
    fn calculator(&self, basis: Basis, target: i64) -> Calculator {
        let Observation { autoscaler, scale, settings, .. } = self.seen;
        let behavior = autoscaler.spec.behavior.as_ref();
        let tolerance = |rules: Option<&ScalingRules>| {
            rules.and_then(|it| it.tolerance).map_or(settings.tolerance, Quantity::to_f64)
        };
        Calculator {
            basis,
            target,
            tolerance: Tolerance {
                down: tolerance(behavior.map(|it| &it.scale_down)),
                up: tolerance(behavior.map(|it| &it.scale_up)),
            },
            current: scale.replicas,
            ignores_surge: autoscaler.kind == AutoscalerKind::Autoscaler,
            n_left_out: 0,
        }
    }

    fn of_resource(&self, resource: &str, container: Option<&Str>, target: ResourceTarget) -> Evaluation {
        let calculator = match target {
            ResourceTarget::Utilization { average_utilization: it } => self.calculator(Basis::Utilization, it.into()),
            ResourceTarget::AverageValue { average_value } => self.calculator(Basis::Mean, average_value.milli()),
        };
        let query = Query { resource, container, needs_requests: calculator.basis == Basis::Utilization };
        let (usage, mut missing_request) = (self.seen.samples.usage.as_ref(), None);
        let rows = Vec::from_iter(self.seen.pods.iter().map(|pod| {
            let (row, failure) = query.row(pod, usage.ok().and_then(|it| it.get(&pod.meta.name)), self.seen);
            missing_request = missing_request.take().or(failure);
            row
        }));
        let [n_counted, n_left_out] = [Standing::Counted, Standing::LeftOut]
            .map(|it| rows.iter().filter(|row| row.standing == it).count() as u32);
        let stops = match self.seen.autoscaler.kind {
            AutoscalerKind::HorizontalPodAutoscaler => n_counted > 0,
            AutoscalerKind::Autoscaler => {
                n_counted == 0 && rows.iter().any(|row| row.request.is_none() && row.standing != Standing::Ignored)
            }
        };
        let outcome = match (usage, missing_request) {
            (Err(error), _) => Err(Failure::Unavailable(error.clone())),
            (Ok(usage), _) if usage.is_empty() => Err(Failure::NoSamples),
            (_, Some(failure)) if stops => Err(failure),
            _ => self.over_pods(&rows, Calculator { n_left_out, ..calculator }),
        };
        Evaluation { rows, outcome }
    }

    fn of_pods(&self, readings: Result<&[Reading], Failure>, target: PodsTarget) -> Evaluation {
        let PodsTarget::AverageValue { average_value } = target;
        let by_pod: HashMap<_, _> = readings.iter().copied().flatten().map(|it| (&it.name, it)).collect();
        let sample = |name| by_pod.get(name).map(|it| (it.milli, SampleId::from(*it)));
        let rows = Vec::from_iter(self.seen.pods.iter().map(|pod| Row::new(pod, sample(&pod.meta.name))));
        let outcome = readings.and_then(|_| self.over_pods(&rows, self.calculator(Basis::Mean, average_value.milli())));
        Evaluation { rows, outcome }
    }

    fn over_pods(&self, rows: &[Row], calculator: Calculator) -> Result<Proposal, Failure> {
        let counted = rows.iter().filter(|row| row.standing == Standing::Counted);
        let samples = Vec::from_iter(counted.filter_map(|row| row.sample));
        let arithmetic = calculator.over_pods(rows, |row| row.standing).ok_or(match (rows, &samples[..]) {
            ([], _) => Failure::NoPods,
            (_, []) => Failure::NoneCounted,
            _ => Failure::ZeroRequests,
        })?;
        Ok(self.with_caution(arithmetic, &samples, |overlaps| {
            calculator.over_pods(rows, |row| match (row.standing, row.sample) {
                (Standing::Counted, Some(sample)) if self.history.has_spent(sample) => Standing::Missing,
                (Standing::Counted, _) if overlaps(row) => Standing::Unready,
                (standing, _) => standing,
            })
        }))
    }

    fn of_value(&self, readings: Result<&[Reading], Failure>, target: ValueTarget) -> Evaluation {
        let calculator = match target {
            ValueTarget::Value { value } => self.calculator(Basis::Total, value.milli()),
            ValueTarget::AverageValue { average_value } => self.calculator(Basis::Share, average_value.milli()),
        };
        let rows = Vec::from_iter(self.seen.pods.iter().map(|pod| Row::sharing(pod)));
        let outcome = readings.and_then(|readings| {
            let value = readings.iter().fold(0, |sum, it| it.milli.saturating_add(sum));
            let calculate = |overlaps: &dyn Fn(&Row) -> bool| {
                let ready = rows.iter().filter(|row| row.standing == Standing::Counted && !overlaps(row));
                let is_shared = calculator.basis == Basis::Share;
                calculator
                    .over_value(value, if is_shared { self.seen.scale.status_replicas } else { ready.count() as u32 })
            };
            let arithmetic = calculate(&|_| false);
            let needs_pods = calculator.basis == Basis::Total && arithmetic.rule == crate::Rule::Proportion;
            if needs_pods && rows.is_empty() && calculator.current > 0 {
                return Err(Failure::NoPods);
            }
            let samples = Vec::from_iter(readings.iter().map(SampleId::from));
            Ok(self.with_caution(arithmetic, &samples, |overlaps| Some(calculate(overlaps))))
        });
        Evaluation { rows, outcome }
    }

    /// `again` does the arithmetic without the spent samples, and without the pods that its argument names.
    fn with_caution(
        &self,
        arithmetic: Arithmetic,
        samples: &[SampleId],
        again: impl FnOnce(&dyn Fn(&Row) -> bool) -> Option<Arithmetic>,
    ) -> Proposal {
        let (current, plain) = (self.seen.scale.replicas, arithmetic.replicas);
        let n_spent = samples.iter().filter(|sample| self.history.has_spent(**sample)).count();
        let (now, started_lately) = (self.seen.now.unix, self.seen.settings.cpu_initialization_period);
        let oldest = samples.iter().map(|it| it.begins).min().unwrap_or(now).max(now.saturating_sub(MAX_LAG));
        let is_new = |row: &Row| row.started.is_some_and(|it| it + started_lately.max(MAX_LAG) > now);
        let overlaps = |row: &Row| {
            plain > current && is_new(row) && row.ready_since.is_some_and(|it| self.history.overlaps(it, oldest))
        };
        let is_fresh = n_spent < samples.len();
        let replicas = match () {
            () if plain == current || !self.history.has_rescaled() => plain,
            () if is_fresh => again(&overlaps).map_or(current, |it| it.replicas),
            () => current,
        };
        let n_removed = -self.history.change_within(now.saturating_sub(oldest), self.seen.now);
        let is_diluted = plain < current && n_removed > 0 && arithmetic.basis != Basis::Share;
        let undiluted = if is_diluted { arithmetic.with_more_pods(n_removed) } else { 0 };
        let replicas = replicas.max(undiluted).clamp(current.min(plain), current.max(plain));
        let caution = (replicas != plain).then_some(match () {
            () if n_spent > 0 => Caution::Spent,
            () if is_diluted => Caution::Diluted,
            () => Caution::Overlap,
        });
        let fingerprints = samples.iter().map(|it| it.fingerprint).collect();
        Proposal { arithmetic, replicas, caution, planned: None, is_fresh, fingerprints }
    }
}
