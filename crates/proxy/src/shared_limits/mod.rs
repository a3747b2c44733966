//! Reporting shared rate limits to the store, from a thread that runs only while there is one.
//!
//! No request waits for it. While the store is down nothing is noted for it: paying back the excess
//! of a whole outage afterwards would lock clients out.

mod store;

use std::cmp::Reverse;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{mem, thread};

use hawsepipe_routing::filters::{LimitStore, Limits, Usage};
use redis::RedisResult;

use self::store::{Addition, Connection};
use crate::system::lock;

/// The pause between two reports.
const INTERVAL: Duration = Duration::from_millis(100);
/// The pause after a failure, and between two probes of an idle connection.
const RETRY: Duration = Duration::from_secs(1);
/// The most clients in one report.
const MAX_CLIENTS: usize = 256;

/// How the sharing of rate limits is doing.
#[derive(Debug, Clone, Copy)]
pub struct LimitStoreStatus {
    /// The store answered the last call.
    pub is_up: bool,
    /// The calls that have failed.
    pub failures: u64,
    /// The requests that were noted and did not fit into a report.
    pub unreported: u64,
}

/// The handle of the thread, which ends when this is dropped.
#[derive(Default)]
pub(crate) struct SharedLimits(Arc<Reporter>);

#[derive(Default)]
struct Reporter {
    target: Mutex<Target>,
    /// The limits that have something to report, each once.
    due: Mutex<Vec<Arc<Limits>>>,
    is_up: AtomicBool,
    failures: AtomicU64,
    unreported: AtomicU64,
}

#[derive(Default)]
struct Target {
    store: Option<LimitStore>,
    has_thread: bool,
}

impl SharedLimits {
    /// Reports to `store` from now on.
    pub(crate) fn follow(&self, store: Option<&LimitStore>) {
        let mut target = lock(&self.0.target);
        target.store = store.cloned();
        if store.is_some() && !target.has_thread {
            let reporter = Arc::clone(&self.0);
            let started =
                thread::Builder::new().name("limits".into()).spawn(move || reporter.run());
            target.has_thread = started
                .inspect_err(|error| tracing::error!("cannot start sharing rate limits: {error}"))
                .is_ok();
        }
    }

    /// Notes that `limits` have admitted a request with `key`, if they are shared.
    pub(crate) fn note(&self, limits: &Arc<Limits>, key: &[u8]) {
        if limits.is_shared() && self.0.is_up.load(Relaxed) && limits.note_usage(key) {
            lock(&self.0.due).push(Arc::clone(limits));
        }
    }

    /// `None` without a store.
    pub(crate) fn status(&self) -> Option<LimitStoreStatus> {
        lock(&self.0.target).store.is_some().then(|| LimitStoreStatus {
            is_up: self.0.is_up.load(Relaxed),
            failures: self.0.failures.load(Relaxed),
            unreported: self.0.unreported.load(Relaxed),
        })
    }
}

impl Drop for SharedLimits {
    fn drop(&mut self) {
        self.follow(None);
    }
}

impl Reporter {
    fn run(&self) {
        let mut last_complaint = None;
        while let Some(store) = self.next_store() {
            let outcome = self.serve(&store);
            let was_up = self.is_up.swap(false, Relaxed);
            self.take_usage();
            let Err(error) = outcome else { continue };
            self.failures.fetch_add(1, Relaxed);
            let complaint = format!("the rate limit store at {} fails: {error}", store.address);
            if was_up || last_complaint.as_ref() != Some(&complaint) {
                tracing::warn!("{complaint}; each replica limits by itself");
            }
            last_complaint = Some(complaint);
            thread::sleep(RETRY);
        }
    }

    /// The store to report to. After `None` the thread must end, since `follow` may start another.
    fn next_store(&self) -> Option<LimitStore> {
        let mut target = lock(&self.target);
        target.has_thread = target.store.is_some();
        target.store.clone()
    }

    /// Reports over one connection, until it fails or the settings name another store.
    fn serve(&self, store: &LimitStore) -> RedisResult<()> {
        let mut connection = Connection::open(store)?;
        connection.probe()?;
        // Requests may have been noted just as the last connection failed.
        self.take_usage();
        self.is_up.store(true, Relaxed);
        tracing::info!("sharing rate limits through the store at {}", store.address);
        let (mut taken, mut called) = (Instant::now(), Instant::now());
        while lock(&self.target).store.as_ref() == Some(store) {
            thread::sleep(INTERVAL);
            let period = mem::replace(&mut taken, Instant::now()).elapsed();
            let usage = self.take_usage();
            if !usage.is_empty() {
                self.report(&mut connection, &usage, period)?;
            } else if called.elapsed() >= RETRY {
                connection.probe()?;
            } else {
                continue;
            }
            called = taken;
        }
        Ok(())
    }

    fn take_usage(&self) -> Vec<(Arc<Limits>, Vec<Usage>)> {
        let due = mem::take(&mut *lock(&self.due));
        due.into_iter().map(|limits| (Arc::clone(&limits), limits.take_usage())).collect()
    }

    fn report(
        &self,
        connection: &mut Connection,
        usage: &[(Arc<Limits>, Vec<Usage>)],
        period: Duration,
    ) -> RedisResult<()> {
        let mut clients = by_priority(usage);
        let left_out = clients.split_off(MAX_CLIENTS.min(clients.len()));
        self.unreported
            .fetch_add(left_out.iter().map(|it| u64::from(it.1.requests)).sum(), Relaxed);
        let additions = clients.iter().flat_map(|(limits, usage)| {
            limits.shared_buckets(usage).map(|(bucket, rate)| Addition {
                bucket,
                requests: usage.requests,
                per_second: rate.per_second,
            })
        });
        let (additions, sent) = (additions.collect::<Vec<_>>(), Instant::now());
        let held = connection.add(&additions, period)?;
        let (mut rest, now) = (held.as_slice(), Instant::now());
        for (limits, usage) in clients {
            let Some(own) = rest.split_off(..limits.rates.iter().flatten().count()) else { break };
            limits.catch_up(usage, own, sent, now);
        }
        Ok(())
    }
}

/// Each limit's heaviest client, then each one's second, and so on. A limit with many clients
/// therefore cannot keep another's out of a report.
fn by_priority(usage: &[(Arc<Limits>, Vec<Usage>)]) -> Vec<(&Limits, &Usage)> {
    let ranked = usage.iter().flat_map(|(limits, clients)| {
        clients.iter().enumerate().map(move |(rank, usage)| (rank, &**limits, usage))
    });
    let mut ranked: Vec<_> = ranked.collect();
    ranked.sort_unstable_by_key(|(rank, _, usage)| (*rank, Reverse(usage.requests)));
    ranked.into_iter().map(|(_, limits, usage)| (limits, usage)).collect()
}
