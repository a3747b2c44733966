//! A TCP connection whose small writes are batched with those of the worker's other connections.
//!
//! A worker wakes with many connections ready. If each wrote as it was served, the proxy's code and
//! the kernel's would keep pushing each other out of the caches, and the peer's process would be
//! woken for every message. So a small write is only copied, and one task, queued behind those that
//! are ready now, sends them all, unless a batch is full before. Nothing waits for a timer or for
//! further traffic.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::mem;
use std::net::SocketAddr;
use std::pin::Pin;
use std::rc::{Rc, Weak};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::task::AbortHandle;

use crate::pressure::{self, Held, eviction};
use crate::system::tasks;

/// The most bytes that a socket holds for a batched write. Larger writes gain nothing from a copy.
const SMALL: usize = 8 * 1024;
/// The most that the kernel queues beyond what is in flight. Its own limit is several MiB for each
/// peer that stops reading, and counts against the cgroup's memory.
const MAX_UNSENT: u32 = 128 * 1024;
/// The most sockets in a batch. Larger ones save no more CPU time, and make a burst's first requests
/// wait for its last.
const MAX_BATCH: usize = 8;
/// Empty buffers that a worker keeps. A socket has one only while it holds bytes.
const MAX_SPARE: usize = 2 * MAX_BATCH;

thread_local! {
    /// The sockets with unsent bytes. Unless it is empty, a task is queued that will flush them.
    static DUE: RefCell<Vec<Weak<RefCell<State>>>> = RefCell::default();
    static IS_QUEUED: Cell<bool> = const { Cell::new(false) };
    static SPARE: RefCell<Vec<Vec<u8>>> = RefCell::default();
}

pub(crate) struct Socket(Rc<RefCell<State>>);

struct State {
    tcp: TcpStream,
    unsent: Vec<u8>,
    /// The task that waits to send what the kernel had no room for, and the count of those bytes.
    /// Further writes wait for it.
    stuck: Option<(AbortHandle, Held)>,
    writer: Option<Waker>,
    /// The error of a deferred write, which is reported by the next write or flush.
    failure: Option<io::Error>,
    /// [`MAX_UNSENT`] is in force. It is set by the first large write.
    is_bounded: bool,
}

impl Socket {
    pub(crate) fn new(tcp: TcpStream) -> Self {
        let state = State {
            tcp,
            unsent: Vec::new(),
            stuck: None,
            writer: None,
            failure: None,
            is_bounded: false,
        };
        Self(Rc::new(RefCell::new(state)))
    }

    pub(crate) fn peer_addr(&self) -> io::Result<SocketAddr> {
        self.0.borrow().tcp.peer_addr()
    }

    /// Ready when a read may give something.
    pub(crate) fn poll_read_ready(&self, cx: &mut Context<'_>) -> Poll<()> {
        self.0.borrow().tcp.poll_read_ready(cx).map(drop)
    }

    /// Sets options without which the connection still works.
    pub(crate) fn configure(&self, set: impl FnOnce(SockRef<'_>) -> io::Result<()>) {
        if let Err(error) = set(SockRef::from(&self.0.borrow().tcp)) {
            tracing::debug!(%error, "cannot set a socket's options");
        }
    }

    /// Makes the close a reset.
    pub(crate) fn reset_on_close(&self) {
        _ = SockRef::from(&self.0.borrow().tcp).set_linger(Some(Duration::ZERO));
    }
}

impl State {
    /// Writes the unsent bytes. Returns false if the kernel has no room for all of them, and true
    /// once they are sent or the write has failed.
    fn try_send(&mut self) -> bool {
        while !self.unsent.is_empty() {
            match self.tcp.try_write(&self.unsent) {
                Ok(count) => _ = self.unsent.drain(..count),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return false,
                Err(error) => {
                    self.failure = Some(error);
                    break;
                }
            }
        }
        return_buffer(mem::take(&mut self.unsent));
        true
    }

    fn poll_rescued(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        while !self.try_send() {
            if let Err(error) = ready!(self.tcp.poll_write_ready(cx)) {
                (self.failure, self.unsent) = (Some(error), Vec::new());
            }
        }
        self.stuck = None;
        self.writer.take().into_iter().for_each(Waker::wake);
        Poll::Ready(())
    }

