//! Every phase of a connection has a deadline.
//!
//! Each test shortens one setting. The others stay far above the harness's patience, so a
//! connection that ends at all was ended by the deadline under test.

use std::io::ErrorKind;
use std::thread;
use std::time::{Duration, Instant};

use hawsepipe_harness::{Connection, Request, despite_stalls};

use crate::wire::protocols::websockets::tunnel;
use crate::wire::{echo_site, scripted_site};

/// A timer of one second has not run out before this, however coarse it is.
const NEARLY_A_SECOND: Duration = Duration::from_millis(700);

/// Slow traffic for a deadline of three seconds: each gap is far below it, and their sum above it.
pub(crate) const GAP: Duration = Duration::from_millis(250);
pub(crate) const GAPS: usize = 16;

/// Runs `wait`, which must return because a deadline of one second passed, and so not sooner.
#[track_caller]
pub(crate) fn after_a_second<T>(wait: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let outcome = wait();
    assert!(start.elapsed() >= NEARLY_A_SECOND, "it took only {:?}", start.elapsed());
    outcome
}

/// Waits for the end of a connection whose client was too slow; it may be told so first.
#[track_caller]
fn assert_dismissed(mut client: Connection) {
    let rest = client.read_until_closed();
    assert!(rest.is_empty() || rest.starts_with(b"HTTP/1.1 408 "), "{}", rest.escape_ascii());
}

#[test]
fn head_of_a_later_request_has_the_same_time() {
    despite_stalls(|| {
        let (proxy, _app) = echo_site(&[("client-header-timeout", "1")]);
        let mut client = proxy.connect();
        assert_eq!(client.exchange(&Request::get("/")).status, 200);
        client.send("GET / HTTP/1.1\r\n");
        assert_dismissed(client);
    });
}

#[test]
fn slow_body_is_limited_by_its_gaps_and_not_in_total() {
    despite_stalls(|| {
        let (proxy, _app) = echo_site(&[("client-body-timeout", "3")]);
        let mut client = proxy.connect();
        client.send(Request::post("/", [b'x'; GAPS]).head());
        for _ in 0..GAPS {
            thread::sleep(GAP);
            client.send("x");
        }
        assert_eq!(client.read_response().status, 200);
    });
}

#[test]
fn idle_connection_is_closed() {
    let (proxy, _app) = echo_site(&[("keep-alive", "1")]);
    after_a_second(|| {
        let mut client = proxy.connect();
        assert_eq!(client.exchange(&Request::get("/")).status, 200);
        assert_eq!(client.read_until_closed(), b"");
    });
}

#[test]
fn idle_backend_connection_is_closed() {
    let (proxy, app) = scripted_site(&[("upstream-keepalive-timeout", "1")]);
    let mut client = proxy.connect();
    client.send(Request::get("/").to_bytes());
    let mut backend = app.accept();
    after_a_second(|| {
        backend.answer("");
        assert_eq!(backend.read_until_closed(), b"");
    });
}

#[test]
fn pod_that_drops_packets_gives_504() {
    let (proxy, app) =
        scripted_site(&[("proxy-connect-timeout", "1"), ("proxy-next-upstream-tries", "1")]);
    let _black_hole = app.drop_packets();
    let start = Instant::now();
    assert_eq!(after_a_second(|| proxy.get("/")).status, 504);
    assert!(start.elapsed() < Duration::from_secs(5), "the default timeout applied");
}

#[test]
fn backend_that_does_not_read_gives_504() {
    let (proxy, _app) = scripted_site(&[("proxy-send-timeout", "1"), ("proxy-body-size", "0")]);
    let more_than_the_kernel_buffers = vec![b'x'; 32 << 20];
    let request = Request::post("/", more_than_the_kernel_buffers);
    assert_eq!(after_a_second(|| proxy.send(&request)).status, 504);
}

#[test]
fn silent_backend_is_tried_three_times_and_gives_504() {
    let (proxy, app) = scripted_site(&[("proxy-read-timeout", "1")]);
    assert_eq!(after_a_second(|| proxy.get("/")).status, 504);
    assert_eq!(std::iter::from_fn(|| app.try_accept()).count(), 3);
}

#[test]
fn slow_response_is_limited_by_its_gaps_and_not_by_the_clients_deadlines() {
    despite_stalls(|| {
        let (proxy, app) = scripted_site(&[
            ("proxy-read-timeout", "3"),
            ("client-header-timeout", "3"),
            ("keep-alive", "1"),
        ]);
        let mut client = proxy.connect();
        client.send(Request::get("/").to_bytes());
        let mut backend = app.accept();
        backend.read_request();
        backend.send(format!("HTTP/1.1 200 OK\r\nContent-Length: {GAPS}\r\n\r\n"));
        for _ in 0..GAPS {
            thread::sleep(GAP);
            backend.send("x");
        }
        assert_eq!(client.read_response().body.len(), GAPS);
    });
}

#[test]
fn stalled_response_is_cut_off() {
    despite_stalls(|| {
        let (proxy, app) = scripted_site(&[("proxy-read-timeout", "1")]);
        let mut client = proxy.connect();
        client.send(Request::get("/").to_bytes());
        let mut backend = app.accept();
        backend.read_request();
        let error = after_a_second(|| {
            backend.send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n");
            client.try_read_response_to("GET").unwrap_err()
        });
        assert!(
            matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset),
            "{error}"
        );
    });
}

#[test]
fn tunnel_lasts_while_either_side_talks_and_ends_when_neither_does() {
    despite_stalls(|| {
        let (proxy, app) = scripted_site(&[("proxy-read-timeout", "3")]);
        let (mut client, mut backend) = tunnel(&proxy, &app);
        for _ in 0..GAPS {
            thread::sleep(GAP);
            client.send("x");
            backend.read_through("x");
        }
        assert_eq!(client.read_until_closed(), b"");
        assert_eq!(backend.read_until_closed(), b"");
    });
}

#[test]
fn slow_response_head_is_limited_by_its_gaps_and_not_in_total() {
    despite_stalls(|| {
        let (proxy, app) = scripted_site(&[("proxy-read-timeout", "3")]);
        let mut client = proxy.connect();
        client.send(Request::post("/", "").to_bytes());
        let mut backend = app.accept();
        for _ in 0..GAPS {
            thread::sleep(GAP);
            backend.send("HTTP/1.1 102 Processing\r\n\r\n");
        }
        backend.answer("");
        assert_eq!(client.read_response().status, 200);
    });
}
