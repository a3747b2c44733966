//! Sending copies of a request to other backends. Their outcome never affects the client.

use std::mem;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use hawsepipe_routing::backend::{Protocol, Upstream};
use hawsepipe_routing::table::{BodyPolicy, Forward};
use http::header::{CONNECTION, UPGRADE};

use super::backend_head::{self, Purpose};
use crate::backend::attempt::{self, Attempt, AttemptOptions};
use crate::backend::{ClientPermits, Destination, Permit};
use crate::body::{BodyFault, Inbound, Payload};
use crate::counters::Counter;
use crate::exchange::Exchange;
use crate::filters::MIRROR_LIFE;
use crate::system::tasks;

/// Receives the body, and starts the copies that filters have asked for.
pub(super) async fn start(
    exchange: &mut Exchange,
    body: &mut Inbound,
    policy: &BodyPolicy,
    forward: &Forward,
) -> Result<(), BodyFault> {
    let mirrors = mem::take(&mut exchange.decisions.modify().mirrors);
    // A stream must not wait for its end, so each mirror gets its pieces as they pass.
    let streamed: Vec<_> =
        mirrors.iter().map(|_| if policy.buffered { None } else { body.tee() }).collect();
    exchange.receive_body(body, policy).await?;
    for (mirror, streamed) in mirrors.iter().zip(streamed) {
        let payload = match streamed {
            Some(mut copy) => {
                let received =
                    copy.receive(policy, exchange.reserved_trailers(), Rc::default()).await;
                received.ok().map(|()| copy.payload().clone())
            }
            None => Some(body.payload().clone()).filter(Payload::is_held),
        };
        if payload.and_then(|it| send(exchange, forward, &mirror.upstream, &it)).is_none() {
            exchange.connection.worker.counters.add(Counter::DroppedMirrors, 1);
        }
    }
    Ok(())
}

/// `None` if the copy cannot be sent.
fn send(
    exchange: &mut Exchange,
    forward: &Forward,
    upstream: &Upstream,
    payload: &Payload,
) -> Option<()> {
    let (worker, now) = (Rc::clone(&exchange.connection.worker), Instant::now());
    let slot = Arc::clone(&worker.mirror_permits).try_acquire_owned().ok()?;
    let permit = Permit::for_backend(&upstream.backend, &ClientPermits::default()).ok()?;
    let destination = Destination {
        address: upstream.backend.round_robin(&[], now)?.address,
        tls: super::forward::tls(exchange, upstream).ok()?,
        http2: matches!(upstream.protocol, Protocol::Http2),
    };
    let mut request =
        backend_head::request(exchange, forward, &destination, payload, Purpose::Route).ok()?;
    if request.headers_mut().remove(UPGRADE).is_some() {
        request.headers_mut().remove(CONNECTION);
    }
    let (case, timeouts) = (backend_head::case(exchange, forward), forward.timeouts);
    let pooling = exchange.settings().pooling;
    tasks::spawn(tokio::time::timeout(MIRROR_LIFE, async move {
        let options = AttemptOptions {
            client: &worker.backends,
            destination: &destination,
            timeouts,
            pooling: &pooling,
            may_reuse: true,
            headroom: permit.headroom,
            case: &case,
        };
        match attempt::make(options, request, &mut Attempt::new(destination.address, now)).await {
            Ok(mut response) => response.body_mut().drain().await,
            Err(failure) => tracing::debug!("a mirror failed: {failure}"),
        }
        drop((permit, slot));
    }));
    Some(())
}
