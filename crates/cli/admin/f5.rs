//! The ports that F5's chart and its users expect: the metrics, `stub_status` and Service Insight.

use std::sync::Arc;

use anyhow::Context;
use hawsepipe_controller::MeasuredUpstream;
use hawsepipe_controller::objects::Kind;
use hawsepipe_ports::Port;
use http::{Request, StatusCode};

use super::scrape::{self, Names};
use super::{State, not_found, peer_of};
use crate::args::flags::Flags;
use crate::local_server::{Response, text, typed};

const METRICS: &str = "prometheus-metrics-listen";
const STUB_STATUS: &str = "nginx-status";
const INSIGHT: &str = "service-insight-listen";

/// Each port that is on, with its flag's name before `-port`.
pub(super) fn bind(flags: &Flags) -> anyhow::Result<Vec<(&'static str, Port)>> {
    let wanted = [
        (METRICS, flags.f5_metrics_port()),
        (STUB_STATUS, flags.stub_status_port()),
        (INSIGHT, flags.insight_port()),
    ];
    let bind = |(name, port): (&'static str, Option<u16>)| {
        let bound = Port::bind_everywhere(port?, flags.sharing());
        Some(
            bound
                .map(|port| (name, port))
                .with_context(|| format!("cannot listen on -{name}-port")),
        )
    };
    wanted.into_iter().filter_map(bind).collect()
}

/// The answer to the readiness probe.
pub(super) fn readiness(state: &State) -> Response {
    if state.has_table() && !state.is_stopping() {
        text(StatusCode::OK, "Ready")
    } else {
        text(StatusCode::SERVICE_UNAVAILABLE, "Service Unavailable\n")
    }
}

pub(super) async fn answer(port: &str, request: Request<()>, state: Arc<State>) -> Response {
    let peer = peer_of(&request);
    let is_reader = peer.is_some_and(|peer| {
        state.flags.nginx_status_allow_cidrs.iter().any(|it| it.contains(&peer))
    });
    match (port, request.uri().path(), state.proxy.get()) {
        (STUB_STATUS, ..) if !is_reader => {
            text(StatusCode::FORBIDDEN, "this address is not in -nginx-status-allow-cidrs\n")
        }
        (STUB_STATUS, "/stub_status", Some(proxy)) => {
            text(StatusCode::OK, proxy.totals().stub_status())
        }
        (METRICS, "/metrics", _) => scrape::answer(Names::F5, peer, Arc::clone(&state)).await,
        (INSIGHT, path, _) if let Some(subject) = path.strip_prefix("/probe/") => {
            let metrics = state.queries.metrics().await;
            insight(subject, metrics.as_ref().map_or(&[], |it| &it.f5_upstreams))
        }
        _ => not_found(),
    }
}

/// Counts the endpoints of `subject`, which is a host, or `ts/` and the name of a TransportServer.
fn insight(subject: &str, upstreams: &[MeasuredUpstream]) -> Response {
    let is_meant = |it: &&MeasuredUpstream| match (subject.strip_prefix("ts/"), it.owner.kind) {
        (Some(name), Kind::TransportServer) => it.owner.name.name() == name,
        (Some(_), _) | (None, Kind::TransportServer) => false,
        (None, _) => it.host.eq_ignore_ascii_case(subject),
    };
    let mut meant = upstreams.iter().filter(is_meant).peekable();
    if meant.peek().is_none() {
        return not_found();
    }
    let endpoints: Vec<_> = meant.flat_map(|it| it.backend.reports()).collect();
    let up = endpoints.iter().filter(|it| it.is_healthy && !it.is_ejected).count();
    let (total, down) = (endpoints.len(), endpoints.len() - up);
    let status = if up > 0 { StatusCode::OK } else { StatusCode::IM_A_TEAPOT };
    typed(
        status,
        "application/json",
        format!(r#"{{"Total":{total},"Up":{up},"Unhealthy":{down}}}"#),
    )
}
