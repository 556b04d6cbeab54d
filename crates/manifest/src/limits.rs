//! Bounds on input, far above real use, so that a hostile or broken file is refused quickly.

pub const MIB: usize = 1 << 20;

/// Bytes in all files of one run together. Stops an endless pipe from filling the memory.
pub const INPUT_BYTES: usize = 128 * MIB;

/// Levels of mappings and lists, with aliases expanded. Keeps every recursive walk off the end of
/// the stack, and leaves room below the 128 levels at which `serde_json` refuses a server's reply.
pub const DEPTH: usize = 100;

/// Values that aliases may add to one document.
pub(crate) const DOCUMENT_ALIAS_NODES: usize = 500_000;

/// Bytes of text that aliases may add to one document.
pub(crate) const DOCUMENT_ALIAS_BYTES: usize = 16 * MIB;

/// Values that aliases may add to all documents together.
pub(crate) const TOTAL_ALIAS_NODES: usize = 4_000_000;

/// Bytes of text that aliases may add to all documents together.
pub(crate) const TOTAL_ALIAS_BYTES: usize = 128 * MIB;

/// Values written out in all documents together. Each takes a few hundred bytes of memory.
pub(crate) const TOTAL_NODES: usize = 4_000_000;

/// Bytes in a file that is plainly no manifest, beyond which it is refused unparsed.
pub(crate) const STRAY_BYTES: usize = 4 * MIB;

/// Errors after which the rest of a file is skipped.
pub(crate) const ERRORS_IN_A_FILE: usize = 1000;

/// Bytes that a run parses again, to repair documents that need more than a few repairs.
pub(crate) const REPARSED_BYTES: usize = 16 * MIB;
