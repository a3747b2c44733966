//! Active health checks.

use std::collections::BTreeSet;

use hawsepipe_harness::{
    Backend, Behaviour, Ingress, Manifest, Metrics, Protocol, Proxy, Request, Scripted,
    ScriptedHttp2, eventually, manifest,
};
use serde_json::Value;

use crate::wire::{annotated, annotated_site, hawsepipe};

const OUT: &str = "an endpoint fails its health check";
const BACK: &str = "an endpoint passes its health check again";
const METRICS: &str = "--enable-metrics";
const OFTEN: (&str, &str) = ("hawsepipe.io/health-check-interval", "100ms");
/// Keeps a probe from timing out while the test or the machine is slow to answer it.
const PATIENT: (&str, &str) = ("hawsepipe.io/health-check-timeout", "1m");
const HTTP: (&str, &str) = ("hawsepipe.io/health-check-path", "/hc?deep");

/// The Service `app`, whose pods are those of several backends.
pub(crate) fn service_of(pods: &[&dyn Manifest]) -> Vec<Value> {
    let slices = pods.iter().map(|pod| {
        let mut slice = pod.objects().remove(1);
        slice["metadata"]["labels"]["kubernetes.io/service-name"] = "app".into();
        slice
    });
    slices.chain([manifest::service("app", None, 80)]).collect()
}

/// The backends that answer 20 requests, by name.
pub(crate) fn answering(proxy: &Proxy) -> Vec<String> {
    let name = |index| {
        let response = proxy.get(&format!("/{index}"));
        let body: Value = serde_json::from_slice(&response.body).unwrap_or_default();
        body["backend"].as_str().map_or(response.status.to_string(), str::to_owned)
    };
    (0..20).map(name).collect::<BTreeSet<_>>().into_iter().collect()
}

fn with_status(status: u16) -> Behaviour {
    Behaviour { status, ..Behaviour::default() }
}

#[test]
fn a_pod_that_fails_gets_no_requests_until_it_passes_again() {
    let (one, mut two) = (Backend::echo("one"), Backend::echo("two"));
    let annotations = [
        HTTP,
        OFTEN,
        PATIENT,
        ("hawsepipe.io/health-check-host", "probe.test"),
        ("upstream-hash-by", "$uri$request_id"),
    ];
    let proxy = annotated_site(&annotations).flag(METRICS).with(&service_of(&[&one, &two])).start();
    eventually("a probe has come", || !one.requests().is_empty());
    let probe = one.last_request();
    assert_eq!((&*probe.target, probe.headers.get("Host")), ("/hc?deep", Some("probe.test")));

    two.configure(with_status(500));
    assert!(proxy.process.stderr.wait_for(OUT).contains("it answered 500"));
    assert_eq!(answering(&proxy), ["one"]);
    let metrics = Metrics::once(&proxy.process, "hawsepipe_unhealthy_endpoints", &[], 1);
    assert!(metrics.sum("hawsepipe_health_check_failures_total", &[]) >= Some(2));

    two.configure(with_status(302));
    proxy.process.stderr.wait_for(BACK);
    eventually("both answer", || answering(&proxy) == ["one", "two"]);
    Metrics::once(&proxy.process, "hawsepipe_unhealthy_endpoints", &[], 0);
}

#[test]
fn with_no_healthy_pod_the_answer_is_503_but_only_on_the_routes_that_have_the_check() {
    let app = Backend::echo("app");
    let open = Ingress::new("open").route("/open", "app");
    let annotations = [HTTP, OFTEN, ("hawsepipe.io/health-check-statuses", "! 200 204")];
    let proxy = annotated_site(&annotations).with(&app).with(&open).start();
    proxy.process.stderr.wait_for(OUT);
    assert_eq!([proxy.get("/").status, proxy.get("/open").status], [503, 200]);
    proxy.process.stderr.wait_for("no endpoint passes its health check");
}

