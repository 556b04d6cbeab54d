//! One seed: three revisions deployed through faults, one of them twice, a clean rerun, and the invariants.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use moorline_testbed::{Namespace, Proxy, programs, wait_for};
use serde_json::{Value, json};

use super::chaos::Chaos;
use super::order::Order;
use super::release::{Form, Release, Shape, command_for};
use super::revision::{Defect, FLEETING, HOOK, LANDMARK, MARKER, Revision};
use super::snapshot::{Snapshot, key, objects_in, shortfall, stamp, started_jobs, staying, uid};
use super::tally::Tally;
use crate::faults::{expire, kubeconfig};
use crate::support::dice::Dice;
use crate::support::{BINARY, Launch, Project, Run};

pub(super) struct Scenario<'a> {
    shape: Shape,
    project: Project<'static>,
    /// The project's own comes first.
    namespaces: Vec<String>,
    _other: Option<Namespace<'static>>,
    releases: Vec<Release>,
    dice: Dice,
    /// The UID of each object that no release holds.
    bystanders: BTreeMap<String, String>,
    /// What was there after the last run.
    before: Snapshot,
    /// The UID of each migration that has been seen, by its key and stamp.
    migrations: BTreeMap<(String, String), String>,
    /// How many revisions have declared each key.
    declared: BTreeMap<String, usize>,
    journal: &'a mut String,
    tally: &'a Tally,
}

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const DEFECTS: [Defect; 4] = [
    Defect::Crash,
    Defect::MissingImage,
    Defect::FailedMigration,
    Defect::FailedHook,
];

impl<'a> Scenario<'a> {
    pub(super) fn new(seed: u64, journal: &'a mut String, tally: &'a Tally) -> Self {
        let project = Project::new(&format!("seed-{seed}"));
        let other = seed
            .is_multiple_of(2)
            .then(|| project.cluster().namespace("abroad"));
        let all = std::iter::once(project.namespace()).chain(&other);
        let namespaces = Vec::from_iter(all.map(|namespace| namespace.name().to_owned()));
        let mut dice = Dice::new(seed);
        Self {
            shape: Shape::of(seed),
            releases: Release::all_of(seed, &mut dice, &namespaces),
            project,
            namespaces,
            _other: other,
            dice,
            bystanders: BTreeMap::new(),
            before: Snapshot::new(),
            migrations: BTreeMap::new(),
            declared: BTreeMap::new(),
            journal,
            tally,
        }
    }

    pub(super) fn play(&mut self, groups: &Value) {
        *self.journal += &format!("{:?}\n", self.releases);
        for namespace in self.namespaces.clone() {
            self.add_bystanders(&namespace);
        }
        let mut has_repeated = false;
        for number in 1..=3 {
            let revisions = self.revise(number);
            if self.dice.one_in(2) {
                self.replace_with_bystander(&format!("only-r{}", number - 1));
            }
            let was_stopped = self.deploy_through_faults(&revisions, groups);
            // Not a broken one, whose failed migration is meant to run again.
            if !has_repeated && (number == 3 || (was_stopped && !is_broken(&revisions))) {
                has_repeated = true;
                self.deploy_through_faults(&revisions, groups);
            }
            if number == 3 {
                self.converge(&revisions);
            }
        }
    }

    /// Writes a new revision of each release. One of them may be broken, unless they are the last.
    fn revise(&mut self, number: usize) -> Arc<[Revision]> {
        let defect = (number < 3 && self.dice.one_in(3)).then(|| self.dice.pick(&DEFECTS));
        let broken = self.dice.pick(&self.releases).name;
        let revise = |release: &Release| {
            let defect = defect.filter(|_| release.name == broken);
            let revision = Revision::generate(&mut self.dice, release, number, defect);
            release.write(&self.project, &revision.yaml, &revision.password);
            for key in revision.objects.keys() {
                *self.declared.entry(key.clone()).or_default() += 1;
            }
            revision
        };
        self.releases.iter().map(revise).collect()
    }

