//! Conditions, with the polarity that their types imply, wherever in a status they stand.

use moorline_json::Value;

use super::roles::{Role, WORK, role};
use super::words::{
    Tone, is_among, is_done, is_duty, is_switched_off, opening_tone, tone, tone_of, truth, words,
};
use super::{Sign, Signs};
use crate::fields::Fields;

pub(crate) struct Condition<'a> {
    pub json: &'a Value,
    /// The listener, parent or other part that it is about; empty for the whole object.
    part: String,
    role: Role,
}

/// What goes on beside an object's service, whatever was deployed.
const CHORES: &str = "backup backups compaction snapshot snapshots";

/// Those of the object, then those of its parts.
pub(crate) fn conditions(object: &Value) -> Vec<Condition<'_>> {
    let status = &object["status"];
    let mut found = listed(status, "");
    for (key, value) in status.as_object().into_iter().flatten() {
        if super::phases::is_about_the_past(key) {
            continue;
        }
        // Some operators wrap their only conditions in an object.
        if status["conditions"].is_null() {
            found.extend(listed(value, ""));
        }
        // Parts by name, each with its conditions or being just those.
        for (name, part) in value.as_object().into_iter().flatten().take(200) {
            let list = if key.ends_with("Conditions") {
                part
            } else {
                &part["conditions"]
            };
            found.extend(
                in_list(list, name)
                    .into_iter()
                    .filter(Condition::has_failed),
            );
        }
        if key.ends_with("Conditions") {
            found.extend(
                in_list(value, key)
                    .into_iter()
                    .filter(Condition::has_failed),
            );
        }
        for part in current_parts(object, value.items()) {
            let names =
                [part, &part["parentRef"], &part["ancestorRef"]].map(|it| it["name"].text());
            let name = names.into_iter().find(|name| !name.is_empty());
            let noun = key.trim_end_matches('s');
            found.extend(listed(
                part,
                format!("{noun} {}", name.unwrap_or("")).trim(),
            ));
        }
    }
    found
}

fn listed<'a>(parent: &'a Value, part: &str) -> Vec<Condition<'a>> {
    in_list(&parent["conditions"], part)
}

fn in_list<'a>(list: &'a Value, part: &str) -> Vec<Condition<'a>> {
    let mut found: Vec<Condition> = Vec::new();
    // Some operators append to the list, and some add an entry whenever one fails.
    for json in list.items().iter().take(200) {
        let condition = Condition {
            json,
            part: part.to_owned(),
            role: role(json["type"].text()),
        };
        let time = |condition: &Condition| condition.json["lastTransitionTime"].time();
        match found.iter_mut().find(|it| it.name() == condition.name()) {
            Some(known) if time(known) <= time(&condition) => *known = condition,
            Some(_) => {}
            None => found.push(condition),
        }
    }
    found
}

/// A gateway's controller may leave its entry behind when a route turns to another parent.
fn current_parts<'a>(object: &'a Value, parts: &'a [Value]) -> impl Iterator<Item = &'a Value> {
    let declared = object["spec"]["parentRefs"].items();
    let generation = object["metadata"]["generation"].integer();
    let is_current = move |part: &Value| {
        let mut conditions = part["conditions"].items().iter();
        conditions.any(|it| it["observedGeneration"].integer() == generation)
    };
    parts.iter().take(200).filter(move |part| {
        let parent = &part["parentRef"];
        let is_declared = |wanted: &Value| {
            ["name", "sectionName"].map(|key| &wanted[key])
                == ["name", "sectionName"].map(|key| &parent[key])
        };
        let is_replaced =
            |other: &Value| other["parentRef"]["name"] == parent["name"] && is_current(other);
        parent.is_null()
            || is_current(part)
            || ((declared.is_empty() || declared.iter().any(is_declared))
                && !parts.iter().any(is_replaced))
    })
}

