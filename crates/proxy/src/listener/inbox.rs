//! The queue by which listeners hand their work to a worker.

use std::net::{SocketAddr, TcpStream, UdpSocket};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use hawsepipe_routing::table::SocketId;
use tokio::sync::mpsc;

use super::limiter::ConnectionPermit;
use super::socket::UdpPermit;
use crate::net::quic::Attempt;

/// Connections that wait for a worker. Further ones wait in the kernel's queue.
const CAPACITY: usize = 256;

/// The sending side of one worker's queue.
pub(crate) struct Inbox {
    sender: mpsc::Sender<Arrival>,
    /// The worker's connections, queued ones included.
    pub(crate) load: Arc<AtomicUsize>,
}

/// What a listener hands to a worker.
pub(crate) enum Work {
    /// A connection, and its peer.
    Connection(TcpStream, SocketAddr),
    /// A QUIC connection, before its handshake.
    Quic(Box<Attempt>),
    /// A UDP port, for as long as it is open.
    Datagrams(UdpSocket, UdpPermit),
}

/// Work as a worker receives it.
pub(crate) struct Arrival {
    pub(crate) socket: SocketId,
    pub(crate) work: Work,
    pub(crate) load: LoadGuard,
}

/// Counts as one unit of a worker's load until it is dropped.
pub(crate) struct LoadGuard {
    load: Arc<AtomicUsize>,
    _permit: Option<ConnectionPermit>,
}

impl Drop for LoadGuard {
    fn drop(&mut self) {
        self.load.fetch_sub(1, Relaxed);
    }
}

impl Inbox {
    pub(crate) fn new() -> (Self, mpsc::Receiver<Arrival>) {
        let (sender, arrivals) = mpsc::channel(CAPACITY);
        (Self { sender, load: Arc::default() }, arrivals)
    }
}

/// Hands `work` to the worker that has the least.
pub(super) async fn assign(
    inboxes: &[Inbox],
    socket: SocketId,
    work: Work,
    permit: Option<ConnectionPermit>,
) {
    if let Some(inbox) = inboxes.iter().min_by_key(|inbox| inbox.load.load(Relaxed)) {
        inbox.load.fetch_add(1, Relaxed);
        let load = LoadGuard { load: Arc::clone(&inbox.load), _permit: permit };
        _ = inbox.sender.send(Arrival { socket, work, load }).await;
    }
}
