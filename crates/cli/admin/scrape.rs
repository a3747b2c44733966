//! `/metrics`, on the health port and on F5's metrics port.
//!
//! Scrapes run one at a time on a blocking thread, so they never delay a probe.

use std::net::IpAddr;
use std::sync::Arc;

use hawsepipe_proxy::Proxy;
use http::StatusCode;
use tokio::sync::Mutex;

use super::State;
use crate::args::metrics_readers::Readers;
use crate::local_server::{Response, text, typed};
use crate::metrics;

/// Whose names the metrics have.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Names {
    IngressNginx,
    F5,
}

pub(super) async fn answer(names: Names, peer: Option<IpAddr>, state: Arc<State>) -> Response {
    static TURN: Mutex<()> = Mutex::const_new(());
    let may_read = |readers: &Readers| peer.is_some_and(|peer| readers.include(peer));
    if !state.flags.metrics_allow_from.as_ref().is_none_or(may_read) {
        return text(StatusCode::FORBIDDEN, "this address is not in --metrics-allow-from\n");
    }
    let turn = TURN.lock().await;
    let is_enabled = names == Names::F5
        || state.flags.enable_metrics.or(state.proxy.get().map(Proxy::has_metrics)) == Some(true);
    let controller = if is_enabled { state.queries.metrics().await } else { None };
    let render = move || {
        let (flags, proxy) = (&state.flags, state.proxy.get());
        let page = match names {
            Names::IngressNginx => metrics::render(flags, is_enabled, controller, proxy),
            Names::F5 => metrics::render_f5(flags, controller.as_ref(), proxy),
        };
        // The turn lasts until here even if the client has left.
        drop(turn);
        page
    };
    match tokio::task::spawn_blocking(render).await {
        Ok(Ok(page)) => typed(StatusCode::OK, metrics::CONTENT_TYPE, page),
        _ => text(StatusCode::INTERNAL_SERVER_ERROR, ""),
    }
}
