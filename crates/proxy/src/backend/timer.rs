//! The timeouts of an attempt. All but the optional total limit the gap between two reads or writes,
//! and time spent waiting for the client does not count against the backend.

use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use hawsepipe_routing::backend::Timeouts;

use super::Failure;
use crate::body::{BodyFault, Progress, Stage};
use crate::net::deadline::Deadline;
use crate::pressure::eviction::{self, Kind};

pub(crate) struct AttemptTimer {
    send: Duration,
    pub(crate) read: Duration,
    upload: Option<Rc<Progress>>,
    /// When the wait for the backend began; `None` while the proxy is not waiting for it.
    waiting_since: Option<Instant>,
    /// When the attempt ends, however it is getting on.
    ends_at: Option<Instant>,
}

impl AttemptTimer {
    /// The timer of an attempt that `began` earlier, and has its connection `now`.
    pub(crate) fn new(
        timeouts: Timeouts,
        upload: Option<Rc<Progress>>,
        began: Instant,
        now: Instant,
    ) -> Self {
        let ends_at = timeouts.total.map(|total| began + total);
        Self { send: timeouts.send, read: timeouts.read, upload, waiting_since: Some(now), ends_at }
    }

    /// The failure that is due at `time`, unless the attempt ends before.
    fn first_of(&self, time: Instant, failure: Failure) -> (Instant, Failure) {
        match self.ends_at {
            Some(end) if end < time => {
                (end, Failure::Deadline { was_sent: self.is_upload_complete() })
            }
            _ => (time, failure),
        }
    }

    /// Ready, with the failure, when the wait for the response's head times out or the upload
    /// fails.
    pub(crate) fn poll_head(
        &mut self,
        deadline: &mut Deadline,
        cx: &mut Context<'_>,
    ) -> Poll<Failure> {
        let waiting_since = *self.waiting_since.get_or_insert_with(Instant::now);
        let watched = self.upload.as_ref().map(|upload| upload.watch(cx));
        let (stage, since) = watched.unwrap_or((Stage::Sent, waiting_since));
        if matches!(stage, Stage::Sending | Stage::Receiving(_)) {
            eviction::mark(Kind::Stalled, since);
        }
        let (gap, failure) = match stage {
            Stage::Failed(fault) => return Poll::Ready(Failure::Client(fault)),
            Stage::Sending => (self.send, Failure::SendTimeout),
            Stage::Receiving(gap) => (gap, Failure::Client(BodyFault::Stalled)),
            Stage::Sent | Stage::Abandoned => (self.read, Failure::ReadTimeout),
        };
        let (time, failure) = self.first_of(since.max(waiting_since) + gap, failure);
        deadline.poll(cx, time).map(|()| failure)
    }

    /// Ready when the wait for the body's next piece times out or the upload fails. While both
    /// directions stream, as in gRPC, progress in either resets the timeout.
    pub(crate) fn poll_piece(
        &mut self,
        deadline: &mut Deadline,
        cx: &mut Context<'_>,
    ) -> Poll<Failure> {
        let waiting_since = *self.waiting_since.get_or_insert_with(Instant::now);
        let since = match self.upload.as_ref().map(|upload| upload.watch(cx)) {
            Some((Stage::Failed(fault), _)) => return Poll::Ready(Failure::Client(fault)),
            Some((stage, moved_at)) => {
                // Once both directions stream, a client that has nothing to say has not stalled.
                if matches!(stage, Stage::Sending) {
                    eviction::mark(Kind::Stalled, moved_at);
                }
                moved_at.max(waiting_since)
            }
            None => waiting_since,
        };
        let (time, failure) = self.first_of(since + self.read, Failure::ReadTimeout);
        deadline.poll(cx, time).map(|()| failure)
    }

    /// The backend has sent something.
    pub(crate) fn note_activity(&mut self) {
        self.waiting_since = None;
    }

    /// What went wrong on the client's side, if anything did.
    pub(crate) fn fault(&self) -> Option<BodyFault> {
        match self.upload.as_ref()?.stage() {
            Stage::Failed(fault) => Some(fault),
            _ => None,
        }
    }

    /// Whether hyper still holds the request's body, and the backend is not taking it.
    pub(crate) fn is_upload_blocked(&self) -> bool {
        self.upload.as_ref().is_some_and(|upload| {
            Rc::strong_count(upload) > 1 && matches!(upload.stage(), Stage::Sending | Stage::Sent)
        })
    }

    /// Whether hyper has taken all of the request's body.
    pub(crate) fn is_upload_complete(&self) -> bool {
        self.upload.as_ref().is_none_or(|upload| matches!(upload.stage(), Stage::Sent))
    }

    /// Stops the upload. On HTTP/2 it has a task of its own, which must read no more of the body.
    pub(crate) fn abandon(&self) {
        if let Some(upload) = &self.upload {
            upload.abandon();
        }
    }
}
