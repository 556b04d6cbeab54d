//! The order that a set asks for: waves, and dependencies on single objects.

use std::collections::{BTreeMap, BTreeSet};

use moorline_json::Value;
use moorline_object::{Fields, GroupKind, kinds};

use crate::needs::Needs;
use crate::set::HookEvent;
use crate::{Declared, Fault, FaultClass, ObjectPlan, Warning, Wave, helm, recreation};

/// In order of precedence.
const NUMBERS: [&str; 3] = [
    "moorline.dev/wave",
    "argocd.argoproj.io/sync-wave",
    "werf.io/weight",
];
const OURS: &str = "moorline.dev/depends-on";
const CLI_UTILS: &str = "config.kubernetes.io/depends-on";
const WERF: &str = "werf.io/deploy-dependency-";

#[derive(Default)]
pub struct Objections {
    pub faults: Vec<Fault>,
    pub warnings: Vec<Warning>,
}

struct Edge {
    on: usize,
    /// werf lets a dependency outrank a weight.
    outranks: bool,
}

pub(crate) fn number(object: &Value) -> i64 {
    let text = NUMBERS
        .iter()
        .find_map(|key| object.annotation(key).as_str());
    text.and_then(|it| it.trim().parse().ok()).unwrap_or(0)
}

/// What the object depends on: each annotation's key, and a name as `[NAMESPACE/]KIND[.GROUP]/NAME`.
pub(crate) fn dependencies(object: &Value) -> Vec<(&str, String)> {
    let all = object["metadata"]["annotations"]
        .as_object()
        .into_iter()
        .flatten();
    let named = all.flat_map(|(key, value)| {
        let items = value
            .text()
            .split(',')
            .map(str::trim)
            .filter(|it| !it.is_empty());
        let names: Vec<String> = match key.as_str() {
            OURS => items.map(str::to_owned).collect(),
            CLI_UTILS => items.map(from_cli_utils).collect(),
            key if key.starts_with(WERF) => vec![from_werf(items.collect())],
            _ => Vec::new(),
        };
        names.into_iter().map(|name| (key.as_str(), name))
    });
    named.collect()
}

fn from_cli_utils(text: &str) -> String {
    match Vec::from_iter(text.split('/'))[..] {
        [group, "namespaces", namespace, kind, name] => {
            format!("{namespace}/{kind}.{group}/{name}")
        }
        [group, kind, name] => format!("{kind}.{group}/{name}"),
        _ => text.to_owned(),
    }
}

fn from_werf(settings: Vec<&str>) -> String {
    let get = |key: &str| {
        let mut pairs = settings.iter().filter_map(|it| it.split_once('='));
        pairs.find_map(|(name, value)| (name.trim() == key).then(|| value.trim()))
    };
    let namespace = get("namespace")
        .map(|it| format!("{it}/"))
        .unwrap_or_default();
    let group = get("group").map(|it| format!(".{it}")).unwrap_or_default();
    let [kind, name] = ["kind", "name"].map(|key| get(key).unwrap_or("*"));
    format!("{namespace}{kind}{group}/{name}")
}

/// Gives each object its wave, and the one at whose end it must have passed. `hooks` are the set's, and
/// `hook_waves` the numbers in which some of them run.
pub fn arrange(objects: &mut [ObjectPlan], hooks: &[Declared], hook_waves: &[i64]) -> Objections {
    let mut objections = Objections::default();
    let edges = edges(objects, hooks, &mut objections);
    check_hooks(objects, hooks, &mut objections);
    let mut waves = numbered(objects, &mut objections);
    let is_plain = edges.iter().all(Vec::is_empty) && waves.iter().all(|it| it.number == 0);
    if is_plain && hook_waves.is_empty() {
        return objections;
    }
    objections
        .faults
        .extend(deepen(objects, &edges, &mut waves));
    for (object, wave) in objects.iter_mut().zip(&waves) {
        object.wave = *wave;
    }
    let needed = BTreeSet::from_iter(edges.iter().flatten().map(|edge| edge.on));
    let all = BTreeSet::from_iter(waves);
    let last = all
        .last()
        .map(|it| it.number)
        .max(hook_waves.iter().copied().max());
    let needs = Needs::new(objects);
    let gate = |(index, object): (usize, &ObjectPlan)| {
        let number = object.wave.number;
        let end = Wave {
            number,
            depth: usize::MAX,
        };
        let due = match needed.contains(&index) {
            true => Some(object.wave),
            false => all
                .range(..end)
                .next_back()
                .copied()
                .filter(|_| Some(number) < last),
        };
        due.filter(|due| can_pass_by(&needs, object, *due, needed.contains(&index)))
    };
    let gates = Vec::from_iter(objects.iter().enumerate().map(gate));
    for (object, gate) in objects.iter_mut().zip(gates) {
        object.awaited_in = gate;
    }
    objections
}

