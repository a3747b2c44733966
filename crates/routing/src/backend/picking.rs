//! Picking an endpoint: a method for each way of balancing, slow start, and turning to a backup.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::{Backend, Endpoint, HashBy, address_key, persistent_key};

/// The most endpoints in slow start that one pick passes over.
const MAX_PASSED_OVER: usize = 16;

impl Backend {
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
        self.better_of_two(tried, now, |endpoint| endpoint.score(now))
    }

    fn better_of_two<Cost: PartialOrd>(
        &self,
        tried: &[SocketAddr],
        now: Instant,
        cost: impl Fn(&Endpoint) -> Cost,
    ) -> Option<Arc<Endpoint>> {
        let endpoints = self.endpoints.load();
        let first = endpoints.draw(tried, now)?;
        let second = endpoints.draw(&[tried, &[first.address]].concat(), now)?;
        let is_better = cost(second) < cost(first)
            && !tried.contains(&second.address)
            && second.is_available(now);
        Some(Arc::clone(if is_better { second } else { first }))
    }

    /// The endpoint that `key` maps to on the consistent hash ring.
    pub fn on_ring(&self, key: &[u8]) -> Option<Arc<Endpoint>> {
        let endpoints = self.endpoints.load();
        endpoints.list.get(endpoints.ring().find(key)?).cloned()
    }

    /// As [`Self::on_ring`], but an ejected endpoint gives way to the next available one on the
    /// ring. No other key moves, and this one returns when the ejection ends.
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
        let keys_of = |(at, endpoint): (usize, &Arc<Endpoint>)| {
            let keys =
                [persistent_key(&self.name, endpoint.address), address_key(endpoint.address)];
            keys.map(|key| (key.into_bytes().into(), at))
        };
        let named = endpoints
            .named
            .get_or_init(|| endpoints.list.iter().enumerate().flat_map(keys_of).collect());
        endpoints.list.get(*named.get(key)?).cloned()
    }

    /// The endpoint with the fewest requests in progress, and of several the next in turn. Those
    /// that are neither `tried` nor ejected are preferred.
    pub fn least_busy(&self, tried: &[SocketAddr], now: Instant) -> Option<Arc<Endpoint>> {
        let list = &self.endpoints.load().list;
        let first = self.turn.fetch_add(1, Relaxed).checked_rem(list.len())?;
        let in_turn = list.iter().skip(first).chain(list.iter().take(first)).enumerate();
        let (skipped, endpoint) = in_turn.min_by_key(|(_, it)| {
            (tried.contains(&it.address), !it.is_available(now), it.active())
        })?;
        // Otherwise the endpoint after a busy one would take two turns.
        self.turn.fetch_add(skipped, Relaxed);
        Some(Arc::clone(endpoint))
    }

    /// Of two random endpoints, the one with fewer requests in progress.
    pub fn less_busy_of_two(&self, tried: &[SocketAddr], now: Instant) -> Option<Arc<Endpoint>> {
        self.better_of_two(tried, now, Endpoint::active)
    }

    /// Calls `pick`, which prefers endpoints that it is not given, so that one in slow start is
    /// passed over with a chance that shrinks as it warms up.
    pub fn with_slow_start(
        &self,
        tried: &[SocketAddr],
        now: Instant,
        pick: impl Fn(&Self, &[SocketAddr], Instant) -> Option<Arc<Endpoint>>,
    ) -> Option<Arc<Endpoint>> {
        let first = pick(self, tried, now)?;
        let Some(length) = self.options().map(|it| it.slow_start).filter(|it| !it.is_zero()) else {
            return Some(first);
        };
        let is_taken = |endpoint: &Endpoint| fastrand::f64() < endpoint.warmth(length, now);
        if is_taken(&first) {
            return Some(first);
        }
        let mut avoided = [tried, &[first.address]].concat();
        for _ in 0..MAX_PASSED_OVER {
            let next = pick(self, &avoided, now)?;
            if avoided.contains(&next.address) || !next.is_available(now) {
                break;
            }
            if is_taken(&next) {
                return Some(next);
            }
            avoided.push(next.address);
        }
        Some(first)
    }

    /// The backend to pick from: this one, or its backup if every endpoint here is `tried`, ejected
    /// or unhealthy.
    pub fn or_backup(&self, tried: &[SocketAddr], now: Instant) -> &Self {
        let Some(backup) = self.backup() else { return self };
        let has_fresh = |backend: &Self| {
            let list = &backend.endpoints.load().list;
            list.iter().any(|it| it.is_available(now) && !tried.contains(&it.address))
        };
        let is_empty = || self.endpoints.load().list.is_empty();
        if !has_fresh(self) && (has_fresh(backup) || is_empty()) { backup } else { self }
    }
}
