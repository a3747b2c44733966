//! The head that a backend gets. It is built anew for each attempt, and the client's stays whole
//! for variables and the log.

use hawsepipe_routing::fields;
use hawsepipe_routing::matching::{TooCostly, normal_path};
use hawsepipe_routing::reason::Reason;
use hawsepipe_routing::table::{ClientHeaders, Forward};
use hawsepipe_routing::template::Template;
use http::header::{CONNECTION, CONTENT_LENGTH, HOST, TE, TRANSFER_ENCODING, UPGRADE};
use http::uri::{PathAndQuery, Scheme};
use http::{HeaderMap, HeaderName, HeaderValue, Request, Uri, Version};

use crate::backend::Destination;

use crate::body::{Payload, Upload};
use crate::exchange::Exchange;
use crate::exchange::answer::Answer;
use crate::headers::{
    X_REQUEST_ID, is_certificate_claim, is_hop_by_hop, is_ours, is_passed_on, loops,
};
use crate::repair;
use crate::spelling::Case;

const X_REAL_IP: HeaderName = HeaderName::from_static("x-real-ip");
const X_FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
const X_FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
const X_FORWARDED_PORT: HeaderName = HeaderName::from_static("x-forwarded-port");
const X_FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");
const X_FORWARDED_SCHEME: HeaderName = HeaderName::from_static("x-forwarded-scheme");
const X_SCHEME: HeaderName = HeaderName::from_static("x-scheme");
const X_ORIGINAL_FORWARDED_FOR: HeaderName = HeaderName::from_static("x-original-forwarded-for");
const X_ORIGINAL_FORWARDED_HOST: HeaderName = HeaderName::from_static("x-original-forwarded-host");
const X_ORIGINAL_URI: HeaderName = HeaderName::from_static("x-original-uri");

/// Why a backend is asked.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// It serves the rule's requests.
    Route,
    /// It replaces an error response.
    ErrorPage,
}

pub(super) fn request(
    exchange: &mut Exchange,
    forward: &Forward,
    destination: &Destination,
    payload: &Payload,
    purpose: Purpose,
) -> Result<Request<Upload>, Answer> {
    // The exchange keeps the copy. The original map, which hyper recycles, has spare capacity.
    let copy = exchange.head.headers.clone();
    let mut headers = std::mem::replace(&mut exchange.head.headers, copy);
    let (head, settings) = (&exchange.head, exchange.settings());
    let (mut has_forwarding, mut may_loop) = (false, purpose == Purpose::ErrorPage);
    for name in head.headers.keys() {
        let is_kept = forward.client_headers != ClientHeaders::Dropped
            && is_passed_on(name, settings.headers.names)
            && !is_certificate_claim(name, settings);
        if !is_kept && name != HOST {
            headers.remove(name);
            may_loop |= name == loops::TRACE;
        }
        has_forwarding |=
            [&settings.forwarding.for_header, &settings.forwarding.host_header].contains(&name);
    }
    let host = forward
        .host
        .as_ref()
        .filter(|_| purpose == Purpose::Route)
        .map(|host| exchange.expand_header(host));
    match host.transpose()? {
        None if headers.get(HOST) == Some(&exchange.client.host) => {}
        host => _ = headers.insert(HOST, host.unwrap_or_else(|| exchange.client.host.clone())),
    }
    if purpose == Purpose::Route {
        if forward.client_headers == ClientHeaders::Extended {
            describe_client(exchange, has_forwarding, &mut headers);
        }
        for (name, value) in forward.headers.iter() {
            set(exchange, &mut headers, name, exchange.expand_header(value)?);
        }
    } else {
        headers.extend(exchange.request_id().map(|id| (X_REQUEST_ID, id.clone())));
        headers.insert(X_FORWARDED_FOR, exchange.client.address_text.clone());
    }
    if !exchange.decisions.for_backend.is_empty() {
        loops::keeping_track(&mut headers, |headers| exchange.edit_for_backend(headers));
    }
    for modifier in exchange.decisions.header_modifiers().filter(|_| purpose == Purpose::Route) {
        loops::keeping_track(&mut headers, |headers| {
            for name in modifier.remove.iter().chain(modifier.set.iter().map(|(name, _)| name)) {
                exchange.replace_header(headers, name, HeaderValue::from_static(""));
            }
            modifier.apply(headers);
        });
    }
    // Only the client can ask for an upgrade, so an Upgrade header from configuration is removed.
    headers.remove(UPGRADE);
    // A body of unknown length needs chunks, which HTTP/1.0 lacks.
    let version = match payload.length() {
        _ if destination.http2 => Version::HTTP_2,
        Some(_) => forward.http_version,
        None => Version::HTTP_11,
    };
    describe_hop(exchange, forward, version, purpose, &mut headers);
    if purpose == Purpose::Route && !forward.overriding_headers.is_empty() {
        override_headers(exchange, &forward.overriding_headers, &mut headers)?;
    }
    if may_loop {
        headers.insert(
            loops::CDN_LOOP,
            loops::TO_BACKEND
                .marks(&head.headers)
                .map_err(|status| Answer::new(status, Reason::ProxyLoop))?,
        );
    }

    let target = target(exchange, purpose).ok_or_else(Answer::bad_request)?;
    let mut request = Request::new(Upload::of(payload));
    *request.version_mut() = version;
    if destination.http2 {
        *request.uri_mut() =
            http2_uri(destination, headers.remove(HOST), target).ok_or_else(Answer::bad_request)?;
    } else {
        *request.uri_mut() = target.into();
    }
    match payload.length() {
        Some(0)
            if !payload.is_present()
                && (exchange.target.is_internal_redirect
                    || !head.headers.contains_key(CONTENT_LENGTH)) => {}
        Some(length) => _ = headers.insert(CONTENT_LENGTH, length.into()),
        None if destination.http2 => {}
        None => _ = headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked")),
    }
    *request.method_mut() = exchange.method().clone();
    *request.headers_mut() = headers;
    Ok(request)
}

