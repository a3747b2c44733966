//! Bounding the packets that have been received and wait for a worker.
//!
//! quinn passes each packet to its connection through an unbounded queue, before anything has
//! checked it. A client that sends faster than its worker decrypts could fill the memory. So after
//! each [`BATCH`] a marker task goes to every worker, and receiving pauses until the markers of the
//! batch before have run. Packets then wait in the socket's buffer, and the kernel drops the excess.

use std::io::{self, IoSliceMut};
use std::net::{SocketAddr, UdpSocket};
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, ready};
use std::thread::{self, ThreadId};
use std::time::Instant;

use foldhash::HashMap;
use quinn::udp::{RecvMeta, Transmit};
use quinn::{AsyncTimer, AsyncUdpSocket, Runtime, TokioRuntime, UdpPoller};
use tokio::runtime::Handle;
use tokio::task::{JoinHandle, unconstrained, yield_now};

use crate::pressure;
use crate::system::lock;

/// The bytes that are received between two markers.
const BATCH: usize = 1 << 20;
/// What a queued packet takes beside its bytes.
const PACKET_OVERHEAD: usize = 512;

/// The runtime of one port's connections, which learns on which workers they run.
#[derive(Debug, Default)]
pub(super) struct Backlog(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    workers: HashMap<ThreadId, Handle>,
    markers: Vec<JoinHandle<()>>,
    /// The bytes since the last markers.
    received: usize,
}

impl Backlog {
    /// Makes `socket` pause while the workers are behind.
    pub(super) fn bound(self: Arc<Self>, socket: Arc<dyn AsyncUdpSocket>) -> BoundedSocket {
        BoundedSocket { socket, backlog: self }
    }

    fn poll_room(&self, cx: &mut Context<'_>) -> Poll<()> {
        let State { workers, markers, received } = &mut *self.state();
        if *received >= BATCH {
            while let Some(marker) = markers.last_mut() {
                // The marker of a worker that has ended fails, which is as good.
                _ = ready!(Pin::new(marker).poll(cx));
                markers.pop();
            }
            // By yielding, a marker lets every task that was woken before it go first.
            markers.extend(workers.values().map(|worker| worker.spawn(yield_now())));
            *received = 0;
        }
        Poll::Ready(())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0)
    }
}

impl Runtime for Backlog {
    fn spawn(&self, driver: Pin<Box<dyn Future<Output = ()> + Send>>) {
        self.state().workers.entry(thread::current().id()).or_insert_with(Handle::current);
        // Within tokio's budget, a connection would take only 128 packets from its queue in a turn.
        tokio::spawn(unconstrained(driver));
    }

    fn new_timer(&self, at: Instant) -> Pin<Box<dyn AsyncTimer>> {
        TokioRuntime.new_timer(at)
    }

    fn wrap_udp_socket(&self, socket: UdpSocket) -> io::Result<Arc<dyn AsyncUdpSocket>> {
        TokioRuntime.wrap_udp_socket(socket)
    }
}

/// A socket that receives no faster than the workers take its packets.
#[derive(Debug)]
pub(super) struct BoundedSocket {
    socket: Arc<dyn AsyncUdpSocket>,
    backlog: Arc<Backlog>,
}

impl AsyncUdpSocket for BoundedSocket {
    fn poll_recv(
        &self,
        cx: &mut Context<'_>,
        buffers: &mut [IoSliceMut<'_>],
        metas: &mut [RecvMeta],
    ) -> Poll<io::Result<usize>> {
        ready!(self.backlog.poll_room(cx));
        let count = ready!(self.socket.poll_recv(cx, buffers, metas))?;
        let size = |it: &RecvMeta| it.len + it.len.div_ceil(it.stride.max(1)) * PACKET_OVERHEAD;
        let bytes: usize = metas.iter().take(count).map(size).sum();
        self.backlog.state().received += bytes;
        pressure::note_growth(bytes);
        Poll::Ready(Ok(count))
    }

    fn create_io_poller(self: Arc<Self>) -> Pin<Box<dyn UdpPoller>> {
        Arc::clone(&self.socket).create_io_poller()
    }

    fn try_send(&self, transmit: &Transmit<'_>) -> io::Result<()> {
        self.socket.try_send(transmit)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    fn max_transmit_segments(&self) -> usize {
        self.socket.max_transmit_segments()
    }

    fn max_receive_segments(&self) -> usize {
        self.socket.max_receive_segments()
    }

    fn may_fragment(&self) -> bool {
        self.socket.may_fragment()
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;
    use std::task::Waker;

    use tokio::runtime::Builder;
    use tokio::sync::mpsc;

    use super::*;

    #[test]
    fn receiving_pauses_until_the_worker_has_emptied_its_queues_or_has_ended() {
        const PACKETS: usize = 10_000;
        let (backlog, worker) =
            (Backlog::default(), Builder::new_current_thread().build().unwrap());
        let (sender, mut queue) = mpsc::channel(PACKETS);
        let driver = Box::pin(async move { while queue.recv().await == Some(()) {} });
        worker.block_on(async { backlog.spawn(driver) });
        let has_room_after_a_batch = || {
            backlog.state().received = BATCH;
            backlog.poll_room(&mut Context::from_waker(Waker::noop())).is_ready()
        };

        (0..PACKETS).for_each(|_| sender.try_send(()).unwrap());
        assert_eq!([(); 2].map(|()| has_room_after_a_batch()), [true, false]);
        worker.block_on(poll_fn(|cx| backlog.poll_room(cx)));
        assert_eq!(sender.capacity(), PACKETS);

        assert!(!has_room_after_a_batch());
        drop(worker);
        assert_eq!([(); 2].map(|()| has_room_after_a_batch()), [true, true]);
    }
}
