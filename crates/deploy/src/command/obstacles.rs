//! What stands in the way of a set and can be cleared by the set itself: a gate that it mends, and a
//! predecessor that it drops.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::{join, join_all};
use moorline_api::{Error, Freshness, Refusal, Scope};
use moorline_json::Value;
use moorline_object::{ObjectId, Resource, Shape, kinds};
use moorline_plan::needs::Needs;
use moorline_plan::prune::{Candidate, Decision, Extent, without_addresses_of};
use moorline_plan::quota::shortage;
use moorline_plan::remedy::{self, Gate, Parameters};
use moorline_plan::{Fault, FaultClass, ObjectPlan, Plan, PruneWhen, Settings, order};

use crate::execute::Detail;
use crate::site::{Site, gate_of};
use crate::store::room::limits_secrets;
use crate::{execute, prune};

pub(super) type Refused = BTreeMap<ObjectId, Error>;

/// Defers the refused objects for which the set has a remedy, and moves that before them.
pub(super) async fn mend_gates(
    site: &Site,
    mut objects: Vec<ObjectPlan>,
    refused: &mut Refused,
) -> Vec<ObjectPlan> {
    let awaits_crd = |it: &&ObjectPlan| {
        it.rehearsed
            .checked_after
            .iter()
            .any(|id| kinds::is_crd(&id.kind))
    };
    let gates = BTreeSet::from_iter(refused.values().filter_map(gate_of));
    if gates.is_empty() && !objects.iter().any(|it| awaits_crd(&it)) {
        return objects;
    }
    let reads = gates
        .into_iter()
        .map(async |gate| (gate, parameters(site, gate).await));
    let parameters = BTreeMap::from_iter(join_all(reads).await);
    let needs = Needs::new(&objects);
    let is_blocked = |id: &ObjectId| refused.get(id).and_then(gate_of).is_some();
    let remedies = objects.iter().filter_map(|object| {
        let found = match refused.get(object.id()) {
            Some(error) => {
                let (gate, message) = (gate_of(error)?, error.status()?.message.as_str());
                remedy::find(
                    &needs,
                    object,
                    (gate, message),
                    parameters.get(&gate)?,
                    is_blocked,
                )
            }
            None if awaits_crd(&object) => remedy::foresee(&needs, object),
            None => return None,
        };
        (!found.is_empty()).then(|| (object.id().clone(), found))
    });
    let remedies: BTreeMap<_, _> = remedies.collect();
    for object in &mut objects {
        if let Some(found) = remedies.get(object.id()) {
            refused.remove(object.id());
            object.rehearsed.checked_after.extend(found.iter().cloned());
            object.rehearsed.checked_after.sort();
            object.rehearsed.checked_after.dedup();
        }
    }
    order::by_remedies(objects, &remedies)
}

async fn parameters(site: &Site, gate: Gate<'_>) -> Parameters {
    let Gate::Policy { name, binding } = gate else {
        return Parameters::None;
    };
    let read = async |kind: &str, name: &str| {
        let resource = Resource::regular("admissionregistration.k8s.io/v1", kind, false);
        site.client
            .get(resource.at("", name), Shape::Lean)
            .await
            .ok()?
    };
    let policy = read("ValidatingAdmissionPolicy", name);
    let binding = read("ValidatingAdmissionPolicyBinding", binding);
    match join(policy, binding).await {
        (Some(policy), Some(binding)) => Parameters::of(&policy, &binding),
        _ => Parameters::Unknown,
    }
}

