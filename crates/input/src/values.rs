//! One values file of a chart.

use moorline_json::Value;
use moorline_manifest::{Dialect, InputError, Source, decode, yaml};

use crate::sops::{self, Keys};

/// It has no `Debug`, since any of it may be secret.
#[derive(Default)]
pub struct Values {
    /// Mappings, weakest first.
    pub documents: Vec<Value>,
    /// The values that were encrypted.
    pub decrypted: Vec<String>,
}

/// Reads YAML or JSON, and decrypts it if it is a SOPS file.
pub fn read(name: &str, text: String) -> Result<Values, InputError> {
    let at = |line, message: String| Source::named(name).at_line(line).problem(message);
    let text = decode(text.as_bytes()).map_err(|error| at(error.line, error.to_string()))?;
    let parsed =
        yaml::parse(&text, Dialect::Kubectl).map_err(|error| at(error.line, error.to_string()))?;
    let mut decrypted = sops::documents(&mut Keys::default(), name, &text, false)?;
    let mut documents = Vec::new();
    for root in parsed.into_iter().map(|it| decrypted.next_for(it.root)) {
        // A template could hash it, and nothing later would know it for ciphertext.
        if let Some(line) = sops::orphan_in(&root) {
            let message = "this value is encrypted with SOPS, but the file has no `sops` key to decrypt it with; restore the file";
            return Err(at(line, message.to_owned()));
        }
        match &root.value {
            yaml::Value::Null => {}
            yaml::Value::Mapping(_) => documents.push(root.to_json()),
            other => {
                let found = other.description();
                let message = format!(
                    "the document is {found}, and values are a mapping; write them as `key: value` lines"
                );
                return Err(at(root.line, message));
            }
        }
    }
    Ok(Values {
        documents,
        decrypted: decrypted.values,
    })
}

#[cfg(test)]
mod tests {
    use moorline_json::json;

    use super::*;

    #[test]
    fn each_mapping_is_a_document_and_anything_else_is_refused_with_its_line() {
        let documents = |text: &str| read("v.yaml", text.to_owned()).map(|it| it.documents);
        assert_eq!(documents("# none\n").unwrap().len(), 0);
        assert_eq!(
            documents("a: yes\nsops: {enabled: true}\n---\n---\n{\"a\": null}").unwrap(),
            [
                json!({"a": true, "sops": {"enabled": true}}),
                json!({"a": null})
            ]
        );
        let orphan = "a: 1\nb: 'ENC[AES256_GCM,data:aGk=,iv:aGk=,tag:aGk=,type:str]'\n";
        assert_eq!(documents(orphan).unwrap_err().source.line(), 2);
        assert!(documents(&format!("{orphan}forOperator: {{sops: {{mac: a}}}}")).is_ok());
        let refusal = documents("a: 1\n---\nb=hunter2\n").unwrap_err().to_string();
        assert!(refusal.starts_with("v.yaml:3: the document is a string"));
    }
}
