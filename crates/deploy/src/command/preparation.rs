//! All that comes before the first write: observe, plan and rehearse.

use std::collections::BTreeMap;

use futures::future::{join, join4};
use moorline_object::{GroupKind, ObjectId};
use moorline_plan::hooks::{Hooks, Point};
use moorline_plan::prune::Gaps;
use moorline_plan::record::{Occasion, Record, Rendered};
use moorline_plan::{
    Declared, Fault, FaultClass, ObjectPlan, Plan, Planner, PruneScope, Settings, Warning,
    definitions, digest, one_offs, takeover, waves,
};

use super::departures::find_departures;
use super::stop::Stop;
use super::{obstacles, piped_helm, remarks};
use crate::chart::Charted;
use crate::execute::{Detail, Preview};
use crate::site::{Site, gate_of};
use crate::store::{Store, room};
use crate::watch::{Observer, Tracker, guesses};
use crate::{execute, hooks, observe, prune, secrets, units};

pub(super) struct Prepared {
    pub(super) plan: Plan,
    pub(super) store: Store,
    pub(super) tracker: Tracker,
    pub(super) previews: BTreeMap<ObjectId, Preview>,
    pub(super) leftovers: Vec<ObjectId>,
    /// Whether a quota limits the Secrets in which the record is kept.
    pub(super) is_rationed: bool,
    /// The reasons not to go on.
    pub(super) faults: Vec<Fault>,
}

#[derive(Clone, Copy)]
pub(super) struct PrepareOptions<'a> {
    pub(super) settings: &'a Settings,
    pub(super) detail: Detail,
    /// Whether to look at what has left the set. Not when faults have left the set incomplete.
    pub(super) departures: bool,
    /// `None` for a stored revision.
    pub(super) gaps: Option<&'a Gaps>,
    pub(super) chart: Option<&'a Rendered>,
    /// See [`Charted::unread_api`].
    pub(super) unread_api: Option<&'a str>,
    pub(super) hooks: HookChoice<'a>,
}

