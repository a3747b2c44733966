//! What one namespace cannot do to another's host, or to the operator's guards.

use hawsepipe_harness::{Backend, HOST, Proxy, manifest};
use serde_json::{Value, json};

use super::server;
use crate::wire::configured;

/// Serves `objects`, and a VirtualServer that has `routes` beside its open `/`.
fn serving(settings: &[(&str, &str)], routes: &[Value], objects: &[Value]) -> (Proxy, Backend) {
    let (mut cafe, app) = (server(&json!({})), Backend::echo("app"));
    cafe["spec"]["routes"].as_array_mut().unwrap().extend_from_slice(routes);
    let far = json!({"accessControl": {"allow": ["192.0.2.0/24"]}});
    let all = [&[cafe, manifest::f5("Policy", "far", &far)], objects].concat();
    (configured(settings).flag("--enable-custom-resources").with(&all).with(&app).start(), app)
}

fn subroute(path: &str, policies: &Value) -> Value {
    let route = json!({"path": path, "policies": policies, "action": {"return": {"code": 202, "body": "x"}}});
    manifest::f5("VirtualServerRoute", "tea", &json!({"host": HOST, "subroutes": [route]}))
}

#[test]
fn a_foreign_route_takes_no_path_for_signing_in() {
    let auth = json!({"externalAuth": {"authURI": "/auth", "authServiceName": "auth", "authSigninURI": "/x", "authSigninRedirectBasePath": "/admin"}});
    let foreign = vec![
        subroute("/tea", &json!([{"name": "login"}])),
        manifest::f5("Policy", "login", &auth),
        manifest::service("auth", None, 80),
    ];
    let routes = [
        json!({"path": "/admin", "action": {"pass": "app"}, "policies": [{"name": "far"}]}),
        json!({"path": "/tea", "route": "other/tea"}),
    ];
    let (proxy, _app) = serving(&[], &routes, &manifest::in_namespace("other", &foreign));
    assert_eq!(["/admin", "/tea"].map(|path| proxy.get(path).status), [403, 500]);
}

#[test]
fn a_selector_admits_no_namespace_to_a_host_that_is_delegated_to_another() {
    let mut route = subroute("/tea", &json!([]));
    route["metadata"]["labels"] = json!({"menu": "tea"});
    let foreign = manifest::in_namespace("other", &vec![route]);
    let routes = [json!({"path": "/tea", "routeSelector": {"matchLabels": {"menu": "tea"}}})];
    for (owners, status) in [("default+other", 202), ("default", 200)] {
        let delegation = format!("{HOST}={owners}");
        let (proxy, _app) = serving(&[("hostname-delegations", &delegation)], &routes, &foreign);
        assert_eq!(proxy.get("/tea").status, status);
    }
}

#[test]
fn a_deny_list_leaves_the_operators_allow_list_in_force() {
    let deny = manifest::f5("Policy", "deny", &json!({"accessControl": {"deny": ["10.9.9.9"]}}));
    let route = json!({"path": "/tea", "action": {"pass": "app"}, "policies": [{"name": "deny"}]});
    let (proxy, _app) = serving(&[("whitelist-source-range", "10.0.0.0/8")], &[route], &[deny]);
    assert_eq!(proxy.get("/tea").status, 403);
}

#[test]
fn a_guarded_path_that_cannot_be_served_does_not_fall_to_a_wider_one() {
    let routes = [
        json!({"path": "/missing", "route": "missing", "policies": [{"name": "far"}]}),
        json!({"path": "/tea", "route": "tea"}),
    ];
    let (proxy, _app) = serving(&[], &routes, &[subroute("=/tea/x", &json!([{"name": "far"}]))]);
    assert_eq!(["/", "/missing", "/tea/x"].map(|path| proxy.get(path).status), [200, 404, 404]);
}
