//! How a workload's series are found in Prometheus, which knows its pods only by their names.

use plimsoll_load::WorkloadId;
use plimsoll_model::{Object, Str};

const MAX_FAILURES_IN_A_ROW: u32 = 3;

/// The characters of a generated name. Upstream: `staging/src/k8s.io/apimachinery/pkg/util/rand/rand.go`.
const GENERATED: &str = "[bcdfghjklmnpqrstvwxz2-9]";
/// A generated name keeps this much of its prefix.
///
/// Upstream: `staging/src/k8s.io/apiserver/pkg/storage/names/generate.go`.
const MAX_PREFIX_LEN: usize = 58;
/// The longest hash of a pod template, with the dash after it.
const MAX_HASH_LEN: usize = 11;

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Workload {
    pub(crate) namespace: Str,
    pub(crate) kind: Str,
    pub(crate) name: Str,
}

impl Workload {
    /// Returns the workload that a pod, a ReplicaSet or a StatefulSet belongs to, or is.
    pub(crate) fn of(object: &Object) -> Self {
        let meta = object.meta();
        let named =
            |kind: &str, name: &str| Self { namespace: meta.namespace.clone(), kind: kind.into(), name: name.into() };
        if let Object::Pod(_) = object {
            let (kind, name) = WorkloadId::kind_and_name(meta);
            return named(kind, name);
        }
        match &meta.controller {
            Some(owner) if owner.kind == "Deployment" => named("Deployment", &owner.name),
            _ => named(object.kind(), &meta.name),
        }
    }

    pub(crate) fn id(&self) -> WorkloadId {
        WorkloadId::new(&self.namespace, &self.kind, &self.name)
    }

    /// Returns a regular expression for the names of its pods, past and present.
    ///
    /// An owner reference may hold any text, so this is `None` for a name that could break out of a query.
    fn pod_name_pattern(&self) -> Option<String> {
        if !is_plain(&self.name) || !is_plain(&self.namespace) {
            return None;
        }
        let prefix = format!("{}-", self.name);
        let middle = match self.kind.as_str() {
            "Pod" => return Some(literal(&self.name)),
            "StatefulSet" => return Some(format!("{}[0-9]+", literal(&prefix))),
            // The hash of the pod template may be cut short, or off.
            "Deployment" if prefix.len() + MAX_HASH_LEN > MAX_PREFIX_LEN => format!("{GENERATED}*-?"),
            "Deployment" => format!("{GENERATED}{{6,10}}-"),
            // A CronJob's Jobs are named for their minute.
            "CronJob" => "[0-9]{5,8}-?".into(),
            // An indexed Job's pods have their index there.
            "Job" => "([0-9]+-)?".into(),
            _ => String::new(),
        };
        let kept_prefix = literal(&prefix[..prefix.len().min(MAX_PREFIX_LEN)]);
        Some(format!("{kept_prefix}{middle}{GENERATED}{{5}}"))
    }

    /// Returns the matchers for cAdvisor's series of its containers. The `known_pods` count whatever their names are.
    pub(crate) fn containers_selector(&self, known_pods: &[Str]) -> Option<String> {
        let mut patterns = vec![self.pod_name_pattern()?];
        patterns.extend(known_pods.iter().filter(|name| is_plain(name)).map(|name| literal(name)));
        let pods = patterns.join("|");
        Some(format!(r#"{{namespace="{}",pod=~"{pods}",container!="",container!="POD"}}"#, self.namespace))
    }
}

fn is_plain(name: &str) -> bool {
    name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'))
}

/// Returns the regular expression that matches a plain name.
fn literal(name: &str) -> String {
    name.replace('.', "[.]")
}

/// Counts the workloads that have failed in a row. One alone may just be too large for Prometheus.
#[derive(Default)]
pub(crate) struct Failures {
    n_in_a_row: u32,
}

impl Failures {
    pub(crate) fn record(&mut self, has_failed: bool) {
        self.n_in_a_row = if has_failed { self.n_in_a_row + 1 } else { 0 };
    }

    pub(crate) fn are_too_many(&self) -> bool {
        self.n_in_a_row >= MAX_FAILURES_IN_A_ROW
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pods_are_matched_as_their_owner_names_them_and_no_name_leaves_the_query() {
        let pattern = |kind: &str, name: &str| {
            let workload = Workload { namespace: "shop".into(), kind: kind.into(), name: name.into() };
            workload.pod_name_pattern().map(|pattern| pattern.replace(GENERATED, "L"))
        };
        assert_eq!(pattern("Deployment", "web.v1").unwrap(), "web[.]v1-L{6,10}-L{5}");
        assert_eq!(pattern("StatefulSet", "db").unwrap(), "db-[0-9]+");
        assert_eq!(pattern("DaemonSet", &"a".repeat(70)).unwrap(), "a".repeat(58) + "L{5}");
        for name in ["a\"} or up{", "a|b", "é"] {
            assert_eq!(pattern("Job", name), None, "{name}");
        }
    }

    #[test]
    fn it_gives_up_only_when_three_workloads_fail_in_a_row() {
        let mut failures = Failures::default();
        for has_failed in [true, true, false, true, true] {
            failures.record(has_failed);
            assert!(!failures.are_too_many());
        }
        failures.record(true);
        assert!(failures.are_too_many());
    }
}
