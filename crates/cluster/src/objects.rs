//! Reads objects of the cluster.

use moorline_api::{Client, Error, Freshness, Resource, Scope, Shape};
use moorline_json::Value;
use moorline_object::Fields;

pub(crate) fn config_maps() -> Resource {
    Resource::regular("v1", "ConfigMap", true)
}

pub(crate) fn daemon_sets() -> Resource {
    Resource::regular("apps/v1", "DaemonSet", true)
}

pub(crate) fn address<'a>(resource: &'a Resource, object: &'a Value) -> moorline_api::Address<'a> {
    resource.at(object["metadata"]["namespace"].text(), object.name())
}

pub(crate) fn internal_address(node: &Value) -> Option<std::net::Ipv4Addr> {
    let addresses = node["status"]["addresses"].items().iter();
    let mut internal = addresses.filter(|address| address["type"] == "InternalIP");
    internal.find_map(|address| address["address"].text().parse().ok())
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
    list(client, &Resource::regular("v1", "Pod", false), "", fields).await
}

/// All but static pods, those of DaemonSets, and those that have ended.
pub(crate) async fn pods_to_evict(client: &Client, node: &str) -> Result<Vec<Value>, Error> {
    let mut pods = pods(client, &format!("spec.nodeName={node}")).await?;
    pods.retain(|pod| {
        pod["metadata"]["annotations"]["kubernetes.io/config.mirror"].is_null()
            && pod
                .controller()
                .is_none_or(|owner| owner["kind"] != "DaemonSet")
            && !matches!(pod["status"]["phase"].text(), "Succeeded" | "Failed")
    });
    Ok(pods)
}

pub(crate) fn full_name(pod: &Value) -> String {
    format!("{}/{}", pod["metadata"]["namespace"].text(), pod.name())
}
