//! Copying a body while it streams. The copy never holds up the original: if it falls too far
//! behind, it breaks off.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use tokio::sync::mpsc;

use super::{BodyFault, ClientBody};

/// How many frames the copy may lag.
const MAX_LAG: usize = 32;

/// A frame, or `None` for the end of a complete body.
type Piece = Option<Frame<Bytes>>;

/// The body, and its copy.
pub(super) fn split(body: ClientBody) -> (ClientBody, ClientBody) {
    let ((sender, pieces), length) = (mpsc::channel(MAX_LAG), body.size_hint());
    (
        Box::pin(Original { body, copy: Some(sender) }),
        Box::pin(Follower { pieces, length, has_ended: false }),
    )
}

struct Original {
    body: ClientBody,
    copy: Option<mpsc::Sender<Piece>>,
}

impl Original {
    fn pass(&mut self, piece: Piece) {
        self.copy.take_if(|copy| copy.try_send(piece).is_err());
    }
}

impl Body for Original {
    type Data = Bytes;
    type Error = BodyFault;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyFault>>> {
        let polled = ready!(self.body.as_mut().poll_frame(cx));
        let has_ended = match &polled {
            None => true,
            Some(Err(_)) => false,
            Some(Ok(frame)) => {
                let data = frame.data_ref().cloned().map(Frame::data);
                self.pass(data.or_else(|| frame.trailers_ref().cloned().map(Frame::trailers)));
                // The reader need not ask again after the last frame.
                self.body.is_end_stream()
            }
        };
        if has_ended {
            self.pass(None);
        }
        self.copy.take_if(|_| has_ended || matches!(polled, Some(Err(_))));
        Poll::Ready(polled)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

struct Follower {
    pieces: mpsc::Receiver<Piece>,
    /// The original's, before any of it was read.
    length: SizeHint,
    has_ended: bool,
}

impl Body for Follower {
    type Data = Bytes;
    type Error = BodyFault;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyFault>>> {
        if self.has_ended {
            return Poll::Ready(None);
        }
        let piece = ready!(self.pieces.poll_recv(cx)).ok_or(BodyFault::Broken);
        self.has_ended = matches!(piece, Ok(None));
        Poll::Ready(piece.transpose())
    }

    fn is_end_stream(&self) -> bool {
        self.has_ended
    }

    fn size_hint(&self) -> SizeHint {
        self.length
    }
}
