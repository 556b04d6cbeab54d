//! `cargo xtask demo`.

use std::env;
use std::path::Path;
use std::process::ExitStatus;

use anyhow::{Result, ensure};
use moorline_testbed::{Cluster, ControlPlane, Options};
use serde_json::json;

use crate::cargo;
use crate::cluster::Detached;

const NAMESPACE: &str = "shop";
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

pub(crate) fn create_namespace(cluster: &Cluster) {
    cluster.create(
        "/api/v1/namespaces",
        &json!({"metadata": {"name": NAMESPACE}}),
    );
    cluster.wait_until(
        &format!("/api/v1/namespaces/{NAMESPACE}/serviceaccounts/default"),
        |_| true,
    );
}

fn show(cluster: &Cluster, moorline: &Path) -> Result<()> {
    create_namespace(cluster);
    let deploy = |arguments: &[&str]| -> Result<ExitStatus> {
        println!("$ moorline deploy {NAMESPACE} {}", arguments.join(" "));
        Ok(cluster
            .command(moorline)
            .args(["deploy", NAMESPACE])
            .args(arguments)
            .envs(
                DISPLAY_SETTINGS
                    .into_iter()
                    .filter_map(|name| Some((name, env::var_os(name)?))),
            )
            .current_dir(cargo::workspace())
            .status()?)
    };

    println!("\nFirst, a good revision.");
    let good = deploy(&["-f", "examples/shop"])?;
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
    let broken = deploy(&["-f", "examples/shop-broken", "--failure-grace", "5s"])?;
    ensure!(
        broken.code() == Some(1),
        "the broken revision should have failed with status 1 ({broken})"
    );
    // A refusal of the arguments or the files has that status too.
    let applied = cluster
        .get(&web_path())
        .is_some_and(|now| now["spec"] != web["spec"]);
    ensure!(applied, "the broken revision failed before it was applied");
    println!("\nAs they should, the good revision passed and the broken one failed.");
    Ok(())
}

fn web_path() -> String {
    format!("/apis/apps/v1/namespaces/{NAMESPACE}/deployments/web")
}
