//! Reads what runs on the nodes besides their users' pods.

use std::collections::BTreeMap;

use moorline_api::{Client, Error, Freshness, Resource, Scope, Shape};
use moorline_hostunit::{GROUP, KIND, Spec, VERSION};
use moorline_json::Value;
use moorline_object::Fields;

use crate::names::{DNS_PODS, DNS_SPREAD, NAMESPACE, PROBE_PODS};
use crate::objects;
use crate::version::Version;
use crate::world::Addon;

pub(crate) async fn pods(client: &Client) -> Result<Vec<Addon>, Error> {
    let scope = Scope {
        labels: format!("k8s-app in ({DNS_PODS},kube-proxy,{PROBE_PODS})"),
        fields: "status.phase!=Failed,status.phase!=Succeeded".to_owned(),
        ..Scope::all(&Resource::builtin("Pod"), NAMESPACE, Shape::Lean)
    };
    let addon = |pod: &Value| Addon {
        name: pod.name().to_owned(),
        app: pod.label("k8s-app").to_owned(),
        node: pod["spec"]["nodeName"].text().to_owned(),
        address: pod["status"]["podIP"].text().parse().ok(),
        is_ready: pod.condition("Ready").is_true(),
        spread_for: pod["metadata"]["annotations"][DNS_SPREAD].text().to_owned(),
    };
    let pods = client.list(&scope, Freshness::Current).await?.items;
    let staying = pods
        .iter()
        .filter(|pod| pod["metadata"]["deletionTimestamp"].is_null());
    Ok(staying.map(addon).collect())
}

pub(super) async fn has_probe_pods(client: &Client) -> Result<bool, Error> {
    let sets = objects::daemon_sets();
    Ok(client
        .get(sets.at(NAMESPACE, PROBE_PODS), Shape::Metadata)
        .await?
        .is_some())
}

pub(super) async fn proxy_version(client: &Client) -> Result<Option<Version>, Error> {
    let set = client
        .get(
            objects::daemon_sets().at(NAMESPACE, "kube-proxy"),
            Shape::Lean,
        )
        .await?;
    Ok(set.and_then(|set| {
        Version::of_image(set["spec"]["template"]["spec"]["containers"][0]["image"].text())
    }))
}

pub(super) async fn has_network_policies(client: &Client) -> Result<bool, Error> {
    let everywhere = Resource::regular("networking.k8s.io/v1", "NetworkPolicy", false);
    let scope = Scope {
        at_most: Some(1),
        ..Scope::all(&everywhere, "", Shape::Metadata)
    };
    Ok(!client
        .list(&scope, Freshness::Current)
        .await?
        .items
        .is_empty())
}

pub(super) async fn host_units(client: &Client) -> Result<BTreeMap<String, Spec>, Error> {
    let units = Resource::cluster_scoped(GROUP, VERSION, KIND);
    let read = |unit: &Value| Some((unit.name().to_owned(), Spec::of(unit).ok()?));
    match objects::list(client, &units, "", "").await {
        Err(error) if error.code() == Some(404) => Ok(BTreeMap::new()),
        units => Ok(units?.iter().filter_map(read).collect()),
    }
}
