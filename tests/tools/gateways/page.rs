//! Gateways and their routes on the status page.

use hawsepipe_harness::gateway::{gateway, listener, prefix, route, to, with_certificates};
use hawsepipe_harness::{Authority, Backend, Browser, Client, FreePort, Proxy, Request, manifest};
use serde_json::{Value, json};

use super::{broken, launcher, passthrough, weighted, with};
use crate::tools::page::ask;
use crate::tools::site;

const MARKUP: &str = "<b id=injected>";

/// A Gateway with ports for HTTP, TLS and TCP, its routes, and an Ingress with the name of one.
fn start() -> (Proxy, [FreePort; 3], Vec<Backend>) {
    let (ports, backends) =
        ([(); 3].map(|()| FreePort::reserve()), vec![Backend::echo("app"), Backend::echo("next")]);
    let [http, tls, tcp] = ports.each_ref().map(FreePort::number);
    let listeners = [
        listener("http", "HTTP", http, ""),
        with_certificates(listener("https", "HTTPS", tls, "shop.test"), &["shop"]),
        passthrough("raw", tls, "raw.test"),
        listener("db", "TCP", tcp, ""),
        listener("odd", "SMTP", 25, ""),
    ];
    let marked =
        json!([{"path": {"value": "/x"}, "headers": [{"name": "X-Beta", "value": MARKUP}]}]);
    let rules = [
        weighted(&[("app", 3), ("next", 1)]),
        prefix("/api", "next"),
        broken(with(to("app"), "matches", marked)),
    ];
    let objects = vec![
        gateway("main", &listeners),
        manifest::tls_secret("shop", &Authority::shared().issue_expired("shop", &["shop.test"])),
        route("HTTPRoute", "web", &["shop.test"], &rules),
        route("TLSRoute", "raw", &["raw.test"], &[to("app")]),
        route("TCPRoute", "db", &[], &[to("next")]),
    ];
    (launcher().with(&backends).with(&objects).with(&site("web", &[])).start(), ports, backends)
}

#[test]
fn the_lists_have_gateways_routes_streams_and_certificates() {
    let (proxy, [http, ..], _backends) = start();
    for _ in 0..8 {
        assert_eq!(Client::at(http.address()).send(&Request::get("http://shop.test/")).status, 200);
    }
    let column = |list: &str, search: &str, pointer: &str| -> Value {
        let table = &ask(&proxy, "overview", &[("search", search)])["table"];
        let rows = table[list]["rows"].as_array().unwrap().iter();
        rows.map(|row| row.pointer(pointer).cloned().unwrap_or_default()).collect()
    };
    assert_eq!(column("gateways", "", "/listeners/count"), json!([5]));
    assert_eq!(column("gateways", "", "/listeners/rows/0/name"), json!(["odd"]));
    assert_eq!(column("gateways", "", "/listeners/rows/1/fault"), json!([null]));
    assert_eq!(column("gateways", "tcp db", "/listeners/rows/0/routes"), json!([1]));

    // Each rule has one row for both of its listeners, and the closed one comes first.
    assert_eq!(column("routes", "httproute", "/closed"), json!([true, false, false]));
    assert_eq!(column("routes", "httproute closed", "/listeners"), json!([["https", "http"]]));
    assert_eq!(
        column("routes", "httproute closed", "/findings/rows/0/finding/field"),
        json!(["filters"])
    );
    assert_eq!(column("routes", "web.test", "/findings/count"), json!([0]));
    assert_eq!(column("routes", "https://shop.test/api/users", "/path")[0], "/api");
    let split = &column("routes", "shop.test/cart", "/split")[0];
    assert_eq!([&split[0]["requests"], &split[1]["requests"]], [6, 2]);

    assert_eq!(column("streams", "default/next", "/resource/kind"), json!(["TCPRoute"]));
    assert_eq!(column("streams", "raw.test", "/protocol"), json!(["TLS passthrough"]));
    assert_eq!(column("streams", "", "/failing"), json!([false, false]));
    assert_eq!(
        column("certificates", "expired", "/findings/rows/0/finding/cause"),
        json!(["certificate-expired"])
    );
    assert_eq!(column("findings", "shop.test", "/kind"), json!(["HTTPRoute"]));

    let backends = Client::at(proxy.process.listener("status"))
        .send(&Request::get("http://localhost/configuration/backends"));
    assert!(backends.text().contains(r#""name":"default-next-80""#), "{}", backends.text());
}

#[test]
#[ignore = "needs chromium"]
fn a_browser_shows_them_and_explains_a_route_at_its_gateway() {
    let (proxy, [_, tls, tcp], _backends) = start();
    let page = Browser::open(proxy.process.listener("status"), "/");
    page.wait_for("#gateways", &format!("HTTPS {} shop.test https · 1 route", tls.number()));
    page.wait_for("#gateways", "not served: protocol \"SMTP\"");
    page.wait_for("#routes", "default/web HTTPRoute, rule 0 Gateway default/main: https, http");
    page.wait_for("#routes", "default/app:80 75% default/next:80 25%");
    page.wait_for("#routes", MARKUP);
    page.wait_for("#streams", &format!("TCP {} TCPRoute default/db", tcp.number()));
    assert_eq!(page.evaluate("document.querySelectorAll('#injected').length"), 0);
    page.press("#routes [data-explain$='/api']");
    page.wait_for("#explanation", "listener https");
    page.wait_for("#explanation", "/api (Prefix) of HTTPRoute default/web, rule 1");
    page.resize(320);
    assert_eq!(page.evaluate("document.documentElement.scrollWidth <= innerWidth"), true);
}
