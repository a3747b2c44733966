//! Waiting for a condition, so that no test has to guess how long something takes.

use std::thread;
use std::time::{Duration, Instant};

/// The longest wait for anything. Only a failing test waits it out, so it suits a starved machine.
pub const WAIT_LIMIT: Duration = Duration::from_secs(45);

const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Whether `condition` becomes true before `limit` has passed.
pub fn holds_within(limit: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + limit;
    while !condition() {
        if Instant::now() >= deadline {
            return false;
        }
        thread::sleep(POLL_INTERVAL);
    }
    true
}

/// Waits for `condition`, which `what` describes as in "the listener closes".
#[track_caller]
pub fn eventually(what: &str, condition: impl FnMut() -> bool) {
    assert!(holds_within(WAIT_LIMIT, condition), "gave up waiting until {what}");
}