/// Which hooks are to run.
#[derive(Clone, Copy)]
pub(super) enum HookChoice<'a> {
    None,
    AsDue,
    /// As due, of these in place of the set's own.
    Instead(&'a Result<Vec<Declared>, Vec<Fault>>),
    /// The rest of these, whose first ones have run.
    Remaining(&'a Hooks),
}

impl<'a> HookChoice<'a> {
    /// For a deploy.
    pub(super) fn of(chart: Option<&'a Charted>) -> Self {
        let others = chart.and_then(|it| it.upgrade_hooks.as_ref());
        others.map_or(Self::AsDue, Self::Instead)
    }
}

/// `store` is the record, where the caller has already read it.
pub(super) async fn prepare(
    site: &Site,
    options: PrepareOptions<'_>,
    mut set: Vec<Declared>,
    store: Option<Store>,
) -> Result<Prepared, Stop> {
    let PrepareOptions {
        settings,
        detail,
        departures,
        gaps,
        chart,
        unread_api,
        hooks: choice,
    } = options;
    let mut hooks = Hooks::split_off(&mut set);
    hooks.is_of_chart = chart.is_some();
    let (observer, replaying) = (Observer::new(site), gaps.is_none());
    let may_mend = departures || !replaying;
    let inputs = chart.and_then(|it| it.inputs.as_deref());
    // These only choose the cheapest reads, so a record that is in doubt will do.
    let revisions = store
        .as_ref()
        .filter(|it| it.denied().is_none())
        .map(|it| &it.record().revisions);
    let seems_new = revisions.is_some_and(Vec::is_empty);
    let is_judged_at_once = replaying || (detail == Detail::Verdict && settings.project.is_none());
    if let Some(latest) = revisions.and_then(|it| it.last())
        && settings.verify
        && is_judged_at_once
        && set.len() <= guesses::MOST_OBJECTS
        && latest.content == Plan::content_of(set.iter().chain(&hooks.all), inputs)
    {
        observer.guess(guesses::first_queries(&set, &settings.policy));
    }
    let is_first_look = matches!(choice, HookChoice::AsDue | HookChoice::Instead(_));
    let departures = departures && !set.is_empty();
    let seeks_leftovers = departures
        && settings.prune_scope == PruneScope::Release
        // Nothing could prune them, and they are all the cluster's.
        && !(site.release.global && site.release.selector.is_empty());
    // At a second look, a hook may have applied something.
    let find_applied = async |is_due: bool| match seeks_leftovers && is_due {
        true => prune::leftovers(site, is_first_look.then_some(site.began), settings).await,
        false => Vec::new(),
    };
    let observed = async {
        let load = Store::unless_known(site, store);
        let live = async |set: &[Declared]| {
            observe::live(site, settings, set, &observer, (may_mend, seems_new)).await
        };
        // Generated names come from the record; without them the two reads can go out together.
        if set.iter().any(Declared::needs_name) {
            let store = load.await?;
            let set =
                planner(settings, site, store.record(), replaying).name(set, digest::random_text);
            let live = live(&set).await;
            Ok::<_, Stop>((store, set, live))
        } else {
            let (store, live) = join(load, live(&set)).await;
            Ok((store?, set, live))
        }
    };
    let (observed, applied) = join(observed, find_applied(detail == Detail::Changes)).await;
    let (store, set, live) = observed?;
    let (planner, mut live) = (
        planner(settings, site, store.record(), replaying),
        live.map_err(Stop::Faults)?,
    );
    live.formers = observe::formers(site, &store, planner.wanted_formers(&set, &live)).await;
    let (mut draft, mut faults) = planner.plan(set, &live);
    let all = draft.iter().map(|it| &it.declared).chain(&hooks.all);
    let content = Plan::content_of(all, inputs);
    match choice {
        HookChoice::AsDue | HookChoice::Instead(_) if settings.hooks => {
            let record = store.record();
            let occasion = if replaying {
                Occasion::Rollback
            } else {
                record.occasion()
            };
            let is_repeat = record
                .revisions
                .last()
                .is_some_and(|it| it.content == content && it.succeeded());
            let has_changes = !is_repeat || draft.iter().any(ObjectPlan::writes);
            match choice {
                HookChoice::Instead(Ok(others)) => hooks.run_instead(others.clone(), &draft),
                HookChoice::Instead(Err(more)) if has_changes || record.hook_run.is_some() => {
                    faults.extend_from_slice(more)
                }
                _ => {}
            }
            let inputs = inputs.filter(|_| !replaying);
            let all = draft.iter().map(|it| &it.declared).chain(&hooks.all);
            if !hooks.all.is_empty() || hooks.instead.is_some() {
                let identity = Plan::content_for_hooks(all, &site.release, inputs);
                hooks.schedule(record, (occasion, &identity), has_changes);
            }
        }
        HookChoice::Remaining(begun) => {
            hooks.run.clone_from(&begun.run);
            if let Some(others) = &begun.instead {
                hooks.run_instead(others.clone(), &draft);
            }
        }
        _ => {}
    }
    let hook_waves = Vec::from_iter(hooks.due(Point::Beside).iter().map(|it| it.hook.weight));
    let objections = waves::arrange(&mut draft, &hooks.all, &hook_waves);
    // A stored revision may be from before its annotations had a meaning.
    if !replaying {
        faults.extend(objections.faults);
        for Warning { source, message } in objections.warnings {
            site.session.warn_about(source, message);
        }
    }

    let is_first = store.record().revisions.is_empty() && store.denied().is_none();
    if let Some(gaps) = gaps {
        faults.extend(one_offs::refusals(
            settings,
            store.denied().is_none(),
            &draft,
        ));
        faults.extend(one_offs::hook_refusal(
            settings,
            store.denied().is_none(),
            &hooks,
        ));
        if chart.is_none() {
            piped_helm::warn_of_differences(site, &gaps.layout, &draft, is_first).await;
        }
    }
    // That is a list of every kind, so a deploy looks only where kubectl has been.
    let is_due = detail == Detail::Verdict && (is_first || settings.write_last_applied);
    let is_due = is_due
        && (live.shows_kubectl || live.objects.values().any(|it| observe::is_from_kubectl(it)));
    let leftovers = async {
        let mut found = [applied, find_applied(is_due).await].concat();
        found.retain(|id| draft.binary_search_by(|it| it.id().cmp(id)).is_err());
        found
    };
    let departures = async {
        match departures && settings.prune {
            true => {
                find_departures(
                    site,
                    settings,
                    (&draft, &hooks),
                    store.record(),
                    (gaps, unread_api),
                )
                .await
            }
            false => Default::default(),
        }
    };
    let home = site
        .release
        .id(GroupKind::new("", "Namespace"), site.home(), None);
    let new_namespace = Some(home)
        .filter(|home| !site.namespace_exists && draft.iter().all(|object| object.id() != home));
    let ahead = hooks
        .due(Point::Before)
        .into_iter()
        .filter(|_| is_first_look);
    let ahead = Vec::from_iter(
        ahead
            .map(|it| it.object.id.clone())
            .chain(new_namespace.clone())
            .chain(site.foresight.ahead.iter().cloned()),
    );
    let (mut rehearsal, (departures, departed, refusals), leftovers, is_rationed) = join4(
        execute::rehearse(site, &draft, &ahead, detail),
        departures,
        leftovers,
        async { detail == Detail::Verdict && obstacles::are_secrets_rationed(site, &draft).await },
    )
    .await;
    let foresight = &site.foresight;
    rehearsal.refused.retain(|id, error| {
        let is_gated = foresight.changes_gates && gate_of(error).is_some();
        !is_gated && !foresight.definitions.contains_key(&id.kind)
    });
    faults.extend(other_project(settings, store.record()));
    if is_first_look {
        faults.extend(hooks::refusals(site, settings, &hooks).await);
    }
    if chart.is_some() && !replaying {
        if is_first && !settings.adopt {
            faults.extend(takeover::unseen_release(&draft, &site.release));
        }
        faults.extend(
            draft
                .iter()
                .filter(|_| !settings.allow_crd_loss)
                .filter_map(definitions::refusal),
        );
        rehearsal
            .refused
            .retain(|_, error| !is_for_stored_versions(error));
    }
    let gaps = gaps.map(|gaps| gaps.marks(&draft));
    let objects = draft.into_iter().map(|object| {
        let found = rehearsal.findings.remove(object.id());
        object.with(found.unwrap_or_default())
    });
    let refused = &mut rehearsal.refused;
    let mut objects = obstacles::mend_gates(site, objects.collect(), refused).await;
    refused.retain(|id, error| !room::can_be_made(site, &store, &objects, id, error));
    let rivalries = obstacles::displace_predecessors(
        site,
        settings,
        &mut objects,
        (&departures, &departed),
        refused,
    )
    .await;
    let (invalid, forced) = join(
        execute::explain_all(site, &objects, refused),
        prune::replace_refusals(site, settings, &objects),
    )
    .await;
    let invalid = invalid
        .into_iter()
        .map(|fault| room::with_advice(site, &store, fault));
    faults.extend(invalid.chain(forced).chain(refusals).chain(rivalries));
    faults.extend(units::refusals(site, settings, &objects, replaying).await);
    if !faults.is_empty()
        || !rehearsal.previews.is_empty()
        || objects
            .iter()
            .any(|it| !it.rehearsed.checked_after.is_empty() && it.before.is_some())
    {
        secrets::quoted_by(site, &objects).await;
    }
    let plan = Plan {
        objects,
        hooks,
        content,
        departures,
        new_namespace,
        gaps,
    };
    let is_idle = plan.hooks.run.is_none()
        && plan.departures.is_empty()
        && !plan.objects.iter().any(ObjectPlan::writes);
    if detail == Detail::Verdict && !is_idle {
        observer.forget_guesses();
    }
    for object in &plan.objects {
        remarks::warn_of_additions(site, object);
        remarks::tell_of_kept_count(site, object);
    }
    Ok(Prepared {
        plan,
        store,
        tracker: Tracker::new(site, &settings.policy, observer),
        previews: rehearsal.previews,
        leftovers,
        is_rationed,
        faults,
    })
}

fn planner<'a>(
    settings: &'a Settings,
    site: &'a Site,
    record: &'a Record,
    replaying: bool,
) -> Planner<'a> {
    Planner {
        settings,
        release: &site.release,
        record,
        replaying,
    }
}

pub(super) fn other_project(settings: &Settings, record: &Record) -> Option<Fault> {
    let (own, stored) = settings.project.as_ref().zip(record.project.as_ref())?;
    let environments = own.environment.as_ref().zip(stored.environment.as_ref());
    let message = match environments.filter(|(own, stored)| own != stored) {
        _ if own.name != stored.name => {
            format!("Project {} has deployed this release", stored.name)
        }
        Some((_, other)) => {
            format!("The project has deployed this release in the environment {other}")
        }
        None => return None,
    };
    let advice = "Check the context. Then give this one another name or namespace, or take it with the option `adopt: true`.";
    (!settings.adopt).then(|| Fault::new(FaultClass::Safeguard, message).advise(advice))
}

/// Moving the objects out of those versions lifts such a refusal.
fn is_for_stored_versions(error: &moorline_api::Error) -> bool {
    let causes = error
        .status()
        .map(|status| &status.causes[..])
        .unwrap_or_default();
    !causes.is_empty()
        && causes
            .iter()
            .all(|(field, _)| field.starts_with("status.storedVersions"))
}
