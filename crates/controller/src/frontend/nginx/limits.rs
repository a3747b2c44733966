//! `limit_req`, `limit_conn` and their relatives.

use std::sync::Arc;

use hawsepipe_routing::filters::{Limits, Rate};
use hawsepipe_routing::log_level::LogLevel;
use http::StatusCode;

use super::compiler::{Compiler, value};
use super::level::or;
use super::{Problem, WRONG_ARGUMENTS};
use crate::declared::syntax::{Status, Switch};

/// The limits of one kind on a level: those on the rate, or those on concurrency.
#[derive(Debug, Clone, Default)]
pub(crate) struct LimitDirectives {
    pub(crate) all: Vec<Limits>,
    status: Option<StatusCode>,
    is_dry_run: Option<bool>,
    log_level: Option<LogLevel>,
}

impl LimitDirectives {
    pub(super) fn within(self, outer: &Self) -> Self {
        Self {
            all: or(self.all, &outer.all),
            status: self.status.or(outer.status),
            is_dry_run: self.is_dry_run.or(outer.is_dry_run),
            log_level: self.log_level.or(outer.log_level),
        }
    }

    /// The limits as they apply. They refuse with `usual_status` unless a directive names another.
    pub(crate) fn resolve(&self, usual_status: StatusCode) -> impl Iterator<Item = Limits> {
        let status = self.status.unwrap_or(usual_status);
        let is_dry_run = self.is_dry_run.unwrap_or_default();
        self.all.iter().map(move |it| Limits {
            rate_status: status,
            in_progress_status: status,
            is_dry_run,
            log_level: self.log_level.unwrap_or(it.log_level),
            ..it.clone()
        })
    }
}

impl Compiler<'_> {
    /// Reads a directive that is called `limit_req` or `limit_conn`, and then `ending`.
    pub(super) fn limit(
        &self,
        is_rate: bool,
        ending: &str,
        words: &[&str],
        limits: &mut LimitDirectives,
    ) -> Result<(), Problem> {
        match (ending, words) {
            ("", _) if is_rate => limits.all.push(self.rate_limit(words)?),
            ("", [zone, count]) => {
                let count = count.parse().ok().filter(|&count| count > 0).ok_or(WRONG_ARGUMENTS)?;
                limits
                    .all
                    .push(Limits { in_progress: Some(count), ..self.in_zone(zone, false)?.0 });
            }
            ("_status", [code]) => limits.status = Some(value::<Status<400, 599>>(code)?),
            ("_dry_run", [word]) => limits.is_dry_run = Some(value::<Switch>(word)?),
            ("_log_level", ["info" | "notice"]) => limits.log_level = Some(LogLevel::Info),
            ("_log_level", ["warn"]) => limits.log_level = Some(LogLevel::Warn),
            ("_log_level", ["error"]) => limits.log_level = Some(LogLevel::Error),
            _ => return Err("has the wrong arguments, or cannot stand here".into()),
        }
        Ok(())
    }

    fn rate_limit(&self, words: &[&str]) -> Result<Limits, Problem> {
        let (mut zone, mut burst, mut delay_after) = (None, 0.0, Some(0.0));
        let number = |text: &str| text.parse::<u32>().map(f64::from).or(Err(WRONG_ARGUMENTS));
        for &word in words {
            match word.split_once('=') {
                Some(("zone", name)) => zone = Some(name),
                Some(("burst", text)) => burst = number(text)?,
                Some(("delay", text)) => delay_after = Some(number(text)?),
                None if word == "nodelay" => delay_after = None,
                _ => return Err(WRONG_ARGUMENTS),
            }
        }
        let (limits, rate) = self.in_zone(zone.ok_or(WRONG_ARGUMENTS)?, true)?;
        Ok(Limits {
            rates: [rate.map(|per_second| Rate { per_second, burst, delay_after }), None],
            ..limits
        })
    }

    /// Limits that count in the zone called `name` and refuse nothing yet, and the zone's rate.
    fn in_zone(&self, name: &str, has_rate: bool) -> Result<(Limits, Option<f64>), Problem> {
        let zone = self
            .environment
            .declarations
            .zones
            .get(name)
            .filter(|zone| zone.rate.is_some() == has_rate);
        let zone = zone.ok_or_else(|| {
            format!("names the zone {name:?}, which the setting http-snippet does not declare")
        })?;
        let limits = Limits {
            key: zone.key.clone(),
            falls_back_to_address: false,
            exempt: None,
            shared_as: None,
            rates: [None; 2],
            in_progress: None,
            rate_status: StatusCode::SERVICE_UNAVAILABLE,
            in_progress_status: StatusCode::SERVICE_UNAVAILABLE,
            is_dry_run: false,
            log_level: LogLevel::Warn,
            counters: Arc::clone(&zone.counters),
        };
        Ok((limits, zone.rate))
    }
}
