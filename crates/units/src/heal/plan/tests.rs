//! The planner against a model of systemd.

use proptest::prelude::*;

use super::*;
use crate::heal::sources::{SearchPath, Sources};
use crate::state::unit;

#[derive(Clone, Debug)]
struct Model {
    seen: Seen,
    is_managed: bool,
    starts_well: bool,
}

fn model() -> impl Strategy<Value = Model> {
    let load = prop::sample::select(vec!["loaded", "not-found", "masked", "bad-setting"]);
    let active = prop::sample::select(vec!["inactive/dead", "failed/failed", "active/running"]);
    (load, active, any::<[bool; 6]>()).prop_map(
        |(
            load,
            active,
            [
                is_timer,
                has_file,
                is_triggered,
                needs_reload,
                is_managed,
                starts_well,
            ],
        )| {
            let seen = Seen {
                unit: unit("", &format!("{load}/{active}")),
                file: has_file.then(|| "1".to_owned()),
                is_triggered,
                needs_reload,
                timer: is_timer.then(Timer::default),
                ..Seen::default()
            };
            Model {
                seen,
                is_managed,
                starts_well,
            }
        },
    )
}

struct World {
    units: BTreeMap<UnitName, Model>,
    ledger: Ledger,
    now: Duration,
    reloads: usize,
    starts: Vec<UnitName>,
}

impl World {
    fn new(models: Vec<Model>) -> Self {
        let name = |(index, model): (usize, Model)| {
            let kind = if model.seen.timer.is_some() {
                "timer"
            } else {
                "service"
            };
            (UnitName::parse(&format!("u{index}.{kind}")).unwrap(), model)
        };
        let units = models.into_iter().enumerate().map(name).collect();
        Self {
            units,
            ledger: Ledger::new(),
            now: Duration::from_secs(100),
            reloads: 0,
            starts: Vec::new(),
        }
    }

    fn plan(&mut self, has_reloaded: bool) -> Plan {
        let listing = self
            .units
            .iter()
            .map(|(name, model)| (name.to_string(), model.seen.unit.clone()))
            .collect();
        let listed = self.units.iter().filter(|(_, model)| model.is_managed);
        let listed = listed.map(|(name, _)| name.clone()).collect();
        let sources = Sources::new(&["other-*".to_owned()], &[], Some("true")).unwrap();
        let managed = sources
            .resolve(&listed, &listing, &SearchPath(Vec::new()))
            .units;
        let seen = managed
            .iter()
            .map(|name| (name.clone(), self.units[name].seen.clone()))
            .collect();
        note_stuck(&mut self.ledger, &managed, &listing, self.now);
        plan(&seen, &mut self.ledger, has_reloaded, self.now)
    }

    fn pass(&mut self, crashes_after_reload: bool) -> Plan {
        self.now += SETTLING * 2;
        let mut plan = self.plan(false);
        if plan.reloads() {
            self.reloads += 1;
            for Model { seen, .. } in self.units.values_mut() {
                if seen.file.is_some()
                    && (seen.unit.is_not_found() || (seen.needs_reload && !seen.unit.is_masked()))
                {
                    seen.unit.load = "loaded".to_owned();
                }
            }
            if crashes_after_reload {
                return plan;
            }
            plan = self.plan(true);
        }
        for (name, finding) in &plan.findings {
            let Model {
                seen, starts_well, ..
            } = self.units.get_mut(name).unwrap();
            seen.attempt = None;
            if matches!(finding, Finding::Start { .. }) {
                seen.unit = unit(
                    "",
                    if *starts_well {
                        "loaded/active/running"
                    } else {
                        "loaded/failed/failed"
                    },
                );
                (seen.started, seen.attempt) = (
                    self.now,
                    Some(Attempt {
                        at: self.now,
                        result: Some("done".to_owned()),
                    }),
                );
                self.starts.push(name.clone());
            }
        }
        plan
    }
}

proptest! {
    #[test]
    fn one_pass_starts_exactly_what_is_stuck_and_a_second_plan_is_empty(models in prop::collection::vec(model(), 0..12), crashes: bool) {
        let mut world = World::new(models);
        let before = world.units.clone();
        if crashes {
            world.pass(true);
        }
        world.pass(false);
        prop_assert!(world.reloads <= 1 + usize::from(crashes));
        let (reloads, starts) = (world.reloads, world.starts.clone());
        for (name, Model { seen, is_managed, .. }) in &before {
            let is_stuck = seen.unit.is_not_found() && seen.file.is_some() && !seen.is_triggered;
            let is_dead_timer = seen.timer.is_some() && world.units[name].seen.unit.is_loaded();
            let expected = *is_managed && seen.unit.is_down() && (is_stuck || is_dead_timer);
            prop_assert_eq!(starts.iter().filter(|started| *started == name).count(), usize::from(expected), "{}", name);
        }
        for _ in 0..2 {
            for (name, finding) in world.pass(false).findings {
                prop_assert!(before[&name].is_managed);
                let has_failed = starts.contains(&name) && !before[&name].starts_well;
                prop_assert!(!has_failed || matches!(finding, Finding::Unhealthy(_)));
            }
        }
        prop_assert_eq!((world.reloads, &world.starts), (reloads, &starts));
        prop_assert!(world.ledger.keys().all(|name| before[&UnitName::parse(name).unwrap()].is_managed));
    }
}

fn stuck_service(starts_well: bool) -> World {
    let seen = Seen {
        unit: unit("", "not-found/inactive/dead"),
        file: Some("1".to_owned()),
        ..Seen::default()
    };
    World::new(vec![Model {
        seen,
        is_managed: true,
        starts_well,
    }])
}

#[test]
fn a_unit_that_keeps_failing_is_tried_ever_less_often() {
    let mut world = stuck_service(false);
    (0..150).for_each(|_| drop(world.pass(false)));
    // In 300 s: at once, and after 10, 20, 40 and 80 s.
    assert_eq!((world.starts.len(), world.reloads), (5, 1));
    for Model { seen, .. } in world.units.values_mut() {
        // As if systemd had restarted it until its limit.
        (seen.file, seen.started) = (Some("2".to_owned()), world.now);
    }
    world.pass(false);
    assert_eq!(world.starts.len(), 6);
}

#[test]
fn a_debt_is_void_once_someone_has_started_and_stopped_the_unit() {
    for states in ["loaded/inactive/dead", "loaded/failed/failed"] {
        let mut world = stuck_service(true);
        world.pass(true);
        for Model { seen, .. } in world.units.values_mut() {
            (seen.unit, seen.started) = (unit("", states), world.now + SETTLING);
        }
        world.pass(false);
        assert_eq!(world.starts, [], "{states}");
    }
}

#[test]
fn a_repair_that_someone_cancels_or_whose_crash_loop_they_stop_is_given_up() {
    for (states, result) in [
        ("loaded/inactive/dead", "canceled"),
        ("loaded/activating/auto-restart", "done"),
    ] {
        let mut world = stuck_service(true);
        world.pass(false);
        for Model { seen, .. } in world.units.values_mut() {
            seen.unit = unit("", states);
            seen.attempt.as_mut().unwrap().result = Some(result.to_owned());
        }
        world.pass(false);
        for Model { seen, .. } in world.units.values_mut() {
            seen.unit = unit("", "loaded/inactive/dead");
        }
        (0..20).for_each(|_| drop(world.pass(false)));
        assert!(
            world.starts.len() == 1 && world.ledger.is_empty(),
            "{states}"
        );
    }
}
