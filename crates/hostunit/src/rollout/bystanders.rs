//! A change can break a unit of the same set that does not change, such as one that requires it.

use std::collections::BTreeSet;

use super::{Place, Rollout};

/// Remembers, for one deploy, which unchanged units were unwell before their node took the change.
/// Those hold nothing up, since the change may be their cure.
#[derive(Default)]
pub struct Bystanders {
    /// Units and nodes.
    excused: BTreeSet<(String, String)>,
}

impl Bystanders {
    /// Marks the places of unchanged units for which the change must answer.
    pub fn expose<'r, 'a: 'r>(&mut self, set: impl Iterator<Item = &'r mut Rollout<'a>>) {
        let (moving, still): (Vec<_>, Vec<_>) = set.partition(|rollout| rollout.is_under_way());
        let places = moving.iter().flat_map(|rollout| &rollout.places);
        let changed: BTreeSet<&str> = places
            .filter(|place| place.admitted)
            .map(Place::node)
            .collect();
        for rollout in still {
            for place in rollout.places.iter_mut().filter(|place| !place.is_done()) {
                let key = (rollout.spec.unit.clone(), place.node().to_owned());
                if changed.contains(place.node()) {
                    place.is_exposed = !self.excused.contains(&key);
                } else if place.is_troubled() {
                    self.excused.insert(key);
                }
            }
        }
    }
}
