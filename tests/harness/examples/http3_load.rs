//! The HTTP/3 load generator of `benches/compare`, since Debian's h2load has no QUIC.
//!
//! It reads a round as JSON from its argument, and prints what it saw as JSON. A wrong response
//! ends it with an error.

use std::error::Error;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::{Buf, Bytes};
use h3::client::SendRequest;
use hawsepipe_harness::Http3Transport;
use http::{Request, StatusCode};
use quinn::Endpoint;
use quinn::crypto::rustls::QuicClientConfig;
use rustls::crypto::CryptoProvider;
use rustls::crypto::aws_lc_rs::{cipher_suite, default_provider, kx_group};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};
use tokio::task::JoinSet;

type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Outcome<()> {
    let round: Value = serde_json::from_str(&std::env::args().nth(1).ok_or("no round is given")?)?;
    let text = |key| round.get(key).and_then(Value::as_str).ok_or(format!("{key} is no text"));
    let number = |key| round.get(key).and_then(Value::as_u64).ok_or(format!("{key} is no number"));
    let mut request = Request::get(text("url")?);
    for (name, value) in round.get("headers").and_then(Value::as_object).into_iter().flatten() {
        request = request.header(name, value.as_str().unwrap_or_default());
    }
    let (request, config) = (request.body(())?, client_config(text("certificate")?)?);
    let server =
        SocketAddr::from((Ipv4Addr::LOCALHOST, request.uri().port_u16().ok_or("no port")?));

    let start = Instant::now();
    let end = start + Duration::from_secs(number("seconds")?);
    let (mut endpoints, mut streams) = (Vec::new(), JoinSet::new());
    for _ in 0..number("connections")? {
        // With one socket for all, the kernel could join packets that real clients send apart.
        let endpoint = Endpoint::client((Ipv4Addr::LOCALHOST, 0).into())?;
        let name = request.uri().host().unwrap_or_default();
        let quic = endpoint.connect_with(config.clone(), server, name)?.await?;
        let (mut driver, sender) = h3::client::new(Http3Transport::new(&quic)).await?;
        tokio::spawn(async move { driver.wait_idle().await });
        for _ in 0..number("streams")? {
            streams.spawn(repeat(sender.clone(), request.clone(), number("size")?, end));
        }
        endpoints.push(endpoint);
    }
    let mut latencies = streams.join_all().await.into_iter().collect::<Outcome<Vec<_>>>()?.concat();
    let seconds = start.elapsed().as_secs_f64();
    for endpoint in endpoints {
        endpoint.wait_idle().await;
    }

    latencies.sort_unstable();
    let rank = (latencies.len() * 99).div_ceil(100).saturating_sub(1);
    let p99 = latencies.get(rank).map_or(0.0, |it| it.as_secs_f64() * 1e6);
    let requests = latencies.len();
    let load =
        json!({"requests": requests, "failures": 0, "seconds": seconds, "p99_microseconds": p99});
    println!("{load}");
    Ok(())
}

/// Offers one cipher and one key exchange, so that all proxies use the same. rustls requires this
/// cipher for QUIC.
fn client_config(certificate: &str) -> Outcome<quinn::ClientConfig> {
    let provider = CryptoProvider {
        cipher_suites: vec![cipher_suite::TLS13_AES_128_GCM_SHA256],
        kx_groups: vec![kx_group::X25519],
        ..default_provider()
    };
    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(certificate)?)?;
    let mut tls = rustls::ClientConfig::builder_with_provider(provider.into())
        .with_protocol_versions(&[&rustls::version::TLS13])?
        .with_root_certificates(roots)
        .with_no_client_auth();
    tls.alpn_protocols = vec![b"h3".into()];
    tls.resumption = rustls::client::Resumption::disabled();
    Ok(quinn::ClientConfig::new(Arc::new(QuicClientConfig::try_from(tls)?)))
}

/// Sends one request after another until `end`, and gives the time that each took.
async fn repeat(
    mut sender: SendRequest<Http3Transport, Bytes>,
    request: Request<()>,
    size: u64,
    end: Instant,
) -> Outcome<Vec<Duration>> {
    let mut latencies = Vec::new();
    while let Some(start) = Some(Instant::now()).filter(|now| *now < end) {
        let mut stream = sender.send_request(request.clone()).await?;
        stream.finish().await?;
        let (status, mut length) = (stream.recv_response().await?.status(), 0);
        while let Some(data) = stream.recv_data().await? {
            length += data.remaining() as u64;
        }
        if (status, length) != (StatusCode::OK, size) {
            return Err(format!("a response has the status {status} and {length} bytes").into());
        }
        latencies.push(start.elapsed());
    }
    Ok(latencies)
}
