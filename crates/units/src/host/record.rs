//! What the agent has put on this host. It is stored before any file is touched, so it is the proof
//! that a file is ours, and the declaration while the API server is away.

use std::collections::{BTreeMap, BTreeSet};

use moorline_hostunit::{Spec, UnitName};
use serde::{Deserialize, Serialize};

pub(super) const FORMAT: u32 = 1;

pub(super) type Records = BTreeMap<UnitName, Record>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Record {
    #[serde(rename = "wish")]
    pub(super) desired: DesiredUnit,
    pub(super) withdrawn: bool,
    /// The folders in which we have linked it.
    pub(super) links: BTreeSet<String>,
    pub(super) needs_reload: bool,
    /// After that reload, a run that began at or after this time, in microseconds since 1970, is outdated.
    pub(super) outdates_from: Option<u64>,
    /// The runs of an earlier text, as invocation IDs by unit. A template's are its instances'.
    pub(super) outdated: BTreeMap<UnitName, String>,
    /// Units that ran until we restarted them, and have not been ready since.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) interrupted: BTreeSet<UnitName>,
    /// Those of them that have failed since the last deploy.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) given_up: BTreeSet<UnitName>,
    /// The run of a one-shot that succeeded, though not with status 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) succeeded: Option<String>,
    /// A template's load state, if that is not `loaded`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) unloadable: Option<String>,
}

/// What the cluster wants of one unit here.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct DesiredUnit {
    /// The HostUnit's name.
    pub(super) object: String,
    pub(super) spec: Spec,
    pub(super) revision: String,
    pub(super) stable_millis: Option<u64>,
    pub(super) retry: u64,
}

#[cfg(test)]
mod tests {
    use moorline_agent::StateFile;

    use super::*;

    #[test]
    fn records_of_format_1_are_read() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/samples/units-v1.json");
        let records: Records = StateFile::new(path, FORMAT).load().unwrap().unwrap();
        let (name, record) = records.first_key_value().unwrap();
        assert_eq!((name.as_str(), record.outdated.len()), ("web.service", 1));
        assert!(record.desired.spec.text.contains("ExecStart"));
    }

    #[test]
    fn a_stored_name_is_checked_too() {
        let text =
            include_str!("../../samples/units-v1.json").replace("web.service", "../web.service");
        let stored: moorline_json::Value = serde_json::from_str(&text).unwrap();
        assert!(moorline_json::from_value::<Records>(&stored["state"]).is_err());
    }
}
