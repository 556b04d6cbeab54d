//! The tunnel's UDP socket: gotatun's, with a sender and a receiver of our own.
//!
//! Ours pass a run of packets for one peer to and from the kernel as one, and an unreachable peer does
//! not cost the others their share of a batch.

use std::io::{self, IoSlice, IoSliceMut};
use std::net::SocketAddr;
use std::os::fd::AsRawFd;

use bytes::BytesMut;
use gotatun::packet::{Packet, PacketBufPool};
use gotatun::udp::socket::{UdpSocket, UdpSocketFactory};
use gotatun::udp::{UdpRecv, UdpSend, UdpTransportFactory, UdpTransportFactoryParams};
use nix::errno::Errno;
use nix::sys::socket::{
    ControlMessage, ControlMessageOwned, MsgFlags, SockaddrStorage, recvmsg, sendmsg, setsockopt,
    sockopt,
};
use tokio::io::Interest;

use super::Device;

/// The kernel's limits for one segmented datagram.
const MOST_SEGMENTS: usize = 64;
const MOST_BYTES: usize = 65_000;
const LARGEST_DATAGRAM: usize = 65_535;
const SOCKET_BUFFER: usize = 7 << 20;

/// Keeps the socket, which gotatun asks for again on a change of key while it still holds the old.
#[derive(Default)]
pub(super) struct Sockets(Option<UdpSocket>);

#[derive(Clone)]
pub(super) struct Sender(UdpSocket);

/// Takes one run at a time, which is then still in the processor's cache when it is decrypted.
pub(super) struct Receiver {
    socket: UdpSocket,
    datagram: Vec<u8>,
    control: Vec<u8>,
    last_read: usize,
}

/// gotatun closes the old port before it opens the new, and then claims the new one even if that failed.
pub(super) async fn check_port(port: u16, device: &Device) -> Result<(), Errno> {
    if device.read(async |device| device.listen_port()).await == port {
        return Ok(());
    }
    let trial = UdpSocketFactory::default()
        .bind(&UdpTransportFactoryParams {
            addr: None,
            port,
            fwmark: None,
        })
        .await;
    trial
        .map(drop)
        .map_err(|error| error.raw_os_error().map_or(Errno::EIO, Errno::from_raw))
}

impl UdpTransportFactory for Sockets {
    type Send = Sender;
    type Recv = Receiver;

    async fn bind(&mut self, params: &UdpTransportFactoryParams) -> io::Result<(Sender, Receiver)> {
        let has_port =
            |socket: &UdpSocket| socket.local_addr().is_ok_and(|at| at.port() == params.port);
        let socket = match self.0.take().filter(has_port) {
            Some(socket) => socket,
            None => UdpSocketFactory::default().bind(params).await?.0,
        };
        // Beyond the system's limit if we may, and otherwise up to it.
        let _ = setsockopt(&socket, sockopt::RcvBufForce, &SOCKET_BUFFER)
            .or_else(|_| setsockopt(&socket, sockopt::RcvBuf, &SOCKET_BUFFER));
        let _ = setsockopt(&socket, sockopt::SndBufForce, &SOCKET_BUFFER)
            .or_else(|_| setsockopt(&socket, sockopt::SndBuf, &SOCKET_BUFFER));
        self.0 = Some(socket.clone());
        let receiver = Receiver {
            socket: socket.clone(),
            datagram: vec![0; LARGEST_DATAGRAM],
            control: nix::cmsg_space!(i32),
            last_read: 0,
        };
        Ok((Sender(socket), receiver))
    }
}

impl UdpSend for Sender {
    type SendManyBuf = ();

    async fn send_to(&self, packet: Packet, destination: SocketAddr) -> io::Result<()> {
        self.0.send_to(packet, destination).await
    }

    fn max_number_of_packets_to_send(&self) -> usize {
        4 * MOST_SEGMENTS
    }

    async fn send_many_to(
        &self,
        (): &mut (),
        packets: &mut Vec<(Packet, SocketAddr)>,
    ) -> io::Result<()> {
        let mut rest = packets.as_slice();
        while !rest.is_empty() {
            let sizes = rest.iter().map(|(packet, to)| (packet.len(), *to));
            let (run, after) = rest.split_at(run_length(sizes));
            // Some links cannot segment, and none can if a segment would need fragmenting.
            if run.len() == 1 || self.send_segmented(run).await.is_err() {
                for (packet, to) in run {
                    let _ = self.0.socket().send_to(packet, to).await;
                }
            }
            rest = after;
        }
        packets.clear();
        Ok(())
    }

