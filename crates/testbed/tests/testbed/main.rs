//! The test bed's own tests.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod control_plane;
#[cfg(target_os = "linux")]
mod hosts;
#[cfg(target_os = "linux")]
mod machine;
mod parity;
mod pods;
mod proxy;
mod stand_in;
