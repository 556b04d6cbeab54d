//! Our own resource types and rights.

use futures::future::try_join_all;
use moorline_api::{Client, Error, Mode, Resource, Shape};
use moorline_manifest::{Dialect, yaml};
use serde_json::Value;

use crate::digest;
use crate::objects::address;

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
                let resource = Resource::regular(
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
