//! `--log-format krane`: the layout and wording that scripts written for krane search for.

mod diagnosis;
mod log;
mod progress;
mod refusal;
mod summary;

pub(super) use progress::Progress;
