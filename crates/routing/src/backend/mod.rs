//! Backends and their endpoints: the state that outlives a table.
//!
//! Endpoints change far more often than rules, so they are swapped in place. What the balancer has
//! learnt about an endpoint stays with it for as long as it is listed.

mod affinity;
mod balance;
mod directory;
mod endpoint;
mod health;
mod in_flight;
mod picks;
mod ring;
mod rotation;
mod split;
mod upstream;

pub use self::directory::*;

pub use self::upstream::*;

pub use self::affinity::*;
pub use self::balance::*;
pub use self::endpoint::*;
pub use self::health::{Baseline, Fault, ejected_endpoints, ejections};
pub use self::in_flight::InFlight;
pub use self::picks::Picks;
pub use self::rotation::Rotation;
pub use self::split::*;

use std::net::SocketAddr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use foldhash::HashMap;

use self::health::Peers;
use self::ring::Ring;

/// A named set of endpoints.
#[derive(Debug)]
pub struct Backend {
    name: Box<str>,
    endpoints: ArcSwap<Endpoints>,
    turn: AtomicUsize,
    why_empty: Mutex<Option<&'static str>>,
    /// What it has in flight.
    pub in_flight: InFlight,
}

impl Backend {
    /// A backend without endpoints.
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            endpoints: ArcSwap::default(),
            turn: AtomicUsize::new(0),
            why_empty: Mutex::default(),
            in_flight: InFlight::new(),
        }
    }

    /// The name that logs and cookies use.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether there is anywhere to send a request.
    pub fn has_endpoints(&self) -> bool {
        !self.endpoints.load().list.is_empty()
    }

    /// Why it has no endpoints, as a clause, if it has none and the cause is known.
    pub fn why_empty(&self) -> Option<&'static str> {
        *self.why_empty.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Sets what [`Self::why_empty`] says.
    pub fn set_why_empty(&self, cause: Option<&'static str>) {
        *self.why_empty.lock().unwrap_or_else(PoisonError::into_inner) = cause;
    }

    /// The current addresses, in order.
    pub fn addresses(&self) -> Vec<SocketAddr> {
        self.endpoints.load().list.iter().map(|endpoint| endpoint.address).collect()
    }

    /// The current addresses in order, each with whether it is ejected.
    pub fn health(&self) -> impl Iterator<Item = (SocketAddr, bool)> + use<> {
        let endpoints = self.endpoints.load_full();
        (0..).map_while(move |index| {
            let endpoint: &Endpoint = endpoints.list.get::<usize>(index)?;
            Some((endpoint.address, !endpoint.health.is_in_service()))
        })
    }

    /// Replaces the endpoints. They are sorted, so that every replica holds the same list.
    pub fn set_addresses(&self, mut addresses: Vec<SocketAddr>) {
        addresses.sort_unstable();
        addresses.dedup();
        if addresses == self.addresses() {
            return;
        }
        let (old, now) = (self.endpoints.load(), Instant::now());
        let mean = old.mean_average(now);
        let kept_or_new = |address| {
            let kept = old.list.binary_search_by_key(&address, |endpoint| endpoint.address);
            let kept = kept.ok().and_then(|index| old.list.get(index));
            kept.map_or_else(|| Arc::new(Endpoint::new(address, mean, now)), Arc::clone)
        };
        let list = addresses.into_iter().map(kept_or_new).collect();
        let new = Endpoints { list, ..Endpoints::default() };
        if old.ring.get().is_some() {
            // The hash ring is in use, so build the new one now rather than during a request.
            new.ring();
        }
        self.endpoints.store(Arc::new(new));
    }

    /// The next endpoint in turn, preferring one that is neither `tried` nor ejected.
    pub fn round_robin(&self, tried: &[SocketAddr], now: Instant) -> Option<Arc<Endpoint>> {
        let list = &self.endpoints.load().list;
        if list.len() < 2 {
            return list.first().cloned();
        }
        let first = self.turn.fetch_add(1, Relaxed) % list.len();
        let in_turn = || list.iter().skip(first).chain(list.iter().take(first)).enumerate();
        let untried = || in_turn().filter(|(_, endpoint)| !tried.contains(&endpoint.address));
        let (skipped, endpoint) = untried()
            .find(|(_, endpoint)| endpoint.is_available(now))
            .or_else(|| untried().next())
            .or_else(|| in_turn().next())?;
        if skipped > 0 {
            // Otherwise the endpoint after an ejected one would take two turns.
            self.turn.fetch_add(skipped, Relaxed);
        }
        Some(Arc::clone(endpoint))
    }

    /// A random endpoint, preferring one that is neither `tried` nor ejected.
    pub fn random(&self, tried: &[SocketAddr], now: Instant) -> Option<Arc<Endpoint>> {
        self.endpoints.load().draw(tried, now).cloned()
    }

    /// Of two random endpoints, the one that should answer sooner, by its average response time
    /// and its unanswered requests. Those that are neither `tried` nor ejected are preferred.
    pub fn faster_of_two(&self, tried: &[SocketAddr], now: Instant) -> Option<Arc<Endpoint>> {
        let endpoints = self.endpoints.load();
        let first = endpoints.draw(tried, now)?;
        let second = endpoints.draw(&[tried, &[first.address]].concat(), now)?;
        let is_better = second.score(now) < first.score(now)
            && !tried.contains(&second.address)
            && second.is_available(now);
        Some(Arc::clone(if is_better { second } else { first }))
    }

    /// The endpoint that `key` maps to on the consistent hash ring.
    pub fn on_ring(&self, key: &[u8]) -> Option<Arc<Endpoint>> {
        let endpoints = self.endpoints.load();
        endpoints.list.get(endpoints.ring().find(key)?).cloned()
    }

    /// The same, unless that is ejected: then the next one on the ring that is not. No other key
    /// moves, and this one returns when the ejection ends.
    pub fn available_on_ring(&self, key: &[u8], now: Instant) -> Option<Arc<Endpoint>> {
        let endpoints = self.endpoints.load();
        let mut walk = endpoints.ring().walk(key).filter_map(|index| endpoints.list.get(index));
        let own = walk.next()?;
        let stays = own.is_available(now) || !endpoints.has_available(now);
        let other = if stays { None } else { walk.find(|endpoint| endpoint.is_available(now)) };
        Some(Arc::clone(other.unwrap_or(own)))
    }

    /// The endpoint of `key`, or a random one of its group. The last group is filled up from the
    /// start of the list. If a whole group is ejected, the endpoint after it takes its place.
    pub fn hashed(&self, hash: &HashBy, key: &[u8], now: Instant) -> Option<Arc<Endpoint>> {
        let Some(size) = hash.group_size else { return self.available_on_ring(key, now) };
        let list = &self.endpoints.load().list;
        let first = hash.group(key, list.len().div_ceil(size))? * size;
        let member = |offset| list.get((first + offset) % list.len());
        let drawn = member(fastrand::usize(..size))?;
        if drawn.is_available(now) {
            return Some(Arc::clone(drawn));
        }
        let available = |count| (0..count).filter_map(member).filter(|it| it.is_available(now));
        let group: Vec<_> = available(size.min(list.len())).collect();
        let other = fastrand::choice(group).or_else(|| available(list.len()).next());
        Some(Arc::clone(other.unwrap_or(drawn)))
    }

    /// The endpoint that a persistent cookie names.
    pub fn named(&self, key: &[u8]) -> Option<Arc<Endpoint>> {
        let endpoints = self.endpoints.load();
        let key_of = |endpoint: &Arc<Endpoint>| {
            persistent_key(&self.name, endpoint.address).into_bytes().into()
        };
        let named =
            endpoints.named.get_or_init(|| endpoints.list.iter().map(key_of).zip(0..).collect());
        endpoints.list.get(*named.get(key)?).cloned()
    }

    /// Notes that an attempt was answered, and says whether that has ended an ejection.
    pub fn note_answer(&self, endpoint: &Endpoint, baseline: Baseline, now: Instant) -> bool {
        self.in_flight.note_answer();
        let is_restored = endpoint.health.note_answer(baseline);
        if is_restored {
            // Its timeouts would keep EWMA balancing away from it for minutes.
            endpoint.set_average(0.0, now);
            endpoint.set_average(self.endpoints.load().mean_average(now), now);
        }
        is_restored
    }

    /// Notes that an attempt failed. If that ejects its endpoint, gives for how long.
    pub fn note_fault(
        &self,
        endpoint: &Endpoint,
        baseline: Baseline,
        fault: Fault,
        now: Instant,
    ) -> Option<Duration> {
        let peers = || {
            let list = &self.endpoints.load().list;
            let peers = || list.iter().filter(|peer| peer.address != endpoint.address);
            Peers {
                answers: peers().fold(0, |sum, peer| sum.wrapping_add(peer.health.answers())),
                has_one_in_service: peers().any(|peer| peer.health.is_in_service()),
            }
        };
        endpoint.health.note_fault(baseline, fault, peers, now)
    }

    /// Whether some endpoint is in service, or due for a trial.
    pub fn has_available(&self, now: Instant) -> bool {
        self.endpoints.load().has_available(now)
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
    ring: OnceLock<Ring>,
    /// The index in `list` for each persistent cookie key.
    named: OnceLock<HashMap<Box<[u8]>, usize>>,
}

