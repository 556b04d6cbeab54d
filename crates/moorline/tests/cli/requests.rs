//! Requests grow with what changed and with the number of kinds, not with the number of objects.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use moorline_testbed::proxy::{Action, Proxy, Request};
use moorline_testbed::wait_for;

use crate::support::manifests::{config_map, deployment, service};
use crate::support::{Launch, Project};

/// Of every ten objects, a Deployment, its Service and eight ConfigMaps.
fn app(objects: usize, revision: &str) -> String {
    let part = |index: usize| {
        let (name, log) = (format!("web-{index}"), format!("log={revision}"));
        let maps = (0..8).map(|number| config_map(&format!("{name}-{number}"), "1"));
        let args = [log.as_str()];
        deployment(&name, 1, if index == 0 { &args } else { &[] })
            + &service(&name)
            + &maps.collect::<String>()
    };
    (0..objects / 10).map(part).collect()
}

fn deploy_through(project: &Project, proxy: &Proxy<'_>, set: &str) {
    let mut command = project.moorline("deploy NS -f -");
    command
        .env("KUBECONFIG", proxy.kubeconfig())
        .input(set)
        .run()
        .exits(0);
}

/// Without the lock's renewals and the watches, which come again as time passes.
fn requests_of(project: &Project, set: &str) -> Vec<Request> {
    let proxy = Proxy::start(project.cluster(), |_| Action::Pass);
    deploy_through(project, &proxy, set);
    let mut requests = proxy.requests();
    requests.retain(|request| !request.is_watch() && !request.path.contains("/leases/"));
    requests
}

#[test]
fn unchanged_objects_cost_no_requests() {
    let project = Project::new("requests");
    let first = requests_of(&project, &app(200, "1"));
    let patches = first.iter().filter(|request| request.method == "PATCH");
    assert_eq!(patches.count(), 400, "one dry run and one write for each");

    for (revision, patches, most) in [("1", 0, 30), ("2", 2, 45)] {
        let requests = requests_of(&project, &app(200, revision));
        let lines: Vec<_> = requests
            .iter()
            .map(|request| format!("{} {}", request.method, request.path))
            .collect();
        assert!(lines.len() <= most, "{lines:#?}");
        assert_eq!(
            lines
                .iter()
                .filter(|line| line.starts_with("PATCH"))
                .count(),
            patches
        );
    }
}

#[test]
fn a_first_deploy_lists_each_of_its_kinds_once_and_no_other() {
    let project = Project::new("first");
    let requests = requests_of(&project, &app(10, "1"));
    let is_write = |it: &&Request| it.method == "PATCH" && !it.is_dry_run();
    let before = requests.iter().take_while(|it| !is_write(it));
    let reads = before.filter(|it| it.method == "GET");
    // Without the dry runs, the lock and the record's writes. A busy server may be asked twice.
    let reads = BTreeSet::from_iter(reads.map(|it| (&it.path, it.parameter("labelSelector"))));
    let mut ends = Vec::from_iter(reads.iter().filter_map(|(path, _)| path.rsplit('/').next()));
    ends.retain(|it| *it != project.namespace().name());
    ends.sort_unstable();
    let expected = "configmaps deployments horizontalpodautoscalers moorline.default resourcequotas services v1 v1 version";
    assert_eq!(ends.join(" "), expected);
}

/// Holds back each request whose path has one of the endings of a round, until all of that round have come.
fn in_rounds<'a>(project: &'a Project, rounds: &[&str]) -> Proxy<'a> {
    let endings = |round: &&str| {
        Vec::from_iter(
            round
                .split(' ')
                .map(|it| it.replace("NS", project.namespace().name())),
        )
    };
    let (rounds, seen) = (
        Vec::from_iter(rounds.iter().map(endings)),
        Mutex::new(Vec::new()),
    );
    Proxy::start(project.cluster(), move |request| {
        seen.lock().unwrap().push(request.path.clone());
        let has_come = |end: &String| seen.lock().unwrap().iter().any(|it| it.ends_with(end));
        if let Some(round) = rounds
            .iter()
            .find(|it| it.iter().any(|end| request.path.ends_with(end)))
        {
            wait_for("the rest of a round", || {
                round.iter().all(has_come).then_some(())
            });
        }
        Action::Pass
    })
}

#[test]
fn the_reads_of_an_unchanged_release_go_out_together() {
    let (project, set) = (Project::new("rounds"), app(10, "1"));
    requests_of(&project, &set);
    let (first, own) = (
        "namespaces/NS secrets/moorline.default",
        "/configmaps /services /deployments",
    );
    let (kinds, beneath) = ("/api/v1 /apps/v1", "/pods /replicasets /endpointslices");
    let lists = format!("{own} {beneath}");
    for (command, rounds) in [
        (
            "deploy NS -f -",
            vec![format!("{first} {kinds} /version /leases"), lists.clone()],
        ),
        (
            "plan NS -f -",
            vec![
                format!("{first} {kinds} /version /apis"),
                format!("{own} /limitranges"),
            ],
        ),
        (
            "status NS",
            vec![format!("{first} /secrets"), format!("{kinds} .v1.0"), lists],
        ),
    ] {
        let proxy = in_rounds(&project, &Vec::from_iter(rounds.iter().map(String::as_str)));
        let mut command = project.moorline(command);
        command
            .env("KUBECONFIG", proxy.kubeconfig())
            .input(&set)
            .run()
            .exits(0);
    }
}

