//! Listeners: their isolation, their certificates, and the protocols other than HTTP.

use std::net::UdpSocket;

use hawsepipe_harness::gateway::{
    gateway, grant, http_route, listener, prefix, resource, route, to, with_certificates,
};
use hawsepipe_harness::{
    Authority, Backend, Behaviour, Client, FreePort, HOST, Manifest, Protocol, Request, WAIT_LIMIT,
    manifest,
};
use serde_json::{Value, json};

use super::{Site, with};
use crate::wire::configured;

fn secret(name: &str, host: &str) -> Value {
    manifest::tls_secret(name, &Authority::shared().issue(host, &[host]))
}

fn https(name: &str, port: u16, hostname: &str, secrets: &[&str]) -> Value {
    with_certificates(listener(name, "HTTPS", port, hostname), secrets)
}

fn on_section(mut route: Value, section: &str) -> Value {
    route["spec"]["parentRefs"][0]["sectionName"] = section.into();
    route
}

#[test]
fn only_the_routes_of_the_narrowest_listener_apply() {
    let routes = vec![
        on_section(route("HTTPRoute", "wide", &[HOST, "*.test"], &[to("a")]), "any"),
        on_section(route("HTTPRoute", "narrow", &[], &[prefix("/own", "b")]), "example"),
    ];
    let site = Site::start(configured(&[]).with(&routes), |port| {
        vec![gateway(
            "main",
            &[
                listener("any", "HTTP", port, ""),
                listener("example", "HTTP", port, "*.example.test"),
            ],
        )]
    });
    site.assert_routes(&[
        ("/own", "b"),
        ("/", "404"),
        ("http://example.test/own", "a"),
        ("http://elsewhere/", "404"),
    ]);
}

#[test]
fn a_connection_carries_the_names_of_its_listener_and_no_others() {
    let objects =
        vec![route("HTTPRoute", "web", &[], &[to("a")]), secret("wild", "*.example.test")];
    let site = Site::start(configured(&[]).with(&objects), |port| {
        vec![gateway(
            "main",
            &[
                https("wild", port, "*.example.test", &["wild"]),
                https("exact", port, HOST, &["wild"]),
            ],
        )]
    });
    let connection =
        site.client().connect_http2_for(&Request::get("https://a.example.test/")).unwrap();
    for (host, outcome) in
        [("b.example.test", "a"), (HOST, "421"), ("other.test", "404"), ("a.example.test", "a")]
    {
        let response = connection.exchange(&Request::get(&format!("https://{host}/")));
        assert_eq!(site.author(&response), outcome, "{host}");
        assert_eq!(response.headers.get("Strict-Transport-Security"), None);
    }
    assert!(site.client().try_send(&Request::get("https://other.test/")).is_err());
}

#[test]
fn a_broken_certificate_costs_only_itself_and_its_name_goes_to_no_other_listener() {
    let good = Authority::shared().issue("b.test", &["b.test"]);
    let mut mismatched = secret("mismatched", "c.test");
    mismatched["data"]["tls.key"] = secret("other", "c.test")["data"]["tls.key"].clone();
    let objects = vec![
        route("HTTPRoute", "web", &[], &[to("a")]),
        secret("a", "a.test"),
        manifest::tls_secret("b", &good),
        mismatched,
    ];
    let site = Site::start(configured(&[]).with(&objects), |port| {
        vec![gateway(
            "main",
            &[
                https("any", port, "", &["missing", "a", "b"]),
                https("broken", port, "c.test", &["mismatched"]),
            ],
        )]
    });
    site.assert_routes(&[("https://a.test/", "a")]);
    assert_eq!(site.get("https://b.test/").certificate, Some(good.der));
    assert!(site.client().try_send(&Request::get("https://c.test/")).is_err());
    assert_eq!(site.outcome(&Request::get("https://a.test/").header("Host", "c.test")), "421");
}

