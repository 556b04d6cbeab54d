//! Finds and loads manifests and EJSON secrets, with source positions.
//!
//! [`read`] does the I/O and [`parse`] the rest, so that a caller can render templates in between.
//! No message made here quotes the content of a file, since any of it could belong to a Secret.

pub mod ejson;
pub mod fields;
pub mod limits;
pub mod url;
pub mod yaml;

mod document;
mod encoding;
mod export;
mod field_path;
mod helm;
mod input;
mod layout;
mod listing;
mod object;
mod source;
mod template;
mod units;

pub use document::Document;
pub use encoding::{DecodeError, decode};
pub use helm::Templates;
pub use input::{Download, InputFile, describe, lone_empty_pipe, read};
pub use layout::{Layout, Nearby, Unread, empty_file_comment};
pub use listing::{kustomization_in, left_out};
pub use object::{Decrypt, Decrypted, Loaded, parse, parse_chart, parse_with, stray_data};
pub use source::{InputError, Source};

/// Whose rules decide which files are read and what unquoted YAML values mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Kubectl,
    Krane,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LoadOptions {
    pub dialect: Dialect,
    /// Whether directories are searched below their direct entries.
    pub recursive: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    Yaml,
    Json,
    Erb,
    /// What a template printed, where that has other lines than the template.
    Rendered,
    Ejson,
    /// A systemd unit.
    Unit,
}
