//! A connection to an endpoint.
//!
//! An HTTP/1 connection has no task. The request that uses it drives it, so a request wakes one
//! task and not two, and dropping the request closes the connection. An HTTP/2 connection has a
//! task, and each request holds a share of it.

mod spare;

use std::cell::Cell;
use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use futures_util::future::Either;
use hawsepipe_routing::settings::Pooling;
use http::{Request, Response};
use hyper::body::Incoming;
use hyper::client::conn::{TrySendError, http1, http2};
use hyper::rt::Executor;
use hyper_util::rt::TokioIo;
use tokio::sync::watch;

pub(super) use self::spare::Spare;
use super::Tls;
use crate::body::Upload;
use crate::deadline::Deadline;
use crate::stream::{Peeked, Stream, Tap, Tapped};

/// The largest response head, and the most that is read or queued at once.
const BUFFER: u32 = 256 * 1024;
/// Streams on one HTTP/2 connection, unless the backend allows fewer.
const MAX_STREAMS: u32 = 100;

/// What connections must have in common to stand in for each other.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Destination {
    pub(super) address: SocketAddr,
    pub(super) tls: Option<Tls>,
    pub(super) http2: bool,
    /// Only an HTTP/1 client sees how a response spells its headers, and noting that has a cost.
    pub(super) keeps_spelling: bool,
}

pub(super) struct Link {
    pub(super) destination: Destination,
    /// Kept here, so that it is set up once for many requests.
    pub(super) deadline: Deadline,
    wire: Wire,
    usage: Rc<Usage>,
    ears: HearOut,
}

enum Wire {
    Http1 { sender: http1::SendRequest<Upload>, state: State },
    Http2 { sender: http2::SendRequest<Upload> },
}

enum State {
    Open(Box<http1::Connection<TokioIo<Tapped<HearOut>>, Upload>>),
    Upgraded(Stream),
    Closed,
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

impl Link {
    pub(super) async fn over(stream: Stream, destination: Destination) -> hyper::Result<Box<Self>> {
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
        let ears = HearOut::default();
        let wire = if destination.http2 {
            Wire::Http2 { sender: open_http2(stream, &usage).await? }
        } else {
            let (sender, connection) = http1::Builder::new()
                .preserve_header_case(destination.keeps_spelling)
                .title_case_headers(true)
                .max_buf_size(BUFFER as usize)
                .handshake(TokioIo::new(Tapped { stream, tap: ears.clone() }))
                .await?;
            Wire::Http1 { sender, state: State::Open(Box::new(connection)) }
        };
        Ok(Box::new(Self { destination, deadline: Deadline::default(), wire, usage, ears }))
    }

    /// Queues a request. The response comes only if the link is driven.
    pub(super) fn send(
        &mut self,
        request: Request<Upload>,
    ) -> impl Future<Output = Result<Response<Incoming>, TrySendError<Request<Upload>>>> + use<>
    {
        self.usage.requests.update(|count| count + 1);
        match &mut self.wire {
            Wire::Http1 { sender, .. } => Either::Left(sender.try_send_request(request)),
            Wire::Http2 { sender } => Either::Right(sender.try_send_request(request)),
        }
    }

    /// Does what reading and writing can be done now. Errors reach the request or its body.
    pub(super) fn drive(&mut self, cx: &mut Context<'_>) {
        if let Wire::Http1 { state, .. } = &mut self.wire
            && let State::Open(connection) = state
            && let Poll::Ready(outcome) = connection.poll_without_shutdown(cx)
            && let (Ok(()), State::Open(connection)) =
                (outcome, std::mem::replace(state, State::Closed))
        {
            let parts = connection.into_parts();
            *state = State::Upgraded(Box::new(Peeked::new(
                parts.io.into_inner().stream,
                &parts.read_buf,
            )));
        }
    }

