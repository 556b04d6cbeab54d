//! The command line: one clap definition, behind a normaliser that knows krane's habits.

mod agent;
mod chart;
mod cluster;
mod definition;
mod ejson;
mod flags;
mod habits;
#[cfg(target_os = "linux")]
mod mesh;
mod output;
mod profile;
mod project;
mod selector;
mod units;
mod usage;
mod values;

#[cfg(target_os = "linux")]
pub(crate) use agent::Agent;
pub(crate) use agent::{Manifests, Part};
pub(crate) use chart::{ChartFlags, Pretence};
pub(crate) use cluster::{AgentBinary, Cluster, ClusterFile, Converging};
pub(crate) use definition::{Command, DeployCommand, PlanFormat, Render, Run, Set};
pub(crate) use ejson::Ejson;
pub(crate) use flags::{Files, Place, Release, State, Templating};
#[cfg(target_os = "linux")]
pub(crate) use mesh::{Backend, Mesh, MeshCheck, MeshDown, MeshQuery, MeshUp, RotateKey, Tuning};
pub(crate) use output::{Format, Log, LogFormat, Reporting};
pub(crate) use profile::Profile;
pub(crate) use project::{Project, Scope};
pub(crate) use selector::parse_selector;
#[cfg(target_os = "linux")]
pub(crate) use units::Heal;
pub(crate) use units::{ListUnits, Units};
pub(crate) use usage::Usage;

use std::ffi::OsString;

use clap::{CommandFactory, FromArgMatches};

use definition::Cli;

/// Reads the arguments that follow the program's name.
pub(crate) fn parse(
    profile: Profile,
    arguments: impl IntoIterator<Item = OsString>,
) -> Result<Command, Usage> {
    let mut definition = definition(profile);
    let words = arguments
        .into_iter()
        .map(OsString::into_string)
        .collect::<Result<Vec<_>, _>>()
        .map_err(|word| format!("the argument {word:?} is not valid UTF-8"));
    let words = match words {
        Ok(words) => words,
        Err(message) => return Err(Usage::mistake(&message, profile, &mut definition, &[])),
    };
    let words = match habits::normalise(&words, &definition, profile.habits()) {
        Ok(words) => words,
        Err(message) => return Err(Usage::mistake(&message, profile, &mut definition, &words)),
    };
    let parsed = definition
        .try_get_matches_from_mut(&words)
        .and_then(|matches| Cli::from_arg_matches(&matches));
    let command = match parsed {
        Ok(Cli { version: true, .. }) => return Ok(Command::Version),
        Ok(Cli {
            command: Some(command),
            ..
        }) => command,
        Ok(_) => return Err(Usage::Help(definition.render_help().to_string())),
        Err(error) => return Err(Usage::from_clap(&error, profile, &mut definition, &words)),
    };
    if let Command::Deploying(command) = &command
        && let Err(message) = profile.check(command)
    {
        return Err(Usage::mistake(message, profile, &mut definition, &words));
    }
    Ok(command)
}

/// A script that teaches `shell` the commands and flags.
pub(crate) fn completions(shell: clap_complete::Shell, profile: Profile) -> String {
    let mut script = Vec::new();
    let mut definition = definition(profile).no_binary_name(false);
    clap_complete::generate(shell, &mut definition, profile.program(), &mut script);
    String::from_utf8_lossy(&script).into_owned()
}

fn definition(profile: Profile) -> clap::Command {
    let switch = |arg: clap::Arg| {
        if !habits::is_switch(&arg) {
            return arg;
        }
        arg.value_name("BOOL")
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true")
            .hide_possible_values(true)
    };
    Cli::command()
        .name(profile.program())
        .bin_name(profile.program())
        .no_binary_name(true)
        .mut_subcommands(|command| {
            command
                .mut_args(switch)
                .mut_subcommands(|inner| inner.mut_args(switch))
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_definition_is_consistent() {
        definition(Profile::Default).debug_assert();
    }
}
