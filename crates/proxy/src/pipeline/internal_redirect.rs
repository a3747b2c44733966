//! Internal redirects: a backend's `X-Accel-Redirect` sends the request to another path on its
//! host.

use std::borrow::Cow;

use hawsepipe_routing::fields;
use hawsepipe_routing::filters::ResponseFilter;
use hawsepipe_routing::matching::normal_path;
use hawsepipe_routing::reason::Reason;
use http::header::{CACHE_CONTROL, CONTENT_DISPOSITION, EXPIRES, SET_COOKIE};
use http::{HeaderName, Response, StatusCode};

use crate::backend::Content;
use crate::exchange::Exchange;
use crate::exchange::answer::Answer;
use crate::exchange::expansion::{NOT_IN_URL, escape};

const X_ACCEL_REDIRECT: HeaderName = HeaderName::from_static("x-accel-redirect");

/// If the response has `X-Accel-Redirect`, makes the request a GET for that path and returns true.
pub(super) fn follow(
    exchange: &mut Exchange,
    response: &Response<Content>,
) -> Result<bool, Answer> {
    let Some(target) = response.headers().get(X_ACCEL_REDIRECT) else { return Ok(false) };
    let ignores = |it: &ResponseFilter| matches!(it, ResponseFilter::Ignore(names) if names.contains(&X_ACCEL_REDIRECT));
    if exchange.rule.as_ref().is_some_and(|rule| rule.response.from_backend.iter().any(ignores)) {
        return Ok(false);
    }
    to(exchange, target.as_bytes())?;
    // These describe the download, which only the first backend knows.
    for name in [SET_COOKIE, CONTENT_DISPOSITION, CACHE_CONTROL, EXPIRES] {
        let values = response.headers().get_all(&name).iter();
        exchange.decisions.for_client.extend(values.map(|value| (name.clone(), value.clone())));
    }
    Ok(true)
}

/// Makes the request a GET for `target`, an escaped path with an optional query.
pub(super) fn to(exchange: &mut Exchange, target: &[u8]) -> Result<(), Answer> {
    let (path, query) = fields::split_once(target, b'?').unwrap_or((target, b""));
    // Prevents path traversal: the backend may have appended the client's text to a safe prefix.
    if normal_path::climbs_once_decoded(path) {
        return Err(Answer::new(StatusCode::NOT_FOUND, Reason::BackendFailed));
    }
    let path = normal_path::normalise(path)
        .map(Cow::into_owned)
        .map_err(|_| Answer::new(StatusCode::BAD_GATEWAY, Reason::BackendFailed))?;
    let mut escaped = Vec::new();
    escape(query, NOT_IN_URL, &mut escaped);
    exchange.redirect_internally(path, escaped);
    Ok(())
}
