//! Which autoscalers have which targets and select which pods. No change to it walks all the pods or all the autoscalers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use plimsoll_model::{Autoscaler, AutoscalerKind, Key, Labels, Operator, Pod, Selector, Str, format_str};

use crate::{Obstacle, Scale};

pub type Id = (AutoscalerKind, Key);

/// A namespace, and labels that some of its pods have.
type GroupKey = (Str, Labels);
/// A namespace, and a label's key and value. Every group is also under the empty key and value.
type Pair = (Str, Str, Str);
/// A namespace, a kind in lower case, and a name. The API group is left out, since some kinds have had several.
type Target = (Str, Str, Str);

#[derive(Default)]
pub struct Roster {
    entries: HashMap<Id, Entry>,
    targets: HashMap<Target, BTreeSet<Id>>,
    pods: HashMap<Key, Labels>,
    groups: HashMap<GroupKey, Group>,
    pairs: HashMap<Pair, Bucket>,
}

struct Entry {
    autoscaler: Arc<Autoscaler>,
    /// With the one pair of it under which it is filed.
    selector: Option<(Selector, Pair)>,
    groups: HashSet<Labels>,
}

#[derive(Default)]
struct Group {
    pods: BTreeMap<Str, Arc<Pod>>,
    selected_by: BTreeSet<Id>,
}

#[derive(Default)]
struct Bucket {
    groups: HashSet<Labels>,
    selectors: BTreeSet<Id>,
}

fn target_of(autoscaler: &Autoscaler) -> Target {
    let target = &autoscaler.spec.scale_target_ref;
    (autoscaler.meta.namespace.clone(), target.kind.to_ascii_lowercase().into(), target.name.clone())
}

fn pairs_of((namespace, labels): &GroupKey) -> impl Iterator<Item = Pair> {
    labels.pairs().chain([Default::default()]).map(|(key, value)| (namespace.clone(), key, value))
}

impl Roster {
    /// Returns the autoscalers that this bears on, as do the other changes.
    pub fn set_autoscaler(&mut self, autoscaler: &Arc<Autoscaler>) -> Vec<Id> {
        let (id, target) = ((autoscaler.kind, autoscaler.meta.key()), target_of(autoscaler));
        let has_moved = self.entries.get(&id).is_some_and(|it| target_of(&it.autoscaler) != target);
        let mut touched = if has_moved { self.remove_autoscaler(&id) } else { Vec::new() };
        let new = || Entry { autoscaler: autoscaler.clone(), selector: None, groups: HashSet::default() };
        self.entries.entry(id.clone()).or_insert_with(new).autoscaler = autoscaler.clone();
        let sharing = self.targets.entry(target).or_default();
        sharing.insert(id);
        touched.extend(sharing.iter().cloned());
        touched
    }

    pub fn remove_autoscaler(&mut self, id: &Id) -> Vec<Id> {
        let mut touched = self.set_selector(id, None);
        let Some(target) = self.entries.remove(id).map(|it| target_of(&it.autoscaler)) else { return touched };
        let sharing = self.targets.entry(target.clone()).or_default();
        sharing.remove(id);
        touched.extend(sharing.iter().cloned());
        if sharing.is_empty() {
            self.targets.remove(&target);
        }
        touched
    }

