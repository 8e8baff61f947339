//! Keeps one autoscaler's samples up to date. Requests run in the background, so a slow API delays no other metric.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use plimsoll_autoscale::{Reading, Samples};
use plimsoll_model::{Autoscaler, MetricSpec, Pod, PodUsage, Selector, Str};
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::Term;

/// A third of metrics-server's usual resolution. Adapters may charge for a request, and are asked once a sync period.
const USAGE_PERIOD: Duration = Duration::from_secs(5);

/// A metric's place in the spec, or `None` for the pods' usage.
type Source = Option<usize>;

enum Answer {
    Usage(Result<HashMap<Str, PodUsage>, Str>),
    Readings(usize, Result<Vec<Reading>, Str>),
}

#[derive(Default)]
pub(super) struct Sources {
    pub(super) samples: Samples,
    /// What the samples are of, and whether the usage is our own.
    subject: Option<(Vec<MetricSpec>, Selector, bool)>,
    polls: HashMap<Source, Poll>,
    requests: JoinSet<Answer>,
}

struct Poll {
    due: Instant,
    is_asking: bool,
    has_answered: bool,
}

impl Sources {
    /// Starts the requests that are due, and says whether the samples are complete enough to decide on.
    pub(super) fn refresh(
        &mut self,
        term: &Arc<Term>,
        autoscaler: &Autoscaler,
        selector: Selector,
        pods: &[Arc<Pod>],
    ) -> bool {
        let (metrics, collector, now) = (&autoscaler.spec.metrics, term.autoscalers.collector(), Instant::now());
        let is_same = |it: &(Vec<_>, _, _)| (&it.0, &it.1, it.2) == (metrics, &selector, collector.is_some());
        if !self.subject.as_ref().is_some_and(is_same) {
            let sources = metrics.iter().enumerate().map(|(i, metric)| (!metric.is_usage()).then_some(i));
            let polled = sources.filter(|source| source.is_some() || collector.is_none());
            let polls =
                polled.map(|source| (source, Poll { due: now, is_asking: false, has_answered: false })).collect();
            *self = Self {
                subject: Some((metrics.clone(), selector.clone(), collector.is_some())),
                polls,
                ..Self::default()
            };
        }
        for (&source, poll) in self.polls.iter_mut().filter(|(_, poll)| !poll.is_asking && poll.due <= now) {
            let period = term.autoscalers.settings.sync_period;
            (poll.is_asking, poll.due) = (true, now + if source.is_some() { period } else { period.min(USAGE_PERIOD) });
            let (term, namespace, selector) = (term.clone(), autoscaler.meta.namespace.clone(), selector.clone());
            let metric = source.map(|i| (i, metrics[i].clone()));
            self.requests.spawn(async move {
                match metric {
                    Some((i, metric)) => Answer::Readings(i, term.api.readings(&namespace, &metric, &selector).await),
                    None => Answer::Usage(term.api.usage(&namespace, &selector).await),
                }
            });
        }
        if let Some(collector) = collector.filter(|_| metrics.iter().any(MetricSpec::is_usage)) {
            let usage = |pod: &Arc<Pod>| Some((pod.meta.name.clone(), collector.pod_usage(&pod.meta.key())?));
            let usage: HashMap<_, _> = pods.iter().filter_map(usage).collect();
            // Just after a start there are no rates yet, which is no fault to report.
            if usage.is_empty() && !collector.is_warm() {
                return false;
            }
            self.samples.usage = Ok(usage);
        }
        self.polls.values().all(|poll| poll.has_answered)
    }

    /// Returns when an answer has come, or a request is due.
    pub(super) async fn news(&mut self) {
        let due = self.polls.values().filter(|poll| !poll.is_asking).map(|poll| poll.due).min();
        let answer = tokio::select! {
            Some(answer) = self.requests.join_next() => crate::joined(answer),
            () = tokio::time::sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => return,
            else => std::future::pending().await,
        };
        let source = match answer {
            Answer::Usage(usage) => {
                self.samples.usage = usage;
                None
            }
            Answer::Readings(i, readings) => {
                self.samples.readings.insert(i, readings);
                Some(i)
            }
        };
        self.polls.entry(source).and_modify(|poll| (poll.is_asking, poll.has_answered) = (false, true));
    }
}
