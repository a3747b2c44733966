//! Telling clients that a host can be reached over HTTP/3 (RFC 7838).

use hawsepipe_routing::matching::host_name;
use http::header::{ALT_SVC, HOST};
use http::{HeaderMap, HeaderValue};

use crate::exchange::Exchange;

/// How long a client may remember it, in seconds.
const MAX_AGE: u32 = 3600;

/// Adds `Alt-Svc` to a response that has none, if the request could have come over HTTP/3.
#[inline(never)]
pub(in crate::client) fn advertise(exchange: &Exchange, headers: &mut HeaderMap) {
    if let Some(value) = offer(exchange)
        && let Ok(entry) = headers.try_entry(ALT_SVC)
    {
        _ = entry.or_try_insert(value);
    }
}

fn offer(exchange: &Exchange) -> Option<HeaderValue> {
    let connection = &exchange.connection;
    let shared = &connection.worker.shared;
    let table = shared.table.load();
    let listener = table.listener(connection.listener)?;
    if !shared.quic_sockets.load().contains(&connection.listener.socket())
        || !exchange.suits_http3(listener)
    {
        return None;
    }
    // Behind a node port or a balancer, only the client knows which port it has used.
    let authority = exchange.head.headers.get(HOST).and_then(|host| host.to_str().ok());
    let named = authority.and_then(|it| host_name::split_port(it).1?.parse().ok());
    let port: u16 = named.or(listener.public_port).unwrap_or(connection.local.port());
    format!("h3=\":{port}\"; ma={MAX_AGE}").try_into().ok()
}
