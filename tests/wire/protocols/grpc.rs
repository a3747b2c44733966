//! HTTP/2 towards backends: calls that stream both ways, and backends that stop cooperating.

use std::io::ErrorKind;
use std::thread;

use hawsepipe_harness::{
    Http2Connection, Http2Stream, Proxy, Request, ScriptedHttp2, despite_stalls,
};

use crate::wire::traffic::deadlines::after_a_second;
use crate::wire::{annotated, configured, https, patterned};

const GRPC: (&str, &str) = ("content-type", "application/grpc");
const OK: (&str, &str) = ("grpc-status", "0");
/// The streams that the backend allows on a connection.
const STREAMS: u32 = 4;

/// A proxy with one worker, and so one pool, between a client and a backend.
struct Site {
    proxy: Proxy,
    app: ScriptedHttp2,
    client: Http2Connection,
}

impl Site {
    fn new(annotations: &[(&str, &str)]) -> Self {
        let app = ScriptedHttp2::new("app", STREAMS);
        let ingress = annotated(annotations).annotation("backend-protocol", "GRPC");
        let settings = [("worker-processes", "1"), ("use-gzip", "true")];
        let proxy = configured(&settings).with(&ingress).with(&app).start();
        let client = proxy.client().connect_http2_for(&call()).unwrap();
        Self { proxy, app, client }
    }

    /// The client's and the backend's end of a call whose heads have both passed.
    fn open(&mut self) -> (Http2Stream, Http2Stream) {
        let mut client = self.client.open(&call());
        let mut backend = self.app.accept().stream;
        backend.respond(&[GRPC]);
        assert_eq!(client.read_response_head().status, 200);
        (client, backend)
    }

    /// Makes a whole call with a body, and gives the number of the backend's connection.
    #[track_caller]
    fn assert_serves(&mut self) -> usize {
        let mut client = self.client.open(&call());
        client.send("question");
        client.end(&[]);
        let mut call = self.app.accept();
        assert_eq!(call.stream.read_to_end().unwrap().0, b"question");
        call.stream.respond_and_end(&[GRPC, OK]);
        assert_eq!(client.read_response_head().status, 200);
        call.connection
    }
}

fn call() -> Request {
    Request::new("POST", &https("/shop.Cart/Watch")).header(GRPC.0, GRPC.1).header("te", "trailers")
}

#[test]
fn messages_alternate_and_trailers_end_the_call() {
    let mut site = Site::new(&[]);
    let mut client = site.client.open(&call());
    let call = site.app.accept();
    assert_eq!(call.request.target, "/shop.Cart/Watch");
    assert_eq!(call.request.headers.get("te"), Some("trailers"));
    assert_eq!(call.request.headers.get("x-forwarded-proto"), Some("https"));
    let mut backend = call.stream;
    backend.respond(&[GRPC]);
    assert_eq!(client.read_response_head().headers.get(GRPC.0), Some(GRPC.1));

    for message in [b"one", b"two"] {
        backend.send(message);
        assert_eq!(client.read_exactly(3), message);
        client.send(message);
        assert_eq!(backend.read_exactly(3), message);
    }
    client.end(&[("x-checksum", "7")]);
    assert_eq!(backend.read_to_end().unwrap().1.get("x-checksum"), Some("7"));
    backend.send("last");
    backend.end(&[("grpc-status", "5"), ("grpc-message", "no%20cart")]);
    let (rest, trailers) = client.read_to_end().unwrap();
    assert_eq!(rest, b"last");
    assert_eq!(trailers.get("grpc-status"), Some("5"));
    assert_eq!(trailers.get("grpc-message"), Some("no%20cart"));
}

#[test]
fn buffering_annotations_hold_back_no_message() {
    let mut site = Site::new(&[("proxy-buffering", "on"), ("proxy-request-buffering", "on")]);
    let (mut client, mut backend) = site.open();
    client.send("ping");
    assert_eq!(backend.read_exactly(4), b"ping");
    backend.send("pong");
    assert_eq!(client.read_exactly(4), b"pong");
    backend.end(&[OK]);
    assert_eq!(client.read_to_end().unwrap().1.get(OK.0), Some(OK.1));
}

