//! Networks, endpoints and the other small values that a member is made of.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::str::FromStr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

pub(crate) const DEFAULT_PORT: u16 = 51820;
pub(crate) const MTU_RANGE: RangeInclusive<u32> = 576..=8920;
/// A smaller subnet has no address to spare.
const LEAST_HOST_BITS: u8 = 3;
const DEFAULT_MESH_V4: IpNet = IpNet::new_assert(IpAddr::V4(Ipv4Addr::new(10, 243, 0, 0)), 16);
const DEFAULT_MESH_V6: IpNet = IpNet::new_assert(
    IpAddr::V6(Ipv6Addr::new(0xfd6d, 0x6f6f, 0x7200, 0, 0, 0, 0, 0)),
    64,
);

/// The two ranges of a mesh, each with at most one network per address family.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Networks {
    pub(crate) pod: Vec<IpNet>,
    pub(crate) mesh: Vec<IpNet>,
}

/// Where a member's WireGuard listens.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Endpoint {
    Address(SocketAddr),
    Name(String, u16),
}

impl Networks {
    /// With no mesh network, each family of the pod network gets the default one.
    pub fn new(pod: Vec<IpNet>, mut mesh: Vec<IpNet>) -> Result<Self, String> {
        let pod = one_per_family(pod, IpNet::addr)?;
        if mesh.is_empty() {
            mesh = [DEFAULT_MESH_V4, DEFAULT_MESH_V6]
                .into_iter()
                .filter(|default| {
                    pod.iter()
                        .any(|net| same_family(net.addr(), default.addr()))
                })
                .collect();
        }
        let mesh = one_per_family(mesh, IpNet::addr)?;
        for pod in &pod {
            if let Some(mesh) = mesh.iter().find(|mesh| overlap(mesh, pod)) {
                return Err(format!(
                    "the mesh network {mesh} overlaps the pod network {pod}; choose another mesh network"
                ));
            }
        }
        Ok(Self { pod, mesh })
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &IpNet> {
        self.pod.iter().chain(&self.mesh)
    }

    /// The network of ours that holds this address.
    pub(crate) fn holding(&self, address: IpAddr) -> Option<&IpNet> {
        self.all().find(|network| network.contains(&address))
    }
}

impl Endpoint {
    pub(crate) fn port(&self) -> u16 {
        match self {
            Self::Address(address) => address.port(),
            Self::Name(_, port) => *port,
        }
    }
}

impl FromStr for Endpoint {
    type Err = String;

