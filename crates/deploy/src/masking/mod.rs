//! Keeps Secret values out of all text that leaves a command.
//!
//! `forms` says what to look for, `index` finds it, and `texts` says where free text stands in events
//! and reports.

mod decrypted;
pub(crate) mod forms;
mod index;
mod texts;
mod transforms;

use std::borrow::Cow;
use std::collections::BTreeSet;

use index::Index;
use moorline_json::Value;

pub use decrypted::Concealer;
pub(crate) use texts::Texts;

#[derive(Default)]
pub(crate) struct Masker {
    index: Index,
}

/// What sort of text is masked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sort {
    /// A log or a message, which may echo any value.
    Said,
    /// A field of an object other than a Secret, where `1.25` or `production` is no echo.
    Field,
    /// A key or a path, where a word is the name of a field.
    Name,
}

impl Masker {
    /// Learns the values of Secrets, in every form that a message may quote them. A value that is
    /// also one of the `public` names is left out: masking that name would reveal it.
    pub(crate) fn learn<'a>(
        &mut self,
        secrets: impl Iterator<Item = &'a Value>,
        public: &BTreeSet<&str>,
    ) {
        public.iter().for_each(|name| self.index.publish(name));
        for secret in secrets {
            forms::of(secret, &mut |form, is_ordinary| {
                self.insert(form, is_ordinary)
            });
        }
    }

    /// Learns values that were encrypted in the input.
    pub(crate) fn learn_decrypted<'a>(&mut self, values: impl Iterator<Item = &'a String>) {
        for value in values {
            forms::of_decrypted(value, &mut |form, is_ordinary| {
                self.insert(form, is_ordinary)
            });
        }
    }

    fn insert(&mut self, form: &str, is_ordinary: bool) {
        self.index.insert(&without_escapes(form), is_ordinary);
    }

    /// Takes time in proportion to the text, however much has been learnt.
    pub(crate) fn mask(&self, text: &mut String, sort: Sort) {
        let visible = without_escapes(text);
        if let Some(hidden) = self.index.hide(&visible, sort) {
            *text = hidden;
        } else if visible != *text
            && let Some(hidden) = self.index.hide(text, sort)
        {
            // The value stands inside an escape sequence, as in a hyperlink.
            *text = without_escapes(&hidden).into_owned();
        }
    }
}

/// Control characters, those that reorder text, and those that XML forbids. No output shows them.
pub fn is_invisible(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        || matches!(character, '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// The text as a reader will see it, in which a value that colours had split is whole again.
fn without_escapes(text: &str) -> Cow<'_, str> {
    let is_dropped = |c: char| is_invisible(c) && !matches!(c, '\t' | '\n' | '\r');
    if !text.contains(is_dropped) {
        return text.into();
    }
    let printed = anstream::adapter::strip_str(text).flat_map(str::chars);
    printed.filter(|c| !is_dropped(*c)).collect()
}

#[cfg(test)]
mod tests;
