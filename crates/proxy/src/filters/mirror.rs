//! Mirroring: sending a copy of a request in a subrequest, whose outcome never affects the client.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use hawsepipe_routing::filters::{Guard, Mirror};
use http::header::HOST;

use super::subrequest;
use crate::backend::{Failure, Subrequest};
use crate::body::{BodyFault, Inbound, Payload};
use crate::exchange::Exchange;
use crate::system::tasks;
use crate::telemetry::counters::Counter;

/// The longest that one copy may take, with its response.
pub(crate) const MIRROR_LIFE: Duration = Duration::from_mins(2);

/// Receives the body, and starts sending the copy.
pub(super) async fn copy(
    exchange: &mut Exchange,
    body: &mut Inbound,
    mirror: &Mirror,
) -> Result<(), BodyFault> {
    if let Some(policy) = exchange.rule.as_ref().map(|rule| rule.body) {
        exchange.receive_body(body, &policy).await?;
    }
    if !exchange.target.is_internal_redirect {
        start(exchange, mirror, body.payload());
    }
    Ok(())
}

fn start(exchange: &Exchange, mirror: &Mirror, payload: &Payload) {
    let author = mirror.url.author;
    let (worker, settings) =
        (Rc::clone(&exchange.connection.worker), Arc::clone(&exchange.host.settings));
    let permit = Arc::clone(&worker.mirror_permits).try_acquire_owned().ok();
    let Some((permit, request)) =
        permit.and_then(|permit| Some((permit, request(exchange, mirror, payload)?)))
    else {
        worker.counters.add(Counter::DroppedMirrors, 1);
        return tracing::debug!(host = &*exchange.host.name, "a request was not mirrored");
    };
    tasks::spawn(tokio::time::timeout(MIRROR_LIFE, async move {
        match subrequest::send(request, author, &worker, &settings).await {
            Ok(mut response) => response.body_mut().drain().await,
            Err(Failure::Overloaded) => worker.counters.add(Counter::DroppedMirrors, 1),
            Err(failure) => tracing::debug!("a mirror failed: {failure}"),
        }
        drop(permit);
    }));
}

fn request(exchange: &Exchange, mirror: &Mirror, payload: &Payload) -> Option<Subrequest> {
    if mirror.url.follows_host && !exchange.is_in_listed_domain {
        return None;
    }
    let mut url = exchange.expand_url(&mirror.url.template).ok()?;
    let has_path = url.split(|&byte| byte == b'/').nth(3).is_some();
    if !has_path {
        exchange.write_target(&mut url);
    } else if let Some(query) = exchange
        .head
        .uri
        .query()
        .filter(|_| mirror.url.template.is_constant() && !url.contains(&b'?'))
    {
        url.extend([b"?", query.as_bytes()].concat());
    }
    let mut request = subrequest::to(url, exchange)?;
    request.method = exchange.head.method.clone();
    // A mirror is usually a copy of the backend, and trusts the headers that these guards set.
    let identifies = |it: &Guard| matches!(it, Guard::ApiKey(_) | Guard::Jwt(_) | Guard::Oidc(_));
    if exchange.rule.as_ref().is_some_and(|rule| rule.guards().any(identifies)) {
        exchange.edit_for_backend(&mut request.headers);
    }
    if let Some(host) = &mirror.host {
        request.headers.insert(HOST, exchange.expand_header(host).ok()?);
    }
    if mirror.with_body {
        request.payload = Some(payload).filter(|payload| payload.is_held())?.clone();
    }
    Some(request)
}
