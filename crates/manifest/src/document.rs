//! One object as it was read.

use std::fmt;

use crate::Source;

/// One object. `Debug` hides the body.
#[derive(Clone)]
pub struct Document {
    /// A mapping with a string `apiVersion`, `kind`, and `metadata.name` or `generateName`.
    pub body: moorline_json::Value,
    pub source: Source,
}

impl fmt::Debug for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Document")
            .field("source", &self.source)
            .finish_non_exhaustive()
    }
}
