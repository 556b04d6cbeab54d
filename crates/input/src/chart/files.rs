//! The files of a chart that say what it renders, with its subcharts unpacked.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Component, Path};

use moorline_json::Value;
use moorline_manifest::limits::{INPUT_BYTES, MIB};
use moorline_manifest::{Dialect, decode, yaml};

use super::ignoring::Ignored;

/// Directories and archives within one another. It ends a loop of links.
const DEPTH: usize = 40;
const SCHEMA: &str = "values.schema.json";
const OWN_FILES: [&str; 4] = [SCHEMA, "Chart.yaml", "values.yaml", "requirements.yaml"];
const IGNORE: &str = ".helmignore";
/// What Helm keeps of a `Chart.yaml`.
const DESCRIBING: &str = "annotations apiVersion appVersion condition dependencies deprecated description home icon keywords kubeVersion maintainers name sources tags type version";

/// By their paths below the chart. A subchart's archive is a folder under `charts/`.
#[derive(Default)]
pub(super) struct Files {
    pub(super) all: BTreeMap<String, Vec<u8>>,
    size: usize,
    takes_others: bool,
}

/// The path within the innermost subchart.
fn within(mut path: &str) -> &str {
    while let Some((_, rest)) = path
        .strip_prefix("charts/")
        .and_then(|it| it.split_once('/'))
    {
        path = rest;
    }
    path
}

fn is_in(path: &str, folder: &str) -> bool {
    within(path).split('/').next() == Some(folder)
}

/// Other files matter only to a chart that reads `.Files`.
fn is_own(path: &str) -> bool {
    OWN_FILES.contains(&within(path))
        || ["templates", "crds", "charts"]
            .iter()
            .any(|it| is_in(path, it))
}

impl Files {
    pub(super) fn is_small(&self) -> bool {
        self.all.values().map(Vec::len).sum::<usize>() <= MIB
    }

    pub(super) fn read(location: &Path, takes_others: bool) -> io::Result<Self> {
        let mut files = Self {
            takes_others,
            ..Self::default()
        };
        match location.is_dir() {
            true => {
                let rules = fs::read_to_string(location.join(IGNORE)).unwrap_or_default();
                files.add_folder(location, ("", &Ignored::new(&rules)), 0)?
            }
            false => files.add_archive(&mut File::open(location)?, None, 0)?,
        }
        Ok(files)
    }

    pub(super) fn has_definitions(&self) -> bool {
        self.all.keys().any(|path| is_in(path, "crds"))
    }

    /// Each path and content, the same for a folder as for the archive that Helm makes of it.
    pub(super) fn essence(&self) -> impl Iterator<Item = (&str, Cow<'_, [u8]>)> {
        let is_idle = |path: &str| [IGNORE, "Chart.lock"].contains(&within(path));
        let all = self.all.iter().filter(move |(path, _)| !is_idle(path));
        all.map(|(path, bytes)| {
            let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
            let described = Some(bytes).filter(|_| within(path) == "Chart.yaml");
            let described = described.and_then(description);
            (&**path, described.map_or(bytes.into(), Cow::Owned))
        })
    }

    pub(super) fn besides_definitions(&self) -> impl Iterator<Item = &[u8]> {
        let others = self.all.iter().filter(|(path, _)| !is_in(path, "crds"));
        others.map(|(_, bytes)| &bytes[..])
    }

    /// Writes the chart without its templates, and without its demands on the version of Kubernetes.
    pub(super) fn write_skeleton(&self, folder: &Path) -> io::Result<()> {
        for (path, bytes) in self
            .all
            .iter()
            .filter(|(path, _)| is_own(path) || *path == IGNORE)
            .filter(|(path, _)| !is_in(path, "templates") && within(path) != SCHEMA)
        {
            let lines = bytes.split_inclusive(|byte| *byte == b'\n');
            let kept =
                lines.filter(|line| path != "Chart.yaml" || !line.starts_with(b"kubeVersion:"));
            let path = folder.join(path);
            fs::create_dir_all(path.parent().unwrap_or(folder))?;
            fs::write(path, Vec::from_iter(kept).concat())?;
        }
        Ok(())
    }

    fn takes(&self, path: &str) -> bool {
        self.takes_others || is_own(path) || path == IGNORE
    }

