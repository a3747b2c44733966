//! One request, from its head to the head of its response, as a list of phases.

mod admission;
mod answer;
mod exchange;
mod guards;
mod identity;
mod ids;
mod redirects;
mod response;
mod variables;

use std::convert::Infallible;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;

use hawsepipe_routing::paths::Found;
use hawsepipe_routing::{Route, Upstream};
use http::{Request, Response, StatusCode};
use http_body::Body;
use hyper::body::Incoming;

pub(crate) use self::answer::Answer;
pub(crate) use self::exchange::{Attempt, Exchange};
pub(crate) use self::ids::RequestIds;
use crate::backend;
use crate::body::{self, Content, Outgoing, Payload};
use crate::client::Connection;

type Serving = Pin<Box<dyn Future<Output = Result<Response<Outgoing>, Infallible>>>>;

/// Serves a request. It counts as in progress from this call until its response is dropped.
pub(crate) fn serve(connection: &Rc<Connection>, request: Request<Incoming>) -> Serving {
    let (head, body) = request.into_parts();
    let (mut exchange, admitted) = admission::admit(connection, head);
    exchange.has_unread_body = !body.is_end_stream();
    Box::pin(async move {
        let outcome = match admitted {
            Ok(()) => phases(&mut exchange, body).await,
            Err(refusal) => Err(refusal),
        };
        let response = outcome.unwrap_or_else(|answer| {
            // hyper closes such a connection, and the client must know before it sends more.
            if exchange.has_unread_body { answer.closing() } else { answer }.into_response()
        });
        Ok(response::finish(exchange, response))
    })
}

/// The order is ingress-nginx's. Any phase can end the request with an [`Answer`].
async fn phases(exchange: &mut Exchange, body: Incoming) -> Result<Response<Content>, Answer> {
    answer_probe(exchange)?;
    let route = choose_route(exchange)?;
    let policy = &route.policy;
    body::check_length(&body, &policy.body)?;
    if policy.closed {
        return Err(StatusCode::SERVICE_UNAVAILABLE.into());
    }
    redirects::to_https(exchange, &route)?;
    let upstream = choose_upstream(exchange, &route)?;
    guards::check(exchange, policy)?;
    let payload = Payload::receive(exchange, body, &policy.body).await?;
    let response = backend::forward(exchange, policy, upstream, &payload).await?;
    Ok(response::from_backend(exchange, response))
}

/// Cloud load balancers probe the traffic ports without naming a host.
fn answer_probe(exchange: &mut Exchange) -> Result<(), Answer> {
    let health_path = exchange.connection.worker.shared.options.health_path.as_bytes();
    if exchange.host.is_catch_all() && exchange.path().starts_with(health_path) {
        exchange.logged = false;
        return Err(Answer::empty(StatusCode::OK));
    }
    Ok(())
}

fn choose_route(exchange: &mut Exchange) -> Result<Arc<Route>, Answer> {
    let (route, lacks_slash) = match exchange.host.paths.find(exchange.path())? {
        Found::Route(route) => (Arc::clone(route), false),
        Found::LacksSlash(route) => (Arc::clone(route), true),
    };
    exchange.logged = route.policy.access_log;
    exchange.route = Some(Arc::clone(&route));
    if lacks_slash { Err(redirects::add_slash(exchange, &route)) } else { Ok(route) }
}

fn choose_upstream<'a>(exchange: &mut Exchange, route: &'a Route) -> Result<&'a Upstream, Answer> {
    if let Some(canary) = &route.canary
        && canary.upstream.backend.has_endpoints()
        && canary.rules.choose_canary(&exchange.head.headers, |total| fastrand::u64(..total))
    {
        exchange.to_canary = true;
        return Ok(&canary.upstream);
    }
    match (route.primary.backend.has_endpoints(), route.unmatched) {
        (true, _) => Ok(&route.primary),
        (false, true) => Err(StatusCode::NOT_FOUND.into()),
        (false, false) => Err(StatusCode::SERVICE_UNAVAILABLE.into()),
    }
}
