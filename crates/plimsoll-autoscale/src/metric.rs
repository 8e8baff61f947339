//! The size that one metric proposes.
//!
//! Upstream: `computeReplicasForMetric` in `pkg/controller/podautoscaler/horizontal.go`.
//! Discounting [`StaleSamples`] is Plimsoll's own.

use std::time::Duration;

use foldhash::HashMap;
use plimsoll_model::{AutoscalerKind, MetricSpec, PodsTarget, ResourceTarget, Str, ValueTarget};

use crate::behavior::{Direction, EffectiveRules};
use crate::calculation::{Basis, ReplicaCalculation, ReplicaCalculator, Rule, Tolerance};
use crate::observation::{FetchError, Observation, Reading};
use crate::pods::{PodContribution, PodGroup, ResourceQuery, count_in_group};
use crate::sample::{Fingerprint, MAX_SAMPLE_AGE, Sample, SampleId, TIME_RESOLUTION};
use crate::scale_events::ScaleEvents;

/// What came of one of an autoscaler's metrics.
#[derive(Clone, Debug, PartialEq)]
pub struct Evaluation {
    /// What each pod contributes, in the order of [`Observation::pods`].
    pub contributions: Vec<PodContribution>,
    /// The size that the metric proposes, or why it proposes none.
    pub outcome: Result<Proposal, Failure>,
}

impl Evaluation {
    pub(crate) fn proposal(&self) -> Option<&Proposal> {
        self.outcome.as_ref().ok()
    }
}

/// The size that one metric asks for, and how it came to that.
#[derive(Clone, Debug, PartialEq)]
pub struct Proposal {
    /// What Kubernetes' controller would work out from the same samples.
    pub calculation: ReplicaCalculation,
    /// The size that is proposed. That is `planned`, or else as much of the calculation's change as is not down to
    /// stale samples.
    pub replicas: u32,
    /// Why only part of the calculation's change is proposed, if that is so.
    pub stale_samples: Option<StaleSamples>,
    /// The size that the adaptive mode has put in place of the calculation's.
    pub planned: Option<u32>,
    /// Whether some sample has not been acted on yet.
    pub(crate) has_new_sample: bool,
    /// The samples that the proposal rests on.
    pub(crate) fingerprints: Vec<Fingerprint>,
}

impl Proposal {
    /// Returns the size that would be proposed if [`StaleSamples`] counted in full.
    pub(crate) fn unadjusted_replicas(&self) -> u32 {
        self.planned.unwrap_or(self.calculation.replicas)
    }
}

/// The way in which stale samples make a proposal go less far than Kubernetes' calculation would.
///
/// A sample from before the last rescale describes a size that is gone. None of these applies before a first rescale.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StaleSamples {
    /// A sample has already caused a rescale, so it counts as missing.
    Spent,
    /// A new pod's share of the load is also in the older samples of the others, so it counts as unready until they
    /// catch up.
    Overlap,
    /// Pods that have been removed since a sample began bore part of the load, so the ratio is multiplied by them too.
    Diluted,
}

/// Why a metric proposes nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The metric's values could not be fetched.
    Unavailable(FetchError),
    /// The metric's API answered with no values.
    NoSamples,
    /// The target's selector matches no pod.
    NoPods,
    /// Every pod is unready, is ignored or has no sample.
    NoneCounted,
    /// The target is a utilisation, and a pod lacks the request to measure it against.
    MissingRequest {
        /// The resource that is not requested.
        resource: Str,
        /// The first container that lacks the request. It is `None` where the pod has pod-level requests.
        container: Option<Str>,
        /// The name of the first such pod.
        pod: Str,
    },
    /// The target is a utilisation, and the counted pods' requests add up to zero.
    ZeroRequests,
}

/// Works out what each of the observed autoscaler's metrics proposes, in the order of its spec.
pub(crate) fn evaluate_all(observation: &Observation<'_>, scale_events: &ScaleEvents) -> Vec<Evaluation> {
    let evaluator = Evaluator { observation, scale_events };
    let metrics = observation.autoscaler.spec.metrics.iter().enumerate();
    metrics.map(|(position, metric)| evaluator.evaluate(position, metric)).collect()
}

