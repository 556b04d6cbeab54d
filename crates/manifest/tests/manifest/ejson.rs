use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;

use moorline_json::{Value, json};
use moorline_manifest::ejson::{self, Error, KeyFolder, PrivateKey};
use moorline_manifest::{Dialect, Document, FileKind, InputError, Loaded, parse};

use crate::{ask, assert_problems, file, skipped};

/// Opens each value of `open` and seals each of `seal`, under a new sender key every time.
const PYNACL: &str = "
import base64, json, sys
from nacl.public import Box, PrivateKey, PublicKey
job = json.loads(sys.stdin.buffer.read())
key = PrivateKey(bytes.fromhex(job['key']))
def opened(value):
    sender, nonce, box = map(base64.b64decode, value[len('EJ[1:'):-1].split(':'))
    return Box(key, PublicKey(sender)).decrypt(box, nonce).decode()
def sealed(text):
    sender = PrivateKey.generate()
    box = Box(sender, key.public_key).encrypt(text.encode())
    fields = [bytes(sender.public_key), box.nonce, box.ciphertext]
    return 'EJ[1:%s]' % ':'.join(base64.b64encode(field).decode() for field in fields)
print(json.dumps({'public': bytes(key.public_key).hex(),
    'opened': [opened(v) for v in job['open']], 'sealed': [sealed(t) for t in job['seal']]}))
";

fn key() -> PrivateKey {
    PrivateKey::parse(&format!(" {}\n", "a1".repeat(32))).unwrap()
}

/// The secrets start on line 2.
fn ejson_file(secrets: &str) -> String {
    format!(
        "{{\"_public_key\": \"{}\", \"kubernetes_secrets\": {{\n{secrets}\n}}}}",
        key().public_key()
    )
}

fn load(text: &str) -> Loaded {
    parse(
        vec![file("secrets.ejson", FileKind::Ejson, text)],
        Dialect::Krane,
    )
}

fn secrets(text: &str, selector: &[(&str, &str)]) -> Result<Vec<Document>, Vec<InputError>> {
    let labels = selector
        .iter()
        .map(|&(name, value)| (name.to_owned(), value.to_owned()))
        .collect();
    load(text).secrets_files[0].secrets(&key(), &labels)
}

fn encrypted(secrets: &str) -> String {
    ejson::encrypt(&ejson_file(secrets)).unwrap()
}

#[test]
fn both_directions_agree_with_pynacl() {
    if skipped("nacl") {
        return;
    }
    let key = PrivateKey::generate().unwrap();
    let texts = json!([
        "",
        "hunter2",
        "line\nbreak \"quoted\" \\ \0",
        "pässword 😀",
        "x".repeat(5000)
    ]);
    let ours =
        ejson::encrypt(&json!({"_public_key": key.public_key(), "values": texts}).to_string())
            .unwrap();
    let ours: Value = serde_json::from_str(&ours).unwrap();
    let theirs = ask(
        "/usr/bin/python3",
        &["-c", PYNACL],
        &json!({"key": *key.expose(), "open": ours["values"], "seal": texts}),
    );
    assert_eq!(theirs["public"], key.public_key());
    assert_eq!(theirs["opened"], texts);
    let decrypted = ejson::decrypt(
        &json!({"_public_key": theirs["public"], "values": theirs["sealed"]}).to_string(),
        &key,
    )
    .unwrap();
    assert_eq!(
        serde_json::from_str::<Value>(&decrypted).unwrap()["values"],
        texts
    );
}

#[test]
fn encryption_changes_only_the_values_that_are_due() {
    let plain = format!(
        "\u{feff}{{\r\n\t\"z\" :  \"HIDE\",\"n\": [1.50, null, \"HIDE\"],\r\n\t\"_note\": [\"keep\", {{\"inner\": \"HIDE\"}}, \"keep\"],\r\n\"_public_key\":\"{}\"}}  \r\n",
        key().public_key()
    );
    let encrypted = ejson::encrypt(&plain).unwrap();
    let shape: Vec<_> = encrypted
        .split('"')
        .map(|part| {
            if part.starts_with("EJ[1:") {
                "HIDE"
            } else {
                part
            }
        })
        .collect();
    assert_eq!(shape.join("\""), plain);
    assert!(!encrypted.contains("HIDE"));
    assert_eq!(ejson::encrypt(&encrypted).unwrap(), encrypted);
    assert_eq!(*ejson::decrypt(&encrypted, &key()).unwrap(), plain);
}

