//! The web application firewall: passing a request to the engine, and its denial to the client.

mod grpc;
mod response;

use std::cell::Cell;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use hawsepipe_firewall::{Denial, DenialCause, Explanation, Request, Transaction};
use hawsepipe_routing::filters::FirewallPolicy;
use hawsepipe_routing::reason::Reason;
use hawsepipe_routing::table::BodyPolicy;
use hawsepipe_routing::template::Variable;
use http::{HeaderMap, StatusCode, Version};

use crate::body::{BodyFault, Inbound};
use crate::exchange::Exchange;
use crate::exchange::answer::{Answer, Cause};
use crate::exchange::inspection::Inspection;
use crate::spelling;
use crate::worker::turns::Turns;

pub(crate) use self::response::inspect as inspect_response;

/// A longer body is inspected on another thread. The CRS takes a few milliseconds for this much.
const MAX_ON_WORKER: usize = 16 * 1024;

/// Begins a transaction and runs phase 1, unless these rules have seen the request on an earlier route.
pub(super) fn inspect_head(exchange: &mut Exchange, policy: &FirewallPolicy) -> Result<(), Answer> {
    if find(exchange, policy).is_some() {
        return Ok(());
    }
    let began = Instant::now();
    let mut transaction = with_request(exchange, policy, |request| {
        let headers = named(&exchange.head.headers, exchange.head.version);
        Box::new(Transaction::new(Arc::clone(&policy.rules), request, headers))
    })?;
    let denial = transaction.inspect_request_head();
    exchange.charge(Some(began.elapsed()));
    exchange.decisions.inspections.push(Rc::new(Inspection {
        rules: Arc::clone(&policy.rules),
        rule: exchange.rule.clone(),
        transaction: Cell::new(Some(transaction)),
        has_seen_body: Cell::new(false),
    }));
    verdict(denial)
}

/// Receives the body, and runs phase 2.
pub(super) async fn inspect_body(
    exchange: &mut Exchange,
    body: &mut Inbound,
    policy: &FirewallPolicy,
) -> Result<(), Answer> {
    let Some(inspection) = find(exchange, policy).filter(|it| !it.has_seen_body.replace(true))
    else {
        return Ok(());
    };
    let (mut limit, is_blocking, denial) = peek(&inspection, |it| {
        (it.request_body_limit(), it.is_blocking(), it.check_request_length(body.declared_length()))
    })?;
    verdict(denial)?;
    if limit.take_if(|_| body.is_pending() && grpc::is_stream(exchange)).is_some() && is_blocking {
        body.wrap(grpc::only_messages);
    }
    if let Some((limit, own)) = limit.zip(exchange.rule.as_ref().map(|rule| rule.body)) {
        let max_buffered = (limit as u64).max(if own.buffered { own.max_buffered } else { 0 });
        exchange.receive_body(body, &BodyPolicy { buffered: true, max_buffered, ..own }).await?;
    }
    let (payload, limit) = (body.payload(), limit.unwrap_or(0));
    let held = payload.snapshot(limit);
    // The budgets for bodies are used up, so a part that should be inspected is not here.
    if is_blocking && !payload.is_held() && held.len() < limit {
        return Err(Answer::new(StatusCode::SERVICE_UNAVAILABLE, Reason::BadBody).closing());
    }
    let length = if limit == 0 { 0 } else { payload.length().unwrap_or(u64::MAX) };
    let is_long = held.len() > MAX_ON_WORKER || held.is_on_disk();
    let (turns, host) = (&exchange.connection.worker.turns, &exchange.host.name);
    let step =
        move |it: &mut Transaction| held.read().map(|start| it.inspect_request_body(start, length));
    verdict(run(&inspection, turns, host, is_long, step).await?.or(Err(BodyFault::Unreadable))?)
}

