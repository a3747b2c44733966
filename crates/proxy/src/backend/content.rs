//! A response's body, whether it comes from a backend, a filter or the proxy itself.

use std::cell::Cell;
use std::mem;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::stream::try_unfold;
use http_body::{Body, Frame, SizeHint};
use http_body_util::{BodyExt, StreamBody};

use super::Failure;
use super::download::Download;

/// Where a response's bytes come from.
pub(crate) enum Content {
    Whole(Bytes),
    Backend(Download),
    Stream(Pin<Box<dyn Body<Data = Bytes, Error = Failure>>>),
}

/// A body that a filter makes one frame at a time.
pub(crate) trait FrameSource: 'static {
    /// `None` at the end. It is not called again after that, or after an error.
    async fn next_frame(&mut self) -> Result<Option<Frame<Bytes>>, Failure>;
}

impl Content {
    pub(crate) fn stream(body: impl Body<Data = Bytes, Error = Failure> + 'static) -> Self {
        Self::Stream(Box::pin(body))
    }

    pub(crate) fn from_frames(source: impl FrameSource) -> Self {
        Self::stream(StreamBody::new(try_unfold(Box::new(source), |mut source| async move {
            let frame = source.next_frame().await?;
            Ok::<_, Failure>(frame.map(|frame| (frame, source)))
        })))
    }

    /// Reads the body to its end and throws it away, which lets its connection be reused.
    pub(crate) async fn drain(&mut self) {
        while let Some(Ok(_)) = self.frame().await {}
    }

    /// Makes `length` count the bytes as they are now, unless it counts already. A filter calls
    /// this before it changes a backend's body, so that the log has the backend's own length.
    pub(crate) fn counted(self, length: &mut Option<Rc<Cell<u64>>>) -> Self {
        if length.is_some() {
            return self;
        }
        let count = Rc::clone(length.insert(Rc::default()));
        Self::stream(self.map_frame(move |frame| {
            count.update(|total| total + frame.data_ref().map_or(0, |data| data.len() as u64));
            frame
        }))
    }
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
            Self::Stream(body) => body.as_mut().poll_frame(cx),
        }
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Self::Whole(bytes) => bytes.is_empty(),
            Self::Backend(download) => download.is_end_stream(),
            Self::Stream(body) => body.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Self::Backend(download) => download.size_hint(),
            Self::Stream(body) => body.size_hint(),
        }
    }
}

impl Default for Content {
    /// An empty body.
    fn default() -> Self {
        Self::Whole(Bytes::new())
    }
}
