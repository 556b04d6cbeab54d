//! The forms in which a program or a server may print a Secret's values.

use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use moorline_json::Value;
use percent_encoding::percent_decode_str;
use regex::Regex;

use super::index::DISTINCTIVE;
use super::transforms::{self, in_url};

/// A setting that has one of these in its name is secret, whatever its value looks like.
const SECRET_NAMES: [&str; 4] = ["pass", "pw", "secret", "token"];
/// These often name a mode, a header or a file instead.
const TELLING_NAMES: [&str; 6] = ["key", "auth", "credential", "dsn", "salt", "sig"];
/// How far a setting's value is followed past the first character that may have ended it.
const LONGEST_PASSWORD: usize = 128;

/// Takes a form, and whether it is an ordinary setting such as `production`.
type Found<'a> = &'a mut dyn FnMut(&str, bool);

pub(super) fn of(secret: &Value, found: Found<'_>) {
    for field in ["data", "stringData"] {
        scalars("", &secret[field], &mut |key, written| {
            of_value(key, written, field == "data", found);
        });
    }
}

/// A template may put a decrypted value anywhere, and nothing tells an ordinary one from a password.
pub(super) fn of_decrypted(value: &str, found: Found<'_>) {
    if is_switch(value.trim()) {
        return;
    }
    let mut secret = |form: &str, _| found(form, false);
    of_value("", value, false, &mut secret);
    let decoded = BASE64_STANDARD.decode(value.trim()).unwrap_or_default();
    if let Some(text) = str::from_utf8(&decoded).ok().filter(|it| it.len() >= 4) {
        of_value("", text, false, &mut secret);
    }
    found(&value.trim().replace('\'', "''"), false);
    for form in transforms::of(value.trim()) {
        spellings(&form, &mut |form| found(form, false));
        found(&BASE64_STANDARD.encode(form), false);
    }
    // Helm prints a large number as Go does a float.
    if let Some(number) = value.parse::<f64>().ok().filter(|it| it.abs() >= 1e6)
        && let Some((digits, power)) = format!("{number:e}").split_once('e')
    {
        found(&format!("{digits}e+{power:0>2}"), false);
    }
    // Within a longer text in base64: the characters that depend on this value alone, at each offset.
    for offset in 0..3_usize {
        let shifted = BASE64_STANDARD.encode(" ".repeat(offset) + value);
        let own = (offset * 4).div_ceil(3)..(offset + value.len()) * 4 / 3;
        if let Some(form) = shifted.get(own).filter(|it| it.len() >= DISTINCTIVE) {
            found(form, false);
        }
    }
}

/// The passwords within a text that is no secret as a whole.
pub(crate) fn passwords_in(text: &str) -> Vec<String> {
    let mut passwords = Vec::new();
    logins(text, &mut |password| passwords.push(password.to_owned()));
    settings(text, &mut |_, value| passwords.push(value.to_owned()));
    passwords
}

/// Whether a variable or key of this name holds a secret.
pub(crate) fn is_telling(name: &str) -> bool {
    let mut words = name.split(|c: char| !c.is_ascii_alphabetic());
    has_any(name, &SECRET_NAMES)
        || has_any(name, &TELLING_NAMES)
        || words.any(|word| word.eq_ignore_ascii_case("pin"))
}

fn of_value(key: &str, written: &str, is_encoded: bool, found: Found<'_>) {
    let compact: String = written.split_whitespace().collect();
    let decoded = is_encoded
        .then(|| BASE64_STANDARD.decode(&compact).ok())
        .flatten();
    let plain = decoded
        .as_deref()
        .map_or(written.into(), String::from_utf8_lossy);
    if is_switch(plain.trim()) {
        return;
    }
    let is_ordinary = is_version(plain.trim()) || (is_plain(plain.trim()) && !is_telling(key));
    spellings(&plain, &mut |form| found(form, is_ordinary));
    // Logs are masked a line at a time.
    let lines = plain.lines().map(str::trim);
    for line in lines.filter(|line| line.len() >= DISTINCTIVE) {
        found(
            line,
            is_ordinary || (is_plain(line) && line != plain.trim()),
        );
    }
    let encoded = match decoded {
        Some(_) => compact,
        None => BASE64_STANDARD.encode(written),
    };
    found(&encoded, false);
    parts(&plain, &mut |part| {
        let decoded = percent_decode_str(part).decode_utf8_lossy();
        for part in [part, &decoded].into_iter().filter(|part| !is_switch(part)) {
            spellings(part, &mut |form| found(form, is_version(part)));
        }
    });
}

/// As it is, and as it stands in JSON and in a URL.
fn spellings(text: &str, found: &mut dyn FnMut(&str)) {
    found(text.trim());
    let json = Value::from(text).to_string();
    let quoted = json.get(1..json.len() - 1).unwrap_or_default();
    if quoted != text {
        found(quoted);
    }
    // Go's JSON encoder escapes these three.
    if text.contains(['&', '<', '>']) {
        let escaped = quoted.replace('&', "\\u0026").replace('<', "\\u003c");
        found(&escaped.replace('>', "\\u003e"));
    }
    if text.len() <= LONGEST_PASSWORD {
        in_url(text.trim()).iter().for_each(|form| found(form));
    }
}

