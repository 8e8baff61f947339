//! How old each node's sample is, and when to say that some are too old.
//!
//! A node's clock may be wrong, so a sample dates from when its timestamp was first seen.

use std::fmt;
use std::mem::discriminant;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use plimsoll_model::{Str, some_of};

/// A node has this long to give its first sample, which takes two scrapes.
const FIRST_SAMPLE_GRACE: Duration = Duration::from_secs(45);
const MAX_NAMED_NODES: usize = 5;

#[derive(Default)]
pub(crate) struct Freshness {
    nodes: HashMap<Str, LastSample>,
    last_reported: Staleness,
}

struct LastSample {
    /// The sample's own timestamp, by its node's clock, or `None` if the node has never given one.
    timestamp: Option<Duration>,
    /// When that timestamp, or else the node, was first seen by our clock.
    first_seen: Duration,
}

/// Which nodes have no fresh sample. It is displayed as a line of the log.
#[derive(Clone, Default)]
pub(crate) enum Staleness {
    #[default]
    NoNode,
    SomeNodes(Vec<Str>),
    EveryNode,
}

impl fmt::Display for Staleness {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoNode => write!(out, "the nodes' usage is fresh again"),
            Self::SomeNodes(names) => {
                write!(out, "usage is stale or missing, so requests stand in for {}", some_of(names, MAX_NAMED_NODES))
            }
            Self::EveryNode => write!(out, "usage is stale or missing on every node, so pods are placed by requests"),
        }
    }
}

impl Freshness {
    /// Forgets every node but these.
    pub(crate) fn retain_nodes<'a>(&mut self, names: impl Iterator<Item = &'a Str>) {
        let names: HashSet<&Str> = names.collect();
        self.nodes.retain(|name, _| names.contains(name));
    }

    /// Takes the timestamp of a node's sample, if it has one now. Returns when its latest sample was first seen.
    pub(crate) fn observe(&mut self, node: &Str, timestamp: Option<Duration>, now: Duration) -> Duration {
        let last = self.nodes.entry(node.clone()).or_insert(LastSample { timestamp, first_seen: now });
        if timestamp.is_some() && timestamp != last.timestamp {
            *last = LastSample { timestamp, first_seen: now };
        }
        last.first_seen
    }

    pub(crate) fn n_fresh(&self, now: Duration, max_age: Duration) -> usize {
        self.nodes.values().filter(|last| last.timestamp.is_some() && now - last.first_seen <= max_age).count()
    }

    /// Returns the staleness if it has gone from one variant to another since the last call.
    pub(crate) fn poll_change(&mut self, now: Duration, max_age: Duration) -> Option<Staleness> {
        let mut overdue = Vec::new();
        for (name, last) in &self.nodes {
            let allowed = if last.timestamp.is_some() { max_age } else { FIRST_SAMPLE_GRACE };
            if now - last.first_seen > allowed {
                overdue.push(name.clone());
            }
        }
        overdue.sort_unstable();
        let has_fresh_node = self.n_fresh(now, max_age) > 0;
        let staleness = match (overdue.is_empty(), has_fresh_node) {
            // Every node is still within its grace.
            (true, false) => return None,
            (true, true) => Staleness::NoNode,
            (false, true) => Staleness::SomeNodes(overdue),
            (false, false) => Staleness::EveryNode,
        };
        if discriminant(&staleness) == discriminant(&self.last_reported) {
            return None;
        }
        self.last_reported = staleness.clone();
        Some(staleness)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_ages_by_our_clock_and_each_lack_is_told_once() {
        let max_age = Duration::from_secs(180);
        let mut freshness = Freshness::default();
        // This takes a round with the timestamps of the nodes a and b, and returns when the sample of a dates from.
        let mut round = |now, of_a: Option<u64>, of_b: Option<u64>, n_fresh, words: &str| {
            let now = Duration::from_secs(now);
            let first_seen = freshness.observe(&"a".into(), of_a.map(Duration::from_secs), now);
            freshness.observe(&"b".into(), of_b.map(Duration::from_secs), now);
            let line = freshness.poll_change(now, max_age).map(|staleness| staleness.to_string()).unwrap_or_default();
            assert!(line.contains(words) && line.is_empty() == words.is_empty(), "{now:?}: {line}");
            assert_eq!(freshness.n_fresh(now, max_age), n_fresh, "{now:?}");
            first_seen.as_secs()
        };
        round(1000, None, None, 0, "");
        assert_eq!(round(1010, Some(7), None, 1, ""), 1010);
        assert_eq!(round(1050, Some(7), None, 1, "stand in for b"), 1010);
        round(1100, None, None, 1, "");
        round(1200, Some(7), None, 0, "every node");
        round(1300, Some(7), None, 0, "");
        assert_eq!(round(1400, Some(3), Some(99_999), 2, "fresh again"), 1400);
    }
}
