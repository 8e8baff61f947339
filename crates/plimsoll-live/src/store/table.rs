//! The objects of one kind.

use std::sync::Arc;

use foldhash::HashMap;
use plimsoll_manifest::Stored;
use plimsoll_model::{Key, Object, Str};
use serde_json::value::RawValue;

use super::subscriber::Applied;

#[derive(Default)]
pub(super) struct Table {
    entries: HashMap<Key, Entry>,
    /// How many lists have begun.
    n_lists: u32,
    is_listing: bool,
    has_listed: bool,
}

/// An object in the store.
#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) object: Object,
    pub(crate) resource_version: Str,
    /// What could not be understood in the object.
    pub(crate) problem: Option<Arc<str>>,
    /// The object with all its fields, if some part needs that.
    pub(crate) whole: Option<Arc<RawValue>>,
    /// The number of the last list that began before the object was seen.
    list_number: u32,
}

/// What a table contributes to the state of its watch.
#[derive(Default, PartialEq, Eq)]
pub(super) struct ListProgress {
    pub(super) n_lists: u32,
    pub(super) has_listed: bool,
    pub(super) is_empty: bool,
}

impl Table {
    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn get(&self, key: &Key) -> Option<&Entry> {
        self.entries.get(key)
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values()
    }

    pub(super) fn progress(&self) -> ListProgress {
        ListProgress { n_lists: self.n_lists, has_listed: self.has_listed, is_empty: self.entries.is_empty() }
    }

    pub(super) fn begin_list(&mut self) {
        self.n_lists += 1;
        self.is_listing = true;
    }

    /// Removes and returns the objects that the list did not have, which were deleted while nobody watched.
    pub(super) fn end_list(&mut self) -> Vec<Object> {
        self.is_listing = false;
        self.has_listed = true;
        let unlisted = self.entries.extract_if(|_, entry| entry.list_number != self.n_lists);
        unlisted.map(|(_, entry)| entry.object).collect()
    }

    /// Adds or replaces an object. Returns `None` if there is nothing to tell the parts, as for most updates.
    pub(super) fn apply(&mut self, stored: Stored, whole: Option<Arc<RawValue>>) -> Option<Applied> {
        let key = stored.object.meta().key();
        let old = self.entries.get_mut(&key);
        if let Some(problem) = &stored.problem
            && old.as_ref().is_none_or(|old| old.problem.is_none())
        {
            tracing::warn!("{} {key} is not fully understood: {}", stored.object.kind(), problem.escape_debug());
        }
        if let Some(old) = old
            && old.is_same_as(&stored)
        {
            old.resource_version = stored.resource_version;
            old.whole = whole;
            old.list_number = self.n_lists;
            return None;
        }

        let Stored { object, resource_version, problem } = stored;
        let problem: Option<Arc<str>> = problem.map(Arc::from);
        let entry = Entry {
            object: object.clone(),
            resource_version,
            problem: problem.clone(),
            whole,
            list_number: self.n_lists,
        };
        let previous = self.entries.insert(key, entry).map(|old| old.object);
        Some(Applied { object, previous, problem, is_listed: self.is_listing })
    }

    pub(super) fn remove(&mut self, key: &Key) {
        self.entries.remove(key);
    }
}

impl Entry {
    fn is_same_as(&self, stored: &Stored) -> bool {
        // A claim or a volume that looks as it did may have had a write of ours undone, which the scheduler still
        // assumes.
        let may_be_assumed = matches!(self.object, Object::PersistentVolume(_) | Object::PersistentVolumeClaim(_));
        if may_be_assumed && self.resource_version != stored.resource_version {
            return false;
        }
        self.object == stored.object && self.problem.as_deref() == stored.problem.as_deref()
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_manifest::StoredDecoder;
    use plimsoll_model::Kind;
    use serde_json::json;

    use super::*;

    fn stored(kind: Kind, name: &str, version: &str) -> Stored {
        let object = json!({"metadata": {"name": name, "resourceVersion": version}, "spec": {}});
        StoredDecoder::default().decode(kind, &object.to_string()).unwrap()
    }

    #[test]
    fn a_new_version_alone_is_kept_but_is_news_only_for_a_volume() {
        for (kind, is_news) in [(Kind::Node, false), (Kind::PersistentVolume, true)] {
            let mut table = Table::default();
            assert!(table.apply(stored(kind, "a", "1"), None).is_some());
            assert_eq!(table.apply(stored(kind, "a", "2"), None).is_some(), is_news, "{kind}");
            assert_eq!(table.entries().next().unwrap().resource_version, "2");
        }
    }

    #[test]
    fn what_a_second_list_lacks_has_been_deleted() {
        let mut table = Table::default();
        table.begin_list();
        for name in ["kept", "gone"] {
            assert!(table.apply(stored(Kind::Node, name, "1"), None).unwrap().is_listed);
        }
        assert_eq!(table.end_list(), []);

        table.begin_list();
        table.apply(stored(Kind::Node, "kept", "1"), None);
        assert_eq!(table.end_list(), [stored(Kind::Node, "gone", "1").object]);
        assert_eq!(table.len(), 1);
    }
}
