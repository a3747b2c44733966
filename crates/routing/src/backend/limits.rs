//! nginx's limits on the endpoints of an upstream: `max_fails`, `fail_timeout` and `max_conns`.
//!
//! They replace the usual [passive health check](super::health), and are stricter than it: a request
//! tries each endpoint once, and gets none if all are ejected or full.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Backend, Endpoint};

/// When an endpoint is passed over.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct EndpointLimits {
    /// This many failures within `fail_timeout` eject it, unless it is alone. Zero never does.
    pub max_fails: u32,
    /// The time in which failures add up, and the length of an ejection.
    pub fail_timeout: Duration,
    /// The most requests in progress; zero is no limit.
    pub max_active: u32,
}

impl Default for EndpointLimits {
    fn default() -> Self {
        Self { max_fails: 1, fail_timeout: Duration::from_secs(10), max_active: 0 }
    }
}

/// What a backend has that belongs to one upstream of one object. No other object shares it, since
/// a short timeout there could eject every endpoint here.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Exclusive {
    /// The object and its upstream.
    pub owner: Arc<str>,
    /// When its endpoints are passed over.
    pub limits: EndpointLimits,
    /// Its endpoints keep [`Statistics`](super::Statistics).
    pub is_measured: bool,
}

impl Backend {
    /// What it has as the backend of one upstream, if it is that.
    pub fn exclusive(&self) -> Option<&Exclusive> {
        self.options()?.exclusive.as_ref()
    }

    /// Whether its limits let `endpoint` have another request.
    pub fn admits(&self, endpoint: &Endpoint, now: Instant) -> bool {
        self.exclusive().is_none_or(|Exclusive { limits, .. }| {
            (limits.max_active == 0 || endpoint.active() < limits.max_active)
                && (endpoint.is_available(now) || self.endpoint_count() == 1)
        })
    }

    /// An endpoint, here or else in the backup, that the limits admit and that is not among `tried`.
    pub fn any_admitted(&self, tried: &[SocketAddr], now: Instant) -> Option<Arc<Endpoint>> {
        let endpoints = self.endpoints.load();
        let open = |it: &&Arc<Endpoint>| !tried.contains(&it.address) && self.admits(it, now);
        let own = fastrand::choice(endpoints.list.iter().filter(open).collect::<Vec<_>>());
        own.cloned().or_else(|| self.backup()?.any_admitted(tried, now))
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Active, BackendOptions, Fault};
    use super::*;

    fn backend(limits: EndpointLimits, count: u8) -> Arc<Backend> {
        let exclusive = Some(Exclusive { owner: "a".into(), limits, is_measured: false });
        let backend =
            Backend::with_options("a", BackendOptions { exclusive, ..BackendOptions::default() });
        backend.set_addresses((0..count).map(|last| ([127, 0, 0, last], 80).into()).collect());
        backend
    }

    /// Whether an endpoint is admitted at `then`, after it has failed at each of these seconds.
    fn is_admitted(max_fails: u32, count: u8, failures: &[u64], then: u64) -> bool {
        let backend = backend(EndpointLimits { max_fails, ..EndpointLimits::default() }, count);
        let start = Instant::now();
        let endpoint = backend.any_admitted(&[], start).unwrap();
        for now in failures.iter().map(|&second| start + Duration::from_secs(second)) {
            backend.note_fault(&endpoint, endpoint.begin_attempt(now), Fault::Failed, now);
        }
        backend.admits(&endpoint, start + Duration::from_secs(then))
    }

    #[test]
    fn enough_failures_within_the_timeout_eject_an_endpoint_for_that_long() {
        assert!(!is_admitted(1, 2, &[0], 9) && is_admitted(1, 2, &[0], 11));
        assert!(!is_admitted(2, 2, &[0, 9], 18) && is_admitted(2, 2, &[0, 11], 12));
    }

    #[test]
    fn a_failed_trial_ejects_again_whatever_the_count() {
        assert!(!is_admitted(2, 2, &[0, 1, 12], 20));
    }

    #[test]
    fn an_only_endpoint_is_never_ejected_nor_is_any_without_max_fails() {
        assert!(is_admitted(1, 1, &[0], 1) && is_admitted(0, 2, &[0, 0, 0, 0], 0));
    }

    #[test]
    fn a_full_endpoint_is_passed_over_until_a_request_ends() {
        let backend = backend(EndpointLimits { max_active: 1, ..EndpointLimits::default() }, 2);
        let take = || backend.any_admitted(&[], Instant::now()).map(|it| Active::at(&it));
        let mut held = vec![take().unwrap(), take().unwrap()];
        assert!(take().is_none());
        held.pop();
        assert!(take().is_some());
    }
}
