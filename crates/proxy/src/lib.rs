//! Serves traffic from a routing table. It knows nothing of Kubernetes.
//!
//! One thread accepts connections and hands each to the least busy worker. A worker is a thread
//! with its own runtime, pool and log buffer, and a connection never leaves it.
//!
//! - `client` takes a connection from its first byte to its close.
//! - `request` lists the phases of one request.
//! - `backend` makes the attempts, over pooled connections.
//! - `body` moves the bytes in both directions.

mod access_log;
mod backend;
mod body;
mod client;
mod deadline;
mod listeners;
mod proxy;
mod request;
mod stream;
mod tunnel;
mod worker;

pub use proxy::{Options, Proxy, StartError};
