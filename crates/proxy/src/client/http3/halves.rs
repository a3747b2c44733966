//! quinn's streams as h3 uses them, with the [filter](super::frames) on all that is read.

use std::cell::RefCell;
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes, BytesMut};
use h3::error::Code;
use h3::quic::{self, StreamErrorIncoming, StreamId, WriteBuf};
use tokio::io::ReadBuf;

use super::frames::{Fault, FrameFilter, Step};
use super::send_window::Turn;
use super::transport::{Link, Polled, code, failed};
use crate::pressure::{self, Held};

const READ_SIZE: usize = 16 * 1024;

/// The sending half of a stream.
pub(super) type Outlet = Rc<RefCell<quinn::SendStream>>;

/// The receiving half of a stream. Dropping it tells the client that no more is needed.
pub(super) struct Inlet(RefCell<quinn::RecvStream>);

impl Inlet {
    pub(super) fn new(stream: quinn::RecvStream) -> Rc<Self> {
        Rc::new(Self(RefCell::new(stream)))
    }
}

impl Drop for Inlet {
    fn drop(&mut self) {
        _ = self.0.get_mut().stop(code(Code::H3_NO_ERROR));
    }
}

pub(super) struct Receiver {
    link: Rc<Link>,
    inlet: Rc<Inlet>,
    filter: FrameFilter,
    /// A copy, since each of quinn's chunks would keep a whole datagram in memory.
    input: BytesMut,
    /// After an error quinn reports a clean end, which would make a part of a body look whole.
    has_failed: bool,
}

impl Receiver {
    pub(super) fn new(link: &Rc<Link>, inlet: Rc<Inlet>, filter: FrameFilter) -> Self {
        Self { link: Rc::clone(link), inlet, filter, input: BytesMut::new(), has_failed: false }
    }

    fn poll_filtered(&mut self, cx: &mut Context<'_>) -> Polled<Option<Bytes>> {
        while !self.has_failed {
            match self.filter.next(&mut self.input).map_err(|fault| self.refuse(&fault))? {
                Step::Control(_) | Step::Ignored if !self.link.charge(1) => break,
                Step::Message(bytes) | Step::Control(bytes) => return Poll::Ready(Ok(Some(bytes))),
                Step::Ignored => continue,
                Step::Incomplete => {}
            }
            let mut room = [MaybeUninit::uninit(); READ_SIZE];
            let mut read = ReadBuf::uninit(&mut room);
            ready!(self.inlet.0.borrow_mut().poll_read_buf(cx, &mut read)).map_err(failed)?;
            if read.filled().is_empty() {
                self.filter.end(&self.input).map_err(|fault| self.refuse(&fault))?;
                return Poll::Ready(Ok(None));
            }
            self.input.extend_from_slice(read.filled());
        }
        Poll::Ready(Err(failed("the stream has failed")))
    }

    fn refuse(&self, fault: &Fault) -> StreamErrorIncoming {
        match fault {
            Fault::Stream(error) => {
                StreamErrorIncoming::StreamTerminated { error_code: error.value() }
            }
            Fault::Connection(error) => {
                self.link.quic.close(code(*error), b"bad frame");
                failed("bad frame")
            }
        }
    }
}

impl quic::RecvStream for Receiver {
    type Buf = Bytes;

    fn poll_data(&mut self, cx: &mut Context<'_>) -> Polled<Option<Bytes>> {
        let polled = self.poll_filtered(cx);
        self.has_failed |= matches!(polled, Poll::Ready(Err(_)));
        polled
    }

    fn stop_sending(&mut self, error: u64) {
        self.has_failed = true;
        _ = self.inlet.0.borrow_mut().stop(code(error));
    }

    fn recv_id(&self) -> StreamId {
        stream_id(self.inlet.0.borrow().id())
    }
}

pub(super) struct Sender {
    link: Rc<Link>,
    outlet: Outlet,
    frame: Option<WriteBuf<Bytes>>,
    written: u64,
    turn: Turn,
    /// The most that quinn can hold of this stream, while it takes no more.
    held: Option<Held>,
}

