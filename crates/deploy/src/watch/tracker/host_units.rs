//! The tracker's part in rolling out HostUnits: between two rounds of judging, it admits nodes.

use std::time::Duration;

use moorline_api::Error;
use moorline_verdict::{ObjectId, Outcome, Problem};

use super::{Tracker, Waves};
use crate::command::decreed;
use crate::plan::Step;
use crate::{Fault, FaultClass, kinds};

impl Tracker {
    /// Call once the set is written. Until then, no node takes a changed HostUnit.
    pub(crate) async fn roll_out_units(&mut self, steps: &[Step], verify: bool) -> Vec<Fault> {
        let units = steps
            .iter()
            .filter(|step| kinds::is_host_unit(&step.id().kind));
        let waves = Waves::new(units, self.policy.stable_for);
        if !verify {
            let fault = |(id, error): (ObjectId, Error)| {
                Fault::new(FaultClass::Apply, not_admitted(&error)).about(&id, None)
            };
            return waves
                .admit_all(&self.site)
                .await
                .into_iter()
                .map(fault)
                .collect();
        }
        self.waves = waves;
        self.tell_judges(false);
        Vec::new()
    }

    /// Whether anything was written or has failed, so that another round is due.
    pub(super) async fn admit_nodes(&mut self) -> bool {
        let has_failed = self
            .outcomes()
            .any(|outcome| matches!(outcome, Outcome::Failed | Outcome::TimedOut));
        let before = self.waves.progress;
        let failures = self
            .waves
            .advance(&self.site, &self.observer, has_failed)
            .await;
        let has_turned = self.waves.progress.is_at_rest != before.is_at_rest;
        if self.waves.progress != before {
            self.tell_judges(has_turned);
        }
        let Some(failures) = failures else {
            return has_turned;
        };
        for (id, error) in failures {
            self.waves = Waves::default();
            let problem = Problem {
                reason: "NotAdmitted".to_owned(),
                cause: not_admitted(&error),
                ..Problem::default()
            };
            self.decree(
                &id,
                decreed(Outcome::Failed, "Halted", "halted", Some(problem)),
            );
        }
        true
    }

    fn tell_judges(&mut self, at_once: bool) {
        for (_, watched) in self
            .watched
            .iter_mut()
            .filter(|(id, _)| kinds::is_host_unit(&id.kind))
        {
            watched
                .judge
                .iter_mut()
                .for_each(|judge| judge.follow_rollout(self.waves.progress));
            if let Some(verdict) = watched
                .verdict
                .as_mut()
                .filter(|_| at_once && watched.judge.is_some())
            {
                verdict.recheck_at = Some(Duration::ZERO);
            }
        }
    }
}

fn not_admitted(error: &Error) -> String {
    format!("nodes could not be admitted to it: {error}; deploy again to resume")
}
