use proptest::prelude::*;

use super::*;
use crate::state::unit;

const LAUNCHED: Goal = Goal {
    state: State::Launched,
    kind: Kind::Service,
    is_outdated: false,
    stable_for: Duration::from_secs(5),
    is_guest: false,
    is_interrupted: false,
    is_given_up: false,
    has_succeeded: false,
};

fn facts(states: &str) -> Facts {
    Facts {
        unit: unit("a.service", states),
        ..Facts::default()
    }
}

fn at(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

#[test]
fn a_service_is_ready_only_once_it_has_stayed_up() {
    let up = Facts {
        up_since: at(100),
        ..facts("loaded/active/running")
    };
    let mut track = Track::default();
    let early = decide(LAUNCHED, &up, &mut track, at(104));
    assert_eq!(
        (early.phase, early.recheck_at),
        (Phase::Pending, Some(at(105)))
    );
    assert_eq!(
        decide(LAUNCHED, &up, &mut track, at(105)).phase,
        Phase::Ready
    );
    let restarted = Facts {
        up_since: at(200),
        restarts: 1,
        ..up
    };
    assert_eq!(
        decide(LAUNCHED, &restarted, &mut track, at(201)).phase,
        Phase::Failing
    );
}

#[test]
fn a_failure_stands_through_its_retries_which_back_off() {
    let (failed, mut track) = (facts("loaded/failed/failed"), Track::default());
    let mut starts = 0;
    for second in 100..400 {
        let course = decide(LAUNCHED, &failed, &mut track, at(second));
        assert_eq!(course.phase, Phase::Failed);
        starts += usize::from(course.action.is_some());
    }
    assert_eq!(starts, 8);
    track.retry_now();
    assert_eq!(
        decide(LAUNCHED, &failed, &mut track, at(400)).action,
        Some(Action::Queue(Verb::Start))
    );
}

#[test]
fn an_earlier_run_of_a_one_shot_does_not_pass_for_the_new_text() {
    let done = Facts {
        is_oneshot: true,
        started: at(50),
        ..facts("loaded/inactive/dead")
    };
    let (goal, mut track) = (
        Goal {
            is_outdated: true,
            ..LAUNCHED
        },
        Track::default(),
    );
    assert!(decide(goal, &done, &mut track, at(100)).action.is_some());
    track.attempt = Some(Some("dependency".to_owned()));
    assert_eq!(
        decide(goal, &done, &mut track, at(101)).phase,
        Phase::Failed
    );
    assert_eq!(
        decide(goal, &done, &mut track, at(102)).phase,
        Phase::Failed
    );
}

#[test]
fn a_lost_result_does_not_pass_an_outdated_run() {
    let (goal, mut track) = (
        Goal {
            is_outdated: true,
            ..LAUNCHED
        },
        Track::default(),
    );
    for second in 100..103 {
        assert_eq!(
            decide(
                goal,
                &facts("loaded/active/running"),
                &mut track,
                at(second)
            )
            .phase,
            Phase::Pending
        );
    }
}

proptest! {
    #[test]
    fn ready_means_as_declared_and_then_nothing_is_planned(
        state in prop::sample::select(vec![State::Launched, State::Loaded, State::Inactive]),
        kind in prop::sample::select(vec![Kind::Service, Kind::Mount]),
        looks in prop::collection::vec((
            prop::sample::select(vec!["loaded", "loaded", "loaded", "not-found", "bad-setting"]),
            prop::sample::select(vec!["inactive/dead", "failed/failed", "active/running", "activating/auto-restart", "deactivating/stop"]),
            prop::option::of(prop::sample::select(vec!["done", "failed"])),
            any::<[bool; 2]>(),
        ), 1..12),
    ) {
        let mut track = Track::default();
        for (second, (load, active, result, [is_outdated, is_needed])) in (100..).step_by(7).zip(looks) {
            let goal = Goal { state, kind, is_outdated, ..LAUNCHED };
            let facts = Facts { is_needed, ..facts(&format!("{load}/{active}")) };
            track.attempt = track.attempt.take().map(|_| result.map(str::to_owned));
            let course = decide(goal, &facts, &mut track, at(second));
            let is_restart = matches!(course.action, Some(Action::Queue(Verb::Restart | Verb::TryRestart)));
            prop_assert!(!(is_restart && kind == Kind::Mount));
            if course.phase == Phase::Ready {
                prop_assert!(!course.is_outdated && !facts.unit.is_failed());
                let is_as_declared = match state {
                    State::Launched => facts.unit.is_loaded() && facts.unit.is_up(),
                    State::Loaded => facts.unit.is_loaded() && (is_needed || facts.unit.is_down()),
                    State::Inactive => facts.unit.is_down(),
                };
                prop_assert!(is_as_declared);
                let again = decide(Goal { is_outdated: false, ..goal }, &facts, &mut track, at(second));
                prop_assert_eq!((course.action, again.action, again.phase), (None, None, Phase::Ready));
            }
        }
    }
}

#[test]
fn a_condition_that_skips_our_restart_fails_all_but_a_one_shot() {
    for (state, is_oneshot, phase) in [
        (State::Launched, false, Phase::Failed),
        (State::Loaded, false, Phase::Failed),
        (State::Launched, true, Phase::Unverified),
    ] {
        let goal = Goal {
            state,
            is_interrupted: true,
            ..LAUNCHED
        };
        let skipped = Facts {
            is_skipped: true,
            is_oneshot,
            ..facts("loaded/inactive/dead")
        };
        let mut track = Track {
            attempt: Some(Some("done".to_owned())),
            ..Track::default()
        };
        for second in 100..110 {
            assert_eq!(decide(goal, &skipped, &mut track, at(second)).phase, phase);
        }
    }
}

#[test]
fn a_loaded_service_that_is_down_after_our_restart_is_started_only_for_a_deploy() {
    let goal = Goal {
        state: State::Loaded,
        is_interrupted: true,
        ..LAUNCHED
    };
    let restarted = || Track {
        attempt: Some(Some("done".to_owned())),
        ..Track::default()
    };
    let (down, mut track) = (facts("loaded/inactive/dead"), restarted());
    for second in 100..200 {
        let course = decide(goal, &down, &mut track, at(second));
        assert_eq!((course.phase, course.action), (Phase::Failed, None));
    }
    track.retry_now();
    assert_eq!(
        decide(goal, &down, &mut track, at(200)).action,
        Some(Action::Queue(Verb::Start))
    );
    let remembered = Goal {
        is_given_up: true,
        ..goal
    };
    let by_a_new_agent = decide(remembered, &down, &mut Track::default(), at(200));
    assert_eq!(
        (by_a_new_agent.phase, by_a_new_agent.action),
        (Phase::Failed, None)
    );
    let idle = Facts {
        is_triggered: true,
        ..down
    };
    assert_eq!(
        decide(goal, &idle, &mut restarted(), at(100)).phase,
        Phase::Ready
    );
}
