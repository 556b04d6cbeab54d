//! What a Node object says about its place in the mesh.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;
use moorline_json::{Value, json};

use crate::key::PublicKey;
use crate::network::{
    Endpoint, joined, one_per_family, parse_address, parse_keepalive, parse_network,
};

/// Every annotation that an agent may set on its Node starts with this.
const ANNOTATION_PREFIX: &str = "moorline.dev/mesh-";

pub(crate) type Nodes = BTreeMap<String, NodeFacts>;

/// The few parts of a Node that matter here. Its conditions are not among them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct NodeFacts {
    pub uid: String,
    pub created: String,
    pub pod_subnets: Vec<IpNet>,
    pub internal_address: Option<IpAddr>,
    pub announcement: Result<Option<Announcement>, String>,
}

/// A Node's mesh annotations.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Announcement {
    pub key: PublicKey,
    pub generation: u64,
    pub endpoint: Option<Endpoint>,
    pub addresses: Vec<IpAddr>,
    pub keepalive: u16,
}

/// What the agent's flags say about this node, where no file does.
#[derive(Clone, Debug, Default)]
pub struct Preferences {
    pub endpoint: Option<Endpoint>,
    pub keepalive: u16,
}

impl NodeFacts {
    pub(crate) fn read(node: &Value) -> (String, Self) {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let metadata = &node["metadata"];
        let subnets = node["spec"]["podCIDRs"].as_array().into_iter().flatten();
        let subnets = subnets
            .map(|subnet| parse_network(&text(subnet)))
            .collect::<Result<Vec<_>, _>>()
            .and_then(|subnets| one_per_family(subnets, IpNet::addr));
        let addresses = node["status"]["addresses"].as_array().into_iter().flatten();
        let facts = Self {
            uid: text(&metadata["uid"]),
            created: text(&metadata["creationTimestamp"]),
            internal_address: addresses
                .filter(|address| address["type"] == "InternalIP")
                .find_map(|address| address["address"].as_str()?.parse().ok()),
            announcement: match &subnets {
                Ok(_) => Announcement::read(&metadata["annotations"]),
                Err(cause) => Err(format!("spec.podCIDRs: {cause}")),
            },
            pod_subnets: subnets.unwrap_or_default(),
        };
        (text(&metadata["name"]), facts)
    }

    pub(crate) fn announced(&self) -> Option<&Announcement> {
        self.announcement.as_ref().ok()?.as_ref()
    }
}

impl Announcement {
    fn read(annotations: &Value) -> Result<Option<Self>, String> {
        let Some(key) = annotation(annotations, "public-key", str::parse::<PublicKey>)? else {
            return Ok(None);
        };
        let addresses = annotation(annotations, "address", |text| {
            let each: Result<_, _> = text.split(',').map(parse_address).collect();
            one_per_family(each?, |address| *address)
        })?;
        let generation = annotation(annotations, "key-generation", str::parse::<u32>)?;
        Ok(Some(Self {
            key,
            generation: generation.unwrap_or(1).max(1).into(),
            endpoint: annotation(annotations, "endpoint", str::parse)?,
            addresses: addresses.ok_or(format!("it has no {ANNOTATION_PREFIX}address"))?,
            keepalive: annotation(annotations, "keepalive", parse_keepalive)?.unwrap_or(0),
        }))
    }

    /// A merge patch that the server refuses if the Node has been replaced meanwhile.
    pub(crate) fn patch(&self, uid: &str) -> Value {
        let annotations: BTreeMap<_, _> = [
            ("public-key", Some(self.key.to_string())),
            ("key-generation", Some(self.generation.to_string())),
            ("endpoint", self.endpoint.as_ref().map(Endpoint::to_string)),
            ("address", Some(joined(&self.addresses, ","))),
            (
                "keepalive",
                (self.keepalive > 0).then(|| format!("{}s", self.keepalive)),
            ),
        ]
        .map(|(name, value)| (format!("{ANNOTATION_PREFIX}{name}"), value))
        .into();
        json!({"metadata": {"uid": uid, "annotations": annotations}})
    }
}

fn annotation<T, E: std::fmt::Display>(
    annotations: &Value,
    name: &str,
    parse: impl Fn(&str) -> Result<T, E>,
) -> Result<Option<T>, String> {
    let name = format!("{ANNOTATION_PREFIX}{name}");
    let parsed = annotations[&name].as_str().map(|text| parse(text.trim()));
    parsed
        .transpose()
        .map_err(|cause| format!("{name}: {cause}"))
}
