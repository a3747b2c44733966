//! Receiving a request's body.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use hawsepipe_routing::table::{BodyPolicy, HeaderNamePolicy};
use http::{HeaderName, StatusCode};
use http_body::{Body, Frame};
use tokio::time::timeout;

use super::spool::{Snapshot, Spool};
use crate::headers;
use crate::pressure::eviction::{self, Kind};

/// What went wrong with a request's body.
#[derive(Debug, Clone, Copy, thiserror::Error)]
pub(crate) enum BodyFault {
    #[error("the request's body is too large")]
    TooLarge,
    #[error("the request's body is malformed or cut short")]
    Broken,
    #[error("the request has gRPC's Content-Type, but its body is not made of gRPC's messages")]
    NotGrpc,
    #[error("the client stopped sending the request's body")]
    Stalled,
    #[error("a temporary file could not be read")]
    Unreadable,
}

impl BodyFault {
    pub(crate) fn status(self) -> StatusCode {
        match self {
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Broken => StatusCode::BAD_REQUEST,
            Self::NotGrpc => StatusCode::FORBIDDEN,
            Self::Stalled => StatusCode::REQUEST_TIMEOUT,
            Self::Unreadable => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }
}

/// A request's body as it comes from the client, whatever the protocol. It ends without an error
/// only if the request is complete.
pub(crate) type ClientBody = Pin<Box<dyn Body<Data = Bytes, Error = BodyFault>>>;

/// A request's body, before and after it is received.
#[derive(Default)]
pub(crate) struct Inbound {
    unread: Option<ClientBody>,
    payload: Payload,
    /// Some of it will never be read.
    is_abandoned: bool,
}

impl Inbound {
    pub(crate) fn new(body: Option<ClientBody>) -> Self {
        Self { unread: body, ..Self::default() }
    }

    /// Whether the body's declared length is over `limit`.
    pub(crate) fn exceeds(&self, limit: u64) -> bool {
        self.declared_length() > limit
    }

    /// The length that an unread body is known to have at least.
    pub(crate) fn declared_length(&self) -> u64 {
        self.unread.as_ref().map_or(0, |body| body.size_hint().lower())
    }

    /// Whether there is a body, and [`Self::receive`] has not been called.
    pub(crate) fn is_pending(&self) -> bool {
        self.unread.is_some()
    }

    /// Reads the whole body if the policy says so and there is room to hold it. Trailers with
    /// `reserved` names are dropped, and `received` counts the bytes.
    pub(crate) async fn receive(
        &mut self,
        policy: &BodyPolicy,
        reserved: Vec<HeaderName>,
        received: Rc<Cell<u64>>,
    ) -> Result<(), BodyFault> {
        let Some(body) = self.unread.take() else { return Ok(()) };
        let (length, limit) = (body.size_hint().exact(), policy.limit.unwrap_or(u64::MAX));
        let mut received = Received {
            held: Spool::new(policy.in_memory),
            length,
            gap_timeout: policy.timeout,
            rest: Some(RefCell::new(Rest { body, limit, received, reserved })),
        };
        // A declared length of zero is verified first, since the backend would take the head alone
        // for a complete request.
        if policy.buffered || length == Some(0) {
            received.hold(policy.max_buffered).await.inspect_err(|_| self.is_abandoned = true)?;
        }
        self.payload = Payload(Some(Rc::new(received)));
        Ok(())
    }

    /// A copy of the body that follows its reading; `None` if there is none left to read.
    pub(crate) fn tee(&mut self) -> Option<Self> {
        let (original, copy) = super::tee::split(self.unread.take()?);
        self.unread = Some(original);
        Some(Self::new(Some(copy)))
    }

    /// Has the body read through `wrap`, if it is [pending](Self::is_pending).
    pub(crate) fn wrap(&mut self, wrap: fn(ClientBody) -> ClientBody) {
        self.unread = self.unread.take().map(wrap);
    }

    /// What has been received.
    pub(crate) fn payload(&self) -> &Payload {
        &self.payload
    }

    /// Lets the request go on without a body.
    pub(crate) fn discard(&mut self) {
        *self = Self { is_abandoned: self.is_unread(), ..Self::default() };
    }

