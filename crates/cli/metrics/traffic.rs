//! The proxy's request and connection metrics.

use std::collections::BTreeMap;

use hawsepipe_proxy::counters::{Counter, TlsRefusal};
use hawsepipe_proxy::metrics::Measure;
use hawsepipe_proxy::{Budget, Proxy, capacity, overload_refusals, panics};
use hawsepipe_routing::backend::{ejected_endpoints, ejections, unhealthy_endpoints};
use hawsepipe_routing::reason::Reason;
use prometheus_client::metrics::MetricType::{self, Gauge, Histogram, Unknown};

use super::page::{Page, float};
use crate::args::flags::Flags;

const HISTOGRAMS: [(Measure, &str, &str); 7] = [
    (
        Measure::RequestDuration,
        "_request_duration_seconds",
        "Time from a request's first byte to its response's last",
    ),
    (Measure::ConnectDuration, "_connect_duration_seconds", "Time until the backend was connected"),
    (Measure::HeaderDuration, "_header_duration_seconds", "Time until the backend's head came"),
    (
        Measure::ResponseDuration,
        "_response_duration_seconds",
        "Time until the backend's response ended",
    ),
    (Measure::RequestSize, "_request_size", "Bytes of a request"),
    (Measure::ResponseSize, "_response_size", "Bytes of a response"),
    (Measure::BytesSent, "_bytes_sent", "Bytes sent to a client"),
];

pub(super) fn describe(page: &mut Page, proxy: &Proxy, flags: &Flags) {
    requests(page, proxy, flags);
    firewall(page, proxy);
    let totals = proxy.totals();
    let (count, [active, writing, idle]) =
        (|count| float(totals.of(count)), totals.connections().map(float));
    let states = [("active", active), ("reading", 0.0), ("writing", writing), ("waiting", idle)];
    page.table(
        Gauge,
        "_nginx_process_connections",
        "Clients' open connections",
        states.map(|(state, value)| ([("state", state)], value)),
    );
    let accepted =
        ["accepted", "handled"].map(|state| ([("state", state)], count(Counter::Accepted)));
    page.table(
        MetricType::Counter,
        "_nginx_process_connections",
        "Clients' connections so far",
        accepted,
    );
    for (kind, name, help, which) in [
        (MetricType::Counter, "_nginx_process_requests", "Requests so far", Counter::Requests),
        (
            MetricType::Counter,
            "hawsepipe_retries",
            "Attempts after a request's first",
            Counter::Retries,
        ),
        (
            MetricType::Counter,
            "hawsepipe_tls_handshake_failures",
            "Handshakes with clients that failed",
            Counter::FailedHandshakes,
        ),
        (
            MetricType::Counter,
            "hawsepipe_backend_connections_opened",
            "Connections to backends that were opened",
            Counter::Opened,
        ),
        (
            MetricType::Counter,
            "hawsepipe_backend_connections_reused",
            "Requests that went over a pooled connection",
            Counter::Reused,
        ),
        (
            Gauge,
            "hawsepipe_backend_connections_pooled",
            "Connections to backends that are kept for reuse",
            Counter::Pooled,
        ),
        (
            MetricType::Counter,
            "hawsepipe_worker_allocations",
            "Blocks of memory that the workers have allocated",
            Counter::Allocations,
        ),
        (
            MetricType::Counter,
            "hawsepipe_dropped_log_lines",
            "Access log lines that a slow reader cost",
            Counter::DroppedLines,
        ),
        (
            MetricType::Counter,
            "hawsepipe_dropped_spans",
            "Spans that found the queue full, or whose export failed",
            Counter::DroppedSpans,
        ),
        (
            MetricType::Counter,
            "hawsepipe_dropped_mirror_requests",
            "Requests that were not copied",
            Counter::DroppedMirrors,
        ),
        (
            MetricType::Counter,
            "hawsepipe_http2_floods",
            "Connections closed for flooding",
            Counter::Floods,
        ),
    ] {
        page.single(kind, name, help, count(which));
    }
    let by_reason =
        Reason::ALL.iter().map(|&it| ([("reason", it.name())], float(totals.own_responses(it))));
    let help = "Requests that the proxy answered itself";
    page.table(MetricType::Counter, "hawsepipe_own_responses", help, by_reason);
    let by_cause =
        TlsRefusal::ALL.map(|it| ([("cause", it.name())], float(totals.tls_refusals(it))));
    let help = "TLS handshakes in which the client offered nothing that fits";
    page.table(MetricType::Counter, "hawsepipe_tls_handshakes_refused", help, by_cause);
    limits(page);
    backends(page);
    limit_store(page, proxy);
    subrequests(page, count);
}

/// What the proxy asks of backends and identity providers on its own.
fn subrequests(page: &mut Page, count: impl Fn(Counter) -> f64) {
    for (name, help, which) in [
        ("hawsepipe_health_checks", "Probes of active health checks", Counter::Probes),
        ("hawsepipe_health_check_failures", "Probes that failed", Counter::FailedProbes),
        (
            "hawsepipe_oidc_refreshes",
            "OIDC sessions that were refreshed",
            Counter::SessionRefreshes,
        ),
    ] {
        page.single(MetricType::Counter, name, help, count(which));
    }
}

fn limit_store(page: &mut Page, proxy: &Proxy) {
    let Some(store) = proxy.limit_store() else { return };
    let help = "Whether the store of shared rate limits answers";
    page.single(Gauge, "hawsepipe_rate_limit_store_up", help, f64::from(store.is_up));
    for (name, help, count) in [
        ("hawsepipe_rate_limit_store_failures", "Calls to the store that failed", store.failures),
        (
            "hawsepipe_rate_limit_unreported_requests",
            "Admitted requests that did not fit into a report to the store",
            store.unreported,
        ),
    ] {
        page.single(MetricType::Counter, name, help, float(count));
    }
}

