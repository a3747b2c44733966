//! A response's body as it comes from the backend. It owns the connection, which returns to the
//! pool only if the exchange on it came to a clean end.

use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use hawsepipe_routing::settings::Pooling;
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;

use super::link::Link;
use super::patience::Patience;
use super::{Failure, Pool};
use crate::stream::Stream;

pub(crate) struct Download {
    body: Incoming,
    link: Option<Box<Link>>,
    patience: Patience,
    pool: Rc<Pool>,
    pooling: Pooling,
    ended: bool,
}

impl Download {
    pub(super) fn new(
        body: Incoming,
        link: Box<Link>,
        mut patience: Patience,
        pool: Rc<Pool>,
        pooling: Pooling,
    ) -> Self {
        patience.heard();
        Self { body, link: Some(link), patience, pool, pooling, ended: false }
    }

    /// After a 101: the connection, and how long it may be idle.
    pub(crate) fn take_tunnel(&mut self) -> Option<(Stream, Duration)> {
        Some((self.link.take()?.into_stream()?, self.patience.read))
    }
}

impl Body for Download {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        let this = self.get_mut();
        let Some(link) = &mut this.link else { return Poll::Ready(None) };
        let mut quiet = Context::from_waker(link.waker(cx));
        let mut polled = Pin::new(&mut this.body).poll_frame(&mut quiet);
        if polled.is_pending() {
            link.drive(cx);
            polled = Pin::new(&mut this.body).poll_frame(&mut quiet);
        }
        let Poll::Ready(frame) = polled else {
            return this
                .patience
                .poll_piece(&mut link.deadline, cx)
                .map(|failure| Some(Err(failure)));
        };
        this.patience.heard();
        match &frame {
            Some(Ok(frame)) => this.ended = frame.is_trailers(),
            Some(Err(_)) => {}
            None => this.ended = true,
        }
        let blame = |error: hyper::Error| {
            this.patience.fault().map_or(Failure::Broken(error.into()), Failure::Client)
        };
        Poll::Ready(frame.map(|frame| frame.map_err(blame)))
    }

    fn is_end_stream(&self) -> bool {
        self.ended || self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        let Some(link) = self.link.take() else { return };
        if self.patience.is_upload_blocked() {
            link.retire();
        }
        self.patience.abandon();
        if self.is_end_stream() {
            self.pool.put(link, &self.pooling);
        }
    }
}
