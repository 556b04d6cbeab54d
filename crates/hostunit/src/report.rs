//! The units' section of a NodeReport.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use moorline_json::{Value, from_value};
use serde::{Deserialize, Serialize};

/// What an agent writes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Section {
    /// Why the entries may be out of date.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    /// By the HostUnit's name.
    pub units: BTreeMap<String, Entry>,
    #[serde(rename = "takesPlaced")]
    pub takes_placed: bool,
    /// By the HostUnit's name. Only the agent that places tells this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unplaced: Option<BTreeMap<String, Unplaced>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unplaced {
    pub revision: String,
    pub reason: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    pub unit: String,
    /// The spec that the rest speaks of. Empty before the first, and while the unit is withdrawn.
    pub revision: String,
    /// A revision that the agent has seen, and is not admitted to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub awaits: Option<String>,
    pub phase: Phase,
    pub load: String,
    pub active: String,
    pub sub: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// Differs from one failure to the next.
    pub failures: u64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub journal: Vec<String>,
    /// Whether the node has it as a placed unit.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub placed: bool,
}

/// From best to worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    Ready,
    /// The agent has done what it may, and the unit does not run as declared.
    Unverified,
    #[default]
    Pending,
    /// It crashed, and systemd is restarting it.
    Failing,
    Failed,
}

/// A node's report, read where it lies: a cluster has many, and few entries are needed at a time.
#[derive(Clone, Copy)]
pub struct Report<'a>(&'a Value);

const FORMAT: u64 = 1;

impl<'a> Report<'a> {
    /// `None` stands for a node that has no report.
    pub fn new(object: Option<&'a Value>) -> Self {
        Self(object.unwrap_or(&Value::Null))
    }

    pub fn heartbeat(self) -> &'a str {
        self.section()["heartbeat"].as_str().unwrap_or_default()
    }

    /// When the report ceases to count, or why it does not count at `now`, by the server's clock.
    pub fn valid_until(self, now: Timestamp) -> Result<Timestamp, String> {
        let section = self.section();
        let Ok(heartbeat) = self.heartbeat().parse::<Timestamp>() else {
            return Err("no agent with --units has reported".to_owned());
        };
        let validity =
            SignedDuration::from_secs(section["validSeconds"].as_i64().unwrap_or_default());
        let until = heartbeat.checked_add(validity).unwrap_or(heartbeat);
        match section["data"]["problem"].as_str() {
            _ if self.0["format"] != FORMAT => Err(format!(
                "its report has format {}, which this moorline cannot read; use the agent's version",
                self.0["format"]
            )),
            _ if !validity.is_positive() => Err(format!("its agent stopped at {heartbeat:.0}")),
            _ if until <= now => Err(format!("its agent was last heard at {heartbeat:.0}")),
            Some(problem) => Err(format!("its agent says: {problem}")),
            None => Ok(until),
        }
    }

    pub fn takes_placed_units(self) -> bool {
        self.section()["data"]["takesPlaced"] == true
    }

    pub fn is_of_the_placer(self) -> bool {
        self.section()["data"]["unplaced"].is_object()
    }

    pub fn unplaced(self, host_unit: &str) -> Option<Unplaced> {
        from_value::<Unplaced>(&self.section()["data"]["unplaced"][host_unit]).ok()
    }

    /// One that cannot be read is there, and of no revision.
    pub fn entry(self, host_unit: &str) -> Option<Entry> {
        self.section()["data"]["units"].get(host_unit).map(read)
    }

    pub fn entries(self) -> impl Iterator<Item = (&'a str, Entry)> {
        let units = self.section()["data"]["units"]
            .as_object()
            .into_iter()
            .flatten();
        units.map(|(name, entry)| (name.as_str(), read(entry)))
    }

    fn section(self) -> &'a Value {
        &self.0["jobs"]["units"]
    }
}

fn read(entry: &Value) -> Entry {
    from_value::<Entry>(entry).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_of_format_1_is_read() {
        let mut object: Value = serde_json::from_str(include_str!("report-v1.json")).unwrap();
        let at = |time: &str| format!("2026-12-01T10:{time}Z").parse().unwrap();
        let report = Report::new(Some(&object));
        assert_eq!(report.valid_until(at("00:39")), Ok(at("00:40")));
        assert!(
            report
                .valid_until(at("00:40"))
                .unwrap_err()
                .contains("last heard")
        );
        let entry = report.entry("web-service-0a1b2c3d").unwrap();
        assert_eq!(
            (entry.phase, entry.journal.len(), entry.failures),
            (Phase::Failed, 1, 7)
        );
        object["format"] = 2.into();
        assert!(Report::new(Some(&object)).valid_until(at("00:01")).is_err());
    }
}
