//! Forwarding a request: an endpoint is picked, an attempt is made, and perhaps another.

mod connect;
mod download;
mod failure;
mod headers;
mod link;
mod patience;
mod pool;
mod retry;
mod tls;

use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Instant;

use hawsepipe_routing::policy::Protocol;
use hawsepipe_routing::{Policy, Upstream};
use http::header::{CONTENT_LENGTH, TRANSFER_ENCODING, UPGRADE};
use http::{Request, Response, StatusCode};
use hyper::body::Incoming;
use tokio::task::coop::unconstrained;

pub(crate) use self::download::Download;
pub(crate) use self::failure::Failure;
use self::link::{Destination, Link};
use self::patience::Patience;
pub(crate) use self::pool::Pool;
use self::retry::Tries;
pub(crate) use self::tls::Connector;
use crate::body::{Payload, Upload};
use crate::request::{Answer, Exchange};

type Unsent = Box<Request<Upload>>;

/// Gets the head of a response from one of the upstream's endpoints.
pub(crate) async fn forward(
    exchange: &mut Exchange,
    policy: &Policy,
    upstream: &Upstream,
    payload: &Payload,
) -> Result<Response<Download>, Answer> {
    let tls = match policy.protocol {
        Protocol::Http | Protocol::Grpc => false,
        Protocol::Https | Protocol::Grpcs => true,
        Protocol::LikeClient => exchange.connection.tls().is_some(),
    };
    let mut now = Instant::now();
    let mut tries = Tries::new(&policy.retry, &upstream.backend, &exchange.head.method, now);
    loop {
        let endpoint = upstream.backend.round_robin(tries.failed(), now);
        let endpoint = endpoint.ok_or(StatusCode::SERVICE_UNAVAILABLE)?;
        let destination =
            Destination { address: endpoint.address, tls, http2: policy.protocol.is_http2() };
        let request = headers::request(exchange, policy, destination, payload)?;
        let outcome = attempt(exchange, policy, destination, request, tries.may_reuse(), now).await;
        if let Err(failure) = &outcome {
            failure.report(exchange);
        }
        let status = outcome.as_ref().map(Response::status);
        match tries.next(&endpoint, status).filter(|_| payload.can_be_sent_again()) {
            Some(at) => now = at,
            None => return Ok(outcome?),
        }
    }
}

/// One try at one endpoint, noted in the exchange.
async fn attempt(
    exchange: &mut Exchange,
    policy: &Policy,
    destination: Destination,
    mut request: Request<Upload>,
    may_reuse: bool,
    started: Instant,
) -> Result<Response<Download>, Failure> {
    let (worker, pooling) = (&exchange.connection.worker, exchange.host.settings.pooling);
    let record = exchange.attempts.begin(destination.address, started);
    let wants_upgrade = request.headers().contains_key(UPGRADE);
    let outcome = async {
        loop {
            let pooled =
                may_reuse.then(|| worker.pool.take(&destination, &pooling, started)).flatten();
            let (mut link, connected) = if let Some(link) = pooled {
                (link, started)
            } else {
                let opening =
                    connect::open(&worker.shared.connector, destination, policy.timeouts.connect);
                let link = Box::pin(opening).await?;
                worker.pool.share(&link, &pooling);
                (link, Instant::now())
            };
            record.connected = Some(connected - started);
            let mut patience = Patience::new(policy.timeouts, request.body().progress(), connected);
            match exchange_heads(&mut link, request, &mut patience).await {
                Ok(response) => {
                    check_framing(&response, wants_upgrade)?;
                    record.answered = Some(started.elapsed());
                    let pool = Rc::clone(&worker.pool);
                    return Ok(
                        response.map(|body| Download::new(body, link, patience, pool, pooling))
                    );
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
    .await;
    record.status = Some(outcome.as_ref().map_or_else(Failure::status, Response::status));
    outcome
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
fn check_framing(response: &Response<Incoming>, wants_upgrade: bool) -> Result<(), Failure> {
    let headers = response.headers();
    if response.status() == StatusCode::SWITCHING_PROTOCOLS && !wants_upgrade {
        return Err(Failure::InvalidHead("it switches protocols unasked".into()));
    }
    match hawsepipe_routing::fields::joined(headers, &TRANSFER_ENCODING) {
        Some(codings)
            if !codings.eq_ignore_ascii_case(b"chunked")
                || headers.contains_key(CONTENT_LENGTH) =>
        {
            Err(Failure::InvalidHead("its length is ambiguous".into()))
        }
        _ => Ok(()),
    }
}