#[test]
fn a_pasted_certificate_may_span_lines() {
    let decrypted = ejson::decrypt(&encrypted("\"pem\": \"one\r\ntwo\n\""), &key()).unwrap();
    assert_eq!(*decrypted, ejson_file(r#""pem": "one\ntwo\n""#));
}

#[test]
fn a_damaged_value_is_not_encrypted_again() {
    assert!(matches!(
        ejson::encrypt(&ejson_file(r#""a": "EJ[1:cut""#)),
        Err(Error::Malformed { line: 2 })
    ));
}

#[test]
fn a_secret_gets_its_type_labels_and_base64_data() {
    let text = encrypted(
        r#""db": {"_type": "Opaque", "data": {"password": "hunter2", "_user": "admin", "__x": ""}}"#,
    );
    let documents = secrets(&text, &[("app", "web")]).unwrap();
    assert_eq!(documents[0].source.to_string(), "secrets.ejson:2");
    assert_eq!(
        documents[0].body,
        json!({
            "apiVersion": "v1", "kind": "Secret", "type": "Opaque",
            "metadata": {"name": "db", "labels": {"app": "web", "name": "db"}},
            "data": {"password": "aHVudGVyMg==", "user": "YWRtaW4=", "_x": ""},
        })
    );
}

#[test]
fn the_name_label_yields_to_the_selector_and_is_left_out_when_too_long() {
    let metadata = |name: &str, selector| {
        let text = encrypted(&format!(
            r#""{name}": {{"_type": "Opaque", "data": {{"_a": "b"}}}}"#
        ));
        secrets(&text, selector).unwrap()[0].body["metadata"].clone()
    };
    assert_eq!(
        metadata("db", &[("name", "web")])["labels"],
        json!({"name": "web"})
    );
    assert_eq!(
        metadata(&"a".repeat(63), &[])["labels"]["name"],
        "a".repeat(63)
    );
    assert_eq!(metadata(&"a".repeat(64), &[]).get("labels"), None);
}

#[test]
fn every_incomplete_secret_is_reported() {
    let text = encrypted(
        "\"a\": {\"data\": {}},\n\"b\": {\"_type\": \"Opaque\", \"data\": [\"x\"]},\n\"c\": {\"_type\": \"Opaque\", \"data\": {\n\"MARKER\": 7654321}}",
    );
    let problems = secrets(&text, &[]).unwrap_err();
    assert_problems(
        &problems,
        &[
            (
                ":2",
                "Generation of Kubernetes secrets from ejson failed: Ejson incomplete for secret a: secret type unspecified",
            ),
            (":2", "Ejson incomplete for secret a: no data provided"),
            (":3", "Data for secret b was invalid"),
            (":5", "Data for secret c was invalid"),
        ],
    );
    assert!(
        !["MARKER", "7654321"]
            .iter()
            .any(|secret| format!("{problems:?}").contains(secret))
    );
}

#[test]
fn every_value_that_cannot_be_decrypted_is_reported_without_being_shown() {
    let stranger = PrivateKey::generate().unwrap().public_key();
    let foreign =
        ejson::encrypt(&json!({"_public_key": stranger, "v": "MARKER"}).to_string()).unwrap();
    let foreign = &serde_json::from_str::<Value>(&foreign).unwrap()["v"];
    let text = ejson_file(&format!(
        "\"a\": \"MARKER\",\n\"b\": {foreign},\n\"c\": \"EJ[1:MARKER]\""
    ));
    let problems = secrets(&text, &[]).unwrap_err();
    assert_problems(
        &problems,
        &[
            (":2", "not encrypted"),
            (":3", "cannot be decrypted"),
            (":4", "cut short"),
        ],
    );
    assert!(!format!("{problems:?}{:?}", load(&text)).contains("MARKER"));
}

#[test]
fn a_wrong_or_broken_private_key_is_called_so() {
    let loaded = load(&encrypted(r#""a": {}"#));
    assert_eq!(loaded.secrets_files[0].public_key(), key().public_key());
    let problems = loaded.secrets_files[0]
        .secrets(&PrivateKey::generate().unwrap(), &BTreeMap::new())
        .unwrap_err();
    assert_problems(
        &problems,
        &[("secrets.ejson", "does not belong to the public key")],
    );
    for text in [
        "a1".repeat(31),
        "a1".repeat(33),
        "é".repeat(32),
        "+1".repeat(32),
    ] {
        assert!(matches!(PrivateKey::parse(&text), Err(Error::PrivateKey)));
    }
    assert_eq!(format!("{:?}", key()), "PrivateKey(..)");
}

#[test]
fn a_file_without_secrets_is_empty_with_a_warning() {
    let loaded = load(&ejson_file(""));
    assert_problems(
        &loaded.warnings,
        &[("secrets.ejson", "No secrets will be created")],
    );
    assert!(loaded.secrets_files[0].is_empty());
    assert!(secrets(&ejson_file(""), &[]).unwrap().is_empty());
}

#[test]
fn a_secret_named_twice_gets_a_warning() {
    assert_problems(
        &load(&ejson_file("\"a\": {},\n\"a\": {}")).warnings,
        &[(":3", "also set on line 2")],
    );
}

#[test]
fn the_key_folder_holds_one_private_file_per_public_key() {
    let temporary = tempfile::tempdir().unwrap();
    let folder = KeyFolder::locate(Some(temporary.path().join("keys")));
    let public_key = key().public_key();
    assert!(matches!(
        folder.read(&public_key),
        Err(Error::ReadKey { .. })
    ));
    let path = folder.write(&key()).unwrap();
    assert_eq!(path, temporary.path().join("keys").join(&public_key));
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o400);
    assert_eq!(
        *folder.read(&public_key.to_uppercase()).unwrap().expose(),
        "a1".repeat(32)
    );
    assert!(matches!(folder.write(&key()), Err(Error::WriteKey { .. })));
    assert!(matches!(
        folder.read("../keys"),
        Err(Error::PublicKey { .. })
    ));
}