impl Endpoints {
    fn ring(&self) -> &Ring {
        self.ring
            .get_or_init(|| Ring::of(self.list.iter().map(|endpoint| endpoint.address.to_string())))
    }

    fn has_available(&self, now: Instant) -> bool {
        self.list.iter().any(|endpoint| endpoint.is_available(now))
    }

    /// The mean over the endpoints that are in service.
    fn mean_average(&self, now: Instant) -> f64 {
        let in_service = || self.list.iter().filter(|endpoint| endpoint.health.is_in_service());
        let sum: f64 = in_service().map(|endpoint| endpoint.average(now)).sum();
        sum / u32::try_from(in_service().count().max(1)).map_or(f64::MAX, f64::from)
    }

    /// The endpoints that are neither `tried` nor ejected. If there are none, the untried ones; if
    /// all were tried, those not ejected, or else all.
    fn candidates(&self, tried: &[SocketAddr], now: Instant) -> Vec<&Arc<Endpoint>> {
        let rank =
            |endpoint: &Endpoint| (tried.contains(&endpoint.address), !endpoint.is_available(now));
        let best = self.list.iter().map(|endpoint| rank(endpoint)).min();
        self.list.iter().filter(|endpoint| Some(rank(endpoint)) == best).collect()
    }

    /// One of the [`Self::candidates`], which usually takes a single draw.
    fn draw(&self, tried: &[SocketAddr], now: Instant) -> Option<&Arc<Endpoint>> {
        let is_fine = |endpoint: &&Arc<Endpoint>| {
            !tried.contains(&endpoint.address) && endpoint.is_available(now)
        };
        fastrand::choice(&self.list)
            .filter(is_fine)
            .or_else(|| fastrand::choice(self.candidates(tried, now)))
    }
}

#[cfg(test)]
mod tests;
