//! Which rule gets a request.

use hawsepipe_harness::gateway::{http_route, prefix, route, to};
use hawsepipe_harness::{HOST, Request};
use serde_json::{Value, json};

use super::{Site, with};

fn matching(service: &str, matched: Value) -> Value {
    with(to(service), "matches", [matched].into_iter().collect())
}

#[test]
fn an_exact_path_wins_over_a_pattern_and_that_over_any_prefix() {
    let path = |kind, value| json!({"path": {"type": kind, "value": value}});
    let rules = [
        prefix("/api/v1/", "c"),
        matching("b", path("RegularExpression", "/api/v[0-9]/[a-z]+")),
        matching("a", path("Exact", "/api/v1/cart")),
    ];
    Site::serving(&http_route("web", &rules)).assert_routes(&[
        ("/api/v1/cart", "a"),
        ("/api/v1/cards", "b"),
        ("/api/v1/cart/7", "c"),
        ("/api/v1", "c"),
        ("/api/v10", "404"),
        ("/x/api/v2/cart", "404"),
        ("/API/v2/cart", "404"),
    ]);
}

#[test]
fn a_method_wins_over_headers_and_those_over_query_parameters() {
    let rules = [
        matching("c", json!({"queryParams": [{"name": "view", "value": "a b"}]})),
        matching(
            "b",
            json!({"headers": [{"name": "X-Beta", "type": "RegularExpression", "value": "yes|on"}]}),
        ),
        matching("a", json!({"method": "POST"})),
    ];
    let site = Site::serving(&http_route("web", &rules));
    let beta = |method, value| Request::new(method, "/?view=a+b").header("x-beta", value).body("");
    assert_eq!(site.outcome(&beta("POST", "on")), "a");
    assert_eq!(site.outcome(&beta("PUT", "on")), "b");
    assert_eq!(site.outcome(&beta("PUT", "only")), "c");
    site.assert_routes(&[
        ("/?view=a%20b&view=x", "c"),
        ("/?View=a+b", "404"),
        ("/?view=x&view=a+b", "404"),
    ]);
}

#[test]
fn the_older_route_wins_a_tie_until_it_is_deleted() {
    let (older, younger) = (http_route("z", &[to("a")]), http_route("y", &[to("b")]));
    let mut site = Site::serving(&vec![older.clone(), younger]);
    site.assert_routes(&[("/", "a")]);
    site.proxy.delete(&older);
    site.assert_routes(&[("/", "b")]);
}

#[test]
fn a_request_without_a_match_goes_on_to_wider_host_names() {
    let wildcard = |service| {
        route(
            "HTTPRoute",
            "wild",
            &["*.test"],
            &[prefix("/docs", service), prefix("/cart/old", service)],
        )
    };
    let routes = vec![
        http_route("exact", &[prefix("/cart", "a")]),
        wildcard("b"),
        route("HTTPRoute", "any", &[], &[prefix("/help", "c")]),
    ];
    let mut site = Site::serving(&routes);
    site.assert_routes(&[
        ("/cart/old", "a"),
        ("/docs", "b"),
        ("/help", "c"),
        ("/", "404"),
        ("http://test/docs", "404"),
    ]);
    site.proxy.apply(&wildcard("c"));
    site.assert_routes(&[("/docs", "c"), (&format!("http://{HOST}:8080/cart"), "a")]);
    site.proxy.delete(&wildcard("c"));
    site.assert_routes(&[("/docs", "404"), ("/help", "c")]);
}

#[test]
fn of_an_http_and_a_grpc_route_for_one_name_only_the_older_serves() {
    let grpc = route("GRPCRoute", "calls", &[HOST, "other.test"], &[to("missing")]);
    let http = http_route("web", &[prefix("/web", "a")]);
    let mut site = Site::serving(&vec![http.clone(), grpc]);
    site.assert_routes(&[("/web", "a"), ("/", "404"), ("http://other.test/", "404")]);
    site.proxy.process.stderr.wait_for("belongs to the older HTTPRoute default/web");
    site.proxy.delete(&http);
    site.assert_routes(&[("/", "500"), ("http://other.test/", "500")]);
}

#[test]
fn a_wildcard_conflicts_with_the_other_kinds_name_below_it() {
    let wide = route("HTTPRoute", "web", &["*.test"], &[to("a")]);
    let calls = route("GRPCRoute", "younger", &["calls.test"], &[to("b")]);
    let mut site = Site::serving(&vec![wide, calls]);
    site.assert_routes(&[("http://calls.test/", "a")]);
    let mut older = route("GRPCRoute", "older", &["other.test"], &[]);
    older["metadata"]["creationTimestamp"] = "2001-01-01T00:00:00Z".into();
    site.proxy.apply(&older);
    site.assert_routes(&[("http://web.test/", "404")]);
    site.proxy.process.stderr.wait_for("belongs to the older GRPCRoute default/older");
}

#[test]
fn nothing_that_is_peculiar_to_ingresses_applies() {
    let site = Site::with_settings(
        &[("ssl-redirect", "true")],
        &http_route("web", &[prefix("/docs/", "a")]),
    );
    site.assert_routes(&[("/docs", "a")]);
    assert_eq!(site.outcome(&Request::post("/docs/upload", vec![b'x'; 2 << 20])), "a");
}

#[test]
fn a_file_as_people_type_it_is_served_like_a_clean_one() {
    let text = "\u{feff}# A route.\r\n---\r\napiVersion: gateway.networking.k8s.io/v1beta1\r\nkind: httproute\r\n\
        metadata: {name: web}\r\nspec:\r\n  parentRefs: [{name: main}]\r\n  hostnames: [Shop.Example.Test]\r\n  rules:\r\n\
        \x20 - matches: [{path: {type: pathprefix, value: /cart}, method: get}]\r\n    filters:\r\n    backendRefs: [{name: a, port: 80}]\r\n---\r\n";
    let site = Site::serving(&Vec::<Value>::new());
    site.proxy.write_file("route.yaml", text);
    site.assert_routes(&[("/cart/7", "a"), ("/", "404")]);
}
