//! Requests get over HTTP/3 what they get over the other versions, or are sent back to TCP.

use hawsepipe_harness::gateway::{gateway, http_route, listener, prefix, with_certificates};
use hawsepipe_harness::{
    Authority, Backend, Behaviour, Client, FreePort, GRPC_TRAILERS, HOST, Http3Stream, Ingress,
    Protocol, Request, Scripted, manifest,
};

use super::{connect, get, on_port};
use crate::wire::{annotated, echo_site, https, patterned};

#[test]
fn request_reaches_the_backend_and_the_log_with_the_hosts_certificate() {
    let (port, app) = (FreePort::reserve(), Backend::echo("app"));
    let certificate = Authority::shared().issue(HOST, &[HOST]);
    let proxy = on_port(&port, &[("log-format-upstream", "$request $http3 $ssl_protocol $status")])
        .with(&app)
        .with(&manifest::tls_secret("shop", &certificate))
        .with(&Ingress::new("web").tls("shop", &[HOST]))
        .start();
    let response = connect(&proxy).exchange(&get("/a?b=c").headers("cookie", &["a=1", "b=2"]));

    assert_eq!((response.status, response.certificate), (200, Some(certificate.der)));
    assert!(response.headers.get("Date").is_some_and(|date| date.ends_with(" GMT")));
    let received = app.last_request();
    assert_eq!(received.headers.all("Cookie"), ["a=1; b=2"]);
    let names = ["Host", "X-Forwarded-Proto", "Content-Length", "Transfer-Encoding"];
    assert_eq!(names.map(|it| received.headers.get(it)), [Some(HOST), Some("https"), None, None]);
    proxy.process.stdout.wait_for("GET /a?b=c HTTP/3.0 h3 TLSv1.3 200");
}

#[test]
fn alt_svc_names_the_public_port_on_https_alone() {
    let (port, app) = (FreePort::reserve(), Backend::echo("app"));
    let proxy = on_port(&port, &[]).with(&app).with(&Ingress::new("web")).start();
    let offer = |request: &Request| proxy.send(request).headers.all("Alt-Svc").join(",");
    assert_eq!(offer(&get("/")), "h3=\":443\"; ma=3600");
    assert_eq!(offer(&get("/").header("Host", &format!("{HOST}:30443"))), "h3=\":30443\"; ma=3600");
    assert_eq!(offer(&Request::get("/")), "");

    let (without, _app) = echo_site(&[]);
    assert_eq!(without.send(&get("/")).headers.get("Alt-Svc"), None);
    assert!(without.process.stderr.matching("http3").is_empty());
}

#[test]
fn large_bodies_pass_in_both_directions_with_and_without_a_length() {
    let (port, body) = (FreePort::reserve(), patterned(1 << 20));
    let app = Backend::start("app", Behaviour { body: Some(body.clone()), ..Behaviour::default() });
    let proxy = on_port(&port, &[]).with(&app).with(&Ingress::new("web")).start();
    let (client, request) = (connect(&proxy), Request::post(&https("/"), body.clone()));
    for request in [request.clone(), request.chunked()] {
        assert!(client.exchange(&request).body == body, "the download changed");
        assert!(app.last_request().body == body, "the upload changed");
    }
}

#[test]
fn trailers_reach_the_client() {
    let port = FreePort::reserve();
    let app = Backend::start("app", Behaviour { protocol: Protocol::Grpc, ..Behaviour::default() });
    let proxy =
        on_port(&port, &[]).with(&app).with(&annotated(&[("backend-protocol", "GRPC")])).start();
    let call = Request::post(&https("/a.B/C"), b"\0\0\0\0\x01x".to_vec())
        .header("Content-Type", "application/grpc")
        .header("TE", "trailers");
    let response = connect(&proxy).exchange(&call.chunked());
    assert_eq!(response.trailers.iter().collect::<Vec<_>>(), GRPC_TRAILERS);
}

