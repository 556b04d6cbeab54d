//! The mesh's section of a node's report.
//!
//! Every node reports on every peer, so a key is given by its fingerprint, and a peer that is well
//! by nothing else: 9 bytes each.

use std::collections::{BTreeMap, BTreeSet};

use moorline_json::{Value, from_value};
use serde::{Deserialize, Serialize};

use crate::enforcement::Enforcement;
use crate::probe::Outcome;
use crate::roster::Roster;
use crate::status::PeerStatus;

const FORMAT: u32 = 1;
const PROBLEMS_KEPT: usize = 20;
/// A node that is cut off fails with every peer, and need not say so thousands of times.
const FAILURES_EXPLAINED: usize = 50;

/// `reached` and `unreached` are together all the keys that the device trusts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Report {
    pub format: u32,
    /// The key in use.
    pub key: Option<String>,
    pub mtu: u32,
    /// Separated by spaces.
    pub reached: String,
    pub unreached: String,
    /// Why, by key.
    pub failures: BTreeMap<String, String>,
    /// The keys of members that only the file declares, by name.
    pub listed: BTreeMap<String, String>,
    /// Whose each removed key was.
    pub revoked: BTreeMap<String, String>,
    pub barred: BTreeSet<String>,
    pub problems: Vec<String>,
    #[serde(default)]
    pub network_policy: Enforcement,
}

impl Report {
    pub(crate) fn from_json(data: &Value) -> Result<Self, String> {
        if data["format"] != FORMAT {
            return Err(
                "its report has a format that this moorline cannot read; use the agent's version"
                    .to_owned(),
            );
        }
        from_value::<Self>(data).map_err(|_| "its report is damaged".to_owned())
    }

    pub(crate) fn to_json(&self) -> Value {
        moorline_json::to_value(self).unwrap_or_default()
    }

    pub(crate) fn describe(&mut self, roster: &Roster, problems: &[String]) {
        let listed = roster.peers().filter(|(_, member)| member.generation == 0);
        self.format = FORMAT;
        self.listed = listed
            .map(|(name, member)| (name.clone(), member.key.fingerprint()))
            .collect();
        self.revoked = roster
            .revoked
            .iter()
            .map(|(key, name)| (key.fingerprint(), name.clone()))
            .collect();
        self.barred.clone_from(&roster.barred);
        self.problems = problems.iter().take(PROBLEMS_KEPT).cloned().collect();
    }

    pub(crate) fn with_peers<'a>(
        &self,
        peers: impl Iterator<Item = (&'a PeerStatus, Option<&'a Outcome>)>,
    ) -> Self {
        let mut report = self.clone();
        let (mut reached, mut unreached) = (Vec::new(), Vec::new());
        for (peer, outcome) in peers {
            let key = peer.public_key.fingerprint();
            if matches!(outcome, Some(Outcome::Reached { .. })) {
                reached.push(key);
                continue;
            }
            if report.failures.len() < FAILURES_EXPLAINED {
                let failure = outcome.and_then(Outcome::failure);
                report.failures.insert(
                    key.clone(),
                    failure.unwrap_or_else(|| "not probed yet".to_owned()),
                );
            }
            unreached.push(key);
        }
        (report.reached, report.unreached) = (reached.join(" "), unreached.join(" "));
        report
    }
}
