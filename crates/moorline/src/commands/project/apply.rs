//! `project apply`: the cluster, the checks, the consent, each wave of contexts, and last the removals.

use std::iter::repeat_n;

use futures::future::join_all;
use moorline_deploy::{self as engine, Checked, Fault, Report, Session, Settings, Target};

use super::checks::{self, Finding};
use super::cluster::{self, Kubeconfig};
use super::removal::{self, Leaver};
use super::runner::{Ground, Runner, Seat};

use super::sources::Loaded;
use super::{Choices, rollout};
use crate::commands::cluster::converge;
use crate::commands::consent;
use crate::output::line::{Line, Tone};
use crate::output::plan;
use crate::output::project::{Cluster, Ending, State};

pub(super) async fn apply(
    runner: &Runner<'_>,
    inputs: Vec<Loaded>,
    choices: &Choices<'_>,
) -> Result<(), Vec<Fault>> {
    let Some(kubeconfig) = runner
        .unless_stopped(make_cluster(runner, &inputs, choices))
        .await
        .transpose()?
    else {
        return Ok(());
    };
    let grounds = runner.connect(kubeconfig.as_ref().map(|it| &*it.path))?;
    let checks = grounds
        .iter()
        .zip(repeat_n(inputs, grounds.len()))
        .map(|(ground, inputs)| check(runner, ground, inputs));
    let Some(checked) = runner.unless_stopped(join_all(checks)).await else {
        return Ok(());
    };
    let (mut checked, leavers): (Vec<_>, Vec<_>) = checked.into_iter().unzip();
    checked
        .iter_mut()
        .flatten()
        .flatten()
        .for_each(Checked::all_are_checked);
    if runner.run().has_faults() {
        return Ok(());
    }
    if runner
        .unless_stopped(agree(runner, &leavers, choices.is_agreed))
        .await
        .transpose()?
        .is_none()
    {
        return Ok(());
    }

    runner.run().has_begun = true;
    let in_wave = |wave| {
        grounds
            .iter()
            .enumerate()
            .filter(move |(_, it)| it.wave == wave)
    };
    let mut checked = Vec::from_iter(checked.into_iter().map(Some));
    let (mut rolled_out, mut has_passed) = (Vec::new(), true);
    for wave in 0..runner.setup.waves.len() {
        if !has_passed && !runner.is_stopped() {
            let seats = in_wave(wave).flat_map(|(_, it)| it.seats.iter().flatten());
            seats.for_each(|it| runner.end(it, Ending::skipped("an earlier context did not pass")));
        } else if has_passed {
            let deploys = in_wave(wave).map(|(place, ground)| {
                rollout::deploy(runner, ground, checked[place].take().unwrap_or_default())
            });
            let results = join_all(deploys).await;
            has_passed = results.iter().flatten().all(|it| it.blame.is_none());
            rolled_out.push((wave, results));
        }
    }
    if !has_passed && choices.rolls_back {
        for (wave, results) in rolled_out.iter().rev() {
            join_all(
                in_wave(*wave)
                    .zip(results)
                    .map(|((_, ground), results)| rollout::undo(runner, ground, results)),
            )
            .await;
        }
    }
    // No rollback could bring a removed release back, so these wait for every context.
    for wave in 0..runner.setup.waves.len() {
        if has_passed {
            let removals = in_wave(wave).map(|(place, ground)| {
                removal::remove(runner, ground, &leavers[place], choices.is_agreed)
            });
            has_passed = join_all(removals).await.into_iter().all(|it| it);
        } else {
            let leavers = in_wave(wave).flat_map(|(place, _)| &leavers[place]);
            leavers.for_each(|it| {
                runner.end(
                    &it.seat,
                    Ending::skipped("nothing is removed unless all else passes"),
                )
            });
        }
    }
    Ok(())
}

/// `None` if the file names no cluster.
async fn make_cluster(
    runner: &Runner<'_>,
    inputs: &[Loaded],
    choices: &Choices<'_>,
) -> Result<Option<Kubeconfig>, Vec<Fault>> {
    let Some(spec) = &runner.setup.cluster else {
        return Ok(None);
    };
    // Whoever names one release does not expect hosts to change.
    if !runner.setup.is_partial {
        let faults = Vec::from_iter(
            checks::offline(runner, inputs.to_vec())
                .await
                .into_iter()
                .flat_map(|it| it.faults),
        );
        if !faults.is_empty() {
            return Err(faults);
        }
        let environment = runner.run().invocation.environment.clone();
        runner.run().has_begun = true;
        let steps = converge(spec, choices.converging, choices.is_agreed, &environment)
            .await
            .map_err(cluster::faults)?;
        let run = &mut *runner.run();
        run.has_begun = steps > 0;
        run.cluster = Some(Cluster {
            name: spec.name().to_owned(),
            has_changes: steps > 0,
            steps: Vec::new(),
        });
    }
    Kubeconfig::of(spec).await.map(Some)
}

/// A refusal goes to its release's row.
async fn check(
    runner: &Runner<'_>,
    ground: &Ground,
    inputs: Vec<Loaded>,
) -> (Vec<Option<Checked>>, Vec<Leaver>) {
    let look = async |target: &Target, settings: &Settings, input, session: &Session| {
        let mut checked = engine::check(target, settings, input, session).await;
        let faults = checked.faults();
        Finding {
            faults,
            outline: std::mem::take(&mut checked.outline),
            value: Some(checked),
        }
    };
    let (findings, mut leavers) = checks::in_context(runner, ground, inputs, look).await;
    let refuse = |seat: &Seat, faults: Vec<Fault>| match faults.is_empty() {
        true => runner.show(seat, State::Waiting(Vec::new())),
        false => runner.end(
            seat,
            Ending::Report(Report {
                faults,
                ..Report::default()
            }),
        ),
    };
    leavers
        .iter_mut()
        .for_each(|it| refuse(&it.seat, std::mem::take(&mut it.plan.faults)));
    let sort = |(seat, finding): (&Option<Seat>, Finding<Checked>)| {
        refuse(seat.as_ref()?, finding.faults);
        finding.value
    };
    (
        ground.seats.iter().zip(findings).map(sort).collect(),
        leavers,
    )
}

/// Asks before the first write, so that nobody has to wait for the question.
async fn agree(
    runner: &Runner<'_>,
    leavers: &[Vec<Leaver>],
    is_agreed: bool,
) -> Result<(), Vec<Fault>> {
    let describe = |leaver: &Leaver| {
        let heading = Line::new(
            Tone::Heading,
            format!(
                "Removing the release {}:",
                runner.run().rows[leaver.seat.row].label
            ),
        );
        [heading]
            .into_iter()
            .chain(plan::removal(&leaver.plan, true))
    };
    let lines = Vec::from_iter(leavers.iter().flatten().flat_map(describe));
    match lines.is_empty() {
        true => Ok(()),
        false => consent::ask(lines, is_agreed, runner.console)
            .await
            .map_err(|it| vec![it]),
    }
}
