//! From the settings to what holds for the whole process, and to what every route gets.

use std::sync::Arc;

use hawsepipe_routing::egress::Egress;
use hawsepipe_routing::filters::RedirectStyle;
use hawsepipe_routing::table::{HeaderNamePolicy, Headers, Pooling, Settings, Sources};
use hawsepipe_routing::template::Template;
use http::HeaderValue;

use super::{access, headers, responses, telemetry, tls};
use crate::declared::ConfigSettings;
use crate::frontend::ingress::policy::Globals;
use crate::frontend::ingress::snippets::{Global, real_ip};
use crate::frontend::reading::Reading;
use crate::frontend::shared_limits;
use crate::options::Options;

pub(crate) fn for_routes(
    values: &ConfigSettings,
    snippets: &Global,
    sources: Sources,
    options: &Options,
    reading: &mut Reading<'_>,
) -> Globals {
    let subdomains = if values.hsts_include_subdomains { "; includeSubDomains" } else { "" };
    let preload = if values.hsts_preload { "; preload" } else { "" };
    let hsts =
        HeaderValue::try_from(format!("max-age={}{subdomains}{preload}", values.hsts_max_age));
    let added = headers::of_setting("add-headers", values.add_headers.as_ref(), reading);
    let sent = headers::of_setting("proxy-set-headers", values.proxy_set_headers.as_ref(), reading);
    Globals {
        blocked_headers: access::blocked(values, &mut reading.findings),
        redirect_style: RedirectStyle {
            https_status: values.http_redirect_code,
            https_port: options.https_port,
            keep_trailing_slash: false,
            with_port: false,
            relative: false,
        },
        reads_responses: added.iter().any(|(_, value)| value.reads_responses())
            || Template::parse(&values.log_format_upstream).reads_responses()
            || snippets.declarations.reads_responses()
            || snippets
                .outer
                .logs
                .iter()
                .chain(&snippets.inner.logs)
                .flat_map(|log| &log.condition)
                .any(Template::reads_responses),
        request_headers: sent.into(),
        response_headers: added.into(),
        hidden_headers: values.hide_headers.as_slice().into(),
        hsts: hsts.ok().filter(|_| values.hsts),
        compression: responses::compression(values, &mut reading.findings).into(),
        sources,
    }
}

pub(crate) fn for_process(
    values: &ConfigSettings,
    snippets: &Global,
    globals: &Globals,
    options: &Options,
    reading: &mut Reading<'_>,
) -> Settings {
    let limit_store = shared_limits::store(values, reading);
    let findings = &mut reading.findings;
    let (inner, outer) = (&snippets.inner, &snippets.outer);
    let ignores_invalid = inner
        .ignores_invalid_headers
        .or(outer.ignores_invalid_headers)
        .unwrap_or(values.ignore_invalid_headers);
    let allows_underscores = inner
        .allows_underscores
        .or(outer.allows_underscores)
        .unwrap_or(values.enable_underscores_in_headers);
    let mut logs = telemetry::http_logs(values, snippets, findings).into_iter();
    Settings {
        workers: values.worker_processes,
        drain_timeout: values.worker_shutdown_timeout,
        forwarding: real_ip::of(values, snippets),
        headers: Headers {
            names: match (ignores_invalid, allows_underscores) {
                (false, _) => HeaderNamePolicy::Any,
                (true, true) => HeaderNamePolicy::WithUnderscores,
                (true, false) => HeaderNamePolicy::Plain,
            },
            generate_request_id: values.generate_request_id,
            original_uri: values.proxy_add_original_uri_header,
            backend_server: values.allow_backend_server_header,
            server: values.server_tokens.then_some(HeaderValue::from_static("hawsepipe")),
            default_type: values
                .default_type
                .parse()
                .unwrap_or(HeaderValue::from_static("text/html")),
            are_read_later: globals.reads_responses,
        },
        tls_sessions: tls::sessions(values, findings),
        error_log: telemetry::error_log(values, findings),
        egress: Egress {
            allowed: values.allowed_local_targets.clone(),
            admin_ports: options.admin_ports.clone(),
        },
        limit_store,
        pooling: Pooling {
            max_idle: usize::try_from(values.upstream_keepalive_connections).unwrap_or(usize::MAX),
            max_requests: values.upstream_keepalive_requests,
            max_age: values.upstream_keepalive_time,
            idle_timeout: values.upstream_keepalive_timeout,
        },
        access_log: logs.next(),
        more_access_logs: logs.collect(),
        logs_auth_subrequests: values.enable_auth_access_log,
        keeps_double_slashes: inner.merges_slashes.or(outer.merges_slashes) == Some(false),
        variables: Arc::clone(&snippets.declarations.variables),
        tracing: Arc::new(telemetry::tracing(values)),
    }
}