fn backends(page: &mut Page) {
    let help = "Times that a failing endpoint was ejected";
    page.single(MetricType::Counter, "hawsepipe_endpoint_ejections", help, float(ejections()));
    let help = "Endpoints that were ejected and have not answered since";
    page.single(Gauge, "hawsepipe_ejected_endpoints", help, float(ejected_endpoints()));
    let help = "Endpoints that fail their active health checks";
    page.single(Gauge, "hawsepipe_unhealthy_endpoints", help, float(unhealthy_endpoints()));
    let help = "Requests and TCP streams refused because their backend had too many in flight";
    page.single(
        MetricType::Counter,
        "hawsepipe_backend_overload_refusals",
        help,
        float(overload_refusals()),
    );
}

fn limits(page: &mut Page) {
    let budget = Budget::now();
    for (kind, name, help, value) in [
        (
            Gauge,
            "hawsepipe_memory_limit_bytes",
            "The memory that the process may use",
            budget.limit,
        ),
        (
            Gauge,
            "hawsepipe_memory_used_bytes",
            "The memory that counts against that limit",
            budget.used,
        ),
        (
            Gauge,
            "hawsepipe_transfer_held_bytes",
            "Bytes of bodies that wait for their receiver",
            budget.held,
        ),
        (
            MetricType::Counter,
            "hawsepipe_transfers_shed",
            "Stalled transfers that were ended to make room",
            budget.shed,
        ),
        (
            MetricType::Counter,
            "hawsepipe_idle_evictions",
            "Idle connections and UDP sessions that were closed to make room",
            budget.evicted,
        ),
        (
            Gauge,
            "hawsepipe_connection_limit",
            "The most clients at once",
            capacity::max_connections(),
        ),
        (
            MetricType::Counter,
            "hawsepipe_descriptor_shortages",
            "Times that traffic found no descriptor",
            capacity::shortages(),
        ),
        (
            MetricType::Counter,
            "hawsepipe_request_panics",
            "Panics that cost a request or a connection",
            panics(),
        ),
    ] {
        page.single(kind, name, help, float(value));
    }
}

fn firewall(page: &mut Page, proxy: &Proxy) {
    let mut samples = Vec::new();
    for ((namespace, name), counts) in proxy.firewall_matches(|matches| matches.counts.clone()) {
        for ((id, was_refused), count) in counts {
            let outcome = if was_refused { "refused" } else { "passed" };
            let labels = [
                ("namespace", &*namespace),
                ("ingress", &name),
                ("rule_id", &id.to_string()),
                ("outcome", outcome),
            ];
            samples.push((page.labels(&labels), float(count)));
        }
    }
    let help = "Requests that a rule of the web application firewall matched";
    let family = page.family(MetricType::Counter, "hawsepipe_firewall_matches", help);
    for (labels, count) in samples {
        family.add(&labels, count);
    }
}

fn requests(page: &mut Page, proxy: &Proxy, flags: &Flags) {
    let options = flags.metric_options();
    let is_wanted = |name: &str| {
        !flags.exclude_socket_metrics.iter().any(|left_out| {
            name.strip_prefix('_') == Some(left_out.trim_start_matches("nginx_ingress_controller_"))
        })
    };
    let (series, mut labelled, mut latencies) = (proxy.series(), Vec::new(), BTreeMap::new());
    for (it, histograms) in &series {
        let status = if options.status_classes {
            format!("{}xx", it.status / 100)
        } else {
            it.status.to_string()
        };
        let mut route = vec![
            ("namespace", &*it.namespace),
            ("ingress", &it.ingress),
            ("service", &it.service),
            ("canary", &it.canary),
        ];
        // The series of an Ingress have exactly ingress-nginx's labels.
        route.extend((it.kind != "Ingress").then_some(("kind", it.kind)));
        let more = [("path", &*it.path), ("method", it.method), ("status", &status)];
        let host = options.per_host.then_some(("host", &*it.host));
        labelled.push((
            page.labels(&route.iter().copied().chain(more).chain(host).collect::<Vec<_>>()),
            histograms,
        ));
        let [_, connect, ..] = histograms;
        let (sum, count) = latencies.entry(route).or_insert((0.0, 0.0));
        (*sum, *count) = (*sum + connect.sum, *count + float(connect.counts.iter().sum()));
    }
    if is_wanted("_requests") {
        let family = page.family(Unknown, "_requests", "Requests");
        for (labels, [all, ..]) in &labelled {
            family.add(labels, float(all.counts.iter().sum()));
        }
    }
    for (measure, name, help) in HISTOGRAMS.into_iter().filter(|(_, name, _)| is_wanted(name)) {
        let family = page.family(Histogram, name, help);
        for (labels, histograms) in &labelled {
            let observed = histograms
                .get(measure as usize)
                .filter(|it| it.counts.iter().any(|&count| count > 0));
            if let Some((it, bounds)) = observed.zip(options.bounds.get(measure as usize)) {
                family.add_histogram(labels, it.sum, bounds, &it.counts);
            }
        }
    }
    // Flagger reads the `_sum` and `_count` of this summary.
    if is_wanted("_ingress_upstream_latency_seconds") {
        let help = "Time until the backend was connected";
        page.table(
            Unknown,
            "_ingress_upstream_latency_seconds_sum",
            help,
            latencies.iter().map(|(route, (sum, _))| (route, *sum)),
        );
        page.table(
            Unknown,
            "_ingress_upstream_latency_seconds_count",
            help,
            latencies.iter().map(|(route, (_, count))| (route, *count)),
        );
    }
}
