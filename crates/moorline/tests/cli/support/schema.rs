//! Files against the schemas that editors are given.

use moorline_manifest::{Dialect, yaml};

pub(crate) fn fits(schema: &str, text: &str) -> bool {
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    compiler
        .add_resource("urn:file", serde_json::from_str(schema).unwrap())
        .unwrap();
    let index = compiler.compile("urn:file", &mut schemas).unwrap();
    let file = yaml::parse(text, Dialect::Kubectl).unwrap()[0]
        .root
        .to_json();
    schemas.validate(&serde_json::json!(file), index).is_ok()
}
