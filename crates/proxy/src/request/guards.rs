//! Deciding whether a client may use its route.

use hawsepipe_routing::Policy;
use hawsepipe_routing::addresses::Verdict;
use http::StatusCode;

use super::{Answer, Exchange};

pub(super) fn check(exchange: &Exchange, policy: &Policy) -> Result<(), Answer> {
    match policy.addresses.judge(exchange.client.address) {
        Some(Verdict::Deny) => Err(StatusCode::FORBIDDEN.into()),
        Some(Verdict::Allow) | None => Ok(()),
    }
}