pub(super) fn signs(conditions: &[Condition], is_task: bool, has_good_phase: bool) -> Signs {
    let is_well = |it: &Condition| it.role == Role::Summary && it.truth() == Some(true);
    let is_ready = conditions.iter().any(|it| it.is_summary() && is_well(it));
    let newest = conditions.iter().filter_map(Condition::generation).max();
    // What has come to an end leaves the conditions of its steps as they were.
    let has_ended =
        |it: &Condition| it.is_summary() && is_well(it) && it.name().starts_with("Succe");
    let is_over = is_task && conditions.iter().any(has_ended);
    let sign = |it: &Condition| match it.sign(is_ready) {
        Some(Sign::Busy) if is_over => None,
        Some(Sign::Busy | Sign::Paused) if is_ready && !is_task && it.is_chore() => None,
        Some(Sign::Lacking) if it.is_unwanted_part(has_good_phase) => None,
        Some(Sign::Good) if is_task && it.name() == "Running" && !has_succeeded(conditions) => {
            Some(Sign::Busy)
        }
        None if !is_ready && it.tells_of_error() => Some(Sign::Trouble),
        None if !is_ready && it.tells_of_work() => Some(Sign::Lacking),
        None if it.tells_of_trouble() => Some(Sign::Doubt),
        sign => sign,
    };
    conditions
        .iter()
        // A side condition that was not set again is about an earlier spec.
        .filter(|it| it.is_decisive() || it.generation().is_none_or(|own| Some(own) == newest))
        .filter_map(|it| Some((sign(it)?, it.to_string())))
        .collect()
}

fn has_succeeded(conditions: &[Condition]) -> bool {
    conditions
        .iter()
        .any(|it| it.is_last_word() && it.truth() == Some(true))
}

