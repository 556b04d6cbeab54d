//! The user's own rules for health, with the fields and meaning of Flux's `healthCheckExprs`.

mod expression;
mod file;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use moorline_json::Value;
use serde::{Deserialize, Serialize};

use self::expression::{Expression, Variables};
use crate::fields::Fields;
use crate::operators::{self, Health, Reading};
use crate::{GroupKind, metadata_suffices};

/// A rule as it is written, and as a release's record stores it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RuleText {
    api_version: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    kind: Option<String>,
    current: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    failed: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    in_progress: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    message: Option<String>,
}

/// Compiled rules. Cheap to clone.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HealthRules(Arc<[HealthRule]>);

#[derive(Debug)]
pub(crate) struct HealthRule {
    text: RuleText,
    /// In the order in which they are tried.
    tests: Vec<(&'static str, Expression, Health)>,
    message: Option<Expression>,
}

impl HealthRules {
    /// For rules that a record has stored.
    pub fn compile(texts: &[RuleText]) -> Result<Self, String> {
        let rules = texts.iter().map(|text| {
            HealthRule::compile(text).map_err(|(field, error)| format!("{field}: {error}"))
        });
        Ok(Self(rules.collect::<Result<_, _>>()?))
    }

    pub fn texts(&self) -> Vec<RuleText> {
        self.0.iter().map(|rule| rule.text.clone()).collect()
    }

    /// The kind of a rule that is one slip away from this one, which has none. Such a rule would
    /// be ignored, and the objects judged more leniently than was meant.
    pub fn near_miss(&self, kind: &GroupKind) -> Option<GroupKind> {
        let slips = |a: &str, b: &str| strsim::osa_distance(&a.to_lowercase(), &b.to_lowercase());
        let is_near = |rule: &GroupKind| {
            let in_kind = if rule.kind.is_empty() {
                0
            } else {
                slips(&rule.kind, &kind.kind)
            };
            slips(&rule.group, &kind.group) + in_kind <= 1
        };
        let mut targets = self.0.iter().map(|rule| rule.text.target());
        targets.find(is_near).filter(|_| self.find(kind).is_none())
    }

    /// A rule for the kind outranks one for its whole group.
    pub(crate) fn find(&self, kind: &GroupKind) -> Option<&HealthRule> {
        let rule_for = |name: &str| {
            self.0
                .iter()
                .find(|it| it.text.target().is(&kind.group, name))
        };
        rule_for(&kind.kind)
            .or_else(|| rule_for(""))
            .filter(|_| !metadata_suffices(kind))
    }
}

impl RuleText {
    /// Only the group of `apiVersion` counts. An empty kind stands for all.
    fn target(&self) -> GroupKind {
        let group = self.api_version.split_once('/').map_or("", |it| it.0);
        GroupKind::new(group, self.kind.as_deref().unwrap_or_default())
    }
}

impl HealthRule {
    /// An error comes with the name of its field.
    fn compile(text: &RuleText) -> Result<Self, (&'static str, String)> {
        let target = text.target();
        if metadata_suffices(&target) || target.is("", "") {
            let why = "only the metadata of such objects is read, so no rule can judge them";
            return Err(("kind", why.to_owned()));
        }
        let compile = |field, source| Expression::compile(source).map_err(|error| (field, error));
        let mut tests = Vec::new();
        for (field, source, health) in [
            ("inProgress", text.in_progress.as_deref(), Health::Working),
            ("failed", text.failed.as_deref(), Health::Failed),
            ("current", Some(text.current.as_str()), Health::Healthy),
        ] {
            if let Some(source) = source {
                let test = compile(field, source)?.needing_its_conditions(health == Health::Failed);
                tests.push((field, test, health));
            }
        }
        let message = text.message.as_deref().map(|it| compile("message", it));
        Ok(Self {
            text: text.clone(),
            tests,
            message: message.transpose()?,
        })
    }

    pub(crate) fn read(&self, object: &Value) -> Reading {
        let variables = Variables::of(object);
        let says = |verdict: String| {
            let own = self.message.as_ref().and_then(|it| it.text(&variables));
            let conventional = || {
                let reading = operators::read(object, None);
                let tells = [Health::Working, Health::Failing, Health::Failed];
                tells.contains(&reading.health).then_some(reading.cause)
            };
            match own.or_else(conventional) {
                Some(message) => format!("{message} ({verdict})"),
                None => verdict,
            }
        };
        for (field, test, health) in &self.tests {
            match test.holds(&variables) {
                Ok(false) => {}
                Ok(true) => {
                    return Reading::new(*health, says(format!("its rule's `{field}` holds")));
                }
                Err(error) => {
                    let cause = format!("its rule's `{field}` cannot be evaluated: {error}");
                    return Reading::new(Health::Working, says(cause));
                }
            }
        }
        let cause = format!("its rule waits for `{}`", self.text.current.trim());
        Reading::new(Health::Working, says(cause))
    }

    pub(crate) fn reads_status(&self) -> bool {
        self.tests.iter().any(|(_, test, _)| test.reads("status"))
    }

    /// The object's conditions that `current` names.
    pub(crate) fn named_conditions(&self, object: &Value) -> Vec<String> {
        let quoted: Vec<&str> = self.text.current.split(['\'', '"']).collect();
        let conditions = object["status"]["conditions"].items().iter();
        let names = conditions.map(|condition| condition["type"].text());
        names
            .filter(|name| quoted.contains(name))
            .map(String::from)
            .collect()
    }
}

impl PartialEq for HealthRule {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for HealthRule {}
