//! The phases of one request, whatever the client's protocol: [`admit`] it, then [`serve`] it.
//!
//! The host's filters run, a rule is chosen, its filters run, and its action makes a response.
//! Which filters there are, and in which order, is the table's business.

mod admission;
mod affinity;
mod backend_head;
pub(crate) mod dry_run;
mod error_pages;
mod fastcgi;
mod forward;
mod internal_redirect;
mod mirrors;
pub(crate) mod observer;
mod response;

use std::sync::Arc;

use hawsepipe_routing::matching::{Condition, normal_path};
use hawsepipe_routing::reason::Reason;
use hawsepipe_routing::table::{Action, MatchKind, Rule};
use http::{Response, StatusCode};

use self::backend_head::Purpose;
use crate::backend::Content;
use crate::body::Inbound;
use crate::exchange::Exchange;
use crate::exchange::answer::Answer;
use crate::filters::{self, Flow, reply, script};

use crate::telemetry::spans;

pub(crate) use self::admission::admit;

/// How often one request may be routed again, after rewrites and internal redirects.
const MAX_REROUTES: usize = 10;

/// A backend's response, or the proxy's own.
type Outcome = Result<Response<Content>, Answer>;

/// Makes the response to a request that [`admit`] has begun. `None` means that the client is to
/// get none. `Connection: close` in a response says that the connection must take no more requests.
pub(crate) async fn serve(
    exchange: &mut Exchange,
    admitted: Result<(), Answer>,
    body: &mut Inbound,
) -> Option<Response<Content>> {
    if exchange.must_wait() {
        Box::pin(exchange.wait_for_turn()).await;
    }
    let mut outcome = match admitted {
        Ok(()) => route(exchange, body, Start::Host).await,
        Err(refusal) => Err(refusal),
    };
    if !exchange.decisions.inspections.is_empty()
        && let Ok(response) = outcome
    {
        outcome = Box::pin(filters::firewall::inspect_response(exchange, response)).await;
    }
    let may_be_replaced = exchange
        .rule
        .as_ref()
        .map_or(!exchange.host.error_redirects.is_empty(), |rule| rule.on_error.is_some());
    if may_be_replaced {
        outcome = Box::pin(error_pages::replace(exchange, body, outcome)).await;
    }
    // The response's filters get a fresh regex budget. Otherwise a client could use it up, and a
    // pattern that gives a cookie its `Secure` flag would not match.
    exchange.searches.renew();
    let response = match outcome {
        Ok(response) => Some(response::from_backend(exchange, response)),
        // The rest of the body will not be read, and the client must know before it sends more.
        Err(answer) if body.is_unread() => response::own(exchange, answer.closing()),
        Err(answer) => response::own(exchange, answer),
    };
    exchange.charge_searches();
    response
}

/// Where a request's way through the table starts.
enum Start {
    /// At its host's filters.
    Host,
    /// At the choice of a rule, for a path that an error has led to.
    Path,
    /// At this rule, which an error has led to by name.
    Rule(Arc<Rule>),
}

async fn route(exchange: &mut Exchange, body: &mut Inbound, start: Start) -> Outcome {
    let mut given = None;
    match start {
        Start::Host if exchange.host.filters.is_empty() => {}
        Start::Host => {
            _ = filters::run(&Arc::clone(&exchange.host).filters, exchange, body).await?;
        }
        Start::Path => {
            _ = filters::run(&Arc::clone(&exchange.host).after_internal_redirect, exchange, body)
                .await?;
        }
        Start::Rule(rule) => given = Some(rule),
    }
    for _ in 0..=MAX_REROUTES {
        if exchange.target.is_internal_redirect {
            body.discard();
        }
        let rule = match given.take() {
            Some(rule) => {
                exchange.enter(Arc::clone(&rule));
                rule
            }
            None => choose_rule(exchange)?,
        };
        #[cfg(debug_assertions)]
        crate::system::tasks::panic_if_asked(exchange.path());
        if let Some(policy) = rule.tracing.as_ref().filter(|_| exchange.record.span.is_none()) {
            let span =
                spans::begin(&mut exchange.head.headers, policy, &exchange.host.settings.tracing);
            exchange.record.span = Some(Box::new(span));
        }
        if filters::run(&rule.filters, exchange, body).await? == Flow::Reroute {
            continue;
        }
        let response = match &rule.action {
            Action::Reply(reply) => return Err(reply::answer(exchange, reply)?),
            Action::Forward(forward) => {
                let upstream = forward::upstream(exchange, &rule.backends)?;
                exchange.charge_searches();
                if exchange
                    .decisions
                    .modifications
                    .as_ref()
                    .is_some_and(|it| !it.mirrors.is_empty())
                {
                    Box::pin(mirrors::start(exchange, body, &rule.body, forward)).await?;
                }
                exchange.receive_body(body, &rule.body).await?;
                forward::send(exchange, forward, &upstream, body.payload(), Purpose::Route).await?
            }
        };
        if !internal_redirect::follow(exchange, &response)? {
            return Ok(response);
        }
        drop(response);
        filters::run(&Arc::clone(&exchange.host).after_internal_redirect, exchange, body).await?;
    }
    Err(too_many_reroutes())
}

fn too_many_reroutes() -> Answer {
    Answer::new(StatusCode::INTERNAL_SERVER_ERROR, Reason::RewriteLoop)
}

/// Chooses the rule for the request's present path, and enters it.
fn choose_rule(exchange: &mut Exchange) -> Result<Arc<Rule>, Answer> {
    let (host, path) = (&exchange.host, exchange.path());
    let holds = |condition: &Condition| exchange.holds(condition);
    let mut found = host.find(path, &exchange.searches, holds)?;
    // Most backends merge slashes, so `//admin` must not get past a guard on `/admin`.
    let merged =
        host.settings.keeps_double_slashes.then(|| normal_path::merge_slashes(path)).flatten();
    if let Some(merged) = &merged {
        let other = host.find(merged, &exchange.searches, holds)?;
        let is_location = || host.match_kind(other.rule) == MatchKind::Location;
        if other.rule.is_guarded || is_location() {
            found = other;
        }
    }
    let (rule, pattern) = match host.lookalike(path, &exchange.searches, found.rule, holds)? {
        None => (Arc::clone(found.rule), found.pattern.cloned()),
        // Either rule's guards could be the ones that the backend relies on.
        Some(_) if found.rule.is_guarded => {
            return Err(Answer::new(StatusCode::BAD_REQUEST, Reason::AmbiguousPath));
        }
        Some(guarded) => (Arc::clone(guarded), None),
    };
    exchange.enter(Arc::clone(&rule));
    if let Some(pattern) = pattern {
        script::capture_path(exchange, &pattern)?;
    }
    Ok(rule)
}
