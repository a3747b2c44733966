//! The ports of `--tcp-services-configmap`.

use std::io::ErrorKind;
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::thread;

use hawsepipe_harness::{
    Backend, Behaviour, Client, Connection, FreePort, Launcher, Manifest, Proxy, Request, Scripted,
    despite_stalls, eventually, manifest, proxy_protocol,
};
use serde_json::Value;

use crate::wire::traffic::deadlines::{GAP, GAPS, after_a_second};
use crate::wire::{configured, patterned};

const APP: &str = "default/app:80";

fn ports(entries: &[(&FreePort, &str)]) -> Value {
    manifest::config_map("tcp", entries.iter().map(|(port, target)| (port.number(), target)))
}

fn launcher(settings: &[(&str, &str)]) -> Launcher {
    configured(settings)
        .setting("bind-address", &FreePort::ADDRESS.to_string())
        .flag("--tcp-services-configmap=default/tcp")
}

/// A proxy with one port, whose entry is `target`.
fn forward(target: &str, app: &impl Manifest, settings: &[(&str, &str)]) -> (Proxy, FreePort) {
    let port = FreePort::reserve();
    let proxy = launcher(settings).with(app).with(&ports(&[(&port, target)])).start();
    assert_eq!(proxy.process.listener("tcp"), port.address());
    (proxy, port)
}

fn client(port: &FreePort) -> Client {
    Client::at(port.address()).source([127, 0, 0, 9])
}

fn both_ends(port: &FreePort, app: &Scripted) -> (Connection, Connection) {
    (client(port).connect(), app.accept())
}

fn is_closed(port: &FreePort) -> bool {
    TcpStream::connect(port.address())
        .is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
}

/// The backend speaks first, as a database or a mail server does.
#[track_caller]
fn assert_joined((client, backend): &mut (Connection, Connection)) {
    backend.send("hello");
    assert_eq!(client.read_exactly(5), b"hello");
    client.send("again");
    assert_eq!(backend.read_exactly(5), b"again");
}

fn balanced() -> (SocketAddr, SocketAddr) {
    ("192.0.2.7:4000".parse().unwrap(), "192.0.2.1:5432".parse().unwrap())
}

#[test]
fn bytes_pass_both_ways_to_a_port_named_by_number_or_name() {
    for target in [APP, "default/app:http"] {
        let app = Scripted::new("app");
        let (_proxy, port) = forward(target, &app, &[]);
        assert_joined(&mut both_ends(&port, &app));
    }
}

#[test]
fn large_transfers_end_with_a_half_close_each() {
    let app = Scripted::new("app");
    let (_proxy, port) = forward(APP, &app, &[]);
    let (mut client, mut backend) = both_ends(&port, &app);
    let data = patterned(8 << 20);
    let transfer = |from: &mut Connection, to: &mut Connection| {
        thread::scope(|scope| {
            scope.spawn(|| {
                from.send(&data);
                from.socket().shutdown(Shutdown::Write).unwrap();
            });
            assert!(to.read_until_closed() == data, "the bytes changed");
        });
    };
    transfer(&mut client, &mut backend);
    transfer(&mut backend, &mut client);
}

#[test]
fn ports_open_move_and_close_without_dropping_a_connection() {
    let (app, next) = (Scripted::new("app"), Scripted::new("next"));
    let (mut proxy, first) = forward(APP, &app, &[]);
    let mut oldest = both_ends(&first, &app);
    let second = FreePort::reserve();
    assert!(is_closed(&second));

    proxy.apply(&next);
    proxy.apply(&ports(&[(&first, "default/next:80"), (&second, APP)]));
    let (mut moved, mut added) = (both_ends(&first, &next), both_ends(&second, &app));

    proxy.apply(&ports(&[(&second, APP)]));
    assert!(is_closed(&first));
    assert_joined(&mut both_ends(&second, &app));
    proxy.delete(&ports(&[]));
    assert!(is_closed(&second));
    for ends in [&mut oldest, &mut moved, &mut added] {
        assert_joined(ends);
    }

    proxy.apply(&ports(&[(&first, APP)]));
    assert_joined(&mut both_ends(&first, &app));
}

#[test]
fn port_is_open_only_while_its_service_has_a_ready_pod() {
    let app = Scripted::new("app");
    let (mut proxy, port) = forward(APP, &app, &[]);
    let mut open = both_ends(&port, &app);
    proxy.apply(&manifest::endpoint_slice("app", &[]));
    assert!(is_closed(&port));
    assert_joined(&mut open);

    proxy.apply(&app);
    assert_joined(&mut both_ends(&port, &app));
}

#[test]
fn bad_entries_leave_their_ports_closed_and_the_rest_open() {
    let app = Scripted::new("app");
    let bad =
        ["app:80", "default/app", "default/missing:80", "default/app:81", "default/app:db", ""]
            .map(|target| (FreePort::reserve(), target));
    let (good, own) = (FreePort::reserve(), FreePort::reserve());
    let mut entries = vec![(&good, APP), (&own, APP)];
    entries.extend(bad.iter().map(|(port, target)| (port, *target)));
    let mut entries = ports(&entries);
    for key in ["db", "0", "65536"] {
        entries["data"][key] = APP.into();
    }
    let own_flag = format!("--http-port={}", own.number());
    let proxy = launcher(&[]).flag(&own_flag).with(&app).with(&entries).start();

    assert_joined(&mut both_ends(&good, &app));
    assert_eq!(proxy.process.listeners("tcp"), [good.address()]);
    assert_eq!(client(&own).send(&Request::get("/")).status, 404);
    for (port, target) in &bad {
        assert!(is_closed(port), "{target:?}");
    }
}

