//! Backends and their endpoints: the state that outlives a table.
//!
//! Endpoints change far more often than routes, so they are swapped in place. What the balancer
//! has learnt about an endpoint stays with it for as long as it is listed.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;

/// How long the balancer passes over an endpoint that refused a connection.
const SHUN: Duration = Duration::from_secs(1);

/// A named set of endpoints.
#[derive(Debug)]
pub struct Backend {
    name: Box<str>,
    endpoints: ArcSwap<Endpoints>,
    turn: AtomicUsize,
}

impl Backend {
    /// A backend without endpoints.
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), endpoints: ArcSwap::default(), turn: AtomicUsize::new(0) }
    }

    /// The name that logs and cookies use.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether there is anywhere to send a request.
    pub fn has_endpoints(&self) -> bool {
        !self.endpoints.load().list.is_empty()
    }

    /// The current addresses, in order.
    pub fn addresses(&self) -> Vec<SocketAddr> {
        self.endpoints.load().list.iter().map(|endpoint| endpoint.address).collect()
    }

    /// Replaces the endpoints. They are sorted, so that every replica holds the same list.
    pub fn set_addresses(&self, mut addresses: Vec<SocketAddr>) {
        addresses.sort_unstable();
        addresses.dedup();
        if addresses == self.addresses() {
            return;
        }
        let old = self.endpoints.load();
        let kept_or_new = |address| {
            let kept = old.list.binary_search_by_key(&address, |endpoint| endpoint.address);
            let kept = kept.ok().and_then(|index| old.list.get(index));
            kept.map_or_else(|| Arc::new(Endpoint::new(address)), Arc::clone)
        };
        let list = addresses.into_iter().map(kept_or_new).collect();
        self.endpoints.store(Arc::new(Endpoints { list }));
    }

    /// The endpoint whose turn it is, preferring one that is neither `tried` nor shunned.
    pub fn round_robin(&self, tried: &[SocketAddr], now: Instant) -> Option<Arc<Endpoint>> {
        let list = &self.endpoints.load().list;
        if list.len() < 2 {
            return list.first().cloned();
        }
        let first = self.turn.fetch_add(1, Relaxed) % list.len();
        let in_turn = || list.iter().skip(first).chain(list.iter().take(first)).enumerate();
        let untried = || in_turn().filter(|(_, endpoint)| !tried.contains(&endpoint.address));
        let (skipped, endpoint) = untried()
            .find(|(_, endpoint)| !endpoint.is_shunned(now))
            .or_else(|| untried().next())
            .or_else(|| in_turn().next())?;
        if skipped > 0 {
            // Otherwise the neighbour of a shunned endpoint would take two turns.
            self.turn.fetch_add(skipped, Relaxed);
        }
        Some(Arc::clone(endpoint))
    }

    /// Whether some endpoint is not among `tried`.
    pub fn has_untried(&self, tried: &[SocketAddr]) -> bool {
        self.endpoints.load().list.iter().any(|endpoint| !tried.contains(&endpoint.address))
    }

    /// How many endpoints there are.
    pub fn endpoint_count(&self) -> usize {
        self.endpoints.load().list.len()
    }
}

#[derive(Debug, Default)]
struct Endpoints {
    list: Box<[Arc<Endpoint>]>,
}

/// One address of a backend.
#[derive(Debug)]
pub struct Endpoint {
    /// Where to connect.
    pub address: SocketAddr,
    /// In [`millis`]; zero if it never refused a connection.
    shunned_until: AtomicU64,
}

impl Endpoint {
    fn new(address: SocketAddr) -> Self {
        Self { address, shunned_until: AtomicU64::new(0) }
    }

    /// Makes the balancer pass over this endpoint for a moment.
    pub fn shun(&self, now: Instant) {
        self.shunned_until.store(millis(now + SHUN), Relaxed);
    }

    fn is_shunned(&self, now: Instant) -> bool {
        let until = self.shunned_until.load(Relaxed);
        until != 0 && millis(now) < until
    }
}

/// An instant as a number that fits an atomic.
fn millis(instant: Instant) -> u64 {
    static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
    u64::try_from(instant.saturating_duration_since(*EPOCH).as_millis()).unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(port: u16) -> SocketAddr {
        SocketAddr::from(([10, 0, 0, 1], port))
    }

    fn backend(ports: &[u16]) -> Backend {
        let backend = Backend::new("test");
        backend.set_addresses(ports.iter().copied().map(address).collect());
        backend
    }

    fn turns(backend: &Backend, count: usize, now: Instant) -> Vec<u16> {
        (0..count).map(|_| backend.round_robin(&[], now).unwrap().address.port()).collect()
    }

    #[test]
    fn an_address_listed_twice_has_one_turn() {
        assert_eq!(turns(&backend(&[3, 1, 2, 1]), 6, Instant::now()), [1, 2, 3, 1, 2, 3]);
    }

    #[test]
    fn a_shunned_endpoint_is_passed_over_for_a_second_even_across_a_swap() {
        let (backend, now) = (backend(&[1, 2]), Instant::now());
        backend.round_robin(&[], now).unwrap().shun(now);
        backend.set_addresses([1, 2, 3].map(address).to_vec());
        assert_eq!(turns(&backend, 4, now), [2, 3, 2, 3]);
        assert_eq!(turns(&backend, 3, now + 2 * SHUN), [1, 2, 3]);
    }

    #[test]
    fn when_all_were_tried_one_is_tried_again() {
        let backend = backend(&[1, 2]);
        let pick = |tried: &[_]| backend.round_robin(tried, Instant::now()).map(|e| e.address);
        assert_eq!(pick(&[address(1)]), Some(address(2)));
        assert_eq!(pick(&[address(1), address(2)]), Some(address(1)));
    }
}
