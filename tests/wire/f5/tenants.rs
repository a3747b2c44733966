//! What one namespace cannot do to another's host, or to the operator's guards.

use hawsepipe_harness::{
    Authority, Backend, Client, FreePort, HOST, Ingress, Manifest, Proxy, Request, Rule,
    eventually, manifest,
};
use serde_json::{Value, json};

use super::{f5, server};
use crate::wire::{configured, https};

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

#[test]
fn a_foreign_oidc_policy_takes_no_path_for_signing_out() {
    let oidc = json!({"oidc": {
        "authEndpoint": "https://id.test/a", "tokenEndpoint": "https://id.test/t", "jwksURI": "https://id.test/k",
        "clientID": "tea", "pkceEnable": true,
    }});
    let foreign =
        vec![subroute("/tea", &json!([{"name": "login"}])), manifest::f5("Policy", "login", &oidc)];
    let (mut cafe, app) = (server(&json!({})), Backend::echo("app"));
    cafe["spec"]["routes"]
        .as_array_mut()
        .unwrap()
        .push(json!({"path": "/tea", "route": "other/tea"}));
    let proxy = f5()
        .flag("-enable-oidc")
        .with(&cafe)
        .with(&app)
        .with(&manifest::in_namespace("other", &foreign))
        .start();
    assert!(app.request_behind(&proxy.get("/logout")).is_some());
    assert_eq!(proxy.get("/tea").status, 500);
}

#[test]
fn a_solver_gets_only_its_challenge_and_only_where_its_namespace_may_serve() {
    const CHALLENGE: &str = "/.well-known/acme-challenge/token";
    let (app, acme) = (Backend::echo("app"), Backend::echo("acme"));
    let mut solver =
        Ingress::new("solver").route(CHALLENGE, "acme").route("/admin", "acme").objects();
    solver[0]["metadata"]["labels"] = json!({"acme.cert-manager.io/http01-solver": "true"});
    let foreign = manifest::in_namespace("other", &[solver, acme.objects()].concat());
    for (owners, is_solved) in [("default+other", true), ("default", false)] {
        let launcher = f5()
            .flag("-enable-cert-manager")
            .setting("hostname-delegations", &format!("{HOST}={owners}"));
        let proxy = launcher.with(&server(&json!({}))).with(&app).with(&foreign).start();
        let reaches_solver = |path| acme.request_behind(&proxy.get(path)).is_some();
        assert_eq!([CHALLENGE, "/admin"].map(reaches_solver), [is_solved, false], "{owners}");
    }
}

#[test]
fn a_guard_with_the_wrong_prefix_or_a_misspelt_own_one_closes_its_routes() {
    let guards = ["nginx.com/basic-auth-secret", "nginx.org/jwt-key", "hawsepipe.io/jwt-secert"];
    let site = |(at, key): (usize, &&str)| {
        let rule = Rule { host: format!("{at}.test"), ..Rule::default() };
        Ingress::new(&format!("web-{at}")).rule(rule).annotation(key, "x").objects()
    };
    let (sites, app): (Vec<_>, _) =
        (guards.iter().enumerate().flat_map(site).collect(), Backend::echo("app"));
    let proxy = f5().with(&sites).with(&app).start();
    assert_eq!([0, 1, 2].map(|at| proxy.get(&format!("http://{at}.test/")).status), [500; 3]);
}

#[test]
fn a_mistyped_minion_holds_its_guarded_path_and_leaves_the_host_to_its_master() {
    let part = |name, role| Ingress::new(name).annotation("nginx.org/mergeable-ingress-type", role);
    let mut master = part("master", "master").objects();
    master[0]["spec"]["rules"] = json!([{"host": HOST}]);
    let admin = part("admin", "minon")
        .route("/admin", "app")
        .annotation("nginx.org/basic-auth-secret", "users");
    let app = Backend::echo("app");
    let proxy = f5()
        .with(&created(2020, &admin))
        .with(&master)
        .with(&part("web", "minion"))
        .with(&app)
        .start();
    assert_eq!(["/", "/admin"].map(|path| proxy.get(path).status), [200, 404]);
}

fn created(year: u16, ingress: &Ingress) -> Vec<Value> {
    let mut objects = ingress.objects();
    objects[0]["metadata"]["creationTimestamp"] = format!("{year}-01-01T00:00:00Z").into();
    objects
}

/// An Ingress for `plain.test` that asks for `port` without TLS.
fn intruder(port: &FreePort) -> Ingress {
    let rule = Rule { host: "plain.test".into(), ..Rule::default() };
    Ingress::new("a-plain")
        .rule(rule)
        .annotation("nginx.org/listen-ports", &port.number().to_string())
}

fn status_on(port: &FreePort, url: &str) -> Option<u16> {
    Client::at(port.address()).try_send(&Request::get(url)).ok().map(|it| it.status)
}

#[test]
fn a_port_speaks_the_protocol_of_its_oldest_ingress() {
    let (port, app) = (FreePort::reserve(), Backend::echo("app"));
    let secure = Ingress::new("web").tls("cert", &[HOST]);
    let secure =
        created(2020, &secure.annotation("nginx.org/listen-ports-ssl", &port.number().to_string()));
    let certificate = manifest::tls_secret("cert", &Authority::shared().issue(HOST, &[HOST]));
    let launcher = f5().setting("bind-address", &FreePort::ADDRESS.to_string());
    let mut proxy = launcher.with(&secure).with(&certificate).with(&app).start();

    proxy.apply(&created(2021, &intruder(&port)));
    proxy.process.stderr.wait_for("by the older Ingress default/web");
    assert_eq!(status_on(&port, &https("/")), Some(200));

    proxy.delete(&secure);
    eventually("the port is plain", || status_on(&port, "http://plain.test/") == Some(200));
}

#[test]
fn the_operators_listener_keeps_its_port_from_an_annotation() {
    let (port, app, mut cafe) = (FreePort::reserve(), Backend::echo("app"), server(&json!({})));
    (cafe["spec"]["listener"], cafe["spec"]["tls"]) =
        (json!({"https": "own"}), json!({"secret": "cert"}));
    let listener = json!({"name": "own", "protocol": "HTTP", "ssl": true, "port": port.number()});
    let objects = vec![
        cafe,
        manifest::f5("GlobalConfiguration", "all", &json!({"listeners": [listener]})),
        manifest::tls_secret("cert", &Authority::shared().issue(HOST, &[HOST])),
    ];
    let launcher = f5()
        .setting("bind-address", &FreePort::ADDRESS.to_string())
        .flag("-global-configuration=default/all");
    let _proxy = launcher.with(&objects).with(&app).with(&created(2020, &intruder(&port))).start();
    assert_eq!(status_on(&port, &https("/")), Some(200));
}
