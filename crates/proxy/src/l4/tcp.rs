//! TCP listeners, and TLS connections that are passed through undecrypted.

use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use hawsepipe_routing::table::{ListenerId, ListenerKind, StreamRule};
use hawsepipe_routing::template::Part;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::Session;
use crate::backend;
use crate::net::proxy_protocol::{self, ProxyAddresses};
use crate::net::socket::Socket;
use crate::net::stream::{Peeked, Stream};
use crate::net::tunnel;
use crate::tls::backend::Tls;
use crate::worker::Worker;

/// How long the TLS handshake with a backend may take.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// Serves one connection to a TCP listener.
pub(crate) async fn serve(
    worker: Rc<Worker>,
    id: ListenerId,
    stream: TcpStream,
    peer: SocketAddr,
    local: SocketAddr,
) -> io::Result<()> {
    let begun = worker.shared.table.load().listener(id).and_then(|listener| {
        let session = Session::begin(&worker, id.kind, listener.stream()?, peer, local)?;
        Some((session, Arc::clone(&listener.clients)))
    });
    let Some((mut session, policy)) = begun else { return Ok(()) };
    let mut client = Peeked::new(Socket::new(stream), &[]);
    let mut ends = ProxyAddresses { source: peer, destination: local };
    if let Some(expected) = &policy.proxy_protocol {
        let reading = proxy_protocol::read(&mut client, expected.is_required);
        let told = timeout(expected.timeout, reading).await??;
        ends = told.filter(|_| expected.trusted.contains(peer.ip())).unwrap_or(ends);
        session.client = ends.source;
    }
    if let Some((backend, _permit)) = connect(&mut session, ends).await? {
        session.endpoint = backend.peer_addr().ok();
        let (client, backend) = (Box::new(client), Box::new(Socket::new(backend)));
        tunnel::run(client, backend, session.rule.idle_timeout, &session.traffic).await;
    }
    Ok(())
}

/// Passes on a TLS connection: either whole, with its ClientHello still unread, or decrypted.
pub(crate) async fn pass_through(
    worker: &Rc<Worker>,
    client: Stream,
    rule: &Arc<StreamRule>,
    ends: ProxyAddresses,
    server_name: String,
) -> io::Result<()> {
    let begun = Session::begin(worker, ListenerKind::Tcp, rule, ends.source, ends.destination);
    let Some(mut session) = begun else { return Ok(()) };
    session.server_name = Some(server_name).filter(|name| !name.is_empty());
    if let Some((backend, _permit)) = connect(&mut session, ends).await? {
        let endpoint = backend.peer_addr().ok();
        let backend: Stream = match &session.upstream.tls {
            None => Box::new(Socket::new(backend)),
            Some(profile) => {
                let [Part::Text(name)] = profile.name.parts() else { return Ok(()) };
                let tls = Tls::of(profile, name.as_bytes());
                let securing = worker.shared.connector.secure(Socket::new(backend), &tls, false);
                timeout(HANDSHAKE_TIMEOUT, securing).await??
            }
        };
        session.endpoint = endpoint;
        tunnel::run(client, backend, rule.idle_timeout, &session.traffic).await;
    }
    Ok(())
}

/// `None` if no endpoint accepts. It is an error if the rule's guards refuse the client.
async fn connect(
    session: &mut Session,
    ends: ProxyAddresses,
) -> io::Result<Option<(TcpStream, backend::Permit)>> {
    if !session.admit() {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let (rule, error_lines) = (&session.rule, &session.worker.shared.error_lines);
    let mut backend =
        backend::tcp_to_any(&session.upstream, rule, ends.source.ip(), error_lines).await;
    if let Some((backend, _)) = backend.as_mut().filter(|_| rule.sends_proxy_header) {
        backend.write_all(ends.version_1().as_bytes()).await?;
    }
    Ok(backend)
}
