//! One worker's connections that are kept for reuse. They belong to addresses, not to routes, so
//! no change of the table touches them.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::time::Instant;

use foldhash::HashMap;
use hawsepipe_routing::settings::Pooling;

use super::link::{Destination, Link, Spare};

#[derive(Default)]
pub(crate) struct Pool {
    /// The one used last is at the back and is taken first, so that spare ones grow old and close.
    links: RefCell<HashMap<Destination, VecDeque<Spare>>>,
    count: Cell<usize>,
}

impl Pool {
    /// An idle HTTP/1 connection, or a share of an HTTP/2 one.
    pub(super) fn take(
        &self,
        destination: &Destination,
        pooling: &Pooling,
        now: Instant,
    ) -> Option<Box<Link>> {
        let mut links = self.links.borrow_mut();
        let links = links.get_mut(destination)?;
        if destination.http2 {
            return links.iter().find_map(|spare| match spare {
                Spare::Ready(link) if link.is_fit(pooling, now) => link.share(),
                _ => None,
            });
        }
        std::iter::from_fn(|| links.pop_back())
            .inspect(|_| self.count.update(|count| count - 1))
            .find_map(|spare| spare.wake(destination, pooling, now))
    }

    /// Lets other requests share a new connection, if it is one that can be shared.
    pub(super) fn share(&self, link: &Link, pooling: &Pooling) {
        if let Some(share) = link.share() {
            self.keep(share, pooling);
        }
    }

    /// Takes a connection back after a complete exchange.
    pub(super) fn put(&self, mut link: Box<Link>, pooling: &Pooling) {
        let now = Instant::now();
        if link.rest(now) && link.is_fit(pooling, now) {
            self.keep(link, pooling);
        }
    }

    fn keep(&self, link: Box<Link>, pooling: &Pooling) {
        let mut links = self.links.borrow_mut();
        links.entry(link.destination.clone()).or_default().push_back(Spare::Ready(link));
        self.count.update(|count| count + 1);
        if self.count.get() > pooling.max_idle {
            let queues = links.values_mut().filter(|queue| !queue.is_empty());
            let oldest = queues.min_by_key(|queue| queue.front().map(Spare::used_at));
            if oldest.and_then(VecDeque::pop_front).is_some() {
                self.count.update(|count| count - 1);
            }
        }
    }

    /// Drops the connections that are too old, and those that their backends have closed, parks
    /// the idle ones, and says how many are left.
    pub(crate) fn sweep(&self, pooling: &Pooling) -> usize {
        let (now, mut links) = (Instant::now(), self.links.borrow_mut());
        links.retain(|_, queue| {
            let spares = std::mem::take(queue).into_iter();
            *queue = spares.filter_map(|spare| spare.look_after(pooling, now)).collect();
            !queue.is_empty()
        });
        self.count.set(links.values().map(VecDeque::len).sum());
        self.count.get()
    }
}
