//! Whether a stored value can have come from the same template and input as some renders that differ.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use moorline_json::Value;

use super::Influences;

/// Renders agree on fewer letters in a row by chance.
const TELLING_RUN: usize = 3;
const SHORTEST_DIGEST: usize = 32;

pub(super) fn fits(stored: &Value, renders: &[&Value], is_secret: bool, by: Influences) -> bool {
    let bytes = |value: &Value| match is_secret {
        true => BASE64_STANDARD.decode(value.as_str()?).ok(),
        false => Some(value.as_str()?.as_bytes().to_vec()),
    };
    let renders: Option<Vec<_>> = renders.iter().map(|it| bytes(it)).collect();
    let (Some(stored), Some(renders)) = (bytes(stored), renders) else {
        return !by.has_news;
    };
    if by.has_news {
        return !by.has_cipher && !hides_input(&stored) && bytes_agree(&stored, &renders);
    }
    let text = |bytes: &Vec<u8>| Some(without_pem(str::from_utf8(bytes).ok()?));
    let renders: Option<Vec<_>> = renders.iter().map(text).collect();
    let (Some(stored), Some(renders)) = (text(&stored), renders) else {
        return true;
    };
    let stored = Vec::from_iter(stored.lines());
    let renders = Vec::from_iter(renders.iter().map(|it| Vec::from_iter(it.lines())));
    renders.iter().all(|it| it.len() == stored.len())
        && stored.iter().enumerate().all(|(index, stored)| {
            let lines = Vec::from_iter(renders.iter().map(|it| it[index]));
            agrees(stored, &lines) && words_agree(stored, &lines, by.has_clock)
        })
}

/// A hash or a certificate does not show what it was made from.
fn hides_input(bytes: &[u8]) -> bool {
    let is_opaque = |bytes: &[u8]| {
        let text = String::from_utf8_lossy(bytes);
        let mut runs = text.split(|it: char| !it.is_ascii_hexdigit());
        ["-----BEGIN", "$2a$"].iter().any(|it| text.contains(it))
            || runs.any(|it| it.len() >= SHORTEST_DIGEST)
    };
    let mut words = bytes.split(|it| !it.is_ascii_alphanumeric() && !b"+/".contains(it));
    is_opaque(bytes)
        || words.any(|word| {
            let decoded = BASE64_STANDARD.decode(&word[..word.len() / 4 * 4]);
            decoded.is_ok_and(|it| is_opaque(&it))
        })
}

/// Whether it has, in the same places, all on which the renders agree.
fn bytes_agree(stored: &[u8], renders: &[Vec<u8>]) -> bool {
    let Some(first) = renders.first() else {
        return false;
    };
    if renders.iter().any(|it| it.len() != stored.len()) {
        return false;
    }
    let places = Vec::from_iter(0..stored.len());
    let mut runs = places.split(|at| renders.iter().any(|it| it[*at] != first[*at]));
    runs.all(|run| {
        let is_telling =
            run.len() >= TELLING_RUN || run.iter().any(|at| !first[*at].is_ascii_alphanumeric());
        !is_telling || run.iter().all(|at| stored[*at] == first[*at])
    })
}

/// Keys and certificates differ in length, and have short lines that recur.
fn without_pem(text: &str) -> String {
    let mut parts = text.split("-----BEGIN");
    let start = parts.next().unwrap_or_default();
    let rest = parts.map(|it| it.split_once("-----END").map_or(it, |(_, rest)| rest));
    [start].into_iter().chain(rest).collect()
}

/// False if all renders have one text, and the stored one is another.
fn agrees(stored: &str, renders: &[&str]) -> bool {
    renders.contains(&stored) || renders.iter().any(|it| *it != renders[0])
}

fn words_agree(stored: &str, lines: &[&str], has_clock: bool) -> bool {
    fn words(line: &str) -> Vec<&str> {
        let words = line.split(|it: char| it.is_whitespace() || ":@,;&=?\"'".contains(it));
        words.filter(|it| !it.is_empty()).collect()
    }
    let (own, others) = (
        words(stored),
        Vec::from_iter(lines.iter().map(|it| words(it))),
    );
    if others.iter().any(|it| it.len() != own.len()) {
        // Random punctuation makes other words, and leaves the length as it is.
        return others.iter().any(|it| it.len() != others[0].len())
            || lines.iter().all(|it| it.len() == stored.len());
    }
    let may_be_time = |word: &str| {
        has_clock && word.contains(|it: char| it.is_ascii_digit() || it.is_ascii_uppercase())
    };
    own.iter().enumerate().all(|(index, word)| {
        may_be_time(word) || agrees(word, &Vec::from_iter(others.iter().map(|it| it[index])))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `#` stands for something random.
    fn is_kept(stored: &str, template: &str, influences: Influences) -> bool {
        let renders = ["Qw1x", "Rt2y", "Sz3k"].map(|it| template.replace('#', it).into());
        let stored = stored.replace('#', "Tu4m").into();
        fits(&stored, &renders.each_ref(), false, influences)
    }

    #[test]
    fn a_change_beside_something_random_is_seen() {
        let clock = Influences {
            has_clock: true,
            ..Influences::default()
        };
        let pem = "-----BEGIN KEY-----\n#\n-----END KEY-----";
        for (stored, template, expected) in [
            ("--token=# --tls", "--token=# --tls", true),
            ("--token=# --auth --tls", "--token=# --tls", false),
            ("u:#@old/db", "u:#@new/db", false),
            ("Jan 1 #", "Feb 2 #", true),
            (&pem.replace('#', "#\n#"), pem, true),
            (
                &format!("auth: on\n{pem}"),
                &format!("auth: off\n{pem}"),
                false,
            ),
        ] {
            assert_eq!(is_kept(stored, template, clock), expected, "{stored}");
        }
    }

    #[test]
    fn after_news_from_a_lookup_only_what_shows_its_input_is_kept() {
        let news = Influences {
            has_clock: true,
            has_news: true,
            ..Influences::default()
        };
        for (stored, template, expected) in [
            ("#", "#", true),
            ("u:#@db1", "u:#@db1", true),
            ("u:#@db1", "u:#@db2", false),
            ("db1#", "db2#", false),
            ("u:$2a$10$#", "u:$2a$10$#", false),
            ("LS0tLS1CRUdJTiBD#", "LS0tLS1CRUdJTiBD#", false),
        ] {
            assert_eq!(is_kept(stored, template, news), expected, "{stored}");
        }
    }
}
