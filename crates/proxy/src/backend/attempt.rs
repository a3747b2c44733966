//! One try at one endpoint.

use std::future::poll_fn;
use std::net::SocketAddr;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use hawsepipe_routing::policy::Timeouts;
use hawsepipe_routing::settings::Pooling;
use http::header::{CONTENT_LENGTH, TRANSFER_ENCODING, UPGRADE};
use http::{Request, Response, StatusCode};
use hyper::body::Incoming;
use tokio::task::coop::unconstrained;

use super::link::{Destination, Link};
use super::patience::Patience;
use super::{Download, Failure, connect};
use crate::body::{Content, Upload};
use crate::telemetry::tally::Count;
use crate::worker::Worker;

type Unsent = Box<Request<Upload>>;

/// What is known of one try at one endpoint.
pub(crate) struct Attempt {
    pub(crate) address: SocketAddr,
    pub(crate) started: Instant,
    pub(crate) connected: Option<Duration>,
    pub(crate) answered: Option<Duration>,
    /// Absent for the last attempt, which ends with the exchange.
    pub(crate) ended: Option<Duration>,
    pub(crate) status: Option<StatusCode>,
    /// Bytes of the request's head, if a variable asks for them.
    pub(crate) head_length: usize,
}

impl Attempt {
    pub(crate) fn new(address: SocketAddr, started: Instant) -> Self {
        Self {
            address,
            started,
            connected: None,
            answered: None,
            ended: None,
            status: None,
            head_length: 0,
        }
    }
}

/// Where and how a request is sent.
pub(super) struct Way<'a> {
    pub(super) worker: &'a Worker,
    pub(super) destination: &'a Destination,
    pub(super) timeouts: Timeouts,
    pub(super) pooling: &'a Pooling,
    /// A pooled connection may be used.
    pub(super) may_reuse: bool,
}

/// Gets the head of a response.
pub(super) async fn make(
    way: Way<'_>,
    mut request: Request<Upload>,
    record: &mut Attempt,
) -> Result<Response<Content>, Failure> {
    let Way { worker, destination, timeouts, pooling, may_reuse } = way;
    let wants_upgrade = request.headers().contains_key(UPGRADE);
    loop {
        let pooled =
            may_reuse.then(|| worker.pool.take(destination, pooling, record.started)).flatten();
        worker.tally.add(if pooled.is_some() { Count::Reused } else { Count::Opened }, 1);
        let (mut link, connected) = if let Some(link) = pooled {
            (link, record.started)
        } else {
            let link =
                Box::pin(connect::link(&worker.shared.connector, destination, timeouts.connect))
                    .await?;
            worker.pool.share(&link, pooling);
            (link, Instant::now())
        };
        record.connected = Some(connected - record.started);
        let mut patience = Patience::new(timeouts, request.body().progress(), connected);
        match exchange_heads(&mut link, request, &mut patience).await {
            Ok(response) => {
                check_framing(&response, wants_upgrade)?;
                let pool = Rc::clone(&worker.pool);
                return Ok(response.map(|body| {
                    Content::Backend(Download::new(body, link, patience, pool, *pooling))
                }));
            }
            // It had been closed, and nothing was written to it.
            Err((_, Some(unsent))) if link.was_reused() => request = *unsent,
            Err((failure, _)) => {
                patience.abandon();
                if matches!(failure, Failure::SendTimeout | Failure::ReadTimeout) {
                    link.retire();
                }
                return Err(failure);
            }
        }
    }
}

/// Sends a request and waits for the response's head. An error brings the request back if none of
/// it was written.
fn exchange_heads(
    link: &mut Link,
    request: Request<Upload>,
    patience: &mut Patience,
) -> impl Future<Output = Result<Response<Incoming>, (Failure, Option<Unsent>)>> {
    link.has_heard();
    // With an exhausted budget, tokio would defer to a waker that wakes nobody.
    let mut response = Box::pin(unconstrained(link.send(request)));
    poll_fn(move |cx| {
        link.drive(cx);
        let Poll::Ready(outcome) = response.as_mut().poll(&mut Context::from_waker(link.waker(cx)))
        else {
            if link.has_heard() {
                patience.heard();
            }
            return patience.poll_head(&mut link.deadline, cx).map(|failure| Err((failure, None)));
        };
        Poll::Ready(outcome.map_err(|mut error| {
            let unsent = error.take_message().map(Box::new);
            let failure = patience.fault().map(Failure::Client);
            (failure.unwrap_or_else(|| Failure::of(error.into_error(), link.was_reused())), unsent)
        }))
    })
}

/// hyper lets through some responses that have more than one reading.
pub(super) fn check_framing<B>(response: &Response<B>, wants_upgrade: bool) -> Result<(), Failure> {
    let headers = response.headers();
    if response.status() == StatusCode::SWITCHING_PROTOCOLS && !wants_upgrade {
        return Err(Failure::InvalidHead("it switches protocols unasked".into()));
    }
    let joined = |name| hawsepipe_routing::fields::joined(headers, &name);
    // hyper has removed a length that stood beside chunks. RFC 9110 section 8.6 forbids passing on
    // a list of lengths, even of equal ones.
    let is_clear = match joined(CONTENT_LENGTH) {
        Some(length) => !length.is_empty() && length.iter().all(u8::is_ascii_digit),
        None => joined(TRANSFER_ENCODING).is_none_or(|list| list.eq_ignore_ascii_case(b"chunked")),
    };
    is_clear.then_some(()).ok_or_else(|| Failure::InvalidHead("its length is ambiguous".into()))
}
