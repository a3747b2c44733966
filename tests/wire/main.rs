//! Promises about the wire that a case file cannot state: those about connections, timing, logs,
//! files and the process itself. Each test runs the real binary with `--manifests`.

#![allow(
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used,
    reason = "a panic is how a test fails"
)]

mod access_log;
mod certificates;
mod command_line;
mod deadlines;
mod demo;
mod endpoints;
mod findings;
mod http2;
mod keep_alive;
mod limits;
mod listeners;
mod manifests;
mod messages;
mod retries;
mod shutdown;
mod streaming;
mod websockets;

use hawsepipe_harness::{Backend, Ingress, Launcher, Proxy, Scripted};

const BINARY: &str = env!("CARGO_BIN_EXE_hawsepipe");

fn hawsepipe() -> Launcher {
    Launcher::new(BINARY)
}

/// A proxy with these settings that sends everything for the usual host to an echo backend.
fn echo_site(settings: &[(&str, &str)]) -> (Proxy, Backend) {
    let app = Backend::echo("app");
    (site(settings).with(&app).start(), app)
}

/// The same with a backend that the test plays.
fn scripted_site(settings: &[(&str, &str)]) -> (Proxy, Scripted) {
    let app = Scripted::new("app");
    (site(settings).with(&app).start(), app)
}

/// The same without its backend, which is to be called `app`.
fn site(settings: &[(&str, &str)]) -> Launcher {
    let launcher = hawsepipe().with(&Ingress::new("web"));
    settings.iter().fold(launcher, |launcher, (key, value)| launcher.setting(key, value))
}

/// The `https://` URL of `path` on the usual host.
fn https(path: &str) -> String {
    format!("https://{}{path}", hawsepipe_harness::HOST)
}
