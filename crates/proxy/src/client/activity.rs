//! What a client's connection is doing, and so which deadline applies to it.

use std::cell::Cell;
use std::io;
use std::rc::{Rc, Weak};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use hawsepipe_routing::table::ClientLimits;

use super::floods::{FloodBudget, FrameMeter};
use super::{DRAIN_GRACE, HEAD_GRACE, SEND_TIMEOUT};
use crate::exchange::connection::Connection;
use crate::net::deadline::Deadline;
use crate::net::pace::Pace;
use crate::net::stream::Observer;
use crate::pressure::eviction::{self, Kind};
use crate::pressure::{self, TYPICAL_USE};
use crate::telemetry::counters::Counter;

/// An HTTP/2 write of this many bytes is response data, not just SETTINGS, `RST_STREAM` or GOAWAY.
const MORE_THAN_CONTROL: usize = 64;

/// The state of a connection's server.
pub(super) struct Activity {
    pub(super) connection: Rc<Connection>,
    in_progress: Cell<u32>,
    idle_since: Cell<Instant>,
    /// When the first byte of the next HTTP/1 request came.
    head_since: Cell<Option<Instant>>,
    /// Since when writes have been blocked because the client is not reading.
    blocked_since: Cell<Option<Instant>>,
    /// The task of an HTTP/2 connection, whose requests end in tasks of their own.
    http2_task: Cell<Option<Waker>>,
    /// What came of the latest attempt to take a piece of some response.
    pub(super) pull: Cell<Option<Pull>>,
    /// For the task of the latest stream: alive until the request's body is first read.
    pub(super) unread_body: Cell<Weak<()>>,
    pub(super) budget: FloodBudget,
    /// The latest HTTP/1 request has a body that has not been read to its end.
    pub(super) is_in_body: Cell<bool>,
    /// How fast the client has taken responses.
    pub(super) pace: Cell<Pace>,
}

/// The result of polling a response's body for its next piece.
#[derive(Clone, Copy)]
pub(super) enum Pull {
    /// A piece was ready, so the proxy now waits for the client to take it.
    Piece,
    /// The client has yet to take earlier pieces.
    Blocked,
    /// The proxy waits for the backend.
    Waiting,
}

impl Activity {
    pub(super) fn new(connection: Connection) -> Self {
        Self {
            connection: Rc::new(connection),
            in_progress: Cell::new(0),
            idle_since: Cell::new(Instant::now()),
            head_since: Cell::new(None),
            blocked_since: Cell::new(None),
            http2_task: Cell::new(None),
            pull: Cell::new(None),
            unread_body: Cell::default(),
            budget: FloodBudget::new(),
            is_in_body: Cell::new(false),
            pace: Cell::default(),
        }
    }

    /// The requests that have begun so far.
    pub(super) fn requests(&self) -> u64 {
        self.connection.requests.get()
    }

    pub(super) fn limits(&self) -> &ClientLimits {
        &self.connection.policy.limits
    }

    pub(super) fn send_timeout(&self) -> Duration {
        self.connection.timeouts.get().send.unwrap_or(SEND_TIMEOUT)
    }

    fn idle_timeout(&self) -> Duration {
        self.connection.timeouts.get().idle.unwrap_or(self.limits().idle_timeout)
    }

    /// Whether the connection is to take no further request.
    pub(super) fn is_spent(&self) -> bool {
        self.connection.worker.draining.get()
            || self.requests() >= self.limits().max_requests.max(1)
            || (self.requests() > 0 && self.idle_timeout().is_zero())
    }

    /// The time of the first byte of the request whose head has just been read.
    pub(super) fn head_started(&self) -> Instant {
        self.head_since.take().unwrap_or_else(Instant::now)
    }

    /// Whether the head that has just been read came while an earlier request was in progress.
    pub(super) fn is_head_early(&self) -> bool {
        self.head_since.get().is_none() && self.requests() > 0
    }

    pub(super) fn begin_request(&self) {
        let counters = &self.connection.worker.counters;
        counters.add(Counter::Requests, 1);
        counters.add(Counter::BecameActive, (self.in_progress.get() == 0).into());
        self.connection.requests.update(|count| count + 1);
        self.in_progress.update(|count| count + 1);
        self.connection.worker.requests.update(|count| count + 1);
        pressure::note_growth(TYPICAL_USE);
    }

    /// Starts the timeout for a head, unless that is running or a request is in progress.
    pub(super) fn note_head_bytes(&self) {
        if !self.has_request() {
            self.head_since.update(|since| since.or_else(|| Some(Instant::now())));
        }
    }

