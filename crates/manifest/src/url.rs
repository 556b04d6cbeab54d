//! Shows URLs without their login and their query, which can hold a token.

use std::path::Path;

pub(crate) fn url_of(path: &Path) -> Option<&str> {
    path.to_str().filter(|text| text.starts_with("https://"))
}

pub(crate) fn shown(path: &Path) -> String {
    without_credentials(&path.to_string_lossy())
}

/// What is no URL stays as it is.
pub fn without_credentials(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else {
        return url.to_owned();
    };
    let login = match has_unescaped_password(url) {
        true => rest
            .find('@')
            .and_then(|at| Some(at + authority(&rest[at..]).rfind('@')?)),
        false => authority(rest).rfind('@'),
    };
    let rest = login.map_or(rest, |at| &rest[at + 1..]);
    let place = rest.split(['?', '#']).next().unwrap_or_default();
    format!("{scheme}://{place}")
}

/// Whether its password has a `/`, `?` or `#`, and so reads as a port that is no number.
pub fn has_unescaped_password(url: &str) -> bool {
    let rest = url.split_once("://").unwrap_or_default().1;
    let host = authority(rest).rsplit('@').next().unwrap_or_default();
    let is_no_port = |(_, port): (&str, &str)| port.parse::<u16>().is_err() && !port.ends_with(']');
    host.rsplit_once(':').is_some_and(is_no_port) && rest[authority(rest).len()..].contains('@')
}

/// For each URL in another program's message.
pub fn without_credentials_in(message: &str) -> String {
    let clean = |word: &str| {
        let url = word.trim_end().trim_end_matches(['"', '\'', ':', ',', ')']);
        without_credentials(url) + &word[url.len()..]
    };
    message
        .split_inclusive(char::is_whitespace)
        .map(clean)
        .collect()
}

fn authority(rest: &str) -> &str {
    rest.split(['/', '?', '#']).next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_shown_without_its_login_and_query() {
        for (url, expected) in [
            (
                "https://u:secret@host:1/a@v1/b?t=secret",
                "https://host:1/a@v1/b",
            ),
            ("https://host:1?e=a@b&t=secret", "https://host:1"),
            ("https://u:sec/ret@host/a", "https://host/a"),
            ("https://u:se/c@ret@host/a@v1", "https://host/a@v1"),
            ("https://u:s@ec@ret@host/a", "https://host/a"),
            ("https://[::1]/a@v1", "https://[::1]/a@v1"),
            ("oci://host/a@sha256:0f", "oci://host/a@sha256:0f"),
        ] {
            assert_eq!(without_credentials(url), expected);
            assert_eq!(
                without_credentials_in(&format!("get \"{url}\": 404\nfrom {url}")),
                format!("get \"{expected}\": 404\nfrom {expected}")
            );
        }
    }
}
