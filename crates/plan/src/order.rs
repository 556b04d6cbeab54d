//! Moves objects out of their kind's stage, so that nothing waits for what is written after it.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use moorline_json::Value;
use moorline_object::{Fields, ObjectId, kinds};

use crate::needs::{Needs, pod_spec};
use crate::{ObjectPlan, Stage};

type Moves = BTreeMap<ObjectId, Stage>;

pub(crate) fn by_needs(objects: Vec<ObjectPlan>) -> Vec<ObjectPlan> {
    let is_claim = |object: &ObjectPlan| object.id().kind.is("", "PersistentVolumeClaim");
    let waits = |object: &&ObjectPlan| match object.stage {
        Stage::Hooks | Stage::Pods => object.writes(),
        Stage::Custom(_) => true,
        _ => is_claim(object),
    };
    let waiting: Vec<&ObjectPlan> = objects.iter().filter(waits).collect();
    if waiting.is_empty() {
        return objects;
    }
    let (needs, mut moves) = (Needs::new(&objects), Moves::new());
    let mut early = Vec::new();
    for object in waiting.iter().copied() {
        if is_claim(object) {
            moves
                .extend(awaits_the_set(&needs, object).then(|| (object.id().clone(), Stage::Main)));
        } else if kinds::runs_once(&object.id().kind) {
            early.extend(
                needs
                    .direct(object)
                    .into_iter()
                    .chain(hosts(&needs, object)),
            );
        } else {
            let operators = needs.operators(&object.id().kind.group);
            let is_unserved = object.declared.served.pending && operators.is_empty();
            // Its kind is new, so only a workload of this set can be its operator.
            if is_unserved && holds_up(object) && needs.workloads().any(|it| it.before.is_none()) {
                moves.insert(object.id().clone(), Stage::Main);
            }
            early.extend(
                operators
                    .into_iter()
                    .filter(|it| holds_up(object) && is_down(it)),
            );
        }
    }
    for object in needs.closure(early) {
        let is_late = object.stage == Stage::Main || moves.contains_key(object.id());
        if is_late && object.writes() {
            moves.insert(object.id().clone(), Stage::Providers);
        }
    }
    moved(objects, moves)
}

/// Puts what the server wants first before each object that waits for it. `remedies` has both sides.
pub fn by_remedies(
    objects: Vec<ObjectPlan>,
    remedies: &BTreeMap<ObjectId, Vec<ObjectId>>,
) -> Vec<ObjectPlan> {
    if remedies.is_empty() {
        return objects;
    }
    let stages: Moves = objects
        .iter()
        .map(|it| (it.id().clone(), it.stage.clone()))
        .collect();
    // No migration runs for an object that may yet be refused, unless the remedy may need it.
    let has_workload = |id: &ObjectId| {
        remedies
            .get(id)
            .into_iter()
            .flatten()
            .any(|it| kinds::is_workload(&it.kind))
    };
    let mut moves = Moves::new();
    for (id, own) in stages.iter().filter(|(id, _)| remedies.contains_key(id)) {
        let earliest = if *own > Stage::Remedies && has_workload(id) {
            Stage::Remedies
        } else {
            Stage::Providers
        };
        for remedy in remedies.get(id).into_iter().flatten() {
            if stages.get(remedy).is_some_and(|stage| stage >= own)
                && !kinds::is_host_unit(&remedy.kind)
            {
                let stage = moves.entry(remedy.clone()).or_insert(earliest.clone());
                *stage = earliest.clone().min(stage.clone());
                moves.extend(unblocked(own).map(|stage| (id.clone(), stage)));
            }
        }
    }
    // What can be checked only after a moved object follows it.
    let mut in_order: Vec<&ObjectPlan> = objects.iter().collect();
    in_order.sort_by_key(|object| &object.stage);
    for object in in_order {
        let mut earlier = object.rehearsed.checked_after.iter();
        if earlier.any(|id| matches!(moves.get(id), Some(Stage::Unblocked(_)))) {
            moves.extend(unblocked(&object.stage).map(|stage| (object.id().clone(), stage)));
        }
    }
    moved(objects, moves)
}

fn unblocked(stage: &Stage) -> Option<Stage> {
    match stage {
        Stage::Foundation => Some(Stage::Unblocked(0)),
        Stage::Configuration(position) => Some(Stage::Unblocked(position + 1)),
        Stage::Providers => Some(Stage::Unblocked(usize::MAX)),
        _ => None,
    }
}

fn moved(mut objects: Vec<ObjectPlan>, mut moves: Moves) -> Vec<ObjectPlan> {
    for object in &mut objects {
        if let Some(stage) = moves.remove(object.id()) {
            object.stage = stage;
        }
    }
    objects
}

fn holds_up(object: &ObjectPlan) -> bool {
    moorline_verdict::holds_up_later_stages(
        &object.id().kind,
        object.declared.served.crd.as_deref(),
    )
}

fn is_down(workload: &ObjectPlan) -> bool {
    let ready = |live: &Value| {
        live["status"]["readyReplicas"].count() + live["status"]["numberReady"].count()
    };
    workload.writes()
        && workload
            .before
            .as_deref()
            .is_none_or(|live| ready(live) == 0)
}

