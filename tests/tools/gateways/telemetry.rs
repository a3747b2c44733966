//! Routes in metrics and logs.

use hawsepipe_harness::gateway::{gateway, listener, prefix, route, to, with_certificates};
use hawsepipe_harness::{
    Authority, Backend, Behaviour, Client, FreePort, Metrics, Request, manifest,
};

use super::{broken, launcher, main_gateway, passthrough};
use crate::tools::site;

#[test]
fn an_ingress_and_a_route_of_one_name_have_their_own_series_and_lines() {
    let (port, app) = (FreePort::reserve(), Backend::echo("app"));
    let web = |last| {
        route("HTTPRoute", "web", &["web.test"], &[to("app"), broken(prefix("/x", "app")), last])
    };
    let mut proxy = launcher()
        .flag("--enable-metrics")
        .setting(
            "log-format-upstream",
            "served $hawsepipe_route_kind $ingress_name $hawsepipe_route_rule",
        )
        .with(&app)
        .with(&site("web", &[("proxy-body-size", "10MB")]))
        .with(&vec![
            main_gateway(port.number()),
            manifest::service("idle", None, 80),
            web(prefix("/idle", "idle")),
        ])
        .start();
    let at_gateway = |url| Client::at(port.address()).send(&Request::get(url)).status;
    let statuses = [
        proxy.get("http://web.test/").status,
        at_gateway("http://web.test/"),
        at_gateway("http://web.test/x"),
    ];
    assert_eq!(statuses, [200, 200, 500]);
    proxy.process.stdout.wait_for("served Ingress web -");
    proxy.process.stdout.wait_for("served HTTPRoute web 1");
    let line = proxy.process.stderr.wait_for("reason=\"invalid-rule\"");
    assert!(line.contains(r#"kind="HTTPRoute" route="default/web" rule="1""#), "{line}");
    assert!(!line.contains("ingress="), "{line}");

    let metrics = Metrics::once(&proxy.process, "requests", &[("ingress", "web")], 3);
    let (of_route, of_ingress) = (("kind", "HTTPRoute"), ("kind", "Ingress"));
    for (name, labels, sum) in [
        ("requests", &[of_route][..], Some(2)),
        ("requests", &[of_ingress], None),
        ("hawsepipe_findings", &[of_route, ("severity", "closed")], Some(1)),
        ("hawsepipe_findings", &[of_route, ("severity", "warning")], None),
        ("hawsepipe_findings", &[of_ingress], Some(1)),
        ("hawsepipe_closed_routes", &[], Some(1)),
        ("hawsepipe_resources", &[of_route, ("verdict", "closed")], Some(1)),
        ("hawsepipe_resources", &[("kind", "Gateway"), ("verdict", "ok")], Some(1)),
        ("hawsepipe_resource_without_endpoints", &[of_route, ("ingress", "web")], Some(1)),
    ] {
        assert_eq!(metrics.sum(name, labels), sum, "{name} {labels:?}");
    }

    proxy.apply(&web(prefix("/idle", "app")));
    let changed = Metrics::of(&proxy.process);
    assert_ne!(changed.sum("config_hash", &[]), metrics.sum("config_hash", &[]));
    assert_eq!(changed.sum("hawsepipe_resource_without_endpoints", &[]), None);
    proxy.apply(&web(prefix("/idle", "idle")));
    assert_eq!(
        Metrics::of(&proxy.process).sum("config_hash", &[]),
        metrics.sum("config_hash", &[])
    );
    proxy.delete(&web(to("app")));
    Metrics::once(&proxy.process, "requests", &[("ingress", "web")], 1);
}

#[test]
fn a_listeners_certificate_is_watched_until_it_is_renewed_or_unused() {
    let (port, authority) = (FreePort::reserve(), Authority::shared());
    let main = gateway(
        "main",
        &[with_certificates(listener("https", "HTTPS", port.number(), "shop.test"), &["shop"])],
    );
    let expired = manifest::tls_secret("shop", &authority.issue_expired("shop", &["shop.test"]));
    let mut proxy = launcher().flag("--enable-metrics").with(&main).with(&expired).start();
    proxy
        .process
        .stderr
        .wait_for("Gateway default/main: certificateRefs \"default/shop\" expired on");
    let state = |proxy: &hawsepipe_harness::Proxy| {
        let metrics = Metrics::of(&proxy.process);
        let series = metrics
            .select("ssl_expire_time_seconds", &[("host", "shop.test"), ("secret_name", "shop")]);
        (
            series.len(),
            metrics.sum("hawsepipe_findings_by_cause", &[("cause", "certificate-expired")]),
        )
    };
    assert_eq!(state(&proxy), (1, Some(1)));
    proxy.apply(&manifest::tls_secret("shop", &authority.issue("shop", &["shop.test"])));
    assert_eq!(state(&proxy), (1, None));
    proxy.apply(&expired);
    assert_eq!(state(&proxy), (1, Some(1)));
    proxy.delete(&main);
    assert_eq!(state(&proxy), (0, None));
}

#[test]
fn a_tls_routes_connection_is_in_the_stream_log() {
    let port = FreePort::reserve();
    let behaviour =
        Behaviour { protocol: hawsepipe_harness::Protocol::Https, ..Behaviour::default() };
    let secure = Backend::start("secure", behaviour);
    let proxy = launcher()
        .setting(
            "log-format-stream",
            "stream $hawsepipe_route_kind $namespace/$ingress_name $protocol $status $ssl_server_name $proxy_upstream_name $bytes_sent",
        )
        .with(&secure)
        .with(&gateway("main", &[passthrough("raw", port.number(), "")]))
        .with(&route("TLSRoute", "raw", &["raw.test"], &[to("secure")]))
        .start();
    assert_eq!(Client::at(port.address()).send(&Request::get("https://raw.test/")).status, 200);
    let line = proxy
        .process
        .stdout
        .wait_for("stream TLSRoute default/raw TCP 200 raw.test default-secure-80 ");
    assert!(!line.ends_with(" 0"), "{line}");
}
