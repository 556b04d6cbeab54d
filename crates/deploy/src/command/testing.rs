//! `test`: runs the test hooks of a release's latest revision.

use moorline_plan::hooks::Point;
use moorline_plan::record::Occasion;
use moorline_plan::{Ending, Fault, FaultClass, RunOutcome, Settings, Target};

use super::releases::existing_record;
use super::restoration::stored_hooks;
use super::stop::Stop;
use super::supervisor::Supervisor;
use crate::hooks::{HookRunner, Setting};
use crate::{Event, Phase, Report, Session};

pub async fn test(target: &Target, settings: &Settings, session: &Session) -> Report {
    let mut supervisor = Supervisor::new(settings, session);
    session.emit(Event::Phase(Phase::Initializing));
    let report = async {
        let mut site = supervisor.connect_to_release(target).await?;
        supervisor.lock(&mut site).await?;
        let site = &site;
        let store = supervisor.run(existing_record(site)).await?;
        let hooks = &supervisor
            .run(stored_hooks(site, settings, &store, Occasion::Test))
            .await?;
        let revision = store.record().revisions.last().map(|it| it.number);
        let mut report = Report {
            revision,
            ..Report::default()
        };
        let due = hooks.due(Point::Before);
        if !due
            .iter()
            .any(|it| !it.is_stood_in_for() && (it.is_awaited() || it.is_unwatched()))
        {
            let message = match due.is_empty() {
                true => "The release has no test hooks, so nothing was tested",
                false => "None of the release's test hooks runs anything, so nothing was tested",
            };
            if settings.strict {
                return Err(Fault::new(FaultClass::Configuration, message).into());
            }
            session.warn(message);
            return Ok(Report {
                outcome: RunOutcome::Unverified,
                ..report
            });
        }
        let (mut runner, limit) = (HookRunner::default(), supervisor.watch_limit());
        let setting = Setting {
            site,
            settings,
            hooks,
            limit,
        };
        let run = async {
            Ok(runner
                .run_all(setting, Point::Before, None)
                .await
                .map(drop)?)
        };
        let ended = supervisor.run(run).await;
        supervisor.cut_short(site, &mut runner, &ended).await;
        let ending = Ending::unjudged(ended.as_ref().err().map(Stop::stopped));
        report.faults = ended.err().map(Stop::into_faults).unwrap_or_default();
        report.outcome = runner.conclude(&mut report, ending).outcome();
        Ok(report)
    };
    let report = report.await;
    supervisor.finish(report).await
}
