//! What Crane's controller would write on each node, and when.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use plimsoll_model::{CPU, CRANE_METRICS, DynamicPolicy, Figure, Figures, HOT_VALUE, MEMORY, Node, Str};

use crate::Amounts;
use crate::rules::{Rules, STEP_SECONDS};

/// Crane remembers this many in the whole cluster.
const MAX_BINDS: usize = 1024;
/// After a longer gap, no rule has anything left from before it.
const MAX_STEPS_BEHIND: u64 = 25 * 3600 / STEP_SECONDS;

/// Makes the figures of the `Dynamic` plugin, as late as Crane makes them.
///
/// A driver passes on every bind, gives it samples to [`observe`](Self::observe), and may [`write`](Self::write) what
/// Prometheus says, which wins over samples. It hands [`figures`](Self::figures) to the scheduler.
/// `now` is since the Unix epoch.
pub struct Annotator {
    policy: Arc<DynamicPolicy>,
    /// The synced metrics that samples give, each with its place in [`CRANE_METRICS`].
    measurable: Vec<(Str, (usize, usize))>,
    rules: HashMap<Str, Box<Rules>>,
    /// The metrics of each node whose last figure is from Prometheus.
    queried: HashMap<Str, Vec<Str>>,
    /// The last that has been evaluated.
    step: u64,
    /// No figure from samples is due before this second.
    next_due: u64,
    /// The nodes of the latest binds, and the times of those to each node.
    binds: VecDeque<Str>,
    bind_times: HashMap<Str, VecDeque<Duration>>,
    figures: Arc<Figures>,
}

impl Annotator {
    pub fn new(policy: Arc<DynamicPolicy>) -> Self {
        let places = (0..CRANE_METRICS.len()).flat_map(|window| [(window, 0), (window, 1)]);
        let named = places.map(|place| (Str::new_static(CRANE_METRICS[place.0][place.1]), place));
        let measurable = named.filter(|(name, _)| policy.period(name).is_some()).collect();
        let (rules, queried, step, next_due, binds, bind_times, figures) = Default::default();
        Self { policy, measurable, rules, queried, step, next_due, binds, bind_times, figures }
    }

    /// What the whole node has used up to now.
    pub fn observe(&mut self, node: &Node, usage: Amounts, now: Duration) {
        let size = [CPU, MEMORY].map(|name| node.allocatable.amount(name) as f32);
        let shares = [0, 1].map(|i| usage[i] / size[i]);
        if !shares.iter().all(|share| share.is_finite() && *share >= 0.0) {
            return;
        }
        // A step at this very moment is to see the sample.
        self.advance(now.saturating_sub(Duration::from_nanos(1)));
        let (shares, step) = (shares.map(|share| share.min(1.0)), now.as_secs() / STEP_SECONDS);
        match self.rules.get_mut(&node.meta.name) {
            Some(rules) => rules.observe(shares, step),
            None => {
                self.rules.insert(node.meta.name.clone(), Rules::new(shares, step).into());
                // Crane would leave a new node without figures until each metric's next period.
                for (metric, (_, resource)) in self.measurable.clone() {
                    if self.is_due(&node.meta.name, &metric, now) {
                        self.record(&node.meta.name, &metric, shares[resource].into(), now);
                    }
                }
                self.next_due = 0;
            }
        }
    }

    /// By any scheduler.
    pub fn handle_bind(&mut self, node: &Str, now: Duration) {
        self.advance(now);
        if self.binds.len() == MAX_BINDS
            && let Some(Entry::Occupied(mut times)) = self.binds.pop_front().map(|oldest| self.bind_times.entry(oldest))
        {
            times.get_mut().pop_front();
            if times.get().is_empty() {
                times.remove();
            }
        }
        self.binds.push_back(node.clone());
        self.bind_times.entry(node.clone()).or_default().push_back(now);
    }

    pub fn forget(&mut self, node: &str) {
        self.rules.remove(node);
        self.queried.remove(node);
        if self.figures.contains_key(node) {
            Arc::make_mut(&mut self.figures).remove(node);
        }
    }

