//! A connection to an endpoint.
//!
//! An HTTP/1 connection has no task. The request that uses it drives it, so a request wakes one
//! task and not two, and dropping the request closes the connection. An HTTP/2 connection has a
//! task, and each request holds a *share* of it: a handle to the same connection.

pub(crate) mod idle;
mod io;
mod liveness;
mod refused;

use std::cell::Cell;
use std::net::SocketAddr;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use bytes::Bytes;
use futures_util::future::Either;
use hawsepipe_routing::table::Pooling;
use http::{Request, Response};
use hyper::body::Incoming;
use hyper::client::conn::{TrySendError, http1, http2};
use hyper::rt::Executor;
use hyper_util::rt::TokioIo;
use tokio::sync::watch;

use self::io::{BackendIo, Shared};
use self::liveness::{Silence, Watched};

use crate::body::Upload;
use crate::net::deadline::Deadline;
use crate::net::http2_windows;
use crate::net::stream::{Peeked, Stream};
use crate::repair::INLINE_FIELDS;
use crate::spelling::{Case, Spelling};
use crate::system::tasks;
use crate::tls::backend::Tls;

pub(crate) use self::idle::IdleConnection;

/// The largest response head, and the most that is read or queued at once.
const BUFFER: u32 = 256 * 1024;
/// Streams on one HTTP/2 connection, unless the backend allows fewer.
const MAX_STREAMS: u32 = 100;

/// The pool's key: connections are interchangeable only if all of this is equal.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Destination {
    pub(crate) address: SocketAddr,
    pub(crate) tls: Option<Tls>,
    pub(crate) http2: bool,
}

pub(crate) struct BackendConnection {
    pub(crate) destination: Destination,
    /// The timeout timer, kept with the connection so that it is set up once for many requests.
    pub(crate) deadline: Deadline,
    protocol: Protocol,
    /// It had been idle only briefly before its present request, so it is likely to get another soon.
    is_in_demand: bool,
    usage: Rc<Usage>,
    shared: Rc<Shared>,
}

enum Protocol {
    Http1 { sender: http1::SendRequest<Upload>, state: State },
    Http2 { sender: http2::SendRequest<Upload>, silence: Silence },
}

enum State {
    Open(Box<http1::Connection<TokioIo<BackendIo>, Upload>>),
    /// hyper has finished with the stream, as after a 101, and has not used these bytes of it.
    Released(Box<(Peeked<Stream>, Bytes)>),
    Closed,
}

impl State {
    /// The stream, and what hyper has read of it and not used.
    fn into_parts(self) -> Option<(Peeked<Stream>, Bytes)> {
        match self {
            Self::Open(hyper_connection) => {
                let parts = hyper_connection.into_parts();
                Some((parts.io.into_inner().into_stream(), parts.read_buf))
            }
            Self::Released(parts) => Some(*parts),
            Self::Closed => None,
        }
    }
}

/// What all shares of a connection have in common.
struct Usage {
    opened_at: Instant,
    used_at: Cell<Instant>,
    requests: Cell<u64>,
    max_streams: Cell<usize>,
    /// It takes no more requests.
    retired: Cell<bool>,
    /// Ends the tasks of an HTTP/2 connection with its last share.
    tasks: watch::Sender<()>,
}

impl BackendConnection {
    pub(crate) async fn over(stream: Stream, destination: Destination) -> hyper::Result<Box<Self>> {
        let now = Instant::now();
        let max_streams = Cell::new(MAX_STREAMS as usize);
        let usage = Rc::new(Usage {
            opened_at: now,
            used_at: now.into(),
            requests: 0.into(),
            max_streams,
            retired: false.into(),
            tasks: watch::Sender::new(()),
        });
        Self::with_usage(stream, destination, usage).await
    }

