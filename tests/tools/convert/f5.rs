//! Converting F5's VirtualServers, Policies, TransportServers and Ingresses.

use hawsepipe_harness::{Backend, HOST, Ingress, Manifest, Request, manifest};
use serde_json::{Value, json};

use super::{difference, host, items, of_kind};
use crate::tools::{hawsepipe, run_on};

const F5: &str = "-nginx-configmaps=default/settings";
const BESIDE: &str = "--enable-custom-resources";

fn convert(objects: &[&dyn Manifest], arguments: &[&str]) -> Value {
    run_on(objects, &[&["convert", "-o=json"], arguments].concat()).json()
}

fn upstreams() -> Value {
    json!(["a", "b", "c"].map(|name| json!({"name": name, "service": name, "port": 80})))
}

/// A VirtualServer for the usual host with the upstreams `a`, `b` and `c`, and `more` in its spec.
fn server(more: Value) -> Value {
    let mut spec = json!({"host": HOST, "upstreams": upstreams(), "routes": [pass("/", "a")]});
    let Value::Object(more) = more else { panic!("{more}") };
    spec.as_object_mut().unwrap().extend(more);
    manifest::f5("VirtualServer", "cafe", &spec)
}

fn pass(path: &str, upstream: &str) -> Value {
    json!({"path": path, "action": {"pass": upstream}})
}

/// The usual host, with the Policy `guard` on its spec.
fn guarded(policy: &Value) -> Vec<Value> {
    vec![server(json!({"policies": [{"name": "guard"}]})), manifest::f5("Policy", "guard", policy)]
}

#[track_caller]
fn assert_same(objects: &dyn Manifest, mode: &str) -> Value {
    let report = convert(&[objects], &[mode]);
    let own = host(&report, HOST);
    assert_eq!((&own["verdict"], &own["notes"]), (&json!("same"), &json!([])), "{report:#}");
    report
}

#[test]
fn paths_matches_splits_rewrites_and_redirects_convert_to_the_same() {
    let choice =
        |conditions: Value, to: &str| json!({"conditions": conditions, "action": {"pass": to}});
    let proxy = |path: &str, new: &str| json!({"path": path, "action": {"proxy": {"upstream": "b", "rewritePath": new}}});
    let matches = [
        choice(json!([{"cookie": "user", "value": "vip"}]), "b"),
        choice(json!([{"header": "X-V", "value": "v2"}, {"argument": "n", "value": "7"}]), "c"),
        choice(json!([{"variable": "$request_method", "value": "POST"}]), "b"),
    ];
    let splits =
        json!([{"weight": 90, "action": {"pass": "a"}}, {"weight": 10, "action": {"pass": "b"}}]);
    let routes = json!([
        pass("/img", "a"), pass(r"~* \.jpg$", "b"), pass("=/img/x.jpg", "c"), pass("^~/static", "c"), pass("/dir/", "b"),
        proxy("/old", "/new"), proxy("~ /re/?(.*)", "/$1"),
        {"path": "/menu", "matches": matches, "splits": splits},
        {"path": "/away", "action": {"redirect": {"url": "https://other.test${request_uri}", "code": 302}}},
    ]);
    let tls = json!({"secret": "cafe", "redirect": {"enable": true}});
    for mode in [F5, BESIDE] {
        let report = assert_same(&server(json!({"routes": routes, "tls": tls})), mode);
        assert_eq!(host(&report, HOST)["resources"], json!(["VirtualServer default/cafe"]));
    }
}

#[test]
fn policies_convert_to_the_same_guards() {
    for (policy, key) in [
        (json!({"accessControl": {"allow": ["10.0.0.0/8"]}}), "allowlist-source-range"),
        (json!({"accessControl": {"deny": ["10.0.0.0/8"]}}), "denylist-source-range"),
        (json!({"basicAuth": {"secret": "users", "realm": "staff"}}), "auth-secret"),
        (
            json!({"apiKey": {"clientSecret": "keys", "suppliedIn": {"header": ["X-Key"], "query": ["key"]}}}),
            "api-key-secret",
        ),
        (json!({"jwt": {"secret": "jwk", "realm": "api", "token": "$http_token"}}), "jwt-secret"),
        (
            json!({"rateLimit": {"rate": "7r/m", "burst": 2, "key": "${http_x_user}", "zoneSize": "1m"}}),
            "limit-req",
        ),
    ] {
        let report = assert_same(&guarded(&policy), F5);
        assert!(
            of_kind(&report, "ConfigMap").iter().all(|it| it["data"][key].is_string()),
            "{report:#}"
        );
    }
}

#[test]
fn a_master_with_minions_and_a_route_of_another_namespace_keep_their_namespaces() {
    let part = |name, role| Ingress::new(name).annotation("nginx.org/mergeable-ingress-type", role);
    let mut master = part("master", "master")
        .tls("cert", &[HOST])
        .annotation("nginx.org/hsts", "true")
        .objects();
    master[0]["spec"]["rules"] = json!([{"host": HOST}]);
    let tea = part("tea", "minion")
        .route("/tea", "a")
        .annotation("nginx.org/rewrites", "serviceName=a rewrite=/");
    let ingresses = [master, manifest::in_namespace("team", &tea)].concat();

    let spec = json!({"host": HOST, "upstreams": upstreams(), "subroutes": [pass("/tea", "b")]});
    let mut resources =
        manifest::in_namespace("team", &manifest::f5("VirtualServerRoute", "tea", &spec));
    resources
        .push(server(json!({"routes": [pass("/", "a"), {"path": "/tea", "route": "team/tea"}]})));

    for objects in [ingresses, resources] {
        let report = convert(&[&objects], &[F5]);
        let differences = items(&host(&report, HOST)["differences"]);
        assert!(differences.is_empty(), "{report:#}");
        assert!(
            of_kind(&report, "HTTPRoute").iter().any(|it| it["metadata"]["namespace"] == "team")
        );
        assert_eq!(report["hostname_delegations"], format!("{HOST}=default+team"));
    }
}

