//! Which endpoints of a backend are in service, by the verdicts of its active health check.
//!
//! An endpoint that fails is taken out of the list that the balancer reads, as if it had been
//! deleted. So every balancer and fallback treats it alike, and a request never looks at a verdict.
//!
//! Endpoints come and go without a new table, so the proxy learns of those to probe from a queue.

use std::net::SocketAddr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use super::{ActiveCheck, Backend, Endpoint, Exclusive};

/// Whether this process sends probes. One that only inspects a table does not, and there a
/// mandatory check holds no endpoint back.
static IS_PROBING: AtomicBool = AtomicBool::new(false);
static UNHEALTHY: AtomicU64 = AtomicU64::new(0);
/// The endpoints that nothing probes yet, and the task that waits for them.
static UNCLAIMED: Mutex<(Vec<ProbeTarget>, Option<Waker>)> = Mutex::new((Vec::new(), None));

/// What a backend does beyond balancing. Rules share a backend only if they agree on all of it.
#[derive(Debug, Clone, Default)]
pub struct BackendOptions {
    /// Its active health check.
    pub check: Option<Arc<ActiveCheck>>,
    /// The share of an endpoint that is new or has recovered grows over this time. Hashes and
    /// sticky sessions ignore it.
    pub slow_start: Duration,
    /// It takes the requests for which no endpoint is left.
    pub backup: Option<Arc<Backend>>,
    /// Present if it belongs to one upstream alone.
    pub exclusive: Option<Exclusive>,
}

impl PartialEq for BackendOptions {
    fn eq(&self, other: &Self) -> bool {
        let backup = |it: &Self| it.backup.as_ref().map(Arc::as_ptr);
        (&self.check, self.slow_start, backup(self))
            == (&other.check, other.slow_start, backup(other))
            && self.exclusive == other.exclusive
    }
}

/// The options of a backend that has any, and all its endpoints, in service or not.
#[derive(Debug)]
pub(super) struct Roster {
    pub(super) options: BackendOptions,
    backend: Weak<Backend>,
    /// Sorted by address. The lock is held while the balancer's list is made from it.
    members: Mutex<Vec<Member>>,
    /// No table has the backend any more, so its check has ended.
    is_retired: AtomicBool,
}

#[derive(Debug)]
struct Member {
    endpoint: Arc<Endpoint>,
    verdict: Verdict,
    /// The probes in a row that have contradicted the verdict.
    streak: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Verdict {
    /// It has not been probed yet.
    Unknown,
    /// It has not been probed yet. The value says whether it was in service under the backend's
    /// previous options.
    Inherited(bool),
    Healthy,
    Unhealthy,
}

impl Member {
    fn set(&mut self, verdict: Verdict) {
        match (std::mem::replace(&mut self.verdict, verdict), verdict) {
            (before, after) if before == after => {}
            (Verdict::Unhealthy, _) => _ = UNHEALTHY.fetch_sub(1, Relaxed),
            (_, Verdict::Unhealthy) => _ = UNHEALTHY.fetch_add(1, Relaxed),
            _ => {}
        }
        self.streak = 0;
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.set(Verdict::Unknown);
    }
}

impl Roster {
    pub(super) fn new(options: BackendOptions, backend: Weak<Backend>) -> Self {
        Self { options, backend, members: Mutex::default(), is_retired: false.into() }
    }

    /// Every endpoint, and whether the balancer has it.
    pub(super) fn listed(&self) -> Vec<(Arc<Endpoint>, bool)> {
        self.members().iter().map(|it| (Arc::clone(&it.endpoint), self.serves(it))).collect()
    }

    /// Replaces the endpoints. `addresses` are sorted.
    pub(super) fn set_addresses(&self, backend: &Backend, addresses: &[SocketAddr]) {
        let (mut members, now) = (self.members(), Instant::now());
        if members.iter().map(|it| &it.endpoint.address).eq(addresses) {
            return;
        }
        let (is_first, mean) = (members.is_empty(), backend.endpoints.load().mean_average(now));
        let mut old = std::mem::take(&mut *members).into_iter().peekable();
        let mut added = Vec::new();
        for &address in addresses {
            while old.next_if(|it| it.endpoint.address < address).is_some() {}
            members.push(old.next_if(|it| it.endpoint.address == address).unwrap_or_else(|| {
                let mut endpoint = Endpoint::new(address, mean, now);
                let is_measured = self.options.exclusive.as_ref().is_some_and(|it| it.is_measured);
                endpoint.statistics = is_measured.then(Box::default);
                let endpoint = Arc::new(endpoint);
                if !is_first {
                    endpoint.begin_slow_start(now);
                }
                added.push(Arc::downgrade(&endpoint));
                Member { endpoint, verdict: Verdict::Unknown, streak: 0 }
            }));
        }
        self.publish(backend, &members, true);
        drop(members);
        if self.check().is_some() {
            let backend = &self.backend;
            enqueue(added.into_iter().map(|it| ProbeTarget(Weak::clone(backend), it)));
        }
    }

