//! How HTTP messages and their bodies pass through the proxy.

mod balancing;
mod buffering;
mod compression;
pub(super) mod deadlines;
pub(super) mod health_checks;
mod keep_alive;
mod messages;
mod mirror;
mod sloppy_requests;
mod sloppy_responses;
mod streaming;
mod uploads;
