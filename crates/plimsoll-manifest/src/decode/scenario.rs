//! A Scenario and its events.

use plimsoll_model::{Change, Key, NodeChoice, Scenario, ScenarioEvent, Str};

use super::Fields;
use crate::kind_name::kind_and_name;
use crate::limits::{MAX_DAYS, MAX_EVENTS, MAX_PODS};
use crate::syntax::Value;

/// A cloud takes one to three minutes to start a node.
const USUAL_NODE_STARTUP_SECONDS: u64 = 90;
const SPEC: Fields = Fields::new(&["duration", "warmup", "startupDelay", "nodeStartupDelay", "load", "events"]);
const EVENT: Fields =
    Fields::new(&["at", "restart", "scale", "apply", "delete", "drain", "fail", "replicas", "namespace", "force"]);
const RESTARTABLE_KINDS: [&str; 4] = ["Deployment", "StatefulSet", "DaemonSet", "Rollout"];
const SCALABLE_KINDS: [&str; 5] = ["Deployment", "StatefulSet", "ReplicaSet", "ReplicationController", "Rollout"];
const SECONDS_PER_DAY: u64 = 86_400;

/// The field of an event that says what it does, and holds what it does it to.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Verb {
    Restart,
    Scale,
    Apply,
    Delete,
    Drain,
    Fail,
}

impl Verb {
    const ALL: [Self; 6] = [Self::Restart, Self::Scale, Self::Apply, Self::Delete, Self::Drain, Self::Fail];

    fn field(self) -> &'static str {
        match self {
            Self::Restart => "restart",
            Self::Scale => "scale",
            Self::Apply => "apply",
            Self::Delete => "delete",
            Self::Drain => "drain",
            Self::Fail => "fail",
        }
    }
}

/// Decodes a Scenario. Its events are about `default_namespace`, unless it or they name another.
pub(super) fn scenario(object: Value<'_>, default_namespace: &Str) -> Scenario {
    object.only(&Fields::new(&["apiVersion", "kind", "metadata", "spec"]));
    let spec = object.get("spec").only(&SPEC);
    let namespace = object.get("metadata").get("namespace").optional_name().unwrap_or(default_namespace.clone());
    let written_duration = spec.get("duration");
    let written_warmup = spec.get("warmup");
    let duration = seconds(written_duration);
    if written_duration.is_null() || duration == Some(0) {
        written_duration.fail("the Scenario has no duration", "write one under `spec`, such as `duration: 48h`");
    }
    let mut scenario = Scenario {
        duration: duration.unwrap_or(0),
        warmup: seconds(written_warmup).unwrap_or(0),
        startup_delay: seconds(spec.get("startupDelay")).unwrap_or(0),
        node_startup_delay: seconds(spec.get("nodeStartupDelay")).unwrap_or(USUAL_NODE_STARTUP_SECONDS),
        load: spec.get("load").optional_name().map(|path| path.as_str().into()),
        events: Vec::new(),
    };

    // Without a usable duration, which has been reported, no time counts as too late.
    let is_past_end = |time: u64| duration.is_some_and(|end| end > 0 && time >= end);
    if is_past_end(scenario.warmup) {
        written_warmup.fail("the warm-up takes the whole run", "make it shorter than `duration`, which includes it");
    }
    for value in spec.get("events").list_of_at_most(MAX_EVENTS) {
        let Some(event) = event(value, &namespace) else { continue };
        if is_past_end(event.at) {
            value.get("at").warn("the run is over by then", "move the event, or raise `duration`");
        }
        scenario.events.push(event);
    }
    scenario
}

fn event(value: Value<'_>, namespace: &Str) -> Option<ScenarioEvent> {
    value.only(&EVENT);
    let verbs: Vec<Verb> = Verb::ALL.into_iter().filter(|verb| !value.get(verb.field()).is_null()).collect();
    let at = value.get("at");
    if verbs.len() != 1 || at.is_null() {
        let help = "write it as {at: 90m, restart: deployment/web}, with restart, scale, apply, delete, drain or fail";
        value.fail("an event needs a time and one change", help);
        return None;
    }
    let change = change(value, verbs[0], namespace)?;
    Some(ScenarioEvent { at: seconds(at)?, change })
}

fn change(event: Value<'_>, verb: Verb, default_namespace: &Str) -> Option<Change> {
    let subject = event.get(verb.field());
    let replicas = event.get("replicas");
    let has_replicas = !replicas.is_null();
    if (verb == Verb::Scale) != has_replicas {
        event.fail("`scale` and `replicas` go together", "write {at: 90m, scale: deployment/web, replicas: 5}");
    }
    let key_of = |name: Str| {
        let namespace = event.get("namespace").optional_name().unwrap_or(default_namespace.clone());
        Key { namespace, name }
    };
    let check_kind = |kind: &Str, allowed: &[&str]| {
        if !allowed.contains(&kind.as_str()) {
            let message = format!("`{}` does not apply to a {kind}", verb.field());
            subject.fail(message, format!("name one of {}", allowed.join(", ")));
        }
    };
    match verb {
        Verb::Restart => {
            let (kind, name) = named_object(subject)?;
            check_kind(&kind, &RESTARTABLE_KINDS);
            Some(Change::Restart(kind, key_of(name)))
        }
        Verb::Scale => {
            let (kind, name) = named_object(subject)?;
            check_kind(&kind, &SCALABLE_KINDS);
            Some(Change::Scale(kind, key_of(name), replicas.int(0..=MAX_PODS)?))
        }
        Verb::Delete => {
            let (kind, name) = named_object(subject)?;
            Some(Change::Delete(kind, key_of(name)))
        }
        Verb::Apply => Some(Change::Apply(subject.name().as_str().into())),
        Verb::Drain => Some(Change::Drain(named_nodes(subject)?, event.get("force").flag())),
        Verb::Fail => Some(Change::Fail(named_nodes(subject)?)),
    }
}

/// Reads `KIND/NAME` as a kind and a name.
fn named_object(value: Value<'_>) -> Option<(Str, Str)> {
    match kind_and_name(value.str()) {
        Ok(object) => Some(object),
        Err(error) => {
            value.fail("this names no object", error.to_string());
            None
        }
    }
}

fn named_nodes(value: Value<'_>) -> Option<NodeChoice> {
    match value.str().parse::<NodeChoice>() {
        Ok(nodes) => Some(nodes),
        Err(error) => {
            value.fail("this names no node", error.to_string());
            None
        }
    }
}

/// Reads a duration as Go writes it, which may also have days, as whole seconds.
fn seconds(value: Value<'_>) -> Option<u64> {
    let Some(seconds) = parse_seconds(value.present()?.text().trim()) else {
        value.fail("this is not a duration in whole seconds", "write it with units, as in 90s, 1h30m or 72h");
        return None;
    };
    if seconds > MAX_DAYS * SECONDS_PER_DAY {
        value.fail(format!("this is longer than the limit of {MAX_DAYS} days"), "simulate a shorter time");
        return None;
    }
    Some(seconds)
}

fn parse_seconds(text: &str) -> Option<u64> {
    // Go lets only zero go without a unit.
    if text == "0" {
        return Some(0);
    }
    let span: jiff::Span = text.parse().ok()?;
    let duration = span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?;
    if duration.subsec_nanos() != 0 {
        return None;
    }
    u64::try_from(duration.as_secs()).ok()
}
