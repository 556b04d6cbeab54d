//! A daemon's jobs and their health, as the watchdog, `/healthz` and `/metrics` show it.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::{Metric, Registry};

use crate::{Log, notify};

/// Clones share everything.
#[derive(Clone)]
pub struct Daemon {
    pub log: Log,
    shared: Arc<Mutex<Shared>>,
}

/// One job's say in the daemon's health.
#[derive(Clone)]
pub struct Job {
    pub(crate) name: &'static str,
    daemon: Daemon,
}

/// A piece of work, which ends when this is dropped.
#[must_use]
pub struct Busy(Job);

struct Shared {
    jobs: BTreeMap<&'static str, Health>,
    registry: Registry,
}

#[derive(Default)]
struct Health {
    started: bool,
    problem: Option<String>,
    deadline: Option<Instant>,
}

impl Daemon {
    pub fn new(log: Log) -> Self {
        let mut registry = Registry::with_prefix("moorline");
        let version = Info::new([("version", env!("CARGO_PKG_VERSION"))]);
        registry.register("build", "The running version", version);
        let shared = Shared {
            jobs: BTreeMap::new(),
            registry,
        };
        Self {
            log,
            shared: Arc::new(Mutex::new(shared)),
        }
    }

    /// Make every job before any runs: the daemon is ready once each has told its health.
    pub fn job(&self, name: &'static str) -> Job {
        self.shared().jobs.entry(name).or_default();
        Job {
            name,
            daemon: self.clone(),
        }
    }

    /// The name gets the prefix `moorline_`, and a counter's the suffix `_total`.
    pub fn metric<M: Metric + Clone + Default>(&self, name: &str, help: &str) -> M {
        let metric = M::default();
        self.shared().registry.register(name, help, metric.clone());
        metric
    }

    /// One line for each job that is not well.
    pub(crate) fn complaints(&self) -> Vec<String> {
        let complaint = |(name, health): (&&str, &Health)| match &health.problem {
            _ if health.is_stuck() => Some(format!("{name}: stuck")),
            _ if !health.started => Some(format!("{name}: starting")),
            problem => problem.as_ref().map(|problem| format!("{name}: {problem}")),
        };
        self.shared().jobs.iter().filter_map(complaint).collect()
    }

    pub(crate) fn metrics(&self) -> Result<String, std::fmt::Error> {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.shared().registry)?;
        Ok(text)
    }

    /// A problem outside the daemon does not starve the watchdog, since a restart would not cure it.
    pub(crate) async fn feed_watchdog(&self) -> Infallible {
        let Some(limit) = notify::watchdog() else {
            return std::future::pending().await;
        };
        loop {
            if !self.shared().jobs.values().any(Health::is_stuck) {
                self.notify("WATCHDOG=1");
            }
            tokio::time::sleep(limit / 3).await;
        }
    }

    pub(crate) fn notify(&self, message: &str) {
        if let Err(error) = notify::send(message) {
            self.log.problem("NOTIFY_SOCKET", error);
        }
    }

    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock()
    }
}

impl Job {
    /// Call after each pass, with what keeps the job from working, if anything. That fails `/healthz`.
    pub fn set_health(&self, problem: Option<String>) {
        let changed = self.with_health(|health| {
            let changed = !health.started || health.problem != problem;
            (health.started, health.problem) = (true, problem);
            changed
        });
        if changed && self.daemon.shared().jobs.values().all(|job| job.started) {
            let complaints = self.daemon.complaints().join("; ").replace('\n', " ");
            let status = if complaints.is_empty() {
                "Running"
            } else {
                &complaints
            };
            self.daemon.notify(&format!("READY=1\nSTATUS={status}"));
        }
    }

    /// Work that outlasts `limit` is stuck: the watchdog starves, and the report's heartbeat stops.
    pub fn busy(&self, limit: Duration) -> Busy {
        self.with_health(|health| health.deadline = Instant::now().checked_add(limit));
        Busy(self.clone())
    }

    pub fn is_stuck(&self) -> bool {
        self.with_health(|health| health.is_stuck())
    }

    fn with_health<T>(&self, use_it: impl FnOnce(&mut Health) -> T) -> T {
        use_it(self.daemon.shared().jobs.entry(self.name).or_default())
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.with_health(|health| health.deadline = None);
    }
}

impl Health {
    fn is_stuck(&self) -> bool {
        self.deadline
            .is_some_and(|deadline| deadline <= Instant::now())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn health_follows_the_jobs() {
        let daemon = Daemon::new(Log::new(|_| {}));
        let job = daemon.job("units");
        assert_eq!(daemon.complaints(), ["units: starting"]);
        job.set_health(Some("no bus".into()));
        assert_eq!(daemon.complaints(), ["units: no bus"]);
        job.set_health(None);
        let busy = job.busy(Duration::ZERO);
        assert_eq!(daemon.complaints(), ["units: stuck"]);
        drop(busy);
        assert!(daemon.complaints().is_empty());
    }
}