    /// That of the target's scale, or `None` if there is none.
    pub fn set_selector(&mut self, id: &Id, selector: Option<Selector>) -> Vec<Id> {
        let Some(entry) = self.entries.get_mut(id) else { return Vec::new() };
        if entry.selector.as_ref().map(|(old, _)| old) == selector.as_ref() {
            return Vec::new();
        }
        let (namespace, mut touched) = (&id.1.namespace, Vec::new());
        let mut mark = |labels: &Labels, is_selected: bool| {
            let Some(Group { selected_by, .. }) = self.groups.get_mut(&(namespace.clone(), labels.clone())) else {
                return;
            };
            _ = if is_selected { selected_by.insert(id.clone()) } else { selected_by.remove(id) };
            touched.extend(selected_by.iter().cloned());
        };
        entry.groups.drain().for_each(|labels| mark(&labels, false));
        if let Some((_, pair)) = entry.selector.take() {
            change_bucket(&mut self.pairs, pair, |bucket| bucket.selectors.remove(id));
        }
        let Some(selector) = selector else { return touched };
        let equalities = selector.0.iter().filter(|it| it.operator == Operator::In && it.values.len() == 1);
        let pairs = equalities.map(|it| (namespace.clone(), it.key.clone(), it.values[0].clone()));
        let rarest = pairs.min_by_key(|pair| self.pairs.get(pair).map_or(0, |it| it.groups.len() + it.selectors.len()));
        let pair = rarest.unwrap_or((namespace.clone(), Str::default(), Str::default()));
        let bucket = self.pairs.entry(pair.clone()).or_default();
        bucket.selectors.insert(id.clone());
        entry.groups.extend(bucket.groups.iter().filter(|labels| selector.matches(labels)).cloned());
        entry.groups.iter().for_each(|labels| mark(labels, true));
        entry.selector = Some((selector, pair));
        touched
    }

    pub fn set_pod(&mut self, pod: &Arc<Pod>) -> Vec<Id> {
        let (key, labels) = (pod.meta.key(), &pod.meta.labels);
        let is_relabelled = self.pods.get(&key).is_some_and(|old| old != labels);
        let mut touched = if is_relabelled { self.remove_pod(&key) } else { Vec::new() };
        let group_key = (key.namespace.clone(), labels.clone());
        let group = self.groups.entry(group_key.clone()).or_default();
        for pair in pairs_of(&group_key).filter(|_| group.pods.is_empty()) {
            let bucket = self.pairs.entry(pair).or_default();
            bucket.groups.insert(labels.clone());
            for id in &bucket.selectors {
                let Some(Entry { selector: Some((selector, _)), groups, .. }) = self.entries.get_mut(id) else {
                    continue;
                };
                if selector.matches(labels) {
                    groups.insert(labels.clone());
                    group.selected_by.insert(id.clone());
                }
            }
        }
        group.pods.insert(key.name.clone(), pod.clone());
        self.pods.insert(key, labels.clone());
        touched.extend(group.selected_by.iter().cloned());
        touched
    }

    pub fn remove_pod(&mut self, key: &Key) -> Vec<Id> {
        let Some(group_key) = self.pods.remove(key).map(|labels| (key.namespace.clone(), labels)) else {
            return Vec::new();
        };
        let group = self.groups.entry(group_key.clone()).or_default();
        group.pods.remove(&key.name);
        let touched = Vec::from_iter(group.selected_by.iter().cloned());
        if group.pods.is_empty() {
            self.groups.remove(&group_key);
            touched.iter().for_each(|id| _ = self.entries.get_mut(id).map(|it| it.groups.remove(&group_key.1)));
            pairs_of(&group_key)
                .for_each(|pair| change_bucket(&mut self.pairs, pair, |it| it.groups.remove(&group_key.1)));
        }
        touched
    }

    pub fn autoscaler(&self, id: &Id) -> Option<&Arc<Autoscaler>> {
        self.entries.get(id).map(|entry| &entry.autoscaler)
    }

    /// In the order of their names.
    pub fn pods(&self, id: &Id) -> Vec<Arc<Pod>> {
        let mut pods = Vec::from_iter(self.groups_of(id).flat_map(|group| group.pods.values().cloned()));
        pods.sort_by(|a, b| a.meta.name.cmp(&b.meta.name));
        pods
    }

    pub fn selecting(&self, pod: &Key) -> impl Iterator<Item = &Id> {
        let group = self.pods.get(pod).and_then(|labels| self.groups.get(&(pod.namespace.clone(), labels.clone())));
        group.into_iter().flat_map(|group| &group.selected_by)
    }

