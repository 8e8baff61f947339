//! Plugins that a program adds. They are called node by node, and only in the profiles that enable them.
//!
//! Their answers must follow from the pod's class and the node's object alone. Then a class's failure holds until the
//! cluster changes, no eviction can lift a rejection, and a change to a node is what wakes a rejected pod.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use plimsoll_model::{ExtensionPoint, Node, PluginArgs, Pod, Str};

use super::Scored;
use crate::attempt::Attempt;
use crate::sets::{NodeSet, Tiers};
use crate::sieve::Sieve;
use crate::state::Cluster;
use crate::{Plugin, Reason};

const MAX_NAME: usize = 63;
/// In characters. A reason ends up in the pod's status.
const MAX_REASON: usize = 200;

/// An error is the reason for rejecting the node.
pub type FilterFn = Arc<dyn Fn(&Pod, &Node) -> Result<(), String> + Send + Sync>;
/// From 0 to 100.
pub type ScoreFn = Arc<dyn Fn(&Pod, &Node) -> u8 + Send + Sync>;
/// Makes a plugin from its arguments as JSON, if it has any, or says what is wrong with them.
pub type Factory<T> = fn(Option<&str>) -> Result<T, String>;

#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Registration {
    pub(super) name: &'static str,
    filters: bool,
    scores: bool,
}

impl Registration {
    pub(super) fn extends(&self, point: ExtensionPoint) -> bool {
        self.filters && point == ExtensionPoint::Filter || self.scores && point == ExtensionPoint::Score
    }
}

/// The plugins that a configuration may enable beyond the built-in ones.
#[derive(Clone, Default)]
pub struct Registry(Vec<Entry>);

#[derive(Clone)]
struct Entry {
    registration: &'static Registration,
    filter: Option<Factory<FilterFn>>,
    score: Option<Factory<ScoreFn>>,
}

impl Registry {
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    /// A name can have one filter and one score, which may be added one after the other.
    pub fn add(
        &mut self,
        name: &'static str,
        filter: Option<Factory<FilterFn>>,
        score: Option<Factory<ScoreFn>>,
    ) -> Result<(), String> {
        if !(1..=MAX_NAME).contains(&name.len()) || !name.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            return Err(format!("{name:?} cannot name a plugin; use up to {MAX_NAME} ASCII letters and digits"));
        }
        let old = self.entry(name).map_or((None, None), |it| (it.filter, it.score));
        if Plugin::from_name(name).is_some() || filter.and(old.0).is_some() || score.and(old.1).is_some() {
            return Err(format!("there is a plugin named {name} already; register this one under another name"));
        }
        let (filter, score) = (filter.or(old.0), score.or(old.1));
        // Plugins are registered once, and this keeps `Plugin` a small value that can be copied.
        let registration =
            Box::leak(Box::new(Registration { name, filters: filter.is_some(), scores: score.is_some() }));
        self.0.retain(|it| it.registration.name != name);
        self.0.push(Entry { registration, filter, score });
        Ok(())
    }

    /// The name of every plugin that a configuration may enable, the built-in ones first.
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        Plugin::names().chain(self.0.iter().map(|it| it.registration.name))
    }

    fn entry(&self, name: &str) -> Option<&Entry> {
        self.0.iter().find(|it| it.registration.name == name)
    }

    pub(crate) fn find(&self, name: &str) -> Option<Plugin> {
        Plugin::from_name(name).or_else(|| Some(Plugin::Registered(self.entry(name)?.registration)))
    }

    /// Makes those of a profile's plugins that are registered.
    pub(crate) fn instantiate(
        &self,
        filters: &[Plugin],
        scores: &[(Plugin, i64)],
        args: &PluginArgs,
    ) -> Result<Instances, String> {
        let mut made = Instances::default();
        for Entry { registration, filter, score } in &self.0 {
            let (plugin, name) = (Plugin::Registered(registration), registration.name);
            let args = args.others.iter().rfind(|(other, _)| other == name).map(|(_, json)| json.as_str());
            let blame = |problem| format!("{name} does not take its args under pluginConfig: {problem}");
            let filter = filter.filter(|_| filters.contains(&plugin));
            let score = score.filter(|_| scores.iter().any(|(other, _)| *other == plugin));
            made.filters.extend(filter.map(|make| make(args)).transpose().map_err(blame)?.map(|it| (name, it)));
            made.scores.extend(score.map(|make| make(args)).transpose().map_err(blame)?.map(|it| (name, it)));
            made.idle.extend((args.is_some() && filter.is_none() && score.is_none()).then_some(name));
        }
        Ok(made)
    }
}

/// The registered plugins of one profile, by name.
#[derive(Clone, Default)]
pub(crate) struct Instances {
    filters: BTreeMap<&'static str, FilterFn>,
    scores: BTreeMap<&'static str, ScoreFn>,
    /// Those that have arguments and are not enabled.
    pub(crate) idle: Vec<&'static str>,
}

impl fmt::Debug for Instances {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.filters.keys().chain(self.scores.keys())).finish()
    }
}

pub(super) fn filter(name: &str, attempt: &Attempt<'_>, cluster: &Cluster, sieve: &mut Sieve) {
    let filter = &attempt.profile.registered.filters[name];
    let mut rejected = BTreeMap::<String, NodeSet>::new();
    for node in sieve.alive.iter() {
        if let Some(Err(reason)) = cluster.nodes.get(node).map(|it| filter(attempt.pod, it)) {
            rejected.entry(reason).or_default().set(node, true);
        }
    }
    for (reason, nodes) in rejected {
        let line: Str = match reason.trim() {
            "" => plimsoll_model::format_str!("node(s) didn't satisfy plugin(s) [{name}]"),
            text => text.chars().take(MAX_REASON).map(|it| if it.is_control() { ' ' } else { it }).collect(),
        };
        sieve.reject(&nodes, Reason::Registered(line));
    }
}

pub(super) fn score(name: &str, attempt: &Attempt<'_>, cluster: &Cluster, feasible: &NodeSet) -> Scored {
    let score = &attempt.profile.registered.scores[name];
    let mut by_score = BTreeMap::<u8, NodeSet>::new();
    for node in feasible.iter() {
        let score = cluster.nodes.get(node).map_or(0, |it| score(attempt.pod, it).min(100));
        by_score.entry(score).or_default().set(node, true);
    }
    let mut tiers = Tiers::uniform(NodeSet::new(), 0);
    by_score.into_iter().rev().for_each(|(score, nodes)| tiers.push(nodes, score.into()));
    Scored::Tiers(tiers)
}
