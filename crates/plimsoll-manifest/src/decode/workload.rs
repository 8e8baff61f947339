//! Workloads, and the Services that point at them.

use plimsoll_model::{
    ControllerRevision, IntOrPercent, JobSize, Meta, PodTemplate, Rollout, Selector, Service, Strategy, UnjudgedObject,
    Workload, WorkloadKind,
};

use super::meta::condition;
use super::policy::int_or_percent;
use super::{Decoder, Item, affinity, apply, argo, digest, storage};
use crate::limits::MAX_PODS;
use crate::syntax::Value;

const MAX_CLAIM_TEMPLATES: usize = 100;
/// A surge may be any percentage, so this only keeps the arithmetic in range.
pub(super) const MAX_SURGE_PERCENT: u32 = 100_000;

impl Decoder<'_> {
    pub(super) fn workload(&mut self, object: Value<'_>, kind: WorkloadKind, meta: Meta) -> Workload {
        let own_spec = object.require("spec");
        // A CronJob is planned as the Job that it would make.
        let spec = match kind {
            WorkloadKind::CronJob => own_spec.require("jobTemplate").get("spec"),
            _ => own_spec,
        };

        let reference = spec.peek("workloadRef").present().filter(|_| kind == WorkloadKind::Rollout);
        let template = match reference {
            Some(_) => PodTemplate::default(),
            None => self.pod_template(object, spec.require("template")),
        };
        let mut workload = Workload::new(kind, meta, template);
        workload.template_from = reference.map(|reference| reference.require("name").name());
        if reference.is_some() {
            workload.selector = affinity::selector(spec.get("selector")).unwrap_or_default();
        } else if let Some(selector) = selector(object, spec, &workload) {
            workload.selector = selector;
        }
        workload.replicas = match kind {
            WorkloadKind::Job | WorkloadKind::CronJob => {
                workload.job = job_size(spec, object.get("status"));
                workload.job.is_suspended |= own_spec.get("suspend").flag();
                workload.job.n_active()
            }
            _ => spec.get("replicas").int(0..=MAX_PODS).unwrap_or(1),
        };
        workload.states_replicas = !spec.get("replicas").is_null();
        workload.is_size_applied =
            if workload.meta.stored { apply::is_size_applied(object) } else { Some(workload.states_replicas) };
        if let Some(rollout) = rollout(kind, spec) {
            workload.rollout = rollout;
        }
        if kind == WorkloadKind::Rollout && argo::has_further_pods(spec.peek("strategy"), workload.replicas) {
            let reason = "the pods of its experiments and of setCanaryScale are not played".into();
            let doubt = UnjudgedObject { kind: kind.as_str().into(), key: workload.meta.key(), reason };
            self.output.items.push((Item::Unjudged(Box::new(doubt)), object.offset()));
        }
        if kind == WorkloadKind::StatefulSet {
            add_stateful_set_fields(&mut workload, object, spec);
            let names: Vec<&str> = workload.claim_templates.iter().map(|(name, _)| name.as_str()).collect();
            drop_replaced_volumes(&mut workload.template, spec.peek("template"), &names);
        }
        workload.awaits_termination = awaits_termination(spec);
        let failure = condition(object, "ReplicaFailure").filter(|it| it.peek("status").text() == "True");
        // The same condition also tells of pods that could not be deleted.
        let failed_create = failure.filter(|condition| condition.peek("reason").text() != "FailedDelete");
        workload.replica_failure = failed_create.map(|condition| condition.peek("message").text().into());
        workload
    }

    pub(super) fn controller_revision(&mut self, object: Value<'_>, meta: Meta) -> ControllerRevision {
        let written = object.peek("data").peek("spec").peek("template");
        // Operators keep their own data in this kind too. An orphan is known by its form, as a workload may adopt it.
        let is_of_built_in_kind = match &meta.controller {
            Some(owner) => WorkloadKind::from_name(&owner.kind).is_some(),
            None => written.peek("spec").peek("containers").present().is_some(),
        };
        let template = written.present().filter(|_| is_of_built_in_kind).map(|it| self.pod_template(object, it));
        ControllerRevision { meta, revision: object.get("revision").int(0..=i64::MAX).unwrap_or(0), template }
    }

    /// Decodes the pod `template` of the workload `object`.
    fn pod_template(&mut self, object: Value<'_>, template: Value<'_>) -> PodTemplate {
        // A missing template has been reported, and its missing spec would only repeat that.
        let pod_spec = if template.is_null() { template } else { template.require("spec") };
        let metadata = template.get("metadata");
        PodTemplate {
            labels: self.labels(metadata.get("labels")),
            spec: self.pod_spec(pod_spec, true),
            node_name: pod_spec.get("nodeName").optional_name(),
            blocks_scale_down: super::meta::blocks_scale_down(template),
            eviction: super::meta::eviction_hint(template),
            digest: digest::of(object, template),
        }
    }
}

