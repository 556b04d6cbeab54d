//! The environment variables that change what is printed or fetched, read once.

use std::env;
use std::io::{self, IsTerminal};
use std::path::PathBuf;

use moorline_deploy::Diagnostics;

pub(crate) const NO_LOGS: &str = "DISABLE_FETCHING_LOG_INFO";
pub(crate) const NO_EVENTS: &str = "DISABLE_FETCHING_EVENT_INFO";

#[derive(Clone, Debug)]
pub(crate) struct Environment {
    pub level: Level,
    /// Whether stderr is a terminal that understands escapes.
    pub terminal: bool,
    pub no_colour: bool,
    pub ci: bool,
    pub log_line_limit: Option<usize>,
    pub fetch_logs: bool,
    pub fetch_events: bool,
    pub statsd: Option<Statsd>,
    pub github: Option<Github>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Level {
    Debug,
    Info,
    Warn,
    Error,
    Fatal,
}

#[derive(Clone, Debug)]
pub(crate) enum Statsd {
    Stderr,
    Udp(String),
}

#[derive(Clone, Debug)]
pub(crate) struct Github {
    pub workspace: Option<PathBuf>,
    pub step_summary: Option<PathBuf>,
}

impl Environment {
    pub(crate) fn read() -> Self {
        let is_set = |name| env::var_os(name).is_some();
        let text = |name| env::var(name).ok().filter(|value| !value.is_empty());
        // Other programs use the name LEVEL too, so an unknown value is not an error.
        let level = match text("LEVEL").unwrap_or_default().to_lowercase().as_str() {
            _ if is_set("DEBUG") => Level::Debug,
            "debug" => Level::Debug,
            "warn" => Level::Warn,
            "error" => Level::Error,
            "fatal" => Level::Fatal,
            _ => Level::Info,
        };
        let statsd = match text("STATSD_ENV").as_deref() {
            Some("development") => Some(Statsd::Stderr),
            _ => text("STATSD_ADDR").map(Statsd::Udp),
        };
        let github = text("GITHUB_ACTIONS")
            .filter(|value| value == "true")
            .map(|_| Github {
                workspace: text("GITHUB_WORKSPACE").map(PathBuf::from),
                step_summary: text("GITHUB_STEP_SUMMARY").map(PathBuf::from),
            });
        Self {
            level,
            terminal: io::stderr().is_terminal() && text("TERM").as_deref() != Some("dumb"),
            no_colour: text("NO_COLOR").is_some(),
            ci: text("CI").is_some_and(|value| !matches!(value.as_str(), "false" | "0")),
            log_line_limit: text("KRANE_LOG_LINE_LIMIT").and_then(|n| n.trim().parse().ok()),
            fetch_logs: !is_set(NO_LOGS),
            fetch_events: !is_set(NO_EVENTS),
            statsd,
            github,
        }
    }

    pub(crate) fn colours_stderr(&self) -> bool {
        self.terminal && !self.no_colour
    }

    pub(crate) fn colours_stdout(&self) -> bool {
        let is_dumb = env::var_os("TERM").is_some_and(|term| term == "dumb");
        io::stdout().is_terminal() && !is_dumb && !self.no_colour
    }

    pub(crate) fn adjust(&self, diagnostics: &mut Diagnostics) {
        diagnostics.events = self.fetch_events;
        diagnostics.log_lines = self
            .log_line_limit
            .or(diagnostics.log_lines)
            .filter(|_| self.fetch_logs);
    }
}
