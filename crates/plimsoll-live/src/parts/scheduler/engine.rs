//! The scheduler's core, which every change to the cluster is passed to, with its clock.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use plimsoll_load::Forecast;
use plimsoll_model::{Figures, Kind, Object, Part, Release, Str};
use plimsoll_scheduler::{Dispatcher, Plugin, Scheduler, Shadow};
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::context::Context;
use crate::settings::Settings;
use crate::store::Applied;
use crate::task::{Latch, lock, unix_time};

pub(super) struct Engine {
    context: Arc<Context>,
    state: Mutex<State>,
    /// Wakes the one loop that polls the core.
    changed: Notify,
    /// The leader's loop holds this for as long as it runs, since the core cannot be replaced under its writes.
    pub(super) writing: tokio::sync::Mutex<()>,
    /// The core's times are since this.
    started: Instant,
    /// The profiles in use that go by the nodes' usage.
    load_profiles: Vec<Str>,
    /// It is set once some pod has named one of those profiles.
    pub(super) load_profile_named: Latch,
}

struct State {
    core: Core,
    /// The release that the core decides as.
    release: Release,
    /// The latest that the core was given. A core that replaces it is given them too.
    forecast: Option<Arc<Forecast>>,
    figures: Option<Arc<Figures>>,
}

enum Core {
    Dispatcher(Box<Dispatcher>),
    Shadow(Box<Shadow>),
}

impl Core {
    fn new(settings: &Settings, release: Release) -> Self {
        let own = &settings.scheduler;
        let scheduler = Scheduler::new(own.profiles.clone().with_release(release));
        if settings.shadow {
            return Self::Shadow(Shadow::new(scheduler, own.percentage_of_nodes_to_score).into());
        }
        Self::Dispatcher(Dispatcher::new(scheduler, own.served.clone(), own.timeouts).into())
    }

    fn handle_applied(&mut self, applied: &Applied, now: Duration) {
        match self {
            Self::Dispatcher(core) => {
                core.handle_applied(&applied.object, applied.problem.as_deref().map(Into::into), now)
            }
            Self::Shadow(core) => core.handle_applied(applied.object.clone(), applied.is_listed, now),
        }
    }

    fn handle_deleted(&mut self, object: &Object, now: Duration) {
        match self {
            Self::Dispatcher(core) => core.handle_deleted(object, now),
            Self::Shadow(core) => core.handle_deleted(object.clone(), now),
        }
    }

    fn handle_forecast(&mut self, forecast: Arc<Forecast>) {
        match self {
            Self::Dispatcher(core) => core.handle_forecast(forecast),
            Self::Shadow(core) => core.handle_forecast(forecast),
        }
    }

    fn handle_figures(&mut self, figures: &Arc<Figures>, unix_time: Duration) {
        let second = unix_time.as_secs() as i64;
        match self {
            Self::Dispatcher(core) => core.handle_figures(Some(figures), second),
            Self::Shadow(core) => core.handle_figures(Some(figures), second),
        }
    }
}

impl Engine {
    pub(super) fn new(context: &Arc<Context>) -> Self {
        let settings = &context.settings;
        let load_profiles = settings.profiles_with(Plugin::LoadAware).chain(settings.profiles_with(Plugin::Dynamic));
        let release = context.release.get();
        Self {
            context: context.clone(),
            writing: tokio::sync::Mutex::default(),
            state: Mutex::new(State { core: Core::new(settings, release), release, forecast: None, figures: None }),
            changed: Notify::new(),
            started: Instant::now(),
            load_profiles: load_profiles.cloned().collect(),
            load_profile_named: Latch::default(),
        }
    }

    /// Says whether any profile in use goes by the nodes' usage.
    pub(super) fn has_load_profile(&self) -> bool {
        !self.load_profiles.is_empty()
    }

    /// Returns the present as the core counts time.
    pub(super) fn now(&self) -> Duration {
        self.started.elapsed()
    }

    /// Returns the moment of a deadline that the core has given.
    pub(super) fn instant_of(&self, time: Duration) -> Instant {
        self.started + time
    }

    /// Waits until the core has been given something since this last returned.
    pub(super) async fn changed(&self) {
        self.changed.notified().await;
    }

    /// Has the loop poll the core again.
    pub(super) fn wake(&self) {
        self.changed.notify_one();
    }

    /// Calls `work` with the core, or returns `None` in shadow.
    pub(super) fn with_dispatcher<T>(&self, work: impl FnOnce(&mut Dispatcher) -> T) -> Option<T> {
        match &mut lock(&self.state).core {
            Core::Dispatcher(dispatcher) => Some(work(dispatcher)),
            Core::Shadow(_) => None,
        }
    }

    /// Calls `work` with the core, or returns `None` unless it is in shadow.
    pub(super) fn with_shadow<T>(&self, work: impl FnOnce(&mut Shadow) -> T) -> Option<T> {
        match &mut lock(&self.state).core {
            Core::Shadow(shadow) => Some(work(shadow)),
            Core::Dispatcher(_) => None,
        }
    }

    pub(super) fn handle_applied(&self, applied: &Applied) {
        if let Object::Pod(pod) = &applied.object
            && self.load_profiles.iter().any(|name| name == pod.spec.scheduler_name())
        {
            self.load_profile_named.set();
        }
        lock(&self.state).core.handle_applied(applied, self.now());
        self.changed.notify_one();
    }

    pub(super) fn handle_deleted(&self, object: &Object) {
        lock(&self.state).core.handle_deleted(object, self.now());
        self.changed.notify_one();
    }

    /// Gives LoadAware what it goes by until the next call.
    pub(super) fn set_forecast(&self, forecast: Arc<Forecast>) {
        let mut state = lock(&self.state);
        state.core.handle_forecast(forecast.clone());
        state.forecast = Some(forecast);
        self.changed.notify_one();
    }

    /// Gives Dynamic the figures that stand in for nodes' annotations, and the time by which all figures expire.
    pub(super) fn set_figures(&self, figures: &Arc<Figures>, unix_time: Duration) {
        let mut state = lock(&self.state);
        state.core.handle_figures(figures, unix_time);
        state.figures = Some(figures.clone());
        self.changed.notify_one();
    }

    /// Replaces the core if it decides as another release than the server's. Returns that release.
    pub(super) fn follow_release(&self) -> Release {
        let release = self.context.release.get();
        if lock(&self.state).release != release {
            self.forget_assumptions();
        }
        release
    }

    /// Replaces the core by one that knows only what the store has, as if the process had just read the cluster.
    pub(super) fn forget_assumptions(&self) {
        let release = self.context.release.get();
        let mut core = Core::new(&self.context.settings, release);
        for kind in Kind::ALL.into_iter().filter(|kind| kind.is_watched_by(Part::Scheduler)) {
            for entry in self.context.store.entries(kind) {
                let applied = Applied { object: entry.object, previous: None, problem: entry.problem, is_listed: true };
                core.handle_applied(&applied, self.now());
            }
        }
        let mut state = lock(&self.state);
        if let Some(forecast) = &state.forecast {
            core.handle_forecast(forecast.clone());
        }
        if let Some(figures) = &state.figures {
            core.handle_figures(figures, unix_time());
        }
        state.core = core;
        state.release = release;
        self.changed.notify_one();
    }
}
