//! Serves traffic from a routing table. It knows nothing of Kubernetes.
//!
//! One thread accepts connections and hands each to the least busy worker. A worker is a thread
//! with its own runtime, pool and log buffer, and a connection never leaves it.
//!
//! - `client` takes a connection from its first byte to its close.
//! - `request` lists the phases of one request.
//! - `guards` decides who may pass.
//! - `backend` makes the attempts, over pooled connections.
//! - `response` changes what comes back.
//! - `body` moves the bytes in both directions.
//! - `telemetry` logs, counts and traces.
//! - `streams` passes on what is not HTTP.

mod backend;
mod body;
pub mod capacity;
mod client;
mod deadline;
mod gate;
mod guards;
mod listener;
mod listeners;
#[cfg(any(test, feature = "fuzzing"))]
pub mod properties;
mod proxy;
mod random;
mod request;
mod response;
mod socket;
mod stream;
mod streams;
mod tasks;
mod telemetry;
mod tls;
mod tunnel;
mod values;
mod worker;

pub use guards::Guard;
pub use proxy::{Options, Proxy, StartError};
pub use request::rehearsal::{Fate, Rehearsal};
pub use tasks::panics;
pub use telemetry::{metrics, tally};
