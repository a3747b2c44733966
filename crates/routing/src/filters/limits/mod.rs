//! Limits on a client's requests, with nginx's arithmetic.

mod sharing;

use std::hash::BuildHasher;
use std::net::IpAddr;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use http::StatusCode;
use lru::LruCache;

pub use self::sharing::{LimitStore, Usage};
use super::addresses::AddressSet;
use crate::cache;
use crate::log_level::LogLevel;
use crate::template::Template;

/// Counters are split into this many shards, so that workers seldom contend for a lock.
const SHARDS: usize = 16;
/// The clients that one shard remembers: 131,072 in all, in at most 13 MiB.
const CLIENTS: usize = 8192;

/// Rate and concurrency limits, whose counters several rules may share.
#[derive(Debug, Clone)]
pub struct Limits {
    /// What tells clients apart. An empty key has no limit, unless `falls_back_to_address`.
    pub key: Template,
    /// A request with an empty key is counted under its client's address.
    pub falls_back_to_address: bool,
    /// Clients that have no limit.
    pub exempt: Option<AddressSet>,
    /// The per-second and per-minute rate limits. A request must pass both.
    pub rates: [Option<Rate>; 2],
    /// The most concurrent requests of one client.
    pub in_progress: Option<u64>,
    /// The status of a request that exceeds a rate limit.
    pub rate_status: StatusCode,
    /// The status of a request that exceeds the concurrency limit.
    pub in_progress_status: StatusCode,
    /// Each client's usage. The counters outlive a table, and all workers share them.
    pub counters: Arc<LimitCounters>,
    /// The name under which all replicas count the rates in the store; `None` counts them in each.
    pub shared_as: Option<Arc<str>>,
    /// A request over a limit is only logged.
    pub is_dry_run: bool,
    /// The severity of the line that is logged for such a request.
    pub log_level: LogLevel,
}

/// A leaky bucket.
#[derive(Debug, Clone, Copy)]
pub struct Rate {
    /// How fast it drains.
    pub per_second: f64,
    /// The bucket's capacity: how many requests may exceed the rate.
    pub burst: f64,
    /// Requests beyond this many over the rate wait for their turn; `None` lets all pass at once.
    pub delay_after: Option<f64>,
}

/// What clients have used.
#[derive(Debug, Default)]
pub struct LimitCounters {
    hasher: std::hash::RandomState,
    shards: [Mutex<Shard>; SHARDS],
    /// Some shard has usage that the store has not been told.
    awaits_report: AtomicBool,
}

/// Counts one request against the concurrency limit until it is dropped.
#[derive(Debug)]
pub struct Permit {
    counters: Arc<LimitCounters>,
    client: u64,
}

/// What a request gets that is within its limits.
#[derive(Debug)]
pub struct Admission {
    /// How long it must wait for its turn.
    pub delay: Duration,
    /// Present if there is a concurrency limit.
    pub permit: Option<Permit>,
}

impl Limits {
    /// Whether `client` has no limit.
    pub fn exempts(&self, client: IpAddr) -> bool {
        self.exempt.as_ref().is_some_and(|set| set.contains(client))
    }

    /// Whether it has a rate that all replicas share.
    pub fn is_shared(&self) -> bool {
        self.shared_as.is_some() && self.rates.iter().any(Option::is_some)
    }

    /// Counts a request, unless it is over a limit.
    pub fn admit(&self, key: &[u8], now: Instant) -> Result<Admission, StatusCode> {
        let client = self.counters.hasher.hash_one(key);
        let mut shard = self.counters.shard(client);
        let mut delay = Duration::ZERO;
        if self.rates.iter().any(Option::is_some) {
            let levels = match shard.buckets.get(&client) {
                Some((then, levels)) => self
                    .raised(*levels, now.saturating_duration_since(*then).as_secs_f64())
                    .ok_or(self.rate_status)?,
                None => [0.0; 2],
            };
            shard.buckets.put(client, (now, levels));
            delay = self.delay(levels);
        }
        let Some(limit) = self.in_progress else { return Ok(Admission { delay, permit: None }) };
        let count = shard.in_progress.entry(client).or_default();
        if *count >= limit {
            return Err(self.in_progress_status);
        }
        *count += 1;
        Ok(Admission {
            delay,
            permit: Some(Permit { counters: Arc::clone(&self.counters), client }),
        })
    }

