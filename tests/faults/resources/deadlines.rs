//! Silence or a trickle in any phase ends at that phase's timeout, and nobody else waits for it.
//!
//! Each test shortens one setting. The others stay far above the harness's patience.

use std::io::Write;
use std::time::{Duration, Instant};

use hawsepipe_harness::{
    Client, Connection, Frame, Request, client_hello, despite_stalls, eventually,
};

use crate::faults::{Rig, crossroads, echo_site, frames, site};

const TIMEOUT: &str = "2";
const NEARLY_THAT: Duration = Duration::from_millis(1500);
const PROXY_HEADER: &[u8] = b"PROXY UNKNOWN\r\n";

/// Runs `wait`, which must return because the timeout passed, and so not sooner.
#[track_caller]
fn at_the_timeout(wait: impl FnOnce()) {
    let start = Instant::now();
    wait();
    assert!(start.elapsed() >= NEARLY_THAT, "it took only {:?}", start.elapsed());
}

/// Waits for the end of a connection whose client was too slow; it may be told so first.
#[track_caller]
fn assert_dismissed(mut client: Connection) {
    let rest = client.read_until_closed();
    assert!(rest.is_empty() || rest.starts_with(b"HTTP/1.1 408 "), "{}", rest.escape_ascii());
}

#[test]
fn in_the_proxy_header_the_handshake_or_the_head() {
    despite_stalls(|| {
        let settings = [("use-proxy-protocol", "true"), ("client-header-timeout", TIMEOUT)];
        let proxy = Rig::with_load(site(&settings), |client, request| {
            let client = client.preamble(PROXY_HEADER);
            move || client.send(&request).status
        });
        let (http, https) = (proxy.client().http, proxy.client().https);
        let after_header = |bytes: &[u8]| [PROXY_HEADER, bytes].concat();
        // No trickle of the harness's patience completes any of these.
        let endless = [
            (http, b"\r\n\r\n\0\r\nQUIT\n\x21\x11\xFF\xFF".to_vec()),
            (https, after_header(b"\x16\x03\x01\x40\x00\x01")),
            (http, after_header(b"GET / HTTP/1.1\r\nX-Slow: ")),
        ];
        let silent = [
            (http, Vec::new()),
            (https, b"PROXY TCP4 192.".to_vec()),
            (http, after_header(b"")),
            (https, after_header(b"")),
            (http, after_header(b"PRI * HTTP/2.0\r\n")),
        ];
        let open =
            |(listener, start): &(_, Vec<u8>)| Client::at(*listener).preamble(&**start).connect();
        at_the_timeout(|| {
            let silent: Vec<_> =
                silent.iter().chain(&endless).cycle().take(200).map(open).collect();
            let mut unfinished = open(&(https, after_header(&client_hello("shop.test"))));
            let mut trickling: Vec<_> = endless.iter().map(open).collect();
            eventually("the proxy hangs up", || {
                trickling.retain_mut(|client| client.write_all(b"x").is_ok());
                trickling.is_empty()
            });
            for mut client in silent {
                assert!(!client.read_until_closed().starts_with(b"HTTP/1.1 2"));
            }
            assert_ne!(unfinished.read_until_closed(), b"");
        });
    });
}

#[test]
fn in_a_body() {
    let (proxy, backends) = crossroads(&[("client-body-timeout", TIMEOUT)]);
    at_the_timeout(|| {
        let mut http2 = frames(&proxy);
        let http1: Vec<_> = (crate::faults::WAYS.into_iter().zip([1, 3, 5]))
            .map(|(way, stream)| {
                http2
                    .send(&[Frame::request(stream, "POST", way, &[]), Frame::data(stream, "half")]);
                let request = Request::post(way, "half").header("Content-Length", "8");
                proxy.client().preamble(request.to_bytes()).connect()
            })
            .collect();
        http1.into_iter().for_each(assert_dismissed);
        proxy.process.stdout.wait_for_nth("HTTP/2.0\" 408 ", 2);
    });
    let got: Vec<_> = backends.iter().flat_map(hawsepipe_harness::Backend::requests).collect();
    assert!(got.iter().all(|got| got.body.is_empty() && got.target != "/buffered"), "{got:?}");
}

#[test]
fn on_an_idle_http2_connection_whatever_its_pings() {
    let (proxy, _app) = echo_site(&[("keep-alive", TIMEOUT)]);
    at_the_timeout(|| {
        let [mut silent, mut pinging] = [frames(&proxy), frames(&proxy)];
        for client in [&mut silent, &mut pinging] {
            client.send(&[Frame::get(1, "/")]);
            assert_eq!(client.response_or_reset(1).unwrap().status(), Some(200));
        }
        eventually("the proxy hangs up", || !pinging.survives(&vec![Frame::ping(); 4]));
        assert!(silent.wait_for(|frame| frame.kind == Frame::GOAWAY).is_some());
        assert!(silent.wait_for(|_| false).is_none());
    });
    assert_eq!(proxy.metric("hawsepipe_http2_floods_total"), 0);
}
