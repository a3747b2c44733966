//! A connection while it waits in a pool.
//!
//! hyper holds about 25 KB for an HTTP/1 connection, so one that stays idle is *parked*: hyper's
//! state is dropped, and only the stream is kept. One that is new or seldom used is parked as soon
//! as its request ends, so that light traffic to thousands of endpoints holds little.

use std::rc::Rc;
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use hawsepipe_routing::table::Pooling;
use tokio::io::AsyncReadExt;

use super::{BackendConnection, Destination, Protocol, State, Usage};
use crate::net::stream::Stream;

const PARK_AFTER: Duration = Duration::from_millis(100);

pub(crate) enum IdleConnection {
    Ready(Box<BackendConnection>),
    Parked(Parked),
}

impl IdleConnection {
    /// A connection whose request has just ended; `None` if it is not fit for another.
    pub(crate) fn after_request(connection: Box<BackendConnection>) -> Option<Self> {
        if connection.is_in_demand {
            Some(Self::Ready(connection))
        } else {
            Parked::of(*connection).map(Self::Parked)
        }
    }

    pub(crate) fn used_at(&self) -> Instant {
        match self {
            Self::Ready(connection) => connection.usage.used_at.get(),
            Self::Parked(parked) => parked.usage.used_at.get(),
        }
    }

    /// The connection, if it is fit for another request.
    pub(crate) fn wake(
        self,
        destination: &Destination,
        pooling: &Pooling,
        now: Instant,
    ) -> Option<Box<BackendConnection>> {
        let is_in_demand = !self.is_cold(now);
        let mut connection = match self {
            Self::Ready(connection) => connection.is_fit(pooling, now).then_some(connection)?,
            Self::Parked(parked) => {
                let Parked { stream, usage } = parked.if_fit(pooling, now)?;
                // HTTP/1 has no handshake, so this does not wait.
                BackendConnection::with_usage(stream, destination.clone(), usage)
                    .now_or_never()?
                    .ok()?
            }
        };
        connection.is_in_demand = is_in_demand;
        Some(connection)
    }

    fn is_cold(&self, now: Instant) -> bool {
        now - self.used_at() >= PARK_AFTER
    }

    /// The same connection if it is still fit, and parked if it has been idle for long.
    pub(crate) fn sweep(self, pooling: &Pooling, now: Instant) -> Option<Self> {
        let is_cold = self.is_cold(now);
        let mut connection = match self {
            Self::Ready(connection) => connection,
            Self::Parked(parked) => return parked.if_fit(pooling, now).map(Self::Parked),
        };
        connection.drive(&mut Context::from_waker(Waker::noop()));
        if !connection.is_fit(pooling, now) {
            None
        } else if is_cold && !connection.destination.http2 {
            Parked::of(*connection).map(Self::Parked)
        } else {
            Some(Self::Ready(connection))
        }
    }
}

/// An idle HTTP/1 connection, without hyper.
pub(crate) struct Parked {
    stream: Stream,
    usage: Rc<Usage>,
}

impl Parked {
    /// Drops hyper's state from an idle HTTP/1 connection, and keeps the stream.
    fn of(connection: BackendConnection) -> Option<Self> {
        // The rest of a request that was answered early would be lost with hyper's state.
        if connection.shared.is_writing.get() {
            return None;
        }
        let Protocol::Http1 { state: state @ State::Open(_), .. } = connection.protocol else {
            return None;
        };
        let (stream, _) = state.into_parts().filter(|(_, unused)| unused.is_empty())?;
        Some(Self { stream: stream.into_inner()?, usage: connection.usage })
    }

    /// The connection, unless it is past its limits, or the backend has closed it or sent bytes
    /// while it was idle.
    fn if_fit(mut self, pooling: &Pooling, now: Instant) -> Option<Self> {
        let is_silent = self.stream.read(&mut [0]).now_or_never().is_none();
        (is_silent && self.usage.is_within(pooling, now)).then_some(self)
    }
}

#[cfg(test)]
mod tests {
    use tokio::net::{TcpListener, TcpStream};

    use super::*;
    use crate::net::socket::Socket;

    #[tokio::test]
    async fn only_a_connection_that_was_soon_used_again_keeps_hypers_state() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let stream = Box::new(Socket::new(TcpStream::connect(address).await.unwrap()));
        let destination = Destination { address, tls: None, http2: false };
        let new = BackendConnection::over(stream, destination.clone()).await.unwrap();
        let mut idle = IdleConnection::after_request(new).unwrap();
        assert!(matches!(idle, IdleConnection::Parked(_)));

        let long = Duration::from_hours(1);
        let pooling = Pooling { max_idle: 1, max_requests: 1, max_age: long, idle_timeout: long };
        for (pause, is_parked) in [(Duration::ZERO, false), (PARK_AFTER, true)] {
            let now = idle.used_at() + pause;
            let connection = idle.wake(&destination, &pooling, now).unwrap();
            idle = IdleConnection::after_request(connection).unwrap();
            assert_eq!(matches!(idle, IdleConnection::Parked(_)), is_parked, "after {pause:?}");
        }
    }
}
