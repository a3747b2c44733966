//! SIGTERM loses no request. The process is meant to end here, so there is no rig.

use std::net::TcpStream;
use std::thread;
use std::time::{Duration, Instant};

use hawsepipe_harness::{
    Backend, Behaviour, Client, Frame, Protocol, Request, Scripted, WAIT_LIMIT, despite_stalls,
    eventually,
};

use crate::faults::{annotated, frames, site};

/// A client that is refused or reset before any backend saw its request can safely try elsewhere.
#[test]
fn under_load_every_request_that_reached_the_backend_is_answered() {
    const CLIENTS: usize = 8;
    let delay = Duration::from_millis(5);
    let app = Backend::start("app", Behaviour { delay, ..Behaviour::default() });
    let mut proxy = site(&[]).with(&app).start();
    let (client, request) = (proxy.client(), Request::post("/", "order"));
    let deadline = Instant::now() + WAIT_LIMIT;
    let load = |keeps_alive: bool| {
        let mut answered = 0;
        while let Ok(mut connection) = client.connect_for(&request) {
            assert!(Instant::now() < deadline, "the listener never closed");
            for _ in 0..if keeps_alive { 100 } else { 1 } {
                let Ok(response) = connection.try_exchange(&request) else { break };
                assert_eq!(response.status, 200);
                answered += 1;
            }
        }
        answered
    };

    let answered: usize = thread::scope(|scope| {
        let loads: Vec<_> =
            (0..CLIENTS).map(|index| scope.spawn(move || load(index % 2 == 0))).collect();
        eventually("the load has built up", || app.requests().len() >= 200);
        proxy.process.terminate();
        loads.into_iter().map(|load| load.join().unwrap()).sum()
    });
    assert_eq!(proxy.process.wait_for_exit().code(), Some(0));
    assert_eq!(answered, app.requests().len());
    assert_eq!(proxy.process.stdout.matching("POST").len(), answered);
}

#[test]
fn probe_fails_then_ports_close_then_streams_finish_and_tunnels_last_until_the_deadline() {
    despite_stalls(|| {
        let chat = Behaviour { protocol: Protocol::WebSocket, ..Behaviour::default() };
        let (app, chat) = (Scripted::new("app"), Backend::start("chat", chat));
        let launcher = site(&[("worker-shutdown-timeout", "4s")]).flag("--shutdown-grace-period=3");
        let ingress = annotated("chat", &[]).route("/chat", "chat");
        let mut proxy = launcher.with(&app).with(&chat).with(&ingress).start();
        let health = Client::at(proxy.process.listener("healthz"));
        let (_, mut tunnel) = proxy.client().open_websocket(&Request::websocket("/chat")).unwrap();
        let mut http2 = frames(&proxy);
        http2.send(&[Frame::get(1, "/slow")]);
        let mut backend = app.accept();

        proxy.process.terminate();
        eventually("the probe fails", || health.send(&Request::get("/healthz")).status == 500);
        assert_eq!(proxy.get("/chat/late").status, 200);
        assert!(http2.wait_for(|frame| frame.kind == Frame::GOAWAY).is_some());
        assert!(TcpStream::connect(proxy.client().http).is_err());
        backend.answer("in time");
        assert_eq!(http2.response_or_reset(1).unwrap().status(), Some(200));
        tunnel.echo_message("still here").unwrap();

        assert_eq!(tunnel.read_until_closed(), b"");
        assert_eq!(proxy.process.wait_for_exit().code(), Some(0));
        for line in ["/slow HTTP/2.0\" 200", "/chat HTTP/1.1\" 101", "/chat/late"] {
            assert_eq!(proxy.process.stdout.matching(line).len(), 1, "{line}");
        }
    });
}
