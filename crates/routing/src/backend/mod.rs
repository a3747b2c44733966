//! Backends and their endpoints: the state that outlives a table.
//!
//! Endpoints change far more often than rules, so they are swapped in place. What the balancer has
//! learnt about an endpoint stays with it for as long as it is listed.

mod active_check;
mod affinity;
mod balance;
mod directory;
mod endpoint;
mod health;
mod in_flight;
mod limits;
mod picking;
mod picks;
mod ring;
mod roster;
mod rotation;
mod split;
mod statistics;
mod upstream;

pub use self::active_check::*;
pub use self::affinity::*;
pub use self::balance::*;
pub use self::directory::*;
pub use self::endpoint::*;
pub use self::health::{Baseline, Fault, ejected_endpoints, ejections};
pub use self::in_flight::InFlight;
pub use self::limits::{EndpointLimits, Exclusive};
pub use self::picks::Picks;
pub use self::roster::{
    BackendOptions, ProbeTarget, begin_probing, poll_probe_targets, unhealthy_endpoints,
};
pub use self::rotation::Rotation;
pub use self::split::*;
pub use self::statistics::{EndpointReport, LATENCY_BOUNDS, Latencies, Statistics};
pub use self::upstream::*;

use std::net::SocketAddr;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use foldhash::HashMap;

use self::health::Peers;
use self::ring::Ring;
use self::roster::Roster;

/// A named set of endpoints.
#[derive(Debug)]
pub struct Backend {
    name: Box<str>,
    /// Those that the balancer picks from, which fail no active health check.
    endpoints: ArcSwap<Endpoints>,
    /// Present if it has any [`BackendOptions`].
    roster: Option<Box<Roster>>,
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
            roster: None,
            turn: AtomicUsize::new(0),
            why_empty: Mutex::default(),
            in_flight: InFlight::new(),
        }
    }

    /// A backend with `options`, and without endpoints.
    pub fn with_options(name: &str, options: BackendOptions) -> Arc<Self> {
        Arc::new_cyclic(|own| Self {
            roster: (options != BackendOptions::default())
                .then(|| Box::new(Roster::new(options, own.clone()))),
            ..Self::new(name)
        })
    }

    /// Its options, unless they are the default ones.
    pub fn options(&self) -> Option<&BackendOptions> {
        self.roster.as_ref().map(|roster| &roster.options)
    }

    fn backup(&self) -> Option<&Self> {
        self.options()?.backup.as_deref()
    }

    /// Takes over from the backend that the same Service port had under other options, so that
    /// editing a health check neither empties the backend nor revives an unhealthy endpoint.
    pub fn succeed(&self, earlier: &Self) {
        self.roster.iter().for_each(|roster| roster.inherit(self, earlier));
    }

    /// Ends its active health check. A request in flight, such as a WebSocket, may keep a backend for
    /// days after the last table has let go of it.
    pub fn retire(&self) {
        self.roster.iter().for_each(|roster| roster.retire(self));
    }

    /// The name that logs and cookies use.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether there is anywhere to send a request.
    pub fn has_endpoints(&self) -> bool {
        !self.endpoints.load().list.is_empty() || self.backup().is_some_and(Self::has_endpoints)
    }

    /// Whether it or its backup has any endpoint, even one that fails its health check.
    pub fn lists_endpoints(&self) -> bool {
        self.health().next().is_some() || self.backup().is_some_and(Self::lists_endpoints)
    }

    /// Why it has no endpoints, as a clause, if it has none and the cause is known.
    pub fn why_empty(&self) -> Option<&'static str> {
        let is_failing = self.roster.is_some() && !self.has_endpoints() && self.lists_endpoints();
        let given = *self.why_empty.lock().unwrap_or_else(PoisonError::into_inner);
        given.or(is_failing.then_some("no endpoint passes its health check"))
    }

    /// Sets what [`Self::why_empty`] says.
    pub fn set_why_empty(&self, cause: Option<&'static str>) {
        *self.why_empty.lock().unwrap_or_else(PoisonError::into_inner) = cause;
    }

    /// The current addresses in order, without those that fail an active health check.
    pub fn addresses(&self) -> Vec<SocketAddr> {
        self.endpoints.load().list.iter().map(|endpoint| endpoint.address).collect()
    }

    /// The current addresses in order, each with whether it is ejected or unhealthy.
    pub fn health(&self) -> impl Iterator<Item = (SocketAddr, bool)> + use<> {
        let endpoints = self.endpoints.load_full();
        let listed = self.roster.as_ref().map(|roster| roster.listed());
        (0_usize..).map_while(move |index| {
            let (endpoint, is_healthy) = match &listed {
                Some(listed) => listed.get(index).map(|(it, is_healthy)| (it, *is_healthy))?,
                None => (endpoints.list.get(index)?, true),
            };
            Some((endpoint.address, !is_healthy || !endpoint.health.is_in_service()))
        })
    }

    /// Replaces the endpoints. They are sorted, so that every replica holds the same list.
    pub fn set_addresses(&self, mut addresses: Vec<SocketAddr>) {
        addresses.sort_unstable();
        addresses.dedup();
        if let Some(roster) = &self.roster {
            return roster.set_addresses(self, &addresses);
        }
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
        self.store(addresses.into_iter().map(kept_or_new).collect(), true);
    }

    fn store(&self, list: Box<[Arc<Endpoint>]>, prepares_ring: bool) {
        let new = Endpoints { list, ..Endpoints::default() };
        if prepares_ring && self.endpoints.load().ring.get().is_some() {
            // The hash ring is in use, so build the new one now rather than during a request.
            new.ring();
        }
        self.endpoints.store(Arc::new(new));
    }

    /// Notes that an attempt was answered, and says whether that has ended an ejection.
    pub fn note_answer(&self, endpoint: &Endpoint, baseline: Baseline, now: Instant) -> bool {
        self.in_flight.note_answer();
        let is_restored = endpoint.health.note_answer(baseline);
        if is_restored {
            endpoint.begin_slow_start(now);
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
        if let Some(Exclusive { limits, .. }) = self.exclusive() {
            let is_alone = self.endpoint_count() == 1;
            let max_fails = if is_alone { 0 } else { limits.max_fails };
            let limits = EndpointLimits { max_fails, ..*limits };
            let ejection = endpoint.health.count_failure(baseline, limits, now);
            if let Some(mut statistics) = endpoint.statistics() {
                statistics.fails += 1;
                statistics.ejections += u64::from(ejection.is_some());
            }
            return ejection;
        }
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

    /// Whether some endpoint, here or in the backup, is not among `tried`.
    pub fn has_untried(&self, tried: &[SocketAddr]) -> bool {
        self.endpoints.load().list.iter().any(|endpoint| !tried.contains(&endpoint.address))
            || self.backup().is_some_and(|backup| backup.has_untried(tried))
    }

    /// How many endpoints there are, with the backup's.
    pub fn endpoint_count(&self) -> usize {
        self.endpoints.load().list.len() + self.backup().map_or(0, Self::endpoint_count)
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