#[test]
fn a_listener_set_has_none_of_its_gateways_grants() {
    let objects = [
        vec![route("HTTPRoute", "web", &[], &[to("a")]), grant("keys", "Gateway", "Secret")],
        manifest::in_namespace("keys", &secret("tls", HOST)),
    ];
    let mut site = Site::start(configured(&[]).with(&objects.concat()), |port| {
        let mut main = gateway("main", &[https("own", port, "own.test", &["tls"])]);
        let mut added = https("added", port, HOST, &["tls"]);
        for listener in [&mut main["spec"]["listeners"][0], &mut added] {
            listener["tls"]["certificateRefs"][0]["namespace"] = "keys".into();
        }
        main["spec"]["allowedListeners"] = json!({"namespaces": {"from": "Same"}});
        let mut of_set = http_route("of-set", &[to("b")]);
        of_set["spec"]["parentRefs"] = json!([{"kind": "ListenerSet", "name": "set"}]);
        vec![
            main,
            resource(
                "ListenerSet",
                "set",
                json!({"parentRef": {"name": "main"}, "listeners": [added]}),
            ),
            of_set,
        ]
    });
    let added = format!("https://{HOST}/");
    site.assert_routes(&[("https://own.test/", "a")]);
    assert!(site.client().try_send(&Request::get(&added)).is_err());
    site.proxy.apply(&grant("keys", "ListenerSet", "Secret"));
    site.assert_routes(&[(&added, "b")]);
}

#[test]
fn relabelling_a_namespace_attaches_and_detaches_its_routes() {
    let namespace = |team| {
        with(
            manifest::named("Namespace", "default"),
            "metadata",
            json!({"name": "default", "labels": {"team": team}}),
        )
    };
    let mut site = Site::start(configured(&[]).with(&http_route("web", &[to("a")])), |port| {
        let selected = json!({"namespaces": {"from": "Selector", "selector": {"matchLabels": {"team": "shop"}}}});
        vec![gateway(
            "main",
            &[with(listener("http", "HTTP", port, ""), "allowedRoutes", selected)],
        )]
    });
    for (team, outcome) in [("blog", "404"), ("shop", "a"), ("blog", "404")] {
        site.proxy.apply(&namespace(team));
        site.assert_routes(&[("/", outcome)]);
    }
}

#[test]
fn client_certificates_are_checked_in_the_handshake_and_again_when_the_ca_changes() {
    let authority = |of: &Authority| manifest::config_map("ca", [("ca.crt", of.pem())]);
    let objects = vec![
        route("HTTPRoute", "web", &[], &[to("a")]),
        secret("tls", HOST),
        authority(Authority::shared()),
    ];
    let mut site = Site::start(configured(&[]).with(&objects), |port| {
        let mut main = gateway("main", &[https("https", port, "", &["tls"])]);
        let validation =
            json!({"caCertificateRefs": [{"group": "", "kind": "ConfigMap", "name": "ca"}]});
        main["spec"]["tls"] = json!({"frontend": {"default": {"validation": validation}}});
        vec![main]
    });
    let (request, stranger) = (Request::get(&format!("https://{HOST}/")), Authority::new("other"));
    assert!(site.client().try_send(&request).is_err());
    assert!(site.client().identity(stranger.issue("eve", &["eve"])).try_send(&request).is_err());
    let mut connection = site
        .client()
        .identity(Authority::shared().issue("ada", &["ada"]))
        .connect_for(&request)
        .unwrap();
    let received = site.backends[0]
        .request_behind(&connection.exchange(&request.clone().header("Host", "other.test")))
        .unwrap();
    assert_eq!(received.headers.get("ssl-client-subject-dn"), Some("CN=ada"));
    site.proxy.apply(&authority(&stranger));
    assert_eq!(connection.exchange(&request).status, 400);
}

