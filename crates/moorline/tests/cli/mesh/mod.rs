//! The mesh, on hosts of the test bed.

mod both_backends;
mod input;
mod lab;
mod systemd;
mod underlay;
