//! Finds a word in a chart's text.

pub(super) fn has_word(text: &[u8], word: &str) -> bool {
    let mut words = text.split(|it| !it.is_ascii_alphanumeric());
    words.any(|it| it == word.as_bytes())
}

/// Whether it has this API group or version, other than in a path or as a part of a longer name.
pub(super) fn has_api(text: &[u8], api: &str) -> bool {
    let text = String::from_utf8_lossy(text);
    let is_of_name = |it: char| it.is_ascii_alphanumeric() || it == '.' || it == '-';
    text.match_indices(api).any(|(at, _)| {
        !text[..at].ends_with(|it| is_of_name(it) || it == '/')
            && !text[at + api.len()..].starts_with(is_of_name)
    })
}

/// Whether it stands between `{{` and `}}`, and in no comment.
pub(super) fn has_in_action(text: &[u8], word: &str) -> bool {
    let text = String::from_utf8_lossy(text);
    let mut rest = &*text;
    while let Some((_, action)) = rest.split_once("{{") {
        let is_comment = action.trim_start_matches(['-', ' ']).starts_with("/*");
        let end = match is_comment {
            true => action.find("*/"),
            false => end_of(action),
        };
        let (action, after) = action.split_at(end.unwrap_or(action.len()));
        if !is_comment && has_word(action.as_bytes(), word) {
            return true;
        }
        rest = after;
    }
    false
}

/// The braces that are in no string.
fn end_of(action: &str) -> Option<usize> {
    let (bytes, mut quote, mut is_escaped) = (action.as_bytes(), None, false);
    (0..bytes.len()).find(|at| {
        match (quote, bytes[*at]) {
            _ if std::mem::take(&mut is_escaped) => {}
            (Some(b'"'), b'\\') => is_escaped = true,
            (Some(open), byte) if open == byte => quote = None,
            (None, byte @ (b'"' | b'`')) => quote = Some(byte),
            (None, b'}') => return bytes.get(at + 1) == Some(&b'}'),
            _ => {}
        }
        false
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_api_is_found_wherever_it_stands_whole() {
        for (text, expected) in [
            (r#"Has "metrics.k8s.io/v1/PodMetrics""#, true),
            ("--set=api=metrics.k8s.io/v1", true),
            ("apis: [metrics.k8s.io/v1]", true),
            ("custom.metrics.k8s.io/v1", false),
            ("metrics.k8s.io/v1beta1", false),
            ("/apis/metrics.k8s.io/v1", false),
        ] {
            let found = has_api(text.as_bytes(), "metrics.k8s.io/v1");
            assert_eq!(found, expected, "{text}");
        }
    }

    #[test]
    fn prose_and_comments_call_no_function() {
        for (text, expected) in [
            ("It is now {{ .Values.state }}, for now", false),
            ("{{- /* for now */ -}} now", false),
            ("{{ .a }} {{ now | date \"2006\" }}", true),
            (r#"{{ printf "\"}}%s" now }}"#, true),
        ] {
            assert_eq!(has_in_action(text.as_bytes(), "now"), expected, "{text}");
        }
    }
}
