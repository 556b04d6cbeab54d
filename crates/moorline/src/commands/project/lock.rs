//! `project lock`, and the reading of its file.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use futures::StreamExt;
use moorline_deploy::{Fault, FaultClass};
use moorline_input::chart::{Chart, Choices, Origin};
use moorline_manifest::fields;
use moorline_manifest::url::without_credentials;
use moorline_manifest::{InputError, Source};
use moorline_project::{ChartSource, Lock, Pin, Remote};

use super::setup::{self, faults};
use super::sources::LOADS_AT_ONCE;
use crate::arguments::Format;
use crate::commands::request::Work;
use crate::commands::runtime;
use crate::environment::Environment;
use crate::output::line::{Line, render_all};
use crate::output::{streams, summary};

/// Beside the project file, and named after it.
fn path_of(file: &Path) -> PathBuf {
    file.with_extension("lock")
}

/// `None` if the project has none.
pub(super) fn read(file: &Path) -> Result<Option<Lock>, InputError> {
    let path = path_of(file);
    // A link that leads nowhere must not lift the pins.
    if path
        .symlink_metadata()
        .is_err_and(|it| it.kind() == io::ErrorKind::NotFound)
    {
        return Ok(None);
    }
    Lock::parse(
        &fields::read(&path)?,
        &Source::named(&path.display().to_string()),
    )
    .map(Some)
}

/// The file is committed, so it holds no credentials.
pub(super) fn key(remote: &Remote) -> Remote {
    Remote {
        name: without_credentials(&remote.name),
        repo: remote.repo.as_deref().map(without_credentials),
        version: remote.version.clone(),
    }
}

pub(super) fn run(file: &Path, environment: &Environment) -> u8 {
    runtime::until_signal(0, Format::Text, async {
        let (lines, code) = match write(file, environment).await {
            Ok(lines) => (lines, 0),
            Err(faults) => (summary::faults(&faults), 1),
        };
        streams::to_stderr(&render_all(&lines, environment.colours_stderr()));
        code
    })
}

async fn write(file: &Path, environment: &Environment) -> Result<Vec<Line>, Vec<Fault>> {
    let pin = async |(chart, origin): (Remote, Origin)| {
        let fetch = move || {
            let fetched = Chart::open(&origin, Choices::default())?;
            Ok(Pin {
                digest: fetched.pin().map_err(|it| vec![it])?,
                version: fetched.version,
                chart,
            })
        };
        runtime::apart(fetch)
            .await
            .map_err(|it| vec![it])?
            .map_err(faults)
    };
    let fetched = futures::stream::iter(remotes(file, environment).map_err(faults)?)
        .map(pin)
        .buffered(LOADS_AT_ONCE);
    let (mut pins, mut failures) = (Vec::new(), Vec::new());
    for result in fetched.collect::<Vec<_>>().await {
        pins.extend(result.map_err(|more| failures.extend(more)));
    }
    if !failures.is_empty() {
        return Err(failures);
    }
    let before = read(file).ok().flatten();
    let describe = |pin: &Pin| {
        let change = match before.as_ref().and_then(|it| it.pin(&pin.chart)) {
            Some(old) if old.version != pin.version => format!(", was {}", old.version),
            Some(old) if old.digest != pin.digest => {
                ", whose content has changed under the same version".to_owned()
            }
            _ => String::new(),
        };
        Line::plain(format!("{} {}{change}", pin.chart.name, pin.version))
    };
    let mut lines = Vec::from_iter(pins.iter().map(describe));
    let path = path_of(file);
    save(&path, &Lock::of(pins).text()).map_err(|error| {
        vec![Fault::new(
            FaultClass::Configuration,
            format!("cannot write {}: {error}", path.display()),
        )]
    })?;
    lines.push(Line::plain(format!("Wrote {}.", path.display())));
    Ok(lines)
}

/// Of all environments, since a variable can choose the version.
fn remotes(
    file: &Path,
    environment: &Environment,
) -> Result<BTreeMap<Remote, Origin>, Vec<InputError>> {
    let (text, mut remotes) = (fields::read(file).map_err(|it| vec![it])?, BTreeMap::new());
    let names = moorline_project::environments(&text);
    for name in names
        .iter()
        .map(|it| Some(it.as_str()))
        .chain(names.is_empty().then_some(None))
    {
        let (project, requests) = setup::parse(file, &text, name, environment)?;
        for (release, request) in project.releases.iter().zip(requests) {
            if let (Some(ChartSource::Remote(remote)), Work::Deploy(_, flags)) =
                (&release.chart, request.work)
            {
                remotes.extend(flags.origin().map(|it| {
                    (
                        key(remote),
                        Origin {
                            is_remote: true,
                            ..it
                        },
                    )
                }));
            }
        }
    }
    Ok(remotes)
}

fn save(path: &Path, text: &str) -> io::Result<()> {
    let folder = std::path::absolute(path)?.with_file_name("");
    let mut file = tempfile::Builder::new().make_in(folder, |it| std::fs::File::create_new(it))?;
    file.write_all(text.as_bytes())?;
    file.persist(path)?;
    Ok(())
}