#[test]
fn guards_and_limits_hold_and_follow_the_address_of_the_handshake() {
    let (port, app) = (FreePort::reserve(), Backend::echo("app"));
    let guarded = annotated(&[("allowlist-source-range", "127.0.0.7"), ("proxy-body-size", "1k")]);
    let proxy = on_port(&port, &[]).with(&app).with(&guarded).start();
    let stranger = connect(&proxy);
    assert_eq!(stranger.exchange(&get("/")).status, 403);
    stranger.move_to([127, 0, 0, 7]);
    assert_eq!(stranger.exchange(&get("/")).status, 403);

    let client = proxy.client().source([127, 0, 0, 7]).connect_http3_for(&get("/")).unwrap();
    let upload = Request::post(&https("/"), patterned(200_000));
    let long = "x".repeat(9000);
    for (request, status) in [
        (upload.clone(), 413),
        (upload.chunked(), 413),
        (get(&format!("/{long}")), 414),
        (get("/"), 200),
    ] {
        assert_eq!(client.exchange(&request).status, status);
    }
    assert_eq!(app.requests().len(), 1);
}

#[test]
fn hosts_with_client_certificates_or_passthrough_stay_on_tcp() {
    let (port, app) = (FreePort::reserve(), Backend::echo("app"));
    let authority = manifest::secret("ca", [("ca.crt", &*Authority::shared().pem())]);
    let mutual = [("auth-tls-secret", "default/ca"), ("auth-tls-verify-client", "optional")];
    for annotations in [&mutual[..], &[("ssl-passthrough", "true")]] {
        let proxy = on_port(&port, &[])
            .flag("--enable-ssl-passthrough")
            .with(&app)
            .with(&authority)
            .with(&annotated(annotations))
            .start();
        let other = Request::get("https://other.example.test/");
        let coalesced = proxy.client().connect_http3_for(&other).unwrap();
        assert_eq!(coalesced.exchange(&other).status, 404);
        for authority in [HOST.into(), HOST.to_uppercase(), format!("{HOST}.:443")] {
            let request = get("/").header("Host", &authority);
            assert_eq!(coalesced.exchange(&request).status, 421, "{authority} {annotations:?}");
        }
        assert_eq!(connect(&proxy).exchange(&get("/")).status, 421, "{annotations:?}");
        assert!(app.requests().is_empty());
        assert_eq!(proxy.send(&other.header("Host", HOST)).headers.get("Alt-Svc"), None);
    }
}

#[test]
fn gateway_serves_it_on_its_own_port() {
    let ([port, own], app) = ([(); 2].map(|()| FreePort::reserve()), Backend::echo("app"));
    let secure = with_certificates(listener("https", "HTTPS", own.number(), HOST), &["shop"]);
    let _proxy = on_port(&port, &[])
        .with(&app)
        .with(&manifest::tls_secret("shop", &Authority::shared().issue(HOST, &[HOST])))
        .with(&vec![gateway("main", &[secure]), http_route("web", &[prefix("/", "app")])])
        .start();
    let response =
        Client::at(own.address()).connect_http3_for(&get("/")).unwrap().exchange(&get("/"));
    let offer = format!("h3=\":{}\"; ma=3600", own.number());
    assert_eq!((response.status, response.headers.get("Alt-Svc")), (200, Some(&*offer)));
}

#[test]
fn cancelled_request_frees_its_backend_and_a_cut_off_response_does_not_look_whole() {
    let (port, app) = (FreePort::reserve(), Scripted::new("app"));
    let proxy = on_port(&port, &[]).with(&app).with(&Ingress::new("web")).start();
    let client = connect(&proxy);
    let stream = client.stream(&Http3Stream::head("GET", "/cancelled", &[])).finish();
    let mut backend = app.accept();
    backend.read_request();
    stream.cancel();
    assert!(proxy.process.stdout.wait_for("/cancelled").contains("\" 499 "));

    std::thread::scope(|scope| {
        let outcome = scope.spawn(|| client.try_exchange(&get("/cut")));
        let mut backend = app.accept();
        backend.read_request();
        backend.send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n");
        drop(backend);
        assert!(outcome.join().unwrap().is_err());
    });
}
