//! Repeating a test that has failed while the whole machine stood still.
//!
//! A test of a timeout needs one that is short enough to wait for, and a pause of the machine can
//! make that fire too early. A failure without such a pause is never repeated.

use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc::{RecvTimeoutError, sync_channel};
use std::time::{Duration, Instant};
use std::{mem, thread};

/// The machine has stalled if a thread that only sleeps did not run for this long.
const STALL: Duration = Duration::from_millis(700);
const WATCH_PERIOD: Duration = Duration::from_millis(50);
const MAX_ATTEMPTS: usize = 3;

/// Runs `test`, and runs it again if it panics and the machine has stalled meanwhile.
pub fn despite_stalls(test: impl Fn()) {
    if let Err(failure) = try_despite_stalls(|| panic::catch_unwind(AssertUnwindSafe(&test))) {
        panic::resume_unwind(failure);
    }
}

/// As [`despite_stalls`], for a test that returns its failure.
pub fn try_despite_stalls<E>(test: impl Fn() -> Result<(), E>) -> Result<(), E> {
    for _ in 1..MAX_ATTEMPTS {
        let (outcome, has_stalled) = watch_for_stall(&test);
        if outcome.is_ok() || !has_stalled {
            return outcome;
        }
        eprintln!("the machine stalled during this failure, so the test runs again");
    }
    test()
}

/// Runs `work`, and says whether the machine has stalled meanwhile.
fn watch_for_stall<T>(work: impl FnOnce() -> T) -> (T, bool) {
    let (running, ended) = sync_channel::<()>(0);
    let watcher = thread::spawn(move || {
        let mut woken_at = Instant::now();
        loop {
            let is_over = ended.recv_timeout(WATCH_PERIOD) == Err(RecvTimeoutError::Disconnected);
            let has_stalled = mem::replace(&mut woken_at, Instant::now()).elapsed() >= STALL;
            if has_stalled || is_over {
                return has_stalled;
            }
        }
    });
    let outcome = work();
    drop(running);
    (outcome, watcher.join().unwrap())
}
