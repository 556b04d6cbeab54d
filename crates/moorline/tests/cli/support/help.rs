//! The commands and flags that the binary says it has.

use std::sync::LazyLock;

use super::{Launch, Project};

pub(crate) struct Help {
    /// Such as `ejson keygen`; empty for the program itself.
    pub command: String,
    pub text: String,
}

pub(crate) static EVERY_HELP: LazyLock<Vec<Help>> = LazyLock::new(|| {
    let project = Project::offline();
    let (mut all, mut waiting) = (Vec::new(), vec![String::new()]);
    while let Some(command) = waiting.pop() {
        let run = project.moorline(&format!("{command} --help")).run();
        let text = run.exits(0).stdout.clone();
        let lines = text.lines().skip_while(|line| *line != "Commands:");
        for line in lines.take_while(|line| !line.is_empty()) {
            let name = line
                .strip_prefix("  ")
                .and_then(|rest| rest.split(' ').next());
            if let Some(name) = name.filter(|name| !["", "help"].contains(name)) {
                waiting.push(format!("{command} {name}").trim().to_owned());
            }
        }
        all.push(Help { command, text });
    }
    assert!(all.iter().any(|help| help.command == "ejson keygen"));
    all
});

impl Help {
    /// Each long flag, such as `--prune`, with all that is said of it on one line.
    pub(crate) fn flags(&self) -> Vec<(String, String)> {
        let mut flags: Vec<(String, String)> = Vec::new();
        let lines = self.text.lines();
        for line in lines.take_while(|line| !line.starts_with("Example")) {
            if line.starts_with("      --") || line.starts_with("  -") {
                let name = flags_in(line).next().unwrap_or_default();
                flags.push((name.to_owned(), String::new()));
            }
            if let Some((_, text)) = flags.last_mut() {
                text.extend(line.split_whitespace().flat_map(|word| [word, " "]));
            }
        }
        flags
    }
}

/// The words of a text that look like long flags.
pub(crate) fn flags_in(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-')
        .filter(|word| word.starts_with("--") && word[2..].starts_with(char::is_lowercase))
}
