//! The send timeout and the memory budget hold over HTTP/3.

use std::io::{ErrorKind, Write};

use hawsepipe_harness::Http3End::Reset;
use hawsepipe_harness::{
    Client, Connection, FreePort, Http3Connection, Http3Stream, Launcher, Request, Scripted,
    UdpPath, eventually,
};
use socket2::SockRef;

use super::memory::{LIMIT, limited, streaming};
use crate::faults::{Rig, annotated, configured, https};

const REQUEST_CANCELLED: u64 = 0x10c;
const HEADERS: u8 = 1;
/// So many stalled streams would take more than [`LIMIT`].
const MANY: usize = 900;

fn on_port(launcher: Launcher, port: &FreePort) -> Launcher {
    launcher
        .setting("use-http3", "true")
        .setting("http2-max-concurrent-streams", &MANY.to_string())
        .setting("bind-address", &FreePort::ADDRESS.to_string())
        .flag(&format!("--https-port={}", port.number()))
}

fn connect(client: &Client) -> Http3Connection {
    client.connect_http3_for(&Request::get(&https("/"))).unwrap()
}

/// An endless response.
struct Download {
    stream: Http3Stream,
    backend: Connection,
}

impl Download {
    fn start(client: &Http3Connection, app: &Scripted) -> Self {
        let stream = client.stream(&Http3Stream::head("GET", "/", &[])).finish();
        let mut backend = app.accept();
        backend.read_request();
        backend.send("HTTP/1.1 200 OK\r\nContent-Length: 1000000000000\r\n\r\n");
        backend.socket().set_nonblocking(true).unwrap();
        SockRef::from(backend.socket()).set_send_buffer_size(1 << 15).unwrap();
        Self { stream, backend }
    }

    /// Sends what the proxy takes, and says whether it still wants the response.
    fn feed(&mut self) -> bool {
        let failure = (0..1000).find_map(|_| self.backend.write(&[0; 1 << 14]).err());
        failure.expect("the proxy keeps taking what its client does not").kind()
            == ErrorKind::WouldBlock
    }
}

#[test]
fn client_that_stops_reading_or_vanishes_is_dropped_at_the_send_timeout() {
    let (port, app) = (FreePort::reserve(), Scripted::new("app"));
    let settings = [
        ("allow-snippet-annotations", "true"),
        ("annotations-risk-level", "Critical"),
        ("keep-alive", "1"),
    ];
    let impatient = annotated("web", &[("configuration-snippet", "send_timeout 1s;")]);
    let proxy = Rig::start(on_port(configured(&settings), &port).with(&app).with(&impatient));

    let deaf = connect(&proxy.client().http3_window(1 << 14));
    let mut unread = Download::start(&deaf, &app);
    let path = UdpPath::to(port.address());
    let gone = connect(&Client::at(path.address));
    let mut unacknowledged = Download::start(&gone, &app);
    path.lose(1.0);

    eventually("the first backend is let go", || !unread.feed());
    assert_eq!(unread.stream.end(), Reset(REQUEST_CANCELLED));
    eventually("the second backend is let go", || !unacknowledged.feed());
    eventually("both connections are closed", || proxy.connections() == 0);
}

#[test]
fn downloads_that_share_a_narrow_window_all_move_on() {
    let (port, app) = (FreePort::reserve(), Scripted::new("app"));
    let proxy = Rig::start(on_port(streaming(&app), &port));
    let client = connect(&proxy.client().http3_window(1 << 13));
    let mut downloads = [(); 6].map(|()| (Download::start(&client, &app), 0));
    eventually("each has got some of its response", || {
        for (download, received) in &mut downloads {
            assert!(download.feed());
            *received += download.stream.read_what_has_come();
        }
        downloads.iter().all(|(_, received)| *received > 1 << 15)
    });
}

/// Calls `stall` until the proxy sheds, and checks that the first of its streams has given way.
fn oldest_is_shed_within_the_limit(proxy: &Rig, mut stall: impl FnMut() -> Http3Stream) {
    let has_shed = || proxy.metric("hawsepipe_transfers_shed_total") > 0;
    let mut streams = Vec::new();
    while streams.len() < MANY && !has_shed() {
        streams.extend((0..10).map(|_| stall()));
        assert!(proxy.memory("RssAnon") < LIMIT, "with {} streams", streams.len());
    }
    eventually("a stream is shed", has_shed);
    assert_eq!(streams.swap_remove(0).end(), Reset(REQUEST_CANCELLED));
}

#[test]
fn stalled_downloads_are_shed_before_the_limit_is_reached() {
    let (port, app) = (FreePort::reserve(), Scripted::new("app"));
    let proxy = limited(on_port(streaming(&app), &port));
    let (client, mut backends) = (connect(&proxy.client().http3_window(1 << 13)), Vec::new());
    oldest_is_shed_within_the_limit(&proxy, || {
        let mut download = Download::start(&client, &app);
        download.feed();
        backends.push(download.backend);
        download.stream
    });
}

#[test]
fn unfinished_heads_are_shed_before_the_limit_is_reached() {
    let (port, app) = (FreePort::reserve(), Scripted::new("app"));
    let proxy = limited(on_port(streaming(&app), &port));
    let client = connect(&proxy.client());
    let unfinished = [Http3Stream::frame_header(HEADERS, 60_000), vec![0; 59_000]].concat();
    oldest_is_shed_within_the_limit(&proxy, || {
        let stream = client.stream(&unfinished);
        // Without this round trip, the test would be done before the proxy has the streams.
        client.exchange(&Request::get("https://nobody.example.test/"));
        stream
    });
}
