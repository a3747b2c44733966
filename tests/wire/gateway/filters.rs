//! The filters, timeouts and retries of a rule.

use std::time::Duration;

use hawsepipe_harness::gateway::{http_route, prefix, route, to};
use hawsepipe_harness::{
    Behaviour, HOST, Manifest, Protocol, Request, Scripted, ScriptedHttp2, despite_stalls,
    eventually,
};
use serde_json::{Value, json};

use super::{Site, filter, filtered, with};

fn new_prefix(old: &str, new: &str) -> Value {
    filtered(
        prefix(old, "a"),
        "URLRewrite",
        json!({"path": {"type": "ReplacePrefixMatch", "replacePrefixMatch": new}}),
    )
}

#[test]
fn a_rewrite_neither_doubles_nor_loses_a_slash() {
    let full = filtered(
        prefix("/full", "a"),
        "URLRewrite",
        json!({"path": {"type": "ReplaceFullPath", "replaceFullPath": "/whole/"}}),
    );
    let site = Site::serving(&http_route(
        "web",
        &[new_prefix("/", "/foo"), new_prefix("/old/", "/new/"), new_prefix("/strip", "/"), full],
    ));
    for (sent, received) in [
        ("/test", "/foo/test"),
        ("/old/a%2Fb?q=%2F", "/new/a%2Fb?q=%2F"),
        ("/old/", "/new/"),
        ("/strip", "/"),
        ("/strip/x/", "/x/"),
        ("/strip/x/../../old/y", "/new/y"),
        ("/full/x?q", "/whole/?q"),
    ] {
        assert_eq!(
            site.backends[0].request_behind(&site.get(sent)).unwrap().target,
            received,
            "{sent}"
        );
    }
}

#[test]
fn a_redirect_has_the_port_of_its_scheme_or_else_of_the_listener() {
    let redirect = |path, settings| {
        filtered(json!({"matches": [{"path": {"value": path}}]}), "RequestRedirect", settings)
    };
    let moved = json!({"statusCode": 308, "hostname": "new.test", "path": {"type": "ReplacePrefixMatch", "replacePrefixMatch": "/"}});
    let site = Site::serving(&http_route(
        "web",
        &[redirect("/tls", json!({"scheme": "https"})), redirect("/moved", moved)],
    ));
    let port = site.port.number();
    for (path, status, location) in [
        ("/tls/a?b", 302, format!("https://{HOST}/tls/a?b")),
        ("/moved/a?b", 308, format!("http://new.test:{port}/a?b")),
    ] {
        let response = site.get(path);
        assert_eq!((response.status, response.headers.get("Location")), (status, Some(&*location)));
    }
}

#[test]
fn header_values_are_text_and_cannot_change_the_framing() {
    let header = |name, value| json!({"name": name, "value": value});
    let request = json!({
        "set": [header("X-Price", "$host"), header("Content-Length", "0")],
        "add": [header("X-Tags", "new"), header("X-Forwarded-For", "192.0.2.1")],
        "remove": ["x-secret", "host"],
    });
    let response = json!({"add": [header("Set-Cookie", "b=2")], "remove": ["X-Debug"]});
    let filters = json!([
        filter("RequestHeaderModifier", request),
        filter("ResponseHeaderModifier", response)
    ]);
    let mut site = Site::serving(&http_route("web", &[with(to("a"), "filters", filters)]));
    let headers =
        vec![("Set-Cookie".into(), vec!["a=1".into()]), ("X-Debug".into(), vec!["on".into()])];
    site.backends[0].configure(Behaviour { headers, ..Behaviour::default() });

    let sent = Request::post("/", "body")
        .header("X-Tags", "old")
        .header("X-Secret", "1")
        .header("X-Forwarded-For", "forged");
    let response = site.send(&sent);
    assert_eq!(
        (response.headers.all("Set-Cookie"), response.headers.get("X-Debug")),
        (vec!["a=1", "b=2"], None)
    );
    let received = site.backends[0].last_request();
    let seen = ["X-Price", "X-Tags", "X-Secret", "Host"].map(|name| received.headers.get(name));
    assert_eq!(seen, [Some("$host"), Some("old,new"), None, Some(HOST)]);
    assert!(received.headers.get("X-Forwarded-For").unwrap().starts_with("127."));
    assert_eq!(received.body, b"body");
}

#[test]
fn each_backend_has_its_own_filters() {
    let backend = |name, filter| json!({"name": name, "port": 80, "filters": [filter]});
    let marked =
        filter("ResponseHeaderModifier", json!({"set": [{"name": "X-From", "value": "a"}]}));
    let redirect = filter("RequestRedirect", json!({"scheme": "https"}));
    let site = Site::serving(&http_route(
        "web",
        &[json!({"backendRefs": [backend("a", marked), backend("missing", redirect)]})],
    ));
    let mut answers =
        [site.get("/"), site.get("/")].map(|it| (it.status, it.headers.get("X-From").is_some()));
    answers.sort_unstable();
    assert_eq!(answers, [(200, true), (302, false)]);
}

