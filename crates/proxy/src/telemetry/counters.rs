//! Each worker's counts. Only their worker writes them, and they are added up when they are read.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use hawsepipe_routing::reason::Reason;

use super::metrics::AllSeries;
use crate::system::lock;
pub use crate::tls::refusal::TlsRefusal;

/// Something that is counted.
#[derive(Debug, Clone, Copy)]
pub enum Counter {
    /// Connections that were accepted on the HTTP and HTTPS ports.
    Accepted,
    /// Accepted connections that have ended.
    Closed,
    /// Requests.
    Requests,
    /// Times that a connection went from idle to serving.
    BecameActive,
    /// Times that a connection went from serving to idle.
    BecameIdle,
    /// Requests that ended with a status from 400 to 499.
    ClientErrors,
    /// Requests that ended with a status of 500 or more.
    ServerErrors,
    /// Attempts after a request's first.
    Retries,
    /// TLS handshakes with clients that failed.
    FailedHandshakes,
    /// Connections to backends that were opened.
    Opened,
    /// Requests that went over a pooled backend connection.
    Reused,
    /// Backend connections that are in the pool now.
    Pooled,
    /// Lines of the access log that were lost.
    DroppedLines,
    /// HTTP/2 and HTTP/3 connections that were closed for flooding.
    Floods,
    /// Requests that were not copied to their mirror.
    DroppedMirrors,
    /// Rounds of a worker's housekeeping, which runs twice a second unless the worker is stuck.
    Heartbeats,
    /// Blocks of memory that the worker had allocated when its latest request ended.
    Allocations,
    /// Probes of active health checks.
    Probes,
    /// Probes of active health checks that failed.
    FailedProbes,
    /// OIDC sessions whose tokens were refreshed.
    SessionRefreshes,
    /// Spans that were dropped because the queue for the collector was full, or their export failed.
    DroppedSpans,
}

const COUNTS: usize = Counter::DroppedSpans as usize + 1;

/// Durations are told apart in microseconds, in four steps for each doubling, up to an hour.
const DOUBLINGS: usize = 32;
const STEPS: u32 = 4;

#[derive(Default)]
pub(crate) struct Counters {
    counts: [AtomicU64; COUNTS],
    own_responses: ByReason,
    tls_refusals: [AtomicU64; TlsRefusal::ALL.len()],
    durations: [[AtomicU64; STEPS as usize]; DOUBLINGS],
    /// Only a scrape ever waits for this lock, or makes its worker wait.
    series: Mutex<AllSeries>,
}

struct ByReason([AtomicU64; Reason::ALL.len()]);

impl Default for ByReason {
    fn default() -> Self {
        Self([const { AtomicU64::new(0) }; Reason::ALL.len()])
    }
}

impl Counters {
    pub(crate) fn add(&self, count: Counter, more: u64) {
        self.set(count, self.get(count) + more);
    }

    pub(crate) fn set(&self, count: Counter, value: u64) {
        self.counts.get(count as usize).inspect(|counter| counter.store(value, Relaxed));
    }

    /// Counts the end of a request. A tunnel's length is no latency.
    pub(crate) fn add_ended(&self, status: u16, duration: Duration) {
        match status {
            101 => return,
            400..500 => self.add(Counter::ClientErrors, 1),
            500.. => self.add(Counter::ServerErrors, 1),
            _ => {}
        }
        let micros = u32::try_from(duration.as_micros()).unwrap_or(u32::MAX).max(STEPS);
        let doubling = micros.ilog2();
        let step = (micros >> (doubling - STEPS.ilog2())) - STEPS;
        if let Some(counter) = self.durations.as_flattened().get((doubling * STEPS + step) as usize)
        {
            counter.store(counter.load(Relaxed) + 1, Relaxed);
        }
    }

    /// Counts a request that the proxy has answered itself.
    pub(crate) fn add_own_response(&self, reason: Reason) {
        if let Some(counter) = self.own_responses.0.get(reason as usize) {
            counter.store(counter.load(Relaxed) + 1, Relaxed);
        }
    }

