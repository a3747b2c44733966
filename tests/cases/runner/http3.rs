//! Running a case once more, with its HTTPS requests sent over HTTP/3.

use hawsepipe_harness::{Client, Request, Response};

use crate::format::{Case, RequestSpec, Step, Stimulus};

/// The setting that is added to each of the case's own.
pub(crate) const SETTING: (&str, &str) = ("use-http3", "true");

/// Whether the case has HTTPS requests, and all of them could come over HTTP/3.
pub(crate) fn suits(case: &Case) -> bool {
    // F5's ConfigMap has no setting for HTTP/3.
    if case.start.f5.is_some() {
        return false;
    }
    let fits = |spec: &RequestSpec| {
        spec.client_cert.is_none() && spec.websocket.is_none() && spec.proxy_protocol.is_none()
    };
    let verdicts: Vec<_> = (case.steps.iter())
        .filter_map(|step| match step {
            Step::Exchange(Stimulus::Request(spec), expect) if spec.url.starts_with("https") => {
                Some(fits(spec) && !spec.http2 && expect.version.is_none())
            }
            _ => None,
        })
        .collect();
    case.needs_cluster.is_none()
        && !case.tcp_only
        && !verdicts.is_empty()
        && !verdicts.contains(&false)
}

pub(crate) fn send(client: &Client, request: &Request) -> std::io::Result<Response> {
    client.connect_http3_for(request)?.try_exchange(request)
}
