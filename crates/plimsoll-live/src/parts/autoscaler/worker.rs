//! The task of one autoscaler: observe, have the core decide, write, and wait for a reason to do so again.
//!
//! Upstream: `reconcileAutoscaler` in `pkg/controller/podautoscaler/horizontal.go`.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_autoscale::{AutoscalerId, Decision, History, Observation, Obstacle, Verdict, decide, report};
use plimsoll_model::{Autoscaler, AutoscalerStatus, MetricSpec, Pod};
use tokio::time::{Instant, sleep_until};

use super::api::RescaleError;
use super::clock;
use super::nodes::NodeInterest;
use super::rescale::{CachedScale, Rescale, Rescaler};
use super::samples::SampleFetcher;
use super::status::StatusWriter;
use super::term::{Term, can_autoscale};
use super::tracker::Assignment;

/// Samples that arrive within this time are taken together. It grows with the pods, so that cost follows their number.
const MIN_REST: Duration = Duration::from_millis(200);
const REST_PER_POD: Duration = Duration::from_micros(200);

/// Runs an autoscaler until it is deleted or the process is asked to stop.
pub(super) async fn run(term: Arc<Term>, assignment: Assignment) {
    let mut current: Option<Worker> = None;
    while let Some(autoscaler) = term.tracker.autoscaler(&assignment) {
        // Nothing that was learnt of one target holds for another.
        current.take_if(|worker| !worker.has_same_target(&autoscaler));
        let worker = current.get_or_insert_with(|| Worker::new(&term, &autoscaler));
        worker.update(autoscaler);
        let next = worker.reconcile().await;
        tokio::select! {
            biased;
            () = term.context.stop.wait() => return,
            () = worker.wait(next, &assignment) => {}
        }
    }
}

/// When a worker decides again.
enum Next {
    /// On any change or new sample, and by this time at the latest.
    OnChange(Instant),
    /// At this time, whatever happens until then.
    At(Instant),
    /// Once the watches that it depends on are open again.
    WhenWatching,
}

struct Worker {
    term: Arc<Term>,
    id: AutoscalerId,
    autoscaler: Arc<Autoscaler>,
    scale: Option<CachedScale>,
    /// How many of the target's pods were active at the last look.
    n_pods: u32,
    nodes: NodeInterest,
    fetcher: SampleFetcher,
    history: HistoryKeeper,
    rescaler: Rescaler,
    /// The latest status, which may not have been written yet.
    status: AutoscalerStatus,
    status_writer: StatusWriter,
    has_warned_of_other_controller: bool,
}

impl Worker {
    fn new(term: &Arc<Term>, autoscaler: &Arc<Autoscaler>) -> Self {
        Self {
            term: term.clone(),
            id: AutoscalerId::of(autoscaler),
            autoscaler: autoscaler.clone(),
            scale: None,
            n_pods: 0,
            nodes: NodeInterest::new(term.nodes.clone()),
            fetcher: SampleFetcher::default(),
            history: HistoryKeeper::default(),
            rescaler: Rescaler::new(),
            status: autoscaler.status.clone(),
            status_writer: StatusWriter::default(),
            has_warned_of_other_controller: false,
        }
    }

    fn has_same_target(&self, autoscaler: &Autoscaler) -> bool {
        let old = &self.autoscaler;
        old.meta.uid == autoscaler.meta.uid && old.spec.scale_target_ref == autoscaler.spec.scale_target_ref
    }

    fn update(&mut self, autoscaler: Arc<Autoscaler>) {
        let last_scaled = |status: &AutoscalerStatus| status.last_scale_time.map(|time| time.0);
        let was_scaled_by_another = last_scaled(&autoscaler.status) > last_scaled(&self.status);
        if was_scaled_by_another && !self.term.context.settings.shadow && !self.has_warned_of_other_controller {
            self.has_warned_of_other_controller = true;
            tracing::warn!(
                "another controller has rescaled {}; --manage-hpa needs kube-controller-manager to run with \
                 --controllers=*,-horizontal-pod-autoscaler-controller",
                self.id
            );
        }
        self.autoscaler = autoscaler;
    }

    async fn wait(&mut self, next: Next, assignment: &Assignment) {
        match next {
            Next::At(time) => sleep_until(time).await,
            Next::WhenWatching => tokio::select! {
                () = self.term.context.store.wait_until(can_autoscale) => {}
                // The autoscaler may have been deleted.
                () = assignment.changed() => {}
            },
            Next::OnChange(deadline) => {
                let rested = Instant::now() + MIN_REST + REST_PER_POD * self.n_pods;
                tokio::select! {
                    () = self.fetcher.changed() => {}
                    () = assignment.changed() => {}
                    () = sleep_until(deadline) => {}
                }
                sleep_until(rested).await;
            }
        }
    }