#[test]
fn cors_answers_only_preflights_and_overrides_the_backend() {
    let policy = json!({"allowOrigins": ["https://*.app.test:443"], "allowMethods": ["*"], "allowCredentials": true});
    let mut site = Site::serving(&http_route("web", &[filtered(to("a"), "CORS", policy)]));
    let headers = vec![("Access-Control-Allow-Origin".into(), vec!["*".into()])];
    site.backends[0].configure(Behaviour { headers, ..Behaviour::default() });
    let from = |origin| Request::new("OPTIONS", "/").header("Origin", origin);

    let preflight =
        site.send(&from("https://a.b.app.test").header("Access-Control-Request-Method", "PUT"));
    assert_eq!(
        (preflight.status, preflight.headers.get("Access-Control-Allow-Methods")),
        (204, Some("PUT"))
    );
    for (origin, is_allowed) in [
        ("https://a.app.test", true),
        ("https://app.test", false),
        ("https://evil.test/.app.test", false),
    ] {
        let response = site.send(&from(origin));
        assert_eq!(site.author(&response), "a");
        assert_eq!(
            response.headers.get("Access-Control-Allow-Origin"),
            is_allowed.then_some(origin)
        );
    }
}

fn mirrored(service: &str, mirror: &str) -> Value {
    filtered(to(service), "RequestMirror", json!({"backendRef": {"name": mirror, "port": 80}}))
}

#[test]
fn a_mirror_gets_the_body_and_a_missing_one_harms_nobody() {
    let mut site = Site::serving(&http_route("web", &[mirrored("a", "b")]));
    assert_eq!(site.outcome(&Request::post("/order", vec![b'x'; 100_000]).chunked()), "a");
    eventually("the copy arrives with its body", || {
        site.backends[1].requests().iter().any(|copy| !copy.body.is_empty())
    });
    let copy = site.backends[1].last_request();
    assert_eq!(
        (&*copy.target, copy.body.len(), copy.headers.get("Host")),
        ("/order", 100_000, Some(HOST))
    );
    site.proxy.apply(&http_route("web", &[mirrored("a", "missing")]));
    site.assert_routes(&[("/", "a")]);
}

#[test]
fn a_mirrored_grpc_stream_keeps_streaming() {
    let (mut real, mut copy) = (ScriptedHttp2::new("real", 10), ScriptedHttp2::new("copy", 10));
    let calls = route("GRPCRoute", "calls", &[], &[mirrored("real", "copy")]);
    let site = Site::serving(&[vec![calls], real.objects(), copy.objects()].concat());
    let request =
        Request::new("POST", "/shop.Cart/Watch").header("Content-Type", "application/grpc");
    let connection = site.client().connect_http2_for(&request).unwrap();
    let mut stream = connection.open(&request);
    stream.send("first");
    let mut calls = [real.accept(), copy.accept()];
    for call in &mut calls {
        assert_eq!(call.stream.read_exactly(5), b"first");
    }
    stream.send("last");
    stream.end(&[]);
    for call in &mut calls {
        assert_eq!(call.stream.read_to_end().unwrap().0, b"last");
    }
}

#[test]
fn a_grpc_call_gets_the_proxys_errors_as_a_status() {
    let rule = with(to("missing"), "matches", json!([{"method": {"method": "Add"}}]));
    let mut site = Site::serving(&route("GRPCRoute", "calls", &[], &[to("a"), rule]));
    site.backends[0].configure(Behaviour { protocol: Protocol::Grpc, ..Behaviour::default() });
    let call = |path| {
        let request = Request::post(path, [0; 5])
            .header("Content-Type", "application/grpc")
            .header("TE", "trailers");
        site.client().connect_http2_for(&request).unwrap().exchange(&request)
    };
    assert_eq!(call("/shop.Cart/List").trailers.get("grpc-status"), Some("0"));
    let refused = call("/shop.Cart/Add");
    assert_eq!((refused.status, refused.headers.get("grpc-status")), (200, Some("14")));
}

#[test]
fn a_timeout_gives_504_and_by_itself_no_retry() {
    for field in ["request", "backendRequest"] {
        let silent = Scripted::new("silent");
        let rule = with(to("silent"), "timeouts", json!({field: "200ms"}));
        let site = Site::serving(&[vec![http_route("web", &[rule])], silent.objects()].concat());
        assert_eq!(site.get("/").status, 504, "{field}");
        silent.accept();
        assert!(silent.try_accept().is_none(), "{field}");
    }
}

#[test]
fn a_timeout_of_zero_outlasts_the_settings() {
    let rule = with(to("a"), "timeouts", json!({"request": "0s"}));
    let mut site = Site::with_settings(&[("proxy-read-timeout", "1")], &http_route("web", &[rule]));
    site.backends[0]
        .configure(Behaviour { delay: Duration::from_millis(1500), ..Behaviour::default() });
    site.assert_routes(&[("/", "a")]);
}

#[test]
fn a_retry_sends_the_body_again_after_a_status_a_reset_or_a_timeout() {
    despite_stalls(|| {
        let flaky = Scripted::new("flaky");
        let rule =
            with(to("flaky"), "retry", json!({"codes": [503], "attempts": 3, "backoff": "10ms"}));
        let rule = with(rule, "timeouts", json!({"backendRequest": "2s"}));
        let site = Site::serving(&[vec![http_route("web", &[rule])], flaky.objects()].concat());
        let mut client = site.client().connect();
        client.send(Request::post("/", "order").to_bytes());
        let attempt = || {
            let mut connection = flaky.accept();
            assert_eq!(connection.read_request().body, b"order");
            connection
        };
        attempt().send("HTTP/1.1 503 Busy\r\nConnection: close\r\nContent-Length: 0\r\n\r\n");
        attempt().reset();
        let _silent = attempt();
        attempt().send("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n");
        assert_eq!(client.read_response().status, 200);
    });
}