impl Condition<'_> {
    fn has_failed(&self) -> bool {
        self.sign(false) == Some(Sign::Error)
    }

    fn tells_of_work(&self) -> bool {
        let reason = words(self.json["reason"].text()).concat();
        (reason.ends_with("inprogress") && self.truth() == Some(true))
            || (self.truth() == Some(false)
                && is_among(&reason, WORK)
                && reason != self.name().to_lowercase())
    }

    /// For a type that says nothing by itself.
    fn tells_of_error(&self) -> bool {
        let is_aside =
            self.name().ends_with("able") || self.name().to_lowercase().contains("warning");
        let is_open = matches!(self.role, Role::Other | Role::Feature | Role::Busy)
            && self.truth() != Some(true)
            // One that is in a queue tells what it could not get yet.
            && !(self.truth() == Some(false) && self.json["reason"] == "Pending");
        let is_reported =
            self.role == Role::Other && tone(self.json["reason"].text()) == Tone::Error;
        let is_severe = self.json["severity"] == "Error" && self.truth() == Some(false);
        !is_aside
            && (is_reported
                || is_severe
                || (is_open && opening_tone(self.json["message"].text(), 5) == Tone::Error))
    }

    fn tells_of_trouble(&self) -> bool {
        matches!(self.role, Role::Other | Role::Busy)
            && self.truth() == Some(false)
            && !self.name().ends_with("able")
            && tone(self.name()) != Tone::NotYet
            && tone(self.json["reason"].text()) == Tone::Trouble
    }

    fn says_it_waits(&self) -> bool {
        let message = words(self.json["message"].text());
        message.iter().any(|word| word == "waiting")
    }

    fn is_chore(&self) -> bool {
        let name = words(self.name());
        self.is_interim() && name.first().is_some_and(|first| is_among(first, CHORES))
    }

    /// `NotConfigured` may also mean not yet, so it takes the word of the object's phase.
    fn is_unwanted_part(&self, has_good_phase: bool) -> bool {
        let reason = self.json["reason"].text();
        (matches!(self.role, Role::Part | Role::Feature) || !self.part.is_empty())
            && (is_switched_off(reason) || (has_good_phase && reason.ends_with("NotConfigured")))
    }

    pub(super) fn only_lacks_replicas(&self) -> bool {
        self.is_summary() && self.name() == "Available" && self.sign(false) == Some(Sign::Lacking)
    }

    pub(super) fn holds_for_whole(&self) -> bool {
        self.part.is_empty() && self.truth() == Some(true)
    }

    /// Whether it tells of work or of a pause.
    pub(super) fn is_interim(&self) -> bool {
        matches!(self.role, Role::Busy | Role::Paused)
    }

    pub(crate) fn name(&self) -> &str {
        self.json["type"].text()
    }

    pub(crate) fn is_among(&self, names: &[String]) -> bool {
        names.iter().any(|name| name == "*" || name == self.name())
    }

    /// Whether a pass rests on it.
    pub(crate) fn is_decisive(&self) -> bool {
        use Role::*;
        matches!(self.role, Summary | InverseSummary | Step | Consent)
    }

    pub(crate) fn is_summary(&self) -> bool {
        self.part.is_empty() && matches!(self.role, Role::Summary | Role::InverseSummary)
    }

    /// Some controllers never fill the field in, and write its zero value.
    pub(crate) fn generation(&self) -> Option<i64> {
        let named = self.json["observedGeneration"].integer();
        named.filter(|generation| *generation != 0)
    }

    fn truth(&self) -> Option<bool> {
        truth(&self.json["status"])
    }

    fn has_word_for_true(&self) -> bool {
        let status = self.json["status"].text().to_lowercase();
        is_among(&status, "healthy ok ready succeeded success successful")
    }

    /// Whether a condition of work that is true says that the work is over, as a Deployment's does.
    fn has_ended(&self, is_ready: bool) -> bool {
        let reason = words(self.json["reason"].text());
        if reason.is_empty() || reason == words(self.name()) {
            return is_ready && is_done(self.json["message"].text());
        }
        if is_duty(&reason) {
            return is_ready;
        }
        let is_step = reason.concat().ends_with("updated")
            || (reason.iter().any(|it| it == "new") && reason.concat().ends_with("created"));
        let is_denied = reason.iter().any(|word| is_among(word, "no not waiting"));
        reason.last().is_some_and(|last| tone(last) == Tone::Good) && !is_denied && !is_step
    }

    /// Of its reason, or else of its message.
    fn tone(&self) -> Tone {
        let message = words(self.json["message"].text());
        let opening = opening_tone(self.json["message"].text(), 3);
        match (tone(self.json["reason"].text()), opening) {
            _ if self.json["severity"] == "Error" && self.truth() == Some(false) => Tone::Error,
            (Tone::Plain | Tone::NotYet | Tone::Good, Tone::Error) => Tone::Error,
            (_, Tone::Error) if message.len() == 1 => Tone::Error,
            (Tone::Plain, Tone::Busy) => Tone::Busy,
            (Tone::Plain, _) => tone_of(&message),
            (reason, _) => reason,
        }
    }

    /// `is_ready` is whether the object's summary is good.
    fn sign(&self, is_ready: bool) -> Option<Sign> {
        let is_aside = is_among(self.json["severity"].text(), "Info Warning") && is_ready;
        let reason = words(self.json["reason"].text());
        let has_failed = tone_of(&reason) == Tone::Error;
        let truth = match self.role {
            Role::InverseSummary => self.truth().map(|truth| !truth),
            // Such a condition is listed only while it holds.
            Role::Error if self.json["status"].is_null() => Some(true),
            Role::Summary | Role::Step | Role::Consent | Role::Part if self.has_word_for_true() => {
                Some(true)
            }
            _ => self.truth(),
        };
        Some(match (self.role, truth) {
            _ if is_aside && !self.is_decisive() => return None,
            (Role::Error, Some(true)) if is_among(self.name(), "Stalled ACK.Terminal") => {
                Sign::GivenUp
            }
            (Role::Error, Some(true)) => Sign::Error,
            (Role::Trouble, Some(true)) if !is_ready => Sign::Trouble,
            (Role::Paused, Some(true)) => Sign::Paused,
            (Role::Error | Role::Trouble | Role::Paused, _) => return None,
            (Role::Busy, Some(true)) if self.has_ended(is_ready) => return None,
            (Role::Busy, Some(true)) => Sign::Busy,
            (Role::Busy, None)
                if self.json["status"] == "Unknown" && (!is_ready || self.says_it_waits()) =>
            {
                Sign::Lacking
            }
            (Role::Busy, Some(false)) if self.name() == "Reconciling" && !has_failed => Sign::Good,
            // What it could do, such as `Upgradeable`, is not how it is doing.
            (Role::Other, _) if self.name().ends_with("able") => return None,
            (Role::Busy | Role::Other, Some(false)) if has_failed => Sign::Error,
            (Role::Busy, Some(false)) if !is_ready && reason.iter().any(|it| it == "waiting") => {
                Sign::Lacking
            }
            (Role::Busy, Some(false))
                if self.name() == "Pending" && tone_of(&reason) == Tone::Good =>
            {
                Sign::Good
            }
            (Role::Busy | Role::Other, _) => return None,
            (_, Some(true)) => self.good_sign(&reason),
            (Role::Part | Role::Feature, Some(false)) if has_failed => Sign::Error,
            (Role::Part | Role::Feature, _) if is_ready => return None,
            (Role::Feature, _) if self.tone() > Tone::Trouble => return None,
            (_, Some(false)) => self.bad_sign(),
            (_, None) if has_failed || tone(self.json["status"].text()) == Tone::Error => {
                Sign::Error
            }
            (_, None) if opening_tone(self.json["message"].text(), 1) == Tone::Error => {
                Sign::Trouble
            }
            (_, None) => Sign::Lacking,
        })
    }

    fn good_sign(&self, reason: &[String]) -> Sign {
        let ends_badly = reason.last().is_some_and(|last| last == "failed");
        match self.role {
            _ if ends_badly && tone_of(reason) == Tone::Error => Sign::Error,
            Role::InverseSummary => Sign::Good,
            Role::Summary | Role::Step | Role::Consent if self.is_last_word() => Sign::Ready,
            // The Ansible operator's way to say that a run is under way.
            _ if self.name() == "Running" && self.json["reason"] == "Running" => {
                match self.json["message"]
                    .text()
                    .to_lowercase()
                    .contains("reconcil")
                {
                    true => Sign::Busy,
                    false => Sign::Good,
                }
            }
            _ => Sign::Good,
        }
    }

    fn is_last_word(&self) -> bool {
        self.is_summary() || is_among(self.name(), "Complete Completed Programmed Valid")
    }

    fn bad_sign(&self) -> Sign {
        let says_why = ["reason", "message"].map(|key| self.json[key].text()) != ["", ""];
        let is_refusal = self.role == Role::Consent || self.name() == "Succeeded";
        match self.tone() {
            Tone::Error => Sign::Error,
            Tone::Paused => Sign::Paused,
            Tone::Busy => Sign::Lacking,
            Tone::Trouble => Sign::Trouble,
            Tone::NotYet if self.name() == "Synced" || self.name() == "Succeeded" => Sign::Lacking,
            _ if is_refusal && (says_why || self.name() == "Succeeded") => Sign::Trouble,
            _ => Sign::Lacking,
        }
    }
}

impl std::fmt::Display for Condition<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if !self.part.is_empty() {
            write!(f, "for {}, ", self.part)?;
        }
        let status = match self.truth() {
            Some(true) => "True",
            Some(false) => "False",
            None => self.json["status"].as_str().unwrap_or("reported"),
        };
        write!(
            f,
            "{} is {status}: {}",
            self.name(),
            self.json.explanation()
        )?;
        // Contour's message only points here.
        match self.json["errors"][0]["message"].as_str() {
            Some(error) => write!(f, ": {error}"),
            None => Ok(()),
        }
    }
}
