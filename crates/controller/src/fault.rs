//! Panics while an object is built: reporting one, and letting tests cause one, since no input is
//! known to.

use std::sync::LazyLock;

/// The cause in the finding about an object whose build panicked.
pub(crate) const PANICKED: &str = "triggered a bug in hawsepipe (the log has the details)";

/// Panics in a debug build, if `HAWSEPIPE_PANIC_AT` holds the name of this object or host.
pub(crate) fn panic_if_asked(name: &str) {
    static FATAL: LazyLock<Option<String>> =
        LazyLock::new(|| std::env::var("HAWSEPIPE_PANIC_AT").ok());
    debug_assert!(FATAL.as_deref() != Some(name), "a test asked for this");
}
