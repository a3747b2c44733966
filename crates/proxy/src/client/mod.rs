//! A client's connection: the PROXY header, TLS, the choice of protocol, and then its requests.

mod activity;
mod batching;
mod floods;
mod http1;
mod http2;
pub(crate) mod http3;
mod outgoing;
pub(crate) mod recorder;
mod refused;
mod request;
mod streams;

use std::io;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hawsepipe_routing::table::{Listener, ListenerId, ListenerKind, StreamRule, TlsServer};
use tokio::net::TcpStream;
use tokio::time::{sleep_until, timeout, timeout_at};

use self::activity::Activity;
use crate::exchange::connection::{Connection, Security};
use crate::net::proxy_protocol::{self, ProxyAddresses};
use crate::net::socket::Socket;
use crate::net::stream::{Peeked, Stream};
use crate::pressure::eviction;
use crate::telemetry::counters::Counter;
use crate::tls::refusal::TlsRefusal;
use crate::worker::Worker;
use crate::{l4, tls};

/// How long a client may leave what is sent to it unread: nginx's `send_timeout`.
const SEND_TIMEOUT: Duration = Duration::from_mins(1);
/// While draining, a connection stays open this long after it was last used. Closing a busy one
/// would race with its next request, whereas the response to that request can announce the close.
const DRAIN_GRACE: Duration = Duration::from_secs(1);
/// A connection counts as idle once its handshake or a head has taken this long.
const HEAD_GRACE: Duration = Duration::from_secs(2);
const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n";

/// What a connection carries.
enum Negotiated {
    Http1,
    Http2,
    /// Bytes that go to a backend as they are: TLS that it terminates, or what the proxy has decrypted.
    /// It comes with the server name, which is empty if the client sent none.
    Stream(Arc<StreamRule>, String),
}

/// Serves one connection to an HTTP or TLS listener, to its end.
pub(crate) async fn serve(
    worker: Rc<Worker>,
    id: ListenerId,
    stream: TcpStream,
    peer: SocketAddr,
    local: SocketAddr,
) -> io::Result<()> {
    let mut connection = {
        let table = worker.shared.table.load();
        let Some(listener) = table.listener(id) else { return Ok(()) };
        Connection::new(worker, listener, peer, local)
    };
    let socket = Peeked::new(Socket::new(stream), &[]);
    // Each stage is boxed, so that a connection holds the memory of its present stage only.
    let (stream, protocol) = Box::pin(open_in_time(&mut connection, socket)).await?;
    match protocol {
        Negotiated::Http1 => {
            Box::pin(http1::serve(Rc::new(Activity::new(connection)), stream)).await;
        }
        Negotiated::Http2 => {
            Box::pin(http2::serve(Rc::new(Activity::new(connection)), stream)).await;
        }
        Negotiated::Stream(rule, name) => {
            let ends = ProxyAddresses { source: connection.source, destination: connection.local };
            Box::pin(l4::tcp::pass_through(&connection.worker, stream, &rule, ends, name)).await?;
        }
    }
    Ok(())
}

/// As [`open`], within the time that a request's head may take.
async fn open_in_time(
    connection: &mut Connection,
    socket: Peeked<Socket>,
) -> io::Result<(Stream, Negotiated)> {
    let (worker, limit) = (Rc::clone(&connection.worker), connection.policy.limits.head_timeout);
    in_time(&worker, limit, pin!(open(connection, socket))).await
}

/// Gives up on a new connection after `limit`, or sooner for a drain or to make room.
async fn in_time<T>(
    worker: &Worker,
    limit: Duration,
    opening: Pin<&mut impl Future<Output = io::Result<T>>>,
) -> io::Result<T> {
    let accepted = Instant::now();
    let drain = pin!(worker.drain.notified());
    let drained = async {
        if !worker.draining.get() {
            drain.await;
        }
        sleep_until((accepted + DRAIN_GRACE).into()).await;
    };
    let evicted = std::future::poll_fn(|_| eviction::poll_idle(accepted + HEAD_GRACE));
    tokio::select! {
        biased;
        opened = timeout_at((accepted + limit).into(), opening) => opened?,
        () = drained => Err(io::ErrorKind::TimedOut.into()),
        () = evicted => Err(io::ErrorKind::TimedOut.into()),
    }
}

