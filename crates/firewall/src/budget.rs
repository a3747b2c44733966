//! The bound on the work of one transaction.
//!
//! Work is counted wherever it can be, so that a busy machine refuses no more requests than an idle
//! one. A unit is about a nanosecond.

use std::time::Instant;

/// What any transaction may spend. The CRS needs a thousandth of it for an ordinary request.
const BASE: u64 = 100_000_000;
/// What each byte of a request or response adds, up to [`MOST`].
const PER_BYTE: u64 = 2000;
const MOST: u64 = 4_000_000_000;

/// Why the rules could not be run to their end.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// They used up the transaction's work.
    #[error("the rules needed too much work")]
    TooCostly,
    /// They used up the transaction's memory.
    #[error("the rules needed too much memory")]
    TooLarge,
    /// An operator cannot give an answer.
    #[error("{0}")]
    Operator(&'static str),
}

#[derive(Debug, Clone)]
pub(crate) struct Budget {
    left: u64,
}

impl Default for Budget {
    fn default() -> Self {
        Self::of(BASE)
    }
}

impl Budget {
    pub(crate) fn of(units: u64) -> Self {
        Self { left: units }
    }

    /// Allows for `bytes` more of input.
    pub(crate) fn grant(&mut self, bytes: usize) {
        self.left = self.left.saturating_add((bytes as u64).saturating_mul(PER_BYTE)).min(MOST);
    }

    /// Drops what is left of the allowance for input, so that later phases have at most [`BASE`].
    pub(crate) fn limit_to_base(&mut self) {
        self.left = self.left.min(BASE);
    }

    #[inline]
    pub(crate) fn spend(&mut self, units: usize) -> Result<(), Failure> {
        self.left = self.left.checked_sub(units as u64).ok_or(Failure::TooCostly)?;
        Ok(())
    }

    /// Charges the time that `work` takes, but at most `most`: beyond that, the thread was probably
    /// descheduled.
    pub(crate) fn time<T>(&mut self, most: usize, work: impl FnOnce() -> T) -> Result<T, Failure> {
        let began = Instant::now();
        let outcome = work();
        self.spend(usize::try_from(began.elapsed().as_nanos()).unwrap_or(most).min(most))?;
        Ok(outcome)
    }
}
