//! From settings and annotations to access logs and traces.

use std::sync::Arc;
use std::time::Duration;

use hawsepipe_routing::matching::ValueSet;
use hawsepipe_routing::table::{AccessLog, ErrorLog, Escape, LogDestination, TracePolicy, Tracing};
use hawsepipe_routing::template::{Template, Variable};

use crate::declared::syntax::Sampler;
use crate::declared::{Annotations, ConfigSettings};
use crate::finding::Findings;
use crate::frontend::ingress::snippets::Global;
use crate::nginx::{LogDirective, log_destination};

/// nginx's predefined log format.
const COMBINED: &str = r#"$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent""#;

/// The access logs of HTTP requests. As in nginx, an `access_log` in `http-snippet` adds to the
/// usual one, and one further in replaces both.
pub(crate) fn http_logs(
    values: &ConfigSettings,
    snippets: &Global,
    findings: &mut Findings,
) -> Vec<AccessLog> {
    let is_off = values.disable_access_log || values.disable_http_access_log;
    if is_off && snippets.inner.logs.is_empty() {
        return Vec::new();
    }
    let usual = usual_http_log(values, snippets, findings);
    let log = |directive: &LogDirective| {
        let (format, escape) = match snippets.declarations.log_formats.get(&directive.format) {
            Some(declared) => declared.clone(),
            None if directive.format == "combined" => (Template::parse(COMBINED), Escape::Hex),
            None => (usual.format.clone(), usual.escape),
        };
        AccessLog {
            format,
            escape,
            destination: Arc::clone(&directive.destination),
            skipped: None,
            condition: directive.condition.clone(),
        }
    };
    if !snippets.inner.logs.is_empty() {
        return snippets.inner.logs.iter().map(log).collect();
    }
    let added: Vec<_> = snippets.outer.logs.iter().map(log).collect();
    [usual].into_iter().chain(added).collect()
}

fn usual_http_log(
    values: &ConfigSettings,
    snippets: &Global,
    findings: &mut Findings,
) -> AccessLog {
    let is_known = |name: &str| {
        snippets.declarations.knows(name)
            || snippets.declared.contains(name)
            || Variable::is_credential(name)
    };
    let mut log = access_log(
        "log-format-upstream",
        &values.log_format_upstream,
        &values.http_access_log_path,
        values,
        &is_known,
        findings,
    );
    if values.enable_syslog {
        log.destination =
            Arc::new(LogDestination::Syslog(address(&values.syslog_host, values.syslog_port)));
    }
    for entry in &values.skip_access_log_urls {
        if let Err(fault) = log.skipped.get_or_insert_with(ValueSet::default).add(entry) {
            findings.ignore(
                "skip-access-log-urls",
                entry,
                format!("is not a regular expression: {fault}"),
            );
        }
    }
    log
}

pub(crate) fn stream_log(values: &ConfigSettings, findings: &mut Findings) -> Option<AccessLog> {
    (!values.disable_access_log && !values.disable_stream_access_log).then(|| {
        access_log(
            "log-format-stream",
            &values.log_format_stream,
            &values.stream_access_log_path,
            values,
            &|_| false,
            findings,
        )
    })
}

fn access_log(
    key: &str,
    format: &str,
    path: &str,
    values: &ConfigSettings,
    is_known: &dyn Fn(&str) -> bool,
    findings: &mut Findings,
) -> AccessLog {
    let format = Template::parse(format).with_raw_target();
    for name in format.custom_names().filter(|name| !is_known(name)) {
        findings.warn(
            key,
            &format!("${name}"),
            "is not a known variable",
            "it has no value unless a snippet sets it",
        );
    }
    let escape = match (values.log_format_escape_none, values.log_format_escape_json) {
        (true, _) => Escape::LineEnds,
        (false, true) => Escape::Json,
        (false, false) => Escape::Hex,
    };
    let destination = log_destination(if path.is_empty() { &values.access_log_path } else { path });
    AccessLog { format, escape, destination: Arc::new(destination), skipped: None, condition: None }
}

pub(crate) fn error_log(values: &ConfigSettings, findings: &mut Findings) -> ErrorLog {
    let path = match values.error_log_path.as_str() {
        // In ingress-nginx's image the default is a link to standard error.
        "" | "/var/log/nginx/error.log" | "/dev/stderr" | "stderr" => None,
        path if path.starts_with('/') => Some(path.into()),
        other => {
            findings.ignore("error-log-path", other, "is not an absolute path");
            None
        }
    };
    ErrorLog { level: values.error_log_level, path }
}

pub(crate) fn tracing(values: &ConfigSettings) -> Tracing {
    let count = |number: u64| usize::try_from(number).unwrap_or(usize::MAX);
    Tracing {
        collector: address(&values.otlp_collector_host, values.otlp_collector_port),
        service: values.otel_service_name.clone(),
        share: match values.otel_sampler {
            Sampler::AlwaysOn => 1.0,
            Sampler::AlwaysOff => 0.0,
            Sampler::TraceIdRatioBased => values.otel_sampler_ratio,
        },
        follows_parent: values.otel_sampler_parent_based,
        max_queued: count(values.otel_max_queuesize),
        max_batch: count(values.otel_max_export_batch_size),
        delay: Duration::from_millis(values.otel_schedule_delay_millis),
    }
}

pub(crate) fn traced(annotations: &Annotations, settings: &ConfigSettings) -> Option<TracePolicy> {
    let own =
        Some(annotations).filter(|annotations| annotations.enable_opentelemetry == Some(true));
    let name = own
        .and_then(|own| own.opentelemetry_operation_name.as_ref())
        .unwrap_or(&settings.opentelemetry_operation_name);
    annotations.enable_opentelemetry.unwrap_or(settings.enable_opentelemetry).then(|| TracePolicy {
        trusts_parent: own
            .and_then(|own| own.opentelemetry_trust_incoming_span)
            .unwrap_or(settings.opentelemetry_trust_incoming_span),
        name: (!name.is_empty()).then(|| Template::parse(name)),
    })
}

fn address(host: &str, port: u16) -> String {
    if host.parse::<std::net::Ipv6Addr>().is_ok() {
        format!("[{host}]:{port}")
    } else {
        format!("{host}:{port}")
    }
}
