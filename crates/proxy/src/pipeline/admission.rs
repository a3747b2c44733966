//! The checks that hyper leaves to us, and the choice of host.
//!
//! After them a request has one host name for routing, guards and its backend, one path, and only
//! headers that may be passed on.

use std::borrow::Cow;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hawsepipe_routing::fields;
use hawsepipe_routing::matching::{host_name, normal_path};
use hawsepipe_routing::reason::Reason;
use hawsepipe_routing::table::{HeadLimits, HeaderNamePolicy, Router, VirtualHost};
use http::header::{COOKIE, HOST, TRANSFER_ENCODING};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, StatusCode, Version};

use crate::exchange::Exchange;
use crate::exchange::answer::Answer;
use crate::exchange::connection::{Connection, Security};
use crate::exchange::page::Detail;
use crate::pressure::Level;
use crate::repair::{HeadFault, MAX_FIELDS, Original};

/// A worker takes this many requests however short memory is, since so few are not the cause.
const ALWAYS_ADMITTED: usize = 64;
/// Two blanks, `HTTP/1.1` and a line end.
const REQUEST_LINE_EXTRA: usize = 12;
/// A colon, a blank and a line end.
const FIELD_EXTRA: usize = 4;

/// Begins an exchange for a request whose first byte came at `started`. If the request is refused,
/// its connection ends with the refusal. `None` if the connection's listener has been removed.
/// `original` is present if `head` is not the one that the client sent.
pub(crate) fn admit(
    connection: &Rc<Connection>,
    mut head: Parts,
    original: Option<Box<Original>>,
    started: Instant,
) -> Option<(Box<Exchange>, Result<(), Answer>)> {
    let table = connection.worker.shared.table.load();
    let listener = table.listener(connection.listener)?;
    let router = listener.router()?;
    let mut search_time = None;
    let host = choose_host(router, &mut head, &mut search_time);
    let limits = host.map_or(router.catch_all(), |(host, _)| host).head_limits;
    let length = match &original {
        Some(original) => original.check(limits),
        None => measure(&head, limits),
    };
    drop_names(&mut head.headers, table.settings.headers.names);
    join_cookies(&mut head);
    let (chosen, is_in_listed_domain) = host.unwrap_or((router.catch_all(), false));
    let mut exchange = Exchange::begin(connection, head, Arc::clone(chosen), started);
    exchange.is_in_listed_domain = is_in_listed_domain;
    exchange.host_search_time = search_time;
    exchange.record.head_length = length.unwrap_or(original.as_ref().map_or(0, |it| it.length));
    exchange.target.original = original;
    let refuse = |status: StatusCode| {
        let is_costly = status == StatusCode::INTERNAL_SERVER_ERROR;
        Answer::new(status, if is_costly { Reason::TooCostly } else { Reason::BadRequest })
    };
    let admitted = match (length, host) {
        (Err(fault), _) => Err(fault.into()),
        (_, Err(status)) => Err(refuse(status)),
        _ if matches!(connection.security, Security::Missing) => {
            Err(Answer::detailed(Detail::PlainHttpOnTlsPort, Reason::BadRequest))
        }
        _ if listener.tls().is_some_and(|tls| {
            (tls.has_scopes && is_misdirected(&exchange, router))
                || (exchange.head.version == Version::HTTP_3 && !exchange.suits_http3(listener))
        }) =>
        {
            // The connection stays open for the names that it was made for.
            let answer = Answer::new(StatusCode::MISDIRECTED_REQUEST, Reason::Misdirected);
            return Some((exchange, Err(answer)));
        }
        _ if Level::Refuse.is_reached() && connection.worker.requests.get() >= ALWAYS_ADMITTED => {
            Err(Answer::new(StatusCode::SERVICE_UNAVAILABLE, Reason::OutOfMemory))
        }
        _ => check(&mut exchange).map_err(refuse),
    };
    Some((exchange, admitted.map_err(Answer::closing)))
}

/// Whether the request's host is in another scope than the server name of its connection. A name
/// that nobody has is left to the catch-all.
fn is_misdirected(exchange: &Exchange, router: &Router) -> bool {
    let (host, session) = (&exchange.host, exchange.connection.tls());
    let name = session.and_then(|session| session.server_name.as_deref()).unwrap_or_default();
    let is_unclaimed = host.scope.is_none() && host.is_catch_all();
    *name != *host.name && !is_unclaimed && router.find(name).host.scope != host.scope
}

