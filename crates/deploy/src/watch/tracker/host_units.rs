//! The tracker's part in rolling out HostUnits: between two rounds of judging, it admits nodes.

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
        let waves = Waves::new(units.clone(), self.policy.stable_for);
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
        for step in units {
            let judge = self
                .watched
                .get_mut(step.id())
                .and_then(|watched| watched.judge.as_mut());
            judge.into_iter().for_each(|judge| judge.expect_reports());
        }
        self.waves = waves;
        Vec::new()
    }

    /// Whether anything was written or has failed, so that another round is due.
    pub(super) async fn admit_nodes(&mut self) -> bool {
        let has_failed = self
            .outcomes()
            .any(|outcome| matches!(outcome, Outcome::Failed | Outcome::TimedOut));
        let Some(failures) = self
            .waves
            .advance(&self.site, &self.observer, has_failed)
            .await
        else {
            return false;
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
}

fn not_admitted(error: &Error) -> String {
    format!("nodes could not be admitted to it: {error}; deploy again to resume")
}
