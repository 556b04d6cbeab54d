#![no_main]

use std::collections::BTreeSet;

use moorline_hostunit::{Spec, UnitFile, UnitName, to_manifest};

// The first line is the file's name.
libfuzzer_sys::fuzz_target!(|input: &str| {
    let (name, text) = input.split_once('\n').unwrap_or((input, ""));
    let _ = UnitName::parse(name);
    let Ok(name) = UnitName::deployable(name) else {
        return;
    };
    // These become paths on every host.
    let is_one_component =
        |name: &str| !name.contains(['/', '\0']) && !["", ".", ".."].contains(&name);
    assert!(is_one_component(name.as_str()));
    let file = UnitFile::parse(text);
    for folder in file.install_folders(&name) {
        assert!(is_one_component(&folder), "{folder}");
    }
    file.behaviour();
    match to_manifest(&name, text, &BTreeSet::from_iter(file.triggers(&name))) {
        Ok(Some(manifest)) => assert_eq!(Spec::of(&manifest).unwrap().text, text),
        Ok(None) => assert!(name.is_template(), "only a template has no object"),
        Err(mistakes) => {
            let lines = text.split(['\n', '\r', '\0']).count();
            assert!(mistakes.iter().all(|mistake| mistake.line <= lines));
        }
    }
});
