//! HTTP/3 towards clients.

mod clients;
mod lifecycle;
mod malformed;
mod requests;

use hawsepipe_harness::{FreePort, Http3Connection, Launcher, Proxy, Request};

use crate::wire::{configured, https};

/// Error codes, from RFC 9114 section 8.1.
const NO_ERROR: u64 = 0x100;
const FRAME_UNEXPECTED: u64 = 0x105;
const FRAME_ERROR: u64 = 0x106;
const EXCESSIVE_LOAD: u64 = 0x107;
const REQUEST_REJECTED: u64 = 0x10b;
const REQUEST_INCOMPLETE: u64 = 0x10d;
const MESSAGE_ERROR: u64 = 0x10e;

/// A proxy with no objects that serves HTTP/3 on `port`.
fn on_port(port: &FreePort, settings: &[(&str, &str)]) -> Launcher {
    configured(settings)
        .setting("use-http3", "true")
        .setting("bind-address", &FreePort::ADDRESS.to_string())
        .flag(&format!("--https-port={}", port.number()))
}

fn connect(proxy: &Proxy) -> Http3Connection {
    proxy.client().connect_http3_for(&get("/")).unwrap()
}

fn get(path: &str) -> Request {
    Request::get(&https(path))
}