/// Chooses the virtual host, and says whether the name is in a domain that it lists. An authority
/// in the request's target replaces the `Host` header.
fn choose_host<'a>(
    router: &'a Router,
    head: &mut Parts,
    search_time: &mut Option<Duration>,
) -> Result<(&'a Arc<VirtualHost>, bool), StatusCode> {
    let bad = StatusCode::BAD_REQUEST;
    let mut fields = head.headers.get_all(HOST).iter();
    let field = fields.next();
    if fields.next().is_some() || (field.is_none() && head.version == Version::HTTP_11) {
        return Err(bad);
    }
    let name = match field.map(|field| (field, host_name::parse(field.as_bytes()))) {
        Some((field, None)) => {
            let field = with_one_port(field).ok_or(bad)?;
            let name = host_name::parse(field.as_bytes()).ok_or(bad)?.into_owned();
            head.headers.insert(HOST, field);
            Some(Cow::Owned(name))
        }
        parsed => parsed.and_then(|(_, name)| name),
    };
    let mut find = |name: &str| {
        let found = router.find(name);
        *search_time = found.search_time;
        found.check_guards().or(Err(StatusCode::INTERNAL_SERVER_ERROR))?;
        Ok((found.host, found.is_in_listed_domain))
    };
    match (head.uri.authority(), name) {
        (Some(authority), _) => {
            let host = find(&host_name::parse(authority.as_str().as_bytes()).ok_or(bad)?);
            head.headers.insert(HOST, HeaderValue::from_str(authority.as_str()).or(Err(bad))?);
            host
        }
        (None, Some(name)) => find(&name),
        (None, None) if head.version == Version::HTTP_10 => Ok((router.catch_all(), false)),
        (None, None) => Err(bad),
    }
}

/// A `Host` without its second port. Some clients append the port to a name that has one.
fn with_one_port(host: &HeaderValue) -> Option<HeaderValue> {
    let (authority, port) = host_name::split_port(host.to_str().ok()?);
    let is_port = port?.bytes().all(|byte| byte.is_ascii_digit());
    HeaderValue::from_str(authority)
        .ok()
        .filter(|_| is_port && host_name::split_port(authority).1.is_some())
}

/// The length of the head in HTTP/1 form, if it is within the limits.
fn measure(head: &Parts, limits: HeadLimits) -> Result<usize, HeadFault> {
    let target = head.uri.path_and_query().map_or(0, |target| target.as_str().len());
    let request_line = head.method.as_str().len() + target + REQUEST_LINE_EXTRA;
    if request_line > limits.max_line {
        return Err(HeadFault::LongStartLine);
    }
    if head.headers.len() > MAX_FIELDS {
        return Err(HeadFault::TooLarge);
    }
    let mut length = request_line + "\r\n".len();
    for (name, value) in &head.headers {
        let line = name.as_str().len() + value.len() + FIELD_EXTRA;
        length += line;
        if line > limits.max_line || length > limits.max_head {
            return Err(HeadFault::TooLarge);
        }
    }
    Ok(length)
}

fn check(exchange: &mut Exchange) -> Result<(), StatusCode> {
    let (head, bad) = (&exchange.head, StatusCode::BAD_REQUEST);
    let is_method_byte = |byte: u8| byte.is_ascii_uppercase() || matches!(byte, b'_' | b'-');
    if !head.method.as_str().bytes().all(is_method_byte) {
        return Err(bad);
    }
    if matches!(head.method, Method::TRACE | Method::CONNECT) {
        return Err(StatusCode::METHOD_NOT_ALLOWED);
    }
    if fields::joined(&head.headers, &TRANSFER_ENCODING)
        .is_some_and(|codings| !codings.eq_ignore_ascii_case(b"chunked"))
    {
        return Err(StatusCode::NOT_IMPLEMENTED);
    }
    // `GET page` has an empty path, and `OPTIONS *` one without a slash.
    if let Cow::Owned(path) = normal_path::normalise_with(
        head.uri.path().as_bytes(),
        exchange.settings().keeps_double_slashes,
    )
    .or(Err(bad))?
    {
        // A backend that resolves `..` differently, or not at all, would see a path that no guard
        // saw.
        if normal_path::climbs_once_decoded(head.uri.path().as_bytes()) {
            let mut resolved = Vec::new();
            normal_path::escape(&path, &mut resolved);
            exchange.target.resolved_path = Some(resolved);
        }
        exchange.target.changed_path = Some(path);
    }
    Ok(())
}

fn drop_names(headers: &mut HeaderMap, names: HeaderNamePolicy) {
    if !headers.keys().all(|name| names.admit(name)) {
        let admitted = headers.iter().filter(|(name, _)| names.admit(name));
        *headers = admitted.map(|(name, value)| (name.clone(), value.clone())).collect();
    }
}

/// Joins HTTP/2 and HTTP/3 cookie fields into one header, by RFC 9113 section 8.2.3.
fn join_cookies(head: &mut Parts) {
    if head.version >= Version::HTTP_2
        && let Some(Cow::Owned(joined)) = fields::joined(&head.headers, &COOKIE)
        && let Ok(joined) = HeaderValue::try_from(joined)
    {
        head.headers.insert(COOKIE, joined);
    }
}
