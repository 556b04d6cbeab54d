//! Tells how the units stand: in the node's report, the log and the metrics.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use moorline_agent::metrics::family::Family;
use moorline_agent::metrics::gauge::Gauge;
use moorline_agent::systemd::Systemd;
use moorline_agent::{Daemon, Log};
use moorline_hostunit::{Entry, Phase, Section, UnitName, Unplaced};

use super::journal;
use crate::clock;

pub(super) struct Status {
    section: moorline_agent::Section,
    told: Section,
    told_at: Option<Duration>,
    state_dir: PathBuf,
    log: Log,
    phases: Family<[(&'static str, &'static str); 1], Gauge>,
}

/// Between reports that differ only in systemd's states, so that a crash loop does not flood the server.
const MINOR_NEWS_REST: Duration = Duration::from_secs(2);
/// Bound the time of a pass, and the size of the report.
const JOURNALS_PER_PASS: usize = 5;
const JOURNALS_PER_REPORT: usize = 20;
const PHASES: [(Phase, &str); 5] = [
    (Phase::Ready, "ready"),
    (Phase::Unverified, "unverified"),
    (Phase::Pending, "pending"),
    (Phase::Failing, "failing"),
    (Phase::Failed, "failed"),
];

impl Status {
    pub(super) fn new(
        section: moorline_agent::Section,
        state_dir: PathBuf,
        daemon: &Daemon,
    ) -> Self {
        Self {
            section,
            told: Section::default(),
            told_at: None,
            state_dir,
            log: daemon.log.clone(),
            phases: daemon.metric("units", "HostUnits on this node, by phase"),
        }
    }

    /// Takes entries by HostUnit, each with the unit whose journal explains it. Gives the time at
    /// which to call again, if news was held back.
    pub(super) async fn tell(
        &mut self,
        systemd: &Systemd,
        entries: BTreeMap<String, (Entry, Option<UnitName>)>,
        unplaced: Option<BTreeMap<String, Unplaced>>,
    ) -> Option<Duration> {
        let mut section = Section {
            takes_placed: true,
            unplaced,
            ..Section::default()
        };
        let (mut fetched, mut held) = (0, 0);
        for (object, (mut entry, unit)) in entries {
            let earlier = self.told.units.get(&object);
            if entry.phase >= Phase::Failing && held < JOURNALS_PER_REPORT {
                match (
                    earlier.filter(|earlier| gist(earlier) == gist(&entry)),
                    unit,
                ) {
                    (Some(earlier), _) => entry.journal.clone_from(&earlier.journal),
                    (None, Some(unit)) if fetched < JOURNALS_PER_PASS => {
                        entry.journal =
                            journal::tail(systemd, unit.as_str(), &self.state_dir).await;
                        fetched += 1;
                    }
                    (None, _) => {}
                }
                held += usize::from(!entry.journal.is_empty());
            }
            match entry.phase {
                Phase::Ready if earlier.is_some_and(|earlier| earlier.phase == Phase::Pending) => {
                    self.log.info(format_args!("{}: ready", entry.unit))
                }
                Phase::Ready => self.log.resolved(&entry.unit, "ready"),
                Phase::Pending => {}
                Phase::Unverified | Phase::Failing | Phase::Failed => {
                    self.log.problem(&entry.unit, &entry.message)
                }
            }
            section.units.insert(object, entry);
        }
        for (phase, label) in PHASES {
            let count = section
                .units
                .values()
                .filter(|entry| entry.phase == phase)
                .count();
            self.phases
                .get_or_create(&[("phase", label)])
                .set(count.try_into().unwrap_or(i64::MAX));
        }
        let rest_until = self
            .told_at
            .map(|at| at + MINOR_NEWS_REST)
            .filter(|until| clock::now() < *until);
        let is_minor = self.told.problem.is_none() && gists(&section).eq(gists(&self.told));
        match rest_until {
            _ if section == self.told && self.told_at.is_some() => return None,
            Some(until) if is_minor => return Some(until),
            _ => self.told = section,
        }
        self.publish();
        None
    }

    pub(super) fn tell_problem(&mut self, problem: String) {
        self.told.problem = Some(problem);
        self.publish();
    }

    fn publish(&mut self) {
        self.told_at = Some(clock::now());
        self.section
            .publish(moorline_json::to_value(&self.told).unwrap_or_default());
    }
}

fn gist(entry: &Entry) -> (&str, Phase, u64) {
    (&entry.revision, entry.phase, entry.failures)
}

/// What a deployer acts on.
fn gists(section: &Section) -> impl Iterator<Item = impl PartialEq> {
    section
        .units
        .iter()
        .map(|(object, entry)| (object, gist(entry), &entry.awaits))
}