#[test]
fn one_port_passes_tls_through_terminates_it_and_serves_https() {
    let secure =
        Backend::start("secure", Behaviour { protocol: Protocol::Https, ..Behaviour::default() });
    let objects = vec![
        secret("tls", "*.test"),
        route("TLSRoute", "through", &["through.test"], &[to("secure")]),
        route("TLSRoute", "ended", &["ended.test"], &[to("b")]),
        route("HTTPRoute", "web", &[], &[to("a")]),
    ];
    let site = Site::start(configured(&[]).with(&[objects, secure.objects()].concat()), |port| {
        let through = with(
            listener("through", "TLS", port, "through.test"),
            "tls",
            json!({"mode": "Passthrough"}),
        );
        let ended = with_certificates(listener("ended", "TLS", port, "ended.test"), &["tls"]);
        vec![gateway("main", &[through, ended, https("https", port, "*.test", &["tls"])])]
    });
    assert_eq!(
        site.get("https://through.test/").certificate.as_ref(),
        Some(&secure.certificate().der)
    );
    site.assert_routes(&[("https://web.test/", "a"), ("https://ended.test/", "b")]);
    assert_eq!(
        site.backends[1].last_request().headers.iter().collect::<Vec<_>>(),
        [("Host", "ended.test")]
    );
    assert_eq!(
        site.outcome(&Request::get("https://web.test/").header("Host", "ended.test")),
        "421"
    );
}

#[test]
fn tcp_and_udp_share_a_number_and_the_older_route_serves() {
    let pod = UdpSocket::bind("127.0.0.9:0").unwrap();
    let mut echo = [
        manifest::service("echo", None, 80),
        manifest::endpoint_slice("echo", &[pod.local_addr().unwrap()]),
    ];
    echo[0]["spec"]["ports"][0]["protocol"] = "UDP".into();
    echo[1]["ports"][0]["protocol"] = "UDP".into();
    let older = route("TCPRoute", "older", &[], &[to("a")]);
    let routes = vec![
        older.clone(),
        route("TCPRoute", "newer", &[], &[to("b")]),
        route("UDPRoute", "udp", &[], &[to("echo")]),
    ];
    let mut site = Site::start(configured(&[]).with(&[routes, echo.into()].concat()), |port| {
        vec![gateway("main", &[listener("tcp", "TCP", port, ""), listener("udp", "UDP", port, "")])]
    });
    site.assert_routes(&[("/", "a")]);
    site.proxy.delete(&older);
    site.assert_routes(&[("/", "b")]);

    let (client, mut buffer) = (UdpSocket::bind("127.0.0.9:0").unwrap(), [0; 8]);
    for socket in [&client, &pod] {
        socket.set_read_timeout(Some(WAIT_LIMIT)).unwrap();
    }
    client.send_to(b"?", site.port.address()).unwrap();
    let (_, session) = pod.recv_from(&mut buffer).unwrap();
    for reply in [b"1", b"2"] {
        pod.send_to(reply, session).unwrap();
        assert_eq!((client.recv(&mut buffer).unwrap(), buffer[0]), (1, reply[0]));
    }
}

#[test]
fn the_local_address_chooses_among_gateways_on_one_port() {
    let (port, backends) = (FreePort::reserve(), ["a", "b"].map(Backend::echo));
    let at = |name: &str, address: &str| {
        let mut gateway = gateway(name, &[listener("http", "HTTP", port.number(), "")]);
        gateway["spec"]["addresses"] = json!([{"value": address}]);
        let mut route = http_route(name, &[to(name)]);
        route["spec"]["parentRefs"][0]["name"] = name.into();
        vec![gateway, route]
    };
    let launcher = configured(&[("bind-address", "127.97.0.1, 127.97.0.2, 127.97.0.3")])
        .with(&backends[0])
        .with(&backends[1]);
    let proxy = launcher
        .with(&[at("a", "127.97.0.1"), at("b", "127.97.0.2"), at("late", "127.97.0.1")].concat())
        .start();
    let get =
        |last| Client::at(([127, 97, 0, last], port.number()).into()).try_send(&Request::get("/"));
    assert!(backends[0].request_behind(&get(1).unwrap()).is_some());
    assert!(backends[1].request_behind(&get(2).unwrap()).is_some());
    assert!(get(3).is_err());
    proxy.process.stderr.wait_for("Gateway default/late: port");
}
