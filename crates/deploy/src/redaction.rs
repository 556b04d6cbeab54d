//! Keeps Secret values out of text that comes from the cluster.

use std::collections::BTreeSet;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

pub(crate) const HIDDEN: &str = "(hidden)";

/// A shorter value would match all over ordinary text, and so give itself away.
const SHORTEST: usize = 4;
/// From this length a value is masked inside a longer word too.
const DISTINCTIVE: usize = 8;
const TELLING: [&str; 8] = [
    "pass",
    "pw",
    "secret",
    "token",
    "key",
    "auth",
    "credential",
    "dsn",
];

#[derive(Default)]
pub(crate) struct Redactor {
    /// Longest first, so that a value is masked before any part of it.
    values: Vec<String>,
    public: BTreeSet<String>,
}

impl Redactor {
    /// Learns the values of Secrets, in every form that a message may quote them. A value that is
    /// also one of the `public` names is left out: masking that name would reveal it.
    pub(crate) fn learn<'a>(
        &mut self,
        secrets: impl Iterator<Item = &'a Value>,
        public: &BTreeSet<&str>,
    ) {
        let mut forms: BTreeSet<String> = self.values.drain(..).collect();
        for secret in secrets {
            for field in ["data", "stringData"] {
                scalars(&secret[field], &mut |written| {
                    add_forms(written, field == "data", &mut forms)
                });
            }
        }
        self.public
            .extend(public.iter().map(|name| (*name).to_owned()));
        forms.retain(|form| form.len() >= SHORTEST && !self.public.contains(form));
        self.values = forms.into_iter().collect();
        self.values
            .sort_by_key(|value| std::cmp::Reverse(value.len()));
    }

    pub(crate) fn mask(&self, text: &mut String) {
        for value in &self.values {
            if value.len() <= text.len() && text.contains(value.as_str()) {
                *text = replace(text, value);
            }
        }
    }
}

fn replace(text: &str, value: &str) -> String {
    let mut masked = String::new();
    let mut copied = 0;
    for (start, _) in text.match_indices(value) {
        let (before, after) = (text.get(..start), text.get(start + value.len()..));
        let inside_word = before.is_some_and(|text| text.ends_with(char::is_alphanumeric))
            || after.is_some_and(|text| text.starts_with(char::is_alphanumeric));
        if value.len() >= DISTINCTIVE || !inside_word {
            masked.push_str(text.get(copied..start).unwrap_or_default());
            masked.push_str(HIDDEN);
            copied = start + value.len();
        }
    }
    masked + text.get(copied..).unwrap_or_default()
}

fn add_forms(written: &str, encoded: bool, forms: &mut BTreeSet<String>) {
    let compact: String = written.split_whitespace().collect();
    let decoded = encoded
        .then(|| BASE64_STANDARD.decode(&compact).ok())
        .flatten();
    let plain = decoded
        .as_deref()
        .map_or(written.into(), String::from_utf8_lossy);
    for text in [written, &plain] {
        let quoted = Value::from(text).to_string();
        forms.extend(
            quoted
                .strip_prefix('"')
                .and_then(|rest| rest.strip_suffix('"'))
                .map(str::to_owned),
        );
        // Go's JSON encoder escapes these three.
        forms.insert(
            text.replace('&', "\\u0026")
                .replace('<', "\\u003c")
                .replace('>', "\\u003e"),
        );
        forms.insert(text.trim().to_owned());
        // Logs are masked a line at a time.
        forms.extend(
            text.lines()
                .map(str::trim)
                .filter(|line| line.len() >= DISTINCTIVE)
                .map(str::to_owned),
        );
    }
    add_parts(&plain, forms);
    forms.insert(if decoded.is_some() {
        compact
    } else {
        BASE64_STANDARD.encode(written)
    });
}

/// A program prints the parts of a value that it has parsed: a URL's password, or a setting of a JSON, YAML
/// or `KEY=value` file. Only a setting with a telling name counts, since most are no secret.
fn add_parts(plain: &str, forms: &mut BTreeSet<String>) {
    let logins = plain.split("://").skip(1).filter_map(|url| {
        let authority = url.split(|c: char| c == '/' || c.is_whitespace()).next()?;
        Some(authority.rsplit_once('@')?.0.split_once(':')?.1)
    });
    let settings = plain
        .split(['\n', ',', ';', '&', '{'])
        .filter_map(|setting| {
            let (name, value) = setting.split_once(['=', ':'])?;
            let name = name.to_ascii_lowercase();
            let value = value.trim_matches(|c: char| c.is_whitespace() || "\"'}".contains(c));
            TELLING
                .iter()
                .any(|word| name.contains(word))
                .then_some(value)
        });
    forms.extend(
        logins
            .chain(settings)
            .filter(|part| part.len() >= DISTINCTIVE)
            .map(str::to_owned),
    );
}

fn scalars(value: &Value, visit: &mut impl FnMut(&str)) {
    match value {
        Value::String(text) => visit(text),
        Value::Number(number) => visit(&number.to_string()),
        Value::Array(items) => items.iter().for_each(|item| scalars(item, visit)),
        Value::Object(map) => map.values().for_each(|item| scalars(item, visit)),
        Value::Null | Value::Bool(_) => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn masked(secret: Value, text: &str) -> String {
        let mut redactor = Redactor::default();
        redactor.learn([secret].iter(), &["postgres"].into());
        let mut text = text.to_owned();
        redactor.mask(&mut text);
        text
    }

    #[test]
    fn a_value_is_masked_plain_and_in_base64_whichever_way_it_was_given() {
        for secret in [
            json!({"stringData": {"k": "hunter2-pass"}}),
            json!({"data": {"k": "aHVudGVyMi1wYXNz"}}),
        ] {
            assert_eq!(
                masked(secret, "xhunter2-passx aHVudGVyMi1wYXNz"),
                "x(hidden)x (hidden)"
            );
        }
    }

    #[test]
    fn numbers_quoted_forms_and_single_lines_are_masked() {
        assert_eq!(
            masked(json!({"stringData": {"pin": 48151623}}), "got 48151623"),
            "got (hidden)"
        );
        let key = json!({"stringData": {"key": "first \"line\"\nsecond line\n"}});
        assert_eq!(
            masked(key.clone(), r#"bad "first \"line\"\nsecond line\n""#),
            r#"bad "(hidden)""#
        );
        assert_eq!(masked(key, "  second line"), "  (hidden)");
    }

    #[test]
    fn the_secret_parts_of_a_value_are_masked_alone() {
        let parts = json!({"stringData": {
            "url": "postgres://app:first-marker@db/shop",
            "json": r#"{"region":"eu-central","apiToken":"second-marker"}"#,
            "env": "MODE=production\nDB_PASSWORD='third-marker'\n",
        }});
        assert_eq!(
            masked(
                parts,
                "first-marker second-marker third-marker eu-central production"
            ),
            "(hidden) (hidden) (hidden) eu-central production"
        );
    }

    #[test]
    fn a_short_value_is_masked_only_as_a_word_and_a_public_name_never() {
        assert_eq!(
            masked(json!({"stringData": {"k": "prod"}}), "prod production"),
            "(hidden) production"
        );
        assert_eq!(
            masked(json!({"stringData": {"k": "postgres"}}), "postgres crashed"),
            "postgres crashed"
        );
    }
}
