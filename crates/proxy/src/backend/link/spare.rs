//! A connection while it waits in a pool.
//!
//! hyper holds about 25 KB for an HTTP/1 connection, so one that stays idle is parked without it.

use std::rc::Rc;
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use hawsepipe_routing::settings::Pooling;
use tokio::io::AsyncReadExt;

use super::{Destination, Link, State, Usage, Wire};
use crate::stream::Stream;

const PARK_AFTER: Duration = Duration::from_millis(100);

pub(in crate::backend) enum Spare {
    Ready(Box<Link>),
    Parked(Parked),
}

impl Spare {
    pub(in crate::backend) fn used_at(&self) -> Instant {
        match self {
            Self::Ready(link) => link.usage.used_at.get(),
            Self::Parked(parked) => parked.usage.used_at.get(),
        }
    }

    /// The connection, if it is fit for another request.
    pub(in crate::backend) fn wake(
        self,
        destination: &Destination,
        pooling: &Pooling,
        now: Instant,
    ) -> Option<Box<Link>> {
        match self {
            Self::Ready(link) => link.is_fit(pooling, now).then_some(link),
            Self::Parked(parked) => {
                let Parked { stream, usage } = parked.if_fit(pooling, now)?;
                // HTTP/1 has no handshake, so this does not wait.
                Link::with_usage(stream, destination.clone(), usage).now_or_never()?.ok()
            }
        }
    }

    /// The same connection if it is still fit, and parked if it has been idle for long.
    pub(in crate::backend) fn look_after(self, pooling: &Pooling, now: Instant) -> Option<Self> {
        let is_cold = now - self.used_at() >= PARK_AFTER;
        let mut link = match self {
            Self::Ready(link) => link,
            Self::Parked(parked) => return parked.if_fit(pooling, now).map(Self::Parked),
        };
        link.drive(&mut Context::from_waker(Waker::noop()));
        if !link.is_fit(pooling, now) {
            None
        } else if is_cold && !link.destination.http2 {
            Parked::of(*link).map(Self::Parked)
        } else {
            Some(Self::Ready(link))
        }
    }
}

/// An idle HTTP/1 connection, without hyper.
pub(in crate::backend) struct Parked {
    stream: Stream,
    usage: Rc<Usage>,
}

impl Parked {
    /// Takes hyper from an idle HTTP/1 connection.
    fn of(link: Link) -> Option<Self> {
        let Wire::Http1 { state: State::Open(connection), .. } = link.wire else { return None };
        let parts = connection.into_parts();
        let stream = parts.io.into_inner().stream;
        parts.read_buf.is_empty().then_some(Self { stream, usage: link.usage })
    }

    /// An idle backend that has anything to say, or has hung up, takes no more requests.
    fn if_fit(mut self, pooling: &Pooling, now: Instant) -> Option<Self> {
        let is_silent = self.stream.read(&mut [0]).now_or_never().is_none();
        (is_silent && self.usage.is_within(pooling, now)).then_some(self)
    }
}
