//! Sharing a worker between hosts whose requests need much CPU time, and all the others.
//!
//! Costly work is cut into short steps. Each step [waits](Turns::wait) for its turn, and is then
//! [charged](Turns::charge). Once the steps add up to a turn, the rest queue until the worker has
//! polled for I/O and served what was ready. The queue goes round the hosts, so a host gains nothing
//! by having more requests. A waiter holds nothing, so one that is never polled again blocks nobody.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use foldhash::HashMap;
use tokio::sync::{Semaphore, oneshot};
use tokio::time::Instant;

use crate::system::tasks;

/// How much costly work runs between two polls for I/O. If the worker's other requests take longer
/// than this, a turn is as long as theirs, so that costly work is not starved.
const TURN: Duration = Duration::from_millis(1);
const MAX_TURN: Duration = Duration::from_millis(5);
/// A request needs several polls for I/O to get through. After a turn that overran, costly work
/// pauses for half of its length, up to this long.
const MAX_PAUSE: Duration = Duration::from_millis(10);
/// A step up to this long costs about as much as the rest of a request.
pub(crate) const FREE: Duration = Duration::from_micros(100);
/// The threads of one worker for steps that cannot be made short. A host gets one of them.
pub(crate) const OFFLOAD_THREADS: usize = 2;

/// One worker's queue of costly work.
pub(crate) struct Turns {
    /// What has been charged in this turn.
    spent: Cell<Duration>,
    /// A turn has been used up, and [`Self::dispatch`] is running.
    is_contended: Cell<bool>,
    /// The waiters of each host that has been charged since then.
    queues: RefCell<HashMap<Arc<str>, VecDeque<oneshot::Sender<()>>>>,
    /// The hosts that have waiters, the next one first.
    order: RefCell<VecDeque<Arc<str>>>,
    threads: Semaphore,
    /// A permit for each host that has work for those threads.
    offloading: RefCell<HashMap<Arc<str>, Weak<Semaphore>>>,
}

impl Turns {
    pub(crate) fn new() -> Rc<Self> {
        Rc::new(Self {
            spent: Cell::default(),
            is_contended: Cell::default(),
            queues: RefCell::default(),
            order: RefCell::default(),
            threads: Semaphore::new(OFFLOAD_THREADS),
            offloading: RefCell::default(),
        })
    }

    /// Whether costly work is queueing, and `host` has caused some of it.
    #[inline]
    pub(crate) fn is_holding_back(&self, host: &str) -> bool {
        self.is_contended.get() && self.queues.borrow().contains_key(host)
    }

    /// Waits until `host` may do a step of costly work.
    pub(crate) async fn wait(&self, host: &Arc<str>) {
        if !self.is_contended.get() {
            return;
        }
        let (wake, woken) = oneshot::channel();
        {
            let mut queues = self.queues.borrow_mut();
            let queue = queues.entry(Arc::clone(host)).or_default();
            if queue.is_empty() {
                self.order.borrow_mut().push_back(Arc::clone(host));
            }
            queue.push_back(wake);
        }
        _ = woken.await;
    }

    /// Notes that `host` has held the worker for this long.
    pub(crate) fn charge(self: &Rc<Self>, host: &Arc<str>, cost: Duration) {
        self.spent.update(|spent| spent.saturating_add(cost));
        if self.spent.get() >= TURN && !self.is_contended.replace(true) {
            tasks::spawn(Rc::clone(self).dispatch());
        }
        if self.is_contended.get() {
            self.queues.borrow_mut().entry(Arc::clone(host)).or_default();
        }
    }

    /// As [`Self::charge`], but nothing is charged for a step that was [`FREE`].
    #[inline]
    pub(crate) fn charge_if_costly(self: &Rc<Self>, host: &Arc<str>, cost: Duration) {
        if cost > FREE {
            self.charge(host, cost);
        }
    }

    /// Runs a short `step` on the worker, in its turn.
    pub(crate) async fn run<T>(self: &Rc<Self>, host: &Arc<str>, step: impl FnOnce() -> T) -> T {
        self.wait(host).await;
        let began = Instant::now();
        let outcome = step();
        self.charge(host, began.elapsed());
        outcome
    }

