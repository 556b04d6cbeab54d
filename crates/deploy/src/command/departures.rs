//! Finds what has left the set, and whether so much may go.

use futures::future::join;
use moorline_plan::hooks::Hooks;
use moorline_plan::prune::{Candidate, Decision, Gaps, Moment, candidates, mass_prune_refusal};
use moorline_plan::record::Record;
use moorline_plan::{Fault, ObjectPlan, PruneScope, Settings};

use crate::prune;
use crate::site::Site;

/// `gaps` is `None` for a stored revision, which lacks nothing.
pub(super) async fn find_departures(
    site: &Site,
    settings: &Settings,
    (objects, hooks): (&[ObjectPlan], &Hooks),
    record: &Record,
    (gaps, unread_api): (Option<&Gaps>, Option<&str>),
) -> (Vec<Candidate>, Decision, Vec<Fault>) {
    let (mut annotated, mut faults) = (Vec::new(), Vec::new());
    if settings.prune_scope == PruneScope::Namespace {
        let (found, keys) = join(
            prune::annotated(site, objects),
            prune::protect_ejson_keys(site),
        )
        .await;
        faults.extend(keys);
        annotated = found
            .map_err(|fault| faults.push(fault))
            .unwrap_or_default();
    }
    let mut candidates = candidates(&site.release, record, objects, annotated);
    candidates.retain(|candidate| !hooks.has(&candidate.id));
    for candidate in candidates.iter_mut().filter(|_| gaps.is_some()) {
        candidate.spare_if_out_of_scope(&site.release, settings);
        candidate.spare_while_unread(unread_api);
    }
    let decision = prune::decide(site, settings, &candidates, objects, Moment::Sizing).await;
    if let Some(gaps) = gaps.filter(|_| !settings.allow_mass_prune) {
        let mass = mass_prune_refusal(settings, &site.release.name, objects, &decision);
        let gap = || {
            gaps.refusal(record.gaps.as_ref(), (&decision, objects), |nearby| {
                gaps.layout.search(nearby)
            })
        };
        faults.extend(mass.or_else(gap));
    }
    (candidates, decision, faults)
}
