//! Compares the built-in evaluator with Ruby's own ERB.

use std::io::Write;
use std::process::{Command, Stdio};

use crate::{options, template, without_ruby};

pub(crate) const BINDINGS: &str = r#"{
    "env": "production", "replicas": 3, "ratio": 0.25, "debug": false, "nothing": null, "huge": 123456789012345678901234567890,
    "zones": ["b", "a", "c"], "ports": [80, 443, 8080],
    "labels": {"app": "web", "tier": "front"},
    "app": {"name": "shop", "limits": {"cpu": "100m", "memory": 512}, "jobs": [{"name": "mail", "count": 2}, {"name": "sync", "count": 1}]}
}"#;

/// Turns any output into one YAML comment, so that it passes the check of the result.
const AS_COMMENT: &str = "\n<% _erbout.replace('# ' + _erbout.dump) %>";

#[derive(Debug, Default)]
pub(crate) struct Agreement {
    pub(crate) rendered: usize,
    /// Both engines found an error in these.
    pub(crate) failed: Vec<String>,
    /// The built-in evaluator left these to Ruby.
    pub(crate) handed_over: Vec<String>,
}

/// Panics if the built-in evaluator gives any answer that is not Ruby's.
pub(crate) fn compare(templates: &[String]) -> Agreement {
    let options = options(&[BINDINGS]);
    let mut agreement = Agreement::default();
    let (mut answered, mut wrapped) = (Vec::new(), Vec::new());
    for text in templates {
        let file = template(&format!("{text}{AS_COMMENT}"));
        match without_ruby(options.clone()).render(&file) {
            // Ruby is not asked about these, since some of them never end.
            Err(ours) if ours.message.contains("needs Ruby") => agreement
                .handed_over
                .push(format!("{text}: {}", ours.message)),
            ours => {
                answered.push((text, ours));
                wrapped.push(file.text);
            }
        }
    }
    let expected = real_erb(&wrapped);
    assert_eq!(expected.len(), answered.len());
    let mut differences = Vec::new();
    for ((text, ours), expected) in answered.into_iter().zip(expected) {
        match (ours, expected) {
            (Ok(ours), Ok(theirs)) if ours.text == theirs => agreement.rendered += 1,
            (Err(ours), Err(_)) if ours.line.is_some() => {
                agreement.failed.push(format!("{text}: {}", ours.message))
            }
            // A stray tag has swallowed the wrapper.
            (Err(ours), Ok(theirs)) if ours.line.is_none() && !theirs.starts_with("# \"") => {}
            (ours, theirs) => differences.push(format!(
                "{text}\n  ours: {:?}\n  Ruby: {theirs:?}",
                ours.map(|ours| ours.text)
            )),
        }
    }
    assert!(
        differences.is_empty(),
        "{} differences:\n{}",
        differences.len(),
        differences[..differences.len().min(40)].join("\n")
    );
    agreement
}

fn real_erb(templates: &[String]) -> Vec<Result<String, String>> {
    let mut ruby = Command::new("ruby")
        .args([
            "-W0",
            "-E",
            "UTF-8",
            "-e",
            include_str!("../../src/system/extensions.rb"),
            "-e",
            include_str!("oracle.rb"),
        ])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .expect("these tests need ruby; set MOORLINE_SKIP=ruby to skip them");
    let request = moorline_json::json!({ "bindings": BINDINGS, "templates": templates });
    ruby.stdin
        .take()
        .unwrap()
        .write_all(request.to_string().as_bytes())
        .unwrap();
    serde_json::from_slice(&ruby.wait_with_output().unwrap().stdout).unwrap()
}