    async fn with_usage(
        stream: Stream,
        destination: Destination,
        usage: Rc<Usage>,
    ) -> hyper::Result<Box<Self>> {
        let shared = Rc::<Shared>::default();
        let protocol = if destination.http2 {
            let silence = Silence::default();
            let sender = open_http2(Watched::new(stream, silence.clone()), &usage).await?;
            Protocol::Http2 { sender, silence }
        } else {
            open_http1(Peeked::new(stream, &[]), Rc::clone(&shared), None).await?
        };
        let deadline = Deadline::default();
        Ok(Box::new(Self { destination, deadline, protocol, is_in_demand: false, usage, shared }))
    }

    /// Notes that a request is about to be sent. HTTP/1 writes its header names in this `case`.
    pub(crate) fn note_request(&self, now: Instant, case: &Case) {
        match &self.protocol {
            Protocol::Http1 { .. } => self.shared.set_case(case),
            Protocol::Http2 { silence, .. } => silence.note_request(now),
        }
    }

    /// The case of the latest response's header names, if the request's own was kept.
    pub(crate) fn spelling(&self) -> Option<Rc<Spelling>> {
        self.shared.spelling()
    }

    /// Whether an HTTP/2 backend has sent nothing at all for long after a request.
    pub(crate) fn is_silent(&self, now: Instant) -> bool {
        matches!(&self.protocol, Protocol::Http2 { silence, .. } if silence.is_too_long(now))
    }

    /// Queues a request. On HTTP/1, the response arrives only while [`Self::drive`] is called.
    pub(crate) fn send(
        &mut self,
        request: Request<Upload>,
    ) -> impl Future<Output = Result<Response<Incoming>, TrySendError<Request<Upload>>>> + use<>
    {
        self.usage.requests.update(|count| count + 1);
        match &mut self.protocol {
            Protocol::Http1 { sender, .. } => {
                self.shared.begin_request();

                Either::Left(sender.try_send_request(request))
            }
            Protocol::Http2 { sender, .. } => Either::Right(sender.try_send_request(request)),
        }
    }

    /// Does what reading and writing can be done now. Errors reach the request or its body.
    pub(crate) fn drive(&mut self, cx: &mut Context<'_>) {
        if let Protocol::Http1 { state, .. } = &mut self.protocol
            && let State::Open(hyper_connection) = state
            && let Poll::Ready(outcome) = hyper_connection.poll_without_shutdown(cx)
        {
            let ended = std::mem::replace(state, State::Closed);
            if let (Ok(()), Some(parts)) = (outcome, ended.into_parts()) {
                *state = State::Released(Box::new(parts));
            }
        }
    }

    /// Notes that the head of the response has arrived.
    pub(crate) fn end_head(&self) {
        self.shared.end_head();
    }

    /// The waker with which to poll a response or its body. On HTTP/1 only [`Self::drive`] makes
    /// progress, so a real waker would just cause a needless extra poll.
    pub(crate) fn waker<'a>(&self, cx: &Context<'a>) -> &'a Waker {
        if self.destination.http2 { cx.waker() } else { Waker::noop() }
    }

    pub(crate) fn limit_reads(&self, bytes: usize) {
        self.shared.read_limit.set(bytes);
    }

    /// Whether an HTTP/1 backend has sent any bytes since the last call.
    pub(crate) fn take_has_read(&self) -> bool {
        self.shared.has_read.take()
    }

    /// Gives the connection no more requests, since it may be dead or have a stream that is stuck.
    pub(crate) fn retire(&self) {
        self.usage.retired.set(true);
    }

    /// The bare connection, after a 101.
    pub(crate) fn into_stream(self) -> Option<Stream> {
        let Protocol::Http1 { state: State::Released(parts), .. } = self.protocol else {
            return None;
        };
        let (mut stream, unused) = *parts;
        stream.unread(&unused);
        Some(Box::new(stream))
    }

    /// Whether the request that was sent last was not the connection's first.
    pub(crate) fn was_reused(&self) -> bool {
        self.usage.requests.get() > 1
    }

    /// Another share of an HTTP/2 connection, if it has a stream to spare.
    pub(crate) fn share(&self) -> Option<Box<Self>> {
        let Protocol::Http2 { sender, silence } = &self.protocol else { return None };
        (self.usage.other_shares() < self.usage.max_streams.get()).then(|| {
            let (protocol, usage) = (
                Protocol::Http2 { sender: sender.clone(), silence: silence.clone() },
                Rc::clone(&self.usage),
            );
            Box::new(Self {
                destination: self.destination.clone(),
                deadline: Deadline::default(),
                protocol,
                is_in_demand: false,
                usage,
                shared: Rc::clone(&self.shared),
            })
        })
    }

    /// Notes the end of a request, and says whether the connection could take another.
    pub(crate) fn rest(&mut self, now: Instant) -> bool {
        self.usage.used_at.set(now);
        // This also takes back the request's waker, which the next user would otherwise wake.
        self.drive(&mut Context::from_waker(Waker::noop()));
        matches!(&self.protocol, Protocol::Http1 { sender, .. } if sender.is_ready())
    }

    /// Whether the connection is open, as far as has been noticed, and within its limits.
    pub(crate) fn is_fit(&self, pooling: &Pooling, now: Instant) -> bool {
        let is_open = match &self.protocol {
            Protocol::Http1 { state, .. } => matches!(state, State::Open(_)),
            // While requests wait on a silent one, it may yet turn out to be alive.
            Protocol::Http2 { sender, silence } => {
                !sender.is_closed() && (!silence.is_too_long(now) || self.usage.other_shares() > 0)
            }
        };
        is_open && self.usage.is_within(pooling, now)
    }
}

