//! What the streams of HTTP/2 and HTTP/3 have in common: their limits, timeouts and request bodies.

use std::future::poll_fn;
use std::pin::Pin;
use std::rc::{Rc, Weak};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use hawsepipe_routing::table::ClientLimits;
use http_body::{Body, Frame, SizeHint};

use super::activity::{Activity, Pull};
use crate::body::{BodyFault, ClientBody};
use crate::net::deadline::Deadline;
use crate::pressure::eviction::{self, Kind};

/// The largest piece of a response's body. The send timeout restarts only when the client makes
/// room for a whole piece, so pieces are kept small.
pub(super) const MAX_PIECE: usize = 32 * 1024;
/// For sending the GOAWAY that tells an idle client of the close.
pub(super) const GOAWAY_TIMEOUT: Duration = Duration::from_secs(1);
/// RFC 9113 section 6.5.2 and RFC 9114 section 4.2.2 count 32 more bytes for each field. This
/// allows for 1,000 fields.
const FIELD_OVERHEAD: usize = 32 * 1000;

/// The largest head, as the protocols measure it.
pub(super) fn max_field_section(limits: &ClientLimits) -> u32 {
    u32::try_from(limits.max_head + FIELD_OVERHEAD).unwrap_or(u32::MAX)
}

/// Runs a stream, and gives it up if the client takes none of its response for the send timeout.
/// `unread_body` is the stream's [`Activity::unread_body`].
pub(super) fn supervise<F: Future>(
    activity: &Activity,
    unread_body: Weak<()>,
    mut stream: Pin<Box<F>>,
) -> impl Future<Output = ()> {
    let began = (unread_body.strong_count() > 0).then(Instant::now);
    let mut deadline = Deadline::default();
    let mut blocked_since = None;
    poll_fn(move |cx| {
        // Tasks take turns on one thread, so whatever sets `pull` during this poll is this
        // stream.
        let pull = &activity.pull;
        pull.set(None);
        if stream.as_mut().poll(cx).is_ready() {
            return Poll::Ready(());
        }
        match pull.get() {
            Some(Pull::Piece) => blocked_since = Some(Instant::now()),
            Some(Pull::Blocked) => _ = blocked_since.get_or_insert_with(Instant::now),
            Some(Pull::Waiting) => blocked_since = None,
            None => {}
        }
        // The body waits in memory while the request waits for a guard or a connection.
        if let Some(since) = began.filter(|_| unread_body.strong_count() > 0) {
            eviction::mark(Kind::Stalled, since);
        }
        blocked_since.map_or(Poll::Pending, |since| {
            eviction::mark(Kind::Stalled, since);
            deadline.poll(cx, since + activity.send_timeout())
        })
    })
}

/// The body of a stream that has just begun, unless it has none.
pub(super) fn request_body<B>(activity: &Activity, body: B) -> Option<ClientBody>
where
    B: Body<Data = Bytes> + Unpin + 'static,
{
    (!body.is_end_stream()).then(|| -> ClientBody {
        let unread = Rc::new(());
        activity.unread_body.set(Rc::downgrade(&unread));
        Box::pin(RequestBody { body, unread: Some(unread), last_piece: None, trailers: None })
    })
}

/// A request's body. The request is malformed if more follows its declared length, so the last
/// piece is held until the stream ends: an HTTP/1 backend would act on the request as soon as it
/// had the declared bytes.
struct RequestBody<B> {
    body: B,
    /// See [`Activity::unread_body`].
    unread: Option<Rc<()>>,
    /// The piece that completes the declared length, while the stream's end has yet to come.
    last_piece: Option<Frame<Bytes>>,
    /// The trailers that ended the stream, until that piece has been given out.
    trailers: Option<Frame<Bytes>>,
}

impl<B: Body<Data = Bytes> + Unpin> Body for RequestBody<B> {
    type Data = Bytes;
    type Error = BodyFault;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyFault>>> {
        self.unread = None;
        if let Some(trailers) = self.trailers.take() {
            return Poll::Ready(Some(Ok(trailers)));
        }
        loop {
            let next = match ready!(Pin::new(&mut self.body).poll_frame(cx)) {
                Some(Ok(frame)) => Some(frame),
                None if self.body.is_end_stream() => None,
                // A stream that its client has reset can end without an error.
                None | Some(Err(_)) => return Poll::Ready(Some(Err(BodyFault::Broken))),
            };
            let is_early = self.body.size_hint().exact() == Some(0) && !self.body.is_end_stream();
            match next {
                Some(frame) if is_early && frame.is_data() => {
                    _ = self.last_piece.get_or_insert(frame);
                }
                next if self.last_piece.is_none() => return Poll::Ready(next.map(Ok)),
                next => {
                    self.trailers = next.filter(Frame::is_trailers);
                    return Poll::Ready(self.last_piece.take().map(Ok));
                }
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        self.last_piece.is_none() && self.trailers.is_none() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        let held = self.last_piece.as_ref().and_then(Frame::data_ref).map_or(0, Bytes::len);
        self.body.size_hint() + SizeHint::with_exact(held as u64)
    }
}
