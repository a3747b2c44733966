//! Counting the requests that a backend has in flight, over all workers.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

/// A backend that answers leaves one place free for this many of its requests.
const REQUESTS_PER_FREE_PLACE: u32 = 8;

/// The requests, tunnels and TCP streams that one backend has in flight.
#[derive(Debug, Default)]
pub struct InFlight {
    count: AtomicU32,
    /// How many have begun since the backend last answered one. Workers may lose an update.
    since_answer: AtomicU32,
}

impl InFlight {
    /// A count of zero.
    pub const fn new() -> Self {
        Self { count: AtomicU32::new(0), since_answer: AtomicU32::new(0) }
    }

    /// Counts one more, and gives how many places it must leave free for other backends: one for
    /// every eight in flight, or one for each that has begun since the last answer if that is more.
    pub fn begin(&self) -> u32 {
        let (others, unanswered) =
            (self.count.fetch_add(1, Relaxed), self.since_answer.load(Relaxed));
        self.since_answer.store(unanswered.saturating_add(1), Relaxed);
        (others / REQUESTS_PER_FREE_PLACE).max(unanswered.min(others))
    }

    /// How many of those in flight have begun since the last answer.
    pub fn unanswered(&self) -> u32 {
        self.since_answer.load(Relaxed).min(self.count.load(Relaxed))
    }

    /// Notes that the backend has answered one.
    pub fn note_answer(&self) {
        self.since_answer.store(0, Relaxed);
    }

    /// Counts one less.
    pub fn end(&self) {
        self.count.fetch_sub(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backend_that_answers_leaves_less_free_than_one_that_hangs() {
        let in_flight = InFlight::new();
        assert_eq!((0..=80).map(|_| in_flight.begin()).last(), Some(80));
        in_flight.note_answer();
        assert_eq!(in_flight.begin(), 10);
        (0..82).for_each(|_| in_flight.end());
        assert_eq!(in_flight.begin(), 0);
    }
}
