//! A UDP port that takes QUIC connections.
//!
//! One thread receives the packets of all such ports. A connection runs on the worker that accepts
//! it, which also sends its packets.

mod backlog;
mod relay;

use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use hawsepipe_ports::Sharing;
use quinn::crypto::rustls::QuicServerConfig;
use quinn::{Endpoint, EndpointConfig, Incoming, Runtime};
use rustls::crypto::aws_lc_rs;
use rustls::server::ResolvesServerCertUsingSni;
use tokio::sync::oneshot;

use self::backlog::Backlog;
use self::relay::Relay;

/// RFC 9000. The drafts before it are not offered.
const VERSION: u32 = 1;
/// Connections that wait for a worker. The first packets of further ones are dropped.
const MAX_WAITING: usize = 1024;
/// What is kept of the packets that follow the first, for one such connection and for all.
const MAX_EARLY_BYTES: (u64, u64) = (16 * 1024, 4 << 20);

/// An open port. Each connection holds it, so it stays bound until the last one has ended.
pub(crate) struct Port {
    pub(crate) address: SocketAddr,
    is_open: AtomicBool,
    relay: Option<Arc<Relay>>,
    _alive: oneshot::Sender<()>,
}

/// A client's first packet, on its way to a worker.
pub(crate) struct Attempt {
    pub(crate) incoming: Incoming,
    pub(crate) port: Arc<Port>,
    /// Counts the handshake as unfinished until it is dropped.
    pub(crate) handshake: Arc<()>,
}

impl Port {
    /// Receives on the current runtime. The receiver is ready once the port has been dropped.
    pub(crate) fn open(
        socket: UdpSocket,
        sharing: Sharing,
    ) -> io::Result<(Self, Endpoint, oneshot::Receiver<()>)> {
        let address = socket.local_addr()?;
        let backlog = Arc::<Backlog>::default();
        let mut socket = backlog.wrap_udp_socket(socket)?;
        let mut config = EndpointConfig::default();
        config.supported_versions(vec![VERSION]);
        let mut relay = None;
        if sharing == Sharing::Shared {
            let joined = Arc::new(Relay::join(socket)?);
            let ids = joined.connection_ids();
            config.cid_generator(move || Box::new(ids));
            (socket, relay) = (joined.clone(), Some(joined));
        }
        // This only reads first packets. A worker accepts each with a configuration from the table.
        let tls = rustls::ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(ResolvesServerCertUsingSni::new()));
        let mut server = server_config(tls)?;
        server
            .max_incoming(MAX_WAITING)
            .incoming_buffer_size(MAX_EARLY_BYTES.0)
            .incoming_buffer_size_total(MAX_EARLY_BYTES.1);
        let socket = Arc::new(Arc::clone(&backlog).bound(socket));
        let endpoint = Endpoint::new_with_abstract_socket(config, Some(server), socket, backlog)?;
        let (alive, dropped) = oneshot::channel();
        Ok((Self { address, is_open: true.into(), relay, _alive: alive }, endpoint, dropped))
    }

    /// Whether it takes new connections, and those that it has may stay.
    pub(crate) fn is_open(&self) -> bool {
        self.is_open.load(Relaxed)
    }

    /// Whether another process may have it open too.
    pub(crate) fn is_shared(&self) -> bool {
        self.relay.is_some()
    }

    pub(crate) fn set_open(&self, is_open: bool) {
        self.is_open.store(is_open, Relaxed);
        self.hand_over(!is_open);
    }

    /// Whether new connections go to another process that shares the port, if there is one.
    pub(crate) fn hand_over(&self, is_leaving: bool) {
        if let Some(relay) = &self.relay {
            relay.is_leaving.store(is_leaving, Relaxed);
        }
    }
}

/// The configuration of connections whose handshake follows `tls`.
pub(crate) fn server_config(tls: rustls::ServerConfig) -> io::Result<quinn::ServerConfig> {
    // This fails if `tls` lacks AES-128-GCM. `with_initial` would not, and quinn would panic later.
    let crypto = QuicServerConfig::try_from(tls).map_err(io::Error::other)?;
    Ok(quinn::ServerConfig::with_crypto(Arc::new(crypto)))
}
