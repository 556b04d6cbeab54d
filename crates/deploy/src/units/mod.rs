//! Rolls HostUnits out and withdraws them: between two rounds of judging, it admits nodes.

mod forecast;
mod refusals;
mod waves;

use std::sync::Arc;
use std::time::Duration;

use moorline_api::{Error, Mode};
use moorline_hostunit::{GROUP, KIND, VERSION, WITHDRAWN};
use moorline_json::{Value, json};
use moorline_object::{Fields, ObjectId, Resource, Shape, fields, kinds};
use moorline_plan::{Fault, FaultClass, Plan, Progress, Settings};
use moorline_verdict::{Outcome, Reason};
use tokio::time::{Instant, timeout};
use waves::{Remains, Waves};

use crate::judging::fixed_verdict;
use crate::site::{Site, failed_to};
use crate::watch::{Tracker, Wait};

pub(crate) use forecast::forecast;
pub(crate) use refusals::refusals;

/// A report also ceases to count with no news.
const RECHECK: Duration = Duration::from_secs(1);

pub(crate) struct Units {
    site: Site,
    failure_grace: Duration,
    waves: Waves,
}

impl Units {
    pub(crate) fn new(site: &Site, settings: &Settings) -> Self {
        Self {
            site: site.clone(),
            failure_grace: settings.policy.failure_grace,
            waves: Waves::default(),
        }
    }

    /// Call once the set is written. Until then, no node takes a changed HostUnit.
    pub(crate) async fn roll_out(
        &mut self,
        tracker: &mut Tracker,
        settings: &Settings,
        (plan, progress): (&Plan, &Progress),
    ) -> Vec<Fault> {
        let units = plan
            .objects
            .iter()
            .filter(|object| kinds::is_host_unit(&object.id().kind));
        let units = units.filter_map(|object| Some((object, progress.live(object)?)));
        let waves = Waves::new(units, settings.policy.stable_for);
        if !settings.verify {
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
        tracker.follow_rollout(self.waves.progress, false);
        Vec::new()
    }

    /// Takes these HostUnits, each with its UID, off the nodes at a rollout's pace.
    /// Deleting one would stop it on all at once. After a fault none may be deleted.
    pub(crate) async fn withdraw(
        &mut self,
        tracker: &mut Tracker,
        units: &[(&ObjectId, &str)],
        wait: Wait,
    ) -> Vec<Fault> {
        let mut patience = Duration::ZERO;
        for (id, uid) in units {
            let resource = Resource::cluster_scoped(GROUP, VERSION, KIND);
            match self.match_no_node(&resource, id, uid).await {
                Ok(Some(written)) => {
                    patience = patience.max(moorline_verdict::limit_duration(&written, None));
                    tracker.observer.note_written(id, &written);
                    self.waves.withdraw(id, resource, written);
                }
                Ok(None) => {}
                Err(error) => return vec![failed_to("withdraw it", &error).about(id, None)],
            }
        }
        if self.waves.withdrawals.is_empty() {
            return Vec::new();
        }
        let faults = self.follow_withdrawals(tracker, patience, wait).await;
        self.waves.forget_withdrawals();
        faults
    }

    /// As an apply of ours, so that a deploy which brings the unit back also takes this away.
    async fn match_no_node(
        &self,
        resource: &Resource,
        id: &ObjectId,
        uid: &str,
    ) -> Result<Option<Arc<Value>>, Error> {
        let (client, at) = (&self.site.client, resource.at("", &id.name));
        let Some(live) = client
            .get(at, Shape::Full)
            .await?
            .filter(|live| live.uid() == uid)
        else {
            return Ok(None);
        };
        let mut metadata = json!({"name": id.name, "uid": uid});
        for key in ["labels", "annotations"] {
            metadata[key] = json!(
                live["metadata"][key]
                    .as_object()
                    .cloned()
                    .unwrap_or_default()
            );
        }
        let mut body = json!({"apiVersion": resource.api_version(), "kind": KIND, "metadata": metadata, "spec": live["spec"]});
        fields::set(
            &mut body,
            &["spec", "nodeSelector", WITHDRAWN],
            json!(["true"]),
        );
        let reply = client.apply(at, &body, Mode::Real, Shape::Full).await?;
        Ok(Some(Arc::new(reply.object)))
    }

    async fn follow_withdrawals(
        &mut self,
        tracker: &mut Tracker,
        patience: Duration,
        wait: Wait,
    ) -> Vec<Fault> {
        let limit = wait.limit();
        let (started, mut moved_at) = (Instant::now(), Instant::now());
        loop {
            let before = (self.waves.progress.done, self.waves.withdrawals.clone());
            tracker.judge_round();
            let has_written = self.admit_nodes(tracker).await;
            tracker.observer.open_wanted();
            let Waves {
                withdrawals,
                progress,
                ..
            } = &self.waves;
            // The waves are given up if a node cannot be admitted.
            let (withdrawals, has_failed) = match withdrawals.is_empty() {
                true => (&before.1, true),
                false => (withdrawals, tracker.has_failed()),
            };
            if withdrawals.values().all(Option::is_none) {
                return Vec::new();
            }
            if progress.done != before.0 {
                moved_at = Instant::now();
            }
            let is_stuck = withdrawals
                .values()
                .flatten()
                .any(|remains| remains.is_stuck);
            let patience = if is_stuck {
                self.failure_grace.min(patience)
            } else {
                patience
            };
            if has_failed
                || moved_at.elapsed() > patience
                || limit.is_some_and(|limit| started.elapsed() > limit)
            {
                let fault = |(id, remains): (&ObjectId, &Option<Remains>)| {
                    let cause = match &remains.as_ref()?.nodes[..] {
                        [] => "the rest of the set is not ready without it".to_owned(),
                        nodes => format!("it is still on {}", nodes.join(", ")),
                    };
                    let fault = Fault::new(
                        FaultClass::Apply,
                        format!("its withdrawal has halted: {cause}"),
                    );
                    Some(
                        fault
                            .about(id, None)
                            .advise("Deploy again to resume, or put the unit back."),
                    )
                };
                return withdrawals.iter().filter_map(fault).collect();
            }
            if !has_written {
                tracker.observer.start_watching();
                let _ = timeout(RECHECK, tracker.observer.change()).await;
            }
        }
    }

    /// Whether anything was written or has failed, so that another round is due.
    pub(crate) async fn admit_nodes(&mut self, tracker: &mut Tracker) -> bool {
        let has_failed = tracker.has_failed();
        let before = self.waves.progress;
        let failures = self
            .waves
            .advance(&self.site, &tracker.observer, has_failed)
            .await;
        let has_turned = self.waves.progress.is_at_rest != before.is_at_rest;
        if self.waves.progress != before {
            tracker.follow_rollout(self.waves.progress, has_turned);
        }
        let Some(failures) = failures else {
            return has_turned;
        };
        for (id, error) in failures {
            self.waves = Waves::default();
            let problem = Reason::NotAdmitted.because(not_admitted(&error));
            tracker.set_verdict(
                &id,
                fixed_verdict(Outcome::Failed, "Halted", "halted", Some(problem)),
            );
        }
        true
    }
}

fn not_admitted(error: &Error) -> String {
    format!("nodes could not be admitted to it: {error}; deploy again to resume")
}
