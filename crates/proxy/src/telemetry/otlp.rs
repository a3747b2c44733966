//! Exporting spans by OTLP over gRPC, from a thread of its own. The messages are the few of
//! `opentelemetry.proto.collector.trace.v1` that a server span needs.

use std::error::Error;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, mpsc};
use std::time::Duration;
use std::{io, thread};

use bytes::Bytes;
use hawsepipe_routing::table::Tracing;
use http::Request;
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http2::{self, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::body::grpc;
use crate::system::lock;

const METHOD: &str = "/opentelemetry.proto.collector.trace.v1.TraceService/Export";
const EXPORT_TIMEOUT: Duration = Duration::from_secs(10);
/// The longest wait for the collector at exit.
const LAST_WAIT: Duration = Duration::from_secs(2);
pub(crate) const SERVER: i32 = 2;

#[derive(Message)]
struct Export {
    #[prost(message, repeated, tag = "1")]
    resources: Vec<ResourceSpans>,
}

#[derive(Message)]
struct ResourceSpans {
    #[prost(message, optional, tag = "1")]
    resource: Option<Resource>,
    #[prost(message, repeated, tag = "2")]
    scopes: Vec<ScopeSpans>,
}

#[derive(Message)]
struct Resource {
    #[prost(message, repeated, tag = "1")]
    attributes: Vec<Attribute>,
}

#[derive(Message)]
struct ScopeSpans {
    #[prost(message, repeated, tag = "2")]
    spans: Vec<Span>,
}

#[derive(Message)]
pub(crate) struct Span {
    #[prost(bytes = "vec", tag = "1")]
    pub(crate) trace_id: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    pub(crate) id: Vec<u8>,
    #[prost(string, tag = "3")]
    pub(crate) trace_state: String,
    #[prost(bytes = "vec", tag = "4")]
    pub(crate) parent_id: Vec<u8>,
    #[prost(string, tag = "5")]
    pub(crate) name: String,
    #[prost(int32, tag = "6")]
    pub(crate) kind: i32,
    #[prost(fixed64, tag = "7")]
    pub(crate) start: u64,
    #[prost(fixed64, tag = "8")]
    pub(crate) end: u64,
    #[prost(message, repeated, tag = "9")]
    pub(crate) attributes: Vec<Attribute>,
    #[prost(message, optional, tag = "15")]
    pub(crate) status: Option<Status>,
}

#[derive(Message)]
pub(crate) struct Status {
    #[prost(int32, tag = "3")]
    code: i32,
}

impl Status {
    pub(crate) const ERROR: Self = Self { code: 2 };
}

#[derive(Message)]
pub(crate) struct Attribute {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(message, optional, tag = "2")]
    value: Option<Value>,
}

#[derive(Message)]
struct Value {
    #[prost(string, optional, tag = "1")]
    text: Option<String>,
    #[prost(int64, optional, tag = "3")]
    number: Option<i64>,
}

impl Attribute {
    pub(crate) fn text(key: &str, text: String) -> Self {
        Self { key: key.into(), value: Some(Value { text: Some(text), number: None }) }
    }

    pub(crate) fn number(key: &str, number: i64) -> Self {
        Self { key: key.into(), value: Some(Value { text: None, number: Some(number) }) }
    }
}

/// The queue of spans, and the thread that empties it.
#[derive(Default)]
pub(crate) struct Exporter(Arc<Shared>);

#[derive(Default)]
struct Shared {
    waiting: Mutex<Waiting>,
    has_spans: Notify,
    is_urgent: Notify,
    /// The spans of failed exports that no worker has counted yet.
    lost: AtomicUsize,
}

#[derive(Default)]
struct Waiting {
    spans: Vec<Span>,
    /// The settings under which the latest span was made.
    settings: Option<Arc<Tracing>>,
    /// Dropped when all spans so far have been sent.
    flush: Option<mpsc::SyncSender<()>>,
}