    fn local_addr(&self) -> io::Result<Option<SocketAddr>> {
        self.0.local_addr().map(Some)
    }
}

impl Sender {
    async fn send_segmented(&self, run: &[(Packet, SocketAddr)]) -> io::Result<usize> {
        let (first, to) = run.first().ok_or(io::ErrorKind::InvalidInput)?;
        let size = u16::try_from(first.len()).map_err(io::Error::other)?;
        let to = SockaddrStorage::from(*to);
        let parts: Vec<_> = run.iter().map(|(packet, _)| IoSlice::new(packet)).collect();
        let socket = self.0.socket();
        let send = || {
            let control = [ControlMessage::UdpGsoSegments(&size)];
            Ok(sendmsg(
                socket.as_raw_fd(),
                &parts,
                &control,
                MsgFlags::MSG_DONTWAIT,
                Some(&to),
            )?)
        };
        socket.async_io(Interest::WRITABLE, send).await
    }
}

impl UdpRecv for Receiver {
    type RecvManyBuf = ();

    async fn recv_from(&mut self, pool: &mut PacketBufPool) -> io::Result<(Packet, SocketAddr)> {
        self.socket.recv_from(pool).await
    }

    async fn recv_many_from(
        &mut self,
        (): &mut (),
        _: &mut PacketBufPool,
        packets: &mut Vec<(Packet, SocketAddr)>,
    ) -> io::Result<()> {
        super::make_way(self.last_read).await;
        let socket = self.socket.socket();
        let receive = || {
            let mut parts = [IoSliceMut::new(&mut self.datagram)];
            let message = recvmsg::<SockaddrStorage>(
                socket.as_raw_fd(),
                &mut parts,
                Some(&mut self.control),
                MsgFlags::MSG_DONTWAIT,
            )?;
            let size = message
                .cmsgs()
                .into_iter()
                .flatten()
                .find_map(|control| match control {
                    ControlMessageOwned::UdpGroSegments(size) => {
                        usize::try_from(size).ok().filter(|size| *size > 0)
                    }
                    _ => None,
                });
            Ok((
                message.bytes,
                size.unwrap_or(message.bytes),
                message.address.as_ref().and_then(sender),
            ))
        };
        let Ok((length, size, from)) = socket.async_io(Interest::READABLE, receive).await else {
            tokio::time::sleep(super::PAUSE_AFTER_ERROR).await;
            return Ok(());
        };
        self.last_read = length;
        if let (Some(from), Some(bytes)) = (from, self.datagram.get(..length)) {
            let mut run = BytesMut::from(bytes);
            while !run.is_empty() {
                packets.push((Packet::from_bytes(run.split_to(size.min(run.len()))), from));
            }
        }
        Ok(())
    }
}

/// The socket serves both families, and gives an IPv4 address in the form of IPv6.
fn sender(address: &SockaddrStorage) -> Option<SocketAddr> {
    let Some(address) = address.as_sockaddr_in6() else {
        return address.as_sockaddr_in().map(|address| (*address).into());
    };
    let mut address = SocketAddr::from(*address);
    address.set_ip(address.ip().to_canonical());
    Some(address)
}

/// How many of these can go as one: to one peer, and of one size but for a shorter last.
fn run_length(mut packets: impl Iterator<Item = (usize, SocketAddr)>) -> usize {
    let Some((size, peer)) = packets.next() else {
        return 0;
    };
    let most = (MOST_BYTES / size.max(1)).min(MOST_SEGMENTS);
    let mut length = 1;
    for (next_size, next_peer) in packets {
        if length >= most || next_peer != peer || next_size > size {
            break;
        }
        length += 1;
        if next_size < size {
            break;
        }
    }
    length
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_ends_where_the_kernel_would_cut_it_wrongly() {
        let length = |packets: &[(usize, u16)]| {
            run_length(
                packets
                    .iter()
                    .map(|(size, port)| (*size, SocketAddr::from(([192, 0, 2, 1], *port)))),
            )
        };
        assert_eq!(length(&[(100, 1), (100, 1), (100, 2)]), 2);
        assert_eq!(length(&[(100, 1), (40, 1), (40, 1)]), 2);
        assert_eq!(length(&[(40, 1), (100, 1)]), 1);
        assert_eq!(length(&[(1452, 1); 100]), 44);
        assert_eq!(length(&[(32, 1); 100]), 64);
    }
}