    /// Counts a handshake in which the client offered nothing that fits.
    pub(crate) fn add_tls_refusal(&self, refusal: TlsRefusal) {
        if let Some(counter) = self.tls_refusals.get(refusal as usize) {
            counter.store(counter.load(Relaxed) + 1, Relaxed);
        }
    }

    fn get(&self, count: Counter) -> u64 {
        self.counts.get(count as usize).map_or(0, |counter| counter.load(Relaxed))
    }

    pub(crate) fn series(&self) -> MutexGuard<'_, AllSeries> {
        lock(&self.series)
    }
}

/// The counts of all workers.
#[derive(Clone, Default)]
pub struct Totals(pub(crate) Arc<[Arc<Counters>]>);

impl Totals {
    /// One count.
    pub fn of(&self, count: Counter) -> u64 {
        self.0.iter().map(|counters| counters.get(count)).sum()
    }

    /// One count, for each worker.
    pub fn by_worker(&self, count: Counter) -> Vec<u64> {
        self.0.iter().map(|counters| counters.get(count)).collect()
    }

    /// How many requests the proxy has answered itself for `reason`.
    pub fn own_responses(&self, reason: Reason) -> u64 {
        let counters =
            self.0.iter().filter_map(|worker| worker.own_responses.0.get(reason as usize));
        counters.map(|counter| counter.load(Relaxed)).sum()
    }

    /// How many TLS handshakes were refused for this cause.
    pub fn tls_refusals(&self, refusal: TlsRefusal) -> u64 {
        let counters = self.0.iter().filter_map(|worker| worker.tls_refusals.get(refusal as usize));
        counters.map(|counter| counter.load(Relaxed)).sum()
    }

    /// How many requests took up to each number of microseconds, and longer than the one before.
    /// Empty steps are left out.
    pub fn durations(&self) -> Vec<(u64, u64)> {
        let step = |index: usize| {
            let counters =
                self.0.iter().filter_map(|counters| counters.durations.as_flattened().get(index));
            let (doubling, step) = (index / STEPS as usize, index % STEPS as usize);
            let bound = ((u64::from(STEPS) + step as u64 + 1) << doubling) / u64::from(STEPS);
            (bound, counters.map(|counter| counter.load(Relaxed)).sum())
        };
        (0..DOUBLINGS * STEPS as usize).map(step).filter(|&(_, count)| count > 0).collect()
    }

    /// Open connections, those of them that are serving, and the others.
    pub fn connections(&self) -> [u64; 3] {
        let active = self.of(Counter::Accepted).saturating_sub(self.of(Counter::Closed));
        let writing =
            self.of(Counter::BecameActive).saturating_sub(self.of(Counter::BecameIdle)).min(active);
        [active, writing, active - writing]
    }

    /// The text of nginx's `stub_status`.
    pub fn stub_status(&self) -> String {
        let ([active, writing, idle], accepted, requests) =
            (self.connections(), self.of(Counter::Accepted), self.of(Counter::Requests));
        format!(
            "Active connections: {active} \nserver accepts handled requests\n {accepted} {accepted} {requests} \nReading: 0 Writing: {writing} Waiting: {idle} \n"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_is_counted_under_a_bound_at_most_a_quarter_above_it() {
        let totals = Totals([Arc::<Counters>::default()].into());
        for (status, micros) in
            [(200, 0), (200, 1000), (404, 1023), (502, 1024), (101, 9), (200, u64::MAX)]
        {
            totals.0[0].add_ended(status, Duration::from_micros(micros));
        }
        assert_eq!(totals.durations(), [(5, 1), (1024, 2), (1280, 1), (1 << 32, 1)]);
        assert_eq!([totals.of(Counter::ClientErrors), totals.of(Counter::ServerErrors)], [1, 1]);
    }
}
