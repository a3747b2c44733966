//! What is counted of one endpoint, for metrics. The counts go when the endpoint does.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, MutexGuard, PoisonError};
use std::time::Duration;

use super::{Backend, Endpoint};

/// The upper bounds of the buckets of response times, in milliseconds.
#[rustfmt::skip]
pub const LATENCY_BOUNDS: [u32; 25] = [
    1, 2, 3, 4, 5, 10, 20, 30, 40, 50, 100, 200, 300, 400, 500,
    1000, 2000, 3000, 4000, 5000, 10_000, 20_000, 30_000, 40_000, 50_000,
];

/// The counts of one endpoint.
#[derive(Debug, Clone, Default)]
pub struct Statistics {
    /// The attempts that have ended, by their status.
    pub attempts: BTreeMap<u16, Latencies>,
    /// How many of them were answered.
    pub answered: u64,
    /// The sum of the times until those answers began.
    pub header_time: Duration,
    /// The failures that count against it.
    pub fails: u64,
    /// How often it was ejected.
    pub ejections: u64,
    /// The probes of its active health check.
    pub probes: u64,
    /// Those of them that failed.
    pub failed_probes: u64,
    /// How often they made it unhealthy.
    pub times_unhealthy: u64,
}

/// A histogram of response times.
#[derive(Debug, Clone, Default)]
pub struct Latencies {
    /// The sum of all times.
    pub sum: Duration,
    /// The count of each of [`LATENCY_BOUNDS`] (not cumulative), and last the count above them all.
    pub counts: [u64; LATENCY_BOUNDS.len() + 1],
}

/// One endpoint at one moment.
#[derive(Debug)]
pub struct EndpointReport {
    /// Its address.
    pub address: SocketAddr,
    /// No active health check keeps it out of service.
    pub is_healthy: bool,
    /// It is ejected, and not yet due for a trial.
    pub is_ejected: bool,
    /// Its requests in progress.
    pub active: u32,
    /// Its counts.
    pub statistics: Statistics,
}

impl Endpoint {
    /// Its counts, if its backend is measured.
    pub(super) fn statistics(&self) -> Option<MutexGuard<'_, Statistics>> {
        Some(self.statistics.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Counts an attempt that took `time`, and `header_time` until its answer began.
    pub fn count_attempt(&self, status: u16, header_time: Option<Duration>, time: Duration) {
        let Some(mut statistics) = self.statistics() else { return };
        statistics.answered += u64::from(header_time.is_some());
        statistics.header_time += header_time.unwrap_or_default();
        let latencies = statistics.attempts.entry(status).or_default();
        let bucket = LATENCY_BOUNDS.partition_point(|&it| Duration::from_millis(it.into()) < time);
        latencies.counts.iter_mut().skip(bucket).take(1).for_each(|count| *count += 1);
        latencies.sum += time;
    }
}

impl Backend {
    /// Each endpoint of a backend that has options, in service or not.
    pub fn reports(&self) -> Vec<EndpointReport> {
        let report = |(endpoint, is_healthy): (Arc<Endpoint>, bool)| EndpointReport {
            address: endpoint.address,
            is_healthy,
            is_ejected: !endpoint.is_available(std::time::Instant::now()),
            active: endpoint.active(),
            statistics: endpoint.statistics().as_deref().cloned().unwrap_or_default(),
        };
        self.roster.iter().flat_map(|roster| roster.listed()).map(report).collect()
    }
}
