//! JWT and OIDC login. API keys need no signatures, and are in `cases/api-keys.yaml`.

mod alternatives;
mod browser;
mod f5;
mod jwt;
mod key_url;
mod login;
mod logout;
mod provider;
mod sessions;
mod signing;
mod visitor;

use hawsepipe_harness::{Ingress, Proxy, Request, Response};

use super::Pairs;

/// The Ingress `web`, with these annotations after `hawsepipe.io/`.
fn guarded(annotations: Pairs<'_>) -> Ingress {
    annotations.iter().fold(Ingress::new("web"), |ingress, (name, value)| {
        ingress.annotation(&format!("hawsepipe.io/{name}"), value)
    })
}

fn bearing(proxy: &Proxy, token: &str) -> Response {
    proxy.send(&Request::get("/").header("Authorization", &format!("Bearer {token}")))
}
