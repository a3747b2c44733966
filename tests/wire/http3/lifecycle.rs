//! Connections and ports end gracefully, and one process takes over from another.

use std::io::ErrorKind;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use hawsepipe_harness::{
    Backend, Behaviour, Client, FreePort, Http3End, Http3Stream, Ingress, Metrics, Request,
    Scripted, WAIT_LIMIT, despite_stalls, eventually, manifest,
};

use super::{NO_ERROR, REQUEST_REJECTED, connect, get, on_port};
use crate::wire::{https, patterned};

const PACE: Duration = Duration::from_millis(10);

#[test]
fn idle_and_spent_connections_are_closed() {
    for setting in [("keep-alive", "1"), ("keep-alive-requests", "1")] {
        let (port, app) = (FreePort::reserve(), Backend::echo("app"));
        let proxy = on_port(&port, &[setting]).with(&app).with(&Ingress::new("web")).start();
        let client = connect(&proxy);
        assert_eq!(client.exchange(&get("/")).status, 200);
        assert_eq!(client.wait_for_close(), NO_ERROR, "{setting:?}");
    }
}

#[test]
fn setting_closes_and_opens_the_port_and_a_request_in_progress_goes_on() {
    let (port, app) = (FreePort::reserve(), Scripted::new("app"));
    let mut proxy = on_port(&port, &[]).with(&app).with(&Ingress::new("web")).start();
    let address = FreePort::ADDRESS.to_string();
    let settings = |on| manifest::settings([("bind-address", &*address), ("use-http3", on)]);
    let client = connect(&proxy);
    let stream = client.stream(&Http3Stream::head("GET", "/", &[])).finish();
    let mut backend = app.accept();

    proxy.apply(&settings("false"));
    assert!(proxy.client().connect_http3_for(&get("/")).is_err());
    proxy.apply(&settings("true"));
    assert_eq!(connect(&proxy).exchange(&Request::get("https://other.example.test/")).status, 404);
    backend.answer("late");
    assert_eq!(stream.end(), Http3End::Finished);
}

#[test]
fn drain_finishes_a_download_whose_client_has_no_room_for_the_goaway() {
    let port = FreePort::reserve();
    let page = Behaviour { body: Some(patterned(300_000)), ..Behaviour::default() };
    let app = Backend::start("app", page);
    let launcher = on_port(&port, &[]).flag("--enable-metrics");
    let mut proxy = launcher.with(&app).with(&Ingress::new("web")).start();
    let client = proxy.client().http3_window(1 << 14).connect_http3_for(&get("/")).unwrap();
    let stream = client.stream(&Http3Stream::head("GET", "/", &[])).finish();
    eventually("the download stalls", || {
        Metrics::of(&proxy.process).sum("hawsepipe_transfer_held_bytes", &[]) > Some(1 << 14)
    });

    proxy.process.terminate();
    eventually("new requests are rejected", || {
        thread::sleep(5 * PACE);
        client.stream(&[]).finish().end() == Http3End::Reset(REQUEST_REJECTED)
    });
    assert_eq!(stream.end(), Http3End::Finished);
    assert_eq!(proxy.process.wait_for_exit().code(), Some(0));
}

#[test]
fn proxy_protocol_keeps_it_off_with_a_finding() {
    let port = FreePort::reserve();
    let proxy = on_port(&port, &[("use-proxy-protocol", "true")]).start();
    proxy.process.stderr.wait_for("HTTP/3 stays off");
    assert!(proxy.process.stderr.matching("listener=http3").is_empty());
}

#[test]
fn two_upgrades_in_a_row_lose_no_request_while_the_first_process_still_drains() {
    despite_stalls(|| {
        let (port, app, slow) = (FreePort::reserve(), Backend::echo("app"), Scripted::new("slow"));
        let ingress = Ingress::new("web").route("/", "app").route("/slow", "slow");
        let start = || {
            on_port(&port, &[]).flag("--share-ports").with(&app).with(&slow).with(&ingress).start()
        };
        let open = || Client::at(port.address()).connect_http3_for(&get("/")).unwrap();
        let (is_done, deadline) = (AtomicBool::new(false), Instant::now() + WAIT_LIMIT * 3);
        let load = |keeps_connection: bool| {
            let mut client = open();
            while !is_done.load(Relaxed) && Instant::now() < deadline {
                match client.try_exchange(&Request::post(&https("/"), "order")) {
                    Err(error) if error.kind() == ErrorKind::NotConnected => client = open(),
                    outcome => assert_eq!(outcome.unwrap().status, 200),
                }
                if !keeps_connection {
                    client = open();
                }
                thread::sleep(PACE);
            }
        };

        let mut first = start();
        let patient = open();
        let stream = patient.stream(&Http3Stream::head("GET", "/slow", &[])).finish();
        let mut backend = slow.accept();
        let _survivor = thread::scope(|scope| {
            for keeps_connection in [true, false] {
                scope.spawn(move || load(keeps_connection));
            }
            let mut second = start();
            second.process.stdout.wait_for("POST");
            first.process.terminate();
            let third = start();
            third.process.stdout.wait_for("POST");
            second.process.terminate();
            assert_eq!(second.process.wait_for_exit().code(), Some(0));

            backend.answer("late");
            assert_eq!(stream.end(), Http3End::Finished);
            assert_eq!(first.process.wait_for_exit().code(), Some(0));
            let served = app.requests().len();
            eventually("the last process serves on", || app.requests().len() > served + 10);
            is_done.store(true, Relaxed);
            third
        });
    });
}