struct Evaluator<'a> {
    observation: &'a Observation<'a>,
    scale_events: &'a ScaleEvents,
}

impl Evaluator<'_> {
    fn evaluate(&self, position: usize, metric: &MetricSpec) -> Evaluation {
        match metric {
            MetricSpec::Resource { resource } => self.resource_metric(&resource.name, None, resource.target),
            MetricSpec::ContainerResource { container_resource: source } => {
                self.resource_metric(&source.name, Some(&source.container), source.target)
            }
            MetricSpec::Pods { pods } => self.pods_metric(self.readings(position), pods.target),
            MetricSpec::Object { object } => self.value_metric(self.readings(position), object.target),
            MetricSpec::External { external } => self.value_metric(self.readings(position), external.target),
        }
    }

    /// Returns the series of the custom or external metric at this position in the spec. There is at least one.
    fn readings(&self, position: usize) -> Result<&[Reading], Failure> {
        match self.observation.samples.readings.get(&position) {
            Some(Ok(readings)) if !readings.is_empty() => Ok(readings),
            Some(Err(error)) => Err(Failure::Unavailable(error.clone())),
            _ => Err(Failure::NoSamples),
        }
    }

    fn calculator(&self, basis: Basis, target: i64) -> ReplicaCalculator {
        let observation = self.observation;
        ReplicaCalculator {
            basis,
            target,
            tolerance: Tolerance {
                down: EffectiveRules::new(observation, Direction::Down).tolerance,
                up: EffectiveRules::new(observation, Direction::Up).tolerance,
            },
            current_replicas: observation.scale.replicas,
            ignores_surge: observation.autoscaler.kind == AutoscalerKind::Autoscaler,
            n_left_out: 0,
        }
    }

    /// Evaluates a Resource metric, or a ContainerResource metric if `container` is given.
    fn resource_metric(&self, resource: &str, container: Option<&Str>, target: ResourceTarget) -> Evaluation {
        let mut calculator = match target {
            ResourceTarget::Utilization { average_utilization } => {
                self.calculator(Basis::Utilization, average_utilization.into())
            }
            ResourceTarget::AverageValue { average_value } => self.calculator(Basis::Mean, average_value.milli()),
        };
        let query = ResourceQuery { resource, container, needs_requests: calculator.basis == Basis::Utilization };
        let usage_by_pod = self.observation.samples.usage.as_ref();
        let mut contributions = Vec::with_capacity(self.observation.pods.len());
        for pod in self.observation.pods {
            let usage = usage_by_pod.ok().and_then(|by_pod| by_pod.get(&pod.meta.name));
            contributions.push(query.contribution(pod, usage, self.observation));
        }
        calculator.n_left_out = count_in_group(&contributions, PodGroup::LeftOut);

        let outcome = match usage_by_pod {
            Err(error) => Err(Failure::Unavailable(error.clone())),
            Ok(by_pod) if by_pod.is_empty() => Err(Failure::NoSamples),
            Ok(_) => self
                .check_requests(&query, &contributions)
                .and_then(|()| self.propose_over_pods(&contributions, calculator)),
        };
        Evaluation { contributions, outcome }
    }

    /// Fails if a missing request keeps this kind of autoscaler from measuring the utilisation.
    fn check_requests(&self, query: &ResourceQuery<'_>, contributions: &[PodContribution]) -> Result<(), Failure> {
        if !query.needs_requests {
            return Ok(());
        }
        let Some(first_lacking) = contributions
            .iter()
            .find(|contribution| contribution.request.is_none() || !contribution.left_out.is_empty())
        else {
            return Ok(());
        };
        let has_counted_pod = contributions.iter().any(PodContribution::is_counted);
        let is_fatal = match self.observation.autoscaler.kind {
            // With no pod counted, Kubernetes reports that first.
            AutoscalerKind::HorizontalPodAutoscaler | AutoscalerKind::ScaledObject => has_counted_pod,
            // An `Autoscaler` fails only where leaving pods out has left it none to count.
            AutoscalerKind::Autoscaler => {
                !has_counted_pod
                    && contributions
                        .iter()
                        .any(|contribution| contribution.request.is_none() && contribution.group != PodGroup::Ignored)
            }
        };
        if !is_fatal {
            return Ok(());
        }
        Err(Failure::MissingRequest {
            resource: query.resource.into(),
            container: first_lacking.left_out.first().cloned(),
            pod: first_lacking.pod.clone(),
        })
    }

    /// Evaluates a Pods metric.
    fn pods_metric(&self, readings: Result<&[Reading], Failure>, target: PodsTarget) -> Evaluation {
        let PodsTarget::AverageValue { average_value } = target;
        let available = readings.as_deref().unwrap_or_default();
        let by_pod: HashMap<&Str, Sample> = available.iter().map(|reading| (&reading.name, reading.into())).collect();
        let pods = self.observation.pods.iter();
        let contributions: Vec<PodContribution> =
            pods.map(|pod| PodContribution::new(pod, by_pod.get(&pod.meta.name).copied())).collect();
        let calculator = self.calculator(Basis::Mean, average_value.milli());
        let outcome = readings.and_then(|_| self.propose_over_pods(&contributions, calculator));
        Evaluation { contributions, outcome }
    }

    fn propose_over_pods(
        &self,
        contributions: &[PodContribution],
        calculator: ReplicaCalculator,
    ) -> Result<Proposal, Failure> {
        if contributions.is_empty() {
            return Err(Failure::NoPods);
        }
        let samples: Vec<SampleId> = contributions
            .iter()
            .filter(|contribution| contribution.is_counted())
            .filter_map(|contribution| contribution.sample)
            .collect();
        if samples.is_empty() {
            return Err(Failure::NoneCounted);
        }
        let calculation =
            calculator.over_pods(contributions, |contribution| contribution.group).ok_or(Failure::ZeroRequests)?;

        let staleness = Staleness::new(self, &samples, &calculation);
        let group_without_stale = |contribution: &PodContribution| match (contribution.group, contribution.sample) {
            (PodGroup::Counted, Some(sample)) if self.scale_events.has_acted_on(sample) => PodGroup::Missing,
            (PodGroup::Counted, _) if staleness.is_counted_twice(contribution) => PodGroup::Unready,
            (group, _) => group,
        };
        Ok(staleness.propose(calculation, || calculator.over_pods(contributions, group_without_stale)))
    }

    /// Evaluates an Object or External metric.
    fn value_metric(&self, readings: Result<&[Reading], Failure>, target: ValueTarget) -> Evaluation {
        let calculator = match target {
            ValueTarget::Value { value } => self.calculator(Basis::Total, value.milli()),
            ValueTarget::AverageValue { average_value } => self.calculator(Basis::Share, average_value.milli()),
        };
        let contributions: Vec<PodContribution> =
            self.observation.pods.iter().map(|pod| PodContribution::for_shared_value(pod)).collect();
        let outcome = readings.and_then(|readings| self.propose_over_value(readings, &contributions, calculator));
        Evaluation { contributions, outcome }
    }

    fn propose_over_value(
        &self,
        readings: &[Reading],
        contributions: &[PodContribution],
        calculator: ReplicaCalculator,
    ) -> Result<Proposal, Failure> {
        let value = readings.iter().fold(0, |sum, reading| reading.milli.saturating_add(sum));
        let calculate = |n_ready_pods: u32| match calculator.basis {
            Basis::Share => calculator.over_value(value, self.observation.scale.status_replicas),
            _ => calculator.over_value(value, n_ready_pods),
        };
        let calculation = calculate(count_in_group(contributions, PodGroup::Counted));
        let multiplies_by_pods =
            calculator.basis == Basis::Total && calculation.rule == Rule::Proportion && calculator.current_replicas > 0;
        if multiplies_by_pods && contributions.is_empty() {
            return Err(Failure::NoPods);
        }

        let samples: Vec<SampleId> = readings.iter().map(|reading| Sample::from(reading).id).collect();
        let staleness = Staleness::new(self, &samples, &calculation);
        Ok(staleness.propose(calculation, || {
            let settled = contributions
                .iter()
                .filter(|contribution| contribution.is_counted() && !staleness.is_counted_twice(contribution));
            Some(calculate(settled.count() as u32))
        }))
    }
}

