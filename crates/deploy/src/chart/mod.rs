//! Turns a chart into the set to deploy: for the right revision, and with what is random kept as it was.

mod lookups;
mod renderer;
mod settling;
mod takeover;
mod unread_apis;

use std::sync::Arc;

use futures::future::{join, join_all, join3};
use moorline_input::chart::{Chart, Turn};
use moorline_json::Value;
use moorline_manifest::{Document, Source};
use moorline_object::{Fields, Shape};
use moorline_plan::random::Influences;
use moorline_plan::record::{Occasion, Record, Rendered, Revision};
use moorline_plan::set::Origin;
use moorline_plan::{Declared, Fault, Settings, digest, release};

pub(crate) use self::renderer::Spare;
use self::renderer::{Render, Renderer};
use self::settling::Renders;
use crate::RandomField;
use crate::helm::Records;
use crate::site::{Site, failed_to};
use crate::store::Store;

/// What a deploy needs to know of a chart beside its objects.
#[derive(Clone)]
pub(crate) struct Charted {
    pub(crate) rendered: Rendered,
    /// To be stored, unless `rendered` has them already.
    pub(crate) details: Value,
    pub(crate) helm_records: Records,
    pub(crate) random: Vec<RandomField>,
    /// Whether it must be rendered again once its CRDs exist.
    pub(crate) awaits_definitions: bool,
    /// An API that did not answer, and for which the set may lack objects.
    pub(crate) unread_api: Option<String>,
    /// For an upgrade whose set is still that of the install, if the templates can tell the two apart.
    pub(crate) upgrade_hooks: Option<Result<Vec<Declared>, Vec<Fault>>>,
}

pub(crate) struct ChartSet {
    pub(crate) objects: Vec<Declared>,
    pub(crate) faults: Vec<Fault>,
    pub(crate) chart: Charted,
    /// With Helm's revisions in it, if it holds the release.
    pub(crate) store: Store,
}

/// `names_random` spends another render on finding the random fields of a chart that has changed.
/// `spare` goes from one call to the next for the same release.
pub(crate) async fn declare(
    site: &Site,
    settings: &Settings,
    (chart, beside): (&Arc<Chart>, &[Document]),
    spare: &mut Option<Spare>,
    names_random: bool,
) -> Result<ChartSet, Fault> {
    let (store, helm_records) = join(Store::load(site), Records::list(site)).await;
    let mut store = store?;
    if let Some(error) = store.denied() {
        return Err(failed_to(
            "read the release's record, which tells a chart's install from its upgrade",
            error,
        ));
    }
    let helm_records =
        helm_records.map_err(|error| failed_to("look for Helm's records", &error))?;
    let from_helm = takeover::import(site, settings, &helm_records, &mut store).await?;
    let spelling = chart.spelling();
    let is_plain =
        settings.cluster_wide && site.release.selector.is_empty() && chart.is_self_contained();
    let bodies = Vec::from_iter(beside.iter().map(|it| &it.body));
    let whole_input = is_plain.then(|| digest::of(&(&spelling, chart.skips_definitions(), bodies)));
    let needs_upgrade_hooks = |is_upgrade: bool| {
        !is_upgrade
            && settings.hooks
            && store.record().occasion() == Occasion::Upgrade
            && chart.may_have_hooks()
            && ["IsInstall", "IsUpgrade", "Revision"]
                .iter()
                .any(|it| chart.mentions(it))
    };
    if let Some(input) = whole_input
        .as_ref()
        .filter(|_| !names_random && from_helm.is_none())
        && let Some((objects, rendered, details)) = as_stored(site, settings, &store, input).await
        && !needs_upgrade_hooks(rendered.is_upgrade)
    {
        let chart = Charted {
            details,
            ..Charted::stored(&rendered, helm_records)
        };
        return Ok(ChartSet {
            objects,
            faults: Vec::new(),
            chart,
            store,
        });
    }
    let has_lookup = chart.mentions("lookup");
    let mut renders = Renders {
        renderer: Renderer::new(site, settings, (chart, beside), spare.take()),
        site,
        influences: Influences {
            has_clock: chart.mentions("now"),
            has_lookup,
            has_cipher: chart.mentions("encryptAES"),
            has_news: false,
        },
    };
    let record = store.record();
    let inputs_of = |render: &Render| chart.inputs(&render.details["values"]);
    let (mut chosen, mut stored, mut fresh) = (None, Vec::new(), None);
    let (mut turn, mut findings) = (next_turn(record), None);
    let mut earlier = former(record, |it| it.spelling.as_ref() == Some(&spelling));
    if earlier.is_none() {
        // Only Helm can tell whether other flags and files come to the same values.
        let render = fresh.insert(renders.renderer.render(turn).await);
        let inputs = inputs_of(render);
        earlier = former(record, |it| it.inputs.as_ref() == Some(&inputs));
        if let Some(held) = from_helm.as_ref().filter(|_| earlier.is_none()) {
            earlier = held
                .like(site, &store, &render.details)
                .await
                .and_then(with_turn);
        }
    }
    if let Some((revision, then)) = earlier {
        let (render, manifests) = join(
            renders.renderer.render(then),
            store.manifests(site, revision),
        )
        .await;
        stored = manifests.unwrap_or_default();
        let found = findings.insert(lookups::findings(site, &render, has_lookup).await);
        renders.influences.has_news = found.are_new_to(revision);
        chosen = renders.unchanged(render, then, &stored).await;
        // A hook that is named for its revision must not run again under the next number.
        let is_resumed = !revision.succeeded() && record.hook_run.is_some() && then.is_upgrade;
        if chosen.is_some() || is_resumed {
            (turn, fresh) = (then, None);
        }
    }
    let (mut render, random) = match chosen {
        Some(chosen) => chosen,
        None => {
            let render = match fresh {
                Some(render) => render,
                None => renders.renderer.render(turn).await,
            };
            findings = Some(lookups::findings(site, &render, has_lookup).await);
            match names_random || !stored.is_empty() {
                true => renders.settled(render, turn, &stored).await,
                false => (render, Vec::new()),
            }
        }
    };
    let looked_up = findings.and_then(|it| it.digest());
    // The hooks must fit the set as it is now, whatever an upgrade would have changed in that.
    (renders.influences.has_news, renders.influences.has_lookup) = (false, false);
    let upgrade_hooks = match needs_upgrade_hooks(turn.is_upgrade) && render.faults.is_empty() {
        true => Some(renders.upgrade_hooks(&render).await),
        false => None,
    };
    let inputs = inputs_of(&render);
    for warning in render.warnings {
        site.session
            .warn_about(Some(warning.source.to_string()), warning.message);
    }
    let had = from_helm.filter(|_| !render.details.is_null());
    render
        .faults
        .extend(had.and_then(|had| had.lost_values(site, settings, &render.details)));
    let rendered = Rendered {
        inputs: Some(inputs),
        spelling: Some(spelling),
        whole_input: whole_input.filter(|_| !renders.renderer.leaves_definitions_out()),
        looked_up,
        revision: turn.revision,
        is_upgrade: turn.is_upgrade,
        helm_record: None,
        details: None,
    };
    let unread_api = renders.renderer.unread_api();
    *spare = renders.renderer.into_spare();
    let (details, awaits_definitions) = (render.details, render.awaits_definitions);
    let chart = Charted {
        rendered,
        details,
        helm_records,
        random,
        awaits_definitions,
        unread_api,
        upgrade_hooks,
    };
    Ok(ChartSet {
        objects: render.objects,
        faults: render.faults,
        chart,
        store,
    })
}

