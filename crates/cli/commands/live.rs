//! Asking a running hawsepipe to explain a request. It has the table that is in service, and the
//! Secrets that a command in its pod may not read.

use std::env;
use std::net::Ipv4Addr;

use anyhow::{Context, ensure};
use http::Request;
use http::header::CONTENT_TYPE;
use serde::Deserialize;
use serde_json::Value;
use tokio::net::TcpStream;

use crate::args::Given;
use crate::processes::Sibling;
use crate::{local_client, wait_shutdown};

/// An explanation, for people and for programs.
#[derive(Deserialize)]
pub(super) struct Explained {
    pub(super) lines: Vec<(String, String)>,
    pub(super) explanation: Value,
}

/// The status port of the server in this pod, if this is a pod and has one. Another pod on the
/// host's network may have the default port, so the server's own arguments are read.
pub(super) fn port_in_this_pod() -> Option<u16> {
    if env::var_os("KUBERNETES_SERVICE_HOST").is_none() || env::var_os("KUBECONFIG").is_some() {
        return None;
    }
    let siblings = Sibling::all().ok()?.into_iter();
    siblings.filter(|it| !it.is_called(wait_shutdown::NAME)).find_map(|sibling| {
        let mut arguments =
            sibling.arguments.iter().skip(1).map(|it| it.to_string_lossy().into_owned());
        // Skip commands and probes. Their first argument is a word; a server's is a flag or a path.
        let first = arguments.next();
        if first.as_ref().is_some_and(|word| word.starts_with(char::is_alphabetic)) {
            return None;
        }
        let given = Given::parse(&first.into_iter().chain(arguments).collect::<Vec<_>>()).ok()?;
        Some(given.flags().ok()?.status_port).filter(|&port| port != 0)
    })
}

/// Asks the status port on loopback. `fields` are those of the status page's form.
pub(super) fn ask(port: u16, fields: &[(&str, String)]) -> anyhow::Result<Explained> {
    let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    post(port, form)
        .with_context(|| format!("cannot ask the running hawsepipe at 127.0.0.1:{port}"))
}

/// The form goes in the body, since its headers may hold credentials.
fn post(port: u16, form: String) -> anyhow::Result<Explained> {
    let connect = async {
        TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await.map_err(anyhow::Error::from)
    };
    let head =
        Request::post("/api/explain").header(CONTENT_TYPE, "application/x-www-form-urlencoded");
    let (status, body) = local_client::send(connect, head, form)?;
    ensure!(status.is_success(), "{status}: {}", String::from_utf8_lossy(&body).trim());
    Ok(serde_json::from_slice(&body)?)
}
