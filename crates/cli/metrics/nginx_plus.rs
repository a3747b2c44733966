//! The metrics that F5's controller has with NGINX Plus, and its histogram of response times.

use std::collections::BTreeMap;
use std::sync::Arc;

use hawsepipe_controller::MeasuredUpstream;
use hawsepipe_controller::objects::Kind;
use hawsepipe_proxy::Proxy;
use hawsepipe_proxy::counters::Counter;
use hawsepipe_proxy::metrics::Measure;
use hawsepipe_routing::backend::{EndpointReport, LATENCY_BOUNDS};
use prometheus_client::metrics::MetricType::{self, Gauge, Histogram, Unknown};

use super::page::{Page, float};

type Labels = Vec<(&'static str, String)>;

/// The status that is counted for a client that left before its response.
const DISCARDED: u16 = 499;

/// The samples of each family, by its name after the prefix. Those with equal labels add up.
#[derive(Default)]
struct Families(BTreeMap<String, (MetricType, &'static str, BTreeMap<Labels, f64>)>);

impl Families {
    fn add(
        &mut self,
        (kind, name, help): (MetricType, &str, &'static str),
        labels: Labels,
        value: f64,
    ) {
        let family = self.0.entry(name.to_owned()).or_insert((kind, help, BTreeMap::new()));
        *family.2.entry(labels).or_default() += value;
    }

    /// Adds responses by their class of status, and by their status.
    fn add_responses(&mut self, stem: &str, labels: &Labels, status: u16, count: f64) {
        for (end, code) in [("", format!("{}xx", status / 100)), ("_codes", status.to_string())] {
            let name = format!("{stem}_responses{end}");
            self.add((Unknown, &name, "Responses"), with(labels, "code", code), count);
        }
    }
}

fn with(labels: &Labels, key: &'static str, value: String) -> Labels {
    labels.iter().cloned().chain([(key, value)]).collect()
}

fn of_object(class: &str, kind: &str, namespace: &str, name: &str) -> Labels {
    vec![
        ("class", class.to_owned()),
        ("resource_type", kind.to_ascii_lowercase()),
        ("resource_namespace", namespace.to_owned()),
        ("resource_name", name.to_owned()),
    ]
}

pub(super) fn describe(
    page: &mut Page,
    class: &str,
    proxy: &Proxy,
    upstreams: &[MeasuredUpstream],
    has_latencies: bool,
) {
    let mut families = Families::default();
    of_process(&mut families, class, proxy);
    of_zones(&mut families, class, proxy);
    let latencies = page.family(
        Histogram,
        "_upstream_server_response_latency_ms",
        "An endpoint's response times",
    );
    for upstream in upstreams {
        let (kind, name) = (upstream.owner.kind, &upstream.owner.name);
        let mut labels = of_object(class, kind.name(), name.namespace(), name.name());
        labels.extend([("upstream", upstream.name.clone()), ("service", upstream.service.clone())]);
        for endpoint in upstream.backend.reports() {
            let labels = with(&labels, "server", endpoint.address.to_string());
            of_endpoint(&mut families, &labels, upstream, &endpoint);
            let is_timed = has_latencies && kind != Kind::TransportServer;
            for (status, times) in endpoint.statistics.attempts.iter().filter(|_| is_timed) {
                let labels = Arc::new(with(&labels, "code", status.to_string()));
                let (sum, bounds) =
                    (times.sum.as_secs_f64() * 1000.0, LATENCY_BOUNDS.map(f64::from));
                latencies.add_histogram(&labels, sum, &bounds, &times.counts);
            }
        }
    }
    for (name, (kind, help, samples)) in families.0 {
        let family = page.family(kind, &format!("nginx_ingress_nginxplus_{name}"), help);
        for (labels, value) in samples {
            family.add(&Arc::new(labels), value);
        }
    }
}

#[rustfmt::skip]
fn of_process(families: &mut Families, class: &str, proxy: &Proxy) {
    let totals = proxy.totals();
    let [_, active, idle] = totals.connections();
    for (kind, name, help, value) in [
        (Gauge, "up", "Whether the proxy serves", 1),
        (Unknown, "connections_accepted", "Clients' connections so far", totals.of(Counter::Accepted)),
        (Gauge, "connections_active", "Connections that are serving a request", active),
        (Gauge, "connections_idle", "Idle connections", idle),
        (MetricType::Counter, "http_requests", "Requests so far", totals.of(Counter::Requests)),
        (Unknown, "ssl_handshakes_failed", "Handshakes with clients that failed", totals.of(Counter::FailedHandshakes)),
    ] {
        families.add((kind, name, help), vec![("class", class.to_owned())], float(value));
    }
}

/// A server zone is a host, and a location zone a Service.
fn of_zones(families: &mut Families, class: &str, proxy: &Proxy) {
    for (it, histograms) in proxy.series().iter().filter(|(it, _)| !it.ingress.is_empty()) {
        let [requests, ..] = histograms;
        let count = float(requests.counts.iter().sum());
        let bytes = |measure: Measure| histograms.get(measure as usize).map_or(0.0, |it| it.sum);
        let object = of_object(class, it.kind, &it.namespace, &it.ingress);
        let zones = [("server_zone", &*it.host), ("location_zone", &*it.service)];
        for (zone, name) in zones.into_iter().filter(|(_, name)| !name.is_empty()) {
            let labels = with(&object, zone, name.to_owned());
            let discarded = if it.status == DISCARDED { count } else { 0.0 };
            for (end, help, value) in [
                ("requests", "Requests", count),
                ("discarded", "Requests whose clients left before a response", discarded),
                ("received", "Bytes from clients", bytes(Measure::RequestSize)),
                ("sent", "Bytes to clients", bytes(Measure::BytesSent)),
            ] {
                families.add((Unknown, &format!("{zone}_{end}"), help), labels.clone(), value);
            }
            if it.status != DISCARDED {
                families.add_responses(zone, &labels, it.status, count);
            }
        }
    }
}

#[rustfmt::skip]
fn of_endpoint(families: &mut Families, labels: &Labels, upstream: &MeasuredUpstream, endpoint: &EndpointReport) {
    let (counts, is_stream) = (&endpoint.statistics, upstream.owner.kind == Kind::TransportServer);
    let attempts: u64 = counts.attempts.values().flat_map(|it| it.counts).sum();
    let mean = |sum: std::time::Duration, count: u64| sum.as_secs_f64() * 1000.0 / float(count.max(1));
    let state = match (endpoint.is_healthy, endpoint.is_ejected) {
        (true, false) => 1.0,
        (true, true) => 4.0,
        (false, _) if counts.failed_probes == 0 => 5.0,
        (false, _) => 6.0,
    };
    let limit = upstream.backend.exclusive().map_or(0, |it| it.limits.max_active);
    let (stem, begun, first_time) = if is_stream {
        ("stream_upstream_server", "connections", "connect_time")
    } else {
        ("upstream_server", "requests", "header_time")
    };
    for (kind, end, help, value) in [
        (Gauge, "state", "1 is up, 4 ejected, 5 not yet probed, 6 unhealthy", state),
        (Gauge, "active", "Requests or connections in progress", endpoint.active.into()),
        (Gauge, "limit", "The most at once; 0 is no limit", limit.into()),
        (Unknown, begun, "Those so far", float(attempts)),
        (Gauge, first_time, "Mean milliseconds until the endpoint answered", mean(counts.header_time, counts.answered)),
        (Unknown, "fails", "Failed attempts", float(counts.fails)),
        (Unknown, "unavail", "Ejections", float(counts.ejections)),
        (Unknown, "health_checks_checks", "Probes", float(counts.probes)),
        (Unknown, "health_checks_fails", "Probes that failed", float(counts.failed_probes)),
        (Unknown, "health_checks_unhealthy", "Times that it became unhealthy", float(counts.times_unhealthy)),
    ] {
        families.add((kind, &format!("{stem}_{end}"), help), labels.clone(), value);
    }
    if !is_stream {
        let time = mean(counts.attempts.values().map(|it| it.sum).sum(), attempts);
        families.add((Gauge, "upstream_server_response_time", "Mean milliseconds until a response ended"), labels.clone(), time);
        for (&status, times) in &counts.attempts {
            families.add_responses(stem, labels, status, float(times.counts.iter().sum()));
        }
    }
}
