//! Admits the next nodes. A node takes all of a set's changes at once, so that a timer never comes
//! without its service, and so that the changes together disturb no more nodes than each may.

use std::collections::BTreeSet;

use super::{Place, Rollout, Standing, placed};
use crate::{Phase, Status};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MaxUnavailable {
    Nodes(usize),
    Percent(usize),
}

impl Default for MaxUnavailable {
    fn default() -> Self {
        Self::Percent(10)
    }
}

impl MaxUnavailable {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let parsed = match text.strip_suffix('%') {
            Some(percent) => percent
                .parse()
                .ok()
                .filter(|percent| (1..=100).contains(percent))
                .map(Self::Percent),
            None => text
                .parse()
                .ok()
                .filter(|nodes| *nodes > 0)
                .map(Self::Nodes),
        };
        parsed.ok_or("must be a number of nodes from 1, or a percentage from 1% to 100%")
    }

    pub(super) fn among(self, nodes: usize) -> usize {
        match self {
            Self::Nodes(count) => count,
            Self::Percent(percent) => (nodes * percent / 100).max(1),
        }
    }
}

/// The status that each of a set's HostUnits should have now. `has_failed` is about the rest of the set.
pub fn advance(set: &[(Rollout<'_>, MaxUnavailable)], has_failed: bool) -> Vec<Status> {
    let halted = has_failed || set.iter().any(|(rollout, _)| rollout.is_halted());
    let newcomers = if halted { BTreeSet::new() } else { choose(set) };
    let chosen = if halted {
        BTreeSet::new()
    } else {
        placed::choose(set)
    };
    let mut places = set.iter().flat_map(|(rollout, _)| &rollout.places);
    let may_do_harm = places.any(|place| place.is_exposed);
    let status = |(rollout, _): &(Rollout<'_>, _)| {
        let mut status = rollout.status.clone();
        if !rollout.is_under_way() {
            return status;
        }
        if rollout.spec.is_placed() {
            return placed::advance(rollout, chosen.contains(rollout.object.as_str()));
        }
        // Silent nodes may catch up by themselves only with what some node has proved.
        let is_wanted = rollout.places.iter().any(|place| place.matches);
        let is_proved = rollout.places.is_empty()
            || rollout
                .places
                .iter()
                .any(|place| place.is_done() && place.matches == is_wanted);
        if is_proved && rollout.has_run_its_course() && !rollout.is_halted() && !may_do_harm {
            return status.completed(rollout.spec.clone());
        }
        let queued = rollout
            .places
            .iter()
            .filter(|place| place.standing == Standing::Queued && !place.is_held_back);
        for node in queued
            .map(Place::node)
            .filter(|node| newcomers.contains(node))
        {
            status.begin(&rollout.spec, &rollout.revision);
            status.admitted.insert(node.to_owned());
        }
        status
    };
    set.iter().map(status).collect()
}

impl Status {
    /// With every node admitted to `spec`.
    pub fn completed(self, spec: crate::Spec) -> Self {
        Self {
            revision: spec.revision(),
            admitted: BTreeSet::new(),
            complete: true,
            previous: Some(spec),
            ..self
        }
    }
}

fn choose<'a>(set: &'a [(Rollout<'a>, MaxUnavailable)]) -> BTreeSet<&'a str> {
    let moving = || {
        set.iter()
            .filter(|(rollout, _)| rollout.is_under_way() && !rollout.spec.is_placed())
    };
    let nodes = |wanted: fn(&Place<'_>) -> bool| -> BTreeSet<&str> {
        moving()
            .flat_map(|(rollout, _)| &rollout.places)
            .filter(|place| wanted(place) && !place.is_held_back)
            .map(Place::node)
            .collect()
    };
    let mut busy = nodes(|place| place.standing == Standing::At(Phase::Pending));
    let places = set.iter().flat_map(|(rollout, _)| &rollout.places);
    busy.extend(places.filter(|place| place.is_exposed).map(Place::node));
    let unaware = nodes(|place| place.standing == Standing::Unaware);
    let broken = nodes(|place| place.entry.phase >= Phase::Failing);
    // A node whose agent has yet to see the change keeps its turn, so the order is always the same.
    let mut queue = Vec::from_iter(&nodes(|place| place.standing == Standing::Queued) | &unaware);
    // A node that has half of the set, or is broken already, has the least to lose.
    queue.sort_by_key(|node| (!busy.contains(node), !broken.contains(node)));
    // A change that takes control planes down takes the means to undo it along. So they go last, and alone.
    let control_planes = nodes(|place| place.member.node.is_control_plane());
    let is_worker = |node: &&str| !control_planes.contains(node);
    let is_their_turn = busy.is_empty() && queue.iter().all(|node| !is_worker(node));
    let next = queue.first().copied().filter(|_| is_their_turn);
    queue.retain(|node| is_worker(node) || busy.contains(node) || next == Some(node));

    let mut rooms: Vec<(BTreeSet<&str>, usize)> = moving()
        .map(|(rollout, limit)| {
            let nodes: BTreeSet<&str> = rollout.places.iter().map(Place::node).collect();
            let room = limit
                .among(nodes.len())
                .saturating_sub(nodes.intersection(&busy).count());
            (nodes, room)
        })
        .collect();
    let takes_room = |node: &&str| {
        if busy.contains(node) {
            return true;
        }
        let concerned: Vec<&mut usize> = rooms
            .iter_mut()
            .filter(|(nodes, _)| nodes.contains(node))
            .map(|(_, room)| room)
            .collect();
        let fits = concerned.iter().all(|room| **room > 0);
        concerned
            .into_iter()
            .filter(|_| fits)
            .for_each(|room| *room -= 1);
        fits
    };
    queue
        .into_iter()
        .filter(takes_room)
        .filter(|node| !unaware.contains(node))
        .collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use moorline_json::{Value, json};
    use proptest::prelude::*;

    use super::*;
    use crate::Spec;
    use crate::rollout::members;

    #[derive(Clone, Copy, Debug, PartialEq)]
    enum Fate {
        Works,
        Fails,
        Silent,
    }

    /// Two HostUnits on every node, and agents that finish when they are told to.
    struct World {
        fates: Vec<Fate>,
        /// So many of the first nodes.
        control_planes: usize,
        finished: BTreeSet<usize>,
        objects: [Value; 2],
    }

    impl World {
        fn new(fates: Vec<Fate>) -> Self {
            let object = |name| json!({"metadata": {"name": name}, "spec": {"unit": name, "text": "new", "rollout": "gradual"}});
            Self {
                fates,
                control_planes: 0,
                finished: BTreeSet::new(),
                objects: [object("a"), object("b")],
            }
        }

        fn admitted(&self, unit: usize) -> BTreeSet<usize> {
            let object = &self.objects[unit];
            let (status, revision) = (Status::of(object), Spec::of(object).unwrap().revision());
            (0..self.fates.len())
                .filter(|node| status.admits(&revision, &format!("{node:02}")))
                .collect()
        }

        fn report(&self, node: usize) -> Value {
            let entry = |unit: usize| {
                let revision = Spec::of(&self.objects[unit]).unwrap().revision();
                match (self.finished.contains(&node), self.fates[node]) {
                    (false, _) => json!({"revision": "old", "phase": "ready", "awaits": revision}),
                    (true, Fate::Fails) if unit == 1 => {
                        json!({"revision": revision, "phase": "failed"})
                    }
                    (true, _) => json!({"revision": revision, "phase": "ready"}),
                }
            };
            let valid = if self.fates[node] == Fate::Silent {
                0
            } else {
                40
            };
            let section = json!({"heartbeat": "1970-01-01T00:00:00Z", "validSeconds": valid, "data": {"units": {"a": entry(0), "b": entry(1)}}});
            let labels = json!({"node-role.kubernetes.io/control-plane": (node < self.control_planes).then_some("")});
            json!({"metadata": {"name": format!("{node:02}"), "labels": labels}, "format": 1, "jobs": {"units": section}})
        }

        fn advance(&mut self, limit: MaxUnavailable) {
            let reports: Vec<_> = (0..self.fates.len())
                .map(|node| Arc::new(self.report(node)))
                .collect();
            let members = members(&reports, &reports, jiff::Timestamp::UNIX_EPOCH);
            let set: Vec<_> = self
                .objects
                .iter()
                .map(|object| (Rollout::of(object, &members).unwrap(), limit))
                .collect();
            for (object, status) in self.objects.iter_mut().zip(advance(&set, false)) {
                object["status"] = json!(status);
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(48))]
        #[test]
        fn a_rollout_keeps_its_limit_and_halts_at_a_failure(
            fates in prop::collection::vec(prop_oneof![12 => Just(Fate::Works), 1 => Just(Fate::Fails), 2 => Just(Fate::Silent)], 1..25),
            percent in 1..=100_usize,
            control_planes in 0..4_usize,
            pick in any::<prop::sample::Index>(),
        ) {
            let (mut world, limit) = (World { control_planes, ..World::new(fates.clone()) }, MaxUnavailable::Percent(percent));
            loop {
                let before = world.admitted(1);
                world.advance(limit);
                let (admitted, objects) = (world.admitted(1), world.objects.clone());
                world.advance(limit);
                prop_assert_eq!(&objects, &world.objects, "a second plan is empty");
                prop_assert!(admitted == world.admitted(0) || Status::of(&world.objects[0]).complete);
                if world.finished.iter().any(|node| fates[*node] == Fate::Fails) {
                    prop_assert_eq!(&before, &admitted);
                }
                let busy: Vec<usize> = (&admitted - &world.finished).into_iter().filter(|node| fates[*node] != Fate::Silent).collect();
                prop_assert!(busy.len() <= (fates.len() * percent / 100).max(1));
                if busy.iter().any(|node| *node < control_planes) {
                    let mut workers = control_planes..fates.len();
                    prop_assert!(busy.len() == 1 && workers.all(|node| world.finished.contains(&node) || fates[node] == Fate::Silent));
                }
                if busy.is_empty() {
                    break;
                }
                world.finished.insert(*pick.get(&busy));
            }
            let should_complete = !fates.contains(&Fate::Fails) && fates.contains(&Fate::Works);
            prop_assert_eq!(Status::of(&world.objects[1]).complete, should_complete);
        }
    }

    #[test]
    fn a_node_that_falls_silent_after_its_admission_halts_the_rest() {
        let mut world = World::new(vec![Fate::Works; 3]);
        world.advance(MaxUnavailable::Nodes(1));
        world.fates[0] = Fate::Silent;
        world.advance(MaxUnavailable::Nodes(3));
        assert_eq!(world.admitted(0), [0].into());
    }
}
