//! Running a list of filters. Each filter is a file here; the order comes from the table.

pub(crate) mod auth;
pub(crate) mod choose_backend;
mod cors;
mod edit_headers;
pub(crate) mod firewall;
mod mirror;
mod rate_limit;
pub(crate) mod reply;
mod require_https;
pub(crate) mod reserve_headers;
pub(crate) mod response;
mod rewrite;
pub(crate) mod script;
mod subrequest;

use std::sync::Arc;

use hawsepipe_routing::filters::Filter;
use hawsepipe_routing::matching::all_hold;
use hawsepipe_routing::reason::Reason;
use http::StatusCode;

use self::auth::Passage;
use crate::body::{BodyFault, Inbound};
use crate::exchange::Exchange;
use crate::exchange::answer::Answer;

pub(crate) use self::mirror::MIRROR_LIFE;

/// How a request goes on after a list of filters that did not answer it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flow {
    Continue,
    /// Its path has changed, and its rule is to be chosen again.
    Reroute,
}

/// Runs `filters` in order, until one answers the request or has it routed again.
pub(crate) async fn run(
    filters: &[Filter],
    exchange: &mut Exchange,
    body: &mut Inbound,
) -> Result<Flow, Answer> {
    for filter in filters {
        match filter {
            Filter::Reply(conditions, reply) => {
                if all_hold(conditions, |condition| exchange.holds(condition))? {
                    return Err(reply::answer(exchange, reply)?);
                }
            }
            Filter::CapturePath => _ = script::capture_rule_pattern(exchange)?,
            Filter::BodyLimit(limit) if body.exceeds(*limit) => {
                return Err(BodyFault::TooLarge.into());
            }
            Filter::Cors(cors) => cors::check(exchange, cors)?,
            Filter::Script(script) => {
                exchange.target.awaits_reroute = script::run(exchange, script)?;
            }
            Filter::Rewrite(rewrite) => _ = rewrite::apply(exchange, rewrite)?,
            Filter::RequireHttps { only_with_certificate } => {
                require_https::check(exchange, *only_with_certificate)?;
            }
            Filter::ChooseBackend => choose_backend::for_request(exchange)?,
            Filter::Headers(edits) => edit_headers::of_request(exchange, edits)?,
            Filter::Reroute if exchange.target.awaits_reroute => return Ok(Flow::Reroute),
            Filter::RateLimit(limits) => {
                let delay = rate_limit::check(exchange, limits)?;
                if !delay.is_zero() {
                    exchange.charge_searches();
                    Box::pin(tokio::time::sleep(delay)).await;
                }
            }
            Filter::CaptureHost(patterns) => script::capture_host(exchange, patterns)?,
            Filter::InternalOnly if !exchange.target.is_internal => {
                return Err(Answer::new(StatusCode::NOT_FOUND, Reason::InternalOnly));
            }
            Filter::ReserveHeaders(names) => reserve_headers::apply(exchange, names),
            Filter::Guard(guard) => {
                exchange.charge_searches();
                // Before a rule is chosen, the new path is routed anyway.
                let is_redirected = auth::check(exchange, guard).await? == Passage::Redirected;
                if is_redirected && exchange.rule.is_some() {
                    return Ok(Flow::Reroute);
                }
            }
            Filter::Firewall(policy) => firewall::inspect_head(exchange, policy)?,
            Filter::FirewallBody(policy) => {
                Box::pin(firewall::inspect_body(exchange, body, policy)).await?;
            }
            Filter::Mirror(mirror) => Box::pin(mirror::copy(exchange, body, mirror)).await?,
            Filter::AnswerPreflight => cors::answer_preflight(exchange)?,
            Filter::ModifyHeaders(modifier) => {
                exchange.decisions.modify().headers.push(Arc::clone(modifier));
            }
            Filter::ModifyPath(modifier) => {
                let path = modifier.apply(exchange.sent_path(), exchange.path());
                exchange.decisions.modify().path = Some(path);
            }
            Filter::MirrorToBackend(mirror) => {
                if fastrand::f64() < mirror.share {
                    exchange.decisions.modify().mirrors.push(Arc::clone(mirror));
                }
            }
            Filter::PerBackend(lists) => {
                // A redirect needs no endpoints, so the lack of them counts only after the list.
                let chosen = choose_backend::for_request(exchange);
                if let Some(list) = exchange.decisions.backend.and_then(|it| lists.get(it.position))
                {
                    Box::pin(run(list, exchange, body)).await?;
                }
                chosen?;
            }
            Filter::BodyLimit(_) | Filter::Reroute | Filter::InternalOnly => {}
        }
    }
    Ok(Flow::Continue)
}
