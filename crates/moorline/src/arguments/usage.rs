//! What is printed instead of running a command: help, or a mistake in the arguments.

use clap::error::ErrorKind;

use super::Profile;

const KUBECTL_HABITS: [(&str, &str); 4] = [
    (
        "--context",
        "a command that takes a context has it as an argument",
    ),
    ("--kubeconfig", "set KUBECONFIG instead"),
    (
        "--namespace",
        "a command that takes a namespace has it as its first argument",
    ),
    (
        "-n",
        "a command that takes a namespace has it as its first argument",
    ),
];

#[derive(Debug)]
pub(crate) enum Usage {
    Help(String),
    Mistake {
        /// One sentence.
        message: String,
        /// The message and the usage, as they are printed.
        text: String,
        /// The command, if it was asked for JSON, which is owed even now.
        json_for: Option<String>,
    },
}

impl Usage {
    /// For a mistake that comes before any command is known.
    pub(crate) fn bare(message: String) -> Self {
        Self::Mistake {
            text: format!("error: {message}"),
            message,
            json_for: None,
        }
    }

    pub(super) fn from_clap(
        error: &clap::Error,
        profile: Profile,
        definition: &mut clap::Command,
        words: &[String],
    ) -> Self {
        let rendered = error.render().to_string();
        if error.kind() == ErrorKind::DisplayHelp {
            return Self::Help(rendered);
        }
        // clap's tip about `--` would turn a mistyped flag into a namespace or a context.
        let lines = rendered
            .lines()
            .take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more"))
            .map(str::trim)
            .filter(|line| !line.is_empty() && !line.starts_with("tip: to pass"));
        let message = lines.collect::<Vec<_>>().join(" ").replace(" tip: ", "; ");
        let mut message = message.trim_start_matches("error: ").to_owned();
        let lists_files = words
            .iter()
            .filter(|word| word.starts_with("--filenames="))
            .count()
            > 1;
        if message.contains("<NAMESPACE>") && lists_files {
            message.push_str("; -f takes every word after it, so put the namespace first");
        }
        if let Some((_, advice)) = KUBECTL_HABITS
            .iter()
            .find(|(flag, _)| message.starts_with(&format!("unexpected argument '{flag}'")))
        {
            message = format!(
                "{}; {advice}",
                message.split(';').next().unwrap_or_default()
            );
        }
        Self::mistake(&message, profile, definition, words)
    }

    pub(super) fn mistake(
        message: &str,
        profile: Profile,
        definition: &mut clap::Command,
        words: &[String],
    ) -> Self {
        definition.build();
        let name = words
            .iter()
            .find(|word| definition.find_subcommand(word).is_some());
        let mut command = name
            .and_then(|name| definition.find_subcommand(name))
            .unwrap_or(definition)
            .clone();
        if let Some(inner) = words
            .iter()
            .find_map(|word| command.find_subcommand(word))
            .filter(|_| name.is_some())
        {
            command = inner.clone();
        }
        let usage = command.render_usage();
        let program = command.get_bin_name().unwrap_or(profile.program());
        let text = match profile {
            Profile::Krane => format!("ERROR: {message}\n{usage}"),
            Profile::Default => format!("error: {message}\n{usage}\nSee `{program} --help`."),
        };
        let has_output = command
            .get_arguments()
            .any(|arg| arg.get_long() == Some("output"));
        let wants_json = has_output && words.iter().any(|word| word == "--output=json");
        Self::Mistake {
            message: message.to_owned(),
            text,
            json_for: name.filter(|_| wants_json).cloned(),
        }
    }
}
