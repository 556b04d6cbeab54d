//! Help, usage errors, flag spellings, profiles and signals.

use std::io::Write;
use std::process::Stdio;

use crate::support::manifests::{config_map, deployment};
use crate::support::{Launch, Project};

#[test]
fn the_main_help_goes_to_stdout() {
    let project = Project::offline();
    for line in ["", "help", "-h", "--help"] {
        project
            .moorline(line)
            .run()
            .exits(0)
            .prints(&["Usage: moorline", "deploy", "Example:"]);
        project
            .krane(line)
            .run()
            .exits(0)
            .prints(&["Usage: krane", "deploy"]);
    }
}

#[test]
fn the_profile_is_chosen_by_name_variable_or_flag() {
    let project = Project::offline();
    let own = format!("moorline {}\n", env!("CARGO_PKG_VERSION"));
    for line in ["version", "--version"] {
        assert_eq!(project.moorline(line).run().exits(0).stdout, own);
        assert_eq!(project.krane(line).run().exits(0).stdout, "krane 3.9.1\n");
    }
    project
        .moorline("version")
        .env("MOORLINE_PROFILE", "krane")
        .run()
        .prints(&["krane"]);
    project
        .moorline("--profile krane ver")
        .run()
        .prints(&["krane"]);
    project
        .krane("version --profile=default")
        .run()
        .prints(&[&own]);
    project
        .moorline("version")
        .env("MOORLINE_PROFILE", "helm")
        .run()
        .exits(1)
        .says(&["\"helm\""]);
}

#[test]
fn a_usage_error_exits_with_1_and_prints_nothing_on_stdout() {
    let project = Project::offline();
    let cases = [
        ("nonsense", "nonsense"),
        ("deploy", "<NAMESPACE>"),
        ("deploy -f dir ns ctx", "put the namespace first"),
        ("deploy ns ctx extra -f dir", "extra"),
        (
            "deploy ns ctx -f",
            "No value provided for option '--filenames'",
        ),
        ("deploy ns ctx -f dir --prun", "--prun"),
        ("deploy ns ctx -f dir --prune=no", "'no'"),
        ("deploy ns ctx -f dir --jobs soon", "complete, started"),
        ("deploy ns ctx -f dir --history-limit 0", "--history-limit"),
        ("deploy ns ctx -f dir --stable-for=-1s", "negative"),
        (
            "global-deploy ctx -f dir --selector a=b --protected-namespaces x",
            "--protected-namespaces",
        ),
        ("status", "NAMESPACE is required"),
        ("status --global ns ctx", "--global takes no namespace"),
        ("history ns ctx --state-namespace x", "needs --global"),
        ("run ns ctx", "--template"),
        (
            "run ns ctx --template t --command df -h",
            "--command cannot take -h",
        ),
    ];
    for (line, message) in cases {
        let run = project.moorline(line).run();
        assert_eq!(
            run.exits(1)
                .says(&["error: ", message, "Usage: moorline"])
                .stdout,
            ""
        );
        let run = project.krane(line).run();
        assert_eq!(
            run.exits(1)
                .says(&["ERROR: ", message, "\nUsage: krane"])
                .stderr
                .lines()
                .count(),
            2
        );
    }
    for line in [
        "deploy ns -f dir",
        "restart ns",
        "global-deploy ctx -f dir",
        "deploy ns ctx -fdir",
        "r",
    ] {
        project
            .krane(line)
            .run()
            .exits(1)
            .says(&["ERROR: ", "\nUsage: "]);
    }
}

#[test]
fn durations_follow_kranes_grammar() {
    let project = Project::offline();
    let restart = |text| {
        project
            .krane(&format!("restart ns ctx --global-timeout={text}"))
            .run()
    };
    for text in ["300", "0", "1d", "500ms", "1m30", ".5s", "+5s", ""] {
        restart(text)
            .exits(1)
            .says(&["Error parsing duration"])
            .omits(&["Phase 1"]);
    }
    for text in [
        "45s",
        "30m1h",
        "0.25h",
        "1,5s",
        "PT5M",
        "P1DT2H",
        "-1m",
        "0s",
        "P99999999Y",
    ] {
        restart(text).says(&["Kubeconfig not found"]);
    }
}