#[test]
fn what_no_route_can_say_refuses_the_host() {
    let route = |more: Value| vec![server(json!({"routes": [more]}))];
    let oidc = json!({"oidc": {
        "authEndpoint": "https://id.test/a", "tokenEndpoint": "https://id.test/t", "jwksURI": "https://id.test/k",
        "clientID": "cafe", "pkceEnable": true,
    }});
    let negated =
        json!([{"conditions": [{"header": "X-A", "value": "!b"}], "action": {"pass": "b"}}]);
    let mut snippet = pass("/", "a");
    snippet["location-snippets"] = "deny 10.0.0.1;".into();
    for (objects, reason) in [
        (guarded(&oidc), "oidc"),
        (
            guarded(&json!({"externalAuth": {"authURI": "/a", "authServiceName": "c"}})),
            "externalAuth",
        ),
        (guarded(&json!({"waf": {"enable": true}})), "closed"),
        (guarded(&json!({"accessControl": {"allow": []}})), "would be closed"),
        (route(json!({"path": "/", "action": {"return": {"body": "x"}}})), "fixed response"),
        (route(json!({"path": "/", "matches": negated, "action": {"pass": "a"}})), "negated"),
        (route(snippet), "would be closed"),
        (route(pass("no-slash", "a")), "none of F5's objects"),
    ] {
        let report = convert(&[&objects], &[F5, "-enable-oidc", "-enable-snippets"]);
        let own = host(&report, HOST);
        assert!(
            own["verdict"] == "refused" && own["reason"].as_str().unwrap().contains(reason),
            "{reason}: {own:#}"
        );
        assert_eq!(report["objects"], json!([]));
    }
}

#[test]
fn a_limit_that_a_route_lacks_is_a_difference() {
    let report = convert(
        &[&server(
            json!({"upstreams": [{"name": "a", "service": "a", "port": 80, "max-conns": 3}]}),
        )],
        &[F5],
    );
    assert_eq!(difference(host(&report, HOST), "limits on endpoints")["after"], "usual");
}

#[test]
fn portable_objects_have_prefixes_and_no_guards() {
    let report = convert(&[&server(json!({"routes": [pass("/tea", "a")]}))], &[F5, "--portable"]);
    let rule = json!({"matches": [{"path": {"type": "PathPrefix", "value": "/tea"}}], "backendRefs": [{"name": "a", "port": 80}]});
    assert_eq!(of_kind(&report, "HTTPRoute")[0]["spec"]["rules"], json!([rule]));
    let report = convert(
        &[&guarded(&json!({"accessControl": {"deny": ["10.0.0.1"]}}))],
        &[F5, "--portable"],
    );
    assert_eq!(host(&report, HOST)["verdict"], "refused");
}

#[test]
fn passthrough_becomes_a_tls_route_and_a_tcp_port_stays() {
    let transport = |name, listener: Value, host: &str| {
        let spec = json!({"listener": listener, "host": host, "upstreams": upstreams(), "action": {"pass": "a"}});
        manifest::f5("TransportServer", name, &spec)
    };
    let objects = vec![
        transport(
            "db",
            json!({"name": "tls-passthrough", "protocol": "TLS_PASSTHROUGH"}),
            "db.test",
        ),
        transport("dns", json!({"name": "dns", "protocol": "TCP"}), ""),
    ];
    let report = convert(&[&objects], &[F5, "-enable-tls-passthrough"]);
    assert_eq!(of_kind(&report, "TLSRoute")[0]["spec"]["hostnames"], json!(["db.test"]));
    assert_eq!(difference(host(&report, "db.test"), "balancing")["after"], "round robin");
    assert_eq!(host(&report, "listener/dns")["verdict"], "refused");
}

#[test]
fn the_objects_take_over_with_their_guards_when_the_virtual_server_is_deleted() {
    let limit = json!({"rateLimit": {"rate": "1r/m", "key": "${http_x_user}", "zoneSize": "1m", "rejectCode": 418}});
    let (objects, app) = (guarded(&limit), Backend::echo("a"));
    let report = convert(&[&objects, &app], &[F5, "--shared-gateway=default/shared"]);
    let launcher = hawsepipe().flags(&manifest::f5_flags()).flag("--shared-gateway=default/shared");
    let mut proxy = launcher
        .with(&app)
        .with(&objects[0])
        .with(&objects[1])
        .with(&items(&report["objects"]).to_vec())
        .start();
    for user in ["before", "after"] {
        let request =
            Request::get("/").header("X-User", user).header("X-Forwarded-For", "192.0.2.7");
        assert_eq!([(); 2].map(|()| proxy.send(&request).status), [200, 418], "{user}");
        assert_eq!(app.last_request().headers.get("X-Forwarded-For"), Some("192.0.2.7, 127.0.0.1"));
        if user == "before" {
            proxy.delete(&objects[0]);
        }
    }
}
