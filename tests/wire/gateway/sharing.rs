//! The Gateway that shares the Ingresses' ports, and moving a host between the two.

use hawsepipe_harness::gateway::{
    gateway, http_route, listener, prefix, route, to, with_certificates,
};
use hawsepipe_harness::{Authority, HOST, Ingress, Manifest, Request, Rule, manifest};
use serde_json::{Value, json};

use super::Site;
use crate::wire::configured;

fn shared(settings: &[(&str, &str)], objects: &[Value]) -> Site {
    let secret =
        manifest::tls_secret("tls", &Authority::shared().issue("gateway", &["*.example.test"]));
    let launcher = configured(settings)
        .flag("--shared-gateway=default/main")
        .with(&objects.to_vec())
        .with(&secret);
    let https = with_certificates(listener("https", "HTTPS", 443, ""), &["tls"]);
    Site::start(launcher, |_| vec![gateway("main", &[listener("http", "HTTP", 80, ""), https])])
}

fn ingress(name: &str, host: &str, path: &str, service: &str) -> Vec<Value> {
    Ingress::new(name)
        .rule(Rule {
            host: host.into(),
            path: path.into(),
            service: service.into(),
            ..Rule::default()
        })
        .objects()
}

#[track_caller]
fn assert_routes(site: &Site, routes: &[(&str, &str)]) {
    for (url, outcome) in routes {
        assert_eq!(site.author(&site.proxy.get(url)), *outcome, "{url}");
    }
}

#[test]
fn a_host_moves_whole_with_its_last_ingress_and_back_on_one_connection() {
    let old = ingress("old", HOST, "/old", "a");
    let mut site = shared(&[], &[old.clone(), vec![http_route("new", &[to("b")])]].concat());
    site.proxy.process.stderr.wait_for("is still served by Ingresses");
    let mut connection = site.proxy.connect();
    let mut outcomes = |site: &Site| {
        ["/old", "/"].map(|path| site.author(&connection.exchange(&Request::get(path))))
    };
    assert_eq!(outcomes(&site), ["a", "404"]);
    site.proxy.delete(&old);
    assert_eq!(outcomes(&site), ["b", "b"]);
    site.proxy.apply(&old);
    assert_eq!(outcomes(&site), ["a", "404"]);
}

#[test]
fn a_route_waits_while_a_virtual_server_has_its_host() {
    let launcher =
        configured(&[]).flags(&manifest::f5_flags()).flag("--shared-gateway=default/main");
    let mut site = Site::start(launcher.with(&http_route("new", &[to("b")])), |_| {
        vec![gateway("main", &[listener("http", "HTTP", 80, "")])]
    });
    assert_routes(&site, &[("/", "b")]);
    let upstream = json!({"name": "a", "service": "a", "port": 80});
    let spec = json!({"host": HOST, "upstreams": [upstream], "routes": [{"path": "/", "action": {"pass": "a"}}]});
    site.proxy.apply(&manifest::f5("VirtualServer", "old", &spec));
    assert_routes(&site, &[("/", "a")]);
    site.proxy.process.stderr.wait_for("is still served by F5's Ingresses or resources");
}

#[test]
fn an_acme_solver_takes_only_its_challenge() {
    const CHALLENGE: &str = "/.well-known/acme-challenge/token";
    let mut site = shared(&[], &[http_route("web", &[to("b")])]);
    let secure = format!("https://{HOST}/");
    let certificate = site.proxy.get(&secure).certificate;
    site.proxy.apply(&ingress("solver", HOST, CHALLENGE, "c"));
    assert_routes(&site, &[(CHALLENGE, "c"), ("/", "b"), (&secure, "b")]);
    assert_eq!(site.proxy.get(&secure).certificate, certificate);
}

#[test]
fn a_connection_for_one_side_carries_no_request_for_the_other() {
    let site = shared(
        &[],
        &[ingress("old", "old.example.test", "/", "a"), vec![http_route("new", &[to("b")])]]
            .concat(),
    );
    for (name, host) in [(HOST, "old.example.test"), ("old.example.test", HOST)] {
        let request = Request::get(&format!("https://{name}/"));
        assert_eq!(site.proxy.send(&request).status, 200);
        assert_eq!(site.proxy.send(&request.header("Host", host)).status, 421);
    }
}