/// What the request's phases would make of it, with this `body`.
pub(crate) fn explain(
    exchange: &Exchange,
    policy: &FirewallPolicy,
    body: &[u8],
) -> Result<Explanation, Answer> {
    let headers: Vec<_> = named(&exchange.head.headers, exchange.head.version).collect();
    let body = if grpc::is_stream(exchange) { &[] } else { body };
    with_request(exchange, policy, |request| {
        Explanation::of(&policy.rules, request, &headers, body)
    })
}

/// The answer for a denial, if there is one.
pub(crate) fn verdict(denial: Option<Denial>) -> Result<(), Answer> {
    let Some(Denial { status, location, cause }) = denial else { return Ok(()) };
    let status = StatusCode::from_u16(status).unwrap_or(StatusCode::FORBIDDEN);
    let reason =
        if matches!(cause, DenialCause::Failure(_)) { Reason::TooCostly } else { Reason::Firewall };
    let answer = match location {
        Some(location) => Answer::redirect(status, location, reason),
        None => Answer::new(status, reason),
    };
    Err(answer.because(Cause::Other(cause.to_string())))
}

fn find(exchange: &Exchange, policy: &FirewallPolicy) -> Option<Rc<Inspection>> {
    exchange.decisions.inspections.iter().find(|it| Arc::ptr_eq(&it.rules, &policy.rules)).cloned()
}

/// Calls `read` with the request as the client sent it, whatever has been rewritten since.
fn with_request<T>(
    exchange: &Exchange,
    policy: &FirewallPolicy,
    read: impl FnOnce(&Request<'_>) -> T,
) -> Result<T, Answer> {
    let mut target = Vec::new();
    exchange.write_raw_target(&mut target);
    let id = policy.transaction_id.as_ref().map(|id| exchange.expand(id)).transpose()?;
    Ok(read(&Request {
        method: exchange.head.method.as_str().as_bytes(),
        target: &target,
        protocol: &exchange.value(&Variable::Protocol),
        client: SocketAddr::new(exchange.client.address, exchange.client.source_port.unwrap_or(0)),
        server: exchange.connection.local,
        id: id
            .as_deref()
            .filter(|id| !id.is_empty())
            .unwrap_or_else(|| exchange.generated_id().as_bytes()),
    }))
}

/// The headers, with their names in the letter case that is usual in this version of HTTP.
fn named(headers: &HeaderMap, version: Version) -> impl Iterator<Item = (Vec<u8>, &[u8])> {
    headers.iter().map(move |(name, value)| {
        let mut name = Vec::from(name.as_str());
        if version < Version::HTTP_2 {
            spelling::capitalise(&mut name);
        }
        (name, value.as_bytes())
    })
}

/// The answer when a panic has taken the transaction with it.
fn lost() -> Answer {
    Answer::new(StatusCode::INTERNAL_SERVER_ERROR, Reason::Firewall)
}

/// Runs a short `step` on the transaction.
fn peek<T>(inspection: &Inspection, step: impl FnOnce(&mut Transaction) -> T) -> Result<T, Answer> {
    let mut transaction = inspection.transaction.take().ok_or_else(lost)?;
    let outcome = step(&mut transaction);
    inspection.transaction.set(Some(transaction));
    Ok(outcome)
}

/// Runs a phase on the worker, or on another thread if it `is_long`.
async fn run<T: Send + 'static>(
    inspection: &Inspection,
    turns: &Rc<Turns>,
    host: &Arc<str>,
    is_long: bool,
    phase: impl FnOnce(&mut Transaction) -> T + Send + 'static,
) -> Result<T, Answer> {
    if !is_long {
        if turns.is_holding_back(host) {
            turns.wait(host).await;
        }
        let began = Instant::now();
        return peek(inspection, phase).inspect(|_| turns.charge_if_costly(host, began.elapsed()));
    }
    let mut transaction = inspection.transaction.take().ok_or_else(lost)?;
    let done = turns.offload(host, move || (phase(&mut transaction), transaction)).await;
    let (outcome, transaction) = done.ok_or_else(lost)?;
    inspection.transaction.set(Some(transaction));
    Ok(outcome)
}
