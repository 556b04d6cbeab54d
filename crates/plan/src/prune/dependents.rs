//! Spares an object whose deletion would take others along that have to stay, or leave them stranded.

use std::collections::{BTreeMap, BTreeSet};

use moorline_json::Value;
use moorline_object::{Fields, GroupKind, ObjectId, Resource, Shape, kinds};

use super::{Decision, Listings, Search, Unreadable, safeguards};
use crate::{KeepReason, ObjectPlan, Settings, release};

const CLAIM: &str = "PersistentVolumeClaim";
/// The kinds that are searched for what a doomed object owns.
const OWNED: [(&str, &str); 7] = [
    ("v1", CLAIM),
    ("v1", "ConfigMap"),
    ("v1", "Secret"),
    ("v1", "Service"),
    ("apps/v1", "DaemonSet"),
    ("apps/v1", "Deployment"),
    ("apps/v1", "StatefulSet"),
];

/// A custom kind, or with `*` a group, that a role lets a controller look after.
pub struct Operated {
    pub group: String,
    pub plural: String,
    /// `None` for all.
    pub namespace: Option<String>,
}

impl Decision {
    /// What a doomed workload may be the operator of, by the roles that leave with it. A group for which
    /// the set still has such a role has a successor.
    pub fn operated_kinds(&self, objects: &[ObjectPlan]) -> Vec<Operated> {
        if !self.dooms_a_workload() {
            return Vec::new();
        }
        let declared = objects
            .iter()
            .flat_map(|it| operated_by(&it.declared.manifest));
        let succeeded = BTreeSet::from_iter(declared.map(|it| it.group));
        let kinds = self
            .doomed
            .iter()
            .flat_map(|doomed| operated_by(&doomed.live));
        kinds.filter(|it| !succeeded.contains(&it.group)).collect()
    }

    pub fn searches_for_dependents(&self) -> BTreeSet<Search> {
        let owners = self.doomed.iter().map(|doomed| &doomed.candidate.id);
        // A pod's own claims are its scratch space.
        let owners = owners.filter(|id| !kinds::is_pod(&id.kind));
        let searches = owners.flat_map(|id| {
            // Searching all namespaces for all of these is too much for a mere ClusterRole, or for each deploy's Job.
            let is_thorough = (id.namespace.is_some() && !kinds::runs_once(&id.kind))
                || kinds::is_custom(&id.kind.group);
            let owned = OWNED
                .iter()
                .filter(move |(_, kind)| is_thorough || *kind == CLAIM);
            owned.map(|(api_version, kind)| Search {
                resource: Resource::regular(api_version, kind, true),
                namespace: id.namespace.clone(),
                shape: Shape::Metadata,
            })
        });
        searches.collect()
    }

    /// The garbage collector deletes an object once all its owners are gone.
    pub fn spare_owners(
        &mut self,
        settings: &Settings,
        objects: &[ObjectPlan],
        listings: &Listings,
    ) {
        let mut errors = listings.values().filter_map(|listed| listed.as_ref().err());
        if let Some(error) = errors.find(|error| !error.is_forbidden) {
            let why = format!("it may own data, and a list failed: {error}");
            self.spare(|_| Some(KeepReason::Unknown(why.clone())));
        }
        let survivors = self.survivors.clone();
        let declared = objects.iter().filter_map(|object| object.before.as_deref());
        let staying = declared.chain(survivors.iter().map(|(_, live)| &**live));
        let listed = listings.values().flatten().flatten();
        let doomed = self.doomed.iter().map(|doomed| doomed.live.uid());
        let doomed: BTreeSet<String> = doomed.map(str::to_owned).collect();
        let mut objections: BTreeMap<&str, KeepReason> = BTreeMap::new();
        let mut taken: BTreeMap<&str, Vec<ObjectId>> = BTreeMap::new();
        for (live, stays) in
            (staying.map(|live| (live, true))).chain(listed.map(|live| (live, false)))
        {
            let owners = live["metadata"]["ownerReferences"].items().iter();
            let owners = owners.map(|owner| owner["uid"].text());
            if doomed.contains(live.uid()) || !owners.clone().all(|owner| doomed.contains(owner)) {
                continue;
            }
            for owner in owners {
                let namespace = live["metadata"]["namespace"].as_str().map(str::to_owned);
                let id = ObjectId::new(GroupKind::of(live), live.name().to_owned(), namespace);
                if let Some(why) = objection(live, stays, settings) {
                    objections
                        .entry(owner)
                        .or_insert(KeepReason::Owns(format!("{id}, {why}")));
                }
                taken.entry(owner).or_default().push(id);
            }
        }
        for doomed in &mut self.doomed {
            doomed.takes = taken.remove(doomed.live.uid()).unwrap_or_default();
        }
        self.spare(|doomed| objections.get(doomed.live.uid()).cloned());
    }

    /// Deleting a CRD deletes all objects of its kind, whatever safeguard keeps them.
    pub fn spare_definitions(&mut self, objects: &[ObjectPlan]) {
        let declared = objects
            .iter()
            .map(|object| (object.id(), object.declared.resource().plural.as_str()));
        let kept = self.kept.iter().map(|kept| {
            let plural = self.plurals.get(&kept.id.kind);
            (&kept.id, plural.map_or("", String::as_str))
        });
        let users: BTreeMap<String, String> = declared
            .chain(kept)
            .filter(|(id, _)| kinds::is_custom(&id.kind.group))
            .map(|(id, plural)| (format!("{plural}.{}", id.kind.group), id.to_string()))
            .collect();
        self.spare(|doomed| {
            let id = &doomed.candidate.id;
            let (_, group) = id
                .name
                .split_once('.')
                .filter(|_| kinds::is_crd(&id.kind))?;
            // An object that could not be read has no known plural, and keeps its whole group.
            let user = users.get(&id.name).or(users.get(&format!(".{group}")));
            user.cloned().map(KeepReason::InUse)
        });
    }

