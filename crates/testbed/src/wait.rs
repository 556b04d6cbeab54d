//! Waiting for a condition, with a deadline that a heavily loaded machine still meets.

use std::fmt::Display;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

/// How long any wait of the test bed lasts before it gives up.
pub const PATIENCE: Duration = Duration::from_secs(240);

/// Calls `probe` until it gives a value. Panics, naming `what`, after [`PATIENCE`].
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    must(poll(what, || Ok(probe())))
}

pub(crate) fn poll<T>(what: &str, mut probe: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let started = Instant::now();
    loop {
        if let Some(value) = probe()? {
            return Ok(value);
        }
        if started.elapsed() > PATIENCE {
            bail!("gave up after {PATIENCE:?} of waiting for {what}");
        }
        let pause = started.elapsed() / 4;
        std::thread::sleep(pause.clamp(Duration::from_millis(20), Duration::from_millis(250)));
    }
}

#[track_caller]
#[expect(clippy::panic, reason = "a test helper that fails must fail its test")]
pub(crate) fn must<T>(result: Result<T, impl Display>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("test bed: {error:#}"),
    }
}

/// Waits for a lock. One test's panic must not fail the others.
pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
