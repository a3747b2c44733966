//! The port that the kubelet probes and Prometheus scrapes.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Context;
use hawsepipe_ports::{Port, Sharing};
use hawsepipe_proxy::Proxy;
use http::{Request, StatusCode};
use tokio::sync::Mutex;

use super::{State, not_found};
use crate::args::flags::Flags;
use crate::args::metrics_readers::Readers;
use crate::local_server::{Response, text, typed};
use crate::metrics;

pub(super) fn bind(flags: &Flags) -> anyhow::Result<Port> {
    let port = flags.healthz_port;
    match flags.healthz_host {
        Some(host) => Port::bind((host, port).into(), flags.sharing()),
        None => Port::bind_everywhere(port, flags.sharing()),
    }
    .with_context(|| format!("cannot listen on --healthz-port {port}"))
}

pub(super) async fn answer(request: Request<()>, state: Arc<State>) -> Response {
    let peer = request.extensions().get::<SocketAddr>().map(SocketAddr::ip);
    let may_read = |readers: &Readers| peer.is_some_and(|peer| readers.include(peer));
    match request.uri().path() {
        path if path == state.flags.health_check_path => {
            // A shared port signals a shutdown by closing, never by failing the probe.
            let is_own = state.flags.sharing() == Sharing::Exclusive;
            verdict(state.has_table(), is_own && state.is_stopping())
        }
        "/nginx-ready" if state.flags.is_f5s() && state.flags.ready_status => {
            super::f5::readiness(&state)
        }
        "/metrics" if !state.flags.metrics_allow_from.as_ref().is_none_or(may_read) => {
            text(StatusCode::FORBIDDEN, "this address is not in --metrics-allow-from\n")
        }
        "/metrics" => {
            scrape(state).await.unwrap_or_else(|| text(StatusCode::INTERNAL_SERVER_ERROR, ""))
        }
        _ => not_found(),
    }
}

/// Renders `/metrics`. Scrapes run one at a time on a blocking thread, so they never delay a probe.
async fn scrape(state: Arc<State>) -> Option<Response> {
    static TURN: Mutex<()> = Mutex::const_new(());
    let turn = TURN.lock().await;
    let is_enabled =
        state.flags.enable_metrics.or(state.proxy.get().map(Proxy::has_metrics)) == Some(true);
    let controller = if is_enabled { state.queries.metrics().await } else { None };
    let render =
        move || (metrics::render(&state.flags, is_enabled, controller, state.proxy.get()), turn);
    let page = tokio::task::spawn_blocking(render).await.ok()?.0.ok()?;
    Some(typed(StatusCode::OK, metrics::CONTENT_TYPE, page))
}

/// The response to a health probe. It does not depend on the API server: a pod that has lost its
/// connection still serves its last table.
pub(super) fn verdict(has_table: bool, is_stopping: bool) -> Response {
    if is_stopping {
        text(StatusCode::INTERNAL_SERVER_ERROR, "shutting down")
    } else if has_table {
        text(StatusCode::OK, "ok")
    } else {
        text(StatusCode::INTERNAL_SERVER_ERROR, "waiting for the first configuration")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn healthy_only_from_the_first_table_until_the_shutdown() {
        let statuses = [(false, false), (true, false), (true, true)]
            .map(|(has_table, is_stopping)| verdict(has_table, is_stopping).status());
        assert_eq!(statuses, [500, 200, 500]);
    }
}