/// Finds what in one metric's samples is from before the last rescale, and discounts each kind of [`StaleSamples`].
struct Staleness<'a> {
    observation: &'a Observation<'a>,
    scale_events: &'a ScaleEvents,
    samples: &'a [SampleId],
    /// When the oldest sample began, as the time since the Unix epoch.
    oldest_begins: Duration,
    is_scale_up: bool,
}

impl<'a> Staleness<'a> {
    fn new(evaluator: &Evaluator<'a>, samples: &'a [SampleId], calculation: &ReplicaCalculation) -> Self {
        let Evaluator { observation, scale_events } = *evaluator;
        let now = observation.now.unix;
        let stated_beginning = samples.iter().map(|sample| sample.begins).min().unwrap_or(now);
        Self {
            observation,
            scale_events,
            samples,
            oldest_begins: stated_beginning.max(now.saturating_sub(MAX_SAMPLE_AGE)),
            is_scale_up: calculation.replicas > observation.scale.replicas,
        }
    }

    /// Whether a new pod may have taken over load that an older sample of another pod still shows. Only a scale-up
    /// can overshoot by that.
    fn is_counted_twice(&self, contribution: &PodContribution) -> bool {
        // An old pod whose readiness has flapped is no new capacity.
        let new_for = self.observation.settings.cpu_initialization_period.max(MAX_SAMPLE_AGE);
        let is_new = contribution.started.is_some_and(|started| started + new_for > self.observation.now.unix);
        let became_ready_since =
            contribution.ready_since.is_some_and(|since| since + TIME_RESOLUTION > self.oldest_begins);
        self.is_scale_up && is_new && became_ready_since
    }