/// Decodes the selector in a workload's `spec`. Returns `None` if it has no usable one, so that its template's labels
/// stand in.
///
/// Upstream: `pkg/apis/apps/validation/validation.go`.
fn selector(object: Value<'_>, spec: Value<'_>, workload: &Workload) -> Option<Selector> {
    let written = spec.get("selector");
    let selector = match workload.kind {
        // This kind's selector is a plain map of labels.
        WorkloadKind::ReplicationController => {
            Some(Selector::from(&written.labels())).filter(|selector| !selector.is_empty())
        }
        _ => affinity::selector(written),
    };
    let Some(selector) = selector else {
        if object.peek("apiVersion").text() == "apps/v1" && object.is_strict() && !spec.is_null() {
            let help = "add `selector.matchLabels` with the template's labels";
            spec.warn("`selector` is missing, so the API server would refuse this", help);
        }
        return None;
    };
    // A label or selector that could not be read has been reported already.
    if !selector.matches(&workload.template.labels) && !object.has_reported_error() {
        let help = format!("give the template's pods the labels {selector}");
        written.fail("the selector does not match the template's labels", help);
        return None;
    }
    Some(selector)
}

fn add_stateful_set_fields(workload: &mut Workload, object: Value<'_>, spec: Value<'_>) {
    const IS_ORDERED: [(&str, bool); 2] = [("OrderedReady", true), ("Parallel", false)];
    workload.ordered = spec.get("podManagementPolicy").choice(&IS_ORDERED).unwrap_or(true);
    workload.update_revision = object.get("status").get("updateRevision").optional_name();
    workload.current_revision = object.get("status").get("currentRevision").optional_name();
    let rolling_update = spec.peek("updateStrategy").peek("rollingUpdate");
    if workload.meta.stored && rolling_update.is_map() {
        workload.shows_max_unavailable_is_off = rolling_update.peek("maxUnavailable").is_null();
        workload.shows_max_unavailable_is_on = !workload.shows_max_unavailable_is_off;
    }
    workload.first_ordinal = spec.get("ordinals").get("start").int(0..=i32::MAX as u32).unwrap_or(0);
    for template in spec.get("volumeClaimTemplates").list_of_at_most(MAX_CLAIM_TEMPLATES) {
        let name = template.get("metadata").require("name").name();
        workload.claim_templates.push((name, storage::claim_spec(template)));
    }
}

/// A claim template takes the place of the pod template's volume of the same name.
///
/// Upstream: `updateStorage` in `pkg/controller/statefulset/stateful_set_utils.go`.
fn drop_replaced_volumes(template: &mut PodTemplate, written: Value<'_>, claim_templates: &[&str]) {
    let volumes = || written.peek("spec").peek("volumes").items();
    let is_replaced = |volume: &Value<'_>| claim_templates.contains(&volume.peek("name").text());
    if !volumes().any(|volume| is_replaced(&volume)) {
        return;
    }
    let kept = || volumes().filter(|volume| !is_replaced(volume));
    template.spec = template.spec.with(|spec| {
        spec.volumes = kept().filter_map(storage::pod_volume).collect();
        spec.has_empty_dir = kept().any(storage::is_empty_dir);
        spec.has_host_path = kept().any(storage::is_host_path);
    });
}