#[test]
fn a_route_without_names_takes_unknown_hosts_but_neither_probes_nor_ingresses() {
    let objects = [
        ingress("wild", "*.example.test", "/", "a"),
        vec![route("HTTPRoute", "rest", &[], &[to("b")])],
    ];
    let mut site = shared(&[], &objects.concat());
    assert_routes(
        &site,
        &[("/", "a"), ("http://unknown.test/", "b"), ("http://unknown.test/healthz", "200")],
    );
    site.proxy.apply(&http_route("exact", &[prefix("/", "c")]));
    site.proxy.apply(&ingress("any", "", "/", "a"));
    assert_routes(&site, &[("/", "c"), ("http://unknown.test/", "a")]);
}

#[test]
fn no_ingress_of_another_namespace_takes_a_delegated_name() {
    let alias = Ingress::new("alias").annotation("server-alias", "*.test, shop.example.test");
    let alias = alias.rule(Rule { host: "own.test".into(), ..Rule::default() });
    let thieves = [
        ingress("exact", HOST, "/", "app"),
        ingress("wild", "*.example.test", "/", "app"),
        alias.objects(),
    ];
    let objects =
        [manifest::in_namespace("other", &thieves.concat()), vec![http_route("web", &[to("b")])]];
    let site = shared(
        &[("hostname-delegations", "shop.example.test=default, unused.example.test=default")],
        &objects.concat(),
    );
    // The thieves' Service does not exist, so 503 shows that they have got a request.
    assert_routes(
        &site,
        &[("/", "b"), ("http://unused.example.test/", "404"), ("http://free.example.test/", "503")],
    );
    site.proxy
        .process
        .stderr
        .wait_for("other/exact: host \"shop.example.test\" is delegated to other namespaces");
}

#[test]
fn a_wider_alias_neither_hides_a_delegated_wildcard_nor_sees_its_requests() {
    let thief = Ingress::new("thief")
        .annotation("server-alias", "*.test, a.*")
        .annotation("custom-http-errors", "404")
        .annotation("default-backend", "c")
        .annotation("app-root", "/stolen")
        .rule(Rule { host: "own.test".into(), service: "c".into(), ..Rule::default() });
    let redirect = Ingress::new("wild").annotation("permanent-redirect", "https://shop.test/");
    let redirect = redirect.rule(Rule { host: "*.old.test".into(), ..Rule::default() });
    let moved =
        json!({"filters": [{"type": "RequestRedirect", "requestRedirect": {"statusCode": 303}}]});
    let objects = [
        thief.objects(),
        manifest::in_namespace("shop", &redirect.objects()),
        vec![route("HTTPRoute", "shop/new", &["*.new.test"], &[moved])],
    ];
    let delegations = "*.old.test=shop, *.new.test=shop, *.unused.test=shop";
    let site = shared(&[("hostname-delegations", delegations)], &objects.concat());
    assert_routes(
        &site,
        &[
            ("http://a.old.test/", "301"),
            ("http://a.new.test/", "303"),
            ("http://a.unused.test/", "404"),
            ("http://a.unused.test/login", "404"),
            ("http://a.free.test/login", "c"),
        ],
    );
}

#[test]
fn a_listener_without_routes_takes_its_name_from_wider_listeners_only() {
    let mut site = shared(&[], &[route("HTTPRoute", "rest", &[], &[to("b")])]);
    let mut narrow = listener("narrow", "HTTP", 80, HOST);
    narrow["allowedRoutes"]["namespaces"]["from"] = "Selector".into();
    site.proxy.apply(&gateway("main", &[listener("http", "HTTP", 80, ""), narrow]));
    assert_routes(&site, &[("/", "404"), ("http://other.test/", "b")]);
    site.proxy.apply(&ingress("wild", "*.example.test", "/", "a"));
    assert_routes(&site, &[("/", "a")]);
}
