//! Workloads, and the Services that point at them.

use plimsoll_model::{IntOrPercent, Meta, PodTemplate, Rollout, Selector, Service, Strategy, Workload, WorkloadKind};

use super::policy::int_or_percent;
use super::{Decoder, affinity, digest, fields, storage};
use crate::Severity;
use crate::limits::MAX_PODS;
use crate::syntax::Value;

impl Decoder<'_> {
    pub(super) fn workload(&mut self, object: Value<'_>, kind: WorkloadKind, meta: Meta) -> Workload {
        let outer = object.only(&fields::OBJECT).require("spec");
        let spec = match kind {
            WorkloadKind::CronJob => outer.only(&fields::CRON_JOB_SPEC).require("jobTemplate").get("spec"),
            _ => outer,
        };
        let template = spec.only(&fields::WORKLOAD_SPEC).require("template").only(&fields::TEMPLATE);
        let pod_spec = template.present().map_or(template, |template| template.require("spec"));
        let labels = self.labels(template.get("metadata").only(&fields::METADATA).get("labels"));
        let template = PodTemplate {
            labels,
            spec: self.pod_spec(pod_spec, true),
            node_name: pod_spec.get("nodeName").optional_name(),
            digest: digest::of(object, template),
        };
        let mut workload = Workload::new(kind, meta, template);

        let written = spec.get("selector");
        let selector = match kind {
            WorkloadKind::ReplicationController => Some(Selector::from(&written.labels())).filter(|it| !it.is_empty()),
            _ => affinity::selector(written),
        };
        // A label or selector that could not be read has been reported already.
        let is_sound = || object.tree.findings.borrow().iter().all(|it| it.diagnostic.severity != Severity::Error);
        match selector {
            Some(selector) if !selector.matches(&workload.template.labels) && is_sound() => {
                written.fail(
                    "the selector does not match the template's labels",
                    format!("give the template's pods the labels {selector}"),
                );
            }
            Some(selector) => workload.selector = selector,
            None if object.peek("apiVersion").text() == "apps/v1" && object.tree.strict.get() && !spec.is_null() => {
                spec.warn(
                    "`selector` is missing, so the API server would refuse this",
                    "add `selector.matchLabels` with the template's labels",
                );
            }
            None => {}
        }
        match kind {
            WorkloadKind::Job | WorkloadKind::CronJob => {
                let suspended = outer.get("suspend").flag() || spec.get("suspend").flag();
                workload.replicas = if suspended { 0 } else { left_to_run(spec, object.get("status")) };
            }
            _ => workload.replicas = spec.get("replicas").int(0..=MAX_PODS).unwrap_or(1),
        }
        workload.states_replicas = !spec.get("replicas").is_null();
        workload.rollout = rollout(kind, spec).unwrap_or(workload.rollout);
        if kind == WorkloadKind::StatefulSet {
            let claim = |it: Value<'_>| (it.get("metadata").require("name").name(), storage::claim_spec(it));
            workload.ordered =
                spec.get("podManagementPolicy").choice(&[("OrderedReady", true), ("Parallel", false)]).unwrap_or(true);
            workload.update_revision = object.get("status").get("updateRevision").optional_name();
            workload.first_ordinal = spec.get("ordinals").get("start").int(0..=i32::MAX as u32).unwrap_or(0);
            workload.claim_templates = spec.get("volumeClaimTemplates").list_of_at_most(100).map(claim).collect();
        }
        workload
    }
}

fn rollout(kind: WorkloadKind, spec: Value<'_>) -> Option<Rollout> {
    use IntOrPercent::{Int, Percent};
    let (field, other, [surge, unavailable]) = match kind {
        WorkloadKind::Deployment => ("strategy", ("Recreate", Strategy::Recreate), [Percent(25); 2]),
        WorkloadKind::StatefulSet | WorkloadKind::DaemonSet => {
            ("updateStrategy", ("OnDelete", Strategy::OnDelete), [Int(0), Int(1)])
        }
        _ => return None,
    };
    let settings = spec.get(field).get("rollingUpdate").spelt_as(&["maxSurge", "maxUnavailable", "partition"]);
    let rolling = Strategy::RollingUpdate {
        max_surge: int_or_percent(settings.get("maxSurge"), 100_000).unwrap_or(surge),
        max_unavailable: int_or_percent(settings.get("maxUnavailable"), 100).unwrap_or(unavailable),
        partition: settings.get("partition").int(0..=u32::MAX).unwrap_or(0),
    };
    Some(Rollout {
        strategy: spec.get(field).get("type").choice(&[("RollingUpdate", rolling), other]).unwrap_or(rolling),
        min_ready_seconds: spec.get("minReadySeconds").int(0..=u32::MAX).unwrap_or(0),
        paused: spec.get("paused").flag(),
    })
}

/// How many pods a Job wants to be running.
fn left_to_run(spec: Value<'_>, status: Value<'_>) -> u32 {
    let ended = |it: Value<'_>| {
        matches!(it.get("type").text(), "Complete" | "Failed" | "SuccessCriteriaMet" | "FailureTarget")
            && it.get("status").text() == "True"
    };
    let parallelism = spec.get("parallelism").int(0..=MAX_PODS).unwrap_or(1);
    let succeeded = status.get("succeeded").int(0..=u32::MAX).unwrap_or(0);
    match spec.get("completions").int(0..=u32::MAX) {
        _ if status.get("conditions").list().any(ended) => 0,
        Some(completions) => parallelism.min(completions.saturating_sub(succeeded)),
        None if succeeded > 0 => 0,
        None => parallelism,
    }
}

pub(super) fn service(object: Value<'_>, meta: Meta) -> Service {
    Service { meta, selector: object.get("spec").get("selector").labels() }
}
