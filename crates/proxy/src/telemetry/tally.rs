//! Each worker's counts. Only their worker writes them, and they are added up when they are read.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::metrics::AllSeries;

/// Something that is counted.
#[derive(Debug, Clone, Copy)]
pub enum Count {
    /// Connections that were accepted on the HTTP and HTTPS ports.
    Accepted,
    /// Those of them that have ended.
    Closed,
    /// Requests.
    Requests,
    /// Times that a connection went from idle to serving.
    Woken,
    /// Times that one went back.
    Rested,
    /// Attempts after a request's first.
    Retries,
    /// TLS handshakes with clients that failed.
    FailedHandshakes,
    /// Connections to backends that were opened.
    Opened,
    /// Requests that went over a pooled one.
    Reused,
    /// Those that are pooled now.
    Pooled,
    /// Lines of the access log that were lost.
    DroppedLines,
    /// HTTP/2 connections that were closed for flooding.
    Floods,
    /// Requests that were not copied to their mirror.
    DroppedCopies,
    /// Spans that were lost.
    DroppedSpans,
}

const COUNTS: usize = Count::DroppedSpans as usize + 1;

#[derive(Default)]
pub(crate) struct Tally {
    counts: [AtomicU64; COUNTS],
    /// Only a scrape ever waits for this lock, or makes its worker wait.
    series: Mutex<AllSeries>,
}

impl Tally {
    pub(crate) fn add(&self, count: Count, more: u64) {
        self.set(count, self.get(count) + more);
    }

    pub(crate) fn set(&self, count: Count, value: u64) {
        self.counts.get(count as usize).inspect(|counter| counter.store(value, Relaxed));
    }

    fn get(&self, count: Count) -> u64 {
        self.counts.get(count as usize).map_or(0, |counter| counter.load(Relaxed))
    }

    pub(crate) fn series(&self) -> MutexGuard<'_, AllSeries> {
        self.series.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The counts of all workers.
#[derive(Clone, Default)]
pub struct Totals(pub(crate) Arc<[Arc<Tally>]>);

impl Totals {
    /// One count.
    pub fn of(&self, count: Count) -> u64 {
        self.0.iter().map(|tally| tally.get(count)).sum()
    }

    /// Open connections, those of them that are serving, and the others.
    pub fn connections(&self) -> [u64; 3] {
        let active = self.of(Count::Accepted).saturating_sub(self.of(Count::Closed));
        let writing = self.of(Count::Woken).saturating_sub(self.of(Count::Rested)).min(active);
        [active, writing, active - writing]
    }

    /// The text of nginx's `stub_status`.
    pub fn stub_status(&self) -> String {
        let ([active, writing, idle], accepted, requests) =
            (self.connections(), self.of(Count::Accepted), self.of(Count::Requests));
        format!(
            "Active connections: {active} \nserver accepts handled requests\n {accepted} {accepted} {requests} \nReading: 0 Writing: {writing} Waiting: {idle} \n"
        )
    }
}