    fn add_bystanders(&mut self, namespace: &str) {
        let label = |release: &str| json!({"moorline.dev/release": release});
        for metadata in [
            json!({"name": LANDMARK}),
            json!({"name": "of-another-release", "labels": label("other")}),
            json!({"name": "with-a-copied-label", "labels": label(self.releases[0].name)}),
            json!({"name": "of-kubectl", "annotations": {LAST_APPLIED: "{}"}}),
        ] {
            self.add_bystander(namespace, metadata);
        }
    }

    /// Someone else's object takes the name of one that a release holds and is about to drop.
    fn replace_with_bystander(&mut self, name: &str) {
        let release = self.dice.pick(&self.releases);
        let namespace = self.dice.pick(&release.namespaces);
        let name = format!("{}{name}", release.prefix);
        let path = format!("/api/v1/namespaces/{namespace}/configmaps/{name}");
        self.project.cluster().delete(&path);
        self.before
            .remove(&format!("configmaps/{name}@{namespace}"));
        self.add_bystander(&namespace, json!({"name": name}));
    }

    fn add_bystander(&mut self, namespace: &str, metadata: Value) {
        let path = format!("/api/v1/namespaces/{namespace}/configmaps");
        let cluster = self.project.cluster();
        let object = cluster.create(&path, &json!({"metadata": metadata}));
        self.bystanders
            .insert(key("configmaps", &object), uid(&object));
    }

    /// Says whether the run got a signal.
    fn deploy_through_faults(&mut self, revisions: &Arc<[Revision]>, groups: &Value) -> bool {
        let apps: usize = self.releases.iter().map(|it| it.namespaces.len()).sum();
        let scans = self.releases[0].form == Form::Krane;
        let requests = if scans { 60 } else { 20 } + 70 * apps;
        let chaos = Arc::new(Chaos::new(&mut self.dice, requests, groups));
        let order = Arc::new(Order::new(revisions));
        let (cluster, policy, witness) = (self.project.cluster(), chaos.clone(), order.clone());
        let proxy = Proxy::start(cluster, move |request| {
            witness.observe(request);
            policy.decide(request)
        });
        self.project.write("token", cluster.admin_token());
        let user = json!({"tokenFile": "token"});
        let config = kubeconfig(&self.project, &proxy.server_url(), user);
        let run = chaos.victim.run(&mut self.command(revisions, &config));
        proxy.drain();

        let injected = chaos.injected();
        let defects = Vec::from_iter(revisions.iter().map(|it| it.defect));
        *self.journal += &format!("=== deploy, defects {defects:?}\n{injected:?}\n{run}\n");
        self.count("runs", 1);
        self.count("runs through the proxy", 1);
        self.count("requests through the proxy", proxy.requests().len());
        self.count("faults and signals", injected.len());
        for (kind, _) in injected {
            self.count(&format!("faults and signals: {kind}"), 1);
        }
        let ending = run.code.map_or("killed".into(), |it| format!("exit {it}"));
        self.count(&format!("runs through the proxy: {ending}"), 1);
        self.count("dependents written in order", order.assert_kept());
        if !chaos.has_signalled() {
            let expected = i32::from(is_broken(revisions));
            assert_eq!(run.code, Some(expected), "the faults changed the verdict");
        }
        self.check(revisions, &run);
        for release in &self.releases {
            expire(cluster, &release.lease());
        }
        chaos.has_signalled()
    }

    fn converge(&mut self, revisions: &[Revision]) {
        let cluster = self.project.cluster();
        let run = self.command(revisions, &cluster.kubeconfig()).run();
        *self.journal += &format!("=== the rerun, without faults\n{run}\n");
        self.count("runs", 1);
        assert_eq!(run.code, Some(0), "the rerun did not converge");
        self.check(revisions, &run);
        let left = self.before.keys().filter(|key| {
            !revisions.iter().any(|it| it.objects.contains_key(*key))
                && !self.bystanders.contains_key(*key)
                && !key.contains(HOOK)
        });
        let left: Vec<_> = left.collect();
        assert!(left.is_empty(), "the rerun did not prune {left:?}");
        for release in &self.releases {
            let lease = cluster.get(&release.lease());
            assert_eq!(lease, None, "the rerun kept the lock");
        }
        for (key, uids) in started_jobs(&self.namespaces) {
            assert!(uids.len() <= self.declared[&key], "{key} ran twice");
        }
    }

