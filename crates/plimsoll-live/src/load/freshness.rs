//! How old each node's sample is, and when to say that some are too old.
//!
//! A node's clock may be wrong, so a sample dates from when its timestamp was first seen.

use std::time::Duration;

use foldhash::HashMap;
use plimsoll_load::Amounts;
use plimsoll_manifest::some_of;
use plimsoll_model::Str;

use super::Sample;

/// A node has this long to give its first sample, which takes two scrapes.
const GRACE: Duration = Duration::from_secs(45);

pub(super) struct Freshness {
    pub(super) max_age: Duration,
    nodes: HashMap<Str, Seen>,
    said: Lacking,
}

#[derive(Clone, Copy)]
struct Seen {
    timestamp: Option<Duration>,
    since: Duration,
}

#[derive(Clone, Copy, PartialEq)]
enum Lacking {
    None,
    Some,
    All,
}

impl Freshness {
    pub(super) fn new(max_age: Duration) -> Self {
        Self { max_age, nodes: HashMap::default(), said: Lacking::None }
    }

    /// Takes every node, and gives their samples back with times by our clock.
    pub(super) fn date<'a>(
        &mut self,
        nodes: impl Iterator<Item = (&'a Str, Option<(Amounts, Duration)>)>,
        now: Duration,
    ) -> Vec<Sample> {
        let old = std::mem::take(&mut self.nodes);
        let dated = nodes.map(|(name, sample)| {
            let timestamp = sample.map(|(_, timestamp)| timestamp);
            let kept = old.get(name).filter(|old| timestamp.is_none() || old.timestamp == timestamp);
            let seen = kept.copied().unwrap_or(Seen { timestamp, since: now });
            self.nodes.insert(name.clone(), seen);
            sample.map(|(usage, _)| (usage, seen.since))
        });
        dated.collect()
    }

    pub(super) fn n_fresh(&self, now: Duration) -> usize {
        self.nodes.values().filter(|it| it.timestamp.is_some() && now - it.since <= self.max_age).count()
    }

    /// A warning or its end, each once however long it lasts.
    pub(super) fn news(&mut self, now: Duration) -> Option<Result<String, String>> {
        let is_overdue = |it: &Seen| now - it.since > if it.timestamp.is_some() { self.max_age } else { GRACE };
        let mut overdue = Vec::from_iter(self.nodes.iter().filter(|(_, it)| is_overdue(it)).map(|(name, _)| name));
        overdue.sort_unstable();
        let lacking = match (overdue.len(), self.n_fresh(now)) {
            (0, 0) => return None,
            (0, _) => Lacking::None,
            (_, 0) => Lacking::All,
            _ => Lacking::Some,
        };
        (std::mem::replace(&mut self.said, lacking) != lacking).then(|| match lacking {
            Lacking::None => Ok("the nodes' usage is fresh again".into()),
            Lacking::Some => {
                Err(format!("usage is stale or missing, so requests stand in for {}", some_of(overdue, 5)))
            }
            Lacking::All => Err("usage is stale or missing on every node, so pods are placed by requests".into()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_ages_by_our_clock_and_each_lack_is_told_once() {
        let (mut freshness, names) = (Freshness::new(Duration::from_secs(180)), ["a", "b"].map(Str::from));
        let mut check = |now, timestamps: [Option<u64>; 2], n_fresh, words: &str| {
            let (now, samples) =
                (Duration::from_secs(now), timestamps.map(|it| Some(([1.0; 2], Duration::from_secs(it?)))));
            let dated = freshness.date(names.iter().zip(samples), now);
            let news = freshness.news(now).map(|it| it.unwrap_or_else(|warning| warning)).unwrap_or_default();
            assert!(news.contains(words) && news.is_empty() == words.is_empty(), "{now:?}: {news}");
            assert_eq!(freshness.n_fresh(now), n_fresh, "{now:?}");
            dated[0].map(|(_, time)| time.as_secs())
        };
        assert_eq!(check(1000, [None, None], 0, ""), None);
        assert_eq!(check(1010, [Some(7), None], 1, ""), Some(1010));
        assert_eq!(check(1050, [Some(7), None], 1, "stand in for b"), Some(1010));
        check(1100, [None, None], 1, "");
        check(1200, [Some(7), None], 0, "every node");
        check(1300, [Some(7), None], 0, "");
        assert_eq!(check(1400, [Some(3), Some(99_999)], 2, "fresh again"), Some(1400));
    }
}
