//! The terms of everything that is linked into the program.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use super::output;
use super::processor::Processor;
use crate::cargo;

const PREFACE: &str = "\
Moorline's program holds the libraries below, unchanged. The source of each Rust crate is published
under its name and version in Rust's package registry. Rust's standard library is under Moorline's
own terms, MIT OR Apache-2.0. The crate ruby-prism-sys holds the Prism parser, under the MIT licence:
Copyright 2022-present, Shopify Inc.

The GNU C Library is linked statically, under the LGPL 2.1 or later. Its source is the distribution's
package named below. To link Moorline with another version, build Moorline from its source.
";
const NO_FILE: &str = "Has no licence file; the standard text applies. Its authors:";
const C_LIBRARY_TERMS: [&str; 2] = [
    "/usr/share/doc/libc6/copyright",
    "/usr/share/common-licenses/LGPL-2.1",
];
/// Reaches the terms of a vendored C library.
const SEARCH_DEPTH: usize = 3;

pub(super) fn collect(processor: Processor) -> Result<String> {
    let mut metadata = cargo::command();
    metadata.args(["metadata", "--locked", "--format-version=1"]);
    let metadata = output(metadata.args(["--filter-platform", &processor.target()]))?;
    let metadata: Value = serde_json::from_str(&metadata)?;
    let linked = linked(&metadata)?;

    // A cross-compiler's C library is a repacked one, and names its source apart.
    let format = match processor.is_ours() {
        true => "--showformat=${source:Package} ${source:Version}\n",
        false => "--showformat=${Built-Using}\n",
    };
    let query = ["--show", format, &processor.c_library()];
    let c_library = output(Command::new("dpkg-query").args(query))?;
    let mut sources = c_library.split([',', '\n']).map(str::trim);
    let c_library = sources.find(|source| source.starts_with("glibc "));
    let c_library = c_library.context("dpkg names no source of the C library")?;
    let c_library = &c_library.replace("(= ", "").replace(')', "");
    let mut text = format!("{PREFACE}\n{c_library}: LGPL-2.1-or-later\n");
    let mut holders = BTreeMap::<String, Vec<String>>::new();
    for path in C_LIBRARY_TERMS {
        holders.insert(fs::read_to_string(path)?, vec![c_library.to_owned()]);
    }
    for package in items(&metadata["packages"]) {
        let field = |name: &str| package[name].as_str().unwrap_or_default();
        if !linked.contains(field("id")) || package["source"].is_null() {
            continue;
        }
        let name = format!("{} {}", field("name"), field("version"));
        let line = format!("{name}: {} {}", field("license"), field("repository"));
        text.push_str(&format!("{}\n", line.trim_end()));
        let folder = Path::new(field("manifest_path")).with_file_name("");
        let files = licence_files(&folder, SEARCH_DEPTH)?;
        if files.is_empty() {
            let authors = Vec::from_iter(items(&package["authors"]).filter_map(Value::as_str));
            text.push_str(&format!("  {NO_FILE} {}\n", authors.join(", ")));
        }
        for path in files {
            let terms = String::from_utf8_lossy(&fs::read(path)?).trim().to_owned();
            holders.entry(terms).or_default().push(name.clone());
        }
    }
    for (terms, mut names) in holders {
        names.dedup();
        let rule = "=".repeat(80);
        text.push_str(&format!(
            "\n{rule}\n{}\n{rule}\n{terms}\n",
            names.join("\n")
        ));
    }
    Ok(text)
}

/// The packages that the program reaches through ordinary dependencies.
fn linked(metadata: &Value) -> Result<BTreeSet<&str>> {
    let root = items(&metadata["packages"]).find(|package| package["name"] == "moorline");
    let mut waiting = vec![&root.context("there is no package moorline")?["id"]];
    let mut linked = BTreeSet::new();
    while let Some(id) = waiting.pop() {
        if !linked.insert(id.as_str().unwrap_or_default()) {
            continue;
        }
        let node = items(&metadata["resolve"]["nodes"]).filter(|node| node["id"] == *id);
        let ordinary = node
            .flat_map(|node| items(&node["deps"]))
            .filter(|edge| items(&edge["dep_kinds"]).any(|kind| kind["kind"].is_null()));
        waiting.extend(ordinary.map(|edge| &edge["pkg"]));
    }
    Ok(linked)
}

fn licence_files(folder: &Path, depth: usize) -> Result<BTreeSet<PathBuf>> {
    let mut found = BTreeSet::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_uppercase();
        let stems = ["LICEN", "UNLICEN", "COPYING", "COPYRIGHT", "NOTICE"];
        if !entry.path().is_dir() {
            let is_terms =
                stems.iter().any(|stem| name.starts_with(stem)) && !name.ends_with(".RS");
            found.extend(is_terms.then(|| entry.path()));
        } else if depth > 1 {
            found.extend(licence_files(&entry.path(), depth - 1)?);
        }
    }
    Ok(found)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