    fn add_folder(
        &mut self,
        folder: &Path,
        (prefix, ignored): (&str, &Ignored),
        depth: usize,
    ) -> io::Result<()> {
        check_depth(depth)?;
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let (place, name) = (
                entry.path(),
                format!("{prefix}{}", entry.file_name().display()),
            );
            if !self.takes(&name) || ignored.has(&name, place.is_dir()) {
                continue;
            }
            if place.is_dir() {
                self.add_folder(&place, (&format!("{name}/"), ignored), depth + 1)?;
            } else if place.is_file() {
                self.add(name, &mut File::open(place)?, depth)?;
            }
        }
        Ok(())
    }

    /// Its one folder goes into `charts`, or is the chart itself.
    fn add_archive(
        &mut self,
        packed: &mut dyn Read,
        charts: Option<&str>,
        depth: usize,
    ) -> io::Result<()> {
        check_depth(depth)?;
        let unpacked = flate2::read::GzDecoder::new(packed).take(2 * INPUT_BYTES as u64);
        let mut prefix = charts.is_none().then(String::new);
        for entry in tar::Archive::new(unpacked).entries()? {
            let mut entry = entry?;
            let path = entry.path()?.into_owned();
            let is_inside = path
                .components()
                .all(|it| matches!(it, Component::Normal(_)));
            let path = path.to_string_lossy();
            let Some((top, rest)) = path
                .split_once('/')
                .filter(|_| entry.header().entry_type().is_file())
            else {
                continue;
            };
            if !is_inside {
                return Err(io::Error::other("a path in it leads out of the chart"));
            }
            let prefix = prefix.get_or_insert_with(|| {
                // One subchart can be there in two versions.
                let mut name = format!("{}{top}", charts.unwrap_or_default());
                while self.all.contains_key(&format!("{name}/Chart.yaml")) {
                    name.push('-');
                }
                name + "/"
            });
            let name = format!("{prefix}{rest}");
            if self.takes(&name) {
                self.add(name, &mut entry, depth)?;
            }
        }
        Ok(())
    }

    fn add(&mut self, name: String, content: &mut dyn Read, depth: usize) -> io::Result<()> {
        if let Some(file) = within(&name).strip_prefix("charts/") {
            let charts = name.strip_suffix(file).filter(|_| file.ends_with(".tgz"));
            return charts.map_or(Ok(()), |charts| {
                self.add_archive(content, Some(charts), depth + 1)
            });
        }
        let mut bytes = Vec::new();
        self.size += content
            .take((INPUT_BYTES - self.size) as u64 + 1)
            .read_to_end(&mut bytes)?;
        if self.size > INPUT_BYTES {
            return Err(io::Error::other(format!(
                "it is over the limit of {} MiB",
                INPUT_BYTES / MIB
            )));
        }
        self.all.insert(name, bytes);
        Ok(())
    }
}

/// `helm package` writes a `Chart.yaml` anew: sorted, with texts for numbers, and without what is empty.
fn description(bytes: &[u8]) -> Option<Vec<u8>> {
    fn plain(value: &Value) -> Option<Value> {
        Some(match value {
            Value::Null | Value::Bool(false) => return None,
            Value::Array(items) => items.iter().filter_map(plain).collect(),
            Value::Object(map) => {
                let entries = map
                    .iter()
                    .filter_map(|(key, it)| Some((key.clone(), plain(it)?)));
                entries.collect()
            }
            Value::String(text) => text.as_str().into(),
            other => other.to_string().into(),
        })
        .filter(|it: &Value| !matches!(&*it.to_string(), "\"\"" | "[]" | "{}"))
    }
    let text = decode(bytes).ok()?;
    let documents = yaml::parse(&text, Dialect::Kubectl).ok()?;
    let mut chart = plain(&documents.first()?.root.to_json())?;
    if let Some(Value::String(text)) = chart.get_mut("description") {
        *text = text.replace(char::is_whitespace, " ").into();
    }
    // Go reads keys in any case.
    let is_known = |key: &str| DESCRIBING.split(' ').any(|it| it.eq_ignore_ascii_case(key));
    chart.as_object_mut()?.retain(|key, _| is_known(key));
    Some(chart.to_string().into_bytes())
}

fn check_depth(depth: usize) -> io::Result<()> {
    match depth > DEPTH {
        true => Err(io::Error::other(format!(
            "it nests over {DEPTH} deep; check its links"
        ))),
        false => Ok(()),
    }
}
