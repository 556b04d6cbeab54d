//! The pods that the container runtime has plugged into the bridge, from the CNI library's records.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::net::IpAddr;
use std::time::{Duration, Instant, SystemTime};

use ipnet::IpNet;
use moorline_agent::unless_absent;
use moorline_json::Value;

use super::pods::Id;
use super::spec::items;
use crate::error::{Doing, Error};
use crate::host::routing::Routing;
use crate::names::{CNI_NETWORK, PROBE_LINK};

/// containerd and CRI-O write a file here for each pod, before they start its first container.
const RECORDS: &str = "/var/lib/cni/results";
/// A link is made a moment before its record.
const RECORD_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Sandboxes {
    pub(super) recorded: BTreeSet<Sandbox>,
    /// Whether pods may run here of which only their status tells.
    pub(super) has_others: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Sandbox {
    pub pod: Id,
    pub uid: Option<String>,
    /// Its port on the bridge. The name is safe to quote.
    pub link: String,
    pub addresses: Vec<IpAddr>,
}

#[derive(Default)]
pub(crate) struct Scanner {
    /// The links that lack a record, each with the time until which one is expected.
    unrecorded: Option<BTreeMap<String, Instant>>,
}

impl Scanner {
    /// Changes when a record comes or goes.
    pub(crate) fn stamp() -> Option<SystemTime> {
        fs::metadata(RECORDS).ok()?.modified().ok()
    }

    pub(crate) async fn scan(&mut self, routing: &Routing) -> Result<Sandboxes, Error> {
        let reading = || format!("read {RECORDS}");
        let (mut records, mut has_other_network) = (Vec::new(), false);
        let folder = unless_absent(fs::read_dir(RECORDS)).doing(reading())?;
        for entry in folder.into_iter().flatten() {
            let entry = entry.doing(reading())?;
            let name = entry.file_name().to_string_lossy().into_owned();
            if name.starts_with(&format!("{CNI_NETWORK}-")) {
                let bytes = unless_absent(fs::read(entry.path())).doing(reading())?;
                records.extend(bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()));
            } else {
                has_other_network |= !name.ends_with("-lo");
            }
        }
        // After the records, so that none is of a link that is newer than this list.
        let ports = routing.bridge_ports().await?;
        let lacks_bridge = ports.is_none();
        let mut links = ports.unwrap_or_default();
        links.remove(PROBE_LINK);
        let recorded = records.iter();
        let recorded: BTreeSet<_> = recorded
            .filter_map(|record| Sandbox::read(record, &links))
            .collect();
        for sandbox in &recorded {
            links.remove(&sandbox.link);
        }
        let now = Instant::now();
        let deadline = |link: &String| match &self.unrecorded {
            Some(known) => known.get(link).copied().unwrap_or(now + RECORD_PATIENCE),
            None => now,
        };
        let unrecorded: BTreeMap<_, _> = links
            .iter()
            .map(|link| (link.clone(), deadline(link)))
            .collect();
        let has_unrecorded = unrecorded.values().any(|deadline| *deadline <= now);
        self.unrecorded = Some(unrecorded);
        Ok(Sandboxes {
            recorded,
            has_others: has_unrecorded || has_other_network || lacks_bridge,
        })
    }
}

impl Sandbox {
    /// `None` unless it is of a pod on one of these links. A record outlasts a reboot.
    pub(super) fn read(record: &Value, links: &BTreeSet<String>) -> Option<Self> {
        let argument = |name: &str| {
            let pair = items(&record["cniArgs"])
                .iter()
                .find(|pair| pair[0] == name);
            Some(pair?[1].as_str()?.to_owned())
        };
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
        let link = items(&record["result"]["interfaces"])
            .iter()
            .filter(|interface| interface["sandbox"].is_null())
            .filter_map(|interface| links.get(interface["name"].as_str()?))
            .find(|link| link.bytes().all(is_plain))?;
        let address = |ip: &Value| Some(ip["address"].as_str()?.parse::<IpNet>().ok()?.addr());
        let addresses = items(&record["result"]["ips"]).iter().filter_map(address);
        Some(Self {
            pod: Id {
                namespace: argument("K8S_POD_NAMESPACE")?,
                name: argument("K8S_POD_NAME")?,
            },
            uid: argument("K8S_POD_UID"),
            link: link.clone(),
            addresses: addresses.collect(),
        })
    }
}
