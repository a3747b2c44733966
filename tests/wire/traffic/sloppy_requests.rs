//! Requests that bend HTTP/1 as far as nginx allows are served, and the others are refused and logged.

use std::io::Write;
use std::net::Shutdown;

use hawsepipe_harness::{
    Backend, Behaviour, Client, HOST, Ingress, Proxy, Request, Response, Rule, despite_stalls,
    eventually,
};

use crate::wire::{annotated_site, echo_site, hawsepipe, https, patterned};

/// A head with the usual `Host`. Each of `fields` has its line end.
fn head(request_line: &[u8], fields: &[u8]) -> Vec<u8> {
    [request_line, b"\r\nHost: ", HOST.as_bytes(), b"\r\n", fields, b"\r\n"].concat()
}

fn get(target: &[u8]) -> Vec<u8> {
    head(&[b"GET ", target, b" HTTP/1.1"].concat(), b"")
}

fn send(proxy: &Proxy, bytes: &[u8]) -> Response {
    let mut client = proxy.connect();
    client.send(bytes);
    client.read_response()
}

#[test]
fn raw_characters_in_a_target_are_escaped_for_the_backend_and_logged_as_sent() {
    let (proxy, app) = echo_site(&[]);
    for (sent, forwarded) in [
        (&br#"/s?where={"a":"<b>"}`"#[..], "/s?where={%22a%22:%22%3Cb%3E%22}`"),
        (br#"/<a>/`b`/"c"/%2F"#, r#"/%3Ca%3E/%60b%60/"c"/%2F"#),
        (b"/caf\xe9?q=\xd6\xd0", "/caf%E9?q=%D6%D0"),
        ("/café?\"".as_bytes(), "/café?%22"),
    ] {
        assert_eq!(send(&proxy, &get(sent)).status, 200, "{forwarded}");
        assert_eq!(app.last_request().target, forwarded);
    }
    proxy.process.stdout.wait_for(r#""GET /caf\xE9?q=\xD6\xD0 HTTP/1.1" 200"#);
}

#[test]
fn limits_count_a_target_as_it_was_sent() {
    let (proxy, _app) = echo_site(&[]);
    let status = |count| send(&proxy, &get(format!("/?{}", "\"".repeat(count)).as_bytes())).status;
    assert_eq!([8000, 8200].map(status), [200, 414]);
}

#[test]
fn raw_characters_survive_a_rewrite_and_subrequests() {
    let [app, auth, copy] = ["app", "auth", "copy"].map(Backend::echo);
    let auth_url = format!("http://{}/check$request_uri", auth.pods()[0]);
    let mirror = format!("http://{}$request_uri", copy.pods()[0]);
    let annotations =
        [("rewrite-target", "/new"), ("auth-url", &auth_url), ("mirror-target", &mirror)];
    let proxy = annotated_site(&annotations).with(&app).start();
    assert_eq!(send(&proxy, &get(b"/`a`?q=\"\xe9\"")).status, 200);
    assert_eq!(app.last_request().target, "/new?q=%22%E9%22");
    assert_eq!(auth.last_request().target, "/check/%60a%60?q=%22%E9%22");
    eventually("the copy arrives", || !copy.requests().is_empty());
    assert_eq!(copy.last_request().target, "/%60a%60?q=%22%E9%22");
}

#[test]
fn raw_characters_survive_an_internal_redirect() {
    let headers = [("X-Accel-Redirect".into(), vec![r#"/files/<a>?q="b""#.into()])].into();
    let app = Backend::start("app", Behaviour { headers, ..Behaviour::default() });
    let files = Backend::echo("files");
    let rule = |path: &str, service: &str| Rule {
        path: path.into(),
        service: service.into(),
        ..Rule::default()
    };
    let ingress = Ingress::new("web").rule(rule("/", "app")).rule(rule("/files", "files"));
    let proxy = hawsepipe().with(&ingress).with(&app).with(&files).start();
    assert_eq!(send(&proxy, &get(b"/?<")).status, 200);
    assert_eq!(files.last_request().target, "/files/%3Ca%3E?q=%22b%22");
}

#[test]
fn snippet_conditions_see_raw_characters_as_sent() {
    let app = Backend::echo("app");
    let snippet = r#"if ($args ~ "<script") { return 403; }"#;
    let proxy = annotated_site(&[("configuration-snippet", snippet)])
        .setting("allow-snippet-annotations", "true")
        .setting("annotations-risk-level", "Critical")
        .with(&app)
        .start();
    assert_eq!([&b"/?<b"[..], b"/?<script"].map(|it| send(&proxy, &get(it)).status), [200, 403]);
}

#[test]
fn sloppy_request_lines_and_a_repeated_port_are_served() {
    let (proxy, app) = echo_site(&[]);
    for line in ["GET /a HTTP/1.1  ", "GET  /a  HTTP/1.1", "GET /a HTTP/1.2", "\nGET /a  HTTP/1.0"]
    {
        assert_eq!(send(&proxy, &head(line.as_bytes(), b"")).status, 200, "{line:?}");
        assert_eq!(app.last_request().target, "/a");
    }
    assert_eq!(
        proxy.send(&Request::get("/").headers("Host", &[format!("{HOST}:80:80")])).status,
        200
    );
    assert_eq!(app.last_request().headers.get("Host"), Some(&*format!("{HOST}:80")));
}

#[test]
fn odd_names_are_dropped_and_control_bytes_in_values_are_escaped() {
    let (proxy, app) = echo_site(&[]);
    let fields =
        b"Odd[a]: 1\r\nOdd\xe4: 1\r\nodd/json\r\nBare\r\nCookie: a=\x01\x7f\r\nmyKey: 1\r\n";
    assert_eq!(send(&proxy, &head(b"GET / HTTP/1.1", fields)).status, 200);
    let got = app.last_request().headers;
    assert!(!got.iter().any(|(name, _)| name.to_lowercase().starts_with("odd")), "{got:?}");
    for field in [("Bare", ""), ("Cookie", "a=%01%7F"), ("myKey", "1")] {
        assert!(got.iter().any(|it| it == field), "{got:?}");
    }
}

#[test]
fn hundreds_of_fields_reach_the_backend() {
    let (proxy, app) = echo_site(&[]);
    let request = Request::get(&https("/")).headers("X-Group", &["a"; 900]);
    assert_eq!(proxy.send(&request).status, 200);
    assert_eq!(proxy.client().connect_http2_for(&request).unwrap().exchange(&request).status, 200);
    assert!(app.requests().iter().all(|got| got.headers.all("X-Group").len() == 900));
}

/// Clean and sloppy requests in turn, with the bodies that the backend must get.
fn mixed_requests() -> Vec<(Vec<u8>, Vec<u8>)> {
    let sized = |target: &str, body: &[u8]| {
        let length = format!("Content-Length: {}\r\n", body.len());
        let head = head(format!("POST {target} HTTP/1.1").as_bytes(), length.as_bytes());
        ([&head, body].concat(), body.to_vec())
    };
    let chunked = |target: &str| {
        let head =
            head(format!("POST {target} HTTP/1.1").as_bytes(), b"Transfer-Encoding: chunked\r\n");
        (
            [&head[..], b"5;a=b\r\n0\r\n\r\n\r\n0\r\nX-Sum: 1\r\n\r\n"].concat(),
            b"0\r\n\r\n".to_vec(),
        )
    };
    let bodiless = |target: &[u8]| (get(target), Vec::new());
    vec![
        bodiless(b"/"),
        bodiless(b"/<"),
        sized("/<", b"\r\n\r\nstarts with line ends"),
        sized("/", &get(b"/<hidden>")),
        bodiless(b"/<"),
        chunked("/"),
        chunked("/<"),
        sized("/ ", &patterned(300_000)),
        bodiless(b"/"),
        bodiless(b"/ "),
    ]
}

#[test]
fn repaired_requests_keep_their_bodies_and_their_connection() {
    let (proxy, app) = echo_site(&[]);
    let (requests, bodies): (Vec<_>, Vec<_>) = mixed_requests().into_iter().unzip();
    let mut client = proxy.connect();
    for request in &requests {
        client.send(request);
        assert_eq!(client.read_response().status, 200);
    }
    let mut sender = client.socket().try_clone().unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| sender.write_all(&requests.concat()).unwrap());
        for _ in &requests {
            assert_eq!(client.read_response().status, 200);
        }
    });
    let got: Vec<_> = app.requests().into_iter().map(|got| got.body).collect();
    assert!(got == [bodies.clone(), bodies].concat());
}

#[test]
fn repaired_head_may_come_in_pieces_and_expect_100_continue() {
    let (proxy, app) = echo_site(&[]);
    let bytes = head(b"POST /  HTTP/1.1", b"Expect: 100-continue\r\nContent-Length: 2\r\n");
    let mut client = proxy.connect();
    for piece in bytes.chunks(20) {
        client.send(piece);
        proxy.get("/other");
    }
    assert_eq!(client.read_response_head().status, 100);
    client.send("hi");
    assert_eq!(client.read_response().status, 200);
    assert_eq!(app.last_request().body, b"hi");
}

#[test]
fn sloppy_head_that_stalls_meets_the_header_timeout() {
    despite_stalls(|| {
        let (proxy, _app) = echo_site(&[("client-header-timeout", "1")]);
        let mut client = proxy.connect();
        client.send([get(b"/"), b"GET /  HTTP/1.1\r\nX: ".to_vec()].concat());
        assert_eq!(client.read_response().status, 200);
        assert_eq!(client.read_until_closed(), b"");
    });
}

#[test]
fn every_refusal_is_answered_once_and_logged() {
    let (proxy, app) = echo_site(&[]);
    for (line, fields, status, logged) in [
        ("GET /a b HTTP/1.1", "", 400, "GET /a b HTTP/1.1"),
        ("GET /\x01 HTTP/1.1", "", 400, r"GET /\x01 HTTP/1.1"),
        ("GET / HTTP/3.0", "", 505, "GET / HTTP/3.0"),
        ("\x16\x03\x01", "", 400, r"\x16\x03\x01"),
        ("GET /name HTTP/1.1", "User Name: a\r\n", 400, "GET /name HTTP/1.1"),
        ("GET /nul HTTP/1.1", "X: \0\r\n", 400, "GET /nul HTTP/1.1"),
        ("PUT /<length HTTP/1.1", "Content-Length: x\r\n", 400, "PUT /<length HTTP/1.1"),
        ("PUT /odd HTTP/1.1", "Content-Length\u{a0}: 5\r\n", 400, "PUT /odd HTTP/1.1"),
        ("PUT /bare HTTP/1.1", "Transfer-Encoding=chunked\r\n", 400, "PUT /bare HTTP/1.1"),
    ] {
        let mut client = proxy.connect();
        client.send([head(line.as_bytes(), fields.as_bytes()), get(b"/hidden")].concat());
        assert_eq!(client.read_response().status, status, "{line:?}");
        assert_eq!(client.read_until_closed(), b"", "{line:?}");
        proxy.process.stdout.wait_for(&format!("\"{logged}\" {status} "));
    }
    let mut client = proxy.connect();
    client.send("GET /short HTTP/1.1\r\nUser-Agent: meter\r\nHos");
    client.socket().shutdown(Shutdown::Write).unwrap();
    assert!(proxy.process.stdout.wait_for("\"GET /short HTTP/1.1\" 400 ").contains("\"meter\""));
    assert_eq!(app.connections(), 0);
}

#[test]
fn own_pages_have_the_texts_of_nginx() {
    let app = Backend::echo("app");
    let proxy = annotated_site(&[("proxy-body-size", "1")]).with(&app).start();
    let mut client = proxy.connect();
    client.send(Request::post("/", "too long").to_bytes());
    client.read_through("HTTP/1.1 413 Request Entity Too Large\r\n");
    client.read_through("<center><h1>413 Request Entity Too Large</h1></center>");

    let long = "x".repeat(9000);
    let mut plain = Client::at(proxy.client().https).connect();
    for (response, title) in [
        (proxy.get(&format!("/{long}")), "414 Request-URI Too Large"),
        (
            proxy.send(&Request::get("/").header("Cookie", &long)),
            "400 Request Header Or Cookie Too Large",
        ),
        (plain.exchange(&Request::get("/")), "400 The plain HTTP request was sent to HTTPS port"),
    ] {
        assert!(response.text().contains(&format!("<title>{title}</title>")), "{response:?}");
    }
}