/// Plans to prune first what a successor cannot work beside. A workload is never pruned so unasked, since
/// nothing would serve if its successor failed. `departed` is what the guard found of `departures`.
pub(super) async fn displace_predecessors(
    site: &Site,
    settings: &Settings,
    objects: &mut [ObjectPlan],
    (departures, departed): (&[Candidate], &Decision),
    refused: &mut Refused,
) -> Vec<Fault> {
    let mut faults = contended_by_workloads(site, settings, objects, departed).await;
    let mut pairs = Vec::new();
    for rivalry in departed.rivalries(objects) {
        let (successor, old, over) = (rivalry.successor, rivalry.predecessor, rivalry.over);
        if kinds::holds_data(&old.kind) {
            let message = format!(
                "it needs {over}, which is bound to {old}, and a volume that loses its claim may be wiped"
            );
            let advice = "Keep the claim's name, or retain the volume and bind it anew by hand.";
            faults.extend(successor.writes().then(|| {
                successor
                    .declared
                    .fault(FaultClass::Safeguard, message)
                    .advise(advice)
            }));
        } else if !kinds::is_workload(&old.kind) {
            pairs.push((successor.id().clone(), old.clone(), Some(over)));
        }
    }
    let mut deferred = check_beside_rivals(site, objects, departed, &pairs, refused).await;
    for (id, error) in refused.iter() {
        let is_spent = |old: &ObjectId| pairs.iter().any(|(new, it, _)| it == old && new != id);
        let blamed = departed.blamed_by(id, &error.to_string(), is_spent);
        pairs.extend(
            blamed
                .into_iter()
                .map(|old| (id.clone(), old.clone(), None)),
        );
    }
    if pairs.is_empty() {
        return faults;
    }
    let is_rival = |it: &&Candidate| pairs.iter().any(|(_, id, _)| *id == it.id);
    let rivals = Vec::from_iter(departures.iter().filter(is_rival).cloned());
    let kept = prune::decide_early(site, settings, &rivals, objects)
        .await
        .kept;
    for (successor, old, over) in pairs {
        let Some(object) = objects.iter_mut().find(|it| *it.id() == successor) else {
            continue;
        };
        match (kept.iter().find(|kept| kept.id == old), over) {
            (None, over) => {
                if deferred.remove(&successor)
                    || (over.is_none() && refused.remove(&successor).is_some())
                {
                    object.rehearsed.checked_after.push(old.clone());
                }
                if !object.rehearsed.displaces.contains(&old) {
                    object.rehearsed.displaces.push(old);
                }
            }
            (Some(kept), Some(over)) if object.writes() => {
                let message = format!(
                    "it needs {over}, which {old} has, and that is kept: {}",
                    kept.reason.cause()
                );
                let fault = object.declared.fault(FaultClass::Safeguard, message);
                faults.push(fault.advise("Keep the old name, or delete the old object by hand."));
            }
            (Some(_), _) => {}
        }
    }
    faults
}

/// A Service that is refused for its predecessor's port is checked without that, since nothing may be pruned
/// for an invalid successor. Gives those that were.
async fn check_beside_rivals(
    site: &Site,
    objects: &[ObjectPlan],
    departed: &Decision,
    pairs: &[(ObjectId, ObjectId, Option<String>)],
    refused: &mut Refused,
) -> BTreeSet<ObjectId> {
    let mut probes = Vec::new();
    for object in objects.iter().filter(|it| {
        refused
            .get(it.id())
            .is_some_and(|it| it.is(Refusal::Allocated))
    }) {
        let mut probe = object.clone();
        let rivals = pairs.iter().filter(|(new, ..)| new == object.id());
        for holder in rivals.filter_map(|(_, old, _)| departed.live(old)) {
            probe.declared.manifest = without_addresses_of(holder, &probe.declared.manifest).into();
        }
        probes.push(probe);
    }
    let checked = BTreeSet::from_iter(probes.iter().map(|it| it.id().clone()));
    refused.retain(|id, _| !checked.contains(id));
    refused.extend(
        execute::rehearse(site, &probes, &[], Detail::Verdict)
            .await
            .refused,
    );
    checked
}

