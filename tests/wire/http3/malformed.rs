//! What h3 would let through, or hold without bound.

use hawsepipe_harness::Http3End::{Closed, Finished, Reset};
use hawsepipe_harness::{Backend, FreePort, HOST, Http3Stream, Metrics, Proxy, despite_stalls};

use super::{
    EXCESSIVE_LOAD, FRAME_ERROR, FRAME_UNEXPECTED, MESSAGE_ERROR, REQUEST_INCOMPLETE, connect, get,
    on_port,
};
use crate::wire::annotated;

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const UNKNOWN: u8 = 0x21;

/// A site that streams request bodies, so that the backend gets whatever is let through.
fn site(settings: &[(&str, &str)]) -> (Proxy, Backend, FreePort) {
    let (port, app) = (FreePort::reserve(), Backend::echo("app"));
    let ingress = annotated(&[("proxy-request-buffering", "off")]);
    (on_port(&port, settings).flag("--enable-metrics").with(&app).with(&ingress).start(), app, port)
}

fn post(fields: &[(&str, &str)], frames: &[Vec<u8>]) -> Vec<u8> {
    [Http3Stream::head("POST", "/", fields), frames.concat()].concat()
}

fn data(text: &str) -> Vec<u8> {
    Http3Stream::frame(DATA, text.as_bytes())
}

#[test]
fn connection_fields_and_bad_lengths_reset_the_stream_alone() {
    let (proxy, app, _port) = site(&[]);
    let client = connect(&proxy);
    for fields in [
        &[("transfer-encoding", "chunked")][..],
        &[("connection", "close")],
        &[("upgrade", "websocket")],
        &[("te", "gzip")],
        &[("content-length", "+2")],
        &[("content-length", "2"), ("content-length", "3")],
        &[("Upper", "case")],
        &[("x-split", "a\r\nb: c")],
        &[(":path", "/again")],
        &[(":status", "200")],
        &[(":protocol", "websocket")],
        &[("host", "other.example.test")],
    ] {
        let end = client.stream(&post(fields, &[data("ab")])).finish().end();
        assert_eq!(end, Reset(MESSAGE_ERROR), "{fields:?}");
    }
    assert!(app.requests().is_empty());
    assert_eq!(client.exchange(&get("/")).status, 200);
}

#[test]
fn missing_empty_and_late_pseudo_headers_reset_the_stream() {
    let (proxy, app, _port) = site(&[]);
    let client = connect(&proxy);
    let start = [(":method", "GET"), (":authority", HOST)];
    for rest in [
        &[][..],
        &[(":path", "/")],
        &[(":scheme", "https")],
        &[(":scheme", "https"), (":path", "")],
        &[(":scheme", "https"), ("accept", "*/*"), (":path", "/")],
    ] {
        let head = Http3Stream::headers(&[&start, rest].concat());
        assert_eq!(client.stream(&head).finish().end(), Reset(MESSAGE_ERROR), "{rest:?}");
    }
    assert!(app.requests().is_empty());
}

#[test]
fn body_of_another_length_than_declared_never_reaches_the_backend_whole() {
    let (proxy, app, _port) = site(&[]);
    let client = connect(&proxy);
    for pieces in [&["ab"][..], &["abcd"], &["abc", "d"]] {
        let frames: Vec<_> = pieces.iter().map(|piece| data(piece)).collect();
        client.stream(&post(&[("content-length", "3")], &frames)).finish().end();
    }
    assert_eq!(client.exchange(&get("/")).status, 200);
    assert!(app.requests().iter().all(|request| request.body.is_empty()));
    proxy.process.stdout.wait_for("GET /");
    let logged = proxy.process.stdout.matching("POST");
    assert!(!logged.is_empty() && logged.iter().all(|line| line.contains("\" 400 ")), "{logged:?}");
}

#[test]
fn empty_and_unknown_frames_do_not_end_a_body() {
    let (proxy, app, _port) = site(&[]);
    let frames = [data("ab"), data(""), Http3Stream::frame(UNKNOWN, &vec![0; 200_000]), data("cd")];
    let client = connect(&proxy);
    assert_eq!(client.stream(&post(&[], &frames)).finish().end(), Finished);
    assert_eq!(app.last_request().body, b"abcd");
}

#[test]
fn bad_frames_end_their_stream_or_their_connection_without_a_panic() {
    let (proxy, _app, _port) = site(&[]);
    for (bytes, end) in [
        (Http3Stream::frame_header(HEADERS, 1 << 30), Reset(EXCESSIVE_LOAD)),
        (post(&[], &[Http3Stream::frame_header(DATA, 5)]), Closed(FRAME_ERROR)),
        (data("ab"), Closed(FRAME_UNEXPECTED)),
        (post(&[], &[Http3Stream::frame(6, b"")]), Closed(FRAME_UNEXPECTED)),
    ] {
        let client = connect(&proxy);
        assert_eq!(client.stream(&bytes).finish().end(), end, "{bytes:?}");
    }
    assert_eq!(connect(&proxy).exchange(&get("/")).status, 200);
    assert!(proxy.process.stderr.matching("panicked").is_empty());
}

#[test]
fn head_that_expands_beyond_the_limit_is_answered_and_not_forwarded() {
    let (proxy, app, _port) = site(&[]);
    // Each byte stands for `accept: */*` in the static table.
    let block = [&[0, 0][..], &vec![0xdd; 30_000]].concat();
    let client = connect(&proxy);
    assert_eq!(client.stream(&Http3Stream::frame(HEADERS, &block)).finish().end(), Finished);
    assert!(app.requests().is_empty());
}

#[test]
fn unfinished_head_times_out() {
    despite_stalls(|| {
        let (proxy, _app, _port) = site(&[("client-header-timeout", "3")]);
        let client = connect(&proxy);
        assert_eq!(
            client.stream(&Http3Stream::frame_header(HEADERS, 9)).end(),
            Reset(REQUEST_INCOMPLETE)
        );
    });
}

#[test]
fn flood_of_empty_frames_closes_the_connection() {
    let (proxy, _app, _port) = site(&[]);
    let client = connect(&proxy);
    let stream = client.stream(&[UNKNOWN, 0].repeat(500_000));
    assert_eq!(stream.end(), Closed(EXCESSIVE_LOAD));
    Metrics::once(&proxy.process, "hawsepipe_http2_floods_total", &[], 1);
}
