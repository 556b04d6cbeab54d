//! What `render` has to say on stderr. A clean run says nothing.

use moorline_deploy::Fault;

use super::line::{Line, Tone};
use super::{summary, words};
use crate::environment::Level;

#[derive(Default)]
pub(crate) struct Rendering {
    pub files: Vec<RenderedFile>,
    pub warnings: Vec<String>,
    pub faults: Vec<Fault>,
}

#[derive(Default)]
pub(crate) struct RenderedFile {
    pub name: String,
    pub failed: bool,
    pub is_blank: bool,
    /// The construct that made the system's `ruby` necessary.
    pub needed_ruby: Option<String>,
}

impl Rendering {
    pub(crate) fn lines(&self, level: Level) -> Vec<Line> {
        let mut lines = Vec::new();
        if level == Level::Debug {
            lines.extend(
                self.files
                    .iter()
                    .filter_map(RenderedFile::ruby_notice)
                    .map(Line::plain),
            );
        }
        let blanks = self.files.iter().filter_map(RenderedFile::blank_warning);
        let warnings = self
            .warnings
            .iter()
            .cloned()
            .chain(blanks)
            .filter(|_| level <= Level::Warn);
        lines.extend(
            warnings.map(|text| Line::new(Tone::Caution, "warning: ").then(Tone::Plain, text)),
        );
        lines.extend(summary::faults(&self.faults));
        if !self.faults.is_empty() {
            let errors = words::count(self.faults.len(), "error");
            let account = format!(": {errors}. Nothing was printed.");
            lines.push(Line::new(Tone::Bad, "Refused").then(Tone::Plain, account));
        }
        lines
    }
}

impl RenderedFile {
    pub(super) fn blank_warning(&self) -> Option<String> {
        self.is_blank.then(|| {
            format!(
                "Rendered {} successfully, but the result was blank",
                self.name
            )
        })
    }

    pub(super) fn ruby_notice(&self) -> Option<String> {
        let because = self.needed_ruby.as_ref()?;
        Some(format!(
            "{} was rendered by the system's ruby: {because}",
            self.name
        ))
    }
}