impl Exporter {
    pub(crate) fn start() -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let shared = Arc::new(Shared::default());
        let own = Arc::clone(&shared);
        thread::Builder::new().name("spans".into()).spawn(move || runtime.block_on(own.run()))?;
        Ok(Self(shared))
    }

    /// Queues a span for export. Returns false, dropping it, if the queue is full.
    pub(crate) fn queue(&self, span: Span, settings: &Arc<Tracing>) -> bool {
        let mut waiting = self.0.waiting();
        if waiting.spans.len() >= settings.max_queued {
            return false;
        }
        waiting.spans.push(span);
        waiting.settings = Some(Arc::clone(settings));
        if waiting.spans.len() == 1 {
            self.0.has_spans.notify_one();
        }
        if waiting.spans.len() == settings.max_batch {
            self.0.is_urgent.notify_one();
        }
        true
    }

    /// How many spans were lost in failed exports since the last call.
    pub(crate) fn take_lost(&self) -> usize {
        self.0.lost.swap(0, Relaxed)
    }

    /// Sends what is queued, and ends the thread.
    pub(crate) fn finish(&self) {
        let (flush, flushed) = mpsc::sync_channel(0);
        self.0.waiting().flush = Some(flush);
        self.0.has_spans.notify_one();
        self.0.is_urgent.notify_one();
        _ = flushed.recv_timeout(LAST_WAIT);
    }
}

impl Shared {
    fn waiting(&self) -> MutexGuard<'_, Waiting> {
        lock(&self.waiting)
    }

    async fn run(&self) {
        let (mut connection, mut is_failing) = (None, false);
        loop {
            self.has_spans.notified().await;
            let delay = self.waiting().settings.as_ref().map(|settings| settings.delay);
            _ = timeout(delay.unwrap_or_default(), self.is_urgent.notified()).await;
            let Waiting { mut spans, settings, flush } = std::mem::take(&mut *self.waiting());
            while let Some(settings) = settings.as_ref().filter(|_| !spans.is_empty()) {
                let count = settings.max_batch.clamp(1, spans.len());
                let batch = spans.drain(..count).collect();
                let outcome = timeout(EXPORT_TIMEOUT, export(&mut connection, settings, batch))
                    .await
                    .unwrap_or_else(|late| Err(late.into()));
                if outcome.is_err() {
                    self.lost.fetch_add(count, Relaxed);
                }
                if let (Err(error), false) =
                    (&outcome, std::mem::replace(&mut is_failing, outcome.is_err()))
                {
                    tracing::warn!("cannot export spans to {}: {error}", settings.collector);
                }
            }
            if flush.is_some() {
                return;
            }
        }
    }
}

/// Sends one batch of spans. The connection is kept for reuse only after a success.
async fn export(
    kept: &mut Option<(String, SendRequest<Full<Bytes>>)>,
    settings: &Tracing,
    spans: Vec<Span>,
) -> Result<(), Box<dyn Error>> {
    let collector = &settings.collector;
    let mut sender = if let Some((_, sender)) =
        kept.take().filter(|(address, sender)| address == collector && !sender.is_closed())
    {
        sender
    } else {
        let stream = tokio::net::TcpStream::connect(collector).await?;
        let (sender, connection) =
            http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        sender
    };
    let resource = Some(Resource {
        attributes: vec![Attribute::text("service.name", settings.service.clone())],
    });
    let message =
        Export { resources: vec![ResourceSpans { resource, scopes: vec![ScopeSpans { spans }] }] };
    let body = grpc::encode(&message).ok_or("the batch is too large")?;
    let request = Request::post(format!("http://{collector}{METHOD}"))
        .header("content-type", "application/grpc")
        .header("te", "trailers");
    let (head, body) = sender.send_request(request.body(Full::from(body))?).await?.into_parts();
    let body = http_body_util::Limited::new(body, 64 * 1024)
        .collect()
        .await
        .map_err(|error| error.to_string())?;
    match body.trailers().unwrap_or(&head.headers).get("grpc-status") {
        Some(status) if status == "0" => *kept = Some((collector.clone(), sender)),
        status => {
            return Err(
                format!("it answered {} with the gRPC status {status:?}", head.status).into()
            );
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_spans_of_failed_exports_are_counted_once() {
        let settings = Arc::new(Tracing {
            // This is no address, so every export fails before it connects.
            collector: String::new(),
            service: String::new(),
            share: 1.0,
            follows_parent: true,
            max_queued: 8,
            max_batch: 2,
            delay: Duration::ZERO,
        });
        let exporter = Exporter::default();
        for _ in 0..3 {
            assert!(exporter.queue(Span::default(), &settings));
        }
        exporter.0.waiting().flush = Some(mpsc::sync_channel(0).0);
        exporter.0.run().await;
        assert_eq!([exporter.take_lost(), exporter.take_lost()], [3, 0]);
    }
}
