#![no_main]

use std::sync::LazyLock;

use moorline_manifest::{FileKind, InputFile};
use moorline_render::{Bindings, Options, Renderer, SystemRuby};

static OPTIONS: LazyLock<Options> = LazyLock::new(|| {
    let bindings = r#"{"env": "production", "replicas": 3, "ratio": 0.5, "debug": false, "nothing": null,
        "huge": 4294967296, "zones": ["a", "b"], "labels": {"app": "web"}, "app": {"name": "shop", "ports": [80]}}"#;
    Options {
        bindings: Bindings::parse(&[bindings.to_owned()]).unwrap(),
        task_id: Some("task".to_owned()),
        ..Options::default()
    }
});

libfuzzer_sys::fuzz_target!(|text: &str| {
    // The built-in evaluator can only read files. A real Ruby must never run what a fuzzer wrote.
    let no_ruby = SystemRuby {
        program: "/dev/null/ruby".into(),
        ..SystemRuby::default()
    };
    let file = InputFile {
        name: "input.yaml.erb".to_owned(),
        path: None,
        kind: FileKind::Erb,
        text: text.to_owned(),
    };
    let renderer = Renderer::new(OPTIONS.clone()).with_ruby(no_ruby);
    match renderer.render(&file) {
        Ok(rendered) => drop(rendered.printable()),
        Err(error) => assert!(!error.to_string().is_empty()),
    }
});
