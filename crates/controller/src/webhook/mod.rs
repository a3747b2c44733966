//! The admission webhook. Any pod can call it, so size, time and concurrency are bounded, and a
//! review writes, runs and fetches nothing.

mod review;

use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs;
use rustls::sign::SingleCertAndKey;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use crate::Inquiries;
use crate::certificate::Certificate;

const MAX_CONNECTIONS: usize = 512;
/// For a handshake, a head, and the pause before one. The API server waits no longer for a verdict.
const PATIENCE: Duration = Duration::from_secs(10);
const MAX_AGE: Duration = Duration::from_mins(5);

/// Where the webhook listens, and with which key pair.
#[derive(Debug, Clone)]
pub struct WebhookOptions {
    /// `host:port`, or `:port` for all addresses.
    pub address: String,
    /// A PEM file, which is read again for each connection.
    pub certificate: PathBuf,
    /// The same for its key.
    pub key: PathBuf,
}

/// Opens the port. The webhook runs for as long as the future that is returned.
pub(crate) async fn open(
    options: WebhookOptions,
    inquiries: Inquiries,
) -> io::Result<impl Future<Output = ()>> {
    let mut pair = Pair::read(&options, None)?;
    let listener = match options.address.strip_prefix(':').and_then(|port| port.parse().ok()) {
        Some(port) => match TcpListener::bind((Ipv6Addr::UNSPECIFIED, port)).await {
            Ok(both_families) => both_families,
            Err(_) => TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).await?,
        },
        None => TcpListener::bind(&options.address).await?,
    };
    tracing::info!(listener = %"webhook", address = %listener.local_addr()?, "listening");
    let room = Arc::new(Semaphore::new(review::MAX_HELD));
    Ok(async move {
        let mut connections = JoinSet::new();
        loop {
            while connections.try_join_next().is_some() {}
            if connections.len() >= MAX_CONNECTIONS {
                connections.join_next().await;
            }
            let Ok((stream, _)) = listener.accept().await else {
                sleep(Duration::from_millis(100)).await;
                continue;
            };
            // Between the writes of its two files a pair is broken, and the last one stays.
            pair = Pair::read(&options, Some(&pair)).unwrap_or(pair);
            connections.spawn(serve(
                stream,
                pair.acceptor.clone(),
                inquiries.clone(),
                Arc::clone(&room),
            ));
        }
    })
}

#[derive(Clone)]
struct Pair {
    texts: Arc<(Vec<u8>, Vec<u8>)>,
    acceptor: TlsAcceptor,
}

impl Pair {
    fn read(options: &WebhookOptions, last: Option<&Self>) -> io::Result<Self> {
        let texts = (std::fs::read(&options.certificate)?, std::fs::read(&options.key)?);
        if let Some(last) = last.filter(|last| *last.texts == texts) {
            return Ok(last.clone());
        }
        let certificate = Certificate::from_pem(&texts.0, &texts.1)
            .map_err(|fault| io::Error::other(format!("its key pair {fault}")))?;
        let builder = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions();
        let config = builder
            .map_err(io::Error::other)?
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(certificate.key)));
        Ok(Self { texts: Arc::new(texts), acceptor: Arc::new(config).into() })
    }
}

async fn serve(
    stream: TcpStream,
    acceptor: TlsAcceptor,
    inquiries: Inquiries,
    room: Arc<Semaphore>,
) {
    _ = stream.set_nodelay(true);
    let Ok(Ok(stream)) = timeout(PATIENCE, acceptor.accept(stream)).await else { return };
    let service = service_fn(|request| async {
        Ok::<_, Infallible>(review::answer(request, &inquiries, &room).await)
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_buf_size(64 * 1024);
    let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
    if timeout(MAX_AGE, &mut connection).await.is_err() {
        connection.as_mut().graceful_shutdown();
        _ = timeout(PATIENCE, connection).await;
    }
}
