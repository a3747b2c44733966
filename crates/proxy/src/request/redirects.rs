//! The redirects that the proxy makes itself.

use std::io::Write;

use hawsepipe_routing::policy::{Redirects, ToHttps};
use hawsepipe_routing::{Route, host_name, normal_path};
use http::StatusCode;
use http::header::HOST;

use super::{Answer, Exchange};

/// Sends a plain request to HTTPS, if its route asks for that.
pub(super) fn to_https(exchange: &Exchange, route: &Route) -> Result<(), Answer> {
    let (redirects, shared) = (&route.policy.redirects, &exchange.connection.worker.shared);
    let has_certificate =
        || shared.table.load().certificates.entry(&exchange.host_name()).is_some();
    let is_due = match redirects.to_https {
        _ if route.stays_plain || exchange.client.scheme != "http" => false,
        ToHttps::Never => false,
        ToHttps::WithCertificate => has_certificate(),
        ToHttps::Always => true,
    };
    if !is_due || !exchange.head.headers.contains_key(HOST) {
        return Ok(());
    }
    let host = exchange.client.host.to_str().or(Err(StatusCode::BAD_REQUEST))?;
    let mut location = format!("https://{}", host_name::split_port(host).0).into_bytes();
    if redirects.with_port {
        _ = write!(location, ":{}", shared.options.https_port);
    }
    exchange.write_target(&mut location);
    if !redirects.keep_trailing_slash {
        location.pop_if(|last| *last == b'/');
    }
    Err(Answer::redirect(exchange.settings().redirect_status, location))
}

/// Tells the client that its route's path ends in a slash.
pub(super) fn add_slash(exchange: &Exchange, route: &Route) -> Answer {
    let mut location = origin(exchange, &route.policy.redirects);
    normal_path::escape(exchange.path(), &mut location);
    location.push(b'/');
    if let Some(query) = exchange.head.uri.query().filter(|query| !query.is_empty()) {
        _ = write!(location, "?{query}");
    }
    Answer::redirect(StatusCode::MOVED_PERMANENTLY, location)
}

/// What stands before a bare path in a Location.
fn origin(exchange: &Exchange, redirects: &Redirects) -> Vec<u8> {
    let connection = &exchange.connection;
    if redirects.relative || !exchange.head.headers.contains_key(HOST) {
        return Vec::new();
    }
    let mut origin = format!("{}://{}", connection.scheme(), exchange.host_name()).into_bytes();
    let default_port = if connection.tls().is_some() { 443 } else { 80 };
    if redirects.with_port && connection.local.port() != default_port {
        _ = write!(origin, ":{}", connection.local.port());
    }
    origin
}