#[test]
fn a_lock_that_was_claimed_for_a_set_that_is_then_refused_is_freed() {
    let project = Project::new("claimed");
    let proxy = Proxy::start(project.cluster(), |_| Action::Pass);
    let mut command = project.moorline("deploy NS -f -");
    let twice = config_map("a", "1").repeat(2);
    command
        .env("KUBECONFIG", proxy.kubeconfig())
        .input(&twice)
        .run()
        .exits(1);
    let of_lock = proxy
        .requests()
        .into_iter()
        .filter(|it| it.path.contains("/leases"));
    let methods = Vec::from_iter(of_lock.map(|it| it.method.to_string()));
    assert_eq!(methods[0], "POST");
    let leases = project.namespace().path("coordination.k8s.io/v1", "leases");
    assert!(project.cluster().list(&leases).is_empty());
}

#[test]
fn a_record_that_changes_before_the_lock_is_taken_is_read_again() {
    let project = Project::new("overtaken");
    for (other, own, revision) in [("a", "b", 2), ("c", "d", 4)] {
        let has_ended = Arc::new(Mutex::new(false));
        let (gate, is_locking) = (has_ended.clone(), Arc::new(AtomicUsize::new(0)));
        let claims = is_locking.clone();
        let proxy = Proxy::start(project.cluster(), move |request| {
            if request.path.ends_with("/leases") {
                claims.fetch_add(1, Ordering::SeqCst);
                wait_for("the other deploy", || gate.lock().unwrap().then_some(()));
            }
            Action::Pass
        });
        let mut command = project.moorline("deploy NS -f - --allow-mass-prune -o json");
        let mut running = command
            .env("KUBECONFIG", proxy.kubeconfig())
            .input(&config_map(own, "1"))
            .start();
        wait_for("the claim", || {
            (is_locking.load(Ordering::SeqCst) > 0).then_some(())
        });
        project
            .moorline("deploy NS -f - --allow-mass-prune")
            .input(&config_map(other, "1"))
            .run()
            .exits(0);
        *has_ended.lock().unwrap() = true;
        let run = running.finish();
        assert_eq!(run.exits(0).json()["revision"], revision);
        assert_eq!(run.json()["pruned"][0]["name"], other);
    }
}

#[test]
fn pods_that_were_listed_before_a_repair_are_listed_again() {
    let (project, set) = (Project::new("guessed"), app(10, "1"));
    requests_of(&project, &set);
    project.kubectl("scale deployment/web-0 --replicas 0", "");
    let requests = requests_of(&project, &set);
    let write = requests
        .iter()
        .rposition(|it| it.method == "PATCH")
        .unwrap();
    for part in [&requests[..write], &requests[write..]] {
        assert!(part.iter().any(|it| it.path.ends_with("/pods")));
    }
}

#[test]
fn one_list_shows_which_new_objects_are_absent_unless_it_is_cut_short() {
    let project = Project::new("absent");
    let maps = |names: &str| String::from_iter(names.split(' ').map(|it| config_map(it, "1")));
    let first = requests_of(&project, &maps("w x z"));
    let is_read = |it: &Request| it.method == "GET" && it.path.contains("/configmaps/");
    assert!(!first.iter().any(is_read));

    for page in [None, Some(1)] {
        let proxy = Proxy::start(project.cluster(), move |_| {
            page.map_or(Action::Pass, Action::Page)
        });
        let mut plan = project.moorline("plan NS -f - --release other");
        let run = plan
            .env("KUBECONFIG", proxy.kubeconfig())
            .input(&maps("a b z"))
            .run();
        run.exits(1).says(&["ConfigMap/z", "holds it"]);
    }
}

#[test]
fn other_peoples_pods_and_secrets_are_not_listed() {
    let project = Project::new("narrow");
    requests_of(&project, &app(10, "1"));
    for request in requests_of(&project, &app(10, "2")) {
        if request.method == "GET"
            && (request.path.ends_with("/pods") || request.path.ends_with("/secrets"))
        {
            assert!(request.parameter("labelSelector").is_some(), "{request:?}");
        }
    }
}

#[test]
fn concurrency_is_bounded() {
    let project = Project::new("bounded");
    let (now, most) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
    let peak = most.clone();
    let proxy = Proxy::start(project.cluster(), move |request| {
        if request.method == "PATCH" {
            peak.fetch_max(now.fetch_add(1, Ordering::SeqCst) + 1, Ordering::SeqCst);
            std::thread::sleep(Duration::from_millis(300));
            now.fetch_sub(1, Ordering::SeqCst);
        }
        Action::Pass
    });
    let set: String = (0..100)
        .map(|index| config_map(&format!("map-{index}"), "1"))
        .collect();
    deploy_through(&project, &proxy, &set);
    let most = most.load(Ordering::SeqCst);
    assert!((2..=32).contains(&most), "{most} at once");
}

#[test]
fn a_throttled_request_waits_as_long_as_it_was_told_to() {
    let project = Project::new("throttled");
    let attempts = Arc::new(Mutex::new(Vec::new()));
    let seen = attempts.clone();
    let proxy = Proxy::start(project.cluster(), move |request| {
        let mut seen = seen.lock().unwrap();
        seen.extend(request.is_dry_run().then(Instant::now));
        match request.is_dry_run() && seen.len() == 1 {
            true => Action::throttle(2),
            false => Action::Pass,
        }
    });
    deploy_through(&project, &proxy, &config_map("app", "1"));
    let attempts = attempts.lock().unwrap();
    assert!(attempts[1] - attempts[0] >= Duration::from_secs(2));
}
