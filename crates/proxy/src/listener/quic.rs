//! The UDP ports of HTTP/3, each beside the TCP port of a TLS listener.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Weak};

use foldhash::HashMap;
use hawsepipe_ports::Sharing;
use hawsepipe_routing::table::SocketId;
use quinn::Endpoint;
use socket2::Type;

use super::inbox::{Inbox, Work, assign};
use super::{Thread, limiter, socket};
use crate::net::quic::{Attempt, Port};

/// With this many handshakes unfinished on a port, a client must first prove its address by a Retry
/// packet. That bounds what packets with forged sources can cost.
const MAX_UNPROVEN: usize = 64;
/// The kernel lowers this to `net.core.rmem_max`.
const RECEIVE_BUFFER: usize = 4 << 20;

/// The open ports. Until there is one, this has no thread.
#[derive(Default)]
pub(super) struct QuicPorts {
    pub(super) thread: Option<Thread>,
    open: HashMap<(SocketId, SocketAddr), Arc<Port>>,
    /// Closed ports, which stay bound while they have connections.
    closing: HashMap<(SocketId, SocketAddr), Weak<Port>>,
    /// What could not be bound. It is tried again at each update, and logged once.
    failures: Vec<SocketAddr>,
}

impl QuicPorts {
    /// Closes the ports that are not `wanted`, and opens the missing ones.
    pub(super) fn follow(
        &mut self,
        wanted: &[(SocketId, SocketAddr)],
        sharing: Sharing,
        inboxes: &Arc<[Inbox]>,
    ) {
        let mut earlier = std::mem::take(&mut self.open);
        let failed_before = std::mem::take(&mut self.failures);
        for &key @ (id, address) in wanted {
            let kept = earlier.remove(&key).or_else(|| self.closing.remove(&key)?.upgrade());
            match kept.map_or_else(|| self.bind(id, address, sharing, inboxes), Ok) {
                Ok(port) => {
                    port.set_open(true);
                    self.open.insert(key, port);
                }
                Err(error) => {
                    if !failed_before.contains(&address) {
                        tracing::error!(%address, %error, "cannot open the UDP port for HTTP/3");
                    }
                    self.failures.push(address);
                }
            }
        }
        for (key, port) in earlier {
            port.set_open(false);
            self.closing.insert(key, Arc::downgrade(&port));
        }
        self.closing.retain(|_, port| port.strong_count() > 0);
    }

    /// The sockets of the table that have an open port.
    pub(super) fn sockets(&self) -> impl Iterator<Item = SocketId> {
        self.open.keys().map(|(id, _)| *id)
    }

    /// Leaves new connections to the other processes that share the ports.
    pub(super) fn leave(&self) {
        self.open.values().for_each(|port| port.hand_over(true));
    }

    fn bind(
        &mut self,
        id: SocketId,
        address: SocketAddr,
        sharing: Sharing,
        inboxes: &Arc<[Inbox]>,
    ) -> io::Result<Arc<Port>> {
        let thread = match &mut self.thread {
            Some(thread) => thread,
            none => none.insert(Thread::start("quic")?),
        };
        let socket = socket::bind(address, Type::DGRAM, sharing)?;
        socket.set_recv_buffer_size(RECEIVE_BUFFER)?;
        let _context = thread.runtime.enter();
        let (port, endpoint, dropped) = Port::open(socket.into(), sharing)?;
        let port = Arc::new(port);
        let accepting = accept(endpoint, id, Arc::downgrade(&port), Arc::downgrade(inboxes));
        thread.runtime.spawn(async move {
            tokio::select! {
                () = accepting => {}
                _ = dropped => {}
            }
        });
        tracing::info!(listener = %"http3", %address, "listening");
        Ok(port)
    }
}

/// Hands each new connection to a worker. A client that is refused goes on over TCP.
async fn accept(endpoint: Endpoint, id: SocketId, port: Weak<Port>, inboxes: Weak<[Inbox]>) {
    let handshakes = Arc::new(());
    while let Some(incoming) = endpoint.accept().await {
        let Some(port) = port.upgrade().filter(|port| port.is_open()) else {
            incoming.refuse();
            continue;
        };
        let Some(inboxes) = inboxes.upgrade() else {
            // The drain has begun. The client repeats an ignored packet, which is then passed on.
            if port.is_shared() {
                incoming.ignore();
            } else {
                incoming.refuse();
            }
            continue;
        };
        let permit = limiter::try_admit();
        let is_loaded = permit.is_none() || Arc::strong_count(&handshakes) > MAX_UNPROVEN;
        if is_loaded && !incoming.remote_address_validated() {
            _ = incoming.retry();
        } else if permit.is_some() {
            let attempt = Attempt { incoming, port, handshake: Arc::clone(&handshakes) };
            assign(&inboxes, id, Work::Quic(Box::new(attempt)), permit).await;
        } else {
            limiter::make_room();
            incoming.refuse();
        }
    }
}
