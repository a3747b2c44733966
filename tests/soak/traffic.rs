//! The clients. All but one open their connection once, so one that is dropped fails the run.

use std::io;
use std::time::{Duration, Instant};

use hawsepipe_harness::{HOST, Request, Response};

use crate::sites::random_bytes;
use crate::{Activity, Soak};

/// At most 25 requests a second for each client.
pub(crate) const PAUSE: Duration = Duration::from_millis(40);

pub(crate) const ALL: [Activity; 6] = [plain, secure, short_lived, http2, grpc, websocket];

fn url(scheme: &str, path: &str) -> String {
    format!("{scheme}://{HOST}/{path}")
}

/// GETs and PUTs, which may both be repeated, for either web site.
fn browse(
    soak: &Soak,
    scheme: &str,
    mut send: impl FnMut(&Request) -> io::Result<Response>,
) -> usize {
    soak.repeat(PAUSE, |round| {
        let site = &soak.sites.web[fastrand::usize(..2)];
        let url = url(scheme, &format!("{}/{round}", site.name));
        // The longest bodies go through a temporary file.
        let longest = [0, 0, 0, 1000, 1000, 200_000][round % 6];
        let body = random_bytes(fastrand::usize(..=longest));
        let request = if longest == 0 {
            Request::get(&url)
        } else {
            Request::new("PUT", &url).body(body.clone())
        };
        let response = send(&request).expect("a connection that is not dropped");
        let received = site.claim(&response);
        assert!(url.ends_with(&received.target), "{url} got the answer to {}", received.target);
        assert!(received.body == body && response.body == site.body, "{url}: a corrupt body");
    })
}

fn plain(soak: &Soak) -> String {
    let mut connection = soak.client.connect();
    let count = browse(soak, "http", |request| connection.try_exchange(request));
    format!("{count} HTTP/1.1 requests on one connection")
}

fn secure(soak: &Soak) -> String {
    let mut connection = soak.client.connect_for(&Request::get(&url("https", ""))).unwrap();
    let count = browse(soak, "https", |request| connection.try_exchange(request));
    format!("{count} HTTP/1.1 requests on one TLS connection")
}

fn short_lived(soak: &Soak) -> String {
    let count = browse(soak, "https", |request| soak.client.try_send(request));
    format!("{count} HTTP/1.1 requests on a new TLS connection each")
}

fn http2(soak: &Soak) -> String {
    let connection = soak.client.connect_http2_for(&Request::get(&url("https", ""))).unwrap();
    let count = browse(soak, "https", |request| connection.try_exchange(request));
    format!("{count} HTTP/2 requests on one connection")
}

/// A call is a POST, so one that a dying pod may have got is not repeated.
fn grpc(soak: &Soak) -> String {
    let (site, url, mut lost) = (&soak.sites.grpc, url("https", "grpc/Echo"), 0);
    let connection = soak.client.connect_http2_for(&Request::get(&url)).unwrap();
    let count = soak.repeat(PAUSE, |_| {
        let length = fastrand::u16(..20_000);
        let message =
            [&[0, 0, 0][..], &length.to_be_bytes(), &random_bytes(length.into())].concat();
        let call = Request::post(&url, message.clone()).header("Content-Type", "application/grpc");
        let began = Instant::now();
        let outcome = connection.try_exchange(&call.header("TE", "trailers"));
        let is_whole = outcome.as_ref().is_ok_and(|it| it.trailers.get("grpc-status") == Some("0"));
        if !is_whole && site.lost_a_pod(began) {
            lost += 1;
            return;
        }
        let response = outcome.expect("a connection that is not dropped");
        site.claim(&response);
        assert!(is_whole && response.body == message, "a corrupt gRPC answer");
    });
    format!("{count} gRPC calls on one connection, {lost} of them lost with a dying pod")
}

fn websocket(soak: &Soak) -> String {
    let (response, mut socket) = soak.client.open_websocket(&Request::websocket("/chat")).unwrap();
    assert_eq!(response.status, 101);
    let count = soak.repeat(PAUSE, |round| {
        socket.echo_message(&format!("message {round}")).expect("the same message back");
    });
    format!("{count} messages on one WebSocket")
}
