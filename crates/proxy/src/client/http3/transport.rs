//! quinn's connection as h3 uses it, and what its streams share.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Instant;

use bytes::Bytes;
use futures_util::stream::{self, LocalBoxStream};
use futures_util::{StreamExt, TryStreamExt};
use h3::error::Code;
use h3::quic::{self, ConnectionErrorIncoming, StreamErrorIncoming};
use quinn::{ConnectionError, VarInt};

use super::frames::FrameFilter;
use super::halves::{Duplex, Inlet, Receiver, Sender};
use super::send_window::SendWindow;
use crate::client::activity::Activity;
use crate::client::streams;
use crate::telemetry::counters::Counter;

/// h3 panics at a head of more than 24,576 fields, each of which counts at least 32 bytes.
const MAX_FIELDS: u32 = 512 * 1024;

pub(super) type Polled<T> = Poll<Result<T, StreamErrorIncoming>>;

/// What the streams of a connection share.
pub(super) struct Link {
    pub(super) quic: quinn::Connection,
    pub(super) activity: Rc<Activity>,
    /// The largest head, and the largest trailers.
    pub(super) max_fields: u64,
    pub(super) send_window: SendWindow,
    earned_until: Cell<Instant>,
    /// The request streams that are open, and the task that waits until there are none.
    streams: Cell<usize>,
    task: Cell<Option<Waker>>,
    offered: Cell<Option<Duplex>>,
}

impl Link {
    pub(super) fn new(quic: quinn::Connection, activity: Activity) -> Self {
        Self {
            send_window: SendWindow::new(quic.clone()),
            quic,
            max_fields: streams::max_field_section(activity.limits()).min(MAX_FIELDS).into(),
            activity: Rc::new(activity),
            earned_until: Cell::new(Instant::now()),
            streams: Cell::new(0),
            task: Cell::new(None),
            offered: Cell::new(None),
        }
    }

    /// Lets h3 find `stream` if it looks for a new request during `accept`.
    pub(super) fn offer<T>(&self, stream: Duplex, accept: impl FnOnce() -> T) -> T {
        self.offered.set(Some(stream));
        let outcome = accept();
        self.offered.set(None);
        outcome
    }

    pub(super) fn begin_stream(&self) {
        self.streams.update(|count| count + 1);
    }

    pub(super) fn end_stream(&self) {
        self.streams.update(|count| count - 1);
        if self.streams.get() == 0
            && let Some(task) = self.task.take()
        {
            task.wake();
        }
    }

    pub(super) fn poll_no_streams(&self, cx: &Context<'_>) -> Poll<()> {
        if self.streams.get() == 0 {
            return Poll::Ready(());
        }
        self.task.set(Some(cx.waker().clone()));
        Poll::Pending
    }

    /// Takes `frames` from the flood budget, and says whether any is left. If not, it closes.
    pub(super) fn charge(&self, frames: i64) -> bool {
        let mut earned_until = self.earned_until.get();
        let has_credit = self.activity.budget.spend(frames, &mut earned_until);
        self.earned_until.set(earned_until);
        if !has_credit && self.quic.close_reason().is_none() {
            self.activity.connection.worker.counters.add(Counter::Floods, 1);
            self.quic.close(code(Code::H3_EXCESSIVE_LOAD), b"flood");
        }
        has_credit
    }
}

pub(super) fn code(code: impl Into<u64>) -> VarInt {
    VarInt::from_u64(code.into()).unwrap_or(VarInt::MAX)
}

fn lost(error: ConnectionError) -> ConnectionErrorIncoming {
    ConnectionErrorIncoming::Undefined(Arc::new(error))
}

pub(super) fn failed(
    error: impl Into<Box<dyn std::error::Error + Send + Sync>>,
) -> StreamErrorIncoming {
    StreamErrorIncoming::Unknown(error.into())
}

/// A connection.
pub(super) struct Transport {
    link: Rc<Link>,
    accepted: LocalBoxStream<'static, Result<quinn::RecvStream, ConnectionError>>,
    opened: LocalBoxStream<'static, Result<quinn::SendStream, ConnectionError>>,
}

impl Transport {
    pub(super) fn new(link: &Rc<Link>) -> Self {
        let accept = |quic: quinn::Connection| async { Some((quic.accept_uni().await, quic)) };
        let open = |quic: quinn::Connection| async { Some((quic.open_uni().await, quic)) };
        Self {
            link: Rc::clone(link),
            accepted: stream::unfold(link.quic.clone(), accept).boxed_local(),
            opened: stream::unfold(link.quic.clone(), open).boxed_local(),
        }
    }
}

impl quic::Connection<Bytes> for Transport {
    type RecvStream = Receiver;
    type OpenStreams = Self;

    fn poll_accept_recv(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Receiver, ConnectionErrorIncoming>> {
        let stream = ready!(self.accepted.try_poll_next_unpin(cx));
        let stream = stream.unwrap_or(Err(ConnectionError::LocallyClosed)).map_err(lost)?;
        self.link.charge(1);
        let inlet = Inlet::new(stream);
        Poll::Ready(Ok(Receiver::new(&self.link, inlet, FrameFilter::of_unidirectional())))
    }

    /// The connection's task accepts requests itself, and [offers](Link::offer) them.
    fn poll_accept_bidi(
        &mut self,
        _: &mut Context<'_>,
    ) -> Poll<Result<Duplex, ConnectionErrorIncoming>> {
        self.link.offered.take().map_or(Poll::Pending, |stream| Poll::Ready(Ok(stream)))
    }

    fn opener(&self) -> Self {
        Self::new(&self.link)
    }
}

impl quic::OpenStreams<Bytes> for Transport {
    type BidiStream = Duplex;
    type SendStream = Sender;

    fn poll_open_bidi(&mut self, _: &mut Context<'_>) -> Polled<Duplex> {
        Poll::Ready(Err(failed("a server makes no requests")))
    }

    fn poll_open_send(&mut self, cx: &mut Context<'_>) -> Polled<Sender> {
        let stream = ready!(self.opened.try_poll_next_unpin(cx));
        let stream = stream.unwrap_or(Err(ConnectionError::LocallyClosed)).map_err(failed)?;
        Poll::Ready(Ok(Sender::new(&self.link, Rc::new(RefCell::new(stream)))))
    }

    fn close(&mut self, error: Code, reason: &[u8]) {
        self.link.quic.close(code(error), reason);
    }
}
