//! The admission webhook. Any pod can call it, so size, time and concurrency are bounded, and a
//! review writes, runs and fetches nothing.

mod review;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use hawsepipe_ports::{Listener, Port, Server, Sharing};
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs;
use rustls::sign::SingleCertAndKey;
use tokio::net::lookup_host;
use tokio::sync::{Notify, Semaphore, oneshot};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use crate::inspect::queries::QuerySender;
use crate::objects::certificate::Certificate;
use crate::options::WebhookOptions;

const SERVER: Server = Server {
    max_connections: 512,
    // The API server keeps an idle connection for 90 s. Closing it sooner would race with the next
    // review, which then fails.
    idle_timeout: Duration::from_mins(2),
    max_connection_age: Duration::from_mins(5),
    half_close: false,
};

/// The webhook's task, which ends when this is dropped.
pub(crate) struct Webhook {
    task: JoinSet<()>,
    stop: oneshot::Sender<()>,
    sharing: Sharing,
}

impl Webhook {
    /// Binds the port. A shared one opens only after `has_table`, since another process can give
    /// the verdicts until then.
    pub(crate) async fn start(
        options: WebhookOptions,
        queries: QuerySender,
        has_table: Arc<Notify>,
    ) -> io::Result<Self> {
        let (pair, port) = (KeyPair::read(&options, None)?, bind(&options).await?);
        let ((stop, stopped), mut task) = (oneshot::channel(), JoinSet::new());
        let sharing = options.sharing;
        match sharing {
            Sharing::Exclusive => {
                task.spawn(serve(Listener::open(port, stopped)?, options, pair, queries))
            }
            Sharing::Shared => task.spawn(async move {
                let mut stopped = stopped;
                tokio::select! {
                    () = has_table.notified() => {}
                    _ = &mut stopped => return,
                }
                match Listener::open(port, stopped) {
                    Ok(listener) => serve(listener, options, pair, queries).await,
                    Err(error) => tracing::error!("cannot open the admission webhook: {error}"),
                }
            }),
        };
        Ok(Self { task, stop, sharing })
    }

    /// Hands a shared port over, and finishes its reviews. The control loop must go on
    /// answering queries meanwhile.
    pub(crate) async fn close(mut self) {
        if self.sharing == Sharing::Shared && self.stop.send(()).is_ok() {
            _ = timeout(review::TIMEOUT, self.task.join_next()).await;
        }
    }
}

async fn bind(options: &WebhookOptions) -> io::Result<Port> {
    if let Some(port) = options.address.strip_prefix(':').and_then(|port| port.parse().ok()) {
        return Port::bind_everywhere(port, options.sharing);
    }
    let mut bound = Err(io::ErrorKind::AddrNotAvailable.into());
    for address in lookup_host(&options.address).await? {
        bound = bound.or_else(|_| Port::bind(address, options.sharing));
    }
    bound
}

async fn serve(
    listener: Listener,
    options: WebhookOptions,
    mut pair: KeyPair,
    queries: QuerySender,
) {
    tracing::info!(listener = %"webhook", address = %listener.address(), "listening");
    let handshake = move |stream| {
        // While its two files are being replaced a pair is broken, and the last good one stays.
        if let Ok(current) = KeyPair::read(&options, Some(&pair)) {
            pair = current;
        }
        pair.acceptor.accept(stream)
    };
    let budget = Arc::new(Semaphore::new(review::MAX_BUFFERED_BYTES));
    let answer = move |request| {
        let (queries, budget) = (queries.clone(), Arc::clone(&budget));
        async move { review::answer(request, &queries, &budget).await }
    };
    SERVER.serve_with_handshake(listener, handshake, answer).await;
}

/// The certificate and key as their files had them, and the TLS acceptor made of them.
#[derive(Clone)]
struct KeyPair {
    pem: Arc<(Vec<u8>, Vec<u8>)>,
    acceptor: TlsAcceptor,
}

impl KeyPair {
    fn read(options: &WebhookOptions, last: Option<&Self>) -> io::Result<Self> {
        let pem = (std::fs::read(&options.certificate)?, std::fs::read(&options.key)?);
        if let Some(last) = last.filter(|last| *last.pem == pem) {
            return Ok(last.clone());
        }
        let certificate = Certificate::from_pem(&pem.0, &pem.1)
            .map_err(|fault| io::Error::other(format!("its key pair {fault}")))?;
        let builder = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions();
        let config = builder
            .map_err(io::Error::other)?
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(certificate.key)));
        Ok(Self { pem: Arc::new(pem), acceptor: Arc::new(config).into() })
    }
}
