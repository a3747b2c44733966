//! The error log's lines about one request: what it was for, what went wrong, and which
//! configuration decided.
//!
//! Text from clients, backends and tenants is cut short, and has no control characters.

use std::fmt::Display;
use std::time::Instant;

use hawsepipe_routing::backend::Backend;
use hawsepipe_routing::filters::Limits;
use hawsepipe_routing::log_level::LogLevel;
use hawsepipe_routing::reason::Reason;
use hawsepipe_routing::table::Aspect;
use http::StatusCode;
use tracing::Level;

use super::Exchange;
use super::answer::{Answer, Cause};
use super::page::Detail;
use crate::backend::Failure;
use crate::body::BodyFault;
use crate::repair::HeadFault;
use crate::telemetry::allowance::Topic;

/// The most bytes of one value in a line.
const MAX_TEXT: usize = 256;

/// What a line says besides the facts of the request.
struct Line<'a> {
    level: LogLevel,
    topic: Topic,
    status: Option<StatusCode>,
    summary: &'static str,
    cause: Option<&'a dyn Display>,
    aspect: Aspect,
    is_dry_run: bool,
}

impl<'a> Line<'a> {
    fn new(level: LogLevel, reason: Reason, status: StatusCode) -> Self {
        Self {
            level,
            topic: Topic::Answer(reason),
            status: Some(status),
            summary: reason.text(),
            cause: None,
            aspect: Aspect::behind(reason),
            is_dry_run: false,
        }
    }

    /// A line about a failure that does not become the response's status.
    fn about(failure: &'a Failure, topic: Topic, summary: &'static str) -> Self {
        let is_routine = matches!(
            failure,
            Failure::Overloaded | Failure::Client(_) | Failure::Stale(_) | Failure::Declined
        );
        Self {
            level: if is_routine { LogLevel::Debug } else { LogLevel::Warn },
            topic,
            status: None,
            summary,
            cause: Some(failure),
            aspect: aspect_of(failure),
            is_dry_run: false,
        }
    }
}

impl Exchange {
    /// Notes that the proxy answers the request itself, and logs that if the status is an error.
    pub(crate) fn note_answer(&mut self, answer: &Answer) {
        let Answer { status, reason, .. } = *answer;
        self.record.reason = Some(reason);
        // A limit has a level of its own, and has been logged at that.
        if status < StatusCode::BAD_REQUEST || reason == Reason::RateLimit {
            return;
        }
        let is_grave = status.is_server_error() || reason == Reason::BodyTooLarge;
        let mut line =
            Line::new(if is_grave { LogLevel::Warn } else { LogLevel::Info }, reason, status);
        let known = match reason {
            Reason::NoEndpoints => self.backend().and_then(Backend::why_empty),
            _ => answer.detail.map(Detail::text),
        };
        line.cause = known.as_ref().map(|text| text as &dyn Display);
        match answer.cause.as_deref() {
            Some(Cause::Body(BodyFault::TooLarge)) | None => {}
            Some(cause) => line.cause = Some(cause),
        }
        line.aspect = match answer.cause.as_deref() {
            Some(Cause::Backend(failure)) => aspect_of(failure),
            Some(Cause::Body(BodyFault::Stalled)) => Aspect::BodyTimeout,
            Some(Cause::Head(HeadFault::LongStartLine | HeadFault::TooLarge)) => Aspect::HeadSize,
            _ => line.aspect,
        };
        self.log(&line);
    }

    /// Logs a request that is over one of `limits`.
    pub(crate) fn log_over_limit(&self, limits: &Limits, status: StatusCode) {
        let line = Line::new(limits.log_level, Reason::RateLimit, status);
        self.log(&Line { is_dry_run: limits.is_dry_run, ..line });
    }

    /// Logs an attempt that has failed, and that another will follow.
    pub(crate) fn log_retry(&self, failure: &Failure) {
        self.log(&Line::about(failure, Topic::Retry, "backend failed, trying again"));
    }

