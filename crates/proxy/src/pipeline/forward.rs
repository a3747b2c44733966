//! Forwarding a request: an endpoint is picked, an attempt is made, and perhaps another.

use std::borrow::Cow;
use std::time::Instant;

use hawsepipe_routing::backend::{Encryption, Protocol, Split, Upstream};
use hawsepipe_routing::fields;
use hawsepipe_routing::matching::TooCostly;
use hawsepipe_routing::reason::Reason;
use hawsepipe_routing::table::Forward;
use http::{Response, StatusCode};

use super::affinity;
use super::backend_head::{self, Purpose};
use crate::backend::attempt::{self, Attempt, AttemptOptions};
use crate::backend::{self, Content, Destination, HealthCheck, Permit, Retries};
use crate::body::Payload;
use crate::counters::Counter;
use crate::exchange::Exchange;
use crate::exchange::answer::Answer;
use crate::filters::choose_backend;
use crate::headers::loops;
use crate::tls::backend::Tls;

/// The upstream that gets the request. It is chosen now, unless a filter has done that.
pub(super) fn upstream<'a>(
    exchange: &mut Exchange,
    split: &'a Split,
) -> Result<Cow<'a, Upstream>, Answer> {
    if exchange.decisions.backend.is_none() {
        choose_backend::for_request(exchange)?;
    }
    if let (Some(choice), None) = (exchange.decisions.backend, &exchange.decisions.named_backend) {
        split.count(choice, exchange.record.started);
    }
    choose_backend::chosen(exchange, split).ok_or_else(choose_backend::no_endpoints)
}

/// Gets the head of a response from one of the upstream's endpoints.
pub(super) async fn send(
    exchange: &mut Exchange,
    forward: &Forward,
    upstream: &Upstream,
    payload: &Payload,
    purpose: Purpose,
) -> Result<Response<Content>, Answer> {
    let tls = tls(exchange, upstream)?;
    let mut picker = affinity::picker(exchange, upstream)?;
    // An error page or an internal redirect comes after another backend's turn.
    exchange.record.attempts.permit = None;
    let permit = Permit::for_backend(&upstream.backend, &exchange.connection.permits)?;
    let headroom = exchange.record.attempts.permit.insert(permit).headroom;
    let mut now = Instant::now();
    let mut retries = Retries::new(&forward.retry, upstream, exchange.method(), now);
    let deadline = forward.deadline.map(|limit| exchange.record.started + limit);
    let outcome = loop {
        let left = deadline.map(|deadline| deadline.saturating_duration_since(now));
        let timeouts = match left.or(forward.timeouts.total) {
            Some(left) => forward.timeouts.within(left),
            None => forward.timeouts,
        };
        // The last attempt must not fill the endpoint that this one may need.
        if let Some(permit) = &mut exchange.record.attempts.permit {
            permit.at_endpoint = None;
        }
        let endpoint = picker.pick(retries.failed(), now).ok_or_else(|| none_left(upstream))?;
        if let Some(permit) = &mut exchange.record.attempts.permit {
            permit.at_endpoint = picker.count(&endpoint);
        }
        let mut record = Attempt::new(endpoint.address, now);
        let outcome = if let Protocol::FastCgi(settings) = &upstream.protocol {
            let parameters = super::fastcgi::parameters(exchange, settings, payload)?;
            let stderr = exchange.fastcgi_stderr_log();
            let record = exchange.record.attempts.begin(record);
            let mut check = HealthCheck::begin(upstream, &endpoint, record);
            let outcome = Box::pin(backend::fastcgi::attempt(
                parameters,
                payload,
                timeouts,
                headroom,
                stderr,
                check.record,
            ))
            .await;
            check.finish(outcome.as_ref().map(Response::status), &forward.retry);
            outcome
        } else {
            let http2 = matches!(upstream.protocol, Protocol::Http2);
            let destination = Destination { address: endpoint.address, tls: tls.clone(), http2 };
            let request = backend_head::request(exchange, forward, &destination, payload, purpose)?;
            if exchange.settings().headers.are_read_later {
                let line = format!("{} {} HTTP/1.1\r\n", request.method(), request.uri());
                record.head_length = line.len() + fields::wire_length(request.headers());
            }
            let case = &backend_head::case(exchange, forward);
            let mut check =
                HealthCheck::begin(upstream, &endpoint, exchange.record.attempts.begin(record));
            let options = AttemptOptions {
                client: &exchange.connection.worker.backends,
                destination: &destination,
                timeouts,
                pooling: &exchange.host.settings.pooling,
                may_reuse: retries.may_reuse() && !check.is_trial(),
                headroom,
                case,
            };
            let outcome = attempt::make(options, request, check.record).await;
            check.finish(outcome.as_ref().map(Response::status), &forward.retry);
            outcome
        };
        let status = outcome.as_ref().map(Response::status);
        exchange.record.attempts.note(status, picker.timed(&endpoint));
        let is_looping = || status.is_ok() && loops::is_suspected(&exchange.head.headers);
        match retries
            .next(&endpoint, status)
            .filter(|&at| deadline.is_none_or(|deadline| at + forward.retry.backoff < deadline))
            .filter(|_| payload.can_be_sent_again() && !is_looping())
        {
            Some(at) => {
                _ = status.inspect_err(|failure| exchange.log_retry(failure));
                exchange.connection.worker.counters.add(Counter::Retries, 1);
                now = at + forward.retry.backoff;
                if now > at {
                    drop(outcome);
                    Box::pin(tokio::time::sleep_until(now.into())).await;
                }
            }
            None => break outcome,
        }
    };
    affinity::set_cookie(exchange, upstream, &picker);
    Ok(outcome?)
}

/// The answer if the balancer has no endpoint to give.
fn none_left(upstream: &Upstream) -> Answer {
    match upstream.backend.exclusive() {
        Some(_) => Answer::new(StatusCode::BAD_GATEWAY, Reason::NoEndpoints),
        None => choose_backend::no_endpoints(),
    }
}

/// `None` if the connection to the backend is plain.
pub(super) fn tls(exchange: &Exchange, upstream: &Upstream) -> Result<Option<Tls>, TooCostly> {
    let is_encrypted = match upstream.encryption {
        Encryption::Never => false,
        Encryption::Always => true,
        Encryption::LikeClient => exchange.connection.tls().is_some(),
    };
    Ok(match &upstream.tls {
        _ if !is_encrypted => None,
        None => Some(Tls::default()),
        Some(profile) => Some(Tls::of(profile, &exchange.expand(&profile.name)?)),
    })
}
