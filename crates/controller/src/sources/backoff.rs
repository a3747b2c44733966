//! Pausing after failures, so that a thousand pods do not keep an API server from recovering.

use std::time::Duration;

/// The pause doubles from the first to the second, less up to half at random.
const FIRST: Duration = Duration::from_millis(500);
const LONGEST: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Backoff {
    failures: u32,
}

impl Backoff {
    pub(super) fn is_failing(&self) -> bool {
        self.failures > 0
    }

    /// Counts a failure, and says how long to wait after it.
    pub(super) fn next_pause(&mut self) -> Duration {
        let longest = FIRST.saturating_mul(1 << self.failures.min(8)).min(LONGEST);
        self.failures = self.failures.saturating_add(1);
        longest.mul_f64(1.0 - fastrand::f64() / 2.0)
    }

    /// Waits after a failure, and returns how many there have been in a row.
    pub(super) async fn pause(&mut self) -> u32 {
        tokio::time::sleep(self.next_pause()).await;
        self.failures
    }
}
