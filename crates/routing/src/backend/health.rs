//! Passive health checks (outlier detection): ejecting an endpoint that fails, and taking it back.
//!
//! An ejected endpoint is passed over until its time is up. The next attempt is then its *trial*,
//! and the endpoint stays ejected for all others until that is answered. While every endpoint of a
//! backend is ejected, the balancer uses them all, so the last one is never out of service.
//!
//! An attempt that is answered by an endpoint in service takes no lock and reads no clock.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use super::EndpointLimits;
use crate::clock::millis;

/// The length of a first ejection. Each further one is twice as long as the one before.
pub(super) const SHORTEST: Duration = Duration::from_secs(1);
const LONGEST: Duration = Duration::from_secs(30);
/// An ejection that begins this long after the one before counts as a first one.
const FORGOTTEN_AFTER: Duration = Duration::from_mins(1);
/// How long a trial holds back the next. It may be a long poll, which proves nothing for minutes.
const TRIAL_LIMIT: Duration = Duration::from_secs(10);
/// The sum of [`Fault::weight`] that ejects an endpoint, if it answers nothing in between.
const EJECTING_WEIGHT: u32 = 6;

static EJECTIONS: AtomicU64 = AtomicU64::new(0);
static EJECTED: AtomicU64 = AtomicU64::new(0);

/// How often an endpoint has been ejected in this process, counting each failed trial.
pub fn ejections() -> u64 {
    EJECTIONS.load(Relaxed)
}

/// How many endpoints have been ejected, and have not answered since.
pub fn ejected_endpoints() -> u64 {
    EJECTED.load(Relaxed)
}

/// What an attempt's failure says about its endpoint.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// It refused the connection, or connecting timed out.
    Unreachable,
    /// It gave no usable response, which may also be due to the request.
    Failed,
    /// The client left while the endpoint had the request. That is normal for a long poll, so it
    /// ejects only an endpoint whose peers do answer.
    Abandoned,
}

impl Fault {
    fn weight(self) -> u32 {
        match self {
            Self::Unreachable => EJECTING_WEIGHT,
            Self::Failed => EJECTING_WEIGHT / 3,
            Self::Abandoned => 1,
        }
    }
}

/// An endpoint's health when an attempt began.
#[derive(Debug, Clone, Copy)]
pub struct Baseline {
    answers: u32,
    was_ejected: bool,
    is_trial: bool,
}

impl Baseline {
    /// Whether this is the one attempt that tries an ejected endpoint again.
    pub fn is_trial(self) -> bool {
        self.is_trial
    }
}

/// What the check needs to know of the backend's other endpoints.
#[derive(Clone, Copy)]
pub(super) struct Peers {
    /// A number that changes whenever one of them answers.
    pub(super) answers: u32,
    pub(super) has_one_in_service: bool,
}

#[derive(Default)]
pub(super) struct Health {
    /// When the next trial is due, in [`millis`]; zero while the endpoint is in service.
    trial_at: AtomicU64,
    /// Wraps around, and may miss an answer. It matters only whether it has changed.
    answers: AtomicU32,
    /// Made at the first failure, which most endpoints never have.
    history: OnceLock<Box<Mutex<History>>>,
}

#[derive(Default)]
struct History {
    /// The weight of the failures since the last answer.
    weight: u32,
    /// The endpoint's own count of answers, and its peers', at the first of those failures.
    answers: u32,
    peer_answers: u32,
    /// When the first of those failures was, under [`EndpointLimits`].
    first_failure: Option<Instant>,
    /// The start and the length of the latest ejection.
    ejection: Option<(Instant, Duration)>,
    /// An answer to an attempt from before the ejection does not end it.
    was_unreachable: bool,
    /// It is part of [`EJECTED`].
    is_counted: bool,
}

impl Health {
    pub(super) fn is_in_service(&self) -> bool {
        self.trial_at.load(Relaxed) == 0
    }

    /// Whether it is in service, or due for a trial.
    pub(super) fn is_available(&self, now: Instant) -> bool {
        let trial_at = self.trial_at.load(Relaxed);
        trial_at == 0 || trial_at <= millis(now)
    }

    pub(super) fn answers(&self) -> u32 {
        self.answers.load(Relaxed)
    }

    pub(super) fn pass_over_until(&self, end: Instant) {
        self.trial_at.store(millis(end).max(1), Relaxed);
    }

