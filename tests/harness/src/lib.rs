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
//! than [`WAIT_LIMIT`]. A call that cannot do its job panics, unless it returns a `Result`. Whatever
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
mod free_port;

mod image;

mod log;

mod message;
mod metrics;
mod objects;
mod pki;
mod process;
mod prometheus;
mod protocols;
mod proxy;
mod random;
mod request;
mod stalls;
mod wait;
mod webhook;

pub use backend::{
    Backend, Behaviour, GRPC_TRAILERS, Http2Call, Network, Programmed, Protocol, Scripted,
    ScriptedHttp2,
};
pub use client::Client;
pub use cluster::{ApiCall, Cluster, Dns, Relay, while_frozen};
pub use connection::Connection;
pub use free_port::FreePort;
pub use image::Image;
pub use log::Log;
pub use message::{Headers, Received, Response};
pub use metrics::{Metrics, Sample};
pub use objects::ingress::{Ingress, Port, Rule};
pub use objects::manifest::Manifest;
pub use objects::{gateway, manifest};
pub use pki::{Authority, Certificate};
pub use process::Process;
pub use prometheus::Prometheus;
pub use protocols::browser::Browser;
pub use protocols::frames::{Frame, Frames};
pub use protocols::http2::Http2Connection;
pub use protocols::http2_stream::Http2Stream;
pub use protocols::http3::{Http3Connection, Http3End, Http3Stream};
pub use protocols::http3_transport::Transport as Http3Transport;
pub use protocols::tls::client_hello;
pub use protocols::udp_path::UdpPath;
pub use protocols::{fastcgi, proxy_protocol};
pub use proxy::{Launcher, Proxy, Unready};
pub use random::{pick, seeded};
pub use request::{Request, https, patterned};
pub use stalls::{despite_stalls, try_despite_stalls};
pub use wait::{WAIT_LIMIT, eventually, holds_within};
pub use webhook::WebhookFiles;

/// The host of a [`Request`] or a [`Rule`] that names none.
pub const HOST: &str = "shop.example.test";
