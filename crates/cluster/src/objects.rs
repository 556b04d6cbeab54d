//! The kinds of object that are read and written, and our own resource types and rights.

use futures::future::try_join_all;
use moorline_api::{Client, Error, Freshness, Mode, Resource, Scope, Shape};
use moorline_manifest::{Dialect, yaml};
use serde_json::Value;

use crate::stored::digest;

const DIGEST: &str = "moorline.dev/digest";

/// The resource types and rights that every cluster is given, each marked with its own digest.
pub(crate) struct Resources(Vec<(Resource, Value)>);

impl Resources {
    /// `manifests` is what the agent needs, in YAML.
    pub(crate) fn new(manifests: &str) -> Result<Self, String> {
        let mut objects = Vec::new();
        for text in [manifests, include_str!("renewal.yaml")] {
            for document in
                yaml::parse(text, Dialect::Kubectl).map_err(|error| error.to_string())?
            {
                let mut object = document.root.to_json();
                let (Some(api_version), Some(name)) =
                    (object["apiVersion"].as_str(), object["kind"].as_str())
                else {
                    continue;
                };
                let resource = kind(
                    api_version,
                    name,
                    object["metadata"]["namespace"].is_string(),
                );
                object["metadata"]["annotations"][DIGEST] = digest(object.to_string()).into();
                objects.push((resource, object));
            }
        }
        Ok(Self(objects))
    }

    pub(crate) fn none() -> Self {
        Self(Vec::new())
    }

    pub(crate) async fn are_current(&self, client: &Client) -> Result<bool, Error> {
        let is_current = async |(resource, object): &(Resource, Value)| {
            let live = client
                .get(address(resource, object), Shape::Metadata)
                .await?;
            let mark = |object: &Value| object["metadata"]["annotations"][DIGEST].clone();
            Ok::<_, Error>(live.is_some_and(|live| mark(&live) == mark(object)))
        };
        Ok(try_join_all(self.0.iter().map(is_current))
            .await?
            .into_iter()
            .all(|is| is))
    }

    /// In order, since a policy comes before the rights that it narrows.
    pub(crate) async fn apply(&self, client: &Client) -> Result<(), Error> {
        for (resource, object) in &self.0 {
            client
                .apply(
                    address(resource, object),
                    object,
                    Mode::Real,
                    Shape::Metadata,
                )
                .await?;
        }
        Ok(())
    }
}

/// For kinds whose plural is regular.
pub(crate) fn kind(api_version: &str, kind: &str, namespaced: bool) -> Resource {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let singular = kind.to_lowercase();
    Resource {
        group: group.to_owned(),
        version: version.to_owned(),
        kind: kind.to_owned(),
        plural: singular
            .strip_suffix('y')
            .map_or(format!("{singular}s"), |stem| format!("{stem}ies")),
        namespaced,
        has_status: false,
        prunable: true,
    }
}

pub(crate) fn config_maps() -> Resource {
    kind("v1", "ConfigMap", true)
}

pub(crate) fn address<'a>(resource: &'a Resource, object: &'a Value) -> moorline_api::Address<'a> {
    resource.at(
        text(object, "/metadata/namespace"),
        text(object, "/metadata/name"),
    )
}

/// Empty if there is no text there.
pub(crate) fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object
        .pointer(pointer)
        .and_then(Value::as_str)
        .unwrap_or_default()
}

pub(crate) fn items<'a>(object: &'a Value, pointer: &str) -> &'a [Value] {
    object
        .pointer(pointer)
        .and_then(Value::as_array)
        .map_or(&[], Vec::as_slice)
}

pub(crate) fn internal_address(node: &Value) -> Option<std::net::Ipv4Addr> {
    let addresses = items(node, "/status/addresses").iter();
    let mut internal = addresses.filter(|address| address["type"] == "InternalIP");
    internal.find_map(|address| text(address, "/address").parse().ok())
}

pub(crate) async fn list(
    client: &Client,
    resource: &Resource,
    namespace: &str,
    fields: &str,
) -> Result<Vec<Value>, Error> {
    let scope = Scope {
        fields: fields.to_owned(),
        ..Scope::all(resource, namespace, Shape::Full)
    };
    Ok(client.list(&scope, Freshness::Current).await?.items)
}

/// Pods of every namespace.
pub(crate) async fn pods(client: &Client, fields: &str) -> Result<Vec<Value>, Error> {
    list(client, &kind("v1", "Pod", false), "", fields).await
}
