//! Label selectors as krane writes them: `key=value,key=value`.

use std::collections::BTreeMap;

use super::Profile;

/// krane takes an empty selector as none, and a bare key as `key=`. Both are usually an unset shell
/// variable or a misunderstanding, and change what is pruned, so the default profile refuses them.
pub(crate) fn parse_selector(
    text: &str,
    profile: Profile,
) -> Result<BTreeMap<String, String>, String> {
    let invalid = |why: &str| {
        format!("--selector {text:?} is invalid: {why}; write it as key=value,key=value")
    };
    let lenient = profile == Profile::Krane;
    let pairs = text.trim_end_matches(',');
    if pairs.is_empty() {
        return if lenient {
            Ok(BTreeMap::new())
        } else {
            Err(invalid("it is empty"))
        };
    }
    let pair = |pair: &str| match pair.split_once('=').unwrap_or((pair, "")) {
        (key, _) if key.trim().is_empty() => Err(invalid("key is blank")),
        (key, _) if key.ends_with('!') => Err(invalid("!= selectors are not supported")),
        (_, value) if value.starts_with('=') => Err(invalid("== selectors are not supported")),
        (key, _) if key == pair && !lenient => Err(invalid(&format!("{key} has no value"))),
        (key, value) => Ok((key.to_owned(), value.to_owned())),
    };
    pairs.split(',').map(pair).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_at_the_first_equals_sign_and_the_last_duplicate_wins() {
        let labels = parse_selector("a=1,b=x=y, c=,a=2,bare,", Profile::Krane).unwrap();
        let labels: Vec<_> = labels
            .iter()
            .map(|(k, v)| (k.as_str(), v.as_str()))
            .collect();
        assert_eq!(labels, [(" c", ""), ("a", "2"), ("b", "x=y"), ("bare", "")]);
    }

    #[test]
    fn refuses_what_is_not_an_equality() {
        for text in ["=v", "a=b,,c=d", "a!=b", "a==b"] {
            assert!(parse_selector(text, Profile::Krane).is_err(), "{text}");
        }
        for text in ["", "bare"] {
            assert!(parse_selector(text, Profile::Krane).is_ok(), "{text}");
            assert!(parse_selector(text, Profile::Default).is_err(), "{text}");
        }
    }
}
