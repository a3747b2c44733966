//! One HTTP request to a running hawsepipe, for the exec probe and for `explain --live`.

use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use http::StatusCode;
use http::header::HOST;
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};

/// For a probe, the kubelet has a deadline of its own, which is usually shorter.
const TIMEOUT: Duration = Duration::from_secs(10);

/// Sends a request over the stream that `connect` opens, and blocks until the response is whole.
pub(crate) fn send<Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static>(
    connect: impl Future<Output = anyhow::Result<Stream>>,
    head: http::request::Builder,
    body: String,
) -> anyhow::Result<(StatusCode, Bytes)> {
    let request = head.header(HOST, "localhost").body(Full::<Bytes>::from(body))?;
    let exchange = async move {
        let stream = connect.await?;
        let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        let response = sender.send_request(request).await?;
        let status = response.status();
        anyhow::Ok((status, response.into_body().collect().await?.to_bytes()))
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime
        .block_on(async { tokio::time::timeout(TIMEOUT, exchange).await })
        .context("no answer")?
}
