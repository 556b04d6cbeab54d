//! What `mesh status` and `mesh check` show, for Prometheus.

use std::sync::atomic::AtomicU64;
use std::time::SystemTime;

use moorline_agent::Daemon;
use moorline_agent::metrics::counter::Counter;
use moorline_agent::metrics::family::Family;
use moorline_agent::metrics::gauge::Gauge;

use crate::host::{Backend, is_for_peers};
use crate::plan::Step;
use crate::probe::Outcome;
use crate::status::PeerStatus;

type Labelled<M> = Family<[(&'static str, String); 1], M>;
type Seconds = Gauge<f64, AtomicU64>;

pub(super) struct Metrics {
    backend: Labelled<Gauge>,
    mtu: Gauge,
    peers: Gauge,
    problems: Gauge,
    passes: Counter,
    writes: Labelled<Counter>,
    up: Labelled<Gauge>,
    round_trip: Labelled<Seconds>,
    handshake: Labelled<Seconds>,
    received: Labelled<Counter>,
    sent: Labelled<Counter>,
}

impl Metrics {
    pub(super) fn new(daemon: &Daemon) -> Self {
        Self {
            backend: daemon.metric("mesh_backend", "1 for the WireGuard in use"),
            mtu: daemon.metric("mesh_mtu_bytes", "The MTU of the device and of new pods"),
            peers: daemon.metric("mesh_peers", "Peers on the device"),
            problems: daemon.metric("mesh_problems", "Problems that `mesh status` would list"),
            passes: daemon.metric(
                "mesh_passes",
                "Times that the node was compared with what it should be",
            ),
            writes: daemon.metric(
                "mesh_writes",
                "Changes made to peers, to routes and to the rest",
            ),
            up: daemon.metric(
                "mesh_peer_up",
                "1 if the peer answered the latest small and full-size probes",
            ),
            round_trip: daemon.metric("mesh_peer_round_trip_seconds", "Of the latest small probe"),
            handshake: daemon.metric(
                "mesh_peer_last_handshake_timestamp_seconds",
                "0 if there has been none",
            ),
            received: daemon.metric("mesh_peer_received_bytes", "Received from the peer"),
            sent: daemon.metric("mesh_peer_sent_bytes", "Sent to the peer"),
        }
    }

    pub(super) fn count(&self, backend: Backend, taken: &[&Step]) {
        self.passes.inc();
        self.backend.clear();
        self.backend
            .get_or_create(&[("backend", backend.to_string())])
            .set(1);
        for kind in ["peer", "route", "other"] {
            let count = taken.iter().filter(|step| kind_of(step) == kind).count();
            self.writes
                .get_or_create(&[("kind", kind.to_owned())])
                .inc_by(count as u64);
        }
    }

    pub(super) fn set_problems(&self, count: usize) {
        self.problems.set(count as i64);
    }

    /// A peer that is gone loses its series.
    pub(super) fn set_peers<'a>(
        &self,
        mtu: u32,
        peers: impl Iterator<Item = (&'a PeerStatus, Option<&'a Outcome>)>,
    ) {
        self.mtu.set(mtu.into());
        self.peers.set(0);
        self.up.clear();
        self.round_trip.clear();
        self.handshake.clear();
        self.received.clear();
        self.sent.clear();
        for (peer, outcome) in peers {
            let labels = [(
                "peer",
                peer.name
                    .clone()
                    .unwrap_or_else(|| peer.public_key.to_string()),
            )];
            self.peers.inc();
            self.up
                .get_or_create(&labels)
                .set(matches!(outcome, Some(Outcome::Reached { .. })).into());
            if let Some(Outcome::Reached { round_trip }) = outcome {
                self.round_trip
                    .get_or_create(&labels)
                    .set(round_trip.as_secs_f64());
            }
            let handshake = peer
                .last_handshake
                .and_then(|at| at.duration_since(SystemTime::UNIX_EPOCH).ok());
            self.handshake
                .get_or_create(&labels)
                .set(handshake.unwrap_or_default().as_secs_f64());
            self.received
                .get_or_create(&labels)
                .inc_by(peer.received_bytes);
            self.sent.get_or_create(&labels).inc_by(peer.sent_bytes);
        }
    }
}

fn kind_of(step: &Step) -> &'static str {
    match step {
        Step::AddRoute(_) | Step::RemoveRoute(_) => "route",
        _ if is_for_peers(step) => "peer",
        _ => "other",
    }
}