    pub(super) fn begin(&self, now: Instant) -> Baseline {
        let trial_at = self.trial_at.load(Relaxed);
        let was_ejected = trial_at != 0;
        let claim = || {
            let next = millis(now + TRIAL_LIMIT);
            self.trial_at.compare_exchange(trial_at, next, Relaxed, Relaxed).is_ok()
        };
        let is_trial = was_ejected && trial_at <= millis(now) && claim();
        Baseline { answers: self.answers(), was_ejected, is_trial }
    }

    /// Says whether the answer has ended an ejection.
    pub(super) fn note_answer(&self, baseline: Baseline) -> bool {
        self.answers.store(self.answers().wrapping_add(1), Relaxed);
        !self.is_in_service() && self.restore(baseline)
    }

    #[cold]
    fn restore(&self, baseline: Baseline) -> bool {
        let mut history = self.history();
        // A pod that is shutting down refuses connections while it finishes its requests.
        if history.was_unreachable && !baseline.was_ejected {
            return false;
        }
        self.trial_at.store(0, Relaxed);
        history.uncount()
    }

    /// Lets the next attempt be the trial, if this one was and has shown nothing.
    pub(super) fn note_nothing(&self, baseline: Baseline) {
        if baseline.is_trial {
            _ = self.trial_at.fetch_update(Relaxed, Relaxed, |at| (at != 0).then_some(1));
        }
    }

    /// Gives the length of the ejection, if the failure has caused one.
    pub(super) fn note_fault(
        &self,
        baseline: Baseline,
        fault: Fault,
        peers: impl FnOnce() -> Peers,
        now: Instant,
    ) -> Option<Duration> {
        let (mut history, answers) = (self.history(), self.answers());
        let is_in_service = self.is_in_service();
        // Attempts that were under way at the ejection fail later, and tell nothing new.
        if !is_in_service && !baseline.is_trial {
            return None;
        }
        // An endpoint that has answered other requests meanwhile is alive.
        if is_in_service && fault != Fault::Unreachable && answers != baseline.answers {
            return None;
        }
        let peers = peers();
        if is_in_service && !history.add(fault, answers, peers) {
            return None;
        }
        let earlier =
            history.ejection.filter(|(at, _)| !is_in_service || now - *at < FORGOTTEN_AFTER);
        let length = earlier.map_or(SHORTEST, |(_, length)| LONGEST.min(2 * length));
        history.ejection = Some((now, length));
        (history.weight, history.was_unreachable) = (0, fault == Fault::Unreachable);
        self.pass_over_until(now + length);
        peers.has_one_in_service.then(|| {
            history.count();
            length
        })
    }

    /// As [`Self::note_fault`] under nginx's `max_fails`, where all failures weigh alike and an
    /// answer does not reset their count.
    pub(super) fn count_failure(
        &self,
        baseline: Baseline,
        EndpointLimits { max_fails, fail_timeout, .. }: EndpointLimits,
        now: Instant,
    ) -> Option<Duration> {
        let (mut history, is_in_service) = (self.history(), self.is_in_service());
        if max_fails == 0 || (!is_in_service && !baseline.is_trial) {
            return None;
        }
        if history.first_failure.is_none_or(|at| now - at > fail_timeout) {
            (history.first_failure, history.weight) = (Some(now), 0);
        }
        history.weight += 1;
        if is_in_service && history.weight < max_fails {
            return None;
        }
        // Only the trial ends the ejection, and not an answer to an earlier request.
        (history.first_failure, history.was_unreachable) = (None, true);
        self.pass_over_until(now + fail_timeout);
        history.count();
        Some(fail_timeout)
    }

    fn history(&self) -> MutexGuard<'_, History> {
        self.history.get_or_init(Box::default).lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl History {
    /// Adds a failure, and says whether there are enough for an ejection.
    fn add(&mut self, fault: Fault, answers: u32, peers: Peers) -> bool {
        if self.weight == 0 || self.answers != answers {
            (self.weight, self.answers, self.peer_answers) = (0, answers, peers.answers);
        }
        self.weight = self.weight.saturating_add(fault.weight());
        self.weight >= EJECTING_WEIGHT
            && (fault != Fault::Abandoned || self.peer_answers != peers.answers)
    }

    fn count(&mut self) {
        EJECTIONS.fetch_add(1, Relaxed);
        if !std::mem::replace(&mut self.is_counted, true) {
            EJECTED.fetch_add(1, Relaxed);
        }
    }

    fn uncount(&mut self) -> bool {
        let was_counted = std::mem::take(&mut self.is_counted);
        if was_counted {
            EJECTED.fetch_sub(1, Relaxed);
        }
        was_counted
    }
}

impl Drop for History {
    fn drop(&mut self) {
        self.uncount();
    }
}
