//! The handshake of a QUIC connection, configured from the current table.

use std::net::SocketAddr;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::{fmt, io};

use hawsepipe_routing::table::{ClientLimits, ListenerId, SocketId, TlsServer};
use quinn::crypto::rustls::HandshakeData;
use quinn::{Incoming, TransportConfig};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

use super::transport::{Link, Transport};
use super::{Server, send_window};
use crate::client::activity::Activity;
use crate::client::in_time;
use crate::exchange::connection::{Connection, Security};
use crate::net::{http2_windows, quic};
use crate::telemetry::counters::Counter;
use crate::tls::server::{Chosen, Session};
use crate::worker::{Shared, Worker};

/// HTTP/3 needs three. The rest leaves room for extensions.
const MAX_UNIDIRECTIONAL_STREAMS: u32 = 8;

/// Completes the handshake of a client that has reached the port `bound`, and sends the settings.
pub(super) async fn accept(
    worker: Rc<Worker>,
    socket: SocketId,
    bound: SocketAddr,
    incoming: Incoming,
) -> io::Result<(Rc<Link>, Server)> {
    let local = SocketAddr::new(incoming.local_ip().unwrap_or(bound.ip()), bound.port());
    let (mut connection, tls) = {
        let shared = &worker.shared;
        let table = shared.table.load();
        let listener = table.accepting(socket, local.ip()).filter(|it| it.has_http3());
        let listener = listener.ok_or(io::ErrorKind::ConnectionRefused)?;
        let offer = listener.tls().ok_or(io::ErrorKind::ConnectionRefused)?.quic_offer();
        let certificates = Arc::new(ByName { shared: Arc::clone(shared), listener: listener.id() });
        let tls =
            shared.terminator.configure_quic(offer, certificates, &table.settings.tls_sessions);
        (Connection::new(Rc::clone(&worker), listener, incoming.remote_address(), local), tls)
    };
    let mut config = quic::server_config(tls.map_err(io::Error::other)?)?;
    config.transport_config(transport_config(&connection.policy.limits).into());
    let limit = connection.policy.limits.head_timeout;
    let opening = pin!(async {
        let quic = async { incoming.accept_with(config.into())?.await }.await;
        let quic = quic.inspect_err(|_| worker.counters.add(Counter::FailedHandshakes, 1))?;
        let settled = quic.handshake_data().and_then(|it| it.downcast::<HandshakeData>().ok());
        let name = settled.and_then(|settled| settled.server_name);
        connection.security = Security::Tls(Session::of_quic(name.as_deref()));
        let link = Rc::new(Link::new(quic, Activity::new(connection)));
        let mut builder = h3::server::builder();
        builder.send_grease(false).max_field_section_size(link.max_fields);
        let server = builder.build(Transport::new(&link)).await.map_err(io::Error::other)?;
        Ok((link, server))
    });
    in_time(&worker, limit, opening).await
}

fn transport_config(limits: &ClientLimits) -> TransportConfig {
    let mut config = TransportConfig::default();
    config
        .max_concurrent_bidi_streams(limits.max_streams.into())
        .max_concurrent_uni_streams(MAX_UNIDIRECTIONAL_STREAMS.into())
        .stream_receive_window(http2_windows::STREAM.into())
        .send_window(send_window::MIN_SIZE)
        .datagram_receive_buffer_size(None)
        // The timeouts of HTTP apply, as over TCP. QUIC's own would cut off a slow request.
        .max_idle_timeout(None);
    config
}

/// Finds the certificate for a server name. It holds no table, since it lives as long as its
/// connection.
struct ByName {
    shared: Arc<Shared>,
    listener: ListenerId,
}

impl ResolvesServerCert for ByName {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let table = self.shared.table.load();
        let tls = table.listener(self.listener)?.tls()?;
        let name = hello.server_name().unwrap_or_default().trim_end_matches('.');
        let certificate = tls.certificates.find(name);
        // A name that stays on TCP gets its handshake too, so that a 421 can send the client there.
        match tls.servers.find(name).host {
            TlsServer::Https(server) | TlsServer::Terminate(server, _) => {
                Chosen::new(server, certificate).resolve(hello)
            }
            TlsServer::Passthrough(_) => Some(Arc::clone(certificate)),
        }
    }
}

impl fmt::Debug for ByName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ByName").field("listener", &self.listener).finish_non_exhaustive()
    }
}
