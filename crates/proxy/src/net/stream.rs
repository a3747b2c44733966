//! Byte streams: a socket that can be read ahead, TLS over it, and a way to watch either.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};

use super::socket::Socket;

/// Enough for the usual PROXY header, ClientHello or request head.
const READ_AHEAD: usize = 2048;

/// A connection, plain or over TLS.
pub(crate) type Stream = Box<dyn Transport>;

pub(crate) trait Transport: AsyncRead + AsyncWrite + Unpin {
    /// The socket beneath.
    fn socket(&self) -> &Socket;

    /// Whether TLS holds records that the socket had no room for.
    fn has_backlog(&self) -> bool {
        false
    }
}

impl Transport for Socket {
    fn socket(&self) -> &Socket {
        self
    }
}

impl<T: Transport + ?Sized> Transport for Box<T> {
    fn socket(&self) -> &Socket {
        (**self).socket()
    }

    fn has_backlog(&self) -> bool {
        (**self).has_backlog()
    }
}

impl<T: Transport> Transport for &mut T {
    fn socket(&self) -> &Socket {
        (**self).socket()
    }

    fn has_backlog(&self) -> bool {
        (**self).has_backlog()
    }
}

impl<T: Transport> Transport for Peeked<T> {
    fn socket(&self) -> &Socket {
        self.inner.socket()
    }

    fn has_backlog(&self) -> bool {
        self.inner.has_backlog()
    }
}

impl<T: Transport> Transport for tokio_rustls::server::TlsStream<T> {
    fn socket(&self) -> &Socket {
        self.get_ref().0.socket()
    }

    fn has_backlog(&self) -> bool {
        self.get_ref().1.wants_write()
    }
}

impl<T: Transport> Transport for tokio_rustls::client::TlsStream<T> {
    fn socket(&self) -> &Socket {
        self.get_ref().0.socket()
    }

    fn has_backlog(&self) -> bool {
        self.get_ref().1.wants_write()
    }
}

/// A stream whose next bytes have been read already.
pub(crate) struct Peeked<T> {
    inner: T,
    ahead: BytesMut,
}

impl<T: Transport> Peeked<T> {
    pub(crate) fn new(inner: T, ahead: &[u8]) -> Self {
        Self { inner, ahead: ahead.into() }
    }

    /// Takes back bytes that were read and not used.
    pub(crate) fn unread(&mut self, bytes: &[u8]) {
        self.ahead = [bytes, &self.ahead].concat().as_slice().into();
    }

    /// The bytes that the next reads will give.
    pub(crate) fn ahead(&self) -> &[u8] {
        &self.ahead
    }

    /// Reads further ahead. The stream's end is an error.
    pub(crate) async fn peek_more(&mut self) -> io::Result<()> {
        self.ahead.reserve(READ_AHEAD);
        match self.inner.read_buf(&mut self.ahead).await? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(()),
        }
    }
}

impl<T> Peeked<T> {
    /// The stream beneath, unless bytes are ahead.
    pub(crate) fn into_inner(self) -> Option<T> {
        self.ahead.is_empty().then_some(self.inner)
    }

    /// Takes `count` bytes from those that are ahead.
    pub(crate) fn skip(&mut self, count: usize) {
        if count < self.ahead.len() {
            self.ahead.advance(count);
        } else {
            self.ahead = BytesMut::new();
        }
    }
}

impl<T: AsyncRead + Unpin> AsyncRead for Peeked<T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.ahead.is_empty() {
            return Pin::new(&mut self.inner).poll_read(cx, buf);
        }
        let piece = self.ahead.get(..buf.remaining()).unwrap_or(&self.ahead);
        buf.put_slice(piece);
        let count = piece.len();
        self.skip(count);
        Poll::Ready(Ok(()))
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for Peeked<T> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.inner).poll_write(cx, buf)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.inner).poll_write_vectored(cx, bufs)
    }

    fn is_write_vectored(&self) -> bool {
        self.inner.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_shutdown(cx)
    }
}

/// Sees the reads and writes of an [`Observed`] stream.
pub(crate) trait Observer: Unpin {
    /// Called with the bytes of each read, which are empty at the end. An error fails the read.
    fn read(&mut self, bytes: &[u8]) -> io::Result<()>;

    /// The outcome of a write, which may be replaced. A flush is a write of no bytes.
    fn wrote(&mut self, outcome: Poll<io::Result<usize>>) -> Poll<io::Result<usize>>;
}

/// A stream whose reads and writes are shown to an [`Observer`].
pub(crate) struct Observed<T, S = Stream> {
    pub(crate) stream: S,
    pub(crate) observer: T,
}

impl<T: Observer, S: Transport> AsyncRead for Observed<T, S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buf.filled().len();
        match ready!(Pin::new(&mut self.stream).poll_read(cx, buf)) {
            // Many peers close without TLS's close_notify. As in nginx, that is the end.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {}
            outcome => outcome?,
        }
        Poll::Ready(self.observer.read(buf.filled().get(before..).unwrap_or_default()))
    }
}

impl<T: Observer, S: Transport> AsyncWrite for Observed<T, S> {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(buf)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        // rustls would take further pieces for a peer that has stopped reading.
        let flushed = if self.stream.has_backlog() {
            Pin::new(&mut self.stream).poll_flush(cx)
        } else {
            Poll::Ready(Ok(()))
        };
        let outcome = match flushed {
            Poll::Ready(Ok(())) => Pin::new(&mut self.stream).poll_write_vectored(cx, bufs),
            blocked => blocked.map_ok(|()| 0),
        };
        self.observer.wrote(outcome)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let outcome = Pin::new(&mut self.stream).poll_flush(cx);
        self.observer.wrote(outcome.map_ok(|()| 0)).map_ok(drop)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
