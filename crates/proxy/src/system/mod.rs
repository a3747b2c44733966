//! What the process draws on: descriptors, memory, tasks, locks, the clock and random numbers.

pub mod capacity;
pub(crate) mod memory;
pub(crate) mod random;
pub(crate) mod tasks;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

/// Locks `mutex` even if it is poisoned, so that one task's panic does not spread to the others.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The time since 1970.
pub(crate) fn unix_time() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
