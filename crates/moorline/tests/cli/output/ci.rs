//! JUnit, and GitHub's annotations and step summary.

use super::{HOSTILE, IMPATIENT};
use crate::support::manifests::{config_map, deployment};
use crate::support::{Launch, Project};

#[test]
fn a_failure_reaches_junit_and_github_as_mere_text() {
    let project = Project::new("ci");
    project.write(
        "app/a,b.yaml",
        config_map("a", "1") + &deployment("web", 1, &[HOSTILE, "exit=3", "ready-after=1h"]),
    );
    project.write("summary.md", "earlier\n");
    let run = project
        .moorline(&format!(
            "deploy NS -f a,b.yaml --junit reports/junit.xml {IMPATIENT}"
        ))
        .current_dir(project.path("app"))
        .env("GITHUB_ACTIONS", "true")
        .env("GITHUB_WORKSPACE", project.path(""))
        .env("GITHUB_STEP_SUMMARY", project.path("summary.md"))
        .run();
    assert_eq!(run.exits(1).omits(&["\x1b", "\r", "##["]).stdout, "");
    let commands: Vec<_> = run
        .stderr
        .lines()
        .filter(|line| line.trim_start().starts_with("::"))
        .collect();
    assert_eq!(commands.len(), 1, "{run}");
    let start =
        "::error file=app/a%2Cb.yaml,line=9::Deployment/web: container app exited with code 3";
    assert!(
        commands[0].starts_with(start) && commands[0].contains("boom"),
        "{run}"
    );

    let summary = project.read("summary.md");
    let outside: String = summary.split("``````").step_by(2).collect();
    assert!(
        summary.starts_with("earlier\n") && summary.contains("<b>"),
        "{summary}"
    );
    assert!(
        outside.contains("**Failed.**") && !outside.contains("<b>"),
        "{summary}"
    );

    let xml = project.read("app/reports/junit.xml");
    let junit = roxmltree::Document::parse(&xml).unwrap();
    let totals =
        ["tests", "failures", "errors"].map(|name| junit.root_element().attribute(name).unwrap());
    assert_eq!(totals, ["2", "1", "0"]);
    let failure = junit
        .descendants()
        .find(|node| node.has_tag_name("failure"))
        .unwrap();
    assert_eq!(
        failure.parent().unwrap().attribute("name"),
        Some("Deployment/web")
    );
    assert!(failure.text().unwrap().contains("<b>&]]>"), "{xml}");
}

#[test]
fn a_refusal_is_annotated_at_its_line_and_is_no_pass_in_junit() {
    let project = Project::new("ci");
    project.write(
        "a.yaml",
        config_map("a", "1").replace("\ndata:", "\ndatum:"),
    );
    let run = project
        .moorline("deploy NS -f a.yaml --junit junit.xml")
        .env("GITHUB_ACTIONS", "true")
        .run();
    run.exits(1)
        .says(&["::error file=a.yaml,line=6::", "datum"]);
    let xml = project.read("junit.xml");
    assert_eq!(
        roxmltree::Document::parse(&xml)
            .unwrap()
            .root_element()
            .attribute("errors"),
        Some("1")
    );
    project
        .moorline("deploy NS -f a.yaml")
        .run()
        .exits(1)
        .omits(&["::error"]);
}

#[test]
fn a_report_that_cannot_be_written_does_not_change_the_verdict() {
    let project = Project::new("ci");
    project.write("a.yaml", config_map("a", "1"));
    let run = project
        .moorline("deploy NS -f a.yaml --junit a.yaml/junit.xml")
        .run();
    run.exits(0).says(&["cannot write to a.yaml/junit.xml"]);
}
