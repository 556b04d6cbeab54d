//! Notices when what we wrote is no longer what is there, and names who changed it.

mod additions;
mod writers;

use moorline_json::Value;

use self::additions::Versions;
use self::writers::{
    OUR_MANAGER, deploys, entries, is_main, latest, latest_newcomer, our_entry, owns,
    restore_their_own, writes_status,
};
use crate::assessment::Assessment;
use crate::context::RuleContext;
use crate::field_sets::child;
use crate::fields::Fields;
use crate::{
    Fact, Filter, Outcome, Reason, Subject, Unknown, Write, field_sets, metadata_suffices,
};

pub(crate) const RELEASE_LABEL: &str = "moorline.dev/release";

/// A writer that never stops adding must not keep the run alive.
const MOST_FRESH_STARTS: usize = 5;

pub(crate) fn deleted(subject: &Subject, status: &str) -> Assessment {
    let mut problem = Reason::Superseded.because("it was deleted before it could be verified");
    if subject.written["spec"]["ttlSecondsAfterFinished"].is_number() {
        problem = problem.advising(
            "If it was cleaned up on finishing, its result is lost: raise ttlSecondsAfterFinished.",
        );
    }
    let mut assessment = Assessment::waiting(status, "deleted").failed(problem);
    if subject.id.kind.is("", "Pod") {
        assessment.failure_facts = vec![Fact::PodGone];
    }
    assessment
}

/// Overrules the assessment if it is of something other than what we wrote.
pub(crate) fn check(cx: &mut RuleContext, mut assessment: Assessment) -> Assessment {
    let (subject, live) = (cx.subject, cx.live);
    let kind = &subject.id.kind;
    let cause = if live.uid() != subject.written.uid() {
        format!(
            "it was deleted and created again by {}",
            latest_newcomer(&Value::Null, live)
        )
    } else if live.is_terminating() {
        // Why something that was cleaned up had failed says more than that it is gone.
        let explains_itself =
            kind.is("batch", "Job") || live.condition("DisruptionTarget").is_true();
        if assessment.outcome == Outcome::Failed && explains_itself {
            return assessment;
        }
        "it is being deleted".to_owned()
    } else if (kind.group == "apps" || kind.is("", "ReplicationController"))
        && subject.written["spec"]["template"].is_object()
    {
        let Some(writer) = template_writer(&subject.written, live) else {
            return unless_emptied(cx, assessment);
        };
        let adopter = adopter(&subject.written, live);
        if adopter.is_none() && template_holds(subject, live) {
            follow_addition(cx, &writer, &mut assessment);
            return unless_emptied(cx, assessment);
        }
        let writer = adopter.unwrap_or(writer);
        format!("{writer} replaced the pod template during the rollout")
    } else {
        // Another release writes as our own field manager, so no field changes hands.
        let adoption = adopter(&subject.written, live)
            .map(|writer| format!("{writer} took it over after it was written"));
        let cause = match adoption.map(Ok).or_else(|| lost_field(cx)) {
            Some(Ok(cause)) => cause,
            Some(Err(unknown)) => return assessment.blocked_by("what has changed in it", &unknown),
            None => match template_rival(subject, live) {
                Some(writer) => format!("{writer} replaced the pod template after it was written"),
                None => return assessment,
            },
        };
        if !cx.policy.checks.lost_fields {
            cx.note(cause);
            return assessment;
        }
        cause
    };
    let problem = Reason::Superseded
        .because(cause)
        .advising("Stop the other writer, then deploy again.");
    let mut overruled = Assessment::waiting(assessment.status, "superseded").failed(problem);
    if kind.is("", "Pod") {
        overruled.failure_facts = vec![if live.is_terminating() {
            Fact::PodTerminating
        } else {
            Fact::PodGone
        }];
    }
    overruled
}

