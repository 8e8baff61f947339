//! The leader's loop: it takes actions from the core, starts a task for each, and reports back how each ended.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_model::{Kind, Part, Pod};
use plimsoll_scheduler::{Action, Answer, Dispatcher, Question};
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::engine::Engine;
use super::extenders::{ExtenderError, Extenders};
use super::window::{Room, WriteId, WriteWindow};
use super::writer::{Write, WriteError, Writer};
use crate::context::Context;
use crate::election::{Drain, drain};
use crate::store::{Store, SyncState};
use crate::task::{joined, sleep_until};

/// After deciding for this long without a break, the loop gives the watches and the Lease a turn.
const MAX_BUSY_TIME: Duration = Duration::from_millis(5);
/// The length of that break. A deadline that has passed already would not give way.
const BREAK: Duration = Duration::from_millis(1);

/// Says whether pods may be placed. While pods or nodes cannot be watched, another scheduler may be filling a node that
/// looks free. The same goes for claims and devices.
pub(super) fn can_schedule(sync: &SyncState) -> bool {
    let knows_devices = sync.is_current(Kind::ResourceClaim) || sync.is_empty(Kind::ResourceSlice);
    knows_devices && sync.is_current(Kind::Pod) && sync.is_current(Kind::Node) && sync.has_synced(Part::Scheduler)
}

/// Schedules until the process is asked to stop, and then waits for the writes in flight. Dropping it abandons them.
pub(super) async fn run(
    context: &Context,
    engine: &Engine,
    writer: Arc<Writer>,
    follows_another_leader: bool,
) -> Drain {
    let _writing = engine.writing.lock().await;
    let mut dispatch = DispatchLoop {
        store: &context.store,
        engine,
        writer,
        window: WriteWindow::default(),
        writes: JoinSet::new(),
        questions: JoinSet::new(),
    };
    let scheduling = async {
        let mut release = engine.follow_release();
        dispatch.writer.fence_claims().await;
        if follows_another_leader {
            dispatch.take_over().await;
        }
        loop {
            tokio::select! {
                never = dispatch.run() => break never,
                () = context.release.wait_until_other_than(release) => {}
            }
            // The new core knows nothing of what the old one has sent, just as a new leader does not.
            dispatch.questions.shutdown().await;
            dispatch.window = WriteWindow::default();
            drain(std::mem::take(&mut dispatch.writes)).await;
            dispatch.writer.fence_claims().await;
            dispatch.take_over().await;
            engine.forget_assumptions();
            release = engine.follow_release();
        }
    };
    tokio::select! {
        never = scheduling => match never {},
        () = context.stop.wait() => tracing::info!("stopping"),
    }
    drain(dispatch.writes).await
}

struct DispatchLoop<'a> {
    store: &'a Store,
    engine: &'a Engine,
    writer: Arc<Writer>,
    window: WriteWindow,
    writes: JoinSet<FinishedWrite>,
    /// These are not counted as writes, so that a slow extender holds up no other pod.
    questions: JoinSet<(Action, Result<Answer, ExtenderError>)>,
}

struct FinishedWrite {
    id: WriteId,
    action: Action,
    outcome: Result<(), WriteError>,
}

/// What the loop waits for. The end of a write wakes it in any case.
enum WaitFor {
    /// The watches must be open again.
    Watches,
    /// Too many writes are in flight, until this time at most if there is one.
    Room(Option<Instant>),
    /// The core has nothing to do until this time, unless it is told of a change.
    Change(Instant),
}

impl DispatchLoop<'_> {
    /// Learns what the last leader did. A watch cannot tell whether it has shown that leader's last binds, but a list
    /// has.
    async fn take_over(&self) {
        self.store.relist(Kind::Pod).await;
        self.store.wait_until(can_schedule).await;
        self.writer.inherit_unbound(&self.store.pods());
    }

    async fn run(&mut self) -> Infallible {
        let engine = self.engine;
        let store = self.store;
        let mut finished = None;
        // No pod is placed before the room is held that an earlier leader has promised.
        super::moves::hold_rooms(store, engine);
        loop {
            let step = engine.with_dispatcher(|dispatcher| {
                while let Some(write) = finished.take().or_else(|| self.writes.try_join_next()) {
                    self.finish_write(dispatcher, joined(write));
                }
                self.start_writes(dispatcher)
            });
            let wait_for = step.expect("a scheduler that leads is not in shadow");
            if let WaitFor::Room(_) = wait_for {
                self.writer.recorder.yield_to_binds();
            }
            tokio::select! {
                Some(write) = self.writes.join_next() => finished = Some(write),
                Some(question) = self.questions.join_next() => {
                    let (action, answer) = joined(question);
                    let answer = answer.as_ref().map_err(|error| error as _);
                    engine.with_dispatcher(|dispatcher| dispatcher.handle_answer(&action, answer, engine.now()));
                }
                () = wait_for.wait(engine, store) => {}
            }
        }
    }

    fn finish_write(&mut self, dispatcher: &mut Dispatcher, write: FinishedWrite) {
        self.window.finish(write.id);
        let now = self.engine.now();
        match &write.outcome {
            Ok(()) => dispatcher.handle_outcome(&write.action, Ok(()), now),
            Err(error) => dispatcher.handle_outcome(&write.action, Err(error), now),
        }
    }

    /// Starts as many writes as there are actions and room for.
    fn start_writes(&mut self, dispatcher: &mut Dispatcher) -> WaitFor {
        let is_watching = self.store.is(can_schedule);
        let began = Instant::now();
        loop {
            let now = Instant::now();
            if let Room::Full { until } = self.window.room(now) {
                return WaitFor::Room(until);
            }
            if !is_watching {
                return WaitFor::Watches;
            }
            if now > began + MAX_BUSY_TIME {
                return WaitFor::Change(now + BREAK);
            }
            match dispatcher.poll_action(self.engine.now()) {
                None => return WaitFor::Change(self.engine.instant_of(dispatcher.poll_timeout())),
                Some(Action::Pass) => {}
                Some(Action::Consult { pod, question }) => self.ask(pod, question),
                Some(action) => self.start_write(action, now),
            }
        }
    }

    fn ask(&mut self, pod: Arc<Pod>, question: Question) {
        let context = self.writer.context.clone();
        self.questions.spawn(async move {
            let answer = Extenders::of(&pod, &context).answer(&question).await;
            (Action::Consult { pod, question }, answer)
        });
    }

    fn start_write(&mut self, action: Action, attempt_began: Instant) {
        self.writer.metrics.observe_decision(attempt_began.elapsed());
        let write = Write::new(action, self.store, attempt_began);
        let id = self.window.start(Instant::now());
        let writer = self.writer.clone();
        self.writes.spawn(async move {
            let outcome = writer.carry_out(&write).await;
            FinishedWrite { id, action: write.action, outcome }
        });
    }
}

impl WaitFor {
    async fn wait(self, engine: &Engine, store: &Store) {
        match self {
            Self::Watches => store.wait_until(can_schedule).await,
            Self::Room(until) => sleep_until(until).await,
            Self::Change(deadline) => tokio::select! {
                () = engine.changed() => {}
                () = tokio::time::sleep_until(deadline) => {}
            },
        }
    }
}