    /// Ready unless the peer has yet to make room for earlier writes.
    fn poll_unstuck(&mut self, cx: &Context<'_>) -> Poll<io::Result<()>> {
        if self.stuck.is_some() {
            self.writer = Some(cx.waker().clone());
            return Poll::Pending;
        }
        Poll::Ready(self.failure.take().map_or(Ok(()), Err))
    }
}

/// On drop, bytes that the kernel has no room for are lost, whereas a shutdown waits for room.
impl Drop for State {
    fn drop(&mut self) {
        // Only a reset frees the kernel's buffers, and tells the peer that its transfer is incomplete.
        if eviction::is_shedding() {
            _ = SockRef::from(&self.tcp).set_linger(Some(Duration::ZERO));
        }
        self.try_send();
        self.stuck.iter().for_each(|(rescue, _)| rescue.abort());
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buf.remaining();
        ready!(Pin::new(&mut self.0.borrow_mut().tcp).poll_read(cx, buf))?;
        pressure::note_growth(before - buf.remaining());
        Poll::Ready(Ok(()))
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
        let mut state = self.0.borrow_mut();
        ready!(state.poll_unstuck(cx))?;
        let length = bufs.iter().map(|buf| buf.len()).sum();
        if state.unsent.len() + length > SMALL {
            if !mem::replace(&mut state.is_bounded, true) {
                _ = SockRef::from(&state.tcp).set_tcp_notsent_lowat(MAX_UNSENT);
            }
            send(&mut state, &self.0);
            ready!(state.poll_unstuck(cx))?;
            return Pin::new(&mut state.tcp).poll_write_vectored(cx, bufs);
        }
        if state.unsent.is_empty() {
            state.unsent = take_buffer();
            send_later(Rc::downgrade(&self.0));
        }
        for buf in bufs {
            state.unsent.extend_from_slice(buf);
        }
        drop(state);
        if DUE.with_borrow(Vec::len) >= MAX_BATCH {
            send_due();
        }
        Poll::Ready(Ok(length))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    /// Batched bytes are sent without the owner's help, so they count as flushed.
    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0.borrow_mut().poll_unstuck(cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut state = self.0.borrow_mut();
        send(&mut state, &self.0);
        ready!(state.poll_unstuck(cx))?;
        Pin::new(&mut state.tcp).poll_shutdown(cx)
    }
}

fn send(state: &mut State, shared: &Rc<RefCell<State>>) {
    if state.stuck.is_none() && !state.try_send() {
        let shared = Rc::downgrade(shared);
        let rescue = poll_fn(move |cx| {
            shared.upgrade().map_or(Poll::Ready(()), |state| state.borrow_mut().poll_rescued(cx))
        });
        let held = Held::new(state.unsent.len());
        state.stuck = Some((tokio::task::spawn_local(rescue).abort_handle(), held));
    }
}

fn send_later(state: Weak<RefCell<State>>) {
    DUE.with_borrow_mut(|due| {
        if !IS_QUEUED.replace(true) {
            tasks::spawn(async {
                IS_QUEUED.set(false);
                send_due();
            });
        }
        due.push(state);
    });
}

fn send_due() {
    DUE.with_borrow_mut(|due| {
        for state in due.drain(..).filter_map(|state| state.upgrade()) {
            send(&mut state.borrow_mut(), &state);
        }
    });
}

fn take_buffer() -> Vec<u8> {
    SPARE.with_borrow_mut(Vec::pop).unwrap_or_else(|| Vec::with_capacity(SMALL))
}

fn return_buffer(mut buffer: Vec<u8>) {
    buffer.clear();
    if buffer.capacity() > 0 {
        SPARE.with_borrow_mut(|spare| {
            if spare.len() < MAX_SPARE {
                spare.push(buffer);
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;
    use tokio::task::{LocalSet, yield_now};

    use super::*;

    async fn with_pair(test: impl AsyncFnOnce(Socket, TcpStream)) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let near = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let far = listener.accept().await.unwrap().0;
        near.writable().await.unwrap();
        LocalSet::new().run_until(test(Socket::new(near), far)).await;
    }

    /// Writes until the peer, which does not read, holds it up. Gives all that was taken.
    async fn fill(socket: &mut Socket) -> Vec<u8> {
        let mut taken = Vec::new();
        while socket.0.borrow().stuck.is_none() {
            let piece = taken.len().to_le_bytes().repeat(500);
            socket.write_all(&piece).await.unwrap();
            taken.extend(piece);
            while !DUE.with_borrow(Vec::is_empty) {
                yield_now().await;
            }
        }
        taken
    }

    #[tokio::test]
    async fn writes_of_any_size_arrive_in_order_also_if_the_socket_is_dropped_at_once() {
        with_pair(async |mut socket, mut peer| {
            let pieces = [vec![1; 10], vec![2; SMALL], vec![3; 10], vec![4; 10]];
            for piece in &pieces {
                socket.write_all(piece).await.unwrap();
            }
            drop(socket);
            let mut received = Vec::new();
            peer.read_to_end(&mut received).await.unwrap();
            assert_eq!(received, pieces.concat());
        })
        .await;
    }

    #[tokio::test]
    async fn what_found_no_room_holds_back_the_owner_and_is_sent_without_its_help() {
        with_pair(async |mut socket, mut peer| {
            let taken = fill(&mut socket).await;
            assert!(pressure::Budget::now().held >= socket.0.borrow().unsent.len() as u64);
            assert!(socket.write(b"more").now_or_never().is_none());
            assert!(socket.flush().now_or_never().is_none());
            assert!(socket.shutdown().now_or_never().is_none());
            let mut received = vec![0; taken.len()];
            peer.read_exact(&mut received).await.unwrap();
            assert_eq!(received.cmp(&taken), std::cmp::Ordering::Equal);
            socket.shutdown().await.unwrap();
        })
        .await;
    }

    #[tokio::test]
    async fn failure_of_a_late_write_reaches_the_owner() {
        with_pair(async |mut socket, peer| {
            fill(&mut socket).await;
            drop(peer);
            assert!(socket.flush().await.is_err());
        })
        .await;
    }
}
