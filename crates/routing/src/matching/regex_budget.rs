//! A CPU budget for each costly regular expression, so that it cannot starve other hosts (`ReDoS`).
//!
//! The limits of the engines bound the steps of a search, but one step may scan the whole subject.
//! So the CPU time of searches is measured. While a pattern is over its budget, it is not run on
//! subjects at least half as long as its last costly one: after an 8,000-byte path, paths of 4,000
//! bytes or more fail with [`TooCostly`], and shorter ones are still matched.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use super::TooCostly;
use crate::clock::{cpu_time, millis};

/// A search up to this long costs about as much as a TLS handshake, and is not charged.
const FREE: Duration = Duration::from_millis(1);
/// One pattern's costly searches may use `1 / SHARE` of a core.
const SHARE: u32 = 10;
/// The burst allowance: searches are refused once paying off their cost would take longer than
/// this.
const LEAD: Duration = Duration::from_secs(1);

/// One pattern's CPU budget. Workers update it without a lock, and may lose a sample.
#[derive(Default)]
pub(crate) struct RegexBudget {
    /// In [`millis`]: when the searches so far will have been paid for.
    paid_at: AtomicU64,
    /// The length of the latest costly subject.
    length: AtomicUsize,
}

impl RegexBudget {
    /// Runs `search` on a subject of this `length`, unless the budget refuses it.
    pub(crate) fn run<T>(
        &self,
        length: usize,
        search: impl FnOnce() -> Result<T, TooCostly>,
    ) -> Result<T, TooCostly> {
        if self.refuses(length, Instant::now()) {
            return Err(TooCostly);
        }
        // A thread that is throttled or preempted is not at fault, so the wall clock will not do.
        let before = cpu_time();
        let outcome = search();
        let cost = cpu_time().saturating_sub(before);
        if cost > FREE {
            self.charge(length, cost, Instant::now());
        }
        outcome
    }

    fn refuses(&self, length: usize, now: Instant) -> bool {
        length >= self.length.load(Relaxed) / 2 && self.paid_at.load(Relaxed) > millis(now + LEAD)
    }

    fn charge(&self, length: usize, cost: Duration, now: Instant) {
        let price = u64::try_from((cost * SHARE).as_millis()).unwrap_or(u64::MAX);
        self.paid_at.store(self.paid_at.load(Relaxed).max(millis(now)) + price, Relaxed);
        self.length.store(length, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_long_subjects_wait_and_only_until_the_debt_is_small() {
        let (budget, now) = (RegexBudget::default(), Instant::now() + Duration::from_secs(9));
        budget.charge(8000, Duration::from_millis(90), now);
        assert!(!budget.refuses(8000, now));
        budget.charge(8000, Duration::from_millis(210), now);
        let after = |millis| now + Duration::from_millis(millis);
        let refused = [(8000, 0), (4000, 1900), (3999, 0), (8000, 2100)]
            .map(|(length, millis)| budget.refuses(length, after(millis)));
        assert_eq!(refused, [true, true, false, false]);
    }
}
