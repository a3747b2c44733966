//! Telling an endpoint's passive health check what came of an attempt, also if its client left.

use std::io::ErrorKind;
use std::time::{Duration, Instant};

use hawsepipe_routing::backend::{Balance, Baseline, Endpoint, Fault, Retry, Upstream};
use http::StatusCode;

use super::Failure;
use super::attempt::Attempt;

/// A client that leaves sooner than this says nothing about the endpoint.
const NOTABLE_WAIT: Duration = Duration::from_millis(200);

/// Watches one attempt. If it is dropped before [`Self::finish`], the client has left.
pub(crate) struct HealthCheck<'a> {
    pub(crate) record: &'a mut Attempt,
    upstream: &'a Upstream,
    endpoint: &'a Endpoint,
    baseline: Baseline,
    is_finished: bool,
}

impl<'a> HealthCheck<'a> {
    pub(crate) fn begin(
        upstream: &'a Upstream,
        endpoint: &'a Endpoint,
        record: &'a mut Attempt,
    ) -> Self {
        if matches!(upstream.balance, Balance::Ewma) {
            endpoint.begin_wait(record.started);
        }
        let baseline = endpoint.begin_attempt(record.started);
        Self { record, upstream, endpoint, baseline, is_finished: false }
    }

    /// A trial needs a new connection: on a pooled one, an endpoint that drops packets would show
    /// only at the read timeout.
    pub(crate) fn is_trial(&self) -> bool {
        self.baseline.is_trial()
    }

    /// As in nginx, a status is a failure only if the retry policy lists it.
    pub(crate) fn finish(&mut self, outcome: Result<StatusCode, &Failure>, policy: &Retry) {
        self.is_finished = true;
        if matches!(self.upstream.balance, Balance::Ewma) {
            self.endpoint.end_wait(outcome.is_ok());
        }
        let can_fail = |status: StatusCode| {
            status.is_server_error()
                || (status == StatusCode::TOO_MANY_REQUESTS
                    && self.upstream.backend.exclusive().is_some())
        };
        match outcome {
            Ok(status) if can_fail(status) && policy.on.statuses.contains(&status) => {
                self.note(Some(Fault::Failed));
            }
            Ok(_) => {
                let (backend, endpoint) = (&self.upstream.backend, self.endpoint);
                if backend.note_answer(endpoint, self.baseline, self.record.started) {
                    let (backend, endpoint) = (backend.name(), endpoint.address);
                    tracing::info!(backend, %endpoint, "an ejected endpoint is back in service");
                }
            }
            Err(failure) => self.note(fault_of(failure)),
        }
    }

    #[cold]
    fn note(&self, fault: Option<Fault>) {
        let (backend, endpoint) = (&self.upstream.backend, self.endpoint);
        let Some(fault) = fault else { return endpoint.note_inconclusive(self.baseline) };
        if let Some(length) = backend.note_fault(endpoint, self.baseline, fault, Instant::now()) {
            let (backend, endpoint, seconds) = (backend.name(), endpoint.address, length.as_secs());
            tracing::warn!(backend, %endpoint, seconds, "a failing endpoint is ejected");
        }
    }

    /// Clients with short deadlines never let an attempt reach its own timeout.
    #[cold]
    fn abandon(&self) {
        let now = Instant::now();
        let waited = now - self.record.started;
        if matches!(self.upstream.balance, Balance::Ewma) {
            self.endpoint.end_wait(false);
            self.endpoint.observe_at_least(waited, now);
        }
        let fault = if self.record.connected.is_some() { Fault::Abandoned } else { Fault::Failed };
        // Where one failure can eject, a client must not be able to cause it by leaving.
        let counts = waited >= NOTABLE_WAIT && self.upstream.backend.exclusive().is_none();
        self.note(counts.then_some(fault));
    }
}

impl Drop for HealthCheck<'_> {
    fn drop(&mut self) {
        if !self.is_finished {
            self.abandon();
        }
    }
}

/// `None` if the failure is not the endpoint's, or is part of closing a connection in good order.
pub(super) fn fault_of(failure: &Failure) -> Option<Fault> {
    match failure {
        _ if failure.is_refusal() => Some(Fault::Unreachable),
        Failure::ConnectTimeout => Some(Fault::Unreachable),
        Failure::Connect(error) => match error.kind() {
            ErrorKind::TimedOut => Some(Fault::Unreachable),
            // The TLS handshake has failed.
            ErrorKind::ConnectionReset
            | ErrorKind::BrokenPipe
            | ErrorKind::UnexpectedEof
            | ErrorKind::InvalidData => Some(Fault::Failed),
            // The proxy itself lacks a descriptor, a source port or memory.
            _ => None,
        },
        Failure::Broken(_)
        | Failure::SendTimeout
        | Failure::ReadTimeout
        | Failure::Deadline { was_sent: true }
        | Failure::InvalidHead(_) => Some(Fault::Failed),
        Failure::Overloaded
        | Failure::Declined
        | Failure::Stale(_)
        | Failure::Client(_)
        | Failure::Deadline { was_sent: false } => None,
    }
}