impl Usage {
    fn other_shares(self: &Rc<Self>) -> usize {
        Rc::strong_count(self) - 1
    }

    fn is_within(self: &Rc<Self>, pooling: &Pooling, now: Instant) -> bool {
        !self.retired.get()
            && self.requests.get() < pooling.max_requests
            && now - self.opened_at < pooling.max_age
            && (now - self.used_at.get() < pooling.idle_timeout || self.other_shares() > 0)
    }
}

/// `repaired_fields` is present if a repaired head with that many fields is ahead in the stream.
async fn open_http1(
    stream: Peeked<Stream>,
    shared: Rc<Shared>,
    repaired_fields: Option<usize>,
) -> hyper::Result<Protocol> {
    let mut builder = http1::Builder::new();
    if let Some(fields) = repaired_fields.filter(|&fields| fields > INLINE_FIELDS) {
        builder.max_headers(fields);
    }
    let (sender, hyper_connection) = builder
        .max_buf_size(BUFFER as usize)
        .handshake(TokioIo::new(BackendIo::new(stream, shared)))
        .await?;
    Ok(Protocol::Http1 { sender, state: State::Open(Box::new(hyper_connection)) })
}

async fn open_http2(
    stream: Watched,
    usage: &Rc<Usage>,
) -> hyper::Result<http2::SendRequest<Upload>> {
    let tasks = Tasks(usage.tasks.subscribe());
    let (sender, mut hyper_connection) = http2::Builder::new(tasks.clone())
        .initial_stream_window_size(http2_windows::STREAM)
        .initial_connection_window_size(http2_windows::connection())
        .max_header_list_size(BUFFER)
        .max_send_buf_size(BUFFER as usize / 4)
        .handshake(TokioIo::new(stream))
        .await?;
    let usage = Rc::downgrade(usage);
    tasks.execute(std::future::poll_fn(move |cx| {
        if let Some(usage) = usage.upgrade() {
            usage
                .max_streams
                .set(hyper_connection.current_max_send_streams().min(MAX_STREAMS as usize));
        }
        Pin::new(&mut hyper_connection).poll(cx)
    }));
    Ok(sender)
}

/// Runs the tasks of one HTTP/2 connection for as long as it has a share.
#[derive(Clone)]
struct Tasks(watch::Receiver<()>);

impl<F: Future + 'static> Executor<F> for Tasks {
    fn execute(&self, task: F) {
        let mut shares = self.0.clone();
        tasks::spawn(async move {
            tokio::select! {
                biased;
                _ = task => {}
                _ = shares.changed() => {}
            }
        });
    }
}
