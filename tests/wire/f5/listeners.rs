//! The listeners of the GlobalConfiguration, TransportServers, and handshakes.

use std::io::ErrorKind;
use std::net::{TcpStream, UdpSocket};

use hawsepipe_harness::{
    Authority, Backend, Behaviour, Client, FreePort, HOST, Ingress, Launcher, Protocol, Request,
    Scripted, WAIT_LIMIT, manifest,
};
use serde_json::{Value, json};

use super::{f5, server};
use crate::wire::https;

fn listeners(all: &[(&str, &FreePort)]) -> Value {
    let listener = |(protocol, port): &(&str, &FreePort)| json!({"name": "own", "protocol": protocol, "port": port.number()});
    manifest::f5(
        "GlobalConfiguration",
        "all",
        &json!({"listeners": all.iter().map(listener).collect::<Vec<_>>()}),
    )
}

fn listening(protocol: &str, port: &FreePort) -> Launcher {
    let launcher = f5().setting("bind-address", &FreePort::ADDRESS.to_string());
    launcher.flag("-global-configuration=default/all").with(&listeners(&[(protocol, port)]))
}

/// A TransportServer for the Service of the same name.
fn transport(name: &str, listener: &str, protocol: &str) -> Value {
    let upstreams = json!([{"name": "only", "service": name, "port": 80}]);
    let spec = json!({"listener": {"name": listener, "protocol": protocol}, "upstreams": upstreams, "action": {"pass": "only"}});
    manifest::f5("TransportServer", name, &spec)
}

fn certificate(name: &str) -> Value {
    manifest::tls_secret("cert", &Authority::shared().issue(name, &[name]))
}

#[test]
fn a_tcp_port_is_open_while_its_listener_exists() {
    let (port, app) = (FreePort::reserve(), Backend::echo("app"));
    let mut proxy =
        listening("TCP", &port).with(&app).with(&transport("app", "own", "TCP")).start();
    assert!(app.request_behind(&Client::at(port.address()).send(&Request::get("/"))).is_some());

    proxy.apply(&listeners(&[]));
    proxy.process.stderr.wait_for("is not in the GlobalConfiguration");
    hawsepipe_harness::eventually("the port is closed", || {
        TcpStream::connect(port.address())
            .is_err_and(|it| it.kind() == ErrorKind::ConnectionRefused)
    });
}

#[test]
fn a_udp_session_passes_datagrams_both_ways_and_takes_only_its_udp_requests() {
    let (port, [client, pod]) =
        (FreePort::reserve(), [(); 2].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap()));
    let mut objects = vec![
        manifest::service("dns", None, 80),
        manifest::endpoint_slice("dns", &[pod.local_addr().unwrap()]),
    ];
    objects[0]["spec"]["ports"][0]["protocol"] = "UDP".into();
    objects[1]["ports"][0]["protocol"] = "UDP".into();
    let mut rule = transport("dns", "own", "UDP");
    rule["spec"]["upstreamParameters"] = json!({"udpRequests": 2});
    let _proxy = listening("UDP", &port).with(&objects).with(&rule).start();
    let receive = |socket: &UdpSocket| {
        let mut datagram = [0; 4];
        socket.set_read_timeout(Some(WAIT_LIMIT)).unwrap();
        (socket.recv_from(&mut datagram).unwrap().1, datagram)
    };
    let [(relay, question), (second, _), (third, _)] = [(); 3].map(|()| {
        client.send_to(b"ping", port.address()).unwrap();
        receive(&pod)
    });
    assert!(second == relay && third != relay);
    // The session that is full still passes its replies on.
    pod.send_to(b"pong", relay).unwrap();
    assert_eq!([question, receive(&client).1], [*b"ping", *b"pong"]);
}

