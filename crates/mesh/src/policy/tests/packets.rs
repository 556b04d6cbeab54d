//! Runs the first packet of a connection through the text of the rules, as nftables would.

use std::net::IpAddr;

use ipnet::IpNet;

use crate::policy::rules::{Rules, Table};

/// It is forwarded, and not the node's own.
#[derive(Debug)]
pub(super) struct Packet {
    pub from: IpAddr,
    pub to: IpAddr,
    pub protocol: &'static str,
    pub port: u16,
}

impl Packet {
    pub(super) fn leaves(&self, rules: &Rules) -> bool {
        let Some(table) = rules.0.get("inet") else {
            return true;
        };
        let mut hooked = table.chains.iter().filter(|(_, chain)| {
            chain
                .hook
                .as_ref()
                .is_some_and(|(hook, _)| hook == "postrouting")
        });
        hooked.all(|(name, _)| self.chain(table, name) != Some(false))
    }

    /// Whether it is accepted, if the chain decides.
    fn chain(&self, table: &Table, name: &str) -> Option<bool> {
        let mut rules = table.chains[name].rules.iter();
        rules.find_map(|rule| self.rule(table, &rule.split(' ').collect::<Vec<_>>()))
    }

    fn rule(&self, table: &Table, words: &[&str]) -> Option<bool> {
        let elements = |set: &str| &table.sets[set.strip_prefix('@').unwrap()].elements;
        let (holds, rest) = match words {
            ["accept"] => return Some(true),
            ["drop"] => return Some(false),
            ["jump", chain] => return self.chain(table, chain),
            ["ct" | "icmpv6" | "fib", ..] | ["meta", "mark", ..] => return None,
            ["meta", "l4proto", protocol, rest @ ..] => (*protocol == self.protocol, rest),
            [header, field, "vmap", map] => {
                let key = format!("{} : ", self.field(header, field)?);
                let verdict = elements(map).iter().find_map(|it| it.strip_prefix(&key))?;
                return self.rule(table, &verdict.split(' ').collect::<Vec<_>>());
            }
            [first, one, ".", second, other, set, rest @ ..] => {
                let pair = format!(
                    "{} . {}",
                    self.field(first, one)?,
                    self.field(second, other)?
                );
                (elements(set).contains(&pair), rest)
            }
            [header, field, "{", rest @ ..] => {
                let value = bits(&self.field(header, field)?);
                let end = rest.iter().position(|word| *word == "}").unwrap();
                let ranges = Vec::from_iter(rest[..end].iter().map(|range| {
                    let range = range.trim_end_matches(',');
                    let (first, last) = range.split_once('-').unwrap_or((range, range));
                    bits(first)..=bits(last)
                }));
                let are_apart = ranges.windows(2).all(|two| two[0].end() < two[1].start());
                assert!(are_apart && !ranges.is_empty(), "nft refuses {words:?}");
                (
                    ranges.iter().any(|range| range.contains(&value)),
                    &rest[end + 1..],
                )
            }
            [header, field, operand, rest @ ..] => {
                let value = self.field(header, field)?;
                match operand.parse::<IpNet>() {
                    Ok(network) => (network.contains(&value.parse::<IpAddr>().unwrap()), rest),
                    Err(_) => (elements(operand).contains(&value), rest),
                }
            }
            _ => panic!("no such rule: {words:?}"),
        };
        holds.then(|| self.rule(table, rest))?
    }

    /// `None` if it has no such header.
    fn field(&self, header: &str, field: &str) -> Option<String> {
        let family = if self.from.is_ipv4() { "ip" } else { "ip6" };
        match field {
            "saddr" => (header == family).then(|| self.from.to_string()),
            "daddr" => (header == family).then(|| self.to.to_string()),
            "dport" => (header == self.protocol).then(|| self.port.to_string()),
            _ => panic!("no such field: {field}"),
        }
    }
}

fn bits(text: &str) -> u128 {
    match text.parse() {
        Ok(IpAddr::V4(address)) => address.to_bits().into(),
        Ok(IpAddr::V6(address)) => address.to_bits(),
        Err(_) => text.parse().unwrap(),
    }
}
