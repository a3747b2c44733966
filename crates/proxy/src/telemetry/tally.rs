//! Each worker's counts. Only their worker writes them, and they are added up when they are read.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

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
    /// Requests that ended with a status from 400 to 499.
    ClientErrors,
    /// The same from 500 on.
    ServerErrors,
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

/// Durations are told apart in microseconds, in four steps for each doubling, up to an hour.
const DOUBLINGS: usize = 32;
const STEPS: u32 = 4;

#[derive(Default)]
pub(crate) struct Tally {
    counts: [AtomicU64; COUNTS],
    durations: [[AtomicU64; STEPS as usize]; DOUBLINGS],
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

    /// Counts the end of a request. A tunnel's length is no latency.
    pub(super) fn add_ended(&self, status: u16, duration: Duration) {
        match status {
            101 => return,
            400..500 => self.add(Count::ClientErrors, 1),
            500.. => self.add(Count::ServerErrors, 1),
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

    /// How many requests took up to each number of microseconds, and longer than the one before.
    /// Empty steps are left out.
    pub fn durations(&self) -> Vec<(u64, u64)> {
        let step = |index: usize| {
            let counters =
                self.0.iter().filter_map(|tally| tally.durations.as_flattened().get(index));
            let (doubling, step) = (index / STEPS as usize, index % STEPS as usize);
            let bound = ((u64::from(STEPS) + step as u64 + 1) << doubling) / u64::from(STEPS);
            (bound, counters.map(|counter| counter.load(Relaxed)).sum())
        };
        (0..DOUBLINGS * STEPS as usize).map(step).filter(|&(_, count)| count > 0).collect()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_is_counted_under_a_bound_at_most_a_quarter_above_it() {
        let totals = Totals([Arc::<Tally>::default()].into());
        for (status, micros) in
            [(200, 0), (200, 1000), (404, 1023), (502, 1024), (101, 9), (200, u64::MAX)]
        {
            totals.0[0].add_ended(status, Duration::from_micros(micros));
        }
        assert_eq!(totals.durations(), [(5, 1), (1024, 2), (1280, 1), (1 << 32, 1)]);
        assert_eq!([totals.of(Count::ClientErrors), totals.of(Count::ServerErrors)], [1, 1]);
    }
}