/// The case in which an HTTP/1 backend gets the header names.
pub(super) fn case(exchange: &Exchange, forward: &Forward) -> Case {
    Case::of_request(exchange.spelling.as_ref(), || {
        let configured = forward.headers.iter().chain(forward.overriding_headers.iter());
        let decided = exchange.decisions.for_backend.iter().map(|(name, _)| name);
        let client_header = &exchange.settings().forwarding.client_header;
        let modified = exchange.decisions.header_modifiers().flat_map(|it| it.names());
        let names =
            configured.map(|(name, _)| name).chain(decided).chain(modified).chain(client_header);
        names.cloned().collect()
    })
}

/// The headers that concern the connection to the backend.
fn describe_hop(
    exchange: &Exchange,
    forward: &Forward,
    version: Version,
    purpose: Purpose,
    headers: &mut HeaderMap,
) {
    if version == Version::HTTP_2 {
        let accepted = fields::joined(&exchange.head.headers, &TE).unwrap_or_default();
        if fields::items(&accepted).any(|coding| coding.eq_ignore_ascii_case(b"trailers")) {
            headers.insert(TE, HeaderValue::from_static("trailers"));
        }
    } else if let Some(fixed) = &forward.connection {
        headers.insert(CONNECTION, fixed.clone());
    } else if version == Version::HTTP_10 {
        headers.insert(CONNECTION, HeaderValue::from_static("close"));
    } else if let Some(protocols) = upgrade(exchange).filter(|_| purpose == Purpose::Route) {
        headers.insert(UPGRADE, protocols);
        headers.insert(CONNECTION, HeaderValue::from_static("upgrade"));
    }
}

/// Each of these replaces any other header of its name. An empty one removes only the client's.
fn override_headers(
    exchange: &Exchange,
    sent: &[(HeaderName, Template)],
    headers: &mut HeaderMap,
) -> Result<(), TooCostly> {
    let mut given: Vec<&HeaderName> =
        exchange.decisions.for_backend.iter().map(|(name, _)| name).collect();
    let before = given.len();
    for (name, text) in sent {
        let value = exchange.expand_header(text)?;
        // Only a tunnel that the client asked for, and may have, is opened.
        let is_unasked = name == UPGRADE && !headers.contains_key(UPGRADE);
        if is_unasked || (value.is_empty() && (is_ours(name.as_str()) || given.contains(&name))) {
            continue;
        }
        if given.iter().skip(before).any(|&earlier| earlier == name) && !is_ours(name.as_str()) {
            _ = headers.try_append(name, value);
        } else {
            given.push(name);
            exchange.replace_header(headers, name, value);
        }
    }
    Ok(())
}

/// Sets a header in place of the client's. A header that the proxy sets to describe the client is
/// not replaced: the new value is appended after it.
fn set(exchange: &Exchange, headers: &mut HeaderMap, name: &HeaderName, value: HeaderValue) {
    if !is_ours(name.as_str()) || is_hop_by_hop(name.as_str()) || name == HOST {
        exchange.replace_header(headers, name, value);
    } else if !value.is_empty() {
        headers.append(name, value);
    }
}

/// The path and query that the rule's backend gets.
pub(super) fn target_text(exchange: &Exchange) -> Option<String> {
    target(exchange, Purpose::Route).map(|target| target.to_string())
}

