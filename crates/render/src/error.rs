use std::fmt;

/// Why a template did not render. It never holds a binding's value or rendered text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct RenderError {
    /// The template or partial at fault.
    pub file: String,
    pub line: Option<usize>,
    pub message: String,
    /// For a partial, the names of the files that led to it, outermost first.
    pub included_from: Vec<String>,
}

impl fmt::Display for RenderError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file)?;
        if let Some(line) = self.line {
            write!(f, ":{line}")?;
        }
        if !self.included_from.is_empty() {
            write!(
                f,
                " (partial included from: {})",
                self.included_from.join(" -> ")
            )?;
        }
        write!(f, ": {}", self.message)
    }
}
