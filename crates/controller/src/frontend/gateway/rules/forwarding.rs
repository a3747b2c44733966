//! A rule's timeouts and retries.

use std::sync::Arc;
use std::time::Duration;

use hawsepipe_routing::backend::{Retry, RetryOn};
use hawsepipe_routing::table::Forward;
use http::StatusCode;

use crate::declared::syntax::{Checks, GoDuration, Syntax};
use crate::frontend::gateway::problem::Problem;
use crate::objects::gateway::{RetrySpec, RuleSpec};

/// What a timeout of zero stands for.
const UNLIMITED: Duration = Duration::from_hours(24 * 365);

/// `usual`, with what `spec` asks for.
pub(super) fn of_rule(spec: &RuleSpec, usual: &Arc<Forward>) -> Result<Arc<Forward>, Problem> {
    if spec.timeouts.is_none() && spec.retry.is_none() {
        return Ok(Arc::clone(usual));
    }
    let mut forward = Forward::clone(usual);
    if let Some(timeouts) = &spec.timeouts {
        let request = duration("timeouts.request", timeouts.request.as_deref())?;
        let attempt = duration("timeouts.backendRequest", timeouts.backend_request.as_deref())?;
        forward.deadline = request.filter(|limit| !limit.is_zero());
        forward.timeouts.total = attempt.filter(|limit| !limit.is_zero());
        if request.or(attempt).is_some() {
            // The rule's limits replace those on pauses, and by themselves cause no retry.
            let pause = forward.timeouts.total.or(forward.deadline).unwrap_or(UNLIMITED);
            forward.timeouts.send = forward.timeouts.send.max(pause);
            forward.timeouts.read = forward.timeouts.read.max(pause);
            forward.retry.on.timeout &= forward.timeouts.total.is_none();
        }
    }
    if let Some(spec) = &spec.retry {
        forward.retry = retry(spec)?;
    }
    Ok(Arc::new(forward))
}

fn retry(spec: &RetrySpec) -> Result<Retry, Problem> {
    let status = |&code: &u16| {
        let status = StatusCode::from_u16(code).ok().filter(|_| (400..600).contains(&code));
        status.ok_or_else(|| {
            Problem::unsupported("retry.codes", code, "is not a status from 400 to 599")
        })
    };
    let statuses = spec.codes.iter().map(status).collect::<Result<_, _>>()?;
    Ok(Retry {
        on: RetryOn {
            error: true,
            timeout: true,
            invalid_head: true,
            statuses,
            non_idempotent: true,
        },
        tries: spec.attempts.unwrap_or(1).saturating_add(1),
        within: None,
        backoff: duration("retry.backoff", spec.backoff.as_deref())?.unwrap_or_default(),
    })
}

fn duration(field: &str, text: Option<&str>) -> Result<Option<Duration>, Problem> {
    let parse = |text| {
        GoDuration::parse(text, Checks::On)
            .map_err(|invalid| Problem::unsupported(field, text, invalid))
    };
    Ok(text.map(parse).transpose()?.map(|duration| duration.min(UNLIMITED)))
}