/// Whether a claim is bound only by a provisioner, or from a source, that the set brings.
fn awaits_the_set(needs: &Needs, claim: &ObjectPlan) -> bool {
    let spec = &claim.declared.manifest["spec"];
    let is_its_class = |class: &&ObjectPlan| match spec["storageClassName"].as_str() {
        Some(name) => class.id().name == name,
        None => {
            class
                .declared
                .manifest
                .annotation("storageclass.kubernetes.io/is-default-class")
                == "true"
        }
    };
    let has_provisioner = needs
        .of_kind("StorageClass")
        .any(|class| is_its_class(&class))
        && needs.workloads().any(is_down);
    let has_source = needs
        .direct(claim)
        .iter()
        .any(|it| it.stage == Stage::Main && it.writes());
    claim
        .before
        .as_deref()
        .is_none_or(|live| live["status"]["phase"] != "Bound")
        && (has_provisioner || has_source)
}

/// The Services that a migration has as the host of a database, and behind which nothing runs yet. Any
/// other that it names may be the app, which needs the migration.
fn hosts<'a>(needs: &Needs<'a>, run: &'a ObjectPlan) -> Vec<&'a ObjectPlan> {
    let spec = pod_spec(&run.declared.manifest);
    let mut settings: Vec<(String, String)> = Vec::new();
    for container in spec["initContainers"]
        .items()
        .iter()
        .chain(spec["containers"].items())
    {
        let variables = container["env"].items().iter();
        settings.extend(
            variables.map(|it| (it["name"].text().to_owned(), it["value"].text().to_owned())),
        );
        let words = container["command"]
            .items()
            .iter()
            .chain(container["args"].items());
        let words =
            Vec::from_iter(words.flat_map(|it| it.text().split([' ', '\n', ';', '"', '\''])));
        for (before, word) in [""].iter().chain(&words).zip(&words) {
            let (flag, value) = word
                .split_once('=')
                .filter(|_| word.starts_with('-'))
                .unwrap_or((before, word));
            let is_host = ["-h", "--host"].contains(&flag) || flag.starts_with("-z");
            settings.push((
                if is_host { "DB_HOST" } else { "" }.to_owned(),
                value.to_owned(),
            ));
        }
    }
    for source in needs.direct(run) {
        for (key, value) in source.declared.manifest["data"]
            .as_object()
            .into_iter()
            .flatten()
        {
            let text = match kinds::is_secret(&source.id().kind) {
                true => BASE64_STANDARD.decode(value.text()).unwrap_or_default(),
                false => value.text().into(),
            };
            settings.push((key.to_string(), String::from_utf8_lossy(&text).into_owned()));
        }
    }
    let named = Vec::from_iter(
        settings
            .iter()
            .filter_map(|(key, value)| database_host(key, value)),
    );
    let is_needed = |service: &&ObjectPlan| {
        let (name, namespace) = (&service.id().name, service.id().namespace());
        let is_it = |host: &&str| match host.split_once('.') {
            Some((first, rest)) => {
                first == name
                    && (rest == namespace || rest.starts_with(&format!("{namespace}.svc")))
            }
            None => host == name && namespace == run.id().namespace(),
        };
        named.iter().any(is_it) && needs.behind(service).into_iter().any(is_down)
    };
    needs.of_kind("Service").filter(is_needed).collect()
}

fn database_host<'a>(key: &str, value: &'a str) -> Option<&'a str> {
    const STORES: [&str; 10] = [
        "DB", "DATA", "DSN", "SQL", "POSTGRES", "PG", "MYSQL", "MARIA", "MONGO", "REDIS",
    ];
    let key = key.to_uppercase();
    let is_of_store = key
        .split(['_', '-', '.'])
        .any(|word| STORES.iter().any(|store| word.starts_with(store)));
    let is_of_host = ["HOST", "HOSTNAME", "ADDR", "ADDRESS", "SERVER"]
        .iter()
        .any(|end| key.ends_with(end));
    let address = match (value.split_once("://"), value.split_once("host=")) {
        (Some((scheme, rest)), _) if is_of_store || !scheme.contains("http") => {
            rest.split('/').next()?.rsplit('@').next()?
        }
        (None, Some((_, rest))) if is_of_store => rest,
        (None, None) if is_of_store && is_of_host => value,
        _ => return None,
    };
    address.split([':', ' ', ';', '?', ',', '\n']).next()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_host_of_a_database_counts() {
        for (key, value, host) in [
            (
                "DATABASE_URL",
                "postgres://shop:pw@db:5432/shop",
                Some("db"),
            ),
            ("", "jdbc:mysql://db.data.svc/shop", Some("db.data.svc")),
            ("PGHOST", "db", Some("db")),
            ("dsn", "user=shop host=db dbname=shop", Some("db")),
            ("DB_NAME", "shop", None),
            ("APP_HOST", "shop", None),
            ("UPGRADE_URL", "http://shop", None),
        ] {
            assert_eq!(database_host(key, value), host, "{key}={value}");
        }
    }
}
