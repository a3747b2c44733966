//! One listening socket, whose connections go to the least busy worker.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, mpsc};

use hawsepipe_ports::Sharing;
use hawsepipe_routing::table::SocketId;
use socket2::{Domain, Socket, Type};
use tokio::runtime;
use tokio::sync::{oneshot, watch};

use super::inbox::{Inbox, Work, assign};
use super::limiter::ConnectionLimiter;
use crate::net::datagrams;

/// An open port. Dropping this blocks until the socket accepts nothing more.
pub(crate) struct ListeningSocket {
    pub(crate) address: SocketAddr,
    stop: Option<oneshot::Sender<()>>,
    limiter: Option<watch::Sender<()>>,
    closed: mpsc::Receiver<()>,
}

/// Held by whoever serves a UDP listener's socket, and dropped after it.
pub(crate) struct UdpPermit {
    pub(crate) stopped: oneshot::Receiver<()>,
    _close: mpsc::SyncSender<()>,
}

impl ListeningSocket {
    pub(crate) fn open(
        id: SocketId,
        address: SocketAddr,
        sharing: Sharing,
        runtime: &runtime::Handle,
        inboxes: &Arc<[Inbox]>,
    ) -> io::Result<Self> {
        let is_udp = id.is_udp();
        let socket = bind(address, if is_udp { Type::DGRAM } else { Type::STREAM }, sharing)?;
        let address = socket.local_addr()?.as_socket().unwrap_or(address);
        let ((stop, stopped), (close, closed)) = (oneshot::channel(), mpsc::sync_channel(0));
        let (inboxes, (open, mut limiter)) = (Arc::clone(inboxes), ConnectionLimiter::new());
        if is_udp {
            let work = Work::Datagrams(socket.into(), UdpPermit { stopped, _close: close });
            runtime.spawn(async move { assign(&inboxes, id, work, None).await });
        } else {
            let _context = runtime.enter();
            let mut listener = hawsepipe_ports::Listener::open(socket.into(), stopped)?;
            runtime.spawn(async move {
                while let Some((stream, peer)) = listener.accept().await {
                    if let Some((stream, permit)) = limiter.admit(stream).await {
                        assign(&inboxes, id, Work::Connection(stream, peer), Some(permit)).await;
                    }
                }
                drop(close);
            });
        }
        Ok(Self { address, stop: Some(stop), limiter: Some(open), closed })
    }

    /// Begins to close, leaving a shared port to the other process that listens on it.
    pub(crate) fn leave(&mut self) {
        self.limiter.take();
        if let Some(stop) = self.stop.take() {
            _ = stop.send(());
        }
    }
}

impl Drop for ListeningSocket {
    fn drop(&mut self) {
        (self.stop, self.limiter) = (None, None);
        _ = self.closed.recv();
    }
}

pub(crate) fn bind(address: SocketAddr, kind: Type, sharing: Sharing) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), kind, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    socket.set_reuse_address(kind == Type::STREAM)?;
    socket.set_reuse_port(sharing == Sharing::Shared)?;
    if kind == Type::DGRAM {
        datagrams::report_addresses(&socket, address.is_ipv4())?;
    }
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    Ok(socket)
}
