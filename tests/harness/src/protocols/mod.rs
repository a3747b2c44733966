//! The protocols that the harness speaks, as a client and as a backend.

pub(crate) mod browser;
pub mod fastcgi;
pub(crate) mod frames;
pub(crate) mod http1;
pub(crate) mod http2;
pub(crate) mod http2_stream;
pub(crate) mod http3;
pub(crate) mod http3_transport;
pub mod proxy_protocol;
pub(crate) mod tls;
pub(crate) mod udp_path;
pub(crate) mod websocket;
