//! Holding new connections back while the process has no room for them.
//!
//! A listener holds the one connection that it has accepted and takes no other, so the rest wait in
//! the kernel's queue and cost the process nothing.

use std::net::TcpStream;
use std::pin::pin;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use tokio::sync::{Semaphore, SemaphorePermit, watch};
use tokio::time::{sleep, timeout};

use crate::capacity;
use crate::pressure::eviction::{self, Kind};
use crate::pressure::{self, Level};

const CHECK_PERIOD: Duration = Duration::from_millis(50);
/// A connection that was used more recently is likely to have its next request on the way.
const IDLE_FOR: Duration = Duration::from_millis(500);
/// If none is idle, a transfer that has not moved for this long gives way.
const STALLED_FOR: Duration = Duration::from_secs(10);
/// The most idle connections that give way at once, as in nginx.
const MAX_EVICTED: usize = 32;
const WARNING_PERIOD: Duration = Duration::from_mins(1);

static PERMITS: LazyLock<Semaphore> = LazyLock::new(|| {
    let count = usize::try_from(capacity::max_connections()).unwrap_or(usize::MAX);
    Semaphore::new(count.min(Semaphore::MAX_PERMITS))
});

/// Counts one connection against the process's limit until it is dropped.
pub(crate) type ConnectionPermit = SemaphorePermit<'static>;

/// Admits one listener's connections as permits and file descriptors become free.
pub(crate) struct ConnectionLimiter {
    closing: watch::Receiver<()>,
    warned_at: Option<Instant>,
}

impl ConnectionLimiter {
    /// Once the sender is dropped, a connection that would have to wait is closed instead.
    pub(crate) fn new() -> (watch::Sender<()>, Self) {
        let (open, closing) = watch::channel(());
        (open, Self { closing, warned_at: None })
    }

    pub(crate) async fn admit(
        &mut self,
        stream: TcpStream,
    ) -> Option<(TcpStream, ConnectionPermit)> {
        if let Some(permit) = try_admit()
            && capacity::is_spare(&stream)
        {
            return Some((stream, permit));
        }
        if self.warned_at.is_none_or(|at| at.elapsed() > WARNING_PERIOD) {
            self.warned_at = Some(Instant::now());
            let limit = capacity::max_connections();
            tracing::warn!(
                limit,
                "connections, descriptors or memory have run out; idle connections are closed, and new ones wait"
            );
        }
        tokio::select! {
            admitted = wait_for_room(stream) => admitted,
            _ = self.closing.changed() => None,
        }
    }
}

/// A permit, if there is room for another connection right now.
pub(super) fn try_admit() -> Option<ConnectionPermit> {
    PERMITS.try_acquire().ok().filter(|_| !is_memory_short())
}

pub(super) fn make_room() {
    // An HTTP/2 client takes a round trip to leave, so one at a time would admit too few.
    let count = usize::try_from(capacity::max_connections() / 128).unwrap_or(usize::MAX);
    if eviction::evict(Kind::Idle, count.clamp(1, MAX_EVICTED), IDLE_FOR) == 0 {
        eviction::evict(Kind::Stalled, 1, STALLED_FOR);
    }
}

fn is_memory_short() -> bool {
    Level::HoldBack.is_reached() && pressure::is_crowded()
}

async fn wait_for_room(mut stream: TcpStream) -> Option<(TcpStream, ConnectionPermit)> {
    // One request for a permit serves all rounds, so that this listener keeps its place in line.
    let mut acquiring = pin!(PERMITS.acquire());
    let permit = loop {
        if PERMITS.available_permits() == 0 {
            make_room();
        }
        if let Ok(permit) = timeout(CHECK_PERIOD, &mut acquiring).await {
            break permit.ok()?;
        }
    };
    while is_memory_short() {
        sleep(CHECK_PERIOD).await;
    }
    while !capacity::is_spare(&stream) {
        make_room();
        sleep(CHECK_PERIOD).await;
        // A duplicate gets the lowest free descriptor number, which may be outside the reserve.
        stream = stream.try_clone().unwrap_or(stream);
    }
    Some((stream, permit))
}
