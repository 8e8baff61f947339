//! Labels, and the selectors that match them.

use std::fmt;
use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::Serialize;

use crate::{Shared, Str};

pub const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";
pub const OS_LABEL: &str = "kubernetes.io/os";
pub const WINDOWS_BUILD_LABEL: &str = "node.kubernetes.io/windows-build";
pub const ARCH_LABEL: &str = "kubernetes.io/arch";
pub const ZONE_LABEL: &str = "topology.kubernetes.io/zone";
pub const REGION_LABEL: &str = "topology.kubernetes.io/region";
pub const INSTANCE_TYPE_LABEL: &str = "node.kubernetes.io/instance-type";
pub const CONTROL_PLANE_LABEL: &str = "node-role.kubernetes.io/control-plane";
pub const NAMESPACE_NAME_LABEL: &str = "kubernetes.io/metadata.name";
pub const POD_TEMPLATE_HASH_LABEL: &str = "pod-template-hash";

/// An immutable map of labels, in the order of their keys.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Labels(Shared<Vec<(Str, Str)>>);

impl Labels {
    pub fn get(&self, key: &str) -> Option<&Str> {
        self.0.binary_search_by(|(other, _)| other.as_str().cmp(key)).ok().map(|i| &self.0[i].1)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Str, &Str)> {
        self.0.iter().map(|(key, value)| (key, value))
    }

    pub fn pairs(&self) -> impl Iterator<Item = (Str, Str)> {
        self.0.iter().cloned()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether nothing else holds these very labels.
    pub fn is_sole(&self) -> bool {
        self.0.is_sole()
    }

    /// A copy with `more` added, in place of any label with the same key.
    pub fn with<K: Into<Str>, V: Into<Str>>(&self, more: impl IntoIterator<Item = (K, V)>) -> Self {
        self.pairs().chain(more.into_iter().map(|(key, value)| (key.into(), value.into()))).collect()
    }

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
        Self(Shared::new(sorted_last_wins(pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect())))
    }
}

impl fmt::Display for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Selector::from(self).fmt(f)
    }
}

pub(crate) fn sorted_last_wins<T>(mut pairs: Vec<(Str, T)>) -> Vec<(Str, T)> {
    pairs.reverse();
    pairs.sort_by(|a, b| a.0.cmp(&b.0));
    pairs.dedup_by(|a, b| a.0 == b.0);
    pairs.shrink_to_fit();
    pairs
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    // Only a node selector has these.
    #[schemars(skip)]
    Gt,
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
    pub fn equals(key: impl Into<Str>, value: impl Into<Str>) -> Self {
        Self { key: key.into(), operator: Operator::In, values: vec![value.into()] }
    }

    /// Whether a label with this value, or its absence, meets the requirement.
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

    /// The number that `Gt` and `Lt` compare with.
    pub fn bound(&self) -> Option<i64> {
        match self.values.as_slice() {
            [only] => only.parse().ok(),
            _ => None,
        }
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.accepts(labels.get(&self.key))
    }
}

/// The syntax of `kubectl --selector`.
impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (key, values) = (&self.key, self.values.join(","));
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

/// Requirements that must all hold. With none it matches everything; a null selector is `None` where it is used.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selector(pub Vec<Requirement>);

impl Selector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|requirement| requirement.matches(labels))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn require(&mut self, requirement: Requirement) {
        if !self.0.contains(&requirement) {
            self.0.push(requirement);
        }
    }

    /// Applies `matchLabelKeys` (with `In`) or `mismatchLabelKeys` (with `NotIn`) for a pod with these labels.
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
        let (five, word) = (Str::from("5"), Str::from("new"));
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