/// What the set changes of the webhook that is down and keeps the record from being written.
pub(super) fn remedies_for_record(plan: &Plan, error: &Error) -> Vec<ObjectId> {
    let found = gate_of(error).zip(plan.objects.first()).map(|(gate, any)| {
        let needs = Needs::new(&plan.objects);
        remedy::find(
            &needs,
            any,
            (gate, &error.to_string()),
            &Parameters::None,
            |_| false,
        )
    });
    found.unwrap_or_default()
}

async fn contended_by_workloads(
    site: &Site,
    settings: &Settings,
    objects: &[ObjectPlan],
    departed: &Decision,
) -> Vec<Fault> {
    if settings.prune_when == PruneWhen::Applied {
        return Vec::new();
    }
    let mut rivalries = departed.rivalries(objects);
    rivalries.retain(|it| kinds::is_workload(&it.predecessor.kind));
    let nodes = match rivalries
        .iter()
        .any(|it| matches!(it.extent, Extent::Node(_)))
    {
        true => {
            list(
                site,
                &Resource::regular("v1", "Node", false),
                "",
                Shape::Metadata,
            )
            .await
        }
        false => None,
    };
    let mut contests = Vec::from_iter(rivalries.iter().map(|it| {
        (
            it.successor,
            it.predecessor,
            it.over.clone(),
            it.is_certain(nodes.as_deref()),
        )
    }));
    let mut quotas: BTreeMap<&str, Vec<Value>> = BTreeMap::new();
    for (new, old) in departed.overlaps(objects) {
        let namespace = old.namespace();
        if !quotas.contains_key(namespace) {
            quotas.insert(namespace, quotas_of(site, namespace).await);
        }
        // Another change may make room.
        let may_free = |it: &ObjectPlan| {
            let kind = &it.id().kind;
            it.writes()
                && it.before.is_some()
                && it.id().namespace() == namespace
                && (kinds::may_serve(kind) || kind.kind == "ResourceQuota")
        };
        let short = quotas
            .get(namespace)
            .into_iter()
            .flatten()
            .find_map(|quota| shortage(&new.declared.manifest, quota));
        contests.extend(short.map(|over| (new, old, over, !objects.iter().any(may_free))));
    }
    let mut faults = Vec::new();
    for (new, old, over, is_certain) in contests {
        let way_out = format!(
            "Pass --prune-when applied, which stops {old} before the new one is known to work."
        );
        if is_certain {
            let message = format!(
                "it needs {over}, which {old} has until it is pruned, and pruning waits for a pass"
            );
            faults.push(
                new.declared
                    .fault(FaultClass::Safeguard, message)
                    .advise(way_out),
            );
        } else {
            let message = format!(
                "{} may not start while {old} has {over}. If so: {way_out}",
                new.id()
            );
            site.session
                .warn_about(Some(new.declared.source.to_string()), message);
        }
    }
    faults
}

/// Asked only if something is to be written, since otherwise no revision is stored.
pub(super) async fn are_secrets_rationed(site: &Site, objects: &[ObjectPlan]) -> bool {
    let is_limit = |it: &ObjectPlan| {
        it.id().kind.is("", "ResourceQuota")
            && !it.id().is_abroad
            && limits_secrets(&it.declared.manifest)
    };
    objects.iter().any(ObjectPlan::writes)
        && (objects.iter().any(is_limit)
            || quotas_of(site, site.home())
                .await
                .iter()
                .any(limits_secrets))
}

/// None where they cannot be read.
async fn quotas_of(site: &Site, namespace: &str) -> Vec<Value> {
    let quotas = Resource::regular("v1", "ResourceQuota", true);
    list(site, &quotas, namespace, Shape::Lean)
        .await
        .unwrap_or_default()
}

async fn list(
    site: &Site,
    resource: &Resource,
    namespace: &str,
    shape: Shape,
) -> Option<Vec<Value>> {
    let scope = Scope::all(resource, namespace, shape);
    Some(
        site.client
            .list(&scope, Freshness::Cached)
            .await
            .ok()?
            .items,
    )
}
