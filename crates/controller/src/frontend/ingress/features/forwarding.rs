//! From annotations to the way in which requests and their bodies are forwarded.

use std::sync::Arc;
use std::time::Duration;

use hawsepipe_routing::backend::{Retry, RetryOn, Timeouts};
use hawsepipe_routing::filters::Mirror;
use hawsepipe_routing::table::{BodyPolicy, ClientHeaders, Forward};
use hawsepipe_routing::template::Template;

use crate::declared::syntax::BackendScheme;
use crate::declared::{Annotations, ConfigSettings};
use crate::frontend::ingress::policy::Globals;

pub(crate) fn of_route(
    annotations: &Annotations,
    settings: &ConfigSettings,
    globals: &Globals,
) -> Forward {
    Forward {
        timeouts: Timeouts {
            connect: annotations.proxy_connect_timeout,
            send: annotations.proxy_send_timeout,
            read: annotations.proxy_read_timeout,
            total: None,
        },
        deadline: None,
        retry: retry(annotations, settings),
        http_version: annotations.proxy_http_version,
        host: annotations.upstream_vhost.as_deref().map(Template::parse),
        connection: annotations.connection_proxy_header.clone(),
        client_headers: ClientHeaders::Extended,
        headers: Arc::clone(&globals.request_headers),
        overriding_headers: Vec::new(),
    }
}

pub(crate) fn body(
    annotations: &Annotations,
    settings: &ConfigSettings,
    mirror: Option<&Mirror>,
) -> BodyPolicy {
    let scheme = annotations.backend_protocol;
    let needs_whole_body =
        scheme == BackendScheme::FastCgi || mirror.is_some_and(|it| it.with_body);
    BodyPolicy {
        limit: Some(annotations.proxy_body_size).filter(|&limit| limit > 0),
        buffered: (annotations.proxy_request_buffering || needs_whole_body) && !scheme.is_http2(),
        max_buffered: u64::MAX,
        in_memory: annotations.client_body_buffer_size,
        timeout: settings.client_body_timeout,
    }
}

fn retry(annotations: &Annotations, settings: &ConfigSettings) -> Retry {
    let on = annotations.proxy_next_upstream.clone();
    Retry {
        on: RetryOn { non_idempotent: on.non_idempotent || settings.retry_non_idempotent, ..on },
        tries: u32::try_from(annotations.proxy_next_upstream_tries).unwrap_or(u32::MAX),
        within: Some(annotations.proxy_next_upstream_timeout).filter(|limit| !limit.is_zero()),
        backoff: Duration::ZERO,
    }
}
