//! Progress on stderr, once a run has turned out to be long.

use std::io::{IsTerminal, Write, stderr};
use std::sync::LazyLock;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

/// A command that ends within this time shows no progress at all.
const QUIET_TIME: Duration = Duration::from_secs(1);
const LOG_INTERVAL: Duration = Duration::from_secs(5);
const DRAW_INTERVAL: Duration = Duration::from_millis(100);

/// The quiet time counts from a command's first task, so that a run of short tasks shows progress too.
static QUIET_UNTIL: LazyLock<Instant> = LazyLock::new(|| now() + QUIET_TIME);

/// Reads the clock, which the command line may do and the core may not.
#[allow(clippy::disallowed_methods)]
pub(crate) fn now() -> Instant {
    Instant::now()
}

/// Shows how far some work has come: as a bar on a terminal, and as a line every few seconds in a log.
pub(crate) enum Meter {
    Terminal(Drawing),
    Log {
        /// What the work is, such as "placing pods".
        task: String,
        /// Updates before this time are not shown.
        quiet_until: Instant,
    },
}

impl Meter {
    /// Makes a meter for work that starts now. On a terminal it is a spinner until its first update.
    pub(crate) fn new(task: impl Into<String>) -> Self {
        if stderr().is_terminal() {
            Self::Terminal(Drawing::start(task.into()))
        } else {
            Self::Log { task: task.into(), quiet_until: now() + QUIET_TIME }
        }
    }

    /// Runs work under a meter. The work is given a function to call with how many steps are done, and of how many.
    pub(crate) fn run<T>(task: &str, work: impl FnOnce(&mut dyn FnMut(usize, usize)) -> T) -> T {
        let mut meter = Self::new(task);
        work(&mut |done, total| meter.update(done, total))
    }

    /// Reports that `done` steps of `total` are done.
    pub(crate) fn update(&mut self, done: usize, total: usize) {
        match self {
            Self::Terminal(Drawing { bar, .. }) => {
                if bar.length().is_none() {
                    bar.set_style(style("{msg} {wide_bar} {pos}/{len}"));
                }
                bar.set_length(total as u64);
                bar.set_position(done as u64);
            }
            Self::Log { task, quiet_until } if now() >= *quiet_until => {
                _ = writeln!(stderr(), "{task}: {done} of {total}");
                *quiet_until = now() + LOG_INTERVAL;
            }
            Self::Log { .. } => {}
        }
    }
}

/// Runs work that cannot count its steps, with a spinner on a terminal if it takes long.
pub(crate) fn spin<T>(task: &str, work: impl FnOnce() -> T) -> T {
    Meter::run(task, |_| work())
}

/// A bar on the terminal. A thread draws it, so it shows even while one step takes long.
pub(crate) struct Drawing {
    bar: ProgressBar,
    stop: Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl Drawing {
    fn start(task: String) -> Self {
        let bar = ProgressBar::hidden().with_style(style("{spinner} {msg}")).with_message(task);
        let (stop, stopped) = mpsc::channel();
        let first_wait = QUIET_UNTIL.saturating_duration_since(now()).max(DRAW_INTERVAL);
        let drawn = bar.clone();
        let thread = std::thread::spawn(move || {
            let is_working_after = |wait| stopped.recv_timeout(wait) == Err(RecvTimeoutError::Timeout);
            if is_working_after(first_wait) {
                drawn.set_draw_target(ProgressDrawTarget::stderr());
                drawn.tick();
                while is_working_after(DRAW_INTERVAL) {
                    drawn.tick();
                }
            }
        });
        Self { bar, stop, thread: Some(thread) }
    }
}

impl Drop for Drawing {
    fn drop(&mut self) {
        _ = self.stop.send(());
        _ = self.thread.take().map(JoinHandle::join);
        self.bar.finish_and_clear();
    }
}

/// Lays a bar or a spinner out by the template, in which `{msg}` stands for the task.
fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar())
}
