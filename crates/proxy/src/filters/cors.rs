//! Cross-origin requests: preflights, and the headers of an allowed origin.

use hawsepipe_routing::fields;
use hawsepipe_routing::filters::{Cors, CorsPolicy};
use hawsepipe_routing::reason::Reason;
use http::header::{self, ACCESS_CONTROL_ALLOW_ORIGIN, CONTENT_LENGTH, CONTENT_TYPE, VARY};
use http::{HeaderMap, HeaderValue, Method, StatusCode};

use crate::exchange::Exchange;
use crate::exchange::answer::Answer;

/// Notes whether the request's origin is allowed, and answers a preflight from an allowed origin.
pub(super) fn check(exchange: &mut Exchange, cors: &Cors) -> Result<(), Answer> {
    exchange.decisions.allowed_origin = cors.allow_origin(&exchange.head.headers);
    if exchange.decisions.allowed_origin.is_some() && exchange.method() == Method::OPTIONS {
        // The missing semicolon is ingress-nginx's.
        let kind = HeaderValue::from_static("text/plain charset=UTF-8");
        let answer =
            Answer::text(StatusCode::NO_CONTENT, "", Reason::Preflight).with(CONTENT_TYPE, kind);
        return Err(answer.with(CONTENT_LENGTH, 0.into()));
    }
    Ok(())
}

/// Sets the CORS response headers, if [`check`] allowed the request's origin.
pub(super) fn set_headers(exchange: &Exchange, cors: &Cors, headers: &mut HeaderMap) {
    if cors.origins.is_some() {
        vary_by_origin(headers);
    }
    if let Some(origin) = &exchange.decisions.allowed_origin {
        headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone());
        for (name, value) in &cors.headers {
            headers.insert(name, value.clone());
        }
    }
}

/// `Vary: Origin` is set for a disallowed origin too, or a cache would serve that response to an
/// allowed one.
fn vary_by_origin(headers: &mut HeaderMap) {
    let varies = |list: &HeaderValue| {
        fields::items(list.as_bytes()).any(|it| it == b"*" || it.eq_ignore_ascii_case(b"origin"))
    };
    if !headers.get_all(VARY).iter().any(varies) {
        headers.append(VARY, HeaderValue::from_static("Origin"));
    }
}

fn is_preflight(exchange: &Exchange) -> bool {
    let has = |name| exchange.head.headers.contains_key(name);
    exchange.method() == Method::OPTIONS
        && has(header::ORIGIN)
        && has(header::ACCESS_CONTROL_REQUEST_METHOD)
}

pub(super) fn answer_preflight(exchange: &Exchange) -> Result<(), Answer> {
    if is_preflight(exchange) {
        return Err(Answer::text(StatusCode::NO_CONTENT, "", Reason::Preflight));
    }
    Ok(())
}

/// Sets the headers of `policy` in place of the backend's, which could allow more.
pub(super) fn apply_policy(exchange: &Exchange, policy: &CorsPolicy, headers: &mut HeaderMap) {
    crate::headers::remove_where(headers, |name| name.as_str().starts_with("access-control-"));
    vary_by_origin(headers);
    let asked = &exchange.head.headers;
    let Some(origin) = asked.get(header::ORIGIN).filter(|origin| policy.allows(origin)) else {
        return;
    };
    let mut set = |name, value: Option<HeaderValue>| headers.extend(value.map(|it| (name, it)));
    let credentials = policy.allows_credentials.then_some(HeaderValue::from_static("true"));
    set(ACCESS_CONTROL_ALLOW_ORIGIN, Some(origin.clone()));
    set(header::ACCESS_CONTROL_ALLOW_CREDENTIALS, credentials);
    set(header::ACCESS_CONTROL_EXPOSE_HEADERS, policy.exposed.clone());
    if is_preflight(exchange) {
        // With credentials, a browser takes `*` for a name.
        let listed = |allowed: &Option<HeaderValue>, request_header| match allowed {
            Some(all) if all == "*" => {
                HeaderValue::from_bytes(&fields::joined(asked, &request_header)?).ok()
            }
            listed => listed.clone(),
        };
        let methods = listed(&policy.methods, header::ACCESS_CONTROL_REQUEST_METHOD);
        let names = listed(&policy.headers, header::ACCESS_CONTROL_REQUEST_HEADERS);
        set(header::ACCESS_CONTROL_ALLOW_METHODS, methods);
        set(header::ACCESS_CONTROL_ALLOW_HEADERS, names);
        set(header::ACCESS_CONTROL_MAX_AGE, Some(policy.max_age.clone()));
    }
}
