//! Our own resource types and rights.

use futures::future::try_join_all;
use moorline_api::{Client, Error, Mode, Resource, Shape};
use moorline_json::Value;
use moorline_manifest::{Dialect, yaml};
use moorline_object::Fields;

use crate::digest;
use crate::objects::address;

const DIGEST: &str = "moorline.dev/digest";

/// The resource types and rights that a cluster is given, each marked with its own digest.
#[derive(Default)]
pub(crate) struct Resources {
    common: Vec<Object>,
    /// They show every pod to every node, so only a cluster that enforces NetworkPolicy has them.
    policy_rights: Vec<Object>,
}

type Object = (Resource, Value);

/// What a cluster has of them.
pub(crate) struct Presence {
    /// The common ones, and the policy rights if it has any.
    pub are_current: bool,
    pub has_policy_rights: bool,
}

impl Resources {
    /// Both are in YAML.
    pub(crate) fn new(manifests: &str, policy_rights: &str) -> Result<Self, String> {
        Ok(Self {
            common: [marked(manifests)?, marked(include_str!("renewal.yaml"))?].concat(),
            policy_rights: marked(policy_rights)?,
        })
    }

    pub(crate) async fn presence(&self, client: &Client) -> Result<Presence, Error> {
        let look = async |objects: &[Object]| {
            try_join_all(objects.iter().map(|object| ours(client, object))).await
        };
        let (common, rights) = tokio::try_join!(look(&self.common), look(&self.policy_rights))?;
        let are_current = |live: &[Option<Value>], objects: &[Object]| {
            live.iter()
                .zip(objects)
                .all(|(live, (_, object))| live.as_ref().map(mark) == Some(mark(object)))
        };
        let has_policy_rights = rights.iter().any(Option::is_some);
        Ok(Presence {
            are_current: are_current(&common, &self.common)
                && (!has_policy_rights || are_current(&rights, &self.policy_rights)),
            has_policy_rights,
        })
    }

    /// In order, since a policy comes before the rights that it narrows.
    pub(crate) async fn apply(&self, client: &Client, for_policies: bool) -> Result<(), Error> {
        let rights = || self.policy_rights.iter();
        for (resource, object) in self.common.iter().chain(rights().filter(|_| for_policies)) {
            client
                .apply(
                    address(resource, object),
                    object,
                    Mode::Real,
                    Shape::Metadata,
                )
                .await?;
        }
        for right in rights().filter(|_| !for_policies) {
            if let Some(live) = ours(client, right).await? {
                client
                    .delete(address(&right.0, &live), live["metadata"]["uid"].text())
                    .await?;
            }
        }
        Ok(())
    }
}

fn marked(text: &str) -> Result<Vec<Object>, String> {
    let documents = yaml::parse(text, Dialect::Kubectl).map_err(|error| error.to_string())?;
    let objects = documents.iter().filter_map(|document| {
        let mut object = document.root.to_json();
        let resource = Resource::regular(
            object["apiVersion"].as_str()?,
            object["kind"].as_str()?,
            object["metadata"]["namespace"].is_string(),
        );
        object["metadata"]["annotations"][DIGEST] = digest(object.to_string()).into();
        Some((resource, object))
    });
    Ok(objects.collect())
}

fn mark(object: &Value) -> &Value {
    &object["metadata"]["annotations"][DIGEST]
}

/// One without a mark was applied by someone else.
async fn ours(client: &Client, (resource, object): &Object) -> Result<Option<Value>, Error> {
    let live = client
        .get(address(resource, object), Shape::Metadata)
        .await?;
    Ok(live.filter(|live| mark(live).is_string()))
}
