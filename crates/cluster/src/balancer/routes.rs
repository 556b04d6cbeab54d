//! The ways to the API servers, and which to take. Nothing here does I/O.

use std::collections::BTreeMap;
use std::net::SocketAddrV4;

use crate::setup::ApiServer;

/// From the best to the worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Health {
    Ready,
    #[default]
    Unchecked,
    /// It may be shutting down, and finishing what it has begun.
    Unready,
    /// It does not answer, or has been unready for long.
    Lost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Route {
    health: Health,
    is_fallback: bool,
    is_remote: bool,
}

#[derive(Debug, Default)]
pub(super) struct Routes(BTreeMap<SocketAddrV4, Route>);

impl Routes {
    /// An address that stays keeps its health.
    pub(super) fn set_servers(&mut self, servers: &[ApiServer], own_name: &str) {
        let mut routes = BTreeMap::new();
        for server in servers {
            for (index, address) in server.addresses.iter().enumerate() {
                let health = self
                    .0
                    .get(address)
                    .map(|route| route.health)
                    .unwrap_or_default();
                routes.insert(
                    *address,
                    Route {
                        health,
                        is_fallback: index > 0,
                        is_remote: server.name != own_name,
                    },
                );
            }
        }
        self.0 = routes;
    }

    /// Says whether that is news.
    pub(super) fn set_health(&mut self, address: SocketAddrV4, health: Health) -> bool {
        self.0
            .get_mut(&address)
            .is_some_and(|route| std::mem::replace(&mut route.health, health) != health)
    }

    /// Every address, the best first. Equals take turns. The worst is still better than none.
    pub(super) fn in_order(&self, turn: usize) -> Vec<SocketAddrV4> {
        let mut routes: Vec<_> = self
            .0
            .iter()
            .map(|(address, route)| (*route, *address))
            .collect();
        routes.sort();
        for equals in routes.chunk_by_mut(|one, other| one.0 == other.0) {
            equals.rotate_left(turn % equals.len());
        }
        routes.into_iter().map(|(_, address)| address).collect()
    }

    /// Whether a connection should be cut, so that its client need not wait to find out.
    pub(super) fn has_abandoned(&self, address: SocketAddrV4) -> bool {
        self.0
            .get(&address)
            .is_none_or(|route| route.health == Health::Lost)
            && self.0.values().any(|route| route.health == Health::Ready)
    }
}

/// The file's servers, and whatever further addresses the Nodes have shown.
pub(super) fn merge(listed: &[ApiServer], learnt: &[ApiServer]) -> Vec<ApiServer> {
    let is_new = |address: &SocketAddrV4| {
        !listed
            .iter()
            .any(|server| server.addresses.contains(address))
    };
    let further = learnt.iter().map(|server| ApiServer {
        name: server.name.clone(),
        addresses: server.addresses.iter().copied().filter(is_new).collect(),
    });
    listed
        .iter()
        .cloned()
        .chain(further.filter(|server| !server.addresses.is_empty()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(host: u8) -> SocketAddrV4 {
        SocketAddrV4::new([192, 0, 2, host].into(), 6442)
    }

    fn routes(own_name: &str) -> Routes {
        let server = |name: &str, host| ApiServer {
            name: name.to_owned(),
            addresses: vec![at(host), at(host + 10)],
        };
        let mut routes = Routes::default();
        routes.set_servers(&[server("a", 1), server("b", 2)], own_name);
        routes
    }

    #[test]
    fn a_ready_server_comes_first_by_the_mesh_and_then_by_its_own_address() {
        let mut routes = routes("worker");
        routes.set_health(at(1), Health::Ready);
        routes.set_health(at(2), Health::Ready);
        assert_eq!(
            [0, 1, 2].map(|turn| routes.in_order(turn)[0]),
            [at(1), at(2), at(1)]
        );
        routes.set_health(at(1), Health::Lost);
        routes.set_health(at(11), Health::Ready);
        assert_eq!(routes.in_order(1), [at(2), at(11), at(12), at(1)]);
    }

    #[test]
    fn a_control_plane_prefers_itself() {
        assert_eq!(
            [0, 1].map(|turn| routes("b").in_order(turn)[0]),
            [at(2), at(2)]
        );
    }

    #[test]
    fn a_connection_is_cut_only_if_there_is_a_better_one_to_be_had() {
        let mut routes = routes("worker");
        routes.set_health(at(1), Health::Lost);
        assert!(!routes.has_abandoned(at(1)));
        routes.set_health(at(2), Health::Ready);
        assert!(routes.has_abandoned(at(1)) && routes.has_abandoned(at(99)));
        routes.set_health(at(1), Health::Unready);
        assert!(!routes.has_abandoned(at(1)));
    }
}
