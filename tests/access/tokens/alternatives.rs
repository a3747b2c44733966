//! JWT and OIDC login beside other guards, with `satisfy: any`.

use hawsepipe_harness::{Backend, Request, manifest};
use serde_json::json;

use super::provider::Provider;
use super::signing::{Signer, key_set, now};
use super::visitor::{Visitor, location};

const SATISFY: &str = "nginx.ingress.kubernetes.io/satisfy";

#[test]
fn a_session_passes_a_jwts_redirect_and_a_jwt_does_not_pass_the_logout() {
    let (provider, app) = (Provider::start(), Backend::echo("app"));
    let (signer, mut proxy) = (Signer::new("ES256", "one"), provider.replica(&app, &[]));
    proxy.apply(&manifest::secret("keys", [("jwk", &*key_set([&signer]))]));
    let both = provider.ingress(&[("jwt-secret", "keys"), ("jwt-login-url", "/login")]);
    proxy.apply(&both.annotation(SATISFY, "any"));
    let mut visitor = Visitor::signed_in(&proxy, &provider);
    assert_eq!(visitor.get(&proxy, "/").status, 200);

    let token = format!("Bearer {}", signer.token(&json!({"exp": now() + 600})));
    let bearing = |path| Request::get(path).header("Authorization", &token);
    assert_eq!(visitor.send(&proxy, bearing("/").header("X-Forwarded-User", "eve")).status, 200);
    let got = app.last_request().headers;
    assert_eq!(["Cookie", "X-Forwarded-User"].map(|name| got.get(name)), [None; 2]);
    let logout = visitor.send(&proxy, bearing("/oauth2/sign_out"));
    assert!(location(&logout).starts_with(&provider.issuer()) && visitor.0.is_empty());
}
