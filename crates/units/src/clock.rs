//! Time as systemd counts it, and backing off.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// Time since the boot, comparable with systemd's monotonic timestamps and across our restarts.
pub(crate) fn now() -> Duration {
    clock_gettime(ClockId::Monotonic)
        .try_into()
        .unwrap_or_default()
}

/// Forever, if there is no such moment.
pub(crate) async fn sleep_until(moment: Option<Duration>) {
    match moment {
        Some(moment) => tokio::time::sleep(moment.saturating_sub(now())).await,
        None => std::future::pending().await,
    }
}

pub(crate) fn backoff(first: Duration, failures: u32) -> Duration {
    const LONGEST: Duration = Duration::from_secs(600);
    moorline_api::doubling(first, LONGEST, failures)
}