    /// The port may be left out.
    fn from_str(text: &str) -> Result<Self, String> {
        let bare = text
            .strip_prefix('[')
            .and_then(|rest| rest.strip_suffix(']'));
        let literal = text.parse::<SocketAddr>().ok().or_else(|| {
            let address = bare.unwrap_or(text).parse::<IpAddr>().ok()?;
            Some(SocketAddr::new(address, DEFAULT_PORT))
        });
        let endpoint = match literal {
            Some(address) => {
                let ip = address.ip().to_canonical();
                let usable = !ip.is_unspecified() && !ip.is_multicast();
                usable.then(|| Self::Address(SocketAddr::new(ip, address.port())))
            }
            None => {
                let (host, port) = match text.rsplit_once(':') {
                    Some((host, port)) => (host, port.parse().ok()),
                    None => (text, Some(DEFAULT_PORT)),
                };
                // Resolvers read `10.1` as an address, so a name must not end in a number.
                let last_label = host.trim_end_matches('.').rsplit('.').next();
                let is_numeric =
                    last_label.is_none_or(|last| last.bytes().all(|b| b.is_ascii_digit()));
                port.filter(|_| is_name(host) && !is_numeric)
                    .map(|port| Self::Name(host.to_owned(), port))
            }
        };
        endpoint.filter(|endpoint| endpoint.port() != 0).ok_or_else(|| {
            "not an endpoint; write it like 192.0.2.11:51820, [2001:db8::11]:51820 or alpha.example.com:51820".to_owned()
        })
    }
}

impl TryFrom<String> for Endpoint {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Endpoint> for String {
    fn from(endpoint: Endpoint) -> Self {
        endpoint.to_string()
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Address(address) => address.fmt(f),
            Self::Name(host, port) => write!(f, "{host}:{port}"),
        }
    }
}

/// Reads `10.244.0.0/16`, and refuses host bits and a network that would take the default route.
pub fn parse_network(text: &str) -> Result<IpNet, String> {
    let network: IpNet = text
        .trim()
        .parse()
        .map_err(|_| "not a network; write it like 10.244.0.0/16 or fd00:244::/56")?;
    if network.prefix_len() == 0 {
        Err(format!(
            "{network} is every address; give a smaller network"
        ))
    } else if network != network.trunc() {
        Err(format!(
            "{network} has host bits set; did you mean {}?",
            network.trunc()
        ))
    } else {
        Ok(network)
    }
}

pub(crate) fn parse_address(text: &str) -> Result<IpAddr, String> {
    let text = text.trim();
    let as_network = text.parse::<IpNet>().ok();
    text.parse()
        .ok()
        .or_else(|| {
            let single = as_network.filter(|net| net.prefix_len() == net.max_prefix_len());
            single.map(|net| net.addr())
        })
        .ok_or_else(|| "not an address; write it like 10.243.0.1, with no prefix length".to_owned())
}

/// Reads `25s`, `2m` or `25` as seconds. Zero is off.
pub fn parse_keepalive(text: &str) -> Result<u16, String> {
    let text = text.trim();
    let (number, unit) = match text.strip_suffix('m') {
        Some(minutes) => (minutes, 60),
        None => (text.strip_suffix('s').unwrap_or(text), 1),
    };
    let seconds = number.parse::<u16>().ok();
    seconds
        .and_then(|number| number.checked_mul(unit))
        .ok_or_else(|| "not a whole number of seconds up to 65535; write it like 25s".to_owned())
}

/// A member's name ends up in the name of a unit file, so it may hold nothing else.
pub fn parse_name(text: &str) -> Result<String, String> {
    is_name(text).then(|| text.to_owned()).ok_or_else(|| {
        "not a host's name; use up to 253 letters, digits, dots, dashes and underscores".to_owned()
    })
}

/// Sorts IPv4 first.
pub(crate) fn one_per_family<T: Ord + fmt::Display>(
    mut items: Vec<T>,
    address: impl Fn(&T) -> IpAddr,
) -> Result<Vec<T>, String> {
    items.sort();
    for pair in items.windows(2) {
        if let [first, second] = pair
            && same_family(address(first), address(second))
        {
            return Err(format!(
                "{first} and {second} are of one family; give at most one IPv4 and one IPv6"
            ));
        }
    }
    Ok(items)
}

pub(crate) fn number(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

pub(crate) fn same_family(first: IpAddr, second: IpAddr) -> bool {
    first.is_ipv4() == second.is_ipv4()
}

pub(crate) fn overlap(first: &IpNet, second: &IpNet) -> bool {
    first.contains(second) || second.contains(first)
}

pub(crate) fn joined<T: fmt::Display>(items: impl IntoIterator<Item = T>, between: &str) -> String {
    let texts: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    texts.join(between)
}

fn is_name(text: &str) -> bool {
    text.len() <= 253
        && text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte))
}

/// The last usable address of a pod subnet, which is kept for the node's probe pod.
pub(crate) fn probe_address(subnet: &IpNet) -> Option<IpAddr> {
    (subnet.max_prefix_len() - subnet.prefix_len() >= LEAST_HOST_BITS)
        .then(|| shifted(subnet.broadcast(), -1))
}

pub(crate) fn shifted(address: IpAddr, by: i8) -> IpAddr {
    match address {
        IpAddr::V4(address) => {
            Ipv4Addr::from_bits(address.to_bits().saturating_add_signed(by.into())).into()
        }
        IpAddr::V6(address) => {
            Ipv6Addr::from_bits(address.to_bits().saturating_add_signed(by.into())).into()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endpoints_are_read_in_each_form() {
        for (text, read) in [
            ("192.0.2.1", "192.0.2.1:51820"),
            ("192.0.2.1:7", "192.0.2.1:7"),
            ("2001:db8::1", "[2001:db8::1]:51820"),
            ("[2001:db8::1]", "[2001:db8::1]:51820"),
            ("[::ffff:192.0.2.1]:7", "192.0.2.1:7"),
            ("a.example.com.:7", "a.example.com.:7"),
            ("node1", "node1:51820"),
        ] {
            assert_eq!(text.parse::<Endpoint>().unwrap().to_string(), read);
        }
        for text in [
            "",
            "192.0.2",
            "192.0.2.300:1",
            "0.0.0.0",
            "a:0",
            "a:",
            "a:70000",
            "a b",
        ] {
            assert!(text.parse::<Endpoint>().is_err(), "{text}");
        }
    }
}
