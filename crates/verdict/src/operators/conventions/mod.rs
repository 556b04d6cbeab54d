//! Reads the status of a kind that nobody has described, by the words that operators commonly use.

mod conditions;
mod counts;
mod leftovers;
mod phases;
mod roles;
mod words;

use moorline_json::{Text, Value};

pub(crate) use conditions::{Condition, conditions};

use self::words::{Tone, is_among, tone, words};
use super::{Health, Reading};
use crate::fields::Fields;

/// What one part of a status says. The earliest of these decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Sign {
    GivenUp,
    Paused,
    Error,
    Busy,
    /// An error only if no work is under way.
    Trouble,
    Lacking,
    /// The word on the whole object.
    Ready,
    /// The word on a part of it.
    Good,
    /// An error only if nothing else is understood.
    Doubt,
    Unclear,
}

type Signs = Vec<(Sign, String)>;

pub(super) fn read(object: &Value, ignored: &[String]) -> Reading {
    let mut reported = conditions(object);
    reported.retain(|condition| !condition.is_among(ignored));
    let has_summary = reported.iter().any(Condition::is_summary);
    let phase = phases::good_phase(object);
    leftovers::remove(&mut reported, phase.as_deref());
    // With nothing to run, nothing is available.
    if counts::is_scaled_to_zero(object) {
        reported.retain(|condition| !condition.only_lacks_replicas());
    }
    let mut signs = conditions::signs(&reported, phases::is_task(object), phase.is_some());
    signs.extend(phases::signs(object, has_summary));
    let is_ready = signs.iter().any(|(sign, _)| *sign == Sign::Ready);
    signs.extend(counts::signs(object, is_ready));
    let Some((sign, cause)) = signs.into_iter().min_by_key(|(sign, _)| *sign) else {
        return Reading::new(Health::Silent, "it reports nothing about its health");
    };
    let health = match sign {
        Sign::GivenUp => Health::Failed,
        Sign::Paused => Health::Paused,
        Sign::Error | Sign::Trouble | Sign::Doubt => Health::Failing,
        Sign::Busy | Sign::Lacking => Health::Working,
        Sign::Ready => Health::Healthy,
        Sign::Good => Health::Promising,
        Sign::Unclear => Health::Silent,
    };
    Reading::new(health, cause)
}

/// The explanation that stands beside a phase, after a colon; or nothing.
pub(super) fn status_message(parent: &Value) -> String {
    let keys = "errorMessage failureMessage error message phaseReason reason description details";
    let mut texts = keys.split(' ').map(|key| parent[key].text());
    let text = texts.find(|text| !text.is_empty());
    text.map_or(String::new(), |text| format!(": {text}"))
}

impl Reading {
    /// Whether a manifest tells its controller to stand still.
    pub(crate) fn is_pause_declared<'a>(manifest: &'a Value) -> bool {
        let fields = |map: &'a Value| map.as_object().into_iter().flatten();
        let is_pause = |text: &str, most| words(text).len() <= most && tone(text) == Tone::Paused;
        let switches_off = |(key, value): (&Text, &Value)| {
            let is_on = *value == true || is_among(value.text(), "true on");
            is_pause(key.rsplit('/').next().unwrap_or(key), 2)
                && (is_on || value.integer().is_some())
        };
        let own = || fields(&manifest["spec"]).chain(fields(&manifest["metadata"]["annotations"]));
        // A switch within a section stops only that part, such as its backups.
        let sections = fields(&manifest["spec"]).flat_map(|(_, section)| fields(section));
        own().any(switches_off)
            || own()
                .chain(sections)
                .any(|(_, value)| is_pause(value.text(), 1))
    }
}
