//! Faults of clients, backends and the machine, each caused against the real binary.
//!
//! `README.md` in this folder lists them. The [`Rig`] holds every test to the same three promises.

mod backends;
mod configuration;
mod namespaces;
mod requests;
mod resources;
mod rig;

use std::io;
use std::process::Command;

use hawsepipe_harness::{
    Backend, Behaviour, Frames, Ingress, Launcher, Process, Protocol, Proxy, Request, Response,
    Scripted, https, patterned,
};

use self::rig::Rig;

type Pairs<'a> = &'a [(&'a str, &'a str)];

const BINARY: &str = env!("CARGO_BIN_EXE_hawsepipe");
const STREAMED: (&str, &str) = ("proxy-request-buffering", "off");
/// This is how any HTTP/2 backend is reached.
const TO_HTTP2: (&str, &str) = ("backend-protocol", "GRPC");

/// A proxy with these settings and no objects.
fn configured(settings: Pairs<'_>) -> Launcher {
    with_settings(Launcher::new(BINARY), settings)
}

/// The same under the limits that these shell commands set.
pub(crate) fn confined(limits: &str, settings: Pairs<'_>) -> Launcher {
    let mut shell = Command::new("sh");
    shell.arg("-c").arg(format!(r#"{limits} && exec "$0" "$@""#));
    shell.arg(Process::command(BINARY).get_program());
    with_settings(Launcher::of(shell), settings)
}

/// The number of workers is fixed, since descriptors and memory depend on it.
fn with_settings(launcher: Launcher, settings: Pairs<'_>) -> Launcher {
    let usual = [("worker-processes", "2"), ("keep-alive-requests", "1000000")];
    usual.iter().chain(settings).fold(launcher, |all, (key, value)| all.setting(key, value))
}

/// A proxy that sends everything for the usual host to a backend called `app`.
fn site(settings: Pairs<'_>) -> Launcher {
    configured(settings).with(&Ingress::new("web"))
}

fn echo_site(settings: Pairs<'_>) -> (Rig, Backend) {
    let app = Backend::echo("app");
    (Rig::start(site(settings).with(&app)), app)
}

fn scripted_site(settings: Pairs<'_>) -> (Rig, Scripted) {
    let app = Scripted::new("app");
    (Rig::start(site(settings).with(&app)), app)
}

fn annotated(name: &str, annotations: Pairs<'_>) -> Ingress {
    annotations.iter().fold(Ingress::new(name), |all, (key, value)| all.annotation(key, value))
}

/// The paths of a [`crossroads`]: one for each way in which a body gets to a backend.
const WAYS: [&str; 3] = ["/buffered", "/streamed", "/http2"];

/// A proxy with the [`WAYS`], of which the first two lead to the first backend.
fn crossroads(settings: Pairs<'_>) -> (Rig, [Backend; 2]) {
    let http2 = Behaviour { protocol: Protocol::H2c, ..Behaviour::default() };
    let backends = [Backend::echo("app"), Backend::start("http2", http2)];
    let closed = [("allowlist-source-range", "127.0.0.9")];
    let ingresses = vec![
        Ingress::new("buffered").route("/", "app"),
        annotated("streamed", &[STREAMED]).route("/streamed", "app"),
        annotated("http2", &[TO_HTTP2]).route("/http2", "http2"),
        annotated("forbidden", &closed).route("/forbidden", "app"),
    ];
    let launcher = configured(settings).with(&backends[0]).with(&backends[1]).with(&ingresses);
    (Rig::start(launcher), backends)
}

/// Sends `request` on a connection of its own.
fn fetch(proxy: &Proxy, in_http2: bool, request: &Request) -> io::Result<Response> {
    if in_http2 {
        proxy.client().connect_http2_for(request)?.try_exchange(request)
    } else {
        proxy.client().try_send(request)
    }
}

/// An HTTP/2 connection with the usual window.
fn frames(proxy: &Proxy) -> Frames {
    Frames::open(proxy.connect(), 65_535)
}
