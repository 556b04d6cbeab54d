//! Finds values that would be applied still encrypted, or as `render` has hidden them.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use moorline_json::Value;
use moorline_object::{GroupKind, kinds};
use moorline_verdict::annotations::{self, Finding};

use super::finding;
use crate::merge::diff::field_path;

/// What `render` prints for a decrypted value. It is not base64, so no tool can apply it in a Secret.
pub const CONCEALED: &str = "ENC[hidden by moorline render]";

const ENCRYPTED: &str = "ENC[AES256_GCM,data:";
/// How a value starts that a template has encoded, wherever it is put.
const ENCODED: &str = "RU5DW0FFUzI1Nl9HQ00sZGF0YT";

/// One finding stands for all of an object's.
pub(super) fn check(body: &Value) -> Option<Finding> {
    let is_secret = kinds::is_secret(&GroupKind::of(body));
    let holding = |test: &dyn Fn(&str) -> bool| {
        let in_base64 = |text: &str| {
            let bytes = BASE64_STANDARD.decode(text.replace(['\r', '\n'], ""));
            bytes.is_ok_and(|bytes| test(&String::from_utf8_lossy(&bytes)))
        };
        let encoded = if is_secret { "data" } else { "binaryData" };
        let found = find(body, test).or_else(|| {
            let mut path = find(&body[encoded], &in_base64)?;
            path.push(Step::Key(encoded));
            Some(path)
        });
        found.map(|path| spell(&path))
    };
    if let Some(field) = holding(&|text| text.contains(CONCEALED)) {
        let message = format!(
            "{field} was hidden by `render`, whose output is then only for reading; give the chart or kustomization itself to this command"
        );
        return Some(finding(field, message));
    }
    // Something in the cluster decrypts these.
    if body["kind"] == "SopsSecret" || annotations::get(body, "keep-encrypted") == Some("true") {
        return None;
    }
    let field = holding(&|text| text.contains(ENCODED) || has_encrypted_value(text))?;
    let message = format!(
        "{field} is still encrypted with SOPS, and would be applied as it is; give the encrypted file itself, with its `sops` key, to -f, --values or a kustomization under -k. If the application decrypts it, annotate the object with moorline.dev/keep-encrypted: \"true\""
    );
    Some(finding(field, message))
}

/// A text that only speaks of the format, as a CRD's description may, has no base64 there.
fn has_encrypted_value(text: &str) -> bool {
    let is_base64 = |c: char| c.is_ascii_alphanumeric() || "+/=".contains(c);
    let mut rests = text.split(ENCRYPTED).skip(1);
    rests.any(|rest| {
        rest.starts_with(is_base64) && rest.trim_start_matches(is_base64).starts_with(",iv:")
    })
}

enum Step<'a> {
    Key(&'a str),
    Index(usize),
}

/// The way to the first text that passes the test, last step first.
fn find<'a>(value: &'a Value, test: &dyn Fn(&str) -> bool) -> Option<Vec<Step<'a>>> {
    let below = |step, child| {
        let mut path = find(child, test)?;
        path.push(step);
        Some(path)
    };
    match value {
        Value::String(text) => test(text).then(Vec::new),
        Value::Array(items) => (0..)
            .zip(items)
            .find_map(|(at, it)| below(Step::Index(at), it)),
        Value::Object(entries) => entries.iter().find_map(|(key, it)| match test(key) {
            true => Some(Vec::new()),
            false => below(Step::Key(key), it),
        }),
        _ => None,
    }
}

fn spell(path: &[Step<'_>]) -> String {
    path.iter()
        .rev()
        .fold(String::new(), |parent, step| match step {
            Step::Key(key) => field_path(&parent, key),
            Step::Index(at) => format!("{parent}[{at}]"),
        })
}

#[cfg(test)]
mod tests {
    use moorline_json::json;

    use super::*;

    const VALUE: &str = "ENC[AES256_GCM,data:aGk=,iv:aGk=,tag:aGk=,type:str]";

    fn field(kind: &str, mut body: Value) -> Option<String> {
        (body["apiVersion"], body["kind"]) = (json!("v1"), json!(kind));
        check(&body).map(|found| found.field)
    }

    #[test]
    fn an_encrypted_value_is_found_plain_within_text_and_in_base64() {
        let [whole, within] = [VALUE, &format!("a={VALUE}")].map(|it| BASE64_STANDARD.encode(it));
        for (kind, body, expected) in [
            (
                "Pod",
                json!({"args": ["a", format!("-p={VALUE}")]}),
                "args[1]",
            ),
            ("Secret", json!({"data": {"a.env": within}}), "data[a.env]"),
            (
                "ConfigMap",
                json!({"binaryData": {"a": within}}),
                "binaryData.a",
            ),
            ("Widget", json!({"spec": {"a": whole}}), "spec.a"),
        ] {
            assert_eq!(field(kind, body).as_deref(), Some(expected));
        }
        assert_eq!(
            field("Pod", json!({"a": "like ENC[AES256_GCM,data:...]"})),
            None
        );
    }

    #[test]
    fn ciphertext_may_be_meant_and_a_hidden_value_never_is() {
        let metadata = json!({"annotations": {"moorline.dev/keep-encrypted": "true"}});
        let kept = |value| field("Pod", json!({"metadata": metadata, "a": value}));
        assert_eq!(kept(VALUE), None);
        assert_eq!(kept(CONCEALED).as_deref(), Some("a"));
        assert_eq!(field("SopsSecret", json!({"a": VALUE})), None);
    }
}