impl Sender {
    pub(super) fn new(link: &Rc<Link>, outlet: Outlet) -> Self {
        let turn = (0, outlet.borrow().id());
        Self { link: Rc::clone(link), outlet, frame: None, written: 0, turn, held: None }
    }

    fn stop_waiting(&mut self) {
        if self.held.take().is_some() {
            self.link.send_window.stop_waiting(self.turn);
        }
    }
}

impl Drop for Sender {
    fn drop(&mut self) {
        self.stop_waiting();
    }
}

impl quic::SendStream<Bytes> for Sender {
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Polled<()> {
        self.stop_waiting();
        let window = &self.link.send_window;
        let is_control = self.turn.1.dir() == quinn::Dir::Uni;
        while let Some(frame) = &mut self.frame
            && frame.has_remaining()
        {
            let write = || {
                let outlet = &mut *self.outlet.borrow_mut();
                Pin::new(outlet).poll_write(&mut window.context(), frame.chunk())
            };
            // A GOAWAY must not wait behind responses.
            let polled = if is_control { window.exceed(write) } else { write() };
            let Poll::Ready(count) = polled.map_err(failed)? else {
                window.wait(self.turn, cx.waker());
                let queued = window.adjust().min(self.written);
                self.held = Some(Held::new(usize::try_from(queued).unwrap_or(0)));
                return Poll::Pending;
            };
            frame.advance(count);
            self.written += count as u64;
            self.turn.0 = window.note_write();
            pressure::note_growth(count);
        }
        self.frame = None;
        Poll::Ready(Ok(()))
    }

    fn send_data<T: Into<WriteBuf<Bytes>>>(&mut self, data: T) -> Result<(), StreamErrorIncoming> {
        if self.frame.is_some() {
            return Err(failed("the frame before has not been sent"));
        }
        self.frame = Some(data.into());
        Ok(())
    }

    fn poll_finish(&mut self, _: &mut Context<'_>) -> Polled<()> {
        Poll::Ready(self.outlet.borrow_mut().finish().map_err(failed))
    }

    fn reset(&mut self, error: u64) {
        _ = self.outlet.borrow_mut().reset(code(error));
    }

    fn send_id(&self) -> StreamId {
        stream_id(self.outlet.borrow().id())
    }
}

/// Both halves of a request's stream.
pub(super) struct Duplex(pub(super) Sender, pub(super) Receiver);

impl quic::BidiStream<Bytes> for Duplex {
    type SendStream = Sender;
    type RecvStream = Receiver;

    fn split(self) -> (Sender, Receiver) {
        (self.0, self.1)
    }
}

impl quic::SendStream<Bytes> for Duplex {
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Polled<()> {
        self.0.poll_ready(cx)
    }

    fn send_data<T: Into<WriteBuf<Bytes>>>(&mut self, data: T) -> Result<(), StreamErrorIncoming> {
        self.0.send_data(data)
    }

    fn poll_finish(&mut self, cx: &mut Context<'_>) -> Polled<()> {
        self.0.poll_finish(cx)
    }

    fn reset(&mut self, error: u64) {
        self.0.reset(error);
    }

    fn send_id(&self) -> StreamId {
        self.0.send_id()
    }
}

impl quic::RecvStream for Duplex {
    type Buf = Bytes;

    fn poll_data(&mut self, cx: &mut Context<'_>) -> Polled<Option<Bytes>> {
        self.1.poll_data(cx)
    }

    fn stop_sending(&mut self, error: u64) {
        self.1.stop_sending(error);
    }

    fn recv_id(&self) -> StreamId {
        self.1.recv_id()
    }
}

#[expect(clippy::expect_used, reason = "both libraries have the stream ids of RFC 9000")]
fn stream_id(id: quinn::StreamId) -> StreamId {
    u64::from(id).try_into().expect("a stream id has 62 bits")
}
