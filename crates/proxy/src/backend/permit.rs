//! The bound on a backend's requests in flight (a circuit breaker), so that one backend that hangs
//! leaves room for the others.
//!
//! A request in flight holds its client's connection, and often a descriptor for the backend. It
//! gets either only if that leaves some free, in proportion to what its backend holds already: its
//! *headroom*. That is never more than an eighth, so a backend that is alone can use the rest.

use std::cell::Cell;
use std::hash::BuildHasher;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::fast::FixedState;
use hawsepipe_routing::backend::{Active, Backend, InFlight};

use super::Failure;
use crate::capacity;
use crate::pressure::Level;

/// While memory is short, a backend gets no more requests than this without answering one. They
/// hold memory, and cannot be shed.
const MAX_UNANSWERED: u32 = 32;

/// The clients' connections that have a request in flight. An idle one can be closed to make room.
static BUSY_CONNECTIONS: AtomicU64 = AtomicU64::new(0);
/// The subrequests in flight, by a hash of their URL's host and port. Those can come from requests,
/// so the table has a fixed size, and services whose hashes collide share a bound.
static BY_AUTHORITY: [InFlight; 1024] = [const { InFlight::new() }; 1024];
static REFUSALS: AtomicU64 = AtomicU64::new(0);

/// How many requests, subrequests and TCP streams were refused because their backend had too many
/// in flight.
pub fn overload_refusals() -> u64 {
    REFUSALS.load(Relaxed)
}

#[cold]
pub(super) fn refuse() -> Failure {
    REFUSALS.fetch_add(1, Relaxed);
    Failure::Overloaded
}

/// Counts the permits of one client's connection.
#[derive(Clone, Default)]
pub(crate) struct ClientPermits(Rc<Cell<u32>>);

/// Counts a request, tunnel or TCP stream as in flight until it is dropped.
pub(crate) struct Permit {
    target: Target,
    /// Absent if no client waits for it.
    client: Option<ClientPermits>,
    /// How many descriptors a new connection for it must leave free.
    pub(crate) headroom: u32,
    /// Counts it at its endpoint too, if its balancer goes by that count.
    pub(crate) at_endpoint: Option<Active>,
}

enum Target {
    Backend(Arc<Backend>),
    Url(&'static InFlight),
}

impl Target {
    fn in_flight(&self) -> &InFlight {
        match self {
            Self::Backend(backend) => &backend.in_flight,
            Self::Url(count) => count,
        }
    }
}

impl Permit {
    pub(crate) fn for_backend(
        backend: &Arc<Backend>,
        client: &ClientPermits,
    ) -> Result<Self, Failure> {
        Self::acquire(Target::Backend(Arc::clone(backend)), Some(client))
    }

    pub(crate) fn for_url(
        host: &str,
        port: u16,
        client: Option<&ClientPermits>,
    ) -> Result<Self, Failure> {
        let hash = FixedState::default().hash_one((host, port));
        let index = usize::try_from(hash % BY_AUTHORITY.len() as u64).unwrap_or_default();
        Self::acquire(Target::Url(BY_AUTHORITY.get(index).ok_or(Failure::Overloaded)?), client)
    }

    fn acquire(target: Target, client: Option<&ClientPermits>) -> Result<Self, Failure> {
        let headroom = target.in_flight().begin();
        let permit = Self { target, client: client.cloned(), headroom, at_endpoint: None };
        if let Some(ClientPermits(count)) = client
            && count.replace(count.get() + 1) == 0
        {
            let (busy, limit) =
                (BUSY_CONNECTIONS.fetch_add(1, Relaxed), capacity::max_connections());
            if busy >= capacity::usable(limit, headroom) {
                return Err(refuse());
            }
        }
        if Level::Shed.is_reached() && permit.target.in_flight().unanswered() > MAX_UNANSWERED {
            return Err(refuse());
        }
        Ok(permit)
    }

    pub(crate) fn note_answer(&self) {
        self.target.in_flight().note_answer();
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.target.in_flight().end();
        if let Some(ClientPermits(count)) = &self.client
            && count.replace(count.get() - 1) == 1
        {
            BUSY_CONNECTIONS.fetch_sub(1, Relaxed);
        }
    }
}