    /// Whether the client may still be sending.
    pub(crate) fn is_unread(&self) -> bool {
        self.unread.is_some() || self.is_abandoned || !self.payload.is_held()
    }
}

/// A request's body, if it has one.
#[derive(Clone, Default)]
pub(crate) struct Payload(pub(super) Option<Rc<Received>>);

/// A request's body: the buffered start, which can be resent, and the streamed rest, which cannot.
pub(super) struct Received {
    pub(super) held: Spool,
    pub(super) rest: Option<RefCell<Rest>>,
    pub(super) length: Option<u64>,
    pub(super) gap_timeout: Duration,
}

/// The part of a body that is still with the client.
pub(super) struct Rest {
    body: ClientBody,
    limit: u64,
    received: Rc<Cell<u64>>,
    /// Headers that guards have set, which no trailer may contradict.
    reserved: Vec<HeaderName>,
}

impl Payload {
    /// A short body of the proxy's own.
    pub(crate) async fn of(bytes: &[u8]) -> Self {
        let mut held = Spool::new(0);
        held.push(bytes).await;
        let length = Some(held.len());
        Self(Some(Rc::new(Received { held, rest: None, length, gap_timeout: Duration::ZERO })))
    }

    /// The body's first 64 KiB, unless they are in a file or have not been read.
    pub(crate) fn start(&self) -> Option<Bytes> {
        self.0.as_ref()?.held.start()
    }

    /// The first `most` bytes of what is here.
    pub(crate) fn snapshot(&self, most: usize) -> Snapshot {
        self.0.as_ref().map(|received| received.held.snapshot(most)).unwrap_or_default()
    }

    /// Keeps trailers with these names from the backend, if any are still to come.
    pub(crate) fn reserve<'a>(&self, names: impl Iterator<Item = &'a HeaderName>) {
        if let Some(rest) = self.0.as_ref().and_then(|received| received.rest.as_ref()) {
            rest.borrow_mut().reserved.extend(names.cloned());
        }
    }

    pub(crate) fn is_present(&self) -> bool {
        self.0.is_some()
    }

    /// Whether all of the body is here.
    pub(crate) fn is_held(&self) -> bool {
        self.0.as_ref().is_none_or(|received| received.rest.is_none())
    }

    /// The body's length, if it is known.
    pub(crate) fn length(&self) -> Option<u64> {
        self.0.as_ref().map_or(Some(0), |received| received.length)
    }

    /// Whether another attempt could send all of the body.
    pub(crate) fn can_be_sent_again(&self) -> bool {
        self.0.as_ref().is_none_or(|received| {
            let rest = received.rest.as_ref();
            rest.is_none_or(|rest| rest.borrow().received.get() == received.held.len())
        })
    }
}

impl Received {
    async fn hold(&mut self, most: u64) -> Result<(), BodyFault> {
        while let Some(rest) = &mut self.rest {
            let mut since = None;
            let next = poll_fn(|cx| {
                let polled = rest.get_mut().poll_frame(cx);
                if polled.is_pending() {
                    eviction::mark(Kind::Stalled, *since.get_or_insert_with(Instant::now));
                }
                polled
            });
            let frame = timeout(self.gap_timeout, next).await;
            let Some(frame) = frame.or(Err(BodyFault::Stalled))?.transpose()? else {
                (self.rest, self.length) = (None, Some(self.held.len()));
                break;
            };
            // A body that is sent with its length has no place for trailers.
            if let Some(data) = frame.data_ref()
                && (!self.held.push(data).await || self.held.len() > most)
            {
                break;
            }
        }
        Ok(())
    }
}

impl Rest {
    pub(super) fn poll_frame(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyFault>>> {
        let Some(mut frame) = ready!(self.body.as_mut().poll_frame(cx)?) else {
            return Poll::Ready(None);
        };
        if let Some(trailers) = frame.trailers_mut() {
            let is_harmless = |name: &HeaderName| {
                HeaderNamePolicy::Plain.admit(name)
                    && headers::is_passed_on(name, HeaderNamePolicy::Plain)
                    && !name.as_str().starts_with("ssl-client-")
                    && !self.reserved.contains(name)
            };
            let kept = trailers.iter().filter(|(name, _)| is_harmless(name));
            *trailers = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
        }
        self.received.update(|total| total + frame.data_ref().map_or(0, |data| data.len() as u64));
        let is_too_large = self.received.get() > self.limit;
        Poll::Ready(Some(if is_too_large { Err(BodyFault::TooLarge) } else { Ok(frame) }))
    }

    pub(super) fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }
}
