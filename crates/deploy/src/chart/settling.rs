//! Renders a chart again, to tell chance from a change.

use std::time::Duration;

use futures::future::join;
use moorline_input::chart::Turn;
use moorline_json::Value;
use moorline_plan::random::{self, Influences, Settled};
use moorline_plan::set::provisional_id;
use moorline_plan::{Declared, Fault};

use super::renderer::{Render, Renderer};
use crate::RandomField;
use crate::site::Site;

/// After this, `now` prints another second.
const TICK: Duration = Duration::from_millis(1050);

pub(super) struct Renders<'a> {
    pub(super) renderer: Renderer<'a>,
    pub(super) site: &'a Site,
    pub(super) influences: Influences,
}

type Kept = (Render, Vec<RandomField>);

impl Renders<'_> {
    /// The render, if nothing but chance tells it from the stored set.
    pub(super) async fn unchanged(
        &self,
        render: Render,
        turn: Turn,
        stored: &[Value],
    ) -> Option<Kept> {
        let is_stored = |render: &Render| {
            // Helm stores nothing of crds/.
            let is_templated = |it: &&Value| !moorline_plan::helm::is_definition(it);
            let rendered = Vec::from_iter(render.manifests().into_iter().filter(is_templated));
            render.faults.is_empty()
                && random::is_same_set(
                    &rendered,
                    &Vec::from_iter(stored.iter().filter(is_templated)),
                )
        };
        if is_stored(&render) {
            return Some((render, Vec::new()));
        }
        Some(self.settled(render, turn, stored).await).filter(|(render, _)| is_stored(render))
    }

    /// The hooks of an upgrade, for a release that stays as its install rendered it.
    pub(super) async fn upgrade_hooks(
        &self,
        installed: &Render,
    ) -> Result<Vec<Declared>, Vec<Fault>> {
        let turn = Turn {
            revision: 2,
            is_upgrade: true,
        };
        let mut render = self.renderer.render(turn).await;
        let stored = installed.manifests();
        let is_known = |it: &Declared| it.hook.is_none() || stored.contains(&&*it.manifest);
        if !render.objects.iter().all(is_known) {
            let stored = Vec::from_iter(stored.into_iter().cloned());
            render = self.settled(render, turn, &stored).await.0;
        }
        render.objects.retain(|it| it.hook.is_some());
        match render.faults.is_empty() {
            true => Ok(render.objects),
            false => Err(render.faults),
        }
    }

    /// Two more renders tell what is random, since one could hit on the same small number.
    pub(super) async fn settled(&self, mut first: Render, turn: Turn, stored: &[Value]) -> Kept {
        if !first.faults.is_empty() {
            return (first, Vec::new());
        }
        if self.influences.has_clock {
            tokio::time::sleep(TICK).await;
        }
        let (second, third) = join(self.renderer.render(turn), self.renderer.render(turn)).await;
        let others = [&second, &third].map(Render::manifests);
        let stored = Vec::from_iter(stored);
        let mut settled = random::settle(&first.manifests(), &others, &stored, self.influences);
        let changed = settled.changed_checksums(&stored);
        if self.influences.has_lookup && !self.influences.has_news && !changed.is_empty() {
            let (one, other) =
                join(self.renderer.render_blind(), self.renderer.render_blind()).await;
            settled.keep_checksums(changed, [&one.manifests(), &other.manifests()]);
        }
        let Settled { manifests, fields } = settled;
        // Without them, a password would be taken for changed.
        first.faults = [second.faults, third.faults]
            .into_iter()
            .find(|it| !it.is_empty())
            .unwrap_or_default();
        for (object, manifest) in first
            .objects
            .iter_mut()
            .zip(manifests)
            .filter(|(it, manifest)| *it.manifest != *manifest)
        {
            let mut id = object.id.clone();
            id.name = provisional_id(&manifest, &self.site.release).name;
            *object = Declared::new(id, manifest, object.source.clone(), object.served.clone());
        }
        let fields = fields.into_iter().filter_map(|field| {
            let id = first.objects.get(field.index)?.id.clone();
            Some(RandomField {
                id,
                path: field.path,
                is_kept: field.is_kept,
            })
        });
        let fields = fields.collect();
        first.objects.sort_by(|a, b| a.id.cmp(&b.id));
        (first, fields)
    }
}
