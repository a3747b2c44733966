//! The port that the kubelet probes and Prometheus scrapes.

use std::sync::Arc;

use anyhow::Context;
use hawsepipe_ports::{Port, Sharing};
use http::{Request, StatusCode};

use super::scrape::{self, Names};
use super::{State, not_found, peer_of};
use crate::args::flags::Flags;
use crate::local_server::{Response, text};

pub(super) fn bind(flags: &Flags) -> anyhow::Result<Port> {
    let port = flags.healthz_port;
    match flags.healthz_host {
        Some(host) => Port::bind((host, port).into(), flags.sharing()),
        None => Port::bind_everywhere(port, flags.sharing()),
    }
    .with_context(|| format!("cannot listen on --healthz-port {port}"))
}

pub(super) async fn answer(request: Request<()>, state: Arc<State>) -> Response {
    let peer = peer_of(&request);
    match request.uri().path() {
        path if path == state.flags.health_check_path => {
            // A shared port signals a shutdown by closing, never by failing the probe.
            let is_own = state.flags.sharing() == Sharing::Exclusive;
            verdict(state.has_table(), is_own && state.is_stopping())
        }
        "/nginx-ready" if state.flags.is_f5s() && state.flags.ready_status => {
            super::f5::readiness(&state)
        }
        "/metrics" => scrape::answer(Names::IngressNginx, peer, state).await,
        _ => not_found(),
    }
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
