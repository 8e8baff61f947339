//! A size and a horizontal autoscaler's target, as one decision.
//!
//! A utilisation target divides by the request. If the request followed usage, each would chase the other, and the pods
//! would shrink and multiply. So the target is first restated as the amount that it stands for, which no size bears on.

use foldhash::HashMap;
use plimsoll_cluster::WorkloadId;
use plimsoll_load::Resource;
use plimsoll_model::{Autoscaler, AutoscalerKind, Key, MetricSpec, ResourceTarget, Str, amount_of, quantity_of};

use crate::workload::ContainerAdvice;

/// The utilisation that an amount for each pod is taken to stand for is within this range.
const UTILISATIONS: [f32; 2] = [0.25, 0.9];

/// The horizontal autoscalers of a cluster, by the workload that each scales.
#[derive(Default)]
pub struct AutoscalersByTarget<'a>(HashMap<WorkloadId, Vec<&'a Autoscaler>>);

impl<'a> FromIterator<&'a Autoscaler> for AutoscalersByTarget<'a> {
    fn from_iter<I: IntoIterator<Item = &'a Autoscaler>>(autoscalers: I) -> Self {
        let mut all = Self::default();
        for autoscaler in autoscalers.into_iter().filter(|autoscaler| !autoscaler.spec.dry_run) {
            let target = &autoscaler.spec.scale_target_ref;
            let id = WorkloadId { kind: target.kind.clone(), key: Key::new(&autoscaler.meta.namespace, &target.name) };
            all.0.entry(id).or_default().push(autoscaler);
        }
        all
    }
}

impl<'a> AutoscalersByTarget<'a> {
    /// The autoscalers of one workload.
    pub fn of(&self, workload: &WorkloadId) -> &[&'a Autoscaler] {
        self.0.get(workload).map_or(&[], Vec::as_slice)
    }
}

/// How an autoscaler bears on one container's request for one resource.
#[derive(Clone, Debug, PartialEq)]
pub enum Tie {
    /// The autoscaler keeps the container's usage near an amount.
    Amount {
        /// That amount, in millicores or bytes.
        usage: f32,
        /// The share of the written request that it is.
        utilisation: f32,
    },
    /// This autoscaler divides by the request, which therefore stays as it is written.
    Utilisation(WorkloadId),
}

/// An autoscaler's metrics, with utilisation targets restated as amounts.
#[derive(Clone, Debug, PartialEq)]
pub struct Retarget {
    /// The autoscaler as it is.
    pub autoscaler: Autoscaler,
    /// What its `spec.metrics` should be.
    pub metrics: Vec<MetricSpec>,
}

/// The parts of a metric that measures pods' usage.
struct UsageMetric<'a> {
    resource: Resource,
    /// The container that is measured, unless it is the whole pod.
    container: Option<&'a Str>,
    target: &'a mut ResourceTarget,
}

fn resource_named(name: &str) -> Option<Resource> {
    Resource::ALL.into_iter().find(|resource| resource.name() == name)
}

fn as_usage(metric: &mut MetricSpec) -> Option<UsageMetric<'_>> {
    let (name, container, target) = match metric {
        MetricSpec::Resource { resource } => (&resource.name, None, &mut resource.target),
        MetricSpec::ContainerResource { container_resource: it } => (&it.name, Some(&it.container), &mut it.target),
        MetricSpec::Pods { .. } | MetricSpec::Object { .. } | MetricSpec::External { .. } => return None,
    };
    Some(UsageMetric { resource: resource_named(name)?, container, target })
}

/// Notes in each container how the autoscaler bears on it. Returns the new metrics that would free some of them.
///
/// With `is_retargeted`, the ties are those that there will be once the autoscaler has those metrics.
pub(crate) fn tie(
    autoscaler: &Autoscaler,
    containers: &mut [ContainerAdvice],
    is_retargeted: bool,
) -> Option<Retarget> {
    let id = || WorkloadId::new(autoscaler.kind.as_str(), &autoscaler.meta);
    // An operator would undo the change, and the adaptive mode plans by the request itself.
    let can_change = !autoscaler.meta.is_operated && autoscaler.spec.adaptive.is_none();
    let mut metrics = autoscaler.spec.metrics.clone();
    for metric in &mut metrics {
        // KEDA's triggers `cpu` and `memory` are utilisation targets as a rule.
        if let MetricSpec::External { external } = metric
            && autoscaler.kind == AutoscalerKind::ScaledObject
            && let Some(resource) = resource_named(&external.metric.name)
        {
            containers.iter_mut().for_each(|container| container.ties[resource] = Some(Tie::Utilisation(id())));
        }
        let Some(UsageMetric { resource, container, target }) = as_usage(metric) else { continue };
        let mut measured: Vec<_> =
            containers.iter_mut().filter(|it| container.is_none_or(|name| *name == it.name)).collect();
        let requested = measured.iter().map(|it| it.written[resource].request as f32).sum::<f32>();
        let mut in_force = *target;
        if let ResourceTarget::Utilization { average_utilization } = *target
            && can_change
            && requested > 0.0
            && measured.iter().any(|it| it.bounds[resource].is_some() && it.advice[resource].target().is_some())
        {
            let amount = (f64::from(requested) * f64::from(average_utilization) / 100.0).round() as i64;
            *target = ResourceTarget::AverageValue { average_value: quantity_of(resource.name(), amount.max(1)) };
            in_force = if is_retargeted { *target } else { in_force };
        }
        for container in measured.iter_mut().filter(|it| !matches!(it.ties[resource], Some(Tie::Utilisation(_)))) {
            container.ties[resource] = Some(match in_force {
                ResourceTarget::Utilization { .. } => Tie::Utilisation(id()),
                ResourceTarget::AverageValue { average_value } => {
                    let share = amount_of(resource.name(), average_value) as f32 / requested.max(1.0);
                    let usage = share * container.written[resource].request as f32;
                    Tie::Amount { usage, utilisation: share.clamp(UTILISATIONS[0], UTILISATIONS[1]) }
                }
            });
        }
    }
    (metrics != autoscaler.spec.metrics).then(|| Retarget { autoscaler: autoscaler.clone(), metrics })
}
