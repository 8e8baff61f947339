//! A Scenario, and the `KIND/NAME` by which its events and the command line name an object.

use plimsoll_model::{Change, Key, Scenario, ScenarioEvent, Str, WorkloadKind};

use super::{Fields, fields};
use crate::limits::{MAX_DAYS, MAX_EVENTS, MAX_PODS};
use crate::syntax::Value;

const SPEC: Fields = Fields::new(&["duration", "warmup", "startupDelay", "load", "events"]);
const VERBS: [&str; 6] = ["restart", "scale", "apply", "delete", "drain", "fail"];
const EVENT: Fields =
    Fields::new(&["at", "restart", "scale", "apply", "delete", "drain", "fail", "replicas", "namespace", "force"]);

pub(super) fn scenario(object: Value<'_>, namespace: &Str) -> Scenario {
    let spec = object.only(&fields::OBJECT).get("spec").only(&SPEC);
    let namespace = object.get("metadata").get("namespace").optional_name().unwrap_or(namespace.clone());
    let (written, warmup) = (spec.get("duration"), spec.get("warmup"));
    let duration = seconds(written);
    if written.is_null() || duration == Some(0) {
        written.fail("the Scenario has no duration", "write one under `spec`, such as `duration: 48h`");
    }
    let mut scenario = Scenario {
        duration: duration.unwrap_or(0),
        warmup: seconds(warmup).unwrap_or(0),
        startup_delay: seconds(spec.get("startupDelay")).unwrap_or(0),
        load: spec.get("load").optional_name().map(|path| path.as_str().into()),
        events: Vec::new(),
    };
    let is_over = |time: u64| duration.is_some_and(|end| end > 0 && time >= end);
    if is_over(scenario.warmup) {
        warmup.fail("the warm-up takes the whole run", "make it shorter than `duration`, which includes it");
    }
    for value in spec.get("events").list_of_at_most(MAX_EVENTS) {
        let Some(event) = event(value.only(&EVENT), &namespace) else { continue };
        if is_over(event.at) {
            value.get("at").warn("the run is over by then", "move the event, or raise `duration`");
        }
        scenario.events.push(event);
    }
    scenario
}

fn event(value: Value<'_>, namespace: &Str) -> Option<ScenarioEvent> {
    let mut verbs = VERBS.into_iter().filter(|verb| !value.get(verb).is_null());
    let (Some(verb), None, false) = (verbs.next(), verbs.next(), value.get("at").is_null()) else {
        let help = "write it as {at: 90m, restart: deployment/web}, with restart, scale, apply, delete, drain or fail";
        value.fail("an event needs a time and one change", help);
        return None;
    };
    let (subject, replicas) = (value.get(verb), value.get("replicas"));
    let target = |kinds: &[&str]| {
        let (kind, name) =
            kind_and_name(subject.str()).map_err(|help| subject.fail("this names no object", help)).ok()?;
        if !kinds.is_empty() && !kinds.contains(&kind.as_str()) {
            subject.fail(format!("`{verb}` does not apply to a {kind}"), format!("name one of {}", kinds.join(", ")));
        }
        Some((kind, Key { namespace: value.get("namespace").optional_name().unwrap_or(namespace.clone()), name }))
    };
    if (verb == "scale") == replicas.is_null() {
        value.fail("`scale` and `replicas` go together", "write {at: 90m, scale: deployment/web, replicas: 5}");
    }
    let change = match verb {
        "restart" => {
            target(&["Deployment", "StatefulSet", "DaemonSet"]).map(|(kind, key)| Change::Restart(kind, key))?
        }
        "scale" => {
            let (kind, key) = target(&["Deployment", "StatefulSet", "ReplicaSet", "ReplicationController"])?;
            Change::Scale(kind, key, replicas.int(0..=MAX_PODS)?)
        }
        "delete" => target(&[]).map(|(kind, key)| Change::Delete(kind, key))?,
        "apply" => Change::Apply(subject.name().as_str().into()),
        _ => {
            let nodes = subject.str().parse().map_err(|help| subject.fail("this names no node", help)).ok()?;
            if verb == "drain" { Change::Drain(nodes, value.get("force").flag()) } else { Change::Fail(nodes) }
        }
    };
    Some(ScenarioEvent { at: seconds(value.get("at"))?, change })
}

/// A duration as Go writes it, which may also have days.
fn seconds(value: Value<'_>) -> Option<u64> {
    let text = value.present()?.text().trim();
    let span = if text == "0" { Ok(jiff::Span::new()) } else { text.parse::<jiff::Span>() };
    let parsed = span.and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours())).ok();
    match parsed.filter(|it| it.subsec_nanos() == 0).and_then(|it| u64::try_from(it.as_secs()).ok()) {
        Some(seconds) if seconds <= MAX_DAYS * 86_400 => return Some(seconds),
        Some(_) => value.fail(format!("this is longer than the limit of {MAX_DAYS} days"), "simulate a shorter time"),
        None => value.fail("this is not a duration in whole seconds", "write it with units, as in 90s, 1h30m or 72h"),
    }
    None
}

/// Takes the spellings that kubectl takes: any case, singular or plural, short, and with an API group.
pub fn kind_and_name(text: &str) -> Result<(Str, Str), String> {
    const SHORT: [(&str, &str); 8] = [
        ("hpa", "HorizontalPodAutoscaler"),
        ("po", "Pod"),
        ("deploy", "Deployment"),
        ("rs", "ReplicaSet"),
        ("rc", "ReplicationController"),
        ("sts", "StatefulSet"),
        ("ds", "DaemonSet"),
        ("cj", "CronJob"),
    ];
    let (kind, name) =
        text.split_once('/').filter(|(_, name)| !name.is_empty()).ok_or("write KIND/NAME, such as deployment/web")?;
    let kind = kind.split('.').next().unwrap_or_default().to_ascii_lowercase();
    let mut kinds =
        WorkloadKind::ALL.into_iter().map(WorkloadKind::as_str).chain(["Pod", "HorizontalPodAutoscaler", "Autoscaler"]);
    let short = SHORT.iter().find(|(short, _)| *short == kind).map(|(_, full)| *full);
    let found = short.or_else(|| kinds.find(|full| full.eq_ignore_ascii_case(kind.strip_suffix('s').unwrap_or(&kind))));
    let expected = "the kind must be pod, deployment, statefulset, daemonset, replicaset, replicationcontroller, job, cronjob, \
        hpa or autoscaler";
    Ok((found.ok_or(expected)?.into(), name.into()))
}
