//! Sending a shared port's new connections to its other listener.
//!
//! Closing a listener resets the connections in its queue and the handshakes that it has begun. The
//! cure for that, `net.ipv4.tcp_migrate_req`, is out of reach of a pod on the host's network. So
//! the socket first stops being chosen, by a classic BPF program, which takes no privilege.
//!
//! Such a program belongs to the whole port and returns a socket's number. The kernel numbers the
//! sockets as they listen, moves the last into a place that falls free, and tells nobody which is
//! which. The leaver therefore steers to number 0 and connects to the port. If it then accepts its
//! own connection it is number 0, and steers to 1.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use nix::libc::{EINPROGRESS, sock_filter, sock_fprog};
use nix::sys::socket::{setsockopt, sockopt::AttachReusePortCbpf};
use socket2::{Domain, Socket, Type};
use tokio::time::{Instant, sleep_until};

use crate::local_address;

/// Long enough for a handshake that loses one packet, which is sent again after a second.
const HANDSHAKES: Duration = Duration::from_secs(2);
/// A process that joins meanwhile undoes the steering, so it is repeated this often.
const RENEWAL: Duration = Duration::from_millis(100);
/// `BPF_RET | BPF_K`.
const RETURN_CONSTANT: u16 = 0x06;

/// A listener's last moments on a shared port.
pub(crate) struct Handover {
    heir: u32,
    /// The connection to the port, with the address that it comes from.
    probe: Option<(Socket, SocketAddr)>,
    renew_at: Instant,
    end: Instant,
}

impl Handover {
    pub(crate) fn begin(listener: &Socket) -> io::Result<Self> {
        steer(listener, 0)?;
        let (probe, now) = (Some(probe(listener)?), Instant::now());
        Ok(Self { heir: 0, probe, renew_at: now + RENEWAL, end: now + HANDSHAKES })
    }

    /// Whether a connection from `peer` is the probe. If it is, the wait begins again.
    pub(crate) fn takes(&mut self, listener: &Socket, peer: SocketAddr) -> bool {
        let peer = (peer.ip().to_canonical(), peer.port());
        let is_probe = self.probe.take_if(|(_, own)| (own.ip(), own.port()) == peer).is_some();
        if is_probe {
            (self.heir, self.end) = (1, Instant::now() + HANDSHAKES);
            _ = steer(listener, self.heir);
        }
        is_probe
    }

    /// Returns once the handshakes that this listener began have had their time. Cancel safe.
    pub(crate) async fn wait(&mut self, listener: &Socket) {
        while Instant::now() < self.end {
            sleep_until(self.renew_at.min(self.end)).await;
            _ = steer(listener, self.heir);
            self.renew_at = Instant::now() + RENEWAL;
        }
    }
}

/// Undoes what an earlier leaver has left: for a number that no socket has, the kernel hashes.
pub(crate) fn spread(listener: &Socket) -> io::Result<()> {
    steer(listener, u32::MAX)
}

fn steer(listener: &Socket, number: u32) -> io::Result<()> {
    let mut instruction = sock_filter { code: RETURN_CONSTANT, jt: 0, jf: 0, k: number };
    let program = sock_fprog { len: 1, filter: &raw mut instruction };
    Ok(setsockopt(listener, AttachReusePortCbpf, &program)?)
}

fn probe(listener: &Socket) -> io::Result<(Socket, SocketAddr)> {
    let mut target = local_address(listener)?;
    if target.ip().is_unspecified() {
        target.set_ip(if target.is_ipv6() && listener.only_v6()? {
            IpAddr::from(Ipv6Addr::LOCALHOST)
        } else {
            IpAddr::from(Ipv4Addr::LOCALHOST)
        });
    }
    let socket = Socket::new(Domain::for_address(target), Type::STREAM, None)?;
    socket.set_nonblocking(true)?;
    match socket.connect(&target.into()) {
        Err(error) if error.raw_os_error() != Some(EINPROGRESS) => Err(error),
        _ => local_address(&socket).map(|address| (socket, address)),
    }
}
