//! What quinn may hold for a client until it is acknowledged, and which stream may fill it next.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::mem;
use std::sync::{Arc, Mutex};
use std::task::{Context, Wake, Waker};

use quinn::StreamId;

use crate::pressure::Level;
use crate::system::lock;

/// Like a TCP socket's buffer, the window grows with the congestion window, so only a client that
/// takes data fast is queued much.
pub(super) const MIN_SIZE: u64 = 64 * 1024;
const MAX_SIZE: u64 = 2 << 20;

/// A connection's send window.
pub(super) struct SendWindow {
    quic: quinn::Connection,
    size: Cell<u64>,
    writes: Cell<u64>,
    blocked: Arc<Blocked>,
    wakes_blocked: Waker,
}

/// The number of a stream's last write among those of its connection, and the stream.
pub(super) type Turn = (u64, StreamId);

/// The streams that wait for room. The first to be woken takes all of it, so that must be the one
/// whose last write is the oldest. quinn would wake the same two streams in turn, and let all others
/// run into the send timeout.
#[derive(Default)]
struct Blocked(Mutex<BTreeMap<Turn, Waker>>);

impl SendWindow {
    pub(super) fn new(quic: quinn::Connection) -> Self {
        let blocked = Arc::<Blocked>::default();
        let wakes_blocked = Arc::clone(&blocked).into();
        Self { quic, size: Cell::new(MIN_SIZE), writes: Cell::new(0), blocked, wakes_blocked }
    }

    /// The context in which streams write.
    pub(super) fn context(&self) -> Context<'_> {
        Context::from_waker(&self.wakes_blocked)
    }

    /// Counts a write, and gives its number.
    pub(super) fn note_write(&self) -> u64 {
        self.writes.update(|count| count + 1);
        self.writes.get()
    }

    /// Wakes `task` when there may be room, unless it [stops waiting](Self::stop_waiting) before.
    pub(super) fn wait(&self, turn: Turn, task: &Waker) {
        lock(&self.blocked.0).insert(turn, task.clone());
    }

    pub(super) fn stop_waiting(&self, turn: Turn) {
        lock(&self.blocked.0).remove(&turn);
    }

    /// Fits the window to the path and to the memory budget, and returns its size.
    pub(super) fn adjust(&self) -> u64 {
        let most = if Level::Shrink.is_reached() { MIN_SIZE } else { MAX_SIZE };
        let size = self.quic.stats().path.cwnd.saturating_mul(2).clamp(MIN_SIZE, most);
        if self.size.replace(size) != size {
            self.quic.set_send_window(size);
        }
        size
    }

    /// Lets `write` exceed the window.
    pub(super) fn exceed<T>(&self, write: impl FnOnce() -> T) -> T {
        self.quic.set_send_window(u64::MAX);
        let outcome = write();
        self.quic.set_send_window(self.size.get());
        outcome
    }
}

impl Wake for Blocked {
    fn wake(self: Arc<Self>) {
        let blocked = mem::take(&mut *lock(&self.0));
        blocked.into_values().for_each(Waker::wake);
    }
}