    fn command(&self, revisions: &[Revision], kubeconfig: &Path) -> Command {
        let program = std::env::var_os("MOORLINE_FAULT_PROGRAM");
        let program = program.map_or(BINARY.into(), PathBuf::from);
        let mut line = command_for(&self.project, &self.releases) + " --output json";
        if is_broken(revisions) {
            line += " --failure-grace 1s";
        }
        let mut command = self.project.command(&program, &line);
        command
            .env("KUBECONFIG", kubeconfig)
            .env("PATH", programs::helm().unwrap().parent().unwrap())
            .env("HOME", self.project.path("home"))
            // What a killed run leaves there goes with the seed.
            .env("TMPDIR", self.project.path("bin"));
        command
    }

    fn count(&self, what: &str, number: usize) {
        self.tally.add(self.shape, what, number);
    }

    fn check(&mut self, revisions: &[Revision], run: &Run) {
        run.omits(&[MARKER]);
        let objects = objects_in(&self.namespaces);
        for (key, object) in &objects {
            if key.starts_with("pods/") || key.starts_with("jobs/") {
                let first = self.migrations.entry((key.clone(), stamp(object)));
                assert_eq!(
                    *first.or_insert(uid(object)),
                    uid(object),
                    "{key} ran twice"
                );
            }
        }
        let now = staying(objects);
        for (key, expected) in &self.bystanders {
            let found = now.get(key).map(uid);
            assert_eq!(
                found.as_ref(),
                Some(expected),
                "bystander {key} was deleted"
            );
        }
        for (key, earlier) in &self.before {
            if !may_go(revisions, key, earlier) {
                let found = now.get(key).map(uid);
                assert_eq!(found, Some(uid(earlier)), "{key} was deleted");
            }
        }
        for revision in revisions.iter().filter(|it| has_passed(&it.release, run)) {
            if let Some(cause) = shortfall(revision, &now) {
                panic!("{} passed, but {cause}", revision.release.name);
            }
            for key in revision.objects.keys().filter(|it| it.contains(FLEETING)) {
                let has_run = || started_jobs(&self.namespaces).remove(key);
                wait_for(&format!("a sign that {key} has run"), has_run);
            }
        }
        self.before = now;
    }
}

fn is_broken(revisions: &[Revision]) -> bool {
    revisions.iter().any(|revision| revision.defect.is_some())
}

/// By the exit code, or by a project's word for this release.
fn has_passed(release: &Release, run: &Run) -> bool {
    let report: Value = serde_json::from_str(&run.stdout).unwrap_or_default();
    let mut releases = report["releases"].as_array().into_iter().flatten();
    run.code == Some(0)
        || releases.any(|it| it["name"] == release.name && it["outcome"] == "verified")
}

/// Whether a run of these revisions may delete an object that was there before it.
fn may_go(revisions: &[Revision], key: &str, object: &Value) -> bool {
    let holds = |it: &&Revision| key.contains(&format!("/{}", it.release.prefix));
    let Some(own) = revisions.iter().find(holds) else {
        return false;
    };
    match own.objects.get(key) {
        Some(wanted) if key.contains(HOOK) => key.contains(FLEETING) || *wanted != stamp(object),
        Some(_) => false,
        None => {
            let is_needed = |it: &Revision| own.release.needs.contains(&it.release.name);
            let is_held_up = revisions
                .iter()
                .any(|it| is_needed(it) && it.defect.is_some());
            own.defect.is_none() && !is_held_up
        }
    }
}
