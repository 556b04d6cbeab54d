//! All that a deploy is to do. Nothing changes it once it is made.

use std::collections::BTreeSet;

use moorline_object::ObjectId;

use crate::hooks::{Hooks, Point};
use crate::prune::Candidate;
use crate::{Declared, ObjectPlan, Release, Turn, Wave, digest, helm};

#[derive(Default)]
pub struct Plan {
    /// The whole set but for its hooks, in id order.
    pub objects: Vec<ObjectPlan>,
    pub hooks: Hooks,
    /// See [`Plan::content_of`].
    pub content: String,
    /// What has left the set, in id order. Whether it goes is decided on fresh reads.
    pub departures: Vec<Candidate>,
    /// The home namespace, if it is to be created and is no part of the set.
    pub new_namespace: Option<ObjectId>,
    /// What the record is to keep of the input; `None` for a stored revision.
    pub gaps: Option<BTreeSet<String>>,
}

impl Plan {
    /// The digest by which revisions differ: of the objects and then the hooks, and of a chart's `inputs`.
    pub fn content_of<'a>(all: impl Iterator<Item = &'a Declared>, inputs: Option<&str>) -> String {
        let contents = all.map(|it| (it.id.name.as_str(), it.content.as_str()));
        digest::of(&Vec::from_iter(contents.chain(inputs.map(|it| ("", it)))))
    }

    /// What tells one run of hooks from another. A name that was generated and never written is made anew
    /// by the next run, so none counts. A run's own writes can change what a chart renders, so its `inputs`
    /// stand for that.
    pub fn content_for_hooks<'a>(
        all: impl Iterator<Item = &'a Declared>,
        release: &Release,
        inputs: Option<&str>,
    ) -> String {
        let is_rendered = |it: &Declared| {
            it.hook.as_ref().is_some_and(|hook| hook.is_helms)
                || helm::is_marked_for(&it.manifest, release)
        };
        let counted = all.filter(|it| inputs.is_none() || !is_rendered(it));
        let mut contents = Vec::from_iter(counted.map(|it| it.content.as_str()).chain(inputs));
        contents.sort_unstable();
        digest::of(&contents)
    }

    /// The objects, and then the hooks.
    pub fn set(&self) -> impl Iterator<Item = &Declared> {
        let objects = self.objects.iter().map(|object| &object.declared);
        objects.chain(&self.hooks.all)
    }

    /// In the order of writing.
    pub fn turns(&self) -> BTreeSet<Turn<'_>> {
        self.objects.iter().map(ObjectPlan::turn).collect()
    }

    pub fn turn<'a>(&'a self, turn: Turn<'a>) -> impl Iterator<Item = &'a ObjectPlan> {
        self.objects.iter().filter(move |it| it.turn() == turn)
    }

    /// At least one. Some may have only hooks.
    pub fn waves(&self) -> BTreeSet<Wave> {
        let hooks = self.hooks.due(Point::Beside).into_iter();
        let hooks = hooks.map(|due| Wave {
            number: due.hook.weight,
            depth: 0,
        });
        let mut waves = BTreeSet::from_iter(self.objects.iter().map(|it| it.wave).chain(hooks));
        waves.extend(waves.is_empty().then(Wave::default));
        waves
    }

    pub fn object(&self, id: &ObjectId) -> Option<&ObjectPlan> {
        let place = self.objects.binary_search_by(|object| object.id().cmp(id));
        self.objects.get(place.ok()?)
    }
}
