//! Labels, and the selectors that match them.

use std::fmt;
use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::Serialize;

use crate::{Shared, Str};

/// The node label that holds the host's name. As a topology key, it makes each node a domain of its own.
pub const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";
/// The node label that holds the operating system, `linux` or `windows`.
pub const OS_LABEL: &str = "kubernetes.io/os";
/// The node label that holds a Windows node's build, such as `10.0.20348`.
pub const WINDOWS_BUILD_LABEL: &str = "node.kubernetes.io/windows-build";
/// The node label that holds the processor's architecture, such as `amd64`.
pub const ARCH_LABEL: &str = "kubernetes.io/arch";
/// The label that holds the zone of a node or a volume.
pub const ZONE_LABEL: &str = "topology.kubernetes.io/zone";
/// The label that holds the region of a node or a volume.
pub const REGION_LABEL: &str = "topology.kubernetes.io/region";
/// The node label that holds the cloud's type of machine, such as `m5.large`.
pub const INSTANCE_TYPE_LABEL: &str = "node.kubernetes.io/instance-type";
/// The earlier form of that label, which kubelets still set.
pub const BETA_INSTANCE_TYPE_LABEL: &str = "beta.kubernetes.io/instance-type";
/// The label that marks a control-plane node. kubeadm taints such a node with the same key.
pub const CONTROL_PLANE_LABEL: &str = "node-role.kubernetes.io/control-plane";
/// The label in which the API server repeats each namespace's name, so that a selector can pick it.
pub const NAMESPACE_NAME_LABEL: &str = "kubernetes.io/metadata.name";
/// The label by which a Deployment tells the pods of one revision from those of another.
pub const POD_TEMPLATE_HASH_LABEL: &str = "pod-template-hash";
/// The label that names the revision of a StatefulSet's or a DaemonSet's pod.
pub const REVISION_LABEL: &str = "controller-revision-hash";
/// The two labels that name the Job of a pod.
pub const JOB_NAME_LABELS: [&str; 2] = ["batch.kubernetes.io/job-name", "job-name"];

/// Whether a controller gives this label to its pods, with a value that differs between pods, revisions or runs.
pub fn is_set_by_controller(key: &str) -> bool {
    const OTHERS: [&str; 6] = [
        "pod-template-generation",
        "statefulset.kubernetes.io/pod-name",
        "apps.kubernetes.io/pod-index",
        "batch.kubernetes.io/job-completion-index",
        "batch.kubernetes.io/controller-uid",
        "controller-uid",
    ];
    key == POD_TEMPLATE_HASH_LABEL || key == REVISION_LABEL || JOB_NAME_LABELS.contains(&key) || OTHERS.contains(&key)
}

/// An immutable map of labels, in the order of their keys.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Labels(Shared<Vec<(Str, Str)>>);

impl Labels {
    /// Returns the value of the label with this key.
    pub fn get(&self, key: &str) -> Option<&Str> {
        let position = self.0.binary_search_by(|(other, _)| other.as_str().cmp(key)).ok()?;
        let (_, value) = &self.0[position];
        Some(value)
    }

    /// Returns each label's key and value, in the order of the keys.
    pub fn iter(&self) -> impl Iterator<Item = (&Str, &Str)> {
        self.0.iter().map(|(key, value)| (key, value))
    }

    /// Returns a copy of each label's key and value, in the order of the keys.
    pub fn pairs(&self) -> impl Iterator<Item = (Str, Str)> {
        self.0.iter().cloned()
    }

    /// Whether there are no labels.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether no clone of these labels exists, so that a cache that holds them may drop them.
    pub fn is_sole(&self) -> bool {
        self.0.is_sole()
    }

    /// Returns a copy with `more` added, in place of any label with the same key.
    pub fn with<K: Into<Str>, V: Into<Str>>(&self, more: impl IntoIterator<Item = (K, V)>) -> Self {
        self.pairs().chain(more.into_iter().map(|(key, value)| (key.into(), value.into()))).collect()
    }

    /// Returns a copy that lacks the label with this key.
    pub fn without(&self, key: &str) -> Self {
        self.pairs().filter(|(other, _)| other != key).collect()
    }
}

impl Default for Labels {
    fn default() -> Self {
        static EMPTY: LazyLock<Labels> = LazyLock::new(|| Labels(Shared::default()));
        EMPTY.clone()
    }
}

impl<K: Into<Str>, V: Into<Str>> FromIterator<(K, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let pairs = pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        Self(Shared::new(sorted_last_wins(pairs)))
    }
}

impl fmt::Display for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Selector::from(self).fmt(f)
    }
}

/// Sorts pairs by their keys, and keeps only the last of those with the same key.
pub(crate) fn sorted_last_wins<T>(mut pairs: Vec<(Str, T)>) -> Vec<(Str, T)> {
    // The sort is stable and `dedup_by` keeps the first of a run, so reversing makes it keep the last.
    pairs.reverse();
    pairs.sort_by(|(left, _), (right, _)| left.cmp(right));
    pairs.dedup_by(|(left, _), (right, _)| left == right);
    pairs.shrink_to_fit();
    pairs
}

