//! Looks for known failures in logs, events and the messages of statuses.

mod table;

use std::collections::BTreeMap;

use plimsoll_manifest::Log;
pub(super) use table::{CNI_FOLDERS_FIX, CONTAINERD_FIX, ONE_REVISION_FIX, POD_CIDR_FIX, SANDBOX_FIX};
use table::{SIGNATURES, Signature};

use super::check::Reach;
use super::scan::Folded;
use super::{Check, Finding, Fix, Quote, Subject};
use crate::Facts;
use crate::facts::{PodFacts, Role, is_for_windows};

/// The findings, and the names of the logs that gave none.
pub(super) fn observe(facts: &Facts) -> (Vec<Finding>, Vec<String>) {
    // What a pod or a node has got over is history.
    let is_suspect = |it: &&PodFacts| {
        let is_ours = facts.is_on_windows(&it.pod) || is_for_windows(&it.pod.spec);
        !it.is_well && (is_ours || matches!(it.role(), Some(Role::Network(_))))
    };
    let (mut findings, mut unknown) = (Vec::new(), Vec::new());
    for node in facts.windows_nodes().filter(|it| it.is_ready != Some(true)) {
        findings
            .extend(scan(&node.complaint, &Subject::node(node.name()), &|_| format!("the status of {}", node.name())));
    }
    for it in facts.pods.values().filter(is_suspect) {
        findings
            .extend(scan(&it.messages, &Subject::pod(&it.pod), &|_| format!("the status of {}", it.pod.meta.key())));
    }
    for event in &facts.events {
        let subject = match event.kind.as_str() {
            "Pod" if facts.pods.is_empty() => Some(Subject::object("Pod", &event.object)),
            "Pod" => facts.pods.get(&event.object).filter(is_suspect).map(|it| Subject::pod(&it.pod)),
            "Node" => facts
                .nodes
                .get(&event.object.name)
                .filter(|it| it.is_windows() && it.is_ready != Some(true))
                .map(|it| Subject::node(it.name())),
            _ => None,
        };
        findings.extend(
            subject.iter().flat_map(|it| scan(&event.message, it, &|_| format!("an event of {}", event.object.name))),
        );
    }
    for Log { name, pod, text } in &facts.logs {
        let subject = match pod.as_ref().and_then(|key| facts.pods.get(key)) {
            Some(it) if is_suspect(&it) => Subject::pod(&it.pod),
            Some(_) => continue,
            None => Subject { name: format!("Log/{name}"), is_loose: true, ..Subject::default() },
        };
        let found = scan(text, &subject, &|line| format!("{name}, line {line}"));
        unknown.extend(found.is_empty().then(|| name.clone()));
        findings.extend(found);
    }
    (findings, unknown)
}

pub(super) fn knows(text: &str) -> bool {
    !scan(text, &Subject::default(), &|_| String::new()).is_empty()
}

/// `source` names the place of a line.
fn scan(text: &str, subject: &Subject, source: &dyn Fn(usize) -> String) -> Vec<Finding> {
    let (folded, mut claimed, mut findings) = (Folded::new(text), BTreeMap::new(), Vec::new());
    for signature in SIGNATURES.iter().filter(|_| !text.is_empty()) {
        let mut places = folded.find(signature.phrases, signature.near, signature.within);
        // An earlier signature is the more exact reading of the same words.
        places.retain(|place| claimed.range(..place.end).next_back().is_none_or(|(_, end)| *end <= place.start));
        let Some(last) = places.last() else { continue };
        let (line, text) = folded.quote(last);
        let evidence = vec![Quote { source: source(line), text }];
        if signature.check == Check::KubeProxyDown {
            let message =
                "flannel has not made its network, flannel.4096, on the node. kube-proxy's log does not say why.";
            let flannel = Subject { is_loose: true, role: None, ..subject.clone() }.has(Check::NetworkDown, message);
            findings.push(Finding { evidence: evidence.clone(), ..flannel.fix(table::FLANNEL_LOG_FIX) });
        }
        findings.push(Finding { evidence, ..finding(signature, subject, &folded) });
        claimed.extend(places.into_iter().map(|place| (place.start, place.end)));
    }
    findings
}

fn finding(signature: &Signature, writer: &Subject, log: &Folded<'_>) -> Finding {
    let Signature { check, cause, fix, is_fix_inferred, .. } = *signature;
    // A pod only reports a fault of its node or its network, which may be known already.
    let is_about_writer = check.reach() == Reach::Subject && !matches!(check, Check::CniConfig | Check::CniVersion);
    let subject = match &writer.node {
        _ if is_about_writer => writer.clone(),
        Some(node) => Subject { is_loose: true, ..Subject::node(node) },
        None => Subject { is_loose: true, role: None, ..writer.clone() },
    };
    let runtime = if check == Check::BindMounts { runtime_hint(log) } else { "" };
    let mut finding = subject.has(check, format!("{cause}{runtime}"));
    if subject.role.is_none()
        && let Some(reach) = signature.reach
    {
        finding.reach = reach;
    }
    finding.fixes.push(Fix { summary: fix.into(), is_inference: is_fix_inferred });
    Finding { is_inference: signature.is_cause_inferred, ..finding }
}

/// The folder that a HostProcess container runs in shows how its volumes are mounted.
fn runtime_hint(log: &Folded<'_>) -> &'static str {
    let is_id = |rest: &[u8]| rest.get(..8).is_some_and(|it| it.iter().all(u8::is_ascii_hexdigit));
    if !log.find(r"C:\C\", "", 0).is_empty() {
        r" A path under C:\C shows containerd 1.6."
    } else if log.find(r"C:\hpc\", "", 0).iter().any(|place| is_id(log.after(place))) {
        r" A path under C:\hpc\ID shows containerd 1.7 or later, on a host without that DLL."
    } else {
        ""
    }
}
