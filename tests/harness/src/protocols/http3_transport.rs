//! quinn's connection and streams as h3's client uses them.

use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use h3::error::Code;
use h3::quic::{self, ConnectionErrorIncoming, StreamErrorIncoming, StreamId, WriteBuf};
use quinn::{ConnectionError, RecvStream, SendStream, VarInt};

type Polled<T> = Poll<Result<T, StreamErrorIncoming>>;
type Pending<T> =
    Option<std::pin::Pin<Box<dyn Future<Output = Result<T, ConnectionError>> + Send + Sync>>>;

/// A QUIC connection for `h3::client`.
pub struct Transport {
    quic: quinn::Connection,
    accepting: Pending<RecvStream>,
    opening: Pending<Stream>,
}

/// A stream, with the halves that it has.
pub struct Stream {
    send: Option<SendStream>,
    receive: Option<RecvStream>,
    frame: Option<WriteBuf<Bytes>>,
}

fn failed(error: impl std::error::Error + Send + Sync + 'static) -> StreamErrorIncoming {
    StreamErrorIncoming::Unknown(error.into())
}

impl Transport {
    /// Wraps a connection whose handshake is done.
    pub fn new(quic: &quinn::Connection) -> Self {
        Self { quic: quic.clone(), accepting: None, opening: None }
    }

    fn poll_open(&mut self, cx: &mut Context<'_>, is_request: bool) -> Polled<Stream> {
        let quic = self.quic.clone();
        let open = async move {
            let (send, receive) = if is_request {
                quic.open_bi().await.map(|(send, receive)| (send, Some(receive)))?
            } else {
                (quic.open_uni().await?, None)
            };
            Ok(Stream { send: Some(send), receive, frame: None })
        };
        let opened = ready!(self.opening.get_or_insert(Box::pin(open)).as_mut().poll(cx));
        self.opening = None;
        Poll::Ready(opened.map_err(failed))
    }
}

impl Clone for Transport {
    fn clone(&self) -> Self {
        Self::new(&self.quic)
    }
}

impl quic::Connection<Bytes> for Transport {
    type RecvStream = Stream;
    type OpenStreams = Self;

    fn poll_accept_recv(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Stream, ConnectionErrorIncoming>> {
        let quic = self.quic.clone();
        let accept = Box::pin(async move { quic.accept_uni().await });
        let accepted = ready!(self.accepting.get_or_insert(accept).as_mut().poll(cx));
        self.accepting = None;
        let receive =
            accepted.map_err(|error| ConnectionErrorIncoming::Undefined(Arc::new(error)))?;
        Poll::Ready(Ok(Stream { send: None, receive: Some(receive), frame: None }))
    }

    fn poll_accept_bidi(
        &mut self,
        _: &mut Context<'_>,
    ) -> Poll<Result<Stream, ConnectionErrorIncoming>> {
        Poll::Pending
    }

    fn opener(&self) -> Self {
        self.clone()
    }
}

impl quic::OpenStreams<Bytes> for Transport {
    type BidiStream = Stream;
    type SendStream = Stream;

    fn poll_open_bidi(&mut self, cx: &mut Context<'_>) -> Polled<Stream> {
        self.poll_open(cx, true)
    }

    fn poll_open_send(&mut self, cx: &mut Context<'_>) -> Polled<Stream> {
        self.poll_open(cx, false)
    }

    /// Dropping the connection closes it. Doing so here would hide the server's code from the test.
    fn close(&mut self, _: Code, _: &[u8]) {}
}

impl quic::SendStream<Bytes> for Stream {
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Polled<()> {
        while let Some(frame) = &mut self.frame
            && frame.has_remaining()
        {
            let send = std::pin::Pin::new(self.send.as_mut().unwrap());
            let count = ready!(send.poll_write(cx, frame.chunk())).map_err(failed)?;
            frame.advance(count);
        }
        Poll::Ready(Ok(()))
    }

    fn send_data<T: Into<WriteBuf<Bytes>>>(&mut self, data: T) -> Result<(), StreamErrorIncoming> {
        self.frame = Some(data.into());
        Ok(())
    }

    fn poll_finish(&mut self, _: &mut Context<'_>) -> Polled<()> {
        Poll::Ready(self.send.as_mut().unwrap().finish().map_err(failed))
    }

    fn reset(&mut self, code: u64) {
        _ = self.send.as_mut().unwrap().reset(VarInt::from_u64(code).unwrap());
    }

    fn send_id(&self) -> StreamId {
        u64::from(self.send.as_ref().unwrap().id()).try_into().unwrap()
    }
}

impl quic::RecvStream for Stream {
    type Buf = Bytes;

    fn poll_data(&mut self, cx: &mut Context<'_>) -> Polled<Option<Bytes>> {
        let mut piece = vec![0; 16 * 1024];
        let count =
            ready!(self.receive.as_mut().unwrap().poll_read(cx, &mut piece)).map_err(failed)?;
        piece.truncate(count);
        Poll::Ready(Ok((count > 0).then(|| piece.into())))
    }

    fn stop_sending(&mut self, code: u64) {
        _ = self.receive.as_mut().unwrap().stop(VarInt::from_u64(code).unwrap());
    }

    fn recv_id(&self) -> StreamId {
        u64::from(self.receive.as_ref().unwrap().id()).try_into().unwrap()
    }
}