#[test]
fn answer_of_only_trailers_stays_one_frame() {
    let mut site = Site::new(&[]);
    let mut client = site.client.open(&call());
    client.end(&[]);
    let mut backend = site.app.accept().stream;
    backend.read_to_end().unwrap();
    backend.respond_and_end(&[GRPC, ("grpc-status", "12")]);

    assert_eq!(client.read_response_head().headers.get("grpc-status"), Some("12"));
    assert!(client.has_ended());
}

#[test]
fn streams_larger_than_every_window_pass_both_ways_at_once() {
    let mut site = Site::new(&[("proxy-body-size", "0")]);
    let (mut client, mut backend) = site.open();
    let data = patterned(3 << 20);
    client.send(&data);
    client.end(&[]);
    backend.send(&data);
    thread::scope(|scope| {
        scope.spawn(|| {
            assert!(backend.read_to_end().unwrap().0 == data, "the upload changed");
            backend.end(&[OK]);
        });
        assert!(client.read_to_end().unwrap().0 == data, "the download changed");
    });
}

#[test]
fn cancellation_passes_in_both_directions() {
    let mut site = Site::new(&[]);
    let (client, mut backend) = site.open();
    client.cancel();
    backend.wait_for_reset();

    let (mut client, backend) = site.open();
    backend.cancel();
    assert_ne!(client.read_to_end().unwrap_err().kind(), ErrorKind::TimedOut);
    site.assert_serves();
}

#[test]
fn body_size_limits_the_sum_of_a_clients_messages() {
    let mut site = Site::new(&[("proxy-body-size", "8")]);
    let mut client = site.client.open(&call());
    client.send("first");
    let mut backend = site.app.accept().stream;
    assert_eq!(backend.read_exactly(5), b"first");
    client.send("second");

    assert_eq!(client.read_response_head().status, 413);
    assert_ne!(backend.read_to_end().unwrap_err().kind(), ErrorKind::TimedOut);
}

#[test]
fn more_open_calls_than_a_connection_allows_all_proceed() {
    let mut site = Site::new(&[]);
    let mut calls: Vec<_> = (0..3 * STREAMS).map(|_| site.open()).collect();
    for (client, backend) in &mut calls {
        client.send("ping");
        assert_eq!(backend.read_exactly(4), b"ping");
    }
}

#[test]
fn calls_in_sequence_share_a_connection() {
    let mut site = Site::new(&[]);
    for _ in 0..3 * STREAMS {
        assert_eq!(site.assert_serves(), 0);
    }
}

#[test]
fn backend_that_answers_without_reading_uploads_blocks_no_later_request() {
    for ends in [true, false] {
        let mut site = Site::new(&[]);
        // While these are held the backend neither reads their data nor resets them.
        let mut unread = Vec::new();
        for _ in 0..2 * STREAMS {
            let mut client = site.proxy.connect();
            client.send(Request::post("/upload", patterned(200_000)).to_bytes());
            let mut backend = site.app.accept().stream;
            if ends {
                backend.respond_and_end(&[]);
            } else {
                backend.respond(&[]);
            }
            assert_eq!(client.read_response_head().status, 200);
            unread.push(backend);
        }

        let mut client = site.proxy.connect();
        client.send(Request::get("/later").to_bytes());
        let mut call = site.app.accept();
        assert_eq!(call.request.target, "/later");
        call.stream.respond_and_end(&[]);
        assert_eq!(client.read_response().status, 200);
    }
}

#[test]
fn connection_that_goes_silent_gets_no_later_request() {
    let mut site = Site::new(&[("proxy-read-timeout", "1"), ("proxy-next-upstream", "off")]);
    let mut client = site.proxy.connect();
    let unanswered = after_a_second(|| {
        client.send(Request::get("/").to_bytes());
        let call = site.app.accept();
        assert_eq!(client.read_response().status, 504);
        call
    });
    client.send(Request::get("/").to_bytes());
    assert_ne!(site.app.accept().connection, unanswered.connection);
}

#[test]
fn call_that_goes_silent_is_reset_at_both_ends() {
    despite_stalls(|| {
        let mut site = Site::new(&[("proxy-read-timeout", "2")]);
        after_a_second(|| {
            let (mut client, mut backend) = site.open();
            client.end(&[]);
            assert_ne!(client.read_to_end().unwrap_err().kind(), ErrorKind::TimedOut);
            backend.wait_for_reset();
        });
    });
}