    /// Logs a failure that came after the response's head was sent.
    pub(crate) fn log_cut_off(&self, failure: &Failure) {
        self.log(&Line::about(failure, Topic::CutOff, "backend failed during the response"));
    }

    /// The backend that the request is for, whether or not it got there.
    fn backend(&self) -> Option<&Backend> {
        let position = self.decisions.backend.map_or(0, |choice| choice.position);
        let chosen =
            || Some(&*self.rule.as_ref()?.backends.backends.get(position)?.upstream.backend);
        self.decisions.named_backend.as_deref().or_else(chosen)
    }

    fn log(&self, line: &Line<'_>) {
        let is_enabled = match line.level {
            LogLevel::Debug => tracing::enabled!(Level::DEBUG),
            LogLevel::Info => tracing::enabled!(Level::INFO),
            LogLevel::Warn => tracing::enabled!(Level::WARN),
            LogLevel::Error => tracing::enabled!(Level::ERROR),
        };
        let allowances = &self.connection.worker.shared.error_lines;
        let granted =
            is_enabled.then(|| allowances.take(line.topic, &self.host.name, Instant::now()));
        if let Some(skipped) = granted.flatten() {
            self.write_line(line, skipped);
        }
    }

    #[cold]
    fn write_line(&self, line: &Line<'_>, skipped: u64) {
        let rule = self.rule.as_deref();
        let origin = rule.map(|rule| &rule.origin).filter(|origin| !origin.name.is_empty());
        let resource = origin.and_then(|origin| origin.resource.as_deref());
        let object = origin.map(|it| text(format!("{}/{}", it.namespace, it.name)));
        let sources = rule.map_or(&self.host.sources, |rule| &rule.sources).iter();
        let deciding = sources.filter(|source| source.decides == line.aspect);
        let deciding = deciding.map(ToString::to_string).collect::<Vec<_>>().join("; ");
        let message = match line.cause {
            Some(cause) => format!("{}: {}", line.summary, text(cause.to_string())),
            None => line.summary.to_owned(),
        };
        macro_rules! write_at {
            ($level:expr) => {
                tracing::event!(
                    $level,
                    status = line.status.map(|status| status.as_u16()),
                    reason = line.topic.reason().name(),
                    request_id = self.request_id().map(text),
                    client = %self.client.address,
                    method = text(self.head.method.as_str()),
                    host = text(&*self.host_name()),
                    path = text(self.raw_path()),
                    ingress = object.as_ref().filter(|_| resource.is_none()),
                    kind = resource.map(|it| it.kind),
                    route = resource.and(object.as_ref()),
                    rule = resource.map(|it| text(&*it.rule)),
                    backend = origin.and(self.backend()).map(|backend| text(backend.name())),
                    endpoint = self.record.attempts.last.as_ref().map(|last| tracing::field::display(last.address)),
                    decided_by = (!deciding.is_empty()).then_some(&deciding),
                    dry_run = line.is_dry_run.then_some(true),
                    skipped = (skipped > 0).then_some(skipped),
                    "{message}"
                )
            };
        }
        match line.level {
            LogLevel::Debug => write_at!(Level::DEBUG),
            LogLevel::Info => write_at!(Level::INFO),
            LogLevel::Warn => write_at!(Level::WARN),
            LogLevel::Error => write_at!(Level::ERROR),
        }
    }
}

fn aspect_of(failure: &Failure) -> Aspect {
    match failure {
        Failure::ConnectTimeout => Aspect::ConnectTimeout,
        Failure::SendTimeout => Aspect::SendTimeout,
        Failure::ReadTimeout => Aspect::ReadTimeout,
        _ => Aspect::Answer(Reason::BackendFailed),
    }
}

pub(super) fn text(bytes: impl AsRef<[u8]>) -> String {
    let bytes = bytes.as_ref();
    String::from_utf8_lossy(bytes.get(..MAX_TEXT).unwrap_or(bytes)).replace(char::is_control, " ")
}
