//! Runs that are interrupted or killed.

use std::sync::atomic::{AtomicUsize, Ordering};

use moorline_testbed::proxy::{Action, Proxy};

use super::{LEASE, Victim, deploy, expire_lease};
use crate::support::manifests::{config_map, deployment, pod};
use crate::support::{Launch, Project};

#[test]
fn an_interrupt_lists_what_was_done_and_frees_the_lock() {
    for (signal, code) in [("INT", 130), ("TERM", 143)] {
        let project = Project::new("interrupted");
        let migration = pod("migrate", &["log=half way", "sleep=1h"]);
        project.write(
            "set.yaml",
            config_map("app", "1") + &migration + &deployment("web", 1, &[]),
        );
        let run = deploy(&project, &project.cluster().kubeconfig(), "--output json")
            .start()
            .wait_for_stderr("half way")
            .signal(signal)
            .finish();
        run.exits(code).says(&[
            "Written:",
            "ConfigMap/app",
            "Not written:",
            "Deployment/web",
        ]);
        assert_eq!(run.json()["outcome"], "interrupted");
        assert_eq!(project.get(LEASE.0, LEASE.1), None);
        let history = project.moorline("history NS --output json").run().json();
        assert_eq!(history["revisions"][0]["outcome"], "interrupted");
    }
}

/// Each write in turn is the last one to reach the server.
#[test]
fn after_a_kill_at_any_write_the_next_deploy_converges_and_prunes_what_it_made() {
    let project = Project::new("killed");
    let config = project.cluster().kubeconfig();
    let good = config_map("app", "good") + &config_map("dropped", "good");
    let unfinished = config_map("app", "unfinished") + &config_map("added", "unfinished");
    project.write("set.yaml", &good);
    deploy(&project, &config, "").run().exits(0);

    for last in 0.. {
        let (victim, writes) = (Victim::default(), AtomicUsize::new(0));
        let target = victim.clone();
        let proxy = Proxy::start(project.cluster(), move |request| {
            if !request.is_write() {
                return Action::Pass;
            }
            match writes.fetch_add(1, Ordering::SeqCst) {
                index if index > last => return Action::DropConnection,
                index if index == last => target.signal("KILL"),
                _ => {}
            }
            Action::Pass
        });
        project.write("set.yaml", &unfinished);
        let run = victim.run(&mut deploy(&project, &proxy.kubeconfig(), ""));
        proxy.drain();
        expire_lease(&project);

        project.write("set.yaml", &good);
        deploy(&project, &config, "").run().exits(0);
        let maps = project
            .cluster()
            .list(&project.namespace().path("v1", "configmaps"));
        let is_good = |map: &&serde_json::Value| map["data"]["key"] == "good";
        assert_eq!(
            project.names("v1", "configmaps"),
            ["app", "dropped"],
            "write {last}"
        );
        assert_eq!(maps.iter().filter(is_good).count(), 2, "write {last}");
        if run.code.is_some() {
            // The lock, the intent, the manifests, two objects, the pruning, the result and the unlock.
            assert!(last >= 8, "only {last} writes were seen\n{run}");
            run.exits(0);
            break;
        }
    }
}
