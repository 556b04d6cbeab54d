//! `mesh check --all`: who reaches whom, from the Nodes and their agents' reports.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use moorline_agent::Reporter;
use moorline_api::{Client, Freshness, Resource, Scope, Shape};
use moorline_json::Value;
use serde::Serialize;

use crate::enforcement::Enforcement;
use crate::error::{Doing, Error};
use crate::node::{NodeFacts, Nodes};
use crate::report::Report;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Matrix {
    pub ok: bool,
    /// The columns: the Nodes, and the members that only a file lists.
    pub members: Vec<String>,
    pub nodes: Vec<Row>,
    pub problems: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub name: String,
    pub ok: bool,
    /// If so, it reaches every member that is not in `unreached`. If not, nothing is known.
    pub reporting: bool,
    /// Why not, by member.
    pub unreached: BTreeMap<String, String>,
    pub removed_keys: Vec<RemovedKey>,
    /// `None` unless it is reporting.
    pub network_policy: Option<Enforcement>,
    pub problems: Vec<String>,
}

/// A key that a node trusts and should not.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RemovedKey {
    /// The key's first characters.
    pub key: String,
    /// Whose it was, if any node remembers.
    pub name: Option<String>,
}

/// A node's last report, and why it cannot be relied on, if so.
struct Evidence {
    report: Option<Report>,
    doubt: Option<String>,
}

pub async fn check_all(client: &Client) -> Result<Matrix, Error> {
    let list = async |resource: Resource| {
        let listing = client
            .list(&Scope::all(&resource, "", Shape::Lean), Freshness::Current)
            .await;
        let advice = |error: moorline_api::Error| match error.code() {
            Some(404) => format!("{error}; apply `moorline manifests`"),
            _ => error.to_string(),
        };
        listing
            .map_err(advice)
            .doing(format_args!("list {}", resource.plural))
    };
    // The reports first: a Node that changes in between then makes them look old, and not right.
    let reports = list(Reporter::resource()).await?.items;
    let nodes = list(Resource::builtin("Node")).await?.items;
    Ok(judge(
        &nodes.iter().map(NodeFacts::read).collect(),
        &reports,
        client.server_time(),
    ))
}

fn judge(nodes: &Nodes, reports: &[Value], now: Timestamp) -> Matrix {
    let reports: BTreeMap<_, _> = reports
        .iter()
        .filter_map(|report| Some((report["metadata"]["name"].as_str()?, report)))
        .collect();
    let evidence: BTreeMap<_, _> = nodes
        .iter()
        .map(|(name, facts)| {
            (
                name,
                Evidence::read(reports.get(name.as_str()).copied(), facts, now),
            )
        })
        .collect();
    let current = || {
        evidence
            .values()
            .filter(|evidence| evidence.doubt.is_none())
            .flat_map(|evidence| &evidence.report)
    };
    let revoked: BTreeMap<_, _> = current().flat_map(|report| &report.revoked).collect();
    let barred: BTreeSet<_> = current().flat_map(|report| &report.barred).collect();

    // Each member's key. A Node that has published none is a member with no key yet.
    let mut keys: BTreeMap<&String, BTreeSet<String>> = BTreeMap::new();
    let mut removed: BTreeMap<String, String> = revoked
        .iter()
        .map(|(key, name)| ((*key).clone(), (*name).clone()))
        .collect();
    let published = nodes
        .iter()
        .map(|(name, facts)| (name, facts.announced().map(|own| own.key.fingerprint())));
    let listed = current().flat_map(|report| &report.listed);
    let listed =
        listed.filter(|(name, _)| nodes.get(*name).and_then(NodeFacts::announced).is_none());
    for (name, key) in published.chain(listed.map(|(name, key)| (name, Some(key.clone())))) {
        if barred.contains(name)
            || key
                .as_ref()
                .is_some_and(|key| revoked.get(key) == Some(&name))
        {
            removed.extend(key.map(|key| (key, name.clone())));
        } else {
            keys.entry(name).or_default().extend(key);
        }
    }
    let mut problems: Vec<_> = keys
        .iter()
        .filter(|(_, keys)| keys.len() > 1)
        .map(|(name, _)| format!("the nodes' files give {name} different keys"))
        .collect();
    let members = Members {
        valid: keys
            .values()
            .flatten()
            .filter(|key| !removed.contains_key(*key))
            .collect(),
        keys: &keys,
        removed: &removed,
    };
    let rows: Vec<_> = evidence
        .iter()
        .filter(|(name, _)| keys.contains_key(*name))
        .map(|(name, evidence)| members.row(name, evidence))
        .collect();
    if rows.is_empty() {
        problems
            .push("the cluster has no Node in the mesh, so there is nothing to check".to_owned());
    }
    Matrix {
        ok: problems.is_empty() && rows.iter().all(|row| row.ok),
        members: keys.keys().map(|name| (*name).clone()).collect(),
        nodes: rows,
        problems,
    }
}

