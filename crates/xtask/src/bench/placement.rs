//! The time that it takes to place 5,000 units on 1,000 nodes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use moorline_hostunit::placement::{Host, Layout, place};
use moorline_hostunit::{Node, Spec, UnitName, to_manifest};
use serde_json::json;

use super::results::median;

const NODES: usize = 1000;
/// Each has an instance for every node.
const TEMPLATES: [(&str, &str); 5] = [
    ("web", "Conflicts=web@*.service"),
    ("side", "MachineOf=web@%i.service"),
    ("db", "MachineMetadata=zone=z1 zone=z2"),
    ("next", "Replaces=plain@%i.service"),
    ("plain", ""),
];

/// Gives a Markdown table.
pub(super) fn run(rounds: u32) -> Result<String> {
    let mut specs = BTreeMap::new();
    for ((prefix, option), number) in TEMPLATES
        .iter()
        .flat_map(|it| (0..NODES).map(move |number| (it, number)))
    {
        let name = UnitName::parse(&format!("{prefix}@{number}.service"))?;
        let text = format!("[Service]\nExecStart=/bin/true\n[X-Fleet]\n{option}\n");
        let manifest = to_manifest(&name, &text, &BTreeSet::new())
            .ok()
            .flatten()
            .context("a unit is refused")?;
        specs.insert(name.to_string(), Spec::of(&manifest)?);
    }
    let specs = BTreeMap::from_iter(specs.iter().map(|(name, spec)| (name.as_str(), spec)));
    let node = |number: usize| Node {
        name: format!("node-{number}"),
        labels: json!({"zone": format!("z{}", number % 4)}).into(),
        ..Node::default()
    };
    let hosts = Vec::from_iter((0..NODES).map(|it| Host {
        node: node(it),
        is_heard: true,
    }));

    let (mut table, mut layout) = (
        "| 5,000 units on 1,000 nodes | Time |\n| --- | --: |\n".to_owned(),
        Layout::default(),
    );
    for (case, hosts, unplaced) in [
        ("From nothing", &hosts[..], 0),
        ("After a node has died", &hosts[1..], 2),
    ] {
        let before = std::mem::take(&mut layout);
        let current = before
            .seats
            .iter()
            .map(|(name, it)| (name.as_str(), it.node.as_str()))
            .collect();
        let times = (0..rounds).map(|_| {
            let started = Instant::now();
            layout = place(&specs, hosts, &current);
            started.elapsed().as_secs_f64()
        });
        table += &format!("| {case} | {:.2} s |\n", median(times).unwrap_or_default());
        ensure!(
            layout.unplaced.len() == unplaced,
            "{} units have no node",
            layout.unplaced.len()
        );
    }
    Ok(table)
}
