//! Picking the endpoint of each attempt.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Instant;

use hawsepipe_routing::backend::{
    Active, Backend, Balance, Cookie, Endpoint, StickySession, Upstream, address_key,
    persistent_key,
};
use hawsepipe_routing::template::Part;
use jiff::Timestamp;

/// The most random session keys that are tried to find one whose endpoint has not failed.
const DRAWS: usize = 100;

pub(crate) struct Picker<'a> {
    upstream: &'a Upstream,
    /// The hash key, or the key in the client's cookie.
    key: Option<Vec<u8>>,
    /// The key of a cookie that is to be set.
    new_key: Option<String>,
}

impl<'a> Picker<'a> {
    /// `key` is what a consistent hash hashes, or the key in the client's session cookie.
    pub(crate) fn new(upstream: &'a Upstream, key: Option<Vec<u8>>) -> Self {
        Self { upstream, key, new_key: None }
    }

    /// The picker of a TCP or UDP session, where each variable in a hash's key stands for the
    /// client's address.
    pub(crate) fn for_stream(upstream: &'a Upstream, client: IpAddr) -> Self {
        let Balance::Hash(hash) = &upstream.balance else { return Self::new(upstream, None) };
        let parts = hash.key.parts().iter().map(|part| match part {
            Part::Text(text) => text.to_string(),
            Part::Variable(_) => client.to_canonical().to_string(),
        });
        Self::new(upstream, Some(parts.collect::<String>().into()))
    }

    /// The key for a new session cookie, if a sticky session has started or moved.
    pub(crate) fn new_session_key(&self) -> Option<&str> {
        self.new_key.as_deref()
    }

    pub(crate) fn pick(&mut self, failed: &[SocketAddr], now: Instant) -> Option<Arc<Endpoint>> {
        let (own, picked) = (&*self.upstream.backend, self.balance(failed, now)?);
        if own.exclusive().is_none()
            || (own.admits(&picked, now) && !failed.contains(&picked.address))
        {
            return Some(picked);
        }
        // An endpoint whose pooled connection was stale counts as failed, and may be the only one.
        let other = own.any_admitted(failed, now).or_else(|| own.any_admitted(&[], now))?;
        if matches!(self.upstream.balance, Balance::Sticky(_)) {
            self.new_key = Some(address_key(other.address));
        }
        Some(other)
    }

    fn balance(&mut self, failed: &[SocketAddr], now: Instant) -> Option<Arc<Endpoint>> {
        let backend = self.upstream.backend.or_backup(failed, now);
        match &self.upstream.balance {
            Balance::RoundRobin => backend.with_slow_start(failed, now, Backend::round_robin),
            Balance::Ewma => backend.with_slow_start(failed, now, Backend::faster_of_two),
            Balance::LeastConnections => backend.with_slow_start(failed, now, Backend::least_busy),
            Balance::Random => backend.with_slow_start(failed, now, Backend::random),
            Balance::RandomTwo => backend.with_slow_start(failed, now, Backend::less_busy_of_two),
            Balance::Hash(hash) => backend.hashed(hash, self.key.as_ref()?, now),
            Balance::Sticky(sticky) => {
                let key = self
                    .key
                    .as_ref()
                    .filter(|_| failed.is_empty() || !sticky.cookie.change_on_failure);
                let known = key.and_then(|key| Self::of_session(backend, &sticky.cookie, key, now));
                known.or_else(|| {
                    let (key, endpoint) = Self::pick_anew(backend, sticky, failed, now)?;
                    self.new_key = Some(key);
                    Some(endpoint)
                })
            }
        }
    }

    /// The endpoint for a client's cookie, or `None` if its session has to start anew.
    fn of_session(
        backend: &Backend,
        cookie: &Cookie,
        key: &[u8],
        now: Instant,
    ) -> Option<Arc<Endpoint>> {
        let own = match (cookie.persistent, cookie.change_on_failure) {
            (true, false) => return backend.named(key),
            (false, false) => return backend.available_on_ring(key, now),
            (true, true) => backend.named(key),
            (false, true) => backend.on_ring(key),
        };
        own.filter(|endpoint| endpoint.is_available(now) || !backend.has_available(now))
    }

    fn pick_anew(
        backend: &Backend,
        sticky: &StickySession,
        failed: &[SocketAddr],
        now: Instant,
    ) -> Option<(String, Arc<Endpoint>)> {
        if sticky.cookie.persistent {
            let endpoint = backend.random(failed, now)?;
            let key = match sticky.cookie.own_attributes {
                Some(_) => address_key(endpoint.address),
                None => persistent_key(backend.name(), endpoint.address),
            };
            return Some((key, endpoint));
        }
        let time = Timestamp::now();
        let start =
            format!("{}.{:03}.{}", time.as_second(), time.subsec_millisecond(), std::process::id());
        let draw = || {
            let key = format!("{start}.{}", fastrand::u32(..1_000_000));
            backend.on_ring(key.as_bytes()).map(|endpoint| (key, endpoint))
        };
        let draws = || std::iter::from_fn(draw).take(DRAWS);
        let untried = || draws().filter(|(_, endpoint)| !failed.contains(&endpoint.address));
        untried()
            .find(|(_, endpoint)| endpoint.is_available(now))
            .or_else(|| untried().next())
            .or_else(draw)
    }

    /// Counts a request as in progress at the endpoint, if the balancer or a limit goes by that count.
    pub(crate) fn count(&self, endpoint: &Arc<Endpoint>) -> Option<Active> {
        (matches!(self.upstream.balance, Balance::LeastConnections | Balance::RandomTwo)
            || self.upstream.backend.exclusive().is_some())
        .then(|| Active::at(endpoint))
    }

    /// The endpoint, if EWMA balancing or metrics need its response time.
    pub(crate) fn timed(&self, endpoint: &Arc<Endpoint>) -> Option<Arc<Endpoint>> {
        let is_measured = self.upstream.backend.exclusive().is_some_and(|it| it.is_measured);
        (matches!(self.upstream.balance, Balance::Ewma) || is_measured)
            .then(|| Arc::clone(endpoint))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use hawsepipe_routing::backend::HashBy;

    use super::*;

    #[test]
    fn a_hash_keeps_the_streams_of_one_client_together_and_spreads_the_clients() {
        let backend = Arc::new(Backend::new("test"));
        backend.set_addresses((1..=3).map(|port| ([127, 0, 0, 1], port).into()).collect());
        let balance = Balance::Hash(Arc::new(HashBy::new("${remote_addr}", None)));
        let upstream = Upstream { balance, ..backend.into() };
        let pick = |client: u8| {
            let mut picker = Picker::for_stream(&upstream, [127, 0, 1, client].into());
            picker.pick(&[], Instant::now()).unwrap().address
        };
        assert_eq!([7; 10].into_iter().map(pick).collect::<BTreeSet<_>>().len(), 1);
        assert_eq!((0..100).map(pick).collect::<BTreeSet<_>>().len(), 3);
    }
}
