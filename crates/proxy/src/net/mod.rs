//! Sockets, byte streams and their flow control. Nothing here reads HTTP messages.

pub(crate) mod datagrams;
pub(crate) mod deadline;
pub(crate) mod http2_windows;
pub(crate) mod pace;
pub(crate) mod proxy_protocol;
pub(crate) mod quic;
pub(crate) mod socket;
pub(crate) mod stream;
pub(crate) mod tunnel;