#[test]
fn verdicts_need_a_streak_and_outlast_an_edit_of_the_check() {
    let app = Backend::echo("app");
    let probes = Scripted::beside_first_pod("probes");
    let port = probes.address().port().to_string();
    let check = |passes| {
        annotated(&[
            HTTP,
            OFTEN,
            PATIENT,
            ("hawsepipe.io/health-check-port", &port),
            ("hawsepipe.io/health-check-mandatory", "true"),
            ("hawsepipe.io/health-check-passes", passes),
        ])
    };
    let mut proxy = hawsepipe().with(&app).with(&check("3")).start();
    let mut waiting = probes.accept();
    assert_eq!(proxy.get("/").status, 503);
    for (step, (answer, expected)) in [
        (200, 200),
        (500, 200),
        (200, 200),
        (500, 200),
        (500, 503),
        (200, 503),
        (200, 503),
        (200, 200),
    ]
    .into_iter()
    .enumerate()
    {
        waiting.read_request();
        waiting.send(format!("HTTP/1.1 {answer} \r\nContent-Length: 0\r\n\r\n"));
        // The next probe shows that this one has been counted.
        waiting = probes.accept();
        assert_eq!(proxy.get("/").status, expected, "after probe {step}");
    }
    proxy.apply(&check("4"));
    assert_eq!(proxy.get("/").status, 200);
}

#[test]
fn a_pod_is_probed_from_when_it_is_listed_until_it_is_not() {
    let (one, two) = (Backend::echo("one"), Backend::start("two", with_status(500)));
    let mut proxy =
        annotated_site(&[HTTP, OFTEN, PATIENT]).flag(METRICS).with(&service_of(&[&one])).start();
    proxy.apply(&service_of(&[&one, &two]));
    Metrics::once(&proxy.process, "hawsepipe_unhealthy_endpoints", &[], 1);
    proxy.delete(&service_of(&[&two])[0]);
    Metrics::once(&proxy.process, "hawsepipe_unhealthy_endpoints", &[], 0);
    let before = [&one, &two].map(|pod| pod.requests().len());
    eventually("five more probes have come", || one.requests().len() >= before[0] + 5);
    // One may have been on its way.
    assert!(two.requests().len() <= before[1] + 1);
}

#[test]
fn a_mandatory_check_holds_pods_back_that_another_ingress_uses_unchecked() {
    let app = Backend::echo("app");
    let probes = Scripted::beside_first_pod("probes");
    let port = probes.address().port().to_string();
    let annotations = [
        HTTP,
        PATIENT,
        ("hawsepipe.io/health-check-port", &port),
        ("hawsepipe.io/health-check-mandatory", "true"),
    ];
    // Whichever is built first, one of the two comes before the checked one.
    let open = ["a", "z"].map(|name| Ingress::new(name).route(&format!("/{name}"), "app"));
    let proxy = annotated_site(&annotations).with(&app).with(&open[0]).with(&open[1]).start();
    assert_eq!(["/", "/a", "/z"].map(|path| proxy.get(path).status), [503, 200, 200]);
}

#[test]
fn one_failure_after_an_edit_takes_no_pod_out() {
    let app = Backend::echo("app");
    let probes = Scripted::beside_first_pod("probes");
    let port = probes.address().port().to_string();
    let mut proxy = annotated_site(&[]).with(&app).start();
    proxy.apply(&annotated(&[HTTP, OFTEN, PATIENT, ("hawsepipe.io/health-check-port", &port)]));
    let mut first = probes.accept();
    first.read_request();
    first.send("HTTP/1.1 500 \r\nContent-Length: 0\r\n\r\n");
    let _second = probes.accept();
    assert_eq!(proxy.get("/").status, 200);
}

