//! Accepting connections, down to the last one that the kernel has queued.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use rustix::net::{SocketFlags, acceptfrom_with};
use socket2::{SockRef, Socket};
use tokio::io::Interest;
use tokio::sync::oneshot;

use crate::handover::{self, Handover};
use crate::{Port, local_address};

/// The kernel lowers this to `net.core.somaxconn`.
const BACKLOG: i32 = 65_535;
/// A failed `accept` mostly means that descriptors have run out, and would fail again at once.
pub(crate) const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// A listening socket.
pub struct Listener {
    /// `None` once it is closed. It is wrapped as a stream only to learn when it is readable.
    /// tokio's `TcpListener` would register each connection with this runtime, not with its worker's.
    socket: Option<tokio::net::TcpStream>,
    address: SocketAddr,
    is_shared: bool,
    phase: Phase,
    handover: Option<Handover>,
}

enum Phase {
    /// It accepts until it is told to stop.
    Open(oneshot::Receiver<()>),
    /// New connections go to another process, and those under way are waited for.
    HandingOver,
    /// It takes up to this many more from its queue. Closing the socket would reset them.
    Draining(i32),
}

impl Listener {
    /// Listens on the current runtime. A message to `stop` hands a shared port over and then closes
    /// it. Dropping the sender closes it without that wait.
    pub fn open(Port(socket): Port, stop: oneshot::Receiver<()>) -> io::Result<Self> {
        let (address, is_shared) = (local_address(&socket)?, socket.reuse_port()?);
        // Accepted sockets inherit it.
        socket.set_tcp_nodelay(true)?;
        socket.set_nonblocking(true)?;
        socket.listen(BACKLOG)?;
        if is_shared && let Err(error) = handover::spread(&socket) {
            tracing::warn!(%address, %error, "cannot steer a shared port; its close may reset clients");
        }
        let socket = Some(tokio::net::TcpStream::from_std(socket.into())?);
        Ok(Self { socket, address, is_shared, phase: Phase::Open(stop), handover: None })
    }

    /// The address that it got.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The next connection, in non-blocking mode, or `None` once the socket is closed.
    pub async fn accept(&mut self) -> Option<(TcpStream, SocketAddr)> {
        loop {
            let listener = self.socket.as_ref()?;
            let socket = &SockRef::from(listener);
            let next = listener.async_io(Interest::READABLE, || accept_now(socket));
            let accepted = match (&mut self.phase, &mut self.handover) {
                (Phase::Open(stop), _) => tokio::select! {
                    accepted = next => accepted,
                    order = stop => {
                        if order.is_ok() && self.is_shared {
                            self.handover = begin_handover(socket, self.address);
                        }
                        self.phase = Phase::HandingOver;
                        continue;
                    }
                },
                (Phase::HandingOver, Some(handover)) => tokio::select! {
                    accepted = next => accepted,
                    () = handover.wait(socket) => {
                        self.phase = Phase::Draining(BACKLOG);
                        continue;
                    }
                },
                (Phase::HandingOver, None) => {
                    self.phase = Phase::Draining(BACKLOG);
                    continue;
                }
                (Phase::Draining(0), _) => break,
                (Phase::Draining(left), _) => {
                    *left -= 1;
                    match accept_now(socket) {
                        Err(error) if error.kind() != ErrorKind::ConnectionAborted => break,
                        accepted => accepted,
                    }
                }
            };
            match accepted {
                Ok((stream, peer)) => {
                    let handover = self.handover.as_mut();
                    if !handover.is_some_and(|handover| handover.is_probe(socket, peer)) {
                        return Some((stream, peer));
                    }
                    self.phase = Phase::HandingOver;
                }
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    tracing::warn!(address = %self.address, %error, "cannot accept a connection");
                    tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
                }
            }
        }
        (self.socket, self.handover) = (None, None);
        None
    }
}

fn begin_handover(socket: &Socket, address: SocketAddr) -> Option<Handover> {
    Handover::begin(socket)
        .inspect_err(|error| tracing::info!(%address, %error, "closing without a handover"))
        .ok()
}

/// Asks the kernel, which may know of a connection that the runtime has yet to hear of.
fn accept_now(socket: &Socket) -> io::Result<(TcpStream, SocketAddr)> {
    let (stream, peer) = acceptfrom_with(socket, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK)?;
    let peer = peer.and_then(|peer| SocketAddr::try_from(peer).ok());
    Ok((stream.into(), peer.ok_or(ErrorKind::ConnectionAborted)?))
}
