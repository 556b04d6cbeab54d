//! A daemon's log: one line for each event, and a lasting problem only once.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use parking_lot::Mutex;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    Info,
    Warning,
    Error,
}

/// Clones share the sink and the memory of problems.
#[derive(Clone)]
pub struct Log(Arc<Shared>);

struct Shared {
    sink: Box<dyn Fn(&str) + Send + Sync>,
    to_journal: bool,
    problems: Mutex<BTreeMap<String, String>>,
}

impl Log {
    /// `sink` gets whole lines, meant for stderr. Where that is the journal, they carry priorities.
    pub fn new(sink: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self(Arc::new(Shared {
            sink: Box::new(sink),
            to_journal: stderr_is_journal(),
            problems: Mutex::default(),
        }))
    }

    pub fn info(&self, message: impl Display) {
        self.write(Level::Info, message);
    }

    pub fn warn(&self, message: impl Display) {
        self.write(Level::Warning, message);
    }

    pub fn error(&self, message: impl Display) {
        self.write(Level::Error, message);
    }

    fn write(&self, level: Level, message: impl Display) {
        (self.0.sink)(&line(level, &message.to_string(), self.0.to_journal));
    }

    /// Warns `TOPIC: PROBLEM`, unless that is what was last said on this topic.
    pub fn problem(&self, topic: &str, problem: impl Display) {
        let problem = problem.to_string();
        let earlier = self.problems().insert(topic.to_owned(), problem.clone());
        if earlier.as_ref() != Some(&problem) {
            self.warn(format_args!("{topic}: {problem}"));
        }
    }

    /// Says `TOPIC: NEWS` if the topic had a problem, and forgets that.
    pub fn resolved(&self, topic: &str, news: impl Display) {
        if self.problems().remove(topic).is_some() {
            self.info(format_args!("{topic}: {news}"));
        }
    }

    fn problems(&self) -> parking_lot::MutexGuard<'_, BTreeMap<String, String>> {
        self.0.problems.lock()
    }
}

/// Control characters are escaped, so that quoted text can forge neither a line nor a priority.
fn line(level: Level, message: &str, to_journal: bool) -> String {
    let mut line = String::from(match (level, to_journal) {
        (Level::Info, true) => "<6>",
        (Level::Warning, true) => "<4>",
        (Level::Error, true) => "<3>",
        (Level::Info, false) => "",
        (Level::Warning, false) => "warning: ",
        (Level::Error, false) => "error: ",
    });
    for character in message.chars() {
        if character.is_control() {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
    line + "\n"
}

/// The variable is inherited, so it counts only if it names our own stderr.
fn stderr_is_journal() -> bool {
    let stream = std::env::var("JOURNAL_STREAM").ok();
    let stderr = std::fs::metadata("/proc/self/fd/2").ok();
    stream
        .zip(stderr)
        .is_some_and(|(stream, stderr)| stream == format!("{}:{}", stderr.dev(), stderr.ino()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_one_line() {
        assert_eq!(line(Level::Warning, "a\n<0>b", true), "<4>a\\n<0>b\n");
    }

    #[test]
    fn a_lasting_problem_is_told_once() {
        let lines = Arc::new(Mutex::new(Vec::new()));
        let sink = Arc::clone(&lines);
        let log = Log::new(move |line| sink.lock().push(line.to_owned()));
        log.resolved("disk", "fine");
        log.problem("disk", "full");
        log.problem("disk", "full");
        log.resolved("disk", "fine");
        log.problem("disk", "full");
        assert_eq!(lines.lock().len(), 3);
    }
}
