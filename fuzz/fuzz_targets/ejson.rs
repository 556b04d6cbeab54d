#![no_main]

use std::collections::BTreeMap;
use std::sync::LazyLock;

use moorline_manifest::ejson::{PrivateKey, decrypt, encrypt};
use moorline_manifest::{Dialect, FileKind, InputFile, parse};
use serde_json::Value;

static KEY: LazyLock<(PrivateKey, String)> = LazyLock::new(|| {
    let key = PrivateKey::parse(&"42".repeat(32)).unwrap();
    let public = key.public_key();
    (key, public)
});

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (key, public) = &*KEY;
    let text = text.replacen("KEY", public, 1);
    let _ = decrypt(&text, key);
    let Ok(encrypted) = encrypt(&text) else {
        return;
    };
    if text.contains(public) && !text.contains("EJ[") {
        let decrypted = decrypt(&encrypted, key);
        // serde_json is the independent reader.
        if let Ok(before) = serde_json::from_str::<Value>(&text)
            && before["_public_key"] == **public
        {
            let after: Value = serde_json::from_str(&decrypted.unwrap()).unwrap();
            assert_eq!(after, before);
        }
    }
    let file = InputFile {
        name: "secrets.ejson".to_owned(),
        path: None,
        kind: FileKind::Ejson,
        text: encrypted,
    };
    for secrets in parse(vec![file], Dialect::Kubectl).secrets_files {
        let _ = secrets.secrets(key, &BTreeMap::new());
    }
});
