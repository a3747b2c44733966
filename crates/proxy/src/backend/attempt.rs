//! One try at one endpoint.

use std::future::poll_fn;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use hawsepipe_routing::backend::{Endpoint, Timeouts};
use hawsepipe_routing::table::Pooling;
use http::header::{CONTENT_LENGTH, TRANSFER_ENCODING, UPGRADE};
use http::{Method, Request, Response, StatusCode};
use hyper::body::Incoming;
use tokio::task::coop::unconstrained;

use super::connection::{BackendConnection, Destination};
use super::download::Download;
use super::timer::AttemptTimer;
use super::{Client, Content, Failure, Permit, connect};
use crate::body::{Payload, Upload};
use crate::spelling::Case;
use crate::telemetry::counters::Counter;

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
pub(crate) struct AttemptOptions<'a> {
    pub(crate) client: &'a Client,
    pub(crate) destination: &'a Destination,
    pub(crate) timeouts: Timeouts,
    pub(crate) pooling: &'a Pooling,
    /// A pooled connection may be used.
    pub(crate) may_reuse: bool,
    /// How many descriptors a new connection must leave free; see [`Permit`].
    pub(crate) headroom: u32,
    /// How HTTP/1 writes the request's header names.
    pub(crate) case: &'a Case,
}

/// Makes one attempt: takes or opens a connection, sends the request, and reads the response's
/// head.
pub(crate) async fn make(
    options: AttemptOptions<'_>,
    mut request: Request<Upload>,
    record: &mut Attempt,
) -> Result<Response<Content>, Failure> {
    let AttemptOptions { client, destination, timeouts, pooling, may_reuse, headroom, case } =
        options;
    let wants_upgrade = request.headers().contains_key(UPGRADE);
    let is_head = request.method() == Method::HEAD;
    loop {
        let pooled =
            may_reuse.then(|| client.pool.take(destination, pooling, record.started)).flatten();
        let (mut connection, connected) = if let Some(connection) = pooled {
            client.counters.add(Counter::Reused, 1);
            (connection, record.started)
        } else {
            let connection = Box::pin(connect::connection(
                &client.connector,
                destination,
                timeouts.connect,
                headroom,
            ))
            .await?;
            client.counters.add(Counter::Opened, 1);
            client.pool.share(&connection, pooling);
            (connection, Instant::now())
        };
        record.connected = Some(connected - record.started);
        connection.note_request(connected, case);
        let mut timer =
            AttemptTimer::new(timeouts, request.body().progress(), record.started, connected);
        let mut outcome = exchange_heads(&mut connection, request, &mut timer).await;
        if matches!(outcome, Err((Failure::InvalidHead(_), _))) && !destination.http2 {
            let repairing = repair_head(&mut connection, is_head, &mut timer);
            outcome = Box::pin(repairing).await.map_err(|failure| (failure, None));
        }
        match outcome {
            Ok(response) => {
                connection.end_head();
                check_framing(&response, wants_upgrade)?;
                let pool = Rc::clone(&client.pool);
                return Ok(response.map(|body| {
                    Content::Backend(Download::new(body, connection, timer, pool, *pooling))
                }));
            }
            // The pooled connection was already closed and nothing was written, so use another.
            Err((_, Some(unsent))) if connection.was_reused() => request = *unsent,
            Err((failure, _)) => {
                timer.abandon();
                if matches!(failure, Failure::SendTimeout | Failure::ReadTimeout) {
                    connection.retire();
                }
                return Err(failure);
            }
        }
    }
}

