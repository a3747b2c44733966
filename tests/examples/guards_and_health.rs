//! The examples of hawsepipe's own annotations.

use hawsepipe_harness::{Backend, Behaviour, Launcher, Request, eventually};
use serde_json::json;

use super::{BINARY, Example, read};

const SHOP: &str = "http://shop.localhost/";

#[test]
fn jwt_admits_the_token_beside_it() {
    let mut example = Example::start(Launcher::new(BINARY), "jwt", &["web"]);
    assert_eq!(example.proxy.get(SHOP).status, 401);
    let bearer = format!("Bearer {}", read("jwt", "token").trim());
    assert_eq!(example.service_for(&Request::get(SHOP).header("Authorization", &bearer)), "web");
    assert_eq!(example.backend("web").last_request().headers.get("X-User"), Some("ada"));
}

#[test]
fn oidc_sends_a_stranger_to_the_provider() {
    let mut provider = Backend::echo("provider");
    let issuer = format!("http://{}", provider.pods()[0]);
    let at = |path| format!("{issuer}/{path}");
    let document = json!({
        "issuer": issuer, "authorization_endpoint": at("auth"), "token_endpoint": at("token"), "jwks_uri": at("keys"),
    });
    provider
        .configure(Behaviour { body: Some(document.to_string().into()), ..Behaviour::default() });
    let ingress = read("oidc", "ingress.yaml").replace("http://127.0.0.1:9002", &issuer);
    let example =
        Example::serve(Launcher::new(BINARY).file("ingress.yaml", ingress), "oidc", &["web"]);

    let response = example.proxy.get("http://shop.localhost:8080/cart");
    let location = response.headers.get("Location").unwrap();
    assert!(location.starts_with(&at("auth?")), "{location}");
    assert!(
        location.contains("&redirect_uri=http%3A%2F%2Fshop.localhost%3A8080%2Foauth2%2Fcallback&")
    );
}

#[test]
fn api_keys_admit_and_name_their_clients() {
    let mut example = Example::start(Launcher::new(BINARY), "api-keys", &["web"]);
    assert_eq!(example.proxy.get(SHOP).status, 401);
    assert_eq!(
        example.service_for(&Request::get(SHOP).header("X-API-Key", "example-key-1")),
        "web"
    );
    assert_eq!(example.backend("web").last_request().headers.get("X-Client"), Some("till"));
}

#[test]
fn health_checks_take_a_failing_pod_out() {
    // With the default timeout, a slow machine could fail the healthy pod.
    let patient = "annotations:\n    hawsepipe.io/health-check-timeout: 1m";
    let ingress = read("health-checks", "ingress.yaml").replace("annotations:", patient);
    let launcher = Launcher::new(BINARY).file("ingress.yaml", ingress);
    let mut example = Example::serve(launcher, "health-checks", &["one", "two"]);
    for pod in ["one", "two"] {
        eventually("the pod has passed", || example.service_for(&Request::get(SHOP)) == pod);
    }
    example.backend("two").configure(Behaviour { status: 500, ..Behaviour::default() });
    example.proxy.process.stderr.wait_for("an endpoint fails its health check");
    example.assert_routes(&[(SHOP, "one"); 4]);
}

#[test]
fn least_connections_uses_both_idle_pods() {
    let example = Example::start(Launcher::new(BINARY), "least-connections", &["one", "two"]);
    for pod in ["one", "two"] {
        eventually("the pod has its turn", || example.service_for(&Request::get(SHOP)) == pod);
    }
}

#[test]
fn backup_answers_when_the_pod_does_not() {
    let mut example = Example::start(Launcher::new(BINARY), "backup", &["web", "spare"]);
    example.assert_routes(&[(SHOP, "web"); 2]);
    example.backend("web").configure(Behaviour { dead: 1, ..Behaviour::default() });
    example.assert_routes(&[(SHOP, "spare"); 2]);
}