struct Members<'a> {
    keys: &'a BTreeMap<&'a String, BTreeSet<String>>,
    valid: BTreeSet<&'a String>,
    removed: &'a BTreeMap<String, String>,
}

impl Members<'_> {
    fn row(&self, name: &String, evidence: &Evidence) -> Row {
        let mut row = Row {
            name: name.clone(),
            problems: Vec::from_iter(evidence.doubt.clone()),
            ..Row::default()
        };
        let Some(report) = &evidence.report else {
            return row;
        };
        // Even an old report tells this, since a device keeps its peers without the agent.
        let reached: BTreeSet<_> = report.reached.split_whitespace().collect();
        let unreached: BTreeSet<_> = report.unreached.split_whitespace().collect();
        let trusted = reached.union(&unreached).map(|key| (*key).to_owned());
        let strange = trusted.filter(|key| !self.valid.contains(key));
        row.removed_keys = strange
            .map(|key| RemovedKey {
                name: self.removed.get(&key).cloned(),
                key,
            })
            .collect();
        if evidence.doubt.is_some() {
            return row;
        }
        row.reporting = true;
        row.problems.clone_from(&report.problems);
        row.network_policy = Some(report.network_policy);
        // An agent that can report has no outage to excuse it.
        if let state @ (Enforcement::Waiting | Enforcement::Stale) = report.network_policy {
            row.problems.push(format!("NetworkPolicy is {state}"));
        }
        for (other, keys) in self.keys {
            if *other == name {
                if !report.key.as_ref().is_some_and(|key| keys.contains(key)) {
                    row.problems
                        .push("it does not use the key that its Node publishes".to_owned());
                }
            } else if !keys.iter().any(|key| reached.contains(key.as_str())) {
                let failure = match keys.iter().find(|key| unreached.contains(key.as_str())) {
                    Some(key) => report.failures.get(key).map_or("no answer", String::as_str),
                    None => "it is not a peer there",
                };
                row.unreached.insert((*other).clone(), failure.to_owned());
            }
        }
        row.ok = row.problems.is_empty() && row.unreached.is_empty() && row.removed_keys.is_empty();
        row
    }
}

impl Evidence {
    fn read(object: Option<&Value>, node: &NodeFacts, now: Timestamp) -> Self {
        let owner = |object: &&Value| object["metadata"]["ownerReferences"][0]["uid"] == node.uid;
        let section = object
            .filter(owner)
            .map_or(&Value::Null, |object| &object["jobs"]["mesh"]);
        let report = match section {
            Value::Null => {
                Err("it has no report; is `moorline agent --mesh` running there?".to_owned())
            }
            _ => Report::from_json(&section["data"]),
        };
        let heartbeat = section["heartbeat"]
            .as_str()
            .and_then(|text| text.parse::<Timestamp>().ok());
        let validity = section["validSeconds"].as_i64().unwrap_or(0);
        let doubt = match (&report, heartbeat) {
            (Err(cause), _) => Some(cause.clone()),
            (Ok(_), Some(at))
                if validity > 0 && now.duration_since(at).as_secs().abs() < validity =>
            {
                None
            }
            (Ok(_), Some(at)) => Some(format!("its agent has not reported since {at:.0}")),
            (Ok(_), None) => Some("its report has no heartbeat".to_owned()),
        };
        Self {
            report: report.ok(),
            doubt,
        }
    }
}
