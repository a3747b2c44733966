//! The error log's lines about one request: what it was for, what went wrong, and which
//! configuration decided.
//!
//! Text from clients, backends and tenants is cut short, and has no control characters.

use std::fmt::Display;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use hawsepipe_routing::backend::Backend;
use hawsepipe_routing::filters::Limits;
use hawsepipe_routing::log_level::LogLevel;
use hawsepipe_routing::reason::Reason;
use hawsepipe_routing::table::Aspect;
use hawsepipe_routing::tls::Untrusted;
use http::StatusCode;
use tracing::Level;

use super::Exchange;
use super::answer::{Answer, Cause};
use super::page::Detail;
use crate::backend::Failure;
use crate::backend::fastcgi::StderrLog;
use crate::body::BodyFault;
use crate::repair::HeadFault;
use crate::telemetry::allowance::Topic;

/// The most bytes of one value in a line.
const MAX_TEXT: usize = 256;
/// The most bytes that are logged of one record of a FastCGI backend's standard error.
const MAX_STDERR: usize = 1024;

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

    pub(super) fn log_untrusted_certificate(&self, subject: &str, fault: Untrusted) {
        if let Some(skipped) = self.take_allowance(Topic::UntrustedCertificate) {
            let (subject, skipped) = (text(subject), (skipped > 0).then_some(skipped));
            tracing::info!(subject, skipped, "a client certificate is not trusted: {fault}");
        }
    }

    pub(crate) fn log_failed_revocation(&self, failure: &dyn Display) {
        if let Some(skipped) = self.take_allowance(Topic::RevocationFailed) {
            let skipped = (skipped > 0).then_some(skipped);
            tracing::warn!(skipped, "a logout has not revoked its refresh token: {failure}");
        }
    }

    /// Logs a FastCGI backend's standard error, which goes on while the response's body is read.
    pub(crate) fn fastcgi_stderr_log(&self) -> StderrLog {
        let (worker, host) = (Rc::clone(&self.connection.worker), Arc::clone(&self.host.name));
        Box::new(move |record: &[u8]| {
            let allowances = &worker.shared.error_lines;
            if let Some(skipped) = allowances.take(Topic::FastCgiStderr, &host, Instant::now()) {
                let start = record.get(..MAX_STDERR).unwrap_or(record).trim_ascii().escape_ascii();
                let skipped = (skipped > 0).then_some(skipped);
                tracing::warn!(host = &*host, skipped, "a FastCGI backend wrote: {start}");
            }
        })
    }

    /// If this host may log a line on `topic`, how many were skipped since the last one.
    fn take_allowance(&self, topic: Topic) -> Option<u64> {
        self.connection.worker.shared.error_lines.take(topic, &self.host.name, Instant::now())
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
        if is_enabled && let Some(skipped) = self.take_allowance(line.topic) {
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