/// Reads up to the first request.
async fn open(
    connection: &mut Connection,
    mut socket: Peeked<Socket>,
) -> io::Result<(Stream, Negotiated)> {
    let policy = Arc::clone(&connection.policy);
    if let Some(expected) = &policy.proxy_protocol {
        let reading = proxy_protocol::read(&mut socket, expected.is_required);
        let told = if expected.is_required {
            timeout(expected.timeout, reading).await??
        } else {
            reading.await?
        };
        if let Some(told) = told {
            connection.set_proxy_addresses(told, expected.trusted.contains(connection.peer.ip()));
        }
    }
    if connection.listener.kind == ListenerKind::Https {
        return open_tls(connection, socket).await;
    }
    while socket.ahead().len() < HTTP2_PREFACE.len() && HTTP2_PREFACE.starts_with(socket.ahead()) {
        socket.peek_more().await?;
    }
    let is_http2 = policy.limits.http2 && socket.ahead().starts_with(HTTP2_PREFACE);
    Ok((Box::new(socket), if is_http2 { Negotiated::Http2 } else { Negotiated::Http1 }))
}

/// Reads the ClientHello, and does what the table says for its server name.
async fn open_tls(
    connection: &mut Connection,
    mut socket: Peeked<Socket>,
) -> io::Result<(Stream, Negotiated)> {
    let worker = Rc::clone(&connection.worker);
    // A balancer's health check connects and leaves, which is no failure.
    let failed = |error: &io::Error| {
        let is_failure = error.kind() != io::ErrorKind::UnexpectedEof;
        worker.counters.add(Counter::FailedHandshakes, is_failure.into());
    };
    let Some(mut hello) = tls::server::read_hello(&mut socket).await.inspect_err(failed)? else {
        connection.security = Security::Missing;
        return Ok((Box::new(socket), Negotiated::Http1));
    };
    let name = hello.server_name().unwrap_or_default();
    let (config, rule) = {
        let table = worker.shared.table.load();
        let tls = table.listener(connection.listener).and_then(Listener::tls);
        let tls = tls.ok_or(io::ErrorKind::NotFound)?;
        let (server, rule) = match tls.servers.find(&name).host {
            TlsServer::Https(server) => (server, None),
            TlsServer::Terminate(server, rule) => (server, Some(Arc::clone(rule))),
            TlsServer::Passthrough(rule) => {
                return Ok((Box::new(socket), Negotiated::Stream(Arc::clone(rule), name)));
            }
        };
        if server.is_refused {
            hello = hello.unrecognized();
        }
        let protocols = match (&rule, connection.policy.limits.http2) {
            (Some(_), _) => &[][..],
            (None, true) => &["h2", "http/1.1", "http/1.0"],
            (None, false) => &["http/1.1", "http/1.0"],
        };
        let (certificate, sessions) = (tls.certificates.find(&name), &table.settings.tls_sessions);
        (worker.shared.terminator.configure(server, certificate, protocols, sessions), rule)
    };
    let config = config.map_err(io::Error::other)?;
    let (stream, session) = hello.accept(socket, config).await.inspect_err(|error| {
        failed(error);
        if let Some(refusal) = TlsRefusal::within(error) {
            worker.counters.add_tls_refusal(refusal);
            worker.shared.tls_refusals.write(refusal, connection.source.ip(), &name);
        }
    })?;
    let protocol = match rule {
        Some(rule) => Negotiated::Stream(rule, name.clone()),
        None if session.is_http2 => Negotiated::Http2,
        None => Negotiated::Http1,
    };
    connection.security = Security::Tls(session);
    Ok((stream, protocol))
}
