//! Caching an auth service's responses.

use std::sync::Arc;
use std::time::{Duration, Instant};

use aws_lc_rs::digest::{Context, SHA256};
use hawsepipe_routing::fields;
use hawsepipe_routing::filters::{AuthCache, AuthResponse};
use hawsepipe_routing::template::{Part, Variable};
use http::HeaderValue;
use http::header::{CACHE_CONTROL, EXPIRES, SET_COOKIE};
use jiff::Timestamp;

use crate::exchange::Exchange;
use crate::system::lock;

/// A response with more header bytes is not kept.
const MAX_RESPONSE: usize = 16 * 1024;
const MAX_LIFE: Duration = Duration::from_hours(24 * 365);

/// The request's cache key. `None` if the key template has variables and all are empty, since all
/// such clients would share one entry.
pub(crate) fn key(exchange: &Exchange, cache: &AuthCache) -> Option<[u8; 32]> {
    let mut digest = Context::new(&SHA256);
    // Each value is prefixed with its length, so that no two lists of values give the same bytes.
    let mut add = |variable: &Variable| {
        let value = exchange.value(variable);
        digest.update(&value.len().to_be_bytes());
        digest.update(&value);
        !value.is_empty()
    };
    add(&Variable::Host);
    add(&Variable::LocationPath);
    let mut has_value = cache.key.is_constant();
    for part in cache.key.parts() {
        if let Part::Variable(variable) = part {
            has_value |= add(variable);
        }
    }
    digest
        .finish()
        .as_ref()
        .try_into()
        .ok()
        .filter(|_| exchange.check_variables().is_ok() && has_value)
}

pub(crate) fn get(cache: &AuthCache, key: [u8; 32]) -> Option<Arc<AuthResponse>> {
    let mut responses = lock(&cache.responses);
    responses
        .get(&key)
        .filter(|(end, _)| Instant::now() < *end)
        .map(|(_, response)| Arc::clone(response))
}

pub(crate) fn put(cache: &AuthCache, key: [u8; 32], response: &AuthResponse) {
    let size: usize =
        response.headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum();
    let Some(life) = life(cache, response).filter(|life| !life.is_zero() && size <= MAX_RESPONSE)
    else {
        return;
    };
    // Values are copied, since each holds on to the whole buffer that it was read into.
    let headers = response.headers.iter().filter_map(|(name, value)| {
        Some((name.clone(), HeaderValue::from_bytes(value.as_bytes()).ok()?))
    });
    let copy = Arc::new(AuthResponse { status: response.status, headers: headers.collect() });
    lock(&cache.responses).put(key, (Instant::now() + life.min(MAX_LIFE), copy));
}

fn life(cache: &AuthCache, response: &AuthResponse) -> Option<Duration> {
    let control = fields::joined(&response.headers, &CACHE_CONTROL).unwrap_or_default();
    let forbids = |item: &[u8]| {
        [&b"no-store"[..], b"no-cache", b"private"]
            .iter()
            .any(|word| fields::strip_prefix_ignoring_case(item, word).is_some())
    };
    if response.headers.contains_key(SET_COOKIE) || fields::items(&control).any(forbids) {
        return None;
    }
    let age = |name| fields::items(&control).find_map(|item| fields::value_of(item, name));
    if let Some(seconds) = age("s-maxage").or_else(|| age("max-age")) {
        return str::from_utf8(seconds).ok()?.parse().ok().map(Duration::from_secs);
    }
    if let Some(date) = response.headers.get(EXPIRES) {
        let end =
            jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date.as_bytes()).ok()?;
        return end.duration_since(Timestamp::now()).try_into().ok();
    }
    cache.lives.iter().find(|(status, _)| *status == response.status).map(|(_, life)| *life)
}
