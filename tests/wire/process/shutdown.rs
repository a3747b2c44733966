//! SIGTERM fails the health check, lets work in progress finish, and ends in exit status 0.

use std::net::TcpStream;
use std::thread;

use hawsepipe_harness::{Backend, Client, Proxy, Request, despite_stalls, eventually};

use crate::wire::protocols::websockets::tunnel;
use crate::wire::{echo_site, https, scripted_site, site};

/// Sends SIGTERM, and waits until the drain has begun.
pub(crate) fn begin_drain(proxy: &Proxy) {
    proxy.process.terminate();
    eventually("the listener closes", || TcpStream::connect(proxy.client().http).is_err());
}

#[test]
fn idle_connections_do_not_delay_the_exit() {
    let (mut proxy, _app) = echo_site(&[]);
    let request = Request::get("/");
    let mut http1 = proxy.connect();
    let http2 = proxy.client().connect_http2_for(&request).unwrap();
    assert_eq!([http1.exchange(&request).status, http2.exchange(&request).status], [200; 2]);

    proxy.process.terminate();
    assert_eq!(proxy.process.wait_for_exit().code(), Some(0));
}

#[test]
fn request_in_flight_finishes_and_its_connection_then_ends() {
    let (mut proxy, app) = scripted_site(&[]);
    let mut client = proxy.connect();
    client.send(Request::get("/").to_bytes());
    let mut backend = app.accept();

    begin_drain(&proxy);
    backend.answer("in time");
    assert_eq!(client.read_response().text(), "in time");
    assert_eq!(client.read_until_closed(), b"");
    drop(client);
    assert_eq!(proxy.process.wait_for_exit().code(), Some(0));
}

#[test]
fn http2_stream_in_flight_finishes() {
    let (mut proxy, app) = scripted_site(&[]);
    let request = Request::get(&https("/"));
    let client = proxy.client().connect_http2_for(&request).unwrap();
    thread::scope(|scope| {
        let response = scope.spawn(|| client.exchange(&request));
        let mut backend = app.accept();
        begin_drain(&proxy);
        backend.answer("in time");
        assert_eq!(response.join().unwrap().text(), "in time");
    });
    assert_eq!(proxy.process.wait_for_exit().code(), Some(0));
}

#[test]
fn tunnel_is_waited_for_even_after_a_second_signal() {
    let (mut proxy, app) = scripted_site(&[]);
    let (mut client, mut backend) = tunnel(&proxy, &app);
    begin_drain(&proxy);
    proxy.process.terminate();

    client.send("ping");
    backend.read_through("ping");
    backend.send("pong");
    client.read_through("pong");
    drop((client, backend));
    assert_eq!(proxy.process.wait_for_exit().code(), Some(0));
}

#[test]
fn drain_ends_at_worker_shutdown_timeout() {
    let (mut proxy, app) = scripted_site(&[("worker-shutdown-timeout", "1s")]);
    let _open = tunnel(&proxy, &app);
    proxy.process.terminate();
    assert_eq!(proxy.process.wait_for_exit().code(), Some(0));
}

#[test]
fn health_fails_while_new_connections_are_served_for_the_grace_period() {
    let app = Backend::echo("app");
    let proxy = site(&[]).with(&app).flag("--shutdown-grace-period=300").start();
    let health = Client::at(proxy.process.listener("healthz"));
    proxy.process.terminate();

    eventually("the health check fails", || health.send(&Request::get("/healthz")).status == 500);
    assert_eq!(proxy.get("/").status, 200);
}

#[test]
fn accepted_connection_gets_its_first_request_answered() {
    despite_stalls(|| {
        let (mut proxy, _app) = echo_site(&[]);
        let request = Request::get("/").to_bytes();
        let (start, rest) = request.split_at(10);
        let (mut silent, mut midway) = (proxy.connect(), proxy.connect());
        midway.send(start);
        // Connections are accepted in order.
        assert_eq!(proxy.get("/").status, 200);

        begin_drain(&proxy);
        silent.send(&request);
        midway.send(rest);
        assert_eq!([silent.read_response().status, midway.read_response().status], [200; 2]);
        drop((silent, midway));
        assert_eq!(proxy.process.wait_for_exit().code(), Some(0));
    });
}
