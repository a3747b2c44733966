//! Redirecting plain HTTP to HTTPS.

use std::io::Write;

use hawsepipe_routing::matching::host_name;
use hawsepipe_routing::reason::Reason;
use hawsepipe_routing::table::{Listener, ListenerId, ListenerKind};
use http::header::HOST;

use super::reply;
use crate::exchange::Exchange;
use crate::exchange::answer::Answer;

pub(super) fn check(exchange: &Exchange, only_with_certificate: bool) -> Result<(), Answer> {
    if exchange.client.scheme != "http" || (only_with_certificate && !has_certificate(exchange)) {
        return Ok(());
    }
    redirect(exchange, Reason::HttpsRedirect).map_or(Ok(()), Err)
}

fn has_certificate(exchange: &Exchange) -> bool {
    let table = exchange.connection.worker.shared.table.load();
    let servers = table.listener(https_listener(exchange)).and_then(Listener::tls);
    servers.is_some_and(|servers| servers.certificates.entry(&exchange.host_name()).is_some())
}

fn https_listener(exchange: &Exchange) -> ListenerId {
    ListenerId::new(ListenerKind::Https, reply::style(exchange).https_port)
}

/// The redirect to HTTPS, unless the client has used that already or names no host.
pub(super) fn redirect(exchange: &Exchange, reason: Reason) -> Option<Answer> {
    if exchange.client.scheme != "http" || !exchange.head.headers.contains_key(HOST) {
        return None;
    }
    let Ok(host) = exchange.client.host.to_str() else { return Some(Answer::bad_request()) };
    let style = reply::style(exchange);
    let mut location = format!("https://{}", host_name::split_port(host).0).into_bytes();
    if style.with_port {
        let port = exchange.connection.worker.shared.port_of(https_listener(exchange));
        _ = write!(location, ":{port}");
    }
    exchange.write_target(&mut location);
    if !style.keep_trailing_slash {
        location.pop_if(|last| *last == b'/');
    }
    Some(Answer::redirect(style.https_status, location, reason))
}
