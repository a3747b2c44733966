//! A TCP connection whose small writes wait for the end of the worker's turn.
//!
//! A worker wakes with many connections ready. If each wrote as it was served, the proxy's code and
//! the kernel's would take turns at pushing each other out of the caches, and the peer's process would
//! be woken for every message. So the writes of a turn are made together, by one task that is queued
//! behind those that are ready now. Nothing waits for a timer or for further traffic.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::task::coop::unconstrained;

use crate::tasks;

/// The most that waits for one connection. A longer write gains nothing from a copy.
const MAX_UNSENT: usize = 16 * 1024;
/// Empty buffers that a worker keeps.
const MAX_SPARE: usize = 128;

thread_local!(static OUTBOX: RefCell<Outbox> = RefCell::default());

#[derive(Default)]
struct Outbox {
    /// Unless it is empty, a task is queued that will empty it.
    due: Vec<Rc<Shared>>,
    spare: Vec<Vec<u8>>,
}

pub(crate) struct Socket(Rc<Shared>);

struct Shared {
    tcp: RefCell<TcpStream>,
    unsent: RefCell<Vec<u8>>,
    state: Cell<State>,
    /// What a write met after it had been reported as done.
    error: Cell<Option<io::Error>>,
    /// The owner, while the state is [`State::Stuck`].
    waiter: Cell<Option<Waker>>,
    rescuer: Cell<Option<tokio::task::AbortHandle>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Clear,
    /// It is in the outbox.
    Due,
    /// The kernel had no room, and a task of its own waits for some. Further writes wait for that.
    Stuck,
}

impl Socket {
    pub(crate) fn new(tcp: TcpStream) -> Self {
        Self(Rc::new(Shared {
            tcp: RefCell::new(tcp),
            unsent: RefCell::default(),
            state: Cell::new(State::Clear),
            error: Cell::new(None),
            waiter: Cell::new(None),
            rescuer: Cell::new(None),
        }))
    }

    pub(crate) fn peer_addr(&self) -> io::Result<SocketAddr> {
        self.0.tcp.borrow().peer_addr()
    }

    /// Ready when a read may give something.
    pub(crate) fn poll_read_ready(&self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0.tcp.borrow().poll_read_ready(cx)
    }

    /// Makes the close a reset.
    pub(crate) fn reset_on_close(&self) {
        _ = socket2::SockRef::from(&*self.0.tcp.borrow())
            .set_linger(Some(std::time::Duration::ZERO));
    }

    /// Ready unless the peer has yet to make room for earlier writes.
    fn poll_unstuck(&self, cx: &Context<'_>) -> Poll<io::Result<()>> {
        if self.0.state.get() == State::Stuck {
            self.0.waiter.set(Some(cx.waker().clone()));
            return Poll::Pending;
        }
        Poll::Ready(self.0.error.take().map_or(Ok(()), Err))
    }

    /// Ready once the kernel has all earlier writes.
    fn poll_sent(&self, cx: &Context<'_>) -> Poll<io::Result<()>> {
        self.0.send_due();
        self.poll_unstuck(cx)
    }
}

impl Shared {
    fn send_due(self: &Rc<Self>) {
        if self.state.get() == State::Due && !self.try_send() {
            self.state.set(State::Stuck);
            self.rescuer
                .set(Some(tokio::task::spawn_local(Rc::clone(self).rescue()).abort_handle()));
        }
    }

    async fn rescue(self: Rc<Self>) {
        while !self.try_send() {
            _ = poll_fn(|cx| self.tcp.borrow().poll_write_ready(cx)).await;
        }
        if let Some(waiter) = self.waiter.take() {
            waiter.wake();
        }
    }

    /// Says whether that was the end of it, for better or worse.
    fn try_send(&self) -> bool {
        let mut unsent = self.unsent.borrow_mut();
        while !unsent.is_empty() {
            match self.tcp.borrow().try_write(&unsent) {
                Ok(count) => _ = unsent.drain(..count),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return false,
                Err(error) => {
                    self.error.set(Some(error));
                    unsent.clear();
                }
            }
        }
        self.state.set(State::Clear);
        let buffer = std::mem::take(&mut *unsent);
        _ = OUTBOX.try_with(|outbox| {
            let spare = &mut outbox.borrow_mut().spare;
            if spare.len() < MAX_SPARE {
                spare.push(buffer);
            }
        });
        true
    }

    fn become_due(self: &Rc<Self>) {
        self.state.set(State::Due);
        OUTBOX.with_borrow_mut(|Outbox { due, spare }| {
            self.unsent.replace(spare.pop().unwrap_or_default());
            if due.is_empty() {
                tasks::spawn(unconstrained(async {
                    for shared in OUTBOX.with_borrow_mut(|outbox| std::mem::take(&mut outbox.due)) {
                        shared.send_due();
                    }
                }));
            }
            due.push(Rc::clone(self));
        });
    }
}

/// As with any socket, what the kernel has no room for by now is lost. A shutdown waits for room.
impl Drop for Socket {
    fn drop(&mut self) {
        if self.0.state.get() == State::Due {
            self.0.try_send();
            self.0.state.set(State::Clear);
        }
        if let Some(rescuer) = self.0.rescuer.take() {
            rescuer.abort();
        }
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.0.tcp.borrow_mut()).poll_read(cx, buf)
    }
}

impl AsyncWrite for Socket {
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
        ready!(self.poll_unstuck(cx))?;
        let length = bufs.iter().map(|buf| buf.len()).sum();
        if self.0.unsent.borrow().len() + length > MAX_UNSENT {
            ready!(self.poll_sent(cx))?;
            return Pin::new(&mut *self.0.tcp.borrow_mut()).poll_write_vectored(cx, bufs);
        }
        if self.0.state.get() == State::Clear {
            self.0.become_due();
        }
        let mut unsent = self.0.unsent.borrow_mut();
        for buf in bufs {
            unsent.extend_from_slice(buf);
        }
        Poll::Ready(Ok(length))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    /// What is due will be sent without the owner's help, so it counts as flushed.
    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_unstuck(cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_sent(cx))?;
        Pin::new(&mut *self.0.tcp.borrow_mut()).poll_shutdown(cx)
    }
}
