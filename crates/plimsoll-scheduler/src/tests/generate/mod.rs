//! Random objects from small vocabularies, so that they often bear on each other.

mod objects;
mod pods;
mod profiles;

use fastrand::Rng;
use plimsoll_model::{
    Effect, HOSTNAME_LABEL, Labels, NODE_NAME_FIELD, NodeSelectorTerm, Operator, Requirement, ResourceList, Selector,
    Str, Taint, ZONE_LABEL, format_str, quantity_of,
};

pub(super) use profiles::{configuration, profiles};

const MIB: i64 = 1 << 20;
const GIB: i64 = 1 << 30;
const GPU: &str = "example.com/gpu";
const HUGE_PAGES: &str = "hugepages-2Mi";
const NAMESPACES: [&str; 4] = ["shop", "shop", "shop", "lab"];
const APPS: [&str; 4] = ["web", "db", "cache", "queue"];
const ZONES: [&str; 3] = ["a", "b", "c"];
const TOPOLOGY_KEYS: [&str; 3] = [HOSTNAME_LABEL, ZONE_LABEL, "rack"];
/// As a pod names it, as a node does, and its size, which is the same on every node.
const IMAGES: [(&str, &str, i64); 3] =
    [("web", "web:latest", 700 * MIB), ("hub:5000/db", "hub:5000/db:latest", 4 * GIB), ("tool:1", "tool:1", 90 * MIB)];
/// Only the last claim is ReadWriteOncePod.
const CLAIMS: [&str; 5] = ["data-0", "data-1", "data-2", "data-3", EXCLUSIVE_CLAIM];
pub(super) const EXCLUSIVE_CLAIM: &str = "exclusive";

pub(super) struct Dice {
    pub(super) rng: Rng,
    /// How many node names there are, known to the scheduler or not.
    pub(super) n_names: usize,
    /// Gives every pod volumes and little else, since the volume plugins see only what passes the earlier ones.
    pub(super) favours_storage: bool,
}

pub(super) fn node_name(i: usize) -> Str {
    format_str!("node-{i}")
}

fn amounts(amounts: impl IntoIterator<Item = (&'static str, i64)>) -> ResourceList {
    amounts.into_iter().map(|(name, amount)| (name, quantity_of(name, amount))).collect()
}

impl Dice {
    pub(super) fn new(seed: u64, n_names: usize) -> Self {
        Self { rng: Rng::with_seed(seed), n_names, favours_storage: false }
    }

    pub(super) fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    pub(super) fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.rng.usize(..items.len())].clone()
    }

    pub(super) fn index(&mut self, len: usize) -> Option<usize> {
        (len > 0).then(|| self.rng.usize(..len))
    }

    fn maybe<T>(&mut self, percent: u32, make: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.chance(percent).then(|| make(self))
    }

    /// Nothing, or by the given chance one or two.
    fn some<T>(&mut self, percent: u32, mut make: impl FnMut(&mut Self) -> T) -> Vec<T> {
        let n = if self.chance(percent) { self.pick(&[1, 1, 2]) } else { 0 };
        (0..n).map(|_| make(self)).collect()
    }

    pub(super) fn node_name(&mut self) -> Str {
        node_name(self.rng.usize(..self.n_names))
    }

    fn requirement(&mut self, key: &str, values: &[&str]) -> Requirement {
        use Operator::{DoesNotExist, Exists, In, NotIn};
        let operator = self.pick(&[In, In, In, In, In, NotIn, Exists, DoesNotExist]);
        let values = self.some(if matches!(operator, In | NotIn) { 100 } else { 0 }, |it| it.pick(values).into());
        Requirement { key: key.into(), operator, values }
    }

    fn node_term(&mut self) -> NodeSelectorTerm {
        let match_expressions = self.some(85, |it| match it.rng.u32(..4) {
            0 => Requirement {
                key: "rack".into(),
                operator: it.pick(&[Operator::Gt, Operator::Lt]),
                values: vec!["3".into()],
            },
            1 => it.requirement("disk", &["ssd", "hdd"]),
            _ => it.requirement(ZONE_LABEL, &ZONES),
        });
        let match_fields = self.some(if match_expressions.is_empty() { 85 } else { 8 }, |it| {
            let operator = it.pick(&[Operator::In, Operator::In, Operator::NotIn]);
            Requirement { key: NODE_NAME_FIELD.into(), operator, values: vec![it.node_name()] }
        });
        NodeSelectorTerm { match_expressions, match_fields }
    }

    fn taint(&mut self) -> Taint {
        use Effect::{NoExecute, NoSchedule, PreferNoSchedule};
        let effect = self.pick(&[NoSchedule, NoExecute, PreferNoSchedule, PreferNoSchedule, PreferNoSchedule]);
        Taint { key: self.pick(&["spot", "team"]).into(), value: self.pick(&["", "x"]).into(), effect }
    }

    pub(super) fn pod_labels(&mut self) -> Labels {
        let app = self.maybe(92, |it| ("app", it.pick(&APPS)));
        app.into_iter().chain(self.maybe(50, |it| ("track", it.pick(&["old", "new"])))).collect()
    }

    fn pod_selector(&mut self) -> Option<Selector> {
        let app = self.maybe(90, |it| it.requirement("app", &APPS));
        let track = self.maybe(20, |it| it.requirement("track", &["old", "new"]));
        self.maybe(96, |_| Selector(app.into_iter().chain(track).collect()))
    }
}
