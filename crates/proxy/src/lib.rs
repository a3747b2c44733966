//! Serves traffic from a routing table. It knows neither Kubernetes nor any front end.
//!
//! One thread accepts connections and hands each to the least busy worker. A worker is a thread
//! with its own runtime, pool and log buffer, and a connection never leaves it.
//!
//! A module imports only those that come after it here:
//!
//! - `runtime` starts, updates and stops the threads.
//! - `listener` keeps the listening sockets in step with the table.
//! - `client` takes a connection from its first byte to its close, and `l4` one that is not HTTP.
//! - `pipeline` takes a request from its head to its response.
//! - `filters` has a file for each thing that the table can ask for on the way.
//! - `exchange` holds what is known of a request and its connection.
//! - `worker` holds what a thread's connections share.
//! - `shared_limits` reports rate limits to the store that replicas share.
//! - `backend` makes the attempts, over pooled connections.
//! - `telemetry`, `body`, `headers`, `repair`, `spelling`, `tls`, `net`, `pressure` and `system` are
//!   the tools of all these.

mod backend;
mod body;
mod client;
mod exchange;
mod filters;
mod headers;
mod l4;
mod listener;
mod net;
mod pipeline;
mod pressure;
#[cfg(any(test, feature = "fuzzing"))]
pub mod properties;
mod repair;
mod runtime;
mod shared_limits;
mod spelling;
mod system;
mod telemetry;
mod tls;
mod worker;

pub use self::backend::overload_refusals;
pub use self::filters::auth::describe::GuardCheck;
pub use self::listener::{BindError, BindResult};
pub use self::pipeline::dry_run::{DryRun, DryRunError, DryRunOutcome};
pub use self::pipeline::observer::{Observation, Observer};
pub use self::pressure::Budget;
pub use self::repair::target::escape as escape_target;
pub use self::runtime::{Proxy, StartError};
pub use self::shared_limits::LimitStoreStatus;
pub use self::system::capacity;
pub use self::system::tasks::panics;
pub use self::telemetry::{counters, firewall, metrics};
pub use self::worker::Options;