#[test]
fn port_that_another_program_has_stops_nothing_else() {
    let (app, squatter) = (Scripted::new("app"), Scripted::at("squatter", FreePort::ADDRESS));
    let port = FreePort::reserve();
    let mut entries = ports(&[(&port, APP)]);
    entries["data"][squatter.address().port().to_string()] = APP.into();
    let proxy = launcher(&[]).with(&app).with(&entries).start();

    proxy.process.stderr.wait_for(&squatter.address().to_string());
    assert_joined(&mut both_ends(&port, &app));
}

#[test]
fn connections_go_to_the_pods_in_turn() {
    let app = Backend::start("app", Behaviour { pods: 3, ..Behaviour::default() });
    let (_proxy, port) = forward(APP, &app, &[("worker-processes", "1")]);
    let pod = |_| app.request_behind(&client(&port).send(&Request::get("/"))).unwrap().pod.unwrap();
    let mut pods: Vec<_> = (0..3).map(pod).collect();
    pods.sort();
    assert_eq!(pods, app.pods());
}

#[test]
fn dead_pod_is_passed_over_unless_the_settings_forbid_another_try() {
    let app = Backend::start("app", Behaviour { pods: 2, dead: 1, ..Behaviour::default() });
    for (settings, all_served) in [
        (&[][..], true),
        (&[("proxy-stream-next-upstream", "false")], false),
        (&[("proxy-stream-next-upstream-tries", "1")], false),
    ] {
        let (_proxy, port) = forward(APP, &app, settings);
        let served = (0..8).filter(|_| client(&port).try_send(&Request::get("/")).is_ok()).count();
        assert!(served > 0 && (served == 8) == all_served, "{served} served with {settings:?}");
    }
}

#[test]
fn client_is_closed_and_logged_as_502_when_every_pod_is_dead() {
    let app = Backend::start("app", Behaviour { pods: 2, dead: 2, ..Behaviour::default() });
    let (proxy, port) = forward(APP, &app, &[]);
    assert_eq!(client(&port).connect().read_until_closed(), b"");
    proxy.process.stdout.wait_for("] TCP 502 0 0 ");
}

#[test]
fn session_is_logged_with_its_client_and_its_bytes() {
    let app = Scripted::new("app");
    let (proxy, port) = forward(APP, &app, &[]);
    let (mut client, mut backend) = both_ends(&port, &app);
    client.send("ask");
    backend.read_exactly(3);
    backend.send("answer");
    client.read_exactly(6);
    drop((client, backend));

    let line = proxy.process.stdout.wait_for(" TCP ");
    assert!(line.starts_with("[127.0.0.9] [") && line.contains("] TCP 200 6 3 "), "{line}");
}

#[test]
fn first_proxy_requires_a_header_and_keeps_it_from_the_backend() {
    let app = Scripted::new("app");
    let (_proxy, port) = forward("default/app:80:proxy", &app, &[]);
    assert_eq!(client(&port).preamble("not a header\r\n").connect().read_until_closed(), b"");
    assert!(app.try_accept().is_none());

    let (source, destination) = balanced();
    for header in
        [proxy_protocol::v1(source, destination), proxy_protocol::v2(source, destination, &[])]
    {
        let _client = client(&port).preamble([&header[..], b"data"].concat()).connect();
        assert_eq!(app.accept().read_exactly(4), b"data");
    }
}

#[test]
fn second_proxy_tells_the_backend_who_connected() {
    let app = Scripted::new("app");
    let (_proxy, port) = forward("default/app:80::PROXY", &app, &[]);
    let mut ends = both_ends(&port, &app);
    let header = proxy_protocol::v1(ends.0.socket().local_addr().unwrap(), port.address());
    assert_eq!(ends.1.read_exactly(header.len()), header);
    assert_joined(&mut ends);
}

#[test]
fn both_proxies_pass_the_balancers_client_on_in_version_1() {
    let app = Scripted::new("app");
    let (_proxy, port) = forward("default/app:80:PROXY:PROXY", &app, &[]);
    let (source, destination) = balanced();
    let header = proxy_protocol::v2(source, destination, &[(0xea, b"\x01vpce-0123")]);
    let mut ends = (client(&port).preamble(header).connect(), app.accept());

    let start = b"PROXY TCP4 192.0.2.7 ";
    assert_eq!(ends.1.read_exactly(start.len()), start);
    ends.1.read_through(" 4000 ");
    ends.1.read_through("\r\n");
    assert_joined(&mut ends);
}

#[test]
fn idle_connection_is_closed_at_both_ends() {
    let app = Scripted::new("app");
    let (_proxy, port) = forward(APP, &app, &[("proxy-stream-timeout", "1s")]);
    after_a_second(|| {
        let (mut client, mut backend) = both_ends(&port, &app);
        assert_eq!(client.read_until_closed(), b"");
        assert_eq!(backend.read_until_closed(), b"");
    });
}

#[test]
fn traffic_in_one_direction_is_not_idleness() {
    despite_stalls(|| {
        let app = Scripted::new("app");
        let (_proxy, port) = forward(APP, &app, &[("proxy-stream-timeout", "3s")]);
        let mut ends = both_ends(&port, &app);
        for _ in 0..GAPS {
            thread::sleep(GAP);
            ends.1.send(".");
            ends.0.read_exactly(1);
        }
        assert_joined(&mut ends);
    });
}

#[test]
fn shutdown_closes_the_port_and_waits_for_an_open_connection() {
    let app = Scripted::new("app");
    let (mut proxy, port) = forward(APP, &app, &[]);
    let mut ends = both_ends(&port, &app);
    proxy.process.terminate();
    eventually("the port closes", || is_closed(&port));
    assert_joined(&mut ends);

    drop((ends, app));
    assert!(proxy.process.wait_for_exit().success());
}
