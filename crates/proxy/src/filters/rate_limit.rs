//! Rate and concurrency limits.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hawsepipe_routing::filters::Limits;
use hawsepipe_routing::reason::Reason;

use crate::exchange::Exchange;
use crate::exchange::answer::Answer;

/// Counts the request, and says how long it must wait for its turn.
pub(super) fn check(exchange: &mut Exchange, limits: &Arc<Limits>) -> Result<Duration, Answer> {
    // A request that goes on to another rule is counted only once in each bucket.
    let bucket = (Arc::as_ptr(&limits.counters).addr(), limits.in_progress.is_some());
    if exchange.decisions.counted_in.contains(&bucket) {
        return Ok(Duration::ZERO);
    }
    exchange.decisions.counted_in.push(bucket);
    let mut key = exchange.expand(&limits.key)?;
    if key.is_empty() && limits.falls_back_to_address {
        // No header can hold a NUL, so none can name another client's bucket.
        key = format!("\0{}", exchange.client.address).into_bytes();
    }
    if key.is_empty() || limits.exempts(exchange.client.address) {
        return Ok(Duration::ZERO);
    }
    let admission = limits
        .admit(&key, Instant::now())
        .inspect_err(|&status| exchange.log_over_limit(limits, status));
    let admission = match admission {
        Err(_) if limits.is_dry_run => return Ok(Duration::ZERO),
        admission => admission.map_err(|status| Answer::new(status, Reason::RateLimit))?,
    };
    exchange.connection.worker.shared.limits.note(limits, &key);
    exchange.decisions.permits.extend(admission.permit);
    Ok(if limits.is_dry_run { Duration::ZERO } else { admission.delay })
}
