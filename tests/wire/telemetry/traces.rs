//! Each traced request gives one span, and `traceparent` ties it to the client and the backend.

use std::time::{Duration, UNIX_EPOCH};

use hawsepipe_harness::{Backend, HOST, Ingress, Proxy, Request, despite_stalls};

use crate::wire::telemetry::collector::Collector;
use crate::wire::{annotated, site};

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const PARENT: &str = "00f067aa0ba902b7";
const SERVER_KIND: i32 = 2;

fn traced(settings: &[(&str, &str)]) -> (Proxy, Backend, Collector) {
    let (app, collector) = (Backend::echo("app"), Collector::start());
    let (host, port) =
        (collector.address().ip().to_string(), collector.address().port().to_string());
    let usual = [
        ("enable-opentelemetry", "true"),
        ("otlp-collector-host", &host),
        ("otlp-collector-port", &port),
        ("otel-schedule-delay-millis", "20"),
        // With one worker, spans come in the order of their requests.
        ("worker-processes", "1"),
    ];
    (site(&[&usual, settings].concat()).with(&app).start(), app, collector)
}

fn continuing(target: &str, flags: &str) -> Request {
    Request::get(target).header("traceparent", &format!("00-{TRACE}-{PARENT}-{flags}"))
}

fn traceparent(backend: &Backend) -> Vec<String> {
    backend.last_request().headers.all("traceparent").into_iter().map(Into::into).collect()
}

#[test]
fn span_describes_the_request_and_is_the_backends_parent() {
    let format =
        "$opentelemetry_trace_id $opentelemetry_span_id $opentelemetry_context_traceparent";
    let (mut proxy, app, mut collector) =
        traced(&[("otel-service-name", "edge"), ("log-format-upstream", format)]);
    proxy.apply(&Ingress::new("web").route("/cart", "app"));
    let mut client = proxy.connect();
    client.exchange(&Request::post("/cart/7?x=1", "body").header("User-Agent", "curl/8"));

    let span = collector.next_span();
    let [trace, id, parent] = span.ids();
    assert_eq!([trace.len(), id.len(), parent.len()], [32, 16, 0]);
    assert_eq!(traceparent(&app), [format!("00-{trace}-{id}-01")]);
    assert_eq!(proxy.process.stdout.wait_for(&trace), format!("{trace} {id} 00-{trace}-{id}-01"));
    assert_eq!(
        (&*span.name, span.kind, collector.service.as_deref()),
        ("/cart", SERVER_KIND, Some("edge"))
    );
    let age = (UNIX_EPOCH + Duration::from_nanos(span.start_nanos)).elapsed().unwrap();
    assert!(span.start_nanos < span.end_nanos && age < Duration::from_hours(1), "{span:?}");
    for (key, value) in [
        ("http.method", "POST"),
        ("http.target", "/cart/7?x=1"),
        ("http.flavor", "1.1"),
        ("http.scheme", "http"),
        ("http.host", HOST),
        ("http.server_name", HOST),
        ("http.user_agent", "curl/8"),
        ("http.status_code", "200"),
        ("net.host.port", &proxy.client().http.port().to_string()),
        ("net.peer.ip", "127.0.0.1"),
        ("net.peer.port", &client.socket().local_addr().unwrap().port().to_string()),
    ] {
        assert_eq!(span.attribute(key).as_deref(), Some(value), "{key}");
    }
}

#[test]
fn clients_trace_is_continued_to_the_backend_and_the_auth_service() {
    let (mut proxy, app, mut collector) = traced(&[]);
    let auth = Backend::echo("auth");
    proxy.apply(&annotated(&[("auth-url", &format!("http://{}/check", auth.pods()[0]))]));
    proxy.send(&continuing("/", "01").header("tracestate", "vendor=7"));

    let [trace, id, parent] = collector.next_span().ids();
    assert_eq!([trace, parent], [TRACE, PARENT]);
    for backend in [&app, &auth] {
        assert_eq!(traceparent(backend), [format!("00-{TRACE}-{id}-01")]);
        assert_eq!(backend.last_request().headers.all("tracestate"), ["vendor=7"]);
    }
}

#[test]
fn untrusted_or_malformed_traceparent_starts_a_new_trace() {
    let zeros = format!("00-{}-{PARENT}-01", "0".repeat(32));
    for (trusted, request) in [
        ("false", continuing("/", "01")),
        ("true", Request::get("/").header("traceparent", &format!("00-{TRACE}-short-01"))),
        ("true", Request::get("/").header("traceparent", &zeros)),
    ] {
        let (proxy, app, mut collector) = traced(&[("opentelemetry-trust-incoming-span", trusted)]);
        proxy.send(&request);
        let [trace, id, parent] = collector.next_span().ids();
        assert!(trace != TRACE && parent.is_empty(), "{request:?}");
        assert_eq!(traceparent(&app), [format!("00-{trace}-{id}-01")]);
    }
}

#[test]
fn parents_decision_outranks_the_sampler() {
    for sampler in [
        &[("otel-sampler", "AlwaysOff")][..],
        &[("otel-sampler", "TraceIdRatioBased"), ("otel-sampler-ratio", "0")],
    ] {
        let (proxy, app, mut collector) = traced(sampler);
        proxy.get("/unsampled");
        assert!(traceparent(&app)[0].ends_with("-00"));
        proxy.send(&continuing("/sampled", "01"));
        assert_eq!(collector.next_span().attribute("http.target").unwrap(), "/sampled");
    }
    for (parent_based, first) in [("true", "/own"), ("false", "/declined")] {
        let (proxy, _app, mut collector) = traced(&[("otel-sampler-parent-based", parent_based)]);
        proxy.send(&continuing("/declined", "00"));
        proxy.get("/own");
        assert_eq!(collector.next_span().attribute("http.target").unwrap(), first);
    }
}

#[test]
fn annotations_override_the_settings_only_beside_their_own_switch() {
    let (mut proxy, app, mut collector) =
        traced(&[("opentelemetry-operation-name", "$request_method $uri")]);
    let named = |name: &str| {
        Ingress::new(name)
            .route(&format!("/{name}"), "app")
            .annotation("opentelemetry-operation-name", "checkout")
    };
    proxy.apply(&vec![
        named("off").annotation("enable-opentelemetry", "false"),
        named("plain"),
        named("on").annotation("enable-opentelemetry", "true"),
    ]);
    proxy.get("/off");
    assert_eq!(traceparent(&app), [""; 0]);
    for (target, name) in [("/plain", "GET /plain"), ("/on", "checkout")] {
        proxy.get(target);
        assert_eq!(collector.next_span().name, name);
    }
}

#[test]
fn annotation_alone_traces_one_ingress_and_others_pass_traceparent_untouched() {
    let (mut proxy, app, mut collector) = traced(&[("enable-opentelemetry", "false")]);
    proxy.apply(&Ingress::new("on").route("/on", "app").annotation("enable-opentelemetry", "true"));
    proxy.send(&continuing("/", "01"));
    assert_eq!(traceparent(&app), [format!("00-{TRACE}-{PARENT}-01")]);
    proxy.get("/on");
    assert_eq!(collector.next_span().name, "/on");
}

#[test]
fn queued_spans_are_sent_at_shutdown() {
    despite_stalls(|| {
        let (mut proxy, _app, mut collector) = traced(&[("otel-schedule-delay-millis", "600000")]);
        proxy.get("/last");
        proxy.process.terminate();
        assert_eq!(collector.next_span().attribute("http.target").unwrap(), "/last");
        assert_eq!(proxy.process.wait_for_exit().code(), Some(0));
    });
}
