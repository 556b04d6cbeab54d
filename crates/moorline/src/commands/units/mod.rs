//! `units heal` and `units list`.

#[cfg(target_os = "linux")]
mod heal;
mod list;

use crate::arguments::Units;
use crate::environment::Environment;

pub(super) fn run(command: &Units, environment: &Environment) -> u8 {
    match command {
        #[cfg(target_os = "linux")]
        Units::Heal(arguments) => heal::run(arguments),
        Units::List(arguments) => list::run(arguments, environment),
    }
}