    /// Runs a `step` that may be long on another thread. `None` if it panicked.
    pub(crate) async fn offload<T: Send + 'static>(
        self: &Rc<Self>,
        host: &Arc<str>,
        step: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        let (turns, own) = (Rc::clone(self), self.permit_of(host));
        let (done, outcome) = oneshot::channel();
        // The permits are held by a task of their own, since a body is not polled while its client
        // does not read.
        tasks::spawn(async move {
            let _permits = (own.acquire().await, turns.threads.acquire().await);
            if !done.is_closed() {
                _ = tokio::task::spawn_blocking(move || tasks::contain(|| _ = done.send(step())))
                    .await;
            }
        });
        outcome.await.ok()
    }

    fn permit_of(&self, host: &Arc<str>) -> Rc<Semaphore> {
        let mut offloading = self.offloading.borrow_mut();
        offloading.get(host).and_then(Weak::upgrade).unwrap_or_else(|| {
            offloading.retain(|_, permit| permit.strong_count() > 0);
            let permit = Rc::new(Semaphore::new(1));
            offloading.insert(Arc::clone(host), Rc::downgrade(&permit));
            permit
        })
    }

    /// Hands out turns, until one is not used up.
    async fn dispatch(self: Rc<Self>) {
        let mut length = TURN;
        while self.spent.get() >= length {
            let (began, spent) = (Instant::now(), self.spent.take());
            if spent > length + 2 * TURN {
                tokio::time::sleep((spent / 2).min(MAX_PAUSE)).await;
                length = TURN;
            } else {
                // Unlike a task that wakes itself, this resumes only after a poll for I/O.
                tokio::task::yield_now().await;
                length = began.elapsed().clamp(TURN, MAX_TURN);
            }
            while self.spent.get() < length && self.wake_next() {
                let_ready_tasks_run().await;
            }
        }
        self.is_contended.set(false);
        self.queues.take();
    }

    /// Wakes the first waiter of the next host, and says whether there was one.
    fn wake_next(&self) -> bool {
        let (mut order, mut queues) = (self.order.borrow_mut(), self.queues.borrow_mut());
        let Some(host) = order.pop_front() else { return false };
        if let Some(queue) = queues.get_mut(&host) {
            _ = queue.pop_front().map(|wake| wake.send(()));
            order.extend((!queue.is_empty()).then_some(host));
        }
        true
    }
}

/// Goes to the back of the run queue, behind the task that was just woken.
async fn let_ready_tasks_run() {
    let mut has_yielded = false;
    poll_fn(|cx| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures_util::FutureExt;
    use tokio::runtime::{Builder, LocalOptions};
    use tokio::task::spawn_local;

    use super::*;

    fn on_a_worker(test: impl Future<Output = ()>) {
        let mut builder = Builder::new_current_thread();
        builder.enable_all().build_local(LocalOptions::default()).unwrap().block_on(test);
    }

    #[test]
    fn a_host_with_many_steps_delays_another_by_one_of_them() {
        on_a_worker(async {
            let (turns, done) = (Turns::new(), Rc::new(RefCell::new(Vec::new())));
            let steps = std::iter::repeat_n("busy", 50).chain(["other"]).map(|host| {
                let (turns, done) = (Rc::clone(&turns), Rc::clone(&done));
                spawn_local(async move {
                    turns.wait(&host.into()).await;
                    done.borrow_mut().push(host);
                    turns.charge(&host.into(), MAX_TURN);
                })
            });
            for step in steps.collect::<Vec<_>>() {
                step.await.unwrap();
            }
            assert_eq!(done.borrow().iter().position(|host| *host == "other"), Some(2));
        });
    }

    #[test]
    fn a_waiter_that_is_never_polled_again_blocks_nobody() {
        on_a_worker(async {
            let (turns, host) = (Turns::new(), "busy".into());
            turns.charge(&host, TURN);
            assert!(turns.is_holding_back("busy") && !turns.is_holding_back("other"));
            let mut stalled = pin!(turns.wait(&host));
            let mut offloaded = pin!(turns.offload(&host, || 1));
            assert_eq!((&mut stalled).now_or_never(), None);
            assert_eq!((&mut offloaded).now_or_never(), None);
            assert_eq!(turns.run(&host, || 2).await, 2);
            assert_eq!(turns.offload(&host, || 3).await, Some(3));
        });
    }

    #[test]
    fn one_host_cannot_take_all_threads() {
        on_a_worker(async {
            let (turns, mut held) = (Turns::new(), Vec::new());
            for _ in 0..=OFFLOAD_THREADS {
                let (turns, (release, blocked)) = (Rc::clone(&turns), oneshot::channel::<()>());
                held.push(release);
                spawn_local(async move {
                    turns.offload(&"busy".into(), || blocked.blocking_recv()).await
                });
            }
            tokio::task::yield_now().await;
            assert_eq!(turns.offload(&"other".into(), || 1).await, Some(1));
        });
    }
}