#[test]
fn mistaken_arguments_are_refused_before_the_cluster_is_looked_for() {
    let project = Project::offline();
    let cases: [(&[&str], &str); 9] = [
        (&["ns"], "--filenames must be set and not empty"),
        (&["ns", "", "-f", "dir"], "Context can not be blank"),
        (&["", "-f", "dir"], "Namespace can not be blank"),
        (
            &["ns", "-f", "dir", "--selector-as-filter"],
            "--selector must be set when",
        ),
        (
            &["ns", "-f", "dir", "--selector", "a!=b"],
            "!= selectors are not supported",
        ),
        (&["ns", "-f", "dir", "--selector", ""], "it is empty"),
        (
            &["ns", "-f", "dir", "--release", ""],
            "--release can not be blank",
        ),
        (&["ns", "-f", "dir", "--bindings", "a=b"], "need --render"),
        (
            &["ns", "-f", "dir", "--render", "--current-sha="],
            "can not be blank",
        ),
    ];
    for (arguments, message) in cases {
        let run = project.moorline("deploy").args(arguments).run();
        run.exits(1)
            .says(&[message, "Nothing was written."])
            .omits(&["ubeconfig"]);
    }
    let run = project
        .moorline("global-deploy -f dir --prune-scope namespace")
        .run();
    run.exits(1).says(&["Selector is required"]);
}

#[test]
fn kranes_spellings_work_under_moorlines_name() {
    let project = Project::new("spelling");
    project
        .write("a.yaml", config_map("a", "1"))
        .write("deep/er/b.yaml", config_map("b", "1"));
    let run = project
        .moorline("deploy NS -Rf a.yaml deep --stdin")
        .input(&config_map("c", "1"))
        .run();
    run.exits(0).says(&["3 created"]);
    for flag in [
        "--prune=false",
        "--prune false",
        "--no-prune",
        "--skip_prune",
    ] {
        let line = format!("deploy NS CTX -f a.yaml -f deep/er {flag} --no-verify-result");
        project
            .moorline(&line)
            .run()
            .exits(0)
            .says(&["Applied", "2 unchanged"]);
        assert!(project.get("v1", "configmaps/c").is_some(), "{flag}");
    }
    project
        .moorline("deploy NS -f a.yaml deep/er")
        .run()
        .exits(0)
        .says(&["1 pruned"]);
}

#[test]
fn one_row_of_a_profile_can_be_set_alone() {
    let project = Project::new("row");
    project.write("a.yaml", config_map("a", "1"));
    project.kubectl("apply -f -", &config_map("theirs", "1"));
    let run = project
        .krane("deploy NS CTX -f a.yaml --prune-scope release --log-format plain")
        .run();
    run.exits(0)
        .says(&["ConfigMap/theirs", "--prune-scope namespace", "Verified"])
        .omits(&["Phase"]);
    let annotations = &project.get("v1", "configmaps/a").unwrap()["metadata"]["annotations"];
    assert!(annotations["kubectl.kubernetes.io/last-applied-configuration"].is_string());
    assert!(project.get("v1", "configmaps/theirs").is_some());

    project
        .moorline("deploy NS -f a.yaml --prune-scope namespace")
        .run()
        .exits(0)
        .says(&["pruned"]);
    assert!(project.get("v1", "configmaps/theirs").is_none());
}

#[test]
fn a_signal_ends_the_wait_for_stdin() {
    let project = Project::offline();
    for (line, signal, code) in [
        ("deploy ns -f -", "INT", 130),
        ("plan ns -f -", "TERM", 143),
        ("render -f -", "INT", 130),
    ] {
        let (reader, mut writer) = std::io::pipe().unwrap();
        let mut running = project.moorline(line).stdin(Stdio::from(reader)).start();
        // More than a pipe holds, so the binary is reading by the time this returns.
        writer.write_all(&vec![b'\n'; 4 << 20]).unwrap();
        running.signal(signal).finish().exits(code);
    }
}

#[test]
fn a_signal_during_a_rollout_reports_what_was_written() {
    let project = Project::new("signal");
    project.write("web.yaml", deployment("web", 1, &["never-ready"]));
    let mut running = project.moorline("deploy NS -f web.yaml").start();
    let run = running.wait_for_stderr("created").signal("TERM").finish();
    run.exits(143)
        .says(&["Written: Deployment/web", "Interrupted"]);
}

#[test]
fn a_habit_from_kubectl_is_answered_with_our_way() {
    for (flag, advice) in [
        ("--context", "as an argument"),
        ("--kubeconfig", "set KUBECONFIG"),
        ("-n", "its first argument"),
    ] {
        let run = Project::offline()
            .moorline(&format!("deploy shop {flag} x -f dir"))
            .run();
        run.exits(1).says(&[flag, advice]);
    }
}
