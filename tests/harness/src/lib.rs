//! Runs the real binary between clients and backends that a test controls.
//!
//! ```ignore
//! let app = Backend::echo("app");
//! let proxy = Launcher::new(BINARY).with(&app).with(&Ingress::new("web")).start();
//! assert_eq!(proxy.get("/cart").status, 200);
//! assert_eq!(app.last_request().target, "/cart");
//! ```
//!
//! Every call blocks, so a test reads from top to bottom as the bytes travel, and none waits longer
//! than [`PATIENCE`]. A call that cannot do its job panics, unless it returns a `Result`. Whatever
//! is started stops when it is dropped. No port is fixed, so tests run side by side.
//!
//! The crate shares no code with the program under test, and so cannot share its mistakes.

#![allow(
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::missing_panics_doc,
    clippy::panic,
    clippy::unwrap_used,
    reason = "a panic is how a test fails"
)]

mod backend;
mod client;
mod cluster;
mod connection;
pub mod fastcgi;
mod frames;
mod free_port;
mod http1;
mod http2;
mod http2_stream;
mod ingress;
mod log;
pub mod manifest;
mod message;
mod metrics;
mod pki;
mod process;
mod prometheus;
mod proxy;
pub mod proxy_protocol;
mod random;
mod request;
mod tls;
mod wait;
mod webhook;
mod websocket;

pub use backend::{
    Backend, Behaviour, GRPC_TRAILERS, Http2Call, Network, Protocol, Scripted, ScriptedHttp2,
};
pub use client::Client;
pub use cluster::{ApiCall, Cluster, Dns, Relay, while_frozen};
pub use connection::Connection;
pub use frames::{Frame, Frames};
pub use free_port::FreePort;
pub use http2::Http2Connection;
pub use http2_stream::Http2Stream;
pub use ingress::{Ingress, Port, Rule};
pub use log::Log;
pub use manifest::Manifest;
pub use message::{Headers, Received, Response};
pub use metrics::{Metrics, Sample};
pub use pki::{Authority, Certificate};
pub use process::Process;
pub use prometheus::Prometheus;
pub use proxy::{Launcher, Proxy, Unready};
pub use random::{pick, seeded};
pub use request::Request;
pub use tls::client_hello;
pub use wait::{PATIENCE, eventually, holds_within};
pub use webhook::WebhookFiles;

/// The host of a [`Request`] or a [`Rule`] that names none.
pub const HOST: &str = "shop.example.test";
