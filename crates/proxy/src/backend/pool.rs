//! One worker's pool of idle backend connections. They are keyed by destination, not by rule, so a
//! table update does not affect them.
//!
//! `upstream-keepalive-connections` does not count one connection to each further destination.
//! Otherwise round robin over more pods than that would close each connection just before its turn.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::time::Instant;

use foldhash::HashMap;
use hawsepipe_routing::table::Pooling;

use super::connection::{BackendConnection, Destination, IdleConnection};
use crate::capacity;

type Queues = HashMap<Destination, VecDeque<IdleConnection>>;

pub(crate) struct Pool {
    /// Each queue is last in, first out, so that surplus idle connections time out and close.
    connections: RefCell<Queues>,
    count: Cell<usize>,
    /// The most connections that are kept beyond the setting.
    max_extra: usize,
}

impl Pool {
    /// The pool of one of so many `workers`. Together, they keep at most one extra connection for
    /// every four that clients may have.
    pub(crate) fn new(workers: usize) -> Self {
        let max_extra = usize::try_from(capacity::max_connections() / 4).unwrap_or(usize::MAX);
        Self {
            connections: RefCell::default(),
            count: 0.into(),
            max_extra: max_extra / workers.max(1),
        }
    }

    /// An idle HTTP/1 connection, or a share of an HTTP/2 one.
    pub(crate) fn take(
        &self,
        destination: &Destination,
        pooling: &Pooling,
        now: Instant,
    ) -> Option<Box<BackendConnection>> {
        let mut connections = self.connections.borrow_mut();
        let connections = connections.get_mut(destination)?;
        if destination.http2 {
            return connections.iter().find_map(|idle| match idle {
                IdleConnection::Ready(connection)
                    if connection.is_fit(pooling, now) && !connection.is_silent(now) =>
                {
                    connection.share()
                }
                _ => None,
            });
        }
        std::iter::from_fn(|| connections.pop_back())
            .inspect(|_| self.count.update(|count| count - 1))
            .find_map(|idle| idle.wake(destination, pooling, now))
    }

    /// Lets other requests share a new connection, if it is one that can be shared.
    pub(crate) fn share(&self, connection: &BackendConnection, pooling: &Pooling) {
        if let Some(share) = connection.share() {
            self.keep(connection.destination.clone(), IdleConnection::Ready(share), pooling);
        }
    }

    /// Takes a connection back after a complete exchange.
    pub(crate) fn put(&self, mut connection: Box<BackendConnection>, pooling: &Pooling) {
        let now = Instant::now();
        if connection.rest(now) && connection.is_fit(pooling, now) {
            let destination = connection.destination.clone();
            if let Some(idle) = IdleConnection::after_request(connection) {
                self.keep(destination, idle, pooling);
            }
        }
    }

    fn keep(&self, destination: Destination, idle: IdleConnection, pooling: &Pooling) {
        // The pool of probes is never swept, so it must not even get an empty queue.
        if pooling.max_idle == 0 {
            return;
        }
        let mut connections = self.connections.borrow_mut();
        connections.entry(destination).or_default().push_back(idle);
        self.count.update(|count| count + 1);
        if self.count.get() > pooling.max_idle && self.evict(&mut connections, pooling.max_idle) {
            self.count.update(|count| count - 1);
        }
    }

    /// Closes a connection if there are too many: the oldest of a destination that has several, or
    /// else a random one, which is less often the next in turn than the oldest is.
    fn evict(&self, connections: &mut Queues, max_idle: usize) -> bool {
        let extra = connections.len().saturating_sub(1).min(self.max_extra);
        if self.count.get() - max_idle <= extra {
            return false;
        }
        let several = connections.values_mut().filter(|queue| queue.len() > 1);
        if let Some(queue) = several.min_by_key(|queue| queue.front().map(IdleConnection::used_at))
        {
            return queue.pop_front().is_some();
        }
        let mut single = connections.values_mut().filter(|queue| !queue.is_empty());
        single.nth(fastrand::usize(..self.count.get())).and_then(VecDeque::pop_front).is_some()
    }

    /// Drops the connections that are too old, and those that their backends have closed, parks
    /// the idle ones, and says how many are left.
    pub(crate) fn sweep(&self, pooling: &Pooling) -> usize {
        let (now, mut connections) = (Instant::now(), self.connections.borrow_mut());
        connections.retain(|_, queue| {
            let idle = std::mem::take(queue).into_iter();
            *queue = idle.filter_map(|idle| idle.sweep(pooling, now)).collect();
            !queue.is_empty()
        });
        self.count.set(connections.values().map(VecDeque::len).sum());
        self.count.get()
    }
}
