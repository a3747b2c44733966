//! The values of rate limits, as nginx writes them.

use hawsepipe_routing::filters::Rate;
use hawsepipe_routing::template::{Template, Variable};
use http::StatusCode;

use super::syntax::{Checks, Invalid, Status, Syntax, syntax};

/// One rate limit.
#[derive(Debug, Clone)]
pub struct RequestLimit {
    /// Its leaky bucket.
    pub rate: Rate,
    /// What tells clients apart.
    pub key: Template,
    /// The status of a request over the limit.
    pub status: StatusCode,
    /// Such a request is only logged.
    pub is_dry_run: bool,
    /// The requests of all replicas count together.
    pub is_shared: bool,
}

syntax! {
    /// A rate, whose value is in requests per second.
    RequestRate, "`Nr/s`, `Nr/m`", |text, _| -> f64 {
        let seconds = |unit: &str| [("s", 1.0), ("m", 60.0)].into_iter().find(|it| unit.eq_ignore_ascii_case(it.0));
        let rate = text.trim().split_once("r/").and_then(|(count, unit)| {
            Some(f64::from(count.parse::<u32>().ok().filter(|&count| count > 0)?) / seconds(unit)?.1)
        });
        rate.ok_or_else(|| Invalid::not_a("a rate, such as 10r/s or 30r/m"))
    }
}

syntax! {
    /// See [`RequestLimit`].
    LimitRequests, "`RATE [burst=N] [delay=N] [nodelay] [key=TEXT] [status=N] [dry_run] [shared]`", |text, checks| -> RequestLimit {
        let mut words = text.split_whitespace();
        let per_second = RequestRate::parse(words.next().unwrap_or_default(), checks)?;
        let mut limit = RequestLimit {
            rate: Rate { per_second, burst: 0.0, delay_after: Some(0.0) },
            key: Variable::BinaryRemoteAddress.into(),
            status: StatusCode::SERVICE_UNAVAILABLE,
            is_dry_run: false,
            is_shared: false,
        };
        for word in words {
            let unknown = || Invalid::new(format!("has {word:?}, which is no valid option of a limit"));
            let number = |text: &str| text.parse::<u32>().map(f64::from).map_err(|_| unknown());
            match word.split_once('=').unwrap_or((word, "")) {
                ("burst", text) => limit.rate.burst = number(text)?,
                ("delay", text) => limit.rate.delay_after = Some(number(text)?),
                ("nodelay", "") => limit.rate.delay_after = None,
                ("key", text) if !text.is_empty() => limit.key = Template::parse(text),
                ("status", text) => limit.status = Status::<400, 599>::parse(text, checks)?,
                ("dry_run", "") => limit.is_dry_run = true,
                ("shared", "") => limit.is_shared = true,
                _ => return Err(unknown()),
            }
        }
        Ok(limit)
    }
}