/// What only stands in front of workloads may be waiting for those of a later wave.
fn can_pass_by(needs: &Needs, object: &ObjectPlan, wave: Wave, is_named: bool) -> bool {
    let kind = &object.id().kind;
    if kind.is("", "Service") {
        let behind = needs.behind(object);
        return behind.iter().all(|it| it.wave <= wave) && (is_named || !behind.is_empty());
    }
    let runs = kinds::may_serve(kind) || kinds::runs_once(kind);
    !kinds::is_host_unit(kind) && (runs || is_named)
}

fn edges(objects: &[ObjectPlan], hooks: &[Declared], found: &mut Objections) -> Vec<Vec<Edge>> {
    let asked = Vec::from_iter(objects.iter().map(|it| dependencies(&it.declared.manifest)));
    let mut by_name: BTreeMap<&str, Vec<(usize, &ObjectPlan)>> = BTreeMap::new();
    for (index, object) in objects.iter().enumerate() {
        by_name
            .entry(&object.id().name)
            .or_default()
            .push((index, object));
    }
    let all = Vec::from_iter(objects.iter().enumerate());
    let mut of = |object: &ObjectPlan, (key, name): (&str, String)| {
        let pool = match name.rsplit('/').next().unwrap_or_default() {
            "*" => Some(&all),
            last => by_name.get(last),
        };
        let fits = |(_, it): &&(usize, &ObjectPlan)| {
            recreation::is_named(&name, &it.declared)
                && (!name.contains('*') || it.id() != object.id())
        };
        let mut fitting = Vec::from_iter(pool.into_iter().flatten().filter(fits));
        if fitting
            .iter()
            .any(|(_, it)| it.id().namespace == object.id().namespace)
        {
            fitting.retain(|(_, it)| it.id().namespace == object.id().namespace);
        }
        if fitting.is_empty() && !hooks.iter().any(|it| recreation::is_named(&name, it)) {
            let problem = format!("it depends on {name}, which is not in this set");
            found.add(
                &object.declared,
                key,
                problem,
                "Write KIND/NAME, as in Deployment/db.",
            );
        }
        let outranks = key.starts_with(WERF);
        Vec::from_iter(
            fitting
                .into_iter()
                .map(|(on, _)| Edge { on: *on, outranks }),
        )
    };
    let each = objects.iter().zip(asked);
    each.map(|(object, asked)| asked.into_iter().flat_map(|it| of(object, it)).collect())
        .collect()
}

/// A hook's event and weight fix its place, so a dependency of or on one can only agree with those.
fn check_hooks(objects: &[ObjectPlan], hooks: &[Declared], found: &mut Objections) {
    let all = objects.iter().map(|it| &it.declared).chain(hooks);
    for object in all.clone().filter(|_| !hooks.is_empty()) {
        for (key, name) in dependencies(&object.manifest) {
            let is_it = |it: &&Declared| recreation::is_named(&name, it) && it.id != object.id;
            let named = Vec::from_iter(all.clone().filter(is_it));
            if object.hook.is_none() && named.iter().any(|it| it.hook.is_none()) {
                continue;
            }
            let problem = match named.len() {
                0 if object.hook.is_none() => continue,
                0 => format!("it depends on {name}, which is not in this set"),
                _ if named.iter().any(|it| comes_before(it, object)) => continue,
                _ => format!("it depends on {name}, which does not come before it"),
            };
            let advice = "A hook's place is given by its event and its weight. Change those, or remove the dependency.";
            found.add(object, key, problem, advice);
        }
    }
}

/// In each kind of run that has both. Without one, an install must have made it.
fn comes_before(needed: &Declared, object: &Declared) -> bool {
    let (first, second) = (places(needed), places(object));
    let shared = first
        .iter()
        .filter_map(|(run, place)| Some(place < second.get(run)?));
    let shared = Vec::from_iter(shared);
    !shared.contains(&false) && (!shared.is_empty() || first.contains_key("install"))
}

/// When it is first made, by the kind of run: before, with or after the waves, and by its number there.
fn places(object: &Declared) -> BTreeMap<&'static str, (u8, i64)> {
    use HookEvent::*;
    let Some(hook) = &object.hook else {
        let place = (1, number(&object.manifest));
        return [("install", place), ("upgrade", place)].into();
    };
    let mut places = BTreeMap::new();
    for event in &hook.events {
        let (runs, phase): (&[&str], u8) = match event {
            PreInstall => (&["install"], 0),
            PreUpgrade => (&["upgrade"], 0),
            Sync => (&["install", "upgrade"], 1),
            PostInstall => (&["install"], 2),
            PostUpgrade => (&["upgrade"], 2),
            Failure => (&["install", "upgrade"], 3),
            PreRollback => (&["rollback"], 0),
            PostRollback => (&["rollback"], 2),
            PreDelete => (&["delete"], 0),
            PostDelete => (&["delete"], 2),
            Test => (&["test"], 0),
        };
        for run in runs {
            let place = places.entry(*run).or_insert((phase, hook.weight));
            *place = (phase, hook.weight).min(*place);
        }
    }
    places
}