    /// Until their first probes, the endpoints are in service if they are in `earlier`'s.
    pub(super) fn inherit(&self, backend: &Backend, earlier: &Backend) {
        let in_service = earlier.addresses();
        let mut members = self.members();
        for member in members.iter_mut().filter(|it| it.verdict == Verdict::Unknown) {
            member.set(Verdict::Inherited(
                in_service.binary_search(&member.endpoint.address).is_ok(),
            ));
        }
        self.publish(backend, &members, true);
    }

    /// Ends the check, and forgets its verdicts.
    pub(super) fn retire(&self, backend: &Backend) {
        let mut members = self.members();
        self.is_retired.store(true, Relaxed);
        for member in members.iter_mut() {
            member.set(Verdict::Unknown);
        }
        self.publish(backend, &members, false);
    }

    /// Its check, unless that has ended.
    fn check(&self) -> Option<&Arc<ActiveCheck>> {
        self.options.check.as_ref().filter(|_| !self.is_retired.load(Relaxed))
    }

    fn serves(&self, member: &Member) -> bool {
        let Some(check) = self.check() else { return true };
        match member.verdict {
            Verdict::Unknown => !check.is_mandatory || !IS_PROBING.load(Relaxed),
            Verdict::Inherited(was_in_service) => was_in_service,
            Verdict::Healthy => true,
            Verdict::Unhealthy => false,
        }
    }

    fn publish(&self, backend: &Backend, members: &[Member], prepares_ring: bool) {
        let serving = members.iter().filter(|it| self.serves(it));
        backend.store(serving.map(|it| Arc::clone(&it.endpoint)).collect(), prepares_ring);
    }

    fn members(&self) -> MutexGuard<'_, Vec<Member>> {
        self.members.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// An endpoint that is to be probed for as long as it is listed and its backend is in use.
#[derive(Debug)]
pub struct ProbeTarget(Weak<Backend>, Weak<Endpoint>);

impl ProbeTarget {
    /// Its address and its check; `None` once it is gone.
    pub fn current(&self) -> Option<(SocketAddr, Arc<ActiveCheck>)> {
        let (backend, endpoint) = (self.0.upgrade()?, self.1.upgrade()?);
        let roster = backend.roster.as_ref()?;
        self.position(&roster.members(), endpoint.address)?;
        Some((endpoint.address, Arc::clone(roster.check()?)))
    }

    /// Notes the outcome of a probe. If that takes the endpoint out or brings it back, gives its
    /// backend.
    pub fn note(&self, has_passed: bool, now: Instant) -> Option<Arc<Backend>> {
        let (backend, endpoint) = (self.0.upgrade()?, self.1.upgrade()?);
        let roster = backend.roster.as_ref()?;
        let (mut members, check) = (roster.members(), roster.check()?);
        let position = self.position(&members, endpoint.address)?;
        let member = members.get_mut(position)?;
        let (before, was_serving) = (member.verdict, roster.serves(member));
        let needed = match before {
            _ if has_passed == was_serving => 0,
            Verdict::Unknown | Verdict::Inherited(_) if has_passed => 1,
            Verdict::Inherited(_) if check.is_mandatory => 1,
            _ if has_passed => check.passes,
            _ => check.fails,
        };
        member.streak += 1;
        if let Some(mut statistics) = endpoint.statistics() {
            statistics.probes += 1;
            statistics.failed_probes += u64::from(!has_passed);
            let turns = !has_passed && before != Verdict::Unhealthy && member.streak >= needed;
            statistics.times_unhealthy += u64::from(turns);
        }
        if member.streak < needed {
            return None;
        }
        member.set(if has_passed { Verdict::Healthy } else { Verdict::Unhealthy });
        if has_passed != was_serving {
            endpoint.begin_slow_start(now);
            // Many verdicts may change at once, so a hash ring is left to the next request.
            roster.publish(&backend, &members, false);
        }
        drop(members);
        (has_passed == (before == Verdict::Unhealthy)).then_some(backend)
    }

    fn position(&self, members: &[Member], address: SocketAddr) -> Option<usize> {
        let position = members.binary_search_by_key(&address, |it| it.endpoint.address).ok()?;
        (Arc::as_ptr(&members.get(position)?.endpoint) == self.1.as_ptr()).then_some(position)
    }
}

fn unclaimed() -> MutexGuard<'static, (Vec<ProbeTarget>, Option<Waker>)> {
    UNCLAIMED.lock().unwrap_or_else(PoisonError::into_inner)
}

fn enqueue(targets: impl Iterator<Item = ProbeTarget>) {
    let (queue, waker) = &mut *unclaimed();
    queue.extend(targets);
    waker.take().into_iter().for_each(Waker::wake);
}

/// Says that this process sends probes, so that mandatory checks hold endpoints back. It must come
/// before the first build, or an endpoint could inherit a place in service that no probe gave it.
pub fn begin_probing() {
    IS_PROBING.store(true, Relaxed);
}

/// Takes the endpoints that have come since the last call. The caller is to probe them.
pub fn poll_probe_targets(cx: &mut Context<'_>) -> Poll<Vec<ProbeTarget>> {
    let (queue, waker) = &mut *unclaimed();
    if queue.is_empty() {
        *waker = Some(cx.waker().clone());
        return Poll::Pending;
    }
    Poll::Ready(std::mem::take(queue))
}

/// How many endpoints fail their active health checks.
pub fn unhealthy_endpoints() -> u64 {
    UNHEALTHY.load(Relaxed)
}
