//! Sticky sessions and consistent hashing: a request's key, and the cookie that brings it back.

use std::fmt::Write;
use std::net::SocketAddr;
use std::time::Instant;

use hawsepipe_routing::backend::{Balance, StickySession, Upstream};
use hawsepipe_routing::matching::TooCostly;
use http::HeaderValue;
use http::header::{SET_COOKIE, USER_AGENT};
use jiff::Timestamp;

use crate::backend::Picker;
use crate::exchange::Exchange;

/// The picker for a request's endpoints.
pub(super) fn picker<'a>(
    exchange: &Exchange,
    upstream: &'a Upstream,
) -> Result<Picker<'a>, TooCostly> {
    let key = match &upstream.balance {
        Balance::Hash(hash) => Some(exchange.expand(&hash.key)?),
        Balance::Sticky(sticky) => sticky.key(&exchange.head.headers).map(<[u8]>::to_vec),
        _ => None,
    };
    Ok(Picker::new(upstream, key))
}

/// Gives the response a session cookie, if `picker` has started a session.
pub(super) fn set_cookie(exchange: &mut Exchange, upstream: &Upstream, picker: &Picker<'_>) {
    if let (Some(key), Balance::Sticky(sticky)) = (picker.new_session_key(), &upstream.balance)
        && let Some(cookie) = cookie(key, sticky, exchange)
    {
        exchange.decisions.for_client.push((SET_COOKIE, cookie));
    }
}

/// The endpoint that a hash or a cookie gives this request, if one does.
pub(super) fn fixed_endpoint(exchange: &Exchange, upstream: &Upstream) -> Option<SocketAddr> {
    if !matches!(upstream.balance, Balance::Hash(_) | Balance::Sticky(_)) {
        return None;
    }
    let mut picker = picker(exchange, upstream).ok()?;
    let endpoint = picker.pick(&[], Instant::now())?;
    picker.new_session_key().is_none().then_some(endpoint.address)
}

fn cookie(key: &str, sticky: &StickySession, exchange: &Exchange) -> Option<HeaderValue> {
    let (cookie, path) = (&sticky.cookie, sticky.path.as_ref()?);
    let end = cookie.expires.and_then(|life| Timestamp::now().checked_add(life).ok());
    let end = end.map(|end| end.strftime("%a, %d-%b-%y %H:%M:%S GMT"));
    if let Some(attributes) = &cookie.own_attributes {
        let life = end.zip(cookie.expires);
        let life = life.map(|(end, life)| format!("; expires={end}; max-age={}", life.as_secs()));
        return format!("{}={key}{}{attributes}", cookie.name, life.unwrap_or_default())
            .try_into()
            .ok();
    }
    let mut line = format!("{}={key}|{}", cookie.name, sticky.tag);
    if let Some(end) = end {
        _ = write!(line, "; Expires={end}");
    }
    if let Some(life) = cookie.max_age {
        _ = write!(line, "; Max-Age={}", life.as_secs());
    }
    if let Some(domain) = &cookie.domain {
        _ = write!(line, "; Domain={domain}");
    }
    let secure = if cookie.secure || exchange.connection.tls().is_some() { "; Secure" } else { "" };
    _ = write!(line, "; Path={path}{secure}; HttpOnly");
    let agent = exchange.head.headers.get(USER_AGENT).and_then(|agent| agent.to_str().ok());
    let is_spared = cookie.spares_old_browsers && agent.is_some_and(mistakes_same_site_none);
    if let Some(mode) = cookie.same_site.filter(|&mode| mode != "None" || !is_spared) {
        _ = write!(line, "; SameSite={mode}");
    }
    line.try_into().ok()
}

fn mistakes_same_site_none(agent: &str) -> bool {
    let old = ["Chrome/4", "Chrome/5", "Chrome/6", "CPU iPhone OS 12", "iPad; CPU OS 12"];
    let old_safari = ["Macintosh", "Intel Mac OS X 10_14", "Safari"];
    old.iter().any(|mark| agent.contains(mark))
        || (old_safari.iter().all(|mark| agent.contains(mark)) && !agent.contains("Chrome"))
}
