//! The metrics of F5's controller, under its names. A build of the table counts as a reload.

use std::sync::Arc;

use hawsepipe_controller::ControllerMetrics;
use hawsepipe_controller::objects::Kind;
use hawsepipe_proxy::Proxy;
use hawsepipe_proxy::counters::Counter;
use prometheus_client::metrics::MetricType::{self, Gauge, Unknown};

use super::page::{Page, float};

/// A family's type, name and help, the label that tells its samples apart, and each sample.
type Row<'a> = (MetricType, &'a str, &'static str, &'static str, Vec<(&'a str, u64)>);

pub(super) fn describe(
    page: &mut Page,
    class: &str,
    controller: Option<&ControllerMetrics>,
    proxy: Option<&Proxy>,
) {
    let up = (
        Gauge,
        "nginx_ingress_nginx_up",
        "Whether the proxy serves",
        "",
        vec![("", proxy.is_some().into())],
    );
    let rows = controller
        .into_iter()
        .flat_map(of_controller)
        .chain([up])
        .chain(proxy.into_iter().flat_map(of_proxy));
    for (kind, name, help, key, samples) in rows {
        let family = page.family(kind, name, help);
        for (value, count) in samples {
            let labels =
                [("class", class), (key, value)].into_iter().filter(|(key, _)| !key.is_empty());
            family.add(
                &Arc::new(labels.map(|(key, value)| (key, value.to_owned())).collect()),
                float(count),
            );
        }
    }
}

#[rustfmt::skip]
fn of_controller(metrics: &ControllerMetrics) -> [Row<'static>; 8] {
    let count = |kind, types: &[&'static str]| {
        types.iter().map(|&it| (it, metrics.f5_objects.get(&(kind, it)).copied().unwrap_or_default())).collect()
    };
    let history = &metrics.history;
    let millis = history.build_time.as_millis().try_into().unwrap_or(u64::MAX);
    [
        (Gauge, "_ingress_resources_total", "Ingresses that are served", "type", count(Kind::Ingress, &["regular", "master", "minion"])),
        (Gauge, "_virtualserver_resources_total", "VirtualServers that are served", "", count(Kind::VirtualServer, &[""])),
        (Gauge, "_virtualserverroute_resources_total", "VirtualServerRoutes that are served", "", count(Kind::VirtualServerRoute, &[""])),
        (Gauge, "_transportserver_resources_total", "TransportServers that are served", "type", count(Kind::TransportServer, &["tcp", "udp", "passthrough"])),
        (MetricType::Counter, "_nginx_reloads", "Builds that succeeded", "reason", vec![("endpoints", 0), ("other", history.builds)]),
        (MetricType::Counter, "_nginx_reload_errors", "Builds that failed", "", vec![("", history.failures)]),
        (Gauge, "_nginx_last_reload_status", "Whether the last build succeeded", "", vec![("", (!history.has_failed).into())]),
        (Gauge, "_nginx_last_reload_milliseconds", "How long the last build took", "", vec![("", millis)]),
    ]
}

#[rustfmt::skip]
fn of_proxy(proxy: &Proxy) -> [Row<'static>; 8] {
    let totals = proxy.totals();
    let ([active, writing, idle], accepted) = (totals.connections(), totals.of(Counter::Accepted));
    let workers = totals.by_worker(Counter::Accepted).len() as u64;
    let single = |kind, name, help, value| (kind, name, help, "", vec![("", value)]);
    [
        (Gauge, "_nginx_worker_processes_total", "Worker threads", "generation", vec![("current", workers), ("old", 0)]),
        single(Unknown, "nginx_ingress_nginx_connections_accepted", "Clients' connections so far", accepted),
        single(Unknown, "nginx_ingress_nginx_connections_handled", "Clients' connections so far", accepted),
        single(Gauge, "nginx_ingress_nginx_connections_active", "Clients' open connections", active),
        single(Gauge, "nginx_ingress_nginx_connections_reading", "Always zero", 0),
        single(Gauge, "nginx_ingress_nginx_connections_writing", "Connections that are serving a request", writing),
        single(Gauge, "nginx_ingress_nginx_connections_waiting", "Idle connections", idle),
        single(MetricType::Counter, "nginx_ingress_nginx_http_requests", "Requests so far", totals.of(Counter::Requests)),
    ]
}
