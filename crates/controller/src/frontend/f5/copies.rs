//! The limit on the memory that routes take for their own copies of what is written once.
//!
//! The limit on parts counts routes and not bytes, so without this one a small object could ask
//! for gigabytes. All sizes are estimates.

use std::fmt::Debug;

/// The most bytes for the routes of one host, and for those of one Ingress on all its hosts.
pub(super) const MAX_COPIED: usize = 128 << 20;

/// What an item of a list, or a variable, takes beside its text.
pub(super) const ITEM: usize = 128;

/// The size of a copy of `value`. Its debug text has every field, and grows as its memory does. A
/// `$` in it may yet become a variable.
pub(super) fn estimate(value: &impl Debug) -> usize {
    let text = format!("{value:?}");
    text.len() + ITEM * text.matches('$').count()
}

/// What a finding says of an object or an annotation that does not fit.
pub(super) fn too_large() -> String {
    format!(
        "would make the routes take more than {} MiB of memory, since each has its own copy of the \
         snippets, Policies, headers and error pages that apply to it",
        MAX_COPIED >> 20
    )
}
