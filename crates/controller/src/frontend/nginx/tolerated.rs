//! The directives that are not honoured: those that may be ignored, and why the others may not.
//!
//! In the lists, a `*` at the start or the end of a name stands for any text.

use super::Problem;
use super::compiler::Context;

/// What is lost by ignoring a directive. Neither kind weakens any access control.
pub(super) enum Tolerance {
    /// Nothing that a client or a backend would notice. Holds the note.
    NoEffect(&'static str),
    /// A feature. Holds the warning.
    Lost(Problem),
}

/// Directives that ingress-nginx writes into every `location`, so that in an outer context they
/// have no effect.
#[rustfmt::skip]
const SET_BY_EVERY_ROUTE: &[&str] = &[
    "client_max_body_size", "proxy_buffering", "proxy_connect_timeout", "proxy_cookie_domain",
    "proxy_cookie_path", "proxy_http_version", "proxy_next_upstream*", "proxy_read_timeout",
    "proxy_redirect", "proxy_request_buffering", "proxy_send_timeout", "port_in_redirect",
];

/// Directives that tune nginx's memory, sockets or diagnostics.
#[rustfmt::skip]
const TUNE_NGINX: &[&str] = &[
    "*_buffer_size", "*_buffers", "*_buffers_size", "*_hash_bucket_size", "*_hash_max_size", "*_lowat",
    "*_pool_size", "*_socket_keepalive", "*_ssl_session_reuse", "*_temp_file_size", "*_temp_file_write_size",
    "*_temp_path", "aio*", "client_body_in_file_only", "fastcgi_keep_conn", "index", "chunked_transfer_encoding", "client_body_in_single_buffer", "directio*",
    "gzip_comp_level", "gzip_min_length", "gzip_vary", "http2_body_preread_size", "http2_chunk_size",
    "http2_idle_timeout", "http2_max_*", "http2_recv_timeout", "keepalive_disable", "keepalive_requests",
    "keepalive_time", "lingering_*", "log_not_found", "msie_*", "open_file_cache*", "open_log_file_cache",
    "postpone_output", "read_ahead", "reset_timedout_connection", "resolver*", "rewrite_log", "sendfile*",
    "server_tokens", "ssl_dhparam", "ssl_early_data", "ssl_prefer_server_ciphers", "ssl_session_cache",
    "ssl_session_timeout", "tcp_nodelay", "tcp_nopush", "uninitialized_variable_warn",
];

/// Directives without which some answer, log or trace differs, and what to use instead.
#[rustfmt::skip]
const CHANGE_ANSWERS: &[(&str, &[&str])] = &[
    ("the setting use-gzip", &["gzip*"]),
    ("the setting enable-brotli", &["brotli*"]),
    ("the annotation enable-opentelemetry", &["opentelemetry*", "otel_*", "opentracing*"]),
    ("the annotation proxy-next-upstream", &["proxy_next_upstream*", "grpc_next_upstream*", "fastcgi_next_upstream*"]),
    ("the annotation use-port-in-redirects", &["port_in_redirect"]),
    ("the setting relative-redirects", &["absolute_redirect"]),
    ("the setting client-header-timeout", &["client_header_timeout"]),
    ("the setting enable-auth-access-log", &["log_subrequest"]),
    ("", &[
        "add_trailer", "auth_delay", "fastcgi_buffering", "fastcgi_intercept_errors", "fastcgi_request_buffering",
        "grpc_intercept_errors", "grpc_pass_header", "proxy_ssl_conf_command", "proxy_store*", "charset*", "early_hints", "etag", "gunzip", "http2", "http2_push*",
        "if_modified_since", "max_ranges", "override_charset", "proxy_force_ranges",
        "proxy_ignore_client_abort", "proxy_limit_rate", "recursive_error_pages", "server_name_in_redirect",
        "slice", "source_charset", "ssl_conf_command", "ssl_ecdh_curve", "ssl_session_ticket*",
        "ssl_stapling*", "sub_filter_last_modified", "types",
    ]),
];

/// Directives outside the subset, and the annotation that does the same job.
const REPLACED: [(&str, &str); 11] = [
    ("auth_basic", "auth-type"),
    ("auth_basic_user_file", "auth-secret"),
    ("auth_request", "auth-url"),
    ("fastcgi_pass", "backend-protocol"),
    ("grpc_pass", "backend-protocol"),
    ("mirror", "mirror-target"),
    ("proxy_ssl_certificate", "proxy-ssl-secret"),
    ("proxy_ssl_verify", "proxy-ssl-verify"),
    ("ssl_ciphers", "ssl-ciphers"),
    ("ssl_client_certificate", "auth-tls-secret"),
    ("ssl_verify_client", "auth-tls-verify-client"),
];

#[rustfmt::skip]
const HONOURED: &[&str] = &[
    "add_header", "allow", "auth_request_set", "break", "client_body_timeout", "default_type", "deny",
    "error_page", "expires", "grpc_connect_timeout", "grpc_read_timeout", "grpc_send_timeout",
    "grpc_set_header", "if", "internal", "keepalive_timeout", "limit_*", "location", "more_*",
    "proxy_cookie_flags", "proxy_hide_header", "proxy_intercept_errors", "proxy_pass", "proxy_pass_header",
    "proxy_set_header", "proxy_ssl_name", "proxy_ssl_server_name", "return", "rewrite", "satisfy",
    "send_timeout", "server_name", "set", "sub_filter*", "valid_referers",
];

#[rustfmt::skip]
const FOR_SETTINGS: &[&str] = &[
    "geo", "limit_conn_zone", "limit_req_zone", "listen", "log_format", "map", "merge_slashes", "real_ip_*",
    "server", "set_real_ip_from", "split_clients", "stub_status", "underscores_in_headers",
];

/// Whether `name` is one of `list`.
pub(super) fn is_among(name: &str, list: &[&str]) -> bool {
    list.iter().any(|item| match (item.strip_prefix('*'), item.strip_suffix('*')) {
        (Some(ending), _) => name.ends_with(ending),
        (_, Some(start)) => name.starts_with(start),
        _ => name == *item,
    })
}

pub(super) fn tolerance(name: &str, words: &[&str], context: Context) -> Option<Tolerance> {
    const IDLE: Tolerance = Tolerance::NoEffect("has no effect here");
    let lost = |instead: &str| {
        let instead = if instead.is_empty() { String::new() } else { format!(" (use {instead})") };
        Tolerance::Lost(format!("is not supported{instead}; it is ignored").into())
    };
    Some(match (name, words) {
        _ if runs_code(name) => return None,
        (
            "auth_basic" | "autoindex" | "ssl_verify_client" | "proxy_ssl_verify" | "proxy_store"
            | "auth_request" | "ssi" | "gzip_static" | "brotli_static" | "gunzip",
            ["off"],
        )
        | ("proxy_redirect" | "proxy_cookie_domain" | "proxy_cookie_path", ["off" | "default"])
        | (
            "merge_slashes"
            | "ignore_invalid_headers"
            | "proxy_pass_request_headers"
            | "proxy_pass_request_body",
            ["on"],
        ) => IDLE,
        // Nothing below TLS 1.2 is spoken, so such a list forbids nothing but TLS 1.3.
        ("ssl_protocols" | "proxy_ssl_protocols", _) if words.contains(&"TLSv1.2") => IDLE,
        ("proxy_ssl_verify_depth", [_]) => lost("the annotation proxy-ssl-verify-depth"),
        ("try_files", [.., "=404"]) if context == Context::Location => IDLE,
        ("proxy_pass_request_body", ["off"]) if context == Context::Auth => IDLE,
        ("gzip_static" | "brotli_static", _) => return None,
        ("underscores_in_headers", ["on"]) => lost("the setting enable-underscores-in-headers"),
        ("ignore_invalid_headers", ["off"]) => lost("the setting ignore-invalid-headers"),
        ("merge_slashes", ["off"]) => lost("the setting http-snippet"),
        ("error_log", ["stderr" | "/dev/stderr" | "/dev/stdout" | "/dev/null", ..]) => {
            lost("the setting error-log-level")
        }
        ("large_client_header_buffers" | "client_header_buffer_size", _) => {
            lost("a server-snippet")
        }
        _ if is_among(name, TUNE_NGINX) => {
            Tolerance::NoEffect("tunes nginx and has no effect here")
        }
        _ if is_among(name, SET_BY_EVERY_ROUTE)
            && matches!(context, Context::AllHosts | Context::Host) =>
        {
            Tolerance::NoEffect("has no effect, since every route sets its own by annotation")
        }
        _ if is_among(name, SET_BY_EVERY_ROUTE) && context == Context::Auth => lost(""),
        _ if is_among(name, &["proxy_cache*", "proxy_no_cache", "proxy_ignore_headers"]) => {
            Tolerance::Lost("is not supported; nothing is cached".into())
        }
        _ => lost(CHANGE_ANSWERS.iter().find(|(_, names)| is_among(name, names))?.0),
    })
}

/// Whether a directive that nginx allows inside `if` can be left out there.
pub(super) fn is_dispensable_in_branch(name: &str, words: &[&str]) -> bool {
    matches!((name, words), ("access_log", ["off"]))
        || is_among(name, &["add_trailer", "brotli", "charset", "gzip", "limit_rate*", "sendfile"])
}

fn runs_code(name: &str) -> bool {
    name.contains("_by_lua") || is_among(name, &["js_*", "perl*"])
}

pub(super) fn refusal(name: &str) -> Problem {
    match REPLACED.iter().find(|(known, _)| *known == name) {
        Some((_, annotation)) => {
            format!("is not supported (use the annotation {annotation})").into()
        }
        None if is_among(name, FOR_SETTINGS) => {
            "has the wrong arguments, or belongs at the top of a setting such as http-snippet"
                .into()
        }
        None if is_among(name, HONOURED) || is_among(name, SET_BY_EVERY_ROUTE) => {
            "has the wrong arguments, or cannot stand here".into()
        }
        None if runs_code(name) => "would run code".into(),
        None if is_among(
            name,
            &[
                "include",
                "root",
                "alias",
                "access_log",
                "error_log",
                "try_files",
                "ssl_certificate*",
            ],
        ) =>
        {
            "would use files".into()
        }
        None => "is not a supported directive".into(),
    }
}
