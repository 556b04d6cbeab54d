//! ActiveSupport's string methods, for ASCII text.

use super::string::SPACES;

pub(super) fn inflect(text: &str, name: &str) -> Option<String> {
    if name != "dasherize" && (!text.is_ascii() || text.contains('\0')) {
        return None;
    }
    Some(match name {
        "dasherize" => text.replace('_', "-"),
        "underscore" => underscore(text),
        "parameterize" => {
            let words = text
                .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
                .filter(|word| !word.is_empty());
            words.collect::<Vec<_>>().join("-").to_ascii_lowercase()
        }
        "camelize"
            if text
                .chars()
                .all(|c| matches!(c, 'a'..='z' | '0'..='9' | '_')) =>
        {
            text.split('_').map(upcase_first).collect()
        }
        "squish" => text
            .split(SPACES)
            .filter(|word| !word.is_empty())
            .collect::<Vec<_>>()
            .join(" "),
        "upcase_first" => upcase_first(text),
        _ => return None,
    })
}

pub(super) fn upcase_first(text: &str) -> String {
    let mut characters = text.chars();
    characters
        .next()
        .map(|first| first.to_ascii_uppercase())
        .into_iter()
        .chain(characters)
        .collect()
}

fn underscore(text: &str) -> String {
    let text = text.replace("::", "/");
    let mut out = String::new();
    let mut previous = ' ';
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        let ends_acronym = previous.is_ascii_uppercase()
            && characters.peek().is_some_and(char::is_ascii_lowercase);
        if character.is_ascii_uppercase()
            && (previous.is_ascii_lowercase() || previous.is_ascii_digit() || ends_acronym)
        {
            out.push('_');
        }
        out.push(if character == '-' {
            '_'
        } else {
            character.to_ascii_lowercase()
        });
        previous = character;
    }
    out
}