    /// Proposes as much of the calculation's change as the samples still bear out.
    ///
    /// `without_stale` does the calculation again, without the samples that have been acted on and without the pods
    /// that are counted twice.
    fn propose(
        &self,
        calculation: ReplicaCalculation,
        without_stale: impl FnOnce() -> Option<ReplicaCalculation>,
    ) -> Proposal {
        let current = self.observation.scale.replicas;
        let unadjusted = calculation.replicas;
        let n_acted_on = self.samples.iter().filter(|sample| self.scale_events.has_acted_on(**sample)).count();
        let has_new_sample = n_acted_on < self.samples.len();

        let mut replicas = if unadjusted == current || !self.scale_events.has_rescaled() {
            unadjusted
        } else if has_new_sample {
            without_stale().map_or(current, |again| again.replicas)
        } else {
            current
        };

        // A value that is divided by the replicas does not depend on how many pods there were.
        let n_removed = self.n_removed_since_oldest_sample();
        let is_diluted = unadjusted < current && n_removed > 0 && calculation.basis != Basis::Share;
        if is_diluted {
            replicas = replicas.max(calculation.replicas_with_more_pods(n_removed));
        }
        // The change may be made smaller, but neither larger nor reversed.
        replicas = replicas.clamp(current.min(unadjusted), current.max(unadjusted));

        let stale_samples = if replicas == unadjusted {
            None
        } else if n_acted_on > 0 {
            Some(StaleSamples::Spent)
        } else if is_diluted {
            Some(StaleSamples::Diluted)
        } else {
            Some(StaleSamples::Overlap)
        };
        let fingerprints = self.samples.iter().map(|sample| sample.fingerprint).collect();
        Proposal { calculation, replicas, stale_samples, planned: None, has_new_sample, fingerprints }
    }

    fn n_removed_since_oldest_sample(&self) -> i64 {
        let now = self.observation.now;
        -self.scale_events.net_change_within(now.unix.saturating_sub(self.oldest_begins), now)
    }
}