/// A namespace or a definition comes no later than what needs it.
fn numbered(objects: &[ObjectPlan], found: &mut Objections) -> Vec<Wave> {
    let mut first_in: BTreeMap<&str, i64> = BTreeMap::new();
    let mut first_of: BTreeMap<&GroupKind, i64> = BTreeMap::new();
    for object in objects {
        let (id, manifest) = (object.id(), &object.declared.manifest);
        let own = number(manifest);
        for first in [
            first_in.entry(id.namespace()).or_insert(own),
            first_of.entry(&id.kind).or_insert(own),
        ] {
            *first = own.min(*first);
        }
        let is_bad = |key: &&&str| {
            let text = manifest.annotation(key).as_str();
            text.is_some_and(|it| it.trim().parse::<i64>().is_err())
        };
        for key in NUMBERS.iter().filter(is_bad) {
            found.add(
                &object.declared,
                key,
                format!("{key} is not a whole number"),
                "Write it as in \"2\".",
            );
        }
    }
    let wave = |object: &ObjectPlan| {
        let (id, manifest) = (object.id(), &object.declared.manifest);
        let latest = match id.kind.kind.as_str() {
            "Namespace" => first_in.get(id.name.as_str()),
            _ if helm::is_definition(manifest) => first_of.values().min(),
            _ if kinds::is_crd(&id.kind) => first_of.get(&kinds::defined_by(manifest)),
            _ => None,
        };
        let number = number(manifest).min(latest.copied().unwrap_or(i64::MAX));
        Wave { number, depth: 0 }
    };
    objects.iter().map(wave).collect()
}

/// Puts each object after those that it depends on. The search keeps a stack of its own, since a chain can
/// be as long as the set.
fn deepen(objects: &[ObjectPlan], edges: &[Vec<Edge>], waves: &mut [Wave]) -> Vec<Fault> {
    let (mut seen, mut open) = (vec![false; objects.len()], vec![false; objects.len()]);
    let mut faults = Vec::new();
    let refuse = |index: usize, message: String| {
        let fault = objects[index]
            .declared
            .fault(FaultClass::Validation, message);
        fault.advise("Remove one of these dependencies, or change a wave.")
    };
    for root in 0..objects.len() {
        if std::mem::replace(&mut seen[root], true) {
            continue;
        }
        open[root] = true;
        let mut path = vec![(root, 0)];
        while let Some(&(index, next)) = path.last() {
            let Some(edge) = edges[index].get(next) else {
                open[index] = false;
                path.pop();
                continue;
            };
            if open[edge.on] {
                let cycle = path
                    .iter()
                    .map(|(it, _)| *it)
                    .skip_while(|it| *it != edge.on);
                let names = cycle
                    .chain([edge.on])
                    .map(|it| objects[it].id().to_string());
                let names = Vec::from_iter(names).join(" -> ");
                return vec![refuse(
                    index,
                    format!("its dependencies form a cycle: {names}"),
                )];
            }
            if !std::mem::replace(&mut seen[edge.on], true) {
                open[edge.on] = true;
                path.push((edge.on, 0));
                continue;
            }
            let (own, other) = (waves[index], waves[edge.on]);
            if other.number > own.number && !edge.outranks {
                let (id, later, earlier) = (objects[edge.on].id(), other.number, own.number);
                faults.push(refuse(index, format!(
                    "its dependencies form a cycle: it depends on {id}, whose wave {later} waits for its own wave {earlier}"
                )));
            }
            waves[index] = own.max(Wave {
                depth: other.depth + 1,
                ..other
            });
            path.pop();
            path.push((index, next + 1));
        }
    }
    faults
}

impl Objections {
    /// Another tool's annotation that cannot be followed has always been let by.
    fn add(&mut self, object: &Declared, key: &str, problem: String, advice: &str) {
        let source = object
            .source
            .at_field(&format!("metadata.annotations[{key}]"));
        if key.starts_with("moorline.dev/") {
            let fault = Fault::new(FaultClass::Validation, problem).advise(advice);
            self.faults.push(fault.about(&object.id, Some(source)));
        } else {
            self.warnings.push(Warning {
                source: Some(source.to_string()),
                message: format!("{}: {problem}, so that annotation is ignored", object.id),
            });
        }
    }
}