    /// It is the same allocation for as long as the caller holds it and nothing is written.
    pub fn figures(&mut self, now: Duration) -> &Arc<Figures> {
        self.advance(now);
        &self.figures
    }

    /// Whether the node's last figure is from Prometheus.
    pub fn is_queried(&self, node: &str, metric: &str) -> bool {
        self.queried.get(node).is_some_and(|metrics| metrics.iter().any(|it| it == metric))
    }

    fn is_due(&self, node: &str, metric: &str, now: Duration) -> bool {
        self.due(node, metric) <= now.as_secs()
    }

    /// When samples are to give the next figure. They replace one from Prometheus just before it expires.
    fn due(&self, node: &str, metric: &str) -> u64 {
        let Some(period) = self.policy.period(metric) else { return u64::MAX };
        let last = self.figures.get(node).and_then(|figures| figures.iter().find(|it| it.name == metric));
        let Some(last) = last else { return 0 };
        match self.policy.expiry(last).filter(|_| self.is_queried(node, metric)) {
            Some(expiry) => expiry as u64 - STEP_SECONDS,
            None => last.written as u64 + period.as_secs(),
        }
    }

    /// A figure from Prometheus.
    pub fn write(&mut self, node: &Str, metric: &Str, share: f64, now: Duration) {
        self.record(node, metric, share, now);
        self.queried.entry(node.clone()).or_default().push(metric.clone());
    }

    /// Syncs one metric, and with it the node's hot value, which changes at no other time.
    fn record(&mut self, node: &Str, metric: &Str, share: f64, now: Duration) {
        self.queried.get_mut(node).into_iter().for_each(|metrics| metrics.retain(|it| it != metric));
        let n_binds =
            |range: Duration| self.bind_times.get(node).into_iter().flatten().filter(|at| **at + range > now).count();
        let hot: usize = self.policy.hot_value.iter().map(|(range, count)| n_binds(*range) / *count as usize).sum();
        let figures = Arc::make_mut(&mut self.figures).entry(node.clone()).or_default();
        // An annotation has five decimals, and `max` turns NaN into 0.
        let share = (share.max(0.0) * 1e5).round() / 1e5;
        for (name, value) in [(metric.clone(), share), (Str::new_static(HOT_VALUE), hot as f64)] {
            figures.retain(|figure| figure.name != name);
            figures.push(Figure { name, value, written: now.as_secs() as i64 });
        }
    }

    /// Takes every step up to now, so that the figures do not depend on how often the driver calls.
    fn advance(&mut self, now: Duration) {
        let last = now.as_secs() / STEP_SECONDS;
        let first = (self.step + 1).max(last.saturating_sub(MAX_STEPS_BEHIND));
        self.step = self.step.max(last);
        if self.rules.is_empty() {
            return;
        }
        for step in first..=last {
            self.rules.values_mut().for_each(|rules| rules.evaluate(step));
            if step * STEP_SECONDS >= self.next_due {
                self.sync(Duration::from_secs(step * STEP_SECONDS));
            }
        }
    }

