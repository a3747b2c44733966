//! The replica's side of a rate limit that all replicas share.
//!
//! Requests are always decided by the local buckets. Now and then the admitted ones are reported to
//! a store, whose buckets hold those of all replicas, and the local buckets are raised to match.

use std::cmp::Reverse;
use std::fmt;
use std::hash::BuildHasher;
use std::sync::PoisonError;
use std::sync::atomic::Ordering::{AcqRel, Release};
use std::time::Instant;

use foldhash::HashMap;
use md5::{Digest, Md5};

use super::{Limits, Rate};

/// The clients of one shard that can wait for a report.
const MAX_UNREPORTED: usize = 128;
/// Clients whose buckets were empty get only this many of those places, so that a flood of new keys
/// cannot hide the clients that are using up their limit.
const MAX_LIGHT: usize = MAX_UNREPORTED / 2;

/// The Valkey or Redis server through which replicas share rate limits.
#[derive(Clone, PartialEq, Eq)]
pub struct LimitStore {
    /// A `redis://` or `rediss://` URL, which may hold credentials.
    pub url: String,
    /// Its host and port, for messages.
    pub address: String,
    /// It replaces the password of the URL.
    pub password: Option<String>,
    /// The CAs that replace the system's for `rediss://`, as PEM.
    pub authorities: Option<Vec<u8>>,
}

impl fmt::Debug for LimitStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LimitStore").field("address", &self.address).finish_non_exhaustive()
    }
}

/// The requests of one client that this replica has admitted and not yet reported.
#[derive(Debug, Clone, Copy)]
pub struct Usage {
    /// How many they are.
    pub requests: u32,
    /// The client in this process's counters.
    client: u64,
    /// The client on every replica. It has a fixed length and does not show the key.
    digest: [u8; 16],
}

pub(super) type Unreported = HashMap<u64, Usage>;

impl Limits {
    /// Notes for the next report that a request with `key` was admitted. Returns true if it is the
    /// first since [`Self::take_usage`], in which case the caller must see that this is called again.
    pub fn note_usage(&self, key: &[u8]) -> bool {
        let client = self.counters.hasher.hash_one(key);
        let mut shard = self.counters.shard(client);
        let is_light = shard
            .buckets
            .peek(&client)
            .is_none_or(|(_, levels)| levels.iter().all(|&it| it <= 0.0));
        let has_room = shard.unreported.len() < if is_light { MAX_LIGHT } else { MAX_UNREPORTED };
        if let Some(usage) = shard.unreported.get_mut(&client) {
            usage.requests = usage.requests.saturating_add(1);
            return false;
        }
        if has_room {
            let digest = Md5::digest(key).into();
            shard.unreported.insert(client, Usage { requests: 1, client, digest });
        }
        !self.counters.awaits_report.swap(true, AcqRel)
    }

    /// Takes all that was noted, the client with the most requests first.
    pub fn take_usage(&self) -> Vec<Usage> {
        self.counters.awaits_report.store(false, Release);
        let mut all = Vec::new();
        for shard in &self.counters.shards {
            let mut shard = shard.lock().unwrap_or_else(PoisonError::into_inner);
            all.extend(std::mem::take(&mut shard.unreported).into_values());
        }
        all.sort_unstable_by_key(|usage| Reverse(usage.requests));
        all
    }

    /// The name in the store and the rate of each of a client's buckets. What the client chooses
    /// has a fixed length and comes last, so it cannot spell the bucket of another limit.
    pub fn shared_buckets(&self, usage: &Usage) -> impl Iterator<Item = (String, Rate)> {
        let client = const_hex::encode(usage.digest);
        self.rates.iter().enumerate().filter_map(move |(index, rate)| {
            let (name, rate) = (self.shared_as.as_ref()?, (*rate)?);
            Some((format!("hawsepipe:{name}:{index}:{}:{client}", rate.per_second), rate))
        })
    }