    /// What is wrong with the scale's selector, or who else would scale the same pods. A dry run is in nobody's way.
    pub fn obstacle(&self, id: &Id, scale: &Scale) -> Option<Obstacle> {
        let Entry { autoscaler, selector, .. } = self.entries.get(id)?;
        let acts = |other: &&Id| self.autoscaler(other).is_some_and(|it| !it.spec.dry_run) && !autoscaler.spec.dry_run;
        let sharing = self.targets.get(&target_of(autoscaler)).into_iter().flatten();
        let others: BTreeSet<_> = self.groups_of(id).flat_map(|it| &it.selected_by).filter(acts).collect();
        let mut senior = sharing.filter(acts).chain(others.iter().copied()).filter(|(kind, _)| *kind < id.0);
        if let Some((_, key)) = senior.next() {
            return Some(Obstacle::StandingAside(key.name.clone()));
        }
        let Some((selector, _)) = selector else { return scale.selector().err() };
        let autoscalers = Vec::from_iter(others.iter().filter(|(kind, _)| *kind == id.0).map(|(_, key)| key.clone()));
        (autoscalers.len() > 1).then(|| Obstacle::Ambiguous { selector: format_str!("{selector}"), autoscalers })
    }

    fn groups_of(&self, id: &Id) -> impl Iterator<Item = &Group> {
        let labels = self.entries.get(id).into_iter().flat_map(|entry| &entry.groups);
        labels.filter_map(|labels| self.groups.get(&(id.1.namespace.clone(), labels.clone())))
    }
}

fn change_bucket(pairs: &mut HashMap<Pair, Bucket>, pair: Pair, change: impl FnOnce(&mut Bucket) -> bool) {
    let Some(bucket) = pairs.get_mut(&pair) else { return };
    if change(bucket) && bucket.groups.is_empty() && bucket.selectors.is_empty() {
        pairs.remove(&pair);
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_model::Meta;

    use super::*;

    #[test]
    fn it_selects_what_a_scan_would_and_forgets_what_is_gone() {
        const SELECTORS: [&str; 6] = ["a=0", "a=1,b=0", "b in (0,1)", "a!=0", "b=2,!a", "a,b=1"];
        let (mut rng, mut roster) = (fastrand::Rng::with_seed(1), Roster::default());
        let (mut pods, mut selectors) = (BTreeMap::new(), BTreeMap::new());
        let mut n_selected = 0;
        for _ in 0..3000 {
            let mut meta = Meta::named(["x", "y"][rng.usize(..2)], rng.u8(..6).to_string());
            let (key, id) = (meta.key(), (AutoscalerKind::Autoscaler, meta.key()));
            match rng.u8(..6) {
                0 => _ = (roster.remove_pod(&key), pods.remove(&key)),
                1 => _ = (roster.remove_autoscaler(&id), selectors.remove(&id)),
                2 => {
                    let (spec, status) = Default::default();
                    roster.set_autoscaler(&Arc::new(Autoscaler { meta, kind: id.0, generation: None, spec, status }));
                    let selector: Selector = SELECTORS[rng.usize(..6)].parse().unwrap();
                    roster.set_selector(&id, Some(selector.clone()));
                    selectors.insert(id, selector);
                }
                _ => {
                    let labels = ["a", "b"].map(|key| (key, rng.u8(..4))).into_iter().filter(|it| it.1 < 3);
                    meta.labels = labels.map(|(key, value)| (key, value.to_string())).collect();
                    let pod = Arc::new(Pod { meta, ..Pod::default() });
                    let touched = roster.set_pod(&pod);
                    assert!(roster.selecting(&key).all(|id| touched.contains(id)));
                    pods.insert(key, pod);
                }
            }
            for (id, selector) in &selectors {
                let selects =
                    |pod: &&Arc<Pod>| pod.meta.namespace == id.1.namespace && selector.matches(&pod.meta.labels);
                let expected = Vec::from_iter(pods.values().filter(selects).cloned());
                n_selected += expected.len();
                assert_eq!(roster.pods(id), expected);
            }
        }
        assert!(n_selected > 10_000);
        pods.keys().for_each(|key| _ = roster.remove_pod(key));
        selectors.keys().for_each(|id| _ = roster.remove_autoscaler(id));
        let Roster { entries, targets, pods, groups, pairs } = roster;
        assert_eq!([entries.len(), targets.len(), pods.len(), groups.len(), pairs.len()], [0; 5]);
    }
}