    fn sync(&mut self, now: Duration) {
        let (nodes, metrics) = (std::mem::take(&mut self.rules), std::mem::take(&mut self.measurable));
        self.next_due = u64::MAX;
        for (node, rules) in &nodes {
            for (metric, place) in &metrics {
                if self.is_due(node, metric, now)
                    && let Some(share) = rules.value(*place)
                {
                    self.record(node, metric, share, now);
                }
                self.next_due = self.next_due.min(self.due(node, metric));
            }
        }
        (self.rules, self.measurable) = (nodes, metrics);
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_model::{Meta, quantity_of};

    use super::*;

    /// Midnight.
    const START: u64 = 20_000 * 86_400;

    fn at(seconds: u64) -> Duration {
        Duration::from_secs(START + seconds)
    }

    /// With a sample every `interval`, up to `end`, of a node that uses `cpu` of its 1000 millicores.
    fn after(end: u64, interval: usize, cpu: impl Fn(u64) -> f32) -> Annotator {
        let allocatable = [CPU, MEMORY].into_iter().map(|name| (name, quantity_of(name, 1000))).collect();
        let node = Node { meta: Meta::named("", "a"), allocatable, ..Node::default() };
        let mut annotator = Annotator::new(DynamicPolicy::shipped().clone());
        (0..=end).step_by(interval).for_each(|time| annotator.observe(&node, [cpu(time), 250.0], at(time)));
        annotator
    }

    /// With when it was written.
    fn figure(annotator: &mut Annotator, name: &str, now: u64) -> (f64, u64) {
        let figure = annotator.figures(at(now))["a"].iter().find(|it| it.name == name).unwrap();
        (figure.value, figure.written as u64 - START)
    }

    #[test]
    fn a_rise_shows_only_at_each_metrics_next_sync_however_often_samples_come() {
        for interval in [15, 60, 300] {
            let cpu = |now| {
                let mut annotator = after(now, interval, |time| if time < 600 { 100.0 } else { 900.0 });
                CRANE_METRICS.map(|names| figure(&mut annotator, names[0], now).0)
            };
            assert_eq!([cpu(719), cpu(720), cpu(900)], [[0.1; 3], [0.5, 0.1, 0.1], [0.9, 0.9, 0.1]]);
            assert_eq!(cpu(10_800), [0.9; 3]);
        }
    }

    #[test]
    fn a_peak_is_remembered_for_an_hour_and_for_a_day() {
        let cpu = |now| {
            let mut annotator = after(now, 300, |time| if (600..1200).contains(&time) { 800.0 } else { 200.0 });
            assert_eq!(figure(&mut annotator, "mem_usage_max_avg_1d", now).0, 0.25);
            CRANE_METRICS.map(|names| figure(&mut annotator, names[0], now).0)
        };
        assert_eq!([cpu(4500), cpu(86_400), cpu(97_200)], [[0.2, 0.8, 0.2], [0.2, 0.2, 0.8], [0.2; 3]]);
    }

    #[test]
    fn binds_count_only_from_the_next_sync() {
        let mut annotator = after(0, 1, |_| 0.0);
        for time in [10, 20, 130, 140, 150, 160] {
            annotator.handle_bind(&"a".into(), at(time));
            annotator.handle_bind(&"b".into(), at(time));
        }
        // Six within five minutes make 1, and four within the last make 2.
        assert_eq!(
            [179, 180, 360].map(|now| figure(&mut annotator, HOT_VALUE, now)),
            [(0.0, 0), (3.0, 180), (0.0, 360)]
        );
    }

    #[test]
    fn only_the_latest_binds_of_the_cluster_are_remembered() {
        let mut annotator = after(0, 1, |_| 0.0);
        for (node, count) in [("gone", 5), ("a", 50), ("b", MAX_BINDS - 10)] {
            (0..count).for_each(|_| annotator.handle_bind(&node.into(), at(10)));
        }
        assert_eq!((figure(&mut annotator, HOT_VALUE, 180), annotator.bind_times.len()), ((2.0, 180), 2));
    }

    #[test]
    fn without_samples_a_figure_is_left_to_expire() {
        let mut annotator = after(0, 1, |_| 500.0);
        assert_eq!(figure(&mut annotator, "cpu_usage_avg_5m", 3600), (0.5, 540));
        annotator.forget("a");
        assert!(annotator.figures(at(7200)).is_empty());
    }

    #[test]
    fn samples_give_what_prometheus_lacks_or_has_stopped_giving() {
        let (mut annotator, metric) = (after(0, 1, |_| 500.0), "cpu_usage_avg_5m");
        annotator.write(&"a".into(), &metric.into(), 0.9, at(0));
        assert_eq!(figure(&mut annotator, "mem_usage_avg_5m", 449), (0.25, 360));
        assert_eq!((figure(&mut annotator, metric, 449), annotator.is_queried("a", metric)), ((0.9, 0), true));
        assert_eq!((figure(&mut annotator, metric, 450), annotator.is_queried("a", metric)), ((0.5, 450), false));
    }
}