    fn delay(&self, levels: [f64; 2]) -> Duration {
        let delay = |(level, rate): (f64, Option<Rate>)| {
            Duration::try_from_secs_f64((level - rate?.delay_after?) / rate?.per_second).ok()
        };
        levels.into_iter().zip(self.rates).filter_map(delay).max().unwrap_or_default()
    }

    fn raised(&self, mut levels: [f64; 2], seconds: f64) -> Option<[f64; 2]> {
        for (level, rate) in levels.iter_mut().zip(self.rates) {
            let Some(rate) = rate else { continue };
            *level = Some((*level - rate.per_second * seconds + 1.0).max(0.0))
                .filter(|&level| level <= rate.burst)?;
        }
        Some(levels)
    }
}

impl LimitCounters {
    fn shard(&self, client: u64) -> MutexGuard<'_, Shard> {
        let [first, ..] = &self.shards;
        let shard = self.shards.get(usize::from(client.to_le_bytes()[0]) % SHARDS).unwrap_or(first);
        shard.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let in_progress = &mut self.counters.shard(self.client).in_progress;
        if let Some(count @ 2..) = in_progress.remove(&self.client) {
            in_progress.insert(self.client, count - 1);
        }
    }
}

#[derive(Debug)]
struct Shard {
    /// The time of each client's last accepted request, and its buckets' levels then.
    buckets: LruCache<u64, (Instant, [f64; 2]), std::hash::RandomState>,
    in_progress: HashMap<u64, u64>,
    unreported: sharing::Unreported,
}

impl Default for Shard {
    fn default() -> Self {
        Self {
            buckets: cache::lru(CLIENTS),
            in_progress: HashMap::default(),
            unreported: HashMap::default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    pub(super) fn limits(rates: [Option<(f64, f64)>; 2], in_progress: Option<u64>) -> Limits {
        Limits {
            key: Template::default(),
            falls_back_to_address: false,
            exempt: None,
            shared_as: None,
            rates: rates.map(|rate| {
                rate.map(|(per_second, burst)| Rate { per_second, burst, delay_after: None })
            }),
            in_progress,
            rate_status: StatusCode::TOO_MANY_REQUESTS,
            in_progress_status: StatusCode::SERVICE_UNAVAILABLE,
            is_dry_run: false,
            log_level: LogLevel::Warn,
            counters: Arc::default(),
        }
    }

    #[test]
    fn the_burst_and_one_more_pass_at_once_and_a_refusal_charges_neither_rate() {
        let (limits, start) =
            (limits([Some((1.0, 1.0)), Some((2.0 / 60.0, 2.0))], None), Instant::now());
        let passed = |seconds| {
            (0..9)
                .filter(|_| limits.admit(b"a", start + Duration::from_secs(seconds)).is_ok())
                .count()
        };
        assert_eq!([0, 5, 10, 29, 31, 59, 61].map(passed), [2, 1, 0, 0, 1, 0, 1]);
        assert!(limits.admit(b"b", start).is_ok());
    }

    #[test]
    fn a_permit_is_free_again_when_its_request_ends() {
        let limits = limits([None, None], Some(2));
        let admit = || limits.admit(b"a", Instant::now());
        let (first, _second) = (admit().unwrap(), admit().unwrap());
        assert_eq!(admit().err(), Some(StatusCode::SERVICE_UNAVAILABLE));
        drop(first);
        assert!(admit().is_ok());
    }

    #[test]
    fn a_request_over_the_rate_waits_for_its_turn_once_the_undelayed_ones_are_used() {
        let rates = [Some(Rate { per_second: 2.0, burst: 4.0, delay_after: Some(1.0) }), None];
        let (limits, now) = (Limits { rates, ..limits([None, None], None) }, Instant::now());
        let delays = [(); 6].map(|()| limits.admit(b"a", now).ok().map(|it| it.delay.as_millis()));
        assert_eq!(delays, [Some(0), Some(0), Some(500), Some(1000), Some(1500), None]);
    }
}
