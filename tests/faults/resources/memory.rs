//! Stalled transfers hold little, and give way before the memory limit is reached.

use std::io::{ErrorKind, Read, Write};

use hawsepipe_harness::{
    Backend, Behaviour, Connection, Frame, Frames, Launcher, Request, Scripted, eventually,
};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use socket2::SockRef;

use crate::faults::{Rig, annotated, configured, frames};

pub(super) const LIMIT: u64 = 32 << 20;
const ENDLESS: &str = "Content-Length: 1000000000000\r\n\r\n";

#[derive(Clone, Copy)]
enum Direction {
    Download,
    Upload,
    Tunnel,
}

/// A transfer whose receiver reads nothing.
struct Transfer {
    sender: Connection,
    receiver: Connection,
}

impl Transfer {
    fn start(proxy: &Rig, app: &Scripted, direction: Direction) -> Self {
        let mut client = proxy.connect();
        let head = String::from_utf8(Request::get("/").to_bytes()).unwrap();
        let with = |fields: &str| format!("{}{fields}", head.strip_suffix("\r\n").unwrap());
        client.send(match direction {
            Direction::Download => head.clone(),
            Direction::Upload => with(ENDLESS),
            Direction::Tunnel => with("Connection: upgrade\r\nUpgrade: websocket\r\n\r\n"),
        });
        let mut backend = app.accept();
        backend.read_request_head();
        match direction {
            Direction::Download => backend.send(format!("HTTP/1.1 200 OK\r\n{ENDLESS}")),
            Direction::Tunnel => {
                backend
                    .send("HTTP/1.1 101 OK\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n");
            }
            Direction::Upload => std::mem::swap(&mut client, &mut backend),
        }
        backend.socket().set_nonblocking(true).unwrap();
        SockRef::from(backend.socket()).set_send_buffer_size(1 << 15).unwrap();
        Self { sender: backend, receiver: client }
    }

    /// Sends what the proxy takes, and says whether the transfer is still open.
    fn feed(&mut self) -> bool {
        let failure = (0..1000).find_map(|_| self.sender.write(&[0; 1 << 14]).err());
        failure.expect("the proxy keeps taking what the receiver does not").kind()
            == ErrorKind::WouldBlock
    }
}

pub(super) fn streaming(app: &Scripted) -> Launcher {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).unwrap();
    let annotations = [("proxy-body-size", "0"), ("proxy-request-buffering", "off")];
    configured(&[]).with(app).with(&annotated("web", &annotations))
}

#[test]
fn a_stalled_transfer_holds_one_small_piece_and_goes_on_later() {
    let app = Scripted::new("app");
    let proxy = Rig::start(streaming(&app));
    let held = || proxy.metric("hawsepipe_transfer_held_bytes");
    for direction in [Direction::Download, Direction::Upload, Direction::Tunnel] {
        let mut transfer = Transfer::start(&proxy, &app, direction);
        eventually("the transfer stalls", || transfer.feed() && held() > 0);
        for _ in 0..20 {
            proxy.await_healthy();
            assert!(transfer.feed() && held() <= 64 << 10, "{} bytes are held", held());
        }
        let mut received = 0;
        eventually("it goes on", || {
            received += transfer.receiver.read(&mut vec![0; 1 << 20]).unwrap();
            transfer.feed() && received > 2 << 20
        });
        drop(transfer);
        eventually("nothing is held", || held() == 0);
    }
}

#[test]
fn the_longest_stalled_transfers_are_shed_before_the_limit_is_reached() {
    let app = Scripted::new("app");
    let proxy = limited(streaming(&app));
    assert_eq!(proxy.metric("hawsepipe_memory_limit_bytes"), LIMIT);
    let mut waiting = proxy.client().preamble(Request::get("/").to_bytes()).connect();
    let mut slow_backend = app.accept();
    let mut transfers: Vec<Transfer> = Vec::new();
    for direction in [Direction::Download, Direction::Upload].into_iter().cycle().take(700) {
        transfers.push(Transfer::start(&proxy, &app, direction));
        for transfer in transfers.iter_mut().rev().take(10) {
            transfer.feed();
        }
        assert!(proxy.memory("RssAnon") < LIMIT, "after {} transfers", transfers.len());
    }
    eventually("the oldest transfer is shed", || !transfers[0].feed());
    assert!(proxy.metric("hawsepipe_transfers_shed_total") > 0);
    assert!(transfers[699].feed(), "the youngest is shed too");
    // A request that only waits for its backend is older than all of them.
    slow_backend.answer("late");
    assert_eq!(waiting.read_response().text(), "late");
}

