//! Deciding whether another attempt is made.

use std::net::SocketAddr;
use std::time::Instant;

use hawsepipe_routing::backend::{Backend, Balance, Endpoint, Retry, Upstream};
use http::{Method, StatusCode};

use super::Failure;

/// The most failures of one request that do not count against its limit on attempts.
const MAX_FREE: u32 = 16;
/// With no limit on attempts, each endpoint gets this many.
const ROUNDS: usize = 3;
/// No annotation makes one request cost more attempts than this.
const MAX_TRIES: u32 = 100;

/// What one request has tried so far.
pub(crate) struct Retries<'a> {
    policy: &'a Retry,
    backend: &'a Backend,
    /// The balancer leaves an ejected endpoint. A persistent session may not.
    moves_on: bool,
    may_repeat: bool,
    first_at: Instant,
    failed: Vec<SocketAddr>,
    counted: u32,
    free: u32,
    met_stale: bool,
}

impl<'a> Retries<'a> {
    pub(crate) fn new(
        policy: &'a Retry,
        upstream: &'a Upstream,
        method: &Method,
        now: Instant,
    ) -> Self {
        let may_repeat =
            policy.on.non_idempotent || !matches!(method.as_str(), "POST" | "PATCH" | "LOCK");
        let failed = Vec::new();
        Self {
            policy,
            backend: &upstream.backend,
            moves_on: !matches!(&upstream.balance, Balance::Sticky(sticky) if sticky.cookie.is_pinned()),
            may_repeat,
            first_at: now,
            failed,
            counted: 0,
            free: 0,
            met_stale: false,
        }
    }

    /// The endpoints that have failed.
    pub(crate) fn failed(&self) -> &[SocketAddr] {
        &self.failed
    }

    /// Whether the next attempt may use a pooled connection. It may not once one was found closed,
    /// or a request that makes backends hang up would work its way through the whole pool.
    pub(crate) fn may_reuse(&self) -> bool {
        !self.met_stale
    }

    /// Notes an attempt's outcome. If another is to be made, gives the present time.
    pub(crate) fn next(
        &mut self,
        endpoint: &Endpoint,
        outcome: Result<StatusCode, &Failure>,
    ) -> Option<Instant> {
        let on = &self.policy.on;
        let is_retried = match outcome {
            Ok(status) => on.statuses.contains(&status) && self.may_repeat,
            Err(Failure::Client(_) | Failure::Overloaded) => false,
            Err(Failure::Connect(_) | Failure::Declined) => on.error,
            Err(Failure::ConnectTimeout) => on.timeout,
            Err(Failure::Stale(_) | Failure::Broken(_)) => on.error && self.may_repeat,
            Err(Failure::SendTimeout | Failure::ReadTimeout | Failure::Deadline { .. }) => {
                on.timeout && self.may_repeat
            }
            Err(Failure::InvalidHead(_)) => on.invalid_head && self.may_repeat,
        };
        if !is_retried {
            return None;
        }
        let now = Instant::now();
        let is_first_failure = !self.failed.contains(&endpoint.address);
        self.failed.push(endpoint.address);
        let is_free = match outcome {
            Err(Failure::Stale(_)) => !std::mem::replace(&mut self.met_stale, true),
            // A pod that has exited stays listed for a moment, and so may the next one in turn.
            Err(failure) if failure.is_refusal() && self.policy.tries != 1 => {
                self.moves_on && is_first_failure && self.backend.has_untried(&self.failed)
            }
            _ => false,
        };
        let is_stale = is_free && matches!(outcome, Err(Failure::Stale(_)));
        if self.backend.exclusive().is_some()
            && !is_stale
            && self.backend.any_admitted(&self.failed, now).is_none()
        {
            return None;
        }
        if is_free && self.free < MAX_FREE {
            self.free += 1;
        } else {
            self.counted += 1;
        }
        let in_time = self.policy.within.is_none_or(|within| now - self.first_at < within);
        (self.counted < self.limit() && in_time).then_some(now)
    }

    fn limit(&self) -> u32 {
        let rounds = || u32::try_from(self.backend.endpoint_count() * ROUNDS).unwrap_or(u32::MAX);
        MAX_TRIES.min(if self.policy.tries == 0 { rounds() } else { self.policy.tries })
    }
}

#[cfg(test)]
mod tests {
    use std::io::ErrorKind;

    use hawsepipe_routing::backend::RetryOn;

    use super::*;

    /// The attempts that a GET makes if each of `pods` fails in the same way.
    fn attempts(pods: u16, tries: u32, failure: &Failure) -> usize {
        let upstream = Upstream::from(std::sync::Arc::new(Backend::new("test")));
        let backend = &upstream.backend;
        backend.set_addresses((0..pods).map(|port| ([10, 0, 0, 1], port).into()).collect());
        let policy = Retry {
            on: RetryOn { error: true, ..RetryOn::default() },
            tries,
            within: None,
            backoff: std::time::Duration::ZERO,
        };
        let mut tries = Retries::new(&policy, &upstream, &Method::GET, Instant::now());
        let mut goes_on = || {
            let endpoint = backend.round_robin(tries.failed(), Instant::now()).unwrap();
            tries.next(&endpoint, Err(failure)).is_some()
        };
        (1..1000).find(|_| !goes_on()).unwrap()
    }

    #[test]
    fn refusals_are_free_while_an_untried_pod_remains_and_every_request_comes_to_an_end() {
        let refused = Failure::Connect(ErrorKind::ConnectionRefused.into());
        let (broken, stale) = (Failure::Broken("".into()), Failure::Stale("".into()));
        for (pods, tries, failure, expected) in [
            (10, 3, &broken, 3),
            (10, 3, &refused, 9 + 3),
            (50, 3, &refused, 16 + 3),
            (10, 1, &refused, 1),
            (1, 1, &stale, 2),
            (2, 0, &broken, 6),
            (2, u32::MAX, &broken, 100),
        ] {
            assert_eq!(
                attempts(pods, tries, failure),
                expected,
                "{pods} pods, {tries} tries: {failure}"
            );
        }
    }
}