    /// The waker with which to ask for what [`Self::drive`] has brought. Nothing else brings
    /// anything on HTTP/1, so a real one would only make the task run once more for nothing.
    pub(super) fn waker<'a>(&self, cx: &Context<'a>) -> &'a Waker {
        if self.destination.http2 { cx.waker() } else { Waker::noop() }
    }

    /// Whether an HTTP/1 backend has sent any bytes since the last call.
    pub(super) fn has_heard(&self) -> bool {
        self.ears.0.take()
    }

    /// Gives the connection no more requests, since it may be dead or have a stream that is stuck.
    pub(super) fn retire(&self) {
        self.usage.retired.set(true);
    }

    /// The bare connection, after a 101.
    pub(super) fn into_stream(self) -> Option<Stream> {
        match self.wire {
            Wire::Http1 { state: State::Upgraded(stream), .. } => Some(stream),
            _ => None,
        }
    }

    /// Whether the request that was sent last was not the connection's first.
    pub(super) fn was_reused(&self) -> bool {
        self.usage.requests.get() > 1
    }

    /// Another share of an HTTP/2 connection, if it has a stream to spare.
    pub(super) fn share(&self) -> Option<Box<Self>> {
        let Wire::Http2 { sender } = &self.wire else { return None };
        (self.usage.other_shares() < self.usage.max_streams.get()).then(|| {
            let (wire, usage) = (Wire::Http2 { sender: sender.clone() }, Rc::clone(&self.usage));
            Box::new(Self {
                destination: self.destination.clone(),
                deadline: Deadline::default(),
                wire,
                usage,
                ears: self.ears.clone(),
            })
        })
    }

    /// Notes the end of a request, and says whether the connection could take another.
    pub(super) fn rest(&mut self, now: Instant) -> bool {
        self.usage.used_at.set(now);
        // This also takes back the request's waker, which the next user would otherwise wake.
        self.drive(&mut Context::from_waker(Waker::noop()));
        matches!(&self.wire, Wire::Http1 { sender, .. } if sender.is_ready())
    }

    /// Whether the connection is open, as far as has been noticed, and within its limits.
    pub(super) fn is_fit(&self, pooling: &Pooling, now: Instant) -> bool {
        let is_open = match &self.wire {
            Wire::Http1 { state, .. } => matches!(state, State::Open(_)),
            Wire::Http2 { sender } => !sender.is_closed(),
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

async fn open_http2(
    stream: Stream,
    usage: &Rc<Usage>,
) -> hyper::Result<http2::SendRequest<Upload>> {
    let tasks = Tasks(usage.tasks.subscribe());
    // The connection's window covers all of its streams', so one slow client stalls no other.
    let (sender, mut connection) = http2::Builder::new(tasks.clone())
        .initial_stream_window_size(BUFFER)
        .initial_connection_window_size(MAX_STREAMS * BUFFER)
        .max_header_list_size(BUFFER)
        .max_send_buf_size(BUFFER as usize / 4)
        .handshake(TokioIo::new(stream))
        .await?;
    let usage = Rc::downgrade(usage);
    tasks.execute(std::future::poll_fn(move |cx| {
        if let Some(usage) = usage.upgrade() {
            usage.max_streams.set(connection.current_max_send_streams().min(MAX_STREAMS as usize));
        }
        Pin::new(&mut connection).poll(cx)
    }));
    Ok(sender)
}

/// Runs the tasks of one HTTP/2 connection for as long as it has a share.
#[derive(Clone)]
struct Tasks(watch::Receiver<()>);

impl<F: Future + 'static> Executor<F> for Tasks {
    fn execute(&self, task: F) {
        let mut shares = self.0.clone();
        crate::tasks::spawn(async move {
            tokio::select! {
                biased;
                _ = task => {}
                _ = shares.changed() => {}
            }
        });
    }
}

/// A backend may answer an upload early and hang up. The write that then fails must not end the
/// exchange, so it waits, and reading finds the answer or the same failure.
#[derive(Clone, Default)]
struct HearOut(Rc<Cell<bool>>);

impl Tap for HearOut {
    fn read(&mut self, _: &[u8]) -> io::Result<()> {
        self.0.set(true);
        Ok(())
    }

    fn wrote(&mut self, outcome: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        use io::ErrorKind::{BrokenPipe, ConnectionReset};
        match outcome {
            Poll::Ready(Err(error)) if matches!(error.kind(), BrokenPipe | ConnectionReset) => {
                Poll::Pending
            }
            outcome => outcome,
        }
    }
}
