//! Which kinds the server serves.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::{join_all, try_join};
use moorline_json::Value;
use moorline_object::Fields;

use crate::request::{JSON, Request, parse};
use crate::{Client, Error, Resource};
use moorline_object::{group_version_path, segment};

/// Every kind, each at the version that the server prefers.
#[derive(Debug, Default)]
pub struct Survey {
    pub resources: Vec<Resource>,
    /// Group versions whose kinds are unknown, such as an aggregated API that is down.
    pub unreadable: Vec<String>,
}

const AGGREGATED: &str =
    "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json";
/// One broken aggregated API must not hold up a survey of all the others.
const GROUP_PATIENCE: Duration = Duration::from_secs(5);

impl Client {
    /// The server's major and minor version.
    pub async fn server_version(&self) -> Result<(u32, u32), Error> {
        let version = self.document("/version".into(), JSON).await?;
        let number = |name: &str| version[name].as_str()?.trim_end_matches('+').parse().ok();
        number("major")
            .zip(number("minor"))
            .ok_or_else(|| Error::Reply("no version".into()))
    }

    /// The kinds of one `apiVersion`; none if the server does not serve it.
    pub async fn resources(&self, api_version: &str) -> Result<Vec<Resource>, Error> {
        match self.document(group_version_path(api_version), JSON).await {
            Ok(list) => Ok(from_resource_list(api_version, &list)),
            Err(error) if error.code() == Some(404) => Ok(Vec::new()),
            Err(error) => Err(error),
        }
    }

    /// The `apiVersion`s of a group, the preferred one first; none if the server does not serve it.
    pub async fn versions(&self, group: &str) -> Result<Vec<String>, Error> {
        if group.is_empty() {
            return Ok(vec!["v1".to_owned()]);
        }
        match self
            .document(format!("/apis/{}", segment(group)), JSON)
            .await
        {
            Ok(group) => Ok(versions_of(&group)),
            Err(error) if error.code() == Some(404) => Ok(Vec::new()),
            Err(error) => Err(error),
        }
    }

    pub async fn survey(&self) -> Result<Survey, Error> {
        let (core, named) = try_join(
            self.document("/api".into(), AGGREGATED),
            self.document("/apis".into(), AGGREGATED),
        )
        .await?;
        let mut survey = Survey::default();
        if named["kind"] == "APIGroupDiscoveryList" {
            core["items"]
                .items()
                .iter()
                .chain(named["items"].items().iter())
                .for_each(|group| survey.add_aggregated(group));
        } else {
            let client = self.impatient(GROUP_PATIENCE);
            let versions: Vec<String> = ["v1".to_owned()]
                .into_iter()
                .chain(named["groups"].items().iter().flat_map(versions_of))
                .collect();
            let lists = join_all(versions.iter().map(|version| client.resources(version))).await;
            for (version, list) in versions.into_iter().zip(lists) {
                match list {
                    Ok(resources) => survey.resources.extend(resources),
                    Err(_) => survey.unreadable.push(version),
                }
            }
        }
        let mut seen = BTreeSet::new();
        survey
            .resources
            .retain(|resource| seen.insert((resource.group.clone(), resource.kind.clone())));
        Ok(survey)
    }

    async fn document(&self, path: String, accept: &'static str) -> Result<Value, Error> {
        parse(
            self.send(&Request::get("discover", path, accept))
                .await?
                .body(),
        )
    }
}

impl Survey {
    fn add_aggregated(&mut self, group: &Value) {
        let name = group["metadata"]["name"].text();
        for version in group["versions"].items().iter() {
            if version["freshness"] == "Stale" {
                self.unreadable
                    .push(format!("{name}/{}", version["version"].text()));
                continue;
            }
            self.resources
                .extend(version["resources"].items().iter().map(|entry| {
                    Resource {
                        namespaced: entry["scope"] == "Namespaced",
                        has_status: entry["subresources"]
                            .items()
                            .iter()
                            .any(|sub| sub["subresource"] == "status"),
                        prunable: is_prunable(entry),
                        ..Resource::namespaced(
                            name,
                            version["version"].text(),
                            entry["responseKind"]["kind"].text(),
                            entry["resource"].text(),
                        )
                    }
                }));
        }
    }
}

fn from_resource_list(api_version: &str, list: &Value) -> Vec<Resource> {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let with_status: BTreeSet<&str> = list["resources"]
        .items()
        .iter()
        .filter_map(|entry| entry["name"].text().strip_suffix("/status"))
        .collect();
    let entries = list["resources"]
        .items()
        .iter()
        .filter(|entry| !entry["name"].text().contains('/'));
    entries
        .map(|entry| Resource {
            namespaced: entry["namespaced"] == true,
            has_status: with_status.contains(entry["name"].text()),
            prunable: is_prunable(entry),
            ..Resource::namespaced(group, version, entry["kind"].text(), entry["name"].text())
        })
        .collect()
}

fn versions_of(group: &Value) -> Vec<String> {
    let mut versions: Vec<&Value> = group["versions"].items().iter().collect();
    versions.sort_by_key(|version| **version != group["preferredVersion"]);
    versions
        .into_iter()
        .map(|version| version["groupVersion"].text().to_owned())
        .collect()
}

fn is_prunable(entry: &Value) -> bool {
    ["list", "delete"]
        .into_iter()
        .all(|needed| entry["verbs"].items().iter().any(|verb| verb == needed))
}
