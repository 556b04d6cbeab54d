//! `cargo xtask demo`.

use std::env;
use std::ffi::OsStr;
use std::path::Path;
use std::process::ExitStatus;

use anyhow::{Result, ensure};
use moorline_testbed::{Cluster, ControlPlane, Options, programs};

use crate::cargo;
use crate::cluster::Detached;

pub(crate) const NAMESPACE: &str = "shop";
/// What moorline needs of our environment to draw on the terminal.
const DISPLAY_SETTINGS: [&str; 4] = ["TERM", "COLORTERM", "NO_COLOR", "CI"];

pub(crate) fn run(keep: bool) -> Result<()> {
    let [moorline] = cargo::build(["moorline"], "dev")?;
    println!("Starting a throwaway cluster. The first time, this downloads Kubernetes.");
    if !keep {
        let cluster = ControlPlane::start(Options::default())?;
        return show(&cluster, &moorline);
    }
    let Detached { cluster, process } = Detached::start()?;
    // Said first as well, since Ctrl-C would leave it running.
    println!("It will run until `kill {process}`.");
    let outcome = show(&cluster, &moorline);
    println!("\nThe cluster is still running. To use it:");
    println!("  export KUBECONFIG={}", cluster.kubeconfig().display());
    println!(
        "  {} get pods --namespace {NAMESPACE}",
        cluster.program("kubectl").display()
    );
    println!(
        "  {} deploy {NAMESPACE} -f examples/shop",
        moorline.display()
    );
    println!("To stop and remove it:\n  kill {process}");
    outcome
}

fn show(cluster: &Cluster, moorline: &Path) -> Result<()> {
    crate::cluster::create_namespace(cluster, NAMESPACE);
    let deploy = |flags: &str| {
        shown(
            cluster,
            moorline,
            &format!("deploy {NAMESPACE} {flags}"),
            None,
        )
    };

    println!("\nFirst, a good revision.");
    let good = deploy("-f examples/shop")?;
    ensure!(
        good.success(),
        "the good revision should have passed ({good})"
    );
    let web = cluster.get(&web_path()).unwrap_or_default();
    ensure!(
        web["status"]["availableReplicas"] == 3,
        "the good revision passed, yet its pods are not available"
    );

    println!("\nNow a revision whose web server crashes.");
    let broken = deploy("-f examples/shop-broken --failure-grace 5s")?;
    ensure!(
        broken.code() == Some(1),
        "the broken revision should have failed with status 1 ({broken})"
    );
    // A refusal of the arguments or the files has that status too.
    let applied = cluster
        .get(&web_path())
        .is_some_and(|now| now["spec"] != web["spec"]);
    ensure!(applied, "the broken revision failed before it was applied");
    show_project(cluster, moorline)?;
    println!("\nAs they should, the good revisions passed and the broken ones failed.");
    Ok(())
}

fn show_project(cluster: &Cluster, moorline: &Path) -> Result<()> {
    let tools = [programs::helm()?, cluster.program("kubectl")];
    let path = env::join_paths(tools.iter().filter_map(|it| it.parent()))?;
    let apply = |rest: &str| {
        shown(
            cluster,
            moorline,
            &format!("project apply -f examples/platform/{rest}"),
            Some(&path),
        )
    };

    println!(
        "\nA project: an operator's chart, and a kustomization that needs its CRD. These nodes can run no host unit."
    );
    let good = apply("moorline.yaml --environment demo --only caches,store")?;
    ensure!(good.success(), "the project should have passed ({good})");

    println!("\nNow its operator crashes, and is rolled back.");
    let broken = apply("broken.yaml --failure-grace 2s --rollback-on-failure")?;
    let operator = cluster
        .get("/apis/apps/v1/namespaces/caches/deployments/operator")
        .unwrap_or_default();
    ensure!(
        broken.code() == Some(1) && operator["metadata"]["generation"] == 3,
        "the broken project should have been applied, have failed, and have gone back ({broken})"
    );
    Ok(())
}

fn shown(
    cluster: &Cluster,
    moorline: &Path,
    line: &str,
    path: Option<&OsStr>,
) -> Result<ExitStatus> {
    println!("$ moorline {line}");
    let display = DISPLAY_SETTINGS
        .into_iter()
        .filter_map(|name| Some((name, env::var_os(name)?)));
    let mut command = cluster.command(moorline);
    command
        .args(line.split(' '))
        .envs(display)
        .envs(path.map(|it| ("PATH", it)));
    command.env("SOPS_AGE_KEY_FILE", "examples/platform/example-key.txt");
    Ok(command.current_dir(cargo::workspace()).status()?)
}

fn web_path() -> String {
    format!("/apis/apps/v1/namespaces/{NAMESPACE}/deployments/web")
}
