//! From annotations to the policy of a route.

use hawsepipe_routing::Policy;
use hawsepipe_routing::policy::{BodyPolicy, Redirects, Retry, RetryOn, Timeouts, ToHttps};

use super::addresses;
use crate::declared::{Annotations, ConfigSettings};

/// The policy of an Ingress's routes.
pub(super) fn of_route(annotations: &Annotations, settings: &ConfigSettings) -> Policy {
    Policy {
        closed: false,
        redirects: redirects(annotations, settings),
        addresses: addresses::rules(annotations),
        body: BodyPolicy {
            limit: Some(annotations.proxy_body_size).filter(|&limit| limit > 0),
            buffered: annotations.proxy_request_buffering
                && !annotations.backend_protocol.is_http2(),
            in_memory: annotations.client_body_buffer_size,
        },
        protocol: annotations.backend_protocol,
        http_version: annotations.proxy_http_version,
        timeouts: Timeouts {
            connect: annotations.proxy_connect_timeout,
            send: annotations.proxy_send_timeout,
            read: annotations.proxy_read_timeout,
        },
        retry: retry(annotations, settings),
        access_log: annotations.enable_access_log,
    }
}

/// The policy of requests that no Ingress claims.
pub(super) fn unclaimed(defaults: &Annotations, settings: &ConfigSettings) -> Policy {
    Policy {
        access_log: settings.enable_access_log_for_default_backend,
        ..without_redirects(&of_route(defaults, settings))
    }
}

/// The catch-all's fallback neither redirects nor rewrites.
pub(super) fn without_redirects(policy: &Policy) -> Policy {
    Policy { redirects: Redirects::default(), ..policy.clone() }
}

fn redirects(annotations: &Annotations, settings: &ConfigSettings) -> Redirects {
    Redirects {
        to_https: match (annotations.force_ssl_redirect, annotations.ssl_redirect) {
            (true, _) => ToHttps::Always,
            (false, true) => ToHttps::WithCertificate,
            (false, false) => ToHttps::Never,
        },
        keep_trailing_slash: annotations.preserve_trailing_slash,
        with_port: annotations.use_port_in_redirects,
        relative: annotations.relative_redirects || settings.relative_redirects,
    }
}

fn retry(annotations: &Annotations, settings: &ConfigSettings) -> Retry {
    let on = annotations.proxy_next_upstream.clone();
    Retry {
        on: RetryOn { non_idempotent: on.non_idempotent || settings.retry_non_idempotent, ..on },
        tries: u32::try_from(annotations.proxy_next_upstream_tries).unwrap_or(u32::MAX),
        within: Some(annotations.proxy_next_upstream_timeout).filter(|limit| !limit.is_zero()),
    }
}
