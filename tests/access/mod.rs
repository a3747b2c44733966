//! Promises about access control that a case file cannot state: those about findings, handshakes
//! and state that spans requests, and a property. Each test runs the real binary.

mod client_certificates;
mod closing;
mod digest;
mod firewall;
mod guarded_hosts;
mod handshakes;
mod legacy_certificates;
mod limits;
mod pki;
mod safe_defaults;
mod shared_limits;
mod tls_client;
mod tokens;

use base64::prelude::{BASE64_STANDARD, Engine};
use hawsepipe_harness::{Authority, HOST, Ingress, Launcher, Request, manifest};
use serde_json::Value;

type Pairs<'a> = &'a [(&'a str, &'a str)];

/// A demand for the password in [`users`].
const BASIC: Pairs<'static> = &[("auth-type", "basic"), ("auth-secret", "users")];

/// A proxy with these settings, and the Secret `site` with a certificate for the usual host.
fn hawsepipe(settings: Pairs<'_>) -> Launcher {
    let site = manifest::tls_secret("site", &Authority::shared().issue(HOST, &[HOST]));
    let launcher = Launcher::new(env!("CARGO_BIN_EXE_hawsepipe")).with(&site);
    settings.iter().fold(launcher, |launcher, (key, value)| launcher.setting(key, value))
}

/// An Ingress with these annotations. Of two with one key, the later counts.
fn annotated(name: &str, annotations: Pairs<'_>) -> Ingress {
    annotations
        .iter()
        .fold(Ingress::new(name), |ingress, (key, value)| ingress.annotation(key, value))
}

/// The Ingress `web`, with TLS for the usual host.
fn secure_site(annotations: Pairs<'_>) -> Ingress {
    annotated("web", annotations).tls("site", &[HOST])
}

/// The Secret `users`, in which the password of `ada` is `lovelace`.
fn users() -> Value {
    manifest::secret("users", [("auth", "ada:{PLAIN}lovelace")])
}

fn as_ada(request: Request) -> Request {
    request.header("Authorization", &format!("Basic {}", BASE64_STANDARD.encode("ada:lovelace")))
}