/// A program prints the parts of a value that it has parsed.
fn parts(plain: &str, found: &mut dyn FnMut(&str)) {
    logins(plain, found);
    // A line of `.pgpass`, or `user:password`.
    let lines = plain.lines().filter(|line| !line.contains(['/', ' ', '@']));
    let last_fields = lines.filter_map(|line| Some(line.rsplit_once(':')?.1));
    last_fields
        .filter(|field| field.len() >= DISTINCTIVE)
        .for_each(&mut *found);
    settings(plain, &mut |name, value| {
        if value.len() >= DISTINCTIVE || has_any(name, &SECRET_NAMES) {
            found(value);
        }
        // A registry's `auth` is a login in base64.
        let login = BASE64_STANDARD.decode(value).unwrap_or_default();
        if let Some((_, password)) = str::from_utf8(&login).ok().and_then(|l| l.split_once(':')) {
            found(password);
        }
    });
}

/// The password of `user:password@host`, in a URL or not, and the token of `https://token@host`.
fn logins(plain: &str, found: &mut dyn FnMut(&str)) {
    // A password may have an `@` of its own.
    const ATS: usize = 4;
    for (is_url, text) in (0..).map(|index| index > 0).zip(plain.split("://")) {
        let words = text.split(|c: char| c.is_whitespace() || c == '"');
        for (index, word) in words.enumerate() {
            let logins = word.match_indices('@').filter_map(|(at, _)| word.get(..at));
            for login in logins.take(ATS) {
                match login.split_once(':') {
                    Some((_, password)) => found(password),
                    None if is_url && index == 0 && login.len() >= DISTINCTIVE => found(login),
                    None => {}
                }
            }
        }
    }
}

/// The settings with telling names in a JSON, YAML, XML or `name=value` text. Which character ends a
/// bare value depends on the format, so each reading is given.
fn settings(plain: &str, found: &mut dyn FnMut(&str, &str)) {
    static NAME: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let names = [&SECRET_NAMES[..], &TELLING_NAMES].concat().join("|");
        let assigned = format!(r#"(?:{names})[\w.-]{{0,64}}["']?[ \t]*(?:=>|[=:>])[ \t]*"#);
        Regex::new(&format!(r"(?i-u){assigned}|pass(?:word)?[ \t]+")).ok()
    });
    let is_end = |c: char| c.is_whitespace() || ",;&}<\"'\\".contains(c);
    if !plain.contains(['=', ':', '>', ' ']) {
        return;
    }
    let mut read_until = 0;
    for name in NAME.iter().flat_map(|name| name.find_iter(plain)) {
        let Some(rest) = plain
            .get(name.end()..)
            .filter(|_| name.start() >= read_until)
        else {
            continue;
        };
        let quoted = serde_json::Deserializer::from_str(rest)
            .into_iter::<String>()
            .next();
        if let Some(Ok(value)) = quoted.filter(|_| rest.starts_with('"')) {
            found(name.as_str(), &value);
            continue;
        }
        let rest = rest.trim_start_matches(['\'', '"']);
        let first = rest.find(is_end).unwrap_or(rest.len());
        read_until = name.end() + first;
        let near = rest.get(..rest.floor_char_boundary(first + LONGEST_PASSWORD));
        let line = near
            .and_then(|near| near.lines().next())
            .unwrap_or_default();
        let ends = line.match_indices(is_end).map(|(end, _)| end);
        for end in ends.chain([line.len()]) {
            found(name.as_str(), line.get(..end).unwrap_or_default());
        }
    }
}

fn has_any(name: &str, words: &[&str]) -> bool {
    let name = name.to_ascii_lowercase();
    words.iter().any(|word| name.contains(word))
}

/// Hiding one of two values would tell which it is.
pub(super) fn is_switch(value: &str) -> bool {
    let words = ["true", "false", "null", "none", "enabled", "disabled"];
    words.iter().any(|word| value.eq_ignore_ascii_case(word))
}

fn is_version(value: &str) -> bool {
    let is_short_number = |part: &str| part.len() <= 3 && part.parse::<u16>().is_ok();
    value.contains('.')
        && value
            .trim_start_matches('v')
            .split('.')
            .all(is_short_number)
}

/// A word or a short number.
fn is_plain(value: &str) -> bool {
    let all = |test: fn(&u8) -> bool| value.bytes().skip(1).all(|byte| test(&byte));
    let is_word = value.starts_with(|c: char| c.is_ascii_alphabetic())
        && (all(u8::is_ascii_lowercase) || all(u8::is_ascii_uppercase));
    (is_word && value.len() <= 12) || value.parse::<u16>().is_ok()
}

fn scalars(key: &str, value: &Value, visit: &mut impl FnMut(&str, &str)) {
    match value {
        Value::String(text) => visit(key, text),
        Value::Number(number) => visit(key, &number.to_string()),
        Value::Array(items) => items.iter().for_each(|item| scalars(key, item, visit)),
        Value::Object(map) => map.iter().for_each(|(key, item)| scalars(key, item, visit)),
        Value::Null | Value::Bool(_) => {}
    }
}
