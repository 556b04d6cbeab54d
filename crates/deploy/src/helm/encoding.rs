//! Helm stores a release as gzipped JSON, in base64 of its own within the Secret's.

use std::io::{BufReader, Read};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use moorline_json::{Value, json};
use moorline_manifest::limits::INPUT_BYTES;
use moorline_manifest::{Document, Source, parse_chart};
use moorline_object::Fields;

pub(crate) fn decode(secret: &Value) -> Option<Value> {
    let text = BASE64_STANDARD.decode(secret["data"]["release"].text());
    let packed = BASE64_STANDARD.decode(text.ok()?).ok()?;
    let json = flate2::bufread::GzDecoder::new(&*packed).take(INPUT_BYTES as u64);
    serde_json::from_reader(BufReader::new(json))
        .ok()
        .filter(Value::is_object)
}

/// The Secret for a release.
pub(crate) fn record(release: &Value) -> Value {
    let (json, mut packed) = (release.to_string(), Vec::new());
    // Reading from memory cannot fail.
    let _ = flate2::bufread::GzEncoder::new(json.as_bytes(), Compression::best())
        .read_to_end(&mut packed);
    let (name, version) = (release["name"].text(), release["version"].to_string());
    let labels = json!({"owner": "helm", "name": name, "status": release["info"]["status"], "version": version});
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "type": "helm.sh/release.v1",
        "metadata": {"name": format!("sh.helm.release.v1.{name}.v{version}"), "labels": labels},
        "data": {"release": BASE64_STANDARD.encode(BASE64_STANDARD.encode(packed))},
    })
}

/// Its objects and its hooks, as far as they can be read.
pub(crate) fn documents(release: &Value) -> Vec<Document> {
    let hooks = release["hooks"]
        .items()
        .iter()
        .map(|hook| &hook["manifest"]);
    let texts = [&release["manifest"]]
        .into_iter()
        .chain(hooks)
        .map(|it| it.text().to_owned());
    let source = Source::named(&format!("Helm's revision {}", release["version"]));
    parse_chart(&source, texts, &|name| (name.to_owned(), None)).documents
}