    /// The names of the CRDs whose objects, in all namespaces, [`Self::spare_for_instances`] needs.
    pub fn definitions_to_search(&self) -> Vec<String> {
        let doomed = self.doomed.iter().map(|doomed| &doomed.candidate.id);
        let kept = self.survivors.iter().map(|(id, _)| id);
        let ids = doomed.chain(kept.filter(|_| self.dooms_a_workload()));
        ids.filter(|id| kinds::is_crd(&id.kind))
            .map(|id| id.name.clone())
            .collect()
    }

    /// A CRD stays for objects that others made. So does what may be the operator of an object that stays
    /// and has a finalizer: a workload that leaves along with the CRD, or with a role for its group.
    pub fn spare_for_instances(
        &mut self,
        instances: &BTreeMap<String, Result<Vec<Value>, Unreadable>>,
        operated: &[Value],
    ) {
        let going = self.doomed.iter().map(|doomed| doomed.live.uid());
        let going: BTreeSet<String> = going.map(str::to_owned).collect();
        let stays = |live: &&Value| {
            let owner = live.controller().map(|owner| owner["uid"].text());
            !going.contains(live.uid()) && !owner.is_some_and(|owner| going.contains(owner))
        };
        self.spare(|doomed| {
            let id = &doomed.candidate.id;
            match instances
                .get(&id.name)
                .filter(|_| kinds::is_crd(&id.kind))?
            {
                Ok(all) => all.iter().find(stays).map(describe).map(KeepReason::InUse),
                Err(error) => Some(KeepReason::Unknown(format!(
                    "others may have objects of its kind, which could not be listed: {error}"
                ))),
            }
        });

        let rules = self
            .doomed
            .iter()
            .flat_map(|doomed| doomed.live["rules"].items());
        let groups = rules.flat_map(|rule| rule["apiGroups"].items());
        let groups: BTreeSet<&str> = groups.map(Fields::text).collect();
        let served = self.survivors.iter().filter(|(id, _)| {
            let group = id.kind.group.as_str();
            kinds::is_custom(group) && (groups.contains(group) || groups.contains("*"))
        });
        let stranded = (instances
            .values()
            .flatten()
            .flatten()
            .chain(operated)
            .filter(stays))
        .chain(served.map(|(_, live)| &**live))
        .find(|live| live["metadata"]["finalizers"].is_array())
        .filter(|_| self.dooms_a_workload());
        if let Some(stranded) = stranded.map(describe) {
            let why =
                format!("{stranded} stays, and may need it for its finalizer; delete that first");
            self.spare(|doomed| {
                let is_custom = kinds::is_custom(&doomed.candidate.id.kind.group);
                (!is_custom).then(|| KeepReason::Deferred(why.clone()))
            });
        }
    }

    fn dooms_a_workload(&self) -> bool {
        self.doomed
            .iter()
            .any(|doomed| kinds::is_workload(&doomed.candidate.id.kind))
    }
}

/// A client of a kind needs neither its status nor its finalizers.
fn operated_by(role: &Value) -> Vec<Operated> {
    let mut found = Vec::new();
    for rule in role["rules"].items() {
        let has = |key: &'static str| rule[key].items().iter().map(Fields::text);
        let writes = has("verbs").any(|verb| ["*", "update", "patch"].contains(&verb));
        for group in
            has("apiGroups").filter(|group| writes && kinds::is_custom(group) && *group != "*")
        {
            let plurals = has("resources").filter_map(|it| match it.split_once('/') {
                Some((plural, "status" | "finalizers" | "*")) => Some(plural),
                None if it == "*"
                    || ["operator", "controller"]
                        .iter()
                        .any(|word| role.name().contains(word)) =>
                {
                    Some(it)
                }
                _ => None,
            });
            found.extend(plurals.map(|plural| Operated {
                group: group.to_owned(),
                plural: plural.to_owned(),
                namespace: role["metadata"]["namespace"].as_str().map(str::to_owned),
            }));
        }
    }
    found
}

fn objection(dependent: &Value, stays: bool, settings: &Settings) -> Option<String> {
    let is_scratch = dependent
        .controller()
        .is_some_and(|owner| owner["kind"] == "Pod");
    if stays {
        Some("which is to stay".to_owned())
    } else if let Some(mark) = safeguards::keep_mark(dependent) {
        Some(format!("which is marked {mark}"))
    } else if let Some(holder) =
        release::labelled(dependent).filter(|_| dependent.controller().is_none())
    {
        // A controller's children may only have copied the label.
        Some(format!("which {} holds", release::describe(holder)))
    } else if dependent["kind"] == CLAIM && !is_scratch && !settings.prune_data {
        Some("which may hold data; --prune-data would allow that".to_owned())
    } else {
        None
    }
}

fn describe(live: &Value) -> String {
    let place = live["metadata"]["namespace"].as_str();
    let place = place.map(|namespace| format!(" in namespace {namespace}"));
    let holder = release::labelled(live).map(|label| format!(" of {}", release::describe(label)));
    let (kind, name) = (live["kind"].text(), live.name());
    let remarks: String = holder.into_iter().chain(place).collect();
    format!("{kind}/{name}{remarks}")
}
