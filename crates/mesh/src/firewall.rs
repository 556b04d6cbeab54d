//! Our one nftables table, as text. Only addresses that were parsed reach it.

use ipnet::IpNet;
use ring::digest::{SHA256, digest};

use crate::layout::DEVICE;
use crate::network::{Networks, joined, same_family};
use crate::roster::Member;

pub(crate) const TABLE: &str = "moorline";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Firewall {
    rules: Vec<String>,
}

impl Firewall {
    pub(crate) fn new(networks: &Networks, own: &Member) -> Self {
        let mut rules = Vec::new();
        for subnet in &own.pod_subnets {
            let (family, multicast) = match subnet {
                IpNet::V4(_) => ("ip", "224.0.0.0/4"),
                IpNet::V6(_) => ("ip6", "ff00::/8"),
            };
            let is_alike = |other: &IpNet| same_family(other.addr(), subnet.addr());
            let inside = joined(networks.all().copied().filter(is_alike), ", ");
            let ours = joined(own.prefixes().filter(is_alike), ", ");
            // Other nodes' own addresses count as outside: a reply from one through the tunnel
            // would have a source that WireGuard does not allow.
            rules.push(format!(
                "{family} saddr {subnet} {family} daddr != {{ {inside}, {multicast} }} masquerade"
            ));
            // Such as a request to a Service, from the node's underlay address or from outside.
            rules.push(format!(
                "oifname \"{DEVICE}\" {family} saddr != {{ {ours} }} masquerade"
            ));
        }
        Self { rules }
    }

    /// Replaces the table in one transaction.
    pub(crate) fn script(&self) -> String {
        let mark = self.mark();
        let rules = joined(
            self.rules.iter().map(|rule| format!("    {rule} {mark}\n")),
            "",
        );
        // After kube-proxy's rules at priority 100, which see only what they marked.
        format!(
            "{}table inet {TABLE} {{\n  chain postrouting {{\n    type nat hook postrouting priority 110; policy accept;\n{rules}  }}\n}}\n",
            Self::removal_script()
        )
    }

    /// Succeeds whether or not the table exists.
    pub(crate) fn removal_script() -> String {
        format!("add table inet {TABLE}\ndelete table inet {TABLE}\n")
    }

    /// Whether `nft list table` shows these rules and no others. Versions of nft print a rule
    /// differently, so each is known by its comment.
    pub(crate) fn is_listed_in(&self, listing: &str) -> bool {
        let mark = self.mark();
        let is_frame = |line: &&str| {
            matches!(*line, "" | "}")
                || line.ends_with('{')
                || line.starts_with("type nat hook postrouting ")
        };
        let rules: Vec<_> = listing
            .lines()
            .map(str::trim)
            .filter(|line| !is_frame(line))
            .collect();
        rules.len() == self.rules.len() && rules.iter().all(|rule| rule.ends_with(&mark))
    }

    fn mark(&self) -> String {
        let digest = digest(&SHA256, self.rules.join("\n").as_bytes());
        format!(
            "comment \"moorline {}\"",
            hex::encode(&digest.as_ref()[..6])
        )
    }
}

/// From `nft list chains`: the tables that drop whatever is forwarded, unless a rule says otherwise.
pub(crate) fn tables_that_drop_forwarded(chains: &str) -> Vec<&str> {
    let mut table = "";
    let mut found = Vec::new();
    for line in chains.lines() {
        if let Some(name) = line.strip_prefix("table ") {
            table = name.trim_end_matches([' ', '{']);
        } else if line.contains(" hook forward ") && line.contains("policy drop") {
            found.push(table);
        }
    }
    found.dedup();
    found
}