/// The rules judge the live template anyway, so its rollout only needs its own time.
fn follow_addition(cx: &mut RuleContext, writer: &str, assessment: &mut Assessment) {
    cx.note(format!(
        "{writer} added to the pod template, and it was judged with that"
    ));
    let (seen, live) = (&mut cx.memory.added_templates, template(cx.live));
    if seen.len() < MOST_FRESH_STARTS && !seen.contains(live) {
        seen.push(live.clone());
        assessment.starts_afresh = true;
    }
}

fn template_holds(subject: &Subject, live: &Value) -> bool {
    let mut versions = Versions::of(subject, live).map(template);
    let owners = Vec::from_iter(
        entries(live)
            .iter()
            .filter(|entry| owns_a_change(entry, versions.written, versions.live)),
    );
    if restore_their_own(subject, &owners, |entry| {
        owns_a_change(entry, versions.written, versions.before)
    }) {
        versions.before = &Value::Null;
    }
    versions.hold()
}

fn template(object: &Value) -> &Value {
    let job = object["spec"].get("jobTemplate");
    &job.unwrap_or(object)["spec"]["template"]
}

/// To bring back what we dropped from a CronJob or an operator's workload takes no field from us.
fn template_rival(subject: &Subject, live: &Value) -> Option<String> {
    let templates = Versions::of(subject, live).map(template);
    let is_back = templates.live == templates.before && templates.live != templates.written;
    let is_operators = |entry: &Value| {
        let mut known = entries(&subject.written).iter();
        writes_status(live, &entry["manager"])
            && !known.any(|old| field_sets::are_same(old, entry))
            && is_main(entry)
    };
    (is_back
        && templates.written["spec"]["containers"].is_array()
        && !entries(live).iter().any(is_operators))
    .then(|| latest_newcomer(&subject.written, live))
}

/// A workload that someone scales to zero has all of its pods ready, which proves nothing.
fn unless_emptied(cx: &mut RuleContext, assessment: Assessment) -> Assessment {
    let subject = cx.subject;
    let was_empty = subject.written.desired_replicas() == 0;
    let is_as_meant = was_empty
        && (subject.write == Write::Unchanged || subject.manifest["spec"]["replicas"] == 0);
    if cx.live.desired_replicas() > 0 || is_as_meant || assessment.outcome != Outcome::Passed {
        return assessment;
    }
    if was_empty {
        let cause = "it was left at its count of zero, so no pod shows that the change works";
        return cx.held_back(assessment, Reason::ScaledToZero.because(cause));
    }
    let owns_replicas =
        |entry: &&Value| field_sets::of(entry)["f:spec"].get("f:replicas").is_some();
    let writer = latest(entries(cx.live).iter().filter(owns_replicas))
        .unwrap_or_else(|| "another writer".to_owned());
    let cause =
        format!("{writer} scaled it to zero during the rollout, so no pod shows that it works");
    cx.held_back(assessment, Reason::ScaledToZero.because(cause))
}

fn adopter(written: &Value, live: &Value) -> Option<String> {
    let (ours, theirs) = (written.label(RELEASE_LABEL), live.label(RELEASE_LABEL));
    (!ours.is_empty() && !theirs.is_empty() && ours != theirs)
        .then(|| format!("another moorline run (release {theirs})"))
}

fn template_writer(written: &Value, live: &Value) -> Option<String> {
    let (ours, theirs) = (&written["spec"]["template"], &live["spec"]["template"]);
    if ours == theirs {
        return None;
    }
    Some(
        latest(
            entries(live)
                .iter()
                .filter(|entry| owns_a_change(entry, ours, theirs)),
        )
        .unwrap_or_else(|| latest_newcomer(written, live)),
    )
}

fn owns_a_change(entry: &Value, ours: &Value, theirs: &Value) -> bool {
    owns_difference(&field_sets::of(entry)["f:spec"]["f:template"], ours, theirs)
}

fn owns_difference(owned: &Value, before: &Value, after: &Value) -> bool {
    let Some(owned) = owned.as_object().filter(|_| before != after) else {
        return false;
    };
    owned.is_empty()
        || owned.iter().any(|(key, below)| {
            key != "." && owns_difference(below, child(before, key), child(after, key))
        })
}

