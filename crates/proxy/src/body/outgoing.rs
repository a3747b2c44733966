//! A response's body, with whose end the request ends.

use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};

use crate::backend::{Download, Failure};
use crate::client::Pull;
use crate::request::Exchange;

/// Where a response's bytes come from.
pub(crate) enum Content {
    Whole(Bytes),
    Backend(Download),
}

impl Body for Content {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        match self.get_mut() {
            Self::Whole(bytes) if bytes.is_empty() => Poll::Ready(None),
            Self::Whole(bytes) => Poll::Ready(Some(Ok(Frame::data(mem::take(bytes))))),
            Self::Backend(download) => Pin::new(download).poll_frame(cx),
        }
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Self::Whole(bytes) => bytes.is_empty(),
            Self::Backend(download) => download.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Self::Backend(download) => download.size_hint(),
        }
    }
}

/// What hyper sends to the client.
pub(crate) struct Outgoing {
    content: Content,
    exchange: Option<Box<Exchange>>,
    failure: Option<Failure>,
}

impl Outgoing {
    pub(crate) fn new(content: Content, exchange: Box<Exchange>) -> Self {
        Self { content, exchange: Some(exchange), failure: None }
    }

    /// No body, for a response whose exchange goes on elsewhere.
    pub(crate) fn none() -> Self {
        Self { content: Content::Whole(Bytes::new()), exchange: None, failure: None }
    }
}

impl Body for Outgoing {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        let Self { content, exchange: Some(exchange), failure } = self.get_mut() else {
            return Poll::Ready(None);
        };
        if let Some(failure) = failure.take() {
            return Poll::Ready(Some(Err(failure)));
        }
        let polled = Pin::new(&mut *content).poll_frame(cx);
        let pull = if polled.is_ready() { Pull::Piece } else { Pull::Waiting };
        exchange.connection.activity.pull.set(Some(pull));
        match polled {
            Poll::Ready(Some(Ok(frame))) => {
                exchange.sent += frame.data_ref().map_or(0, |data| data.len() as u64);
                if let (Content::Backend(download), Some(attempt)) =
                    (content, &mut exchange.attempts.last)
                {
                    attempt.length = download.length();
                }
                Poll::Ready(Some(Ok(frame)))
            }
            // hyper discards what it has queued when a body fails. One more turn lets it write that.
            Poll::Ready(Some(Err(error))) => {
                error.report(exchange);
                *failure = Some(error);
                cx.waker().wake_by_ref();
                Poll::Pending
            }
            other => other,
        }
    }

    fn is_end_stream(&self) -> bool {
        self.failure.is_none() && self.content.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.content.size_hint()
    }
}
