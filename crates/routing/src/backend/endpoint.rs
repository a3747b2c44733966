//! One address of a backend, and what the balancer has learnt about it.

use std::fmt;
use std::net::SocketAddr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::Statistics;
use super::health::{self, Baseline, Health};
use crate::clock::millis;

/// The time constant of the average response time.
const DECAY: Duration = Duration::from_secs(10);
/// Added to each response time, so that unanswered requests also weigh on an average of zero.
const LEAST_TIME: Duration = Duration::from_micros(100);
const NOT_WAITING: u64 = u64::MAX;
const NEVER_COLD: u64 = u64::MAX;

/// One address of a backend. Workers update its average without a lock, and may lose a sample.
pub struct Endpoint {
    /// Where to connect.
    pub address: SocketAddr,
    pub(super) health: Health,
    /// The bits of the average response time in seconds, as it stood at `averaged_at`.
    average: AtomicU64,
    averaged_at: AtomicU64,
    /// The requests of EWMA balancing that wait for a response's head.
    unanswered: AtomicU32,
    /// When the first of those that were sent since the last answer began, in [`millis`].
    waiting_since: AtomicU64,
    /// The requests and streams in progress of the balancers that go by their number.
    active: AtomicU32,
    /// When its latest slow start began, in [`millis`].
    cold_at: AtomicU64,
    /// Present if its backend is measured.
    pub(super) statistics: Option<Box<Mutex<Statistics>>>,
}

/// Counts a request or a stream as in progress at an endpoint until it is dropped.
#[derive(Debug)]
pub struct Active(Arc<Endpoint>);

impl Active {
    /// Counts one more at `endpoint`.
    pub fn at(endpoint: &Arc<Endpoint>) -> Self {
        endpoint.active.fetch_add(1, Relaxed);
        Self(Arc::clone(endpoint))
    }
}

impl Drop for Active {
    fn drop(&mut self) {
        self.0.active.fetch_sub(1, Relaxed);
    }
}

impl Endpoint {
    pub(crate) fn new(address: SocketAddr, average: f64, now: Instant) -> Self {
        Self {
            address,
            health: Health::default(),
            average: average.to_bits().into(),
            averaged_at: millis(now).into(),
            unanswered: 0.into(),
            waiting_since: NOT_WAITING.into(),
            active: 0.into(),
            cold_at: NEVER_COLD.into(),
            statistics: None,
        }
    }

    pub(super) fn active(&self) -> u32 {
        self.active.load(Relaxed)
    }

    pub(super) fn begin_slow_start(&self, now: Instant) {
        self.cold_at.store(millis(now), Relaxed);
    }

    /// How much of a slow start of this `length` has passed; 1 or more once it is over. An endpoint
    /// that is due for a trial counts as warm, so that it gets the trial.
    pub(super) fn warmth(&self, length: Duration, now: Instant) -> f64 {
        match self.cold_at.load(Relaxed) {
            at if at == NEVER_COLD || !self.health.is_in_service() => 1.0,
            at => Duration::from_millis(millis(now).saturating_sub(at)).div_duration_f64(length),
        }
    }

    /// Ejects it for a second, after which it needs no trial. This is for UDP, where an endpoint
    /// need not answer.
    pub fn eject(&self, now: Instant) {
        self.health.pass_over_until(now + health::SHORTEST);
    }

    /// Whether it is in service, or due for a trial.
    pub fn is_available(&self, now: Instant) -> bool {
        self.health.is_available(now)
    }

    /// Notes that an attempt begins, which becomes the trial if one is due.
    pub fn begin_attempt(&self, now: Instant) -> Baseline {
        self.health.begin(now)
    }

    /// Notes that an attempt has ended without showing whether the endpoint works.
    pub fn note_inconclusive(&self, baseline: Baseline) {
        self.health.note_nothing(baseline);
    }

    /// Counts a request as unanswered, until [`Self::end_wait`].
    pub fn begin_wait(&self, now: Instant) {
        self.unanswered.fetch_add(1, Relaxed);
        self.waiting_since.fetch_min(millis(now), Relaxed);
    }

    /// Notes that a request no longer waits.
    pub fn end_wait(&self, was_answered: bool) {
        if self.unanswered.fetch_sub(1, Relaxed) == 1 || was_answered {
            self.waiting_since.store(NOT_WAITING, Relaxed);
        }
    }

    /// Takes a response time into the average.
    pub fn observe(&self, time: Duration, now: Instant) {
        self.set_average(self.average(now) + time.as_secs_f64() * (1.0 - self.weight(now)), now);
    }

    /// Takes in the time after which a client gave up. The response would have taken longer, so
    /// this never lowers the average.
    pub fn observe_at_least(&self, time: Duration, now: Instant) {
        if time.as_secs_f64() > self.average(now) {
            self.observe(time, now);
        }
    }

    /// The expected wait of one more request, in seconds. The average alone would flatter a frozen
    /// endpoint, which gives no samples. One that is ejected scores best, so that it gets its trial.
    pub(super) fn score(&self, now: Instant) -> f64 {
        if !self.health.is_in_service() {
            return 0.0;
        }
        let unanswered = self.unanswered.load(Relaxed);
        // One request may be a long poll. If the endpoint got no other, it could not show that.
        let since = if unanswered > 1 { self.waiting_since.load(Relaxed) } else { NOT_WAITING };
        let silence = Duration::from_millis(millis(now).saturating_sub(since));
        let time = self.average(now).max(silence.as_secs_f64());
        (time + LEAST_TIME.as_secs_f64()) * (f64::from(unanswered) + 1.0)
    }

    /// The average response time in seconds. It decays while there is no sample, so that a slow
    /// endpoint is tried again.
    pub(super) fn average(&self, now: Instant) -> f64 {
        f64::from_bits(self.average.load(Relaxed)) * self.weight(now)
    }

    pub(super) fn set_average(&self, average: f64, now: Instant) {
        self.average.store(average.to_bits(), Relaxed);
        self.averaged_at.store(millis(now), Relaxed);
    }

    fn weight(&self, now: Instant) -> f64 {
        let age = Duration::from_millis(millis(now).saturating_sub(self.averaged_at.load(Relaxed)));
        (-age.div_duration_f64(DECAY)).exp()
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address.fmt(f)
    }
}
