//! API keys.

use std::sync::Arc;

use hawsepipe_routing::credentials::ApiKeyGuard;
use hawsepipe_routing::reason::Reason;
use http::StatusCode;
use percent_encoding::percent_decode;

use super::Passage;
use crate::exchange::Exchange;
use crate::exchange::answer::Answer;

pub(super) fn check(exchange: &mut Exchange, guard: &ApiKeyGuard) -> Result<Passage, Answer> {
    let key = exchange.credential(&guard.carriers)?;
    let key = key.ok_or(Answer::new(StatusCode::UNAUTHORIZED, Reason::ApiKey))?;
    // In a query, a key's `+`, `/` and `=` are usually escaped.
    let decoded = || guard.clients.find(&percent_decode(&key).collect::<Vec<_>>());
    let client = guard.clients.find(&key).or_else(decoded);
    let client = client.ok_or(Answer::new(StatusCode::FORBIDDEN, Reason::ApiKey))?;
    exchange.accepted().api_client = Some(Arc::clone(client));
    exchange.identify(&guard.headers)?;
    Ok(Passage::Granted)
}
