//! The commands, each a sequence of the other modules' steps.

mod admission;
mod definitions;
mod departures;
mod deploy;
mod foresee;
mod hand_back;
mod obstacles;
mod piped_helm;
mod preparation;
mod preview;
mod releases;
mod remarks;
mod restart;
mod restoration;
mod rollback;
mod rollout;
mod stop;
mod supervisor;
mod task;
mod testing;
mod uninstall;
mod verify;

pub use admission::Input;
pub use deploy::{Checked, Deployed, check, deploy};
pub use foresee::foresee;
pub use hand_back::hand_back;
pub use preview::{plan, status};
pub use releases::{Member, history, list, members, namesake};
pub use restart::{Restart, restart};
pub use rollback::{rollback, undo};
pub use task::{Task, run};
pub use testing::test;
pub use uninstall::{plan_uninstall, uninstall};
pub use verify::verify;