/// The latest revision, if it has this input, so that Helm could only render it again.
async fn as_stored(
    site: &Site,
    settings: &Settings,
    store: &Store,
    input: &str,
) -> Option<(Vec<Declared>, Rendered, Value)> {
    let latest = store
        .record()
        .revisions
        .last()
        .filter(|it| it.succeeded() && it.rollback_to.is_none())?;
    let rendered = latest
        .chart
        .as_ref()
        .filter(|it| it.whole_input.as_deref() == Some(input))?;
    let (manifests, details, ()) = join3(
        store.manifests(site, latest),
        store.details(site, rendered.details.as_ref()?),
        site.catalog.expect_held(store.record()),
    )
    .await;
    let source = Source::named(&format!("revision {}", latest.number));
    let documents = Vec::from_iter(manifests.ok()?.into_iter().map(|body| Document {
        body,
        source: source.clone(),
    }));
    crate::declare::learn_secrets(&site.session, &documents, site.home());
    let (objects, faults) =
        crate::declare::declare(site, settings, documents, Origin::Record).await;
    // Whether a generated name is made anew is for the planner to say.
    let is_whole = faults.is_empty()
        && objects
            .iter()
            .all(|it| it.hook.is_some() || it.prefix().is_none());
    // A render leaves out a CRD that another release has taken since.
    let crds = objects
        .iter()
        .filter(|it| moorline_plan::helm::is_definition(&it.manifest));
    let crds = join_all(crds.map(|it| site.client.get(it.address(), Shape::Metadata))).await;
    let is_own = |live: &Value| release::labelled(live) == Some(&site.release.label(None));
    let is_whole = is_whole
        && crds
            .iter()
            .all(|it| it.as_ref().is_ok_and(|it| it.iter().all(is_own)));
    is_whole.then_some((objects, rendered.clone(), details.ok()??))
}

/// The revision that has this very input: the latest, or the good one before it.
fn former(record: &Record, is_same: impl Fn(&Rendered) -> bool) -> Option<(&Revision, Turn)> {
    let newest = record.revisions.iter().rev();
    let mut recent = newest
        .clone()
        .take(1)
        .chain(newest.clone().find(|it| it.succeeded()));
    with_turn(recent.find(|it| it.chart.iter().any(&is_same))?)
}

fn with_turn(revision: &Revision) -> Option<(&Revision, Turn)> {
    let rendered = revision.chart.as_ref()?;
    let turn = Turn {
        revision: rendered.revision,
        is_upgrade: rendered.is_upgrade,
    };
    Some((revision, turn))
}

/// Helm renders every install as revision 1.
fn next_turn(record: &Record) -> Turn {
    match (record.occasion(), record.revisions.last()) {
        (Occasion::Upgrade, Some(latest)) => Turn {
            revision: latest.number.saturating_add(1),
            is_upgrade: true,
        },
        _ => Turn {
            revision: 1,
            is_upgrade: false,
        },
    }
}

impl Charted {
    /// For going back to a revision.
    pub(crate) fn stored(rendered: &Rendered, helm_records: Records) -> Self {
        Self {
            rendered: rendered.clone(),
            details: Value::Null,
            helm_records,
            random: Vec::new(),
            awaits_definitions: false,
            unread_api: None,
            upgrade_hooks: None,
        }
    }

    pub(crate) fn notes(&self) -> Option<String> {
        Some(self.details["notes"].text().trim_end())
            .filter(|it| !it.trim().is_empty())
            .map(str::to_owned)
    }
}
