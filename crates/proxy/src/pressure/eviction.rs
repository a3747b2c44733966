//! Choosing the connections and streams that give way: the longest idle, or the longest stalled.
//!
//! Each runs as a task under [`evictable`]. Code that makes such a task wait for its peer calls
//! [`mark`] during the poll. Tasks take turns on one thread, so the mark is that task's.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use slab::Slab;

/// The state of a task that has no mark, and so is at work or waits for a backend.
const UNMARKED: u64 = 0;

static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
static REGISTRY: Mutex<Registry> =
    Mutex::new(Registry { slots: Slab::new(), candidates: [Vec::new(), Vec::new()] });
static REGISTERED: AtomicUsize = AtomicUsize::new(0);
static TOTALS: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];

thread_local! {
    /// The mark of the task that is being polled.
    static MARK: Cell<Option<(Kind, Instant)>> = const { Cell::new(None) };
    /// The state in which that task was chosen to give way, if it was.
    static CHOSEN_IN: Cell<u64> = const { Cell::new(UNMARKED) };
    static IS_SHEDDING: Cell<bool> = const { Cell::new(false) };
}

/// Why a task waits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Its connection has no request.
    Idle,
    /// It holds part of a transfer that its peer does not move on.
    Stalled,
}

struct Registry {
    slots: Slab<Slot>,
    /// For each kind, the oldest tasks at the last search, the very oldest last: their states and
    /// keys. Any task that is marked later is younger, so one search serves many evictions.
    candidates: [Vec<(u64, usize)>; 2],
}

struct Slot {
    states: Arc<States>,
    task: Waker,
}

#[derive(Default)]
struct States {
    present: AtomicU64,
    chosen_in: AtomicU64,
}

/// A task's place in the registry.
struct Registration {
    key: usize,
    states: Arc<States>,
}

impl Registration {
    fn new(task: &Waker) -> Self {
        let states = Arc::<States>::default();
        let key = registry().slots.insert(Slot { states: Arc::clone(&states), task: task.clone() });
        REGISTERED.fetch_add(1, Relaxed);
        Self { key, states }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let _slot = registry().slots.try_remove(self.key);
        REGISTERED.fetch_sub(1, Relaxed);
    }
}

fn registry() -> MutexGuard<'static, Registry> {
    crate::system::lock(&REGISTRY)
}

/// A kind and a time as one number, which grows with the time and is never [`UNMARKED`].
fn state(kind: Kind, since: Instant) -> u64 {
    let age = since.saturating_duration_since(*EPOCH);
    ((age.as_secs() + 1) << 31) | (u64::from(age.subsec_nanos()) << 1) | kind as u64
}

/// Fixes the time that states count from. No connection may be older.
pub(super) fn start() {
    LazyLock::force(&EPOCH);
}

/// Notes that the present task has been waiting since `since`. If it is chosen, it is dropped.
pub(crate) fn mark(kind: Kind, since: Instant) {
    MARK.set(Some((kind, since)));
}

/// As [`mark`] for an idle connection. If that is chosen, this is ready, and the caller closes it.
pub(crate) fn poll_idle(since: Instant) -> Poll<()> {
    if CHOSEN_IN.get() != UNMARKED && CHOSEN_IN.replace(UNMARKED) == state(Kind::Idle, since) {
        count(Kind::Idle);
        return Poll::Ready(());
    }
    mark(Kind::Idle, since);
    Poll::Pending
}

/// Whether what is being dropped belongs to a stalled task that gives way.
pub(crate) fn is_shedding() -> bool {
    IS_SHEDDING.get()
}

/// Runs the future that `make` gives, unless it is chosen to give way. One that has moved on since
/// it was chosen is spared.
pub(crate) async fn evictable<F: Future>(make: impl FnOnce() -> F) {
    let mut task = pin!(Some(make()));
    let mut registration = None::<Registration>;
    poll_fn(|cx| {
        let chosen_in =
            registration.as_ref().map_or(UNMARKED, |it| it.states.chosen_in.load(Relaxed));
        CHOSEN_IN.set(chosen_in);
        MARK.set(None);
        if task.as_mut().as_pin_mut().is_none_or(|task| task.poll(cx).is_ready()) {
            return Poll::Ready(());
        }
        let mark = MARK.get();
        if mark.is_none() && registration.is_none() {
            return Poll::Pending;
        }
        let present = mark.map_or(UNMARKED, |(kind, since)| state(kind, since));
        if let Some((kind, _)) = mark.filter(|_| present == chosen_in) {
            count(kind);
            IS_SHEDDING.set(kind == Kind::Stalled);
            task.set(None);
            IS_SHEDDING.set(false);
            return Poll::Ready(());
        }
        let states = &registration.get_or_insert_with(|| Registration::new(cx.waker())).states;
        states.present.store(present, Relaxed);
        Poll::Pending
    })
    .await;
}

/// Chooses up to `count` tasks, of those that have waited for `at_least`, and says how many.
pub(crate) fn evict(kind: Kind, count: usize, at_least: Duration) -> usize {
    let Some(latest) = Instant::now().checked_sub(at_least).filter(|at| *at > *EPOCH) else {
        return 0;
    };
    let latest = state(kind, latest);
    let Registry { slots, candidates: [idle, stalled] } = &mut *registry();
    let candidates = if kind == Kind::Idle { idle } else { stalled };
    let is_new_choice = |slot: &Slot, state| {
        slot.states.present.load(Relaxed) == state && slot.states.chosen_in.load(Relaxed) != state
    };
    let (mut chosen, mut has_searched) = (0, false);
    while chosen < count {
        match candidates.pop() {
            Some((state, key)) => {
                if let Some(slot) =
                    slots.get(key).filter(|slot| state <= latest && is_new_choice(slot, state))
                {
                    slot.states.chosen_in.store(state, Relaxed);
                    slot.task.wake_by_ref();
                    chosen += 1;
                }
            }
            None if has_searched => break,
            None => {
                let states =
                    slots.iter().map(|(key, slot)| (slot.states.present.load(Relaxed), key));
                candidates
                    .extend(states.filter(|&(it, _)| {
                        it != UNMARKED && it <= latest && it & 1 == kind as u64
                    }));
                candidates.sort_unstable_by(|a, b| b.cmp(a));
                has_searched = true;
            }
        }
    }
    chosen
}

/// Counts something that has given way.
pub(crate) fn count(kind: Kind) {
    TOTALS.get(kind as usize).map(|total| total.fetch_add(1, Relaxed));
}

/// How many have given way, by [`Kind`].
pub(super) fn totals() -> [u64; 2] {
    TOTALS.each_ref().map(|total| total.load(Relaxed))
}

/// The connections and streams that have ever been marked, and are still open.
pub(super) fn registered() -> usize {
    REGISTERED.load(Relaxed)
}
