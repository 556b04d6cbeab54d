//! Where free text stands in what a command hands to its caller.

use moorline_json::Value;
use moorline_plan::merge::diff::HIDDEN;
use moorline_plan::{Fault, KeepReason, Kept, Warning};
use moorline_verdict::{Fact, Verdict};

use super::Sort;
use crate::{Drift, Event, ObjectReport, PlanReport, Report};

pub(crate) trait Texts {
    fn each_text(&mut self, visit: &impl Fn(&mut String, Sort));
}

impl Texts for Event {
    fn each_text(&mut self, visit: &impl Fn(&mut String, Sort)) {
        match self {
            Self::InitialStatus(statuses) => statuses
                .iter_mut()
                .for_each(|(_, status)| status.each_text(visit)),
            Self::Judged { verdict, .. } => verdict.each_text(visit),
            Self::Log { line: text, .. } | Self::Notice(text) => text.each_text(visit),
            Self::Warning(warning) => warning.each_text(visit),
            // These hold only names and numbers.
            Self::Phase(_)
            | Self::Connected { .. }
            | Self::Discovered(_)
            | Self::WaitingForLock { .. }
            | Self::Batch { .. }
            | Self::Hook { .. }
            | Self::Written { .. }
            | Self::LogOpened { .. }
            | Self::Pruned { .. }
            | Self::Timed { .. }
            | Self::Request(_) => {}
        }
    }
}

impl Texts for Report {
    fn each_text(&mut self, visit: &impl Fn(&mut String, Sort)) {
        self.faults.each_text(visit);
        self.notes.each_text(visit);
        self.objects.each_text(visit);
        self.kept.each_text(visit);
        self.warnings.each_text(visit);
        if let Some(rollback) = &mut self.rollback {
            rollback.each_text(visit);
        }
    }
}

/// Its faults and warnings are those of a report.
impl Texts for PlanReport {
    fn each_text(&mut self, visit: &impl Fn(&mut String, Sort)) {
        self.kept.each_text(visit);
        for change in self.objects.iter_mut().flat_map(|o| &mut o.changes) {
            visit(&mut change.path, Sort::Name);
            let is_line =
                |it: &&Value| it.is_number() || it.as_str().is_some_and(|it| !it.contains('\n'));
            let lines =
                [&change.before, &change.after].map(|it| it.as_ref().filter(is_line).cloned());
            change.before.each_text(visit);
            change.after.each_text(visit);
            // What a secret replaces is likely its predecessor, which another tool may have deployed.
            if lines[0].is_some()
                && lines[0] == change.before
                && lines[1].is_some()
                && lines[1] != change.after
            {
                change.before = Some(HIDDEN.into());
            }
        }
    }
}

impl Texts for ObjectReport {
    fn each_text(&mut self, visit: &impl Fn(&mut String, Sort)) {
        self.verdict.each_text(visit);
        if let Some(Drift::Edited { fields, .. }) = &mut self.drift {
            fields.iter_mut().for_each(|path| visit(path, Sort::Name));
        }
        for event in &mut self.events {
            event.message.each_text(visit);
        }
        for log in &mut self.logs {
            match &mut log.lines {
                Ok(lines) => lines.each_text(visit),
                Err(why) => why.each_text(visit),
            }
        }
    }
}

impl Texts for Verdict {
    fn each_text(&mut self, visit: &impl Fn(&mut String, Sort)) {
        self.status.each_text(visit);
        self.summary.each_text(visit);
        self.notes.each_text(visit);
        let facts = self.facts.iter_mut().flat_map(Fact::texts_mut);
        facts.for_each(|text| text.each_text(visit));
        for problem in &mut self.problems {
            problem.cause.each_text(visit);
            problem.advice.each_text(visit);
            problem.journal.each_text(visit);
        }
    }
}

impl Texts for Fault {
    fn each_text(&mut self, visit: &impl Fn(&mut String, Sort)) {
        self.message.each_text(visit);
    }
}

impl Texts for Warning {
    fn each_text(&mut self, visit: &impl Fn(&mut String, Sort)) {
        self.message.each_text(visit);
    }
}

impl Texts for Kept {
    fn each_text(&mut self, visit: &impl Fn(&mut String, Sort)) {
        if let KeepReason::Unknown(why) = &mut self.reason {
            why.each_text(visit);
        }
    }
}

impl Texts for Value {
    fn each_text(&mut self, visit: &impl Fn(&mut String, Sort)) {
        match self {
            Self::String(text) => {
                let mut whole = text.to_string();
                visit(&mut whole, Sort::Field);
                *text = whole.into();
            }
            Self::Array(items) => items.each_text(visit),
            Self::Object(map) => {
                for (key, mut item) in std::mem::take(map) {
                    let mut key = key.into_string();
                    visit(&mut key, Sort::Field);
                    item.each_text(visit);
                    map.insert(key, item);
                }
            }
            Self::Number(number) => {
                let mut text = number.to_string();
                visit(&mut text, Sort::Field);
                if text != number.to_string() {
                    *self = text.into();
                }
            }
            Self::Null | Self::Bool(_) => {}
        }
    }
}

impl Texts for String {
    fn each_text(&mut self, visit: &impl Fn(&mut String, Sort)) {
        visit(self, Sort::Said);
    }
}

impl<T: Texts> Texts for Vec<T> {
    fn each_text(&mut self, visit: &impl Fn(&mut String, Sort)) {
        self.iter_mut().for_each(|item| item.each_text(visit));
    }
}

impl<T: Texts> Texts for Option<T> {
    fn each_text(&mut self, visit: &impl Fn(&mut String, Sort)) {
        self.iter_mut().for_each(|item| item.each_text(visit));
    }
}
