//! The headers that every response gets, a backend's and the proxy's own alike.

use http::header::{SERVER, SET_COOKIE, STRICT_TRANSPORT_SECURITY};
use http::response::Parts;

use crate::guards;
use crate::request::Exchange;

/// Each step overrides those before it.
pub(super) fn apply(exchange: &mut Exchange, head: &mut Parts) {
    let headers = &mut head.headers;
    for (name, _) in exchange.for_client.iter().filter(|(name, _)| name != SET_COOKIE) {
        headers.remove(name);
    }
    for (name, value) in exchange.for_client.drain(..) {
        headers.append(name, value);
    }
    guards::external::set_cookies(exchange, head.status, headers);
    let (settings, route) = (&exchange.settings().headers, exchange.route.as_deref());
    if let Some(server) = &settings.server {
        headers.entry(SERVER).or_insert_with(|| server.clone());
    }
    if let Some(hsts) =
        settings.hsts.as_ref().filter(|_| exchange.connection.tls().is_some() && route.is_some())
    {
        headers.insert(STRICT_TRANSPORT_SECURITY, hsts.clone());
    }
    for (name, value) in &settings.added {
        match exchange.expand_header(value) {
            Ok(value) if !value.is_empty() => headers.insert(name, value),
            _ => headers.remove(name),
        };
    }
    let Some(route) = route else { return };
    for (name, value) in route.policy.headers.iter().filter(|_| !exchange.is_replaced) {
        headers.insert(name, value.clone());
    }
    guards::set_cors_headers(exchange, route, headers);
}
