//! What is known of an input besides its objects: how complete it is, and what reading has found out.

use std::collections::BTreeSet;

use crate::{Feature, Key, Kind, Str};

/// How far the objects of an input can be relied on.
#[derive(Clone, Debug, Default)]
pub struct Coverage {
    /// The kinds of which a snapshot in the input has every object, so that one which is not there does not exist.
    pub listed: BTreeSet<Kind>,
    /// The manifests that the API server would refuse.
    pub refused: Vec<RefusedObject>,
    /// The objects for which an answer may be wrong.
    pub unjudged: Vec<UnjudgedObject>,
    /// The manifests for which it may be wrong on a release that lacks the feature.
    pub unjudged_without: Vec<(Feature, UnjudgedObject)>,
}

/// A manifest that the API server would refuse. It is not among the input's objects, and what it would replace stays.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RefusedObject {
    /// The object's kind, as the API spells it.
    pub kind: Str,
    /// The object's namespace and name.
    pub key: Key,
    /// The path of the field at fault, such as `spec.selector`.
    pub field: String,
    /// What is wrong with the field, in the API server's words.
    pub problem: String,
}

/// An object for which an answer may be wrong, because of something that could not be read or known.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnjudgedObject {
    /// The object's kind, as the API spells it.
    pub kind: Str,
    /// The object's namespace and name.
    pub key: Key,
    /// What is not known, as a clause that can follow the object's name and a colon.
    pub reason: String,
}