#[test]
fn memory_returns_after_a_burst_although_its_last_connection_stays() {
    let app = Scripted::new("app");
    let proxy = Rig::start(streaming(&app));
    let before = proxy.memory("RssAnon");
    let start = |_| {
        let mut transfer = Transfer::start(&proxy, &app, Direction::Download);
        transfer.feed();
        transfer
    };
    let mut transfers: Vec<_> = (0..400).map(start).collect();
    let added = proxy.memory("RssAnon") - before;
    assert!(added > 8 << 20, "the burst took only {added} bytes");
    transfers.drain(..396);
    eventually("most of it is returned", || proxy.memory("RssAnon") < before + added / 3);
}

pub(super) fn limited(launcher: Launcher) -> Rig {
    Rig::start(launcher.env("HAWSEPIPE_MEMORY_LIMIT", LIMIT.to_string()))
}

fn gets() -> Vec<Frame> {
    (0..100).map(|index| Frame::get(2 * index + 1, "/")).collect()
}

#[test]
fn uploads_whose_clients_have_stopped_are_shed_too() {
    let app = Scripted::new("app");
    let proxy = limited(streaming(&app));
    let mut transfers = Vec::new();
    for _ in 0..700 {
        let mut upload = Transfer::start(&proxy, &app, Direction::Upload);
        upload.sender.write_all(b"start").unwrap();
        // The download's answer shows that the backend is alive.
        let mut download = Transfer::start(&proxy, &app, Direction::Download);
        download.feed();
        transfers.extend([upload, download]);
        if proxy.metric("hawsepipe_transfers_shed_total") > 0 {
            break;
        }
    }
    let oldest = &mut transfers[0].sender;
    eventually("the oldest is shed", || {
        !oldest.read(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    });
}

#[test]
fn a_hung_backend_gets_503_before_its_requests_fill_the_memory() {
    let hung = Scripted::new("app");
    let proxy = limited(streaming(&hung));
    let refusals = || proxy.metric("hawsepipe_backend_overload_refusals_total");
    let (mut clients, mut backends) = (Vec::new(), Vec::new());
    while refusals() == 0 {
        assert!(proxy.memory("RssAnon") < LIMIT, "with {} requests", backends.len());
        let mut client = frames(&proxy);
        client.send(&gets()[..20]);
        clients.push(client);
        eventually("each request is with the backend or was refused", || {
            backends.extend(std::iter::from_fn(|| hung.try_accept()));
            backends.len() as u64 + refusals() == 20 * clients.len() as u64
        });
    }
    proxy.await_healthy();
}

#[test]
fn few_http2_connections_that_hold_many_whole_responses_give_way() {
    let page = Behaviour { body: Some(vec![0; 6000]), ..Behaviour::default() };
    let app = Backend::start("app", page);
    let proxy = limited(configured(&[]).with(&app).with(&annotated("web", &[])));
    let mut clients = Vec::new();
    for _ in 0..45 {
        // With a window of one byte, hyper queues a whole response and ends its request.
        let mut client = Frames::open(proxy.connect(), 1);
        for get in gets() {
            let stream = get.stream;
            client.send(&[get]);
            if client.response_or_reset(stream).is_none() {
                break;
            }
        }
        clients.push(client);
        assert!(proxy.memory("RssAnon") < LIMIT, "with {} connections", clients.len());
    }
    assert!(proxy.metric("hawsepipe_idle_evictions_total") > 0);
}