/// A field that we declared and no longer own. Only its path is named, since the value may be secret.
fn lost_field(cx: &RuleContext) -> Option<Result<String, Unknown>> {
    let (subject, live) = (cx.subject, cx.live);
    let (before, after) = (our_entry(&subject.written), our_entry(live));
    // An object that comes without managed fields says nothing about who owns what.
    if before == after || entries(live).is_empty() {
        return None;
    }
    let mut lost = Vec::new();
    let (before, after) = (field_sets::of(before), field_sets::of(after));
    collect_lost(
        &before,
        &after,
        &subject.manifest,
        &mut Vec::new(),
        &mut lost,
    );
    lost.iter()
        .filter(|path| {
            // An autoscaler sets the count, and an injector replaces a placeholder for a certificate.
            !matches!(
                path.as_slice(),
                ["f:spec", "f:replicas"] | ["f:status", ..] | [.., "f:caBundle"]
            )
        })
        .find_map(|path| {
            let owners: Vec<_> = entries(live).iter().filter(|it| owns(it, path)).collect();
            if owners.iter().any(|owner| {
                owner["manager"] == OUR_MANAGER || writes_status(live, &owner["manager"])
            }) {
                return None;
            }
            match has_only_grown(cx, path, &owners) {
                Ok(true) => return None,
                Ok(false) | Err(Unknown::Forbidden(_)) => {}
                Err(unknown) => return Some(Err(unknown)),
            }
            let field = path
                .iter()
                .map(|key| key.get(2..).unwrap_or_default())
                .collect::<Vec<_>>()
                .join(".");
            Some(Ok(match latest(owners.into_iter()) {
                Some(owner) => format!("{owner} changed {field} after it was written"),
                None => format!(
                    "{} removed {field} after it was written",
                    latest_newcomer(&subject.written, live)
                ),
            }))
        })
}

/// Some lists and maps have one owner, so whoever adds an item takes them whole.
fn has_only_grown(cx: &RuleContext, path: &[&str], owners: &[&Value]) -> Result<bool, Unknown> {
    fn at<'a>(object: &'a Value, path: &[&str]) -> &'a Value {
        path.iter().fold(object, |value, key| child(value, key))
    }
    let (subject, id) = (cx.subject, &cx.subject.id);
    let mut versions = Versions::of(subject, cx.live).map(|it| at(it, path));
    if !versions.declared.is_array() && !versions.declared.is_object() {
        return Ok(false);
    }
    if restore_their_own(subject, owners, |entry| owns(entry, path)) {
        versions.before = &Value::Null;
    }
    let whole;
    if metadata_suffices(&id.kind) {
        // What it had before is not known, so a tool that deploys may be bringing that back.
        if subject.before.is_some() && owners.iter().any(|owner| deploys(owner)) {
            return Ok(false);
        }
        whole = cx.find(
            &id.kind.group,
            &id.kind.kind,
            Filter::Whole(id.name.clone()),
        )?;
        versions.live = whole.first().map_or(&Value::Null, |it| at(it, path));
        if versions.written.is_null() {
            versions.written = versions.declared;
        }
    }
    Ok(versions.hold())
}

fn collect_lost<'a>(
    before: &'a Value,
    after: &Value,
    declared: &Value,
    path: &mut Vec<&'a str>,
    lost: &mut Vec<Vec<&'a str>>,
) {
    for (key, below) in before
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, _)| *key != ".")
    {
        let value = match child(declared, key) {
            Value::Null if path.is_empty() && key == "f:data" => &declared["stringData"],
            value => value,
        };
        path.push(key);
        if !is_empty(below) {
            collect_lost(below, &after[key], value, path, lost);
        } else if after.get(key).is_none() && !is_empty(value) {
            lost.push(path.clone());
        }
        path.pop();
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => map.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}
