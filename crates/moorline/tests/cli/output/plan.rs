//! A plan as text and as Markdown.

use crate::support::manifests::{config_map, deployment};
use crate::support::{Launch, Project};

fn secret(value: &str) -> String {
    format!(
        "---\napiVersion: v1\nkind: Secret\nmetadata: {{name: s}}\nstringData: {{password: {value}}}\n"
    )
}

#[test]
fn a_plan_shows_each_change_and_tells_by_its_exit_code() {
    let project = Project::new("plan");
    let before = config_map("old", "1")
        + &config_map("file", "a\nb\nc\n")
        + &secret("hunter-one")
        + &deployment("web", 1, &[]);
    project
        .moorline("deploy NS -f -")
        .input(&before)
        .run()
        .exits(0);
    let plan = |flags: &str, set: &str| {
        project
            .moorline(&format!("plan NS -f - {flags}"))
            .input(set)
            .run()
    };
    let run = plan("--detailed-exitcode", &before);
    assert_eq!(run.exits(0).stdout, "No changes: 4 objects up to date.\n");

    let after = before
        .replace("name: old", "name: new")
        .replace("\\nb", "\\nB")
        .replace("hunter-one", "hunter-two")
        .replace("app:1", "app:2");
    plan("", &after).exits(0);
    for format in ["text", "markdown"] {
        let run = plan(&format!("--detailed-exitcode --output {format}"), &after);
        run.exits(2).prints(&[
            "~ update ConfigMap/file",
            "\n-       b\n+       B\n",
            "+ create ConfigMap/new",
        ]);
        run.prints(&[
            "~ update Deployment/web",
            "pods will restart",
            "\n- ",
            "app:1",
            "\n+ ",
            "app:2",
        ]);
        run.prints(&["Secret/s", "password"])
            .prints(&["- prune ConfigMap/old"])
            .prints(&["3 to update"]);
        run.omits(&["hunter", "aHVudGVy", "\x1b"]);
    }
    let run = plan(
        "--detailed-exitcode",
        &after.replace("app: web", "app: other"),
    );
    run.exits(1)
        .says(&["Deployment/web", "immutable", "would be refused"]);
}

#[test]
fn markdown_is_bounded_and_keeps_values_inside_its_code_blocks() {
    let project = Project::new("markdown");
    let set = |value: &str| {
        (0..30)
            .map(|n| config_map(&format!("c{n}"), value))
            .collect::<String>()
    };
    project
        .moorline("deploy NS -f -")
        .input(&(set("a") + &config_map("old", "1")))
        .run()
        .exits(0);
    let hostile = format!(
        "\n``````\n# Approved @everyone <img>\n{}",
        format!("{}\n", "x".repeat(300)).repeat(80)
    );
    let run = project
        .moorline("plan NS -f - --output markdown")
        .input(&set(&hostile))
        .run();
    run.exits(0).prints(&[
        "30 to update",
        "prune ConfigMap/old",
        "# Approved",
        "did not fit",
    ]);
    assert!(run.stdout.len() < 65_536);
    let outside: String = run.stdout.split("``````").step_by(2).collect();
    assert!(
        outside.contains("did not fit") && !outside.contains("Approved"),
        "{outside}"
    );
}
