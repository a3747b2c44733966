//! References to backends: weights, grants and BackendTLSPolicies.

use hawsepipe_harness::gateway::{grant, http_route, resource, to};
use hawsepipe_harness::{Authority, Backend, Behaviour, Manifest, Protocol, Request, manifest};
use serde_json::{Value, json};

use super::Site;

#[test]
fn weights_are_exact_and_an_invalid_backend_keeps_its_share() {
    let backend = |name, weight| json!({"name": name, "port": 80, "weight": weight});
    let rule = json!({"backendRefs": [backend("a", 50), backend("b", 0), backend("missing", 20), backend("idle", 30)]});
    let site =
        Site::serving(&vec![http_route("web", &[rule]), manifest::service("idle", None, 80)]);
    let mut outcomes: Vec<_> = (0..10).map(|_| site.outcome(&Request::get("/"))).collect();
    outcomes.sort();
    assert_eq!(outcomes.join(" "), "500 500 503 503 503 a a a a a");
}

#[test]
fn deleting_a_grant_stops_the_traffic_at_once() {
    let other = Backend::echo("app");
    let rule = json!({"backendRefs": [{"name": "app", "namespace": "other", "port": 80}]});
    let objects = [
        vec![http_route("web", &[rule]), grant("other", "GRPCRoute", "Service")],
        manifest::in_namespace("other", &other),
    ];
    let mut site = Site::serving(&objects.concat());
    let mut connection = site.client().connect();
    let mut status = || connection.exchange(&Request::get("/")).status;
    assert_eq!(status(), 500);
    site.proxy.apply(&grant("other", "HTTPRoute", "Service"));
    assert_eq!(status(), 200);
    site.proxy.delete(&grant("other", "HTTPRoute", "Service"));
    assert_eq!(status(), 500);
}

fn policy(hostname: &str, alternatives: &[&str]) -> Value {
    let alternatives: Value =
        alternatives.iter().map(|name| json!({"type": "Hostname", "hostname": name})).collect();
    let authority = json!({"group": "", "kind": "ConfigMap", "name": "ca"});
    let validation = json!({"hostname": hostname, "caCertificateRefs": [authority], "subjectAltNames": alternatives});
    resource(
        "BackendTLSPolicy",
        "tls",
        json!({"targetRefs": [{"group": "", "kind": "Service", "name": "app"}], "validation": validation}),
    )
}

fn authority(of: &Authority) -> Value {
    manifest::config_map("ca", [("ca.crt", of.pem())])
}

#[test]
fn a_policy_verifies_the_backend_and_a_change_applies_to_pooled_connections() {
    let app =
        Backend::start("app", Behaviour { protocol: Protocol::Https, ..Behaviour::default() });
    let objects =
        vec![http_route("web", &[to("app")]), policy("app", &[]), authority(Authority::shared())];
    let mut site = Site::serving(&[objects, app.objects()].concat());
    assert_eq!(app.request_behind(&site.get("/")).unwrap().sni.as_deref(), Some("app"));
    for (changed, status) in [
        (policy("other.test", &[]), 502),
        (policy("other.test", &["x.test", "app"]), 200),
        (policy("other.test", &["x.test"]), 502),
        (policy("app", &[]), 200),
        (authority(&Authority::new("other")), 502),
    ] {
        site.proxy.apply(&changed);
        assert_eq!(site.get("/").status, status, "{changed}");
    }
}

#[test]
fn a_broken_policy_never_falls_back_to_plain_text() {
    let app = Backend::echo("app");
    let site = Site::serving(
        &[vec![http_route("web", &[to("app")]), policy("app", &[])], app.objects()].concat(),
    );
    assert_eq!((site.get("/").status, app.connections()), (500, 0));
    site.proxy
        .process
        .stderr
        .wait_for("BackendTLSPolicy default/tls: caCertificateRefs \"default/ca\" does not exist");
}
