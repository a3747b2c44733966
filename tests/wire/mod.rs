//! Promises about the wire that a case file cannot state: those about connections, timing, logs,
//! files and the process itself. Each test runs the real binary with `--manifests`.

mod configuration;
mod f5;
mod gateway;
mod http3;
mod process;
mod protocols;
mod telemetry;
mod traffic;

use hawsepipe_harness::{Backend, Ingress, Launcher, Proxy, Scripted, https, patterned};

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
    configured(settings).with(&Ingress::new("web"))
}

/// The same with annotations in place of settings.
fn annotated_site(annotations: &[(&str, &str)]) -> Launcher {
    hawsepipe().with(&annotated(annotations))
}

/// The Ingress of a site, with these annotations.
fn annotated(annotations: &[(&str, &str)]) -> Ingress {
    annotations
        .iter()
        .fold(Ingress::new("web"), |ingress, (key, value)| ingress.annotation(key, value))
}

/// A proxy with these settings and no objects.
fn configured(settings: &[(&str, &str)]) -> Launcher {
    settings.iter().fold(hawsepipe(), |launcher, (key, value)| launcher.setting(key, value))
}
