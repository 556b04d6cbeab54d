//! krane's log lines, headings and result banner.

use std::fmt::Display;

use crate::environment::Level;
use crate::output::line::{Line, Tone};
use crate::output::words;

const HEADING_COLUMNS: usize = 100;

/// Collects lines until they are taken.
pub(super) struct Log {
    least: Level,
    /// `[context][namespace]`, or nothing.
    pub prefix: String,
    phases: usize,
    lines: Vec<Line>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Banner {
    Success,
    Failure,
    TimedOut,
}

/// What follows the banner.
#[derive(Default)]
pub(super) struct Summary {
    /// The parts of its first sentence.
    pub fragments: Vec<String>,
    pub paragraphs: Vec<Vec<Line>>,
}

impl Log {
    pub(super) fn new(least: Level) -> Self {
        Self {
            least,
            prefix: String::new(),
            phases: 0,
            lines: Vec::new(),
        }
    }

    pub(super) fn info(&mut self, text: impl Display) {
        self.text(Level::Info, text);
    }

    pub(super) fn text(&mut self, level: Level, text: impl Display) {
        let tone = match level {
            Level::Debug | Level::Info => Tone::Plain,
            Level::Warn => Tone::Caution,
            Level::Error | Level::Fatal => Tone::Bad,
        };
        for line in text.to_string().split('\n') {
            self.line(level, Line::new(tone, line));
        }
    }

    pub(super) fn line(&mut self, level: Level, message: Line) {
        if level < self.least {
            return;
        }
        let name = match level {
            Level::Debug => "DEBUG",
            Level::Info => "INFO",
            Level::Warn => "WARN",
            Level::Error => "ERROR",
            Level::Fatal => "FATAL",
        };
        let now = jiff::Zoned::now().strftime("%Y-%m-%d %H:%M:%S %z");
        self.lines
            .push(Line::plain(format!("[{name}][{now}]{}\t", self.prefix)).join(message));
    }

    pub(super) fn phase(&mut self, name: &str) {
        self.phases += 1;
        self.heading(&format!("Phase {}: {name}", self.phases), Tone::Heading, "");
    }

    pub(super) fn has_begun(&self) -> bool {
        self.phases > 0
    }

    pub(super) fn result(&mut self, banner: Banner, summary: Summary) {
        let (tone, verdict, level) = match banner {
            Banner::Success => (Tone::Good, "SUCCESS", Level::Info),
            Banner::Failure => (Tone::Bad, "FAILURE", Level::Fatal),
            Banner::TimedOut => (Tone::Caution, "TIMED OUT", Level::Fatal),
        };
        self.heading("Result: ", tone, verdict);
        let sentence = sentence(&summary.fragments);
        let paragraphs = [Line::each(Tone::Plain, "", &sentence).collect()].into_iter();
        let paragraphs = paragraphs
            .chain(summary.paragraphs)
            .filter(|lines| !lines.is_empty());
        for (place, paragraph) in paragraphs.enumerate() {
            for line in (place > 0).then(Line::default).into_iter().chain(paragraph) {
                self.line(level, line);
            }
        }
    }

    pub(super) fn take(&mut self) -> Vec<Line> {
        std::mem::take(&mut self.lines)
    }

    fn heading(&mut self, text: &str, tone: Tone, verdict: &str) {
        let dashes = HEADING_COLUMNS.saturating_sub(text.len() + verdict.len());
        let line = Line::new(Tone::Heading, "-".repeat(dashes / 2) + text)
            .then(tone, verdict)
            .then(Tone::Heading, "-".repeat(dashes.div_ceil(2)));
        self.info("");
        self.line(Level::Info, line);
    }
}

pub(super) fn status_line(id: impl Display, status: &str) -> String {
    format!("{:<49} {status}", id.to_string())
}

fn sentence(fragments: &[String]) -> String {
    words::capitalise(&match fragments {
        [] => String::new(),
        [only] => only.clone(),
        [first, second] => format!("{first} and {second}"),
        [most @ .., last] => format!("{}, and {last}", most.join(", ")),
    })
}