#[test]
fn a_removed_check_ends_its_probe_although_a_request_still_has_its_backend() {
    let app = Scripted::new("app");
    let mut proxy =
        annotated_site(&[HTTP, ("hawsepipe.io/health-check-timeout", "1h")]).with(&app).start();
    let mut probe = app.accept();
    probe.read_request();
    let mut client = proxy.connect();
    client.send(Request::get("/").to_bytes());
    let mut request = app.accept();
    proxy.apply(&annotated(&[]));
    assert_eq!(probe.read_until_closed(), b"");
    request.answer("late");
    assert_eq!(client.read_response().text(), "late");
}

#[test]
fn an_http_probe_speaks_the_backends_protocol() {
    for (protocol, name, version) in
        [(Protocol::Https, "HTTPS", "HTTP/1.1"), (Protocol::H2c, "GRPC", "HTTP/2")]
    {
        let app = Backend::start("app", Behaviour { protocol, ..Behaviour::default() });
        let annotations = [
            HTTP,
            ("backend-protocol", name),
            ("hawsepipe.io/health-check-mandatory", "true"),
            PATIENT,
        ];
        let proxy = annotated_site(&annotations).with(&app).start();
        eventually("the pod has passed", || proxy.get("/").status == 200);
        let probe = &app.requests()[0];
        assert_eq!((&*probe.target, &*probe.version), ("/hc?deep", version));
    }
}

#[test]
fn a_grpc_pod_must_answer_serving() {
    let mut app = ScriptedHttp2::new("app", 10);
    let annotations = [
        ("hawsepipe.io/health-check", "grpc"),
        ("hawsepipe.io/health-check-grpc-service", "shop.Cart"),
        ("hawsepipe.io/health-check-fails", "1"),
        ("hawsepipe.io/health-check-passes", "1"),
        OFTEN,
        PATIENT,
    ];
    let proxy = annotated_site(&annotations).with(&app).start();
    for (serving, status, line) in
        [(2, "0", "it does not answer SERVING"), (1, "0", BACK), (1, "12", "the gRPC status 12")]
    {
        let mut call = app.accept();
        assert_eq!(
            (&*call.request.method, &*call.request.target),
            ("POST", "/grpc.health.v1.Health/Check")
        );
        assert_eq!(call.stream.read_to_end().unwrap().0, b"\0\0\0\0\x0b\x0a\x09shop.Cart");
        call.stream.respond(&[("content-type", "application/grpc")]);
        call.stream.send([0, 0, 0, 0, 2, 0x08, serving]);
        call.stream.end(&[("grpc-status", status)]);
        proxy.process.stderr.wait_for(line);
    }
}

#[test]
fn a_tcp_pod_must_accept_and_say_what_is_expected() {
    let app = Scripted::new("app");
    let annotations = [
        ("hawsepipe.io/health-check", "tcp"),
        ("hawsepipe.io/health-check-send", "PING\r\n"),
        ("hawsepipe.io/health-check-expect", "~*^\\+pong"),
        ("hawsepipe.io/health-check-fails", "1"),
        ("hawsepipe.io/health-check-passes", "1"),
        OFTEN,
        PATIENT,
    ];
    let proxy = annotated_site(&annotations).with(&app).start();
    for (pieces, line) in
        [(["-LOAD", "ING"], "it did not answer what is expected"), (["+PO", "NG\r\n"], BACK)]
    {
        let mut probe = app.accept();
        assert_eq!(probe.read_exactly(6), b"PING\r\n");
        for piece in pieces {
            probe.send(piece);
        }
        drop(probe);
        proxy.process.stderr.wait_for(line);
    }
    drop(app);
    proxy.process.stderr.wait_for_nth(OUT, 1);
}

#[test]
fn a_pod_that_does_not_answer_in_time_fails() {
    let app = Scripted::new("app");
    let proxy = annotated_site(&[HTTP, OFTEN, ("hawsepipe.io/health-check-timeout", "100ms")])
        .with(&app)
        .start();
    assert!(proxy.process.stderr.wait_for(OUT).contains("timed out"));
}