    async fn reconcile(&mut self) -> Next {
        let term = self.term.clone();
        if !term.context.store.is(can_autoscale) {
            return Next::WhenWatching;
        }
        let began = Instant::now();
        let cached = match self.scale.take() {
            Some(cached) if cached.expiry(self.n_pods, term.sync_period()) > began => cached,
            _ => self.read_scale().await,
        };
        let scale = cached.scale().cloned().unwrap_or_default();
        let pods = term.tracker.pods(&self.id);
        let obstacle = match &cached.answer {
            Ok(_) => term.tracker.obstacle(&self.id, &scale),
            Err(error) => Some(Obstacle::NoScale(error.into())),
        };
        self.follow_pods(&pods, obstacle.is_some());
        let has_samples = match scale.selector() {
            Ok(selector) if obstacle.is_none() => self.fetcher.refresh(&term, &self.autoscaler, &selector, &pods),
            _ => {
                self.fetcher = SampleFetcher::default();
                true
            }
        };
        let mut deadline = cached.expiry(self.n_pods, term.sync_period());

        let observation = Observation {
            autoscaler: &self.autoscaler,
            scale: &scale,
            pods: &pods,
            samples: &self.fetcher.samples,
            obstacle: obstacle.as_ref(),
            settings: &plimsoll_autoscale::Settings {
                release: term.context.release.get(),
                ..term.context.settings.autoscaler.rules
            },
            now: clock::now(),
        };
        let is_blocked = obstacle.is_some() && cached.answer.is_ok();
        let decision = decide(&observation, self.history.current(&observation, is_blocked));
        if !has_samples && matches!(decision.verdict, Verdict::Unknown | Verdict::Sized(_)) {
            self.scale = Some(cached);
            return Next::OnChange(deadline);
        }
        term.metrics.count_decision();

        let mut failure = None;
        if let Some(replicas) = decision.rescale() {
            match self.rescaler.rescale(&term, &cached, replicas, began).await {
                Rescale::Written => {}
                Rescale::Outdated => return Next::At(began),
                Rescale::Failed(error) => failure = Some(error),
            }
            // The cached scale is dropped, and read again at once.
            deadline = began;
        } else {
            self.scale = Some(cached);
        }
        self.history.record(&observation, &decision, failure.as_ref());

        let failure_message = failure.as_ref().map(RescaleError::to_string);
        let (mut status, events) = report(&observation, &decision, failure_message.as_deref(), &self.status);
        if let Some(history) = &self.history.history {
            history.store_in(&mut status);
        }
        let status_due = match decision.rescale() {
            Some(_) => Some(began),
            None => self.status_writer.due(&status, &events, term.sync_period()),
        };
        match status_due {
            Some(due) if due <= Instant::now() => {
                self.status_writer.publish(&term, &self.autoscaler, &status, events).await
            }
            Some(due) => deadline = deadline.min(due),
            None => {}
        }
        self.status = status;

        if let Some(error) = failure {
            return Next::At(Instant::now() + self.rescaler.wait_after(&error));
        }
        self.rescaler.reset_backoff();
        Next::OnChange(deadline)
    }

    async fn read_scale(&mut self) -> CachedScale {
        let tracker = &self.term.tracker;
        let answer = self.term.api.read_scale(&self.id.key.namespace, &self.autoscaler.spec.scale_target_ref).await;
        let scale = answer.as_ref().ok().map(|stored| &stored.scale);
        if let Some(scale) = scale {
            self.history.resolve_doubt(scale.replicas);
        }
        tracker.set_selector(&self.id, scale.and_then(|scale| scale.selector().ok()));
        let n_pods = active(&tracker.pods(&self.id)).count() as u32;
        CachedScale { answer, read_at: Instant::now(), n_pods }
    }

    /// Counts the target's pods, and has their nodes scraped at high resolution if their usage is needed.
    fn follow_pods(&mut self, pods: &[Arc<Pod>], has_obstacle: bool) {
        self.n_pods = active(pods).count() as u32;
        let needs_usage = !has_obstacle && self.autoscaler.spec.metrics.iter().any(MetricSpec::is_usage);
        let measured_pods = if needs_usage { pods } else { &[] };
        self.nodes.set(active(measured_pods).filter_map(|pod| pod.node_name.clone()).collect());
    }
}

fn active(pods: &[Arc<Pod>]) -> impl Iterator<Item = &Arc<Pod>> {
    pods.iter().filter(|pod| !pod.meta.terminating && !pod.is_finished())
}

/// Keeps an autoscaler's [`History`] true to what has really been written.
#[derive(Default)]
struct HistoryKeeper {
    history: Option<History>,
    /// Whether any decision has come to a size.
    has_had_size: bool,
    doubt: Option<Doubt>,
}

/// A rescale that got no clear answer, and may have happened.
struct Doubt {
    /// The size that would show that it did.
    replicas: u32,
    history_if_written: History,
}

impl HistoryKeeper {
    /// Returns the history to decide with. `is_blocked` says that the target is there, but the autoscaler may not act.
    ///
    /// The windows start when there is first something to decide, and again after someone else has been in charge.
    fn current(&mut self, observation: &Observation<'_>, is_blocked: bool) -> &History {
        if !self.has_had_size || is_blocked {
            self.history = None;
        }
        self.history
            .get_or_insert_with(|| History::new(observation.autoscaler, observation.scale.replicas, observation.now))
    }

    /// Records a decision that was made with [`Self::current`], and the failure of its rescale if there was one.
    fn record(&mut self, observation: &Observation<'_>, decision: &Decision, failure: Option<&RescaleError>) {
        let Some(history) = &mut self.history else { return };
        if let Some(RescaleError::Request(error)) = failure
            && error.is_transient()
            && let Some(replicas) = decision.rescale()
        {
            let mut history_if_written = history.clone();
            history_if_written.record(observation, decision, true);
            self.doubt = Some(Doubt { replicas, history_if_written });
        }
        history.record(observation, decision, failure.is_none());
        self.has_had_size |= decision.desired().is_some();
    }

    /// Takes in the size that the target was just read to have.
    fn resolve_doubt(&mut self, replicas: u32) {
        if let Some(doubt) = self.doubt.take()
            && doubt.replicas == replicas
        {
            self.history = Some(doubt.history_if_written);
        }
    }
}
