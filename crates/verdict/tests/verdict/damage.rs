//! No missing or mistyped field may cause a panic.

use std::sync::Arc;
use std::time::Duration;

use moorline_json::{Value, json};
use moorline_verdict::{Judge, limit, status_before, validate};

use crate::fixture::{self, Case};
use crate::timelines::FILES;
use crate::world::{World, now};

const ROUNDS: u64 = 24;

#[test]
fn damaged_objects_are_judged_without_a_panic() {
    for case in FILES.iter().flat_map(|file| fixture::load(file)) {
        (0..ROUNDS).for_each(|seed| play(&case, seed));
    }
}

fn play(case: &Case, seed: u64) {
    // Shown only if the test fails.
    println!("{}, seed {seed}", case.name);
    let mut dice = Dice::new(case, seed);
    let mut subject = case.subject();
    dice.damage(Arc::make_mut(&mut subject.manifest));
    validate(&subject.manifest, subject.crd.as_deref());
    limit(&subject.manifest, subject.crd.as_deref());
    let mut judge = Judge::new(
        subject.clone(),
        &case.policies()[dice.below(2)],
        Duration::ZERO,
    );
    let mut sound = World::default();
    for step in &case.steps {
        step.apply_to(&mut sound);
        let mut world = World {
            objects: sound.objects.clone(),
            unknown: sound.unknown.clone(),
            ..World::default()
        };
        world
            .objects
            .values_mut()
            .for_each(|object| dice.damage(Arc::make_mut(object)));
        let at = Duration::from_secs(step.at);
        assert!(
            judge
                .judge(&world, now(at))
                .recheck_at
                .is_none_or(|next| next > at)
        );
        status_before(
            &subject.id,
            &subject.manifest,
            subject.crd.as_ref(),
            subject.custom,
            &world,
        );
    }
}

/// A linear congruential generator, so that a seed means the same everywhere.
pub(crate) struct Dice(u64);

impl Dice {
    pub(crate) fn new(case: &Case, seed: u64) -> Self {
        Self(case.name.bytes().fold(seed, |state, byte| {
            state.wrapping_mul(31).wrapping_add(byte.into())
        }))
    }

    pub(crate) fn below(&mut self, bound: usize) -> usize {
        self.0 = self
            .0
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        usize::try_from(self.0 >> 33).unwrap() % bound
    }

    fn damage(&mut self, value: &mut Value) {
        if self.below(30) == 0 {
            *value = self.junk();
        }
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.damage(item)),
            Value::Object(fields) => fields.retain(|_, field| {
                self.damage(field);
                self.below(60) != 0
            }),
            _ => {}
        }
    }

    fn junk(&mut self) -> Value {
        let choices = json!([
            null, true, -1, 0.5, i64::MAX, i64::MIN, u64::MAX, "", "é", "100%", [], [null], {}, {"é": {}},
            "9999-12-30T00:00:00Z", "-009999-01-03T00:00:00Z"
        ]);
        choices[self.below(choices.as_array().unwrap().len())].clone()
    }
}