/// How a [`Requirement`] compares a label with its values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
pub enum Operator {
    /// The label must have one of the values.
    In,
    /// The label must be absent, or have none of the values.
    NotIn,
    /// The label must be present, with any value.
    Exists,
    /// The label must be absent.
    DoesNotExist,
    /// The label must be a whole number above the one value. Only a node selector has this operator.
    #[schemars(skip)]
    Gt,
    /// The label must be a whole number below the one value. Only a node selector has this operator.
    #[schemars(skip)]
    Lt,
}

/// One condition on one label.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
pub struct Requirement {
    /// The label's key.
    pub key: Str,
    /// How the label is held against the values.
    pub operator: Operator,
    /// None for Exists and DoesNotExist.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<Str>,
}

impl Requirement {
    /// Makes the requirement that the label with this key has this value.
    pub fn equals(key: impl Into<Str>, value: impl Into<Str>) -> Self {
        Self { key: key.into(), operator: Operator::In, values: vec![value.into()] }
    }

    /// Whether a label with this value, or its absence, meets the requirement.
    ///
    /// Upstream: `staging/src/k8s.io/apimachinery/pkg/labels/selector.go`.
    pub fn accepts(&self, value: Option<&Str>) -> bool {
        let numbers = || Some((value?.parse::<i64>().ok()?, self.bound()?));
        match self.operator {
            Operator::In => value.is_some_and(|value| self.values.contains(value)),
            Operator::NotIn => value.is_none_or(|value| !self.values.contains(value)),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => numbers().is_some_and(|(value, bound)| value > bound),
            Operator::Lt => numbers().is_some_and(|(value, bound)| value < bound),
        }
    }

    /// Returns the number that `Gt` and `Lt` compare with, if the requirement's only value is a whole number.
    pub fn bound(&self) -> Option<i64> {
        match self.values.as_slice() {
            [only] => only.parse().ok(),
            _ => None,
        }
    }

    /// Whether an object with these labels meets the requirement.
    pub fn matches(&self, labels: &Labels) -> bool {
        self.accepts(labels.get(&self.key))
    }
}

/// Writes the requirement in the syntax of `kubectl --selector`.
impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = &self.key;
        let values = self.values.join(",");
        match (self.operator, self.values.len()) {
            (Operator::In, 1) => write!(f, "{key}={values}"),
            (Operator::In, _) => write!(f, "{key} in ({values})"),
            (Operator::NotIn, 1) => write!(f, "{key}!={values}"),
            (Operator::NotIn, _) => write!(f, "{key} notin ({values})"),
            (Operator::Exists, _) => write!(f, "{key}"),
            (Operator::DoesNotExist, _) => write!(f, "!{key}"),
            (Operator::Gt, _) => write!(f, "{key}>{values}"),
            (Operator::Lt, _) => write!(f, "{key}<{values}"),
        }
    }
}

/// A label selector, whose requirements must all hold. With none it matches everything. A null selector, which matches
/// nothing, is `None` where it is used.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selector(
    /// The requirements, with each entry of `matchLabels` as an `In`.
    pub Vec<Requirement>,
);

impl Selector {
    /// Whether an object with these labels meets every requirement.
    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|requirement| requirement.matches(labels))
    }

    /// Whether the selector has no requirements, and so matches everything.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds a requirement, unless the selector already has it.
    pub fn require(&mut self, requirement: Requirement) {
        if !self.0.contains(&requirement) {
            self.0.push(requirement);
        }
    }

    /// Applies `matchLabelKeys` (with `In`) or `mismatchLabelKeys` (with `NotIn`) for a pod with these labels. A key
    /// that the pod lacks is passed over.
    ///
    /// Upstream: `pkg/registry/core/pod/strategy.go`.
    pub fn require_own_values(&mut self, keys: &[Str], operator: Operator, labels: &Labels) {
        for key in keys {
            if let Some(value) = labels.get(key) {
                self.require(Requirement { key: key.clone(), operator, values: vec![value.clone()] });
            }
        }
    }
}

impl From<&Labels> for Selector {
    fn from(labels: &Labels) -> Self {
        Self(labels.pairs().map(|(key, value)| Requirement::equals(key, value)).collect())
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(Requirement::to_string).collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_operator_on_a_number_a_word_and_no_label() {
        let five = Str::from("5");
        let word = Str::from("new");
        for (operator, value, expected) in [
            (Operator::In, "5", [true, false, false]),
            (Operator::NotIn, "5", [false, true, true]),
            (Operator::Exists, "", [true, true, false]),
            (Operator::DoesNotExist, "", [false, false, true]),
            (Operator::Gt, "4", [true, false, false]),
            (Operator::Lt, "5", [false, false, false]),
            (Operator::Lt, "many", [false, false, false]),
        ] {
            let requirement = Requirement { key: "k".into(), operator, values: vec![value.into()] };
            assert_eq!([Some(&five), Some(&word), None].map(|v| requirement.accepts(v)), expected, "{requirement}");
        }
    }

    #[test]
    fn a_later_label_replaces_an_earlier_one() {
        let labels = Labels::from_iter([("b", "1"), ("a", "2")]).with([("b", "3")]);
        assert_eq!(labels.to_string(), "a=2,b=3");
    }
}