/// The target as it was sent, byte for byte, unless it has been changed or had a `..` segment.
fn target(exchange: &Exchange, purpose: Purpose) -> Option<PathAndQuery> {
    let state = exchange.values.script_state.as_deref().filter(|_| purpose == Purpose::Route);
    if let Some(state) = state
        && let Some(template) = &state.target
    {
        // A decoded path is escaped again, or the client could make it mean another. As in nginx, a
        // target that expands to nothing leaves the usual one.
        let text = if state.has_raw_path {
            exchange.expand(template)
        } else {
            exchange.expand_url(template)
        };
        let text = text.ok()?;
        if !text.is_empty() {
            return scripted_target(text);
        }
    }
    let mut target = Vec::new();
    let modified = exchange.decisions.modifications.as_ref().and_then(|it| it.path.as_ref());
    match purpose {
        Purpose::Route if let Some(path) = modified => target.extend_from_slice(path),
        Purpose::Route if let Some((old, new)) = state.and_then(|it| it.new_prefix.as_deref()) => {
            target.extend_from_slice(new.as_bytes());
            normal_path::escape(exchange.path().strip_prefix(old.as_bytes())?, &mut target);
            // `/files..` under `location /files` must not climb out of the new prefix.
            if normal_path::climbs_once_decoded(&target) {
                return None;
            }
        }
        Purpose::Route if exchange.sent_path().is_some() => {
            return exchange.head.uri.path_and_query().cloned();
        }
        Purpose::Route => normal_path::escape(exchange.path(), &mut target),
        Purpose::ErrorPage => target.push(b'/'),
    }
    if let Some(query) = exchange.query() {
        target.push(b'?');
        target.extend_from_slice(query);
    }
    repair::target::escape(&target).try_into().ok()
}

/// `has_forwarding` says whether the request came with forwarding headers of its own.
fn describe_client(exchange: &Exchange, has_forwarding: bool, headers: &mut HeaderMap) {
    let (client, settings) = (&exchange.client, exchange.settings());
    let incoming =
        |name| has_forwarding.then(|| fields::joined(&exchange.head.headers, name)).flatten();
    let mut set = |name: HeaderName, value: Option<HeaderValue>| {
        if let Some(value) = value.filter(|value| !value.is_empty()) {
            headers.insert(name, value);
        }
    };
    let text = |bytes: &[u8]| HeaderValue::from_bytes(bytes).ok();
    let chain = incoming(&settings.forwarding.for_header);
    set(X_REQUEST_ID, exchange.request_id().cloned());
    set(X_REAL_IP, Some(client.address_text.clone()));
    set(X_FORWARDED_FOR, Some(exchange.forwarded_for()));
    set(X_FORWARDED_HOST, Some(client.host.clone()));
    set(X_FORWARDED_PORT, Some(client.port.clone()));
    for name in [X_FORWARDED_PROTO, X_FORWARDED_SCHEME, X_SCHEME] {
        set(name, Some(client.scheme.clone()));
    }
    set(X_ORIGINAL_FORWARDED_FOR, chain.as_deref().and_then(text));
    set(
        X_ORIGINAL_FORWARDED_HOST,
        incoming(&settings.forwarding.host_header).as_deref().and_then(text),
    );
    if let Some(name) = &settings.forwarding.client_header {
        set(name.clone(), Some(client.address_text.clone()));
    }
    if settings.headers.original_uri {
        let mut target = Vec::new();
        exchange.write_target(&mut target);
        set(X_ORIGINAL_URI, text(&target));
    }
}

/// The protocols that the client asks to upgrade to. Upgrades to HTTP are not passed on, since
/// requests in such a tunnel would bypass routing (h2c smuggling).
fn upgrade(exchange: &Exchange) -> Option<HeaderValue> {
    let protocols = fields::joined(&exchange.head.headers, &UPGRADE)?;
    let is_http = |protocol: &[u8]| {
        [&b"h2"[..], b"http/"]
            .iter()
            .any(|start| fields::strip_prefix_ignoring_case(protocol, start).is_some())
    };
    let is_allowed = exchange.head.version == Version::HTTP_11
        && !protocols.is_empty()
        && !fields::items(&protocols).any(is_http);
    is_allowed.then(|| HeaderValue::from_bytes(&protocols).ok()).flatten()
}

fn http2_uri(
    destination: &Destination,
    host: Option<HeaderValue>,
    target: PathAndQuery,
) -> Option<Uri> {
    let scheme = if destination.tls.is_some() { Scheme::HTTPS } else { Scheme::HTTP };
    Uri::builder().scheme(scheme).authority(host?.as_bytes()).path_and_query(target).build().ok()
}

/// `None` if the path has a `..` segment, which would lead the backend to a path that no rule saw.
fn scripted_target(mut text: Vec<u8>) -> Option<PathAndQuery> {
    if !text.starts_with(b"/") {
        text.insert(0, b'/');
    }
    let target = PathAndQuery::try_from(repair::target::escape(&text)).ok()?;
    (!normal_path::climbs_once_decoded(target.path().as_bytes())).then_some(target)
}
