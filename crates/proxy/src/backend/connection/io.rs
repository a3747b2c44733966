//! The stream of an HTTP/1 connection to a backend, as hyper gets it.

use std::cell::{Cell, RefCell};
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::BUFFER;

use crate::net::pace::{SMALL_PIECE, poll_read_at_most};
use crate::net::stream::{Observed, Observer, Peeked, Stream};
use crate::repair::is_interim;
use crate::spelling::{Case, HeadWriter, Spelling};

/// What a connection shares with its stream, which hyper owns.
#[derive(Default)]
pub(super) struct Shared {
    /// The backend has sent bytes since this was last taken.
    pub(super) has_read: Cell<bool>,
    /// hyper has queued bytes that it has yet to write.
    pub(super) is_writing: Cell<bool>,
    /// The next request is a placeholder for one that has been sent already, and is not written.
    pub(super) is_replaying: Cell<bool>,
    /// Present if the next write starts a head.
    case: Cell<Option<Case>>,
    /// The client speaks HTTP/1, and so gets the response's names in their own case.
    keeps_spelling: Cell<bool>,
    spelling: RefCell<Rc<Spelling>>,
    /// The most that one read takes, if that is more than a small piece.
    pub(super) read_limit: Cell<usize>,
    /// Bytes read since the latest request was queued.
    received: Cell<usize>,
    /// Those bytes, unless they start as a final response of HTTP/1.1 does and any spelling that is
    /// to be kept was all in the first read.
    copy: RefCell<Option<Vec<u8>>>,
}

impl Shared {
    pub(super) fn set_case(&self, case: &Case) {
        self.keeps_spelling.set(matches!(case, Case::Received(_)));
        self.case.set(Some(case.clone()));
    }

    pub(super) fn spelling(&self) -> Option<Rc<Spelling>> {
        self.keeps_spelling.get().then(|| Rc::clone(&self.spelling.borrow()))
    }

    pub(super) fn begin_request(&self) {
        self.received.set(0);
        self.read_limit.set(0);
    }

    /// All that hyper has read of a response that it has refused. `unused` is what its buffer still
    /// holds. If hyper has consumed a head and there is no copy, that is part of a body, which must
    /// never be read as a head.
    pub(super) fn refused_response(&self, unused: &[u8]) -> Option<Vec<u8>> {
        let bytes = self.copy.take().unwrap_or_else(|| unused.into());
        (bytes.len() == self.received.get()).then_some(bytes)
    }

    /// Notes that hyper has accepted the response's head.
    pub(super) fn end_head(&self) {
        let Some(copy) = self.copy.take().filter(|_| self.keeps_spelling.get()) else { return };
        let mut rest = copy.as_slice();
        while let Some(next) =
            self.read_spelling(rest).filter(|_| is_interim(rest.trim_ascii_start()))
        {
            rest = next;
        }
    }

    /// Gives what follows the head that `bytes` start with, unless that is incomplete.
    fn read_spelling<'a>(&self, bytes: &'a [u8]) -> Option<&'a [u8]> {
        Spelling::update(&mut self.spelling.borrow_mut(), bytes)
    }

    fn note_read(&self, bytes: &[u8]) {
        let before = self.received.get();
        self.received.set(before.saturating_add(bytes.len()));
        self.has_read.set(true);
        let mut copy = self.copy.borrow_mut();
        // hyper consumes interim responses and empty lines before it refuses what follows them.
        if before == 0 {
            let is_final = matches!(bytes.strip_prefix(b"HTTP/1.1 "), Some([b'2'..=b'9', ..]));
            let is_settled =
                is_final && (!self.keeps_spelling.get() || self.read_spelling(bytes).is_some());
            *copy = (!is_settled).then(Vec::new);
        }
        if let Some(copy) = copy.as_mut().filter(|_| before < BUFFER as usize) {
            copy.extend_from_slice(bytes);
        }
    }
}

pub(super) struct BackendIo {
    stream: Observed<EarlyResponse, Peeked<Stream>>,
    shared: Rc<Shared>,
    writer: HeadWriter,
}

impl BackendIo {
    pub(super) fn new(stream: Peeked<Stream>, shared: Rc<Shared>) -> Self {
        let stream = Observed { stream, observer: EarlyResponse };
        Self { stream, shared, writer: HeadWriter::default() }
    }

    pub(super) fn into_stream(self) -> Peeked<Stream> {
        self.stream.stream
    }
}

impl AsyncRead for BackendIo {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        // hyper takes bytes that come before its request for a fault.
        if self.shared.is_replaying.get() {
            return Poll::Pending;
        }
        let before = buf.filled().len();
        let limit = self.shared.read_limit.get().max(SMALL_PIECE);
        ready!(poll_read_at_most(&mut self.stream, cx, buf, limit))?;
        self.shared.note_read(buf.filled().get(before..).unwrap_or_default());
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for BackendIo {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(buf)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let Self { stream, shared, writer } = self.get_mut();
        // A write that continues an earlier one does not start a head.
        let is_continued = shared.is_writing.replace(true);
        let case = shared.case.take().filter(|_| !is_continued);
        if shared.is_replaying.take() {
            cx.waker().wake_by_ref();
            return Poll::Ready(Ok(bufs.first().map_or(0, |head| head.len())));
        }
        writer.poll_write(stream, cx, bufs, case)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    /// hyper flushes only once it has written all that it has queued.
    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.shared.is_writing.set(false);
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

/// Handles early responses: a backend may answer before an upload ends, and close the connection.
/// The write that then fails is reported as pending, so that reading finds either the response or
/// the same failure.
struct EarlyResponse;

impl Observer for EarlyResponse {
    fn read(&mut self, _: &[u8]) -> io::Result<()> {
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
