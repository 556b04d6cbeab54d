//! Turns a template into the Ruby program that ERB makes of it in trim mode `-`.
//!
//! The program has ERB's very layout, because the layout shows: a `#` comment in one tag hides
//! whatever follows it on the program's line.

use std::fmt::Write;
use std::ops::Range;

pub(crate) struct Program {
    pub(crate) ruby: String,
    /// The comments that open the template, where ERB looks for `frozen_string_literal` and `coding`.
    pub(crate) magic: String,
    /// Where each statement starts in `ruby`, and its line in the template.
    marks: Vec<(usize, usize)>,
    last_line: usize,
}

impl Program {
    pub(crate) fn compile(template: &str) -> Program {
        let first_line = template.lines().next().unwrap_or_default();
        let magic = match first_line.rsplit_once("%>") {
            Some((comments, _)) if comments.starts_with("<%#") => comments.to_owned(),
            _ => String::new(),
        };
        let last_line = template.lines().count().max(1);
        let program = Program {
            ruby: String::new(),
            magic,
            marks: Vec::new(),
            last_line,
        };
        let mut compiler = Compiler {
            program,
            rest: template,
            line: 1,
            line_is_empty: true,
        };
        compiler.statement("_erbout = +''", 1);
        while let Some(tag) = compiler.text() {
            compiler.tag(tag);
        }
        compiler.statement("_erbout", last_line);
        compiler.program
    }

    /// A program that prints nothing and runs only `parts` of this one, on the same lines.
    pub(crate) fn only(&self, parts: &[Range<usize>]) -> Program {
        let mut ruby = String::new();
        for part in parts {
            let skipped = self
                .ruby
                .as_bytes()
                .get(ruby.len()..part.start)
                .unwrap_or_default();
            ruby.extend(
                skipped
                    .iter()
                    .map(|byte| if *byte == b'\n' { '\n' } else { ';' }),
            );
            ruby.push_str(self.ruby.get(part.clone()).unwrap_or_default());
        }
        ruby.push_str("; ''");
        Program {
            ruby,
            magic: self.magic.clone(),
            marks: self.marks.clone(),
            last_line: self.last_line,
        }
    }

    pub(crate) fn freezes_literals(&self) -> bool {
        self.magic
            .replace('-', "_")
            .replace(' ', "")
            .contains("frozen_string_literal:true")
    }

    /// The template line of a byte of the program.
    pub(crate) fn line_at(&self, offset: usize) -> usize {
        let marks_before = self.marks.partition_point(|(start, _)| *start <= offset);
        let (start, line) = self
            .marks
            .get(marks_before.saturating_sub(1))
            .copied()
            .unwrap_or((0, 1));
        let between = self.ruby.as_bytes().get(start..offset).unwrap_or_default();
        (line + between.iter().filter(|byte| **byte == b'\n').count()).min(self.last_line)
    }

    /// The template line of a line of the program. They differ after a comment tag of several lines.
    pub(crate) fn line_of(&self, program_line: usize) -> usize {
        let end = self
            .ruby
            .match_indices('\n')
            .nth(program_line.saturating_sub(1));
        self.line_at(end.map_or(self.ruby.len(), |(offset, _)| offset))
    }
}

#[derive(Clone, Copy)]
enum Tag {
    Code,
    Print,
    Comment,
}

struct Compiler<'a> {
    program: Program,
    rest: &'a str,
    line: usize,
    line_is_empty: bool,
}

impl<'a> Compiler<'a> {
    /// Compiles the text up to the next tag, and opens that tag.
    fn text(&mut self) -> Option<Tag> {
        let mut line = self.line;
        let mut text = String::new();
        let tag = loop {
            let (piece, found) = self.take_until("<%");
            if found && self.skip("-") {
                text.push_str(without_indentation(piece));
                break Some(Tag::Code);
            }
            text.push_str(piece);
            // ERB ends a statement at a lone newline, which matters after a `#` comment.
            if piece == "\n" {
                self.print_text(&std::mem::take(&mut text), line);
                line = self.line;
            }
            if !found {
                break None;
            } else if self.skip("%") {
                text.push_str("<%");
            } else if self.skip("=") {
                break Some(Tag::Print);
            } else if self.skip("#") {
                break Some(Tag::Comment);
            } else {
                break Some(Tag::Code);
            }
        };
        self.print_text(&text, line);
        tag
    }

    fn tag(&mut self, tag: Tag) {
        let line = self.line;
        let mut code = String::new();
        let trims = loop {
            let (piece, found) = self.take_until("%>");
            if !found {
                // ERB prints what follows a tag that is never closed.
                code.push_str(piece);
                return self.print_text(&code, line);
            }
            if let Some(before) = piece.strip_suffix('%') {
                code.push_str(before);
                code.push_str("%>");
            } else {
                code.push_str(piece.strip_suffix('-').unwrap_or(piece));
                break piece.ends_with('-');
            }
        };
        match tag {
            Tag::Code => {
                self.statement(code.strip_suffix('\n').unwrap_or(&code), line);
                if code.ends_with('\n') {
                    self.end_line();
                }
            }
            Tag::Print => self.statement(&format!("_erbout.<<(({code}).to_s)"), line),
            Tag::Comment => {}
        }
        if trims && (self.skip("\n") || self.skip("\r\n") || self.rest.is_empty()) {
            self.end_line();
        }
    }

    fn print_text(&mut self, text: &str, line: usize) {
        if text.is_empty() {
            return;
        }
        let mut code = String::from("_erbout.<< \"");
        for byte in text.bytes() {
            match byte {
                b'\n' => code.push_str("\\n"),
                b'"' | b'\\' | b'#' => code.extend(['\\', char::from(byte)]),
                b' '..=b'~' => code.push(char::from(byte)),
                _ => _ = write!(code, "\\x{byte:02X}"),
            }
        }
        code.push_str("\".freeze");
        code.extend(text.matches('\n'));
        self.statement(&code, line);
    }

    fn statement(&mut self, code: &str, line: usize) {
        if !self.line_is_empty {
            self.program.ruby.push_str("; ");
        }
        self.line_is_empty = false;
        self.program.marks.push((self.program.ruby.len(), line));
        self.program.ruby.push_str(code);
    }

    fn end_line(&mut self) {
        self.program.ruby.push('\n');
        self.line_is_empty = true;
    }

    fn take_until(&mut self, delimiter: &str) -> (&'a str, bool) {
        let split = self.rest.split_once(delimiter);
        let (piece, rest) = split.unwrap_or((self.rest, ""));
        self.rest = rest;
        self.line += piece.matches('\n').count();
        (piece, split.is_some())
    }

    fn skip(&mut self, prefix: &str) -> bool {
        let Some(rest) = self.rest.strip_prefix(prefix) else {
            return false;
        };
        self.rest = rest;
        self.line += prefix.matches('\n').count();
        true
    }
}

/// For `<%-`, the end of the previous tag counts as the start of a line too.
fn without_indentation(text: &str) -> &str {
    let trimmed = text.trim_end_matches([' ', '\t']);
    if trimmed.is_empty() || trimmed.ends_with('\n') {
        trimmed
    } else {
        text
    }
}