/// Sends a request and waits for the response's head. An error brings the request back if none of
/// it was written.
fn exchange_heads(
    connection: &mut BackendConnection,
    request: Request<Upload>,
    timer: &mut AttemptTimer,
) -> impl Future<Output = Result<Response<Incoming>, (Failure, Option<Unsent>)>> {
    connection.take_has_read();
    // Unconstrained, because tokio's cooperative budget would otherwise yield to the no-op waker,
    // and the task would never be woken.
    let mut response = Box::pin(unconstrained(connection.send(request)));
    poll_fn(move |cx| {
        connection.drive(cx);
        let Poll::Ready(outcome) =
            response.as_mut().poll(&mut Context::from_waker(connection.waker(cx)))
        else {
            if connection.take_has_read() {
                timer.note_activity();
            }
            return timer
                .poll_head(&mut connection.deadline, cx)
                .map(|failure| Err((failure, None)));
        };
        Poll::Ready(outcome.map_err(|mut error| {
            let unsent = error.take_message().map(Box::new);
            let failure = timer.fault().map(Failure::Client);
            (
                failure.unwrap_or_else(|| Failure::of(error.into_error(), connection.was_reused())),
                unsent,
            )
        }))
    })
}

/// Gets the response whose head hyper has just refused, if that can be repaired.
async fn repair_head(
    connection: &mut BackendConnection,
    is_head: bool,
    timer: &mut AttemptTimer,
) -> Result<Response<Incoming>, Failure> {
    connection.repair_response(timer).await?;
    let mut placeholder = Request::new(Upload::of(&Payload::default()));
    if is_head {
        *placeholder.method_mut() = Method::HEAD;
    }
    exchange_heads(connection, placeholder, timer).await.map_err(|(failure, _)| failure)
}

/// Rejects responses with ambiguous framing that hyper lets through, to prevent response smuggling.
pub(crate) fn check_framing<B>(response: &Response<B>, wants_upgrade: bool) -> Result<(), Failure> {
    let headers = response.headers();
    if response.status() == StatusCode::SWITCHING_PROTOCOLS && !wants_upgrade {
        return Err(Failure::InvalidHead("it switches protocols unasked".into()));
    }
    let joined = |name| hawsepipe_routing::fields::joined(headers, &name);
    // hyper has already removed a Content-Length that came with chunked encoding. RFC 9110 section
    // 8.6 forbids passing on a list of lengths, even of equal ones.
    let is_clear = match joined(CONTENT_LENGTH) {
        Some(length) => !length.is_empty() && length.iter().all(u8::is_ascii_digit),
        None => joined(TRANSFER_ENCODING).is_none_or(|list| list.eq_ignore_ascii_case(b"chunked")),
    };
    is_clear.then_some(()).ok_or_else(|| Failure::InvalidHead("its length is ambiguous".into()))
}

/// The attempts of a request. The usual single one takes no allocation.
#[derive(Default)]
pub(crate) struct Attempts {
    earlier: Vec<Attempt>,
    pub(crate) last: Option<Attempt>,
    /// The last attempt's endpoint, if its response time is needed.
    timed: Option<Arc<Endpoint>>,
    /// Kept until the response or the tunnel has ended.
    pub(crate) permit: Option<Permit>,
}

impl Attempts {
    pub(crate) fn begin(&mut self, next: Attempt) -> &mut Attempt {
        self.record_duration(next.started);
        if let Some(mut last) = self.last.take() {
            last.ended = Some(next.started - last.started);
            self.earlier.push(last);
        }
        self.last.insert(next)
    }

    /// Notes what came of the last attempt.
    pub(crate) fn note(
        &mut self,
        outcome: Result<StatusCode, &Failure>,
        timed: Option<Arc<Endpoint>>,
    ) {
        let Some(last) = &mut self.last else { return };
        last.status = Some(outcome.unwrap_or_else(Failure::status));
        last.answered = outcome.is_ok().then(|| last.started.elapsed());
        // A tunnel's length says nothing of its endpoint's speed.
        self.timed = timed.filter(|_| last.status != Some(StatusCode::SWITCHING_PROTOCOLS));
    }

    /// Adds the last attempt's duration to its endpoint's average and statistics, if it has any.
    pub(crate) fn record_duration(&mut self, now: Instant) {
        if let Some((endpoint, last)) = self.timed.take().zip(self.last.as_ref()) {
            endpoint.observe(now - last.started, now);
            let status = last.status.unwrap_or_default().as_u16();
            endpoint.count_attempt(status, last.answered, now - last.started);
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Attempt> {
        self.earlier.iter().chain(&self.last)
    }
}
