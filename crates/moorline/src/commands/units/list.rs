//! `units list`: what the agents report, and the nodes from which a report is missing.

use std::collections::BTreeSet;
use std::sync::Arc;

use moorline_api::{Client, Connection, Freshness, Resource, Scope, Shape};
use moorline_hostunit::rollout::{Member, Rollout, Standing, has_placer, members, unplaced};
use moorline_hostunit::{Entry, GROUP, KIND, Phase, REPORT_KIND, VERSION};
use moorline_json::{Value, json};
use serde::Serialize;

use crate::arguments::ListUnits;
use crate::commands::runtime;
use crate::environment::Environment;
use crate::output::line::Tone;
use crate::output::table::table;
use crate::output::{result, streams};

#[derive(Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Row {
    unit: String,
    /// Empty for a placed unit that has none.
    node: String,
    /// `None` where there is none, or no live agent vouches for it.
    load: Option<String>,
    active: Option<String>,
    sub: Option<String>,
    /// `None` for a unit that is as declared.
    note: Option<String>,
}

pub(super) fn run(arguments: &ListUnits, environment: &Environment) -> u8 {
    runtime::until_signal(0, arguments.output, async {
        match read(arguments).await {
            Ok(rows) => {
                if rows.is_empty() {
                    streams::to_stderr("No HostUnit matches any node.\n");
                }
                let document = json!({"ok": true, "units": rows});
                let headings = ["UNIT", "NODE", "LOAD", "ACTIVE", "SUB", "NOTE"];
                let lines = table(headings, rows.into_iter().map(cells).collect());
                result::print(arguments.output, environment, &lines, document)
            }
            Err(message) => result::fail(arguments.output, environment, &[message]),
        }
    })
}

async fn read(arguments: &ListUnits) -> Result<Vec<Row>, String> {
    let connection = Connection::resolve(arguments.context.as_deref(), false)
        .map_err(|error| error.to_string())?;
    let client = Client::new(
        connection,
        |_| {},
        |message| streams::to_stderr(&format!("{message}\n")),
    );
    let list = async |resource: Resource, name: &Option<String>| {
        let scope = Scope {
            name: name.clone(),
            ..Scope::all(&resource, "", Shape::Lean)
        };
        match client.list(&scope, Freshness::Current).await {
            Ok(listing) => Ok(Vec::from_iter(listing.items.into_iter().map(Arc::new))),
            Err(error) if error.code() == Some(404) => Err(format!(
                "the cluster has no {}s; apply `moorline manifests` first",
                resource.kind
            )),
            Err(error) => Err(format!("{}s cannot be listed: {error}", resource.kind)),
        }
    };
    let ours = |kind| Resource::cluster_scoped(GROUP, VERSION, kind);
    let (units, nodes, reports) = tokio::try_join!(
        list(ours(KIND), &None),
        list(Resource::builtin("Node"), &arguments.node),
        list(ours(REPORT_KIND), &arguments.node),
    )?;
    match &arguments.node {
        Some(node) if nodes.is_empty() => Err(format!("there is no Node named {node}")),
        _ => rows(
            &units,
            &members(&nodes, &reports, client.server_time()),
            arguments.node.is_none(),
        ),
    }
}

/// `is_whole` says that these are all nodes, so that a unit which none of them has is waiting.
fn rows(units: &[Arc<Value>], members: &[Member<'_>], is_whole: bool) -> Result<Vec<Row>, String> {
    let mut rows = Vec::new();
    let mut declared = BTreeSet::new();
    for unit in units {
        let name = unit["metadata"]["name"].as_str().unwrap_or_default();
        declared.insert(name);
        let rollout = Rollout::of(unit, members)
            .map_err(|error| format!("HostUnit {name} cannot be read: {error}"))?;
        if rollout.spec.is_placed()
            && !rollout.spec.is_withdrawn()
            && rollout.places.is_empty()
            && is_whole
        {
            let reason = unplaced(&rollout, members).unwrap_or_else(|| {
                match (rollout.is_let_in(), has_placer(members)) {
                    (false, _) => "no deploy has let it in yet",
                    (true, true) => "it is about to be placed",
                    (true, false) => "no agent places units",
                }
                .to_owned()
            });
            rows.push(Row {
                unit: rollout.spec.unit.clone(),
                note: Some(format!("waiting: {reason}")),
                ..Row::default()
            });
        }
        for place in &rollout.places {
            let note = match place.standing {
                Standing::At(Phase::Ready) => None,
                Standing::At(_) if !place.entry.message.is_empty() => {
                    Some(place.entry.message.as_str())
                }
                Standing::At(_) => Some("a change is on its way"),
                Standing::Silent | Standing::Unaware | Standing::Queued => {
                    Some("a change has not been rolled out here")
                }
            };
            rows.push(Row::new(
                &rollout.spec.unit,
                place.member,
                &place.entry,
                note,
            ));
        }
    }
    for member in members {
        for (_, entry) in member
            .report
            .entries()
            .filter(|(name, _)| !declared.contains(name))
        {
            rows.push(Row::new(
                &entry.unit,
                member,
                &entry,
                Some(format!("withdrawn: {}", entry.message).trim_end_matches([':', ' '])),
            ));
        }
    }
    rows.sort();
    Ok(rows)
}

impl Row {
    fn new(unit: &str, member: &Member<'_>, entry: &Entry, note: Option<&str>) -> Self {
        let state = |state: &String| {
            Some(state.clone()).filter(|state| !state.is_empty() && member.valid_until.is_ok())
        };
        Self {
            unit: unit.to_owned(),
            node: member.node.name.clone(),
            load: state(&entry.load),
            active: state(&entry.active),
            sub: state(&entry.sub),
            note: member
                .valid_until
                .as_ref()
                .err()
                .map(|why| format!("no live agent: {why}"))
                .or(note.map(str::to_owned)),
        }
    }
}

fn cells(row: Row) -> [(Tone, String); 6] {
    let cell = |tone, text: Option<String>| {
        text.map_or((Tone::Plain, "-".to_owned()), |text| (tone, text))
    };
    let [unit, node, load, active, sub] = [
        Some(row.unit),
        Some(row.node).filter(|it| !it.is_empty()),
        row.load,
        row.active,
        row.sub,
    ]
    .map(|text| cell(Tone::Plain, text));
    [unit, node, load, active, sub, cell(Tone::Caution, row.note)]
}