/// Upstream: `SetDefaults_Job` in `pkg/apis/batch/v1/defaults.go`.
fn awaits_termination(job: Value<'_>) -> bool {
    match job.peek("podReplacementPolicy").present() {
        Some(policy) => policy.text() == "Failed",
        None => !job.peek("podFailurePolicy").is_null(),
    }
}

/// How one kind of workload states its strategy, and what it gets where it states none.
///
/// Upstream: `pkg/apis/apps/v1/defaults.go`.
struct StrategyRules {
    /// The field of the spec that holds the strategy.
    field: &'static str,
    /// The one `type` that the kind has beside `RollingUpdate`, and the strategy that it names.
    other_type: (&'static str, Strategy),
    default_max_surge: IntOrPercent,
    default_max_unavailable: IntOrPercent,
}

impl StrategyRules {
    /// Returns `None` for a kind that has no rollouts.
    fn of(kind: WorkloadKind) -> Option<Self> {
        match kind {
            WorkloadKind::Deployment => Some(Self {
                field: "strategy",
                other_type: ("Recreate", Strategy::Recreate),
                default_max_surge: IntOrPercent::Percent(25),
                default_max_unavailable: IntOrPercent::Percent(25),
            }),
            WorkloadKind::StatefulSet | WorkloadKind::DaemonSet => Some(Self {
                field: "updateStrategy",
                other_type: ("OnDelete", Strategy::OnDelete),
                default_max_surge: IntOrPercent::Int(0),
                default_max_unavailable: IntOrPercent::Int(1),
            }),
            _ => None,
        }
    }
}

fn rollout(kind: WorkloadKind, spec: Value<'_>) -> Option<Rollout> {
    let strategy = match kind {
        WorkloadKind::Rollout => argo::strategy(spec.get("strategy")),
        _ => strategy(kind, spec)?,
    };
    Some(Rollout {
        strategy,
        min_ready_seconds: spec.get("minReadySeconds").int(0..=u32::MAX).unwrap_or(0),
        paused: spec.get("paused").flag(),
    })
}

fn strategy(kind: WorkloadKind, spec: Value<'_>) -> Option<Strategy> {
    let rules = StrategyRules::of(kind)?;
    let strategy = spec.get(rules.field);
    let settings = strategy.get("rollingUpdate");
    // Each kind lacks one of these fields, which is then not obeyed.
    let is_stateful_set = kind == WorkloadKind::StatefulSet;
    let max_surge = int_or_percent(settings.get("maxSurge"), MAX_SURGE_PERCENT).filter(|_| !is_stateful_set);
    let partition = settings.get("partition").int(0..=u32::MAX).filter(|_| is_stateful_set);
    let rolling = Strategy::RollingUpdate {
        max_surge: max_surge.unwrap_or(rules.default_max_surge),
        max_unavailable: int_or_percent(settings.get("maxUnavailable"), 100).unwrap_or(rules.default_max_unavailable),
        partition: partition.unwrap_or(0),
    };
    Some(strategy.get("type").choice(&[("RollingUpdate", rolling), rules.other_type]).unwrap_or(rolling))
}

fn job_size(spec: Value<'_>, status: Value<'_>) -> JobSize {
    JobSize {
        parallelism: spec.get("parallelism").int(0..=i32::MAX as u32).unwrap_or(1),
        n_succeeded: status.get("succeeded").int(0..=u32::MAX).unwrap_or(0),
        completions: spec.get("completions").int(0..=u32::MAX),
        has_ended: status.get("conditions").list().any(ends_job),
        is_suspended: spec.get("suspend").flag(),
    }
}

/// Whether a Job's condition says that it has ended, or is about to.
fn ends_job(condition: Value<'_>) -> bool {
    let is_final =
        matches!(condition.get("type").text(), "Complete" | "Failed" | "SuccessCriteriaMet" | "FailureTarget");
    is_final && condition.get("status").text() == "True"
}

pub(super) fn service(object: Value<'_>, meta: Meta) -> Service {
    Service { meta, selector: object.get("spec").get("selector").labels() }
}
