//! `/health-probe`, an exec probe for the kubelet. It queries this pod's own `--health-socket`.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use http::Request;
use tokio::net::UnixStream;

use crate::local_client;

pub(crate) const NAME: &str = "health-probe";

/// Runs the `ready` or `live` probe that `arguments` name. The error says why it failed.
pub(crate) fn run(arguments: &[OsString]) -> anyhow::Result<()> {
    let (path, socket) = match arguments {
        [request, socket] if request == "ready" => ("/ready", Path::new(socket)),
        [request, socket] if request == "live" => ("/live", Path::new(socket)),
        _ => bail!("usage: {NAME} ready|live SOCKET"),
    };
    let connect = async {
        let stream = UnixStream::connect(socket).await;
        stream.with_context(|| format!("cannot connect to {}", socket.display()))
    };
    let (status, reason) = local_client::send(connect, Request::get(path), String::new())?;
    ensure!(status.is_success(), "{}", String::from_utf8_lossy(&reason));
    Ok(())
}
