//! The redirects, fixed responses and refusals that the table asks for.

use std::io::Write;

use hawsepipe_routing::filters::{RedirectStyle, RedirectTarget, Reply, UrlModifier};
use hawsepipe_routing::matching::{TooCostly, normal_path};
use hawsepipe_routing::reason::Reason;
use http::header::{CONTENT_TYPE, HOST};
use http::{HeaderValue, StatusCode};

use crate::exchange::Exchange;
use crate::exchange::answer::Answer;

/// The response that `reply` stands for.
pub(crate) fn answer(exchange: &Exchange, reply: &Reply) -> Result<Answer, TooCostly> {
    Ok(match reply {
        Reply::Redirect(status, target, reason) => location(exchange, target)?
            .map_or_else(Answer::bad_request, |location| {
                Answer::redirect(*status, location, *reason)
            }),
        Reply::Respond(status, text, reason) => {
            Answer::text(*status, exchange.expand(text)?, *reason)
        }
        Reply::Refuse(status, reason) => Answer::new(*status, *reason),
        // The connection's source counts, since a forwarding header can claim any address.
        Reply::StubStatus(Some(readers)) if !readers.contains(exchange.connection.source.ip()) => {
            Answer::new(StatusCode::FORBIDDEN, Reason::Probe)
        }
        Reply::StubStatus(_) => {
            let text = exchange.connection.worker.shared.totals.stub_status();
            Answer::text(StatusCode::OK, text, Reason::Probe)
                .with(CONTENT_TYPE, HeaderValue::from_static("text/plain"))
        }
    })
}

/// `None` if the request's forwarding headers would make it a redirect to some other host.
fn location(exchange: &Exchange, target: &RedirectTarget) -> Result<Option<Vec<u8>>, TooCostly> {
    Ok(Some(match target {
        RedirectTarget::Url(url) => absolute(exchange, exchange.expand_url(url)?),
        RedirectTarget::Host(name) => return Ok(on_host(exchange, name)),
        RedirectTarget::Path(path) => {
            let scheme = if exchange.connection.began_with_tls() { "https://" } else { "http://" };
            let host = exchange.head.headers.get(HOST);
            let start = host.map(|host| [scheme.as_bytes(), host.as_bytes()].concat());
            [start.unwrap_or_default(), exchange.expand_url(path)?].concat()
        }
        RedirectTarget::Modified(modifier) => return Ok(modified(exchange, modifier)),
        RedirectTarget::AddSlash => {
            let mut location = Vec::new();
            normal_path::escape(exchange.path(), &mut location);
            location.push(b'/');
            if let Some(query) = exchange.query() {
                location.extend([b"?", query].concat());
            }
            absolute(exchange, location)
        }
    }))
}

fn modified(exchange: &Exchange, modifier: &UrlModifier) -> Option<Vec<u8>> {
    let usual_port = |scheme| if scheme == "https" { 443 } else { 80 };
    let used = ["http", "https"].into_iter().find(|scheme| exchange.client.scheme == *scheme)?;
    // If a balancer in front has terminated TLS, the client did not reach the listener's port.
    let reached = exchange.host.scope.as_ref().filter(|_| used == exchange.connection.scheme());
    let scheme = modifier.scheme.unwrap_or(used);
    let port = modifier.port.or(reached.filter(|_| modifier.scheme.is_none()).map(|it| it.port));
    let own_host = exchange.head.headers.contains_key(HOST).then(|| exchange.host_name());
    let host = modifier.host.as_deref().or(own_host.as_deref())?;
    let mut location = format!("{scheme}://{host}").into_bytes();
    if let Some(port) = port.filter(|&port| port != usual_port(scheme)) {
        _ = write!(location, ":{port}");
    }
    match &modifier.path {
        None => exchange.write_target(&mut location),
        Some(path) => {
            location.extend(path.apply(exchange.sent_path(), exchange.path()));
            location.extend(exchange.query().into_iter().flat_map(|query| [b"?", query].concat()));
        }
    }
    Some(location)
}

fn on_host(exchange: &Exchange, name: &str) -> Option<Vec<u8>> {
    let (scheme, port) = (exchange.client.scheme.as_bytes(), exchange.client.port.as_bytes());
    if !matches!(scheme, b"http" | b"https") || !port.iter().all(u8::is_ascii_digit) {
        return None;
    }
    let mut location = [scheme, b"://", name.as_bytes()].concat();
    if !matches!((scheme, port), (b"http", b"80") | (b"https", b"443")) {
        location.extend([b":", port].concat());
    }
    exchange.write_target(&mut location);
    location.pop_if(|last| *last == b'/');
    Some(location)
}

/// The style of the request's rule, or before there is one, of its host's fallback.
pub(super) fn style(exchange: &Exchange) -> RedirectStyle {
    exchange.rule.as_ref().unwrap_or(exchange.host.paths.fallback()).redirect_style
}

/// Puts the scheme and host before a Location that is a bare path, unless it is to stay one.
pub(crate) fn absolute(exchange: &Exchange, location: Vec<u8>) -> Vec<u8> {
    let connection = &exchange.connection;
    let style = style(exchange);
    if !location.starts_with(b"/") || style.relative || !exchange.head.headers.contains_key(HOST) {
        return location;
    }
    let (scheme, default_port) =
        if connection.began_with_tls() { ("https", 443) } else { ("http", 80) };
    let port = connection
        .proxy_addresses
        .map_or(connection.local, |proxy_addresses| proxy_addresses.destination)
        .port();
    let mut url = format!("{scheme}://{}", exchange.host_name()).into_bytes();
    if style.with_port && port != default_port {
        _ = write!(url, ":{port}");
    }
    url.extend(location);
    url
}