    /// Raises a client's buckets to the `requests` that the store's held at `then`, in the order of
    /// [`Self::shared_buckets`]. They may rise beyond the burst, so that an excess is paid back.
    pub fn catch_up(&self, usage: &Usage, requests: &[f64], then: Instant, now: Instant) {
        let mut shard = self.counters.shard(usage.client);
        let later = shard.unreported.get(&usage.client).map_or(0.0, |it| f64::from(it.requests));
        let Some((updated, levels)) = shard.buckets.peek_mut(&usage.client) else { return };
        let now = now.max(*updated);
        let drained = |rate: Rate, since| rate.per_second * now.duration_since(since).as_secs_f64();
        let buckets = levels.iter_mut().zip(self.rates).filter_map(|(it, rate)| Some((it, rate?)));
        for ((level, rate), requests) in buckets.zip(requests) {
            // A level does not count the first request.
            let of_all = requests - 1.0 + later - drained(rate, then);
            *level = (*level - drained(rate, *updated)).max(of_all);
        }
        *updated = now;
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::super::SHARDS;
    use super::*;

    /// One request a second, and five at once.
    fn shared(name: &str) -> Limits {
        let local = super::super::tests::limits([Some((1.0, 4.0)), None], None);
        Limits { shared_as: Some(name.into()), ..local }
    }

    fn pass(limits: &Limits, key: &[u8], now: Instant) -> bool {
        limits.admit(key, now).inspect(|_| _ = limits.note_usage(key)).is_ok()
    }

    fn passed(limits: &Limits, now: Instant) -> usize {
        (0..20).filter(|_| pass(limits, b"a", now)).count()
    }

    #[test]
    fn what_other_replicas_admitted_beyond_the_burst_is_paid_back() {
        let (limits, start) = (shared("a"), Instant::now());
        assert!(pass(&limits, b"a", start));
        limits.catch_up(&limits.take_usage()[0], &[15.0], start, start);
        let after = |seconds| passed(&limits, start + Duration::from_secs(seconds));
        assert_eq!([0, 10, 11, 13].map(after), [0, 0, 1, 2]);
    }

    #[test]
    fn requests_admitted_during_a_report_still_count() {
        let (limits, now) = (shared("a"), Instant::now());
        assert!(pass(&limits, b"a", now));
        let usage = limits.take_usage();
        assert!(pass(&limits, b"a", now));
        limits.catch_up(&usage[0], &[3.0], now, now);
        assert_eq!(passed(&limits, now), 1);
    }

    #[test]
    fn a_store_that_has_lost_its_counts_gives_no_new_allowance() {
        let (limits, now) = (shared("a"), Instant::now());
        assert_eq!(passed(&limits, now), 5);
        limits.catch_up(&limits.take_usage()[0], &[0.0], now, now);
        assert_eq!(passed(&limits, now), 0);
    }

    #[test]
    fn a_flood_of_keys_is_bounded_and_does_not_hide_a_heavy_client() {
        let (limits, now) = (shared("a"), Instant::now());
        assert!((0..20_000_u32).all(|key| pass(&limits, &key.to_be_bytes(), now)));
        assert_eq!(passed(&limits, now), 5);
        let usage = limits.take_usage();
        assert_eq!((usage.len(), usage[0].requests), (SHARDS * MAX_LIGHT + 1, 4));
    }

    #[test]
    fn only_the_first_request_after_a_report_asks_for_the_next() {
        let limits = shared("a");
        assert_eq!([b"a", b"a", b"b"].map(|key| limits.note_usage(key)), [true, false, false]);
        limits.take_usage();
        assert!(limits.note_usage(b"a"));
    }

    #[test]
    fn replicas_name_a_bucket_alike_and_no_key_spells_that_of_another_limit() {
        let bucket = |name, key: &[u8]| {
            let limits = shared(name);
            limits.note_usage(key);
            limits.shared_buckets(&limits.take_usage()[0]).next().unwrap().0
        };
        assert_eq!(bucket("a", b"b"), bucket("a", b"b"));
        assert_ne!(bucket("a", b"0:1:b"), bucket("a:0:1", b"b"));
    }
}
