//! Checks a Secret here, because the server's messages about one quote its values.

use base64::Engine;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use base64::prelude::BASE64_STANDARD;
use moorline_json::{Map, Value};
use moorline_object::fields;
use moorline_verdict::annotations::Finding;

use super::finding;

/// As lenient as the server's decoder.
const GO_BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
);

/// Moves `stringData` into `data`: a key removed from `stringData` would survive an apply.
pub(super) fn fold_string_data(secret: &mut Value) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut data = Map::new();
    for section in ["data", "stringData"] {
        let entries = match fields::remove(secret, &[section]) {
            Some(Value::Object(entries)) => entries,
            None | Some(Value::Null) => continue,
            Some(_) => {
                findings.push(finding(
                    section,
                    format!("{section} must be a map of `key: value` lines"),
                ));
                continue;
            }
        };
        for (key, value) in entries {
            match encode(section, &key, &value) {
                Ok(_) if value.is_null() => {}
                Ok(encoded) => data.insert(key, encoded.into()),
                Err(message) => findings.push(finding(format!("{section}[{key}]"), message)),
            }
        }
    }
    if !data.is_empty() {
        fields::set(secret, &["data"], data.into());
    }
    findings
}

fn encode(section: &str, key: &str, value: &Value) -> Result<String, String> {
    // A missing space after the colon turns the value into part of the key, so a bad key is not shown.
    if key.is_empty()
        || !key
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    {
        return Err(format!(
            "a key of {section} has characters other than letters, digits, `-`, `_` and `.`; is a space missing after its colon?"
        ));
    }
    let text = match value {
        Value::String(text) => text,
        Value::Null => return Ok(String::new()),
        Value::Number(_) => {
            return Err(format!(
                "{section}.{key} must be a string, not a number; put the value in quotes"
            ));
        }
        Value::Bool(_) => {
            return Err(format!(
                "{section}.{key} must be a string, not a boolean; put the value in quotes"
            ));
        }
        _ => {
            return Err(format!(
                "{section}.{key} must be a string, not a list or map; put the value in quotes or a `|` block"
            ));
        }
    };
    if section == "stringData" {
        return Ok(BASE64_STANDARD.encode(text));
    }
    match GO_BASE64.decode(text.replace(['\r', '\n'], "")) {
        Ok(bytes) => Ok(BASE64_STANDARD.encode(bytes)),
        Err(_) => Err(format!(
            "data.{key} is not valid base64; encode the value, or move it to stringData"
        )),
    }
}

#[cfg(test)]
mod tests {
    use moorline_json::json;

    use super::*;

    #[test]
    fn string_data_is_sent_as_data_and_wins() {
        let mut secret = json!({"data": {"a": "b2xk", "wrapped": "aG\nk=\n"}, "stringData": {"a": "new", "blank": null}});
        assert_eq!(fold_string_data(&mut secret), []);
        assert_eq!(secret, json!({"data": {"a": "bmV3", "wrapped": "aGk="}}));
    }

    #[test]
    fn faults_name_the_key_and_never_the_value() {
        let mut secret =
            json!({"data": {"raw": "hunter2!"}, "stringData": {"pin": 4815, "pass:hunter2": null}});
        let messages: Vec<String> = fold_string_data(&mut secret)
            .into_iter()
            .map(|found| found.message)
            .collect();
        assert_eq!(messages.len(), 3);
        assert!(
            messages[0].contains("data.raw is not valid base64")
                && messages[2].contains("stringData.pin must be a string")
        );
        assert!(
            !messages.concat().contains("hunter2") && !messages.concat().contains("4815"),
            "{messages:?}"
        );
    }
}
