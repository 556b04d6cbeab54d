//! Sends metrics from a thread of its own, since looking up the address may hang. No trouble here
//! fails or delays a deploy.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs, UdpSocket};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use moorline_deploy::{Event, Report, Warning};
use parking_lot::{Mutex, MutexGuard};

use super::Invocation;
use super::console::Console;
use super::line::Line;
use super::metrics::Metrics;
use crate::environment::Statsd;

/// How long the end of a run waits for its last datagrams to leave.
const LINGER: Duration = Duration::from_secs(2);

pub(crate) struct Reporter {
    metrics: Mutex<Metrics>,
    outbox: Sender<Batch>,
}

struct Batch {
    datagrams: Vec<String>,
    /// Dropped once they are sent.
    _receipt: Option<Sender<()>>,
}

impl Reporter {
    /// `None` if no metrics are wanted.
    pub(crate) fn start(invocation: &Invocation, console: &Console) -> Option<Self> {
        let sink = invocation.environment.statsd.clone().filter(|_| {
            invocation.verb.writes()
                && !matches!(
                    invocation.verb,
                    super::Verb::Uninstall | super::Verb::Test | super::Verb::HandBack
                )
        })?;
        let (outbox, batches) = mpsc::channel();
        let console = console.clone();
        std::thread::Builder::new()
            .spawn(move || deliver(&sink, &batches, &console))
            .ok()?;
        Some(Self {
            metrics: Mutex::new(Metrics::new(invocation)),
            outbox,
        })
    }

    pub(crate) fn event(&self, event: &Event) {
        let datagrams = self.metrics().event(event);
        if !datagrams.is_empty() {
            let _ = self.outbox.send(Batch {
                datagrams,
                _receipt: None,
            });
        }
    }

    pub(crate) fn end(&self, report: &Report) {
        let (receipt, sent) = mpsc::channel();
        let datagrams = self.metrics().end(report);
        let _ = self.outbox.send(Batch {
            datagrams,
            _receipt: Some(receipt),
        });
        let _ = sent.recv_timeout(LINGER);
    }

    fn metrics(&self) -> MutexGuard<'_, Metrics> {
        self.metrics.lock()
    }
}

fn deliver(sink: &Statsd, batches: &Receiver<Batch>, console: &Console) {
    let udp = match sink {
        Statsd::Stderr => None,
        Statsd::Udp(address) => match open(address) {
            Ok(udp) => Some(udp),
            Err(error) => {
                let message = format!("No metrics are sent: STATSD_ADDR is {address:?}: {error}");
                return console.event(Event::Warning(Warning {
                    source: None,
                    message,
                }));
            }
        },
    };
    for batch in batches {
        for datagram in &batch.datagrams {
            match &udp {
                Some((socket, address)) => drop(socket.send_to(datagram.as_bytes(), address)),
                None => console.lines(vec![Line::plain(format!("[StatsD] {datagram}"))]),
            }
        }
    }
}

/// Prefers IPv4, on which agents listen by default.
fn open(address: &str) -> io::Result<(UdpSocket, SocketAddr)> {
    let address = address.to_socket_addrs()?.min_by_key(SocketAddr::is_ipv6);
    let address = address.ok_or(io::ErrorKind::AddrNotAvailable)?;
    let socket = match address {
        SocketAddr::V4(_) => UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)),
        SocketAddr::V6(_) => UdpSocket::bind((Ipv6Addr::UNSPECIFIED, 0)),
    };
    Ok((socket?, address))
}
