//! The Services that every pod must reach.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use ipnet::IpNet;
use moorline_api::{Client, Error, Freshness, Resource, Scope, Shape};
use moorline_json::Value;
use serde::{Deserialize, Serialize};

use super::Namespace;
use super::talk::keep_trying;

const TRY: Duration = Duration::from_secs(1);
const DNS_PORT: u16 = 53;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Services {
    /// The Service `kubernetes`, unless it has no endpoints.
    api: Option<SocketAddr>,
    /// The Service `kube-dns` if there is one, and the address of `kubernetes` to ask it about.
    dns: Option<(SocketAddr, IpAddr)>,
    /// Where Services' addresses come from. Kubernetes tells from 1.33 on.
    pub(crate) networks: Vec<IpNet>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ServiceCheck {
    pub name: String,
    pub ok: bool,
    pub failure: Option<String>,
}

impl Services {
    pub async fn read(client: &Client) -> Result<Self, Error> {
        let services = Resource::regular("v1", "Service", true);
        let slices = Resource::regular("discovery.k8s.io/v1", "EndpointSlice", true);
        let ranges = Resource::regular("networking.k8s.io/v1", "ServiceCIDR", false);
        let ranges = async {
            let scope = Scope::all(&ranges, "", Shape::Lean);
            match client.list(&scope, Freshness::Current).await {
                Err(error) if error.code() == Some(404) => Ok(Vec::new()),
                listing => listing.map(|listing| listing.items),
            }
        };
        let (api, slice, dns, ranges) = tokio::try_join!(
            client.get(services.at("default", "kubernetes"), Shape::Lean),
            client.get(slices.at("default", "kubernetes"), Shape::Lean),
            client.get(services.at("kube-system", "kube-dns"), Shape::Lean),
            ranges,
        )?;
        let address = |service: &Value| {
            service["spec"]["clusterIP"]
                .as_str()?
                .parse::<IpAddr>()
                .ok()
        };
        let api = api.and_then(|api| {
            let port = api["spec"]["ports"][0]["port"].as_u64()?.try_into().ok()?;
            Some(SocketAddr::new(address(&api)?, port))
        });
        let dns = dns.and_then(|dns| Some(((address(&dns)?, DNS_PORT).into(), api?.ip())));
        let networks = ranges
            .iter()
            .filter_map(|range| range["spec"]["cidrs"].as_array());
        Ok(Self {
            api: api.filter(|_| slice.is_some_and(|slice| slice["endpoints"][0].is_object())),
            dns,
            networks: networks
                .flatten()
                .filter_map(|network| network.as_str()?.parse().ok())
                .collect(),
        })
    }

    pub async fn check(&self, pod: &Namespace, patience: Duration) -> Vec<ServiceCheck> {
        let api = async {
            let api = self.api?;
            let reached = keep_trying(patience, TRY, async || pod.connect(api).await.map(drop));
            Some(ServiceCheck::new("kubernetes", reached.await.err().map(|cause| {
                format!("pods cannot reach the Service kubernetes at {api} ({cause}); see whether kube-proxy runs on this node")
            })))
        };
        let dns = async {
            let (server, api) = self.dns?;
            let answered = keep_trying(patience, TRY, async || pod.look_up(server, api).await);
            Some(ServiceCheck::new("kube-dns", answered.await.err().map(|cause| {
                format!("pods get no answer from the cluster's DNS at {server} ({cause}); see `kubectl -n kube-system get pods -l k8s-app=kube-dns`")
            })))
        };
        let (api, dns) = tokio::join!(api, dns);
        api.into_iter().chain(dns).collect()
    }
}

impl ServiceCheck {
    fn new(name: &str, failure: Option<String>) -> Self {
        Self {
            name: name.to_owned(),
            ok: failure.is_none(),
            failure,
        }
    }
}
