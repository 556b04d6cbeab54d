//! Calls the user's `helm`, to fetch and to render. It never writes to a cluster.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use moorline_json::{Value, json};
use serde::Deserialize;

use super::requests::Log;
use crate::program::{self, Failure, Output};

const MISSING: &str = "a chart is fetched and rendered by `helm`, which is not on the PATH; install Helm 3.13 or later, or 4, as https://helm.sh/docs/intro/install/ tells";

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
/// Helm waits for ever for the answer to a `lookup`. An API server gives up after 60 s.
const LONGEST_SILENCE: Duration = Duration::from_secs(75);

/// For whom a chart is rendered.
#[derive(Clone, Default)]
pub struct Place {
    pub release: String,
    pub namespace: String,
    /// `None` for the credentials of the pod that this runs in.
    pub context: Option<String>,
    /// In place of the user's own.
    pub kubeconfig: Option<PathBuf>,
}

/// What the templates are told of the release's history.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Turn {
    pub revision: u64,
    pub is_upgrade: bool,
}

/// What `--output json` prints of a release, without the chart's files.
#[derive(Deserialize)]
pub(super) struct Release {
    version: u64,
    #[serde(default)]
    pub(super) manifest: String,
    #[serde(default)]
    pub(super) hooks: Vec<Hook>,
    #[serde(default)]
    pub(super) config: Value,
    pub(super) info: Info,
    pub(super) chart: Described,
    #[serde(skip)]
    pub(super) said: String,
    #[serde(skip)]
    pub(super) requests: Vec<String>,
    #[serde(skip)]
    pub(super) unread_apis: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct Hook {
    pub(super) path: String,
    pub(super) manifest: String,
}

#[derive(Deserialize)]
pub(super) struct Info {
    #[serde(default)]
    pub(super) notes: String,
}

#[derive(Deserialize)]
pub(super) struct Described {
    pub(super) metadata: Value,
    #[serde(default)]
    pub(super) values: Value,
}

/// Its own settings must not lead it to another cluster than ours.
pub(super) fn command(arguments: &[&str]) -> Command {
    let mut helm = Command::new("helm");
    for (name, _) in std::env::vars_os() {
        let name = name.to_string_lossy();
        if name.starts_with("HELM_KUBE") || name == "HELM_DEBUG" {
            helm.env_remove(&*name);
        }
    }
    helm.args(arguments);
    helm
}

pub(super) fn run(helm: &mut Command, input: &str) -> Result<Output, String> {
    program::run(helm, input.as_bytes()).map_err(explain)
}

fn explain(failure: Failure) -> String {
    match failure {
        Failure::NotFound => MISSING.to_owned(),
        Failure::Failed(said) => said,
    }
}

/// Gives the archive, in `folder`. `flags` say which, beside its `reference`.
pub(super) fn pull(reference: &str, flags: &[String], folder: &Path) -> Result<PathBuf, String> {
    let pull = |plain_http: bool| {
        let mut helm = command(&["pull", "--destination"]);
        helm.arg(folder).args(plain_http.then_some("--plain-http"));
        run(helm.args(flags).args(["--", reference]), "")
    };
    let hosts = ["localhost:", "127.0.0.1:", "[::1]:"];
    let is_near = hosts
        .iter()
        .any(|it| reference.starts_with(&format!("oci://{it}")));
    match pull(false) {
        Err(said) if is_near && said.contains("HTTP response to HTTPS client") => pull(true),
        pulled => pulled,
    }?;
    let mut files = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let archive = files.next().map(|file| file.path());
    archive.ok_or_else(|| "helm pulled nothing".to_owned())
}

/// Renders as `helm upgrade --install` would, with `lookup` and the cluster's capabilities.
///
/// A history in memory gives the revision, and brings a client that cannot write and asks nothing about
/// owners or kinds.
pub(super) fn upgrade(
    (chart, flags, values): (&Path, &[String], &str),
    place: &Place,
    turn: Turn,
    is_small: bool,
    may_look_up: bool,
) -> Result<Release, String> {
    let earlier = json!({
        "name": place.release,
        "namespace": place.namespace,
        "version": turn.revision.saturating_sub(1),
        "info": {"status": "deployed"},
    });
    let history = tempfile::NamedTempFile::new()
        .and_then(|file| {
            serde_json::to_writer(&file, &Vec::from_iter(turn.is_upgrade.then_some(earlier)))?;
            Ok(file)
        })
        .map_err(|error| format!("cannot write a temporary file: {error}"))?;
    let mut helm = command(&["upgrade", "--install", "--dry-run=server", "--reset-values"]);
    // Go would spend much of a short run on collecting a few MiB.
    if is_small && std::env::var_os("GOGC").is_none() {
        helm.env("GOGC", "400");
    }
    helm.env("HELM_DRIVER", "memory")
        .env("HELM_MEMORY_DRIVER_DATA", history.path())
        .envs(place.kubeconfig.iter().map(|it| ("KUBECONFIG", it)))
        .args([
            "--skip-crds",
            // This level logs the URL of each request, and neither headers nor bodies.
            "--v=6",
            "--output=json",
            "--values=-",
            "--namespace",
            &place.namespace,
        ])
        .args(
            place
                .context
                .iter()
                .map(|it| format!("--kube-context={it}")),
        )
        .args(flags)
        .args(["--", &place.release])
        .arg(chart);
    let output = run_patiently(&mut helm, values, may_look_up.then_some(LONGEST_SILENCE))?;
    let log = Log::read(&output.stderr);
    // Helm 3 announces an install on stdout.
    let start = output
        .stdout
        .iter()
        .position(|byte| *byte == b'{')
        .unwrap_or(0);
    let release: Release = serde_json::from_slice(&output.stdout[start..])
        .map_err(|error| format!("helm printed no release (at column {})", error.column()))?;
    match release.version == turn.revision {
        true => Ok(Release {
            unread_apis: log.unread_apis(),
            said: log.said,
            requests: log.requests.into_iter().map(|(path, _)| path).collect(),
            ..release
        }),
        false => Err(format!(
            "this helm rendered revision {} when asked for {}; use another version of it",
            release.version, turn.revision
        )),
    }
}

/// Runs it again for as long as it fails on a passing fault of the cluster.
fn run_patiently(
    helm: &mut Command,
    values: &str,
    silence: Option<Duration>,
) -> Result<Output, String> {
    let (mut first_failure, mut pause) = (None, FIRST_PAUSE);
    loop {
        let log = match program::run_unless_silent(helm, values.as_bytes(), silence) {
            Ok(output) => return Ok(output),
            Err(failure) => Log::read(&explain(failure)),
        };
        if first_failure.get_or_insert_with(Instant::now).elapsed() + pause > log.patience() {
            return Err(log.said);
        }
        std::thread::sleep(pause);
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

/// Renders without a cluster.
pub(super) fn template(
    (chart, flags, values): (&Path, &[String], &str),
    place: &Place,
) -> Result<(String, String), String> {
    let mut helm = command(&["template", "--values=-", "--namespace", &place.namespace]);
    let output = run(
        helm.args(flags).args(["--", &place.release]).arg(chart),
        values,
    )?;
    let text = String::from_utf8(output.stdout).map_err(|_| "it renders text that is not UTF-8")?;
    Ok((text, output.stderr))
}
