//! What extenders answer. As in Go, the case of a field's name does not matter.
//!
//! Upstream: `staging/src/k8s.io/kube-scheduler/extender/v1/types.go`.

use foldhash::HashSet;
use plimsoll_model::{Extender, Str};
use plimsoll_scheduler::{Candidate, Objection};
use serde_json::Value;

/// An answer that ends the pod's attempt. Displayed, it is kube-scheduler's text.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(in crate::parts::scheduler) enum BadReply {
    #[error("{0}")]
    Reported(String),
    #[error("extender \"{0}\" claims a filtered node \"{1}\" which is not found in the input node list")]
    UnknownNode(Str, Str),
    #[error("extender: {0} claims to preempt pod (UID: {1}) on node: {2}, but the pod is not found on that node")]
    UnknownVictim(Str, Str, Str),
    #[error("expected at least one victim pod on node \"{0}\"")]
    NoVictims(Str),
}

fn field<'a>(object: &'a Value, name: &str) -> &'a Value {
    entries(object).find(|(key, _)| key.eq_ignore_ascii_case(name)).map_or(&Value::Null, |(_, value)| value)
}

fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> Str {
    value.as_str().unwrap_or_default().into()
}

/// Fails if the answer reports an error.
pub(super) fn check(reply: &Value) -> Result<(), BadReply> {
    match text(field(reply, "Error")) {
        error if error.is_empty() => Ok(()),
        error => Err(BadReply::Reported(error.into())),
    }
}

/// The nodes that a filter passes, of those that it was `asked` about, and what it has against others.
pub(super) fn filter(
    reply: &Value,
    extender: &Extender,
    asked: &[Str],
) -> Result<(Vec<Str>, Vec<Objection>), BadReply> {
    check(reply)?;
    let passed: Vec<Str> = match field(reply, "NodeNames") {
        Value::Array(names) if extender.node_cache_capable => names.iter().map(text).collect(),
        _ => items(field(field(reply, "Nodes"), "items"))
            .iter()
            .map(|it| text(field(field(it, "metadata"), "name")))
            .collect(),
    };
    let asked: HashSet<&Str> = asked.iter().collect();
    if let Some(unknown) = passed.iter().find(|name| !asked.contains(name)) {
        return Err(BadReply::UnknownNode(extender.url_prefix.clone(), unknown.clone()));
    }
    let unresolvable = field(reply, "FailedAndUnresolvableNodes");
    let resolvable = entries(field(reply, "FailedNodes")).filter(|(node, _)| unresolvable.get(node).is_none());
    let all = entries(unresolvable).map(|entry| (entry, false)).chain(resolvable.map(|entry| (entry, true)));
    let objection = |((node, message), is_resolvable): ((&String, &Value), bool)| Objection {
        node: node.into(),
        message: text(message),
        is_resolvable,
    };
    Ok((passed, all.map(objection).collect()))
}

pub(super) fn scores(reply: &Value) -> impl Iterator<Item = (Str, i64)> {
    items(reply).iter().map(|entry| (text(field(entry, "Host")), field(entry, "Score").as_i64().unwrap_or(0)))
}

/// The preemptions that an extender allows. `is_on` says whether the pod of a UID is on a node.
pub(super) fn victims(
    reply: &Value,
    extender: &Extender,
    is_on: impl Fn(&Str, &Str) -> bool,
) -> Result<Vec<Candidate<Str>>, BadReply> {
    let mut allowed = Vec::new();
    for (node, entry) in entries(field(reply, "NodeNameToMetaVictims")) {
        let node = Str::from(node);
        let victims: Vec<Str> = items(field(entry, "Pods")).iter().map(|pod| text(field(pod, "UID"))).collect();
        if let Some(uid) = victims.iter().find(|uid| !is_on(uid, &node)) {
            return Err(BadReply::UnknownVictim(extender.url_prefix.clone(), uid.clone(), node));
        }
        if !victims.is_empty() {
            let n_budget_violations = field(entry, "NumPDBViolations").as_u64().unwrap_or(0) as usize;
            allowed.push(Candidate { node, victims, n_budget_violations });
        } else if !extender.ignorable {
            return Err(BadReply::NoVictims(node));
        }
    }
    Ok(allowed)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn names_count_only_from_an_extender_that_knows_the_nodes_and_in_any_case() {
        let reply = json!({
            "nodenames": ["a"],
            "nodes": {"items": [{"metadata": {"name": "b"}}]},
            "failedNodes": {"c": "busy", "d": "busy"},
            "FailedAndUnresolvableNodes": {"d": "broken"},
        });
        let asked = ["a", "b", "c", "d"].map(Str::from);
        for (node_cache_capable, expected) in [(true, "a"), (false, "b")] {
            let (passed, against) =
                filter(&reply, &Extender { node_cache_capable, ..Default::default() }, &asked).unwrap();
            assert_eq!(passed, [expected]);
            let against: Vec<_> = against.iter().map(|it| (&*it.node, &*it.message, it.is_resolvable)).collect();
            assert_eq!(against, [("d", "broken", false), ("c", "busy", true)]);
        }
        assert!(matches!(filter(&reply, &Extender::default(), &asked[..1]), Err(BadReply::UnknownNode(..))));
        assert!(matches!(filter(&json!({"error": "no"}), &Extender::default(), &asked), Err(BadReply::Reported(_))));
    }

    #[test]
    fn a_node_with_no_victims_is_an_error_unless_the_extender_is_ignorable() {
        let reply = json!({"NodeNameToMetaVictims": {"a": {"Pods": []}, "b": {"pods": [{"uid": "1"}]}}});
        assert_eq!(victims(&reply, &Extender::default(), |_, _| true).unwrap_err(), BadReply::NoVictims("a".into()));
        let ignorable = Extender { ignorable: true, ..Default::default() };
        assert_eq!(victims(&reply, &ignorable, |_, _| true).unwrap()[0].victims, ["1"]);
        assert!(matches!(victims(&reply, &ignorable, |_, _| false), Err(BadReply::UnknownVictim(..))));
    }
}
