//! Matches each `apiVersion` and `kind` of a set with what the server serves, or will serve once the
//! set's own CRDs are in.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::join_all;
use moorline_api::Error;
use moorline_json::Value;
use moorline_manifest::Document;
use moorline_object::{Fields, GroupKind, Resource, Shape, kinds};
use moorline_plan::set::Served;
use moorline_plan::{Fault, FaultClass};

use crate::site::{Site, failed_to};

pub(super) struct Resolved(BTreeMap<(String, String), Result<Arc<Served>, Fault>>);

impl Resolved {
    pub(super) fn of(&self, body: &Value) -> Result<Arc<Served>, Fault> {
        let key = (
            body["apiVersion"].text().to_owned(),
            body["kind"].text().to_owned(),
        );
        self.0
            .get(&key)
            .cloned()
            .unwrap_or_else(|| Err(Fault::new(FaultClass::Validation, "its kind is unknown")))
    }
}

pub(super) async fn resolve(site: &Site, documents: &[Document]) -> Resolved {
    let bodies = documents.iter().map(|document| &document.body);
    let foreseen = site.foresight.definitions.values().map(|(crd, _)| &**crd);
    let own_crds: BTreeMap<GroupKind, &Value> = foreseen
        .chain(
            bodies
                .clone()
                .filter(|body| kinds::is_crd(&GroupKind::of(body))),
        )
        .map(|crd| (kinds::defined_by(crd), crd))
        .collect();
    let mut by_version: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for body in bodies {
        by_version
            .entry(body["apiVersion"].text())
            .or_default()
            .insert(body["kind"].text());
    }
    let own_crds = &own_crds;
    let versions = by_version
        .into_iter()
        .map(|(api_version, kinds)| async move {
            let listed = &site
                .catalog
                .resources(api_version, &Vec::from_iter(kinds.iter().copied()))
                .await;
            let kinds = kinds.into_iter().map(|kind| async move {
                let served = resolve_kind(site, listed, api_version, kind, own_crds).await;
                (
                    (api_version.to_owned(), kind.to_owned()),
                    served.map(Arc::new),
                )
            });
            join_all(kinds).await
        });
    Resolved(join_all(versions).await.into_iter().flatten().collect())
}

async fn resolve_kind(
    site: &Site,
    listed: &Result<Arc<[Resource]>, Error>,
    api_version: &str,
    kind: &str,
    own_crds: &BTreeMap<GroupKind, &Value>,
) -> Result<Served, Fault> {
    let listed = listed
        .as_ref()
        .map_err(|error| failed_to(&format!("find out which kinds {api_version} has"), error))?;
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let group_kind = GroupKind::new(group, kind);
    let found = listed.iter().find(|resource| resource.kind == kind);
    match (found, own_crds.get(&group_kind)) {
        (_, Some(crd)) => match as_defined(crd, version) {
            Some(resource) => Ok(Served {
                resource,
                crd: Some(Arc::new((*crd).clone())),
                pending: found.is_none(),
            }),
            None => Err(Fault::new(
                FaultClass::Validation,
                format!(
                    "the set's own CRD {} does not serve version {version}",
                    crd.name()
                ),
            )
            .advise("Correct the apiVersion, or add that version to the CRD.")),
        },
        (Some(resource), None) => Ok(Served {
            resource: resource.clone(),
            crd: live_crd(site, resource).await?,
            pending: false,
        }),
        (None, None) if site.foresight.may_define && kinds::is_custom(group) => {
            site.session.warn(format!("The cluster has no kind {group_kind}, which is left to the releases that this one needs to define."));
            Ok(Served {
                resource: Resource::regular(api_version, kind, true),
                crd: None,
                pending: true,
            })
        }
        (None, None) => {
            let fault = Fault::new(
                FaultClass::Validation,
                format!("no matches for kind \"{kind}\" in version \"{api_version}\""),
            );
            Err(fault.advise(suggest(site, kind).await))
        }
    }
}

fn as_defined(crd: &Value, version: &str) -> Option<Resource> {
    let spec = &crd["spec"];
    let served = spec["versions"]
        .items()
        .iter()
        .find(|entry| entry["name"] == version && entry["served"] != false)?;
    Some(Resource {
        group: spec["group"].text().to_owned(),
        version: version.to_owned(),
        kind: spec["names"]["kind"].text().to_owned(),
        plural: spec["names"]["plural"].text().to_owned(),
        namespaced: spec["scope"] != "Cluster",
        has_status: served["subresources"]["status"].is_object(),
        prunable: true,
    })
}

async fn live_crd(site: &Site, resource: &Resource) -> Result<Option<Arc<Value>>, Fault> {
    if !kinds::is_custom(&resource.group) {
        return Ok(None);
    }
    let name = format!("{}.{}", resource.plural, resource.group);
    match site
        .client
        .get(
            Resource::builtin("CustomResourceDefinition").at("", &name),
            Shape::Lean,
        )
        .await
    {
        Ok(crd) => Ok(crd.map(Arc::new)),
        Err(error) if error.is_forbidden() => {
            site.session.warn(format!("You may not read the CRD {name}, so any rollout conditions or timeout that it sets are not used."));
            Ok(None)
        }
        Err(error) => Err(failed_to(&format!("read the CRD {name}"), &error)),
    }
}

async fn suggest(site: &Site, kind: &str) -> String {
    let survey = site.client.survey().await.unwrap_or_default();
    match survey
        .resources
        .iter()
        .find(|resource| resource.kind.eq_ignore_ascii_case(kind))
    {
        Some(similar) => format!(
            "This cluster serves it as `apiVersion: {}`, `kind: {}`.",
            similar.api_version(),
            similar.kind
        ),
        None if kind == moorline_hostunit::KIND => {
            "Install its type first: `moorline manifests --only crds | kubectl apply -f -`."
                .to_owned()
        }
        None => {
            "Check the spelling. A custom resource needs its CRD in the cluster or in this set."
                .to_owned()
        }
    }
}
