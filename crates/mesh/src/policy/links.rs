//! Ties each address to its pod's link. A pod that is given the address of one that has gone is on
//! another link, so it inherits nothing, even while the agent is stopped.

use super::compile::{Site, words};
use super::pods::World;
use super::rules::Table;
use crate::layout::Family;
use crate::names::PROBE_LINK;
use crate::network::probe_address;

pub(super) fn links(site: &Site, world: World<'_>) -> Table {
    let mut table = Table::default();
    let sandboxes = &world.sandboxes.recorded;
    let ports = sandboxes.iter().map(|it| format!("\"{}\"", it.link));
    let ports = table.set("pod_links", "ifname", ports);
    // The bridge's filter does not look into a tagged frame.
    let mut sent = vec![format!(
        "iifname {ports} ether type != {{ ip, ip6, arp }} drop"
    )];
    let mut received = Vec::new();
    for subnet in &site.subnets {
        let (ip, kind, number) = words(Family::of(subnet.addr()));
        // The probe pod's address is exempt from policies, so no other pod may use it.
        let probe = probe_address(subnet).map(|at| (PROBE_LINK, at));
        let pairs = sandboxes
            .iter()
            .flat_map(|it| it.addresses.iter().map(|at| (it.link.as_str(), *at)))
            .filter(|(_, at)| subnet.contains(at))
            .chain(probe);
        let addresses = pairs.clone().map(|(_, at)| at.to_string());
        let tied = table.set(&format!("tied{number}"), kind, addresses);
        let pairs = pairs.map(|(link, at)| format!("\"{link}\" . {at}"));
        let ties = table.set(&format!("ties{number}"), &format!("ifname . {kind}"), pairs);
        sent.push(format!(
            "{ip} saddr {tied} iifname . {ip} saddr != {ties} drop"
        ));
        received.push(format!(
            "{ip} daddr {tied} oifname . {ip} daddr != {ties} drop"
        ));
    }
    table.hook("sent", "prerouting", -200, sent);
    table.hook("received", "postrouting", -200, received);
    table
}