#[test]
fn a_snippets_address_rules_hold_and_any_other_protection_refuses_everyone() {
    let (port, app, mut rule) =
        (FreePort::reserve(), Backend::echo("app"), transport("app", "own", "TCP"));
    rule["spec"]["serverSnippets"] = "deny 127.0.0.9;".into();
    let mut proxy = listening("TCP", &port).flag("-enable-snippets").with(&app).with(&rule).start();
    let is_served = |last| {
        Client::at(port.address()).source([127, 0, 0, last]).try_send(&Request::get("/")).is_ok()
    };
    assert_eq!([is_served(8), is_served(9)], [true, false]);

    rule["spec"]["serverSnippets"] = "limit_conn all 1;".into();
    proxy.apply(&rule);
    assert!(!is_served(8));
}

#[test]
fn a_transport_server_terminates_tls_for_its_host_and_never_falls_back_to_plain_tcp() {
    let (port, app, mut rule) =
        (FreePort::reserve(), Backend::echo("app"), transport("app", "own", "TCP"));
    (rule["spec"]["host"], rule["spec"]["tls"]) = (HOST.into(), json!({"secret": "cert"}));
    let mut proxy = listening("TCP", &port).with(&app).with(&rule).with(&certificate(HOST)).start();
    let reaches = |url: &str| {
        let response = Client::at(port.address()).try_send(&Request::get(url));
        response.is_ok_and(|response| app.request_behind(&response).is_some())
    };
    assert_eq!(
        [reaches(&https("/")), reaches("https://other.test/"), reaches("/")],
        [true, false, false]
    );

    proxy.delete(&certificate(HOST));
    assert_eq!([reaches(&https("/")), reaches("/")], [false, false]);
}

#[test]
fn tls_is_passed_through_for_one_name_and_terminated_for_another() {
    let (app, db) = (
        Backend::echo("app"),
        Backend::start("db", Behaviour { protocol: Protocol::Https, ..Behaviour::default() }),
    );
    let mut rule = transport("db", "tls-passthrough", "TLS_PASSTHROUGH");
    rule["spec"]["host"] = "db.test".into();
    let site = f5()
        .flag("-enable-tls-passthrough")
        .with(&Ingress::new("web").tls("cert", &[HOST]))
        .with(&certificate(HOST));
    let proxy = site.with(&app).with(&db).with(&rule).start();

    assert_eq!(proxy.get("https://db.test/").certificate.as_ref(), Some(&db.certificate().der));
    let response = proxy.client().source([127, 0, 0, 9]).send(&Request::get(&https("/")));
    assert_eq!(app.request_behind(&response).unwrap().headers.get("X-Real-IP"), Some("127.0.0.9"));
}

#[test]
fn http2_needs_its_setting_and_a_host_without_its_secret_is_an_unrecognized_name() {
    let (app, request) = (Backend::echo("app"), Request::get(&https("/")));
    let mut proxy = f5()
        .with(&Ingress::new("web").tls("cert", &[HOST]))
        .with(&certificate(HOST))
        .with(&app)
        .start();
    assert!(proxy.client().connect_http2_for(&request).is_err());
    proxy.apply(&manifest::settings([("http2", "true")]));
    assert!(proxy.client().connect_http2_for(&request).is_ok());

    proxy.delete(&certificate(HOST));
    let error = proxy.client().try_send(&request).err().unwrap();
    assert!(error.to_string().contains("UnrecognisedName"), "{error}");
}

#[test]
fn a_server_with_a_listener_is_served_only_there() {
    let (port, app, mut cafe) = (FreePort::reserve(), Backend::echo("app"), server(&json!({})));
    cafe["spec"]["listener"] = json!({"http": "own"});
    let proxy = listening("HTTP", &port).with(&app).with(&cafe).start();
    assert_eq!(
        [Client::at(port.address()).send(&Request::get("/")).status, proxy.get("/").status],
        [200, 404]
    );
}

#[test]
fn a_connection_ends_after_the_connect_timeout() {
    let (port, app, mut rule) =
        (FreePort::reserve(), Scripted::new("app"), transport("app", "own", "TCP"));
    rule["spec"]["upstreamParameters"] = json!({"connectTimeout": "100ms"});
    let _backlog = app.drop_packets();
    let proxy = listening("TCP", &port).with(&app).with(&rule).start();
    let _client = TcpStream::connect(port.address()).unwrap();
    // With the default of a minute, this wait would fail.
    proxy.process.stderr.wait_for("backend failed");
}