    pub(super) fn has_request(&self) -> bool {
        self.in_progress.get() > 0
    }

    pub(super) fn is_busy(&self) -> bool {
        self.in_progress.get() > 0 || self.blocked_since.get().is_some()
    }

    /// Since when the connection has been idle between requests, with nothing to read or send.
    pub(super) fn resting_since(&self) -> Option<Instant> {
        (!self.is_busy() && self.head_since.get().is_none() && self.requests() > 0)
            .then(|| self.idle_since.get())
    }

    pub(super) fn end_request(&self, now: Instant) {
        self.in_progress.update(|count| count - 1);
        let worker = &self.connection.worker;
        worker.requests.update(|count| count - 1);
        worker.counters.set(Counter::Allocations, worker.heap.allocations());
        if self.in_progress.get() == 0 {
            worker.counters.add(Counter::BecameIdle, 1);
            self.idle_since.set(now);
            if let Some(task) = self.http2_task.take() {
                task.wake();
            }
        }
    }

    pub(super) fn wake_when_idle(&self, task: &Waker) {
        self.http2_task.set(Some(self.http2_task.take().unwrap_or_else(|| task.clone())));
    }
}

/// Keeps a connection's [`Activity`] up to date with its socket.
pub(super) struct Watcher {
    pub(super) activity: Rc<Activity>,
    /// Present only for HTTP/2, where bytes between requests may be pings rather than a request.
    pub(super) meter: Option<FrameMeter>,
}

impl Observer for Watcher {
    fn read(&mut self, bytes: &[u8]) -> io::Result<()> {
        let activity = &*self.activity;
        if let Some(meter) = &mut self.meter {
            return meter.read(bytes, &activity.budget).inspect_err(|_| {
                activity.connection.worker.counters.add(Counter::Floods, 1);
            });
        }
        activity.note_head_bytes();
        Ok(())
    }

    fn wrote(&mut self, outcome: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        let Activity { blocked_since, idle_since, .. } = &*self.activity;
        // The end of an HTTP/2 response can wait for its window after the request has ended.
        if let (Some(meter), Poll::Ready(Ok(count))) = (&mut self.meter, &outcome)
            && meter.beyond_acks(*count) >= MORE_THAN_CONTROL
        {
            idle_since.set(Instant::now());
        }
        blocked_since
            .update(|since| outcome.is_pending().then(|| since.unwrap_or_else(Instant::now)));
        outcome
    }
}

/// Ready once the client has kept the connection waiting for too long, or it is idle and must make
/// room for another.
pub(super) fn poll_expired(
    activity: &Activity,
    deadline: &mut Deadline,
    cx: &mut Context<'_>,
) -> Poll<()> {
    let Some(at) = expiry(activity) else { return Poll::Pending };
    if let Some(since) = activity.blocked_since.get() {
        eviction::mark(Kind::Stalled, since);
    } else {
        // A head on its way is spared for a while, and so is a client that has only just connected.
        let is_expected = activity.head_since.get().is_some() || activity.requests() == 0;
        let since = activity
            .head_since
            .get()
            .filter(|_| activity.requests() > 0)
            .unwrap_or(activity.idle_since.get());
        if eviction::poll_idle(if is_expected { since + HEAD_GRACE } else { since }).is_ready() {
            return Poll::Ready(());
        }
    }
    deadline.poll(cx, at)
}

/// When the connection times out. `None` while a request is in progress and no write is blocked,
/// since the request's own timeouts apply then.
fn expiry(activity: &Activity) -> Option<Instant> {
    let (connection, limits) = (&activity.connection, activity.limits());
    let is_new = activity.requests() == 0;
    Some(match (activity.blocked_since.get(), activity.head_since.get()) {
        (Some(blocked_since), _) => blocked_since + activity.send_timeout(),
        _ if activity.in_progress.get() > 0 => return None,
        (_, Some(head_since)) if !is_new => head_since + limits.head_timeout,
        (_, None) if connection.worker.draining.get() => activity.idle_since.get() + DRAIN_GRACE,
        _ if is_new || activity.idle_timeout().is_zero() => {
            activity.idle_since.get() + limits.head_timeout
        }
        _ => activity.idle_since.get() + activity.idle_timeout(),
    })
}

/// Wakes the calling task when draining begins, for as long as the result is kept.
pub(super) async fn wake_at_drain(activity: &Activity) -> impl Sized {
    let mut drain = Box::pin(activity.connection.worker.drain.notified());
    // One poll leaves the task's waker there. Polling with each request would take a lock.
    _ = std::future::poll_fn(|cx| Poll::Ready(drain.as_mut().poll(cx))).await;
    drain
}
