//! Small helpers for tasks that wait for each other and for the clock.

use std::sync::{LazyLock, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use tokio::sync::SetOnce;
use tokio::task::JoinError;
use tokio::time::Instant;

/// Something that happens once, and that any number of tasks can wait for.
#[derive(Default)]
pub(crate) struct Latch(SetOnce<()>);

impl Latch {
    pub(crate) fn set(&self) {
        // This fails only if it is set already.
        _ = self.0.set(());
    }

    pub(crate) fn is_set(&self) -> bool {
        self.0.initialized()
    }

    pub(crate) async fn wait(&self) {
        self.0.wait().await;
    }
}

/// Sleeps until the deadline, or for ever if there is none.
pub(crate) async fn sleep_until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}

/// Returns a task's result, or passes its panic on, since the program's state cannot be trusted after one.
pub(crate) fn joined<T>(result: Result<T, JoinError>) -> T {
    result.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}

/// Locks a mutex. All tasks share one thread, so none ever waits here, and none may hold the guard across an `await`.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("a panic ends the process")
}

/// The time since the Unix epoch, which does not jump when the system's clock is set.
pub(crate) fn steady_time() -> Duration {
    static START: LazyLock<(Duration, std::time::Instant)> = LazyLock::new(|| (unix_time(), std::time::Instant::now()));
    START.0 + START.1.elapsed()
}

/// Returns the time since the Unix epoch by the system's clock, which may be set back or forward.
pub(crate) fn unix_time() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
