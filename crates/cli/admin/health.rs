//! The port that the kubelet probes and Prometheus scrapes.

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use anyhow::Context;
use http::{StatusCode, Uri};
use tokio::runtime::Handle;
use tokio::sync::Mutex;

use super::{State, not_found};
use crate::flags::Flags;
use crate::local_server::{self, Response, text, typed};
use crate::metrics;

pub(super) fn start(runtime: &Handle, flags: &Flags, state: &Arc<State>) -> anyhow::Result<()> {
    let port = flags.healthz_port;
    let listen = |host: IpAddr| {
        let state = Arc::clone(state);
        local_server::start(runtime, SocketAddr::new(host, port), move |request| {
            answer(request.uri().clone(), Arc::clone(&state))
        })
    };
    let address = match flags.healthz_host {
        Some(host) => listen(host),
        None => match listen(Ipv6Addr::UNSPECIFIED.into()) {
            // The kernel may lack IPv6.
            Err(error) if error.kind() != ErrorKind::AddrInUse => {
                listen(Ipv4Addr::UNSPECIFIED.into())
            }
            both_families => both_families,
        },
    };
    let address = address.with_context(|| format!("cannot listen on --healthz-port {port}"))?;
    tracing::info!(listener = %"healthz", %address, "listening");
    Ok(())
}

async fn answer(uri: Uri, state: Arc<State>) -> Response {
    match uri.path() {
        path if path == state.flags.health_check_path => {
            verdict(state.has_table(), state.is_stopping())
        }
        "/metrics" => {
            scrape(state).await.unwrap_or_else(|| text(StatusCode::INTERNAL_SERVER_ERROR, ""))
        }
        _ => not_found(),
    }
}

/// One at a time and on another thread, so that scrapes hold up no probe.
async fn scrape(state: Arc<State>) -> Option<Response> {
    static TURN: Mutex<()> = Mutex::const_new(());
    let turn = TURN.lock().await;
    let facts = if state.flags.enable_metrics { state.inquiries.facts().await } else { None };
    let render = move || (metrics::render(&state.flags, facts, state.proxy.get()), turn);
    let page = tokio::task::spawn_blocking(render).await.ok()?.0.ok()?;
    Some(typed(StatusCode::OK, metrics::CONTENT_TYPE, page))
}

/// The API server has no part in this: a pod that has lost it still serves its last table.
fn verdict(has_table: bool, is_stopping: bool) -> Response {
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
