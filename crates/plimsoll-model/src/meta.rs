use std::sync::Arc;

use crate::{Checks, Labels, Str};

/// An object's `metadata`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Meta {
    pub name: Str,
    /// Empty for an object that is not namespaced.
    pub namespace: Str,
    /// Empty until an API server has stored the object.
    pub uid: Str,
    pub labels: Labels,
    /// The owner reference with `controller: true`.
    pub controller: Option<Arc<Owner>>,
    /// It has a `deletionTimestamp`.
    pub terminating: bool,
    /// It comes from an API server, so it has been through admission.
    pub stored: bool,
    /// The checks that its annotation silences.
    pub ignored: Checks,
}

impl Meta {
    pub fn named(namespace: impl Into<Str>, name: impl Into<Str>) -> Self {
        Self { name: name.into(), namespace: namespace.into(), ..Self::default() }
    }

    pub fn key(&self) -> Key {
        Key { namespace: self.namespace.clone(), name: self.name.clone() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Owner {
    pub kind: Str,
    pub name: Str,
}

/// What identifies an object among those of its kind.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    pub namespace: Str,
    pub name: Str,
}

impl Key {
    pub fn new(namespace: &Str, name: &Str) -> Self {
        Self { namespace: namespace.clone(), name: name.clone() }
    }
}

impl std::fmt::Display for Key {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// Up to 13 characters from `seed`, like those that the API server appends to a `generateName`.
pub fn name_suffix(mut seed: u64, len: usize) -> Str {
    const ALPHABET: &[u8; 27] = b"bcdfghjklmnpqrstvwxz2456789";
    let mut next = || {
        let letter = ALPHABET[(seed % 27) as usize];
        seed /= 27;
        char::from(letter)
    };
    (0..len).map(|_| next()).collect()
}
